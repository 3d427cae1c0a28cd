"""Which column is which: from a Table to Rows, whose columns are sorted by role."""

import marshal
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from refeval.core.columns import Packed, constant
from refeval.core.errors import RefevalError
from refeval.core.messages import Finding, as_flags, first_few, quote
from refeval.core.samples import Origin, Rows, input_dropped, locate_across
from refeval.formats.images import is_label_path
from refeval.formats.table import Table, like, stack
from refeval.formats.values import (
    as_name,
    as_names,
    as_numbers,
    first_values,
    is_nothing,
    structure_in,
)
from refeval.formats.vocabulary import (
    CERTAIN_TRUTH,
    CONTEXT,
    IDS,
    RAW_REPLY,
    Columns,
    Tier,
    plain_name,
    side_named,
    stem_of,
)
from refeval.runtime import limits

# The roles that `--field` can name, and its word for "this file has none".
FIELDS = ("id", "prediction", "truth", "image", "query", "width", "height", "split")
NO_COLUMN = "none"
_NAMES_OF_CONTEXT = {*IDS, *CONTEXT["image"], "query", "question", "prompt", "instruction"}
_ROWS_TO_FIND_INNER_KEYS = 50
# A model may refuse most of the time, so one good value in five makes a column worth a look.
_VALUES_TO_TEST = 20
_CELLS_PER_VALUE = 5
_NAME_TOGETHER = "If they are all references, name them together"


class ColumnError(RefevalError):
    """No column, or more than one, could have a role."""

    sides_found = 0
    """How many of prediction and truth the file seems to have, for the task that looked."""


def prediction_rows(
    table: Table, fields: Mapping[str, str], columns: Columns, *, truth_elsewhere: bool
) -> Rows:
    """Sort the columns of a file of predictions. `fields` are those that the user has named."""
    finder = _Finder(table, fields, columns)
    if columns.truth_is_query:
        finder.find("prediction", [columns.readings])
        finder.require("prediction", "Name it with --field prediction=COLUMN.")
        rows = _make_rows(finder, columns)
        queries = rows.roles.get("query") or constant(None, rows.size)
        return replace(rows, roles={**rows.roles, "truth": queries})

    for nested in (False, True):
        finder.find("truth", _truth_tiers(columns), nested=nested)
        _find_prediction(finder, columns, nested)

    # A name such as `bbox` or `caption` is whichever side is still lacking.
    if finder.has("prediction"):
        finder.find("truth", columns.either_side)
    elif truth_elsewhere or finder.has("truth"):
        last_resorts = [("result",), ("text",), ("value",)]
        finder.find("prediction", [*reversed(columns.either_side), *last_resorts])
    else:
        finder.find("prediction", [("answer",), ("result",)])
        if finder.has("prediction"):
            finder.find("truth", columns.either_side)

    finder.find_by_words("prediction")
    if truth_elsewhere:
        finder.find_by_values("prediction")
    or_truth = ", or give the annotations with --truth FILE"
    if truth_elsewhere or finder.has("truth"):
        finder.require("prediction", "Name it with --field prediction=COLUMN.")
    else:
        finder.require("prediction", f"Name it with --field prediction=COLUMN{or_truth}.")
    if not truth_elsewhere:
        finder.find("truth", columns.either_side)
        finder.find("truth", columns.either_side, nested=True)
        finder.find("truth", [columns.last_resort_truths])
        finder.find_by_words("truth")
        finder.require("truth", f"Name it with --field truth=COLUMN{or_truth}.")

    rows = _make_rows(finder, columns)
    if columns.holds_replies:
        _refuse_long_replies(rows, in_memory=table.in_memory)
    return rows


def truth_rows(table: Table, fields: Mapping[str, str], columns: Columns) -> Rows:
    """Sort the columns of a file of annotations. `fields` are those that the user has named."""
    finder = _Finder(table, fields, columns)
    tiers = [*_truth_tiers(columns), *columns.either_side, columns.last_resort_truths, ("value",)]
    finder.find("truth", tiers)
    finder.find("truth", tiers, nested=True)
    finder.find_by_words("truth")
    finder.find_by_values("truth")
    finder.require("truth", "Name it with --field truth=COLUMN.")
    return _make_rows(finder, columns)


