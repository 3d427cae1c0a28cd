"""The report of one run, and of several side by side."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

from refeval.core.document import Block, Cell, Document, Grid, Line, Section
from refeval.core.errors import RefevalError
from refeval.core.messages import Finding, warning
from refeval.core.run import AVERAGE, FORMAT, Estimate, Run, as_json, encode_lines
from refeval.core.samples import Outcome
from refeval.datasets.refcoco_rules import dataset_named_in
from refeval.formats.values import loads
from refeval.reports import sections
from refeval.reports.samples import sample_section
from refeval.reports.view import View
from refeval.scoring.compare import named_warnings, settings_differ
from refeval.scoring.gates import no_warnings
from refeval.scoring.slices import paper_order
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
        from refeval.reports.html.page import run_page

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
        _papers_row(run, metrics[run.headline]),
        *task_of_run(run).tables(run),
        sections.usage_section(run),
        sections.finding_section(run.findings),
        sections.gate_section(run.gates),
        sections.loss_section(run, metrics[run.headline]),
    ]


def _papers_row(run: Run, headline: Metric) -> Section:
    """Give the headline as the row that papers print, if the run has several of RefCOCO's sets."""
    datasets = set(map(dataset_named_in, run.slices.get("split", {})))
    if len(datasets - {None}) < 2:
        return []
    return [_slice_table([run], "split", headline)]


def _records(runs: Sequence[Run]) -> list[list[Any]]:
    """List each metric of each slice of each run, under a header."""
    rows: list[list[Any]] = [["run", "field", "slice", "samples", "metric", "value", "low", "high"]]
    for run in runs:
        parts = [("", "all", run.counts, run.metrics)]
        if sections.shows_average(run):
            parts.append(("", AVERAGE, run.counts, run.average))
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
        tables = _paper_tables(runs)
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


def _paper_tables(runs: Sequence[Run]) -> list[Section]:
    """Make tables with a row for each run: the headline in each slice, and then all the metrics."""
    shown_by_run = list(map(sections.metrics_of, runs))
    metrics: dict[str, Metric] = {}
    for shown in shown_by_run:
        metrics |= shown

    tables: list[Section] = []
    for field in dict.fromkeys(chain.from_iterable(run.slices for run in runs)):
        section: list[Block] = [_slice_table(runs, field, metrics[runs[0].headline])]
        if field == "split" and any(map(sections.shows_average, runs)):
            for run in runs:
                if run.average_undefined:
                    section.append(sections.no_average(f"in {run.name}, {run.average_undefined}"))
        tables.append(section)

    cells = {}
    for name, metric in metrics.items():
        values = []
        for run, shown in zip(runs, shown_by_run, strict=True):
            values.append(run.metrics[name].value if name in shown else None)
        cells[name] = _best_in_bold(values, metric)
    return [*tables, [_grid("run", runs, cells)]]


def _slice_table(runs: Sequence[Run], field: str, headline: Metric) -> Grid:
    """Make the table of the headline in each slice of one column. Splits end with their average."""
    # Each column holds a value for each run, or None where a run lacks it.
    columns: dict[str, list[float | None]] = {}
    for number, run in enumerate(runs):
        for name, part in run.slices.get(field, {}).items():
            column = columns.setdefault(name, [None] * len(runs))
            column[number] = _value(part.metrics, headline.name)

    if field == "split" and any(map(sections.shows_average, runs)):
        columns = {name: columns[name] for name in sorted(columns, key=paper_order)}
        averages = []
        for run in runs:
            # An average over fewer splits than the table has would pass for one over all.
            has_all = len(run.slices.get(field, {})) == len(columns)
            averages.append(_value(run.average, headline.name) if has_all else None)
        columns[sections.average_label(columns)] = averages
    cells = {name: _best_in_bold(values, headline) for name, values in columns.items()}
    return _grid(headline.name, runs, cells)


def _value(estimates: Mapping[str, Estimate], metric: str) -> float | None:
    return estimates[metric].value if metric in estimates else None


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
