"""A Table: one file's rows, as columns under the file's own names."""

import re
from array import array
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import chain
from operator import itemgetter
from pathlib import Path
from typing import Any

from refeval.core.columns import ABSENT, Packed
from refeval.core.errors import RefevalError
from refeval.core.messages import Finding
from refeval.formats.dialects import Dialect, dialect_of
from refeval.formats.values import is_too_deep, structure_in
from refeval.runtime import limits


@lru_cache(maxsize=4096)
def plain_name(name: str) -> str:
    """`Ground Truth`, `ground-truth` and `groundTruth` are all `ground_truth`."""
    spaced = re.sub(r"(?<=[a-z]{2})(?=[A-Z][a-z]|ID$)", "_", name.strip().lstrip("\ufeff#"))
    return re.sub(r"[\s_-]+", "_", spaced.lower()).strip("_")


@dataclass
class Table:
    source: str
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
    findings: list[Finding] = field(default_factory=list)
    dialect: Dialect | None = None

    def add_rows(self, rows: Sequence[Mapping[str, Any]], lines: Iterable[int] = ()) -> None:
        if not self.in_memory and is_too_deep(rows):
            self.lines.extend(lines)
            raise limits.too_deep(
                self.locate(self.size + [is_too_deep([row]) for row in rows].index(True))
            )
        if rows and not self.size and (dialect := dialect_of(rows[0])):
            self.dialect = dialect
            self.header |= {"dialect": dialect.name, **dialect.header}
        if self.dialect:
            rows = [
                self._converted(self.dialect, row, number)
                for number, row in enumerate(rows, self.size + 1)
            ]
        names = self.names_with(rows)
        # Past the limit the keys are data, and a column for each would take quadratic space.
        check_columns(len(names), self.source)
        self.add_columns(names, rows)
        self.lines.extend(lines)

    def names_with(self, rows: Sequence[Mapping[str, Any]]) -> list[str]:
        if self.columns.keys() >= set().union(*rows):
            return list(self.columns)
        return list(dict.fromkeys(chain(self.columns, *rows)))

    def add_columns(self, names: Iterable[str], rows: Sequence[Mapping[str, Any]]) -> None:
        """The rows as they are, whichever tool's they may look like."""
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

    def _converted(
        self, dialect: Dialect, row: Mapping[str, Any], number: int
    ) -> Mapping[str, Any]:
        try:
            return dialect.convert(row)
        except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError) as error:
            cause = (
                f"the file starts as {dialect.name} writes, but this row does not fit ({error!r})"
            )
            raise RefevalError(
                cause, where=f"{self.source}, row {number}", remedy="Correct or remove it."
            ) from error

    def head(self, size: int) -> "Table":
        return replace(
            self,
            size=min(size, self.size),
            columns={name: c[:size] for name, c in self.columns.items()},
        )

    def locate(self, row: int) -> str:
        if self.files:
            return self.files[row]
        has_lines = len(self.lines) >= max(self.size, row + 1)
        return (
            f"{self.source}, line {self.lines[row]}"
            if has_lines
            else f"{self.source}, row {row + 1}"
        )

    def column(self, path: str) -> Sequence[Any] | None:
        """The column at a dotted path, in any letter case. Several paths joined by commas make a list."""
        return find_column(self.columns, path)


def check_columns(count: int, source: object) -> None:
    if count > limits.current().max_columns:
        raise limits.exceeded(
            "max_columns", "its rows have more than {} different keys or columns", source
        )


def find_column(columns: Mapping[str, Sequence[Any]], path: str) -> Sequence[Any] | None:
    if (name := find_key(columns, path)) is not None:
        return columns[name]
    if "," in path:
        parts = [find_column(columns, part.strip()) for part in path.split(",")]
        found = [part for part in parts if part is not None]
        return (
            like(found[0], map(_joined, zip(*found, strict=True)))
            if len(found) == len(parts)
            else None
        )
    outer, _, step = path.rpartition(".")
    if not outer or (parent := find_column(columns, outer)) is None:
        return None
    child = like(parent, (_step_into(value, step) for value in parent))
    return child if any(value is not ABSENT for value in child) else None


def find_key(mapping: Mapping[Any, Any], wanted: str) -> Any:
    if wanted in mapping:
        return wanted
    return next((key for key in mapping if plain_name(str(key)) == plain_name(wanted)), None)


def like(column: Sequence[Any], values: Iterable[Any]) -> Sequence[Any]:
    """New values, stored as the column's are."""
    return list(values) if isinstance(column, list) else Packed(values)


def _joined(parts: tuple[Any, ...]) -> Any:
    return (
        ABSENT
        if all(part is ABSENT for part in parts)
        else [None if p is ABSENT else p for p in parts]
    )


def _step_into(value: Any, step: str) -> Any:
    value = structure_in(value)
    if isinstance(value, Mapping):
        return ABSENT if (key := find_key(value, step)) is None else value[key]
    if isinstance(value, list | tuple) and re.fullmatch(r"-?\d{1,9}", step):
        return value[int(step)] if -len(value) <= int(step) < len(value) else ABSENT
    # A parent that is null says that there is no value, which is more than saying nothing.
    return None if value is None else ABSENT
