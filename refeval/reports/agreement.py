"""The report of `agree`."""

from functools import partial

from refeval.core.document import Document, Grid, Line, Section
from refeval.core.messages import count
from refeval.reports.sections import figure, finding_section, gate_section, interval_of
from refeval.reports.view import View
from refeval.scoring.agreement import METRICS, Agreement


def agreement_view(agreement: Agreement) -> View:
    """Make the view of a judge's agreement with people."""
    return View(
        agreement.summary,
        partial(_document, agreement),
        title=agreement.name,
        gates=agreement.gates,
        findings=agreement.findings,
    )


def _document(agreement: Agreement) -> Document:
    columns = f"{agreement.settings['score']} against {agreement.settings['human']}"
    title = f"{agreement.name}: {columns}, {count(agreement.counts['scored'], 'item')}"
    remarks = []
    if agreement.counts.get("pairs"):
        pairs = count(agreement.counts["pairs"], "pair")
        remark = (
            f"pairwise is over the {pairs} with one {agreement.settings['within']} that people "
            "rank, and its interval resamples those groups. A tie counts half, so chance is 50."
        )
        remarks.append(Line(remark, "faint"))
    if not agreement.constant:
        remark = "The scales differ, so exact agreement is left out (--set scale=same)."
        remarks.append(Line(remark, "faint"))
    return [
        [Line(title, "strong")],
        [_metric_table(agreement)],
        remarks,
        _disagreement_section(agreement),
        finding_section(agreement.findings),
        gate_section(agreement.gates),
    ]


def _metric_table(agreement: Agreement) -> Grid:
    metrics = {metric.name: metric for metric in METRICS}
    constant = agreement.constant
    header = ["metric", "value", "95% interval"]
    if constant:
        header.append("a constant answer")

    rows = []
    for name, estimate in agreement.metrics.items():
        metric = metrics[name]
        row = [name, figure(estimate.value, metric), interval_of(estimate, metric)]
        if constant:
            row.append(figure(constant[name], metric) if name in constant else "")
        rows.append(row)
    return Grid(header, rows)


def _disagreement_section(agreement: Agreement) -> Section:
    if not agreement.disagreements:
        return []
    has_queries = any(item["query"] for item in agreement.disagreements)
    text_columns = ["largest disagreements"]
    if has_queries:
        text_columns.append("query")

    rows = []
    for item in agreement.disagreements:
        texts = [item["id"]]
        if has_queries:
            texts.append(item["query"] or "")
        rows.append([*texts, f"{item['score']:.3g}", f"{item['human']:.3g}"])
    return [Grid([*text_columns, "score", "human"], rows, len(text_columns))]
