"""The usual ways to number classes, as rival readings of a run's counted values."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from refeval.core.columns import Indices
from refeval.core.errors import RefevalError
from refeval.core.messages import Advice, Finding, warning
from refeval.datasets.classes import Numbering, built_in
from refeval.tasks.segmentation.confusion import Cells
from refeval.tasks.segmentation.miou import pooled_miou
from refeval.tasks.segmentation.scheme import Scheme, of_predictions

# The sets whose ids have gaps, each with the highest label values that suggest it.
_SETS_WITH_GAPS = {"cityscapes": range(20, 35), "coco-stuff": range(92, 185)}


class Reread(NamedTuple):
    """A run's values, read under other settings."""

    scheme: Scheme
    cells: Cells


Rereader = Callable[[Advice], Reread]
"""Reads the counted values with some more settings, or raises a RefevalError."""


class Convention(NamedTuple):
    """The warning that a run may follow a convention, and its mIoU if it does."""

    finding: Finding
    miou: float


def conventions(scheme: Scheme, confusion: Indices, reread: Rereader) -> Iterator[Convention]:
    """Score the run under each convention that its values allow."""
    rivals = [*_other_numberings(scheme), *_without_zero(scheme, confusion), *_other_sets(scheme)]
    for finding in rivals:
        try:
            other_scheme, cells = reread(finding.options)
        except RefevalError:
            continue
        other = cells.confusion()
        if _is_plausible(finding, other_scheme, other):
            yield Convention(finding, pooled_miou(other))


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
    """Offer the class set's other numberings, for either side."""
    for other in scheme.classes.numberings:
        if scheme.labels and other != scheme.labels:
            yield _numbering_finding("label", scheme.labels, other)
    for other in of_predictions(scheme.classes):
        # From the plain numbering, a shift of the predictions says the same in known words.
        is_a_shift = scheme.predictions and scheme.predictions.is_plain and not other.has_gaps
        if scheme.predictions and other != scheme.predictions and not is_a_shift:
            yield _numbering_finding("prediction", scheme.predictions, other)


def _numbering_finding(side: str, numbering: Numbering, other: Numbering) -> Finding:
    code = "numbering-mismatch" if numbering.has_gaps or other.has_gaps else "off-by-one"
    message = f"The {side}s were read as {numbering.name}, and seem to be {other.name}."
    return warning(code, message, {f"{side}_numbering": other.name})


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
