"""Where a JSON document keeps its rows: in a list, under some keys, keyed by id, or by column."""

import re
from collections.abc import Callable, Iterator, Mapping
from itertools import chain, islice
from typing import Any

from refeval.core.errors import RefevalError
from refeval.core.messages import count, first_few, quote, suggest, warning
from refeval.formats.images import is_image_name
from refeval.formats.table import Table
from refeval.formats.vocabulary import Row, Vocabulary

Keys = tuple[str, ...]
"""The keys that lead from a document's top to a collection of rows."""
Collections = dict[Keys, list[Any]]
Reshape = Callable[[Any, Table], Any]
"""Turns a document into one that holds plain rows. What it learns goes into the table's origin."""

_DEEPEST = 4
_ROWS_AT_A_TIME = 4096
# So many of a collection's first items say what it holds. A list may start with a few odd ones.
_ITEMS_TO_TEST = 20
_ITEMS_TO_FIND_A_ROW = 5
_KEYS_TO_TEST = 200
# Under an id, an object with more keys is a row. A smaller one may be a bare value, such as a box.
_MOST_KEYS_OF_A_VALUE = 4

_SPLIT = re.compile(r"(?i)(?<![a-z])(train|val(?:id(?:ation)?)?|dev|test(?:[_-]?[ab])?)(?![a-z])")
_DATASET = re.compile(r"(?i)(?:(?<![a-z])g)?refcoco(?:\+|g|_?plus|p(?![a-z]))?")
_FAILURES = re.compile("(?i)fail|error|skip|invalid")


def add_document(table: Table, document: Any) -> None:
    """Find the rows of a document, and add them to the table."""
    finder = _RowFinder(table.vocabulary)
    collections = dict(finder.collections(document, ()))
    if not collections:
        collections = {(): finder.bare_rows(document, table.source)}
    if () not in collections:
        table.header = _header_of(document, {keys[0] for keys in collections})

    collections = _holding_samples(collections, finder, table)
    named_by_keys = _named_by_keys(list(collections), table.source)
    for keys, rows in collections.items():
        for start in range(0, len(rows), _ROWS_AT_A_TIME):
            _add_rows(table, rows[start : start + _ROWS_AT_A_TIME], named_by_keys[keys])


def is_keyed(document: Any, vocabulary: Vocabulary) -> bool:
    """Tell whether a document's rows may sit under their ids, and not in a list."""
    if not isinstance(document, Mapping):
        return False
    for value in islice(document.values(), 50):
        if _RowFinder(vocabulary).is_row_list(value):
            return False
        if isinstance(value, Mapping) and not is_keyed(value, vocabulary):
            return False
    return True


def unchanged(document: Any, _table: Table) -> Any:
    """Leave a document as it is."""
    return document


def descend(path: str, document: Any, table: Table) -> Any:
    """Take the part of a document at a dotted path."""
    keys = list(document) if isinstance(document, Mapping) else []
    if path in keys:
        return document[path]
    # Keys may hold dots themselves, so try each key against the start of the path.
    for key in keys:
        if path.startswith(f"{key}."):
            return descend(path.removeprefix(f"{key}."), document[key], table)

    remedy = "Leave out the setting `rows`."
    if keys:
        remedy = suggest(path, map(str, keys[:20]))
    raise RefevalError(f"it has no key {quote(path)}", where=table.source, remedy=remedy)


def split_named_in(text: str) -> str | None:
    """Find the split in a name: `val` in `qwen_val_rank0`, `refcoco+/testA` in `refcoco+_testA`."""
    datasets = _DATASET.findall(text)
    splits = _SPLIT.findall(text)
    return "/".join(datasets[-1:] + splits[-1:]) or None


def without_dataset(name: str) -> str:
    """Take the last of RefCOCO's data sets out of a name."""
    return _without_last(_DATASET, name)


def without_split(name: str) -> str:
    """Take the last split out of a name: `qwen` is left of `qwen_testA`."""
    return _without_last(_SPLIT, name)


def _without_last(pattern: re.Pattern[str], name: str) -> str:
    for match in list(pattern.finditer(name))[-1:]:
        name = (name[: match.start()].rstrip("_-. ") + name[match.end() :]).strip("_-. ")
    return name


