"""Findings for label maps whose predictions number the classes, or use void, unlike the labels."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from refeval.core.columns import Flags, Floats, Hashes, Indices
from refeval.core.messages import Advice, Finding, count, percent, warning
from refeval.formats.labels.label import VOID
from refeval.stats.arrays import ratio
from refeval.tasks.segmentation.confusion import Cells
from refeval.tasks.segmentation.conventions import (
    Rereader,
    Suggestion,
    conventions,
    evident_conventions,
)
from refeval.tasks.segmentation.counting import NO_PREDICTION
from refeval.tasks.segmentation.miou import pooled_miou
from refeval.tasks.segmentation.overlaps import inversion_findings
from refeval.tasks.segmentation.scheme import Scheme

# Shifted predictions must gain this much mIoU, since a score near 0 can double by chance.
_LEAST_SHIFT_GAIN = 0.1
# They must also multiply it by this, since a weak model may just confuse neighbouring classes.
_LEAST_SHIFT_FACTOR = 2

# Any other renumbering must gain this much. Two swapped classes of VOC's 21 cost about 7 points.
_LEAST_RENUMBERING_GAIN = 0.02
# It also mends the model's own mistakes in rare classes. So a shift or a convention needs only this
# share of its gain, if it leaves nothing to renumber.
_SHARE_OF_FITTED_GAIN = 0.5
# A shift may drop a class that a convention scores, so it must lead by this much.
_LEAD_OF_A_SHIFT = 0.05
# A convention need only gain this much if the values call for it, or if it multiplies mIoU so.
_LEAST_EVIDENT_GAIN = 0.05
_EVIDENT_FACTOR = 4
# A renumbering is chosen to fit, so it must rest on several classes. Each is found under another
# number, and this many times as well as either of the two classes is under its own.
_FEWEST_RENUMBERED = 2
_LEAST_RENUMBERED_FACTOR = 3
# Over many images, a low IoU shows that. In a few, a model may well take each cow for a horse.
_MANY_IMAGES = 10
_LEAST_IOU_IN_MANY = 0.05
_LEAST_IOU_IN_FEW = 0.5
# Among many classes a few are found by luck, and the assignment drags dozens along with them. So
# this share of the classes that move together must be found.
_LEAST_OF_CYCLE = 1 / 3
# A weak model stays below that factor. So its renumbering is chosen without each of these parts of
# the images in turn, and must gain on the parts left out by so many standard deviations.
_PARTS = 10
_BEYOND_LUCK = 3

Renumbering = dict[int, int]
"""For each predicted class that moves, the class that it stands for."""


class _Void(NamedTuple):
    """A void value of the predictions that seems to be a class."""

    value: int
    meant: int
    """The class that it covers."""
    stand_in: int
    """A class that is never predicted, as which it is counted until it is renumbered."""

    @property
    def account(self) -> str:
        return f"Their {self.value} counts as void, and seems to be class {self.meant}."


def numbering_findings(
    cells: Cells, images: Indices, hashes: Hashes, scheme: Scheme, reread: Rereader
) -> list[Finding]:
    """Warn if the run would score far higher with its values read as other classes.

    `images` counts, for each class, the labels that have it. `hashes` are those of the labels.
    """
    confusion = cells.confusion()
    findings = _white_object_findings(confusion, scheme) or _inverted_findings(confusion, scheme)
    if findings:
        return findings

    for reading in evident_conventions(scheme, cells, reread):
        if _miou(reading) >= pooled_miou(confusion) + _LEAST_EVIDENT_GAIN:
            return [reading.finding]

    void = _void_that_is_a_class(cells, confusion, images)
    if void:
        predictions = np.where(_is_predicted_void(cells), void.stand_in, cells.predictions)
        findings = _findings(replace(cells, predictions=predictions), void, images, hashes, scheme)
        if findings:
            return findings
    return _findings(cells, None, images, hashes, scheme, conventions(scheme, confusion, reread))


def _findings(
    cells: Cells,
    void: _Void | None,
    images: Indices,
    hashes: Hashes,
    scheme: Scheme,
    rivals: Iterable[Suggestion] = (),
) -> list[Finding]:
    """Warn of a convention, or else of a shift, or else of any other renumbering.

    The last two must lead the void to its class.
    """
    confusion = cells.confusion()
    miou = pooled_miou(confusion)
    renumbering = {}
    if len(confusion) > 2:
        renumbering = _best_renumbering(cells, confusion, images, hashes)
    renumbered_miou = pooled_miou(_renumbered(confusion, renumbering))

    for_a_shift = max(miou + _LEAST_SHIFT_GAIN, miou * _LEAST_SHIFT_FACTOR)
    for_a_convention = min(for_a_shift, max(miou + _LEAST_EVIDENT_GAIN, miou * _EVIDENT_FACTOR))
    if renumbered_miou >= miou + _LEAST_RENUMBERING_GAIN:
        for_a_shift = for_a_convention = miou + _SHARE_OF_FITTED_GAIN * (renumbered_miou - miou)
    elif for_a_shift > 1:  # No reading could double the score.
        return _renumbering_findings(confusion, {}, void, scheme)
    else:
        renumbering = {}

    def best(readings: Iterable[Suggestion], needed: float) -> Suggestion | None:
        """Find the best that does as well as the renumbering, or leaves nothing to renumber."""
        for reading in sorted(readings, key=_miou, reverse=True):
            if _miou(reading) < needed:
                return None
            is_as_good = _miou(reading) >= renumbered_miou - _LEAST_RENUMBERING_GAIN
            if is_as_good or not _needs_renumbering(reading.cells, hashes):
                return reading
        return None

    convention = best(rivals, for_a_convention)
    shift = best(_shifts(cells, void, renumbering, scheme), for_a_shift)
    if convention and not (shift and _miou(shift) > _miou(convention) + _LEAD_OF_A_SHIFT):
        return [convention.finding]
    if shift:
        return [shift.finding]
    return _renumbering_findings(confusion, renumbering, void, scheme)


def _miou(reading: Suggestion) -> float:
    return pooled_miou(reading.cells.confusion())


def _needs_renumbering(cells: Cells, hashes: Hashes) -> bool:
    confusion = cells.confusion()
    renumbering = _best_renumbering(cells, confusion, cells.images(), hashes)
    gain = pooled_miou(_renumbered(confusion, renumbering)) - pooled_miou(confusion)
    return gain >= _LEAST_RENUMBERING_GAIN


def _white_object_findings(confusion: Indices, scheme: Scheme) -> list[Finding]:
    """Warn of predictions of only 0 and void, where the labels have no more than two classes."""
    class_count = len(confusion)
    are_given = bool(scheme.settings.classes)
    has_two = class_count == 2 or (not are_given and confusion.any(axis=1).sum() == 2)
    if not has_two or np.flatnonzero(confusion.any(axis=0)).tolist() != [0, class_count]:
        return []
    message = "The predictions hold only 0 and void. 255 may mark the object."
    advice = _as_advice({VOID: 1}, scheme) if are_given else {"task": "mask"}
    return [warning("only-background", message, advice)]


def _inverted_findings(confusion: Indices, scheme: Scheme) -> list[Finding]:
    if len(confusion) != 2:
        return []
    as_background, as_object, as_void = confusion.T
    swapped = np.column_stack([as_object, as_background, as_void])
    advice = _as_advice({0: 1, 1: 0}, scheme)
    return inversion_findings("mIoU", pooled_miou(confusion), pooled_miou(swapped), advice)


def _renumbering_findings(
    confusion: Indices, renumbering: Renumbering, void: _Void | None, scheme: Scheme
) -> list[Finding]:
    """Warn of the values in the files that a renumbering moves, if there are any."""
    moves = {old: new for old, new in renumbering.items() if confusion[:, old].any()}
    if void:
        moves[void.value] = moves.pop(void.stand_in, void.stand_in)
    if not moves or (void and moves[void.value] != void.meant):
        return []
    classes = count(len(moves), "class", "classes")
    message = f"The predictions seem to number {classes} otherwise than the labels do."
    if void:
        message += f" {void.account}"
    return [warning("numbering-mismatch", message, _as_advice(moves, scheme))]


def _as_advice(moves: Renumbering, scheme: Scheme) -> Advice:
    """Spell the moves of the files' values as a setting."""
    if scheme.settings.renumbers_predictions:
        return {}  # The user has begun to renumber, and two steps would be hard to follow.
    if scheme.predictions and not scheme.predictions.is_plain:  # A map replaces the numbering.
        ids = enumerate(scheme.predictions.ids)
        moves = {value: moves.get(index, index) for index, value in ids}
        moves |= dict.fromkeys(scheme.predictions.void, VOID)
    return {"prediction_map": {str(value): index for value, index in moves.items()}}


