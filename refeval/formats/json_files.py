"""Read JSON and JSON Lines files, which are told apart by their content."""

import codecs
import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import Any, NamedTuple

import msgspec

from refeval.core.columns import repeats_in
from refeval.core.errors import RefevalError
from refeval.core.messages import first_few, note, quote
from refeval.formats.layouts import Reshape, add_document, is_keyed, not_a_row
from refeval.formats.table import Table
from refeval.formats.text import line_too_long, whole_lines
from refeval.formats.values import loads, structure_in
from refeval.runtime import limits

# A long list is parsed whenever this many bytes have come, so that it is never in memory whole.
_PIECE = 1 << 20
# The list is cut where its first key comes again. A longer key is data, which will not come again.
_LONGEST_FIRST_KEY = 100
# Objects inside a row may start with the same key. Each wrong cut costs a parse of the whole piece.
_CUTS_TO_TRY = 3
# Lines of settings may come first. A row among the first few shows which keys a sample has.
_ROWS_TO_FIND_A_SAMPLE = 4
# Bounds the rows that are handed to the table at once.
_ROWS_AT_A_TIME = 4096
# How many characters around a syntax error its message quotes.
_QUOTED_BEFORE = 10
_QUOTED_AFTER = 30

_LIST_OF_ROWS = re.compile(rb'\s*+\[\s*+\{\s*+(?P<first_key>"[^"\\]{0,%d}+")' % _LONGEST_FIRST_KEY)
_FILLED_LINE = re.compile(rb"(?m)^[^\S\n]*+\S.*+")
# Between values there may be spaces, commas, byte order marks and DOS's end-of-file marks.
_START_OF_VALUE = re.compile(r"[^\s,\ufeff\x1a]")
_STRING_OR_BRACKET = re.compile(r'"(?:[^"\\]|\\.)*+"?|[\[\]{}]', re.DOTALL)

_decode_lines = msgspec.json.Decoder(dict).decode_lines


@dataclass
class _Batch:
    """Rows on their way to the table, and the line that each starts on."""

    rows: list[dict[str, Any]] = field(default_factory=list)
    lines: list[int] = field(default_factory=list)


class _Value(NamedTuple):
    """A parsed JSON value, and the line that it starts on."""

    line: int
    content: Any


class _LeadingRows(NamedTuple):
    """The whole rows at the start of an unfinished list, and the offset of the next row."""

    rows: list[Any]
    end: int


def read_json(
    table: Table, blocks: Iterator[bytes], reshape: Reshape, *, named_lines: bool
) -> None:
    """Add the rows in a file's UTF-8 blocks to the table, from JSON Lines or from one document.

    `reshape` is applied to a document only. `named_lines` says that the file is called `.jsonl`,
    so that a very long first line is held to the limit on lines.
    """
    try:
        start = _read_start(blocks, table.source, named_lines)
        if _is_json_lines(start):
            _read_lines(table, chain([bytes(start)], blocks))
        else:
            _read_document(table, start, blocks, reshape)
    except RecursionError as error:
        raise limits.too_deep(table.source) from error


# Telling the two formats apart


def _read_start(blocks: Iterator[bytes], source: str, named_lines: bool) -> bytearray:
    """Read the first line and a block more. Of a line that is a long list, read only a piece."""
    start = bytearray()
    for block in blocks:
        start += block
        if b"\n" in block:
            break
        if len(start) > _PIECE and _LIST_OF_ROWS.match(start):
            break
        if named_lines and len(start) > limits.current().max_line_bytes:
            raise line_too_long(source, 1)
        _check_document_size(start, source)
    start += next(blocks, b"")
    return start


def _is_json_lines(start: bytearray) -> bool:
    """Tell from a file's first two filled lines whether it has a value on each line."""
    lines = [match[0].rstrip() for match in islice(_FILLED_LINE.finditer(start), 2)]
    if len(lines) < 2:
        return False
    first, second = lines
    if _is_json(first.rstrip(b",")):
        return True
    # The first line may be broken. A document's second line would be indented, or end in a comma.
    return first.startswith(b"{") and second.startswith(b"{") and _is_json(second)


def _is_json(line: bytes) -> bool:
    try:
        loads(line)
    except ValueError:
        return False
    except RecursionError:
        pass  # The depth is reported when the line is read.
    return True


# JSON Lines


