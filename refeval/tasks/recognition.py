"""How well the first rows fit each task. The truth decides; where it fits several, the predictions do."""

import re
from collections.abc import Callable
from contextlib import suppress
from enum import IntEnum
from typing import Any

from refeval.core.errors import RefevalError
from refeval.core.samples import Rows
from refeval.formats.images import is_label_path
from refeval.formats.masks import is_geometry, is_pixels
from refeval.formats.table import find_column, plain_name
from refeval.formats.values import first_values, structure_in
from refeval.formats.vocabulary import CLASS_COLUMNS
from refeval.tasks.grounding.replies import read_answer
from refeval.tasks.grounding.syntaxes import FIRST_POINT, FIRST_READ


class Fit(IntEnum):
    none = 0
    truth = 1
    both = 2
    telling = 3
    """Both fit, and something more speaks for this task."""


def _mostly(rows: Rows, role: str, test: Callable[[Any], bool]) -> bool:
    values = [structure_in(value) for value in first_values(rows.roles.get(role, ()), 20)]
    values = [value for value in values if not (isinstance(value, list) and not value)]
    return 2 * sum(map(test, values)) >= len(values) > 0


def _fit(truth_fits: bool, predictions_fit: bool, telling: bool = False) -> Fit:
    return Fit(truth_fits * (1 + predictions_fit * (1 + telling)))


def _is_mask(value: Any) -> bool:
    return is_pixels(value) or is_geometry(value)


def _is_box(value: Any) -> bool:
    return not _is_mask(value) and FIRST_READ <= read_answer(value)[0] < FIRST_POINT


def _has_boxes(predictions: Rows) -> bool:
    """A fifth is enough: a model may refuse most of the time."""
    values = first_values(predictions.roles["prediction"], 200)
    return 5 * sum(
        not _is_mask(structure_in(v)) and read_answer(v)[0] >= FIRST_READ for v in values
    ) >= len(values)


def _is_text(value: Any) -> bool:
    from refeval.tasks.caption.texts import references_in

    return bool(references_in(value)) and not is_label_path(value) and not _is_box(value)


def box(predictions: Rows, truth: Rows) -> Fit:
    return _fit(_mostly(truth, "truth", _is_box), _has_boxes(predictions))


def caption(predictions: Rows, truth: Rows) -> Fit:
    """A grounding file's expression is text too, so it takes replies that are no boxes."""
    fits = _mostly(truth, "truth", _is_text) and not _mostly(predictions, "prediction", _is_mask)
    if truth.paths["truth"] in ("references", "refs"):
        return _fit(fits, not _has_boxes(predictions))
    fits = fits and not (
        _has_boxes(predictions) and first_values(predictions.roles["prediction"], 1)
    )
    # Rows that were each asked about an expression are answers to it, however poor.
    return _fit(
        bool(fits), predictions.paths.get("query") in (None, "prompt", "question", "instruction")
    )


def judge(predictions: Rows, _truth: Rows) -> Fit:
    named = plain_name(predictions.paths["prediction"]) == "checks"
    fits = named or _mostly(predictions, "prediction", lambda checks: "'verdict'" in str(checks))
    return _fit(fits, fits, telling=True)


def fewshot(predictions: Rows, truth: Rows) -> Fit:
    has_classes = any(find_column(predictions.tags, name) is not None for name in CLASS_COLUMNS)
    names = first_values(predictions.tags.get("id", ()), 1)
    has_classes = has_classes or any(re.search(r"__\d\d(__\d+)?\Z", str(name)) for name in names)
    fits = _mostly(truth, "truth", is_pixels)
    are_masks = (
        fits
        and has_classes
        and "labels" not in truth.header
        and _values(truth, "truth") <= {0, 1, 255}
    )
    return _fit(fits, has_classes and not are_masks, telling=True)


def semantic(predictions: Rows, truth: Rows) -> Fit:
    return _fit(_mostly(truth, "truth", is_pixels), _mostly(predictions, "prediction", is_pixels))


def mask(predictions: Rows, truth: Rows) -> Fit:
    binary = False
    if _mostly(truth, "truth", is_pixels) and (values := _values(truth, "truth")) <= {0, 1, 255}:
        # In folders, 0 and 1 are as likely two classes, unless one side draws its object in white.
        in_rows = "labels" not in predictions.header and (
            255 not in values or "query" in predictions.roles
        )
        binary = in_rows or 1 not in values or _values(predictions, "prediction") == {0, 255}
    return _fit(
        _mostly(truth, "truth", _is_mask),
        _mostly(predictions, "prediction", _is_mask),
        telling=binary,
    )


def _values(rows: Rows, role: str) -> set[int]:
    """Those in the first few images; no more of them are read once it is clear that they are no masks."""
    from refeval.formats.labels.label import UNKNOWN_LEGEND
    from refeval.formats.pixels import histogram
    from refeval.tasks.segmentation.loading import load_pixels

    values: set[int] = set()
    for image in filter(is_pixels, first_values(rows.roles[role], 20)):
        with suppress(RefevalError):
            values |= histogram(load_pixels(image, UNKNOWN_LEGEND, "")).keys()
        if values - {0, 1, 255}:
            break
    return values or {-1}
