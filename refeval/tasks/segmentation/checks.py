"""Why a semantic score is not what was expected."""

import shlex
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from refeval.core.columns import Flags, Floats, Indices
from refeval.core.errors import RefevalError
from refeval.core.messages import Finding, count, first_few, note, percent, warning
from refeval.core.samples import Samples
from refeval.datasets import voc
from refeval.datasets.classes import Classes
from refeval.formats.images import is_label_path
from refeval.formats.labels.folders import labels_under
from refeval.stats.arrays import mean_of_defined, ratio
from refeval.tasks.segmentation.confusion import SemanticSettings
from refeval.tasks.segmentation.miou import PerClass
from refeval.tasks.segmentation.overlaps import inversion_findings

# SBD's labels have no void, so a set may lack it in many. VOC's own have it in nearly all.
_LEAST_SHARE = 0.1

Rescore = Callable[[Indices, list[str]], tuple[float, float, bool]]
"""Given other labels for some rows: mIoU as it is, mIoU with those labels, and whether they have void."""


def void_findings(samples: Samples, has_void: Flags, rescore: Rescore) -> list[Finding]:
    if has_void.all():
        return []
    first = samples.truths[int(has_void.argmin())]
    if str(first)[-4:].lower() == ".mat":  # SBD's own files have none.
        return []
    folder = Path(first).parent if is_label_path(first) else None
    at_stake = _at_stake(samples, np.flatnonzero(~has_void), folder, rescore) if folder else ""
    if has_void.mean() >= _LEAST_SHARE and not at_stake:
        return []
    message = (
        f"{int((~has_void).sum()):,} of {count(len(samples), 'label')} have no void (255). VOC's own have it around "
        f"every object, and a converter that drops it everywhere costs 3 to 5 points.{at_stake}"
    )
    if at_stake and folder and folder.name == voc.CLASS_LABELS:
        return [
            warning(
                "no-void",
                f"{message} Use --truth {shlex.quote(str(folder.with_name(voc.AUGMENTED_LABELS)))}",
            )
        ]
    place = (
        "VOC_DIR" if folder is None else folder.parent if voc.is_voc_root(folder.parent) else folder
    )
    return [
        warning(
            "no-void", f"{message} Repair them with: refeval fix-labels {shlex.quote(str(place))}"
        )
    ]


def _at_stake(samples: Samples, voidless: Indices, folder: Path, rescore: Rescore) -> str:
    for other in (
        each for each in voc.label_folders(folder.parent, augmented=False) if each != folder
    ):
        labels = labels_under(other)
        paths = {
            row: path
            for row in voidless.tolist()
            if (path := labels.get(Path(str(samples.truths[row])).stem))
        }
        try:
            now, intact, has_void = (
                rescore(np.array(list(paths)), list(paths.values())) if paths else (0, 0, False)
            )
        except RefevalError:  # Those labels are no better.
            continue
        if has_void:
            scores = f"mIoU is {percent(intact)}, not {percent(now)}"
            return f" With the intact ones of {other.name}, {scores}: {percent(abs(intact - now))} points."
    return ""


_FAR_APART = 0.05


def class_ious(confusion: Indices) -> Floats:
    shared = np.diag(confusion)
    return ratio(shared, confusion.sum(axis=1) + confusion[:, : len(shared)].sum(axis=0) - shared)


def pooled(confusion: Indices) -> float:
    return float(mean_of_defined(class_ious(confusion)))


def classes_inferred(classes: Classes, *, by_names: bool) -> Finding:
    what = (
        f"{classes.name}, from the files' names"
        if by_names
        else f"0 to {len(classes.names) - 1}, from the values"
    )
    ignored = ", ".join(map(str, classes.ignore)) or "nothing"
    message = f"The classes are taken to be {what}, with {ignored} ignored. --classes names them."
    return note("classes-inferred", message)


def wrong_numbering(confusion: Indices, settings: SemanticSettings) -> list[Finding]:
    now, size = pooled(confusion), len(confusion)
    if (
        confusion[:, size].any()
        and not confusion[:, 1:size].any()
        and confusion[:, 0].any()
        and size == 2
    ):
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
        message = (
            "The labels hold only 0 and void. If 255 marks the object, score them with --task mask."
        )
        yield warning("only-background", message)
        return
    never = [index for index in np.flatnonzero(~in_labels).tolist() if index not in classes.ignore]
    if never:
        predicted = int((confusion[:, never].sum(axis=0) > 0).sum())
        message = f"{len(never):,} of {len(confusion):,} classes occur in no label: "
        message += f"{first_few(classes.names[index] for index in never)}. "
        message += (
            f"Of those, {predicted:,} were predicted and score 0; any others"
            if predicted
            else "They"
        )
        yield note("classes-absent", f"{message} are left out of the means.")


def averaging(
    samples: Samples,
    per_class: PerClass,
    confusion: Indices,
    classes: Classes,
    settings: SemanticSettings,
) -> Iterator[Finding]:
    scores = per_class.image_scores(settings.absent)
    together, apart = pooled(confusion), float(mean_of_defined(scores))
    if not abs(together - apart) >= _FAR_APART:
        return
    if together < apart:
        ious = class_ious(confusion)
        low = np.flatnonzero(ious < together)
        images = np.bincount(per_class.classes, minlength=len(ious))
        worst = sorted(
            low.tolist(), key=lambda index: (round(float(ious[index]), 9), images[index], index)
        )[:3]
        listed = ", ".join(
            f"{classes.names[i]} ({percent(ious[i])} in {count(images[i], 'image')})" for i in worst
        )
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
    yield note(
        "averaging-differs",
        f"Pooled mIoU is {percent(together)} and mIoU_image {percent(apart)}. {cause}",
    )
