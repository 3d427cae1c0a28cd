"""Fill the HTML templates."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jinja2

from refeval.core.document import Document, as_line, printable
from refeval.core.run import Run
from refeval.core.version import __version__
from refeval.reports import sections
from refeval.reports.html.gallery import make_gallery
from refeval.tasks.registry import task_of_run

# All control characters but tabs and line ends.
_CONTROLS = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]")


def plain_page(title: str, document: Document) -> str:
    """Write any document as a page."""
    return _render(title=title, sections=document)


def run_page(run: Run, image_folders: Sequence[Path]) -> str:
    """Write a run's page: its headline, tables and charts, and a gallery of its samples."""
    metrics = sections.metrics_of(run)
    metric = metrics[run.headline]
    estimate = run.metrics[run.headline]
    return _render(
        title=run.name,
        subtitle=sections.subtitle(run),
        headline={
            "name": metric.name,
            "value": sections.figure(estimate.value, metric),
            "interval": sections.interval_of(estimate, metric),
        },
        alerts=[sections.finding_section(run.findings), sections.gate_section(run.gates)],
        sections=[
            *sections.score_sections(run, metrics),
            sections.loss_section(run, metric),
            sections.usage_section(run),
        ],
        charts=task_of_run(run).charts(run),
        gallery=make_gallery(run, image_folders),
        about=sections.how_it_was_scored(run),
    )


def _render(**values: Any) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    # The templates tell blocks, charts and panels apart by their types: `chart is a "Bars"`.
    environment.tests["a"] = lambda value, name: type(value).__name__ == name
    environment.filters["as_line"] = as_line
    page = environment.get_template("page.html.jinja").render(version=__version__, **values)
    page = _CONTROLS.sub(lambda match: printable(match[0]), page)
    # In ASCII, so that it survives any terminal's encoding on its way to a file.
    return page.encode("ascii", "xmlcharrefreplace").decode() + "\n"
