"""JSON and JSON Lines, told apart by their content."""

import codecs
import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice
from typing import Any

import msgspec

from refeval.core.columns import repeats_in
from refeval.core.errors import RefevalError
from refeval.core.messages import first_few, note, quote
from refeval.formats.layouts import Reshape, add_document, is_keyed, not_a_row
from refeval.formats.table import Table
from refeval.formats.text import line_too_long, whole_lines
from refeval.formats.values import loads, structure_in
from refeval.runtime import limits

_decode_lines = msgspec.json.Decoder(dict).decode_lines
_GAP = re.compile(r"[\s,\ufeff\x1a]*")
_TOKENS = re.compile(r'"(?:[^"\\]|\\.)*+"?|[\[\]{}]', re.DOTALL)
_LIST_OF_ROWS = re.compile(rb'\s*+\[\s*+\{\s*+("[^"\\]{0,100}+")')
_PIECE = 1 << 20


def read_json(
    table: Table, blocks: Iterator[bytes], reshape: Reshape, *, named_lines: bool
) -> None:
    """With `named_lines`, the file's name says that it is no document on one long line."""
    try:
        start = _first_lines(blocks, table.source, named_lines)
        if _is_one_row_a_line(start):
            _read_lines(table, chain([bytes(start)], blocks))
        else:
            _read_document(table, start, blocks, reshape)
    except RecursionError as error:
        raise limits.too_deep(table.source) from error


def _first_lines(blocks: Iterator[bytes], source: str, named_lines: bool) -> bytearray:
    """The first line and some of what follows, unless that line is a long list, which is read in pieces."""
    start = bytearray()
    for block in blocks:
        start += block
        if b"\n" in block or (len(start) > _PIECE and _LIST_OF_ROWS.match(start)):
            break
        if named_lines and len(start) > limits.current().max_line_bytes:
            raise line_too_long(source, 1)
        _check_size(start, source)
    start += next(blocks, b"")
    return start


def _check_size(document: bytearray, source: str) -> None:
    if len(document) > limits.current().max_document_bytes:
        raise limits.exceeded(
            "max_document_bytes", "it is one JSON document of more than {} bytes", source
        )


def _is_one_row_a_line(start: bytearray) -> bool:
    """Either of the first two lines may be the broken one. A document's inner lines are indented, or end in `,`."""
    found = list(islice(re.finditer(rb"(?m)^[^\S\n]*+\S.*+", start), 2))
    if len(found) < 2:
        return False
    first, second = (match[0].rstrip() for match in found)
    return _is_json(first.rstrip(b",")) or (
        first.startswith(b"{") and second[:1] == b"{" and _is_json(second)
    )


def _is_json(line: bytes) -> bool:
    try:
        loads(line)
    except ValueError:
        return False
    except RecursionError:
        pass
    return True


def _read_lines(table: Table, blocks: Iterable[bytes]) -> None:
    rows: list[dict[str, Any]] = []
    lines: list[int] = []
    for numbers, block in whole_lines(blocks, table.source):
        more_rows, more_lines = _rows_in_block(block, numbers, table.source)
        rows, lines = rows + more_rows, [*lines, *more_lines]
        if table.size or len(rows) > 1:  # It takes a second row to tell whether the first is one.
            _add_without_summaries(table, rows, lines, {0, len(rows) - 1} if rows else ())
            rows, lines = [], []
    table.add_rows(rows, lines)


def _rows_in_block(
    block: bytes, numbers: range, source: str
) -> tuple[list[dict[str, Any]], Iterable[int]]:
    with suppress(msgspec.DecodeError, RecursionError):
        if len(rows := _decode_lines(block)) == len(numbers):
            return rows, numbers
    lines = enumerate(block.split(b"\n"), numbers[0]) if block.strip() else ()
    numbered = [
        (number, row) for number, line in lines if line for row in _rows_of(line, source, number)
    ]
    return [row for _, row in numbered], [number for number, _ in numbered]


def _rows_of(line: bytes, source: str, number: int) -> list[dict[str, Any]]:
    line = line.removeprefix(codecs.BOM_UTF8).strip(b" \t\r\x1a")
    try:
        values = [loads(line)] if line else []
    except (ValueError, RecursionError):
        values = [value for _, value in _values_in(line.decode(), source, number)]
    return [row for value in values for row in _as_rows(value, source, number)]


def _as_rows(value: Any, source: str, line: int) -> list[dict[str, Any]]:
    """A line holds a row, a batch of rows, or a row that was encoded twice."""
    value = structure_in(value)
    rows = value if isinstance(value, list) else [value]
    if not all(isinstance(row, dict) for row in rows):
        raise not_a_row(value, f"{source}, line {line}")
    return rows


