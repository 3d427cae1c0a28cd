"""A label as the reader returns it, a data set's colours, and the ways in which reading fails."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum

from refeval.core.columns import Flags
from refeval.core.errors import RefevalError
from refeval.formats.pixels import Pixels

VOID = 255
BLACK = 0
PALETTE_SIZE = 256
# VOC has 20 classes besides the background, which is 0.
_VOC_HIGHEST = 20


class Form(StrEnum):
    """How the file stored its classes."""

    grey = "grey"
    palette = "palette"
    reordered_palette = "reordered-palette"
    colours = "colours"
    wide = "wide"
    """Indices, but in 16 bits or in three equal channels."""
    array = "array"

    @property
    def is_by_colour(self) -> bool:
        """Whether the legend gave the indices, and not the file."""
        return self in (Form.colours, Form.reordered_palette)


@dataclass(frozen=True)
class Label:
    """The class index of each pixel, and how the file stored it. A volume has three axes."""

    indices: Pixels
    form: Form
    boundaries: Flags | None = None
    """The union of an SBD file's `Boundaries`."""


@dataclass(frozen=True)
class Legend:
    """What the reader must know of a data set."""

    index_of_colour: Mapping[int, int]
    highest: int
    """The highest class index."""
    is_mask: bool = False
    is_a_guess: bool = False
    """The data set is not known to have these colours, and many palettes share some with VOC's."""

    def __hash__(self) -> int:
        # A legend is part of a cache's key, and its mapping cannot be hashed.
        return self.highest


class LabelError(RefevalError):
    """A label cannot be used."""


class UnreadableError(LabelError):
    """The file is absent, damaged, or in no format for labels."""


class UnknownColoursError(LabelError):
    """The image has colours that belong to no class."""

    colours: frozenset[int] = frozenset()
    """All of the image's colours, packed."""


class InstancesError(LabelError):
    """The file numbers objects, not classes."""


class NotLabelsError(LabelError):
    """The file holds something other than one class for each pixel."""


class ScoresError(NotLabelsError):
    """The array holds fractions, such as probabilities."""


def pack(red: int, green: int, blue: int) -> int:
    """Return a colour as one integer: the bytes R, G, B, read as a little-endian number."""
    return red | (green << 8) | (blue << 16)


def unpack(colour: int) -> tuple[int, int, int]:
    """Return the red, green and blue of a packed colour."""
    return colour & 255, (colour >> 8) & 255, (colour >> 16) & 255


def swap_red_and_blue(colour: int) -> int:
    """Return a packed colour as OpenCV saves it, when it is given RGB."""
    red, green, blue = unpack(colour)
    return pack(blue, green, red)


def guessed_legend(highest: int) -> Legend:
    """Return VOC's colours for classes up to `highest`: a guess, unless VOC has just as many."""
    return Legend(VOC_LEGEND.index_of_colour, highest, is_a_guess=highest != _VOC_HIGHEST)


def _voc_colour(index: int) -> int:
    """Return VOC's packed colour for an index.

    The index's bits are dealt to red, green and blue in turn, from each channel's top bit down.
    """
    red = green = blue = 0
    for bit in (7, 6, 5):
        red |= (index & 1) << bit
        green |= ((index >> 1) & 1) << bit
        blue |= ((index >> 2) & 1) << bit
        index >>= 3
    return pack(red, green, blue)


_VOC_INDEX_OF_COLOUR = {_voc_colour(index): index for index in range(PALETTE_SIZE)}
VOC_PALETTE = b"".join(bytes(unpack(colour)) for colour in _VOC_INDEX_OF_COLOUR)
VOC_LEGEND = Legend(_VOC_INDEX_OF_COLOUR, _VOC_HIGHEST)
UNKNOWN_LEGEND = Legend(_VOC_INDEX_OF_COLOUR, _VOC_HIGHEST, is_a_guess=True)
