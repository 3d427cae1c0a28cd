"""A predicted mask against a true one, as areas. Masks and few-shot episodes are both measured so."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from refeval.core.columns import ABSENT, Categories, Computed, Floats, Hashes, Indices
from refeval.core.errors import RefevalError
from refeval.core.messages import Finding, first_few, percent, warning
from refeval.core.samples import Outcomes, Samples, Status
from refeval.formats.labels.label import VOC_LEGEND, VOID, Legend, UnreadableError
from refeval.formats.masks import (
    Mask,
    Shape,
    SizeNeededError,
    is_geometry,
    is_pixels,
    read_geometry,
)
from refeval.formats.pixels import histogram
from refeval.formats.values import structure_in
from refeval.runtime.limits import LimitError
from refeval.stats.arrays import hash_rows, ratio
from refeval.tasks.overlap import first_that_holds, reaches, ways_to_miss
from refeval.tasks.segmentation.loading import (
    Resize,
    fitted,
    load_pixels,
    place_of,
    refuse_other_size,
)

_MASK_LEGEND = Legend(VOC_LEGEND.index_of_colour, 1, is_mask=True)
GIVE_SIZE = "Add width and height columns."


class Target(NamedTuple):
    mask: Mask
    void: Mask | None


class Overlap(NamedTuple):
    """Areas in pixels, all without the void."""

    status: int
    shared: int
    predicted: int
    true: int
    counted: int
    void: int
    fingerprint: int
    error: str | None = None


def read_mask(value: Any, shape: Shape | None, where: str) -> Target | None:
    """None for what is no mask. Raises ValueError for broken geometry, and a LabelError for bad pixels."""
    value = structure_in(value)
    if is_geometry(value) and not _is_binary_grid(value):
        try:
            return Target(read_geometry(value, shape), None)
        except LimitError as error:
            raise LimitError(str(error), where=where) from error
    if not (is_pixels(value) or hasattr(value, "shape") or _is_binary_grid(value)):
        return None
    pixels = load_pixels(value, _MASK_LEGEND, where)
    used = histogram(pixels).keys()
    if len(objects := used - {0, VOID}) > 1:
        cause = f"it is no mask: it holds the values {first_few(map(str, used))}"
        raise RefevalError(
            cause, where=where, remedy="Save 0 and 1, or 0 and 255, with no smoothing or JPEG."
        )
    # Among 0 and 255 alone, 255 is the object. Beside another value, it is void.
    void = Mask.of_pixels(pixels == VOID) if objects and VOID in used else None
    return Target(Mask.of_pixels(pixels == next(iter(objects), VOID)), void)


def _is_binary_grid(value: Any) -> bool:
    """Rows of 0 and 1, which would make no sense as polygons."""
    if not isinstance(value, list) or not all(
        isinstance(row, list) and len(row) == len(value[0]) > 0 for row in value
    ):
        return False
    is_binary = all(
        type(number) in (int, bool) and number in (0, 1, VOID) for row in value for number in row
    )
    return is_binary and any(1 in row or not any(row) for row in value)


def measure_overlap(
    prediction: Any, target: Target | None, shape: Shape | None, resize: Resize, sample: str
) -> Overlap:
    """`target` is None for a row that has no object."""
    shape = target.mask.shape if target else shape
    where = place_of(prediction, "prediction", sample)
    status, mask, error = _read_prediction(prediction, shape, where)
    if mask and target and mask.shape != target.mask.shape:
        refuse_other_size(mask.shape, target.mask.shape, resize, where)
        mask = Mask.of_pixels(fitted(mask.pixels(), target.mask.shape, resize, where))
    predicted = mask.area if mask else 0
    if not target:
        return Overlap(status, 0, predicted, 0, 0, 0, 0, error)
    void = target.void.area if target.void else 0
    predicted -= mask.overlap(target.void) if mask and target.void else 0
    shared = mask.overlap(target.mask) if mask else 0
    # The sum of the object's positions is the same however its runs are split.
    starts, ends = target.mask.edges[::2], target.mask.edges[1::2]
    fingerprint = int((ends**2 - starts**2).sum())
    counted = target.mask.shape[0] * target.mask.shape[1] - void
    return Overlap(status, shared, predicted, target.mask.area, counted, void, fingerprint, error)


def _read_prediction(
    value: Any, shape: Shape | None, where: str
) -> tuple[Status, Mask | None, str | None]:
    if value is ABSENT:
        return Status.missing, None, None
    if isinstance(value, list | str) and value in ([], "[]"):
        return Status.scored, None, None
    try:
        found = read_mask(value, shape, where)
    except UnreadableError as error:
        return Status.failed, None, str(error)
    except SizeNeededError as error:
        raise RefevalError(str(error), where=where, remedy=GIVE_SIZE) from error
    except ValueError as error:
        return Status.failed, None, f"{where}: {error}"
    return (Status.scored, found.mask, None) if found else (Status.unparsed, None, None)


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

    @classmethod
    def of(cls, samples: Samples, measured: Sequence[list[Overlap]]) -> "Overlaps":
        rows = [overlap for batch in measured for overlap in batch]
        statuses, shared, predicted, true, counted, void, fingerprints = np.array(
            [row[:7] for row in rows]
        ).T
        hashes = hash_rows(np.column_stack([true, np.where(true > 0, void, 0), fingerprints]))
        statuses = np.where(samples.answered, statuses, samples.statuses)
        return cls(
            statuses, shared, predicted, true, counted, void, hashes, [row.error for row in rows]
        )

    @property
    def union(self) -> Indices:
        return self.predicted + self.true - self.shared

    @property
    def ious(self) -> Floats:
        """Two empty masks agree, unless there was no answer at all."""
        return np.where(self.statuses < Status.missing, ratio(self.shared, self.union, 1.0), 0.0)

    def inverted(self) -> "Overlaps":
        """As if each prediction's object and background were swapped."""
        scored = (self.statuses == Status.scored) & (self.counted > 0)
        shared = np.where(scored, self.true - self.shared, self.shared)
        predicted = np.where(scored, self.counted - self.predicted, self.predicted)
        return replace(self, shared=shared, predicted=predicted)

    def perfect(self) -> "Overlaps":
        return replace(
            self,
            statuses=np.full_like(self.statuses, Status.scored),
            shared=self.true,
            predicted=self.true,
        )

    def causes(self) -> Categories:
        conditions = {
            None: reaches(self.ious, 0.5),
            "refused-or-empty": self.predicted == 0,
            "no-target": self.true == 0,
        }
        return first_that_holds(conditions | ways_to_miss(self.shared, self.predicted, self.true))

    def emptiness_findings(self) -> list[Finding]:
        read = (self.statuses == Status.scored) & (self.true > 4)
        if not read.any() or self.predicted[read].max() > 1:
            return []
        message = "Every predicted mask is empty. Polygons must be in pixels, not 0-1, and an alpha channel is not read."
        return [warning("masks-empty", message)]

    def readings(self) -> Sequence[dict[str, Any]]:
        def slice(start: int, stop: int) -> list[dict[str, Any]]:
            areas = (
                column[start:stop].tolist() for column in (self.shared, self.predicted, self.true)
            )
            rows = zip(*areas, self.errors[start:stop], strict=True)
            return [
                {"error": error} if error else {"shared": a, "predicted": b, "true": c}
                for a, b, c, error in rows
            ]

        return Computed(len(self.errors), slice)


def same_true_areas(first: Outcomes, second: Outcomes) -> bool:
    """The same pixels may have another path or another form, so a saved mask is known by its area."""
    pairs = zip(first.readings, second.readings, strict=True)
    return all(
        ours["true"] == theirs["true"]
        for ours, theirs in pairs
        if "true" in ours and "true" in theirs
    )


def inversion_findings(metric: str, now: float, inverted: float) -> list[Finding]:
    if not (inverted >= 0.3 and inverted >= 3 * now):
        return []
    message = (
        f"{metric} is {percent(now)}; with object and background swapped in the predictions it would be "
        f"{percent(inverted)}. Save the object as 1 or 255, and the background as 0."
    )
    return [warning("masks-inverted", message)]
