"""Arrange several runs as a paper's table does: a row for each model, a column for each split."""

import os
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from refeval.core.errors import RefevalError
from refeval.core.messages import count
from refeval.core.run import Estimate, Run
from refeval.datasets.refcoco_rules import FAMILY, dataset_and_split, dataset_named_in, plain_split
from refeval.formats.layouts import split_named_in, without_split
from refeval.scoring.slices import paper_order
from refeval.scoring.store import SUMMARY_FILE
from refeval.scoring.summary import signature_parts

_AS_PAPERS_PRINT = {
    "refcoco": "RefCOCO",
    "refcoco+": "RefCOCO+",
    "refcocog": "RefCOCOg",
    "testa": "testA",
    "testb": "testB",
}
# A file's name and its two folders, as in `refcoco+/val/predictions.jsonl`.
_PARTS_OF_A_PATH = 3
_NUMBER = re.compile(r"(\d+(?:\.\d+)?)")


class Column(NamedTuple):
    """A split, and the data set that it stands under. Either may be empty."""

    group: str
    name: str

    def __str__(self) -> str:
        return f"{self.group} {self.name}".strip()


class Cell(NamedTuple):
    """What one run has in one column."""

    samples: int
    metrics: Mapping[str, Estimate]
    truth: str | None
    """The hash of its truth, if the run has no other column."""


class Row(NamedTuple):
    """One model: its runs, and what they have in each column."""

    name: str
    runs: list[Run]
    cells: dict[Column, Cell]


def rows_of(runs: Sequence[Run], paths: Sequence[Path | None], names: Sequence[str]) -> list[Row]:
    """Make a row of each run, or of the runs that have one name and different splits.

    `names` are the user's, one for each run or for each row. Every run gets a name of its own.
    """
    cells = _cells_of_each(runs, paths)
    own_names = _row_names(runs, paths, cells)
    if len(names) == len(runs):
        own_names = list(names)
    elif len(names) == len(set(own_names)):
        renamed = dict(zip(dict.fromkeys(own_names), names, strict=True))
        own_names = [renamed[name] for name in own_names]
    elif names:
        cause = f"it has {count(len(names), 'name')} for {count(len(runs), 'run')}"
        raise RefevalError(cause, where="--names", remedy="Give one for each, in their order.")

    rows = []
    for name, places in _places_by_name(own_names).items():
        own_cells = [cells[place] for place in places]
        if not _are_apart(own_cells):
            cause = f"{name} would be one row of several runs that do not differ in their splits"
            raise RefevalError(cause, where="--names", remedy="Give them different names.")
        labels = [name]
        if len(places) > 1:
            labels = [f"{name} ({', '.join(map(str, each))})" for each in own_cells]
        own_runs = [
            replace(runs[place], name=label) for place, label in zip(places, labels, strict=True)
        ]
        rows.append(
            Row(name, own_runs, {key: cell for each in own_cells for key, cell in each.items()})
        )

    # The user's own order stays. That of a shell's `*` puts step 200 before step 30.
    are_from_paths = len({run.name for run in runs}) == 1
    is_sorted = all(paths) and list(map(str, paths)) == sorted(map(str, paths))
    row_names = [row.name for row in rows]
    if not names and (are_from_paths or is_sorted) and _differ_in_numbers(row_names):
        rows.sort(key=lambda row: _natural_key(row.name))
    return rows


def columns_of(rows: Sequence[Row]) -> list[Column]:
    """List the rows' columns in the papers' order: RefCOCO, RefCOCO+, RefCOCOg; val before test."""
    columns = list(dict.fromkeys(column for row in rows for column in row.cells))
    groups = [*map(_AS_PAPERS_PRINT.get, FAMILY), *(column.group for column in columns)]
    return sorted(columns, key=lambda each: (groups.index(each.group), paper_order(each.name)))


def distinct_names(runs: Sequence[Run], paths: Sequence[Path | None]) -> list[str]:
    """Tell runs of one name apart, by the part of their paths that differs or by their places."""
    names = [run.name for run in runs]
    for places in _places_by_name(names).values():
        if len(places) == 1:
            continue
        own_paths = [paths[place] for place in places]
        parts = _differing_parts([_parts(path) for path in own_paths if path])
        for number, (place, path) in enumerate(zip(places, own_paths, strict=True)):
            if len(set(parts)) == len(places):
                names[place] = parts[number]
            else:
                names[place] = str(path) if path else f"{names[place]} {place + 1}"
    return names


# Columns.


def _cells_of_each(runs: Sequence[Run], paths: Sequence[Path | None]) -> list[dict[Column, Cell]]:
    """Give each run's columns. Its path may name its data set and split, if its rows do not."""
    ends = ["/".join(_parts(path)[-_PARTS_OF_A_PATH:]) if path else "" for path in paths]
    cells = list(map(_cells, runs, ends))
    columns_by_truth = defaultdict(set)
    for run, own in zip(runs, cells, strict=True):
        columns_by_truth[run.signature].add(frozenset(own))
    # A model may be called after what it was trained on. Runs over one truth have one column.
    if not all(cells) or any(len(each) > 1 for each in columns_by_truth.values()):
        cells = [_cells(run, "") for run in runs]

    groups = {column.group for own in cells for column in own}
    if (
        "" in groups
        and len(groups) == 2
        and not any(len({each.group for each in own}) > 1 for own in cells)
    ):
        # Only some of the runs name the one data set.
        return [{Column("", key.name): cell for key, cell in own.items()} for own in cells]
    return cells


