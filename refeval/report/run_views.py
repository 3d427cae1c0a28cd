"""One run, or several side by side, in any format."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from refeval.core.conversion import Positive
from refeval.core.errors import RefevalError
from refeval.core.finding import warning
from refeval.core.options import Options, build, keys_of
from refeval.core.outcome import Outcome
from refeval.core.run import Estimate, Gate, Run
from refeval.core.task import Metric
from refeval.formats.values import loads
from refeval.report.document import Cell, Document, Grid, Text
from refeval.report.run_report import figure, finding_section, gate_section, run_document
from refeval.report.view import View
from refeval.scoring.gates import check_gates, no_warnings
from refeval.scoring.options import score_options
from refeval.scoring.pipeline import requirements_of
from refeval.scoring.store import encode_lines
from refeval.tasks.table import task_of_run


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
    from refeval.report.samples import with_id, worst_first
    from refeval.scoring.opening import SCORE_AGAIN, open_runs

    own = build(ReportOptions, given)
    for_scoring = {key: value for key, value in given.items() if key not in keys_of(ReportOptions)}
    options = score_options(for_scoring)
    if not own.runs or (len(own.runs) > 1 and (own.worst or own.id)):
        raise RefevalError(
            "--worst and --id are for one run" if own.runs else "there is nothing to report",
            remedy="Name one saved run, or one file of predictions.",
        )
    runs = open_runs(own.runs, for_scoring)
    for run in runs:
        if options.partial and run.counts["missing"]:
            raise RefevalError("--partial cannot narrow a saved run", where=run.name, remedy=SCORE_AGAIN)
    # The gates of a saved run are shown, but only those asked for now decide the exit status.
    is_gated = bool(options.require or options.strict)
    if is_gated:
        runs = [
            replace(run, gates=check_gates(run, requirements_of(options, task_of_run(run)), strict=options.strict))
            for run in runs
        ]
    if len(runs) > 1:
        view = _side_by_side(runs, strict=options.strict)
    else:
        run = replace(runs[0], name=options.name or runs[0].name)
        shown = (
            with_id(run, own.id)
            if own.id
            else [run.outcomes[row] for row in worst_first(run)[: own.worst]]
            if own.worst
            else []
        )
        view = run_view(run, [*image_folders, own.runs[0].parent], shown, in_full=bool(own.id))
    return Report(view, not is_gated or all(gate.passed for gate in view.gates))


def run_view(
    run: Run, image_folders: Sequence[Path], samples: Sequence[Outcome] = (), *, in_full: bool = False
) -> View:
    def summary() -> dict[str, Any]:
        return run.summary() | ({"samples": list(map(loads, encode_lines(samples).splitlines()))} if samples else {})

    def document() -> Document:
        if not samples:
            return run_document(run)
        from refeval.report.samples import sample_section

        return [*([] if in_full else run_document(run)), *(sample_section(each, in_full=in_full) for each in samples)]

    def page() -> str:
        from refeval.report.html.page import run_page

        return run_page(run, image_folders)

    return View(
        summary, document, run.name, run.gates, lambda: _records([run]), None if in_full else page, run.complete
    )


def _records(runs: Sequence[Run]) -> list[list[Any]]:
    rows: list[list[Any]] = [["run", "field", "slice", "samples", "metric", "value", "low", "high"]]
    for run in runs:
        parts = [("", "all", run.counts, run.metrics)]
        parts += [
            (field, name, part.counts, part.metrics)
            for field, named in run.slices.items()
            for name, part in named.items()
        ]
        for field, name, counts, metrics in parts:
            rows += [
                [run.name, field, name, counts["total"], key, each.value, each.low, each.high]
                for key, each in metrics.items()
            ]
    return rows


def _side_by_side(runs: Sequence[Run], *, strict: bool) -> View:
    from refeval.scoring.opening import named_warnings

    if len(tasks := {run.task for run in runs}) > 1:
        raise RefevalError(
            f"these runs are of different tasks: {', '.join(sorted(tasks))}", remedy="Report each task by itself."
        )
    findings = named_warnings(runs)
    gates: list[Gate] = [replace(gate, require=f"{run.name}: {gate.require}") for run in runs for gate in run.gates]
    if len({run.signature for run in runs}) > 1:
        shared = set(runs[0].signature.split("|")).intersection(*(run.signature.split("|") for run in runs))
        parts = "; ".join(
            f"{run.name} has {', '.join(p for p in run.signature.split('|') if p not in shared) or 'none'}"
            for run in runs
        )
        findings.insert(0, warning("signatures-differ", f"These numbers are not comparable: {parts}."))
        gates += [no_warnings(findings)] * strict

    def summary() -> dict[str, Any]:
        return {
            "format": 1,
            "runs": [run.summary() for run in runs],
            "findings": list(map(asdict, findings)),
            "gates": list(map(asdict, gates)),
        }

    def document() -> Document:
        return [*([grid] for grid in _paper_tables(runs)), finding_section(findings), gate_section(gates)]

    title, complete = " and ".join(run.name for run in runs), all(run.complete for run in runs)
    return View(summary, document, title, gates, lambda: _records(runs), complete=complete)


def _paper_tables(runs: Sequence[Run]) -> list[Grid]:
    """Models down. Across: the headline in each split, and then each metric overall."""
    metrics = {metric.name: metric for run in runs for metric in task_of_run(run).metrics}
    headline, nothing = runs[0].headline, Estimate(None)
    grids = []
    for field in dict.fromkeys(field for run in runs for field in run.slices):
        names = list(dict.fromkeys(name for run in runs for name in run.slices.get(field, {})))
        parts = [[run.slices.get(field, {}).get(name) for run in runs] for name in names]
        columns = [
            _best_in_bold(
                [part.metrics.get(headline, nothing) if part else nothing for part in each], metrics[headline]
            )
            for each in parts
        ]
        grids.append(_grid(runs, [headline, *names], columns))
    names = list(dict.fromkeys(name for run in runs for name in run.metrics))
    columns = [_best_in_bold([run.metrics.get(name, nothing) for run in runs], metrics[name]) for name in names]
    return [*grids, _grid(runs, ["run", *names], columns)]


def _grid(runs: Sequence[Run], header: list[str], columns: list[list[Cell]]) -> Grid:
    return Grid(header, [[run.name, *cells] for run, *cells in zip(runs, *columns, strict=True)])


def _best_in_bold(estimates: Sequence[Estimate], metric: Metric) -> list[Cell]:
    best = max((each.value for each in estimates if each.value is not None), default=None)
    texts = [figure(each.value, metric) for each in estimates]
    return [Text(text, "strong" if best is not None and text == figure(best, metric) else "plain") for text in texts]
