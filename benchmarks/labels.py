"""Label repair against the usual converter, per label."""

import shutil
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks.timing import REFEVAL, aside, baseline, race, time_once, verdict

LABELS = 2913
# The converter would take minutes on them all. Its start-up is timed apart, and is not
# counted against it.
CONVERTED = 100
LEAST_TIMES = 40


def voc_labels(real: Path | None) -> Iterator[Any]:
    import numpy as np
    from PIL import Image

    from examples.generate.voc import shapes, with_void

    if real:
        return (np.array(Image.open(path)) for path in sorted(real.glob("*.png"))[:100])
    return (with_void(shapes(seed, (500, 375))) for seed in range(30))


def repeat_files(folder: Path, count: int) -> None:
    """Copy the files `0.png`, `1.png` ... in turn, until there are `count`."""
    distinct = len(list(folder.iterdir()))
    for number in range(distinct, count):
        shutil.copyfile(folder / f"{number % distinct}.png", folder / f"{number}.png")


def write_labels(folder: Path, count: int, form: str, real: Path | None) -> None:
    from examples.generate.voc import save_label

    for number, label in enumerate(voc_labels(real)):
        save_label(folder / f"{number}.png", label, form)
    repeat_files(folder, count)


def check_outputs(ours: Path, theirs: Path) -> None:
    from PIL import Image

    for path in theirs.iterdir():
        assert Image.open(path).tobytes() == Image.open(ours / path.name).tobytes(), path.name


def run(folder: Path, arguments: Namespace) -> None:
    out = folder / "out"

    def clear() -> None:
        shutil.rmtree(out, ignore_errors=True)
        out.mkdir()

    for form in ("palette", "colours"):
        labels = folder / form
        aside(write_labels, labels, LABELS, form, arguments.labels)
        repair = [REFEVAL, "fix-labels", labels, "--out", out / "ours"]
        converters = [
            baseline("converter", labels, out / str(count), str(count)) for count in (CONVERTED, 0)
        ]
        ours, theirs, start_up = race([repair, *converters], arguments.repeats, clear)
        aside(check_outputs, out / "ours", out / str(CONVERTED))
        each, usual = ours.seconds / LABELS, (theirs.seconds - start_up.seconds) / CONVERTED
        print(
            f"labels, {LABELS:,} in {form}: {each * 1000:.2f} ms each in {ours.megabytes:.0f} MB, "
            f"the converter {usual * 1000:.0f} ms: {usual / each:.0f} times as fast (at least "
            f"{LEAST_TIMES}: {verdict(usual / each >= LEAST_TIMES)})"
        )
    aside(write_labels, folder / "many", 10 * LABELS, "palette", arguments.labels)
    many = time_once([REFEVAL, "fix-labels", folder / "many", "--out", out / "many"])
    print(
        f"labels, {10 * LABELS:,} in palette: {many.seconds / LABELS * 100:.2f} ms each in "
        f"{many.megabytes:.0f} MB"
    )
