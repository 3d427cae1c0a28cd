"""Each task at a usual size and at ten times it, and a million boxes.

There is no baseline but the smaller run.
"""

import json
import shutil
from argparse import Namespace
from collections.abc import Iterable
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from typing import Any

from benchmarks import boxes, masks, semantic
from benchmarks.timing import REFEVAL, Timing, aside, race, verdict

MILLION_MEGABYTES = 1000
ROOT = Path(__file__).parent.parent


def write_lines(path: Path, rows: Iterable[dict[str, Any]]) -> None:
    with path.open("w") as file:
        file.writelines(json.dumps(row) + "\n" for row in rows)


def write_boxes(folder: Path, count: int, real: Path | None = None) -> None:
    boxes.write_rows(folder / "predictions", count, real)


def write_captions(folder: Path, count: int) -> None:
    from examples.generate.captions import caption_rows

    write_lines(folder / "predictions", caption_rows(count))


def write_sets(folder: Path, count: int) -> None:
    write_repeated(folder, ROOT / "examples/sets.jsonl", count)


def write_points(folder: Path, count: int) -> None:
    write_repeated(folder, ROOT / "examples/points.jsonl", count)


def write_repeated(folder: Path, example: Path, count: int) -> None:
    rows = enumerate(islice(cycle(map(json.loads, example.read_text().splitlines())), count))
    write_lines(folder / "predictions", (row | {"id": number} for number, row in rows))


def write_masks(folder: Path, count: int) -> None:
    masks.write_rows(folder / "predictions", count, None)


def write_episodes(folder: Path, count: int) -> None:
    from examples.generate.segmentation import object_rows, without
    from examples.generate.voc import VAL, example_label, name_of, save_label

    for number in VAL:
        save_label(folder / "labels" / f"{name_of(number)}.png", example_label(number))
    rows = enumerate(islice(cycle(without(object_rows(), "truth")), count))
    write_lines(folder / "predictions", (row | {"id": number} for number, row in rows))


def write_verdicts(folder: Path, count: int) -> None:
    from examples.generate.judged import verdict_rows

    rows = enumerate(islice(cycle(verdict_rows()), count))
    write_lines(folder / "predictions", (row | {"id": number} for number, row in rows))


# The size of a usual test set, and what writes `predictions`, with `labels` where the task
# needs them.
TASKS = {
    "box": (10_834, write_boxes),
    "multibox": (14_229, write_sets),
    "point": (1000, write_points),
    "caption": (5000, write_captions),
    "mask": (10_834, write_masks),
    "semantic": (1449, partial(semantic.write_pairs, form="palette", real=None)),
    "fewshot": (4000, write_episodes),
    "judge": (2000, write_verdicts),
}


def time_commands(folder: Path, task: str, repeats: int) -> dict[str, Timing]:
    run, labels = folder / "run", ["--truth", folder / "labels"] * (folder / "labels").exists()
    commands = {
        "score --out": [
            REFEVAL,
            "score",
            folder / "predictions",
            *labels,
            "--task",
            task,
            "--out",
            run,
        ],
        "report --format html": [REFEVAL, "report", run, "--format", "html"],
        "compare": [REFEVAL, "compare", run, run],
    }
    timings = dict(zip(commands, race(list(commands.values()), repeats), strict=True))
    shutil.rmtree(folder)
    return timings


def run(folder: Path, arguments: Namespace) -> None:
    def measured(task: str, write: Any, count: int, repeats: int) -> dict[str, Timing]:
        (data := folder / task).mkdir()
        aside(write, data, count)
        return time_commands(data, task, repeats)

    for task, (count, write) in TASKS.items():
        usual, tenfold = (
            measured(task, write, size, arguments.repeats) for size in (count, 10 * count)
        )
        for name in usual:
            small, large = usual[name], tenfold[name]
            times = large.seconds / small.seconds
            print(
                f"{task}, {name}: {count:,} samples take {small.seconds:.2f} s and "
                f"{small.megabytes:.0f} MB; ten times as many {large.seconds:.2f} s and "
                f"{large.megabytes:.0f} MB: {times:.1f} times as long",
                flush=True,
            )
    for name, timing in measured(
        "box", partial(write_boxes, real=arguments.boxes), 1_000_000, 1
    ).items():
        print(
            f"a million boxes, {name}: {timing.seconds:.0f} s and {timing.megabytes:.0f} MB "
            f"(at most {MILLION_MEGABYTES:,}: {verdict(timing.megabytes <= MILLION_MEGABYTES)})"
        )