def _add_without_summaries(
    table: Table, rows: list[dict[str, Any]], lines: list[int], places: Iterable[int]
) -> None:
    """Scripts write their settings before the rows and their score after them. `places` is where to look."""
    roles_among = table.vocabulary.roles_among
    keys = table.columns or next(filter(roles_among, rows[:4]), {})
    suspects = sorted(places) if roles_among(keys) and not table.dialect else []
    summaries = [
        at
        for at in suspects
        if rows[at] and rows[at].keys().isdisjoint(keys) and not roles_among(rows[at])
    ]
    for place in summaries:
        table.header |= rows[place]
        message = f"{table.source}, line {lines[place]} holds {first_few(rows[place])}, and is not a sample."
        table.findings.append(note("not-a-sample", message))
    for place in reversed(summaries):
        del rows[place], lines[place]
    table.add_rows(rows, lines)


def _read_document(
    table: Table, content: bytearray, blocks: Iterable[bytes], reshape: Reshape
) -> None:
    line, next_try = 1, _PIECE
    for block in blocks:
        content += block
        if len(content) >= next_try:
            rows, end = _leading_rows(content)
            if rows:
                add_document(table, reshape(rows, table))
                line += content.count(b"\n", 0, end)
                content[:end] = b"["
            next_try = _PIECE if rows else 2 * len(content)
        _check_size(content, table.source)
    _check_size(content, table.source)
    _add_whole_document(table, content, line, reshape)


def _leading_rows(content: bytearray) -> tuple[list[Any], int]:
    """The whole rows at the start of an unfinished list, and where the next begins.

    A row probably begins where the first one's first key does. If the list can be closed there, it does.
    """
    if opening := _LIST_OF_ROWS.match(content):
        gaps = list(re.finditer(rb"\}\s*+,\s*+(?=\{\s*+%b)" % re.escape(opening[1]), content))
        for gap in gaps[:-4:-1]:
            try:
                return loads(content[: gap.start()] + b"}]"), gap.end()
            except ValueError:
                continue
    return [], 0


def _add_whole_document(
    table: Table, content: bytearray, first_line: int, reshape: Reshape
) -> None:
    try:
        document = loads(content)
    except ValueError:
        # Objects that were written one after another, each over several lines.
        values = _values_in(content.decode(), table.source, first_line)
        if len(values) != 1:
            numbered = (
                (line, row) for line, value in values for row in _as_rows(value, table.source, line)
            )
            while chunk := list(islice(numbered, 4096)):
                _add_without_summaries(
                    table, [row for _, row in chunk], [line for line, _ in chunk], range(len(chunk))
                )
            return
        document, content = values[0][1], bytearray(b"{}")
    if is_keyed(document, table.vocabulary):
        json.loads(
            content,
            strict=False,
            object_pairs_hook=lambda pairs: _refuse_repeats(pairs, table.source),
        )
    content.clear()
    add_document(table, reshape(document, table))


def _refuse_repeats(pairs: list[tuple[str, Any]], source: str) -> None:
    """A JSON parser keeps the last of two equal keys, which would drop a row in silence."""
    if len(dict(pairs)) < len(pairs):
        repeated = repeats_in(key for key, _ in pairs)
        cause = f"{len(repeated):,} of its ids are repeated: {first_few(repeated)}"
        raise RefevalError(cause, where=source, remedy="Keep one row for each id.")


def _values_in(text: str, source: str, line: int) -> list[tuple[int, Any]]:
    """Each JSON value in the text, with its line."""
    decoder = json.JSONDecoder(strict=False)
    values = []
    start = end = 0
    while (following := _GAP.match(text, end).end()) < len(text):  # type: ignore[union-attr]
        line += text.count("\n", start, following)
        start = following
        try:
            value, end = decoder.raw_decode(text, start)
        except ValueError as error:
            raise _explain(error, text, start, source, line) from error
        except RecursionError as error:
            raise limits.too_deep(f"{source}, line {line}") from error
        values.append((line, value))
    return values


def _explain(error: ValueError, text: str, start: int, source: str, line: int) -> RefevalError:
    position = getattr(error, "pos", start)
    line += text.count("\n", start, min(position, len(text.rstrip())))
    where = f"{source}, line {line}"
    if text.startswith("{'", max(position - 1, 0)):
        cause = "this is Python's spelling of a dict, not JSON"
        return RefevalError(
            cause, where=where, remedy="Write it with json.dumps, not str or print."
        )
    if text[start] in "[{" and _is_left_open(text, start):
        remedy = "Was the writer interrupted? Complete or remove the unfinished row, or write the file again."
        return RefevalError("the JSON is cut off", where=where, remedy=remedy)
    cause = f"not valid JSON near {quote(text[max(position - 10, start) : position + 30])}"
    return RefevalError(cause, where=where, remedy="Correct or remove that line.")


def _is_left_open(text: str, start: int) -> bool:
    return sum((token in "[{") - (token in "]}") for token in _TOKENS.findall(text, start)) > 0
