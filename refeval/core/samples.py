"""What a row of a file becomes: `Rows` of one side, then joined `Samples`, then their `Outcomes`.

Each holds columns, so that a million rows are a few objects. A single `Outcome` is made only when
someone asks for it.
"""

import heapq
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple, Self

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
    repeats_in,
    take,
)
from refeval.core.messages import Advice, Finding, count, first_few, natural_order, quote, warning
from refeval.core.tallies import Tallies

# An id need only be unique within its split and its seed.
SCOPES = ("split", "seed")
# What a report shows for pixels that were passed in memory.
IN_MEMORY = "(in memory)"
# An array with more values is pixels, not a box or a few points.
_LARGEST_SHOWN_ARRAY = 64
# A longer tag is a payload (a second reply, an inlined image), not a label to show or filter by.
_LONGEST_TAG = 400
# COCO's fullest image has 93.
_MOST_OBJECTS = 100

Locate = Callable[[int], str]
"""Names a row for a message: `preds.jsonl, line 12`."""


class Origin(NamedTuple):
    """What refeval learned about where some rows come from. No key of a file can set it."""

    tool: str | None = None
    """The harness or script that wrote the rows, if they are in its own form."""
    label_folder: str | None = None
    """The folder whose label files are the rows, or their truth."""
    voc_root: Path | None = None
    id_list: Path | None = None
    """The list of ids that chose the rows."""
    benchmark: str | None = None
    """The benchmark whose classes the rows are numbered by."""
    holds_all_splits: bool = False
    """It is a data set's own file, of which a run usually answers only some splits."""
    ids_are_images: bool = False
    size_column: str | None = None
    """The column of pairs that was taken to hold the width first, which is a guess."""


@dataclass(frozen=True)
class Rows:
    """One side of an evaluation, the predictions or the truth, with its columns sorted by role."""

    source: str
    size: int
    locate: Locate
    roles: Mapping[str, Sequence[Any]]
    """The columns that refeval reads itself: `prediction`, `truth`, `image` and so on."""
    paths: Mapping[str, str]
    """For each role, the column's name in the file."""
    tags: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    """All the other columns."""
    header: Mapping[str, Any] = field(default_factory=dict)
    """What the user's file stores beside its rows, such as its own script's score."""
    origin: Origin = Origin()
    findings: Sequence[Finding] = ()
    taken: Indices | None = None
    """Which of the files' rows these are, unless they are all of them in their order."""

    @property
    def numbers(self) -> Indices:
        """Each row's place among the rows of all the files, from 0."""
        return np.arange(self.size) if self.taken is None else self.taken

    def take(self, rows: Indices) -> Self:
        """Keep these rows, in this order."""
        return replace(
            self,
            size=len(rows),
            taken=self.numbers[rows],
            locate=lambda row: self.locate(int(rows[row])),
            roles={role: take(column, rows) for role, column in self.roles.items()},
            tags={name: take(column, rows) for name, column in self.tags.items()},
        )


def locate_across(parts: Sequence[tuple[Locate, int]]) -> Locate:
    """Make the `Locate` of sets of rows that lie one below the other, each given with its size."""

    def locate(row: int) -> str:
        for locate_in_part, size in parts:
            if row < size:
                return locate_in_part(row)
            row -= size
        raise IndexError(row)

    return locate


def unanswered_numbers(size: int, after: int = 0) -> Indices:
    """Give numbers to samples that have no row of predictions. They are below 0."""
    return -1 - np.arange(after, after + size)


def input_dropped(
    what: str, rows: Flags, locate: Locate, remedy: str, options: Advice | None = None
) -> Finding:
    """Warn that the chosen rows hold something that is not read, and could change the score."""
    message = (
        f"In {int(rows.sum()):,} of {count(len(rows), 'row')} looked at there is {what}. "
        f"The first is {locate(int(rows.argmax()))}. {remedy}"
    )
    return warning("input-dropped", message, options)


