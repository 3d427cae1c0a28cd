"""Read CSV and TSV files, as scripts and spreadsheets save them."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from typing import NamedTuple

from refeval.core.errors import RefevalError
from refeval.core.messages import count, quote, warning
from refeval.formats.bare_rows import GivenColumns, key_separator, no_header, starts_with_a_sample
from refeval.formats.table import Table, check_columns
from refeval.formats.text import line_too_long, whole_lines
from refeval.formats.values import DECIMAL_COMMA
from refeval.formats.vocabulary import Row, Vocabulary, plain_name
from refeval.runtime import limits

_SEPARATORS = ",\t;|"
# Without a header, the rarer character is the likelier separator: captions hold commas.
_SEPARATORS_BY_RARITY = "\t;,|"
# A title or notes may stand above the header. Each further line could be mistaken for it.
LINES_TO_FIND_HEADER = 30
# The search splits each line four times, and a line may hold a whole image. This much has room for
# the 2,000 columns that are allowed by default, at 50 characters each.
_HEADER_CHARS = 100_000
# A header with no known name is told by its look: several cells, all short. One cell alone is a
# title, or a line split at the wrong separator. A long cell is a sentence.
_FEWEST_NAMES = 2
_LONGEST_NAME = 61
_NAME = re.compile(r"[^\W\d][\w+ .@()%/:-]*")

_THREE_DECIMALS = re.compile(r"^-?\d++,\d{3}$", re.MULTILINE)
_DECIMAL_POINT = re.compile(r"^-?\d++\.\d++$", re.MULTILINE)

# The csv module keeps its limit in a C long, which has 32 bits on Windows.
_HIGHEST_FIELD_LIMIT = 2**31 - 1
# Bounds the rows that are held as dicts, before the table packs them.
_ROWS_AT_A_TIME = 4096


class _Header(NamedTuple):
    """Where the header is, and what separates its cells."""

    lines_above: int
    separator: str


class _HeaderScore(NamedTuple):
    """How much a line looks like a header. Known roles count first; names break a tie."""

    known_roles: int
    names: int


class _Record(NamedTuple):
    """A row's cells, and the line that it starts on."""

    line: int
    cells: list[str]
    rows_within: int = 0
    """How many lines it spans, if each of them looks like a whole row."""


def read_csv(table: Table, blocks: Iterator[bytes], given: GivenColumns) -> None:
    """Find the header in a file's UTF-8 blocks, and add the rows below it to the table."""
    lines = decode_lines(blocks, table.source)
    first_lines = list(islice(lines, LINES_TO_FIND_HEADER))
    if not any(map(str.strip, first_lines)):
        cause = f"its first {len(first_lines)} lines are blank"
        raise RefevalError(cause, where=table.source, remedy="Remove them.")
    if len(given.names) == 2 and _is_key_and_text(first_lines):
        _add_keys_and_texts(table, chain(first_lines, lines), given.names)
        return
    if given.names:
        header = _Header(0, _separator_for(first_lines, given, table.source))
    else:
        _refuse_bare_rows(first_lines, table, given)
        header = _find_header(first_lines, table.source, table.vocabulary)
    from_header_on = chain(first_lines[header.lines_above :], lines)

    # The module's own limit is global and small, and a reply can be longer.
    field_limit = min(limits.current().max_line_bytes, _HIGHEST_FIELD_LIMIT)
    limit_to_restore = csv.field_size_limit(field_limit)
    try:
        records = _parse_records(from_header_on, header, table.source, len(given.names))
        _add_records(table, records, list(given.names) or next(records).cells, header.separator)
    finally:
        csv.field_size_limit(limit_to_restore)


def column_names(header: list[str], source: object) -> list[str]:
    """Turn a header's cells into distinct column names. A blank cell is named by its number."""
    check_columns(len(header), source)
    names: dict[str, None] = {}
    for number, cell in enumerate(header, 1):
        name = cell.strip() or f"column {number}"
        # A second column of the same name stays visible, so that it counts as an ambiguity.
        while name in names:
            name += "_"
        names[name] = None
    return list(names)


def decode_lines(blocks: Iterator[bytes], source: str) -> Iterator[str]:
    """Yield each line with its line end, which a quoted cell may hold."""
    for _, block in whole_lines(blocks, source):
        yield from io.StringIO(block.decode(), newline="")


def _find_header(lines: list[str], source: str, vocabulary: Vocabulary) -> _Header:
    """Choose the line and the separator that score best as a header. The first wins a tie."""
    scores = {}
    for lines_above, line in enumerate(lines):
        for separator in _SEPARATORS:
            scores[_Header(lines_above, separator)] = _score_header(line, separator, vocabulary)

    best = max(scores, key=lambda header: scores[header])
    if not scores[best].known_roles and not scores[best].names:
        start = quote(lines[0].strip(), 40)
        cause = f"it is neither JSON nor a table with a header (it starts with {start})"
        remedy = (
            "Give JSON Lines, JSON, or CSV whose first row names the columns: "
            "id, prediction, truth. For two files with a text on each line, use "
            "--set join=position."
        )
        raise RefevalError(cause, where=f"{source}, line 1", remedy=remedy)
    return best


