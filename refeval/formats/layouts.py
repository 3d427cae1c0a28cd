"""Where the rows are in a JSON document: in a list, under a few keys, keyed by id, or stored by column."""

import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from refeval.core.errors import RefevalError
from refeval.core.messages import count, first_few, quote, suggest, warning
from refeval.formats.table import Table
from refeval.formats.vocabulary import roles_among

Keys = tuple[str, ...]
Row = Mapping[str, Any]
Reshape = Callable[[Any, str], Any]
"""From a JSON document and its file's name to a document that holds plain rows."""

_DEEPEST = 4
_SPLIT = re.compile(
    r"(?<![a-z])(train|val(?:id(?:ation)?)?|dev|test(?:[_-]?[ab])?)(?![a-z])", re.IGNORECASE
)
_FAILURES = re.compile("fail|error|skip|invalid", re.IGNORECASE)
_DATASET = re.compile(r"refcoco(?:\+|g|_?plus)?", re.IGNORECASE)
_IMAGE_FILE = re.compile(r".+\.(?:jpe?g|png|webp|bmp|tiff?)", re.IGNORECASE)


def split_named_in(text: str) -> str | None:
    """`val` in `qwen_val_rank0`; `refcoco+/testA` in `refcoco+_testA`."""
    names = [found[-1] for pattern in (_DATASET, _SPLIT) if (found := pattern.findall(text))]
    return "/".join(names) or None


def add_document(table: Table, document: Any) -> None:
    # A judge's checks look like rows, but belong to one.
    if isinstance(document, Mapping) and "checks" in document:
        document = [document]
    found = dict(_collections(document, ())) or {(): _bare_rows(document, table.source)}
    if isinstance(document, Mapping) and () not in found:
        table.header = dict(_scalars(document, {keys[0] for keys in found}))
    found = _holding_samples(found, table)
    for keys, extra in _told_apart(list(found), table.source).items():
        rows = found[keys]
        for start in range(0, len(rows), 4096):
            chunk = rows[start : start + 4096]
            for number, row in enumerate(chunk, table.size + 1):
                if not isinstance(row, Mapping):
                    raise not_a_row(row, f"{table.source}, row {number}")
            table.add_rows([{**row, **extra(row)} for row in chunk] if extra else chunk)


def not_a_row(value: Any, where: str) -> RefevalError:
    remedy = 'Write each row as an object: {"id": ..., "prediction": ...}.'
    return RefevalError(f"{quote(value)} is not a row", where=where, remedy=remedy)


def _holding_samples(found: dict[Keys, list[Any]], table: Table) -> dict[Keys, list[Any]]:
    """Lists of images or of errors may lie beside the rows. Rows that a script set aside as failed are rows."""
    kept = {
        keys: rows
        for keys, rows in found.items()
        if _roles(rows) & {"prediction", "truth", "either"}
    } or found
    for keys in [keys for keys in found if keys not in kept and _FAILURES.search(keys[-1])]:
        message = f"{table.source} lists {count(len(found[keys]), 'row')} under {quote(keys[-1])}, with neither"
        table.findings.append(
            warning("rows-left-out", f"{message} a prediction nor a truth. They are not counted.")
        )
    failures = [keys for keys in kept if keys and _FAILURES.search(keys[-1])]
    others = [keys for keys in kept if keys not in failures]
    if failures and len(others) == 1:
        return {others[0]: [row for rows in kept.values() for row in rows]}
    return kept


def is_keyed(document: Any) -> bool:
    """Whether rows may sit under their ids, and not in a list."""
    return isinstance(document, Mapping) and not any(
        _is_row_list(value) or (isinstance(value, Mapping) and not is_keyed(value))
        for value in list(document.values())[:50]
    )


def unchanged(document: Any, _source: str) -> Any:
    return document


def descend(path: str, document: Any, source: str) -> Any:
    """Keys may hold dots themselves, so try each key against the start of the path."""
    keys = list(document) if isinstance(document, Mapping) else []
    if path in keys:
        return document[path]
    for key in keys:
        if path.startswith(f"{key}."):
            return descend(path.removeprefix(f"{key}."), document[key], source)
    remedy = suggest(path, map(str, keys[:20])) if keys else "Leave out the setting `rows`."
    raise RefevalError(f"it has no key {quote(path)}", where=source, remedy=remedy)


def _is_row(value: Any) -> bool:
    if not isinstance(value, Mapping):
        return False
    roles = roles_among(list(value)[:200])
    return len(roles) >= 2 or bool(roles & {"prediction", "truth"})


def _is_row_list(value: Any) -> bool:
    return isinstance(value, list) and any(map(_is_row, value[:5]))


def _roles(rows: list[Any]) -> set[str]:
    return roles_among(name for row in rows[:20] if isinstance(row, Mapping) for name in row)


