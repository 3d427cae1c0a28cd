"""Soft masks, such as probability maps and JPEGs, and the threshold that makes masks of them."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Annotated, Any, NamedTuple

import numpy as np
from pydantic import AfterValidator

from refeval.core.errors import RefevalError
from refeval.core.messages import Advice, Finding, warning
from refeval.core.samples import Samples
from refeval.formats.labels.label import (
    BLACK,
    VOID,
    LabelError,
    NotLabelsError,
    ScoresError,
    UnknownColoursError,
)
from refeval.formats.labels.rasters import REPEATED_BYTE
from refeval.formats.labels.reader import as_indices, read_brightness, without_idle_axes
from refeval.formats.masks import is_lossy_path, is_pixels_or_jpeg
from refeval.formats.pixels import Pixels, histogram
from refeval.formats.values import first_values, structure_in
from refeval.tasks.segmentation.loading import as_array

_WHITE = 255
HALF_OF_WHITE: Advice = {"threshold": 128}
CUT_IT = "If it is a soft mask, name the least value of the object with --set threshold=N."
# A soft map of an empty image may hold only 0 and 1, but hardly so many in a row.
_IMAGES_TO_TEST = 20
# Floats that pass 1 and stay below this are logits or scores, and not on a scale up to 255.
_HIGHEST_LOGIT = 128


def _check_threshold(value: float) -> float:
    if not 0 < value <= _WHITE:
        raise ValueError(f"must be from 1 to {_WHITE}, or a probability above 0, not {value:g}")
    return int(value) if value.is_integer() else value


Threshold = Annotated[float, AfterValidator(_check_threshold)]


class Cut(NamedTuple):
    """How soft masks become masks of 0 and 1."""

    threshold: float
    """The least value of the object: out of 255 or, below 1, as a share of the range."""
    highest_prediction: float = 0
    """The highest value in the first predictions, which shows the range of a faint one."""
    white_is_void: bool = False
    """Whether a true mask of only 0 and 255 has void, and no object."""

    def fitted_to(self, samples: Samples) -> "Cut":
        """Learn from the first samples what a single image may leave open."""
        highest = max((each.max() for each in _first_images(samples.predictions)), default=0)
        has_ones = any(map(_is_mask_of_ones, _first_images(samples.truths)))
        return Cut(self.threshold, float(highest), has_ones)

    def prediction(self, value: Any, where: str) -> Pixels:
        """Read a predicted mask from a path or an array."""
        numbers = _numbers(value, where)
        highest = max(float(numbers.max()), self.highest_prediction)
        if numbers.dtype.kind in "iu" and highest <= 1:
            return _checked(numbers == 1, where)
        return _checked(self._is_object(numbers, highest, where), where)

    def truth(self, value: Any, where: str) -> Pixels:
        """Read a true mask. One of 0 and 1, with 255 for void, is taken as it is."""
        numbers = _numbers(value, where)
        if not is_lossy_path(value):
            is_void_only = self.white_is_void and np.isin(numbers, (0, VOID)).all()
            if is_void_only or _is_mask_of_ones(numbers):
                return _checked(numbers, where)
        return _checked(self._is_object(numbers, float(numbers.max()), where), where)

    def _is_object(self, numbers: Pixels, highest: float, where: str) -> Pixels:
        """Cut an image, whose range is the first of 1, 255 and 65535 that holds `highest`."""
        if numbers.dtype.kind == "b":
            return numbers
        is_wide = numbers.dtype == np.uint16 and highest > _WHITE
        is_unclear = numbers.dtype.kind == "f" and 1 < highest < _HIGHEST_LOGIT
        if is_unclear or not (is_wide or 0 <= numbers.min() <= numbers.max() <= _WHITE):
            cause = f"it holds values from {numbers.min():.4g} to {numbers.max():.4g}"
            remedy = "Save probabilities, or values up to 255. Logits need a sigmoid first."
            raise NotLabelsError(cause, where=where, remedy=remedy)

        if numbers.dtype.kind == "f" and highest <= 1:
            share = self.threshold if self.threshold < 1 else self.threshold / _WHITE
            # In the array's own type, so that a stored 0.7 reaches a threshold of 0.7.
            return numbers >= np.array(share, dtype=numbers.dtype)
        level = self.threshold * _WHITE if self.threshold < 1 else self.threshold
        return numbers >= (level * REPEATED_BYTE if is_wide else level)


def _first_images(column: Sequence[Any]) -> Iterator[Pixels]:
    for value in first_values(column, _IMAGES_TO_TEST):
        if is_pixels_or_jpeg(value):
            with suppress(RefevalError):  # It will fail again, in its turn.
                yield _numbers(value, "")


def _is_mask_of_ones(numbers: Pixels) -> bool:
    values = histogram(numbers).keys()
    return 1 in values and values <= {0, 1, VOID}


def _numbers(value: Any, where: str) -> Pixels:
    value = structure_in(value)
    try:
        if isinstance(value, str | os.PathLike):
            numbers = read_brightness(os.fspath(value))
        else:
            numbers = np.atleast_2d(as_array(value))
    except (ValueError, TypeError) as error:
        remedy = "Give rows of equal length."
        raise NotLabelsError("it is no array of numbers", where=where, remedy=remedy) from error
    if numbers.dtype.kind not in "biuf" or not numbers.size:
        raise NotLabelsError("it is no array of numbers", where=where)
    return without_idle_axes(numbers)


def _checked(mask: Pixels, where: str) -> Pixels:
    try:
        return as_indices(mask, volumes=True)
    except LabelError as error:
        raise error.at(where) from error


def threshold_advice(values: Sequence[int]) -> list[Advice]:
    """Offer a threshold for an image with these rising values, unless they look like classes."""
    if len(values) == 2:
        return [{"threshold": values[1]}]
    return [HALF_OF_WHITE] if values[-1] >= HALF_OF_WHITE["threshold"] else []


def with_threshold_advice(error: LabelError, where: str) -> LabelError:
    """Have a threshold tried, if an image that was refused may be a soft or a coloured mask."""
    if isinstance(error, ScoresError):
        error = error.at(where, f"Take the argmax over the classes first. {CUT_IT}")
        error.worth_trying = [{"threshold": 0.5}]
    elif isinstance(error, UnknownColoursError) and len(error.colours - {BLACK}) == 1:
        error.worth_trying = [HALF_OF_WHITE]
    return error


def empty_truth_findings(cut: Cut | None, *, has_object: bool) -> list[Finding]:
    """Warn if a threshold has left nothing of any true mask."""
    if not cut or has_object:
        return []
    message = (
        f"No pixel of any true mask reaches the threshold, {cut.threshold:g}. "
        "Lower it or, for label maps, leave it out."
    )
    return [warning("truth-empty", message)]
