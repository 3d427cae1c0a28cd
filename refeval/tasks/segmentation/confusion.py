"""Choose the classes, and turn counted values into the cells of each image's confusion matrix."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from refeval.core.columns import Flags, Indices
from refeval.core.errors import RefevalError
from refeval.core.messages import Advice, Finding, note
from refeval.datasets.classes import (
    BUILT_IN,
    MOST_CLASSES,
    TRAIN_ID_OF_LABEL_ID,
    WIDE_VOID,
    Classes,
    numbered,
)
from refeval.formats.labels.label import VOID
from refeval.tasks.segmentation.counting import NO_PREDICTION, ValuePairs
from refeval.tasks.segmentation.loading import place_of
from refeval.tasks.segmentation.settings import SemanticSettings

_NAME_PATTERNS = {
    "voc": r"20(0[7-9]|1[0-2])_\d{6}",
    "ade20k": r"ADE_[a-z]+_\d{8}",
    "cityscapes": r"[a-z-]+_\d{6}_\d{6}",
}
# So many names do not fit a pattern by chance, and the test stays short however large the set is.
_NAMES_TO_TEST = 200

# Cityscapes' train ids end at 18 and its label ids at 33. A value above the one and up to the
# other can only be a label id.
_LAST_TRAIN_ID = 18
_LAST_LABEL_ID = 33


@dataclass(frozen=True)
class Cells:
    """The filled cells of every image's confusion matrix, without the ignored pixels."""

    classes: Classes
    size: int
    """The number of images."""
    samples: Indices
    truths: Indices
    predictions: Indices
    """A prediction of no class is `len(classes.names)`."""
    values: Indices
    """The predictions as their files have them."""
    pixels: Indices
    rims: Indices
    has_void: Flags
    """For each image, whether its label has ignored pixels."""

    def confusion(self) -> Indices:
        """Sum the cells into one matrix, with a last column for pixels that were given no class."""
        rows = len(self.classes.names)
        columns = rows + 1
        places = self.truths * columns + self.predictions
        sums = np.bincount(places, weights=self.pixels, minlength=rows * columns)
        return sums.astype(np.int64).reshape(rows, columns)


class Sources(NamedTuple):
    """The samples' ids and files, by which an error names its place."""

    ids: Sequence[str]
    truths: Sequence[object]
    predictions: Sequence[object]


class Classified(NamedTuple):
    """The class of each value of an image, and which values stand for no class."""

    indices: Indices
    is_void: Flags


# Choosing the classes.


def classes_by_names(ids: Sequence[str]) -> Classes | None:
    """Return the classes of the data set that names its files like these ids, or None."""
    for name, pattern in _NAME_PATTERNS.items():
        if all(re.fullmatch(pattern, sample) for sample in ids[:_NAMES_TO_TEST]):
            return BUILT_IN[name]
    return None


def classes_by_values(pairs: ValuePairs, settings: SemanticSettings) -> Classes:
    """Make numbered classes, from 0 to the highest value that is not void."""
    truths = _mapped(pairs.truths, settings.label_map or {})
    predictions = pairs.predictions[pairs.predictions != NO_PREDICTION]
    predictions = _mapped(predictions, settings.prediction_map or {})
    values = set(truths.tolist())
    values.update((predictions + settings.prediction_offset).tolist())

    if settings.ignore is not None:
        values -= set(settings.ignore)
    else:
        values.discard(WIDE_VOID)
        # Beside a higher value, 255 is a class.
        if max(values, default=0) <= VOID:
            values -= {VOID, VOID + settings.prediction_offset}
    highest = max(values | {0})
    return with_overrides(numbered(min(highest + 1, MOST_CLASSES)), settings)


def with_overrides(classes: Classes, settings: SemanticSettings) -> Classes:
    """Return the classes with the settings `ignore` and `label_map` in place of their own."""
    if settings.ignore is not None:
        classes = replace(classes, ignore=settings.ignore)
    if settings.label_map is not None:
        classes = replace(classes, label_map=settings.label_map)
    return classes


# From values to classes.


