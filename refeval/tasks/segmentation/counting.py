"""Count the pixels of each pair of a true and a predicted value, image by image."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from refeval.core.columns import ABSENT, Indices
from refeval.core.errors import RefevalError
from refeval.core.samples import Status
from refeval.datasets.classes import BUILT_IN, built_in
from refeval.formats.labels.label import (
    Form,
    Label,
    LabelError,
    Legend,
    UnknownColoursError,
    UnreadableError,
)
from refeval.formats.pixels import Pixels, count_pairs, histogram, rims
from refeval.formats.values import is_nothing
from refeval.tasks.protocol import Batch
from refeval.tasks.segmentation.loading import fitted, load_label, load_pixels, place_of
from refeval.tasks.segmentation.orientation import upright
from refeval.tasks.segmentation.settings import SemanticSettings
from refeval.tasks.segmentation.soft import Cut, with_threshold_advice

# The predicted value of every pixel of an image that has no prediction. No 32-bit image holds it.
NO_PREDICTION = -(2**40)

# Two bits say which of Boundary IoU's rims a pixel is in.
TRUE_RIM = 1
PREDICTED_RIM = 2
_RIM_STATES = 4

_CITYSCAPES_LABEL = re.compile(r"_(?:labelIds|labelTrainIds|color)(?=\.png\Z)", re.IGNORECASE)
# In Cityscapes' `instanceIds`, a value up to this is a class, or a crowd of its objects.
_LAST_ID_OF_NO_INSTANCE = 1000
_INSTANCE_LEGEND = Legend({}, highest=65535)


class ValuePairs(NamedTuple):
    """How many pixels of a sample have a true value, a predicted one and a state of the rims."""

    samples: Indices
    truths: Indices
    predictions: Indices
    pixels: NDArray[Any]
    """For the pixels of instances, their share of their instance."""
    rims: Indices


class Counted(NamedTuple):
    """The counts of some samples. Each list has an item for each of them."""

    pairs: ValuePairs
    shapes: list[tuple[int, ...]]
    statuses: list[int]
    errors: list[str | None]
    true_forms: list[Form]
    predicted_forms: list[Form | None]
    instances: ValuePairs | None
    """None unless they were asked for, and each label has its file of instances."""


class _Answer(NamedTuple):
    status: Status
    pixels: Pixels | None = None
    form: Form | None = None
    error: str | None = None


@dataclass(frozen=True)
class PairCounter:
    """Reads labels and predictions, and counts the pairs of their values."""

    settings: SemanticSettings
    legend: Legend
    label_map: Mapping[int, int]
    """It only shapes the rims: none runs between two values that it unites."""
    cut: Cut | None
    counts_instances: bool = False

    def count(self, batch: Batch) -> Counted:
        """Count each image of a batch."""
        rows = zip(batch.ids, batch.predictions, batch.truths, strict=True)
        return all_counted([self._count(*row) for row in rows])

    def read_label(self, truth: Any, where: str) -> Label:
        """Read a label, which may be a volume."""
        if self.cut:
            return Label(self.cut.truth(truth, where), Form.array)
        return self._load(truth, where)

    def read_prediction(self, value: Any, where: str) -> Label:
        """Read a prediction, and put its pixels into the order of its label."""
        if self.cut:
            label = Label(self.cut.prediction(value, where), Form.array)
        else:
            label = self._load(value, where)
        return Label(upright(label.indices, self.settings.prediction_layout), label.form)

    def _load(self, value: Any, where: str) -> Label:
        try:
            return load_label(value, self.legend, where, volumes=True)
        except LabelError as error:
            raise _with_advice(error, where, self.settings) from None

    def _answer(self, value: Any, shape: tuple[int, ...], where: str) -> _Answer:
        if value is ABSENT:
            return _Answer(Status.missing)
        if is_nothing(value):
            return _Answer(Status.unparsed)
        try:
            predicted = self.read_prediction(value, where)
        except UnreadableError as error:
            return _Answer(Status.failed, error=str(error))
        pixels = fitted(predicted.indices, shape, self.settings.resize, where)
        return _Answer(Status.scored, pixels, predicted.form)

    def _count(self, name: str, prediction: Any, truth: Any) -> Counted:
        where = place_of(truth, "truth", name)
        label = self.read_label(truth, where)
        true = label.indices
        answer = self._answer(prediction, true.shape, place_of(prediction, "prediction", name))
        if "Boundary_IoU" in self.settings.metrics:
            pairs = _count_with_rims(true, answer.pixels, self.label_map)
        else:
            pairs = _count(true, answer.pixels)

        instances = None
        if self.counts_instances:
            numbers = _read_instances(truth, true.shape, where, self.settings.names_metrics)
            if numbers is not None:
                instances = _count_instances(numbers, true, answer.pixels)
        forms = ([label.form], [answer.form])
        return Counted(pairs, [true.shape], [answer.status], [answer.error], *forms, instances)


def all_counted(parts: Sequence[Counted]) -> Counted:
    """Put counts end to end, and number their samples through."""
    sizes = [len(part.statuses) for part in parts]
    instances = [part.instances for part in parts if part.instances]
    return Counted(
        pairs=_end_to_end([part.pairs for part in parts], sizes),
        shapes=[shape for part in parts for shape in part.shapes],
        statuses=[status for part in parts for status in part.statuses],
        errors=[error for part in parts for error in part.errors],
        true_forms=[form for part in parts for form in part.true_forms],
        predicted_forms=[form for part in parts for form in part.predicted_forms],
        instances=_end_to_end(instances, sizes) if len(instances) == len(parts) else None,
    )


def _end_to_end(parts: Sequence[ValuePairs], sizes: Sequence[int]) -> ValuePairs:
    pairs = ValuePairs(*(np.concatenate(pieces) for pieces in zip(*parts, strict=True)))
    firsts = np.cumsum(sizes) - sizes
    lengths = [len(part.samples) for part in parts]
    return pairs._replace(samples=pairs.samples + np.repeat(firsts, lengths))


def _with_advice(error: LabelError, where: str, settings: SemanticSettings) -> LabelError:
    """Have the class sets tried that have all of an image's colours, or else a threshold."""
    error = with_threshold_advice(error, where)
    if error.worth_trying or not isinstance(error, UnknownColoursError):
        return error
    if not (settings.classes and settings.classes.as_written.get("palette")):
        error = error.at(where, f"{error.remedy} A file for --classes can give the palette.")
    fitting = []
    for name in BUILT_IN:
        if error.colours <= built_in(name).legend.index_of_colour.keys():
            fitting.append({"classes": name})
    error.worth_trying = fitting
    return error


