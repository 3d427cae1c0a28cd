"""The report of one run."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from refeval.core.columns import Indices
from refeval.core.document import Document, Line, Section
from refeval.core.run import AVERAGE, Run
from refeval.datasets.refcoco_rules import dataset_named_in
from refeval.reports import sections
from refeval.reports.samples import as_records, sample_sections
from refeval.reports.view import PAGE_MB, View
from refeval.tasks.registry import task_of_run


def run_view(
    run: Run, rows: Indices | None = None, *, in_full: bool = False, page_mb: float = PAGE_MB
) -> View:
    """Make the view of a run, followed by the samples in some rows. A page has those, or all.

    With `in_full`, every step of those samples takes the place of the run's own report.
    """

    def summary() -> dict[str, Any]:
        if rows is None:
            return run.summary()
        return run.summary() | {"samples": as_records(run, rows)}

    def document() -> Document:
        samples = [] if rows is None else sample_sections(run, rows, in_full=in_full)
        if in_full:
            unused = [finding for finding in run.findings if finding.code == "unused-setting"]
            return [*samples, sections.finding_section(unused)]
        title = Line(f"{run.name}: {sections.subtitle(run)}", "strong")
        return [
            [title, *sections.how_it_was_scored(run)],
            *_tables(run),
            sections.finding_section(run.findings),
            sections.gate_section(run.gates),
            sections.loss_section(run),
            *samples,
        ]

    def page() -> str:
        from refeval.reports.html.page import run_page
        from refeval.reports.selection import select_of_run, worst_first

        selection = select_of_run(run, worst_first(run) if rows is None else rows)
        metrics, *others = _tables(run)
        shown = [metrics, sections.loss_section(run), *others]
        if in_full and rows is not None:
            shown = sample_sections(run, rows, in_full=True)
        return run_page(run, shown, selection, page_mb)

    return View(
        summary,
        document,
        title=run.name,
        gates=run.gates,
        records=partial(records, [run]),
        page=page,
        complete=run.complete,
        findings=run.findings,
    )


def _tables(run: Run) -> list[Section]:
    return [
        *sections.score_sections(run, sections.metrics_of(run)),
        _papers_row(run),
        *task_of_run(run).tables(run),
        sections.usage_section(run),
    ]


def _papers_row(run: Run) -> Section:
    """Give the headline as the row that papers print, if the run has several of RefCOCO's sets."""
    datasets = set(map(dataset_named_in, run.slices.get("split", {})))
    if len(datasets - {None}) < 2:
        return []
    from refeval.reports import layout, paper

    table = paper.split_table(
        layout.rows_of([run], [None])[0], sections.metrics_of(run)[run.headline]
    )
    return [paper.as_grid(table, decimals=None)]


def records(runs: Sequence[Run]) -> list[list[Any]]:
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
