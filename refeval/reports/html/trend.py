"""Lay out the plot of a metric over several runs."""

import math
from typing import NamedTuple

from refeval.tasks.panels import Trend

_WIDTH, _HEIGHT = 720, 310
_LEFT, _TOP, _BOTTOM = 50, 22, 210
# The first run's name is slanted, and reaches this far to the left of its dot.
_INSET = 60
_MOST_LABELS = 14
_LONGEST_NAME = 26
_GRID_LINES = 4


class Dot(NamedTuple):
    """One run in the plot. `low` and `high` are the heights of its interval's ends."""

    x: float
    y: float
    low: float
    high: float
    name: str
    label: str
    is_labelled: bool
    tick: str


class Plot(NamedTuple):
    """A Trend in the coordinates of its drawing."""

    dots: list[Dot]
    ticks: list[tuple[float, str]]
    width: int = _WIDTH
    height: int = _HEIGHT
    left: int = _LEFT
    bottom: int = _BOTTOM


def plotted(trend: Trend) -> Plot:
    """Place a trend's marks between round values that hold all their intervals."""
    ends = [end for mark in trend.marks for end in (mark.value, mark.low, mark.high)]
    values = [end for end in ends if end is not None]
    step = _round_step((max(values) - min(values)) / _GRID_LINES or 1)
    first = math.floor(min(values) / step)
    last = max(math.ceil(max(values) / step), first + 1)

    def height_of(value: float) -> float:
        share = (value / step - first) / (last - first)
        return round(_BOTTOM - share * (_BOTTOM - _TOP), 1)

    gap = (_WIDTH - _LEFT - 2 * _INSET) / max(len(trend.marks) - 1, 1)
    every = math.ceil(len(trend.marks) / _MOST_LABELS)
    best = max(trend.marks, key=lambda mark: mark.value)
    dots = []
    for place, mark in enumerate(trend.marks):
        short_name = (
            mark.name if len(mark.name) <= _LONGEST_NAME else f"...{mark.name[3 - _LONGEST_NAME :]}"
        )
        dot = Dot(
            x=round(_LEFT + _INSET + place * gap, 1),
            y=height_of(mark.value),
            low=height_of(mark.value if mark.low is None else mark.low),
            high=height_of(mark.value if mark.high is None else mark.high),
            name=mark.name,
            label=mark.label,
            is_labelled=every == 1 or mark is best,
            tick="" if place % every else short_name,
        )
        dots.append(dot)
    ticks = [(height_of(line * step), f"{line * step:g}") for line in range(first, last + 1)]
    return Plot(dots, ticks)


def _round_step(least: float) -> float:
    """Give the least of 1, 2 and 5 times a power of ten that is no smaller than this."""
    power = 10.0 ** math.floor(math.log10(least))
    return next(factor * power for factor in (1, 2, 5, 10) if factor * power >= least)
