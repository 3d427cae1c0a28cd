"""What the readers of tables that are no text share."""

import datetime
from pathlib import Path
from typing import Any

from refeval.core.errors import RefevalError, explaining_os_errors

_SIGNATURE_BYTES = 4
_PARQUET_SIGNATURE = b"PAR1"
# A ZIP archive, or the container of `.xls`. Other files use both, so the suffix must fit too.
_WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods")
# How much of a library's own error a message quotes.
_QUOTED_CHARS = 200


def binary_kind(path: Path) -> str | None:
    """Tell from a file's first bytes whether it is "parquet" or a "workbook". None if neither."""
    if not path.is_file():
        return None
    with explaining_os_errors("read", path), path.open("rb") as file:
        signature = file.read(_SIGNATURE_BYTES)
    if signature == _PARQUET_SIGNATURE:
        return "parquet"
    if signature in _WORKBOOK_SIGNATURES and path.suffix.lower() in _WORKBOOK_SUFFIXES:
        return "workbook"
    return None


def as_json(value: Any) -> Any:
    """Convert a value to JSON's types. A date or a time becomes ISO text, and the rest text."""
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, dict):
        return {key: as_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [as_json(item) for item in value]
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    return str(value)


def unreadable(path: Path, kind: str, error: Exception) -> RefevalError:
    """Make the error for a file that its library cannot read."""
    cause = f"it is not a readable {kind} file ({str(error)[:_QUOTED_CHARS]})"
    return RefevalError(cause, where=path, remedy="Save or fetch it again.")
