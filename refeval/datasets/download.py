"""One file, from the first mirror that has it whole. Nothing unchecked ever gets the file's name."""

import hashlib
import shutil
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

import httpx2

from refeval.core import http
from refeval.core.errors import IncompleteError, RefevalError, explaining_os_errors
from refeval.core.phrases import size_in_bytes
from refeval.core.progress import progress
from refeval.datasets.catalogue import File

TIMEOUT = 60
_TRIES_WITHOUT_PROGRESS = 4


class _MirrorError(Exception):
    def __init__(self, reason: str, *, may_pass: bool = False, headers: Mapping[str, str] | None = None) -> None:
        super().__init__(reason)
        self.may_pass, self.headers = may_pass, headers


def download(
    client: httpx2.Client, file: File, addresses: Sequence[str], target: Path, headers: Mapping[str, str] | None = None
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
    raise IncompleteError(cause, remedy=f"{retry}, or get the file another way and pass it with --from FILE.")


def _size(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0


def _from_mirror(client: httpx2.Client, file: File, address: str, part: Path, headers: Mapping[str, str]) -> None:
    tries, furthest = 0, _size(part)
    may_start_again = True
    while True:
        resumed = _size(part) > 0
        try:
            _transfer(client, file, address, part, headers)
        except _MirrorError as failure:
            tries, furthest = (1 if _size(part) > furthest else tries + 1), max(furthest, _size(part))
            if not failure.may_pass or tries == _TRIES_WITHOUT_PROGRESS:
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


def _transfer(client: httpx2.Client, file: File, address: str, part: Path, headers: Mapping[str, str]) -> None:
    have = _size(part)
    asked = {**headers, "Accept-Encoding": "identity"} | ({"Range": f"bytes={have}-"} if have else {})
    try:
        with client.stream("GET", address, headers=asked) as response:
            status = response.status_code
            if status == 416 and have:
                return
            if status not in (200, 206):
                raise _MirrorError(f"HTTP {status}", may_pass=http.may_pass(status), headers=response.headers)
            if status == 206 and not response.headers.get("content-range", "").startswith(f"bytes {have}-"):
                part.unlink(missing_ok=True)
                raise _MirrorError("it sent another range than was asked for", may_pass=True)
            have = have if status == 206 else 0
            length = response.headers.get("content-length", "")
            total = file.bytes or (have + int(length) if length.isdigit() else None)
            require_space(part.parent, (total or 0) - have)
            with part.open("ab" if have else "wb", buffering=0) as stream, progress(file.name, total, "B") as advance:
                advance(have)
                for chunk in response.iter_bytes():
                    advance(stream.write(chunk))
                    if file.bytes and stream.tell() > file.bytes:
                        return
    except (httpx2.HTTPError, httpx2.InvalidURL) as error:
        may_pass = isinstance(error, httpx2.TransportError) and not isinstance(error, httpx2.ConnectError)
        raise _MirrorError(http.describe(error), may_pass=may_pass) from error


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
        raise RefevalError(cause, where=folder, remedy="Make room, or choose another disk with --data-dir.")
