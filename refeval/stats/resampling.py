"""Bootstrap intervals for one run, and a permutation test of the difference between two.

Both resample groups of samples, such as those of one image, and need only each group's sums.
"""

import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from refeval.core.columns import Floats, Indices
from refeval.core.tallies import DERIVED, Sums, Tallies
from refeval.stats.arrays import mix, random_bits

# For the bootstrap and for the permutation test. It trades time for noise in an interval's ends,
# and makes 1/1,001 the least p-value.
RESAMPLES = 1000

# More groups than this are dealt at random into this many blocks, and the blocks are resampled.
# The variance is the same in expectation; the noise that this adds to an interval's width, 1.6%,
# is below that of drawing 1,000 resamples; and the cost stops growing with the data.
MOST_BLOCKS = 2048

# The ends of the customary 95% interval.
_INTERVAL_QUANTILES = (0.025, 0.975)
_Z = 1.959964
# A permuted difference this close to the actual one is a tie. It is above the rounding error of
# sums taken in another order, and below any difference that matters.
_TIE_TOLERANCE = 1e-12

# These two change only the speed. Group numbers that run to this many times the number of samples
# are renumbered, so that a small slice of a large run costs little.
_SPARSE_NUMBERING = 4
# Few enough draws to stay in the processor's cache.
_DRAWS_AT_ONCE = 16_384

Compute = Callable[[Sums], Mapping[str, Floats]]
"""A task's function from summed tallies to its metrics."""


class MetricDifference(NamedTuple):
    """How one metric differs between two runs."""

    values: Floats
    """The actual difference, and then that of each bootstrap resample."""
    p_value: float


def resampled_sums(tallies: Tallies, groups: Indices, seed: int) -> Floats:
    """Return the tallies' sums over all samples in row 0, then over each resample of the groups."""
    return _resample(_block_sums(tallies, groups, seed), seed)


def resampled_sums_of_parts(
    tallies: Tallies, groups: Indices, parts: Sequence[Indices], seed: int
) -> Iterator[Floats]:
    """Yield `resampled_sums` for each part of the samples. A group is drawn for all its parts."""
    blocks = _deal_parts(_fingerprints(tallies), groups, parts, seed)
    block_count = int(blocks.max()) + 1
    for rows in parts:
        yield _resample(tallies.take(rows).sum_by(blocks[rows], block_count), seed)


def mean_over_parts(values: Sequence[Floats]) -> Floats:
    """Average the parts' values: each has its actual value first, and then those of resamples.

    A resample may draw nothing of a small part. The part then counts with its actual value.
    """
    matrix = np.array(values)
    mean: Floats = np.where(np.isfinite(matrix), matrix, matrix[:, :1]).mean(axis=0)
    return mean


def interval(resampled: Floats) -> tuple[float, float] | None:
    """Return the ends of the central 95% of the finite values, or None if there are none."""
    ordered = np.sort(resampled[np.isfinite(resampled)])
    if not len(ordered):
        return None
    # Not `np.quantile`, which rounds otherwise and would move the last bits of an interval.
    positions = np.array(_INTERVAL_QUANTILES) * (len(ordered) - 1)
    low, high = np.interp(positions, np.arange(len(ordered)), ordered)
    return float(low), float(high)


def unseen_share(group_count: int) -> float:
    """Return the largest share of all groups that so many could have missed, by Wilson's bound."""
    return _Z**2 / (group_count + _Z**2)


def least_p_value(group_count: int) -> float:
    """Return the lowest p-value that the permutation test can give on so many groups."""
    return max(2 * 0.5**group_count, 1 / (RESAMPLES + 1))


def differences(
    compute: Compute, first: Tallies, second: Tallies, groups: Indices, seed: int
) -> dict[str, MetricDifference]:
    """Compare two runs over the same samples, and return second minus first for each metric.

    The test is by permutation: each group's two results trade places at random. Unlike a bootstrap
    test, it keeps its level on a handful of images.
    """
    names = sorted({*first.names, *second.names})
    sums = _block_sums(_side_by_side(first, second), groups, seed)
    changes = _changes(compute, *_taken_apart(sums, first, second, names), names, seed)
    results = {}
    for name, values in changes.resampled.items():
        results[name] = MetricDifference(values, _p_value(values[0], changes.permuted[name]))
    return results


