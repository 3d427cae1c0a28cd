"""A Document as Markdown or LaTeX, a table as CSV, and gates as JUnit XML. In each, users' text stays text."""

import csv
import html
import io
import re
from collections.abc import Iterator, Sequence
from typing import Any
from xml.etree import ElementTree

from refeval.core.run import Gate
from refeval.report.document import Block, Cell, Document, Grid, Paragraph, as_text
from refeval.report.plain import printable

# An underscore inside a word is no emphasis. The last three keep text from becoming a link or a mention.
_MARKDOWN = re.compile(
    r"[\\`*\[\]|#~$!]|(?<![^\W_])_|_(?![^\W_])|^[-+=]|(?<=\w):(?=//)|(?<=www)\.|(?<!\w)@"
)
_LATEX = {char: f"\\{char}" for char in "#$%&_{}"} | {"[": "{[}", "]": "{]}", "*": "{*}"}
_LATEX |= {
    char: f"\\text{name}{{}}"
    for char, name in zip(
        "\\~^<>|", ("backslash", "asciitilde", "asciicircum", "less", "greater", "bar"), strict=True
    )
}


def _in_markdown(cell: Cell) -> str:
    text = as_text(cell)
    escaped = html.escape(_MARKDOWN.sub(r"\\\g<0>", printable(text.text).strip()), quote=False)
    return f"**{escaped}**" if escaped and text.tone in ("strong", "bad", "caution") else escaped


def _markdown_block(block: Block) -> str:
    if isinstance(block, Paragraph):
        return f"- {_in_markdown(block.label)} {_in_markdown(block.body)}"
    if not isinstance(block, Grid):
        return f"\n{_in_markdown(block)}\n"
    rule = [":--" if column < block.text_columns else "--:" for column in range(len(block.header))]
    rows = [map(_in_markdown, block.header), rule, *(map(_in_markdown, row) for row in block.rows)]
    return "\n" + "".join(f"| {' | '.join(row)} |\n" for row in rows)


def markdown(document: Document) -> str:
    text = "\n\n".join("\n".join(map(_markdown_block, section)) for section in document)
    return re.sub(r"\n{3,}", "\n\n", text).strip() + "\n"


def _in_latex(cell: Cell) -> str:
    text = as_text(cell)
    escaped = printable(text.text).translate(str.maketrans(_LATEX))
    return f"\\textbf{{{escaped}}}" if text.tone == "strong" else escaped


def _latex_lines(block: Block) -> Iterator[str]:
    if isinstance(block, Paragraph):
        yield f"% {_in_latex(block.label.text)} {_in_latex(block.body.text)}"
    elif not isinstance(block, Grid):
        yield f"% {_in_latex(block.text)}"
    else:
        header, *rows = (
            " & ".join(map(_in_latex, row)) + r" \\" for row in [block.header, *block.rows]
        )
        columns = "l" * block.text_columns + "r" * (len(block.header) - block.text_columns)
        yield from [rf"\begin{{tabular}}{{{columns}}}", r"\toprule", header, r"\midrule", *rows]
        yield from [r"\bottomrule", r"\end{tabular}", ""]


def latex(document: Document) -> str:
    """The tables, for the package booktabs. The rest is comments."""
    return (
        "\n".join(
            line for section in document for block in section for line in _latex_lines(block)
        ).rstrip()
        + "\n"
    )


def comma_separated(rows: Sequence[Sequence[Any]]) -> str:
    def safe(value: Any) -> Any:
        if not isinstance(value, str):
            return value
        # A spreadsheet would run it.
        return (
            f"'{printable(value)}"
            if value.lstrip().startswith(("=", "+", "-", "@"))
            else printable(value)
        )

    csv.writer(text := io.StringIO(), lineterminator="\n").writerows(
        [map(safe, row) for row in rows]
    )
    return text.getvalue()


def junit(title: str, gates: Sequence[Gate]) -> str:
    failures = sum(not gate.passed for gate in gates)
    counts = {"name": printable(title), "tests": str(len(gates)), "failures": str(failures)}
    suite = ElementTree.SubElement(
        suites := ElementTree.Element("testsuites", counts), "testsuite", counts
    )
    for gate in gates:
        case = ElementTree.SubElement(
            suite, "testcase", classname=printable(title), name=printable(gate.require)
        )
        if not gate.passed:
            ElementTree.SubElement(
                case, "failure", message="not met" if gate.value is None else f"it is {gate.value}"
            )
    ElementTree.indent(suites)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{ElementTree.tostring(suites, encoding="us-ascii").decode()}\n'