def _refuse_bare_rows(lines: list[str], table: Table, given: GivenColumns) -> None:
    """Refuse a file that starts with a sample, which would be lost if it were read as a header."""
    lines = [line for line in lines if line.strip()]
    separator = max(_SEPARATORS_BY_RARITY, key=lambda separator: _count_split(lines, separator))
    rows = [_split(line, separator) for line in lines]
    after_key = key_separator(lines[0])
    # Where the rest of each line is one text, its commas are no separators.
    if after_key and (after_key != separator or len(set(map(len, rows))) > 1):
        rows = [line.strip().split(after_key, 1) for line in lines]
    has_known_names = any(len(table.vocabulary.roles_among(row)) > 1 for row in rows)
    if not has_known_names and len(rows[0]) > 1 and starts_with_a_sample(rows, table.vocabulary):
        raise no_header(rows, table.source, given)


def _is_key_and_text(lines: list[str]) -> bool:
    """Tell lines that are a file's name and a text as it is, with no quotes around it."""
    separator = key_separator(lines[0])
    return bool(separator) and not any(f'{separator}"' in line for line in lines)


def _add_keys_and_texts(table: Table, lines: Iterator[str], names: Sequence[str]) -> None:
    """Add rows of two cells, of which the second is all that follows the first separator."""
    separator = None
    numbered = ((number, line) for number, line in enumerate(lines, 1) if line.strip())
    while batch := list(islice(numbered, _ROWS_AT_A_TIME)):
        separator = separator or key_separator(batch[0][1]) or ""
        rows = []
        for _number, line in batch:
            key, _, text = line.partition(separator)
            rows.append({names[0]: key.strip(), names[1]: text.strip()})
        table.add_rows(rows, [number for number, _ in batch])


def _separator_for(lines: list[str], given: GivenColumns, source: str) -> str:
    """Choose the separator that cuts the most lines into as many cells as there are names."""
    fitting = {}
    for separator in _SEPARATORS_BY_RARITY:
        widths = [len(_split(line, separator)) for line in lines]
        fitting[separator] = widths.count(len(given.names))
    separator = max(fitting, key=fitting.__getitem__)
    if not fitting[separator]:
        cause = f"{given.key} names {count(len(given.names), 'column')}, and no row has so many"
        raise RefevalError(cause, where=source, remedy="Name each column, in their order.")
    return separator


def _count_split(lines: list[str], separator: str) -> int:
    return sum(separator in line for line in lines)


def _split(line: str, separator: str) -> list[str]:
    """Split one line roughly, to see what it holds."""
    text = line[:_HEADER_CHARS].rstrip("\r\n")
    return next(csv.reader([text], delimiter=separator, skipinitialspace=True), [])


def _score_header(line: str, separator: str, vocabulary: Vocabulary) -> _HeaderScore:
    cells = [cell.strip(' "\r\n') for cell in line[:_HEADER_CHARS].split(separator)]
    known_roles = len(vocabulary.roles_among(cells))
    filled = [cell for cell in cells if cell]
    if len(filled) >= _FEWEST_NAMES and all(map(_looks_like_name, filled)):
        return _HeaderScore(known_roles, names=len(filled))
    return _HeaderScore(known_roles, names=0)


def _looks_like_name(cell: str) -> bool:
    return len(cell) <= _LONGEST_NAME and bool(_NAME.fullmatch(cell))


def _parse_records(
    lines: Iterator[str], header: _Header, source: str, width: int
) -> Iterator[_Record]:
    """Split lines into records of `width` cells. With 0, the first is the header, and sets it."""
    # The reader does not give back the text of a record that it refuses.
    record_lines: list[str] = []

    def recorded_lines() -> Iterator[str]:
        for line in lines:
            record_lines.append(line)
            yield line

    separator = header.separator
    reader = csv.reader(recorded_lines(), delimiter=separator, skipinitialspace=True, strict=True)
    while True:
        line = header.lines_above + reader.line_num + 1
        record_lines.clear()
        try:
            cells = next(reader)
        except StopIteration:
            return
        except csv.Error as error:
            if "field limit" in str(error):
                raise line_too_long(source, line) from error
            if len(record_lines) > 1 or "end of data" in str(error):
                raise _unclosed_quote(f"{source}, line {line}") from error
            cells = _split_leniently(record_lines[0], separator, width, f"{source}, line {line}")

        rows_within = _rows_within(record_lines, separator, width, line)
        # Tabs are seldom quoted, and no text has just a row's tabs in each of its lines.
        if rows_within and separator == "\t":
            yield from rows_within
            continue

        if not width:
            width = len(cells)
        if len(cells) < width and _is_cut_off(cells, record_lines[-1]):
            cause = f"the last row is cut off: it has {_widths(cells, width)}"
            remedy = "Complete or remove it."
            raise RefevalError(cause, where=f"{source}, line {line}", remedy=remedy)
        yield _Record(line, cells, len(rows_within))