def _has_numbering(scheme: Scheme) -> bool:
    return bool(scheme.predictions and not scheme.predictions.is_plain)


def _ious(confusion: Indices) -> Floats:
    """Give the IoU of each true class with each predicted one."""
    shared = confusion[:, :-1]
    unions = confusion.sum(axis=1, keepdims=True) + shared.sum(axis=0) - shared
    return ratio(shared, unions, 0.0)


def _least_ious(images: Indices) -> Floats:
    """Give for each class the IoU from which it counts as found."""
    return np.where(images >= _MANY_IMAGES, _LEAST_IOU_IN_MANY, _LEAST_IOU_IN_FEW)


# Void in the predictions.


def _is_predicted_void(cells: Cells) -> Flags:
    is_void: Flags = cells.predictions == len(cells.classes.names)
    is_answered: Flags = cells.values != NO_PREDICTION
    return is_void & is_answered


def _void_that_is_a_class(cells: Cells, confusion: Indices, images: Indices) -> _Void | None:
    """Find a class that the predictions' void covers, if they also leave some number unused.

    A model that only abstains finds each class better under some number than under void.
    """
    is_void = _is_predicted_void(cells)
    is_lacking = ~confusion[:, :-1].any(axis=0)
    values = np.unique(cells.values[is_void]).tolist()
    # An ignored number among the classes moves with them, and needs no advice of its own.
    if len(values) != 1 or 0 <= values[0] <= len(confusion) or not is_lacking.any():
        return None

    true = confusion.sum(axis=1)
    shared = np.bincount(cells.truths[is_void], cells.pixels[is_void], minlength=len(true))
    ious = ratio(shared, true + shared.sum() - shared, 0.0)
    meant = int(ious.argmax())
    if ious[meant] < max(_least_ious(images)[meant], _ious(confusion)[meant].max()):
        return None
    stand_in = int(np.where(is_lacking, ious, -1).argmax())
    return _Void(values[0], meant, stand_in)


