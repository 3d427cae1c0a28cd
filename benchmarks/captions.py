"""All seven caption metrics against pycocoevalcap."""

import json
import os
import shutil
from argparse import Namespace
from pathlib import Path

from benchmarks.timing import REFEVAL, aside, baseline, race, require_same, time_once, verdict

LEAST_TIMES = 14


def write_rows(path: Path, source: Path | None, times: int) -> None:
    from examples.generate.captions import caption_rows

    rows = (
        [json.loads(line) for line in source.read_text().splitlines()]
        if source
        else caption_rows(5000)
    )
    path.write_text(
        "".join(json.dumps(row | {"id": number}) + "\n" for number, row in enumerate(rows * times))
    )


def run(folder: Path, arguments: Namespace) -> None:
    if not shutil.which("java"):
        print("captions: skipped, since the baseline needs Java")
        return
    os.environ["REFEVAL_CACHE"] = str(folder / "cache")
    path = folder / "captions.jsonl"
    command = [REFEVAL, "score", path, "--format", "json"]
    for number, source in enumerate(arguments.captions or [None]):
        aside(write_rows, path, source, 1)
        if not number:
            first = time_once(command)
            print(
                f"captions, first run, which builds the index: {first.seconds:.1f} s in "
                f"{first.megabytes:.0f} MB"
            )
        ours, theirs = race([command, baseline("captions", path)], arguments.repeats)
        for (name, metric), value in zip(
            json.loads(ours.output)["metrics"].items(), json.loads(theirs.output), strict=True
        ):
            require_same(name, metric["value"], value, 1e-5)
        aside(write_rows, path, source, 10)
        tenfold = time_once(command)
        print(
            f"captions, {source.name if source else 'generated'}: {ours.seconds:.2f} s in "
            f"{ours.megabytes:.0f} MB, pycocoevalcap {theirs.seconds:.1f} s: "
            f"{theirs.seconds / ours.seconds:.1f} times as fast (at least {LEAST_TIMES}: "
            f"{verdict(theirs.seconds / ours.seconds >= LEAST_TIMES)}); ten times the items take "
            f"{tenfold.seconds / ours.seconds:.1f} times as long, in {tenfold.megabytes:.0f} MB"
        )