class Status(IntEnum):
    """Whether a sample has an answer that could be read."""

    scored = 0
    """The prediction was read."""
    unparsed = 1
    """The model answered with nothing usable. A miss."""
    missing = 2
    """The truth has this sample and the predictions don't. A miss, and the run is incomplete."""
    failed = 3
    """No answer could be had. A miss, and the run is incomplete."""


STATUS_NAMES = [status.name for status in Status]


@dataclass(frozen=True)
class Annotations:
    """Every truth in the annotations, be it a sample's or not, to be looked up by its image."""

    images: Sequence[str | None]
    truths: Sequence[Any]
    hashes: Hashes

    def in_images(self, images: Iterable[str | None]) -> tuple[Indices, Sequence[Any]]:
        """List the different truths of each image, and for each of them its image's position."""
        rows_of_each = [self._rows_by_image.get(image, {}).values() for image in images]
        lengths = np.fromiter(map(len, rows_of_each), dtype=np.intp)
        rows = np.fromiter(chain.from_iterable(rows_of_each), dtype=np.intp)
        return np.repeat(np.arange(len(lengths)), lengths), take(self.truths, rows)

    @cached_property
    def _rows_by_image(self) -> dict[str | None, dict[int, int]]:
        found: dict[str | None, dict[int, int]] = {}
        for row, (image, truth_hash) in enumerate(zip(self.images, self.hashes.tolist())):  # noqa: B905
            rows = found.setdefault(image, {})
            if len(rows) < _MOST_OBJECTS:
                rows[truth_hash] = row
        # So many are no image's objects: the name stands for something else, such as "N/A".
        return {image: rows for image, rows in found.items() if image and len(rows) < _MOST_OBJECTS}


@dataclass(frozen=True)
class Samples:
    """Predictions joined to their truth, a column for each of their parts."""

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
    numbers: Indices
    """Each sample's row among the predictions, or a number of its own below 0 if it has none."""
    locate: Locate
    header: Mapping[str, Any] = field(default_factory=dict)
    """That of the predictions, as `origin` is."""
    origin: Origin = Origin()
    made_up_ids: bool = False
    prediction_column: str = ""
    fields: Mapping[str, str] = field(default_factory=dict)
    """For each role, as `--field` names it, its column."""
    ids_within: tuple[str, ...] = ()
    """The tags, such as `system`, for each value of which the samples come once more."""
    annotations: Annotations | None = None
    """None where the rows carry their own truth and no annotations are given."""

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def answered(self) -> Flags:
        """Whether each sample got an answer, readable or not."""
        return np.less(self.statuses, Status.missing)

    def take(self, rows: Indices) -> Self:
        """Keep these samples, in this order."""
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
            numbers=self.numbers[rows],
            locate=lambda row: self.locate(int(rows[row])),
        )

    @cached_property
    def names(self) -> Sequence[str]:
        """Each sample's id or, where ids repeat, that with its split or seed: `testA/12`."""
        names = self.ids
        for scope in dict.fromkeys([*SCOPES, *self.ids_within]):
            if scope not in self.tags or not repeats_in(names):
                continue
            label = "" if scope == "split" else f"{scope}="
            values = zip(self.tags[scope], names, strict=True)
            scoped = [f"{label}{_as_scope(value)}/{name}" for value, name in values]
            if len(set(scoped)) > len(set(names)):
                names = scoped
        return names

    def dropped(
        self, what: str, chosen: Flags, remedy: str, options: Advice | None = None
    ) -> Finding:
        """Warn as `input_dropped` does, of these samples."""
        finding = input_dropped(what, chosen, self.locate, remedy, options)
        return replace(finding, about=self.numbers[chosen])

    def name_some(self, chosen: Flags) -> str:
        """List the first few names of the chosen samples, for a message."""
        rows = np.flatnonzero(chosen).tolist()
        if not self.made_up_ids:
            return first_few(self.names[row] for row in rows)

        # The user's file does not hold these ids, so add the words to search it for.
        shown = heapq.nsmallest(2, rows, key=lambda row: natural_order(self.ids[row]))
        names = ", ".join(self._id_with_query(row) for row in shown)
        if len(rows) > len(shown):
            names += f" and {len(rows) - len(shown):,} more"
        return names

    def _id_with_query(self, row: int) -> str:
        query = self.queries[row]
        if not query:
            return self.ids[row]
        # A prompt's expression comes last.
        expression = query.rpartition(": ")[2].rstrip(".")
        return f"{self.ids[row]} ({quote(expression, 32)})"


