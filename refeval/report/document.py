"""A report before it has a format: headings, lines of text and tables."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

Tone = Literal["plain", "strong", "faint", "good", "bad", "caution"]


@dataclass(frozen=True)
class Text:
    text: str
    tone: Tone = "plain"
    verbatim: bool = False
    """Never wrapped, so that it can be copied."""


Cell = str | Text


@dataclass(frozen=True)
class Paragraph:
    """Sentences, with a label before them."""

    label: Text
    body: Text


@dataclass(frozen=True)
class Grid:
    header: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    text_columns: int = 1
    """So many columns, from the left, hold words. The others hold numbers."""


Block = Text | Paragraph | Grid
Section = Sequence[Block]
Document = Sequence[Section]


def as_text(cell: Cell) -> Text:
    return Text(cell) if isinstance(cell, str) else cell
