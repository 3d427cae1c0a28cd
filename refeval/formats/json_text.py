"""JSON and JSON Lines, told apart by their content."""

import codecs
import json
import re
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

import msgspec

from refeval.core.errors import RefevalError
from refeval.core.finding import note
from refeval.core.phrases import first_few, quote
from refeval.formats.layouts import Reshape, add_document, is_keyed
from refeval.formats.table import Table
from refeval.formats.values import loads, structure_in
from refeval.formats.vocabulary import roles_among

_decode_lines = msgspec.json.Decoder(dict).decode_lines
_GAP = re.compile(r"[\s,\ufeff\x1a]*")
_TOKENS = re.compile(r'"(?:[^"\\]|\\.)*+"?|[\[\]{}]', re.DOTALL)


def read_json(table: Table, blocks: Iterator[bytes], reshape: Reshape) -> None:
    start = next(blocks) + next(blocks, b"")
    blocks = chain([start], blocks)
    try:
        if _is_one_row_a_line(start):
            _read_lines(table, blocks)
        else:
            _read_document(table, b"".join(blocks), reshape)
    except RecursionError as error:
        cause = "its JSON is nested too deeply"
        raise RefevalError(cause, where=table.source, remedy="Write one flat object a line.") from error


def _is_one_row_a_line(start: bytes) -> bool:
    """Either of the first two lines may be the broken one. A document's inner lines are indented, or end in `,`."""
    lines = [match[0].rstrip() for match, _ in zip(re.finditer(rb".*\S.*", start), range(2), strict=False)]
    if len(lines) < 2:
        return False
    first, second = lines
    return _is_json(first.rstrip(b",")) or (first.startswith(b"{") and second[:1] == b"{" and _is_json(second))


def _is_json(line: bytes) -> bool:
    try:
        loads(line)
    except ValueError:
        return False
    return True


def _read_lines(table: Table, blocks: Iterable[bytes]) -> None:
    first_line = 1
    for block in blocks:
        count = block.count(b"\n") + (not block.endswith(b"\n"))
        lines: Iterable[int] = range(first_line, first_line + count)
        try:
            rows = _decode_lines(block)
        except msgspec.DecodeError:
            rows = []
        if len(rows) != count:
            numbered = [pair for line in enumerate(block.split(b"\n"), first_line) for pair in _rows_of(table, *line)]
            lines, rows = [number for number, _ in numbered], [row for _, row in numbered]
        _add_without_summary(table, rows, list(lines))
        first_line += count


def _rows_of(table: Table, number: int, line: bytes) -> list[tuple[int, dict[str, Any]]]:
    line = line.removeprefix(codecs.BOM_UTF8).strip(b" \t\r\x1a")
    if not line:
        return []
    try:
        values = [loads(line)]
    except ValueError:
        values = [value for _, value in _values_in(line.decode(), table.source, number)]
    return [(number, row) for value in values for row in _as_rows(value, f"{table.source}, line {number}")]


def _as_rows(value: Any, where: str) -> list[dict[str, Any]]:
    """A line holds a row, a batch of rows, or a row that was encoded twice."""
    value = structure_in(value)
    rows = value if isinstance(value, list) else [value]
    if not all(isinstance(row, dict) for row in rows):
        remedy = 'Write each row as an object: {"id": ..., "prediction": ...}.'
        raise RefevalError(f"{quote(value)} is not a row", where=where, remedy=remedy)
    return rows


def _add_without_summary(table: Table, rows: list[dict[str, Any]], lines: list[int]) -> None:
    """Scripts write their settings before the rows and their score after them."""
    for end in (0, -1):
        if len(rows) + table.size > 1 and rows and not table.dialect and not roles_among(rows[end]):
            neighbour = table.columns or rows[-1 - end]
            if rows[end] and roles_among(neighbour) and rows[end].keys().isdisjoint(neighbour):
                summary, line = rows.pop(end), lines.pop(end)
                table.header |= summary
                message = f"{table.source}, line {line} holds {first_few(summary)}, and is not a sample."
                table.findings.append(note("not-a-sample", message))
    table.add_rows(rows, lines)


def _read_document(table: Table, content: bytes, reshape: Reshape) -> None:
    try:
        document = loads(content)
    except ValueError:
        # Objects that were written one after another, each over several lines.
        values = _values_in(content.decode(), table.source, 1)
        if len(values) > 1:
            for line, value in values:
                rows = _as_rows(value, f"{table.source}, line {line}")
                _add_without_summary(table, rows, [line] * len(rows))
            return
        document, content = values[0][1], b"{}"
    if is_keyed(document):
        json.loads(content, strict=False, object_pairs_hook=lambda pairs: _refuse_repeats(pairs, table.source))
    del content
    add_document(table, reshape(document, table.source))


def _refuse_repeats(pairs: list[tuple[str, Any]], source: str) -> None:
    """A JSON parser keeps the last of two equal keys, which would drop a row in silence."""
    seen: set[str] = set()
    if repeated := [key for key, _ in pairs if key in seen or seen.add(key)]:  # type: ignore[func-returns-value]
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
        values.append((line, value))
    return values


def _explain(error: ValueError, text: str, start: int, source: str, line: int) -> RefevalError:
    position = getattr(error, "pos", start)
    line += text.count("\n", start, min(position, len(text.rstrip())))
    where = f"{source}, line {line}"
    if text.startswith("{'", max(position - 1, 0)):
        cause = "this is Python's spelling of a dict, not JSON"
        return RefevalError(cause, where=where, remedy="Write it with json.dumps, not str or print.")
    if text[start] in "[{" and _is_left_open(text, start):
        remedy = "Was the writer interrupted? Complete or remove the unfinished row, or write the file again."
        return RefevalError("the JSON is cut off", where=where, remedy=remedy)
    cause = f"not valid JSON near {quote(text[max(position - 10, start) : position + 30])}"
    return RefevalError(cause, where=where, remedy="Correct or remove that line.")


def _is_left_open(text: str, start: int) -> bool:
    return sum((token in "[{") - (token in "]}") for token in _TOKENS.findall(text, start)) > 0
