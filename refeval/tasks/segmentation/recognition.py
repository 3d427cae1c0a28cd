"""How to know a file of masks, of label maps or of few-shot episodes, which share their columns."""

import re
from contextlib import suppress
from typing import Any

from refeval.core.errors import RefevalError
from refeval.core.samples import Rows
from refeval.formats.masks import (
    is_geometry,
    is_lossy_path,
    is_pixels,
    is_pixels_or_jpeg,
    is_run_text,
)
from refeval.formats.table import find_column
from refeval.formats.values import first_values, structure_in
from refeval.formats.vocabulary import PREDICTED, TRUE, Columns, combined, names, plain_name
from refeval.tasks.protocol import Fit, Recognition, mostly

_PIXELS = names("mask masks mask_path segmentation seg rle polygon polygons path file label")


def is_mask(value: Any) -> bool:
    """Tell whether a value is pixels, run lengths or polygons."""
    return is_pixels(value) or is_geometry(value) or is_run_text(value)


def _is_mask_or_jpeg(value: Any) -> bool:
    return is_mask(value) or is_lossy_path(value)


def _is_mask_in_a_cell(cell: Any) -> bool:
    return is_mask(structure_in(cell))


COLUMNS = Columns(
    readings=combined(PREDICTED, _PIXELS),
    truths=combined(TRUE, _PIXELS),
    either_side=(names("segmentation mask masks mask_path rle polygon polygons"),),
    last_resort_truths=names("label label_path annotation seg_map"),
    holds_replies=False,
    is_value=_is_mask_in_a_cell,
)
CLASS_COLUMNS = names("class class_id class_name cls category category_id")

# A column with one of these words in its name holds masks, even if none of them can be read.
_WORDS_OF_MASKS = {"mask", "masks", "segmentation", "rle", "polygon", "polygons"}
# A mask's object is 1 or 255. Any other value is a class of a label map.
_VALUES_OF_A_MASK = {0, 1, 255}
# One label may hold only class 1 by chance, but hardly so many. Each costs the reading of a file.
_IMAGES_TO_TEST = 20
# The end of an id such as `2007_000033__01`, which names an image and a class. HSNet writes
# the class with two digits, so other numbers after `__` are no sign of an episode.
_EPISODE_ID = re.compile(r"__\d\d(__\d+)?\Z")


def _semantic_fit(predictions: Rows, truth: Rows) -> Fit:
    if not mostly(truth, "truth", is_pixels_or_jpeg):
        return Fit.none
    if not mostly(predictions, "prediction", is_pixels_or_jpeg):
        return Fit.truth
    return Fit.both


def _fewshot_fit(predictions: Rows, truth: Rows) -> Fit:
    if not mostly(truth, "truth", is_pixels):
        return Fit.none
    if not _names_classes(predictions):
        return Fit.truth
    # Rows of masks may well name their object's class.
    if not truth.origin.label_folder and _mask_values(truth, "truth"):
        return Fit.truth
    return Fit.certain


def _mask_fit(predictions: Rows, truth: Rows) -> Fit:
    if not mostly(truth, "truth", _is_mask_or_jpeg):
        # This task then says what is wrong with them, where another would take them for text.
        if _is_named_mask(predictions, "prediction") and _is_named_mask(truth, "truth"):
            return Fit.both
        return Fit.none
    if not mostly(predictions, "prediction", _is_mask_or_jpeg):
        return Fit.truth
    if mostly(truth, "truth", is_pixels) and _are_masks_not_classes(predictions, truth):
        return Fit.certain
    return Fit.both


def _is_named_mask(rows: Rows, role: str) -> bool:
    words = plain_name(rows.paths.get(role, "")).split("_")
    return not _WORDS_OF_MASKS.isdisjoint(words)


def _names_classes(predictions: Rows) -> bool:
    if any(find_column(predictions.tags, name) is not None for name in CLASS_COLUMNS):
        return True
    ids = first_values(predictions.tags.get("id", ()), 1)
    return bool(ids and _EPISODE_ID.search(str(ids[0])))


def _are_masks_not_classes(predictions: Rows, truth: Rows) -> bool:
    """Tell whether images of 0, 1 and 255 are masks, and not label maps of two classes."""
    values = _mask_values(truth, "truth")
    if not values:
        return False
    if values in ({0}, {255}):  # Blank labels may be all void, as a test split's are.
        return bool(_mask_values(predictions, "prediction"))
    is_table = not predictions.origin.label_folder
    if is_table and (255 not in values or "query" in predictions.roles):
        return True
    # Otherwise 0 and 1 are as likely two classes, unless one side draws its object in white.
    return 1 not in values or _mask_values(predictions, "prediction") == {0, 255}


def _mask_values(rows: Rows, role: str) -> set[int]:
    """Collect the values of the first images. As soon as one is no mask's, give none."""
    from refeval.formats.labels.label import UNKNOWN_LEGEND
    from refeval.formats.pixels import histogram
    from refeval.tasks.segmentation.loading import load_pixels

    values: set[int] = set()
    for image in filter(is_pixels, first_values(rows.roles[role], _IMAGES_TO_TEST)):
        with suppress(RefevalError):
            values.update(histogram(load_pixels(image, UNKNOWN_LEGEND, "", volumes=True)))
        if not values <= _VALUES_OF_A_MASK:
            return set()
    return values


_SEMANTIC_KEYS = names(
    "classes absent ignore label_map prediction_map reduce_zero_label mean_over "
    "label_numbering prediction_numbering"
)
SEMANTIC = Recognition(COLUMNS, _semantic_fit, own_keys=_SEMANTIC_KEYS)
FEWSHOT = Recognition(COLUMNS, _fewshot_fit, own_keys=("episodes", "classes"))
MASK = Recognition(COLUMNS, _mask_fit, needs_masks=True, likely_keys=("threshold",))