def to_cells(
    pairs: ValuePairs,
    classes: Classes,
    settings: SemanticSettings,
    sources: Sources,
    findings: list[Finding],
) -> Cells:
    """Turn pairs of values into pairs of classes. A value that is no class raises an error."""
    true = true_classes(pairs.truths, classes, sources.truths[0], findings)
    predicted = predicted_classes(pairs.predictions, classes, settings, findings)
    _require_classes("truth", true, pairs.samples, classes, sources)
    _require_classes("prediction", predicted, pairs.samples, classes, sources)

    size = len(sources.ids)
    predictions = np.where(predicted.is_void, len(classes.names), predicted.indices)
    counted = ~true.is_void
    return Cells(
        classes=classes,
        size=size,
        samples=pairs.samples[counted],
        truths=true.indices[counted],
        predictions=predictions[counted],
        values=pairs.predictions[counted],
        pixels=pairs.pixels[counted],
        rims=pairs.rims[counted],
        has_void=np.bincount(pairs.samples[true.is_void], minlength=size) > 0,
    )


def true_classes(
    values: Indices, classes: Classes, file: object, findings: list[Finding]
) -> Classified:
    """Give the class of each value of a label, and whether it is ignored."""
    if _takes_label_ids(classes) and (str(file).endswith("labelIds.png") or _has_label_id(values)):
        values = _as_train_ids(values, "labels", findings)
    values = _mapped(values, classes.label_map)
    return Classified(values, np.isin(values, classes.ignore))


def predicted_classes(
    values: Indices, classes: Classes, settings: SemanticSettings, findings: list[Finding]
) -> Classified:
    """Give the class of each value of a prediction, and whether it stands for none."""
    offset = settings.prediction_offset
    answered = values != NO_PREDICTION
    if settings.prediction_map:
        values = _mapped(values, settings.prediction_map)
    elif _takes_label_ids(classes) and _has_label_id(values):
        values = _as_train_ids(values, "predictions", findings)

    # A void outside the classes is a mark, not a number to shift.
    marks = [value for value in classes.ignore if not 0 <= value <= len(classes.names)]
    values = np.where(answered & ~np.isin(values, marks), values + offset, values)

    is_void = ~answered | np.isin(values, classes.ignore)
    if offset < 0:  # Predictions that count from 1 keep 0 for "no class".
        is_void |= values == -1
    return Classified(values, is_void)


def _takes_label_ids(classes: Classes) -> bool:
    return classes.name == "cityscapes" and not classes.label_map


def _has_label_id(values: Indices) -> bool:
    return bool(((values > _LAST_TRAIN_ID) & (values <= _LAST_LABEL_ID)).any())


def _as_train_ids(values: Indices, side: str, findings: list[Finding]) -> Indices:
    message = f"The {side} hold Cityscapes' 34 label ids, and were mapped to its 19 train ids."
    findings.append(note("label-ids", message))
    return _mapped(values, TRAIN_ID_OF_LABEL_ID)


def _mapped(values: Indices, mapping: Mapping[int, int]) -> Indices:
    """Replace the values that a mapping has, all at once, so that a swap does not cascade."""
    if not mapping:
        return values
    keys, targets = np.array(sorted(mapping.items())).T
    places = np.minimum(np.searchsorted(keys, values), len(keys) - 1)
    return np.where(keys[places] == values, targets[places], values)


def _require_classes(
    role: str, values: Classified, samples: Indices, classes: Classes, sources: Sources
) -> None:
    """Raise an error for the first value that is neither a class nor void."""
    class_count = len(classes.names)
    is_outside = ~values.is_void & ((values.indices < 0) | (values.indices >= class_count))
    if not is_outside.any():
        return
    first = is_outside.argmax()
    sample = int(samples[first])
    value = int(values.indices[first])

    cause = f"it holds the value {value}, and the classes are 0 to {class_count - 1}"
    if classes.ignore:
        cause += f", with {', '.join(map(str, classes.ignore))} ignored"
    advice: list[Advice] = []
    if role == "prediction" and value == class_count:
        advice = [{"prediction_offset": -1}]
        remedy = (
            "If the predictions count from 1, use --set prediction_offset=-1. "
            "Otherwise check --classes."
        )
    elif role == "truth" and classes.name == "voc":
        remedy = "Check --classes, or audit the labels with refeval fix-labels --check."
    else:
        remedy = "Check --classes, or name the void with --set ignore=VALUE."
    files = sources.truths if role == "truth" else sources.predictions
    where = place_of(files[sample], role, sources.ids[sample])
    raise RefevalError(cause, where=where, remedy=remedy, worth_trying=advice)
