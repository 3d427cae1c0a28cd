"""Tallies: for each sample, named numbers that add up. Every metric is a function of their sums."""

from array import array
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import chain, islice
from operator import methodcaller
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from refeval.core.columns import Categories, Floats, Indices


class Entries(NamedTuple):
    """One named number of every sample. With `rows` (ascending), only those samples have it."""

    values: NDArray[Any]
    rows: Indices | None = None


class Sums(dict[str, Floats]):
    """Summed tallies by name. Each array holds one sum per set of samples, and metrics keep that shape."""

    def __init__(self, names: Iterable[str], matrix: Floats) -> None:
        super().__init__(zip(names, matrix.T, strict=True))
        self.length = len(matrix)
        self._zeros = np.zeros(self.length)

    def __missing__(self, name: str) -> Floats:
        return self._zeros


@dataclass(frozen=True)
class Tallies:
    size: int
    entries: Mapping[str, Entries]

    @classmethod
    def dense(cls, columns: Mapping[str, NDArray[Any]]) -> "Tallies":
        size = len(next(iter(columns.values())))
        return cls(size, {name: Entries(columns[name]) for name in sorted(columns)})

    @classmethod
    def sparse(cls, tallies: Iterable[Mapping[str, float]]) -> "Tallies":
        """From one mapping per sample; a name that a sample lacks counts as 0."""
        found: dict[str, tuple[array[float], array[int]]] = defaultdict(
            lambda: (array("d"), array("i"))
        )
        size, remaining = 0, iter(tallies)
        while chunk := list(islice(remaining, 1024)):
            values = np.fromiter(
                chain.from_iterable(map(methodcaller("values"), chunk)), dtype=float
            )
            rows = np.repeat(
                np.arange(size, size + len(chunk), dtype=np.intc), list(map(len, chunk))
            )
            for name, places in Categories.of(chain.from_iterable(chunk)).rows_by_name().items():
                found[name][0].frombytes(values[places].tobytes())
                found[name][1].frombytes(rows[places].tobytes())
            size += len(chunk)
        return cls(size, {name: Entries(*map(np.asarray, found[name])) for name in sorted(found)})

    @property
    def names(self) -> list[str]:
        return list(self.entries)

    def sum_by(self, codes: Indices, count: int) -> Floats:
        """A row of sums for each of `count` codes, a column for each name."""
        sums = np.empty((len(self.entries), count))
        for column, (values, rows) in zip(sums, self.entries.values(), strict=True):
            column[:] = np.bincount(codes if rows is None else codes[rows], values, minlength=count)
        return sums.T

    def totals(self) -> Sums:
        return Sums(self.names, self.sum_by(np.zeros(self.size, dtype=np.intp), 1))

    def take(self, wanted: Indices) -> "Tallies":
        """The tallies of the samples at `wanted`, in that order."""
        if len(wanted) == self.size and (wanted == np.arange(self.size)).all():
            return self
        taken = {}
        for name, (values, rows) in self.entries.items():
            if rows is None:
                taken[name] = Entries(values[wanted])
                continue
            # A search, so that a small slice of many samples costs little. Mixed types would copy `rows`.
            places = np.searchsorted(rows, wanted.astype(rows.dtype)).clip(max=len(rows) - 1)
            kept = np.flatnonzero(rows[places] == wanted) if len(rows) else rows
            taken[name] = Entries(values[places[kept]], kept.astype(rows.dtype))
        return Tallies(len(wanted), taken)

    def slice(self, start: int, stop: int) -> list[dict[str, float]]:
        """One mapping per sample, without its zeros."""
        tallies: list[dict[str, float]] = [{} for _ in range(start, stop)]
        for name, (values, rows) in self.entries.items():
            span = (
                slice(start, stop) if rows is None else slice(*np.searchsorted(rows, [start, stop]))
            )
            filled = np.flatnonzero(values[span])
            places = filled if rows is None else rows[span][filled] - start
            numbers = values[span][filled] + 0  # Adding 0 turns booleans into integers.
            for place, number in zip(places.tolist(), numbers.tolist(), strict=True):
                tallies[place][name] = number
        return tallies
