"""Samples as a flat table, or as the rows that their file has."""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal

import msgspec
import numpy as np

from refeval.core.columns import Indices
from refeval.core.messages import count
from refeval.core.run import Run, encode_lines
from refeval.core.samples import Outcome
from refeval.core.tallies import DERIVED, Sums, Tallies
from refeval.formats.table import find_key
from refeval.reports.markup import comma_separated
from refeval.reports.selection import Selection
from refeval.runtime.progress import announce
from refeval.scoring.run_files import original_rows
from refeval.tasks.registry import task_of_run

Export = Literal["csv", "jsonl", "rows"]
Row = dict[str, Any]

# What a run made of a sample. In a comparison, each run has these, and the columns after them.
_FIRST_OF_A_RUN = "prediction"
_NONE_CHOSEN = "No sample was chosen, so the export is empty."


def flat_rows(run: Run, rows: Indices | None = None) -> list[Row]:
    """Make a row of each sample. All have the same columns, and each tallied number is one."""
    outcomes = run.outcomes if rows is None else run.outcomes.take(rows)
    listed = list(outcomes)
    tags = _as_columns([outcome.tags for outcome in listed])
    readings = _as_columns([dict(_flattened(outcome.reading or {}, "read")) for outcome in listed])

    def field(name: str) -> list[Any]:
        return [getattr(outcome, name) for outcome in listed]

    of_the_sample = {
        "id": field("id"),
        "image": field("image"),
        "width": [_side(outcome, 0) for outcome in listed],
        "height": [_side(outcome, 1) for outcome in listed],
        "query": field("query"),
        "truth": field("truth"),
    }
    of_the_run = {name: field(name) for name in (_FIRST_OF_A_RUN, "status", "cause", "score")}
    of_the_run |= _tallied_columns(run, outcomes.tallies)
    of_the_run |= readings

    for name, column in tags.items():
        is_taken = name in of_the_sample or name in of_the_run
        of_the_sample[f"tag.{name}" if is_taken else name] = column
    columns = of_the_sample | of_the_run
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _tallied_columns(run: Run, tallies: Tallies) -> dict[str, list[Any]]:
    """Make a column of each tallied number.

    One that is named after a metric has None where a sample does not count for that metric, so
    that the column's mean is the metric.
    """
    # A saved run holds no zeros, so it does not know a number that is 0 throughout by its name.
    always_zero = [name for name, estimate in run.metrics.items() if estimate.value == 0]
    names = sorted({*run.outcomes.tallies.without_unused().names, *always_zero})
    own_sums = Sums(tallies.names, tallies.sum_by(np.arange(tallies.size), tallies.size))
    own_metrics = task_of_run(run).compute(own_sums)

    columns = {}
    for name in names:
        numbers = tallies.column(name)
        is_whole = (numbers == numbers.round()).all()
        column = (numbers.astype(int) if is_whole else numbers).astype(object)
        shown_name = name.removeprefix(DERIVED)
        if shown_name in own_metrics:
            column[np.isnan(own_metrics[shown_name])] = None
        columns[shown_name] = column.tolist()
    return columns


def _side(outcome: Outcome, axis: int) -> float | None:
    if not outcome.size:
        return None
    side = outcome.size[axis]
    return int(side) if side == int(side) else side


def _flattened(values: Mapping[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    for key, value in values.items():
        if isinstance(value, Mapping):
            yield from _flattened(value, f"{prefix}.{key}")
        else:
            yield f"{prefix}.{key}", value


def _as_columns(rows: Sequence[Mapping[str, Any]]) -> dict[str, list[Any]]:
    names = dict.fromkeys(name for row in rows for name in row)
    return {name: [row.get(name) for row in rows] for name in names}


def export_run(run: Run, rows: Indices, form: Export) -> str:
    """Write some of a run's samples."""
    if not len(rows):
        announce(_NONE_CHOSEN)
    if form == "rows":
        return _originals(run, rows)
    return _written(flat_rows(run, rows), form)


def export_changed(selection: Selection, form: Export) -> str:
    """Write the samples that a run has fixed or broken. Original rows are that run's."""
    baseline, other = selection.runs
    if not selection.names:
        announce(_NONE_CHOSEN)
    if form == "rows":
        return _originals(other, selection.rows[1])

    changes = selection.kinds.slice(0, len(selection.names))
    pairs = zip(
        flat_rows(baseline, selection.rows[0]), flat_rows(other, selection.rows[1]), strict=True
    )
    rows = []
    for change, (before, after) in zip(changes, pairs, strict=True):
        own_columns = list(before)[list(before).index(_FIRST_OF_A_RUN) :]
        row = {"id": after["id"], "change": change} | after | {"change": change}
        rows.append(row | {f"baseline.{name}": before[name] for name in own_columns})
    return _written(rows, form)


def _originals(run: Run, rows: Indices) -> str:
    """Write the samples' rows as their files have them, and in the files' order."""
    originals = original_rows(run)
    samples = run.outcomes.samples
    numbers = np.sort(samples.numbers[rows])
    # Where only the files' names gave the splits, the rows would no longer tell them.
    if len(run.files.tables) > 1 and "split" in samples.tags:
        for number, split in zip(samples.numbers.tolist(), samples.tags["split"], strict=True):
            if number >= 0 and find_key(originals[number], "split") is None:
                originals[number] = {**originals[number], "split": split}
    if (numbers < 0).any():
        lacking = count(int((numbers < 0).sum()), "sample has", "samples have")
        announce(f"{lacking} no row among the predictions. --export jsonl has them too.")
    return encode_lines([originals[number] for number in numbers[numbers >= 0].tolist()]).decode()


def _written(rows: Sequence[Row], form: Export) -> str:
    if form == "jsonl" or not rows:
        return encode_lines(rows).decode()
    cells = [list(map(_as_cell, row.values())) for row in rows]
    return comma_separated([list(rows[0]), *cells], keeps_lines=True)


def _as_cell(value: Any) -> Any:
    if value is None or isinstance(value, str | int | float):
        return value
    return json.dumps(msgspec.json.decode(encode_lines([value])), ensure_ascii=False)
