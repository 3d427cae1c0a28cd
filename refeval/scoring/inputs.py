"""Read the predictions and the truth, infer their task, and find their columns."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from refeval.core.columns import constant
from refeval.core.errors import RefevalError, unknown_format
from refeval.core.messages import first_few, quote, suggest
from refeval.core.options import Given, Options
from refeval.core.samples import Rows
from refeval.datasets.catalogue import Catalogue
from refeval.datasets.sources import read_source
from refeval.formats.layouts import split_named_in
from refeval.formats.masks import is_geometry
from refeval.formats.roles import NO_COLUMN, prediction_rows, truth_rows
from refeval.formats.shards import merge
from refeval.formats.sources import add_splits_from_file_names, table_in_memory
from refeval.formats.table import Table, plain_name
from refeval.formats.values import as_name, as_names, first_values, structure_in
from refeval.formats.vocabulary import CONTEXT, Columns, roles_among
from refeval.scoring.options import TRUTH_SIDE, ScoreOptions
from refeval.tasks.recognition import Fit
from refeval.tasks.registry import TASKS

ROW_FORMAT = 1
_ROWS_TO_INFER_FROM = 200


@dataclass(frozen=True)
class Inputs:
    ours: list[Table]
    theirs: list[Table]
    fields: Mapping[str, str]
    dataset: str | None = None
    splits: Sequence[str] = ()

    def rows(self, columns: Columns) -> tuple[Rows, Rows | None]:
        predictions, annotations = self._all_rows(columns)
        has_splits = self.dataset or any(
            "split" in rows.roles for rows in (predictions, annotations) if rows
        )
        if self.splits and not has_splits:
            raise RefevalError(
                "--split is given, and no file has a split column", remedy="Leave it out."
            )
        return self._in_splits(predictions), annotations and self._in_splits(annotations)

    def _in_splits(self, rows: Rows) -> Rows:
        if not self.splits or "split" not in rows.roles:
            return rows
        names = [name or "" for name in as_names(rows.roles["split"])]
        usual = {
            name: (split_named_in(name) or name).rpartition("/")[2].lower() for name in set(names)
        }
        wanted = {split.lower() for split in self.splits}
        if not (
            kept := [row for row, name in enumerate(names) if {name.lower(), usual[name]} & wanted]
        ):
            cause = f"it has no split {' or '.join(self.splits)}"
            raise RefevalError(
                cause, where=rows.source, remedy=f"Its splits are: {first_few(usual)}."
            )
        return replace(rows.take(np.array(kept)), header={**rows.header, "holds_all_splits": False})

    def _all_rows(self, columns: Columns) -> tuple[Rows, Rows | None]:
        fields = {
            role: path for role, path in self.fields.items() if not role.startswith(TRUTH_SIDE)
        }
        true_fields = {role: path for role, path in fields.items() if role != "prediction"}
        true_fields |= {
            role.removeprefix(TRUTH_SIDE): path
            for role, path in self.fields.items()
            if role not in fields
        }
        # With --truth, a column that both files have is the truth there and may well be the prediction here.
        if self.theirs and "truth" in _present(true_fields, self.theirs[0]):
            fields.pop("truth", None)
        read_predictions = partial(
            prediction_rows, columns=columns, truth_elsewhere=bool(self.theirs)
        )
        answers = merge([read_predictions(table, _present(fields, table)) for table in self.ours])
        truths = [truth_rows(table, _present(true_fields, table), columns) for table in self.theirs]
        return answers, merge(truths) if truths else None

    def stamped_options(self) -> Options:
        """The task and the settings that `eval` and `judge` write into their rows."""
        table = self.ours[0]
        version, stamp = (
            structure_in(table.columns.get(name, [None])[0]) for name in ("format", "scoring")
        )
        if not (isinstance(stamp, dict) and "task" in stamp):
            return {}
        if as_name(version) != str(ROW_FORMAT):
            raise unknown_format(version, ROW_FORMAT, table.source)
        return {key: Given(value, table.source) for key, value in stamp.items()}

    def infer_task(self, given_keys: Collection[str]) -> str:
        """Where nothing fits, the task whose columns are there gets to say what is wrong with them."""
        heads = [
            [table.head(_ROWS_TO_INFER_FROM) for table in tables[:1]]
            for tables in (self.ours, self.theirs)
        ]
        first = Inputs(heads[0], heads[1], self.fields)
        merits: dict[str, tuple[bool, Fit]] = {}
        problems: list[RefevalError] = []
        for name, entry in TASKS.items():
            try:
                predictions, annotations = first.rows(entry.columns)
            except RefevalError as problem:
                problems.append(problem)
                continue
            fit = entry.fit(
                predictions,
                predictions if "truth" in predictions.roles else annotations or predictions,
            )
            merits[name] = any(key in given_keys for key in entry.own_keys), fit
        best = max(merits, key=merits.__getitem__, default=None)
        if best is None or (merits[best] == (False, Fit.none) and next(iter(TASKS)) not in merits):
            raise problems[0]
        return best


def read_inputs(options: ScoreOptions, predictions: Any, truth: Any) -> Inputs:
    """`predictions` and `truth` are rows in memory, or None to read the paths in the options."""
    if predictions is None and not options.predictions:
        remedy = "Name a file, as in `refeval score preds.jsonl`, or set `predictions` in a config."
        raise RefevalError("there is nothing to score", remedy=remedy)
    ours = _tables(predictions, options.predictions, "prediction", options, options.truth)
    dataset, splits = None, options.split
    if options.dataset:
        dataset, splits, theirs = _from_dataset(options, ours[0])
    else:
        theirs = _tables(truth, options.truth, "truth", options, options.predictions)
    # One prediction and one label are a pair, whatever they are called.
    single_files = [path.is_file() for path in options.predictions + options.truth] == [True, True]
    if single_files and theirs and ours[0].files and theirs[0].files:
        ours[0].columns["id"] = theirs[0].columns["id"]
    _refuse_absent_fields(options.field, ours, theirs)
    return Inputs(ours, theirs, options.field, dataset, splits)


def _from_dataset(
    options: ScoreOptions, predictions: Table
) -> tuple[str, tuple[str, ...], list[Table]]:
    from refeval.datasets import resolve

    if options.truth:
        raise RefevalError("--truth and --dataset both name the truth", remedy="Leave out one.")
    catalogue = Catalogue(options)
    name = catalogue.name_of(options.dataset or "")
    head = predictions.head(_ROWS_TO_INFER_FROM)
    columns = {*map(plain_name, map(str, head.columns)), *roles_among(head.columns), *options.field}
    columns |= {"query"} if not columns.isdisjoint(CONTEXT["query"]) else set()
    first_row = (value for column in head.columns.values() for value in first_values(column, 1))
    has_masks = options.task == "mask" or any(
        is_geometry(structure_in(value)) for value in first_row
    )
    copies = resolve.copies_for(
        name, columns, boxes_suffice=not has_masks, hub_asked=bool(options.dataset_hub)
    )
    asked = options.split or tuple(
        dict.fromkeys(filter(None, as_names(predictions.column("split") or ())))
    )
    paths, splits = resolve.find_truth(catalogue, copies, asked)
    tables = [table for path in paths for table in read_source(path, "truth", splits=splits)]
    split_of_file = {file.name: file.split for file in catalogue.entries[name].files}
    for table in tables:
        if split := split_of_file.get(Path(table.source).name):
            table.columns.setdefault("split", constant(split, table.size))
    return name, tuple(splits), tables


def _tables(
    data: Any, paths: Sequence[Path], role: str, options: ScoreOptions, skip: Sequence[Path]
) -> list[Table]:
    if data is not None:
        return [
            table_in_memory(
                data, "the truth in memory" if role == "truth" else "the predictions in memory"
            )
        ]
    rows_at = options.rows if role == "prediction" else None
    read = partial(
        read_source,
        role=role,
        encoding=options.encoding,
        rows_at=rows_at,
        skip=skip,
        splits=options.split,
    )
    tables = [table for path in paths for table in read(path)]
    add_splits_from_file_names(tables)
    return tables


def _present(fields: Mapping[str, str], table: Table) -> dict[str, str]:
    """A field applies to each file that has its column."""
    return {
        role: path
        for role, path in fields.items()
        if path == NO_COLUMN or table.column(path) is not None
    }


def _refuse_absent_fields(
    fields: Mapping[str, str], ours: list[Table], theirs: list[Table]
) -> None:
    for role, path in fields.items():
        tables = (
            theirs
            if role.startswith(TRUTH_SIDE)
            else ours
            if role == "prediction"
            else ours + theirs
        )
        if not tables:
            raise RefevalError(
                f"--field {role} is for the truth's file", remedy="Give that with --truth FILE."
            )
        if path == NO_COLUMN and role.removeprefix(TRUTH_SIDE) not in ("prediction", "truth"):
            continue
        if all(table.column(path) is None for table in tables):
            names = [str(name) for table in tables for name in table.columns]
            cause = f"--field {role} names {quote(path)}, and there is no such column"
            raise RefevalError(cause, where=tables[0].source, remedy=suggest(path, names))
