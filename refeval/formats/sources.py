"""From files, folders, standard input or objects in memory to Tables."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

from refeval.core.columns import Packed, constant
from refeval.core.errors import RefevalError, explaining_os_errors
from refeval.core.messages import first_few, note, quote, warning
from refeval.formats.arrow_tables import parquet_batches
from refeval.formats.bare_rows import GivenColumns
from refeval.formats.binary_tables import binary_kind
from refeval.formats.csv_files import decode_lines, read_csv
from refeval.formats.json_files import read_json
from refeval.formats.layouts import Reshape, add_document, is_keyed, split_named_in, unchanged
from refeval.formats.table import Table, find_key
from refeval.formats.text import open_blocks, source_name
from refeval.formats.vocabulary import Vocabulary
from refeval.formats.workbooks import workbook_sheets

# A shard may have a number after its suffix: `preds.jsonl.rank0`.
_TABLE_FILE = re.compile(
    r"(?i)[^.~].*\.(?:jsonl?|ndjson|csv|tsv|parquet|xlsx|xls|ods)(?:[._-]\w*\d+)?(?:\.gz)?"
)
_JSON_START = re.compile(rb'\s*(?:\{|\[\s*(?:[\[\]{"\d-]|null|$)|"\{)')
_JSON_SUFFIXES = {".json", ".jsonl", ".ndjson"}
_SAVED_RUN = {"run.json", "outcomes.jsonl", "run-files.json"}


class Reader(NamedTuple):
    """Reads tables of any format. The content decides the format, not the suffix."""

    vocabulary: Vocabulary
    encoding: str | None = None
    reshape: Reshape = unchanged
    skip: Sequence[Path] = ()
    """Files to pass over in a folder: the annotations that lie among the predictions."""
    given: GivenColumns = GivenColumns()
    keeps_originals: bool = False

    def read(self, paths: Sequence[Path]) -> list[Table]:
        """Read a Table from each file, and from each table file in each folder."""
        tables = []
        for path in paths:
            with explaining_os_errors("read", path):
                is_folder = path.is_dir()
            if is_folder:
                tables += self._read_folder(path)
            else:
                tables.append(self._read_file(path))
        for table in tables:
            _refuse_empty(table)
        return tables

    def from_memory(self, data: Any, source: str) -> Table:
        """Make a Table of rows, a mapping of ids to rows, a mapping of columns, or a data frame."""
        if hasattr(data, "to_dict") and hasattr(data, "iloc"):
            data = _rows_of_frame(data)
        if not isinstance(data, Iterable):
            cause = f"{quote(data)} is neither a path nor rows"
            raise RefevalError(cause, where=source, remedy="Pass a list of dicts.")

        if not isinstance(data, Mapping):
            data = list(data)
        elif "prediction" in self.vocabulary.roles_among(islice(data, 50)):
            data = {name: _array_as_list(column) for name, column in data.items()}
        table = Table(source, self.vocabulary, in_memory=True)
        add_document(table, data)
        _refuse_empty(table)
        return table

    def read_lines(self, path: Path, column: str) -> Table:
        """Make a Table of one column, with a row for each line. A blank line is an empty value."""
        table = Table(source_name(path), self.vocabulary, folder=path.parent)
        with open_blocks(path, self.encoding, table.findings) as blocks:
            lines = decode_lines(blocks, table.source)
            table.columns[column] = Packed(line.strip() for line in lines)
        table.size = len(table.columns[column])
        table.lines.extend(range(1, table.size + 1))
        return table

    def _read_file(self, path: Path) -> Table:
        table = Table(source_name(path), self.vocabulary, folder=path.parent)
        if self.keeps_originals:
            table.originals = []
        kind = binary_kind(path)
        if kind == "parquet":
            for rows in parquet_batches(path):
                table.add_rows(rows)
        elif kind == "workbook":
            self._read_workbook(path, table)
        else:
            self._read_text(path, table)
        return table

    def _read_workbook(self, path: Path, table: Table) -> None:
        sheets = workbook_sheets(path, self.vocabulary, self.given)
        rows_of_sheets = {name: list(rows.values()) for name, rows in sheets.items()}
        document = self.reshape(rows_of_sheets, table)
        if sheets and document is rows_of_sheets and is_keyed(document, self.vocabulary):
            # No column has a name that we know, so only its shape tells which sheet is the table.
            name = _the_only_table(rows_of_sheets, path)
            document, sheets = rows_of_sheets[name], {name: sheets[name]}
        add_document(table, document or [])
        _number_as_the_sheet_does(table, list(sheets.values()))

    def _read_text(self, path: Path, table: Table) -> None:
        with open_blocks(path, self.encoding, table.findings) as blocks:
            start = _up_to_first_text(blocks)
            if not start:
                return
            # Where columns are named, a row may well start with a box's bracket.
            is_named_table = self.given.names and _JSON_SUFFIXES.isdisjoint(path.suffixes)
            if _is_json(start[-1], path) and not is_named_table:
                named_lines = ".jsonl" in path.suffixes
                read_json(table, chain(start, blocks), self.reshape, named_lines=named_lines)
            else:
                read_csv(table, chain(start, blocks), self.given)

    def _read_folder(self, folder: Path) -> list[Table]:
        shards, lookalikes = self._list_folder(folder)
        if not shards:
            raise _no_tables(folder)
        tables = [self._read_file(folder / name) for name in shards]

        others = [table.source for table in tables if self._holds_no_samples(table)]
        if 0 < len(others) < len(tables):
            tables = [table for table in tables if table.source not in others]
            message = f"Left out, as they hold no samples: {first_few(others)}."
            tables[0].findings.append(note("not-a-sample", message))
        if lookalikes:
            message = (
                f"These files in {folder} were not read: {first_few(lookalikes)}. "
                "If they are shards, name them too."
            )
            tables[0].findings.append(warning("rows-left-out", message))
        return tables

    def _list_folder(self, folder: Path) -> tuple[list[str], list[str]]:
        """List a folder's table files, and the files that are not read but may be shards too."""
        skipped = {path.resolve() for path in self.skip}
        shards = []
        lookalikes = []
        with explaining_os_errors("read", folder):
            for name in sorted(os.listdir(folder)):  # noqa: PTH208 (there may be 20,000 labels)
                is_table = _TABLE_FILE.fullmatch(name)
                may_be_table = is_table or (".jsonl" in name and not name.startswith("."))
                if not may_be_table or name in _SAVED_RUN:
                    continue
                if not (folder / name).is_file() or (folder / name).resolve() in skipped:
                    continue
                if is_table:
                    shards.append(name)
                else:
                    lookalikes.append(name)
        for path in folder.glob("[!.]*/*") if shards else ():
            if _TABLE_FILE.fullmatch(path.name) and path.name not in _SAVED_RUN:
                lookalikes.append(str(path.relative_to(folder)))
        return shards, lookalikes

    def _holds_no_samples(self, table: Table) -> bool:
        """Tell a script's arguments or summary, which read as bare values or one odd row."""
        if not table.size:
            return False
        roles = self.vocabulary.roles_among(table.columns)
        if roles <= {"id"}:
            return True
        return table.size == 1 and roles.isdisjoint({"id", "image", "truth", "either"})


