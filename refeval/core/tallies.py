"""Tallies: named numbers for each sample. Every metric is a function of their sums."""

import re
from array import array
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice
from operator import methodcaller
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from refeval.core.columns import Categories, Floats, Indices

# Samples are turned into arrays this many at a time, so that their mappings need not all be kept.
_CHUNK = 1024
# A class's tallies are named like `shared:12`. With fewer of them, an index would not pay.
_OF_A_CLASS = re.compile(r"\A(rim-)?\w+:\d")
_FEWEST_TO_INDEX = 32

DERIVED = "~"
"""Marks the name of a tally that follows from the others, and so has no say in the resampling.

A metric can then be added without moving the other metrics' intervals.
"""


class Entries(NamedTuple):
    """One named number of every sample. With `rows` (ascending), only those samples have it."""

    values: NDArray[Any]
    rows: Indices | None = None


class Sums(dict[str, Floats]):
    """Summed tallies by name, where a name that no sample has sums to 0.

    Each array holds one sum per set of samples, and metrics keep that shape.
    """

    def __init__(self, names: Iterable[str], matrix: Floats) -> None:
        super().__init__(zip(names, matrix.T, strict=True))
        self.length = len(matrix)
        self._zeros = np.zeros(self.length)

    def __missing__(self, name: str) -> Floats:
        return self._zeros


@dataclass(frozen=True)
class Tallies:
    """The tallies of `size` samples, stored by name."""

    size: int
    entries: Mapping[str, Entries]

    @classmethod
    def dense(cls, columns: Mapping[str, NDArray[Any]]) -> "Tallies":
        """Build tallies from one array per name, each with a value for every sample."""
        first_column = next(iter(columns.values()))
        entries = {name: Entries(columns[name]) for name in sorted(columns)}
        return cls(len(first_column), entries)

    @classmethod
    def sparse(cls, tallies: Iterable[Mapping[str, float]]) -> "Tallies":
        """Build tallies from one mapping per sample; a name that a sample lacks counts as 0."""
        # These arrays grow in place, where joining NumPy's would need twice the memory.
        values_by_name: dict[str, array[float]] = {}
        rows_by_name: dict[str, array[int]] = {}
        size = 0
        remaining = iter(tallies)
        while True:
            chunk = list(islice(remaining, _CHUNK))
            if not chunk:
                break
            names, values, rows = _flatten(chunk, first_row=size)
            for name, positions in names.rows_by_name().items():
                if name not in values_by_name:
                    values_by_name[name] = array("d")
                    rows_by_name[name] = array("i")
                values_by_name[name].frombytes(values[positions].tobytes())
                rows_by_name[name].frombytes(rows[positions].tobytes())
            size += len(chunk)
        entries = {}
        for name in sorted(values_by_name):
            entries[name] = Entries(
                np.asarray(values_by_name[name]), np.asarray(rows_by_name[name])
            )
        return cls(size, entries)

    @property
    def names(self) -> list[str]:
        return list(self.entries)

    def sum_by(self, codes: Indices, count: int) -> Floats:
        """Sum the samples by code, into a matrix with `count` rows and a column for each name."""
        sums = np.empty((len(self.entries), count))
        for number, (values, rows) in enumerate(self.entries.values()):
            value_codes = codes if rows is None else codes[rows]
            sums[number] = np.bincount(value_codes, weights=values, minlength=count)
        return sums.T

    def column(self, name: str) -> Floats:
        """Give one named number of every sample, zeros included."""
        column = np.zeros(self.size)
        if name in self.entries:
            values, rows = self.entries[name]
            column[slice(None) if rows is None else rows] = values
        return column

    def without_unused(self) -> "Tallies":
        """Leave out the names that are 0 for every sample."""
        used = {name: entries for name, entries in self.entries.items() if entries.values.any()}
        return Tallies(self.size, used)

    def totals(self) -> Sums:
        """Sum each name over all samples."""
        same_code = np.zeros(self.size, dtype=np.intp)
        return Sums(self.names, self.sum_by(same_code, 1))

    def take(self, wanted: Indices) -> "Tallies":
        """Return the tallies of the samples at `wanted`, in that order."""
        if len(wanted) == self.size and (wanted == np.arange(self.size)).all():
            return self
        taken = {name: _take(entries, wanted) for name, entries in self.entries.items()}
        return Tallies(len(wanted), taken)

    def of_slice(self, wanted: Indices) -> "Tallies":
        """Return what `take` does, but for the tallies of classes that these samples lack.

        Of hundreds of classes an image has a few, so a slice then costs only what it holds.
        """
        by_sample = self._classes_by_sample
        if by_sample is None:
            return self.take(wanted)
        counts = np.diff(by_sample.bounds)[wanted]
        rows = np.repeat(np.arange(len(wanted)), counts)
        places = (
            np.arange(len(rows)) + (by_sample.bounds[wanted] - np.cumsum(counts) + counts)[rows]
        )

        taken = dict(by_sample.others.take(wanted).entries)
        for name, positions in by_sample.names.take(places).rows_by_name().items():
            taken[name] = Entries(by_sample.values[places[positions]], rows[positions])
        return Tallies(len(wanted), dict(sorted(taken.items())))

    @cached_property
    def _classes_by_sample(self) -> "_BySample | None":
        rows_by_name = {}
        for name, (_, rows) in self.entries.items():
            if _OF_A_CLASS.search(name) and rows is not None:
                rows_by_name[name] = rows
        if len(rows_by_name) < _FEWEST_TO_INDEX:
            return None
        rows = np.concatenate(list(rows_by_name.values()))
        order = np.argsort(rows, kind="stable")
        codes = np.repeat(np.arange(len(rows_by_name)), list(map(len, rows_by_name.values())))
        others = {name: each for name, each in self.entries.items() if name not in rows_by_name}
        return _BySample(
            bounds=np.searchsorted(rows[order], np.arange(self.size + 1)),
            names=Categories(codes[order], list(rows_by_name)),
            values=np.concatenate([self.entries[name].values for name in rows_by_name])[order],
            others=Tallies(self.size, others),
        )

    def slice(self, start: int, stop: int) -> list[dict[str, float]]:
        """Return one mapping for each sample from `start` up to `stop`, without its zeros."""
        tallies: list[dict[str, float]] = [{} for _ in range(start, stop)]
        for name, (values, rows) in self.entries.items():
            if rows is None:
                sliced = values[start:stop]
                nonzero = np.flatnonzero(sliced)
                positions: Indices = nonzero
            else:
                first, last = np.searchsorted(rows, [start, stop])
                sliced = values[first:last]
                nonzero = np.flatnonzero(sliced)
                positions = rows[first:last][nonzero] - start
            numbers = sliced[nonzero] + 0  # Adding 0 turns booleans into integers.
            for position, number in zip(positions.tolist(), numbers.tolist(), strict=True):
                tallies[position][name] = number
        return tallies


