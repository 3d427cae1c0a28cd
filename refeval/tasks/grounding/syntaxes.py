"""Find the first box, or else the first point, in a piece of text, and name its syntax.

To add a syntax, give it a `Syntax`, write a finder, and list the finder in `_TIERS`, at the end.
Every pattern must be bounded or possessive, so that the time is linear in the length of the text.
"""

import math
import re
from collections.abc import Callable
from enum import IntEnum
from functools import cache


class Syntax(IntEnum):
    """How an answer was written, or why there is none. Reasons precede boxes, and boxes points."""

    # No answer.
    refused = 0
    cut_off = 1
    unreadable = 2
    # Four numbers whose space and order the syntax leaves open.
    array = 3
    bbox_2d = 4
    # Named coordinates, returned as corners.
    named = 5
    # Syntaxes that belong to a model.
    qwen_vl = 6
    qwen2_vl = 7
    internvl = 8
    glm = 9
    deepseek = 10
    gemini = 11
    minigpt = 12
    # Tokens of a grid, returned as corners in 0-1: they can mean nothing else.
    paligemma = 13
    florence = 14
    kosmos = 15
    # Points, returned as boxes without area.
    point = 16
    named_point = 17
    molmo = 18


Answer = tuple[int, float, float, float, float]
"""A `Syntax` and four numbers. A plain tuple, since there is one for each row of a file."""
_Found = tuple[int, Answer]
"""Where an answer starts in the text, and the answer."""

FIRST_READ = Syntax.array
FIRST_POINT = Syntax.point
GRIDS = (Syntax.paligemma, Syntax.florence, Syntax.kosmos)
WITH_NAMED_AXES = (Syntax.named, Syntax.named_point, Syntax.molmo, *GRIDS)
# For the short cut: looking a member up in its enum is slow.
_ARRAY = int(Syntax.array)
_BBOX_2D = int(Syntax.bbox_2d)

_SYNTAX_OF_TAG = {
    "<|box_start|>": Syntax.qwen2_vl,
    "<|begin_of_box|>": Syntax.glm,
    "<|det|>": Syntax.deepseek,
    "<box>": Syntax.internvl,
}
# The cells along each side of a model's grid.
_PALIGEMMA_CELLS = 1024
_FLORENCE_CELLS = 1000
_KOSMOS_CELLS = 32

_CORNER_NAMES = [
    ("x1", "y1", "x2", "y2"),
    ("x0", "y0", "x1", "y1"),
    ("xmin", "ymin", "xmax", "ymax"),
    ("left", "top", "right", "bottom"),
    ("topleftx", "toplefty", "bottomrightx", "bottomrighty"),
]
# A point and a size, with the share of the box that lies before the point.
_SIZE_NAMES = {
    ("x", "y", "width", "height"): 0,
    ("x", "y", "w", "h"): 0,
    ("left", "top", "width", "height"): 0,
    ("left", "top", "w", "h"): 0,
    ("cx", "cy", "width", "height"): 0.5,
    ("cx", "cy", "w", "h"): 0.5,
    ("xcenter", "ycenter", "width", "height"): 0.5,
    ("xcenter", "ycenter", "w", "h"): 0.5,
}
COORDINATE_NAMES: set[str] = set().union(*_CORNER_NAMES, *_SIZE_NAMES)

# How far apart, in characters, two things may be and still belong together. Each is a judgement:
# more reads wordier replies, and also joins more things that have nothing to do with each other.
_BOX_CONTEXT = 48  # From the start of a key, a tag or a list of names to its box.
_POINT_KEY_CONTEXT = 30  # From the start of `points` to its first pair, with JSON's indentation.
_BRACKET_CONTEXT = 3  # From an open bracket to its first number, with a space or a quote between.
_MAX_NAMES_GAP = 16  # Between `[x, y, w, h]` and its numbers: " format is: ".
_MAX_CORNER_GAP = 80  # Between two corners in prose: a clause.
_MAX_COORDINATE_GAP = 40  # Between `x1=64` and `y1=48`: a remark in brackets.
_MAX_SIZE_GAP = 12  # Between `size` and `(640, 480)`: " in pixels: ".
_MAX_MOLMO_GAP = 200  # Between `<point ` and `x=`: an `alt` that repeats the phrase.
_MAX_POINT_LEAD = 24  # Before a pair that is the whole answer: a verb or a call, not a sentence.

