"""`Reward` against a bare regex and IoU, over a training run's batches of 64."""

from argparse import Namespace
from pathlib import Path

from benchmarks.boxes import write_rows
from benchmarks.timing import aside, baseline, race, require_same, verdict

MOST_TIMES = 10
STEPS = 10_000
ROWS = 30 * 64


def run(folder: Path, arguments: Namespace) -> None:
    path = folder / "boxes.jsonl"
    aside(write_rows, path, ROWS, arguments.boxes)
    commands = [baseline("reward", kind, path, str(STEPS)) for kind in ("refeval", "bare")]
    ours, bare = race(commands, arguments.repeats)
    require_same("the mean reward", float(ours.output), float(bare.output), 2e-3)
    times = ours.seconds / bare.seconds
    print(
        f"reward, {STEPS:,} batches of 64: {ours.seconds:.2f} s, a bare regex and IoU "
        f"{bare.seconds:.2f} s: {times:.2f} times its time "
        f"(at most {MOST_TIMES}: {verdict(times <= MOST_TIMES)})"
    )
