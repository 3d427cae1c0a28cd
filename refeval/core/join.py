"""The one join: predictions with annotations, episodes with labels, and a run with another run."""

from collections import defaultdict
from collections.abc import Hashable, Iterable
from itertools import count
from typing import NamedTuple

import numpy as np

from refeval.core.columns import Indices

UNPAIRED = -1


class Pairs(NamedTuple):
    """How the rows of two sides belong together."""

    partners: Indices
    """For each row, the number of its row on the other side, or UNPAIRED."""
    left_over: Indices
    """The rows of the other side that are nobody's partner."""
    has_repeats: bool
    """Whether a key comes more than once on either side."""

    @property
    def unpaired(self) -> Indices:
        """The rows that have no partner."""
        return np.flatnonzero(self.partners == UNPAIRED)


def join(keys: Iterable[Hashable], other_keys: Iterable[Hashable], *, reuse: bool = False) -> Pairs:
    """Pair each row with the row of the other side that has the same key.

    Rows whose key repeats are paired in order: the second with the second. Those that come too
    late stay unpaired or, with `reuse`, share the last row that has their key.
    """
    code_of: dict[Hashable, int] = defaultdict(count().__next__)
    codes = np.fromiter(map(code_of.__getitem__, keys), dtype=np.intp)
    other_codes = np.fromiter(map(code_of.__getitem__, other_keys), dtype=np.intp)
    counts = np.bincount(codes, minlength=len(code_of))
    other_counts = np.bincount(other_codes, minlength=len(code_of))

    # A row's turn is the number of earlier rows that have its key.
    order = np.argsort(codes, kind="stable")
    turns = np.empty_like(order)
    turns[order] = np.arange(len(order)) - _starts(counts)[codes[order]]
    available = other_counts[codes]
    if reuse:
        turns = np.minimum(turns, np.maximum(available - 1, 0))

    paired = turns < available
    other_order = np.argsort(other_codes, kind="stable")
    partners = np.full(len(codes), UNPAIRED)
    partners[paired] = other_order[_starts(other_counts)[codes[paired]] + turns[paired]]

    is_taken = np.zeros(len(other_codes), dtype=bool)
    is_taken[partners[paired]] = True
    has_repeats = bool((counts > 1).any() or (other_counts > 1).any())
    return Pairs(partners, np.flatnonzero(~is_taken), has_repeats)


def _starts(counts: Indices) -> Indices:
    """Give the place of each key's first row, among rows that are sorted by key."""
    return np.cumsum(counts) - counts
