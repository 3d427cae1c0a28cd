"""Slice a run by a column of its files, by one that its task derives, or by several crossed."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from refeval.core.columns import Categories, Indices, repeats_in
from refeval.core.errors import RefevalError
from refeval.core.messages import quote, suggest
from refeval.core.run import Run, Slice
from refeval.core.samples import Outcomes, Samples
from refeval.datasets.refcoco_rules import FAMILY, dataset_named_in
from refeval.formats.table import find_column, find_key
from refeval.formats.values import as_names, composed
from refeval.scoring.estimates import count_statuses, estimate, groups_of
from refeval.tasks.protocol import Task

NO_VALUE = "(none)"
_SAME_VALUE = {"True": "true", "TRUE": "true", "False": "false", "FALSE": "false"}


class SampleColumns:
    """The columns by which samples can be sliced or chosen. A file's own beats a derived one."""

    def __init__(self, task: Task, samples: Samples) -> None:
        self._samples = samples
        self._slices_of_parts = task.slices_of_parts
        self._derived = task.derived_columns()
        self._own: dict[str, Any] = {
            "id": samples.ids,
            "image": samples.images,
            "query": samples.queries,
            "width": samples.sizes[:, 0],
            "height": samples.sizes[:, 1],
            **samples.tags,
        }

    @property
    def names(self) -> list[str]:
        """The names of all the columns."""
        return [*self._own, *self._derived]

    def has(self, field: str) -> bool:
        """Tell whether a field is a column, or several that are joined by `+`."""
        return bool(self._parts_of(field))

    def require(self, field: str, flag: str = "--by", where: str = "") -> None:
        """Raise an error that names the part of a field which is no column, if one is none."""
        if self.has(field) or (flag == "--by" and field in self._slices_of_parts):
            return
        unknown = next(part for part in field.split("+") if not self.has(part))
        raise no_such_column(unknown or field, self.names, where, flag)

    def read(self, field: str) -> Categories:
        """Give each sample's slice. The names are in the order in which tables list them."""
        first, *others = map(self._read_one, self._parts_of(field))
        for other in others:
            first = _crossed(first, other)
        return first

    def _parts_of(self, field: str) -> list[str]:
        """List the columns that a field crosses. A name may hold a plus, so the longest wins."""
        words = field.split("+")
        parts = []
        while words:
            length = len(words)
            while length and not self._is_column("+".join(words[:length])):
                length -= 1
            if not length:
                return []
            parts.append("+".join(words[:length]))
            words = words[length:]
        return parts

    def _is_column(self, name: str) -> bool:
        is_derived = find_key(self._derived, name) is not None
        return is_derived or find_column(self._own, name) is not None

    def _read_one(self, name: str) -> Categories:
        column = find_column(self._own, name)
        if column is None:
            derived = self._derived[find_key(self._derived, name)](self._samples)
            return Categories(derived.codes, list(map(slice_name, derived.names)))

        as_written = Categories.of(as_names(column))
        spelled = list(map(slice_name, as_written.names))
        names = sorted(dict.fromkeys(spelled), key=paper_order)
        code_of = {name: code for code, name in enumerate(names)}
        codes = np.array([code_of[name] for name in spelled])
        return Categories(codes[as_written.codes], names)


def _crossed(first: Categories, second: Categories) -> Categories:
    """Make a slice of each pair of values that occurs, such as `Dev+text`."""
    pair_codes, codes = np.unique(
        first.codes * len(second.names) + second.codes, return_inverse=True
    )
    pairs = []
    for pair_code in pair_codes.tolist():
        first_code, second_code = divmod(pair_code, len(second.names))
        pairs.append((first.names[first_code], second.names[second_code]))

    names = ["+".join(pair) for pair in pairs]
    if repeats_in(names):  # `a+b` with `c`, and `a` with `b+c`.
        names = [f"{left!r}+{right!r}" for left, right in pairs]
    return Categories(codes, names)


def slice_columns(
    task: Task,
    samples: Samples,
    fields: Sequence[str],
    usual: Sequence[str] = (),
    *,
    where: str = "",
) -> dict[str, Categories]:
    """Find each sample's slice in `fields`, and in `split` and the `usual` ones if they exist."""
    columns = SampleColumns(task, samples)
    for field in fields:
        columns.require(field, where=where)
    found = {}
    for field in dict.fromkeys(["split", *usual, *fields]):
        if columns.has(field):
            found[field] = columns.read(field)
    return found


def no_such_column(
    field: str, columns: Iterable[str], where: str = "", flag: str = "--by"
) -> RefevalError:
    """Make the error for a flag that names no column."""
    cause = f"{flag} names {quote(field)}, and there is no such column"
    return RefevalError(cause, where=where, remedy=suggest(field, columns))


def slices(
    task: Task, outcomes: Outcomes, columns: Mapping[str, Categories], groups: Indices, seed: int
) -> dict[str, dict[str, Slice]]:
    """Compute the counts and the metrics of each slice of each column, and of the task's parts."""
    found: dict[str, dict[str, Slice]] = {}
    for field, column in columns.items():
        found[field] = {}
        for name, rows in column.rows_by_name().items():
            counts = count_statuses(outcomes.samples.statuses[rows])
            metrics = estimate(task, outcomes.tallies.of_slice(rows), groups[rows], seed)
            found[field][name] = Slice(counts, metrics)

    for field, parts in task.parts(outcomes).items():
        found[field] = {}
        for name, (rows, tallies) in parts.items():
            counts = count_statuses(outcomes.samples.statuses[rows])
            found[field][name] = Slice(counts, estimate(task, tallies, groups[rows], seed))
    return found


def with_more_slices(task: Task, run: Run, fields: Sequence[str]) -> Run:
    """Slice a finished run by those of these fields that it is not sliced by yet."""
    new_fields = [field for field in fields if field not in run.slices]
    if not new_fields:
        return run
    samples = run.outcomes.samples
    columns = slice_columns(task, samples, new_fields, where=run.name)
    more = slices(
        task, run.outcomes, columns, groups_of(task, samples), run.settings.get("seed", 0)
    )
    return replace(run, slices={**run.slices, **more})


def slice_name(name: str | None) -> str:
    """Spell a value as the name of its slice."""
    if name is None:
        return NO_VALUE
    return _SAME_VALUE.get(name) or composed(name)


def paper_order(name: str) -> tuple[int, list[tuple[int, str]]]:
    """Give a sort key: RefCOCO, RefCOCO+ and RefCOCOg; val before testA; numbers by size."""
    dataset = dataset_named_in(name)
    place = FAMILY.index(dataset) if dataset else 0
    val_first = re.sub(r"(?<![a-z])val", "\x01val", name)
    parts = re.split(r"(\d+)", val_first)
    return place, [(len(part) if part.isdigit() else 0, part) for part in parts]
