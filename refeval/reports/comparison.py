"""The report of `compare`."""

from collections.abc import Mapping, Sequence
from dataclasses import astuple
from functools import partial
from typing import Any

from refeval.core.document import Cell, Document, Grid, Line, Paragraph, Section, Tone, labelled
from refeval.core.messages import count, first_few
from refeval.core.run import AVERAGE, Gate
from refeval.reports.sections import figure, finding_section, gate_section, no_average
from refeval.reports.view import View
from refeval.scoring.compare import SIGNIFICANT, Comparison, Difference, Versus
from refeval.tasks.protocol import Metric
from refeval.tasks.registry import make_task

_COLUMNS = ["baseline", "this run", "difference", "95% interval", "p"]
# Of the slices and of the classes, so many are shown: those that moved most.
_MOST_MOVED = 6


def comparison_view(comparison: Comparison) -> View:
    """Make the view of a comparison."""
    return View(
        comparison.summary,
        partial(_document, comparison),
        title=f"compared with {comparison.baseline}",
        gates=comparison.gates,
        records=partial(_records, comparison),
        complete=comparison.complete,
        findings=comparison.findings,
    )


def _records(comparison: Comparison) -> list[list[Any]]:
    rows: list[list[Any]] = [
        ["run", "metric", "difference", "low", "high", "p", "baseline", "value"]
    ]
    for versus in comparison.comparisons:
        for name, difference in versus.metrics.items():
            rows.append([versus.run, name, *astuple(difference)])
        if _has_several_splits(versus):
            for name, difference in versus.average.items():
                rows.append([versus.run, f"{AVERAGE}:{name}", *astuple(difference)])
    return rows


def _document(comparison: Comparison) -> Document:
    task = make_task(comparison.task, [])
    usual = {metric.name: metric for metric in task.metrics}
    headline = usual[comparison.headline]
    up, down = ("fixed:", "broken:") if task.has_hits else ("better:", "worse:")

    sections: list[Section] = []
    for versus in comparison.comparisons:
        metrics = {}
        for name in versus.metrics:
            if task.shows_metric(name, comparison.headline):
                # A metric that a run was asked for is not among the task's usual ones.
                metrics[name] = usual.get(name, Metric(name))
        title = f"{versus.run} against {comparison.baseline}, on {count(versus.samples, 'sample')}"
        sections += [
            [Line(title, "strong")],
            [_metric_table("metric", versus.metrics, metrics)],
            _average_section(versus, metrics, comparison.gates),
            [_ids(up, versus.fixed), _ids(down, versus.broken)],
            _slice_section(versus, headline),
            _class_section(versus, headline),
        ]
    return [*sections, finding_section(comparison.findings), gate_section(comparison.gates)]


def _has_several_splits(versus: Versus) -> bool:
    return bool(versus.average) and len(versus.slices["split"]) > 1


def _average_section(
    versus: Versus, metrics: Mapping[str, Metric], gates: Sequence[Gate]
) -> Section:
    """Give the differences of the averages over splits, or say why there are none."""
    is_shown = _has_several_splits(versus)
    if versus.average_undefined and (is_shown or any(gate.value is None for gate in gates)):
        return [no_average(versus.average_undefined)]
    if is_shown:
        return [_metric_table(AVERAGE, versus.average, metrics)]
    return []


def _metric_table(
    corner: str, differences: Mapping[str, Difference], metrics: Mapping[str, Metric]
) -> Grid:
    rows = [_row(name, differences[name], metric) for name, metric in metrics.items()]
    return Grid([corner, *_COLUMNS], rows)


def _ids(label: str, ids: list[str]) -> Paragraph:
    if not ids:
        return labelled(label, "0")
    return labelled(label, f"{len(ids):,} ({first_few(ids, 4)})")


def _slice_section(versus: Versus, headline: Metric) -> Section:
    moved: dict[str, Difference] = {}
    for field, slices in versus.slices.items():
        if len(slices) > 1:
            moved |= {f"{field}={name}": part[headline.name] for name, part in slices.items()}
    if not moved:
        return []
    names = sorted(moved, key=lambda name: -abs(moved[name].difference or 0))
    rows = [_row(name, moved[name], headline) for name in names[:_MOST_MOVED]]
    return [Grid([headline.name, *_COLUMNS], rows)]


def _class_section(versus: Versus, headline: Metric) -> Section:
    rows = []
    for change in versus.classes[:_MOST_MOVED]:
        if change["difference"]:
            rows.append([change["name"], _signed(change["difference"], headline)])
    if not rows:
        return []
    return [Grid(["class", "change in IoU"], rows)]


def _row(name: str, change: Difference, metric: Metric) -> list[Cell]:
    tone: Tone = "plain"
    if change.p is not None and change.p < SIGNIFICANT:
        tone = "good" if (change.difference or 0) > 0 else "bad"
    interval = ""
    if change.low is not None:
        interval = f"{_signed(change.low, metric)} to {_signed(change.high, metric)}"
    return [
        name,
        figure(change.baseline, metric),
        figure(change.value, metric),
        Line(_signed(change.difference, metric), tone),
        interval,
        "" if change.p is None else f"{change.p:.3f}",
    ]


def _signed(value: float | None, metric: Metric) -> str:
    if value is None:
        return "n/a"
    return f"{value * metric.scale:+.2f}"
