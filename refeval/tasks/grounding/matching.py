"""Match each sample's predicted boxes to its true ones, greedily and one to one."""

from collections.abc import Sequence
from itertools import chain
from typing import Literal, NamedTuple

import numpy as np

from refeval.core.columns import Flags, Floats, Indices
from refeval.stats.arrays import ranges, ratio
from refeval.tasks.grounding.geometry import generalised_iou, iou
from refeval.tasks.overlap import HIT_IOU, reaches

MatchBy = Literal["iou", "giou"]

# Every box is held against every true box of its sample. So many pairs fit in 100 MB.
_PAIRS_AT_A_TIME = 500_000


class BoxSets(NamedTuple):
    """The boxes of all samples, one below the other."""

    boxes: Floats
    owners: Indices
    """Each box's sample, in ascending order."""
    size: int
    """The number of samples."""

    @classmethod
    def of(cls, sets: Sequence[Sequence[Sequence[float]]]) -> "BoxSets":
        """Lay each sample's list of boxes below the one before."""
        boxes = np.array(list(chain.from_iterable(sets)), dtype=float).reshape(-1, 4)
        lengths = np.fromiter(map(len, sets), dtype=np.intp)
        return cls(boxes, np.repeat(np.arange(len(lengths)), lengths), len(lengths))

    @property
    def lengths(self) -> Indices:
        """How many boxes each sample has."""
        return np.bincount(self.owners, minlength=self.size)

    @property
    def starts(self) -> Indices:
        """The number of each sample's first box."""
        return np.searchsorted(self.owners, np.arange(self.size))


class Matches(NamedTuple):
    """For each sample, how many boxes it has and how many of them match."""

    predicted: Indices
    true: Indices
    matched: Indices
    first_hits: Flags
    """Whether its first box fits any true one."""

    @property
    def f1(self) -> Floats:
        """2TP / (2TP + FP + FN), and 1 where there rightly is no box."""
        return ratio(2 * self.matched, self.predicted + self.true, undefined=1.0)


def match(predicted: BoxSets, true: BoxSets, match_by: MatchBy) -> Matches:
    """Pair the two boxes that overlap most, take both away, and go on while a pair reaches 0.5."""
    guesses, targets, overlaps = _fitting_pairs(predicted, true, match_by)
    # Of equal pairs, that with the earlier box goes first, and then that with the earlier truth.
    best_first = np.argsort(-overlaps, kind="stable")

    taken_guesses: set[int] = set()
    taken_targets: set[int] = set()
    pairs = zip(guesses[best_first].tolist(), targets[best_first].tolist(), strict=True)
    for guess, target in pairs:
        if guess not in taken_guesses and target not in taken_targets:
            taken_guesses.add(guess)
            taken_targets.add(target)
    matched = np.bincount(predicted.owners[list(taken_guesses)], minlength=predicted.size)

    first_hits = np.zeros(predicted.size, dtype=bool)
    owners = predicted.owners[guesses]
    first_hits[owners[guesses == predicted.starts[owners]]] = True
    return Matches(predicted.lengths, true.lengths, matched, first_hits)


def _fitting_pairs(
    predicted: BoxSets, true: BoxSets, match_by: MatchBy
) -> tuple[Indices, Indices, Floats]:
    """List the pairs that reach the threshold: their box, their true box and their overlap."""
    overlap = generalised_iou if match_by == "giou" else iou
    starts = true.starts[predicted.owners]
    lengths = true.lengths[predicted.owners]
    step = max(_PAIRS_AT_A_TIME // int(lengths.max(initial=1) or 1), 1)

    parts = []
    for first in range(0, len(starts) + 1, step):
        guesses, targets = ranges(starts[first : first + step], lengths[first : first + step])
        guesses += first
        overlaps = overlap(predicted.boxes[guesses], true.boxes[targets])
        fits = reaches(overlaps, HIT_IOU)
        parts.append((guesses[fits], targets[fits], overlaps[fits]))
    guesses, targets, overlaps = map(np.concatenate, zip(*parts, strict=True))
    return guesses, targets, overlaps
