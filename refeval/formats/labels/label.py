"""A label as the reader returns it, and the ways in which reading fails."""

from dataclasses import dataclass
from enum import StrEnum

from refeval.core.column import Flags
from refeval.core.errors import RefevalError
from refeval.metrics.pixels import Pixels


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