def _as_scope(value: Any) -> str:
    """Spell a split or a seed as it is in a saved run, which leaves out what is empty."""
    if value is ABSENT or value is None:
        return ""
    return str(value).strip()


@dataclass(frozen=True, slots=True)
class Outcome:
    """One sample and what became of it, as a report shows it."""

    id: str
    image: str | None
    """For most tasks, the unit of resampling. A sample with no image is a group of its own."""
    size: tuple[float, float] | None
    query: str | None
    prediction: Any
    """The raw reply."""
    truth: Any
    tags: dict[str, Any]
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
        """Whether each sample has a cause, and so is a miss."""
        is_cause = np.array([name is not None for name in self.causes.names])
        return is_cause[self.causes.codes]

    def take(self, rows: Indices) -> "Outcomes":
        """Keep these outcomes, in this order."""
        return Outcomes(
            samples=self.samples.take(rows),
            readings=take(self.readings, rows),
            scores=self.scores[rows],
            tallies=self.tallies.take(rows),
            causes=self.causes.take(rows),
        )

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle what a saved run holds. A column may be made on demand, or hold pixels."""
        samples = self.samples
        tags = _short_tags(samples.tags, 0, len(self))
        plain = replace(
            samples,
            ids=list(samples.ids),
            images=list(samples.images),
            queries=list(samples.queries),
            predictions=list(map(_as_shown, samples.predictions)),
            truths=list(map(_as_shown, as_list(samples.truths))),
            tags={name: [own.get(name, ABSENT) for own in tags] for name in samples.tags},
            locate=_by_position,
            header={},
            annotations=None,
        )
        return Outcomes, (plain, list(self.readings), self.scores, self.tallies, self.causes)

    def slice(self, start: int, stop: int) -> list[Outcome]:
        return list(map(Outcome, *self.fields(start, stop)))

    def fields(self, start: int, stop: int) -> list[Sequence[Any]]:
        """Give the values of these samples, as a list for each field of `Outcome`."""
        samples = self.samples
        sizes = samples.sizes[start:stop].tolist()
        scores = self.scores[start:stop].tolist()
        return [
            samples.ids[start:stop],
            samples.images[start:stop],
            [(width, height) if width > 0 else None for width, height in sizes],
            samples.queries[start:stop],
            list(map(_as_shown, samples.predictions[start:stop])),
            list(map(_as_shown, as_list(samples.truths[start:stop]))),
            _short_tags(samples.tags, start, stop),
            Categories(samples.statuses, STATUS_NAMES).slice(start, stop),
            self.readings[start:stop],
            [None if math.isnan(score) else score for score in scores],
            self.tallies.slice(start, stop),
            self.causes.slice(start, stop),
        ]


def _by_position(row: int) -> str:
    return f"sample {row + 1}"


def _short_tags(columns: Mapping[str, Sequence[Any]], start: int, stop: int) -> list[Any]:
    """Collect, for each of these samples, the tags that are a number or a short text."""
    tags_by_sample: list[dict[str, Any]] = [{} for _ in range(start, stop)]
    for name, column in columns.items():
        for tags, value in zip(tags_by_sample, column[start:stop], strict=True):
            is_short_text = isinstance(value, str) and len(value) <= _LONGEST_TAG
            if is_short_text or isinstance(value, int | float):
                tags[name] = value
    return tags_by_sample


def _as_shown(value: Any) -> Any:
    """Give a prediction or a truth as a report holds it, which is without pixels."""
    if type(value) in (str, list, dict):
        return value
    if value is ABSENT:
        return None
    if math.prod(getattr(value, "shape", ())) > _LARGEST_SHOWN_ARRAY:
        return IN_MEMORY
    return value
