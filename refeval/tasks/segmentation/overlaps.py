"""Measure a predicted mask against a true one, as areas. The mask and few-shot tasks share this."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple, Self

import numpy as np

from refeval.core.columns import ABSENT, Categories, Computed, Flags, Floats, Hashes, Indices
from refeval.core.errors import RefevalError
from refeval.core.messages import Advice, Finding, first_few, percent, warning
from refeval.core.samples import Outcomes, Samples, Status
from refeval.formats.labels.label import VOC_LEGEND, VOID, LabelError, Legend, UnreadableError
from refeval.formats.mask_batches import read_strip
from refeval.formats.masks import (
    Mask,
    Shape,
    SizeNeededError,
    is_geometry,
    is_lossy_path,
    is_pixels,
    read_geometry,
    scores_of_parts,
)
from refeval.formats.pixels import Pixels, histogram
from refeval.formats.values import structure_in
from refeval.runtime.limits import LimitError
from refeval.stats.arrays import hash_rows, ratio
from refeval.tasks.overlap import HIT_IOU, first_that_holds, reaches, ways_to_miss
from refeval.tasks.segmentation.loading import (
    Resize,
    fitted,
    load_pixels,
    place_of,
    refuse_other_size,
)
from refeval.tasks.segmentation.orientation import SWAPS_SIDES, Layout, upright
from refeval.tasks.segmentation.soft import CUT_IT, Cut, threshold_advice, with_threshold_advice

GIVE_SIZE = "Add width and height columns."
_SCORED = int(Status.scored)
_MASK_LEGEND = Legend(VOC_LEGEND.index_of_colour, 1, is_mask=True)

# Inverted masks must score at least this. The inverse of an empty mask scores the object's share
# of the image, which is no sign of a swap.
_LEAST_INVERTED_SCORE = 0.3
# They must also score this many times as much. Random masks score the same either way.
_LEAST_INVERSION_FACTOR = 3

# A polygon in 0-1 covers at most the first pixel, so a mask of this area is as good as empty.
_LARGEST_EMPTY_AREA = 1
# One pixel is a fair answer for an object of up to 2 x 2, so such objects are no evidence.
_LARGEST_TINY_OBJECT = 4


Candidates = Literal["union", "best"]
Load = Callable[[Any, str], Pixels]


class Reading(NamedTuple):
    """The settings by which masks are read."""

    resize: Resize
    layout: Layout
    candidates: Candidates | None = None
    cut: Cut | None = None


class Target(NamedTuple):
    """A mask, and the pixels of its image that do not count."""

    mask: Mask
    void: Mask | None


class Overlap(NamedTuple):
    """How one prediction meets its target, as areas in pixels that leave out the void."""

    status: int
    shared: int
    predicted: int
    true: int
    counted: int
    """The image's area, less the void."""
    void: int
    fingerprint: int
    """Tells apart true masks that have the same area."""
    error: str | None = None


class _Answer(NamedTuple):
    status: Status
    mask: Mask | None = None
    error: str | None = None


# Reading a mask.


def read_mask(
    value: Any, shape: Shape | None, where: str, cut: Load | None = None, *, volumes: bool = False
) -> Target | None:
    """Read run lengths, polygons or pixels as a mask, or return None for anything else.

    `cut` reads pixels that may be soft. Broken geometry raises a ValueError, and bad pixels raise
    a LabelError.
    """
    value = structure_in(value)
    if is_geometry(value) and not is_binary_grid(value):
        try:
            return Target(read_geometry(value, shape), None)
        except LimitError as error:
            raise error.at(where) from error

    are_pixels = is_pixels(value) or hasattr(value, "shape") or is_binary_grid(value)
    if cut and (are_pixels or is_lossy_path(value)):
        pixels = cut(value, where)
        return Target(Mask.of_pixels(pixels == 1), Mask.of_pixels(pixels == VOID))
    if not are_pixels:
        return None
    try:
        pixels = load_pixels(value, _MASK_LEGEND, where, volumes=volumes)
    except LabelError as error:
        raise with_threshold_advice(error, where) from None
    return _mask_of_pixels(pixels, where)


