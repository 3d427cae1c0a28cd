"""Arrange several runs as a paper's table does: a row for each model, a column for each split."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from refeval.core.errors import RefevalError
from refeval.core.messages import Finding, count, warning
from refeval.core.run import Estimate, Run
from refeval.datasets.refcoco_rules import FAMILY, dataset_and_split, dataset_named_in, plain_split
from refeval.formats.layouts import without_dataset, without_split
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
_SUFFIXES = re.compile(r"(?i)(\.(jsonl?|[ct]sv|gz|parquet|xlsx))+$")
_NUMBER = re.compile(r"(?i)(\d+(?:\.\d+)?(?:[km](?![a-z]))?)")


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


class _Place(NamedTuple):
    """What a run's path says."""

    dataset: str = ""
    split: str = ""
    model: Sequence[str] = ()
    """The path's parts, without the data set and the split."""


def rows_of(
    runs: Sequence[Run], paths: Sequence[Path | None], names: Sequence[str] = ()
) -> tuple[list[Row], list[Finding]]:
    """Make a row of each run, or of the runs that have one name and different splits.

    `names` are the user's, one for each run or for each row. Every run gets a name of its own.
    """
    places = _places_of(runs, paths)
    cells = _without_lone_group(list(map(_cells, runs, places)))
    own_names = _row_names(runs, paths, places, cells)

    # The user's own order stays. That of a shell's `*` puts step 200 before step 30.
    order = list(dict.fromkeys(own_names))
    is_sorted = all(paths) and list(map(str, paths)) == sorted(map(str, paths))
    is_sweep = (is_sorted or len({run.name for run in runs}) == 1) and _differ_in_numbers(order)
    steps = sorted(order, key=_natural_key) if is_sweep else order

    findings = []
    if names:
        renamed = _as_the_user_names(own_names, names)
        if steps != order:
            pairs = dict(zip(own_names, renamed, strict=True))
            accounts = ", ".join(f"{own} is called {name}" for own, name in pairs.items())
            message = f"--names follows the order of the arguments: {accounts}."
            findings.append(warning("names-order", message))
        own_names = renamed
        steps = list(dict.fromkeys(renamed))

    members = _positions_by_name(own_names)
    rows = [_row(name, [(runs[each], cells[each]) for each in members[name]]) for name in steps]
    return rows, findings


def _as_the_user_names(own_names: Sequence[str], names: Sequence[str]) -> list[str]:
    if len(names) == len(own_names):
        return list(names)
    if len(names) != len(set(own_names)):
        cause = f"it has {count(len(names), 'name')} for {count(len(own_names), 'run')}"
        raise RefevalError(cause, where="--names", remedy="Give one for each, in their order.")
    renamed = dict(zip(dict.fromkeys(own_names), names, strict=True))
    return [renamed[name] for name in own_names]


def _row(name: str, members: Sequence[tuple[Run, dict[Column, Cell]]]) -> Row:
    if not _are_apart([cells for _, cells in members]):
        cause = f"{name} would be one row of several runs that do not differ in their splits"
        raise RefevalError(cause, where="--names", remedy="Give them different names.")
    row = Row(name, [], {})
    for run, cells in members:
        label = name if len(members) == 1 else f"{name} ({', '.join(map(str, cells))})"
        row.runs.append(replace(run, name=label))
        row.cells.update(cells)
    return row


def columns_of(rows: Sequence[Row]) -> list[Column]:
    """List the rows' columns in the papers' order: RefCOCO, RefCOCO+, RefCOCOg; val before test."""
    columns = list(dict.fromkeys(column for row in rows for column in row.cells))
    groups = [*map(_AS_PAPERS_PRINT.get, FAMILY), *(column.group for column in columns)]
    return sorted(columns, key=lambda each: (groups.index(each.group), paper_order(each.name)))


def distinct_names(runs: Sequence[Run], paths: Sequence[Path | None]) -> list[str]:
    """Tell runs of one name apart, by the part of their paths that differs or by their places."""
    names = [run.name for run in runs]
    alike = [
        each for group in _positions_by_name(names).values() if len(group) > 1 for each in group
    ]
    parts = _differing_parts([_parts(path) for path in (paths[each] for each in alike) if path])
    for number, position in enumerate(alike):
        if len(set(parts)) == len(alike):
            names[position] = parts[number]
        else:
            names[position] = str(paths[position] or f"{names[position]} {position + 1}")
    return names


# Columns.


def _places_of(runs: Sequence[Run], paths: Sequence[Path | None]) -> list[_Place]:
    """Read from each path the column of a run whose rows do not name it, if the paths agree."""
    parts = [_parts(path) if path else [] for path in paths]
    shared = len(os.path.commonprefix([own[:-1] for own in parts]))  # noqa: RUF071 (of lists)
    by_words = [_place_by_words(run, own, shared) for run, own in zip(runs, parts, strict=True)]
    by_name = [_Place(split=run.name, model=own[:-1]) for run, own in zip(runs, parts, strict=True)]
    are_files = all(
        own and own[-1].startswith(run.name) for run, own in zip(runs, parts, strict=True)
    )
    names_repeat = 1 < len({run.name for run in runs}) < len(runs)

    truths = [run.signature for run in runs]
    columns = [frozenset(cells) for cells in map(_cells, runs, by_words)]
    # `a/desktop.jsonl` and `b/desktop.jsonl` are two models on one set, if their truth is the same.
    if are_files and names_repeat and _are_one_to_one([run.name for run in runs], truths):
        has_splits = any(len(run.slices.get("split", ())) > 1 for run in runs)
        if not (has_splits or _are_one_to_one(columns, truths)):
            return by_name
    # A model may be called after what it was trained on. Runs over one truth have one column.
    if all(columns) and len(set(zip(truths, columns, strict=True))) == len(set(truths)):
        return by_words
    return [_Place(model=own) for own in parts]


