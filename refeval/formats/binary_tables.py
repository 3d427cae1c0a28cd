"""Parquet and Excel files, as plain rows."""

import datetime
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from refeval.core.errors import RefevalError, explaining_os_errors
from refeval.formats.csv_text import column_names
from refeval.formats.vocabulary import roles_among

_ROWS_TO_FIND_HEADER = 30
_ZIP = b"PK\x03\x04"


def binary_kind(path: Path) -> str | None:
    if not path.is_file():
        return None
    with explaining_os_errors("read", path), path.open("rb") as file:
        start = file.read(4)
    is_workbook = start in (_ZIP, b"\xd0\xcf\x11\xe0") and path.suffix.lower() in (".xlsx", ".xlsm", ".xls", ".ods")
    return "parquet" if start == b"PAR1" else "workbook" if is_workbook else None


def parquet_columns(path: Path) -> list[str]:
    import pyarrow as pa
    from pyarrow import parquet

    try:
        return list(parquet.read_schema(path).names)
    except (pa.ArrowException, OSError) as error:
        raise _damaged(path, "Parquet", error) from error


def parquet_batches(path: Path, columns: list[str] | None = None, size: int = 2048) -> Iterator[list[dict[str, Any]]]:
    """Without `columns`, all but those of bytes, which are pictures."""
    import pyarrow as pa
    from pyarrow import parquet

    try:
        # A bounded buffer, so that a row group of pictures is never in memory whole.
        with parquet.ParquetFile(path, buffer_size=1 << 20, pre_buffer=False) as file:
            plain = columns is None
            columns = columns or [field.name for field in file.schema_arrow if "binary" not in str(field.type)]
            for batch in file.iter_batches(size, columns=columns, use_threads=False):
                yield _as_json(batch.to_pylist()) if plain else batch.to_pylist()
    except (pa.ArrowException, OSError) as error:
        raise _damaged(path, "Parquet", error) from error


def workbook_sheets(path: Path) -> dict[str, list[dict[str, Any]]]:
    import zipfile
    import zlib

    from python_calamine import CalamineError, CalamineWorkbook

    from refeval.formats.workbook_size import check_workbook

    try:
        if zipfile.is_zipfile(path):
            check_workbook(path)
        with CalamineWorkbook.from_path(str(path)) as workbook:
            sheets = {name: workbook.get_sheet_by_name(name).to_python() for name in workbook.sheet_names}
    # zipfile raises the last three for encrypted, cut and misnamed members.
    except (CalamineError, OSError, zipfile.BadZipFile, zlib.error, RuntimeError, EOFError, ValueError) as error:
        raise _damaged(path, "Excel", error) from error
    return {name: rows for name, cells in sheets.items() if (rows := _sheet_rows(cells, path))}


def _sheet_rows(cells: list[list[Any]], path: Path) -> list[dict[str, Any]]:
    filled = [row for row in cells if any(cell != "" for cell in row)]
    if not filled:
        return []
    at = max(range(min(len(filled), _ROWS_TO_FIND_HEADER)), key=lambda number: len(roles_among(filled[number])))
    names = column_names(list(map(str, filled[at])), path)
    return [dict(zip(names, _as_json(row), strict=True)) for row in filled[at + 1 :] if row != filled[at]]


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
        f"it is not a readable {kind} file ({str(error)[:200]})", where=path, remedy="Save or fetch it again."
    )