def mean_differences(
    compute: Compute,
    first: Tallies,
    second: Tallies,
    groups: Indices,
    parts: Sequence[Indices],
    seed: int,
) -> dict[str, MetricDifference]:
    """Compare two runs as `differences` does, by each metric's unweighted mean over some parts."""
    names = sorted({*first.names, *second.names})
    both = _side_by_side(first, second)
    blocks = _deal_parts(_fingerprints(both), groups, parts, seed)
    block_count = int(blocks.max()) + 1
    by_part = []
    for rows in parts:
        sums = both.take(rows).sum_by(blocks[rows], block_count)
        by_part.append(_changes(compute, *_taken_apart(sums, first, second, names), names, seed))

    results = {}
    for name in by_part[0].resampled:
        values = mean_over_parts([part.resampled[name] for part in by_part])
        permuted = np.mean([part.permuted[name] for part in by_part], axis=0)
        results[name] = MetricDifference(values, _p_value(values[0], permuted))
    return results


class _Changes(NamedTuple):
    """Second minus first, for each metric."""

    resampled: dict[str, Floats]
    """The actual difference, and then that of each bootstrap resample."""
    permuted: dict[str, Floats]


def _changes(
    compute: Compute, first_sums: Floats, second_sums: Floats, names: list[str], seed: int
) -> _Changes:
    """Resample and permute two runs' sums over the same blocks, and subtract their metrics."""

    def subtract_metrics(first_rows: Floats, second_rows: Floats) -> dict[str, Floats]:
        before = compute(Sums(names, first_rows))
        after = compute(Sums(names, second_rows))
        return {name: after[name] - before[name] for name in before}

    permuted = subtract_metrics(*_permute(first_sums, second_sums, seed))
    resampled = subtract_metrics(_resample(first_sums, seed), _resample(second_sums, seed))
    return _Changes(resampled, permuted)


def holm(p_values: Sequence[float]) -> list[float]:
    """Correct p-values for having tested them all, by Holm's method, and keep their order."""
    count = len(p_values)
    smallest_first = sorted(range(count), key=p_values.__getitem__)
    corrected = [0.0] * count
    highest = 0.0
    for rank, index in enumerate(smallest_first):
        scaled = min(1.0, (count - rank) * p_values[index])
        highest = max(highest, scaled)
        corrected[index] = highest
    return corrected


def _block_sums(tallies: Tallies, groups: Indices, seed: int) -> Floats:
    """Deal the groups into blocks, and return a row of summed tallies for each block."""
    blocks = _deal(_fingerprints(tallies), groups, seed)
    return tallies.sum_by(blocks, int(blocks.max()) + 1)


def _deal_parts(
    fingerprints: Floats, groups: Indices, parts: Sequence[Indices], seed: int
) -> Indices:
    """Deal the groups into blocks, where the same tallies in another part make another group."""
    weights = 1 + random_bits(0, 0, len(parts)) / 2.0**64
    weighted = np.zeros_like(fingerprints)
    for weight, rows in zip(weights, parts, strict=True):
        weighted[rows] = weight * fingerprints[rows]
    return _deal(weighted, groups, seed)


def _deal(sample_fingerprints: Floats, groups: Indices, seed: int) -> Indices:
    """Deal the groups into blocks, and return each sample's block.

    A group's block follows from its tallies alone, not from names or the order of rows.
    """
    if groups.max() >= _SPARSE_NUMBERING * len(groups):
        groups = np.searchsorted(np.sort(groups), groups)
    present = np.flatnonzero(np.bincount(groups))
    fingerprints = np.bincount(groups, sample_fingerprints)[present]
    ranked = present[np.argsort(fingerprints, kind="stable")]

    block_count = min(len(present), MOST_BLOCKS)
    # `~seed` names another stream than that of the resamples.
    shuffled = np.argsort(random_bits(~seed, 0, len(present)))
    block_of_group = np.zeros(present[-1] + 1, dtype=np.intp)
    block_of_group[ranked] = shuffled % block_count
    return block_of_group[groups]


