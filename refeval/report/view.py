"""A result as every format needs it, and the choice among the formats."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from refeval.core.json_output import dumps
from refeval.core.messages import Finding
from refeval.core.run import Gate
from refeval.report.document import Document, Grid, as_text
from refeval.report.terminal import Terminal


@dataclass(frozen=True)
class View:
    """Each part is made only if the format asks for it."""

    summary: Callable[[], dict[str, Any]]
    document: Callable[[], Document]
    title: str = "refeval"
    gates: Sequence[Gate] = ()
    records: Callable[[], Sequence[Sequence[Any]]] | None = None
    """A header and rows of unrounded values. Without them, CSV is the document's first table."""
    page: Callable[[], str] | None = None
    """Without one, HTML is the document."""
    complete: bool = True
    findings: Sequence[Finding] = ()
    """For the formats that have no place for them."""


def render(view: View, output_format: str, terminal: Terminal) -> str:
    if output_format == "json":
        return dumps(view.summary())
    if output_format == "table":
        return terminal.render(view.document())
    if output_format == "html":
        from refeval.report.html.page import plain_page

        return view.page() if view.page else plain_page(view.title, view.document())
    from refeval.report import markup

    if output_format == "junit":
        # A CI's test tab would otherwise be green for half a run.
        incomplete = [] if view.complete else [Gate("every sample has an answer", None, False)]
        return markup.junit(view.title, [*view.gates, *incomplete])
    if output_format == "csv":
        return markup.comma_separated(
            view.records() if view.records else _first_table(view.document())
        )
    return (markup.markdown if output_format == "markdown" else markup.latex)(view.document())


def _first_table(document: Document) -> list[list[str]]:
    grid = next(
        (block for section in document for block in section if isinstance(block, Grid)),
        Grid([], []),
    )
    return [[as_text(cell).text for cell in row] for row in [grid.header, *grid.rows]]
