"""One file, from the first mirror that has it whole. Nothing unchecked ever gets the file's name."""

import hashlib
import shutil
import tarfile
import time
import zipfile
import zlib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import IO

import httpx2

from refeval.core.errors import IncompleteError, RefevalError, explaining_os_errors
from refeval.core.messages import quote, size_in_bytes
from refeval.datasets.catalogue import File
from refeval.runtime import http
from refeval.runtime.limits import check_unpacked
from refeval.runtime.progress import progress


class BadArchiveError(RefevalError):
    def __init__(self, cause: str, archive: Path) -> None:
        super().__init__(
            cause, where=archive, remedy="Get it from another source, and pass it with --from FILE."
        )


def unpack(archive: Path, folder: Path) -> None:
    staging = folder.with_name(f".{folder.name}.unpacking")
    shutil.rmtree(staging, ignore_errors=True)
    try:
        with (
            explaining_os_errors("write", folder),
            progress(f"Unpacking {archive.name}", None, "file") as advance,
        ):
            staging.mkdir(parents=True)
            unpacked, packed = 0, archive.stat().st_size
            for name, size, source in _members(archive):
                parts = PurePosixPath(name.replace("\\", "/")).parts
                if not parts or parts[0].startswith("/") or ".." in parts or ":" in parts[0]:
                    raise BadArchiveError(
                        f"its entry {quote(name)} points outside the folder", archive
                    )
                check_unpacked(unpacked := unpacked + size, packed, archive)
                require_space(staging, size)
                (path := staging.joinpath(*parts)).parent.mkdir(parents=True, exist_ok=True)
                with path.open("wb") as file:
                    shutil.copyfileobj(source, file)
                advance(1)
            staging.rename(folder)
    except (tarfile.TarError, zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise BadArchiveError("it is no archive, or a damaged one", archive) from error
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def _members(archive: Path) -> Iterator[tuple[str, int, IO[bytes]]]:
    """Links and devices are left out: a link is how an archive writes outside its folder."""
    with archive.open("rb") as file:
        is_zip = file.read(2) == b"PK"
    if is_zip:
        with zipfile.ZipFile(archive) as zipped:
            for info in (info for info in zipped.infolist() if not info.is_dir()):
                with zipped.open(info) as source:
                    yield info.filename, info.file_size, source
        return
    with tarfile.open(archive, "r|*") as tarred:
        for member in tarred:
            if member.isfile() and (content := tarred.extractfile(member)):
                yield member.name, member.size, content


TIMEOUT = 60
_TRIES_WITHOUT_PROGRESS = 4


class _MirrorError(Exception):
    def __init__(
        self, reason: str, *, retryable: bool = False, headers: Mapping[str, str] | None = None
    ) -> None:
        super().__init__(reason)
        self.retryable, self.headers = retryable, headers


def download(
    client: httpx2.Client,
    file: File,
    addresses: Sequence[str],
    target: Path,
    headers: Mapping[str, str] | None = None,
) -> None:
    """The caller holds the folder's lock."""
    part = target.with_name(f".{target.name}.part")
    reasons = []
    with explaining_os_errors("write", target):
        target.parent.mkdir(parents=True, exist_ok=True)
        for address in addresses:
            try:
                _from_mirror(client, file, address, part, headers or {})
            except _MirrorError as failure:
                reasons.append(f"{address}: {failure}")
            else:
                part.replace(target)
                return
    retry = "Run it again to resume" if _size(part) else "Try again later"
    cause = f"{file.name} could not be fetched. {'; '.join(reasons) or 'It has no mirror'}"
    raise IncompleteError(
        cause, remedy=f"{retry}, or get the file another way and pass it with --from FILE."
    )


def _size(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0


def _from_mirror(
    client: httpx2.Client, file: File, address: str, part: Path, headers: Mapping[str, str]
) -> None:
    tries, furthest = 0, _size(part)
    may_start_again = True
    while True:
        resumed = _size(part) > 0
        try:
            _transfer(client, file, address, part, headers)
        except _MirrorError as failure:
            tries, furthest = (
                (1 if _size(part) > furthest else tries + 1),
                max(furthest, _size(part)),
            )
            if not failure.retryable or tries == _TRIES_WITHOUT_PROGRESS:
                raise
            time.sleep(http.wait_before(tries, failure.headers))
            continue
        if (fault := fault_of(part, file)) is None:
            return
        part.unlink(missing_ok=True)
        # The start may have come from another mirror, or from a file that has changed since.
        if not (resumed and may_start_again):
            raise _MirrorError(fault)
        may_start_again, furthest = False, 0


def _transfer(
    client: httpx2.Client, file: File, address: str, part: Path, headers: Mapping[str, str]
) -> None:
    have = _size(part)
    asked = {**headers, "Accept-Encoding": "identity"} | (
        {"Range": f"bytes={have}-"} if have else {}
    )
    try:
        with client.stream("GET", address, headers=asked) as response:
            status = response.status_code
            if status == 416 and have:
                return
            if status not in (200, 206):
                raise _MirrorError(
                    f"HTTP {status}", retryable=http.retryable(status), headers=response.headers
                )
            if status == 206 and not response.headers.get("content-range", "").startswith(
                f"bytes {have}-"
            ):
                part.unlink(missing_ok=True)
                raise _MirrorError("it sent another range than was asked for", retryable=True)
            have = have if status == 206 else 0
            length = response.headers.get("content-length", "")
            total = file.bytes or (have + int(length) if length.isdigit() else None)
            require_space(part.parent, (total or 0) - have)
            with (
                part.open("ab" if have else "wb", buffering=0) as stream,
                progress(file.name, total, "B") as advance,
            ):
                advance(have)
                for chunk in response.iter_bytes():
                    advance(stream.write(chunk))
                    if file.bytes and stream.tell() > file.bytes:
                        return
    except (httpx2.HTTPError, httpx2.InvalidURL) as error:
        retryable = isinstance(error, httpx2.TransportError) and not isinstance(
            error, httpx2.ConnectError
        )
        raise _MirrorError(http.describe(error), retryable=retryable) from error


def fault_of(path: Path, file: File) -> str | None:
    """Why this is not the file that the catalogue describes."""
    with path.open("rb") as stream:
        start = stream.read(512).lstrip().lower()
        if start.startswith((b"<!doctype", b"<html", b"<?xml", b"<head")):
            return "it is a web page, not the file"
        if not start or (file.bytes and _size(path) != file.bytes):
            return f"it has {_size(path):,} bytes" + (f", not {file.bytes:,}" if file.bytes else "")
        for name, expected in (("sha256", file.sha256), ("md5", file.md5)):
            stream.seek(0)
            if expected and hashlib.file_digest(stream, name).hexdigest() != expected.lower():
                return f"its {name} checksum is wrong"
    return None


def require_space(folder: Path, size: int) -> None:
    if size > (free := shutil.disk_usage(folder).free):
        cause = f"this needs {size_in_bytes(size)} of disk, and {size_in_bytes(free)} is free"
        raise RefevalError(
            cause, where=folder, remedy="Make room, or choose another disk with --data-dir."
        )
