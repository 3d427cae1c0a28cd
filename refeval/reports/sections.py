"""The sections that reports are made of, whatever their format."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from refeval.core.document import Block, Cell, Grid, Line, Paragraph, Section, Tone, labelled
from refeval.core.messages import Finding, count
from refeval.core.run import AVERAGE, Estimate, Gate, Loss, Run
from refeval.scoring.settings import TRUTH_SIDE
from refeval.tasks.protocol import Metric
from refeval.tasks.registry import task_of_run

_MOST_SLICES = 100
_USAGE = (
    "{requests:,} requests and {reused:,} replies from the journal; "
    "{prompt_tokens:,} tokens in and {completion_tokens:,} out; "
    "{median_seconds:.2f} s a reply (median), {slowest_seconds:.2f} s at most; "
    "{retries:,} retries; {cut_off:,} cut off"
)


def metrics_of(run: Run) -> dict[str, Metric]:
    """Give by name the metrics that a run's tables show."""
    task = task_of_run(run)
    metrics = {metric.name: metric for metric in task.metrics}
    return {name: metrics[name] for name in run.metrics if task.shows_metric(name, run.headline)}


def figure(value: float | None, metric: Metric) -> str:
    """Write a metric's value as tables show it: `85.31`, or `0.853` if it is not scaled."""
    if value is None:
        return "n/a"
    return f"{value * metric.scale:.{usual_decimals(metric)}f}"


def usual_decimals(metric: Metric) -> int:
    """Give the number of decimals with which tables show a metric."""
    return 3 if metric.highest * metric.scale == 1 else 2


def interval_of(estimate: Estimate, metric: Metric) -> str:
    """Write an estimate's interval, or nothing if it has none."""
    if estimate.low is None:
        return ""
    return f"{figure(estimate.low, metric)} - {figure(estimate.high, metric):>5}"


def subtitle(run: Run) -> str:
    """Say what a run holds: `box, 300 samples (290 scored, 10 unparsed)`."""
    statuses = []
    for status, samples in run.counts.items():
        if samples and status != "total":
            statuses.append(f"{samples:,} {status}")
    return f"{run.task}, {count(run.counts['total'], 'sample')} ({', '.join(statuses)})"


def how_it_was_scored(run: Run) -> Section:
    """List the columns that were read, the settings that applied, and the signature."""
    settings = {key: value for key, value in run.settings.items() if key not in ("field", "seed")}
    fields = run.settings.get("field", {})
    if "labels" in settings and f"{TRUTH_SIDE}truth" in fields:
        fields = {}  # A folder of labels has no columns to speak of.

    columns = []
    truth_columns = []
    for role, path in fields.items():
        if role.startswith(TRUTH_SIDE):
            truth_columns.append(_column(role.removeprefix(TRUTH_SIDE), path))
        else:
            columns.append(_column(role, path))
    lines = {
        "columns:": ", ".join(columns),
        "truth's columns:": ", ".join(truth_columns),
        "settings:": _assignments(settings),
        "signature:": run.signature,
    }
    section = []
    for label, text in lines.items():
        if text:
            section.append(Paragraph(Line(label, "faint"), Line(text, "faint")))
    return section


def _column(role: str, path: str) -> str:
    if role == path:
        return role
    return f"{role}={path}"


def _assignments(settings: Mapping[str, Any]) -> str:
    parts = []
    for key, value in settings.items():
        if isinstance(value, Mapping) and key.endswith("_map"):
            parts.append(f"{key}={','.join(f'{old}:{new}' for old, new in value.items())}")
        elif isinstance(value, Mapping):
            parts.append(_assignments(value))
        elif key == "where":  # A condition may hold commas itself.
            parts += [f"where {condition}" for condition in value]
        elif isinstance(value, list | tuple):
            parts.append(f"{key}={','.join(map(str, value))}")
        else:
            parts.append(f"{key}={value}")
    return ", ".join(parts)


def score_sections(run: Run, metrics: Mapping[str, Metric]) -> list[Section]:
    """Give the table of the metrics, and a table for each column that the run is sliced by."""
    sections = [_metric_section(run, metrics)]
    for field, slices in run.slices.items():
        # Nobody asked for these two, and a single slice would only repeat the table above.
        if len(slices) > 1 or field not in ("split", "seed"):
            sections.append(_slice_section(run, field, metrics))
    return sections


