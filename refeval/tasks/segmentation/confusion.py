"""Turn counted values into the cells of each image's confusion matrix."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from refeval.core.columns import Flags, Indices
from refeval.core.errors import RefevalError
from refeval.core.messages import Advice, first_few
from refeval.datasets.classes import Classes, Numbering, as_ranges
from refeval.formats.labels.label import VOID
from refeval.tasks.segmentation.counting import ValuePairs
from refeval.tasks.segmentation.loading import place_of
from refeval.tasks.segmentation.scheme import Classified, Scheme, images_with, of_predictions
from refeval.tasks.segmentation.soft import CUT_IT, HALF_OF_WHITE
from refeval.tasks.segmentation.values import evenly_spread

# PASCAL Context labels VOC's images with 59 classes and the background.
_LAST_OF_CONTEXT = 59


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
    pixels: NDArray[Any]
    rims: Indices
    has_void: Flags
    """For each image, whether its label has ignored pixels."""
    ever_predicted: list[int]
    """The classes that some prediction holds, be it only on ignored pixels."""

    def confusion(self) -> Indices:
        """Sum the cells into one matrix, with a last column for pixels that were given no class."""
        rows = len(self.classes.names)
        columns = rows + 1
        places = self.truths * columns + self.predictions
        sums = np.bincount(places, weights=self.pixels, minlength=rows * columns)
        return sums.astype(np.int64).reshape(rows, columns)

    def images(self) -> Indices:
        """Count for each class the labels that have it."""
        places = np.unique(self.truths * self.size + self.samples)
        return np.bincount(places // self.size, minlength=len(self.classes.names))


class Sources(NamedTuple):
    """The samples' ids and files, by which an error names its place."""

    ids: Sequence[str]
    truths: Sequence[object]
    predictions: Sequence[object]


class NoClassError(RefevalError):
    """A file holds a value that is neither a class nor void."""

    fits_another_numbering = False


def to_cells(pairs: ValuePairs, scheme: Scheme, sources: Sources) -> Cells:
    """Turn pairs of values into pairs of classes. A value that is no class raises an error."""
    classes = scheme.classes
    true = scheme.true_classes(pairs.truths)
    predicted = scheme.predicted_classes(pairs.predictions)
    for role, classified in (("truth", true), ("prediction", predicted)):
        is_outside = _is_outside(classified, classes)
        if is_outside.any():
            raise _no_class(role, int(is_outside.argmax()), pairs, scheme, sources)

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
        ever_predicted=np.unique(predicted.indices[~predicted.is_void]).tolist(),
    )


def _is_outside(values: Classified, classes: Classes) -> Flags:
    is_outside: Flags = (values.indices < 0) | (values.indices >= len(classes.names))
    return is_outside & ~values.is_void


# A value that is no class.


class _Side(NamedTuple):
    """The labels or the predictions of a run."""

    name: str
    values: Indices
    classified: Classified
    numbering: Numbering | None
    fitting: list[Numbering]
    """The other numberings under which each of its values can be read."""


def _side(role: str, pairs: ValuePairs, scheme: Scheme) -> _Side:
    classes = scheme.classes
    fitting = []
    if role == "truth":
        for other in classes.numberings if scheme.labels else ():
            classified = replace(scheme, labels=other).true_classes(pairs.truths)
            if not _is_outside(classified, classes).any():
                fitting.append(other)
        classified = scheme.true_classes(pairs.truths)
        return _Side("label", pairs.truths, classified, scheme.labels, fitting)

    for other in of_predictions(classes) if scheme.predictions else ():
        classified = replace(scheme, predictions=other).predicted_classes(pairs.predictions)
        if not _is_outside(classified, classes).any():
            fitting.append(other)
    classified = scheme.predicted_classes(pairs.predictions)
    return _Side("prediction", pairs.predictions, classified, scheme.predictions, fitting)


def _no_class(
    role: str, place: int, pairs: ValuePairs, scheme: Scheme, sources: Sources
) -> NoClassError:
    """Make the error for the pair at a place, with what might get past it."""
    classes = scheme.classes
    side = _side(role, pairs, scheme)
    value = int(side.values[place])
    cause = f"it holds the value {value}"
    if side.numbering and not side.numbering.is_plain:
        cause += f", and with {side.name}_numbering={side.numbering.name} the classes are "
        cause += as_ranges(sorted(side.numbering.ids))
    else:
        index = int(side.classified.indices[place])
        if index != value and not side.numbering:
            cause += f", which becomes {index}"
        cause += f", and the classes are 0 to {len(classes.names) - 1}"
    if classes.ignore:
        cause += f", with {', '.join(map(str, classes.ignore))} ignored"

    is_outside = _is_outside(side.classified, classes)
    outside = np.unique(side.values[is_outside]).tolist()
    remedy, advice = _remedy(side, outside, scheme)
    if images_with(is_outside, pairs.samples, pairs.pixels):
        advice += [{f"{side.name}_numbering": numbering.name} for numbering in side.fitting]
    elif len(outside) == 1:  # A few stray pixels are no reason to renumber the others.
        advice = [each for each in advice if "prediction_offset" in each]
        advice.append({"ignore": [*classes.ignore, *outside]})
    sample = int(pairs.samples[place])
    files = sources.truths if role == "truth" else sources.predictions
    where = place_of(files[sample], role, sources.ids[sample])
    error = NoClassError(cause, where=where, remedy=remedy, worth_trying=advice)
    error.fits_another_numbering = bool(side.fitting)
    return error


def _remedy(side: _Side, outside: list[int], scheme: Scheme) -> tuple[str, list[Advice]]:
    """Say what the values suggest, and list the settings to try."""
    classes = scheme.classes
    class_count = len(classes.names)
    is_label = side.name == "label"

    if not is_label and outside == [class_count]:
        remedy = "If the predictions count from 1, use --set prediction_offset=-1."
        return f"{remedy} Otherwise check --classes.", [{"prediction_offset": -1}]
    if is_label and classes.name in ("voc", "voc20"):
        audit = "audit them with refeval fix-labels --check"
        if not 0 < outside[0] <= outside[-1] <= _LAST_OF_CONTEXT:
            return f"Check --classes or, if the labels are VOC's, {audit}.", []
        remedy = (
            "These are PASCAL Context's labels, or damaged ones of VOC. For Context, use "
            f"--classes context60, or context59 without the background. For VOC, {audit}."
        )
        # Only labels that were prepared for 59 classes have 255.
        is_for_59 = VOID in side.values or classes.name == "voc20"
        return remedy, [{"classes": "context59" if is_for_59 else "context60"}]

    values = np.unique(side.values[side.values >= 0]).tolist()
    greys = {} if side.numbering else evenly_spread(values, class_count)
    if greys:
        remedy = f"The greys {first_few(map(str, greys))} seem to be the classes."
        return f"{remedy} Number them with --set {side.name}_map.", [_as_map(side, greys)]
    if class_count == 2 and len(outside) > 2:
        return CUT_IT, [HALF_OF_WHITE]

    advice: list[Advice] = []
    if is_label and outside == [class_count] and not side.numbering:
        advice.append({"reduce_zero_label": True})
    if len(outside) == 1:
        advice.append({"ignore": [*classes.ignore, *outside]})
    if len(values) == class_count <= values[-1] - values[0] and not side.numbering:
        advice.insert(0, _as_map(side, {value: index for index, value in enumerate(values)}))
    return "Check --classes, or name the void with --set ignore=VALUE.", advice


def _as_map(side: _Side, classes: dict[int, int]) -> Advice:
    return {f"{side.name}_map": {str(value): index for value, index in classes.items()}}
