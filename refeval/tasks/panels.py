"""What a task gives a report to draw, as plain data: panels for a sample, and charts for a run."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from refeval.core.document import Tone
from refeval.formats.pixels import Pixels

# Okabe and Ito's colours, which stay apart with any kind of colour blindness.
COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#f0e442", "#d55e00")
TRUTH_COLOUR, PREDICTION_COLOUR, BOTH_COLOUR = COLOURS[:3]
# The gallery shows no map with a longer side, in pixels.
_LONGEST_SIDE = 512


class Shape(NamedTuple):
    """A box, as four corners, or a point, as x and y."""

    numbers: Sequence[float]
    is_truth: bool
    in_ratios: bool = False
    label: str = ""


class Painting(NamedTuple):
    """Pixels in colours."""

    indices: Pixels
    """For each pixel, the place of its colour."""
    colours: Sequence[str | None]
    """None lets the image show through."""


class Maps(NamedTuple):
    """A sample's pixels. One painting lies over the image, and several stand beside it."""

    paintings: Mapping[str, Painting]
    legend: Sequence[tuple[str, str]]
    """Each colour, and what it stands for."""
    size: tuple[float, float]
    """The width and the height of the pixels before they were reduced."""


class Picture(NamedTuple):
    """A sample's image, if it can be found. Shapes are drawn on it, or else on a blank frame."""

    image: str | None
    size: tuple[float, float] | None = None
    shapes: Sequence[Shape] = ()
    paint: Callable[[], Maps] | None = None
    """It is called only if the page has room, and raises a RefevalError that says why it cannot."""
    caption: str = ""
    crop: Sequence[float] | None = None
    """The part of the image to show, as corners in 0-1."""
    is_exact: bool = False
    """Whether only a file of this very name will do, and not `000000000042.jpg` for `42`."""


class Numbers(NamedTuple):
    """The figures that explain a sample's score, each written out under its name."""

    values: Mapping[str, str]


class Reply(NamedTuple):
    """A model's raw reply."""

    value: Any
    folded: bool = False


class Quote(NamedTuple):
    """A prediction in words, such as a caption, above the references that it is held against."""

    value: Any
    references: Sequence[Any] = ()


class Verdict(NamedTuple):
    """A line with a coloured label, and its evidence."""

    label: str
    tone: Tone
    text: str
    evidence: str = ""


Panel = Picture | Numbers | Reply | Quote | Verdict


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
    """Rows of shares. The rows have the names of the first columns."""

    title: str
    names: Sequence[str]
    rows: Sequence[Sequence[float]]


class Mark(NamedTuple):
    """One run's value and interval, as tables scale them."""

    name: str
    value: float
    low: float | None
    high: float | None
    label: str


class Trend(NamedTuple):
    """A line through one metric's values in several runs."""

    title: str
    marks: Sequence[Mark]


Chart = Curve | Bars | Matrix | Trend


def as_coordinates(numbers: Sequence[float]) -> str:
    """Write a box or a point for a card: pixels as whole numbers, and ratios to three places."""
    places = 3 if max(map(abs, numbers)) < 2 else 0
    return ", ".join(f"{number:.{places}f}" for number in numbers)


def shown_shape(shape: Sequence[int]) -> tuple[int, int]:
    """Give the height and width at which the gallery shows a map of this shape."""
    scale = min(1.0, _LONGEST_SIDE / max(shape))
    height = max(1, round(shape[0] * scale))
    width = max(1, round(shape[1] * scale))
    return height, width
