"""Arithmetic on arrays: safe division, runs and ranges, and 64-bit hashes.

The hashes are also our random numbers, since numpy's streams may change between its releases.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from refeval.core.columns import Floats, Hashes, Indices

# SplitMix64's step: 2**64 over the golden ratio.
_GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)


def ratio(numerator: NDArray[Any], denominator: NDArray[Any], undefined: float = np.nan) -> Floats:
    """Divide two arrays, and give `undefined` where the denominator is not positive."""
    result = np.full(np.broadcast(numerator, denominator).shape, undefined)
    np.divide(numerator, denominator, out=result, where=denominator > 0)
    return result


def mean_of_defined(values: Floats) -> Floats:
    """Return the mean along the first axis without the NaNs, or NaN where there is nothing else."""
    defined = ~np.isnan(values)
    sums = np.where(defined, values, 0).sum(axis=0)
    return ratio(sums, defined.sum(axis=0))


def runs(*arrays: NDArray[Any]) -> tuple[Indices, Indices]:
    """Return the start and the length of each run over which none of the flat arrays changes."""
    first, *others = arrays
    is_edge = np.empty(len(first) + 1, dtype=bool)
    is_edge[0] = True
    is_edge[-1] = True
    np.not_equal(first[1:], first[:-1], out=is_edge[1:-1])
    for array in others:
        is_edge[1:-1] |= array[1:] != array[:-1]
    edges = np.flatnonzero(is_edge)
    return edges[:-1], edges[1:] - edges[:-1]


def ranges(starts: Indices, counts: Indices) -> tuple[Indices, Indices]:
    """Lay ranges end to end, and return the range that each number is from, and the numbers.

    Starts [10, 20] and counts [2, 3] give [0, 0, 1, 1, 1] and [10, 11, 20, 21, 22].
    """
    owners = np.repeat(np.arange(len(counts)), counts)
    # How far each range's numbers are from their places in the result.
    shifts = starts - np.cumsum(counts) + counts
    return owners, np.arange(len(owners)) + shifts[owners]


def mix(values: NDArray[Any]) -> Hashes:
    """Hash each integer with the finaliser of SplitMix64."""
    mixed = values.astype(np.uint64)
    mixed ^= mixed >> np.uint64(30)
    mixed *= np.uint64(0xBF58476D1CE4E5B9)
    mixed ^= mixed >> np.uint64(27)
    mixed *= np.uint64(0x94D049BB133111EB)
    mixed ^= mixed >> np.uint64(31)
    return mixed


def random_bits(seed: int, start: int, count: int) -> Hashes:
    """Return `count` outputs of SplitMix64, from position `start` of the seed's stream."""
    state = np.arange(start + 1, start + count + 1, dtype=np.uint64)
    state *= _GOLDEN_RATIO
    state += np.uint64(seed % 2**64)
    return mix(state)


def hash_rows(integers: NDArray[Any]) -> Hashes:
    """Return one hash for each row of a matrix of integers."""
    hashes = np.zeros(len(integers), dtype=np.uint64)
    for column in integers.T:
        hashes = mix(hashes + _GOLDEN_RATIO + column.astype(np.uint64))
    return hashes


def digest(hashes: Hashes) -> str:
    """Reduce hashes to eight hex digits that do not depend on their order."""
    total = int(mix(hashes).sum(dtype=np.uint64))
    return f"{total >> 32:08x}"