def swapped_sides_findings(cells: Cells) -> list[Finding]:
    """Warn if most predictions have void and no label has, as when the two are swapped."""
    answered = np.unique(cells.samples[cells.values != NO_PREDICTION])
    with_void = np.unique(cells.samples[_is_predicted_void(cells)])
    if cells.has_void.any() or 2 * len(with_void) <= len(answered):
        return []
    # IoU is the same either way round, but for the void, which is then left out.
    confusion = cells.confusion()
    confusion[:, -1] = 0
    miou = pooled_miou(confusion, cells.classes.mean_over)
    message = (
        f"{len(with_void):,} of {count(len(answered), 'prediction')} have void, which counts as "
        f"wrong, and no label has any. If the two are swapped, mIoU is {percent(miou)}: "
        "give the model's files first, and the labels after --truth."
    )
    return [warning("sides-swapped", message)]


# A shift of all classes.


def _shifts(
    cells: Cells, void: _Void | None, renumbering: Renumbering, scheme: Scheme
) -> Iterator[Suggestion]:
    """Read the predictions with one added to them, and with one taken off.

    A void that is a class takes the one that the shift has vacated, as 0 - 1 is 255 in a byte.
    """
    class_count = len(cells.classes.names)
    if class_count <= 2:
        return
    last = class_count - 1
    for step, pushed_out, vacated in ((-1, 0, last), (1, last, 0)):
        wraps = renumbering.get(pushed_out) == vacated and pushed_out in cells.predictions
        if (void and void.meant != vacated) or (wraps and vacated in cells.truths and not void):
            continue
        # What is shifted out of the classes is a prediction of no class.
        targets = np.append(np.arange(class_count) + step, class_count)
        targets[pushed_out] = class_count
        if void:
            targets[void.stand_in] = void.meant
        shifted = replace(cells, predictions=targets[cells.predictions])
        yield Suggestion(_shift_warning(step, void, scheme), shifted)


def _shift_warning(step: int, void: _Void | None, scheme: Scheme) -> Finding:
    message = "The predictions seem to be off by one class."
    if _has_numbering(scheme):
        return warning("off-by-one", message)
    offset = scheme.settings.prediction_offset + step
    advice = {"prediction_offset": offset}
    if void:
        message += f" {void.account}"
        # The map is applied before the offset.
        advice |= _as_advice({void.value: void.meant - offset}, scheme)
    return warning("off-by-one", message, advice)


