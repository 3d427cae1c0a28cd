"""From paths, standard input or objects in memory to Tables."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

from refeval.core.columns import constant
from refeval.core.errors import RefevalError, explaining_os_errors
from refeval.core.messages import first_few, note, quote, warning
from refeval.formats.binary_tables import binary_kind, parquet_batches, workbook_sheets
from refeval.formats.csv_files import read_csv
from refeval.formats.json_files import read_json
from refeval.formats.layouts import Reshape, add_document, split_named_in, unchanged
from refeval.formats.table import Table, find_key
from refeval.formats.text import open_blocks, source_name
from refeval.formats.vocabulary import roles_among

_TABLE_FILE = re.compile(
    r"[^.~].*\.(?:jsonl?|ndjson|csv|tsv|parquet|xlsx)(?:[._-]\w*\d+)?(?:\.gz)?", re.IGNORECASE
)
_JSON_START = re.compile(rb'\s*(?:\{|\[\s*(?:[\[\]{"\d-]|null|$)|"\{)')
_JSON_SUFFIXES = {".json", ".jsonl", ".ndjson"}
_SAVED_RUN = {"run.json", "outcomes.jsonl"}


def read_tables(
    paths: Sequence[Path],
    *,
    encoding: str | None = None,
    reshape: Reshape = unchanged,
    skip: Sequence[Path] = (),
) -> list[Table]:
    """A Table for each file, and for each table file in a folder, other than those in `skip`."""
    tables = []
    for path in paths:
        with explaining_os_errors("read", path):
            is_folder = path.is_dir()
        if is_folder:
            tables += _read_folder(path, encoding, reshape, skip)
        else:
            tables.append(read_table(path, encoding, reshape))
    for table in tables:
        _refuse_empty(table)
    return tables


def read_table(path: Path, encoding: str | None = None, reshape: Reshape = unchanged) -> Table:
    table = Table(source_name(path), folder=path.parent)
    if (kind := binary_kind(path)) == "parquet":
        for rows in parquet_batches(path):
            table.add_rows(rows)
        return table
    if kind == "workbook":
        add_document(table, reshape(workbook_sheets(path), table.source) or [])
        return table
    with open_blocks(path, encoding, table.findings) as blocks:
        start = _up_to_first_text(blocks)
        if not start:
            return table
        named_json = not _JSON_SUFFIXES.isdisjoint(path.suffixes) and re.search(
            rb"(?m)^\{", start[-1]
        )
        if _JSON_START.match(start[-1]) or named_json:
            read_json(table, chain(start, blocks), reshape, named_lines=".jsonl" in path.suffixes)
        else:
            read_csv(table, chain(start, blocks))
    return table


def _up_to_first_text(blocks: Iterator[bytes]) -> list[bytes]:
    """Empty for a blank file."""
    start = []
    for block in blocks:
        start.append(block)
        if not block.isspace():
            return start
    return []


def table_in_memory(data: Any, source: str) -> Table:
    """From rows, a mapping of ids to rows, a mapping of columns, or a data frame."""
    if hasattr(data, "to_dict") and hasattr(data, "iloc"):
        data = data.to_dict("records")
    if not isinstance(data, Iterable):
        raise RefevalError(
            f"{quote(data)} is neither a path nor rows",
            where=source,
            remedy="Pass a list of dicts.",
        )
    table = Table(source, in_memory=True)
    if isinstance(data, Mapping) and "prediction" in roles_among(list(data)[:50]):
        data = {
            name: list(column) if hasattr(column, "shape") else column
            for name, column in data.items()
        }
    add_document(table, data if isinstance(data, Mapping) else list(data))
    _refuse_empty(table)
    return table


def _refuse_empty(table: Table) -> None:
    if not table.size:
        remedy = "Check that the script which wrote it ran to its end."
        raise RefevalError("it is empty: it holds no rows", where=table.source, remedy=remedy)


def _read_folder(
    folder: Path, encoding: str | None, reshape: Reshape, skip: Sequence[Path]
) -> list[Table]:
    skipped = {path.resolve() for path in skip}
    with explaining_os_errors("read", folder):
        found = [
            each.name
            for each in os.scandir(folder)
            if ".jsonl" in each.name or _TABLE_FILE.fullmatch(each.name)
        ]
        names = sorted(
            name
            for name in found
            if (folder / name).is_file() and (folder / name).resolve() not in skipped
        )
    shards = [name for name in names if _TABLE_FILE.fullmatch(name) and name not in _SAVED_RUN]
    if not shards:
        remedy = "Name the file itself, or the folder that holds the shards."
        if next(folder.glob("*.[jJ][pP]*[gG]"), None):
            remedy = "JPEG changes the values of a label or a mask, so those files are not read. Save them as PNG."
        raise RefevalError("it holds neither tables nor labels", where=folder, remedy=remedy)
    tables = [read_table(folder / name, encoding, reshape) for name in shards]
    others = [table for table in tables if table.size and not _holds_samples(table)]
    if others and len(others) < len(tables):
        tables = [table for table in tables if table not in others]
        message = (
            f"Left out, as they hold no samples: {first_few(table.source for table in others)}."
        )
        tables[0].findings.append(note("not-a-sample", message))
    unread = [name for name in names if name not in shards and ".jsonl" in name and name[0] != "."]
    unread += [
        str(path.relative_to(folder))
        for path in folder.glob("[!.]*/*")
        if _TABLE_FILE.fullmatch(path.name)
    ]
    if unread := [name for name in unread if Path(name).name not in _SAVED_RUN]:
        message = f"These files in {folder} were not read: {first_few(unread)}. If they are shards, name them too."
        tables[0].findings.append(warning("rows-left-out", message))
    return tables


def _holds_samples(table: Table) -> bool:
    """A script's arguments or summary often lie beside its shards. They read as bare values, or as one odd row."""
    roles = roles_among(table.columns)
    return bool(roles - {"id"}) and (
        table.size > 1 or bool(roles & {"id", "image", "truth", "either"})
    )


def add_splits_from_file_names(tables: list[Table]) -> None:
    """`val.jsonl` and `testA.jsonl` are two splits, not two shards of one."""
    paths = [Path(table.source) for table in tables]
    for texts in ([path.name for path in paths], ["/".join(path.parts[-3:]) for path in paths]):
        splits = [split_named_in(text) for text in texts]
        in_name = all(table.dialect and table.dialect.split_in_file_name for table in tables)
        if splits and None not in splits and (len(set(splits)) > 1 or in_name):
            break
    else:
        return
    names = [str(split).split("/") for split in splits]
    one_dataset = len({parts[0] for parts in names}) == 1
    for table, parts in zip(tables, names, strict=True):
        if find_key(table.columns, "split") is None:
            table.columns["split"] = constant(
                parts[-1] if one_dataset else "/".join(parts), table.size
            )
