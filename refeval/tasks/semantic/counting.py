"""The costly part: read each pair of images and count its pairs of values, as they are in the files."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from refeval.core.column import ABSENT
from refeval.core.sample import Status
from refeval.core.task import Batch
from refeval.formats.labels.label import UnreadableError
from refeval.formats.labels.palettes import Legend
from refeval.formats.values import is_nothing
from refeval.metrics.pixels import Pixels, count_pairs, histogram, rims
from refeval.tasks.segmentation.loading import Resize, fitted, load_pixels, place_of

NO_PREDICTION = -(2**40)


class Counted(NamedTuple):
    cells: NDArray[np.int64]
    """Five rows: the sample, the true value, the predicted one, the pixels, and the rims (1 true, 2 predicted)."""
    shapes: list[tuple[int, ...]]
    statuses: list[int]
    errors: list[str | None]


def count_batch(batch: Batch, legend: Legend, resize: Resize, merged: dict[int, int] | None) -> Counted:
    """`merged` is the label map, given where rims are wanted: no rim runs between values that it unites."""
    cells, counted = [], Counted(np.empty((5, 0), dtype=np.int64), [], [], [])
    for name, prediction, truth in zip(batch.ids, batch.predictions, batch.truths, strict=True):
        label = load_pixels(truth, legend, place_of(truth, "truth", name))
        where = place_of(prediction, "prediction", name)
        status, pixels, error = _read_prediction(prediction, legend, where)
        predicted = None if pixels is None else fitted(pixels, label.shape, resize, where)
        cells.append(_count(label, predicted) if merged is None else _count_with_rims(label, predicted, merged))
        counted.shapes.append(label.shape)
        counted.statuses.append(status)
        counted.errors.append(error)
    samples = np.repeat(np.arange(len(cells)), [each.shape[1] for each in cells])
    rim_row = [np.zeros_like(samples)] if merged is None else []
    return counted._replace(cells=np.vstack([samples, np.hstack(cells), *rim_row]))


def _read_prediction(value: Any, legend: Legend, where: str) -> tuple[int, Pixels | None, str | None]:
    if is_nothing(value):
        return Status.missing if value is ABSENT else Status.unparsed, None, None
    try:
        return Status.scored, load_pixels(value, legend, where), None
    except UnreadableError as error:
        return Status.failed, None, str(error)


def _count(label: Pixels, predicted: Pixels | None) -> NDArray[np.int64]:
    if predicted is not None:
        return count_pairs(label, predicted)
    return np.array([(value, NO_PREDICTION, pixels) for value, pixels in histogram(label).items()]).T


def _count_with_rims(label: Pixels, predicted: Pixels | None, merged: dict[int, int]) -> NDArray[np.int64]:
    classes = label.astype(np.int32)
    for value in merged.keys() & histogram(label).keys():
        classes[label == value] = merged[value]
    in_rims = rims(classes if merged else label) + (0 if predicted is None else 2 * rims(predicted))
    tagged, predictions, pixels = _count(4 * label.astype(np.int64) + in_rims, predicted)
    return np.array([tagged // 4, predictions, pixels, tagged % 4])
