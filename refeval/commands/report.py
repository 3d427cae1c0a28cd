"""`refeval report`: which runs and samples to show, and whether their gates hold."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from refeval.commands.score import requirements_of
from refeval.core.conversion import Positive
from refeval.core.errors import RefevalError
from refeval.core.options import Options, build, without
from refeval.core.run import Run
from refeval.core.samples import Outcome
from refeval.report.run_views import run_view
from refeval.report.samples import with_id, worst_first
from refeval.report.side_by_side import side_by_side
from refeval.report.view import View
from refeval.scoring.gates import check_gates
from refeval.scoring.opening import SCORE_AGAIN, open_runs
from refeval.scoring.options import ScoreOptions, score_options
from refeval.tasks.registry import task_of_run


@dataclass(frozen=True)
class ReportOptions:
    runs: tuple[Path, ...] = ()
    worst: Positive | None = None
    id: str | None = None


@dataclass(frozen=True)
class Report:
    view: View
    passed: bool


def report_with(given: Options, image_folders: Sequence[Path]) -> Report:
    own, for_scoring = build(ReportOptions, given), without(given, ReportOptions)
    options = score_options(for_scoring)
    if not own.runs or (len(own.runs) > 1 and (own.worst or own.id)):
        cause = "--worst and --id are for one run" if own.runs else "there is nothing to report"
        raise RefevalError(cause, remedy="Name one saved run, or one file of predictions.")
    runs = open_runs(own.runs, for_scoring)
    for run in runs:
        if options.partial and run.counts["missing"]:
            raise RefevalError(
                "--partial cannot narrow a saved run", where=run.name, remedy=SCORE_AGAIN
            )
    # The gates of a saved run are shown, but only those asked for now decide the exit status.
    if is_gated := bool(options.require or options.strict):
        runs = [_gated(run, options) for run in runs]
    if len(runs) > 1:
        view = side_by_side(runs, strict=options.strict)
    else:
        run = replace(runs[0], name=options.name or runs[0].name)
        view = run_view(
            run, [*image_folders, own.runs[0].parent], _samples(run, own), in_full=bool(own.id)
        )
    return Report(view, not is_gated or all(gate.passed for gate in view.gates))


def _gated(run: Run, options: ScoreOptions) -> Run:
    requirements = requirements_of(options, task_of_run(run))
    return replace(run, gates=check_gates(run, requirements, strict=options.strict))


def _samples(run: Run, options: ReportOptions) -> list[Outcome]:
    if options.id:
        return with_id(run, options.id)
    return list(run.outcomes.take(worst_first(run)[: options.worst])) if options.worst else []