# Any other order of the classes.


def _best_renumbering(
    cells: Cells, confusion: Indices, images: Indices, hashes: Hashes
) -> Renumbering:
    """Find the renumbering that is evident, and add one that is faint but holds on other images."""
    evident = _evident_renumbering(confusion, images)
    faint = _faint_renumbering(confusion, images)
    if faint.keys() <= evident.keys() or not _holds_on_other_images(cells, images, hashes):
        return evident
    return dict(sorted((evident | faint).items()))


def _evident_renumbering(confusion: Indices, images: Indices) -> Renumbering:
    """Keep the cycles of the best assignment in which a class is found well that is now missed."""
    ious = _ious(confusion)
    own = np.maximum(np.diag(ious)[:, None], np.diag(ious))
    is_found = (ious >= _least_ious(images)[:, None]) & (ious > _LEAST_RENUMBERED_FACTOR * own)
    # Rare classes are evidence only if most of the classes are misplaced.
    are_most_misplaced = 2 * is_found.any(axis=1).sum() > np.count_nonzero(images)
    is_telling = is_found & ((images >= _MANY_IMAGES)[:, None] | are_most_misplaced)
    if is_telling.any(axis=1).sum() < _FEWEST_RENUMBERED:
        return {}

    renumbering: Renumbering = {}
    for cycle in _cycles(ious):
        true, predicted = list(cycle.values()), list(cycle)
        share = is_found[true, predicted].sum() / max(np.count_nonzero(images[true]), 1)
        if is_telling[true, predicted].any() and (are_most_misplaced or share >= _LEAST_OF_CYCLE):
            renumbering |= cycle
    return dict(sorted(renumbering.items()))


def _faint_renumbering(confusion: Indices, images: Indices) -> Renumbering:
    """Keep the cycles of the best assignment in which most classes are found better than now.

    Where a model takes both cats and dogs for dogs, a swap helps only one of the two.
    """
    ious = _ious(confusion)
    is_better = (ious >= _LEAST_IOU_IN_MANY) & (ious > np.diag(ious)[:, None])
    is_better &= (images >= _MANY_IMAGES)[:, None]
    if is_better.any(axis=1).sum() < _FEWEST_RENUMBERED:
        return {}

    renumbering: Renumbering = {}
    for cycle in _cycles(ious):
        if 2 * is_better[list(cycle.values()), list(cycle)].sum() > len(cycle):
            renumbering |= cycle
    return renumbering


def _holds_on_other_images(cells: Cells, images: Indices, hashes: Hashes) -> bool:
    """Tell whether renumberings gain more than luck would on images that they were not fit to."""
    parts = (hashes % _PARTS)[cells.samples]
    gains = np.zeros(cells.size)
    for part in range(_PARTS):
        is_left_out = parts == part
        others = replace(cells, pixels=np.where(is_left_out, 0, cells.pixels))
        renumbering = _faint_renumbering(others.confusion(), images)
        targets = np.arange(len(images) + 1)
        targets[list(renumbering)] = list(renumbering.values())

        was_right = cells.predictions == cells.truths
        is_right = targets[cells.predictions] == cells.truths
        changes = cells.pixels * is_left_out * (is_right.astype(int) - was_right)
        gains += np.bincount(cells.samples, changes, minlength=cells.size)
    return bool(gains.sum() > _BEYOND_LUCK * np.linalg.norm(gains))


def _cycles(ious: Floats) -> Iterator[Renumbering]:
    """Map predicted classes one to one to the true ones that they overlap best, cycle by cycle."""
    from scipy.optimize import linear_sum_assignment

    # On a tie, a class keeps its number.
    true, predicted = linear_sum_assignment(ious + 1e-9 * np.eye(len(ious)), maximize=True)
    moves = dict(zip(predicted.tolist(), true.tolist(), strict=True))
    while moves:
        index = next(iter(moves))
        cycle = {}
        while index in moves:
            cycle[index] = moves.pop(index)
            index = cycle[index]
        if len(cycle) > 1:
            yield cycle


def _renumbered(confusion: Indices, renumbering: Renumbering) -> Indices:
    renumbered = confusion.copy()
    renumbered[:, list(renumbering.values())] = confusion[:, list(renumbering)]
    return renumbered
