"""The usual ways to number classes, as rival readings of a run's counted values."""

from collections.abc import Callable, Iterator
from itertools import product
from typing import NamedTuple

import numpy as np

from refeval.core.columns import Indices
from refeval.core.errors import RefevalError
from refeval.core.messages import Advice, Finding, first_few, warning
from refeval.datasets.classes import built_in
from refeval.formats.labels.label import VOID, swap_red_and_blue
from refeval.tasks.segmentation.confusion import Cells
from refeval.tasks.segmentation.scheme import Scheme, of_predictions

# The sets whose ids have gaps, each with the highest label values that suggest it.
_SETS_WITH_GAPS = {"cityscapes": range(20, 35), "coco-stuff": range(92, 185)}
# Among more values, the labels of a run may lack some, and that would pass for a gap.
_MOST_VALUES = 32


class Reread(NamedTuple):
    """A run's values, read under other settings."""

    scheme: Scheme
    cells: Cells


Rereader = Callable[[Advice], Reread]
"""Reads the counted values with some more settings, or raises a RefevalError."""


class Suggestion(NamedTuple):
    """The warning that a run may be numbered otherwise, and its cells if it is."""

    finding: Finding
    cells: Cells


def conventions(scheme: Scheme, confusion: Indices, reread: Rereader) -> Iterator[Suggestion]:
    """Read the run by each convention that its values allow."""
    rivals = [*_other_numberings(scheme), *_without_zero(scheme, confusion), *_other_sets(scheme)]
    for finding in rivals:
        try:
            other_scheme, cells = reread(finding.options)
        except RefevalError:
            continue
        if _is_plausible(finding, other_scheme, cells.confusion()):
            yield Suggestion(finding, cells)


def evident_conventions(scheme: Scheme, cells: Cells, reread: Rereader) -> Iterator[Suggestion]:
    """Read the run by each convention that its values call for, and that may move few classes."""
    for finding in (*_without_gaps(scheme, cells), *_as_bgr(scheme)):
        try:
            yield Suggestion(finding, reread(finding.options).cells)
        except RefevalError:
            continue


def _is_plausible(finding: Finding, scheme: Scheme, confusion: Indices) -> bool:
    if not confusion.any():
        return False
    if "classes" in finding.options:
        # Read alike, both sides only lose classes, and that may raise any model's mean.
        return scheme.labels != scheme.predictions
    if "label_numbering" in finding.options:
        # If this leaves the first class to the labels alone, the predictions count from 1.
        return bool(confusion[:, 0].any() or not confusion[0].any())
    return True


def _other_numberings(scheme: Scheme) -> Iterator[Finding]:
    """Offer the class set's other numberings, for either side and for both."""
    for_labels = scheme.classes.numberings if scheme.labels else [None]
    for_predictions = of_predictions(scheme.classes) if scheme.predictions else [None]
    for labels, predictions in product(for_labels, for_predictions):
        sides = {"label": (scheme.labels, labels), "prediction": (scheme.predictions, predictions)}
        changes = {}
        for side, (old, new) in sides.items():
            if old and new and old != new:
                changes[side] = (old, new)
        has_gaps = any(old.has_gaps or new.has_gaps for old, new in changes.values())
        # For predictions that were read plainly, a shift says the same in known words.
        is_a_shift = "label" not in changes and all(old.is_plain for old, _ in changes.values())
        if is_a_shift and not has_gaps:
            continue

        accounts = []
        for side, (old, new) in changes.items():
            accounts.append(f"The {side}s were read as {old.name}, and seem to be {new.name}.")
        options = {f"{side}_numbering": new.name for side, (_, new) in changes.items()}
        yield warning(
            "numbering-mismatch" if has_gaps else "off-by-one", " ".join(accounts), options
        )


def _without_zero(scheme: Scheme, confusion: Indices) -> Iterator[Finding]:
    """Offer labels whose 0 is void, or a background that the model does not have."""
    settings = scheme.settings
    is_renumbered = scheme.classes.label_map or settings.reduce_zero_label is not None
    if scheme.labels or is_renumbered or len(confusion) <= 2 or not confusion[0].any():
        return
    # Predictions that have the background, only as their last class or as void, are no such case.
    if 2 * confusion[0, -2:].max() > confusion[0].sum():
        return
    message = (
        "The predictions seem to be off by one class: they have none for the labels' 0, "
        "which is then void, and count the others from 0."
    )
    yield warning("off-by-one", message, {"reduce_zero_label": True})


def _other_sets(scheme: Scheme) -> Iterator[Finding]:
    """Offer a known set for numbered classes, where each side may have another of its ids."""
    if not scheme.classes.name.isdecimal() or scheme.classes.as_written:
        return
    highest = len(scheme.classes.names) - 1
    for name, highest_values in _SETS_WITH_GAPS.items():
        if highest in highest_values:
            kinds = " and ".join(each.name for each in built_in(name).numberings[:2])
            message = f"The two sides seem to have different ids of {name}, such as {kinds}."
            yield warning("numbering-mismatch", message, {"classes": name})


def _without_gaps(scheme: Scheme, cells: Cells) -> Iterator[Finding]:
    """Offer labels with gaps, such as 0, 1, 2 and 4, whose predictions count them in order."""
    settings = scheme.settings
    if scheme.labels or scheme.classes.label_map or settings.reduce_zero_label:
        return
    true = np.unique(cells.truths).tolist()
    predicted = cells.ever_predicted
    has_gaps = true[-1] - true[0] >= len(true)
    if len(predicted) == len(true) + 1 and cells.has_void.any():
        true.append(VOID)  # White is then the last of the classes.
    if not has_gaps or len(true) > _MOST_VALUES or predicted != list(range(len(true))):
        return
    message = (
        f"The labels hold {first_few(map(str, true), 8)}, and the predictions seem to count those "
        "from 0."
    )
    label_map = {str(value): index for index, value in enumerate(true) if value != index}
    yield warning("numbering-mismatch", message, {"label_map": label_map})


def _as_bgr(scheme: Scheme) -> Iterator[Finding]:
    """Offer predictions in colour whose red and blue were swapped, which made other classes."""
    if not scheme.has_coloured_predictions or scheme.settings.renumbers_predictions:
        return
    value_of = scheme.classes.legend.index_of_colour
    prediction_map = {}
    for colour, value in value_of.items():
        if value > scheme.classes.legend.highest:
            continue
        meant = value_of.get(swap_red_and_blue(colour), value)
        indices, is_void = scheme.predicted_classes(np.array([meant]))
        prediction_map[str(value)] = VOID if is_void[0] else int(indices[0])
    message = "The predictions seem to have red and blue swapped, as OpenCV saves an RGB array."
    yield warning("numbering-mismatch", message, {"prediction_map": prediction_map})