def read_true(value: Any, shape: Shape | None, reading: Reading, where: str) -> Target | None:
    """Read a true mask as `read_mask` does. It may be a volume, or soft."""
    cut = reading.cut.truth if reading.cut else None
    return read_mask(value, shape, where, cut, volumes=True)


def read_predicted(value: Any, shape: Shape | None, reading: Reading, where: str) -> Mask | None:
    """Read a prediction as `read_mask` does, and apply the settings for candidates and layout."""
    if reading.candidates == "best":
        value = structure_in(value)
        scores = scores_of_parts(value)
        if scores is not None:
            value = value[int(scores.argmax())]
    if shape and reading.layout in SWAPS_SIDES:  # Polygons are drawn as they were saved.
        shape = (shape[1], shape[0])

    cut = reading.cut.prediction if reading.cut else None
    predicted = read_mask(value, shape, where, cut, volumes=True)
    if not predicted:
        return None
    if reading.layout == "none":
        return predicted.mask
    return Mask.of_pixels(upright(predicted.mask.pixels(), reading.layout))


def is_empty_list(value: Any) -> bool:
    """Tell whether a value is `[]`, as a list or as text, which says that there is no object."""
    return isinstance(value, list | str) and value in ([], "[]")


def _mask_of_pixels(pixels: Pixels, where: str) -> Target:
    values = histogram(pixels).keys()
    object_values = values - {0, VOID}
    if len(object_values) > 1:
        cause = f"it is no mask: it holds the values {first_few(map(str, values))}"
        remedy = f"Save 0 and 1, or 0 and 255. {CUT_IT}"
        advice = threshold_advice(list(values))
        raise RefevalError(cause, where=where, remedy=remedy, worth_trying=advice)

    # Among 0 and 255 alone, 255 is the object. Beside another value, it is void.
    if not object_values:
        return Target(Mask.of_pixels(pixels == VOID), None)
    mask = Mask.of_pixels(pixels == object_values.pop())
    if VOID not in values:
        return Target(mask, None)
    return Target(mask, Mask.of_pixels(pixels == VOID))


def is_binary_grid(value: Any) -> bool:
    """Tell whether a value is rows of 0, 1 and 255, which would make no sense as polygons."""
    if not isinstance(value, list):
        return False
    for row in value:
        if not isinstance(row, list) or not row or len(row) != len(value[0]):
            return False
        for number in row:
            if type(number) not in (int, bool) or number not in (0, 1, VOID):
                return False
    # Rows of 0 and 255 alone may be the corners of polygons, unless one of them is all 0.
    return any(1 in row or not any(row) for row in value)


# Measuring one sample.


def measure_overlap(
    prediction: Any, target: Target | None, shape: Shape | None, reading: Reading, sample: str
) -> Overlap:
    """Read a prediction and measure it against its target, which is None if there is no object."""
    if target:
        shape = plane_of(target.mask)
    where = place_of(prediction, "prediction", sample)
    status, mask, error = _read_prediction(prediction, shape, reading, where)
    if not target:
        area = mask.area if mask else 0
        return Overlap(status, 0, area, true=0, counted=0, void=0, fingerprint=0, error=error)

    shared = 0
    predicted = 0
    if mask:
        mask = _at_shape(mask, target.mask.shape, reading.resize, where)
        shared = mask.overlap(target.mask)
        predicted = mask.area
        if target.void:
            predicted -= mask.overlap(target.void)

    void = target.void.area if target.void else 0
    counted = math.prod(target.mask.shape) - void
    fingerprint = _fingerprint(target.mask)
    return Overlap(status, shared, predicted, target.mask.area, counted, void, fingerprint, error)


def measure_plain_rles(predictions: Sequence[Any], truths: Sequence[Any]) -> list[Overlap] | None:
    """Measure pairs of RLEs that have one `plain_size`, all at once. None if any is odd."""
    predicted = read_strip(predictions)
    true = read_strip(truths)
    if predicted is None or true is None:
        return None
    columns = (
        predicted.overlaps(true),
        predicted.by_mask(predicted.lengths),
        true.by_mask(true.lengths),
        true.pixels,
        np.zeros_like(true.pixels),
        true.position_sums(),
    )
    return [Overlap(_SCORED, *areas) for areas in np.transpose(columns).tolist()]


