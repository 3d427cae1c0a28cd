"""Each reply is appended here as it arrives, under a hash of all that could change it."""

import hashlib
import json
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

import msgspec

from refeval.core.errors import RefevalError, explaining_os_errors, unknown_format
from refeval.endpoint.client import Reply
from refeval.runtime.files import locked

FORMAT = 1
JOURNAL_FILE = "journal.jsonl"


class _Line(msgspec.Struct):
    key: str
    reply: Reply


def key_of(*parts: Any) -> str:
    """Journals are looked up by it, so what goes into it must never change."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()


class Journal:
    def __init__(self, path: Path, file: BinaryIO) -> None:
        self._path, self._file, self._lock = path, file, threading.Lock()
        self.replies: dict[str, Reply] = {}
        file.seek(0)
        first = file.readline()
        whole = len(first) if first.endswith(b"\n") else 0
        if whole:
            _check_version(first, path)
        for line in file:
            whole += len(line) if line.endswith(b"\n") else 0
            # A line that a crash cut off is asked for again.
            with suppress(msgspec.DecodeError, UnicodeError):
                entry = msgspec.json.decode(line if line.endswith(b"\n") else b"", type=_Line)
                self.replies[entry.key] = entry.reply
        file.truncate(whole)
        if not whole:
            self._write({"format": FORMAT})

    def add(self, key: str, reply: Reply) -> None:
        with self._lock:
            self._write(_Line(key, reply))
            self.replies[key] = reply

    def _write(self, value: Any) -> None:
        with explaining_os_errors("write", self._path):
            self._file.write(msgspec.json.encode(value) + b"\n")
            self._file.flush()


def _check_version(line: bytes, path: Path) -> None:
    try:
        version = json.loads(line)["format"]
    except (ValueError, LookupError, TypeError):
        remedy = "Choose another folder with --out."
        raise RefevalError("it is no journal of refeval's", where=path, remedy=remedy) from None
    if version != FORMAT:
        raise unknown_format(version, FORMAT, path)


@contextmanager
def open_journal(folder: Path) -> Iterator[Journal]:
    """Also takes the folder's lock, for as long as the run lasts."""
    path = folder / JOURNAL_FILE
    with locked(folder / ".lock"), explaining_os_errors("write", path), path.open("a+b") as file:
        try:
            yield Journal(path, file)
        finally:
            os.fsync(file.fileno())
