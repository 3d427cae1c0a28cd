"""Outcomes: what became of each sample."""

import heapq
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum
from typing import Any, Self

import numpy as np

from refeval.core.columns import (
    ABSENT,
    Categories,
    Column,
    Flags,
    Floats,
    Hashes,
    Indices,
    as_list,
    take,
)
from refeval.core.messages import Finding, first_few, natural_order, quote
from refeval.core.tallies import Tallies

Locate = Callable[[int], str]


@dataclass(frozen=True)
class Rows:
    source: str
    size: int
    locate: Locate
    """Names a row for a message: `preds.jsonl, line 12`."""
    roles: Mapping[str, Sequence[Any]]
    """The columns that refeval reads itself: `prediction`, `truth`, `image` and so on."""
    paths: Mapping[str, str]
    """For each role, the column's name in the file."""
    tags: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    """All the other columns."""
    header: Mapping[str, Any] = field(default_factory=dict)
    """What the file stores beside its rows, such as its own script's score."""
    findings: Sequence[Finding] = ()

    def take(self, rows: Indices) -> "Rows":
        return replace(
            self,
            size=len(rows),
            locate=lambda row: self.locate(int(rows[row])),
            roles={role: take(column, rows) for role, column in self.roles.items()},
            tags={name: take(column, rows) for name, column in self.tags.items()},
        )


def locate_across(parts: Sequence[tuple[Locate, int]]) -> Locate:
    """For sets of rows, each given with its size, that lie one below the other."""

    def locate(row: int) -> str:
        for locate_in_part, size in parts:
            if row < size:
                return locate_in_part(row)
            row -= size
        raise IndexError(row)

    return locate


# A longer tag is a payload (a second reply, an inlined image), not a label to show or filter by.
_LONGEST_TAG = 400
IN_MEMORY = "(in memory)"


class Status(IntEnum):
    scored = 0
    """The prediction was read."""
    unparsed = 1
    """The model answered with nothing usable. A miss."""
    missing = 2
    """The truth has this sample and the predictions don't. A miss, and the run is incomplete."""
    failed = 3
    """No answer could be had. A miss, and the run is incomplete."""


@dataclass(frozen=True, slots=True)
class Sample:
    id: str
    image: str | None
    """The unit of resampling. A sample with no image is a group of its own."""
    size: tuple[float, float] | None
    query: str | None
    prediction: Any
    truth: Any
    tags: dict[str, Any]


@dataclass(frozen=True)
class Samples:
    """Many samples, a column for each field of `Sample`."""

    ids: Sequence[str]
    images: Sequence[str | None]
    sizes: Floats
    """Each image's width and height, NaN where unknown."""
    queries: Sequence[str | None]
    predictions: Sequence[Any]
    truths: Sequence[Any]
    tags: Mapping[str, Sequence[Any]]
    statuses: Indices
    """Before scoring, every sample that has an answer is `scored`."""
    truth_hashes: Hashes
    locate: Locate
    header: Mapping[str, Any] = field(default_factory=dict)
    made_up_ids: bool = False
    prediction_column: str = ""

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def answered(self) -> Flags:
        return np.less(self.statuses, Status.missing)

    def take(self, rows: Indices) -> Self:
        return replace(
            self,
            ids=[self.ids[row] for row in rows.tolist()],
            images=take(self.images, rows),
            sizes=self.sizes[rows],
            queries=take(self.queries, rows),
            predictions=take(self.predictions, rows),
            truths=take(self.truths, rows),
            tags={name: take(column, rows) for name, column in self.tags.items()},
            statuses=self.statuses[rows],
            truth_hashes=self.truth_hashes[rows],
            locate=lambda row: self.locate(int(rows[row])),
        )

    def fields(self, start: int, stop: int) -> list[Sequence[Any]]:
        """Those of `Sample`, each for a stretch of the samples."""
        span = slice(start, stop)
        tags: list[dict[str, Any]] = [{} for _ in range(start, stop)]
        for name, column in self.tags.items():
            for found, value in zip(tags, column[span], strict=True):
                if isinstance(value, int | float) or (
                    isinstance(value, str) and len(value) <= _LONGEST_TAG
                ):
                    found[name] = value
        sizes = [
            (width, height) if width > 0 else None for width, height in self.sizes[span].tolist()
        ]
        predictions = list(map(_shown, self.predictions[span]))
        truths = list(map(_shown, as_list(self.truths[span])))
        return [
            self.ids[span],
            self.images[span],
            sizes,
            self.queries[span],
            predictions,
            truths,
            tags,
        ]

    def name_some(self, chosen: Flags) -> str:
        """The first few ids of the chosen samples, for a message."""
        rows = np.flatnonzero(chosen).tolist()
        if not self.made_up_ids:
            return first_few(self.ids[row] for row in rows)
        # The user's file does not hold these ids, so add the words to search it for.
        shown = heapq.nsmallest(2, rows, key=lambda row: natural_order(self.ids[row]))
        names = ", ".join(self.ids[row] + _end_of(self.queries[row]) for row in shown)
        return names if len(rows) == len(shown) else f"{names} and {len(rows) - len(shown):,} more"


def _end_of(query: str | None) -> str:
    """A prompt's expression comes last."""
    return f" ({quote(query.rpartition(': ')[2].rstrip('.'), 32)})" if query else ""


def _shown(value: Any) -> Any:
    """Pixels that were passed in memory have no place in a report."""
    if type(value) in (str, list, dict):
        return value
    return (
        None
        if value is ABSENT
        else IN_MEMORY
        if math.prod(getattr(value, "shape", ())) > 64
        else value
    )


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
        readings, tallies, causes = (
            take(self.readings, rows),
            self.tallies.take(rows),
            self.causes.take(rows),
        )
        return Outcomes(self.samples.take(rows), readings, self.scores[rows], tallies, causes)

    def fields(self, start: int, stop: int) -> list[Sequence[Any]]:
        """Those of `Outcome`, each for a stretch of the samples."""
        return [
            *self.samples.fields(start, stop),
            Categories(self.samples.statuses, STATUS_NAMES).slice(start, stop),
            self.readings[start:stop],
            [None if math.isnan(score) else score for score in self.scores[start:stop].tolist()],
            self.tallies.slice(start, stop),
            self.causes.slice(start, stop),
        ]

    def slice(self, start: int, stop: int) -> list[Outcome]:
        return list(map(Outcome, *self.fields(start, stop)))
