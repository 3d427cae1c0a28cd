"""Unpack a zip or tar archive, within the limits and under a hidden name until it is whole."""

import bz2
import copy
import gzip
import lzma
import shutil
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path, PurePosixPath
from typing import IO, Any, NamedTuple

from refeval.core.errors import RefevalError, explaining_os_errors
from refeval.core.messages import quote
from refeval.runtime import limits
from refeval.runtime.files import require_space
from refeval.runtime.limits import check_unpacked
from refeval.runtime.progress import progress

# Even an empty file takes a block of the disk.
_LEAST_FILE_BYTES = 4096
# zipfile unpacks all of LZMA that it reads, which may grow 7,000 times.
_BYTES_AT_A_TIME = 16_384
_OPENERS: dict[bytes, Callable[[Path], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ": lzma.open,
}


class BadArchiveError(RefevalError):
    """An archive is damaged or unsafe, so unpacking it again would not help."""

    def __init__(self, cause: str, archive: Path) -> None:
        remedy = "Get it from another source, and pass it with --from FILE."
        super().__init__(cause, where=archive, remedy=remedy)


class _Member(NamedTuple):
    """A file inside an archive."""

    name: str
    size: int
    content: IO[bytes]


def unpack(archive: Path, folder: Path, *, unwrapped: bool = False) -> None:
    """Unpack a zip or tar archive as `folder`, which appears only once it is complete."""
    staging = folder.with_name(f".{folder.name}.unpacking")
    shutil.rmtree(staging, ignore_errors=True)
    try:
        with (
            explaining_os_errors("write", folder),
            progress(f"Unpacking {archive.name}", None, "file") as advance,
        ):
            staging.mkdir(parents=True)
            packed_size = archive.stat().st_size
            unpacked_size = 0
            for member in _members(archive):
                path = _path_inside(staging, member.name, archive)
                unpacked_size += max(member.size, _LEAST_FILE_BYTES)
                check_unpacked(unpacked_size, packed_size, archive)
                require_space(staging, member.size)
                path.parent.mkdir(parents=True, exist_ok=True)
                with path.open("wb") as file:
                    _copy(member, file)
                advance(1)
            inner = staging / folder.name
            is_wrapped = {path.name for path in staging.iterdir()} - {"__MACOSX"} == {inner.name}
            (inner if unwrapped and is_wrapped and inner.is_dir() else staging).rename(folder)
    except (
        tarfile.TarError,
        gzip.BadGzipFile,
        zipfile.BadZipFile,
        zlib.error,
        lzma.LZMAError,
        EOFError,
    ) as error:
        raise BadArchiveError("it is no archive, or a damaged one", archive) from error
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def _copy(member: _Member, file: IO[bytes]) -> None:
    while block := member.content.read(_BYTES_AT_A_TIME):
        file.write(block)
        if file.tell() > member.size:
            raise zipfile.BadZipFile("an entry is larger than it says")


def _members(archive: Path) -> Iterator[_Member]:
    """Iterate over the regular files in a zip or tar archive, opening one at a time.

    Links and devices are left out: a link is how an archive writes outside its folder.
    """
    with archive.open("rb") as file:
        start = file.read(8)
    if start.startswith(b"PK"):
        return _zip_members(archive)
    return _tar_members(archive, start)


def _zip_members(archive: Path) -> Iterator[_Member]:
    with zipfile.ZipFile(archive) as zipped:
        for info in zipped.infolist():
            if info.is_dir():
                continue
            if info.compress_type != zipfile.ZIP_BZIP2:
                with zipped.open(info) as content:
                    yield _Member(info.filename, info.file_size, content)
                continue
            # zipfile would unpack gigabytes in one step, so it hands over the bytes as stored.
            stored = copy.copy(info)
            stored.compress_type = zipfile.ZIP_STORED
            stored.file_size = info.compress_size
            del stored.CRC  # bzip2 has a checksum of its own.
            with zipped.open(stored) as packed, bz2.open(packed) as content:
                yield _Member(info.filename, info.file_size, content)


class _TarStream:
    """A tar archive's bytes. tarfile keeps a header in memory, however long it says it is."""

    def __init__(self, stream: IO[bytes], archive: Path) -> None:
        self._stream = stream
        self._archive = archive
        self._packed_size = archive.stat().st_size
        self.header_bytes: int | None = 0
        """What was read since the last file's content. None while a content is read."""

    def read(self, size: int) -> bytes:
        if self.header_bytes is not None:
            self.header_bytes += abs(size)
            if self.header_bytes > limits.current().max_line_bytes:
                cause = "an entry's headers have more than {} bytes"
                raise limits.exceeded("max_line_bytes", cause, self._archive)
        return self._stream.read(abs(size))

    def seek(self, position: int) -> int:
        check_unpacked(position, self._packed_size, self._archive)
        return self._stream.seek(position)

    def tell(self) -> int:
        return self._stream.tell()


def _tar_members(archive: Path, start: bytes) -> Iterator[_Member]:
    openers = [opener for signature, opener in _OPENERS.items() if start.startswith(signature)]
    with openers[0](archive) if openers else archive.open("rb") as unpacked:
        stream: Any = _TarStream(unpacked, archive)
        with tarfile.TarFile(fileobj=stream) as tarred:
            for info in tarred:
                content = tarred.extractfile(info) if info.isfile() else None
                if content:
                    stream.header_bytes = None
                    yield _Member(info.name, info.size, content)
                    stream.header_bytes = 0


def _path_inside(folder: Path, name: str, archive: Path) -> Path:
    """Return the path of an archive's entry in `folder`, or raise if it would be outside."""
    parts = PurePosixPath(name.replace("\\", "/")).parts
    # A colon in the first part is a drive on Windows.
    if not parts or parts[0].startswith("/") or ":" in parts[0] or ".." in parts:
        raise BadArchiveError(f"its entry {quote(name)} points outside the folder", archive)
    return folder.joinpath(*parts)
