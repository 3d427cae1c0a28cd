"""Faults that lower no score, and show only in the values that label maps hold."""

from collections.abc import Sequence

import numpy as np

from refeval.core.columns import Indices
from refeval.core.errors import RefevalError
from refeval.core.messages import Advice, Finding, count, first_few, note, warning
from refeval.datasets.classes import built_in
from refeval.formats.labels.label import VOID
from refeval.tasks.protocol import Batch
from refeval.tasks.segmentation.counting import NO_PREDICTION, ValuePairs
from refeval.tasks.segmentation.loading import place_of
from refeval.tasks.segmentation.scheme import Scheme, images_with
from refeval.tasks.segmentation.settings import SemanticSettings
from refeval.tasks.segmentation.soft import CUT_IT, HALF_OF_WHITE

# No label map has so many classes in one image. ADE20K's and Mapillary's have up to about 40.
_TOO_MANY_VALUES = 64
# A soft map may have as few as this, where only its edges are smooth.
_FEWEST_SOFT_VALUES = 8
# The classes of any set that fits a byte end here or before, so higher values are greys.
_LAST_USUAL_CLASS = 200
# A smooth edge has this many of them, and most of its values cover less than this share.
_FEWEST_LIGHT_GREYS = 3
_THIN = 0.02

# More greys than this lie too close together to be told from indices.
_MOST_GREYS = 32
# Three evenly spread greys are also a mask of 128 with its void, unless the third is predicted.
_CERTAIN_GREYS = 4
# Indices start low. Values that all lie this high or higher are colours that were made grey.
_LOWEST_GREY = 16
# So are this many values, if no two are closer than this.
_FEWEST_SPACED = 3
_LEAST_SPACE = 8

# Of two values, a model that predicts only one has simply failed.
_FEWEST_VALUES_FOR_VOID = 3
# A value this many times the next highest, and no usual index, stands apart as a void does.
_FAR_ABOVE = 2
_LOWEST_FAR_VOID = 99
# Predictions of so many classes that all avoid Cityscapes' 15 ignored ids do not do so by chance.
_FEWEST_LABEL_IDS = 8
_LABEL_IDS = range(20, 34)


def _values(column: Indices) -> list[int]:
    values: list[int] = np.unique(column[column != NO_PREDICTION]).tolist()
    return values


def usual_values(column: Indices, pairs: ValuePairs) -> list[int]:
    """List the values of one side without those of stray pixels, or all if they are many."""
    values = _values(column)
    if len(values) > _TOO_MANY_VALUES:
        return values
    return [value for value in values if images_with(column == value, pairs.samples, pairs.pixels)]


# Probability maps.


def refuse_soft_maps(pairs: ValuePairs, batch: Batch) -> None:
    """Raise an error for an image whose values are a soft mask's, and no classes."""
    sides = (
        ("prediction", pairs.predictions, pairs.truths, batch.predictions),
        ("truth", pairs.truths, pairs.predictions, batch.truths),
    )
    for role, column, other_column, files in sides:
        values = _values(column)
        if len(values) < _FEWEST_SOFT_VALUES or values[-1] > VOID or evenly_spread(values):
            continue
        other_is_mask = set(_values(other_column)) <= {0, 1, VOID}
        for sample, name in enumerate(batch.ids):
            own = pairs.samples == sample
            areas = np.bincount(column[own].clip(0), pairs.pixels[own], minlength=VOID + 1)
            if _is_soft(areas, other_is_mask):
                held = count(int(np.count_nonzero(areas)), "different value")
                cause = f"it holds {held}, as a probability map or a smoothed mask does"
                remedy = f"{CUT_IT} If they are classes, give --classes."
                where = place_of(files[sample], role, name)
                raise RefevalError(cause, where=where, remedy=remedy, worth_trying=[HALF_OF_WHITE])


def _is_soft(areas: Indices, other_is_mask: bool) -> bool:
    """Tell a soft mask by the pixels of each of its values."""
    value_count = np.count_nonzero(areas)
    light_greys = np.count_nonzero(areas[_LAST_USUAL_CLASS + 1 : VOID])
    if value_count >= _TOO_MANY_VALUES:
        return other_is_mask or bool(light_greys)
    if value_count < _FEWEST_SOFT_VALUES:
        return False
    if other_is_mask:
        return bool(light_greys)
    is_thin = np.median(areas[areas > 0]) < _THIN * areas.sum()
    has_both_ends = areas[0] > 0 and areas[VOID] > 0
    return bool(light_greys >= _FEWEST_LIGHT_GREYS and is_thin and has_both_ends)


# Classes that are stored as greys.


def evenly_spread(values: Sequence[int], class_count: int | None = None) -> dict[int, int]:
    """Give each value its class, if they are greys that divide 0 to 255 evenly.

    Unless the number of classes is given, white and most of the other greys must be there.
    """
    if class_count:
        return _steps(values, class_count) if class_count <= _MOST_GREYS else {}
    if VOID not in values or len(values) < _CERTAIN_GREYS - 1:
        return {}
    for grey_count in range(len(values), min(2 * len(values), _MOST_GREYS + 1)):
        steps = _steps(values, grey_count)
        if steps:
            return steps
    return {}


