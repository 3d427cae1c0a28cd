"""Findings that explain a surprising mIoU: lost void, absent classes, and the way of averaging."""

import shlex
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from refeval.core.columns import Flags, Indices
from refeval.core.errors import RefevalError
from refeval.core.messages import Advice, Finding, count, first_few, note, percent, warning
from refeval.core.samples import Samples
from refeval.datasets import voc
from refeval.datasets.classes import Classes, as_ranges
from refeval.formats.images import is_label_path
from refeval.formats.labels.folders import labels_under
from refeval.formats.labels.label import VOID
from refeval.stats.arrays import mean_of_defined
from refeval.tasks.segmentation.miou import PerClass, class_ious, pooled_miou
from refeval.tasks.segmentation.settings import Absent

# SBD's labels have no void, so a sound set may lack it in most. In train_aug, the 1,464 labels
# from VOC's train list are 14% of 10,582. Below this share, a converter has dropped it.
_LEAST_VOID_SHARE = 0.1

# Pooled and per-image mIoU nearly always differ a little. From five points on, quoting one for
# the other misleads.
_FAR_APART = 0.05
# How many of the lowest classes or images a message names.
_LOWEST_TO_NAME = 3
# IoUs that agree in so many decimals are a tie.
_TIE_DECIMALS = 9


# Labels that have lost their void.


class Rescored(NamedTuple):
    """What other labels for some of the samples would do to mIoU."""

    miou: float
    other_miou: float
    others_have_void: bool


Rescore = Callable[[Indices, list[str]], Rescored]
"""Scores a run again, given some of its rows and the path of another label for each."""


def void_findings(samples: Samples, has_void: Flags, rescore: Rescore) -> list[Finding]:
    """Warn of VOC labels that lack void, with the points at stake if intact ones are near."""
    if has_void.all():
        return []
    voidless = np.flatnonzero(~has_void)
    first = samples.truths[int(voidless[0])]
    if str(first).lower().endswith(".mat"):  # SBD's own files have none.
        return []

    folder = None
    at_stake = ""
    if is_label_path(first):
        folder = Path(first).parent
        at_stake = _points_at_stake(samples, voidless, folder, rescore)
    if has_void.mean() >= _LEAST_VOID_SHARE and not at_stake:
        return []
    message = (
        f"{len(voidless):,} of {count(len(samples), 'label')} have no void (255). "
        "If their classes are VOC's, they had it around every object, and losing it costs "
        f"3 to 5 points.{at_stake} {_void_remedy(folder, has_intact_labels=bool(at_stake))}"
    )
    return [warning("no-void", message)]


def _points_at_stake(samples: Samples, voidless: Indices, folder: Path, rescore: Rescore) -> str:
    """Say what mIoU is with the labels of the VOC root's other folder, if those have void."""
    for other_folder in voc.label_folders(folder.parent, augmented=False):
        if other_folder == folder:
            continue
        labels = labels_under(other_folder)
        rows = []
        paths = []
        for row in voidless.tolist():
            name = Path(str(samples.truths[row])).stem
            if name in labels:
                rows.append(row)
                paths.append(labels[name])
        if not rows:
            continue

        try:
            rescored = rescore(np.array(rows), paths)
        except RefevalError:  # Those labels are no better.
            continue
        if rescored.others_have_void:
            points = percent(abs(rescored.other_miou - rescored.miou))
            scores = f"mIoU is {percent(rescored.other_miou)}, not {percent(rescored.miou)}"
            return f" With the intact ones of {other_folder.name}, {scores}: {points} points."
    return ""


def _void_remedy(folder: Path | None, *, has_intact_labels: bool) -> str:
    if folder is None:
        return "Repair them with: refeval fix-labels VOC_DIR"
    if has_intact_labels and folder.name == voc.CLASS_LABELS:
        intact = folder.with_name(voc.AUGMENTED_LABELS)
        return f"Use --truth {shlex.quote(str(intact))}"
    if voc.is_voc_root(folder.parent):
        folder = folder.parent
    return f"Repair them with: refeval fix-labels {shlex.quote(str(folder))}"


# The classes.


def inferred_classes_note(classes: Classes) -> Finding:
    """Say which classes were assumed, and from what."""
    guess = f"{classes.name}, from the files' names"
    if classes.name.isdecimal():
        guess = f"0 to {len(classes.names) - 1}, from the values"
    ignored = ", ".join(map(str, classes.ignore)) or "nothing"
    message = f"The classes are taken to be {guess}, with {ignored} ignored. --classes names them."
    if len(classes.names) == 2:
        message += " For the IoU and Dice of the object alone, use --task mask."
    return note("classes-inferred", message)