def _are_one_to_one(first: Sequence[Hashable], second: Sequence[Hashable]) -> bool:
    return len(set(first)) == len(set(second)) == len(set(zip(first, second, strict=True)))


def _place_by_words(run: Run, parts: Sequence[str], shared: int) -> _Place:
    """Find the data set and the split nearest to the end of a path, past its `shared` folders."""
    own = [_SUFFIXES.sub("", part) for part in parts[shared:]]
    dataset, own = _taken_from(own, dataset_named_in, without_dataset)
    split, own = _taken_from(own, _split_in, without_split)

    # A saved run's folder may say nothing, where the file that it was scored from does.
    scored = Path(run.files.tables[0][0]).name if len(run.files.tables) == 1 else ""
    folders = list(parts[:shared])
    dataset = dataset or dataset_named_in(scored)
    if not dataset and folders and not without_dataset(folders[-1]):
        dataset = dataset_named_in(folders.pop())
    return _Place(dataset or "", split or _split_in(scored) or "", [*folders, *filter(None, own)])


def _taken_from(
    parts: list[str], find: Callable[[str], str | None], remove: Callable[[str], str]
) -> tuple[str | None, list[str]]:
    """Find something in the last part that has it, and give the parts without it."""
    for position in reversed(range(len(parts))):
        found = find(parts[position])
        if found:
            return found, [*parts[:position], remove(parts[position]), *parts[position + 1 :]]
    return None, parts


def _split_in(name: str) -> str | None:
    return dataset_and_split(name)[1] if without_split(name) != name else None


def _without_lone_group(cells: list[dict[Column, Cell]]) -> list[dict[Column, Cell]]:
    """Leave out the data set if there is only one, and only some of the runs name it."""
    groups = [{column.group for column in own} for own in cells]
    every_group = set().union(*groups)
    if "" not in every_group or len(every_group) != 2 or every_group in groups:
        return cells
    return [{Column("", column.name): cell for column, cell in own.items()} for own in cells]


def _cells(run: Run, place: _Place) -> dict[Column, Cell]:
    dataset = run.dataset if run.dataset and "," not in run.dataset else place.dataset
    splits = run.slices.get("split", {})
    truth = signature_parts(run.signature).get("truth") if len(splits) < 2 else None
    if not splits or (len(splits) == 1 and place.split == run.name):
        whole = Cell(run.counts["total"], run.metrics, truth)
        return {_column(place.split, dataset): whole} if place.split or dataset else {}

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
    runs: Sequence[Run],
    paths: Sequence[Path | None],
    places: Sequence[_Place],
    cells: Sequence[Mapping[Column, Cell]],
) -> list[str]:
    """Name each run's row. Runs get the same name only if they can share one."""
    if len(set(map(frozenset, cells))) > 1:
        names = [run.name for run in runs]
        for position, (path, place) in enumerate(zip(paths, places, strict=True)):
            # `qwen_val.jsonl` and `qwen_testA.jsonl` are one model's.
            files = [Path(file).name for file, _ in runs[position].files.tables]
            if place.model and any(
                name.startswith(names[position]) for name in [*files, path.name if path else ""]
            ):
                names[position] = place.model[-1]
        for group in _positions_by_name(names).values():
            if not _are_apart([cells[each] for each in group]):
                differing = _differing_parts([places[each].model for each in group])
                for position, name in zip(group, differing, strict=True):
                    names[position] = name
        if _can_be_rows(names, cells) and len(set(names)) < len(names):
            return names

    names = distinct_names(runs, paths)
    if len(set(names)) < len(names):  # One file, given twice.
        names = [f"{name} {position}" for position, name in enumerate(names, 1)]
    return names


def _can_be_rows(names: Sequence[str], cells: Sequence[Mapping[Column, Cell]]) -> bool:
    groups = _positions_by_name(names).values()
    return all(names) and all(_are_apart([cells[each] for each in group]) for group in groups)


def _positions_by_name(names: Sequence[str]) -> dict[str, list[int]]:
    positions = defaultdict(list)
    for position, name in enumerate(names):
        positions[name].append(position)
    return positions


def _parts(path: Path) -> list[str]:
    parts = list(Path(os.path.abspath(path)).parts)  # noqa: PTH100 (pathlib would keep `..`)
    return parts[:-1] if path.name == SUMMARY_FILE else parts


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
    parts: list[Any] = _NUMBER.split(name)
    parts[1::2] = [
        float(part.lower().replace("k", "e3").replace("m", "e6")) for part in parts[1::2]
    ]
    return parts
