"""From counted pairs of values to pairs of classes: the cells of each image's confusion matrix."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from refeval.core.columns import ABSENT, Flags, Indices
from refeval.core.config import ANY_CASE, Integer, Settings, UserPath, names_among
from refeval.core.errors import RefevalError
from refeval.core.messages import Finding, note
from refeval.core.samples import Status
from refeval.datasets.class_names import Fold
from refeval.datasets.classes import (
    BUILT_IN,
    MOST_CLASSES,
    TRAIN_ID_OF_LABEL_ID,
    WIDE_VOID,
    Classes,
    ClassSet,
    IgnoredValues,
    LabelMap,
    numbered,
)
from refeval.formats.labels.label import VOID, Legend, UnreadableError
from refeval.formats.pixels import Pixels, count_pairs, histogram, rims
from refeval.formats.values import is_nothing
from refeval.tasks.protocol import Batch
from refeval.tasks.segmentation.loading import Resize, fitted, load_pixels, place_of

ALWAYS = ("mIoU", "mIoU_image")
USUAL = (*ALWAYS, "pixel_acc", "mean_acc", "fwIoU", "Dice")
ON_REQUEST = ("mIoU_class", "mIoU_torchmetrics", "Boundary_IoU")
OF_A_FOLD = ("mIoU_base", "mIoU_novel", "mIoU_harmonic")

Absent = Literal["skip", "label", "one"]


class SemanticSettings(Settings):
    """How to read and score label maps. docs/miou.md explains each setting."""

    classes: ClassSet | None = None
    ignore: IgnoredValues | None = None
    label_map: LabelMap | None = None
    prediction_offset: Integer = 0
    list: UserPath | None = None
    resize: Resize = "none"
    absent: Annotated[Absent, ANY_CASE] = "skip"
    metrics: Annotated[tuple[str, ...], names_among(*USUAL, *ON_REQUEST)] = USUAL
    fold: Fold | None = None
    background_is_base: bool = True

    @property
    def reported(self) -> tuple[str, ...]:
        asked = tuple(name for name in (*USUAL, *ON_REQUEST) if name in (*ALWAYS, *self.metrics))
        return asked if self.fold is None else asked + OF_A_FOLD


NO_PREDICTION = -(2**40)


class Counted(NamedTuple):
    cells: NDArray[np.int64]
    """Five rows: the sample, the true value, the predicted one, the pixels, and the rims (1 true, 2 predicted)."""
    shapes: list[tuple[int, ...]]
    statuses: list[int]
    errors: list[str | None]


def count_batch(
    batch: Batch, legend: Legend, resize: Resize, merged: dict[int, int] | None
) -> Counted:
    """`merged` is the label map, given where rims are wanted: no rim runs between values that it unites."""
    cells, counted = [], Counted(np.empty((5, 0), dtype=np.int64), [], [], [])
    for name, prediction, truth in zip(batch.ids, batch.predictions, batch.truths, strict=True):
        label = load_pixels(truth, legend, place_of(truth, "truth", name))
        where = place_of(prediction, "prediction", name)
        status, pixels, error = _read_prediction(prediction, legend, where)
        predicted = None if pixels is None else fitted(pixels, label.shape, resize, where)
        cells.append(
            _count(label, predicted)
            if merged is None
            else _count_with_rims(label, predicted, merged)
        )
        counted.shapes.append(label.shape)
        counted.statuses.append(status)
        counted.errors.append(error)
    samples = np.repeat(np.arange(len(cells)), [each.shape[1] for each in cells])
    rim_row = [np.zeros_like(samples)] if merged is None else []
    return counted._replace(cells=np.vstack([samples, np.hstack(cells), *rim_row]))


def _read_prediction(
    value: Any, legend: Legend, where: str
) -> tuple[int, Pixels | None, str | None]:
    if is_nothing(value):
        return Status.missing if value is ABSENT else Status.unparsed, None, None
    try:
        return Status.scored, load_pixels(value, legend, where), None
    except UnreadableError as error:
        return Status.failed, None, str(error)


def _count(label: Pixels, predicted: Pixels | None) -> NDArray[np.int64]:
    if predicted is not None:
        return count_pairs(label, predicted)
    return np.array(
        [(value, NO_PREDICTION, pixels) for value, pixels in histogram(label).items()]
    ).T


def _count_with_rims(
    label: Pixels, predicted: Pixels | None, merged: dict[int, int]
) -> NDArray[np.int64]:
    classes = label.astype(np.int32)
    for value in merged.keys() & histogram(label).keys():
        classes[label == value] = merged[value]
    in_rims = rims(classes if merged else label) + (0 if predicted is None else 2 * rims(predicted))
    tagged, predictions, pixels = _count(4 * label.astype(np.int64) + in_rims, predicted)
    return np.array([tagged // 4, predictions, pixels, tagged % 4])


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
        sums = np.bincount(
            self.truths * (count + 1) + self.predictions, self.pixels, count * (count + 1)
        )
        return sums.astype(np.int64).reshape(count, count + 1)


def classes_by_names(ids: Sequence[str]) -> Classes | None:
    """The data sets have unmistakable file names."""
    matching = (
        name
        for name, pattern in _NAME_PATTERNS.items()
        if all(re.fullmatch(pattern, i) for i in ids[:200])
    )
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
    values = {
        *_mapped(raw[1], settings.label_map or {}).tolist(),
        *(predictions + settings.prediction_offset).tolist(),
    }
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


def to_classes(
    raw: Indices, classes: Classes, offset: int, names: Names, findings: list[Finding]
) -> Cells:
    samples, true_values, predicted_values, pixels, rims = raw
    truths, ignored = true_classes(true_values, classes, names.truths[0], findings)
    predictions, no_class = predicted_classes(predicted_values, classes, offset, findings)
    count = len(classes.names)
    for role, values, excused in (
        ("truth", truths, ignored),
        ("prediction", predictions, no_class),
    ):
        if (wrong := ~excused & ((values < 0) | (values >= count))).any():
            raise _outside(role, int(samples[wrong][0]), int(values[wrong][0]), classes, names)
    has_void = np.bincount(samples[ignored], minlength=len(names.ids)) > 0
    counted = np.array([samples, truths, np.where(no_class, count, predictions), pixels, rims])[
        :, ~ignored
    ]
    samples, truths, predictions, pixels, rims = counted
    return Cells(classes, len(names.ids), samples, truths, predictions, pixels, rims, has_void)


def true_classes(
    values: Indices, classes: Classes, file: object, findings: list[Finding]
) -> tuple[Indices, Flags]:
    """The class of each value of a label, and whether it is ignored."""
    if classes.name == "cityscapes" and not classes.label_map:
        values = _as_train_ids(
            values, "labels", findings, by_name=str(file).endswith("labelIds.png")
        )
    values = _mapped(values, classes.label_map)
    return values, np.isin(values, classes.ignore)


def predicted_classes(
    values: Indices, classes: Classes, offset: int, findings: list[Finding]
) -> tuple[Indices, Flags]:
    """The class of each value of a prediction, and whether it stands for none."""
    answered = values != NO_PREDICTION
    if classes.name == "cityscapes" and not classes.label_map:
        values = _as_train_ids(values, "predictions", findings)
    # A void outside the classes is a mark, not a number to shift.
    marks = [value for value in classes.ignore if not 0 <= value <= len(classes.names)]
    values = np.where(answered & ~np.isin(values, marks), values + offset, values)
    return values, ~answered | np.isin(values, classes.ignore) | ((values == -1) & (offset < 0))


def _as_train_ids(
    values: Indices, side: str, findings: list[Finding], *, by_name: bool = False
) -> Indices:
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
