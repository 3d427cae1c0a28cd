"""Soft masks, such as probability maps and JPEGs, and the threshold that makes masks of them."""

import os
from collections.abc import Sequence
from contextlib import suppress
from typing import Annotated, Any, NamedTuple

import numpy as np
from pydantic import AfterValidator

from refeval.core.errors import RefevalError
from refeval.core.messages import Advice, Finding, warning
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
from refeval.formats.masks import is_lossy_path, is_pixels
from refeval.formats.pixels import Pixels, histogram
from refeval.formats.values import first_values, structure_in
from refeval.tasks.segmentation.loading import as_array

_WHITE = 255
HALF_OF_WHITE: Advice = {"threshold": 128}
CUT_IT = "If it is a soft mask, name the least value of the object with --set threshold=N."
# A soft map of an empty image may hold only 0 and 1, but hardly so many in a row.
_IMAGES_TO_TEST = 20


def _check_threshold(value: float) -> float:
    if not 0 < value <= _WHITE:
        raise ValueError(f"must be from 1 to {_WHITE}, or a probability above 0, not {value:g}")
    return int(value) if value.is_integer() else value


Threshold = Annotated[float, AfterValidator(_check_threshold)]


class Cut(NamedTuple):
    """How soft masks become masks of 0 and 1."""

    threshold: float
    """The least value of the object: out of 255 or, below 1, as a share of the range."""
    predictions_are_soft: bool = False
    """Whether others show that a prediction of only 0 and 1 is a faint map, and no mask."""

    def fitted_to(self, predictions: Sequence[Any]) -> "Cut":
        """Find out from the first predictions whether they are soft."""
        for prediction in first_values(predictions, _IMAGES_TO_TEST):
            with suppress(RefevalError):
                if is_soft_pixels(prediction) and _numbers(prediction, "").max() > 1:
                    return self._replace(predictions_are_soft=True)
        return self

    def prediction(self, value: Any, where: str) -> Pixels:
        """Read a predicted mask from a path or an array."""
        numbers = _numbers(value, where)
        if not self.predictions_are_soft and numbers.dtype.kind in "iu" and numbers.max() <= 1:
            return _checked(numbers == 1, where)
        return _checked(self._is_object(numbers, where), where)

    def truth(self, value: Any, where: str) -> Pixels:
        """Read a true mask. One of 0 and 1, with 255 for void, is taken as it is."""
        numbers = _numbers(value, where)
        if numbers.dtype.kind in "iu" and not is_lossy_path(value):
            values = histogram(numbers).keys()
            if 1 in values and values <= {0, 1, VOID}:
                return _checked(numbers, where)
        return _checked(self._is_object(numbers, where), where)

    def _is_object(self, numbers: Pixels, where: str) -> Pixels:
        if numbers.dtype.kind == "b":
            return numbers
        level = self.threshold * _WHITE if self.threshold < 1 else self.threshold
        lowest = numbers.min()
        highest = numbers.max()
        if numbers.dtype.kind == "f" and lowest >= 0 and highest <= 1:
            # In the array's own type, so that a stored 0.7 reaches a threshold of 0.7.
            share = self.threshold if self.threshold < 1 else self.threshold / _WHITE
            return numbers >= np.array(share, dtype=numbers.dtype)
        if numbers.dtype == np.uint16 and not histogram(numbers).keys() <= {0, _WHITE}:
            return numbers >= level * REPEATED_BYTE
        if not (lowest >= 0 and highest <= _WHITE and (numbers % 1 == 0).all()):
            cause = f"it holds values from {lowest:.4g} to {highest:.4g}"
            remedy = "Save probabilities, or whole numbers up to 255. Logits need a sigmoid first."
            raise NotLabelsError(cause, where=where, remedy=remedy)
        return numbers >= level


def is_soft_pixels(value: Any) -> bool:
    """Tell whether a value is pixels that a threshold can be applied to, those of a JPEG too."""
    return is_pixels(value) or is_lossy_path(value)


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
