"""The report of several runs side by side."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from refeval.core.config import Integer, Settings, Text, Texts, UserPath, as_list
from refeval.core.document import Document, Section
from refeval.core.errors import RefevalError
from refeval.core.messages import Finding, quote, suggest, warning
from refeval.core.run import FORMAT, Estimate, Run, as_json
from refeval.reports import paper, sections
from refeval.reports.layout import Row, columns_of, rows_of
from refeval.reports.published import Published
from refeval.reports.run import records
from refeval.reports.view import View
from refeval.scoring.compare import named_warnings, settings_differ
from refeval.scoring.gates import no_warnings
from refeval.scoring.narrowing import PART_OF
from refeval.scoring.settings import ScoreSettings
from refeval.scoring.summary import signature_parts
from refeval.tasks.panels import Chart, Mark, Trend
from refeval.tasks.protocol import Metric
from refeval.tasks.registry import task_of_run


class TableSettings(Settings):
    """How to lay out the table of several runs. docs/reports.md explains each setting."""

    metric: Texts = ()
    decimals: Annotated[Integer, Field(ge=0, le=10)] | None = None
    names: Annotated[tuple[Text, ...], BeforeValidator(as_list)] = ()
    published: UserPath | None = None
    sort: Text | None = None


def side_by_side(
    runs: Sequence[Run],
    paths: Sequence[Path | None],
    notes: Sequence[Finding],
    own: TableSettings,
    settings: ScoreSettings,
) -> View:
    """Make the view of several runs in one table, as papers print them."""
    tasks = sorted({run.task for run in runs})
    if len(tasks) > 1:
        cause = f"these runs are of different tasks: {', '.join(tasks)}"
        raise RefevalError(cause, remedy="Report each task by itself.")

    names = own.names
    if len(names) == 1 < len(runs):
        names = tuple(name.strip() for name in names[0].split(","))
    steps, of_names = rows_of(runs, paths, names)
    notes = [*of_names, *notes]
    chosen = [_metric_named(name, runs, "--metric") for name in own.metric or [runs[0].headline]]
    rows = steps
    if own.sort:
        sort_by = (
            chosen[0] if paper.is_average(own.sort) else _metric_named(own.sort, runs, "--sort")
        )
        rows = sorted(steps, key=partial(_lowest_last, steps, sort_by))
    runs = [run for row in rows for run in row.runs]

    tables, for_the_paper = _tables(rows, chosen, settings.by, are_chosen=bool(own.metric))
    if own.published:
        if len(chosen) > 1 and len(for_the_paper) > 1:
            cause = "--published holds one metric, and there is a table for each of several"
            raise RefevalError(cause, remedy="Give --metric the one that it holds.")
        tables, for_the_paper, more = _with_published(
            own.published, rows, chosen[0], tables, for_the_paper
        )
        notes = [*notes, *more]
    grids = [paper.as_grid(table, own.decimals) for table in tables]

    findings = [*_signatures_differ(rows), *named_warnings(runs), *settings_differ(runs), *notes]
    gates = []
    for run in runs:
        gates += [replace(gate, require=f"{run.name}: {gate.require}") for gate in run.gates]
    if settings.strict and _signatures_differ(rows):
        gates.append(no_warnings(findings))

    def summary() -> dict[str, Any]:
        return {
            "format": FORMAT,
            "runs": [run.summary() for run in runs],
            "findings": as_json(findings),
            "gates": as_json(gates),
        }

    def document() -> Document:
        first, *others = ([grid] for grid in grids)
        after = [sections.finding_section(findings), sections.gate_section(gates)]
        return [[*first, *_why_no_average(rows)], *others, *after]

    def page() -> str:
        from refeval.reports.html.page import plain_page

        return plain_page(title, document(), _trend(steps, chosen[0]))

    title = " and ".join(row.name for row in rows)
    if len(rows) > 3:
        title = f"{steps[0].name} to {steps[-1].name}: {len(rows):,} runs"
    return View(
        summary,
        document,
        title=title,
        gates=gates,
        records=partial(records, runs),
        page=page,
        complete=all(run.complete for run in runs),
        findings=findings,
        paper=[[grids[place]] for place in for_the_paper],
        beside_paper=[*_why_no_average(rows), *sections.gate_section(gates)],
    )


def _metric_named(name: str, runs: Sequence[Run], flag: str) -> Metric:
    metrics: dict[str, Metric] = {}
    for run in runs:
        metrics |= {
            each.name: each for each in task_of_run(run).metrics if each.name in run.metrics
        }
    by_lower_case = {known.lower(): metric for known, metric in metrics.items()}
    if name.lower() not in by_lower_case:
        remedy = f"{suggest(name, metrics)} --metrics has predictions scored by others."
        raise RefevalError(f"the runs have no metric {quote(name)}", where=flag, remedy=remedy)
    return by_lower_case[name.lower()]


def _overall(row: Row, rows: Sequence[Row], metric: Metric) -> Estimate:
    """Give a row's average over the table's splits or, without one, its value over all samples."""
    if _has_average(rows, metric):
        return paper.average_of(row, rows, metric.name)
    if len(row.runs) > 1:
        return Estimate(None)
    return row.runs[0].metrics.get(metric.name, Estimate(None))


def _has_average(rows: Sequence[Row], metric: Metric) -> bool:
    averages = (paper.average_of(row, rows, metric.name).value for row in rows)
    return len(columns_of(rows)) > 1 and any(value is not None for value in averages)


def _lowest_last(rows: Sequence[Row], metric: Metric, row: Row) -> tuple[bool, float]:
    value = _overall(row, rows, metric).value
    return value is None, -(value or 0)


def _tables(
    rows: Sequence[Row], chosen: Sequence[Metric], by: Sequence[str], *, are_chosen: bool
) -> tuple[list[paper.Table], list[int]]:
    """Make all the tables, and give the places of those that go into the paper."""
    runs = [run for row in rows for run in row.runs]
    tables = []
    for_the_paper: list[int] = []
    if len(columns_of(rows)) > 1:
        tables += [paper.split_table(rows, metric) for metric in chosen]
        if all(row.cells for row in rows) and set(by) <= {"split"}:
            for_the_paper += range(len(tables))
    for field in dict.fromkeys(field for run in runs for field in run.slices if field != "split"):
        if field in by:
            for_the_paper += range(len(tables), len(tables) + len(chosen))
        tables += [paper.slice_table(runs, field, metric) for metric in chosen]

    if len(runs) == len(rows):
        shown: dict[str, Metric] = {}
        for run in runs:
            shown |= sections.metrics_of(run)
        tables.append(paper.metric_table(runs, chosen if are_chosen else list(shown.values())))
    return tables, for_the_paper or [len(tables) - 1]


def _with_published(
    path: Path,
    rows: Sequence[Row],
    metric: Metric,
    tables: list[paper.Table],
    for_the_paper: list[int],
) -> tuple[list[paper.Table], list[int], list[Finding]]:
    """Add the published rows to the first table that has some of their columns."""
    published = Published.read(path)
    candidates = list(tables)
    if len(columns_of(rows)) == 1:  # Otherwise one split has no table of its own.
        candidates.append(paper.split_table(rows, metric))
    for place in [*for_the_paper, *range(len(candidates))]:
        if published.matches(candidates[place]):
            candidates[place], notes = published.added_to(candidates[place])
            tables = candidates[: max(len(tables), place + 1)]
            return tables, for_the_paper if place in for_the_paper else [place], notes
    raise published.fits_none(tables[for_the_paper[0]])


def _why_no_average(rows: Sequence[Row]) -> Section:
    if len(columns_of(rows)) < 2 or any(len(row.runs) > 1 for row in rows):
        return []
    undefined = [row.runs[0] for row in rows if row.runs[0].average_undefined]
    return [sections.no_average(f"in {run.name}, {run.average_undefined}") for run in undefined]


def _signatures_differ(rows: Sequence[Row]) -> list[Finding]:
    """Warn of runs whose numbers stand in one column, and are not comparable."""
    runs = [run for row in rows for run in row.runs]
    if len(runs) > len(rows):
        return _columns_differ(rows)
    signatures = {run.name: run.signature.split("|") for run in runs}
    if any(PART_OF in run.signature for run in runs):  # Its hash is of another kind.
        for parts in signatures.values():
            parts[:] = [part for part in parts if not part.startswith("truth:")]
    return _account_of(signatures)


def _columns_differ(rows: Sequence[Row]) -> list[Finding]:
    """Hold rows that are made of several runs against each other, a column at a time."""
    rules = {}
    for run in (run for row in rows for run in row.runs):
        parts = signature_parts(run.signature)
        rules[run.name] = [f"{key}:{parts[key]}" for key in parts if key not in ("n", "truth")]
    findings = _account_of(rules)

    for column in columns_of(rows):
        cells = {row.name: row.cells[column] for row in rows if column in row.cells}
        # A run of several splits has no hash of each one's truth.
        all_hashed = all(cell.truth and PART_OF not in cell.truth for cell in cells.values())
        described = {}
        for name, cell in cells.items():
            truth = [f"truth:{cell.truth}"] if all_hashed else []
            described[f"{name} in {column}"] = [f"n:{cell.samples}", *truth]
        findings += _account_of(described)
    return findings


def _account_of(signatures: dict[str, list[str]]) -> list[Finding]:
    if len(set(map(tuple, signatures.values()))) == 1:
        return []
    shared = set.intersection(*map(set, signatures.values()))
    accounts = []
    for name, signature in signatures.items():
        own_parts = [part for part in signature if part not in shared]
        accounts.append(f"{name} has {', '.join(own_parts) or 'none'}")
    return [
        warning("signatures-differ", f"These numbers are not comparable: {'; '.join(accounts)}.")
    ]


def _trend(rows: Sequence[Row], metric: Metric) -> list[Chart]:
    """Chart a metric over the rows, in the order of a sweep's steps."""
    marks = []
    for row in rows:
        estimate = _overall(row, rows, metric)
        if estimate.value is not None:
            low, high = (end and end * metric.scale for end in (estimate.low, estimate.high))
            label = sections.figure(estimate.value, metric)
            marks.append(Mark(row.name, estimate.value * metric.scale, low, high, label))
    if len(marks) < 2:
        return []
    title = f"{'Avg ' if _has_average(rows, metric) else ''}{metric.name} over the runs"
    if any(mark.low is not None for mark in marks):
        title += ", with 95% intervals"
    return [Trend(title, marks)]
