"""Vectorised 64-bit hashes. They are also our random numbers: numpy's streams may change between releases."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from refeval.core.column import Hashes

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