def _count(label: Pixels, predicted: Pixels | None) -> ValuePairs:
    if predicted is None:
        areas = histogram(label)
        truths = np.array(list(areas))
        predictions = np.full(len(areas), NO_PREDICTION)
        pixels = np.array(list(areas.values()))
    else:
        truths, predictions, pixels = count_pairs(label, predicted)
    zeros = np.zeros(len(pixels), dtype=np.int64)
    return ValuePairs(zeros, truths, predictions, pixels, rims=zeros)


# Boundary IoU's rims.


def _count_with_rims(
    label: Pixels, predicted: Pixels | None, label_map: Mapping[int, int]
) -> ValuePairs:
    # The rims go into the low bits of the label, so that one count does for all three.
    tagged = _RIM_STATES * label.astype(np.int64)
    tagged[rims(_united(label, label_map))] += TRUE_RIM
    if predicted is not None:
        tagged[rims(predicted)] += PREDICTED_RIM
    pairs = _count(tagged, predicted)
    truths, rim_states = np.divmod(pairs.truths, _RIM_STATES)
    return pairs._replace(truths=truths, rims=rim_states)


def _united(label: Pixels, label_map: Mapping[int, int]) -> Pixels:
    if not label_map:
        return label
    classes = label.astype(np.int32)
    for value in label_map.keys() & histogram(label).keys():
        classes[label == value] = label_map[value]
    return classes


# Instances.


def _read_instances(
    truth: Any, shape: tuple[int, ...], where: str, is_needed: bool
) -> Pixels | None:
    """Read the `instanceIds` that lie beside one of Cityscapes' labels, if they do."""
    path, is_named_so = _CITYSCAPES_LABEL.subn("_instanceIds", where)
    if not (is_named_so and str(truth) == where and os.path.isfile(path)):  # noqa: PTH113
        if not is_needed:
            return None
        remedy = "Give Cityscapes' gtFine folder with --truth, or leave iIoU out of --metrics."
        raise RefevalError("it has no _instanceIds.png beside it", where=where, remedy=remedy)
    numbers = load_pixels(path, _INSTANCE_LEGEND, path)
    if numbers.shape != shape:
        remedy = "Give both at the same size."
        raise RefevalError("it differs in size from its label", where=path, remedy=remedy)
    return numbers


def _count_instances(numbers: Pixels, label: Pixels, predicted: Pixels | None) -> ValuePairs:
    """Count the pairs of values within instances, as shares of their instance."""
    # The instance goes into the high bits of the label, so that one count does for all three.
    lowest = int(label.min())
    span = int(label.max()) - lowest + 1
    pairs = _count(span * numbers.astype(np.int64) + label - lowest, predicted)
    instances, truths = np.divmod(pairs.truths, span)
    _, places = np.unique(instances, return_inverse=True)
    shares = pairs.pixels / np.bincount(places, pairs.pixels)[places]

    pairs = pairs._replace(truths=truths + lowest, pixels=shares)
    return ValuePairs(*(column[instances > _LAST_ID_OF_NO_INSTANCE] for column in pairs))
