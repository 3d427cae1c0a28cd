"""A Document as Markdown or LaTeX, a table as CSV, and gates as JUnit. Users' text stays text."""

import csv
import html
import io
import re
from collections.abc import Sequence
from typing import Any
from xml.etree import ElementTree

from refeval.core.document import Block, Cell, Document, Grid, Paragraph, as_line, printable
from refeval.core.run import Gate

_MARKDOWN_SYNTAX = re.compile(
    r"[\\`*\[\]|#~$!]"
    r"|(?<![^\W_])_|_(?![^\W_])"  # An underscore, unless it is inside a word.
    r"|^[-+=]"  # The start of a list, or the line under a heading.
    r"|(?<=\w):(?=//)|(?<=www)\.|(?<!\w)@"  # What would become a link or a mention.
)
_LATEX_ESCAPES = str.maketrans(
    {
        **{character: f"\\{character}" for character in "#$%&_{}"},
        # After the `\\` that ends a row, these would be its arguments.
        **{character: f"{{{character}}}" for character in "[]*"},
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
    }
)
_FORMULA_STARTS = ("=", "+", "-", "@")


def markdown(document: Document) -> str:
    """Write a document as GitHub's Markdown."""
    sections = ["\n".join(map(_markdown_block, section)) for section in document]
    return re.sub(r"\n{3,}", "\n\n", "\n\n".join(sections)).strip() + "\n"


def _markdown_block(block: Block) -> str:
    if isinstance(block, Paragraph):
        return f"- {_in_markdown(block.label)} {_in_markdown(block.body)}"
    if not isinstance(block, Grid):
        return f"\n{_in_markdown(block)}\n"

    alignments = [":--"] * block.text_columns + ["--:"] * (len(block.header) - block.text_columns)
    rows = [list(map(_in_markdown, block.header)), alignments]
    rows += [list(map(_in_markdown, row)) for row in block.rows]
    return "\n" + "".join(f"| {' | '.join(row)} |\n" for row in rows)


def _in_markdown(cell: Cell) -> str:
    line = as_line(cell)
    text = _MARKDOWN_SYNTAX.sub(r"\\\g<0>", printable(line.text).strip())
    text = html.escape(text, quote=False)
    if text and line.tone in ("strong", "bad", "caution"):
        return f"**{text}**"
    return text


def latex(document: Document) -> str:
    """Write a document's tables for LaTeX's package booktabs, and the rest as comments."""
    lines = []
    for section in document:
        for block in section:
            lines += _latex_lines(block)
    return "\n".join(lines).rstrip() + "\n"


def _latex_lines(block: Block) -> list[str]:
    if isinstance(block, Paragraph):
        return [f"% {_in_latex(block.label.text)} {_in_latex(block.body.text)}"]
    if not isinstance(block, Grid):
        return [f"% {_in_latex(block.text)}"]

    alignments = "l" * block.text_columns + "r" * (len(block.header) - block.text_columns)
    return [
        rf"\begin{{tabular}}{{{alignments}}}",
        r"\toprule",
        _latex_row(block.header),
        r"\midrule",
        *map(_latex_row, block.rows),
        r"\bottomrule",
        r"\end{tabular}",
        "",
    ]


def _latex_row(cells: Sequence[Cell]) -> str:
    return " & ".join(map(_in_latex, cells)) + r" \\"


def _in_latex(cell: Cell) -> str:
    line = as_line(cell)
    text = printable(line.text).translate(_LATEX_ESCAPES)
    if line.tone == "strong":
        return rf"\textbf{{{text}}}"
    return text


def comma_separated(rows: Sequence[Sequence[Any]]) -> str:
    """Write rows as CSV."""
    output = io.StringIO()
    writer = csv.writer(output, lineterminator="\n")
    for row in rows:
        writer.writerow(map(_in_csv, row))
    return output.getvalue()


def _in_csv(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    if value.lstrip().startswith(_FORMULA_STARTS):  # A spreadsheet would run it.
        return f"'{printable(value)}"
    return printable(value)


def junit(title: str, gates: Sequence[Gate]) -> str:
    """Write gates as JUnit's XML, with a test case for each."""
    name = printable(title)
    failures = sum(not gate.passed for gate in gates)
    attributes = {"name": name, "tests": str(len(gates)), "failures": str(failures)}
    suites = ElementTree.Element("testsuites", attributes)
    suite = ElementTree.SubElement(suites, "testsuite", attributes)
    for gate in gates:
        require = printable(gate.require)
        case = ElementTree.SubElement(suite, "testcase", classname=name, name=require)
        if not gate.passed:
            message = "not met" if gate.value is None else f"it is {gate.value}"
            ElementTree.SubElement(case, "failure", message=message)

    ElementTree.indent(suites)
    xml = ElementTree.tostring(suites, encoding="us-ascii").decode()
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{xml}\n'