def _read_prediction(value: Any, shape: Shape | None, reading: Reading, where: str) -> _Answer:
    if value is ABSENT:
        return _Answer(Status.missing)
    if is_empty_list(value):
        return _Answer(Status.scored)
    try:
        predicted = read_predicted(value, shape, reading, where)
    except UnreadableError as error:
        return _Answer(Status.failed, error=str(error))
    except SizeNeededError as error:
        raise RefevalError(str(error), where=where, remedy=GIVE_SIZE) from error
    except ValueError as error:
        return _Answer(Status.failed, error=f"{where}: {error}")
    if not predicted:
        return _Answer(Status.unparsed)
    return _Answer(Status.scored, predicted)


def plane_of(mask: Mask) -> Shape:
    """Give the height and width of a mask, or of each slice of a volume."""
    return mask.shape[-2], mask.shape[-1]


def _at_shape(mask: Mask, shape: tuple[int, ...], resize: Resize, where: str) -> Mask:
    if mask.shape == shape:
        return mask
    refuse_other_size(mask.shape, shape, resize, where)  # Before making its pixels.
    return Mask.of_pixels(fitted(mask.pixels(), shape, resize, where))


def _fingerprint(mask: Mask) -> int:
    """Sum 2p + 1 over the object's positions p, which is the same however its runs are split."""
    starts = mask.edges[::2]
    ends = mask.edges[1::2]
    return int((ends**2 - starts**2).sum())


# All samples together.