def _read_lines(table: Table, blocks: Iterable[bytes]) -> None:
    batch = _Batch()
    for numbers, block in whole_lines(blocks, table.source):
        _parse_block(batch, block, numbers, table.source)
        # It takes a second row to tell whether the first is a sample.
        if not table.size and len(batch.rows) < 2:
            continue
        first_and_last = []
        if batch.rows:
            first_and_last = sorted({0, len(batch.rows) - 1})
        _add_without_summaries(table, batch, first_and_last)
        batch = _Batch()
    table.add_rows(batch.rows, batch.lines)


def _parse_block(batch: _Batch, block: bytes, numbers: range, source: str) -> None:
    """Add the rows in a block of whole lines to the batch."""
    # The usual block has one strict JSON object on each line, and takes a single call.
    with suppress(msgspec.DecodeError, RecursionError):
        rows = _decode_lines(block)
        if len(rows) == len(numbers):
            batch.rows += rows
            batch.lines += numbers
            return

    if not block.strip():
        return
    for number, line in enumerate(block.split(b"\n"), numbers[0]):
        if not line:
            continue
        for value in _values_on_line(line, source, number):
            for row in _as_rows(value, source, number):
                batch.rows.append(row)
                batch.lines.append(number)


def _values_on_line(line: bytes, source: str, number: int) -> list[Any]:
    line = line.removeprefix(codecs.BOM_UTF8).strip(b" \t\r\x1a")
    if not line:
        return []
    try:
        return [loads(line)]
    except (ValueError, RecursionError):
        return [value.content for value in _parse_values(line.decode(), source, number)]


def _as_rows(value: Any, source: str, line: int) -> list[dict[str, Any]]:
    """List the rows in a value: a row, a list of rows, or either of them encoded twice."""
    value = structure_in(value)
    if isinstance(value, dict):
        return [value]
    if isinstance(value, list) and all(isinstance(row, dict) for row in value):
        return value
    raise not_a_row(value, f"{source}, line {line}")


def _add_without_summaries(table: Table, batch: _Batch, candidates: Iterable[int]) -> None:
    """Add a batch to the table, but move a script's settings or score into the table's header.

    `candidates` are the indices of the rows that may be such a summary, in rising order.
    """
    summaries = _find_summaries(table, batch.rows, candidates)
    for index in summaries:
        summary = batch.rows[index]
        table.header |= summary
        where = f"{table.source}, line {batch.lines[index]}"
        message = f"{where} holds {first_few(summary)}, and is not a sample."
        table.findings.append(note("not-a-sample", message))
    for index in reversed(summaries):
        del batch.rows[index]
        del batch.lines[index]
    table.add_rows(batch.rows, batch.lines)


def _find_summaries(
    table: Table, rows: list[dict[str, Any]], candidates: Iterable[int]
) -> list[int]:
    """Return the candidates that have no known key, and share none with the samples."""
    roles_among = table.vocabulary.roles_among
    sample = table.columns
    if not sample:
        sample = next(filter(roles_among, rows[:_ROWS_TO_FIND_A_SAMPLE]), {})
    # A tool's rows are converted, so their keys are not the table's columns.
    if table.dialect or not roles_among(sample):
        return []

    summaries = []
    for index in candidates:
        row = rows[index]
        if row and row.keys().isdisjoint(sample) and not roles_among(row):
            summaries.append(index)
    return summaries


# One document


def _read_document(
    table: Table, unparsed: bytearray, blocks: Iterable[bytes], reshape: Reshape
) -> None:
    """Read a list of rows piece by piece, and any other document whole."""
    line = 1
    size_to_try = _PIECE
    for block in blocks:
        unparsed += block
        if len(unparsed) >= size_to_try:
            leading = _parse_leading_rows(unparsed)
            if leading:
                add_document(table, reshape(leading.rows, table))
                line += unparsed.count(b"\n", 0, leading.end)
                unparsed[: leading.end] = b"["  # What is left is a list again.
                size_to_try = _PIECE
            else:
                # Doubling keeps the time linear for a document that cannot be cut.
                size_to_try = 2 * len(unparsed)
        _check_document_size(unparsed, table.source)
    _check_document_size(unparsed, table.source)
    _add_whole_document(table, unparsed, line, reshape)


def _check_document_size(document: bytearray, source: str) -> None:
    if len(document) > limits.current().max_document_bytes:
        cause = "it is one JSON document of more than {} bytes"
        raise limits.exceeded("max_document_bytes", cause, source)


