"""Decide how the values in label maps stand for classes, from the files' names and values alone."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from refeval.core.columns import Flags, Indices
from refeval.core.config import unused_setting
from refeval.core.errors import RefevalError
from refeval.core.messages import Finding, note, quote, suggest, warning
from refeval.datasets.classes import (
    MOST_CLASSES,
    WIDE_VOID,
    Classes,
    Numbering,
    as_ranges,
    built_in,
    class_indices,
    numbered,
)
from refeval.formats.labels.label import BLACK, VOID, Form, Legend
from refeval.tasks.segmentation.counting import NO_PREDICTION, Counted, ValuePairs
from refeval.tasks.segmentation.settings import SemanticSettings

_NAME_PATTERNS = {
    "voc": r"20(0[7-9]|1[0-2])_\d{6}",
    "ade20k": r"ADE_[a-z]+_\d{8}",
    "cityscapes": r"[a-z-]+_\d{6}_\d{6}",
}
# Its copies have 11 or 32 classes, so the names alone do not tell.
_CAMVID_NAMES = r"(0001TP|0006R0|0016E5|Seq05VD)_f?\d{5,6}(_L)?"
_CAMVID_VOID = 11
# So many names do not fit a pattern by chance, and the test stays short however large the set is.
_NAMES_TO_TEST = 200

# Fewer pixels than this, which are also less than this share of their image, are strays.
_FEWEST_PIXELS = 100
_LEAST_SHARE_OF_IMAGE = 0.01
# A few odd files do not renumber the others. The values that tell two numberings apart are in
# about half of COCO-Stuff's labels, and in nearly all of the other sets'.
_LEAST_SHARE_OF_IMAGES = 0.1


class Classified(NamedTuple):
    """The class of each value of an image, and which values stand for no class."""

    indices: Indices
    is_void: Flags


@dataclass(frozen=True)
class Scheme:
    """The classes of a run, and how each side's values stand for them."""

    classes: Classes
    settings: SemanticSettings
    labels: Numbering | None = None
    predictions: Numbering | None = None
    has_coloured_predictions: bool = False

    def true_classes(self, values: Indices) -> Classified:
        """Give the class of each value of a label, and whether it is ignored."""
        if self.labels:
            return self._by_numbering(values, self.labels)
        is_zero = np.zeros(values.shape, dtype=bool)
        if self.settings.reduce_zero_label:
            is_zero = values == 0
            is_mark = np.isin(values, self._marks)
            values = np.where(is_mark, values, values - 1)
        values = _mapped(values, self.classes.label_map)
        return Classified(values, is_zero | np.isin(values, self.classes.ignore))

    def predicted_classes(self, values: Indices) -> Classified:
        """Give the class of each value of a prediction, and whether it stands for none."""
        answered = values != NO_PREDICTION
        if self.predictions:
            indices, is_void = self._by_numbering(values, self.predictions)
            return Classified(indices, is_void | ~answered)

        offset = self.settings.prediction_offset
        values = _mapped(values, self.settings.prediction_map or {})
        values = np.where(answered & ~np.isin(values, self._marks), values + offset, values)
        is_void = ~answered | np.isin(values, self.classes.ignore)
        if offset < 0:  # Predictions that count from 1 keep 0 for "no class".
            is_void |= values == -1
        return Classified(values, is_void)

    @property
    def numberings(self) -> dict[str, str]:
        """The numberings that apply, as settings."""
        sides = {"label_numbering": self.labels, "prediction_numbering": self.predictions}
        return {key: numbering.name for key, numbering in sides.items() if numbering}

    @property
    def _marks(self) -> list[int]:
        """The void values outside the classes, which are no numbers to shift."""
        return [value for value in self.classes.ignore if not 0 <= value <= len(self.classes.names)]

    def _by_numbering(self, values: Indices, numbering: Numbering) -> Classified:
        """Look the values up. One that is neither a class nor void gets an index of no class."""
        indices = _mapped(values, {value: index for index, value in enumerate(numbering.ids)})
        is_class = np.isin(values, numbering.ids)
        is_void = np.isin(values, numbering.void) | np.isin(indices, self.classes.ignore)
        return Classified(np.where(is_class, indices, -1), is_void)


def _mapped(values: Indices, mapping: Mapping[int, int]) -> Indices:
    """Replace the values that a mapping has, all at once, so that a swap does not cascade."""
    if not mapping:
        return values
    keys, targets = np.array(sorted(mapping.items())).T
    places = np.minimum(np.searchsorted(keys, values), len(keys) - 1)
    return np.where(keys[places] == values, targets[places], values)


# The classes.


def classes_by_names(ids: Sequence[str]) -> Classes | None:
    """Return the classes of the data set that names its files like these ids, or None."""
    for name, pattern in _NAME_PATTERNS.items():
        if _are_named(ids, pattern):
            return built_in(name)
    return None


def is_camvid(ids: Sequence[str], pairs: ValuePairs) -> bool:
    """Tell whether labels have CamVid's names, and the values of its 11 classes and their void."""
    highest = max(pairs.truths.max(), pairs.predictions.max())
    return bool(highest == _CAMVID_VOID) and _are_named(ids, _CAMVID_NAMES)


