"""What the report of `agree` says."""

from refeval.commands.agree import METRICS, Agreement
from refeval.core.messages import count
from refeval.report.document import Document, Grid, Text
from refeval.report.run_report import figure, finding_section, gate_section, span

_OTHER_SCALES = "The scales differ, so exact agreement is left out (--set scale=same)."


def agreement_document(result: Agreement) -> Document:
    metrics, settings = {metric.name: metric for metric in METRICS}, result.settings
    title = f"{result.name}: {settings['score']} against {settings['human']}, {count(result.counts['scored'], 'item')}"
    rows = [
        [name, figure(each.value, metrics[name]), span(each, metrics[name])]
        + (
            [figure(result.constant[name], metrics[name]) if name in result.constant else ""]
            if result.constant
            else []
        )
        for name, each in result.metrics.items()
    ]
    texts = ["id", "query"] if any(each["query"] for each in result.disagreements) else ["id"]
    worst = [
        [*(each[key] or "" for key in texts), f"{each['score']:.3g}", f"{each['human']:.3g}"]
        for each in result.disagreements
    ]
    return [
        [Text(title, "strong")],
        [
            Grid(
                [
                    "metric",
                    "value",
                    "95% interval",
                    *(["a constant answer"] if result.constant else []),
                ],
                rows,
            )
        ],
        [] if result.constant else [Text(_OTHER_SCALES, "faint")],
        [Grid(["largest disagreements", *texts[1:], "score", "human"], worst, len(texts))]
        if worst
        else [],
        finding_section(result.findings),
        gate_section(result.gates),
    ]
