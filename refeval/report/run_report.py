"""What the report of one run says, in which order."""

from collections.abc import Mapping, Sequence
from typing import Any

from refeval.core.messages import Finding, count
from refeval.core.run import Estimate, Gate, Run, Slice
from refeval.report.class_sections import class_section, confusion_section
from refeval.report.document import Block, Document, Grid, Paragraph, Section, Text, Tone
from refeval.tasks.protocol import Metric
from refeval.tasks.registry import task_of_run

_UNDEFINED = "n/a"
_MOST_SLICES = 100


def run_document(run: Run) -> Document:
    metrics = metrics_of(run)
    return [
        [Text(f"{run.name}: {subtitle(run)}", "strong"), *how_it_was_scored(run)],
        *score_sections(run, metrics),
        _spread_section(run),
        _checks_section(run),
        usage_section(run),
        class_section(run),
        confusion_section(run),
        finding_section(run.findings),
        gate_section(run.gates),
        loss_section(run, metrics[run.headline]),
    ]


def metrics_of(run: Run) -> dict[str, Metric]:
    return {metric.name: metric for metric in task_of_run(run).metrics}


def figure(value: float | None, metric: Metric) -> str:
    return (
        _UNDEFINED
        if value is None
        else f"{value * metric.scale:.{3 if metric.highest * metric.scale == 1 else 2}f}"
    )


def span(estimate: Estimate, metric: Metric) -> str:
    return (
        ""
        if estimate.low is None
        else f"{figure(estimate.low, metric)} - {figure(estimate.high, metric):>5}"
    )


def score_sections(run: Run, metrics: Mapping[str, Metric]) -> list[Section]:
    telling = {
        field: parts
        for field, parts in run.slices.items()
        if field not in ("split", "seed") or len(parts) > 1
    }
    return [
        [_metric_grid(run, metrics)],
        *(_slice_section(field, parts, metrics) for field, parts in telling.items()),
    ]


def subtitle(run: Run) -> str:
    statuses = ", ".join(
        f"{number:,} {name}" for name, number in run.counts.items() if number and name != "total"
    )
    return f"{run.task}, {count(run.counts['total'], 'sample')} ({statuses})"


def how_it_was_scored(run: Run) -> Section:
    settings = {key: value for key, value in run.settings.items() if key not in ("field", "seed")}
    # A folder of labels has no columns to speak of.
    fields = {} if "labels" in settings and run.task != "fewshot" else run.settings.get("field", {})
    of_truth = {
        role.removeprefix("truth."): path
        for role, path in fields.items()
        if role.startswith("truth.")
    }
    own = {role: path for role, path in fields.items() if not role.startswith("truth.")}
    details = {
        "columns:": _pairs(own),
        "truth's columns:": _pairs(of_truth),
        "settings:": _pairs(settings, short=False),
        "signature:": run.signature,
    }
    return [
        Paragraph(Text(label, "faint"), Text(text, "faint"))
        for label, text in details.items()
        if text
    ]


def _pairs(mapping: Mapping[str, Any], *, short: bool = True) -> str:
    def pair(key: str, value: Any) -> str:
        if isinstance(value, Mapping):
            return _pairs(value, short=False)
        text = ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
        return key if short and key == text else f"{key}={text}"

    return ", ".join(pair(key, value) for key, value in mapping.items())


def _metric_grid(run: Run, metrics: Mapping[str, Metric]) -> Grid:
    def row(name: str, estimate: Estimate) -> list[Text]:
        metric = metrics[name]
        tone: Tone = "strong" if name == run.headline else "plain"
        return [
            Text(name, tone),
            Text(figure(estimate.value, metric), tone),
            Text(span(estimate, metric)),
        ]

    return Grid(["metric", "value", "95% interval"], [row(*item) for item in run.metrics.items()])


def _slice_section(
    field: str, parts: Mapping[str, Slice], metrics: Mapping[str, Metric]
) -> Section:
    names = list(next(iter(parts.values())).metrics)
    rows = [
        [
            value,
            f"{part.counts['total']:,}",
            *(figure(part.metrics[name].value, metrics[name]) for name in names),
        ]
        for value, part in list(parts.items())[:_MOST_SLICES]
    ]
    blocks: list[Block] = [Grid([field, "n", *names], rows)]
    if len(parts) > len(rows):
        blocks.append(
            Text(f"and {len(parts) - len(rows):,} more, which --format json lists", "faint")
        )
    return blocks


def _spread_section(run: Run) -> Section:
    rows = [
        [name, *(f"{items:,}" for items in counts)]
        for name, counts in run.details.get("spread", {}).items()
    ]
    return [Grid(["items with a score of", *"01234"], rows)] if rows else []


def _checks_section(run: Run) -> Section:
    """Whoever judges a single image wants its reasons."""
    checks = (
        run.outcomes[0].reading["checks"] if run.task == "judge" and len(run.outcomes) == 1 else []
    )
    return [check_line(check) for check in checks]


def check_line(check: Mapping[str, Any]) -> Paragraph:
    tones: dict[str, Tone] = {"pass": "good", "minor": "caution", "fail": "bad"}
    label = Text(
        f"{check['verdict']} ({check['dimension']}):", tones.get(check["verdict"], "faint")
    )
    return Paragraph(label, Text(f"{check['question']} {check.get('evidence', '')}"))


def usage_section(run: Run) -> Section:
    if not (usage := run.details.get("usage")):
        return []
    text = (
        "{requests:,} requests and {reused:,} replies from the journal; {prompt_tokens:,} tokens in and "
        "{completion_tokens:,} out; {median_seconds:.2f} s a reply (median), {slowest_seconds:.2f} s at most; "
        "{retries:,} retries; {cut_off:,} cut off"
    )
    return [Paragraph(Text("usage:", "faint"), Text(text.format(**usage)))]


def finding_section(findings: Sequence[Finding]) -> Section:
    def line(finding: Finding) -> Paragraph:
        label = Text(
            f"{finding.level} {finding.code}:",
            "caution" if finding.level == "warning" else "strong",
        )
        return Paragraph(label, Text(finding.message))

    return [line(finding) for finding in findings]


def gate_section(gates: Sequence[Gate]) -> Section:
    def line(gate: Gate) -> Paragraph:
        value = "undefined" if gate.value is None else f"{gate.value:.6g}"
        label = Text("passed:", "good") if gate.passed else Text("FAILED:", "bad")
        return Paragraph(label, Text(f"{gate.require} (it is {value})"))

    return [line(gate) for gate in gates]


def loss_section(run: Run, headline: Metric) -> Section:
    rows = [
        [loss.cause.replace("-", " "), f"{loss.count:,}", figure(loss.lost, headline)]
        for loss in run.causes
    ]
    return [Grid(["cause", "samples", f"{headline.name} points lost"], rows)] if rows else []
