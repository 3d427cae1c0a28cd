"""Are two runs over the same samples different?"""

import zlib
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache

import numpy as np

from refeval.core.columns import Floats, Indices
from refeval.core.tallies import Sums, Tallies
from refeval.stats.arrays import mix, random_bits

RESAMPLES = 1000

# More groups than this are dealt at random into this many blocks, and the blocks are resampled. The variance
# is the same in expectation; the noise that this adds to an interval's width, 1.6%, is below that of
# drawing 1,000 resamples; and the cost stops growing with the data.
MOST_BLOCKS = 2048


def resampled_sums(tallies: Tallies, groups: Indices, seed: int) -> Floats:
    """The sums over all samples in row 0, then those of each resample of the groups."""
    return resample(block_sums(tallies, groups, seed), seed)


def block_sums(tallies: Tallies, groups: Indices, seed: int) -> Floats:
    return tallies.sum_by(*_blocks(tallies, groups, seed))


def resample(sums: Floats, seed: int) -> Floats:
    return np.vstack([sums.sum(axis=0), _times_drawn(len(sums), seed) @ sums])


def interval(resampled: Floats) -> tuple[float, float] | None:
    """The central 95% of the values that are defined."""
    ordered = np.sort(resampled[np.isfinite(resampled)])
    if not len(ordered):
        return None
    low, high = np.interp(
        np.array([0.025, 0.975]) * (len(ordered) - 1), np.arange(len(ordered)), ordered
    )
    return float(low), float(high)


def _blocks(tallies: Tallies, groups: Indices, seed: int) -> tuple[Indices, int]:
    """Each sample's block. It follows from the groups' tallies alone, not from names or the order of rows."""
    if groups.max() >= 4 * len(groups):
        groups = np.searchsorted(np.sort(groups), groups)
    present = np.flatnonzero(np.bincount(groups))
    ranked = present[
        np.argsort(np.bincount(groups, _fingerprints(tallies))[present], kind="stable")
    ]
    count = min(len(present), MOST_BLOCKS)
    block_of_group = np.zeros(present[-1] + 1, dtype=np.intp)
    block_of_group[ranked] = np.argsort(random_bits(~seed, 0, len(present))) % count
    return block_of_group[groups], count


def _fingerprints(tallies: Tallies) -> Floats:
    """A random projection: two sums of these are close only where the sums of the tallies are."""
    fingerprints = np.zeros(tallies.size)
    checksums = np.array([zlib.crc32(name.encode(errors="replace")) for name in tallies.names])
    for weight, (values, rows) in zip(
        1 + mix(checksums) / 2.0**64, tallies.entries.values(), strict=True
    ):
        fingerprints[slice(None) if rows is None else rows] += weight * values
    return fingerprints


@lru_cache(maxsize=2)
def _times_drawn(count: int, seed: int) -> Floats:
    """How often each of `count` blocks is drawn in each resample."""
    times = np.empty((RESAMPLES, count))
    step = max(1, 16_384 // count)  # Few enough draws at a time to stay in the processor's cache.
    for first in range(0, RESAMPLES, step):
        rows = min(step, RESAMPLES - first)
        draws = random_bits(seed, first * count, rows * count)
        draws >>= np.uint64(32)
        draws *= np.uint64(count)
        draws >>= np.uint64(32)
        cells = draws.view(np.int64).reshape(rows, count) + count * np.arange(rows)[:, None]
        times[first : first + rows] = np.bincount(cells.ravel(), minlength=rows * count).reshape(
            rows, count
        )
    return times


Compute = Callable[[Sums], Mapping[str, Floats]]


def differences(
    compute: Compute, first: Tallies, second: Tallies, groups: Indices, seed: int
) -> dict[str, tuple[Floats, float]]:
    """For each metric, second minus first: the actual value and then the bootstrap's, and a p-value.

    The test is by permutation: each image's two results trade places at random. Unlike a bootstrap test, it keeps its
    level on a handful of images.
    """
    names = sorted({*first.names, *second.names})
    both = Tallies(
        first.size,
        {
            f"{side}{name}": entries
            for side, each in enumerate((first, second))
            for name, entries in each.entries.items()
        },
    )
    sums = block_sums(both, groups, seed)
    ours, theirs = np.zeros((2, len(sums), len(names)))
    ours[:, np.searchsorted(names, first.names)] = sums[:, : len(first.names)]
    theirs[:, np.searchsorted(names, second.names)] = sums[:, len(first.names) :]
    traded = (random_bits(seed + 1, 0, RESAMPLES * len(sums)) >> np.uint64(63)).reshape(
        RESAMPLES, -1
    ) @ (theirs - ours)

    def gaps(before: Floats, after: Floats) -> dict[str, Floats]:
        old, new = compute(Sums(names, before)), compute(Sums(names, after))
        return {name: new[name] - old[name] for name in old}

    by_chance = gaps(ours.sum(axis=0) + traded, theirs.sum(axis=0) - traded)
    return {
        name: (
            values,
            float(
                (1 + (np.abs(by_chance[name]) >= abs(values[0]) - 1e-12).sum()) / (RESAMPLES + 1)
            ),
        )
        for name, values in gaps(resample(ours, seed), resample(theirs, seed)).items()
    }


def holm(p_values: Sequence[float]) -> list[float]:
    """Corrected for having tested them all."""
    corrected, floor = [0.0] * len(p_values), 0.0
    for rank, index in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        corrected[index] = floor = max(floor, min(1.0, (len(p_values) - rank) * p_values[index]))
    return corrected
