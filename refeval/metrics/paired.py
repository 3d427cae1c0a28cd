"""Are two runs over the same samples different?"""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from refeval.core.column import Floats, Indices
from refeval.core.tally import Sums, Tallies
from refeval.metrics.bootstrap import RESAMPLES, block_sums, resample
from refeval.metrics.hashing import random_bits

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
    traded = (random_bits(seed + 1, 0, RESAMPLES * len(sums)) >> np.uint64(63)).reshape(RESAMPLES, -1) @ (theirs - ours)

    def gaps(before: Floats, after: Floats) -> dict[str, Floats]:
        old, new = compute(Sums(names, before)), compute(Sums(names, after))
        return {name: new[name] - old[name] for name in old}

    by_chance = gaps(ours.sum(axis=0) + traded, theirs.sum(axis=0) - traded)
    return {
        name: (values, float((1 + (np.abs(by_chance[name]) >= abs(values[0]) - 1e-12).sum()) / (RESAMPLES + 1)))
        for name, values in gaps(resample(ours, seed), resample(theirs, seed)).items()
    }


def holm(p_values: Sequence[float]) -> list[float]:
    """Corrected for having tested them all."""
    corrected, floor = [0.0] * len(p_values), 0.0
    for rank, index in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        corrected[index] = floor = max(floor, min(1.0, (len(p_values) - rank) * p_values[index]))
    return corrected
