"""The point task: any number of points for each expression, against a true mask."""

import zlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Annotated, Any, NamedTuple

import numpy as np
from pydantic import Field

from refeval.core.columns import Categories, Computed, Flags, Floats, Hashes, Indices
from refeval.core.config import Integer
from refeval.core.errors import RefevalError
from refeval.core.messages import Finding, count, quote, warning
from refeval.core.run import Run
from refeval.core.samples import Outcome, Outcomes, Rows, Samples, Status
from refeval.core.tallies import Sums, Tallies
from refeval.formats.masks import Mask
from refeval.formats.table import find_column
from refeval.formats.values import as_numbers, is_nothing
from refeval.stats.arrays import hash_rows, ratio
from refeval.tasks.grounding.answers import Answers, Lists
from refeval.tasks.grounding.dropped import angles_and_pages
from refeval.tasks.grounding.geometry import centres
from refeval.tasks.grounding.placed_replies import KEYS_OF_PLACING, PlacedReplies
from refeval.tasks.grounding.placing import Placed
from refeval.tasks.grounding.prompts import grounding_prompt
from refeval.tasks.grounding.settings import PlaceSettings
from refeval.tasks.grounding.syntaxes import Syntax
from refeval.tasks.grounding.true_masks import read_true_mask
from refeval.tasks.overlap import SLACK, first_that_holds
from refeval.tasks.panels import TRUTH_COLOUR, Maps, Numbers, Painting, Panel, Picture, Reply, Shape
from refeval.tasks.protocol import Batch, Chance, Metric, Rival, Scores, Task, Truth
from refeval.tasks.segmentation.drawing import not_as_scored, reduced
from refeval.tasks.segmentation.loading import provisional_hashes

_ANY_SIZE = np.array([8192.0, 8192.0])


class PointSettings(PlaceSettings):
    """How to read points and their masks. docs/points.md explains each setting."""

    threshold: Annotated[Integer, Field(ge=1)] | None = None


class _Measured(NamedTuple):
    """A batch's points as they were written, and its true masks."""

    lists: Lists
    masks: list[Mask]


class _Hits(NamedTuple):
    """How each sample's points fall."""

    given: Indices
    inside: Indices
    off_image: Indices
    first_is_inside: Flags