def _cells(run: Run, path: str) -> dict[Column, Cell]:
    dataset = dataset_named_in(path) or ""
    if run.dataset and "," not in run.dataset:
        dataset = run.dataset
    splits = run.slices.get("split", {})
    truth = signature_parts(run.signature).get("truth") if len(splits) < 2 else None
    if not splits:
        split = (split_named_in(path) or "").rpartition("/")[2]
        split = "" if dataset_named_in(split) else plain_split(split)
        whole = Cell(run.counts["total"], run.metrics, truth)
        return {_column(split, dataset): whole} if split or dataset else {}

    columns = [_column(name, dataset) for name in splits]
    if len(set(columns)) < len(columns):  # Such as RefCOCOg's val by UMD and by Google.
        columns = [Column("", name) for name in splits]
    cells = [Cell(part.counts["total"], part.metrics, truth) for part in splits.values()]
    return dict(zip(columns, cells, strict=True))


def _column(split: str, dataset: str) -> Column:
    if dataset_named_in(split):
        dataset, split = dataset_and_split(split)
    elif "/" in split:
        dataset, _, split = split.rpartition("/")
    if dataset in FAMILY and plain_split(split) in ("val", "test", "testa", "testb"):
        split = plain_split(split)
    return Column(_AS_PAPERS_PRINT.get(dataset, dataset), _AS_PAPERS_PRINT.get(split, split))


def _are_apart(cells: Sequence[Mapping[Column, Cell]]) -> bool:
    """Tell whether runs can share a row, as no two of them have a column in common."""
    columns = [column for own in cells for column in own]
    return len(cells) == 1 or (all(cells) and len(set(columns)) == len(columns))


# Names.


def _row_names(
    runs: Sequence[Run], paths: Sequence[Path | None], cells: Sequence[Mapping[Column, Cell]]
) -> list[str]:
    """Name each run's row. Runs get the same name only if they can share one."""
    names = [run.name for run in runs]
    parts = [_parts(path) if path else [] for path in paths]
    if len(set(map(frozenset, cells))) > 1:
        # `qwen_val.jsonl` and `qwen_testA.jsonl` are one model's.
        for place, own in enumerate(parts):
            parts[place] = list(filter(None, map(_without_split, own)))
            if own and own[-1].startswith(names[place]):
                names[place] = without_split(names[place]) or "".join(parts[place][-1:])
        names = _by_paths(names, parts, cells)
        if _can_be_rows(names, cells) and len(set(names)) < len(names):
            return names

    names = distinct_names(runs, paths)
    if len(set(names)) < len(names):  # One file, given twice.
        names = [f"{name} {place}" for place, name in enumerate(names, 1)]
    return names


def _by_paths(
    names: Sequence[str], parts: Sequence[Sequence[str]], cells: Sequence[Mapping[Column, Cell]]
) -> list[str]:
    """Rename the runs that have one name and cannot share a row, by what their paths differ in."""
    renamed = list(names)
    for places in _places_by_name(names).values():
        if not _are_apart([cells[place] for place in places]):
            differing = _differing_parts([parts[place] for place in places])
            for place, name in zip(places, differing, strict=True):
                renamed[place] = name
    return renamed


def _can_be_rows(names: Sequence[str], cells: Sequence[Mapping[Column, Cell]]) -> bool:
    groups = _places_by_name(names).values()
    return all(names) and all(_are_apart([cells[place] for place in group]) for group in groups)


def _places_by_name(names: Sequence[str]) -> dict[str, list[int]]:
    places = defaultdict(list)
    for place, name in enumerate(names):
        places[name].append(place)
    return places


def _parts(path: Path) -> list[str]:
    parts = list(Path(os.path.abspath(path)).parts)  # noqa: PTH100 (pathlib would keep `..`)
    return parts[:-1] if path.name == SUMMARY_FILE else parts


def _without_split(part: str) -> str:
    """Take the data set and the split out of a folder's or a file's name, and its suffix."""
    return without_split(re.sub(r"(?i)(\.(jsonl?|[ct]sv|gz|parquet|xlsx))+$", "", part))


def _differing_parts(paths: Sequence[Sequence[str]]) -> list[str]:
    """Cut off the folders and the name that all these paths start and end with."""
    cut = [list(path) for path in paths]
    for end in (0, -1):
        while cut and min(map(len, cut)) > 1 and len({path[end] for path in cut}) == 1:
            for path in cut:
                del path[end]
    return ["/".join(path) for path in cut]


def _differ_in_numbers(names: Sequence[str]) -> bool:
    """Tell whether some of the names are the same but for their numbers, as a sweep's are."""
    return len({_NUMBER.sub("", name) for name in names}) < len(names)


def _natural_key(name: str) -> list[str | float]:
    # Splitting at a group puts the numbers at the odd places.
    parts = _NUMBER.split(name)
    return [float(part) if place % 2 else part for place, part in enumerate(parts)]