def shows_average(run: Run) -> bool:
    """Tell whether tables give a run's average. That of one split would only repeat its metrics."""
    return bool(run.average) and len(run.slices["split"]) > 1


def average_label(splits: Collection[str]) -> str:
    """Name the average's row or column, so that it is not taken for a split of the same name."""
    if AVERAGE in splits:
        return f"{AVERAGE} of splits"
    return AVERAGE


def no_average(reason: str) -> Paragraph:
    """Say why the average is undefined."""
    return labelled(f"{AVERAGE} is undefined:", reason)


def _metric_section(run: Run, metrics: Mapping[str, Metric]) -> Section:
    """Give the metrics over all samples and, beside them, their average over the splits."""
    header = ["metric", "value", "95% interval"]
    columns = [run.metrics]
    if shows_average(run) and not run.average_undefined:
        header = ["metric", "pooled", "95% interval", AVERAGE, "95% interval"]
        columns.append(run.average)

    rows = []
    for name in metrics:
        tone: Tone = "strong" if name == run.headline else "plain"
        row: list[Cell] = [Line(name, tone)]
        for estimates in columns:
            row.append(Line(figure(estimates[name].value, metrics[name]), tone))
            row.append(interval_of(estimates[name], metrics[name]))
        rows.append(row)
    blocks: list[Block] = [Grid(header, rows)]

    # A run of one split has no table to say it under, and says it only if more was asked for.
    has_failed = any(gate.value is None for gate in run.gates)
    is_asked = has_failed or "split" in run.settings
    if run.average_undefined and is_asked and not shows_average(run):
        blocks.append(no_average(run.average_undefined))
    return blocks


def _slice_section(run: Run, field: str, metrics: Mapping[str, Metric]) -> Section:
    slices = run.slices[field]
    metric_names = [name for name in next(iter(slices.values())).metrics if name in metrics]
    rows = []
    for name, part in list(slices.items())[:_MOST_SLICES]:
        values = [figure(part.metrics[metric].value, metrics[metric]) for metric in metric_names]
        rows.append([name, f"{part.counts['total']:,}", *values])
    below = more_in_json(len(slices) - len(rows))

    if field == "split" and shows_average(run):
        values = [figure(run.average[metric].value, metrics[metric]) for metric in metric_names]
        rows.append([average_label(slices), "", *values])
        if run.average_undefined:
            below.append(no_average(run.average_undefined))
    return [Grid([field, "n", *metric_names], rows), *below]


def more_in_json(left_out: int) -> list[Block]:
    """Say that a list was cut short, if it was."""
    if not left_out:
        return []
    return [Line(f"and {left_out:,} more, which --format json lists", "faint")]


def usage_section(run: Run) -> Section:
    """Say what a run against an endpoint has cost."""
    if not run.details.get("usage"):
        return []
    return [labelled("usage:", _USAGE.format(**run.details["usage"]))]


def finding_section(findings: Sequence[Finding]) -> Section:
    """Give a paragraph for each finding."""
    section = []
    for finding in findings:
        tone: Tone = "caution" if finding.level == "warning" else "strong"
        label = Line(f"{finding.level} {finding.code}:", tone)
        section.append(Paragraph(label, Line(finding.message)))
    return section


def gate_section(gates: Sequence[Gate]) -> Section:
    """Give a line for each gate, with the value that it was held against."""
    section = []
    for gate in gates:
        value = "undefined" if gate.value is None else f"{gate.value:.6g}"
        if isinstance(gate.value, int):
            value = f"{gate.value:,}"
        label = Line("passed:", "good") if gate.passed else Line("FAILED:", "bad")
        account = f"{gate.require} (it is {value})"
        if "signature=" in gate.require.replace(" ", "") and gate.value is not None:
            account = f"{gate.require} (it lacks {gate.value:g} of these parts)"
        section.append(Paragraph(label, Line(account)))
    return section


def loss_section(run: Run) -> Section:
    """Give the table of causes, with the points that each has cost."""
    if not run.causes:
        return []
    headline = metrics_of(run)[run.headline]
    rows: list[list[Cell]] = []
    finer = [Loss(**loss) for loss in run.details.get("finer_causes", ())]
    for loss in finer or run.causes:
        rows.append([loss.cause.replace("-", " "), f"{loss.count:,}", figure(loss.lost, headline)])
    return [Grid(["cause", "samples", f"{headline.name} points lost"], rows)]