# Longer runs of digits are not coordinates. These hold any 64-bit integer, and any float that a
# script prints in the ordinary way.
_MAX_DIGITS = 20
_MAX_DECIMALS = 40
_MAX_EXPONENT_DIGITS = 3
# Any usual coordinate, for the short cut. A whole number may use both counts, so there it can be
# longer than `_MAX_DIGITS`.
_USUAL_DIGITS = 9
_USUAL_DECIMALS = 20
# The length of `x_center`, the longest name of a coordinate but for the like of `top-left x`.
_MAX_NAME_LENGTH = 8

# The parts of patterns. `_NUMBER` captures, and `_DIGITS` does not.
_DIGIT_RUN = rf"\d{{1,{_MAX_DIGITS}}}+"
_FRACTION = rf"\.\d{{1,{_MAX_DECIMALS}}}+"
_EXPONENT = rf"[eE][-+]?\d{{1,{_MAX_EXPONENT_DIGITS}}}"
_DIGITS = rf"[-+]?+(?:{_DIGIT_RUN}(?:\.\d{{0,{_MAX_DECIMALS}}}+)?+|{_FRACTION})(?:{_EXPONENT})?+"
_NUMBER = f"({_DIGITS})"
_PAD = r"""[\s"']*+"""
_COMMA = rf"""(?=[\s"',，;、]){_PAD}[,，;、]?+{_PAD}"""  # Or a mere space.
_OPEN = r"[\[(（【]"
_CLOSE = r"[\])）】]"
_PAIR = f"{_OPEN}{_PAD}{_NUMBER}{_COMMA}{_NUMBER}{_PAD}{_CLOSE}"
_FOUR_NUMBERS = _COMMA.join([_NUMBER] * 4)
# Digits in names (`x1`, `bbox_2d`) and the tails of longer numbers are not coordinates.
_STANDS_ALONE = r"(?<![A-Za-z_\d.])"
_PROSE = rf"(?:\D|(?<=[xy_])[12]){{0,{_MAX_CORNER_GAP}}}?"
_POINT_KEY = r"""points?(?:_2d|_1)?["'>]?+\s*+[:=]?\s*+(?:\[\s*+)?"""

# Whole patterns that several finders use, or that are too long to read in place.
_IMAGE_SIZE = rf"(?i:size|resolution|dimensions)\D{{0,{_MAX_SIZE_GAP}}}?{_PAIR}"
_FOUR_CORNERS = _PROSE.join([_PAIR] * 4)
_LONG_NAME = r"(?i:(?:top|bottom)[-_ ](?:left|right)[_ ][xy])"
_NAME = rf"{_LONG_NAME}|[A-Za-z][A-Za-z_]{{0,{_MAX_NAME_LENGTH - 1}}}+\d?+"
_NAMED_NUMBER = rf"""{_STANDS_ALONE}({_NAME})["']?+ ?[:=：>]{_PAD}{_NUMBER}"""
_NAME_WITHOUT_UNDERSCORE = rf"([a-z]{{1,{_MAX_NAME_LENGTH - 1}}}\d?)"
_FOUR_NAMES = ", ?".join([_NAME_WITHOUT_UNDERSCORE] * 4)
_NAMES_BEFORE_BOX = rf"[\[(]{_FOUR_NAMES}[\])][^\d.]{{0,{_MAX_NAMES_GAP}}}\Z"

FOUR_IN_BRACKETS = re.compile(f"{_OPEN}{_PAD}{_FOUR_NUMBERS}{_PAD},?{_PAD}{_CLOSE}")
_COORDINATE_DIGIT = re.compile(r"\d(?!d)")  # Any digit but that of `2d`.
# A short cut for nearly all replies: a plain JSON array with no tag or other number before it.
# What it misses is read the long way.
_USUAL_NUMBER = rf"([0-9]{{1,{_USUAL_DIGITS}}}+\.?+[0-9]{{0,{_USUAL_DECIMALS}}}+)"
_USUAL_BOX = re.compile(
    r'(?:[^0-9<]*+(?<=bbox_)(2d)": |[^0-9<\[(]*+)\[' + ", ?".join([_USUAL_NUMBER] * 4) + r"\]"
)
# The rarer patterns are compiled on first use, which saves each run some milliseconds.
_compiled: Callable[[str], re.Pattern[str]] = cache(re.compile)


