"""Predictions whose pixels were saved in another order than their truth's, and how to tell."""

from collections.abc import Iterator, Sequence
from copy import copy
from typing import Literal

import numpy as np

from refeval.core.errors import RefevalError
from refeval.core.samples import Samples
from refeval.formats.pixels import Pixels
from refeval.tasks.protocol import Rival, Task

ImageLayout = Literal["none", "transposed", "upside-down", "mirrored"]
Layout = Literal[ImageLayout, "row-major", "width-first"]
"""How predictions were saved. The last two are faults of run lengths."""

SWAPS_SIDES: tuple[Layout, ...] = ("transposed", "width-first")

_ACCOUNTS: dict[Layout, str] = {
    "none": "The predictions seem to be right as they were saved.",
    "transposed": "The predictions seem to be transposed: their rows are the truth's columns.",
    "upside-down": "The predictions seem to be upside down.",
    "mirrored": "The predictions seem to be mirrored, left to right.",
    "row-major": "The predictions' runs seem to go along the rows. COCO's go down the columns.",
    "width-first": "The predictions' sizes seem to be [width, height]. COCO's have height first.",
}
# Each layout reads the pixels again, so it gets the whole sample only if it gains on these few.
# Even a model that hits one time in five nearly always has a hit among them.
_ROWS_TO_PROBE = 24
# In fewer rows, a mirrored answer may well be the other of two objects.
_FEWEST_ROWS = 10
# A run that is below chance, as with misnumbered classes, gains from any disorder of its pixels.
# So a layout must gain this many times as much as the worst one does.
_TIMES_THE_LEAST_GAIN = 2


def upright(pixels: Pixels, layout: Layout) -> Pixels:
    """Put pixels that were saved in a layout into the order of their truth."""
    if layout == "transposed":
        return pixels.T
    if layout == "upside-down":
        return pixels[..., ::-1, :]
    if layout == "mirrored":
        return pixels[..., ::-1]
    if layout == "row-major":
        return pixels.ravel(order="F").reshape(pixels.shape)
    if layout == "width-first":
        return pixels.reshape(pixels.shape[::-1], order="F")
    return pixels


def layout_rivals(task: Task, samples: Samples, layouts: Sequence[Layout]) -> Iterator[Rival]:
    """Score the samples in each other layout that stands out on a few of them."""
    if len(samples) < _FEWEST_ROWS:
        return
    spread = np.linspace(0, len(samples) - 1, min(len(samples), _ROWS_TO_PROBE))
    gains = _gains(task, samples.take(spread.astype(np.int64)), layouts)
    needed = max(0, _TIMES_THE_LEAST_GAIN * min(gains.values(), default=0))

    for layout, gain in gains.items():
        if gain <= needed:
            continue
        try:
            tallies = _in_layout(task, layout).score(samples).tallies
        except RefevalError:  # The sizes of other rows rule it out.
            continue
        yield Rival("layout-mismatch", {"prediction_layout": layout}, _ACCOUNTS[layout], tallies)


def _gains(task: Task, samples: Samples, layouts: Sequence[Layout]) -> dict[Layout, float]:
    """Give what each layout adds to the samples' scores, if it is possible and changes them."""
    as_read = task.score(samples)
    if any(finding.code in task.explanations for finding in as_read.findings):
        return {}
    gains = {}
    for layout in layouts:
        if layout == task.settings.prediction_layout:
            continue
        try:
            scores = _in_layout(task, layout).score(samples)
        except RefevalError:  # The sizes rule it out.
            continue
        gain = float(np.nansum(scores.item_scores - as_read.item_scores))
        if gain:
            gains[layout] = gain
    return gains


def _in_layout(task: Task, layout: Layout) -> Task:
    other = copy(task)
    other.settings = task.settings.replace(prediction_layout=layout)
    return other
