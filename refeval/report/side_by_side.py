"""Several runs in one table, as papers print them."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any

from refeval.core.errors import RefevalError
from refeval.core.messages import Finding, warning
from refeval.core.run import Estimate, Run
from refeval.report.document import Cell, Document, Grid, Text
from refeval.report.run_report import figure, finding_section, gate_section, metrics_of
from refeval.report.run_views import records
from refeval.report.view import View
from refeval.scoring.gates import no_warnings
from refeval.scoring.opening import named_warnings
from refeval.tasks.protocol import Metric

_NO_VALUE = Estimate(None)


def side_by_side(runs: Sequence[Run], *, strict: bool) -> View:
    if len(tasks := {run.task for run in runs}) > 1:
        cause = f"these runs are of different tasks: {', '.join(sorted(tasks))}"
        raise RefevalError(cause, remedy="Report each task by itself.")
    findings = named_warnings(runs)
    gates = [
        replace(gate, require=f"{run.name}: {gate.require}") for run in runs for gate in run.gates
    ]
    if len({run.signature for run in runs}) > 1:
        findings.insert(0, _signatures_differ(runs))
        gates += [no_warnings(findings)] * strict

    def summary() -> dict[str, Any]:
        return {
            "format": 1,
            "runs": [run.summary() for run in runs],
            "findings": list(map(asdict, findings)),
            "gates": list(map(asdict, gates)),
        }

    def document() -> Document:
        return [
            *([grid] for grid in _paper_tables(runs)),
            finding_section(findings),
            gate_section(gates),
        ]

    title, complete = " and ".join(run.name for run in runs), all(run.complete for run in runs)
    return View(
        summary, document, title, gates, lambda: records(runs), complete=complete, findings=findings
    )


def _signatures_differ(runs: Sequence[Run]) -> Finding:
    parts = [run.signature.split("|") for run in runs]
    shared = set(parts[0]).intersection(*parts)
    own = (", ".join(part for part in each if part not in shared) or "none" for each in parts)
    listed = "; ".join(f"{run.name} has {each}" for run, each in zip(runs, own, strict=True))
    return warning("signatures-differ", f"These numbers are not comparable: {listed}.")


def _paper_tables(runs: Sequence[Run]) -> list[Grid]:
    """Models down. Across: the headline in each split, and then each metric overall."""
    metrics = {name: metric for run in runs for name, metric in metrics_of(run).items()}
    headline = metrics[runs[0].headline]
    grids = []
    for field in dict.fromkeys(field for run in runs for field in run.slices):
        names = list(dict.fromkeys(name for run in runs for name in run.slices.get(field, {})))
        columns = [
            _best_in_bold([_in_slice(run, field, name, headline) for run in runs], headline)
            for name in names
        ]
        grids.append(_grid(runs, [headline.name, *names], columns))
    names = list(dict.fromkeys(name for run in runs for name in run.metrics))
    columns = [
        _best_in_bold([run.metrics.get(name, _NO_VALUE) for run in runs], metrics[name])
        for name in names
    ]
    return [*grids, _grid(runs, ["run", *names], columns)]


def _in_slice(run: Run, field: str, name: str, metric: Metric) -> Estimate:
    part = run.slices.get(field, {}).get(name)
    return part.metrics.get(metric.name, _NO_VALUE) if part else _NO_VALUE


def _grid(runs: Sequence[Run], header: list[str], columns: list[list[Cell]]) -> Grid:
    return Grid(header, [[run.name, *cells] for run, *cells in zip(runs, *columns, strict=True)])


def _best_in_bold(estimates: Sequence[Estimate], metric: Metric) -> list[Cell]:
    best = max((each.value for each in estimates if each.value is not None), default=None)
    texts = [figure(each.value, metric) for each in estimates]
    return [
        Text(text, "strong" if best is not None and text == figure(best, metric) else "plain")
        for text in texts
    ]
