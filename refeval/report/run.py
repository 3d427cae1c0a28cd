"""The report of one run, and of several side by side."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from refeval.core.document import Cell, Document, Grid, Line
from refeval.core.errors import RefevalError
from refeval.core.messages import Finding, warning
from refeval.core.run import FORMAT, Run, as_json, encode_lines
from refeval.core.samples import Outcome
from refeval.formats.values import loads
from refeval.report import sections
from refeval.report.samples import sample_section
from refeval.report.view import View
from refeval.scoring.compare import named_warnings, settings_differ
from refeval.scoring.gates import no_warnings
from refeval.tasks.protocol import Metric
from refeval.tasks.registry import task_of_run

# One run.


def run_view(
    run: Run,
    image_folders: Sequence[Path],
    samples: Sequence[Outcome] = (),
    *,
    in_full: bool = False,
) -> View:
    """Make the view of a run, followed by some of its samples.

    With `in_full`, every step of those samples takes the place of the run's own report.
    """

    def summary() -> dict[str, Any]:
        if not samples:
            return run.summary()
        return run.summary() | {"samples": list(map(loads, encode_lines(samples).splitlines()))}

    def document() -> Document:
        task = task_of_run(run)
        sample_sections = [sample_section(task, outcome, in_full=in_full) for outcome in samples]
        if in_full:
            unused = [finding for finding in run.findings if finding.code == "unused-setting"]
            return [*sample_sections, sections.finding_section(unused)]
        return [*_run_document(run), *sample_sections]

    def page() -> str:
        from refeval.report.html.page import run_page

        return run_page(run, image_folders)

    return View(
        summary,
        document,
        title=run.name,
        gates=run.gates,
        records=partial(_records, [run]),
        page=None if in_full else page,
        complete=run.complete,
        findings=run.findings,
    )


def _run_document(run: Run) -> Document:
    metrics = sections.metrics_of(run)
    title = Line(f"{run.name}: {sections.subtitle(run)}", "strong")
    return [
        [title, *sections.how_it_was_scored(run)],
        *sections.score_sections(run, metrics),
        *task_of_run(run).tables(run),
        sections.usage_section(run),
        sections.finding_section(run.findings),
        sections.gate_section(run.gates),
        sections.loss_section(run, metrics[run.headline]),
    ]


def _records(runs: Sequence[Run]) -> list[list[Any]]:
    """List each metric of each slice of each run, under a header."""
    rows: list[list[Any]] = [["run", "field", "slice", "samples", "metric", "value", "low", "high"]]
    for run in runs:
        parts = [("", "all", run.counts, run.metrics)]
        for field, slices in run.slices.items():
            parts += [(field, name, part.counts, part.metrics) for name, part in slices.items()]
        for field, name, counts, metrics in parts:
            for metric, estimate in metrics.items():
                place = [run.name, field, name, counts["total"]]
                rows.append([*place, metric, estimate.value, estimate.low, estimate.high])
    return rows


# Several runs.


def side_by_side(runs: Sequence[Run], notes: Sequence[Finding], *, strict: bool) -> View:
    """Make the view of several runs in one table, as papers print them."""
    tasks = sorted({run.task for run in runs})
    if len(tasks) > 1:
        cause = f"these runs are of different tasks: {', '.join(tasks)}"
        raise RefevalError(cause, remedy="Report each task by itself.")

    findings = [*named_warnings(runs), *settings_differ(runs), *notes]
    gates = []
    for run in runs:
        gates += [replace(gate, require=f"{run.name}: {gate.require}") for gate in run.gates]
    if len({run.signature for run in runs}) > 1:
        findings.insert(0, _signatures_differ(runs))
        if strict:
            gates.append(no_warnings(findings))

    def summary() -> dict[str, Any]:
        return {
            "format": FORMAT,
            "runs": [run.summary() for run in runs],
            "findings": as_json(findings),
            "gates": as_json(gates),
        }

    def document() -> Document:
        tables = [[grid] for grid in _paper_tables(runs)]
        return [*tables, sections.finding_section(findings), sections.gate_section(gates)]

    return View(
        summary,
        document,
        title=" and ".join(run.name for run in runs),
        gates=gates,
        records=partial(_records, runs),
        complete=all(run.complete for run in runs),
        findings=findings,
    )


def _signatures_differ(runs: Sequence[Run]) -> Finding:
    signatures = [run.signature.split("|") for run in runs]
    shared = set(signatures[0]).intersection(*signatures)
    accounts = []
    for run, signature in zip(runs, signatures, strict=True):
        own_parts = [part for part in signature if part not in shared]
        accounts.append(f"{run.name} has {', '.join(own_parts) or 'none'}")
    return warning("signatures-differ", f"These numbers are not comparable: {'; '.join(accounts)}.")


def _paper_tables(runs: Sequence[Run]) -> list[Grid]:
    """Make tables with a row for each run: the headline in each slice, and then all the metrics."""
    metrics: dict[str, Metric] = {}
    for run in runs:
        metrics |= sections.metrics_of(run)
    headline = metrics[runs[0].headline]

    # Each column holds a value for each run, or None where a run lacks it.
    by_slice: dict[str, dict[str, list[float | None]]] = {}
    by_metric: dict[str, list[float | None]] = {}
    for number, run in enumerate(runs):
        for name, estimate in run.metrics.items():
            by_metric.setdefault(name, [None] * len(runs))[number] = estimate.value
        for field, slices in run.slices.items():
            for name, part in slices.items():
                column = by_slice.setdefault(field, {}).setdefault(name, [None] * len(runs))
                if headline.name in part.metrics:
                    column[number] = part.metrics[headline.name].value

    grids = []
    for columns in by_slice.values():
        cells = {name: _best_in_bold(values, headline) for name, values in columns.items()}
        grids.append(_grid(headline.name, runs, cells))
    cells = {name: _best_in_bold(values, metrics[name]) for name, values in by_metric.items()}
    return [*grids, _grid("run", runs, cells)]


def _grid(corner: str, runs: Sequence[Run], columns: dict[str, list[Cell]]) -> Grid:
    names = [run.name for run in runs]
    return Grid([corner, *columns], list(zip(names, *columns.values(), strict=True)))


def _best_in_bold(values: Sequence[float | None], metric: Metric) -> list[Cell]:
    """Write a column's values. All that look like the best one are bold."""
    defined = [value for value in values if value is not None]
    best = sections.figure(max(defined), metric) if defined else None
    cells: list[Cell] = []
    for value in values:
        text = sections.figure(value, metric)
        cells.append(Line(text, "strong" if text == best else "plain"))
    return cells
