"""The report of `compare`."""

from collections.abc import Mapping, Sequence
from dataclasses import astuple, fields
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from refeval.core.document import (
    Block,
    Cell,
    Document,
    Grid,
    Line,
    Paragraph,
    Section,
    Tone,
    labelled,
)
from refeval.core.messages import count, first_few
from refeval.core.run import AVERAGE, Gate, Run
from refeval.reports.markup import html_fragment
from refeval.reports.samples import as_records, rows_with_id, sample_sections
from refeval.reports.sections import figure, finding_section, gate_section, more_in_json, no_average
from refeval.reports.selection import Selection, change_in_words, change_key, select_changed
from refeval.reports.view import PAGE_MB, View
from refeval.scoring.compare import SIGNIFICANT, Comparison, Difference, Versus, named_warnings
from refeval.scoring.pairing import Pairing
from refeval.stats.resampling import RESAMPLES
from refeval.tasks.protocol import Metric
from refeval.tasks.registry import task_of_run

if TYPE_CHECKING:
    from refeval.reports.export import Export

_COLUMNS = ["baseline", "this run", "difference", "95% interval", "p"]
# Of the classes, and of the slices other than splits, so many are shown: those that moved most.
_MOST_MOVED = 6
# The actual difference counts among the permuted ones, so no p is lower.
_LEAST_P = 1 / (RESAMPLES + 1)


class Compared(NamedTuple):
    """A comparison with its runs, the baseline first, and the pairing of each of the others."""

    comparison: Comparison
    runs: Sequence[Run]
    pairings: Sequence[Pairing]


class ShownComparison(Comparison):
    """A comparison that keeps its runs, so that a notebook and `report` can show it."""

    _compared: Compared

    @classmethod
    def of(cls, compared: Compared) -> "ShownComparison":
        shown = cls(**vars(compared.comparison))
        shown._compared = compared
        return shown

    def summary(self) -> dict[str, Any]:
        """Give the comparison as `--format json` prints it."""
        own = {field.name: getattr(self, field.name) for field in fields(self)}
        return Comparison(**own).summary()

    def _repr_html_(self) -> str:
        return html_fragment(comparison_view(self._compared, None, (), None, PAGE_MB).document())


def view_of_shown(
    shown: ShownComparison,
    name: str | None,
    only: Sequence[str],
    export: "Export | None",
    page_mb: float,
) -> View:
    """Make the view of a comparison that Python's `compare` returned."""
    return comparison_view(shown._compared, name, only, export, page_mb)


def comparison_view(
    compared: Compared,
    name: str | None,
    only: Sequence[str],
    export: "Export | None",
    page_mb: float,
) -> View:
    """Make the view of a comparison or, given a `name`, of each step of that sample in each run."""
    comparison = compared.comparison
    alerts = [finding_section(comparison.findings), gate_section(comparison.gates)]
    title = f"{' and '.join(run.name for run in compared.runs[1:])} against {comparison.baseline}"
    named = [(run, rows_with_id(run, name)) for run in compared.runs] if name else []

    def selection() -> Selection:
        sliced_by = dict.fromkeys(
            field for versus in comparison.comparisons for field in versus.slices
        )
        rows = named[0][1] if named else None
        return select_changed(compared.runs, compared.pairings, list(sliced_by), only, rows)

    def summary() -> dict[str, Any]:
        if not named:
            return comparison.summary()
        samples = [
            {"run": run.name, **each} for run, rows in named for each in as_records(run, rows)
        ]
        return comparison.summary() | {"samples": samples}

    def document() -> Document:
        if not named:
            return [section for parts in _sections(compared) for section in parts]
        steps = [
            sample_sections(run, rows, in_full=True, prefix=f"{run.name}, ") for run, rows in named
        ]
        return [section for sections in steps for section in sections]

    def page() -> str:
        from refeval.reports.html.page import comparison_page

        shown = document()
        if not named:
            # Each run's heading, differences and counts share a panel.
            shown = []
            for heading, metrics, average, changed, *others in _sections(compared):
                shown += [[*heading, *metrics, *average, *changed], *others]
        return comparison_page(title, alerts, shown, _links(compared), selection(), page_mb)

    def exported() -> str:
        from refeval.reports.export import export_changed

        assert export
        return export_changed(selection(), export)

    return View(
        summary,
        lambda: [*document(), *alerts],
        title=f"compared with {comparison.baseline}",
        gates=comparison.gates,
        records=partial(_records, comparison),
        page=page,
        complete=comparison.complete,
        findings=comparison.findings,
        export=exported if export else None,
    )


