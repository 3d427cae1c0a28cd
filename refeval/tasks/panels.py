"""What a task gives a report to draw, as plain data: panels for a sample, and charts for a run."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from refeval.core.columns import Flags
from refeval.core.document import Tone

# Okabe and Ito's colours, which stay apart with any kind of colour blindness.
COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#f0e442", "#d55e00")
TRUTH_COLOUR, PREDICTION_COLOUR = COLOURS[:2]
# The gallery shows no picture or map with a longer side, in pixels.
LONGEST_SIDE = 400


class Shape(NamedTuple):
    """A box, as four corners, or a point, as x and y."""

    numbers: Sequence[float]
    is_truth: bool
    in_ratios: bool = False


class Region(NamedTuple):
    """Pixels to paint in one colour."""

    pixels: Flags
    colour: str


class Picture(NamedTuple):
    """A sample's image, if it can be found. Shapes are drawn on it, or else on a blank frame."""

    image: str | None
    size: tuple[float, float] | None = None
    shapes: Sequence[Shape] = ()
    region: Region | None = None
    """It tints the image, under the shapes."""


class Maps(NamedTuple):
    """Pixel maps side by side. With none, the gallery says that the pixels are not at hand."""

    maps: Mapping[str, Sequence[Region]] = {}
    """For each map's name, its regions in the order of painting. All have one shape."""
    legend: Mapping[str, str] = {}
    """What each colour stands for."""


class Reply(NamedTuple):
    """A model's raw reply."""

    value: Any
    folded: bool = False


class Quote(NamedTuple):
    """A text that stands out, such as a caption, above those that it is held against."""

    value: Any
    references: Sequence[Any] = ()


class Verdict(NamedTuple):
    """A line with a coloured label, and its evidence."""

    label: str
    tone: Tone
    text: str
    evidence: str = ""


Panel = Picture | Maps | Reply | Quote | Verdict


class Step(NamedTuple):
    """One step from a reply to its score, as `report --id` prints it."""

    name: str
    value: Any
    brief: bool = False
    """Whether `report --worst` prints it too."""


class Curve(NamedTuple):
    """A line through points whose x and y both lie in 0-1, with one point marked."""

    title: str
    points: Sequence[tuple[float, float]]
    marked: tuple[float, float]


class Bar(NamedTuple):
    """One bar, whose length is `share` of the full width."""

    name: str
    share: float
    label: str


class Bars(NamedTuple):
    """A chart of horizontal bars."""

    title: str
    bars: Sequence[Bar]


class Matrix(NamedTuple):
    """A square of shares, whose rows and columns have the same names."""

    title: str
    names: Sequence[str]
    rows: Sequence[Sequence[float]]


Chart = Curve | Bars | Matrix


def shown_shape(shape: Sequence[int]) -> tuple[int, int]:
    """Give the height and width at which the gallery shows a map of this shape."""
    scale = min(1.0, LONGEST_SIDE / max(shape))
    height = max(1, round(shape[0] * scale))
    width = max(1, round(shape[1] * scale))
    return height, width
