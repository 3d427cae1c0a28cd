"""Refuse a packed file that would unpack past the limit, before any of it is parsed. Damage is left to its reader."""

import os
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from refeval.core.limits import check_unpacked, most_unpacked

# The most that deflate can reach, which spares small files the count.
_BEST_RATIO = 1032
_STEP = 1 << 20


def check_gzip(file: BinaryIO, source: str) -> None:
    """The size in its trailer wraps at 4 GB and is of the last member only, so the bytes are counted."""
    from zlib_ng import gzip_ng, zlib_ng

    packed, size = file.seek(0, os.SEEK_END), 0
    if packed * _BEST_RATIO > most_unpacked(packed):
        file.seek(0)
        with suppress(EOFError, OSError, zlib_ng.error), gzip_ng.open(file) as stream:  # type: ignore[no-untyped-call, arg-type]
            while chunk := stream.read(_STEP):
                check_unpacked(size := size + len(chunk), packed, source)
    file.seek(0)


def check_workbook(path: Path) -> None:
    """Raises BadZipFile for one that understates its sizes, which calamine would unpack regardless."""
    import zipfile

    with zipfile.ZipFile(path) as archive:
        check_unpacked(sum(member.file_size for member in archive.infolist()), path.stat().st_size, path)
        if damaged := archive.testzip():
            raise zipfile.BadZipFile(f"{damaged} fails its checksum")
