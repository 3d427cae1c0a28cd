"""The runs that `report` and `compare` are given: saved ones, Runs in memory, or predictions to score first."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from refeval.commands.score import score_with
from refeval.core.errors import RefevalError
from refeval.core.messages import Finding, quote
from refeval.core.options import Display, Given, Options, keys_of
from refeval.core.run import Run
from refeval.scoring import summary
from refeval.scoring.options import ScoreOptions, score_options
from refeval.scoring.store import SUMMARY_FILE, load_run
from refeval.tasks.registry import task_of_run

# These are about the report or the comparison as a whole.
_NOT_FOR_EACH = ("require", "strict", "out", "name", "predictions")
_FOR_SCORED_RUNS = ("by", "partial", "seed", "workers", "scheduler", "cluster_timeout")

SCORE_AGAIN = "Leave it out, or give the predictions instead of the saved run."


def open_runs(sources: Sequence[Any], given: Options) -> list[Run]:
    """`given` are options of `score`."""
    for_each = {key: value for key, value in given.items() if key not in _NOT_FOR_EACH}
    options = score_options(for_each)
    if all(map(_is_scored, sources)):
        for key in sorted(for_each.keys() - {*_FOR_SCORED_RUNS, *keys_of(Display)}):
            raise RefevalError(
                f"{quote(key)} cannot change a saved run",
                where=given[key].where,
                remedy=SCORE_AGAIN,
            )
    runs = [_opened(source, for_each, options) for source in sources]
    names = [run.name for run in runs]
    # Two files called preds.jsonl are told apart by their paths.
    for place, (run, source) in enumerate(zip(runs, sources, strict=True)):
        if names.count(run.name) > 1:
            runs[place] = replace(
                run, name=str(source) if _is_path(source) else f"{run.name} {place + 1}"
            )
    return runs


def named_warnings(runs: Sequence[Run]) -> list[Finding]:
    """Each run's warnings, with its name in front."""
    return [
        replace(each, message=f"{run.name}: {each.message}")
        for run in runs
        for each in run.findings
        if each.level == "warning"
    ]


def _is_path(source: Any) -> bool:
    return isinstance(source, str | os.PathLike)


def _is_scored(source: Any) -> bool:
    if _is_path(source):
        return Path(source).name == SUMMARY_FILE or (Path(source) / SUMMARY_FILE).is_file()
    return isinstance(source, Run)


def _opened(source: Any, given: Options, options: ScoreOptions) -> Run:
    if not _is_scored(source):
        return (
            score_with(given | {"predictions": Given(source, "")})
            if _is_path(source)
            else score_with(given, source)
        )
    run = source if isinstance(source, Run) else load_run(source)
    if options.split and run.slices.get("split", {}).keys() - set(options.split):
        raise RefevalError("--split cannot narrow a saved run", where=run.name, remedy=SCORE_AGAIN)
    return _sliced(run, options.by)


def _sliced(run: Run, by: Sequence[str]) -> Run:
    if not (fields := [field for field in by if field not in run.slices]):
        return run
    samples, task = run.outcomes.samples, task_of_run(run)
    columns, groups = (
        summary.slice_columns(samples, fields, where=run.name),
        summary.groups_of(samples),
    )
    more = summary.slices(
        task, columns, run.outcomes.tallies, samples.statuses, groups, run.settings.get("seed", 0)
    )
    return replace(run, slices={**run.slices, **more})