def find_answer(text: str) -> Answer | None:
    """Return the first box in a text, or else the first point, or None."""
    match = _USUAL_BOX.match(text)
    if match:
        has_key, a, b, c, d = match.groups()
        syntax = _BBOX_2D if has_key else _ARRAY
        return syntax, float(a), float(b), float(c), float(d)

    # With no number before it, a box in brackets cannot lose to another syntax.
    match = FOUR_IN_BRACKETS.search(text)
    if match and not _COORDINATE_DIGIT.search(text, 0, match.start()):
        return _box_in_context(match)
    if not _COORDINATE_DIGIT.search(text):
        return None

    text = _without_wrappers(text)
    for tier in _TIERS:
        candidates = []
        for finder in tier:
            found = finder(text)
            if found:
                candidates.append(found)
        if candidates:
            _, earliest = min(candidates)
            return earliest
    return None


def no_answer(reason: Syntax) -> Answer:
    """Return an answer that holds only the reason why there is none."""
    return reason, math.nan, math.nan, math.nan, math.nan


def from_named(values: dict[str, float]) -> Answer | None:
    """Make a box from coordinates under their `COORDINATE_NAMES`, or None if some are missing."""
    for names in _CORNER_NAMES:
        if values.keys() >= set(names):
            x1, y1, x2, y2 = [values[name] for name in names]
            return Syntax.named, x1, y1, x2, y2
    for names, share_before in _SIZE_NAMES.items():
        if values.keys() >= set(names):
            x, y, width, height = [values[name] for name in names]
            left = x - share_before * width
            top = y - share_before * height
            return Syntax.named, left, top, left + width, top + height
    return None


def from_outline(numbers: list[float]) -> Answer | None:
    """Make a box from the x and y of four corners, or None if they are not an upright box's."""
    xs = set(numbers[0::2])
    ys = set(numbers[1::2])
    if len(xs) != 2 or len(ys) != 2:
        return None
    return Syntax.array, min(xs), min(ys), max(xs), max(ys)


def _without_wrappers(text: str) -> str:
    """Bare the numbers in `np.float32(64.0)`, `64px` and `**64**`, and blank escaped breaks."""
    text = _compiled(rf"(?:np\.[a-z]{{3,5}}\d\d|tensor)\({_NUMBER}\)").sub(r"\1", text)
    return _compiled(r"(?<=\d) ?px|\*\*|\\[nt]").sub(" ", text)


def _text_before(match: re.Match[str], length: int) -> str:
    """Return up to `length` characters that precede a match."""
    start = match.start()
    if start < length:
        return match.string[:start]
    return match.string[start - length : start]


def _box_in_context(match: re.Match[str], *, in_pairs: bool = False) -> Answer:
    """Make a box from a match of four numbers, in the syntax that the text before it shows."""
    a, b, c, d = map(float, match.groups())
    before = _text_before(match, _BOX_CONTEXT)
    if "<" in before:
        for tag, syntax in _SYNTAX_OF_TAG.items():
            if tag in before:
                # Qwen-VL has InternVL's tag, but writes its corners as two pairs.
                if in_pairs and syntax is Syntax.internvl:
                    return Syntax.qwen_vl, a, b, c, d
                return syntax, a, b, c, d
    if "bbox_2d" in before:
        return Syntax.bbox_2d, a, b, c, d
    if "box_2d" in before:
        return Syntax.gemini, a, b, c, d
    if "," in before:
        # `[x, y, w, h] = [64, 48, 256, 192]` says what its numbers are.
        names = _compiled(_NAMES_BEFORE_BOX).search(before.lower().replace("_", ""))
        if names:
            box = from_named(dict(zip(names.groups(), (a, b, c, d), strict=True)))
            if box:
                return box
    return Syntax.array, a, b, c, d


