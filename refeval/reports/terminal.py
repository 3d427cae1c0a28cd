"""A Document as text for a terminal. Users' text goes to rich as `Text`, so it is never markup."""

import io
import re
import textwrap
from collections.abc import Sequence

from rich.console import Console, JustifyMethod
from rich.table import Table
from rich.text import Text

from refeval.core.document import Block, Cell, Document, Grid, Line, Tone, as_line, printable

_STYLES: dict[Tone, str] = {
    "plain": "",
    "strong": "bold",
    "second": "underline",
    "faint": "dim",
    "good": "green",
    "bad": "bold red",
    "caution": "yellow",
}
_COLUMN_GAP = 2
_WIDEST_CELL = 36
# Stands for a space at which no line may break. `printable` leaves none in a text.
_GLUE = "\0"


class _Wrapper(textwrap.TextWrapper):
    # A signature may break after each of its parts.
    wordsep_simple_re = re.compile(r"( +|(?<=\|))")


def for_terminal(document: Document, width: int, *, colour: bool) -> str:
    """Lay out a document for a terminal of this width, with a blank line between sections."""
    output = io.StringIO()
    # Lines are wrapped and tables are split here, so rich's own width must never cut in.
    console = Console(
        file=output,
        width=10_000,
        color_system="standard" if colour else None,
        force_terminal=colour,
        force_jupyter=False,
        legacy_windows=False,
    )
    for number, section in enumerate(filter(None, document)):
        if number:
            console.line()
        for block in section:
            for part in _parts(block, width):
                console.print(part, soft_wrap=isinstance(part, Text))
    return re.sub(r"(?m) +$", "", output.getvalue()) or "\n"


def _parts(block: Block, width: int) -> Sequence[Text | Table]:
    if isinstance(block, Grid):
        return _tables(block, width)
    if isinstance(block, Line):
        lines = [printable(block.text)]
        if not block.verbatim:
            lines = _wrap(block.text, width)
        return [_styled(line, block.tone) for line in lines]

    label = printable(block.label.text)
    first, *rest = _wrap(block.body.text, width, lead=f"{label} ") or [label]
    start = _styled(label, block.label.tone) + _styled(first[len(label) :], block.body.tone)
    return [start, *(_styled(line, block.body.tone) for line in rest)]


def _styled(text: str, tone: Tone) -> Text:
    return Text.assemble((text, _STYLES[tone]))


def _wrap(text: str, width: int, lead: str = "") -> list[str]:
    """Break a text into lines. A flag stays on one line with its value, to be copied."""
    glued = re.sub(r"(?<![^ ])(--[^ ]*) ", rf"\1{_GLUE}", printable(text))
    wrapper = _Wrapper(width, initial_indent=lead, subsequent_indent="  ", break_on_hyphens=False)
    return [line.replace(_GLUE, " ") for line in wrapper.wrap(glued)]


def _tables(grid: Grid, width: int) -> list[Text | Table]:
    """Make a table of a grid or, if that is too wide, several, one below the other."""
    header = [_cell(Line(name, "faint")) for name in grid.header]
    rows = [list(map(_cell, row)) for row in grid.rows]
    groups = [[_cell(Line(name, "faint")) for name in grid.groups]] if grid.groups else []
    columns = zip(*groups, header, *rows, strict=True)
    widths = [max(cell.cell_len for cell in column) for column in columns]

    parts: list[Text | Table] = []
    for page in _pages(widths, width):
        table = Table(box=None, pad_edge=False, padding=(0, _COLUMN_GAP // 2), header_style="")
        for column in page:
            justify: JustifyMethod = "left" if column < grid.text_columns else "right"
            name = Text("\n").join(line[column] for line in [*groups, header])
            table.add_column(name, justify=justify, width=widths[column], no_wrap=True)
        for row in rows:
            table.add_row(*(row[column] for column in page))
        if parts:
            parts.append(Text())
        parts.append(table)
    return parts


def _pages(widths: Sequence[int], width: int) -> list[list[int]]:
    """Share out a table's columns among pages that fit. Each page repeats the first column."""
    pages = [[0]]
    for column in range(1, len(widths)):
        used = sum(widths[earlier] + _COLUMN_GAP for earlier in pages[-1])
        if len(pages[-1]) > 1 and used + widths[column] > width:
            pages.append([0])
        pages[-1].append(column)
    return pages


def _cell(cell: Cell) -> Text:
    line = as_line(cell)
    text = printable(line.text)
    if len(text) > _WIDEST_CELL:
        # Names that are alike differ at their start or at their end.
        start = f"{text[:14]}..."
        text = start + text[len(start) - _WIDEST_CELL :]
    return _styled(text, line.tone)
