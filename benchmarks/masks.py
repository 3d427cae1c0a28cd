"""Scoring of RLE masks against a bare script of pycocotools."""

import json
from argparse import Namespace
from itertools import cycle, islice
from pathlib import Path

from benchmarks.timing import REFEVAL, aside, baseline, race, require_same, verdict

MOST_TIMES = {10_834: 2, 108_340: 1}


def write_rows(path: Path, count: int, real: Path | None) -> None:
    from examples.generate.segmentation import object_rows, without

    if real:
        rows = [json.loads(line) for line in real.read_text().splitlines()]
    else:
        rows = without(object_rows(), "class")
    with path.open("w") as file:
        for number, row in enumerate(islice(cycle(rows), count)):
            file.write(json.dumps(row | {"id": number, "image": number // 3}) + "\n")


def run(folder: Path, arguments: Namespace) -> None:
    path = folder / "masks.jsonl"
    for count, most in MOST_TIMES.items():
        aside(write_rows, path, count, arguments.masks)
        command = [REFEVAL, "score", path, "--format", "json"]
        ours, bare = race([command, baseline("masks", path)], arguments.repeats)
        ciou = json.loads(ours.output)["metrics"]["cIoU"]["value"]
        require_same("cIoU", ciou, float(bare.output), 1e-9)
        times = ours.seconds / bare.seconds
        print(
            f"masks, {count:,} rows: {ours.seconds:.2f} s in {ours.megabytes:.0f} MB, the bare "
            f"script {bare.seconds:.2f} s: {times:.2f} times its time (at most {most}: "
            f"{verdict(times <= most)})"
        )
