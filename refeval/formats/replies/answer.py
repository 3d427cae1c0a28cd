"""What is read from a reply to a grounding question."""

import math
from enum import IntEnum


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
    for x, y, before in [("x", "y", 0), ("left", "top", 0), ("cx", "cy", 0.5), ("xcenter", "ycenter", 0.5)]
    for width, height in [("width", "height"), ("w", "h")]
}
COORDINATE_NAMES = {name for names in (*_CORNER_NAMES, *_SIZE_NAMES) for name in names}
