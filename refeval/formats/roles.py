"""Which column is which: a Table's columns, sorted into roles."""

import marshal
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from refeval.core.columns import Packed, constant
from refeval.core.errors import RefevalError
from refeval.core.messages import first_few, quote
from refeval.core.samples import Rows
from refeval.formats import vocabulary
from refeval.formats.table import Table, like, plain_name
from refeval.formats.values import (
    as_name,
    as_names,
    first_values,
    is_nothing,
    structure_in,
    unwrapped,
)
from refeval.formats.vocabulary import Columns, Tier
from refeval.runtime import limits
from refeval.formats.images import is_label_path

FIELDS = ("id", "prediction", "truth", "image", "query", "width", "height", "split")
NO_COLUMN = "none"

_PEEK = 50


class Finder:
    """Hands out a table's columns, each to one role."""

    def __init__(self, table: Table, fields: Mapping[str, str]) -> None:
        self.table = table
        self.paths = {role: path for role, path in fields.items() if path != NO_COLUMN}
        self.settled = set(fields)
        self._outer: dict[str, list[str]] = {}
        self._inner: dict[str, list[str]] = {}
        for name, column in table.columns.items():
            self._outer.setdefault(plain_name(str(name)), []).append(name)
            for key in {
                key for value in column[:_PEEK] if isinstance(value, Mapping) for key in value
            }:
                self._inner.setdefault(plain_name(str(key)), []).append(f"{name}.{key}")

    def find(self, role: str, tiers: Iterable[Tier], *, nested: bool = False) -> None:
        """Give the role the match of the first tier that has one."""
        for tier in tiers:
            if role in self.settled:
                return
            matches = [path for name in tier for path in self.matches(name, nested=nested)]
            if matches := self._distinct(list(dict.fromkeys(matches))):
                if len(matches) > 1:
                    raise RefevalError(
                        f"either of the columns {' and '.join(map(quote, sorted(matches)))} could be the {role}",
                        where=self.table.source,
                        remedy=f"Choose one, as in --field {role}={min(matches)}.",
                    )
                self.assign(role, matches[0])

    def assign(self, role: str, path: str) -> None:
        self.paths[role] = path
        self.settled.add(role)

    def matches(self, name: str, *, nested: bool = False) -> list[str]:
        """The free columns that go by this name."""
        if "," in name:
            parts = [self.matches(part, nested=nested) for part in name.split(",")]
            return [",".join(part[0] for part in parts)] if all(parts) else []
        outer, dot, steps = name.partition(".")
        paths = [
            f"{path}{dot}{steps}"
            for path in (self._inner if nested else self._outer).get(outer, [])
        ]
        return [
            path
            for path in paths
            if not self._is_taken(path) and (not dot or self.table.column(path))
        ]

    def peek(self, path: str) -> list[Any]:
        return first_values(self.table.column(path) or [])

    def _is_taken(self, path: str) -> bool:
        taken = {plain_name(part) for paths in self.paths.values() for part in paths.split(",")}
        return plain_name(str(path)) in taken or plain_name(str(path).partition(".")[0]) in taken

    def _distinct(self, paths: list[str]) -> list[str]:
        """A copy of another column is no rival to it, and neither is a column with nothing in it."""
        if len(paths) < 2:
            return paths
        filled = [path for path in reversed(paths) if self.peek(path)]
        contents = {
            hash(tuple(hash(repr(value)) for value in self.table.column(path) or ())): path
            for path in filled
        }
        return list(contents.values()) or paths[:1]


def prediction_rows(
    table: Table, fields: Mapping[str, str], columns: Columns, *, truth_elsewhere: bool
) -> Rows:
    finder = Finder(table, fields)
    if columns.truth_is_query:
        finder.find("prediction", [columns.readings])
        _require(finder, "prediction", "Name the column of checks with --field prediction=COLUMN.")
        rows = _rows(finder, columns)
        return replace(
            rows,
            roles={**rows.roles, "truth": rows.roles.get("query") or constant(None, rows.size)},
        )
    for nested in (False, True):
        finder.find("truth", _truth_tiers(columns), nested=nested)
        _find_reply(finder, columns, nested)
    if "prediction" in finder.paths:
        finder.find("truth", columns.either_side)
    elif truth_elsewhere or "truth" in finder.paths:
        finder.find(
            "prediction", [*reversed(columns.either_side), ("result",), ("text",), ("value",)]
        )
    else:
        finder.find("prediction", [("answer",), ("result",)])
        finder.find("truth", columns.either_side if "prediction" in finder.paths else [])
    or_truth = (
        ""
        if truth_elsewhere or "truth" in finder.paths
        else ", or give the annotations with --truth FILE"
    )
    _require(finder, "prediction", f"Name it with --field prediction=COLUMN{or_truth}.")
    if not truth_elsewhere:
        finder.find("truth", columns.either_side, nested=True)
        finder.find("truth", [columns.last_resort_truths])
        _require(
            finder,
            "truth",
            "Name it with --field truth=COLUMN, or give the annotations with --truth FILE.",
        )
    rows = _rows(finder, columns)
    if columns.in_words:
        _refuse_long_replies(rows, parsed=not table.in_memory)
    return rows