def _fingerprints(tallies: Tallies) -> Floats:
    """Reduce each sample's tallies to one number, with a random weight for each tally's name.

    Two sums of these are close only where the sums of the tallies are.
    """
    checksums = np.array([zlib.crc32(name.encode(errors="replace")) for name in tallies.names])
    weights = 1 + mix(checksums) / 2.0**64
    fingerprints = np.zeros(tallies.size)
    for weight, (name, (values, rows)) in zip(weights, tallies.entries.items(), strict=True):
        if DERIVED in name:
            continue
        if rows is None:
            fingerprints += weight * values
        else:
            fingerprints[rows] += weight * values
    return fingerprints


def _resample(block_sums: Floats, seed: int) -> Floats:
    """Return the sums over all blocks in row 0, then over each resample of the blocks."""
    resampled = _times_drawn(len(block_sums), seed) @ block_sums
    return np.vstack([block_sums.sum(axis=0), resampled])


@lru_cache(maxsize=2)
def _times_drawn(block_count: int, seed: int) -> Floats:
    """Return how often each block is drawn, with a row for each resample."""
    times = np.empty((RESAMPLES, block_count))
    step = max(1, _DRAWS_AT_ONCE // block_count)
    for first in range(0, RESAMPLES, step):
        rows = min(step, RESAMPLES - first)
        # Scale the top 32 bits of each draw to a block's number, which is faster than a remainder.
        draws = random_bits(seed, first * block_count, rows * block_count)
        draws >>= np.uint64(32)
        draws *= np.uint64(block_count)
        draws >>= np.uint64(32)
        blocks = draws.view(np.int64).reshape(rows, block_count)
        # Number the cells of all these rows through, so that one call counts them.
        cells = blocks + block_count * np.arange(rows)[:, None]
        counts = np.bincount(cells.ravel(), minlength=rows * block_count)
        times[first : first + rows] = counts.reshape(rows, block_count)
    return times


def _side_by_side(first: Tallies, second: Tallies) -> Tallies:
    """Put two runs' tallies together, so that both are summed over the same blocks."""
    # The prefixes keep the runs apart. They enter the fingerprints, and so the results.
    entries = {}
    for prefix, tallies in (("0", first), ("1", second)):
        for name in tallies.names:
            entries[prefix + name] = tallies.entries[name]
    return Tallies(first.size, entries)


def _taken_apart(
    sums: Floats, first: Tallies, second: Tallies, names: list[str]
) -> tuple[Floats, Floats]:
    """Part the sums of `_side_by_side` into each run's, with a column for every one of `names`."""
    first_sums = np.zeros((len(sums), len(names)))
    second_sums = np.zeros((len(sums), len(names)))
    first_sums[:, np.searchsorted(names, first.names)] = sums[:, : len(first.names)]
    second_sums[:, np.searchsorted(names, second.names)] = sums[:, len(first.names) :]
    return first_sums, second_sums


def _permute(first_sums: Floats, second_sums: Floats, seed: int) -> tuple[Floats, Floats]:
    """Swap blocks between two runs at random, and return each run's sums for every permutation."""
    # The top bit of each draw says whether a block is swapped.
    swapped = random_bits(seed + 1, 0, RESAMPLES * len(first_sums)) >> np.uint64(63)
    moved = swapped.reshape(RESAMPLES, -1) @ (second_sums - first_sums)
    return first_sums.sum(axis=0) + moved, second_sums.sum(axis=0) - moved


def _p_value(actual: float, permuted: Floats) -> float:
    """Return the share of differences as large as the actual one, which counts among them."""
    as_large = np.abs(permuted) >= abs(actual) - _TIE_TOLERANCE
    return float((1 + as_large.sum()) / (RESAMPLES + 1))
