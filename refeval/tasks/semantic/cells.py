"""From counted pairs of values to pairs of classes: the cells of each image's confusion matrix."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from refeval.core.column import Flags, Indices
from refeval.core.errors import RefevalError
from refeval.core.finding import Finding, note
from refeval.datasets.classes import BUILT_IN, MOST_CLASSES, TRAIN_ID_OF_LABEL_ID, WIDE_VOID, Classes, numbered
from refeval.formats.labels.palettes import VOID
from refeval.tasks.segmentation.loading import place_of
from refeval.tasks.semantic.counting import NO_PREDICTION, Counted
from refeval.tasks.semantic.settings import SemanticSettings

_NAME_PATTERNS = {
    "voc": r"20(0[7-9]|1[0-2])_\d{6}",
    "ade20k": r"ADE_[a-z]+_\d{8}",
    "cityscapes": r"[a-z-]+_\d{6}_\d{6}",
}


@dataclass(frozen=True)
class Cells:
    """Ignored pixels are left out. A prediction of no class is `len(classes.names)`."""

    classes: Classes
    size: int
    samples: Indices
    truths: Indices
    predictions: Indices
    pixels: Indices
    rims: Indices
    has_void: Flags

    def confusion(self) -> Indices:
        """With a last column for the pixels that were given no class."""
        count = len(self.classes.names)
        sums = np.bincount(self.truths * (count + 1) + self.predictions, self.pixels, count * (count + 1))
        return sums.astype(np.int64).reshape(count, count + 1)


def classes_by_names(ids: Sequence[str]) -> Classes | None:
    """The data sets have unmistakable file names."""
    matching = (name for name, pattern in _NAME_PATTERNS.items() if all(re.fullmatch(pattern, i) for i in ids[:200]))
    return BUILT_IN.get(next(matching, ""))


def with_overrides(classes: Classes, settings: SemanticSettings) -> Classes:
    return replace(
        classes,
        ignore=classes.ignore if settings.ignore is None else settings.ignore,
        label_map=classes.label_map if settings.label_map is None else settings.label_map,
    )


def joined(measured: Sequence[Counted]) -> Indices:
    starts = np.cumsum([0, *(len(batch.statuses) for batch in measured)])
    cells = np.hstack([batch.cells for batch in measured])
    cells[0] += np.repeat(starts[:-1], [batch.cells.shape[1] for batch in measured])
    return cells


def classes_by_values(raw: Indices, settings: SemanticSettings) -> Classes:
    predictions = raw[2][raw[2] != NO_PREDICTION]
    values = {*_mapped(raw[1], settings.label_map or {}).tolist(), *(predictions + settings.prediction_offset).tolist()}
    values -= {WIDE_VOID} if settings.ignore is None else set(settings.ignore)
    if settings.ignore is None and max(values, default=0) <= VOID:
        values -= {VOID, VOID + settings.prediction_offset}
    classes = numbered(min(max(max(values, default=0), 0) + 1, MOST_CLASSES))
    return with_overrides(classes, settings)


@dataclass(frozen=True)
class Names:
    """What it takes to name a sample's files in an error."""

    ids: Sequence[str]
    truths: Sequence[object]
    predictions: Sequence[object]


def to_classes(raw: Indices, classes: Classes, offset: int, names: Names, findings: list[Finding]) -> Cells:
    samples, true_values, predicted_values, pixels, rims = raw
    truths, ignored = true_classes(true_values, classes, names.truths[0], findings)
    predictions, no_class = predicted_classes(predicted_values, classes, offset, findings)
    count = len(classes.names)
    for role, values, excused in (("truth", truths, ignored), ("prediction", predictions, no_class)):
        if (wrong := ~excused & ((values < 0) | (values >= count))).any():
            raise _outside(role, int(samples[wrong][0]), int(values[wrong][0]), classes, names)
    has_void = np.bincount(samples[ignored], minlength=len(names.ids)) > 0
    counted = np.array([samples, truths, np.where(no_class, count, predictions), pixels, rims])[:, ~ignored]
    samples, truths, predictions, pixels, rims = counted
    return Cells(classes, len(names.ids), samples, truths, predictions, pixels, rims, has_void)


def true_classes(values: Indices, classes: Classes, file: object, findings: list[Finding]) -> tuple[Indices, Flags]:
    """The class of each value of a label, and whether it is ignored."""
    if classes.name == "cityscapes" and not classes.label_map:
        values = _as_train_ids(values, "labels", findings, by_name=str(file).endswith("labelIds.png"))
    values = _mapped(values, classes.label_map)
    return values, np.isin(values, classes.ignore)


def predicted_classes(values: Indices, classes: Classes, offset: int, findings: list[Finding]) -> tuple[Indices, Flags]:
    """The class of each value of a prediction, and whether it stands for none."""
    answered = values != NO_PREDICTION
    if classes.name == "cityscapes" and not classes.label_map:
        values = _as_train_ids(values, "predictions", findings)
    # A void outside the classes is a mark, not a number to shift.
    marks = [value for value in classes.ignore if not 0 <= value <= len(classes.names)]
    values = np.where(answered & ~np.isin(values, marks), values + offset, values)
    return values, ~answered | np.isin(values, classes.ignore) | ((values == -1) & (offset < 0))


def _as_train_ids(values: Indices, side: str, findings: list[Finding], *, by_name: bool = False) -> Indices:
    if not by_name and not ((values > 18) & (values < 34)).any():
        return values
    message = f"The {side} hold Cityscapes' 34 label ids, and were mapped to its 19 train ids."
    findings.append(note("label-ids", message))
    return _mapped(values, TRAIN_ID_OF_LABEL_ID)


def _mapped(values: Indices, mapping: Mapping[int, int]) -> Indices:
    """All at once, so that a swap does not cascade."""
    if not mapping:
        return values
    keys, targets = np.array(sorted(mapping.items())).T
    places = np.minimum(np.searchsorted(keys, values), len(keys) - 1)
    return np.where(keys[places] == values, targets[places], values)


def _outside(role: str, sample: int, value: int, classes: Classes, names: Names) -> RefevalError:
    count = len(classes.names)
    remedy = "Check --classes, or name the void with --set ignore=VALUE."
    if role == "prediction" and value == count:
        remedy = "If the predictions count from 1, use --set prediction_offset=-1. Otherwise check --classes."
    elif classes.name == "voc" and role == "truth":
        remedy = "Check --classes, or audit the labels with refeval fix-labels --check."
    source = (names.truths if role == "truth" else names.predictions)[sample]
    ignored = f", with {', '.join(map(str, classes.ignore))} ignored" if classes.ignore else ""
    cause = f"it holds the value {value}, and the classes are 0 to {count - 1}{ignored}"
    return RefevalError(cause, where=place_of(source, role, names.ids[sample]), remedy=remedy)
