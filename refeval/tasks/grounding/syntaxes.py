"""The first box, or else the first point, in a stretch of text.

Every pattern is bounded or possessive, so the time taken is linear in the length of the text.
"""

import math
import re
from collections.abc import Callable
from enum import IntEnum
from functools import cache


class Syntax(IntEnum):
    """How an answer was written, or why there is none."""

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

FIRST_READ = Syntax.array
FIRST_POINT = Syntax.point
GRIDS = (Syntax.paligemma, Syntax.florence, Syntax.kosmos)
WITH_NAMED_AXES = (Syntax.named, Syntax.named_point, Syntax.molmo, *GRIDS)


def no_answer(reason: Syntax) -> Answer:
    return reason, math.nan, math.nan, math.nan, math.nan


def from_named(values: dict[str, float]) -> Answer | None:
    """A box from coordinates under their lower-case names, without underscores."""
    for names in _CORNER_NAMES:
        if values.keys() >= set(names):
            x1, y1, x2, y2 = (values[name] for name in names)
            return Syntax.named, x1, y1, x2, y2
    for names, before in _SIZE_NAMES.items():
        if values.keys() >= set(names):
            x, y, width, height = (values[name] for name in names)
            x, y = x - before * width, y - before * height
            return Syntax.named, x, y, x + width, y + height
    return None


def from_outline(numbers: list[float]) -> Answer | None:
    """A box from all four of its corners."""
    xs, ys = set(numbers[0::2]), set(numbers[1::2])
    return (Syntax.array, min(xs), min(ys), max(xs), max(ys)) if len(xs) == len(ys) == 2 else None


_CORNER_NAMES = [
    ("x1", "y1", "x2", "y2"),
    ("x0", "y0", "x1", "y1"),
    ("xmin", "ymin", "xmax", "ymax"),
    ("left", "top", "right", "bottom"),
    ("topleftx", "toplefty", "bottomrightx", "bottomrighty"),
]
# The share of the box that lies before the named point.
_SIZE_NAMES = {
    (x, y, width, height): before
    for x, y, before in [
        ("x", "y", 0),
        ("left", "top", 0),
        ("cx", "cy", 0.5),
        ("xcenter", "ycenter", 0.5),
    ]
    for width, height in [("width", "height"), ("w", "h")]
}
COORDINATE_NAMES = {name for names in (*_CORNER_NAMES, *_SIZE_NAMES) for name in names}


Found = tuple[int, Answer] | None
"""Where an answer starts, and the answer."""

_DIGITS = r"[-+]?+(?:\d{1,20}+(?:\.\d{0,40}+)?+|\.\d{1,40}+)(?:[eE][-+]?\d{1,3})?+"
_NUMBER = f"({_DIGITS})"
_PAD = r"""[\s"']*+"""
_COMMA = rf"""(?=[\s"',，;、]){_PAD}[,，;、]?+{_PAD}"""
_OPEN, _CLOSE = r"[\[(（【]", r"[\])）】]"
_PAIR = f"{_OPEN}{_PAD}{_NUMBER}{_COMMA}{_NUMBER}{_PAD}{_CLOSE}"
# Digits in names (`x1`, `bbox_2d`) and the tails of longer numbers are not coordinates.
_STANDS_ALONE = r"(?<![A-Za-z_\d.])"
_PROSE = r"(?:\D|(?<=[xy_])[12]){0,80}?"
_IMAGE_SIZE = rf"(?i:size|resolution|dimensions)\D{{0,12}}?{_PAIR}"
_POINT_KEY = r"""points?(?:_2d|_1)?["'>]?+\s*+[:=]?\s*+(?:\[\s*+)?"""
_NAMES_BEFORE = r"[\[(]" + ", ?".join([r"([a-z]{1,7}\d?)"] * 4) + r"[\])][^\d.]{0,16}\Z"

FOUR_IN_BRACKETS = re.compile(f"{_OPEN}{_PAD}{_COMMA.join([_NUMBER] * 4)}{_PAD},?{_PAD}{_CLOSE}")
# A short cut for nearly all replies: a plain JSON array with no tag or other number before it.
_USUAL = re.compile(
    r'(?:[^0-9<]*+(?<=bbox_)(2d)": |[^0-9<\[(]*+)\['
    + ", ?".join([r"([0-9]{1,9}+\.?+[0-9]{0,20}+)"] * 4)
    + r"\]"
)
_ARRAY, _BBOX_2D = int(Syntax.array), int(Syntax.bbox_2d)
_COORDINATE_DIGIT = re.compile(r"\d(?!d)")

