"""A finder for each way in which a point or a click is written."""

import re
from collections.abc import Iterator

from refeval.tasks.grounding.syntaxes import (
    CLOSE,
    COMMA,
    FOUR_IN_BRACKETS,
    NUMBER,
    OPEN,
    PAD,
    PAIR,
    STANDS_ALONE,
    Answer,
    Found,
    Syntax,
    compiled,
    rex_omni_groups,
    without_image_sizes,
)

# How far apart, in characters, two things may be and still belong together.
_MAX_MOLMO_GAP = 200  # Between `<point ` and `x=`: an `alt` that repeats the phrase.
_MAX_ACTION_GAP = 40  # Between `click(` and its first number: `start_box='<|box_start|>(`.
# The characters at the end of a reply that may hold an unfinished action or point.
_CUT_OFF_CONTEXT = 120

_VALUE = rf"""["']?+ ?[:=]{PAD}"""
_POINT_KEY = r"""(?:points?(?:_2d|_1)?|coordinate)(?:["'>]\s*+[:=]?|\s*+[:=])\s*+(?:\[\s*+)?"""
# Some models leave out the second name, as in `{"x": 946, 112}` or `{"x": [946, 112]}`.
_NAMED_POINT = (
    rf"""{STANDS_ALONE}x{_VALUE}\[?+{NUMBER}{COMMA}(?:y{_VALUE}|(?=[\d.]{{1,40}}+\]?+\s*+\}}))"""
    rf"{NUMBER}"
)
_NAMED_Y_FIRST = rf"""[({{]\s*+["']?y{_VALUE}{NUMBER}{COMMA}x{_VALUE}{NUMBER}"""
_ARGUMENTS = rf"(?:[^\d)\n]|(?<=_)2){{0,{_MAX_ACTION_GAP}}}?(?<![\d.])"
# "the tap(64,48),(320,240)" is a phrase and its box, from which Qwen2-VL's tags were stripped.
_NOT_A_CORNER = rf"(?!{OPEN}[\d\s.,]{{1,{_MAX_ACTION_GAP}}}+{CLOSE}(?:,| to)? ?{OPEN})"
_CALL = rf"(?:(?i:click|\btap){_NOT_A_CORNER}\(|\bstart_box){_ARGUMENTS}"
_TOOL_CALL = rf"""["']coordinate["']\s*+:\s*+{OPEN}{PAD}"""
_SECOND_CORNER = rf"(?:\),?+ ?+\(|{COMMA}){NUMBER}{COMMA}{NUMBER}"
_TARGET = rf"{NUMBER}{COMMA}(y{_VALUE})?+{NUMBER}(?:{_SECOND_CORNER})?+"
# Outside a call the word may be a noun, so it makes a click only of a lone pair.
_WORD = rf"((?i:click|\btap)(?: at| on)?:? ?\[?{_NOT_A_CORNER}{OPEN})"


def _action_opening(text: str) -> str:
    """Give the pattern of what precedes an action's first number."""
    if "arguments" in text or "action" in text:
        return f"(?:{_CALL}|{_TOOL_CALL}|{_WORD})"
    return f"(?:{_CALL}|{_WORD})"


def last_click(text: str) -> Answer | None:
    """Find the last action in a text: `click(10, 20)`, `start_box='(10,20)'` or a tool call."""
    # A bracket or a quote must close the numbers, or the reply may have been cut off in one.
    pattern = compiled(rf"""{_action_opening(text)}{_TARGET}(?=\s*+[\])'",<])""")
    matches = list(pattern.finditer(text))
    if not matches:
        return None
    is_word, x, has_names, y, far_x, far_y = matches[-1].groups()
    if is_word and (far_x or FOUR_IN_BRACKETS.search(text, matches[-1].end())):
        return None  # The reply closes with a box.
    if has_names:
        return _point(Syntax.named_point, x, y)
    return Syntax.click, float(x), float(y), float(far_x or x), float(far_y or y)


def ends_inside_action(text: str) -> bool:
    """Tell whether a text breaks off in an action's numbers. Any point before it is a draft."""
    pattern = compiled(rf"{_action_opening(text)}\d[\d\s.,y=]*+\Z")
    return bool(pattern.search(text[-_CUT_OFF_CONTEXT:]))