def merge_shards(shards: Sequence[Rows]) -> Rows:
    """Put the rows of several files one below the other."""
    first = shards[0]
    if len(shards) == 1:
        return first

    paths: dict[str, str] = {}
    findings: list[Finding] = []
    for shard in shards:
        _refuse_other_truth_column(shard, first)
        findings += shard.findings
    for shard in reversed(shards):  # So that the first shard's names win.
        paths |= shard.paths

    origin = Origin(label_folder=first.origin.label_folder, size_column=first.origin.size_column)
    if all(shard.origin.tool == first.origin.tool for shard in shards):
        origin = origin._replace(tool=first.origin.tool)
    return Rows(
        source=f"{first.source} and {len(shards) - 1:,} more",
        size=sum(shard.size for shard in shards),
        locate=locate_across([(shard.locate, shard.size) for shard in shards]),
        roles=stack([(shard.roles, shard.size) for shard in shards]),
        paths=paths,
        tags=stack([(shard.tags, shard.size) for shard in shards]),
        # The model's name holds for all shards. A score in one shard's header does not.
        header={key: value for key, value in first.header.items() if key == "model"},
        origin=origin,
        findings=findings,
    )


def _refuse_other_truth_column(shard: Rows, first: Rows) -> None:
    column = shard.paths.get("truth", "").lower()
    first_column = first.paths.get("truth", "").lower()
    if column != first_column:
        raise RefevalError(
            f"its truth column is {quote(column or None)}, "
            f"but that of {first.source} is {quote(first_column or None)}",
            where=shard.source,
            remedy="Give only shards of one run, or rename the column.",
        )


class _Finder:
    """Hands out a table's columns, each to one role."""

    def __init__(self, table: Table, fields: Mapping[str, str], columns: Columns) -> None:
        self.table = table
        self.columns = columns
        self.named = set(fields)
        self.paths = {role: path for role, path in fields.items() if path != NO_COLUMN}
        self.settled = set(fields)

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
                remedy = _NAME_TOGETHER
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


def _truth_tiers(columns: Columns) -> list[Tier]:
    return [("truth",), (*CERTAIN_TRUTH, *columns.truths)]


def _find_prediction(finder: _Finder, columns: Columns, nested: bool) -> None:
    """Find the prediction, preferring a model's raw reply to another tool's reading of it."""
    if not columns.holds_replies:
        finder.find("prediction", [columns.readings, ("prediction",), RAW_REPLY], nested=nested)
    if "prediction" in finder.settled:
        return

    readings = columns.readings
    if finder.has("truth"):
        # Beside a truth and a reading, `answer` may be the raw form of either.
        readings += ("answer",)
    tiers = [("prediction",), RAW_REPLY, readings]

    # Of several columns that may be the reply, those with free text go first.
    present = []
    with_free_text = []
    for name in ("prediction", *RAW_REPLY):
        paths = finder.matches([name], nested=nested)
        if paths:
            present.append(name)
        if paths and any(isinstance(structure_in(cell), str) for cell in finder.peek(paths[0])):
            with_free_text.append(name)
    if len(present) > 1:
        if "prediction" in with_free_text:
            with_free_text = ["prediction"]
        # Where none has, the one that is not called raw is what the script made of the other.
        processed = [name for name in present if not name.startswith("raw_")]
        if not with_free_text and len(processed) == 1:
            tiers.insert(0, tuple(processed))
        tiers.insert(0, tuple(with_free_text))
    finder.find("prediction", tiers, nested=nested)


def _find_context(finder: _Finder, role: str) -> None:
    """Find a role such as the image or the width, for which the first match will do."""
    for nested in (False, True):
        for path in finder.matches(CONTEXT[role], nested=nested):
            holds_objects = any(isinstance(value, Mapping) for value in finder.peek(path))
            if role == "error" or not holds_objects:
                finder.assign(role, path)
                return


def _find_size(finder: _Finder) -> str | None:
    """Take the width and the height from a column of pairs, in that order, and give its name."""
    if finder.settled & {"width", "height"}:
        return None
    for path in finder.matches(finder.columns.sizes):
        sides = as_numbers([*finder.peek(f"{path}.0"), *finder.peek(f"{path}.1")])
        is_pair = finder.peek(f"{path}.1") and not finder.peek(f"{path}.2")
        if is_pair and (np.isfinite(sides) & (sides >= 1)).all():
            finder.assign("width", f"{path}.0")
            finder.assign("height", f"{path}.1")
            return path
    return None