def _find_box_in_brackets(text: str) -> _Found | None:
    """Find `[64, 48, 320, 240]`, in any kind of brackets."""
    match = FOUR_IN_BRACKETS.search(text)
    if not match:
        return None
    return match.start(), _box_in_context(match)


def _find_box_with_score(text: str) -> _Found | None:
    """Find `[64, 48, 320, 240, 0.9]`."""
    score = rf"0?\.{_DIGIT_RUN}"
    match = _compiled(rf"\[{_PAD}{_FOUR_NUMBERS}{_COMMA}{score}{_PAD}\]").search(text)
    if not match:
        return None
    return match.start(), _box_in_context(match)


def _find_bare_box(text: str) -> _Found | None:
    """Find `64, 48, 320, 240`: a run of exactly four numbers."""
    for run in _compiled(f"{_STANDS_ALONE}{_DIGITS}(?:{_COMMA}{_DIGITS})*+").finditer(text):
        following = text[run.end() : run.end() + 2]
        ends_text = not following.strip(", ")
        if ends_text and re.search(_OPEN, _text_before(run, _BRACKET_CONTEXT)):
            continue  # The reply was cut off, so the last number may have lost digits.
        if re.match(r"[A-Za-z\d%]", following):
            continue  # The last number has a unit, or is too long.
        match = _compiled(_FOUR_NUMBERS).fullmatch(text, run.start(), run.end())
        if match:
            return match.start(), _box_in_context(match)
    return None


def _find_adjacent_corners(text: str) -> _Found | None:
    """Find `(64, 48), (320, 240)` or `(64, 48) to (320, 240)`."""
    return _find_corners(text, gap=r"\s*+(?:[,，;-]|to|and)?\s*+")


def _find_corners_in_prose(text: str) -> _Found | None:
    """Find `It starts at (64, 48) and ends at (320, 240)`."""
    return _find_corners(text, gap=_PROSE)


def _find_corners(text: str, gap: str) -> _Found | None:
    """Find two opposite corners with the pattern `gap` between them, or all four corners."""
    # An image's size is no corner. Spaces in its place keep the positions of the rest.
    text = _compiled(_IMAGE_SIZE).sub(lambda size: " " * len(size[0]), text)
    match = _compiled(f"{_PAIR}{gap}{_PAIR}").search(text)
    if not match:
        return None
    if _compiled(rf"{_POINT_KEY}\Z").search(_text_before(match, _POINT_KEY_CONTEXT)):
        return None  # They are two points.
    outline = _compiled(_FOUR_CORNERS).match(text, match.start())
    if outline:
        box = from_outline([float(number) for number in outline.groups()])
        if box:
            return match.start(), box
    return match.start(), _box_in_context(match, in_pairs=True)


def _find_named_box(text: str) -> _Found | None:
    """Find `x1=64, y1=48, x2=320, y2=240`, in any order and with any of the usual names."""
    if "<point" in text:  # Molmo numbers its points x1, y1, x2, y2.
        return None
    values: dict[str, float] = {}
    start = 0
    previous_end = 0
    for match in _compiled(_NAMED_NUMBER).finditer(text):
        name = re.sub("[-_ ]", "", match[1].lower())
        if name not in COORDINATE_NAMES:
            continue
        if name in values or match.start() - previous_end > _MAX_COORDINATE_GAP:
            values = {}  # Another box begins.
        if not values:
            start = match.start()
        values[name] = float(match[2])
        previous_end = match.end()
        box = from_named(values)
        if box:
            return start, box
    return None


def _search_tokens(text: str, token: str, count: int) -> re.Match[str] | None:
    """Search for `count` tokens in a row that each match the pattern `token`."""
    if "<" not in text:
        return None
    return _compiled(r"\s*+".join([token] * count)).search(text)


def _find_paligemma_box(text: str) -> _Found | None:
    """Find `<loc0102><loc0102><loc0512><loc0512>`: the edges of cells, y first."""
    match = _search_tokens(text, r"<loc(\d{4})>", count=4)
    if not match:
        return None
    y1, x1, y2, x2 = [int(cell) / _PALIGEMMA_CELLS for cell in match.groups()]
    return match.start(), (Syntax.paligemma, x1, y1, x2, y2)