def all_void_warning() -> Finding:
    """Make the warning for labels in which no pixel counts."""
    message = (
        "Every pixel of the labels is void, so there is nothing to score. A test split's labels "
        "are often blank: give those of val, or check --classes and ignore."
    )
    return warning("all-void", message)


def usual_mean_findings(classes: Classes, confusion: Indices) -> list[Finding]:
    """Tell of the classes that papers leave out of the mean, if that makes a difference."""
    if classes.mean_over or not classes.papers_mean_over:
        return []
    scored = np.flatnonzero(~np.isnan(class_ious(confusion))).tolist()
    left_out = [classes.names[index] for index in scored if index not in classes.papers_mean_over]
    if not left_out:
        return []
    message = f"The means are over all classes. Many papers leave out {first_few(left_out)}."
    return [note("usual-mean", message, {"mean_over": as_ranges(classes.papers_mean_over)})]


def absent_class_findings(
    confusion: Indices, classes: Classes, *, are_given: bool
) -> list[Finding]:
    """Tell of the classes that occur in no label."""
    in_labels = confusion.sum(axis=1) > 0
    if len(confusion) > 1 and in_labels[0] and not in_labels[1:].any():
        message = "The labels hold only 0 and void. 255 may mark the object."
        advice: Advice = {"task": "mask"}
        if are_given:
            advice = {"label_map": {str(VOID): 1}} if len(confusion) == 2 else {}
        return [warning("only-background", message, advice)]

    unlabelled = np.flatnonzero(~in_labels).tolist()
    absent = [index for index in unlabelled if index not in classes.ignore]
    if not absent:
        return []
    names = first_few(classes.names[index] for index in absent)
    message = f"{len(absent):,} of {len(confusion):,} classes occur in no label: {names}. "
    predicted = np.count_nonzero(confusion[:, absent].sum(axis=0))
    if predicted:
        message += f"Of those, {predicted:,} were predicted and score 0; any others"
    else:
        message += "They"
    return [note("classes-absent", f"{message} are left out of the means.")]


# The way of averaging.


def averaging_findings(
    samples: Samples, per_class: PerClass, confusion: Indices, classes: Classes, absent: Absent
) -> list[Finding]:
    """Explain why pooled and per-image mIoU are far apart, if they are."""
    image_scores = per_class.image_scores(absent)
    pooled = pooled_miou(confusion, classes.mean_over)
    per_image = float(mean_of_defined(image_scores))
    are_far_apart = abs(pooled - per_image) >= _FAR_APART  # Not so if either is NaN.
    if not are_far_apart:
        return []

    message = f"Pooled mIoU is {percent(pooled)} and mIoU_image {percent(per_image)}. "
    if absent == "one":
        message += "With absent=one, each class that an image lacks scores 1."
        return [note("averaging-differs", message)]
    is_named = np.zeros(len(samples), dtype=bool)
    if pooled < per_image:
        message += _why_pooled_is_lower(per_class, confusion, classes)
    else:
        lowest = np.sort(image_scores[~np.isnan(image_scores)])[:_LOWEST_TO_NAME]
        is_named = image_scores <= lowest[-1]
        message += (
            "Per image, a small object or a few stray pixels of a class weigh as much as a large "
            f"object. The lowest images are {samples.name_some(is_named)}."
        )
    smoothed = float(mean_of_defined(per_class.image_scores("one")))
    message += (
        " A per-image script that adds 1e-6 above and below (absent=one) "
        f"would print {percent(smoothed)}."
    )
    return [note("averaging-differs", message, about=samples.numbers[is_named])]


def _why_pooled_is_lower(per_class: PerClass, confusion: Indices, classes: Classes) -> str:
    ious = class_ious(confusion)
    images = np.bincount(per_class.classes, minlength=len(ious))
    low = np.flatnonzero(ious < pooled_miou(confusion, classes.mean_over)).tolist()
    low = [index for index in low if index in (classes.mean_over or low)]
    low.sort(key=lambda index: (round(float(ious[index]), _TIE_DECIMALS), images[index]))
    lowest = []
    for index in low[:_LOWEST_TO_NAME]:
        score = f"{percent(ious[index])} in {count(images[index], 'image')}"
        lowest.append(f"{classes.names[index]} ({score})")
    return (
        "Pooled, a class weighs the same however few images have it, "
        f"and {len(low)} score low: {', '.join(lowest)}."
    )
