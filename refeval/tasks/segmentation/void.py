"""The finding that VOC's labels have lost their void, and what that costs."""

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
"""For some rows and other labels: mIoU as it is, mIoU with those labels, and whether they have void."""


def void_findings(samples: Samples, has_void: Flags, rescore: Rescore) -> list[Finding]:
    if has_void.mean() >= _LEAST_SHARE:
        return []
    first = samples.truths[0]
    folder = Path(first).parent if is_label_path(first) else None
    message = (
        f"{int((~has_void).sum()):,} of {count(len(samples), 'label')} have no void (255). VOC's own have it around "
        "every object, and a converter that drops it costs 3 to 5 points."
    )
    if folder:
        message += _at_stake(samples, folder, rescore)
    place = "VOC_DIR" if folder is None else folder.parent if voc.is_voc_root(folder.parent) else folder
    return [warning("no-void", f"{message} Repair them with: refeval fix-labels {place}")]


def _at_stake(samples: Samples, folder: Path, rescore: Rescore) -> str:
    for other in (each for each in voc.label_folders(folder.parent, augmented=False) if each != folder):
        labels = labels_under(other)
        paths = [labels.get(Path(str(path)).stem) for path in samples.truths]
        rows = np.flatnonzero([path is not None for path in paths])
        try:
            now, intact, has_void = rescore(rows, [path for path in paths if path]) if len(rows) else (0, 0, False)
        except RefevalError:  # Those labels are no better.
            continue
        if has_void:
            scope = "" if len(rows) == len(samples) else f" on the {count(len(rows), 'sample')} that it has"
            return (
                f" With the intact labels of {other.name}, mIoU{scope} is {percent(intact)}, not {percent(now)}: "
                f"{percent(abs(intact - now))} points."
            )
    return ""
