"""Fill the HTML templates."""

from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import jinja2

from refeval.core.document import Block, Document, Grid, Section, as_line, printable_lines
from refeval.core.messages import count
from refeval.core.run import Run
from refeval.core.version import __version__
from refeval.reports import sections
from refeval.reports.html.gallery import make_gallery
from refeval.reports.html.trend import plotted
from refeval.reports.selection import Selection
from refeval.tasks.panels import Chart
from refeval.tasks.registry import task_of_run

_FOLDER = Path(__file__).parent
# For the gallery's own markup and remarks.
_SPARE_BYTES = 20_000
_BYTES_PER_MB = 1_000_000


def plain_page(title: str, document: Document, charts: Sequence[Chart] = ()) -> str:
    """Write any document as a page. The charts follow its first section."""
    return _render(title=title, sections=document, charts=charts)


def run_page(run: Run, document: Document, selection: Selection, page_mb: float) -> str:
    """Write a run's page: its headline, findings, tables and charts, and a gallery."""
    metric = sections.metrics_of(run)[run.headline]
    estimate = run.metrics[run.headline]
    findings = sections.finding_section(run.findings)
    links = {}
    for paragraph, finding in zip(findings, run.findings, strict=True):
        if len(finding.about):
            links[paragraph] = {"finding": finding.code}
    return _with_gallery(
        selection,
        page_mb,
        title=run.name,
        subtitle=sections.subtitle(run),
        headline={
            "name": metric.name,
            "value": sections.figure(estimate.value, metric),
            "interval": sections.interval_of(estimate, metric),
        },
        alerts=[findings, sections.gate_section(run.gates)],
        links=links,
        sections=document,
        in_columns=True,
        charts=task_of_run(run).charts(run),
        about=sections.how_it_was_scored(run),
    )


def comparison_page(
    title: str,
    alerts: Document,
    document: Document,
    links: Mapping[Block, Mapping[str, str]],
    selection: Selection,
    page_mb: float,
) -> str:
    """Write a comparison's page, with a gallery of the samples that have changed."""
    return _with_gallery(
        selection, page_mb, title=title, alerts=alerts, sections=document, links=links
    )


def _with_gallery(
    selection: Selection, page_mb: float, links: Mapping[Block, Mapping[str, str]], **values: Any
) -> str:
    """Write a page and its gallery. `links` give paragraphs the filter of their samples."""
    values["links"] = {}
    for paragraph, chosen in links.items():
        [(key, choice)] = chosen.items()
        samples = len(selection.choices(key).get(choice, ()))
        if samples:
            values["links"][paragraph] = (urlencode(chosen), f"Show {count(samples, 'sample')}")

    summary = _render(**values)
    if not selection.names:
        return summary
    script = (_FOLDER / "gallery.js").read_text(encoding="utf-8")
    room = int(page_mb * _BYTES_PER_MB) - len(summary) - len(script) - _SPARE_BYTES
    gallery = make_gallery(selection, room, page_mb)
    return _render(selection=selection, gallery=gallery, script=script, **values)


def _render(**values: Any) -> str:
    values = {"links": {}, "version": __version__, **values}
    page = printable_lines(_environment().get_template("page.html.jinja").render(values))
    # In ASCII, so that it survives any terminal's encoding on its way to a file.
    return page.encode("ascii", "xmlcharrefreplace").decode() + "\n"


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_FOLDER),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    # The templates tell blocks and charts apart by their types: `chart is a "Bars"`.
    environment.tests["a"] = lambda value, name: type(value).__name__ == name
    environment.filters |= {"as_line": as_line, "plotted": plotted, "width": _width}
    return environment


def _width(section: Section) -> str:
    """Name the class of a panel that is wide enough for a section's table."""
    columns = max((len(block.header) for block in section if isinstance(block, Grid)), default=0)
    if columns > 7:
        return "wide"
    return "double" if columns > 3 else ""