def add_splits_from_file_names(tables: list[Table]) -> None:
    """Give each table the split in its path, such as `val.jsonl`, if that tells them apart."""
    splits = _splits_in_paths(tables)
    one_dataset = len({split.partition("/")[0] for split in splits}) == 1
    for table, split in zip(tables, splits, strict=False):
        if one_dataset:
            split = split.rpartition("/")[2]
        if find_key(table.columns, "split") is None:
            table.columns["split"] = constant(split, table.size)


def _splits_in_paths(tables: list[Table]) -> list[str]:
    """Find each table's split in its file's name or, failing that, in its folders. Or none."""
    always_in_name = all(table.dialect and table.dialect.split_in_file_name for table in tables)
    for parts in (1, 3):
        splits = []
        for table in tables:
            end_of_path = "/".join(Path(table.source).parts[-parts:])
            splits.append(split_named_in(end_of_path) or "")
        if all(splits) and (len(set(splits)) > 1 or always_in_name):
            return splits
    return []


def _the_only_table(sheets: Mapping[str, list[dict[str, Any]]], path: Path) -> str:
    """Name the one sheet that has several columns. The others hold notes."""
    names = [name for name, rows in sheets.items() if len(rows[0]) > 1] or list(sheets)
    if len(names) > 1:
        cause = f"it has a table on each of {len(names)} sheets: {first_few(names)}"
        raise RefevalError(cause, where=path, remedy="Save the one that is meant by itself.")
    return names[0]


def _number_as_the_sheet_does(table: Table, sheets: Sequence[Mapping[int, Any]]) -> None:
    """Have messages give the numbers that a spreadsheet shows, if each sample is a row of one."""
    if len(sheets) != 1:
        return
    numbers = list(sheets[0])
    if len(numbers) == table.size + len(table.rows_left_out):
        for row in table.rows_left_out:
            del numbers[row]
        table.lines.extend(numbers)


def _rows_of_frame(frame: Any) -> Any:
    """Give a data frame's rows. An index with a name, as after `set_index("id")`, is a column."""
    named = [name for name in frame.index.names if name is not None and name not in frame]
    if named:
        frame = frame.reset_index(named)
    return frame.to_dict("records")


def _array_as_list(column: Any) -> Any:
    if hasattr(column, "shape"):
        return list(column)
    return column


def _up_to_first_text(blocks: Iterator[bytes]) -> list[bytes]:
    """Take blocks up to the first that is not blank. For a blank file, none."""
    start = []
    for block in blocks:
        start.append(block)
        if not block.isspace():
            return start
    return []


def _is_json(start: bytes, path: Path) -> bool:
    if _JSON_START.match(start):
        return True
    # A file that is called JSON may have a broken first line.
    is_called_json = not _JSON_SUFFIXES.isdisjoint(path.suffixes)
    return is_called_json and bool(re.search(rb"(?m)^\{", start))


def _refuse_empty(table: Table) -> None:
    if not table.size:
        remedy = "Check that the script which wrote it ran to its end."
        raise RefevalError("it is empty: it holds no rows", where=table.source, remedy=remedy)


def _no_tables(folder: Path) -> RefevalError:
    remedy = "Name the file itself, or the folder that holds the shards."
    return RefevalError("it holds neither tables nor labels", where=folder, remedy=remedy)