def _find_florence_box(text: str) -> _Found | None:
    """Find `<loc_100><loc_100><loc_500><loc_500>`: the centres of cells."""
    match = _search_tokens(text, r"<loc_(\d{1,4})>", count=4)
    if not match:
        return None
    x1, y1, x2, y2 = [(int(cell) + 0.5) / _FLORENCE_CELLS for cell in match.groups()]
    return match.start(), (Syntax.florence, x1, y1, x2, y2)


def _find_minigpt_box(text: str) -> _Found | None:
    """Find `<10><10><50><50>`."""
    match = _search_tokens(text, r"<(\d{1,3})>", count=4)
    if not match:
        return None
    x1, y1, x2, y2 = map(int, match.groups())
    return match.start(), (Syntax.minigpt, x1, y1, x2, y2)


def _find_kosmos_box(text: str) -> _Found | None:
    """Find `<patch_index_0099><patch_index_0495>`: two cells, numbered row by row."""
    match = _search_tokens(text, r"<patch_index_(\d{1,4})>", count=2)
    if not match:
        return None
    top, left = divmod(int(match[1]), _KOSMOS_CELLS)
    bottom, right = divmod(int(match[2]), _KOSMOS_CELLS)
    corners = [left + 0.5, top + 0.5, right + 0.5, bottom + 0.5]
    if left == right or top == bottom:
        # The centres of the cells would span no area, so take their outer edges.
        corners = [left, top, right + 1, bottom + 1]
    x1, y1, x2, y2 = [corner / _KOSMOS_CELLS for corner in corners]
    return match.start(), (Syntax.kosmos, x1, y1, x2, y2)


def _find_point(text: str, pattern: str, syntax: Syntax) -> _Found | None:
    """Find a point with a pattern that captures its x and y."""
    match = _compiled(pattern).search(text)
    if not match:
        return None
    x, y = map(float, match.groups())
    return match.start(), (syntax, x, y, x, y)


def _find_molmo_point(text: str) -> _Found | None:
    """Find `<point x="10" y="20">` or `<points x1="10" y1="20" ...>`."""
    tag = rf"<points?\s[^<>]{{0,{_MAX_MOLMO_GAP}}}?(?<=\s)"
    return _find_point(text, f"{tag}x1?={_PAD}{_NUMBER}{_PAD}y1?={_PAD}{_NUMBER}", Syntax.molmo)


def _find_point_after_key(text: str) -> _Found | None:
    """Find `"point_2d": [10, 20]`."""
    return _find_point(text, _POINT_KEY + _PAIR, Syntax.point)


def _find_point_in_tags(text: str) -> _Found | None:
    """Find `<point>10 20</point>`."""
    return _find_point(text, rf"<point>\s*+{_NUMBER}{_COMMA}{_NUMBER}\s*+</point>", Syntax.point)


def _find_named_point(text: str) -> _Found | None:
    """Find `x=10, y=20`."""
    value = rf"""["']?+ ?[:=]{_PAD}{_NUMBER}"""
    return _find_point(text, f"{_STANDS_ALONE}x{value}{_COMMA}y{value}", Syntax.named_point)


def _find_lone_point(text: str) -> _Found | None:
    """Find `click(10, 20)`: a pair that is nearly all of the text."""
    lead = rf"\A[^\d]{{0,{_MAX_POINT_LEAD}}}?"
    return _find_point(text, rf"{lead}{_PAIR}\]?\.?\s*+\Z", Syntax.point)


# The first tier with an answer decides. Within a tier, the answer that starts first does.
_TIERS: list[list[Callable[[str], _Found | None]]] = [
    # Boxes that can be nothing else.
    [
        _find_box_in_brackets,
        _find_adjacent_corners,
        _find_named_box,
        _find_paligemma_box,
        _find_florence_box,
        _find_minigpt_box,
        _find_kosmos_box,
    ],
    # Points that say they are points.
    [_find_molmo_point, _find_point_after_key, _find_point_in_tags],
    # Numbers that are probably a box.
    [_find_corners_in_prose, _find_box_with_score],
    [_find_bare_box],
    # Numbers that are probably a point.
    [_find_named_point, _find_lone_point],
]
