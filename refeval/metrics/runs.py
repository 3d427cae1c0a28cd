"""From an array to its runs of equal values, and from starts and lengths to positions."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from refeval.core.column import Indices


def runs(*arrays: NDArray[Any]) -> tuple[Indices, Indices]:
    """The start and the length of each stretch over which none of the flat arrays changes."""
    changes = np.empty(len(arrays[0]) + 1, dtype=bool)
    changes[0] = changes[-1] = True
    np.not_equal(arrays[0][1:], arrays[0][:-1], out=changes[1:-1])
    for array in arrays[1:]:
        changes[1:-1] |= array[1:] != array[:-1]
    edges = np.flatnonzero(changes)
    return edges[:-1], edges[1:] - edges[:-1]


def ranges(starts: Indices, counts: Indices) -> tuple[Indices, Indices]:
    """All the ranges one after the other: for each number, which range it is from, and the number."""
    owners = np.repeat(np.arange(len(counts)), counts)
    return owners, np.arange(len(owners)) + (starts - np.cumsum(counts) + counts)[owners]
