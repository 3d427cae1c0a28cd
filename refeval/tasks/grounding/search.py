"""Search a piece of text for its answer, or for all its boxes or points, in every syntax."""

import re
from collections.abc import Sequence

from refeval.tasks.grounding import box_syntaxes as boxes
from refeval.tasks.grounding import point_syntaxes as points
from refeval.tasks.grounding.syntaxes import (
    FOUR_IN_BRACKETS,
    NAMED_BOXES,
    NUMBER,
    Answer,
    Finder,
    Syntax,
    compiled,
)

Tiers = Sequence[Sequence[Finder]]
"""The first tier with an answer decides. Within it, the finder whose answer starts first does."""

_SURE_BOXES = [
    boxes.cogvlm,
    boxes.in_brackets,
    boxes.adjacent_corners,
    boxes.named,
    boxes.paligemma,
    boxes.florence,
    boxes.rex_omni,
    boxes.minigpt,
    boxes.kosmos,
]
_TAGGED_POINTS = [points.molmo, points.molmo2, points.rex_omni, points.in_tags]
_LIKELY_BOXES = [boxes.corners_in_prose, boxes.with_score]

_FOR_ONE_ANSWER: Tiers = [
    _SURE_BOXES,
    [*_TAGGED_POINTS, points.after_key],
    _LIKELY_BOXES,
    [boxes.bare],
    [points.closing],
]
_FOR_BOXES: Tiers = [_SURE_BOXES, _LIKELY_BOXES, [boxes.one_a_line], [boxes.bare]]
# Where the truth is a mask, two pairs are two points.
_FOR_POINTS: Tiers = [_TAGGED_POINTS, [points.pairs, points.named]]

# Any usual coordinate, for the short cut. A whole number may use both counts, so there it can be
# longer than elsewhere.
_USUAL_DIGITS = 9
_USUAL_DECIMALS = 20
_USUAL_NUMBER = rf"([0-9]{{1,{_USUAL_DIGITS}}}+\.?+[0-9]{{0,{_USUAL_DECIMALS}}}+)"
# A short cut for nearly all replies: a plain JSON array with no tag or other number before it.
# What it misses is read the long way.
_USUAL_BOX = re.compile(
    r'(?:[^0-9<]*+(?<=bbox_)(2d)": |[^0-9<\[(]*+)\[' + ", ?".join([_USUAL_NUMBER] * 4) + r"\]"
)
_COORDINATE_DIGIT = re.compile(r"\d(?!d)")  # Any digit but that of `2d`.
_LIST_OPENING = re.compile(r"\[\s*+[\[({]")
# For the short cut: looking a member up in its enum is slow.
_ARRAY = int(Syntax.array)
_BBOX_2D = int(Syntax.bbox_2d)


def find_answer(text: str) -> Answer | None:
    """Return a text's closing click, or else its first box, or else its point, or None."""
    if _may_click(text):
        if points.ends_inside_action(text):
            return None
        click = points.last_click(text)
        if click:
            return click

    match = _USUAL_BOX.match(text)
    if match:
        has_key, a, b, c, d = match.groups()
        syntax = _BBOX_2D if has_key else _ARRAY
        return syntax, float(a), float(b), float(c), float(d)

    # With no number before it, a box in brackets cannot lose to another syntax.
    match = FOUR_IN_BRACKETS.search(text)
    if match and not _COORDINATE_DIGIT.search(text, 0, match.start()):
        return boxes.box_in_context(match)
    if not _COORDINATE_DIGIT.search(text):
        return None

    text = _without_wrappers(text)
    finder = _deciding_finder(text, _FOR_ONE_ANSWER)
    if finder is None:
        return None
    _, answer = next(finder(text))
    if finder is boxes.adjacent_corners and answer[0] == Syntax.array:
        return _point_beyond(answer, text) or answer
    return answer


def _point_beyond(box: Answer, text: str) -> Answer | None:
    """Find a lone last point outside a box of two pairs, which then were only earlier points."""
    found = list(points.pairs(text))
    if len(found) < 3 or len(found) % 2 == 0:
        return None
    (previous_start, _), (start, point) = found[-2:]
    if not any(map(str.isalpha, text[previous_start:start])):  # It only goes on with a list.
        return None
    _, x, y, _, _ = point
    _, x1, y1, x2, y2 = box
    is_inside = min(x1, x2) <= x <= max(x1, x2) and min(y1, y2) <= y <= max(y1, y2)
    return None if is_inside else point


def find_boxes(text: str) -> list[Answer]:
    """List all the boxes in a text."""
    return _find_all(text, _FOR_BOXES)


def find_points(text: str) -> list[Answer]:
    """List all the points in a text, or its closing click. Failing those, its boxes will do."""
    if _may_click(text):
        if points.ends_inside_action(text):
            return []
        click = points.last_click(text)
        if click:
            return [click]
    if "box" in text:
        tagged_boxes = [box for box in find_boxes(text) if box[0] != Syntax.array]
        if tagged_boxes and "point" not in text:
            return tagged_boxes
    return _find_all(text, _FOR_POINTS) or find_boxes(text)


def _may_click(text: str) -> bool:
    """Rule out an action by plain tests, which are far faster than its pattern."""
    if "lick" in text or "LICK" in text or "tap" in text or "Tap" in text or "TAP" in text:
        return True
    return "start_box" in text or "coordinate" in text


def _find_all(text: str, tiers: Tiers) -> list[Answer]:
    """List a text's answers in the syntax of its first. Prose that leads to a list is left out."""
    if not _COORDINATE_DIGIT.search(text):
        return []
    text = _without_wrappers(text)
    finder = _deciding_finder(text, tiers)
    if finder is None:
        return []
    found = list(finder(text))

    opening = _LIST_OPENING.search(text)
    answers = [answer for start, answer in found if opening and start >= opening.start()]
    if not answers:
        # Prose may say the same thing twice. In a list, a repeat is a second answer.
        answers = list(dict.fromkeys(answer for _, answer in found))

    # A tag before a list holds for all its boxes.
    syntax = answers[0][0]
    if syntax == Syntax.array or syntax in NAMED_BOXES:
        return answers
    return [(syntax, *answer[1:]) if answer[0] == Syntax.array else answer for answer in answers]


def _deciding_finder(text: str, tiers: Tiers) -> Finder | None:
    for tier in tiers:
        starts = {}
        for finder in tier:
            first = next(finder(text), None)
            if first:
                starts[finder] = first[0]
        if starts:
            return min(starts, key=starts.__getitem__)
    return None


def _without_wrappers(text: str) -> str:
    """Bare the numbers in `np.float32(64.0)`, `64px` and `**64**`, and blank escaped breaks."""
    text = compiled(rf"(?:np\.[a-z]{{3,5}}\d\d|tensor)\({NUMBER}\)").sub(r"\1", text)
    return compiled(r"(?<=\d) ?px|\*\*|\\[nt]").sub(" ", text)
