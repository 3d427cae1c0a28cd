"""`refeval report`: open the runs, gate them, and choose the samples to show."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np

from refeval.commands.options import Config, Display, gather, resolve_all, within_limits
from refeval.commands.runs import SCORE_AGAIN, open_runs
from refeval.commands.score import check_gates_early, score_settings, with_notes
from refeval.core.config import (
    ANY_CASE,
    Options,
    Positive,
    Settings,
    Text,
    Texts,
    UserPaths,
    only,
    resolve,
    unused_settings,
    without,
)
from refeval.core.errors import RefevalError
from refeval.core.messages import Finding
from refeval.core.run import Run
from refeval.reports.comparison import ShownComparison, view_of_shown
from refeval.reports.run import run_view
from refeval.reports.samples import rows_with_id
from refeval.reports.selection import chosen_rows
from refeval.reports.several import TableSettings, side_by_side
from refeval.reports.view import View, render
from refeval.runtime.progress import caution
from refeval.scoring.gates import NO_WARNINGS, parse_requirement, with_gates
from refeval.scoring.settings import ScoreSettings
from refeval.scoring.summary import resampled
from refeval.tasks.registry import task_of_run


class SampleSettings(Settings):
    """Which samples to show or export. `report` and `compare` share these."""

    id: Text | None = None
    only: Texts = ()
    export: Annotated[Literal["csv", "jsonl", "rows"], ANY_CASE] | None = None


class ReportSettings(SampleSettings, TableSettings):
    """What to show. `report` also takes the settings of `score`."""

    runs: UserPaths = ()
    worst: Positive | None = None


class Report(NamedTuple):
    """The view to show, and whether the gates that were asked for have passed."""

    view: View
    passed: bool


def report(*runs: Any, config: Config = None, **options: Any) -> str:
    """Give a report as text, as `refeval report` prints it: `report(run, format="markdown")`.

    Each run is a Run, the folder of a saved one, or predictions as `score` takes them. What
    `compare` returns may be given alone. Warnings that the format has no place for are logged.
    """
    with within_limits(gather(config, **options)) as gathered:
        display = resolve(Display, gathered)
        if len(runs) == 1 and isinstance(runs[0], ShownComparison):
            own = resolve_all(SampleSettings, gathered)
            view = view_of_shown(runs[0], own.id, own.only, own.export, display.page_mb)
        else:
            view = report_with(gathered, runs).view
        for message in view.asides(display.format):
            caution(message)
        return render(view, display.format)


def report_with(options: Options, sources: Sequence[Any] = ()) -> Report:
    """Report these sources or, without any, the runs that the options name."""
    own = resolve(ReportSettings, options)
    score_options = without(options, ReportSettings.known_keys())
    settings = score_settings(score_options)
    sources = sources or own.runs
    remedy = "Name one saved run, or one file of predictions."
    if not sources:
        raise RefevalError("there is nothing to report", remedy=remedy)
    is_table = len(sources) > 1 or bool(only(options, TableSettings.known_keys()))
    if is_table and (own.worst or own.id or own.only or own.export):
        cause = "--worst, --id, --only and --export are for one run, and not for a table of runs"
        raise RefevalError(cause, remedy=remedy)

    runs, paths, notes = open_runs(sources, score_options, may_be_splits=len(sources) > 1)
    runs = [_as_asked(run, settings) for run in runs]
    if len(runs) == 1:
        runs = [replace(runs[0], name=settings.name or runs[0].name)]
    else:
        notes += unused_settings(options, ["name"], "--names names each of several runs")
    if is_table:
        notes += unused_settings(options, ["images"], "a table of runs has no pictures")
        if resolve(Display, options).format in ("json", "csv", "junit"):
            reason = "this format holds the runs' own numbers, and not the table"
            notes += unused_settings(options, ["metric", "decimals", "published"], reason)
        view = side_by_side(runs, paths, notes, own, settings)
    else:
        view = _view_of_one(with_notes(runs[0], notes), own, options)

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


def _view_of_one(run: Run, own: ReportSettings, options: Options) -> View:
    display = resolve(Display, options)
    rows = None
    notes = []
    if own.id:
        rows = rows_with_id(run, own.id)
        notes += unused_settings(options, ["worst", "only"], "id names the sample to show")
    elif own.worst or own.only:
        rows = chosen_rows(run, own.only, own.worst)
    notes += unshown_samples(options, own, display)

    view = run_view(with_notes(run, notes), rows, in_full=bool(own.id), page_mb=display.page_mb)
    if not own.export:
        return view
    from refeval.reports.export import export_run

    exported = np.arange(len(run.outcomes)) if rows is None else rows
    return view._replace(export=partial(export_run, run, exported, own.export))


def unshown_samples(options: Options, own: SampleSettings, display: Display) -> list[Finding]:
    """Note the options that ask for samples in a format that has none, or the other way round."""
    if own.export:
        return unused_settings(options, ["format"], "export says how the samples are written")
    if display.format in ("csv", "junit"):
        reason = f"--format {display.format} has no place for samples; --export csv writes them"
        return unused_settings(options, ["worst", "id", "only"], reason)
    return []
