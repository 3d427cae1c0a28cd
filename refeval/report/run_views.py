"""One run, in any format."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from refeval.core.json_output import encode_lines
from refeval.core.run import Run
from refeval.core.samples import Outcome
from refeval.formats.values import loads
from refeval.report.document import Document
from refeval.report.run_report import run_document
from refeval.report.samples import sample_section
from refeval.report.view import View


def run_view(
    run: Run,
    image_folders: Sequence[Path],
    samples: Sequence[Outcome] = (),
    *,
    in_full: bool = False,
) -> View:
    """With `in_full`, each step of the samples takes the place of the run's own report."""

    def summary() -> dict[str, Any]:
        return run.summary() | (
            {"samples": list(map(loads, encode_lines(samples).splitlines()))} if samples else {}
        )

    def document() -> Document:
        return [
            *([] if in_full else run_document(run)),
            *(sample_section(each, in_full=in_full) for each in samples),
        ]

    def page() -> str:
        from refeval.report.html.page import run_page

        return run_page(run, image_folders)

    html = None if in_full else page
    return View(
        summary,
        document,
        run.name,
        run.gates,
        lambda: records([run]),
        html,
        run.complete,
        run.findings,
    )


def records(runs: Sequence[Run]) -> list[list[Any]]:
    rows: list[list[Any]] = [["run", "field", "slice", "samples", "metric", "value", "low", "high"]]
    for run in runs:
        parts = [("", "all", run.counts, run.metrics)]
        for field, named in run.slices.items():
            parts += [(field, name, part.counts, part.metrics) for name, part in named.items()]
        for field, name, counts, metrics in parts:
            place = [run.name, field, name, counts["total"]]
            rows += [
                [*place, metric, each.value, each.low, each.high]
                for metric, each in metrics.items()
            ]
    return rows