class PointTask(Task):
    """Points for each expression, which should all lie in its true mask."""

    name = "point"
    settings_type = PointSettings
    settings: PointSettings
    unit = "expressions"
    metrics = (
        Metric("Point_ACC", is_rate=True),
        Metric("Point_ACC_all", is_rate=True),
        Metric("Point_ACC_first", is_rate=True),
    )
    brief_readings = ("points", "inside")
    reads_files = True
    batch_size = 64
    samples_per_worker = 1000

    sample_size = 256
    trial_size = 1500
    keys_after_join = keys_after_measuring = KEYS_OF_PLACING
    # Masks are large enough for a stray point to hit, so a real model is not so far above chance.
    chance = Chance(("Point_ACC",), factor=1.5)
    recorded_totals = {"Point_ACC": ("accuracy", "acc")}
    recorded_scores = {"Point_ACC": ("accuracy", "acc")}

    def default_prompt(self, question: str, truth: Rows | None) -> str:
        """Ask in the space and the format in which the replies will be read."""
        return grounding_prompt(question, self.settings)

    def read_truth(self, rows: Rows, sizes: Floats) -> Truth:
        """Take each row's true mask as it is written. Workers read it."""
        truths = rows.roles["truth"]
        for row, truth in enumerate(truths):
            if is_nothing(truth):
                remedy = "Give RLE, polygons, or the path of an image."
                raise RefevalError("it has no true mask", where=rows.locate(row), remedy=remedy)
        return Truth(truths, provisional_hashes(truths))

    def measure(self, batch: Batch) -> _Measured:
        """Read the points and the masks. The points' space is decided later, for the whole file."""
        masks = []
        rows = zip(batch.ids, batch.predictions, batch.truths, batch.sizes, strict=True)
        for name, reply, truth, size in rows:
            if reply is None and np.isnan(size[0]) and isinstance(truth, list):
                size = _ANY_SIZE  # Its image would not open. It misses, wherever its polygon is.
            masks.append(read_true_mask(truth, size, self.settings.threshold, name))
        return _Measured(Lists.read(batch.predictions, "points"), masks)

    def conclude(self, samples: Samples, measured: Sequence[_Measured]) -> Scores:
        """Place the points on their masks, test each, and look for signs of a misreading."""
        lists = Lists.joined([batch.lists for batch in measured])
        masks = [mask for batch in measured for mask in batch.masks]
        replies = self._place(samples, lists, masks)
        points = _on_masks(replies.answers, replies.placed, replies.owners, masks)
        hits = _test_points(points, replies.owners, masks)
        wanted = _wanted_counts(samples)

        tallies = _tallies(hits, wanted)
        ideal = Tallies.dense(dict.fromkeys(tallies.names, np.broadcast_to(True, len(samples))))
        rules = {}
        if self.settings.threshold:
            rules["threshold"] = self.settings.threshold
        return Scores(
            statuses=np.where(
                samples.answered & (hits.given == 0), Status.unparsed, samples.statuses
            ),
            readings=_readings(replies, hits, masks),
            item_scores=ratio(hits.inside, hits.given, undefined=0.0),
            tallies=tallies,
            causes=_causes(replies, hits, wanted),
            headline="Point_ACC",
            ideal=ideal,
            settings=replies.stated() | rules,
            rules=rules,
            findings=[*replies.impossible_answers(), *replies.notes(), *_empty(samples, masks)],
            truth_hashes=_hashes(masks, wanted),
            guesses=replies.guesses(),
        )

    def compute(self, sums: Sums) -> Mapping[str, Floats]:
        """Compute each metric as its mean over all samples."""
        return {metric.name: ratio(sums[metric.name], sums["samples"]) for metric in self.metrics}

    def rivals(self, samples: Samples) -> Iterator[Rival]:
        """Test the same numbers in each other space, order and padding."""
        lists, masks = self.measure(Batch.of(samples, slice(None), ()))
        replies = self._place(samples, lists, masks)
        wanted = _wanted_counts(samples)

        def tally(answers: Answers, placed: Placed) -> Tallies:
            points = _on_masks(answers, placed, replies.owners, masks)
            return _tallies(_test_points(points, replies.owners, masks), wanted)

        return replies.rivals(tally)

    def dropped(self, samples: Samples) -> list[Finding]:
        """Tell of pages and frames in the replies."""
        return angles_and_pages(samples)

    def differing_truths(self, own: Samples, annotated: Samples) -> Flags:
        """Hold the first rows' own masks against the annotations', as the mask task does."""
        from refeval.tasks.segmentation.mask import MaskSettings, MaskTask

        return MaskTask(MaskSettings()).differing_truths(own, annotated)

    def same_truths(self, baseline: Outcomes, other: Outcomes) -> bool:
        """Tell whether two runs' true masks have the same areas, whatever their paths and forms."""
        pairs = zip(baseline.readings, other.readings, strict=True)
        return all(reading["true"] == other_reading["true"] for reading, other_reading in pairs)

    def panels(self, run: Run, outcome: Outcome) -> list[Panel]:
        """Draw the true mask and the points on the image."""
        points = outcome.reading.get("points", [])
        shapes = [Shape(point, is_truth=False) for point in points]
        picture = Picture(outcome.image, outcome.size, shapes, partial(self._true_mask, outcome))
        counts = {"points": len(points), "in the mask": outcome.reading.get("inside", 0)}
        numbers = Numbers({name: f"{number:,}" for name, number in counts.items()})
        return [picture, numbers, Reply(outcome.prediction, folded=bool(points))]

    def _true_mask(self, outcome: Outcome) -> Maps:
        size = np.array(outcome.size or (np.nan, np.nan))
        mask = read_true_mask(outcome.truth, size, self.settings.threshold, outcome.id)
        if mask.area != outcome.reading["true"]:
            raise not_as_scored()
        painting = Painting(reduced(mask.pixels()), [None, TRUTH_COLOUR])
        height, width = mask.shape
        return Maps({"truth": painting}, [(TRUTH_COLOUR, "true mask")], (width, height))

    def _place(self, samples: Samples, lists: Lists, masks: list[Mask]) -> PlacedReplies:
        """Place the points on their images. An image of unknown size is as large as its mask."""
        sizes = np.where(np.isnan(samples.sizes), _sizes_of(masks), samples.sizes)
        answers = lists.answers(sizes, unit_frame=np.zeros(len(samples), dtype=bool))
        return PlacedReplies(replace(samples, sizes=sizes), answers, self.settings, lists.owners)


def _sizes_of(masks: list[Mask]) -> Floats:
    return np.array([mask.shape[::-1] for mask in masks], dtype=float)


def _on_masks(answers: Answers, placed: Placed, owners: Indices, masks: list[Mask]) -> Floats:
    """Give each answer's column and row in its mask, cut to whole numbers, or NaNs."""
    scaled = centres(placed.boxes) * _sizes_of(masks)[owners] / answers.sizes
    return np.trunc(scaled + SLACK)