def _steps(values: Sequence[int], grey_count: int) -> dict[int, int]:
    """Number each value by its step of a ramp, unless one is over a rounding away or shares it."""
    step = VOID / max(grey_count - 1, 1)
    steps = {value: round(value / step) for value in values}
    are_near = all(abs(value - index * step) < 1 for value, index in steps.items())
    if not are_near or max(values, default=0) > VOID or len(set(steps.values())) < len(steps):
        return {}
    return steps


def greys_as_classes(pairs: ValuePairs, settings: SemanticSettings) -> Advice:
    """Give the maps that read evenly spread greys as classes, if the labels hold such."""
    if _says_how_to_read_labels(settings):
        return {}
    # A small class may be as rare as a stray pixel is.
    true = _values(pairs.truths)
    if not evenly_spread(true):
        true = usual_values(pairs.truths, pairs)
    predicted = usual_values(pairs.predictions, pairs)
    greys = evenly_spread(true)
    if not greys and len(true) >= _CERTAIN_GREYS - 1 and VOID not in true:
        greys = evenly_spread(sorted({*true, *predicted}))  # These labels may just lack white.
    if not greys:
        return {}
    white = greys[VOID]
    if len(greys) < _CERTAIN_GREYS and {VOID, white}.isdisjoint(predicted):
        return {}

    def nearest(column: Indices) -> dict[str, int]:
        return {str(value): round(value * white / VOID) for value in _values(column)}

    options = {"label_map": nearest(pairs.truths)}
    are_greys_too = predicted and predicted[-1] > white + 1 and evenly_spread(predicted, white + 1)
    if are_greys_too and not settings.prediction_map:
        options["prediction_map"] = nearest(pairs.predictions)
    return options


def greys_note() -> Finding:
    """Say that the greys were read as classes."""
    message = "The labels hold evenly spread greys. Each was read as a class, 255 too."
    return note("greys-as-classes", message)


def _says_how_to_read_labels(settings: SemanticSettings) -> bool:
    given = (settings.ignore, settings.label_map, settings.reduce_zero_label)
    return any(setting is not None for setting in given)


# Void that was taken for a class, and the reverse.


def void_findings(pairs: ValuePairs, scheme: Scheme, predicted: set[int]) -> list[Finding]:
    """Warn of a label value that seems to be void and was not, or the reverse.

    It is only for classes that were inferred. One that the user has named is the model's to find.
    """
    if scheme.labels or _says_how_to_read_labels(scheme.settings):
        return []
    true = [value for value in _values(pairs.truths) if value not in scheme.classes.ignore]
    if not true or not predicted:
        return []

    if scheme.classes.without_background:
        if true[0] != 0 or 0 in predicted:
            return []
        message = "The predictions never hold the background, 0. Perhaps it is not to be scored."
        return [warning("numbering-mismatch", message, {"ignore": [0, *scheme.classes.ignore]})]
    if not scheme.classes.name.isdecimal():
        return []
    findings = _white_findings(pairs, true) or _label_id_findings(true, predicted)
    return findings or _unpredicted_findings(pairs, true, predicted)


def _white_findings(pairs: ValuePairs, true: list[int]) -> list[Finding]:
    """Warn if 255 is one of a few greys, and the predictions have it where the labels do."""
    greys = [value for value in true if value]
    if not greys or greys[-1] > VOID:
        return []
    are_spaced = len(greys) >= _FEWEST_SPACED and np.diff([0, *greys]).min() >= _LEAST_SPACE
    if greys[0] < _LOWEST_GREY and not are_spaced:
        return []
    is_white = pairs.truths == VOID
    found = pairs.pixels[is_white & (pairs.predictions == VOID)].sum()
    if len(greys) > _MOST_GREYS or 2 * found <= pairs.pixels[is_white].sum():
        return []
    message = (
        f"The labels hold the greys {first_few(map(str, [*true, VOID]), 8)}. 255 was taken for "
        "void, but the predictions have it too, as if it were a class."
    )
    return [warning("numbering-mismatch", message, {"ignore": "none"})]


def _label_id_findings(true: list[int], predicted: set[int]) -> list[Finding]:
    """Warn if both sides hold Cityscapes' label ids, as KITTI's and GTA5's files do."""
    if true[-1] not in _LABEL_IDS or len(predicted) < _FEWEST_LABEL_IDS:
        return []
    label_ids = built_in("cityscapes").numberings[-1]
    if not predicted <= set(label_ids.ids) or set(true) <= set(label_ids.ids):
        return []
    message = (
        "The predictions hold only Cityscapes' label ids. The labels also hold ids that it "
        "ignores, and those were scored as classes."
    )
    return [warning("numbering-mismatch", message, {"classes": "cityscapes"})]


def _unpredicted_findings(pairs: ValuePairs, true: list[int], predicted: set[int]) -> list[Finding]:
    """Warn if the highest value of the labels, or 0, is the only one that is never predicted."""
    if len(true) < _FEWEST_VALUES_FOR_VOID:
        return []
    unpredicted = [value for value in true if value not in predicted]
    highest = true[-1]
    stands_apart = highest >= max(_LOWEST_FAR_VOID, _FAR_ABOVE * max(true[-2], *predicted))
    if stands_apart or unpredicted == [highest]:
        value = highest
    elif unpredicted == [0]:
        value = 0
    else:
        return []
    message = f"The labels' value {value} is never predicted, and was scored as a class. "
    message += "It is probably void. If it is a class, give --classes."
    ignored = [value]
    if VOID in pairs.truths or VOID in pairs.predictions:
        ignored.append(VOID)
    return [warning("void-as-class", message, {"ignore": ignored})]
