"""Why a region, be it a box or a mask, misses the true one."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from refeval.core.columns import Categories, Flags, Floats
from refeval.stats.arrays import ratio


def ways_to_miss(
    shared: NDArray[Any], predicted: NDArray[Any], true: NDArray[Any]
) -> dict[str | None, Flags]:
    """From the areas. The first condition that holds is the cause."""
    ious = ratio(shared, predicted + true - shared, 0.0)
    return {
        "too-large": (ious < 0.4) & (ratio(shared, true, 0.0) >= 0.9),
        "too-small": (ious < 0.4) & (ratio(shared, predicted, 0.0) >= 0.9),
        "near-miss": ious >= 0.25,
        "wrong-place": np.ones(len(ious), dtype=bool),
    }


def first_that_holds(conditions: dict[str | None, Flags]) -> Categories:
    codes = np.select(list(conditions.values()), range(len(conditions)), len(conditions))
    return Categories(codes.astype(np.int8), [*conditions, None])


# Rescaling leaves errors near 1e-16, which must not decide a case that lies exactly on a threshold or an edge.
SLACK = 1e-9


def reaches(ious: Floats, threshold: float) -> Flags:
    return ious >= threshold - SLACK
