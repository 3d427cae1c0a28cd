"""Download a file from the first mirror that has it whole.

It arrives under a hidden name, so nothing unchecked ever gets the final one.
"""

import hashlib
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

import httpx2

from refeval.core.errors import IncompleteError, explaining_os_errors
from refeval.datasets.entries import File
from refeval.runtime import http
from refeval.runtime.files import require_space
from refeval.runtime.progress import progress

# Seconds of silence after which a transfer has failed.
TIMEOUT = 60
# A mirror is given up after so many tries in a row that get no further. More would ride out longer
# outages, but delay the next mirror.
_TRIES_WITHOUT_PROGRESS = 4
# A mirror may send an error page with status 200. It is known by how it starts, after white space.
_WEB_PAGE_STARTS = (b"<!doctype", b"<html", b"<?xml", b"<head")
# So much of a file is looked at for that. If it is all white space, the file counts as empty.
_START_BYTES = 512


class _MirrorError(Exception):
    """One mirror did not deliver the file. Its response's headers may say when to try again."""

    def __init__(
        self, reason: str, *, retryable: bool = False, headers: Mapping[str, str] | None = None
    ) -> None:
        super().__init__(reason)
        self.retryable = retryable
        self.headers = headers


def download(
    client: httpx2.Client,
    file: File,
    addresses: Sequence[str],
    target: Path,
    headers: Mapping[str, str] | None = None,
) -> None:
    """Download `file` to `target` from the first address that works, or raise IncompleteError.

    It resumes an earlier download. The caller must hold the folder's lock.
    """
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
    details = "; ".join(reasons) or "It has no mirror"
    retry = "Run it again to resume" if _size(part) else "Try again later"
    remedy = f"{retry}, or get the file another way and pass it with --from FILE."
    raise IncompleteError(f"{file.name} could not be fetched. {details}", remedy=remedy)


def fault_of(path: Path, file: File) -> str | None:
    """Say why `path` is not the file that the catalogue describes, or return None if it is."""
    with path.open("rb") as stream:
        start = stream.read(_START_BYTES).lstrip().lower()
        if start.startswith(_WEB_PAGE_STARTS):
            return "it is a web page, not the file"
        size = _size(path)
        if file.bytes and (size != file.bytes or not start):
            return f"it has {size:,} bytes, not {file.bytes:,}"
        if not start:
            return f"it has {size:,} bytes"
        for algorithm, expected in (("sha256", file.sha256), ("md5", file.md5)):
            stream.seek(0)
            if expected and hashlib.file_digest(stream, algorithm).hexdigest() != expected.lower():
                return f"its {algorithm} checksum is wrong"
    return None


def _size(path: Path) -> int:
    """Return a file's size, or 0 if there is no such file."""
    return path.stat().st_size if path.exists() else 0


def _from_mirror(
    client: httpx2.Client, file: File, address: str, part: Path, headers: Mapping[str, str]
) -> None:
    """Complete `part` from one address, with retries, and check it; or raise _MirrorError."""
    tries = 0
    furthest = _size(part)
    has_restarted = False
    while True:
        is_resumed = _size(part) > 0
        try:
            _transfer(client, file, address, part, headers)
        except _MirrorError as failure:
            size = _size(part)
            if size > furthest:
                furthest = size
                tries = 0
            tries += 1
            if not failure.retryable or tries == _TRIES_WITHOUT_PROGRESS:
                raise
            time.sleep(http.wait_before(tries, failure.headers))
            continue
        fault = fault_of(part, file)
        if fault is None:
            return
        part.unlink(missing_ok=True)
        if has_restarted or not is_resumed:
            raise _MirrorError(fault)
        # The start may have come from another mirror, or from a file that has changed since. So
        # this mirror gets one more chance, from the first byte.
        has_restarted = True
        furthest = 0


def _transfer(
    client: httpx2.Client, file: File, address: str, part: Path, headers: Mapping[str, str]
) -> None:
    """Request the bytes that `part` lacks, once, and write them to it; or raise _MirrorError."""
    offset = _size(part)
    request_headers = {**headers, "Accept-Encoding": "identity"}
    if offset:
        request_headers["Range"] = f"bytes={offset}-"
    try:
        with client.stream("GET", address, headers=request_headers) as response:
            status = response.status_code
            if status == 416 and offset:  # There is nothing beyond what we have.
                return
            if status == 200:  # This is the whole file, even if a range was asked for.
                offset = 0
            elif status != 206:
                retryable = http.retryable(status)
                raise _MirrorError(f"HTTP {status}", retryable=retryable, headers=response.headers)
            elif not response.headers.get("content-range", "").startswith(f"bytes {offset}-"):
                part.unlink(missing_ok=True)
                raise _MirrorError("it sent another range than was asked for", retryable=True)
            _write_body(response, file, part, offset)
    except httpx2.ConnectError as error:
        # A mirror that cannot be reached at all is left for the next one.
        raise _MirrorError(http.describe(error)) from error
    except httpx2.TransportError as error:
        raise _MirrorError(http.describe(error), retryable=True) from error
    except (httpx2.HTTPError, httpx2.InvalidURL) as error:
        raise _MirrorError(http.describe(error)) from error


def _write_body(response: httpx2.Response, file: File, part: Path, offset: int) -> None:
    """Write a response's body to `part` from `offset` on, and stop if it outgrows `file`."""
    length = response.headers.get("content-length", "")
    if file.bytes:
        total = file.bytes
    elif length.isdigit():
        total = offset + int(length)
    else:
        total = None
    require_space(part.parent, (total or 0) - offset)
    mode = "ab" if offset else "wb"
    # Unbuffered, so that a killed process keeps all that it has received.
    with part.open(mode, buffering=0) as stream, progress(file.name, total, "B") as advance:
        advance(offset)
        for chunk in response.iter_bytes():
            written = stream.write(chunk)
            advance(written)
            if file.bytes and stream.tell() > file.bytes:
                return
