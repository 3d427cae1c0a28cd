"""Semantic scoring, with every default metric and interval, against the usual script."""

import json
import shutil
from argparse import Namespace
from pathlib import Path

from benchmarks.labels import repeat_files, voc_labels
from benchmarks.timing import REFEVAL, aside, baseline, race, require_same, verdict

# Against the script on one core, and against the same script spread over all.
LEAST_TIMES = {1449: 2, 14_490: 2.8}
LEAST_TIMES_ON_ALL_CORES = 1.5


def write_pairs(folder: Path, count: int, form: str, real: Path | None) -> None:
    from examples.generate.segmentation import predicted
    from examples.generate.voc import save_label

    for number, label in enumerate(voc_labels(real)):
        save_label(folder / "labels" / f"{number}.png", label)
        save_label(folder / "predictions" / f"{number}.png", predicted(label, number), form)
    for name in ("labels", "predictions"):
        repeat_files(folder / name, count)


def run(folder: Path, arguments: Namespace) -> None:
    for form in ("palette", "grey"):
        for count, least in LEAST_TIMES.items():
            pairs = folder / "pairs"
            aside(write_pairs, pairs, count, form, arguments.labels)
            predictions, labels = pairs / "predictions", pairs / "labels"
            command = [
                REFEVAL,
                "score",
                predictions,
                "--truth",
                labels,
                "--classes",
                "voc",
                "--format",
                "json",
            ]
            scripts = [
                baseline(name, predictions, labels) for name in ("miou", "miou_on_all_cores")
            ]
            ours, usual, spread = race([command, *scripts], arguments.repeats)
            require_same("the scripts' mIoU", float(usual.output), float(spread.output), 1e-9)
            require_same(
                "mIoU",
                json.loads(ours.output)["metrics"]["mIoU"]["value"],
                float(usual.output),
                1e-9,
            )
            times = usual.seconds / ours.seconds
            print(
                f"semantic, {count:,} pairs, {form} predictions: {ours.seconds:.2f} s in "
                f"{ours.megabytes:.0f} MB, the script {usual.seconds:.2f} s: {times:.2f} times as "
                f"fast (at least {least}: {verdict(times >= least)})"
            )
            times = spread.seconds / ours.seconds
            print(
                f"  the script on all cores {spread.seconds:.2f} s: {times:.2f} times as fast (at "
                f"least {LEAST_TIMES_ON_ALL_CORES}: {verdict(times >= LEAST_TIMES_ON_ALL_CORES)})"
            )
            shutil.rmtree(pairs)