def _dropped_truths(finder: _Finder) -> list[Finding]:
    """Warn of further columns of truths, and offer to read them where the task can."""
    if not finder.has("truth") or "truth" in finder.named:
        return []
    path = finder.paths["truth"]
    whole = finder.truth_columns()
    others = [name for name in whole if name != path]
    if not others:
        return []
    what = f"a further truth in {first_few(others)}; only {path} is read"
    cells = zip(*(finder.table.columns[name] for name in others), strict=True)
    filled = np.array([not all(map(is_nothing, row)) for row in cells])
    if not finder.columns.truth_is_list:
        remedy = "Choose the column with --field truth=COLUMN."
        return [input_dropped(what, filled, finder.table.locate, remedy)]
    advice = {"field": {"truth": ",".join(whole)}}
    remedy = f"{_NAME_TOGETHER}." if path in whole else "If they are all references, read those."
    return [input_dropped(what, filled, finder.table.locate, remedy, advice)]


def _make_rows(finder: _Finder, columns: Columns) -> Rows:
    """Find the remaining roles, and keep all other columns as tags."""
    table = finder.table
    findings = [*table.findings, *_dropped_truths(finder)]
    for role in CONTEXT:
        if role not in finder.settled:
            _find_context(finder, role)
    size_column = _find_size(finder)

    roles = {}
    for role, path in finder.paths.items():
        column = table.column(path)
        if column is None:
            continue
        if role in ("prediction", "truth") and not columns.holds_replies and not table.files:
            column = like(column, (_whole_path(value, table.folder) for value in column))
        roles[role] = column
    if "split" in roles:
        roles["split"] = _splits_by_dataset(roles["split"], table)

    # Ids stay among the tags until the join has chosen one. Splits and seeds are tags too.
    used = {plain_name(str(path)) for role, path in finder.paths.items() if role != "id"}
    tags = {}
    for name, column in table.columns.items():
        if plain_name(str(name)) not in used:
            tags[str(name)] = column
    for role in ("split", "seed", "error"):
        if role in roles:
            tags[role] = roles[role]

    paths = {role: str(path) for role, path in finder.paths.items()}
    if "id" in finder.settled:
        paths.setdefault("id", NO_COLUMN)
    return Rows(
        source=table.source,
        size=table.size,
        locate=table.locate,
        roles=roles,
        paths=paths,
        tags=tags,
        header=table.header,
        origin=table.origin._replace(size_column=size_column),
        findings=findings,
    )


def _whole_path(value: Any, folder: Path) -> Any:
    """Make a path absolute: from its table's folder or, failing that, the working one."""
    if not is_label_path(value):
        return value
    if os.sep == "/":
        value = str(value).replace("\\", "/")
    path = folder / value
    # Unlike pathlib, os.path never raises on an odd name, and leaves links as they are.
    if not os.path.exists(path) and os.path.exists(value):  # noqa: PTH110
        path = Path(value)
    return os.path.abspath(path)  # noqa: PTH100


def _splits_by_dataset(splits: Sequence[Any], table: Table) -> Sequence[Any]:
    """Put the data set's name before each split, where a file holds the `val` of several."""
    datasets = as_names(table.column("dataset") or ())
    if len(set(datasets)) < 2:
        return splits
    pairs = zip(datasets, splits, strict=True)
    return Packed(f"{dataset}/{as_name(split)}" for dataset, split in pairs)


def _refuse_long_replies(rows: Rows, *, in_memory: bool) -> None:
    """Refuse a reply past the limit. A file's list or mapping is measured as it is stored."""
    most = limits.current().max_reply_chars
    for row, reply in enumerate(rows.roles["prediction"]):
        if type(reply) is str:
            length = len(reply)
        elif in_memory:
            continue  # The caller's own objects, such as arrays, have no limit.
        else:
            length = len(marshal.dumps(reply, 2))
        if length > most:
            cause = "the reply has more than {} characters"
            raise limits.exceeded("max_reply_chars", cause, rows.locate(row))