@dataclass(frozen=True)
class Overlaps:
    """The overlaps of all samples, as columns."""

    statuses: Indices
    shared: Indices
    predicted: Indices
    true: Indices
    counted: Indices
    void: Indices
    hashes: Hashes
    errors: list[str | None]
    flags: Floats
    """1 where a row says outright that there is no object, 0 where it denies that, else NaN."""

    @classmethod
    def of(cls, samples: Samples, measured: Sequence[list[Overlap]]) -> Self:
        """Gather the overlaps of all batches into columns."""
        rows = [overlap for batch in measured for overlap in batch]
        statuses = np.array([row.status for row in rows], dtype=np.int64)
        true = np.array([row.true for row in rows])
        void = np.array([row.void for row in rows])
        fingerprints = np.array([row.fingerprint for row in rows])
        void_of_objects = np.where(true > 0, void, 0)
        return cls(
            statuses=np.where(samples.answered, statuses, samples.statuses),
            shared=np.array([row.shared for row in rows]),
            predicted=np.array([row.predicted for row in rows]),
            true=true,
            counted=np.array([row.counted for row in rows]),
            void=void,
            hashes=hash_rows(np.column_stack([true, void_of_objects, fingerprints])),
            errors=[row.error for row in rows],
            flags=np.full(len(rows), np.nan),
        )

    @property
    def answered(self) -> Flags:
        """Which samples have an answer, be it one that is no mask."""
        return self.statuses < Status.missing

    @property
    def says_no_target(self) -> Flags:
        """Which answers say that there is no object: by their flag, or else by an empty mask."""
        says_so: Flags = np.where(np.isnan(self.flags), self.predicted == 0, self.flags == 1)
        return self.answered & says_so

    @property
    def rightly_no_target(self) -> Flags:
        """Which answers say that there is no object where there is none."""
        has_none: Flags = self.true == 0
        return self.says_no_target & has_none

    @property
    def intersection(self) -> Indices:
        """The pixels that are in both masks. An answer of "no target" earns none."""
        return np.where(self.says_no_target, 0, self.shared)

    @property
    def union(self) -> Indices:
        """The pixels that are in either mask. A right answer of "no target" costs none."""
        return np.where(self.rightly_no_target, 0, self.predicted + self.true - self.shared)

    @property
    def ious(self) -> Floats:
        """Each sample's IoU. A right "no target" has 1, and a sample without an answer has 0."""
        ious = np.where(self.answered, ratio(self.intersection, self.union, 0.0), 0.0)
        return np.where(self.rightly_no_target, 1.0, ious)

    @property
    def dice(self) -> Floats:
        """Each sample's Dice coefficient, or NaN for a right "no target"."""
        dice = ratio(2 * self.intersection, self.predicted + self.true, 0.0)
        return np.where(self.rightly_no_target, np.nan, np.where(self.answered, dice, 0.0))

    def flagged(self, flags: Floats) -> Self:
        """Give the overlaps with the rows' flags. "No target" is an answer, even with no mask."""
        has_no_mask = np.isin(self.statuses, (Status.unparsed, Status.missing))
        statuses = np.where(has_no_mask & (flags == 1), Status.scored, self.statuses)
        return replace(self, statuses=statuses, flags=flags)

    def inverted(self) -> Self:
        """Give the overlaps as they would be with each prediction's object and rest swapped."""
        can_swap = (self.statuses == Status.scored) & (self.counted > 0)
        shared = np.where(can_swap, self.true - self.shared, self.shared)
        predicted = np.where(can_swap, self.counted - self.predicted, self.predicted)
        return replace(self, shared=shared, predicted=predicted)

    def perfect(self) -> Self:
        """Give the overlaps as they would be if each prediction were its true mask."""
        statuses = np.full_like(self.statuses, Status.scored)
        flags = np.full_like(self.flags, np.nan)
        return replace(self, statuses=statuses, shared=self.true, predicted=self.true, flags=flags)

    def causes(self) -> Categories:
        """Give the cause of each miss, and None for each hit."""
        conditions = {
            None: reaches(self.ious, HIT_IOU),
            "no-target": self.answered & (self.true == 0),
            "refused-or-empty": self.says_no_target | (self.predicted == 0),
        }
        return first_that_holds(conditions | ways_to_miss(self.shared, self.predicted, self.true))

    def emptiness_findings(self) -> list[Finding]:
        """Warn if every mask that should show an object is empty."""
        has_object = (self.statuses == Status.scored) & (self.true > _LARGEST_TINY_OBJECT)
        has_object &= self.flags != 1
        if not has_object.any() or self.predicted[has_object].max() > _LARGEST_EMPTY_AREA:
            return []
        message = (
            "Every predicted mask is empty. "
            "Polygons must be in pixels, not 0-1, and any threshold within the masks' range."
        )
        return [warning("masks-empty", message)]

    def readings(self) -> Sequence[dict[str, Any]]:
        """Give each sample's areas or its error, for reports. A row is made only when asked for."""

        def readings(start: int, stop: int) -> list[dict[str, Any]]:
            columns = (self.shared, self.predicted, self.true)
            areas = [column[start:stop].tolist() for column in columns]
            return list(map(_reading, *areas, self.errors[start:stop]))

        return Computed(len(self.errors), readings)


def _reading(shared: int, predicted: int, true: int, error: str | None) -> dict[str, Any]:
    if error:
        return {"error": error}
    return {"shared": shared, "predicted": predicted, "true": true}


def true_areas(outcomes: Outcomes, unions: Floats) -> Floats:
    """Give each sample's true area. One whose mask could not be read has that as its union."""
    pairs = zip(outcomes.readings, unions.tolist(), strict=True)
    return np.array([reading.get("true", union) for reading, union in pairs], dtype=float)


def same_true_areas(baseline: Outcomes, other: Outcomes) -> bool:
    """Tell whether two runs' true masks have the same areas, whatever their paths and forms."""
    for reading, other_reading in zip(baseline.readings, other.readings, strict=True):
        both_known = "true" in reading and "true" in other_reading
        if both_known and reading["true"] != other_reading["true"]:
            return False
    return True


def inversion_findings(
    metric: str, score: float, inverted_score: float, advice: Advice | None = None
) -> list[Finding]:
    """Warn if a metric would be far higher with object and background swapped."""
    is_good = inverted_score >= _LEAST_INVERTED_SCORE
    is_far_higher = inverted_score >= _LEAST_INVERSION_FACTOR * score
    if not (is_good and is_far_higher):
        return []
    message = (
        f"{metric} is {percent(score)}; with object and background swapped in the predictions it "
        f"would be {percent(inverted_score)}. Save the object as 1 or 255, and the background as 0."
    )
    return [warning("masks-inverted", message, advice)]