def _are_named(ids: Sequence[str], pattern: str) -> bool:
    return all(re.fullmatch(pattern, sample) for sample in ids[:_NAMES_TO_TEST])


def classes_by_values(pairs: ValuePairs, settings: SemanticSettings) -> Classes:
    """Make numbered classes, from 0 to the highest value that is not void."""
    truths = np.unique(pairs.truths)
    if settings.reduce_zero_label:
        truths = truths[~np.isin(truths, (0, VOID, WIDE_VOID, *(settings.ignore or ())))] - 1
    predictions = np.unique(pairs.predictions[pairs.predictions != NO_PREDICTION])
    predictions = _mapped(predictions, settings.prediction_map or {})
    values = set(_mapped(truths, settings.label_map or {}).tolist())
    values.update((predictions + settings.prediction_offset).tolist())

    if settings.ignore is not None:
        values -= set(settings.ignore)
    else:
        values.discard(WIDE_VOID)
        # Beside a higher value, 255 is a class.
        if max(values, default=0) <= VOID:
            values -= {VOID, VOID + settings.prediction_offset}
    highest = max(values | {0})
    return numbered(min(highest + 1, MOST_CLASSES))


def with_overrides(classes: Classes, settings: SemanticSettings) -> Classes:
    """Return the classes with the settings in place of what they say themselves."""
    if settings.reduce_zero_label and classes.without_background:
        classes = built_in(classes.without_background)
    if settings.ignore is not None:
        classes = replace(classes, ignore=settings.ignore)
    if settings.label_map is not None:
        classes = replace(classes, label_map=settings.label_map)
    if settings.mean_over:
        classes = replace(classes, mean_over=averaged_classes(settings, classes))
    return classes


def averaged_classes(settings: SemanticSettings, classes: Classes | None) -> tuple[int, ...]:
    """Give the classes that the setting `mean_over` names, or else those of the class set."""
    if not settings.mean_over:
        return classes.mean_over if classes else ()
    try:
        return class_indices(settings.mean_over, classes.names if classes else None)
    except ValueError as error:
        raise RefevalError(f"mean_over {error}") from None


# The numberings.


def choose_scheme(
    classes: Classes, settings: SemanticSettings, counted: Counted, label_file: object
) -> Scheme:
    """Give each side the numbering that was named or that its files show, if the set has any.

    The user's own way to renumber a side takes the place of all numberings.
    """
    pairs = counted.pairs
    named_for_labels = _named("label_numbering", settings, classes.numberings)
    named_for_predictions = _named("prediction_numbering", settings, of_predictions(classes))
    is_coloured = _are_coloured(classes, counted.predicted_forms)
    scheme = Scheme(classes, settings, has_coloured_predictions=is_coloured)
    if not classes.numberings:
        return scheme

    if not _renumbers_labels(classes, settings):
        evidence = _Evidence(pairs.truths, pairs, classes, settings)
        labels = named_for_labels or _by_files(classes, counted.true_forms, label_file)
        scheme = replace(scheme, labels=labels or evidence.best(classes.numberings))
    if not settings.renumbers_predictions:
        evidence = _Evidence(pairs.predictions, pairs, classes, settings, expects_void=False)
        predictions = named_for_predictions or _by_files(classes, counted.predicted_forms)
        scheme = replace(scheme, predictions=predictions or evidence.best(of_predictions(classes)))
    return scheme


def of_predictions(classes: Classes) -> tuple[Numbering, ...]:
    """List the numberings that predictions may have. The usual one is a model's own, from 0."""
    if not classes.numberings:
        return ()
    plain = [numbering for numbering in classes.numberings if numbering.is_plain]
    others = [numbering for numbering in classes.numberings if not numbering.is_plain]
    if not plain:
        plain = [Numbering("plain", tuple(range(len(classes.names))), void=())]
    return (*plain, *others)


def _renumbers_labels(classes: Classes, settings: SemanticSettings) -> bool:
    has_map = bool(classes.label_map) or settings.label_map is not None
    return has_map or settings.reduce_zero_label is not None


def _named(
    key: str, settings: SemanticSettings, numberings: Sequence[Numbering]
) -> Numbering | None:
    name = getattr(settings, key)
    if name is None:
        return None
    for numbering in numberings:
        if numbering.name.lower() == name.lower():
            return numbering
    remedy = "These classes have no numberings. Name a set that has with --classes."
    if numberings:
        remedy = suggest(name, [numbering.name for numbering in numberings])
    raise RefevalError(f"{key} cannot be {quote(name)}", remedy=remedy)


def _are_coloured(classes: Classes, forms: Sequence[Form | None]) -> bool:
    """Tell whether most of a side's files were read by the set's own colours."""
    by_colour = [form.is_by_colour for form in forms if form]
    return not classes.legend.is_a_guess and 2 * sum(by_colour) > len(by_colour)


