"""Bytes that stay in memory up to a budget for the whole process, and beyond it go to a temporary file."""

import mmap
import os
import threading
import weakref
from contextlib import suppress
from typing import Any

MEMORY_BUDGET = 128 << 20
# A file is freed only when all that it holds is, so a long-lived process moves on to new ones.
_FILE_SIZE = 256 << 20


class _File:
    """It has no name, so nothing is left of it however the process ends."""

    def __init__(self) -> None:
        import tempfile

        self._file, self._owner, self._size = tempfile.TemporaryFile(buffering=0), os.getpid(), 0  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    @property
    def has_room(self) -> bool:
        """A forked child shares the file, and may only read it."""
        return self._size < _FILE_SIZE and self._owner == os.getpid()

    def append(self, content: bytes) -> int:
        start = self._file.seek(self._size)
        if self._file.write(content) != len(content):
            raise OSError("the disk is full")
        self._size += len(content)
        return start

    def read(self, start: int, size: int) -> bytes:
        # A mapping has no position for threads and forks to share.
        skipped = start % mmap.ALLOCATIONGRANULARITY
        with mmap.mmap(self._file.fileno(), skipped + size, offset=start - skipped, access=mmap.ACCESS_READ) as view:
            return view[skipped:]


class Spillable:
    _in_memory = 0
    _newest_file: "weakref.ref[_File] | None" = None
    _lock = threading.Lock()

    def __init__(self, content: bytes) -> None:
        self._content, self._size = content, len(content)
        self._place: tuple[_File, int] | None = None
        if content and Spillable._in_memory + self._size > MEMORY_BUDGET:
            with suppress(OSError):  # With no disk to write to, memory has to do.
                self._place, self._content = self._spill(content), b""
        Spillable._in_memory += len(self._content)

    def read(self) -> bytes:
        return self._place[0].read(self._place[1], self._size) if self._place else self._content

    def __del__(self) -> None:
        type(self)._in_memory -= len(self._content)

    def __reduce__(self) -> tuple[Any, ...]:
        return Spillable, (self.read(),)

    @classmethod
    def _spill(cls, content: bytes) -> tuple[_File, int]:
        with cls._lock:
            file = cls._newest_file() if cls._newest_file else None
            if not (file and file.has_room):
                cls._newest_file = weakref.ref(file := _File())
            return file, file.append(content)