def _rows_within(lines: list[str], separator: str, width: int, first_line: int) -> list[_Record]:
    """Give the rows that two stray quotes have made one record of, or none if it is one row."""
    if len(lines) == 1 or width == 1:
        return []
    rows = []
    for number, line in enumerate(lines, first_line):
        if not line.strip():
            continue
        cells = line.rstrip("\r\n").split(separator)
        # Prose has a space after its commas, and code is indented by tabs.
        is_prose = separator != "\t" and f"{separator} " in line
        if len(cells) != width or is_prose or not cells[0].strip():
            return []
        rows.append(_Record(number, cells))
    return rows


def _warn_of_stray_quotes(table: Table, records: list[_Record]) -> None:
    doubtful = [record for record in records if record.rows_within]
    if doubtful:
        first = doubtful[0]
        message = (
            f"{table.source}, line {first.line}: a quoted cell runs over {first.rows_within:,} "
            "lines that each look like a row, and they are read as one row. If the quotes are "
            "part of the text, put the cell in quotes and write them twice."
        )
        table.findings.append(warning("input-dropped", message))


def _split_leniently(line: str, separator: str, width: int, where: str) -> list[str]:
    """Split a line whose quotes break CSV's rules into `width` cells. 0 is any number."""
    text = line.rstrip("\r\n")
    # It may only have spaces after its closing quotes.
    cells = next(csv.reader([text], delimiter=separator, skipinitialspace=True))
    if not width or len(cells) == width:
        return cells
    # It may have been written with `join`, so that its quotes are just text.
    cells = text.split(separator)
    if len(cells) == width:
        return cells
    raise _unclosed_quote(where)


def _unclosed_quote(where: str) -> RefevalError:
    cause = "a quoted cell never ends: the row is cut off, or holds a stray quote"
    remedy = "Complete the row, and write quotes inside a cell twice."
    return RefevalError(cause, where=where, remedy=remedy)


def _is_cut_off(cells: list[str], last_line: str) -> bool:
    """Tell whether a short row ends the file inside a cell. A single cell may be a footer."""
    if last_line.endswith(("\n", "\r")):
        return False
    return len(cells) > 1 and bool(cells[-1].strip())


def _widths(cells: list[str], header_width: int) -> str:
    return f"{count(len(cells), 'cell')} and the header has {header_width}"


def _add_records(
    table: Table, records: Iterator[_Record], header: list[str], separator: str
) -> None:
    """Add the records to the table as rows, under the header's names."""
    names = column_names(header, table.source)
    while True:
        batch = list(islice(records, _ROWS_AT_A_TIME))
        if not batch:
            return
        _settle_decimal_commas(batch, separator)
        _warn_of_stray_quotes(table, batch)
        rows = []
        lines = []
        for line, cells, _ in batch:
            if _are_blank(cells) or _repeats_header(cells, header):
                continue
            if _is_comment(cells):
                table.leave_out(f"{table.source}, line {line}", cells[0].strip())
                continue
            rows.append(_as_row(names, cells, table.source, line))
            lines.append(line)
        table.add_rows(rows, lines)


def _settle_decimal_commas(records: list[_Record], separator: str) -> None:
    """Rewrite `10,125` as `10.125`, in place, where the file's commas are decimal ones.

    Elsewhere such a comma may separate thousands. Any other decimal comma speaks for itself.
    """
    text = "\n".join(chain.from_iterable(record.cells for record in records))
    if not _THREE_DECIMALS.search(text):
        return
    has_decimal_commas = any(map(DECIMAL_COMMA.fullmatch, text.split("\n")))
    if not has_decimal_commas and (separator != ";" or _DECIMAL_POINT.search(text)):
        return
    for record in records:
        for place, cell in enumerate(record.cells):
            if _THREE_DECIMALS.fullmatch(cell):
                record.cells[place] = cell.replace(",", ".")


def _are_blank(cells: list[str]) -> bool:
    return not any(map(str.strip, cells))


def _is_comment(cells: list[str]) -> bool:
    return cells[0].lstrip().startswith("#") and _are_blank(cells[1:])


def _repeats_header(cells: list[str], header: list[str]) -> bool:
    """Tell whether a row is the header again, as where shards were concatenated."""
    if len(cells) != len(header) or cells[1:] != header[1:]:
        return False
    # A later shard's first cell may start with a byte order mark.
    return plain_name(cells[0]) == plain_name(header[0])


def _as_row(names: list[str], cells: list[str], source: str, line: int) -> Row:
    """Pair the cells with their names. Missing cells are empty, and extra ones must be blank."""
    width = len(names)
    if len(cells) < width:
        cells = cells + [""] * (width - len(cells))
    elif len(cells) > width and not _are_blank(cells[width:]):
        cause = f"the row has {_widths(cells, width)}"
        remedy = "Put quotes around each cell that holds the separator."
        raise RefevalError(cause, where=f"{source}, line {line}", remedy=remedy)
    return dict(zip(names, cells, strict=False))