def _parse_leading_rows(content: bytearray) -> _LeadingRows | None:
    """Parse the whole rows at the start of an unfinished list. None if it cannot be cut.

    An object that starts with the first row's first key is probably a row. It is one for sure if
    the list can be closed just before it.
    """
    opening = _LIST_OF_ROWS.match(content)
    if not opening:
        return None
    between_rows = rb"\}\s*+,\s*+(?=\{\s*+%b)" % re.escape(opening["first_key"])
    cuts = list(re.finditer(between_rows, content))
    for cut in reversed(cuts[-_CUTS_TO_TRY:]):
        with suppress(ValueError):
            rows = loads(content[: cut.start()] + b"}]")
            return _LeadingRows(rows, cut.end())
    return None


def _add_whole_document(
    table: Table, content: bytearray, first_line: int, reshape: Reshape
) -> None:
    try:
        document = loads(content)
    except ValueError:
        values = _parse_values(content.decode(), table.source, first_line)
        if len(values) != 1:
            _add_values_as_rows(table, values)
            return
        document = values[0].content
    else:
        if is_keyed(document, table.vocabulary):
            _refuse_repeated_keys(content, table.source)
    content.clear()  # Frees the text before the table is filled.
    add_document(table, reshape(document, table))


def _add_values_as_rows(table: Table, values: list[_Value]) -> None:
    """Add objects that were written one after another. Any of them may be a summary."""
    batch = _Batch()
    for line, content in values:
        for row in _as_rows(content, table.source, line):
            batch.rows.append(row)
            batch.lines.append(line)
            if len(batch.rows) == _ROWS_AT_A_TIME:
                _add_without_summaries(table, batch, range(len(batch.rows)))
                batch = _Batch()
    if batch.rows:
        _add_without_summaries(table, batch, range(len(batch.rows)))


def _refuse_repeated_keys(content: bytearray, source: str) -> None:
    """Raise an error for an object with two equal keys, of which a parser would drop one."""

    def check_object(pairs: list[tuple[str, Any]]) -> None:
        if len(dict(pairs)) < len(pairs):
            repeated = repeats_in(key for key, _ in pairs)
            cause = f"{len(repeated):,} of its ids are repeated: {first_few(repeated)}"
            raise RefevalError(cause, where=source, remedy="Keep one row for each id.")

    json.loads(content, strict=False, object_pairs_hook=check_object)


# Text that is not a single valid value


def _parse_values(text: str, source: str, line: int) -> list[_Value]:
    """Parse the JSON values that follow one another in a text, which starts on `line`."""
    decoder = json.JSONDecoder(strict=False)
    values: list[_Value] = []
    start = 0
    end = 0
    while True:
        following = _START_OF_VALUE.search(text, end)
        if not following:
            return values
        line += text.count("\n", start, following.start())
        start = following.start()
        try:
            content, end = decoder.raw_decode(text, start)
        except ValueError as error:
            raise _syntax_error(error, text, start, source, line) from error
        except RecursionError as error:
            raise limits.too_deep(f"{source}, line {line}") from error
        values.append(_Value(line, content))


def _syntax_error(error: ValueError, text: str, start: int, source: str, line: int) -> RefevalError:
    """Explain why the value at offset `start`, on `line`, could not be parsed."""
    position = getattr(error, "pos", start)
    end_of_text = len(text.rstrip())
    line += text.count("\n", start, min(position, end_of_text))

    if text.startswith("{'", max(position - 1, 0)):
        cause = "this is Python's spelling of a dict, not JSON"
        remedy = "Write it with json.dumps, not str or print."
    elif _is_left_open(text, start):
        cause = "the JSON is cut off"
        remedy = (
            "Was the writer interrupted? "
            "Complete or remove the unfinished row, or write the file again."
        )
    else:
        excerpt = text[max(position - _QUOTED_BEFORE, start) : position + _QUOTED_AFTER]
        cause = f"not valid JSON near {quote(excerpt)}"
        remedy = "Correct or remove that line."
    return RefevalError(cause, where=f"{source}, line {line}", remedy=remedy)


def _is_left_open(text: str, start: int) -> bool:
    """Tell whether a list or an object begins at `start`, and the text has too few closers."""
    if text[start] not in "[{":
        return False
    tokens = _STRING_OR_BRACKET.findall(text, start)
    opened = tokens.count("[") + tokens.count("{")
    closed = tokens.count("]") + tokens.count("}")
    return opened > closed
