"""Columns of values, packed in chunks that move to a temporary file when memory is short.

A million rows are a few hundred objects here, not a million.
"""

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

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]
Indices = NDArray[np.integer[Any]]
Hashes = NDArray[np.uint64]
Key = TypeVar("Key", bound=Hashable)

# What a column holds for a row that lacks the key. None is different: the row says that itself.
ABSENT: Final = ...

# Once this many bytes of chunks are in memory, further chunks go to a temporary file.
MEMORY_BUDGET = 128 << 20
# A file is freed only when all that it holds is, so a long-lived process moves on to new ones.
_FILE_SIZE = 256 << 20
# Rows in a chunk. More would mean fewer objects, but more to unpack for the sake of one value.
_CHUNK = 4096
# This version of marshal's format keeps no table of shared references, so it is the fastest.
_MARSHAL_VERSION = 2


class Column(Sequence[Any]):
    """A sequence that makes its values a slice at a time."""

    def slice(self, start: int, stop: int) -> list[Any]:
        """Return the values from row `start` up to row `stop`."""
        raise NotImplementedError

    def __getitem__(self, index: Any) -> Any:
        # A range resolves negative indices and open slices, and raises IndexError, as a list does.
        rows = range(len(self))[index]
        if isinstance(rows, int):
            return self.slice(rows, rows + 1)[0]
        if rows and rows.step == 1:
            return self.slice(rows.start, rows.stop)
        return [self[row] for row in rows]

    def __iter__(self) -> Iterator[Any]:
        chunks = (self[start : start + _CHUNK] for start in range(0, len(self), _CHUNK))
        return chain.from_iterable(chunks)


class Computed(Column):
    """A column whose values are made on demand by `make(start, stop)`."""

    def __init__(self, size: int, make: Callable[[int, int], list[Any]]) -> None:
        self._size = size
        self._make = make

    def __len__(self) -> int:
        return self._size

    def slice(self, start: int, stop: int) -> list[Any]:
        return self._make(start, stop)


class Packed(Column):
    """A column that is serialised a chunk at a time.

    That takes less memory, and leaves the garbage collector nothing to scan. It is for JSON-like
    values only. What a caller passes in memory may hold arrays, and stays in a list.
    """

    def __init__(self, values: Iterable[Any] = ()) -> None:
        self._chunks: list[Spillable] = []
        # The first row of each chunk, and then the number of rows.
        self._bounds = [0]
        # A chunk's number and its values, in one attribute so that threads see a matching pair.
        self._last_unpacked: tuple[int, list[Any]] = (-1, [])
        remaining = iter(values)
        while True:
            chunk = list(islice(remaining, _CHUNK))
            if not chunk:
                break
            self.add(chunk)

    def add(self, values: list[Any]) -> None:
        """Append the values as one chunk."""
        if values:
            self._chunks.append(Spillable(marshal.dumps(values, _MARSHAL_VERSION)))
            self._bounds.append(len(self) + len(values))

    def extend(self, other: Sequence[Any]) -> None:
        """Append another column, sharing its chunks if it is packed already."""
        if not isinstance(other, Packed):
            other = Packed(other)
        offset = len(self)
        self._chunks += other._chunks
        self._bounds += [offset + bound for bound in other._bounds[1:]]

    def __len__(self) -> int:
        return self._bounds[-1]

    @property
    def nbytes(self) -> int:
        """The size of the packed values."""
        return sum(chunk.size for chunk in self._chunks)

    def __iter__(self) -> Iterator[Any]:
        return chain.from_iterable(map(self._unpack, range(len(self._chunks))))

    def slice(self, start: int, stop: int) -> list[Any]:
        values: list[Any] = []
        number = bisect_right(self._bounds, start) - 1
        while number < len(self._chunks) and self._bounds[number] < stop:
            offset = self._bounds[number]
            values += self._unpack(number)[max(start - offset, 0) : stop - offset]
            number += 1
        return values

    def _unpack(self, number: int) -> list[Any]:
        """Return a chunk's values, and keep them: the next read is often of the same chunk."""
        last_number, values = self._last_unpacked
        if last_number != number:
            values = marshal.loads(self._chunks[number].read())
            self._last_unpacked = (number, values)
        return values


@dataclass(frozen=True)
class Categories:
    """A column with few distinct values, where each row holds its value's position in `names`."""

    codes: Indices
    names: Sequence[Any]

    @classmethod
    def of(cls, values: Iterable[Hashable]) -> "Categories":
        """Encode the values, with the names in order of first appearance."""
        # Looking up a new name gives it the next code, so the loop runs without Python code.
        code_by_name: dict[Hashable, int] = defaultdict(count().__next__)
        codes = np.fromiter(map(code_by_name.__getitem__, values), dtype=np.intp)
        return cls(codes, list(code_by_name))

    def rows_by_name(self) -> dict[Any, Indices]:
        """Return the rows of each name that has some, in ascending order."""
        rows_by_code = np.argsort(self.codes, kind="stable")
        sizes = np.bincount(self.codes, minlength=len(self.names))
        ends = np.cumsum(sizes)
        rows: dict[Any, Indices] = {}
        for code in np.flatnonzero(sizes).tolist():
            rows[self.names[code]] = rows_by_code[ends[code] - sizes[code] : ends[code]]
        return rows

    def take(self, rows: Indices) -> "Categories":
        """Return the categories at `rows`, in that order."""
        return Categories(self.codes[rows], self.names)

    def slice(self, start: int, stop: int) -> list[Any]:
        """Return the names from row `start` up to row `stop`."""
        return [self.names[code] for code in self.codes[start:stop].tolist()]


