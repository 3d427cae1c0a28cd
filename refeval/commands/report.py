"""`refeval report`: open the runs, gate them, and choose the samples to show."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from refeval.commands.runs import SCORE_AGAIN, open_runs
from refeval.commands.score import check_gates_early, score_settings, with_notes
from refeval.core.config import (
    Options,
    Positive,
    Settings,
    Text,
    UserPaths,
    resolve,
    unused_settings,
    without,
)
from refeval.core.errors import RefevalError
from refeval.core.run import Run
from refeval.core.samples import Outcome
from refeval.reports.run import run_view, side_by_side
from refeval.reports.samples import with_id, worst_first
from refeval.reports.view import View
from refeval.scoring.gates import NO_WARNINGS, parse_requirement, with_gates
from refeval.scoring.settings import ScoreSettings
from refeval.scoring.summary import resampled
from refeval.tasks.registry import task_of_run


class ReportSettings(Settings):
    """What to show. `report` also takes the settings of `score`."""

    runs: UserPaths = ()
    worst: Positive | None = None
    id: Text | None = None


class Report(NamedTuple):
    """The view to show, and whether the gates that were asked for have passed."""

    view: View
    passed: bool


def report_with(options: Options, image_folders: Sequence[Path]) -> Report:
    """Report one run, or several side by side."""
    own = resolve(ReportSettings, options)
    score_options = without(options, ReportSettings.known_keys())
    settings = score_settings(score_options)
    remedy = "Name one saved run, or one file of predictions."
    if not own.runs:
        raise RefevalError("there is nothing to report", remedy=remedy)
    if len(own.runs) > 1 and (own.worst or own.id):
        raise RefevalError("--worst and --id are for one run", remedy=remedy)

    runs, notes = open_runs(own.runs, score_options)
    runs = [_as_asked(run, settings) for run in runs]
    if len(runs) > 1:
        notes += unused_settings(options, ["name"], "each of several runs keeps its own")
        view = side_by_side(runs, notes, strict=settings.strict)
    else:
        if own.id:
            notes += unused_settings(options, ["worst"], "id names the sample to show")
        run = replace(with_notes(runs[0], notes), name=settings.name or runs[0].name)
        folders = [*image_folders, own.runs[0].parent]
        view = run_view(run, folders, _samples_to_show(run, own), in_full=bool(own.id))

    # A saved run's gates are shown, but only those that are asked for now decide the exit status.
    is_gated = settings.require or settings.strict
    return Report(view, passed=not is_gated or all(gate.passed for gate in view.gates))


def _as_asked(run: Run, settings: ScoreSettings) -> Run:
    """Give a run the seed and the gates that are asked for, in place of its own."""
    if settings.partial and run.counts["missing"]:
        cause = "--partial cannot narrow a saved run"
        raise RefevalError(cause, where=run.name, remedy=SCORE_AGAIN)

    task = task_of_run(run)
    if "seed" in settings.model_fields_set and settings.seed != run.settings.get("seed"):
        run = resampled(task, run, settings.seed)
        # Its own gates may be on the ends of the intervals, which have moved.
        texts = [gate.require for gate in run.gates]
        requirements = [parse_requirement(text) for text in texts if text != NO_WARNINGS]
        run = with_gates(run, requirements, strict=NO_WARNINGS in texts)

    if settings.require or settings.strict:
        check_gates_early(settings, task)
        requirements = [parse_requirement(text) for text in settings.require]
        run = with_gates(run, requirements, strict=settings.strict)
    return run


def _samples_to_show(run: Run, settings: ReportSettings) -> list[Outcome]:
    if settings.id:
        return with_id(run, settings.id)
    if settings.worst:
        return list(run.outcomes.take(worst_first(run)[: settings.worst]))
    return []
