"""Why a semantic score is not what was expected."""

from collections.abc import Iterator

import numpy as np

from refeval.core.column import Floats, Indices
from refeval.core.finding import Finding, note, warning
from refeval.core.phrases import count, first_few, percent
from refeval.core.sample import Samples
from refeval.datasets.classes import Classes
from refeval.metrics.ratios import mean_of_defined, ratio
from refeval.tasks.segmentation.overlaps import inversion_findings
from refeval.tasks.semantic.settings import SemanticSettings
from refeval.tasks.semantic.tallies import PerClass

_FAR_APART = 0.05


def class_ious(confusion: Indices) -> Floats:
    shared = np.diag(confusion)
    return ratio(shared, confusion.sum(axis=1) + confusion[:, : len(shared)].sum(axis=0) - shared)


def pooled(confusion: Indices) -> float:
    return float(mean_of_defined(class_ious(confusion)))


def classes_inferred(classes: Classes, *, by_names: bool) -> Finding:
    what = f"{classes.name}, from the files' names" if by_names else f"0 to {len(classes.names) - 1}, from the values"
    ignored = ", ".join(map(str, classes.ignore)) or "nothing"
    message = f"The classes are taken to be {what}, with {ignored} ignored. --classes names them."
    return note("classes-inferred", message)


def wrong_numbering(confusion: Indices, settings: SemanticSettings) -> list[Finding]:
    now, size = pooled(confusion), len(confusion)
    if confusion[:, size].any() and not confusion[:, 1:size].any() and confusion[:, 0].any() and size == 2:
        message = "The predictions hold only 0 and void. If 255 marks the object, use --task mask."
        return [warning("only-background", message)]
    if size == 2:
        return inversion_findings("mIoU", now, pooled(confusion[:, [1, 0, 2]]))
    for step in (-1, 1):
        shifted = np.zeros_like(confusion)
        targets = np.arange(size) + step
        inside = (targets >= 0) & (targets < size)
        shifted[:, targets[inside]] = confusion[:, :size][:, inside]
        shifted[:, size] = confusion.sum(axis=1) - shifted.sum(axis=1)
        if (then := pooled(shifted)) >= max(now + 0.1, 2 * now):
            message = (
                f"The predictions seem to be off by one class: mIoU is {percent(now)}, and with "
                f"--set prediction_offset={settings.prediction_offset + step} it would be {percent(then)}."
            )
            return [warning("off-by-one", message)]
    return []


def absent_classes(confusion: Indices, classes: Classes) -> Iterator[Finding]:
    in_labels = confusion.sum(axis=1) > 0
    if in_labels.any() and not in_labels[1:].any() and len(confusion) > 1:
        message = "The labels hold only 0 and void. If 255 marks the object, score them with --task mask."
        yield warning("only-background", message)
        return
    never = [index for index in np.flatnonzero(~in_labels).tolist() if index not in classes.ignore]
    if never:
        predicted = int((confusion[:, never].sum(axis=0) > 0).sum())
        message = f"{len(never):,} of {len(confusion):,} classes occur in no label: "
        message += f"{first_few(classes.names[index] for index in never)}. "
        message += f"Of those, {predicted:,} were predicted and score 0; any others" if predicted else "They"
        yield note("classes-absent", f"{message} are left out of the means.")


def averaging(
    samples: Samples, per_class: PerClass, confusion: Indices, classes: Classes, settings: SemanticSettings
) -> Iterator[Finding]:
    scores = per_class.image_scores(settings.absent)
    together, apart = pooled(confusion), float(mean_of_defined(scores))
    if not abs(together - apart) >= _FAR_APART:
        return
    if together < apart:
        ious = class_ious(confusion)
        low = np.flatnonzero(ious < together)
        images = np.bincount(per_class.classes, minlength=len(ious))
        worst = sorted(low.tolist(), key=lambda index: (round(float(ious[index]), 9), images[index], index))[:3]
        listed = ", ".join(f"{classes.names[i]} ({percent(ious[i])} in {count(images[i], 'image')})" for i in worst)
        cause = f"Pooled, a class weighs the same however few images have it, and {len(low)} score low: {listed}."
    else:
        limit = np.sort(scores[~np.isnan(scores)])[:3][-1]
        cause = (
            "Per image, a small object or a few stray pixels of a class weigh as much as a large object. "
            f"The lowest images are {samples.name_some(scores <= limit)}."
        )
    if settings.absent == "one":
        cause = "With absent=one, each class that an image lacks scores 1."
    else:
        smoothed = percent(float(mean_of_defined(per_class.image_scores("one"))))
        cause += f" A per-image script that adds 1e-6 above and below (absent=one) would print {smoothed}."
    yield note("averaging-differs", f"Pooled mIoU is {percent(together)} and mIoU_image {percent(apart)}. {cause}")
