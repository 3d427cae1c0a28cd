"""Fill the template."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jinja2

from refeval.core.run import Run
from refeval.core.version import __version__
from refeval.report import run_report
from refeval.report.document import Document, Grid, Paragraph, as_text
from refeval.report.html.charts import charts
from refeval.report.html.gallery import cards
from refeval.report.plain import printable

_CONTROLS = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]")


def _render(**values: Any) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.tests |= {
        "grid": lambda block: isinstance(block, Grid),
        "paragraph": lambda block: isinstance(block, Paragraph),
    }
    environment.filters["as_text"] = as_text
    page = environment.get_template("page.html.jinja").render(version=__version__, **values)
    page = _CONTROLS.sub(lambda match: printable(match[0]), page)
    # In ASCII, so that it survives any terminal's encoding on its way to a file.
    return page.encode("ascii", "xmlcharrefreplace").decode() + "\n"


def plain_page(title: str, document: Document) -> str:
    return _render(title=title, sections=document)


def run_page(run: Run, image_folders: Sequence[Path]) -> str:
    metrics = run_report.metrics_of(run)
    metric, estimate = metrics[run.headline], run.metrics[run.headline]
    return _render(
        title=run.name,
        subtitle=run_report.subtitle(run),
        headline={
            "name": metric.name,
            "value": run_report.figure(estimate.value, metric),
            "span": run_report.span(estimate, metric),
        },
        alerts=[run_report.finding_section(run.findings), run_report.gate_section(run.gates)],
        sections=[
            *run_report.score_sections(run, metrics),
            run_report.loss_section(run, metric),
            run_report.usage_section(run),
        ],
        charts=charts(run),
        cards=cards(run, image_folders),
        total=len(run.outcomes),
        task=run.task,
        about=run_report.how_it_was_scored(run),
    )
