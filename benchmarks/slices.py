"""A slice for each image, on label maps of many classes, against the same run without slices."""

import json
from argparse import Namespace
from pathlib import Path

from benchmarks.timing import REFEVAL, aside, race, require_same, verdict

IMAGES = 300
CLASSES = 847
MOST_TIMES = 4


def write_pairs(folder: Path) -> None:
    """Write maps of 512 x 512 pixels in 16 patches, of which a quarter are predicted wrongly."""
    import numpy as np
    from PIL import Image

    chance = np.random.default_rng(0)
    for number in range(IMAGES):
        label = chance.integers(CLASSES, size=(4, 4), dtype=np.uint16)
        guesses = chance.integers(CLASSES, size=(4, 4), dtype=np.uint16)
        predicted = np.where(chance.random((4, 4)) < 0.25, guesses, label)
        for name, patches in (("labels", label), ("predictions", predicted)):
            (folder / name).mkdir(exist_ok=True)
            pixels = patches.repeat(128, axis=0).repeat(128, axis=1)
            Image.fromarray(pixels).save(folder / name / f"{number}.png")


def run(folder: Path, arguments: Namespace) -> None:
    aside(write_pairs, folder)
    command = [REFEVAL, "score", folder / "predictions", "--truth", folder / "labels"]
    command += ["--classes", str(CLASSES), "--format", "json"]
    sliced, whole = race([[*command, "--by", "image"], command], arguments.repeats)
    summaries = [json.loads(timing.output) for timing in (sliced, whole)]
    require_same("mIoU", *(each["metrics"]["mIoU"]["value"] for each in summaries), 0)
    require_same("the slices", len(summaries[0]["slices"]["image"]), IMAGES, 0)
    times = sliced.seconds / whole.seconds
    print(
        f"slices, {IMAGES} maps of {CLASSES} classes by image: {sliced.seconds:.2f} s in "
        f"{sliced.megabytes:.0f} MB, without slices {whole.seconds:.2f} s: {times:.2f} times its "
        f"time (at most {MOST_TIMES}: {verdict(times <= MOST_TIMES)})"
    )