def not_a_row(value: Any, where: str) -> RefevalError:
    """Make the error for a value that stands where a row belongs."""
    remedy = 'Write each row as an object: {"id": ..., "prediction": ...}.'
    return RefevalError(f"{quote(value)} is not a row", where=where, remedy=remedy)


class _RowFinder:
    """Knows rows by the names of their keys."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self.vocabulary = vocabulary
        self.roles_among = vocabulary.roles_among

    def is_row(self, value: Any) -> bool:
        if not isinstance(value, Mapping):
            return False
        roles = self.roles_among(islice(value, _KEYS_TO_TEST))
        return len(roles) >= 2 or "prediction" in roles or "truth" in roles

    def is_row_list(self, value: Any) -> bool:
        return isinstance(value, list) and any(map(self.is_row, value[:_ITEMS_TO_FIND_A_ROW]))

    def roles_in(self, rows: list[Any]) -> set[str]:
        """Find the roles among the keys of the first rows."""
        objects = [row for row in rows[:_ITEMS_TO_TEST] if isinstance(row, Mapping)]
        return self.roles_among(chain(*objects))

    def collections(self, value: Any, keys: Keys) -> Iterator[tuple[Keys, list[Any]]]:
        """Find every collection of recognisable rows, with the keys that lead to it."""
        if self.is_row_list(value):
            yield keys, value
        elif isinstance(value, list) and any(map(self.is_row_list, value[:_ITEMS_TO_FIND_A_ROW])):
            yield keys, _flattened(value)
        elif isinstance(value, Mapping) and value:
            rows = self._from_columns(value)
            if rows:
                yield keys, rows
            elif self._is_keyed_by_id(value):
                yield keys, self._from_keyed(value)
            elif len(keys) < _DEEPEST:
                for key, inner in value.items():
                    if not self._is_cell(key, inner):
                        yield from self.collections(inner, (*keys, str(key)))

    def bare_rows(self, document: Any, source: str) -> list[Any]:
        """Take rows whose column names we don't know, a single row, or bare values under ids."""
        if isinstance(document, list):
            return document
        if not isinstance(document, Mapping):
            remedy = "Give a list of objects, or one a line."
            raise RefevalError("it holds no rows", where=source, remedy=remedy)
        if self.is_row(document) and document.keys().isdisjoint({"predictions", "preds"}):
            return [document]

        # Keys without digits are names of parts, not ids. The one part that holds more is the rows.
        parts = [value for value in document.values() if isinstance(value, list | Mapping)]
        lists_of_objects = [part for part in parts if _is_list_of_objects(part)]
        parts = lists_of_objects or parts
        has_ids = any(character.isdigit() for character in "".join(map(str, document)))
        if not has_ids and len(parts) == 1 and not any(map(_is_number, parts[0])):
            return self.bare_rows(parts[0], source)
        return self._from_keyed(document)

    def _is_cell(self, key: Any, value: Any) -> bool:
        """Tell whether a list of objects, which may look like rows, is the value of one row."""
        if not (self.vocabulary.is_list_of_objects(key) and isinstance(value, list)):
            return False
        return self.roles_in(value).isdisjoint({"prediction", "truth"})

    def _holds_rows(self, row: Row) -> bool:
        for key, value in row.items():
            if self.is_row_list(value) and not self._is_cell(key, value):
                return True
        return False

    def _is_keyed_by_id(self, value: Row) -> bool:
        if self.roles_among(islice(value, _ITEMS_TO_TEST)):
            return False
        items = list(islice(value.values(), _ITEMS_TO_TEST))
        rows = [item for item in items if self.is_row(item)]
        if 2 * len(rows) <= len(items):
            return False
        return not any(self._from_columns(row) or self._holds_rows(row) for row in rows)

    def _from_keyed(self, value: Row) -> list[Any]:
        """Make rows of the items under ids or under images' names."""
        rows = []
        for key, item in value.items():
            is_large = isinstance(item, Mapping) and len(item) > _MOST_KEYS_OF_A_VALUE
            row = item if is_large or self.is_row(item) else {"value": item}
            if is_image_name(str(key)) and "image" not in self.roles_among(row):
                row = {"image": key, **row}
            elif "id" not in self.roles_among(row):
                row = {"id": key, **row}
            rows.append(row)
        return rows

    def _from_columns(self, value: Row) -> list[Any] | None:
        """Make rows of a table stored by column, as pandas' `to_json` and `Dataset.to_dict` do."""
        if isinstance(value.get("columns"), list) and isinstance(value.get("data"), list):
            return _from_split_frame(list(map(str, value["columns"])), value["data"])
        columns = list(value.values())
        if len(columns) < 2 or not self.is_row(value) or any(map(self.is_row_list, columns)):
            return None
        if all(isinstance(column, Mapping) for column in columns):
            return self._from_indexed_columns(value)
        if not all(isinstance(column, list) for column in columns):
            return None
        if len(set(map(len, columns))) > 1:
            return None
        # Lists of numbers and nothing else are the values of a single row.
        if all(_is_number(item) for column in columns for item in column[:8]):
            return None
        return [dict(zip(value, cells, strict=True)) for cells in zip(*columns, strict=True)]

    def _from_indexed_columns(self, columns: Row) -> list[Any] | None:
        index = next(iter(columns.values())).keys()
        if any(column.keys() != index for column in columns.values()):
            return None
        if self.roles_among(index) or self.vocabulary.are_parts_of_one_value(index):
            return None
        rows = []
        for key in index:
            rows.append({name: column[key] for name, column in columns.items()})
        return rows


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float)


