"""The syntaxes in which an answer may be written, and the parts that their patterns share.

To add one, give it a `Syntax`, write a finder in `box_syntaxes` or `point_syntaxes`, and list that
in `search`. Every pattern must be bounded or possessive, so that the time is linear in the length
of the text.
"""

import math
import re
from collections.abc import Callable, Iterator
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
    # `x, y, width, height`, returned as corners too, though some tools mean the centre by x and y.
    named_size = 6
    # Syntaxes that belong to a model.
    qwen_vl = 7
    qwen2_vl = 8
    internvl = 9
    glm = 10
    deepseek = 11
    gemini = 12
    minigpt = 13
    rex_omni = 14
    # Tokens of a grid, returned as corners in 0-1: they can mean nothing else.
    paligemma = 15
    florence = 16
    kosmos = 17
    # Points, returned as boxes without area. A click on a box keeps it, and means its centre.
    point = 18
    named_point = 19
    click = 20
    molmo = 21
    molmo2 = 22
    rex_omni_point = 23


Answer = tuple[int, float, float, float, float]
"""A `Syntax` and four numbers. A plain tuple, since there is one for each row of a file."""
Found = tuple[int, Answer]
"""Where an answer starts in the text, and the answer."""
Finder = Callable[[str], Iterator[Found]]
"""Yields each answer of one syntax in a text, in order."""

FIRST_READ = Syntax.array
FIRST_POINT = Syntax.point
GRIDS = (Syntax.paligemma, Syntax.florence, Syntax.kosmos)
NAMED_BOXES = (Syntax.named, Syntax.named_size)
WITH_NAMED_AXES = (*NAMED_BOXES, Syntax.named_point, Syntax.molmo, Syntax.molmo2, *GRIDS)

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

# Longer runs of digits are not coordinates. These hold any 64-bit integer, and any float that a
# script prints in the ordinary way.
_MAX_DIGITS = 20
_MAX_DECIMALS = 40
_MAX_EXPONENT_DIGITS = 3
# The characters between `size` and `(640, 480)`: " in pixels: ".
_MAX_SIZE_GAP = 12

# The parts of patterns. `NUMBER` captures, and `DIGITS` does not.
DIGIT_RUN = rf"\d{{1,{_MAX_DIGITS}}}+"
_FRACTION = rf"\.\d{{1,{_MAX_DECIMALS}}}+"
_EXPONENT = rf"[eE][-+]?\d{{1,{_MAX_EXPONENT_DIGITS}}}"
DIGITS = rf"[-+]?+(?:{DIGIT_RUN}(?:\.\d{{0,{_MAX_DECIMALS}}}+)?+|{_FRACTION})(?:{_EXPONENT})?+"
NUMBER = f"({DIGITS})"
PAD = r"""[\s"']*+"""
COMMA = rf"""(?=[\s"',，;、]){PAD}[,，;、]?+{PAD}"""  # Or a mere space.
OPEN = r"[\[(（【]"
CLOSE = r"[\])）】]"
PAIR = f"{OPEN}{PAD}{NUMBER}{COMMA}{NUMBER}{PAD}{CLOSE}"
FOUR_NUMBERS = COMMA.join([NUMBER] * 4)
# Digits in names (`x1`, `bbox_2d`) and the tails of longer numbers are not coordinates.
STANDS_ALONE = r"(?<![A-Za-z_\d.])"
_IMAGE_SIZE = rf"(?i:size|resolution|dimensions)\D{{0,{_MAX_SIZE_GAP}}}?{PAIR}"

FOUR_IN_BRACKETS = re.compile(f"{OPEN}{PAD}{FOUR_NUMBERS}{PAD},?{PAD}{CLOSE}")
# The rarer patterns are compiled on first use, which saves each run some milliseconds.
compiled: Callable[[str], re.Pattern[str]] = cache(re.compile)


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
            syntax = Syntax.named_size if names[0] == "x" else Syntax.named
            return syntax, left, top, left + width, top + height
    return None


def from_outline(numbers: list[float]) -> Answer | None:
    """Make a box from the x and y of four corners, or None if they are not an upright box's."""
    xs = set(numbers[0::2])
    ys = set(numbers[1::2])
    if len(xs) != 2 or len(ys) != 2:
        return None
    return Syntax.array, min(xs), min(ys), max(xs), max(ys)


def text_before(match: re.Match[str], length: int) -> str:
    """Return up to `length` characters that precede a match."""
    start = match.start()
    if start < length:
        return match.string[:start]
    return match.string[start - length : start]


def without_image_sizes(text: str) -> str:
    """Blank out `size (640, 480)`, which is no corner or point. The rest keeps its positions."""
    return compiled(_IMAGE_SIZE).sub(lambda size: " " * len(size[0]), text)


def rex_omni_groups(text: str) -> Iterator[tuple[int, list[int]]]:
    """Yield the start and the numbers of each group in `<|box_start|><1><2>,<3><4><|box_end|>`."""
    group = r"(?:<\d{1,3}>)++"
    for tagged in compiled(rf"(?<=<\|box_start\|>)(?:{group},?+ ?+)++").finditer(text):
        for match in compiled(group).finditer(text, tagged.start(), tagged.end()):
            if compiled(r"(?:<\d{0,3})?\Z").match(text, match.end()) and match[0].count("<") < 4:
                return  # The reply was cut off, so this may be half a box.
            yield match.start(), list(map(int, match[0][1:-1].split("><")))