def constant(value: Any, size: int) -> Sequence[Any]:
    """Return a column of `size` rows that all hold `value`."""
    return Computed(size, lambda start, stop: [value] * (stop - start))


def concatenate(columns: Sequence[Sequence[Any]]) -> Sequence[Any]:
    """Join columns end to end, into an array, a list or a packed column, as suits them."""
    filled = [column for column in columns if len(column)]
    if not filled:
        return columns[0]
    if len(filled) == 1:
        return filled[0]
    if isinstance(filled[0], np.ndarray):
        return np.concatenate(filled)
    # A list may hold values that cannot be packed.
    if any(isinstance(column, list) for column in filled):
        return list(chain.from_iterable(filled))
    joined = Packed()
    for column in filled:
        joined.extend(column)
    return joined


def take(column: Sequence[Any], rows: Indices) -> Sequence[Any]:
    """Return the column's values at `rows`, in that order."""
    if isinstance(column, np.ndarray):
        return column[rows]
    if isinstance(column, list):
        return [column[row] for row in rows.tolist()]

    # The work waits for the first read, since a comparison reads few of a run's columns.
    @cache
    def taken() -> Packed:
        return Packed(_values_at(column, rows))

    return Computed(len(rows), lambda start, stop: taken().slice(start, stop))


def as_list(values: Sequence[Any]) -> list[Any]:
    """Return a list of plain Python values, also where `values` is an array."""
    if isinstance(values, np.ndarray):
        return values.tolist()
    return list(values)


def repeats_in(values: Iterable[Key]) -> list[Key]:
    """Return the values that occur more than once."""
    return [value for value, times in Counter(values).items() if times > 1]


def _values_at(column: Sequence[Any], rows: Indices) -> Iterator[Any]:
    """Iterate over the column's values at `rows`, in that order.

    The column is read once from start to end, since a jump would unpack a chunk for one value.
    """
    if np.all(rows[1:] >= rows[:-1]):
        return _values_at_ascending(column, rows)
    order = np.argsort(rows)
    values = list(_values_at_ascending(column, rows[order]))
    positions = np.argsort(order)
    return map(values.__getitem__, positions.tolist())


def _values_at_ascending(column: Sequence[Any], rows: Indices) -> Iterator[Any]:
    """Yield the column's values at ascending `rows`, reading at most a chunk at a time."""
    if len(rows) == 0:
        return
    chunk_starts = np.flatnonzero(np.diff(rows // _CHUNK)) + 1
    for chunk_rows in np.split(rows, chunk_starts):
        first_row = chunk_rows[0]
        values = column[first_row : chunk_rows[-1] + 1]
        positions = chunk_rows - first_row
        yield from map(values.__getitem__, positions.tolist())


class Spillable:
    """Bytes that stay in memory while the budget lasts, and otherwise go to a temporary file."""

    _bytes_in_memory = 0
    # The reference is weak, so that a file is closed once nothing in it is needed.
    _newest_file: "weakref.ref[_SpillFile] | None" = None
    _lock = threading.Lock()

    def __init__(self, content: bytes) -> None:
        self._content = content
        self.size = len(content)
        self._file: _SpillFile | None = None
        self._start = 0
        if content and Spillable._bytes_in_memory + self.size > MEMORY_BUDGET:
            with suppress(OSError):  # With no disk to write to, memory has to do.
                self._spill()
        Spillable._bytes_in_memory += len(self._content)

    def read(self) -> bytes:
        """Return the bytes, from wherever they are."""
        if self._file is None:
            return self._content
        return self._file.read(self._start, self.size)

    def __del__(self) -> None:
        # The module's names may be gone when the interpreter exits.
        type(self)._bytes_in_memory -= len(self._content)

    def __reduce__(self) -> tuple[Any, ...]:
        return Spillable, (self.read(),)

    def _spill(self) -> None:
        """Move the bytes to the newest file, or to a new one if that has no room."""
        with Spillable._lock:
            file = Spillable._newest_file() if Spillable._newest_file else None
            if file is None or not file.has_room:
                file = _SpillFile()
                Spillable._newest_file = weakref.ref(file)
            self._start = file.append(self._content)
        self._file = file
        self._content = b""


class _SpillFile:
    """A temporary file without a name, so that nothing is left of it however the process ends."""

    def __init__(self) -> None:
        import tempfile

        self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        self._owner_pid = os.getpid()
        self._size = 0
        weakref.finalize(self, self._file.close)

    @property
    def has_room(self) -> bool:
        """Whether this process may append. A forked child shares the file, and may only read it."""
        return self._size < _FILE_SIZE and self._owner_pid == os.getpid()

    def append(self, content: bytes) -> int:
        """Write `content` at the end, and return where it starts."""
        start = self._file.seek(self._size)
        written = self._file.write(content)
        if written != len(content):
            raise OSError("the disk is full")
        self._size += len(content)
        return start

    def read(self, start: int, size: int) -> bytes:
        """Return `size` bytes from `start` on."""
        # Threads and forks would share the file's position. A mapping has none, but it must begin
        # at a multiple of the granularity.
        padding = start % mmap.ALLOCATIONGRANULARITY
        with mmap.mmap(
            self._file.fileno(), padding + size, offset=start - padding, access=mmap.ACCESS_READ
        ) as view:
            return view[padding:]