def _by_files(
    classes: Classes, forms: Sequence[Form | None], label_file: object = None
) -> Numbering | None:
    """Find the numbering of files that are in the set's colours, or whose names give it."""
    if _are_coloured(classes, forms):
        return classes.numberings[0]
    if isinstance(label_file, str | Path):
        for numbering in classes.numberings:
            if numbering.suffix and Path(label_file).stem.endswith(numbering.suffix):
                return numbering
    return None


def images_with(chosen: Flags, samples: Indices, pixels: Indices) -> int:
    """Count the images in which the chosen pairs of values are more than stray pixels."""
    own = np.bincount(samples, pixels * chosen)
    needed = np.minimum(_FEWEST_PIXELS, _LEAST_SHARE_OF_IMAGE * np.bincount(samples, pixels))
    return int(np.count_nonzero((own > 0) & (own >= needed)))


class _Evidence:
    """What the values of one side say about its numbering."""

    def __init__(
        self,
        values: Indices,
        pairs: ValuePairs,
        classes: Classes,
        settings: SemanticSettings,
        *,
        expects_void: bool = True,
    ) -> None:
        # A void that the user has added says nothing, and neither does a missing prediction.
        counts = ~np.isin(values, [NO_PREDICTION, *{*(settings.ignore or ())} - {VOID}])
        self._values = values[counts]
        self._samples = pairs.samples[counts]
        self._pixels = pairs.pixels[counts]
        self._areas = np.bincount(self._samples, self._pixels)
        self._is_mark = np.isin(self._values, (VOID, *classes.ignore))
        self._expects_void = expects_void

    def best(self, numberings: Sequence[Numbering]) -> Numbering:
        """Keep the first numbering, unless the values speak against it and for another."""
        usual, *others = numberings
        is_odd = ~np.isin(self._values, usual.ids + usual.void)
        is_unread = is_odd & ~self._is_mark
        is_no_class = is_unread if self._expects_void else self._outside(usual.ids)
        for other in others:
            if self._images_with(self._outside(other.ids + other.void)):
                continue
            if self._is_common(is_unread):
                return other
            # Less will do for a numbering under which every value is a class, or plainly void.
            needs_void = self._images_with(self._outside(other.ids))
            if not needs_void and (self._is_common(is_odd) or self._images_with(is_no_class)):
                return other
        return usual

    def _outside(self, values: Sequence[int]) -> Flags:
        is_outside: Flags = ~np.isin(self._values, values) & ~self._is_mark
        return is_outside

    def _images_with(self, chosen: Flags) -> int:
        return images_with(chosen, self._samples, self._pixels)

    def _is_common(self, chosen: Flags) -> bool:
        images = self._images_with(chosen)
        return images > 0 and images / int(np.count_nonzero(self._areas)) >= _LEAST_SHARE_OF_IMAGES


def with_black_tiles_settled(counted: Counted, legend: Legend) -> Counted:
    """Read an RGB image that is all black as the index 0, if the others hold indices in RGB."""
    black = legend.index_of_colour.get(BLACK, 0)
    pairs = counted.pairs
    if not black:
        return counted

    def settled(values: Indices, forms: Sequence[Form | None]) -> Indices:
        is_black = np.bincount(pairs.samples, values != black, minlength=len(forms)) == 0
        is_coloured = np.array([form is Form.colours for form in forms])
        if Form.wide not in forms or (is_coloured & ~is_black).any():
            return values
        return np.where(is_coloured[pairs.samples], 0, values)

    truths = settled(pairs.truths, counted.true_forms)
    predictions = settled(pairs.predictions, counted.predicted_forms)
    return counted._replace(pairs=pairs._replace(truths=truths, predictions=predictions))


# What to tell the user.


def scheme_findings(scheme: Scheme) -> list[Finding]:
    """Say which numberings were inferred, and which settings do not do what they seem to."""
    classes = scheme.classes
    settings = scheme.settings
    findings = []
    if settings.label_numbering and not scheme.labels:
        findings.append(unused_setting("label_numbering", "the labels are renumbered otherwise"))
    if settings.prediction_numbering and not scheme.predictions:
        reason = "the predictions are renumbered otherwise"
        findings.append(unused_setting("prediction_numbering", reason))

    labels = scheme.labels
    is_evident = labels and labels.is_plain and labels is classes.numberings[0]
    if labels and not is_evident and not settings.label_numbering:
        findings.append(_numbering_note("label", labels))
    predictions = scheme.predictions
    if predictions and not predictions.is_plain and not settings.prediction_numbering:
        findings.append(_numbering_note("prediction", predictions))

    for value in settings.ignore or ():
        if labels and value in labels.void and 0 <= value < len(classes.names):
            message = (
                f"ignore holds {value}, which leaves out the class {classes.names[value]}: it "
                f"applies after the labels are renumbered, and their own {value} is void anyway."
            )
            findings.append(warning("numbering-mismatch", message, {"ignore": VOID}))
    return findings


def _numbering_note(side: str, numbering: Numbering) -> Finding:
    if numbering.has_gaps:
        values = f"{len(numbering.ids)} of the values up to {max(numbering.ids)} are classes"
    else:
        values = f"the classes are {as_ranges(numbering.ids)}"
    message = f"The {side}s were read as {side}_numbering={numbering.name}, where {values}."
    return note("label-ids", message)