def _records(comparison: Comparison) -> list[list[Any]]:
    """List each difference under a header. One in a slice is named as a gate names it."""
    rows: list[list[Any]] = [
        ["run", "metric", "difference", "low", "high", "p", "baseline", "value"]
    ]
    for versus in comparison.comparisons:
        parts = [("", versus.metrics)]
        if _has_several_splits(versus):
            parts.append((f"{AVERAGE}:", versus.average))
        for field, slices in versus.slices.items():
            if len(slices) > 1:
                parts += [(f"{field}={name}:", part) for name, part in slices.items()]
        for prefix, differences in parts:
            for name, difference in differences.items():
                rows.append([versus.run, prefix + name, *astuple(difference)])
    return rows


def _sections(compared: Compared) -> list[list[Section]]:
    """Give the sections of each run after the baseline."""
    comparison = compared.comparison
    task = task_of_run(compared.runs[0])
    known = {metric.name: metric for metric in task.metrics}
    headline = known[comparison.headline]
    tests = len(comparison.comparisons)

    sections = []
    for versus in comparison.comparisons:
        metrics = {}
        for name in versus.metrics:
            if task.shows_metric(name, comparison.headline):
                metrics[name] = known[name]
        title = f"{versus.run} against {comparison.baseline}, on {count(versus.samples, 'sample')}"
        own: list[Section] = [
            [Line(title, "strong")],
            [_metric_table("metric", versus.metrics, metrics, tests)],
            _average_section(versus, metrics, comparison.gates, tests),
            list(_changed(compared, versus).values()),
            _slice_section(versus, headline),
            _class_section(versus, headline),
        ]
        sections.append(own)
    return sections


def _changed(compared: Compared, versus: Versus) -> dict[str, Paragraph]:
    up, down = change_in_words(task_of_run(compared.runs[0]))
    return {up: _ids(f"{up}:", versus.fixed), down: _ids(f"{down}:", versus.broken)}


def _links(compared: Compared) -> dict[Block, Mapping[str, str]]:
    """Give each line of fixed or broken samples, and each warning, the filter that shows them."""
    links: dict[Block, Mapping[str, str]] = {}
    for number, versus in enumerate(compared.comparison.comparisons):
        for change, paragraph in _changed(compared, versus).items():
            links[paragraph] = {change_key(number): change}
    for run in compared.runs:
        warnings = named_warnings([run])
        for block, finding in zip(finding_section(warnings), warnings, strict=True):
            links[block] = {"finding": f"{run.name}: {finding.code}"}
    return links


def _has_several_splits(versus: Versus) -> bool:
    return bool(versus.average) and len(versus.slices["split"]) > 1


def _average_section(
    versus: Versus, metrics: Mapping[str, Metric], gates: Sequence[Gate], tests: int
) -> Section:
    """Give the differences of the averages over splits, or say why there are none."""
    is_shown = _has_several_splits(versus)
    if versus.average_undefined and (is_shown or any(gate.value is None for gate in gates)):
        return [no_average(versus.average_undefined)]
    if is_shown:
        return [_metric_table(AVERAGE, versus.average, metrics, tests)]
    return []


def _metric_table(
    corner: str, differences: Mapping[str, Difference], metrics: Mapping[str, Metric], tests: int
) -> Grid:
    rows = [_row(name, differences[name], metric, tests) for name, metric in metrics.items()]
    return Grid([corner, *_COLUMNS], rows)


def _ids(label: str, ids: list[str]) -> Paragraph:
    if not ids:
        return labelled(label, "0")
    return labelled(label, f"{len(ids):,} ({first_few(ids, 4)})")


def _slice_section(versus: Versus, headline: Metric) -> Section:
    """List every split, and of the other slices those that moved most."""
    splits: dict[str, Difference] = {}
    others: dict[str, Difference] = {}
    for field, slices in versus.slices.items():
        listed = splits if field == "split" else others
        if len(slices) > 1:
            listed |= {f"{field}={name}": part[headline.name] for name, part in slices.items()}
    moved_most = sorted(others, key=lambda name: -abs(others[name].difference or 0))[:_MOST_MOVED]
    shown = splits | {name: others[name] for name in moved_most}
    if not shown:
        return []
    rows = [_row(name, difference, headline) for name, difference in shown.items()]
    return [Grid([headline.name, *_COLUMNS], rows), *more_in_json(len(others) - len(moved_most))]


def _class_section(versus: Versus, headline: Metric) -> Section:
    rows = []
    for change in versus.classes[:_MOST_MOVED]:
        if change["difference"]:
            rows.append([change["name"], _signed(change["difference"], headline)])
    if not rows:
        return []
    return [Grid(["class", "change in IoU"], rows)]


def _row(name: str, change: Difference, metric: Metric, tests: int = 1) -> list[Cell]:
    """Write one difference. Its p was corrected for so many `tests`."""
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
        _p_value(change.p, least=tests * _LEAST_P),
    ]


def _p_value(p: float | None, least: float) -> str:
    if p is None:
        return ""
    if round(p - least, 9) <= 0:
        return f"≤ {least:.3f}"
    return f"{p:.3f}"


def _signed(value: float | None, metric: Metric) -> str:
    if value is None:
        return "n/a"
    return f"{value * metric.scale:+.2f}"
