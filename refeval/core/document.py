"""A report before it has a format: lines of text and tables, in sections."""

import re
from collections.abc import Sequence
from itertools import groupby, zip_longest
from typing import Literal, NamedTuple

Tone = Literal["plain", "strong", "second", "faint", "good", "bad", "caution"]

# Control characters, the marks that reorder text, and lone surrogates.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")
_CONTROLS = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\ud800-\udfff]")


class Line(NamedTuple):
    """A piece of text, and how much it stands out. It is never read as markup."""

    text: str
    tone: Tone = "plain"
    verbatim: bool = False
    """Never wrapped, so that it can be copied."""


Cell = str | Line


class Paragraph(NamedTuple):
    """Sentences, with a label before them."""

    label: Line
    body: Line


class Grid(NamedTuple):
    """A table."""

    header: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    text_columns: int = 1
    """So many columns, from the left, hold words. The others hold numbers."""
    groups: Sequence[str] = ()
    """If any column stands under a group, such as a data set, each column's."""
    rule_after: int = 0
    """So many rows are set apart from the rest."""

    def spans(self) -> list[tuple[str, int]]:
        """List the groups, each with the number of columns that it spans."""
        return [(name, len(list(columns))) for name, columns in groupby(self.groups)]

    def full_header(self) -> list[str]:
        """Name each column together with its group."""
        return [
            f"{group} {name}".lstrip()
            for group, name in zip_longest(self.groups, self.header, fillvalue="")
        ]


Block = Line | Paragraph | Grid
Section = Sequence[Block]
Document = Sequence[Section]


def as_line(cell: Cell) -> Line:
    """Give a bare text the plain tone."""
    if isinstance(cell, str):
        return Line(cell)
    return cell


def labelled(label: str, text: str) -> Paragraph:
    """Make the usual paragraph: a faint label before plain text."""
    return Paragraph(Line(label, "faint"), Line(text))


def printable(text: str) -> str:
    """Make users' text safe to print: one line, with all that a terminal would obey spelled out."""
    return _UNSAFE.sub(lambda match: ascii(match[0])[1:-1], text)


def printable_lines(text: str) -> str:
    """Spell out the control characters in a text, but for its tabs and line ends."""
    return _CONTROLS.sub(lambda match: printable(match[0]), text)