class _BySample(NamedTuple):
    """The tallies of classes, in the order of their samples."""

    bounds: Indices
    """Where each sample's start, and where the last one's end."""
    names: Categories
    values: Floats
    others: Tallies


def _flatten(
    tallies: list[Mapping[str, float]], first_row: int
) -> tuple[Categories, Floats, Indices]:
    """Return the name, the value and the row of every number in these samples' mappings."""
    names = Categories.of(chain.from_iterable(tallies))
    values = chain.from_iterable(map(methodcaller("values"), tallies))
    sample_rows = np.arange(first_row, first_row + len(tallies), dtype=np.intc)
    rows = np.repeat(sample_rows, list(map(len, tallies)))
    return names, np.fromiter(values, dtype=float), rows


def _take(entries: Entries, wanted: Indices) -> Entries:
    """Return the entries of the samples at `wanted`, with their rows numbered in that order."""
    values, rows = entries
    if rows is None:
        return Entries(values[wanted])
    if len(rows) == 0:
        return entries
    # A search makes a small slice of many samples cheap. With mixed types, it would copy `rows`.
    positions = np.searchsorted(rows, wanted.astype(rows.dtype))
    positions = positions.clip(max=len(rows) - 1)
    found = np.flatnonzero(rows[positions] == wanted)
    return Entries(values[positions[found]], found.astype(rows.dtype))
