"""The finding that VOC's labels have lost their void, and what that costs."""

import shlex
from collections.abc import Callable
from pathlib import Path

import numpy as np

from refeval.core.column import Flags, Indices
from refeval.core.errors import RefevalError
from refeval.core.finding import Finding, warning
from refeval.core.phrases import count, percent
from refeval.core.sample import Samples
from refeval.datasets import voc
from refeval.formats.labels.folders import labels_under
from refeval.formats.vocabulary import is_label_path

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
        return [warning("no-void", f"{message} Use --truth {shlex.quote(str(folder.with_name(voc.AUGMENTED_LABELS)))}")]
    place = "VOC_DIR" if folder is None else folder.parent if voc.is_voc_root(folder.parent) else folder
    return [warning("no-void", f"{message} Repair them with: refeval fix-labels {shlex.quote(str(place))}")]


def _at_stake(samples: Samples, voidless: Indices, folder: Path, rescore: Rescore) -> str:
    for other in (each for each in voc.label_folders(folder.parent, augmented=False) if each != folder):
        labels = labels_under(other)
        paths = {row: path for row in voidless.tolist() if (path := labels.get(Path(str(samples.truths[row])).stem))}
        try:
            now, intact, has_void = rescore(np.array(list(paths)), list(paths.values())) if paths else (0, 0, False)
        except RefevalError:  # Those labels are no better.
            continue
        if has_void:
            scores = f"mIoU is {percent(intact)}, not {percent(now)}"
            return f" With the intact ones of {other.name}, {scores}: {percent(abs(intact - now))} points."
    return ""
