"""CSV and TSV, as scripts and spreadsheets save them."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any

from refeval.core.errors import RefevalError
from refeval.core.messages import count, quote
from refeval.formats.table import Table, check_columns
from refeval.formats.text import line_too_long, whole_lines
from refeval.formats.vocabulary import Vocabulary, plain_name
from refeval.runtime import limits

_SEPARATORS = ",\t;|"
_LINES_TO_FIND_HEADER = 30
_LONGEST_HEADER = 100_000

Record = tuple[int, list[str]]
"""The line that a row starts on, and its cells."""


def read_csv(table: Table, blocks: Iterator[bytes]) -> None:
    lines = chain.from_iterable(
        io.StringIO(block.decode(), newline="") for _, block in whole_lines(blocks, table.source)
    )
    start = list(islice(lines, _LINES_TO_FIND_HEADER))
    header_at, separator = _find_header(start, table.source, table.vocabulary)
    # The limit is global and small, and a reply can be longer.
    limit = csv.field_size_limit(min(limits.current().max_line_bytes, 2**31 - 1))
    try:
        add_records(
            table, _records(chain(start[header_at:], lines), separator, header_at, table.source)
        )
    finally:
        csv.field_size_limit(limit)


def add_records(table: Table, records: Iterator[Record]) -> None:
    """Add the rows under a header, which is the first record."""
    header = next(records)[1]
    names = column_names(header, table.source)
    while chunk := list(islice(records, 4096)):
        kept = [(line, cells) for line, cells in chunk if _is_sample(table, line, cells, header)]
        rows = [_row(names, cells, f"{table.source}, line {line}") for line, cells in kept]
        table.add_rows(rows, [line for line, _ in kept])


def _find_header(lines: list[str], source: str, vocabulary: Vocabulary) -> tuple[int, str]:
    """The line with the most known column names; failing that, the first of the widest."""

    def merit(candidate: tuple[int, str]) -> tuple[int, bool, int]:
        number, separator = candidate
        cells = [cell.strip(' "\r\n') for cell in lines[number][:_LONGEST_HEADER].split(separator)]
        filled = [cell for cell in cells if cell]
        names = len(filled) > 1 and all(
            re.fullmatch(r"[^\W\d][\w .@()%/:-]{0,60}", cell) for cell in filled
        )
        return len(vocabulary.roles_among(cells)), names, len(filled) if names else 0

    candidates = [(number, separator) for number in range(len(lines)) for separator in _SEPARATORS]
    best = max(candidates, key=merit)
    if merit(best) == (0, False, 0):
        raise RefevalError(
            f"it is neither JSON nor a table with a header (it starts with {quote(lines[0].strip(), 40)})",
            where=f"{source}, line 1",
            remedy="Give JSON Lines, JSON, or CSV whose first row names the columns: id, prediction, truth.",
        )
    return best


def _records(lines: Iterator[str], separator: str, skipped: int, source: str) -> Iterator[Record]:
    consumed: list[str] = []

    def remembered() -> Iterator[str]:
        for line in lines:
            consumed.append(line)
            yield line

    reader = csv.reader(remembered(), delimiter=separator, skipinitialspace=True, strict=True)
    width = 0
    while True:
        line = skipped + reader.line_num + 1
        consumed.clear()
        try:
            cells = next(reader)
        except StopIteration:
            return
        except csv.Error as error:
            if "field limit" in str(error):
                raise line_too_long(source, line) from error
            cells = _loosely(consumed, separator, width, f"{source}, line {line}", error)
        width = width or len(cells)
        if 1 < len(cells) < width and not consumed[-1].endswith(("\n", "\r")) and cells[-1].strip():
            cause = f"the last row is cut off: it has {count(len(cells), 'cell')} and the header has {width}"
            raise RefevalError(
                cause, where=f"{source}, line {line}", remedy="Complete or remove it."
            )
        yield line, cells


def _loosely(
    lines: list[str], separator: str, width: int, where: str, error: csv.Error
) -> list[str]:
    """A line written with `join`, whose quotes are just text, or one with spaces after its closing quotes."""
    if len(lines) == 1 and "end of data" not in str(error):
        text = lines[0].rstrip("\r\n")
        for cells in (
            next(csv.reader([text], delimiter=separator, skipinitialspace=True)),
            text.split(separator),
        ):
            if len(cells) == (width or len(cells)):
                return cells
    cause = "a quoted cell never ends: the row is cut off, or holds a stray quote"
    raise RefevalError(
        cause, where=where, remedy="Complete the row, and write quotes inside a cell twice."
    )


def column_names(header: list[str], source: object) -> list[str]:
    check_columns(len(header), source)
    names: dict[str, None] = {}
    for number, cell in enumerate(header, 1):
        name = cell.strip() or f"column {number}"
        # A second column of the same name stays visible, so that it counts as an ambiguity.
        while name in names:
            name += "_"
        names[name] = None
    return list(names)


def _is_sample(table: Table, line: int, cells: list[str], header: list[str]) -> bool:
    if not any(map(str.strip, cells)):
        return False
    # Shards that were concatenated repeat their header.
    if (
        len(cells) == len(header)
        and cells[1:] == header[1:]
        and plain_name(cells[0]) == plain_name(header[0])
    ):
        return False
    first = next(filter(str.strip, cells)).strip()
    if first.startswith("#") and not any(map(str.strip, cells[1:])):
        table.leave_out(f"{table.source}, line {line}", first)
        return False
    return True


def _row(names: list[str], cells: list[str], where: str) -> dict[str, Any]:
    if any(map(str.strip, cells[len(names) :])):
        cause = f"the row has {count(len(cells), 'cell')} and the header has {len(names)}"
        raise RefevalError(
            cause, where=where, remedy="Put quotes around each cell that holds the separator."
        )
    return dict(zip(names, chain(cells, [""] * len(names)), strict=False))
