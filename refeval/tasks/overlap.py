"""What boxes and masks share: thresholds of IoU, and the ways in which a region misses."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from refeval.core.columns import Categories, Flags, Floats
from refeval.stats.arrays import ratio
from refeval.tasks.panels import Curve

# Rescaling leaves errors near 1e-16, which must not decide a case on a threshold or an edge.
SLACK = 1e-9
# The IoU from which the field counts a hit.
HIT_IOU = 0.5

# A miss that holds this share of the truth, or lies in it by this share, found the right place.
_CONTAINED = 0.9
# Such a miss has the wrong size if its IoU is lower than this. From here on it is just near.
_WRONG_SIZE_IOU = 0.4
# A miss with half of a hit's IoU is still on the object.
_NEAR_MISS_IOU = 0.25
_CURVE_STEPS = 50

Conditions = dict[str | None, Flags]
"""For each cause, the samples that it may apply to. None stands for a hit."""


def reaches(ious: Floats, threshold: float) -> Flags:
    """Tell which IoUs are at or above a threshold."""
    return ious >= threshold - SLACK


def ways_to_miss(shared: NDArray[Any], predicted: NDArray[Any], true: NDArray[Any]) -> Conditions:
    """Tell from the areas how each region would have missed, the most specific way first."""
    ious = ratio(shared, predicted + true - shared, 0.0)
    far_off = ious < _WRONG_SIZE_IOU
    return {
        "too-large": far_off & (ratio(shared, true, 0.0) >= _CONTAINED),
        "too-small": far_off & (ratio(shared, predicted, 0.0) >= _CONTAINED),
        "near-miss": ious >= _NEAR_MISS_IOU,
        "wrong-place": np.ones(len(ious), dtype=bool),
    }


def first_that_holds(conditions: Conditions) -> Categories:
    """Give each sample the first cause whose condition holds, or else None."""
    codes = np.select(list(conditions.values()), range(len(conditions)), len(conditions))
    return Categories(codes.astype(np.int8), [*conditions, None])


def accuracy_curve(ious: Floats) -> Curve:
    """Chart the share of samples that reach each threshold of IoU."""
    accuracies = {}
    for step in range(1, _CURVE_STEPS + 1):
        threshold = step / _CURVE_STEPS
        accuracies[threshold] = float(reaches(ious, threshold).mean())
    marked = (HIT_IOU, accuracies[HIT_IOU])
    return Curve("Accuracy against the IoU threshold", list(accuracies.items()), marked)
