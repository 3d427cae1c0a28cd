"""A Document as text for a terminal."""

import re
import textwrap
from collections.abc import Iterator, Sequence

from refeval.report.document import Block, Document, Grid, Paragraph, Text, Tone, as_text
from refeval.report.plain import printable

_STYLES: dict[Tone, str] = {
    "strong": "1",
    "faint": "2",
    "good": "32",
    "bad": "1;31",
    "caution": "33",
}
_GAP = "  "
_WIDEST_CELL = 36


class _Wrapper(textwrap.TextWrapper):
    # A signature may break after each of its parts.
    wordsep_simple_re = re.compile(r"( +|(?<=\|))")


class Terminal:
    def __init__(self, width: int = 80, *, colour: bool = False) -> None:
        self.width, self.colour = width, colour

    def render(self, document: Document) -> str:
        sections = [
            "\n".join(line for block in section for line in self._lines(block))
            for section in document
        ]
        return "\n\n".join(filter(None, sections)) + "\n"

    def _lines(self, block: Block) -> Iterator[str]:
        if isinstance(block, Grid):
            yield from self._grid(block)
        elif isinstance(block, Paragraph):
            label = printable(block.label.text)
            first, *rest = self._wrap(block.body.text, f"{label} ") or [label]
            yield self._styled(label, block.label.tone) + self._styled(
                first[len(label) :], block.body.tone
            )
            yield from (self._styled(line, block.body.tone) for line in rest)
        else:
            lines = [printable(block.text)] if block.verbatim else self._wrap(block.text)
            yield from (self._styled(line, block.tone) for line in lines)

    def _wrap(self, text: str, lead: str = "") -> list[str]:
        # A flag stays on one line with its value, so that it can be copied.
        text = " ".join(
            f"{word}\0" if word.startswith("--") else word for word in printable(text).split(" ")
        )
        wrapper = _Wrapper(
            self.width, initial_indent=lead, subsequent_indent="  ", break_on_hyphens=False
        )
        lines = wrapper.wrap(text.replace("\0 ", "\0").rstrip("\0"))
        return [line.replace("\0", " ") for line in lines]

    def _styled(self, text: str, tone: Tone) -> str:
        return f"\x1b[{_STYLES[tone]}m{text}\x1b[0m" if self.colour and tone in _STYLES else text

    def _grid(self, grid: Grid) -> Iterator[str]:
        rows = [
            [Text(name, "faint") for name in grid.header],
            *([as_text(cell) for cell in row] for row in grid.rows),
        ]
        rows = [[Text(_shortened(printable(cell.text)), cell.tone) for cell in row] for row in rows]
        widths = [max(_width(cell.text) for cell in column) for column in zip(*rows, strict=True)]
        for number, columns in enumerate(self._pages(widths)):
            if number:
                yield ""
            for row in rows:
                cells = []
                for column in columns:
                    text = self._styled(row[column].text, row[column].tone)
                    padding = " " * (widths[column] - _width(row[column].text))
                    cells.append(text + padding if column < grid.text_columns else padding + text)
                yield _GAP.join(cells).rstrip()

    def _pages(self, widths: Sequence[int]) -> list[list[int]]:
        """A table that is too wide continues below, with its first column repeated."""
        pages = [[0]]
        for column in range(1, len(widths)):
            used = sum(widths[each] + len(_GAP) for each in pages[-1])
            if len(pages[-1]) > 1 and used + widths[column] > self.width:
                pages.append([0])
            pages[-1].append(column)
        return pages


def _shortened(text: str) -> str:
    """Names that are alike differ at their start or their end."""
    return text if len(text) <= _WIDEST_CELL else f"{text[:14]}...{text[17 - _WIDEST_CELL :]}"


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)
