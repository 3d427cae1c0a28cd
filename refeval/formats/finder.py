"""Search a table for the column of a role: by its name, by its words, or by its values."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from typing import Any

from refeval.core.errors import RefevalError
from refeval.core.messages import as_flags, first_few, quote
from refeval.formats.table import Table
from refeval.formats.values import first_values
from refeval.formats.vocabulary import CONTEXT, IDS, Columns, Tier, plain_name, side_named, stem_of

# The word of `--field` for "this file has none".
NO_COLUMN = "none"
_NAMES_OF_CONTEXT = {*IDS, *CONTEXT["image"], "query", "question", "prompt", "instruction"}
_ROWS_TO_FIND_INNER_KEYS = 50
# A model may refuse most of the time, so one good value in five makes a column worth a look.
_VALUES_TO_TEST = 20
_CELLS_PER_VALUE = 5
NAME_TOGETHER = "If they are all references, name them together"


class ColumnError(RefevalError):
    """No column, or more than one, could have a role."""

    sides_found = 0
    """How many of prediction and truth the file seems to have, for the task that looked."""


class Finder:
    """Hands out a table's columns, each to one role."""

    def __init__(self, table: Table, fields: Mapping[str, str], columns: Columns) -> None:
        self.table = table
        self.columns = columns
        self.named = set(fields)
        self.paths = {role: path for role, path in fields.items() if path != NO_COLUMN}
        if table.dialect:
            self.paths = {**table.dialect.fields, **self.paths}
        self.settled = {*fields, *self.paths}

        # The paths that go by each plain name: of the columns, and of the keys inside them.
        self._outer: dict[str, list[str]] = {}
        self._inner: dict[str, list[str]] = {}
        for name, column in table.columns.items():
            self._outer.setdefault(plain_name(str(name)), []).append(name)
            for key in _inner_keys(column):
                self._inner.setdefault(plain_name(str(key)), []).append(f"{name}.{key}")

    def has(self, role: str) -> bool:
        return role in self.paths

    def assign(self, role: str, path: str) -> None:
        self.paths[role] = path
        self.settled.add(role)

    def require(self, role: str, remedy: str) -> None:
        """Raise an error that lists the columns, unless the role has one."""
        if not self.has(role):
            listed = first_few(map(str, self.table.columns), 20)
            cause = f"no column holds the {role}; the columns are {listed}"
            candidates = [path for path in self._with_values() if self._may_be(path, role)]
            raise self._error(cause, remedy, role, candidates)

    def find(self, role: str, tiers: Iterable[Tier], *, nested: bool = False) -> None:
        """Give the role the match of the first tier that has one, unless it is settled."""
        for tier in tiers:
            if role in self.settled:
                return
            matches = self._distinct(self.matches(tier, nested=nested))
            self._assign_if_one(role, matches)

    def find_by_words(self, role: str) -> None:
        """Give a role that has no known name the column whose words and values both speak for it.

        Of a series such as `ref1` to `ref5` it takes the first, and a finding names the others.
        """
        if role in self.settled:
            return
        either_side = {name for tier in self.columns.either_side for name in tier}
        firsts: dict[str, str] = {}
        for path in self._with_values():
            stem = stem_of(path)
            is_series_of_truths = role == "truth" and stem in either_side
            if side_named(path) == role or is_series_of_truths:
                firsts.setdefault(stem if role == "truth" else path, path)
        self._assign_if_one(role, self._distinct(list(firsts.values())))

    def find_by_values(self, role: str) -> None:
        """In a file of one side, give its role the only column whose values could be that."""
        if role in self.settled:
            return
        candidates = self._with_values()
        if len(candidates) == 1 and self._may_be(candidates[0], role):
            self.assign(role, candidates[0])

    def _may_be(self, path: str, role: str) -> bool:
        return side_named(path) in (role, None)

    def truth_columns(self) -> list[str]:
        """List the columns that seem to hold the whole truth, such as `ref` and `ref_2`."""
        path = self.paths["truth"]
        free = self._free()
        found = [path]
        if self.columns.whole_truth:
            head = self.table.head(_ROWS_TO_FIND_INNER_KEYS)
            cells = {name: head.column(name) or () for name in (path, *free)}
            found = self.columns.whole_truth(path, cells)
        if path not in found:
            return found
        series = [name for name in free if stem_of(name) == stem_of(path)]
        return list(dict.fromkeys([path, *filter(self._holds_values, series), *found]))

    def matches(self, names: Iterable[str], *, nested: bool = False) -> list[str]:
        """List the paths of the free columns that go by these names, in the order of the names."""
        paths = []
        for name in names:
            if "," not in name:
                paths += self._matches_of(name, nested)
                continue
            parts = [self._matches_of(part, nested) for part in name.split(",")]
            if all(parts):
                paths.append(",".join(part[0] for part in parts))
        return list(dict.fromkeys(paths))

    def peek(self, path: str) -> list[Any]:
        """Give a column's first values that are not empty."""
        return first_values(self.table.column(path) or [])

    def _assign_if_one(self, role: str, matches: list[str]) -> None:
        if len(matches) > 1:
            listed = " and ".join(map(quote, sorted(matches)))
            cause = f"either of the columns {listed} could be the {role}"
            candidates = sorted(matches)
            remedy = "Choose one"
            is_series = len(set(map(stem_of, matches))) == 1
            if role == "truth" and self.columns.truth_is_list and is_series:
                candidates = [",".join(candidates)]
                remedy = NAME_TOGETHER
            flags = as_flags({"field": {role: candidates[0]}})
            raise self._error(cause, f"{remedy}, as in {flags}.", role, candidates)
        if matches:
            self.assign(role, matches[0])

    def _error(self, cause: str, remedy: str, role: str, candidates: list[str]) -> ColumnError:
        advice = [{"field": {role: path}} for path in candidates]
        error = ColumnError(cause, where=self.table.source, remedy=remedy, worth_trying=advice)
        found = [self.paths[side] for side in ("prediction", "truth") if self.has(side)]
        error.sides_found = min(2, sum(map(self._holds_values, [*found, *candidates])))
        return error

    def _free(self) -> list[str]:
        """List the columns that have no role, and whose names promise none."""
        free = []
        for name in map(str, self.table.columns):
            if not self._is_taken(name) and plain_name(name) not in _NAMES_OF_CONTEXT:
                free.append(name)
        return free

    def _with_values(self) -> list[str]:
        return [name for name in self._free() if self._holds_values(name)]

    def _holds_values(self, path: str) -> bool:
        return holds_values(self.table.column(path) or (), self.columns)

    def _matches_of(self, name: str, nested: bool) -> list[str]:
        outer, dot, steps = name.partition(".")
        known = self._inner if nested else self._outer
        paths = []
        for start in known.get(outer, []):
            path = f"{start}{dot}{steps}"
            if not self._is_taken(path) and (not steps or self.table.column(path)):
                paths.append(path)
        return paths

    def _is_taken(self, path: str) -> bool:
        taken = set(map(plain_name, ",".join(self.paths.values()).split(",")))
        # pandas calls a second `ref` `ref.1`, which is no part of the first.
        if path in self.table.columns:
            return plain_name(path) in taken
        return plain_name(path) in taken or plain_name(path.partition(".")[0]) in taken

    def _distinct(self, paths: list[str]) -> list[str]:
        """Leave out the columns that are empty or copy another, since they are no rivals."""
        if len(paths) < 2:
            return paths
        by_content = {}
        for path in reversed(paths):  # So that of two copies the first stays.
            if self.peek(path):
                cells = map(repr, self.table.column(path) or ())
                by_content[hash(tuple(map(hash, cells)))] = path
        return list(by_content.values()) or paths[:1]


def holds_values(column: Iterable[Any], columns: Columns) -> bool:
    """Tell whether a column's first cells could be a task's predictions or truths."""
    cells = first_values(islice(column, _ROWS_TO_FIND_INNER_KEYS), _VALUES_TO_TEST)
    if not cells or not columns.is_value:
        return False
    return _CELLS_PER_VALUE * sum(map(columns.is_value, cells)) >= len(cells)


def _inner_keys(column: Sequence[Any]) -> set[Any]:
    keys: set[Any] = set()
    for value in column[:_ROWS_TO_FIND_INNER_KEYS]:
        if isinstance(value, Mapping):
            keys.update(value)
    return keys