def _refuse_long_replies(rows: Rows, *, parsed: bool) -> None:
    """A reply that a file holds as a list or a mapping is measured as it is stored."""
    most = limits.current().max_reply_chars
    for row, reply in enumerate(rows.roles["prediction"]):
        if type(reply) is str:
            length = len(reply)
        elif parsed:
            length = len(marshal.dumps(reply, 2))
        else:
            continue  # The caller's own objects, such as arrays, have no limit.
        if length > most:
            raise limits.exceeded(
                "max_reply_chars", "the reply has more than {} characters", rows.locate(row)
            )


def truth_rows(table: Table, fields: Mapping[str, str], columns: Columns) -> Rows:
    finder = Finder(table, fields)
    for nested in (False, True):
        tiers = [
            *_truth_tiers(columns),
            *columns.either_side,
            columns.last_resort_truths,
            ("value",),
        ]
        finder.find("truth", tiers, nested=nested)
    _require(finder, "truth", "Name it with --field truth=COLUMN.")
    return _rows(finder, columns)


def _truth_tiers(columns: Columns) -> list[Tier]:
    return [("truth",), (*vocabulary.CERTAIN_TRUTH, *columns.truths)]


def _find_reply(finder: Finder, columns: Columns, nested: bool) -> None:
    """A model's raw reply is preferred to another tool's reading of it, even to one called `prediction`."""
    if not columns.in_words:
        finder.find(
            "prediction", [columns.readings, ("prediction",), vocabulary.RAW_REPLY], nested=nested
        )
    if "prediction" in finder.settled:
        return
    # Beside a truth and a reading, `answer` may be the raw form of either.
    readings = (*columns.readings, *(["answer"] if "truth" in finder.paths else []))
    tiers = [("prediction",), vocabulary.RAW_REPLY, readings]
    candidates = [
        name for tier in tiers[:2] for name in tier if finder.matches(name, nested=nested)
    ]
    if len(candidates) > 1:
        raw = [
            name
            for name in candidates
            if _is_free_text(finder.peek(finder.matches(name, nested=nested)[0]))
        ]
        tiers = [*(tuple(name for name in tier if name in raw) for tier in tiers[:2]), *tiers]
    finder.find("prediction", tiers, nested=nested)


def _is_free_text(values: list[Any]) -> bool:
    return any(isinstance(structure_in(value), str) for value in values)


def _require(finder: Finder, role: str, remedy: str) -> None:
    if role not in finder.paths:
        cause = f"no column holds the {role}; the columns are {first_few(map(str, finder.table.columns), 20)}"
        raise RefevalError(cause, where=finder.table.source, remedy=remedy)


def _rows(finder: Finder, columns: Columns) -> Rows:
    for role, names in vocabulary.CONTEXT.items():
        for nested in (False, True):
            usable = (
                path
                for name in names
                for path in finder.matches(name, nested=nested)
                if not any(isinstance(value, Mapping) for value in finder.peek(path))
                or role == "error"
            )
            if role not in finder.settled and (path := next(usable, None)):
                finder.assign(role, path)
    table = finder.table
    roles = {
        role: column
        for role, path in finder.paths.items()
        if (column := table.column(path)) is not None
    }
    if columns.in_words:
        _attach_scores(finder, roles)
    elif not table.files:
        for role in roles.keys() & {"prediction", "truth"}:
            roles[role] = _with_whole_paths(roles[role], table.folder)
    _tell_data_sets_apart(table, roles)
    # Ids stay among the tags until the join has chosen one. Splits and seeds are tags with a meaning.
    used = {plain_name(str(path)) for role, path in finder.paths.items() if role != "id"}
    tags = {
        str(name): column
        for name, column in table.columns.items()
        if plain_name(str(name)) not in used
    }
    tags |= {role: roles[role] for role in ("split", "seed", "error") if role in roles}
    paths = {role: str(path) for role, path in finder.paths.items()}
    if "id" in finder.settled and "id" not in paths:
        paths["id"] = NO_COLUMN
    return Rows(
        table.source, table.size, table.locate, roles, paths, tags, table.header, table.findings
    )


def _with_whole_paths(column: Sequence[Any], folder: Path) -> Sequence[Any]:
    """A path starts from its table's folder or, as many scripts write it, from the working one."""

    def whole(value: Any) -> Any:
        if not is_label_path(value):
            return value
        path = Path(value if os.sep != "/" else str(value).replace("\\", "/"))
        beside = folder / path
        return os.path.abspath(
            path if not os.path.exists(beside) and os.path.exists(path) else beside
        )  # noqa: PTH100, PTH110

    return like(column, map(whole, column))


def _attach_scores(finder: Finder, roles: dict[str, Sequence[Any]]) -> None:
    """A detector's script writes its candidates in one column and their scores in the next."""
    for path in (path for name in vocabulary.SCORE_LISTS for path in finder.matches(name)):
        if "prediction" in roles and any(
            isinstance(structure_in(unwrapped(v)), list) for v in finder.peek(path)
        ):
            pairs = zip(roles["prediction"], finder.table.columns[path], strict=True)
            scored = (
                each if is_nothing(each) else {"detections": each, "scores": scores}
                for each, scores in pairs
            )
            roles["prediction"] = like(roles["prediction"], scored)
            return


def _tell_data_sets_apart(table: Table, roles: dict[str, Sequence[Any]]) -> None:
    """RefCOCO's val and RefCOCO+'s val are two splits."""
    datasets = table.column("dataset")
    if "split" in roles and datasets is not None and len(set(names := as_names(datasets))) > 1:
        pairs = zip(names, roles["split"], strict=True)
        roles["split"] = Packed(f"{dataset}/{as_name(split)}" for dataset, split in pairs)