# The rarer patterns are compiled on first use, which saves each run some milliseconds.
_compiled: Callable[[str], re.Pattern[str]] = cache(re.compile)

_TAGS = {
    "<|box_start|>": Syntax.qwen2_vl,
    "<|begin_of_box|>": Syntax.glm,
    "<|det|>": Syntax.deepseek,
    "<box>": Syntax.internvl,
}


def find_answer(text: str) -> Answer | None:
    if match := _USUAL.match(text):
        key, a, b, c, d = match.groups()
        return _BBOX_2D if key else _ARRAY, float(a), float(b), float(c), float(d)
    match = FOUR_IN_BRACKETS.search(text)
    if match and not _COORDINATE_DIGIT.search(text, 0, match.start()):
        return _box(match)[1]
    if not _COORDINATE_DIGIT.search(text):
        return None
    text = _without_wrappers(text)
    for tier in _TIERS:
        if found := [answer for finder in tier if (answer := finder(text))]:
            return min(found)[1]
    return None


def _without_wrappers(text: str) -> str:
    """`np.float32(64.0)`, `64px`, `**64**`, and line breaks that were escaped once too often."""
    text = _compiled(rf"(?:np\.[a-z]{{3,5}}\d\d|tensor)\(({_DIGITS})\)").sub(r"\1", text)
    return _compiled(r"(?<=\d) ?px|\*\*|\\[nt]").sub(" ", text)


def _box(match: re.Match[str], *, in_pairs: bool = False) -> tuple[int, Answer]:
    """Four numbers, with the syntax that the text just before them shows."""
    start = match.start()
    before = match.string[start - 48 if start > 48 else 0 : start]
    syntax = (
        Syntax.bbox_2d
        if "bbox_2d" in before
        else Syntax.gemini
        if "box_2d" in before
        else Syntax.array
    )
    if "<" in before:
        syntax = next((tagged for tag, tagged in _TAGS.items() if tag in before), syntax)
        if in_pairs and syntax is Syntax.internvl:
            syntax = Syntax.qwen_vl
    a, b, c, d = map(float, match.groups()[:4])
    # `[x, y, w, h] = [64, 48, 256, 192]` says what its numbers are.
    names = "," in before and _compiled(_NAMES_BEFORE).search(before.lower().replace("_", ""))
    if (
        names
        and syntax is Syntax.array
        and (named := from_named(dict(zip(names.groups(), (a, b, c, d), strict=True))))
    ):
        return start, named
    return start, (syntax, a, b, c, d)


def _brackets(text: str) -> Found:
    return _box(match) if (match := FOUR_IN_BRACKETS.search(text)) else None


def _brackets_with_score(text: str) -> Found:
    match = _compiled(
        rf"\[{_PAD}{_COMMA.join([_NUMBER] * 4)}{_COMMA}0?\.\d{{1,20}}+{_PAD}\]"
    ).search(text)
    return _box(match) if match else None


def _pairs(gap: str) -> Callable[[str], Found]:
    """Two opposite corners, or all four, with `gap` between them."""

    def find(text: str) -> Found:
        text = _compiled(_IMAGE_SIZE).sub(lambda size: " " * len(size[0]), text)
        match = _compiled(f"{_PAIR}{gap}{_PAIR}").search(text)
        if not match or _compiled(_POINT_KEY + r"\Z").search(
            text[max(match.start() - 30, 0) : match.start()]
        ):
            return None
        four = _compiled(f"(?:{_PROSE})".join([_PAIR] * 4)).match(text, match.start())
        if four and (box := from_outline([float(number) for number in four.groups()])):
            return match.start(), box
        return _box(match, in_pairs=True)

    return find


def _named(text: str) -> Found:
    """`x1=64, y1=48, x2=320, y2=240`, in any order and with any of the usual names."""
    if "<point" in text:  # Molmo numbers its points x1, y1, x2, y2.
        return None
    names = r"(?i:(?:top|bottom)[-_ ](?:left|right)[_ ][xy])|[A-Za-z][A-Za-z_]{0,7}+\d?+"
    pattern = rf"""{_STANDS_ALONE}({names})["']?+ ?[:=：>]{_PAD}{_NUMBER}"""
    values: dict[str, float] = {}
    start = end = 0
    for match in _compiled(pattern).finditer(text):
        if (name := re.sub("[-_ ]", "", match[1].lower())) not in COORDINATE_NAMES:
            continue
        if not values or name in values or match.start() - end > 40:
            values, start = {}, match.start()
        values[name], end = float(match[2]), match.end()
        if answer := from_named(values):
            return start, answer
    return None


