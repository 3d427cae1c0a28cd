"""An episode's truth, which is a class in its image's label, or else a loader's query mask."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from refeval.core.errors import RefevalError
from refeval.core.messages import Finding, note, warning
from refeval.datasets.folds import Benchmark
from refeval.formats.labels.label import VOID, Legend
from refeval.formats.masks import Mask
from refeval.formats.pixels import histogram
from refeval.tasks.segmentation.loading import load_pixels, place_of
from refeval.tasks.segmentation.overlaps import Overlap, Overlaps, Target

# The values that a loader's query mask may have for its object. Beside 1, 255 is void.
_WHITE = 255
_ONE = 1

Measured = dict[int, Overlap]
"""An episode's overlap for each value that could be its object: its class, or a query mask's."""


def read_targets(truth: Any, index: int, legend: Legend, sample: str) -> dict[int, Target]:
    """Read a label, and take from it the mask of each value that could be the episode's object."""
    where = place_of(truth, "truth", sample)
    # Masks run down the columns. In that order, neither they nor the histogram need a copy.
    label = np.asfortranarray(load_pixels(truth, legend, where))
    values = histogram(label.T).keys()
    for value in values:
        if value != VOID and not 0 <= value <= legend.highest:
            cause = f"it holds the value {value}, which is no class"
            remedy = (
                "Give labels of class indices, with 255 for void. "
                "refeval fix-labels --check audits VOC's."
            )
            raise RefevalError(cause, where=where, remedy=remedy)

    void = Mask.of_pixels(label == VOID)
    targets = {index: Target(Mask.of_pixels(label == index), void)}
    if values <= {0, _ONE, VOID} and index != _ONE:
        targets[_ONE] = Target(Mask.of_pixels(label == _ONE), void)
    if values <= {0, _WHITE}:
        targets[_WHITE] = Target(void, None)
    return targets


def value_in_query_masks(episodes: Sequence[Measured], classes: Sequence[int]) -> int | None:
    """Give the object's value, if the truths are masks whatever the class, and not labels.

    It takes all episodes to say so. One label of only aeroplanes is also 0, 1 and 255.
    """
    for value in (_WHITE, _ONE):
        are_masks = all(value in episode for episode in episodes)
        if are_masks and set(classes) != {value} and any(each[value].true for each in episodes):
            return value
    return None


def chosen_overlaps(
    episodes: Sequence[Measured], classes: Sequence[int], object_value: int | None
) -> list[Overlap]:
    pairs = zip(episodes, classes, strict=True)
    return [episode[object_value or index] for episode, index in pairs]


def query_mask_findings(value: int, overlaps: Overlaps, benchmark: Benchmark) -> list[Finding]:
    message = f"The truths are masks, so {value} was read as each episode's object."
    findings = [note("query-masks", message)]
    if benchmark == "pascal5i" and not overlaps.void.any():
        message = (
            "No query mask has void. VOC's labels have it around every object, and losing it costs "
            "3 to 5 points. Give masks of 0 and 1, with 255 where the loader's void mask is set."
        )
        findings.append(warning("no-void", message))
    return findings
