"""Parquet and Excel files, as plain rows."""

import datetime
import re
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from refeval.core.errors import RefevalError, explaining_os_errors
from refeval.formats.csv_files import column_names
from refeval.formats.vocabulary import Vocabulary
from refeval.runtime import limits

_FILLED_CELL = re.compile(rb'<(?:\w++:)?c\s[^<>]*?\br="([A-Z]{1,3})(\d{1,9})"[^<>]*+(?<!/)>')
_SHARED_STRING = re.compile(rb"<(?:\w++:)?si\b")
_USE_OF_ONE = re.compile(rb'\bt="s"[^<>]*+>\s*+<(?:\w++:)?v>(\d{1,9})')


def check_workbook(path: Path) -> None:
    """Raises BadZipFile for one that understates its sizes, which would be unpacked regardless."""
    with zipfile.ZipFile(path) as archive:
        members, packed = archive.infolist(), path.stat().st_size
        limits.check_unpacked(size := sum(member.file_size for member in members), packed, path)
        if any(
            member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
            for member in members
        ):
            raise zipfile.BadZipFile("it is compressed as no spreadsheet does it")
        tables = [
            member for member in members if member.filename.lower().endswith("sharedstrings.xml")
        ]
        strings = b"".join(piece for member in tables for piece in _pieces(archive, member))
        string_sizes = list(map(len, _SHARED_STRING.split(strings)[1:]))
        for member in members:
            columns = rows = 0
            for piece in _pieces(archive, member):
                # Each use of a shared string becomes a copy of it.
                size += sum(
                    string_sizes[n]
                    for n in map(int, _USE_OF_ONE.findall(piece))
                    if n < len(string_sizes)
                )
                limits.check_unpacked(size, packed, path)
                cells = _FILLED_CELL.findall(piece)
                columns = max([columns, *map(_column_number, {letters for letters, _ in cells})])
                rows = max([rows, *(int(digits) for _, digits in cells)])
            if columns * rows > limits.current().max_sheet_cells:
                cause = f"a sheet spans {rows:,} rows and {columns:,} columns, which is more than {{}} cells"
                raise limits.exceeded(
                    "max_sheet_cells", f"{cause} (Ctrl+End finds a stray cell)", path
                )


def _pieces(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> Iterator[bytes]:
    """Cut between rows. Reading to the end checks the member's checksum."""
    rest = b""
    with archive.open(member) as stream:
        while chunk := stream.read(1 << 20):
            end = chunk.rfind(b"row>") + 1 or len(chunk)
            yield rest + chunk[:end]
            rest = chunk[end:]
    yield rest


def _column_number(letters: bytes) -> int:
    return sum(
        (letter - ord("A") + 1) * 26**place for place, letter in enumerate(reversed(letters))
    )


_ROWS_TO_FIND_HEADER = 30
_ZIP = b"PK\x03\x04"


def binary_kind(path: Path) -> str | None:
    if not path.is_file():
        return None
    with explaining_os_errors("read", path), path.open("rb") as file:
        start = file.read(4)
    is_workbook = start in (_ZIP, b"\xd0\xcf\x11\xe0") and path.suffix.lower() in (
        ".xlsx",
        ".xlsm",
        ".xls",
        ".ods",
    )
    return "parquet" if start == b"PAR1" else "workbook" if is_workbook else None


def parquet_columns(path: Path) -> list[str]:
    import pyarrow as pa
    from pyarrow import parquet

    try:
        return list(parquet.read_schema(path).names)
    except (pa.ArrowException, OSError) as error:
        raise _damaged(path, "Parquet", error) from error


def parquet_batches(
    path: Path, columns: list[str] | None = None, size: int = 2048
) -> Iterator[list[dict[str, Any]]]:
    """Without `columns`, all but those of bytes, which are pictures."""
    import pyarrow as pa
    from pyarrow import parquet

    try:
        # A bounded buffer, so that a row group of pictures is never in memory whole.
        with parquet.ParquetFile(path, buffer_size=1 << 20, pre_buffer=False) as file:
            plain = columns is None
            columns = columns or [
                field.name for field in file.schema_arrow if "binary" not in str(field.type)
            ]
            for batch in file.iter_batches(size, columns=columns, use_threads=False):
                yield _as_json(batch.to_pylist()) if plain else batch.to_pylist()
    except (pa.ArrowException, OSError) as error:
        raise _damaged(path, "Parquet", error) from error


def workbook_sheets(path: Path, vocabulary: Vocabulary) -> dict[str, list[dict[str, Any]]]:
    import zipfile
    import zlib

    from python_calamine import CalamineError, CalamineWorkbook

    try:
        if zipfile.is_zipfile(path):
            check_workbook(path)
        with CalamineWorkbook.from_path(str(path)) as workbook:
            sheets = {
                name: workbook.get_sheet_by_name(name).to_python() for name in workbook.sheet_names
            }
    # zipfile raises the last three for encrypted, cut and misnamed members.
    except (
        CalamineError,
        OSError,
        zipfile.BadZipFile,
        zlib.error,
        RuntimeError,
        EOFError,
        ValueError,
    ) as error:
        raise _damaged(path, "Excel", error) from error
    return {
        name: rows
        for name, cells in sheets.items()
        if (rows := _sheet_rows(cells, path, vocabulary))
    }


def _sheet_rows(cells: list[list[Any]], path: Path, vocabulary: Vocabulary) -> list[dict[str, Any]]:
    filled = [row for row in cells if any(cell != "" for cell in row)]
    if not filled:
        return []
    at = max(
        range(min(len(filled), _ROWS_TO_FIND_HEADER)),
        key=lambda number: len(vocabulary.roles_among(filled[number])),
    )
    names = column_names(list(map(str, filled[at])), path)
    return [
        dict(zip(names, _as_json(row), strict=True))
        for row in filled[at + 1 :]
        if row != filled[at]
    ]


def _as_json(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _as_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_as_json(item) for item in value]
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    return value if value is None or isinstance(value, str | int | float) else str(value)


def _damaged(path: Path, kind: str, error: Exception) -> RefevalError:
    return RefevalError(
        f"it is not a readable {kind} file ({str(error)[:200]})",
        where=path,
        remedy="Save or fetch it again.",
    )