def _tokens(pattern: str, count: int, decode: Callable[..., Answer]) -> Callable[[str], Found]:
    def find(text: str) -> Found:
        match = _compiled(r"\s*+".join([pattern] * count)).search(text) if "<" in text else None
        return (match.start(), decode(*map(int, match.groups()))) if match else None

    return find


def _paligemma(y1: int, x1: int, y2: int, x2: int) -> Answer:
    return Syntax.paligemma, x1 / 1024, y1 / 1024, x2 / 1024, y2 / 1024


def _florence(x1: int, y1: int, x2: int, y2: int) -> Answer:
    return (
        Syntax.florence,
        (x1 + 0.5) / 1000,
        (y1 + 0.5) / 1000,
        (x2 + 0.5) / 1000,
        (y2 + 0.5) / 1000,
    )


def _minigpt(x1: int, y1: int, x2: int, y2: int) -> Answer:
    return Syntax.minigpt, x1, y1, x2, y2


def _kosmos(first: int, last: int) -> Answer:
    """Cells of a 32 x 32 grid: their centres, or their outer edges where the centres would span no area."""
    (y1, x1), (y2, x2) = divmod(first, 32), divmod(last, 32)
    low, high = (0.0, 1.0) if x1 == x2 or y1 == y2 else (0.5, 0.5)
    return Syntax.kosmos, (x1 + low) / 32, (y1 + low) / 32, (x2 + high) / 32, (y2 + high) / 32


def _point(pattern: str, syntax: Syntax) -> Callable[[str], Found]:
    def find(text: str) -> Found:
        if not (match := _compiled(pattern).search(text)):
            return None
        x, y = float(match[1]), float(match[2])
        return match.start(), (syntax, x, y, x, y)

    return find


def _four_bare_numbers(text: str) -> Found:
    for run in _compiled(f"{_STANDS_ALONE}{_DIGITS}(?:{_COMMA}{_DIGITS})*+").finditer(text):
        following = text[run.end() : run.end() + 2]
        # After an open bracket and at the very end, the last number may have lost digits.
        unfinished = not following.strip(", ") and re.search(
            _OPEN, text[max(run.start() - 3, 0) : run.start()]
        )
        if unfinished or re.match(r"[A-Za-z\d%]", following):
            continue
        if match := _compiled(_COMMA.join([_NUMBER] * 4)).fullmatch(text, *run.span()):
            return _box(match)
    return None


# The first tier with an answer decides; within a tier, the answer that starts first.
_TIERS: list[list[Callable[[str], Found]]] = [
    [
        _brackets,
        _pairs(r"\s*+(?:[,，;-]|to|and)?\s*+"),
        _named,
        _tokens(r"<loc(\d{4})>", 4, _paligemma),
        _tokens(r"<loc_(\d{1,4})>", 4, _florence),
        _tokens(r"<(\d{1,3})>", 4, _minigpt),
        _tokens(r"<patch_index_(\d{1,4})>", 2, _kosmos),
    ],
    [
        _point(
            rf"<points?\s[^<>]{{0,200}}?(?<=\s)x1?={_PAD}{_NUMBER}{_PAD}y1?={_PAD}{_NUMBER}",
            Syntax.molmo,
        ),
        _point(_POINT_KEY + _PAIR, Syntax.point),
        _point(rf"<point>\s*+{_NUMBER}{_COMMA}{_NUMBER}\s*+</point>", Syntax.point),
    ],
    [_pairs(_PROSE), _brackets_with_score],
    [_four_bare_numbers],
    [
        _point(
            rf"""{_STANDS_ALONE}x["']?+ ?[:=]{_PAD}{_NUMBER}{_COMMA}y["']?+ ?[:=]{_PAD}{_NUMBER}""",
            Syntax.named_point,
        ),
        _point(rf"\A[^\d]{{0,24}}?{_PAIR}\]?\.?\s*+\Z", Syntax.point),
    ],
]
