"""The runs that `report` and `compare` are given: saved ones, Runs in memory, or predictions to score first."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from refeval.core.options import Given, Options
from refeval.core.run import Run
from refeval.scoring import summary
from refeval.scoring.options import score_options
from refeval.scoring.pipeline import score_with
from refeval.scoring.store import SUMMARY_FILE, load_run
from refeval.tasks.table import task_of_run

# These are about the report or the comparison as a whole.
_NOT_FOR_EACH = ("require", "strict", "out", "name", "predictions")


def open_runs(sources: Sequence[Any], given: Options) -> list[Run]:
    """`given` are options of `score`."""
    for_each = {key: value for key, value in given.items() if key not in _NOT_FOR_EACH}
    by = score_options(for_each).by
    runs = []
    for source in sources:
        if isinstance(source, Run):
            runs.append(_sliced(source, by))
        elif not isinstance(source, str | os.PathLike):
            runs.append(score_with(for_each, source))
        elif Path(source).name == SUMMARY_FILE or (Path(source) / SUMMARY_FILE).is_file():
            runs.append(_sliced(load_run(source), by))
        else:
            runs.append(score_with(for_each | {"predictions": Given(source, "")}))
    names = [run.name for run in runs]
    # Two files called preds.jsonl are told apart by their paths.
    return [
        replace(run, name=str(source) if isinstance(source, str | os.PathLike) else f"{run.name} {number}")
        if names.count(run.name) > 1
        else run
        for number, (run, source) in enumerate(zip(runs, sources, strict=True), 1)
    ]


def _sliced(run: Run, by: Sequence[str]) -> Run:
    if not (fields := [field for field in by if field not in run.slices]):
        return run
    samples, task = run.outcomes.samples, task_of_run(run.task, run.settings)
    columns, groups = summary.slice_columns(samples, fields), summary.groups_of(samples)
    more = summary.slices(task, columns, run.outcomes.tallies, samples.statuses, groups, run.settings.get("seed", 0))
    return replace(run, slices={**run.slices, **more})