def _test_points(points: Floats, owners: Indices, masks: list[Mask]) -> _Hits:
    """Look each point up in its sample's mask, and count by sample."""
    sizes = _sizes_of(masks)[owners]
    is_given = ~np.isnan(points[:, 0])
    is_on_image = ((points >= 0) & (points < sizes)).all(axis=1)
    positions = points[:, 0] * sizes[:, 1] + points[:, 1]  # A mask's runs go down its columns.

    is_inside = np.zeros_like(is_given)
    bounds = np.searchsorted(owners, np.arange(len(masks) + 1))
    for mask, start, stop in zip(masks, bounds[:-1].tolist(), bounds[1:].tolist(), strict=True):
        edges_passed = mask.edges.searchsorted(positions[start:stop], side="right")
        is_inside[start:stop] = edges_passed & 1
    is_inside &= is_on_image

    def by_sample(chosen: Flags) -> Indices:
        return np.bincount(owners[chosen], minlength=len(masks))

    off_image = by_sample(is_given & ~is_on_image)
    return _Hits(by_sample(is_given), by_sample(is_inside), off_image, is_inside[bounds[:-1]])


def _wanted_counts(samples: Samples) -> Floats:
    """Read from `count` how many points each row asks for. NaN where any number will do."""
    column = find_column(samples.tags, "count")
    if column is None:
        return np.full(len(samples), np.nan)
    counts = as_numbers(column)
    is_wrong = ~np.isnan(counts) & (np.isinf(counts) | (counts < 0) | (counts != counts.round()))
    if is_wrong.any():
        row = int(is_wrong.argmax())
        cause = f"its count, {quote(column[row])}, is not a number of points"
        remedy = "Correct it or, if the column holds something else, rename that."
        raise RefevalError(cause, where=samples.locate(row), remedy=remedy)
    return counts


def _are_all_right(hits: _Hits, wanted: Floats) -> Flags:
    has_right_count = np.isnan(wanted) | (hits.given == wanted)
    all_right: Flags = (hits.given > 0) & (hits.inside == hits.given) & has_right_count
    return all_right


def _tallies(hits: _Hits, wanted: Floats) -> Tallies:
    columns: dict[str, Any] = {
        "samples": np.ones(len(wanted), dtype=bool),
        "Point_ACC": ratio(hits.inside, hits.given, undefined=0.0),
        "Point_ACC_all": _are_all_right(hits, wanted),
        "Point_ACC_first": hits.first_is_inside,
    }
    return Tallies.dense(columns)


def _causes(replies: PlacedReplies, hits: _Hits, wanted: Floats) -> Categories:
    conditions = {
        None: _are_all_right(hits, wanted),
        **replies.reasons_for_no_answer(),
        "wrong-count": hits.inside == hits.given,
        "partly-wrong": hits.inside > 0,
        "outside-image": hits.off_image == hits.given,
        "wrong-place": np.ones(len(wanted), dtype=bool),
    }
    return first_that_holds(conditions)


def _empty(samples: Samples, masks: list[Mask]) -> list[Finding]:
    """Warn of the true masks in which no point can lie."""
    is_empty = np.array([mask.area == 0 for mask in masks])
    if not is_empty.any():
        return []
    message = (
        f"{count(int(is_empty.sum()), 'true mask is', 'true masks are')} empty, so that no point "
        f"can hit: {samples.name_some(is_empty)}. Leave out the rows that have no target or, if a "
        "faint mask was lost, lower the setting threshold."
    )
    return [warning("truth-empty", message, about=samples.numbers[is_empty])]


def _hashes(masks: list[Mask], wanted: Floats) -> Hashes:
    """Hash each truth by its pixels and its count, however its file spelled them."""
    checksums = [zlib.crc32(Mask.union([mask, mask]).edges.tobytes()) for mask in masks]
    columns: list[Any] = [checksums, _sizes_of(masks), np.nan_to_num(wanted, nan=-1)]
    return hash_rows(np.column_stack(columns).astype(np.int64))


def _readings(replies: PlacedReplies, hits: _Hits, masks: list[Mask]) -> Sequence[Any]:
    """Give each sample's points on its image. A row is made only when it is asked for."""
    answers = replies.answers
    points = centres(replies.placed.boxes)
    bounds = np.searchsorted(replies.owners, np.arange(len(masks) + 1))
    areas = [mask.area for mask in masks]

    def reading(row: int) -> dict[str, Any]:
        own = slice(bounds[row], bounds[row + 1])
        if not hits.given[row]:
            return {"true": areas[row]}
        return {
            "syntax": Syntax(answers.syntaxes[own.start]).name,
            "coords": replies.placed.settings.coords,
            "points": points[own][answers.read[own]].tolist(),
            "inside": int(hits.inside[row]),
            "true": areas[row],
        }

    return Computed(len(masks), lambda start, stop: list(map(reading, range(start, stop))))
