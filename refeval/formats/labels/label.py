"""A label as the reader returns it, and the ways in which reading fails."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum

from refeval.core.columns import Flags
from refeval.core.errors import RefevalError
from refeval.formats.pixels import Pixels

VOID = 255
BLACK = 0


def pack(red: int, green: int, blue: int) -> int:
    """A colour as one integer: the bytes R, G, B, read as a little-endian number."""
    return red | green << 8 | blue << 16


def unpack(colour: int) -> tuple[int, int, int]:
    return colour & 255, colour >> 8 & 255, colour >> 16 & 255


def _voc_channel(index: int, channel: int) -> int:
    """The bits of the index are dealt to the three channels in turn, from each one's top bit down."""
    return sum((index >> (3 * turn + channel) & 1) << (7 - turn) for turn in range(3))


VOC_PALETTE = bytes(_voc_channel(index, channel) for index in range(256) for channel in range(3))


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
        return self.highest


VOC_LEGEND = Legend(
    {pack(*VOC_PALETTE[3 * index : 3 * index + 3]): index for index in range(256)}, 20
)


def guessed_legend(highest: int) -> Legend:
    return Legend(VOC_LEGEND.index_of_colour, highest, is_a_guess=highest != VOC_LEGEND.highest)


UNKNOWN_LEGEND = Legend(VOC_LEGEND.index_of_colour, VOC_LEGEND.highest, is_a_guess=True)


class Form(StrEnum):
    """How the file stored its classes."""

    grey = "grey"
    palette = "palette"
    reordered_palette = "reordered-palette"
    colours = "colours"
    wide = "wide"
    """Indices, but in 16 bits or in three equal channels."""
    array = "array"


@dataclass(frozen=True)
class Label:
    indices: Pixels
    form: Form
    boundaries: Flags | None = None
    """The union of an SBD file's `Boundaries`."""


class LabelError(RefevalError):
    def __init__(self, cause: str, *, where: object = None, remedy: str = "") -> None:
        super().__init__(cause, where=where, remedy=remedy)
        self.cause, self.remedy = cause, remedy


class UnreadableError(LabelError):
    pass


class UnknownColoursError(LabelError):
    pass


class InstancesError(LabelError):
    pass


class NotLabelsError(LabelError):
    """An array of scores, or of some other shape."""
