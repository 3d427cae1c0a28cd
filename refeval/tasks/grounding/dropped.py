"""What a reply or a truth holds besides its box: an angle, a page, or further boxes."""

import re
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from refeval.core.columns import Flags
from refeval.core.messages import Finding, count, note
from refeval.core.samples import Locate, Samples, input_dropped
from refeval.formats.replies import after_thinking, answer_block
from refeval.formats.values import as_names, as_numbers
from refeval.formats.vocabulary import plain_name, side_named
from refeval.tasks.grounding.search import find_boxes

# GeoChat's `|<90>`, or a key such as `"angle": 30`, with any value but 0.
_ANGLE = re.compile(r"""(?i)(?:\| ?<|\b(?:angle|rotation|theta)["']? ?[:=] ?)-?0*+\.?0*+[1-9]""")
_PAGE = re.compile(
    r"""(?i)\b(?:page|frame)(?:_(?:id|idx|index|no|num|number))?["']? ?[:=] ?["']?\d"""
)
_WORDS_FOR_ANGLES = {"angle", "rotation", "theta"}
_WORDS_FOR_PAGES = {"page", "frame"}
_ONLY_BOXES = "refeval scores upright boxes on one image, so score these rows with another tool."


def angles_and_pages(samples: Samples) -> list[Finding]:
    """Warn of the angles and pages in the replies, and in the columns beside them."""
    answers = [_answer_part(reply) for reply in samples.predictions]
    has_angle = _have(_ANGLE, answers)
    has_page = _have(_PAGE, answers)
    for name, column in samples.tags.items():
        words = set(plain_name(name).split("_"))
        if side_named(name) and words & _WORDS_FOR_ANGLES:
            angles = as_numbers(column)
            has_angle |= np.isfinite(angles) & (angles != 0)
        elif side_named(name) == "prediction" and words & _WORDS_FOR_PAGES:
            has_page |= np.array([page is not None for page in as_names(column)])

    findings = []
    for what, rows in (("an angle", has_angle), ("a page or a frame", has_page)):
        if rows.any():
            what = f"{what} in the answer, which is not scored"
            findings.append(samples.dropped(what, rows, _ONLY_BOXES))
    return findings


def further_boxes(samples: Samples) -> list[Finding]:
    """Note the replies with several boxes. That the first counts is the benchmarks' own rule."""
    answers = map(_answer_part, samples.predictions)
    has_several = np.array([len(set(find_boxes(answer))) > 1 for answer in answers])
    if not has_several.any():
        return []
    message = (
        f"Of {count(len(samples), 'reply', 'replies')} looked at, {int(has_several.sum()):,} "
        f"hold several boxes: {samples.name_some(has_several)}. "
        "Only the top-scored or else the first is the answer."
    )
    return [note("input-dropped", message, about=samples.numbers[has_several])]


def dropped_from_truths(texts: dict[int, str], size: int, locate: Locate) -> list[Finding]:
    """Warn of the angles and further boxes in those truths, by row, that are no plain lists."""

    def rows_where(test: Callable[[str], object]) -> Flags:
        rows = np.zeros(size, dtype=bool)
        rows[[row for row, text in texts.items() if test(text)]] = True
        return rows

    findings = []
    has_angle = rows_where(_ANGLE.search)
    if has_angle.any():
        what = "an angle in the truth, which is not scored"
        findings.append(input_dropped(what, has_angle, locate, _ONLY_BOXES))
    has_several = rows_where(lambda text: len(set(find_boxes(text))) > 1)
    if has_several.any():
        what = "a second true box, which is not scored"
        remedy = "The box task takes one true box for each row, and the multibox task any number."
        findings.append(input_dropped(what, has_several, locate, remedy, {"task": "multibox"}))
    return findings


def _answer_part(reply: Any) -> str:
    text = str(reply)
    return answer_block(text) or after_thinking(text)


def _have(pattern: re.Pattern[str], texts: Iterable[str]) -> Flags:
    return np.array([bool(pattern.search(text)) for text in texts])
