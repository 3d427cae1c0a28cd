"""Columns of values. A million rows are a few hundred objects here, not a million."""

import marshal
import mmap
import os
import threading
import weakref
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from itertools import chain, count, islice
from typing import Any, Final, TypeVar

import numpy as np
from numpy.typing import NDArray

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
        with mmap.mmap(
            self._file.fileno(), skipped + size, offset=start - skipped, access=mmap.ACCESS_READ
        ) as view:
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


Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]
Indices = NDArray[np.integer[Any]]
Hashes = NDArray[np.uint64]
Key = TypeVar("Key", bound=Hashable)

# What a column holds for a row that lacks the key. It differs from None, which the row says itself.
ABSENT: Final = ...

_CHUNK = 4096


class Column(Sequence[Any]):
    """A sequence that makes its values a stretch at a time."""

    def slice(self, start: int, stop: int) -> list[Any]:
        raise NotImplementedError

    def __getitem__(self, index: Any) -> Any:
        rows = range(len(self))[index]
        if isinstance(rows, int):
            return self.slice(rows, rows + 1)[0]
        return (
            self.slice(rows.start, rows.stop)
            if rows and rows.step == 1
            else [self[row] for row in rows]
        )

    def __iter__(self) -> Iterator[Any]:
        return chain.from_iterable(
            self[start : start + _CHUNK] for start in range(0, len(self), _CHUNK)
        )


class Computed(Column):
    """Values made on demand by `make(start, stop)`."""

    def __init__(self, size: int, make: Callable[[int, int], list[Any]]) -> None:
        self._size, self._make = size, make

    def __len__(self) -> int:
        return self._size

    def slice(self, start: int, stop: int) -> list[Any]:
        return self._make(start, stop)


class Packed(Column):
    """Values serialised a chunk at a time: less memory, and nothing for the garbage collector to scan.

    For JSON-like values only. What a caller passes in memory may hold arrays, and stays in a list.
    """

    def __init__(self, values: Iterable[Any] = ()) -> None:
        self._chunks: list[Spillable] = []
        self._ends = [0]
        self._open: tuple[int, list[Any]] = (-1, [])
        remaining = iter(values)
        while chunk := list(islice(remaining, _CHUNK)):
            self.add(chunk)

    def add(self, values: list[Any]) -> None:
        if values:
            # Version 2 of the format keeps no table of shared references, which makes it the fastest.
            self._chunks.append(Spillable(marshal.dumps(values, 2)))
            self._ends.append(len(self) + len(values))

    def extend(self, other: Sequence[Any]) -> None:
        other = other if isinstance(other, Packed) else Packed(other)
        self._chunks += other._chunks
        self._ends += [len(self) + end for end in other._ends[1:]]

    def __len__(self) -> int:
        return self._ends[-1]

    def __iter__(self) -> Iterator[Any]:
        return chain.from_iterable(map(self._unpack, range(len(self._chunks))))

    def slice(self, start: int, stop: int) -> list[Any]:
        values: list[Any] = []
        number = bisect_right(self._ends, start) - 1
        while number < len(self._chunks) and (first := self._ends[number]) < stop:
            values += self._unpack(number)[max(start - first, 0) : stop - first]
            number += 1
        return values

    def _unpack(self, number: int) -> list[Any]:
        opened = self._open
        if opened[0] != number:
            opened = self._open = number, marshal.loads(self._chunks[number].read())
        return opened[1]


def constant(value: Any, size: int) -> Sequence[Any]:
    return Computed(size, lambda start, stop: [value] * (stop - start))


def concatenate(columns: Sequence[Sequence[Any]]) -> Sequence[Any]:
    columns = [column for column in columns if len(column)] or columns[:1]
    if len(columns) == 1:
        return columns[0]
    if isinstance(columns[0], np.ndarray):
        return np.concatenate(columns)
    if any(isinstance(column, list) for column in columns):
        return list(chain.from_iterable(columns))
    joined = Packed()
    for column in columns:
        joined.extend(column)
    return joined


def take(column: Sequence[Any], rows: Indices) -> Sequence[Any]:
    """The values at `rows`, in that order."""
    if isinstance(column, np.ndarray):
        return column[rows]
    if isinstance(column, list):
        return [column[row] for row in rows.tolist()]
    # Not before someone asks: of a run's columns, a comparison reads few.
    packed = cache(lambda: Packed(_values_at(column, rows)))
    return Computed(len(rows), lambda start, stop: packed().slice(start, stop))


def _values_at(column: Sequence[Any], rows: Indices) -> Iterator[Any]:
    """The column is read once, from its start to its end, since a jump would unpack a chunk for one value."""
    if not np.all(rows[1:] >= rows[:-1]):
        order = np.argsort(rows)
        yield from map(
            list(_values_at(column, rows[order])).__getitem__, np.argsort(order).tolist()
        )
        return
    for part in np.split(rows, np.flatnonzero(np.diff(rows // _CHUNK)) + 1) if len(rows) else ():
        yield from map(column[part[0] : part[-1] + 1].__getitem__, (part - part[0]).tolist())


def as_list(values: Sequence[Any]) -> list[Any]:
    """Plain Python values, also where `values` is an array."""
    return values.tolist() if isinstance(values, np.ndarray) else list(values)


def repeats_in(values: Iterable[Key]) -> list[Key]:
    """The values that come more than once."""
    return [value for value, times in Counter(values).items() if times > 1]


@dataclass(frozen=True)
class Categories:
    """A column with few distinct values: each row holds a code, the position of its value in `names`."""

    codes: Indices
    names: Sequence[Any]

    @classmethod
    def of(cls, values: Iterable[Hashable]) -> "Categories":
        seen: dict[Hashable, int] = defaultdict(count().__next__)
        return cls(np.fromiter(map(seen.__getitem__, values), dtype=np.intp), list(seen))

    def rows_by_name(self) -> dict[Any, Indices]:
        """The rows of each name that has some."""
        order = np.argsort(self.codes, kind="stable")
        ends = np.cumsum(np.bincount(self.codes, minlength=len(self.names)))
        return {
            name: rows
            for name, rows in zip(self.names, np.split(order, ends), strict=False)
            if len(rows)
        }

    def take(self, rows: Indices) -> "Categories":
        return Categories(self.codes[rows], self.names)

    def slice(self, start: int, stop: int) -> list[Any]:
        return [self.names[code] for code in self.codes[start:stop].tolist()]