def _is_list_of_objects(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], Mapping)


def _flattened(batches: list[Any]) -> list[Any]:
    rows = []
    for batch in batches:
        if isinstance(batch, list):
            rows += batch
        else:
            rows.append(batch)
    return rows


def _from_split_frame(names: list[str], data: list[Any]) -> list[Any] | None:
    if not all(isinstance(cells, list) and len(cells) == len(names) for cells in data):
        return None
    return [dict(zip(names, cells, strict=True)) for cells in data]


def _header_of(document: Row, keys_with_rows: set[str]) -> dict[str, Any]:
    """Collect the single values beside the rows: at the top, and one level down."""
    header = {}
    for key, value in document.items():
        items = {key: value}
        if isinstance(value, Mapping) and key not in keys_with_rows:
            items = dict(value)
        for name, item in items.items():
            if not isinstance(item, Mapping | list):
                header[str(name)] = item
    return header


def _holding_samples(collections: Collections, finder: _RowFinder, table: Table) -> Collections:
    """Leave out the lists of images or of errors that lie beside the samples."""
    kept = {}
    for keys, rows in collections.items():
        if finder.roles_in(rows) & {"prediction", "truth", "either"}:
            kept[keys] = rows
    kept = kept or collections

    others = []
    for keys, rows in collections.items():
        are_failures = bool(keys and _FAILURES.search(keys[-1]))
        if keys in kept and not are_failures:
            others.append(keys)
        if keys not in kept and are_failures:
            message = (
                f"{table.source} lists {count(len(rows), 'row')} under {quote(keys[-1])}, with "
                "neither a prediction nor a truth. They are not counted."
            )
            table.findings.append(warning("rows-left-out", message))

    # Samples that a script set aside as failed belong with the rest.
    if len(others) == 1 and len(kept) > 1:
        return {others[0]: list(chain(*kept.values()))}
    return kept


def _named_by_keys(places: list[Keys], source: str) -> dict[Keys, dict[str, str]]:
    """Find what each collection's keys say of its rows: their image, or their split."""
    if len(places) == 1:
        return {places[0]: {}}
    shared = set(places[0]).intersection(*places[1:])
    names = {}
    for keys in places:
        names[keys] = "/".join(key for key in keys if key not in shared)

    if all(map(is_image_name, names.values())):
        return {keys: {"image": name} for keys, name in names.items()}
    if all(map(split_named_in, set(chain(*places)) - shared)):
        return {keys: {"split": name} for keys, name in names.items()}
    dotted = [".".join(keys) for keys in places]
    raise RefevalError(
        f"it holds rows in {len(places):,} places: {first_few(dotted)}",
        where=source,
        remedy=f"Choose one, as in --set rows={dotted[0]}.",
        worth_trying=[{"rows": keys} for keys in dotted],
    )


def _add_rows(table: Table, rows: list[Any], defaults: Row) -> None:
    for number, row in enumerate(rows, table.size + 1):
        if not isinstance(row, Mapping):
            raise not_a_row(row, f"{table.source}, row {number}")
    for name, value in defaults.items():
        rows = [row if name in row else {**row, name: value} for row in rows]
    table.add_rows(rows)
