"""What is given as a mask and is something else: another encoding, candidates, or points."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from refeval.core.columns import Floats
from refeval.core.errors import RefevalError
from refeval.core.messages import Advice, Finding, count, quote, warning
from refeval.core.samples import Rows, Samples
from refeval.formats.masks import SCORE_KEYS, is_lossy_path, is_rle, is_run_text, scores_of_parts
from refeval.formats.table import find_column
from refeval.formats.values import structure_in
from refeval.tasks.protocol import mostly
from refeval.tasks.segmentation.overlaps import is_binary_grid
from refeval.tasks.segmentation.soft import HALF_OF_WHITE


class _UnreadForm(NamedTuple):
    """A form of masks that is known, and not read."""

    fits: Callable[[Any], bool]
    what: str
    remedy: str
    worth_trying: Sequence[Advice] = ()


_KAGGLE = _UnreadForm(
    is_run_text,
    "Kaggle's RLE, which says neither the image's size nor the order of its pixels",
    "Decode it, and save COCO's RLE or a PNG.",
)
_LOSSY = _UnreadForm(
    is_lossy_path,
    "a JPEG or WebP file, and those change a mask's values",
    "Save label maps as PNG. For masks, name the least value of the object with --set threshold=N.",
    [HALF_OF_WHITE],
)

# A longer list is a traced outline, and no model's points. Each pair of its edges costs a test.
_MOST_POINTS = 64
# Points on one line enclose no more than this share of their extent squared, from roundings.
_FLAT = 1e-9


def refuse_unread_forms(rows: Rows | None, *, has_threshold: bool) -> None:
    """Raise an error that names the cause if a column's masks are in a form that is not read."""
    if rows is None:
        return
    forms = [_KAGGLE] if has_threshold else [_KAGGLE, _LOSSY]
    for role in ("prediction", "truth"):
        for form in forms:
            if not mostly(rows, role, form.fits):
                continue
            column = rows.roles[role]
            row = next(row for row, cell in enumerate(column) if form.fits(cell))
            place = rows.locate(row)
            subject = "it" if place == column[row] else f"its {role}, {quote(column[row], 40)},"
            cause = f"{subject} is {form.what}"
            raise RefevalError(
                cause, where=place, remedy=form.remedy, worth_trying=form.worth_trying
            )


# Candidates.


def candidate_findings(samples: Samples, *, picks_best: bool) -> list[Finding]:
    """Warn of answers that are several masks with scores, of which perhaps only one is meant."""
    answers = list(map(structure_in, samples.predictions))
    what = "a list of masks with scores, which were united whatever their scores"
    remedy = "If they are parts of one answer, say so with --set candidates=union."

    has_scores = np.array([scores_of_parts(answer) is not None for answer in answers])
    if has_scores.any() and picks_best:
        return []
    if has_scores.any():
        return [samples.dropped(what, has_scores, remedy, {"candidates": "best"})]

    # Scores in a column of their own are not read.
    for key in SCORE_KEYS:
        column = find_column(samples.tags, f"{key}s") or find_column(samples.tags, key)
        if column is None:
            continue
        has_scores = np.array(list(map(_has_a_score_each, answers, column)))
        if has_scores.any():
            remedy += " Otherwise save only the best."
            return [samples.dropped(what, has_scores, remedy)]
    return []


def _has_a_score_each(answer: Any, cell: Any) -> bool:
    """Tell whether an answer is several RLEs, and a cell of its row lists as many values."""
    scores = structure_in(cell)
    if not isinstance(answer, list) or not isinstance(scores, list):
        return False
    return len(answer) == len(scores) > 1 and all(map(is_rle, answer))


# Points.


def point_findings(samples: Samples) -> list[Finding]:
    """Warn if most answers are lists of points that outline nothing."""
    answers = []
    for answer in map(structure_in, samples.predictions):
        if isinstance(answer, list | tuple | Mapping) and answer:
            answers.append(answer)
    suspects = sum(map(_is_no_outline, answers))
    if 2 * suspects <= len(answers):
        return []
    message = (
        f"In {suspects:,} of {count(len(answers), 'answer')} looked at, the polygon crosses "
        "itself or covers nothing, as an outline does not. They seem to be points on the object."
    )
    return [warning("not-an-outline", message, {"task": "point"})]


def _is_no_outline(answer: Any) -> bool:
    """Tell whether an answer is a short list of pairs that lie on a line, or whose path crosses."""
    if len(answer) > _MOST_POINTS or is_binary_grid(answer):
        return False
    try:
        points = np.array(answer, dtype=float)
    except (TypeError, ValueError, OverflowError):
        return False
    if points.shape != (len(answer), 2):
        return False

    with np.errstate(all="ignore"):  # A reply may hold any number.
        sides = _sides(points)
        extent = np.ptp(points, axis=0).max()
        covers_nothing = np.abs(sides).max() <= _FLAT * extent**2
        # Two edges cross if each has the other's ends on either side. To touch is not to cross.
        straddles = sides * np.roll(sides, -1, axis=1) < 0
    return bool(covers_nothing or (straddles & straddles.T).any())


def _sides(points: Floats) -> Floats:
    """Give for each edge and point their cross product, whose sign is the side that it lies on."""
    edges = (np.roll(points, -1, axis=0) - points)[:, None]
    offsets = points[None] - points[:, None]
    sides: Floats = edges[..., 0] * offsets[..., 1] - edges[..., 1] * offsets[..., 0]
    return sides