def _point(syntax: Syntax, x: str | int, y: str | int) -> Answer:
    return syntax, float(x), float(y), float(x), float(y)


def _points(text: str, pattern: str, syntax: Syntax) -> Iterator[Found]:
    """Find the points of a pattern that captures their x and y."""
    for match in compiled(pattern).finditer(text):
        yield match.start(), _point(syntax, match[1], match[2])


def _without_unfinished_number(text: str) -> str:
    """Drop a last number inside an open bracket or tag, since it may have lost digits."""
    if compiled(r"(?:[({]|<point)[^(){}<>]*+(?<=[\d.])\Z").search(text[-_CUT_OFF_CONTEXT:]):
        return text.rstrip("0123456789.")
    return text


def _molmo_tags(text: str) -> Iterator[re.Match[str]]:
    """Find the openings of Molmo's tags, each with all its attributes."""
    return compiled(r"<points?\s[^<>]*+").finditer(_without_unfinished_number(text))


def molmo(text: str) -> Iterator[Found]:
    """Find `<point x="10" y="20">` and `<points x1="10" y1="20" x2="30" y2="40">`."""
    pattern = compiled(rf"(?<=\s)x\d{{0,4}}+={PAD}{NUMBER}{PAD}y\d{{0,4}}+={PAD}{NUMBER}")
    for tag in _molmo_tags(text):
        attributes = tag[0].partition(" ")[2]
        matches = list(pattern.finditer(f" {attributes}"))
        if matches and matches[0].start() - 1 <= _MAX_MOLMO_GAP:
            for match in matches:
                yield tag.start(), _point(Syntax.molmo, match[1], match[2])


def molmo2(text: str) -> Iterator[Found]:
    """Find `<points coords="1 1 900 400 2 911 800">`: an image's number, then number, x and y."""
    for tag in _molmo_tags(text):
        coords = compiled(r"""coords=\\?["']([\d\s.,;:]*+)\\?["']""").search(tag[0])
        for image in re.split("[\t,;:]", coords[1]) if coords else ():
            numbers = compiled(NUMBER).findall(image)
            triples = numbers[len(numbers) % 3 :]
            for x, y in zip(triples[1::3], triples[2::3], strict=True):
                yield tag.start(), _point(Syntax.molmo2, x, y)


def rex_omni(text: str) -> Iterator[Found]:
    """Find `<|box_start|><10><20>,<30><40><|box_end|>`."""
    for start, numbers in rex_omni_groups(text):
        if len(numbers) == 2:
            yield start, _point(Syntax.rex_omni_point, *numbers)


def after_key(text: str) -> Iterator[Found]:
    """Find `"point_2d": [10, 20]`."""
    return _points(text, _POINT_KEY + PAIR, Syntax.point)


def in_tags(text: str) -> Iterator[Found]:
    """Find `<point>10 20</point>`."""
    return _points(text, rf"<point>\s*+{NUMBER}{COMMA}{NUMBER}\s*+</point>", Syntax.point)


def named(text: str) -> Iterator[Found]:
    """Find `x=10, y=20` or `(y=20, x=10)`."""
    text = _without_unfinished_number(text)
    yield from _points(text, _NAMED_POINT, Syntax.named_point)
    for match in compiled(_NAMED_Y_FIRST).finditer(text):
        yield match.start(), _point(Syntax.named_point, match[2], match[1])


def pairs(text: str) -> Iterator[Found]:
    """Find `(10, 20)`, in any kind of brackets."""
    return _points(without_image_sizes(text), PAIR, Syntax.point)


def closing(text: str) -> Iterator[Found]:
    """Find the point at which prose arrives, which is its last. Of a list, it is the first."""
    found = list(named(text))
    # Thinking is full of pairs, and one before an unfinished pair may be a box's first corner.
    is_unfinished = compiled(rf"{OPEN}[\d\s.,]*+\Z").search(text[-_MAX_ACTION_GAP:])
    if "think>" not in text and not is_unfinished:
        found += pairs(text)
    if found:
        is_list = compiled(r"[\])}]\s*+,\s*+[\[({]").search(text)
        yield min(found) if is_list else max(found)
