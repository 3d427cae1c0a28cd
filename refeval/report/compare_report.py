"""What the report of `compare` says."""

from collections.abc import Iterator, Mapping
from typing import Any

from refeval.core.messages import count, first_few
from refeval.report.document import Cell, Document, Grid, Paragraph, Section, Text, Tone
from refeval.report.run_report import figure, finding_section, gate_section
from refeval.report.view import View
from refeval.scoring.comparison import SIGNIFICANT, Comparison, Difference, Versus
from refeval.tasks.protocol import Metric
from refeval.tasks.registry import make_task, task_type

_MOST_MOVED = 6


def comparison_view(result: Comparison) -> View:
    def records() -> list[list[Any]]:
        rows = [
            [each.run, name, *vars(found).values()]
            for each in result.comparisons
            for name, found in each.metrics.items()
        ]
        return [["run", "metric", "difference", "low", "high", "p", "baseline", "value"], *rows]

    def document() -> Document:
        metrics = {metric.name: metric for metric in make_task(result.task, {}).metrics}
        sections = (
            section for each in result.comparisons for section in _sections(result, each, metrics)
        )
        return [*sections, finding_section(result.findings), gate_section(result.gates)]

    title = f"compared with {result.baseline}"
    return View(
        result.summary,
        document,
        title,
        result.gates,
        records,
        None,
        result.complete,
        result.findings,
    )


def _signed(value: float | None, metric: Metric) -> str:
    return "n/a" if value is None else f"{value * metric.scale:+.2f}"


def _row(name: str, found: Difference, metric: Metric) -> list[Cell]:
    is_significant = found.p is not None and found.p < SIGNIFICANT
    tone: Tone = "plain" if not is_significant else "good" if (found.difference or 0) > 0 else "bad"
    difference = Text(_signed(found.difference, metric), tone)
    span = (
        ""
        if found.low is None
        else f"{_signed(found.low, metric)} to {_signed(found.high, metric)}"
    )
    p = "" if found.p is None else f"{found.p:.3f}"
    return [name, figure(found.baseline, metric), figure(found.value, metric), difference, span, p]


def _sections(
    result: Comparison, versus: Versus, metrics: Mapping[str, Metric]
) -> Iterator[Section]:
    columns = ["baseline", "this run", "difference", "95% interval", "p"]
    yield [
        Text(
            f"{versus.run} against {result.baseline}, on {count(versus.samples, 'sample')}",
            "strong",
        )
    ]
    rows = [
        _row(name, each, metrics.get(name, Metric(name))) for name, each in versus.metrics.items()
    ]
    yield [Grid(["metric", *columns], rows)]
    labels = ("fixed:", "broken:") if task_type(result.task).has_hits else ("better:", "worse:")
    yield [
        Paragraph(Text(label, "faint"), Text(f"{len(ids):,} ({first_few(ids, 4)})" if ids else "0"))
        for label, ids in zip(labels, (versus.fixed, versus.broken), strict=True)
    ]
    headline = metrics[result.headline]
    moved = [
        (f"{field}={name}", part[headline.name])
        for field, parts in versus.slices.items()
        for name, part in parts.items()
        if len(parts) > 1
    ]
    moved.sort(key=lambda each: -abs(each[1].difference or 0))
    if moved:
        yield [
            Grid(
                [headline.name, *columns],
                [_row(name, each, headline) for name, each in moved[:_MOST_MOVED]],
            )
        ]
    if changed := [row for row in versus.classes[:_MOST_MOVED] if row["difference"]]:
        rows = [[row["name"], _signed(row["difference"], headline)] for row in changed]
        yield [Grid(["class", "change in IoU"], rows)]
