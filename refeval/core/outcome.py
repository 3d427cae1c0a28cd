"""Outcomes: what became of each sample."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from refeval.core.column import Categories, Column, Flags, Floats, Indices, take
from refeval.core.sample import Sample, Samples, Status
from refeval.core.tally import Tallies

STATUS_NAMES = [status.name for status in Status]


@dataclass(frozen=True, slots=True)
class Outcome(Sample):
    """A sample as a report shows it. `prediction` is the raw reply."""

    status: str
    reading: Any
    """What the task read from the reply."""
    score: float | None
    """Its own IoU, CIDEr or the like."""
    tally: dict[str, float]
    cause: str | None
    """Why it missed."""


@dataclass(frozen=True, repr=False, eq=False)
class Outcomes(Column):
    """A sequence of `Outcome`, stored as columns."""

    samples: Samples
    readings: Sequence[Any]
    scores: Floats
    tallies: Tallies
    causes: Categories

    def __len__(self) -> int:
        return len(self.samples)

    @property
    def missed(self) -> Flags:
        return np.array([name is not None for name in self.causes.names])[self.causes.codes]

    def take(self, rows: Indices) -> "Outcomes":
        readings, tallies, causes = take(self.readings, rows), self.tallies.take(rows), self.causes.take(rows)
        return Outcomes(self.samples.take(rows), readings, self.scores[rows], tallies, causes)

    def fields(self, start: int, stop: int) -> list[Sequence[Any]]:
        """Those of `Outcome`, each for a stretch of the samples."""
        return [
            *self.samples.fields(start, stop),
            Categories(self.samples.statuses, STATUS_NAMES).stretch(start, stop),
            self.readings[start:stop],
            [None if math.isnan(score) else score for score in self.scores[start:stop].tolist()],
            self.tallies.stretch(start, stop),
            self.causes.stretch(start, stop),
        ]

    def stretch(self, start: int, stop: int) -> list[Outcome]:
        return list(map(Outcome, *self.fields(start, stop)))
