"""Refuse an xlsx file that would not fit in memory. Its reader ends the process when an allocation fails."""

import re
import zipfile
from collections.abc import Iterator
from pathlib import Path

from refeval.core import limits

_FILLED_CELL = re.compile(rb'<(?:\w++:)?c\s[^<>]*?\br="([A-Z]{1,3})(\d{1,9})"[^<>]*+(?<!/)>')
_SHARED_STRING = re.compile(rb"<(?:\w++:)?si\b")
_USE_OF_ONE = re.compile(rb'\bt="s"[^<>]*+>\s*+<(?:\w++:)?v>(\d{1,9})')


def check_workbook(path: Path) -> None:
    """Raises BadZipFile for one that understates its sizes, which would be unpacked regardless."""
    with zipfile.ZipFile(path) as archive:
        members, packed = archive.infolist(), path.stat().st_size
        limits.check_unpacked(size := sum(member.file_size for member in members), packed, path)
        if any(member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for member in members):
            raise zipfile.BadZipFile("it is compressed as no spreadsheet does it")
        tables = [member for member in members if member.filename.lower().endswith("sharedstrings.xml")]
        strings = b"".join(piece for member in tables for piece in _pieces(archive, member))
        string_sizes = list(map(len, _SHARED_STRING.split(strings)[1:]))
        for member in members:
            columns = rows = 0
            for piece in _pieces(archive, member):
                # Each use of a shared string becomes a copy of it.
                size += sum(string_sizes[n] for n in map(int, _USE_OF_ONE.findall(piece)) if n < len(string_sizes))
                limits.check_unpacked(size, packed, path)
                cells = _FILLED_CELL.findall(piece)
                columns = max([columns, *map(_column_number, {letters for letters, _ in cells})])
                rows = max([rows, *(int(digits) for _, digits in cells)])
            if columns * rows > limits.current().max_sheet_cells:
                cause = f"a sheet spans {rows:,} rows and {columns:,} columns, which is more than {{}} cells"
                raise limits.exceeded("max_sheet_cells", f"{cause} (Ctrl+End finds a stray cell)", path)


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
    return sum((letter - ord("A") + 1) * 26**place for place, letter in enumerate(reversed(letters)))
