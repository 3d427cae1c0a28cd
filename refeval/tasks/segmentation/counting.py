"""Count the pixels of each pair of a true and a predicted value, image by image."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from refeval.core.columns import ABSENT, Indices
from refeval.core.samples import Status
from refeval.formats.labels.label import Legend, UnreadableError
from refeval.formats.pixels import Pixels, count_pairs, histogram, rims
from refeval.formats.values import is_nothing
from refeval.tasks.protocol import Batch
from refeval.tasks.segmentation.loading import fitted, load_pixels, place_of
from refeval.tasks.segmentation.orientation import upright
from refeval.tasks.segmentation.settings import SemanticSettings

# The predicted value of every pixel of an image that has no prediction. No 32-bit image holds it.
NO_PREDICTION = -(2**40)

# Two bits say which of Boundary IoU's rims a pixel is in.
TRUE_RIM = 1
PREDICTED_RIM = 2
_RIM_STATES = 4


class ValuePairs(NamedTuple):
    """How many pixels of a sample have a true value, a predicted one and a state of the rims."""

    samples: Indices
    truths: Indices
    predictions: Indices
    pixels: Indices
    rims: Indices


class Counted(NamedTuple):
    """The counts of a batch. Each list has an item for each of its samples."""

    pairs: ValuePairs
    shapes: list[tuple[int, ...]]
    statuses: list[int]
    errors: list[str | None]


class _Answer(NamedTuple):
    status: Status
    pixels: Pixels | None = None
    error: str | None = None


def count_batch(
    batch: Batch, legend: Legend, label_map: Mapping[int, int], settings: SemanticSettings
) -> Counted:
    """Read a batch's labels and predictions, and count the pairs of values in each image.

    The label map only shapes the rims: none runs between two values that it unites.
    """
    pairs = []
    shapes = []
    statuses: list[int] = []
    errors = []
    rows = zip(batch.ids, batch.predictions, batch.truths, strict=True)
    for sample, (name, prediction, truth) in enumerate(rows):
        label = load_pixels(truth, legend, place_of(truth, "truth", name))
        where = place_of(prediction, "prediction", name)
        answer = _read_prediction(prediction, legend, where)
        predicted = answer.pixels
        if predicted is not None:
            predicted = upright(predicted, settings.prediction_layout)
            predicted = fitted(predicted, label.shape, settings.resize, where)

        if "Boundary_IoU" in settings.metrics:
            pairs.append(_count_with_rims(sample, label, predicted, label_map))
        else:
            pairs.append(_count(sample, label, predicted))
        shapes.append(label.shape)
        statuses.append(answer.status)
        errors.append(answer.error)
    return Counted(_concatenate(pairs), shapes, statuses, errors)


def all_pairs(batches: Sequence[Counted]) -> ValuePairs:
    """Put the batches' counts end to end, and number their samples through."""
    parts = []
    start = 0
    for batch in batches:
        parts.append(batch.pairs._replace(samples=batch.pairs.samples + start))
        start += len(batch.statuses)
    return _concatenate(parts)


def _concatenate(parts: Sequence[ValuePairs]) -> ValuePairs:
    columns = [np.concatenate(pieces) for pieces in zip(*parts, strict=True)]
    return ValuePairs(*columns)


def _read_prediction(value: Any, legend: Legend, where: str) -> _Answer:
    if value is ABSENT:
        return _Answer(Status.missing)
    if is_nothing(value):
        return _Answer(Status.unparsed)
    try:
        return _Answer(Status.scored, load_pixels(value, legend, where))
    except UnreadableError as error:
        return _Answer(Status.failed, error=str(error))


def _count(sample: int, label: Pixels, predicted: Pixels | None) -> ValuePairs:
    if predicted is None:
        areas = histogram(label)
        truths = np.array(list(areas))
        predictions = np.full(len(areas), NO_PREDICTION)
        pixels = np.array(list(areas.values()))
    else:
        truths, predictions, pixels = count_pairs(label, predicted)
    samples = np.full(len(pixels), sample)
    return ValuePairs(samples, truths, predictions, pixels, rims=np.zeros_like(samples))


def _count_with_rims(
    sample: int, label: Pixels, predicted: Pixels | None, label_map: Mapping[int, int]
) -> ValuePairs:
    # The rims go into the low bits of the label, so that one count does for all three.
    tagged = _RIM_STATES * label.astype(np.int64)
    tagged[rims(_united(label, label_map))] += TRUE_RIM
    if predicted is not None:
        tagged[rims(predicted)] += PREDICTED_RIM
    pairs = _count(sample, tagged, predicted)
    truths, rim_states = np.divmod(pairs.truths, _RIM_STATES)
    return pairs._replace(truths=truths, rims=rim_states)


def _united(label: Pixels, label_map: Mapping[int, int]) -> Pixels:
    if not label_map:
        return label
    classes = label.astype(np.int32)
    for value in label_map.keys() & histogram(label).keys():
        classes[label == value] = label_map[value]
    return classes
