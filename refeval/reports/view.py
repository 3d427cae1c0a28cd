"""A result as every format needs it, and the choice among the formats."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from refeval.core.document import Document, Grid, Paragraph, Section, as_line
from refeval.core.messages import Finding
from refeval.core.run import Gate, dumps

# A page of this size still opens at once, and passes as a mail's attachment.
PAGE_MB = 10.0
_NOTES_NEVER_DROPPED = ("unused-setting", "settings-differ", "published-left-out")


class View(NamedTuple):
    """One result for all formats. Each part is a function, and is made only if it is needed."""

    summary: Callable[[], dict[str, Any]]
    """For JSON."""
    document: Callable[[], Document]
    """For the terminal, Markdown and LaTeX."""
    title: str = "refeval"
    gates: Sequence[Gate] = ()
    """For JUnit."""
    records: Callable[[], Sequence[Sequence[Any]]] | None = None
    """For CSV: a header and rows of unrounded values. Without them, the document's first table."""
    page: Callable[[], str] | None = None
    """For HTML. Without it, the document."""
    complete: bool = True
    findings: Sequence[Finding] = ()
    """To print beside the formats that have no place for them."""
    paper: Document | None = None
    """For Markdown and LaTeX, in place of the document: tables and nothing else."""
    beside_paper: Section = ()
    """What the document says besides those and its findings."""
    export: Callable[[], str] | None = None
    """Samples, in place of any format."""

    def asides(self, output_format: str) -> list[str]:
        """List what must be said beside a format that has no place for it."""
        is_paper = self.paper and output_format in ("markdown", "latex")
        if not (self.export or is_paper or output_format in ("csv", "junit")):
            return []
        lines = []
        for finding in self.findings:
            if finding.level == "warning" or finding.code in _NOTES_NEVER_DROPPED:
                lines.append(f"{finding.level} {finding.code}: {finding.message}")
        for block in self.beside_paper if is_paper else ():
            if isinstance(block, Paragraph):
                lines.append(f"{block.label.text} {block.body.text}")
        return lines


def render(view: View, output_format: str, *, width: int = 80, colour: bool = False) -> str:
    """Write a view in one format. `width` and `colour` are the terminal's."""
    # Each format is imported only when it is used, since their libraries are slow to load.
    if view.export:
        return view.export()
    if output_format == "json":
        return dumps(view.summary())
    if output_format == "table":
        from refeval.reports.terminal import for_terminal

        return for_terminal(view.document(), width, colour=colour)
    if output_format == "html":
        from refeval.reports.html.page import plain_page

        if view.page:
            return view.page()
        return plain_page(view.title, view.document())

    from refeval.reports import markup

    if output_format == "markdown":
        return markup.markdown(view.paper or view.document())
    if output_format == "latex":
        return markup.latex(view.paper or view.document())
    if output_format == "csv":
        if view.records:
            return markup.comma_separated(view.records())
        return markup.comma_separated(_first_table(view.document()))

    gates = list(view.gates)
    if not view.complete:  # Or a CI's tab of tests would be green for half a run.
        gates.append(Gate("every sample has an answer", None, False))
    return markup.junit(view.title, gates)


def _first_table(document: Document) -> list[list[str]]:
    for section in document:
        for block in section:
            if isinstance(block, Grid):
                rows = [block.full_header(), *block.rows]
                return [[as_line(cell).text for cell in row] for row in rows]
    return [[]]
