"""Columns of values. A million rows are a few hundred objects here, not a million."""

import marshal
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import chain, count, islice
from typing import Any, Final, TypeVar

import numpy as np
from numpy.typing import NDArray

from refeval.core.spill import Spillable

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

    def stretch(self, start: int, stop: int) -> list[Any]:
        raise NotImplementedError

    def __getitem__(self, index: Any) -> Any:
        rows = range(len(self))[index]
        if isinstance(rows, int):
            return self.stretch(rows, rows + 1)[0]
        return self.stretch(rows.start, rows.stop) if rows and rows.step == 1 else [self[row] for row in rows]

    def __iter__(self) -> Iterator[Any]:
        return chain.from_iterable(self[start : start + _CHUNK] for start in range(0, len(self), _CHUNK))


class Computed(Column):
    """Values made on demand by `make(start, stop)`."""

    def __init__(self, size: int, make: Callable[[int, int], list[Any]]) -> None:
        self._size, self._make = size, make

    def __len__(self) -> int:
        return self._size

    def stretch(self, start: int, stop: int) -> list[Any]:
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

    def stretch(self, start: int, stop: int) -> list[Any]:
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
    return Computed(len(rows), lambda start, stop: packed().stretch(start, stop))


def _values_at(column: Sequence[Any], rows: Indices) -> Iterator[Any]:
    """The column is read once, from its start to its end, since a jump would unpack a chunk for one value."""
    if not np.all(rows[1:] >= rows[:-1]):
        order = np.argsort(rows)
        yield from map(list(_values_at(column, rows[order])).__getitem__, np.argsort(order).tolist())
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
        return {name: rows for name, rows in zip(self.names, np.split(order, ends), strict=False) if len(rows)}

    def take(self, rows: Indices) -> "Categories":
        return Categories(self.codes[rows], self.names)

    def stretch(self, start: int, stop: int) -> list[Any]:
        return [self.names[code] for code in self.codes[start:stop].tolist()]