def _collections(value: Any, keys: Keys) -> Iterator[tuple[Keys, list[Any]]]:
    """Every collection of recognisable rows, with the keys that lead to it."""
    if _is_row_list(value):
        yield keys, value
    elif isinstance(value, list) and any(map(_is_row_list, value[:5])):
        yield (
            keys,
            [row for batch in value for row in (batch if isinstance(batch, list) else [batch])],
        )
    elif isinstance(value, Mapping) and value:
        if rows := _from_columns(value):
            yield keys, rows
        elif _is_keyed_rows(value):
            yield keys, _from_keyed(value)
        elif len(keys) < _DEEPEST:
            for key, inner in value.items():
                yield from _collections(inner, (*keys, str(key)))


def _is_keyed_rows(value: Row) -> bool:
    first = list(value.values())[:20]
    return (
        not roles_among(list(value)[:20])
        and sum(map(_is_row, first)) * 2 > len(first)
        and not any(
            _from_columns(row) or any(map(_is_row_list, row.values()))
            for row in filter(_is_row, first)
        )
    )


def _from_keyed(value: Row) -> list[Any]:
    rows = []
    for key, item in value.items():
        row = (
            item
            if isinstance(item, Mapping) and (_is_row(item) or len(item) > 4)
            else {"value": item}
        )
        name = (
            "image" if _IMAGE_FILE.fullmatch(str(key)) and "image" not in roles_among(row) else "id"
        )
        rows.append({name: key, **row} if name == "image" or "id" not in roles_among(row) else row)
    return rows


def _from_columns(value: Row) -> list[Any] | None:
    """The layouts of pandas' `to_json` and of `Dataset.to_dict`."""
    if isinstance(names := value.get("columns"), list) and isinstance(
        data := value.get("data"), list
    ):
        whole = all(isinstance(row, list) and len(row) == len(names) for row in data)
        return [dict(zip(map(str, names), row, strict=True)) for row in data] if whole else None
    columns = list(value.values())
    if len(columns) < 2 or not _is_row(value) or any(map(_is_row_list, columns)):
        return None
    if all(
        isinstance(column, Mapping) and column.keys() == columns[0].keys() for column in columns
    ):
        if roles_among(columns[0]) or "x1" in columns[0]:
            return None
        return [{name: column[key] for name, column in value.items()} for key in columns[0]]
    if not all(isinstance(column, list) and len(column) == len(columns[0]) for column in columns):
        return None
    # Lists of numbers and nothing else are the boxes of a single row.
    if all(isinstance(item, int | float) for column in columns for item in column[:8]):
        return None
    return [dict(zip(value, row, strict=True)) for row in zip(*columns, strict=True)]


def _bare_rows(document: Any, source: str) -> list[Any]:
    """Rows whose column names we don't know, a single row, or bare replies under their ids."""
    if isinstance(document, list):
        return document
    if not isinstance(document, Mapping):
        raise RefevalError(
            "it holds no rows", where=source, remedy="Give a list of objects, or one a line."
        )
    if _is_row(document) and document.keys().isdisjoint({"predictions", "preds"}):
        return [document]
    filled = [value for value in document.values() if isinstance(value, list | Mapping)]
    names_a_part = not any(character.isdigit() for key in document for character in str(key))
    if (
        names_a_part
        and len(filled) == 1
        and not any(isinstance(item, int | float) for item in filled[0])
    ):
        return _bare_rows(filled[0], source)
    return _from_keyed(document)


def _scalars(document: Row, holding_rows: set[str]) -> Iterator[tuple[str, Any]]:
    for key, value in document.items():
        if not isinstance(value, Mapping | list):
            yield str(key), value
        elif isinstance(value, Mapping) and key not in holding_rows:
            yield from (
                (str(name), item)
                for name, item in value.items()
                if not isinstance(item, Mapping | list)
            )


def _told_apart(paths: list[Keys], source: str) -> dict[Keys, Any]:
    """For each collection, a function from a row to what the collection's keys add to it."""
    if len(paths) == 1:
        return {paths[0]: None}
    shared = set(paths[0]).intersection(*paths[1:])
    names = {keys: "/".join(key for key in keys if key not in shared) for keys in paths}
    if all(map(_IMAGE_FILE.fullmatch, names.values())):
        return {keys: _adding("image", name) for keys, name in names.items()}
    if all(split_named_in(key) for keys in paths for key in keys if key not in shared):
        return {keys: _adding("split", name) for keys, name in names.items()}
    dotted = [".".join(keys) for keys in paths]
    raise RefevalError(
        f"it holds rows in {len(paths):,} places: {first_few(dotted)}",
        where=source,
        remedy=f"Choose one, as in --set rows={dotted[0]}.",
    )


def _adding(name: str, value: str) -> Any:
    return lambda row: {} if name in row else {name: value}
