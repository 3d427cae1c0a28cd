"""Box scoring against a bare script, on replies that think before they answer."""

import json
from argparse import Namespace
from pathlib import Path

from benchmarks.timing import REFEVAL, aside, baseline, race, require_same, verdict

MOST_TIMES = {10_834: 5, 200_000: 2}
MOST_MEGABYTES = 400


def write_rows(path: Path, count: int, real: Path | None) -> None:
    from examples.generate.boxes import box_rows

    rows = (
        [json.loads(line) for line in real.read_text().splitlines()]
        if real
        else box_rows(2000, wordy=True)
    )
    with path.open("w") as file:
        for number in range(count):
            lap, index = divmod(number, len(rows))
            row = rows[index] | {"id": f"val-{number}", "image": f"{lap}/{rows[index]['image']}"}
            file.write(json.dumps(row) + "\n")


def run(folder: Path, arguments: Namespace) -> None:
    path = folder / "boxes.jsonl"
    for count, most in MOST_TIMES.items():
        aside(write_rows, path, count, arguments.boxes)
        ours, bare = race(
            [[REFEVAL, "score", path, "--format", "json"], baseline("boxes", path)],
            arguments.repeats,
        )
        require_same(
            "ACC@0.5",
            json.loads(ours.output)["metrics"]["ACC@0.5"]["value"],
            float(bare.output),
            1e-3,
        )
        times = ours.seconds / bare.seconds
        print(
            f"boxes, {count:,} rows: {ours.seconds:.2f} s in {ours.megabytes:.0f} MB, the bare "
            f"script {bare.seconds:.2f} s: {times:.2f} times its time (at most {most}, in "
            f"{MOST_MEGABYTES} MB: {verdict(times <= most and ours.megabytes <= MOST_MEGABYTES)})"
        )
