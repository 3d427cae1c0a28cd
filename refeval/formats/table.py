"""A Table: one file's rows, as columns under the file's own names."""

import math
import re
from array import array
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from operator import itemgetter
from pathlib import Path
from typing import Any

from refeval.core.columns import ABSENT, Packed, concatenate, constant
from refeval.core.errors import RefevalError
from refeval.core.messages import Finding, note, quote
from refeval.core.samples import Origin
from refeval.formats.values import as_number, is_nothing, is_too_deep, structure_in
from refeval.formats.vocabulary import Dialect, Row, Vocabulary, plain_name
from refeval.runtime import limits

_WORDS_FOR_TOTALS = {"total", "totals", "grand total", "sum", "mean", "average", "overall"}
# The rows that pandas' `describe` puts below the mean. Elsewhere, `max` may be a sample's name.
_WORDS_BELOW_TOTALS = {"std", "sd", "stdev", "min", "25%", "50%", "75%", "median", "max"}
_ALL_WORDS = {*_WORDS_FOR_TOTALS, *_WORDS_BELOW_TOTALS, "count"}
_WORD_LENGTH = 40
_MOST_BYTES_OF_A_HEAD = 32_000_000
_SIZE = re.compile(r"\d{1,7} ?[x×*] ?\d{1,7}")
_SAMPLE_ROLES = {"prediction", "truth", "either"}


