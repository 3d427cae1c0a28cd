"""Vectorised 64-bit hashes. They are also our random numbers: numpy's streams may change between releases."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from refeval.core.columns import Floats, Hashes, Indices


def ratio(numerator: NDArray[Any], denominator: NDArray[Any], undefined: float = np.nan) -> Floats:
    result = np.full(np.broadcast(numerator, denominator).shape, undefined)
    np.divide(numerator, denominator, out=result, where=denominator > 0)
    return result


def mean_of_defined(values: Floats) -> Floats:
    """The mean along the first axis, without the NaNs. NaN where there is nothing else."""
    defined = ~np.isnan(values)
    return ratio(np.where(defined, values, 0).sum(axis=0), defined.sum(axis=0))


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


_GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)


def mix(values: NDArray[Any]) -> Hashes:
    """The finaliser of SplitMix64."""
    mixed = values.astype(np.uint64)
    mixed ^= mixed >> np.uint64(30)
    mixed *= np.uint64(0xBF58476D1CE4E5B9)
    mixed ^= mixed >> np.uint64(27)
    mixed *= np.uint64(0x94D049BB133111EB)
    mixed ^= mixed >> np.uint64(31)
    return mixed


def random_bits(seed: int, start: int, count: int) -> Hashes:
    """`count` outputs of SplitMix64, from position `start` of the stream that `seed` names."""
    state = np.arange(start + 1, start + count + 1, dtype=np.uint64)
    state *= _GOLDEN_RATIO
    state += np.uint64(seed % 2**64)
    return mix(state)


def hash_rows(integers: NDArray[Any]) -> Hashes:
    """One hash for each row of a matrix."""
    hashes = np.zeros(len(integers), dtype=np.uint64)
    for column in integers.T:
        hashes = mix(hashes + _GOLDEN_RATIO + column.astype(np.uint64))
    return hashes


def digest(hashes: Hashes) -> str:
    """Eight hex digits for a collection of hashes, whatever their order."""
    return f"{int(mix(hashes).sum(dtype=np.uint64)) >> 32:08x}"
