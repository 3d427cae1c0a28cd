"""The journal of a run's replies, which lets the run resume without asking again.

Each reply is appended as it arrives, under a hash of all that could change it.
"""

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
_HEADER = msgspec.json.encode({"format": FORMAT}) + b"\n"


class _Line(msgspec.Struct):
    """A line of the journal, other than the first, which gives the format."""

    key: str
    reply: Reply


def key_of(*parts: Any) -> str:
    """Hash JSON-like values into the key of a reply.

    Existing journals are looked up by it, so what goes into it must never change.
    """
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()


@contextmanager
def open_journal(folder: Path) -> Iterator["Journal"]:
    """Open or create the journal in `folder`, and hold the folder's lock until the block ends."""
    path = folder / JOURNAL_FILE
    with locked(folder / ".lock"), explaining_os_errors("write", path), path.open("a+b") as file:
        try:
            yield Journal(path, file)
        finally:
            os.fsync(file.fileno())


class Journal:
    """An open journal, with its replies by key. Many threads may add to it."""

    def __init__(self, path: Path, file: BinaryIO) -> None:
        self._path = path
        self._file = file
        self._lock = threading.Lock()
        self.replies: dict[str, Reply] = {}
        # A last line that a crash cut off is removed, and its reply is asked for again.
        complete_size = self._load()
        file.truncate(complete_size)
        if complete_size == 0:
            self._write({"format": FORMAT})

    def add(self, key: str, reply: Reply) -> None:
        """Keep a reply, in the file and in `replies`."""
        with self._lock:
            self._write(_Line(key, reply))
            self.replies[key] = reply

    def _load(self) -> int:
        """Read the file into `replies`, and return the size of its complete lines in bytes."""
        self._file.seek(0)
        header = self._file.readline()
        is_our_header_cut_off = _HEADER.startswith(header) and header != _HEADER
        if is_our_header_cut_off:
            return 0
        _check_format(header, self._path)
        complete_size = len(header)
        for line in self._file:
            if not line.endswith(b"\n"):
                break
            complete_size += len(line)
            # A damaged line costs only its own reply.
            with suppress(msgspec.DecodeError, UnicodeError):
                entry = msgspec.json.decode(line, type=_Line)
                self.replies[entry.key] = entry.reply
        return complete_size

    def _write(self, value: Any) -> None:
        """Append a line of JSON, and flush it so that it survives a kill."""
        with explaining_os_errors("write", self._path):
            self._file.write(msgspec.json.encode(value) + b"\n")
            self._file.flush()


def _check_format(header: bytes, path: Path) -> None:
    """Raise a RefevalError unless `header` is the first line of a journal in our format."""
    try:
        version = json.loads(header)["format"]
    except (ValueError, LookupError, TypeError):
        version = None
    if isinstance(version, int) and version > FORMAT:
        raise unknown_format(version, FORMAT, path)
    # A user's row may have a `format` too, but has more besides.
    if version != FORMAT or len(json.loads(header)) > 1 or not header.endswith(b"\n"):
        remedy = "Choose another folder with --out."
        raise RefevalError("it is no journal of refeval's", where=path, remedy=remedy)