@dataclass
class Table:
    """The rows of one file. A reader makes an empty one, and adds the rows as it finds them."""

    source: str
    vocabulary: Vocabulary = field(default_factory=Vocabulary)
    in_memory: bool = False
    size: int = 0
    columns: dict[str, Any] = field(default_factory=dict)
    lines: "array[int]" = field(default_factory=lambda: array("q"))
    """The line that each row starts on; empty where the format has none."""
    files: Sequence[str] = ()
    """Where each row is a file of its own."""
    folder: Path = Path()
    """What the paths in its rows start from."""
    header: dict[str, Any] = field(default_factory=dict)
    """What the file stores beside its rows."""
    origin: Origin = Origin()
    findings: list[Finding] = field(default_factory=list)
    dialect: Dialect | None = None
    rows_left_out: list[int] = field(default_factory=list)
    """For each row of totals, how many samples came before it."""
    originals: list[Row] | None = None
    """If it is a list, it gets each sample's row as the file has it."""

    def add_rows(self, rows: Sequence[Row], lines: Iterable[int] = ()) -> None:
        """Add rows as samples: check their size, drop totals, and convert a tool's own form."""
        self.lines.extend(lines)
        if not self.in_memory and is_too_deep(rows):
            are_too_deep = [is_too_deep([row]) for row in rows]
            raise limits.too_deep(self.locate(self.size + are_too_deep.index(True)))

        rows = self._without_totals(rows)
        if self.originals is not None:
            self.originals += rows
        if rows and not self.size:
            self.dialect = self.vocabulary.dialect_of(rows[0])
        if self.dialect:
            self.origin = self.origin._replace(tool=self.dialect.tool)
            rows = self._converted(rows, self.dialect)

        names = self.names_with(rows)
        # Past the limit the keys are data, and a column for each would take quadratic space.
        check_columns(len(names), self.source)
        self.add_columns(names, rows)

    def names_with(self, rows: Sequence[Row]) -> list[str]:
        """List the columns that the table would have with these rows added."""
        if self.columns.keys() >= set().union(*rows):
            return list(self.columns)
        return list(dict.fromkeys(chain(self.columns, *rows)))

    def add_columns(self, names: Iterable[str], rows: Sequence[Row]) -> None:
        """Add rows as they are, with none of the steps of `add_rows`."""
        for name in names:
            try:
                values = list(map(itemgetter(name), rows))
            except KeyError:
                values = [row.get(name, ABSENT) for row in rows]
            if self.in_memory:
                self.columns.setdefault(name, [ABSENT] * self.size).extend(values)
                continue
            if name not in self.columns:
                self.columns[name] = Packed([ABSENT] * self.size)
            self.columns[name].add(values)
        self.size += len(rows)

    def head(self, size: int) -> "Table":
        """Copy the first rows, and fewer of them if they are very long."""
        nbytes = sum(getattr(column, "nbytes", 0) for column in self.columns.values())
        size = min(size, _MOST_BYTES_OF_A_HEAD * self.size // (nbytes + 1) + 1)
        columns = {name: column[:size] for name, column in self.columns.items()}
        return replace(self, size=min(size, self.size), columns=columns)

    def locate(self, row: int) -> str:
        """Name a row for a message: by its file, its line, or its number in the file."""
        if self.files:
            return self.files[row]
        if len(self.lines) >= max(self.size, row + 1):
            return f"{self.source}, line {self.lines[row]}"
        left_out_above = sum(place <= row for place in self.rows_left_out)
        return f"{self.source}, row {row + left_out_above + 1}"

    def column(self, path: str) -> Sequence[Any] | None:
        """Find a column, as `find_column` does."""
        return find_column(self.columns, path)

    def leave_out(self, where: str, text: str) -> None:
        """Note that a line or a row, which starts with this text, is not a sample."""
        message = f"{where} ({quote(text, 30)}) is not a sample."
        self.findings.append(note("not-a-sample", message))

    def _without_totals(self, rows: Sequence[Row]) -> list[Row]:
        if not _may_have_totals(rows):
            return list(rows)
        kept: list[Row] = []
        for row in rows:
            starts_blank = False
            for value in row.values():
                if not _is_blank(value):
                    break
                starts_blank = True
            else:
                value = None
            is_a_word = type(value) is str and _as_word(value) in _ALL_WORDS
            if is_a_word and self._is_totals(row, _as_word(value), self.size + len(kept)):
                self._drop_row(self.size + len(kept), value.strip())
            elif starts_blank and value is not None and self._is_bare_figures(row):
                self._drop_row(self.size + len(kept), str(value).strip())
            else:
                kept.append(row)
        return kept

    def _is_totals(self, row: Row, word: str, samples_above: int) -> bool:
        """Tell whether a row that starts with a word such as "Total" is one of totals.

        The word may also be a sample's id, query or caption. Totals have no reply and no truth in
        words, and either leave a cell empty or hold only numbers.
        """
        filled = [name for name in row if not _is_blank(row[name])]
        word_column, *other_columns = filled
        if word in _WORDS_BELOW_TOTALS and self.rows_left_out[-1:] != [samples_above]:
            return False
        if word == "count" and not _states(row, samples_above):
            return False
        is_unanswered = not other_columns and any(cell is None for cell in row.values())
        if is_unanswered and self.vocabulary.roles_among([word_column]) == {"id"}:
            return False
        in_words = [name for name in other_columns if not _is_number(row[name])]
        if self.vocabulary.roles_among(in_words) & _SAMPLE_ROLES:
            return False
        word_is_a_value = self.vocabulary.roles_among([word_column]) & {*_SAMPLE_ROLES, "query"}
        if word_is_a_value and self.vocabulary.roles_among(other_columns) & {"id", "image"}:
            return False
        has_empty_cell = len(filled) < max(len(row), len(self.columns))
        return has_empty_cell or not (in_words or word_is_a_value)

    def _is_bare_figures(self, row: Row) -> bool:
        """Tell totals without a word: figures, beside an empty id and an empty answer or truth."""
        filled = [name for name in row if not _is_blank(row[name])]
        if self.vocabulary.roles_among(filled) or not all(_is_number(row[name]) for name in filled):
            return False
        roles = self.vocabulary.roles_among(row)
        return bool(roles & {"id", "image"} and roles & _SAMPLE_ROLES)

    def _drop_row(self, row: int, word: str) -> None:
        self.leave_out(self.locate(row), word)
        self.rows_left_out.append(row)
        if len(self.lines) > row:
            del self.lines[row]

    def _converted(self, rows: Sequence[Row], dialect: Dialect) -> list[Row]:
        converted = []
        for number, row in enumerate(rows, self.size + 1):
            try:
                converted.append(dialect.convert(row))
            except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError) as error:
                raise RefevalError(
                    f"the file starts as {dialect.tool} writes, but this row does not fit "
                    f"({error!r})",
                    where=f"{self.source}, row {number}",
                    remedy="Correct or remove it.",
                ) from error
        return converted


def _may_have_totals(rows: Sequence[Row]) -> bool:
    """Rule out totals by the rows' first cells. Every row of every file comes here."""
    cells: list[Any] = [next(iter(row.values()), None) for row in rows]
    kinds = set(map(type, cells))
    if kinds != {str}:
        return kinds != {int}
    return any(map(_is_blank, cells)) or not _ALL_WORDS.isdisjoint(map(_as_word, cells))


def _is_blank(value: Any) -> bool:
    if type(value) is str:
        return not value or value.isspace()
    return value is None or (type(value) is float and math.isnan(value))


def _as_word(text: str) -> str:
    """Spell a short cell plainly. A long one is no word for totals."""
    if len(text) >= _WORD_LENGTH:
        return ""
    return text.strip().lower().rstrip(":")


def _states(row: Row, number: int) -> bool:
    """Tell whether each of a row's figures is this number."""
    cells = [cell for cell in row.values() if _is_number(cell) and not _is_blank(cell)]
    return set(map(as_number, cells)) == {number}


def _is_number(value: Any) -> bool:
    if not isinstance(value, str | int | float):
        return False
    try:
        as_number(value)
    except ValueError:
        return is_nothing(value)
    return True


def check_columns(count: int, source: object) -> None:
    """Refuse a table with more columns than the limit."""
    if count > limits.current().max_columns:
        cause = "its rows have more than {} different keys or columns"
        raise limits.exceeded("max_columns", cause, source)


def find_column(columns: Mapping[str, Sequence[Any]], path: str) -> Sequence[Any] | None:
    """Find the column at a path, in any letter case.

    Dots go inside a column: `size.0`. Several paths joined by commas make a column of lists.
    """
    name = find_key(columns, path)
    if name is not None:
        return columns[name]
    if "," in path:
        return _zip_columns(columns, path.split(","))

    # A key may hold dots itself, so the column's name may end at any of them.
    for outer, inner in _cuts_at_dots(path):
        name = find_key(columns, outer)
        if name is None:
            continue
        child = like(columns[name], (_follow(value, inner) for value in columns[name]))
        if any(value is not ABSENT for value in child):
            return child
    return None


def find_key(mapping: Mapping[Any, Any], wanted: str) -> Any:
    """Find the key that is this name in some spelling. None if there is none."""
    if wanted in mapping:
        return wanted
    for key in mapping:
        if plain_name(str(key)) == plain_name(wanted):
            return key
    return None


def like(column: Sequence[Any], values: Iterable[Any]) -> Sequence[Any]:
    """Make a column of new values, stored as the given column's are."""
    if isinstance(column, list):
        return list(values)
    return Packed(values)


def stack(parts: Sequence[tuple[Mapping[str, Sequence[Any]], int]]) -> dict[str, Sequence[Any]]:
    """Put sets of columns one below the other. Each set is given with its number of rows."""
    spellings: dict[str, str] = {}
    plain_parts: list[tuple[Mapping[str, Sequence[Any]], int]] = []
    for columns, size in reversed(parts):  # So that the first part's spelling wins.
        spellings |= {plain_name(name): name for name in columns}
        by_plain_name = {plain_name(name): column for name, column in columns.items()}
        plain_parts.insert(0, (by_plain_name, size))

    stacked = {}
    for key, name in spellings.items():
        pieces = [columns.get(key, constant(ABSENT, size)) for columns, size in plain_parts]
        stacked[name] = concatenate(pieces)
    return stacked


def _zip_columns(columns: Mapping[str, Sequence[Any]], paths: list[str]) -> Sequence[Any] | None:
    found = []
    for path in paths:
        column = find_column(columns, path.strip())
        if column is None:
            return None
        found.append(column)
    return like(found[0], map(_as_one_value, zip(*found, strict=True)))


def _as_one_value(parts: tuple[Any, ...]) -> Any:
    if all(part is ABSENT for part in parts):
        return ABSENT
    return [None if part is ABSENT else part for part in parts]


def _cuts_at_dots(path: str) -> list[tuple[str, str]]:
    """List the ways to cut a path in two at a dot, the longest start first."""
    dots = [place for place, character in enumerate(path) if character == "."]
    return [(path[:dot], path[dot + 1 :]) for dot in reversed(dots)]


def _follow(value: Any, path: str) -> Any:
    """Take the item at a dotted path out of a cell."""
    value = structure_in(value)
    item = _step_into(value, path)
    if item is not ABSENT or "." not in path:
        return item
    for step, rest in _cuts_at_dots(path):
        item = _step_into(value, step)
        if item is not ABSENT:
            return _follow(item, rest)
    return ABSENT


def _step_into(value: Any, step: str) -> Any:
    """Take the item with this key or index out of a list, a mapping, or a size such as 640x480."""
    if isinstance(value, str) and _SIZE.fullmatch(value):
        value = re.findall(r"\d+", value)
    if value is None:
        return None  # A null parent says that there is no value, which is more than saying nothing.
    if isinstance(value, Mapping):
        key = find_key(value, step)
        if key is not None:
            return value[key]
    is_index = re.fullmatch(r"-?\d{1,9}", step)
    if isinstance(value, list | tuple) and is_index and -len(value) <= int(step) < len(value):
        return value[int(step)]
    return ABSENT
