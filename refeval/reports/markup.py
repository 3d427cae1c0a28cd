"""A Document as Markdown, HTML or LaTeX, a table as CSV, gates as JUnit. Text stays text."""

import csv
import html
import io
import re
from collections.abc import Sequence
from typing import Any
from xml.etree import ElementTree

from refeval.core.document import (
    Block,
    Cell,
    Document,
    Grid,
    Paragraph,
    as_line,
    printable,
    printable_lines,
)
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
        "≤": r"$\leq$",
    }
)
_FORMULA_STARTS = ("=", "+", "-", "@")
_NEGATIVE_NUMBER = re.compile(r"-\d+(\.\d+)?")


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
    rows = [list(map(_in_markdown, block.full_header())), alignments]
    rows += [list(map(_in_markdown, row)) for row in block.rows]
    return "\n" + "".join(f"| {' | '.join(row)} |\n" for row in rows)


def _in_markdown(cell: Cell) -> str:
    line = as_line(cell)
    text = _MARKDOWN_SYNTAX.sub(r"\\\g<0>", printable(line.text).strip())
    text = html.escape(text, quote=False)
    if text and line.tone in ("strong", "bad", "caution"):
        return f"**{text}**"
    if line.tone == "second":
        return f"<ins>{text}</ins>"  # The underline that GitHub allows.
    return text


def html_fragment(document: Document) -> str:
    """Write a document as HTML without a style of its own, for a page such as a notebook."""
    blocks = [_html_block(block) for section in document for block in section]
    # These classes keep MathJax from reading a `$` in users' text.
    return "\n".join(['<div class="tex2jax_ignore mathjax_ignore">', *blocks, "</div>"])


def _html_block(block: Block) -> str:
    if isinstance(block, Paragraph):
        return f"<p>{_in_html(block.label)} {_in_html(block.body)}</p>"
    if not isinstance(block, Grid):
        return f"<p>{_in_html(block)}</p>"

    def row(tag: str, cells: Sequence[Cell]) -> str:
        return "".join(["<tr>", *(f"<{tag}>{_in_html(cell)}</{tag}>" for cell in cells), "</tr>"])

    body = "".join(row("td", cells) for cells in block.rows)
    return f"<table><thead>{row('th', block.full_header())}</thead><tbody>{body}</tbody></table>"


def _in_html(cell: Cell) -> str:
    line = as_line(cell)
    text = html.escape(printable(line.text))
    return f"<b>{text}</b>" if line.tone in ("strong", "bad", "caution") else text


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
    rows = list(map(_latex_row, block.rows))
    if block.rule_after:
        rows.insert(block.rule_after, r"\midrule")
    return [
        rf"\begin{{tabular}}{{{alignments}}}",
        r"\toprule",
        *_latex_groups(block),
        _latex_row(block.header),
        r"\midrule",
        *rows,
        r"\bottomrule",
        r"\end{tabular}",
        "",
    ]


def _latex_groups(grid: Grid) -> list[str]:
    """Write the line of groups above a table's header, and the rules under them."""
    cells = []
    rules = []
    first = 1
    for name, span in grid.spans():
        if name:
            cells.append(rf"\multicolumn{{{span}}}{{c}}{{{_in_latex(name)}}}")
            rules.append(rf"\cmidrule(lr){{{first}-{first + span - 1}}}")
        else:
            cells += [""] * span
        first += span
    return [" & ".join(cells) + r" \\", " ".join(rules)] if rules else []


def _latex_row(cells: Sequence[Cell]) -> str:
    return " & ".join(map(_in_latex, cells)) + r" \\"


def _in_latex(cell: Cell) -> str:
    line = as_line(cell)
    text = printable(line.text).translate(_LATEX_ESCAPES)
    if line.tone == "strong":
        return rf"\textbf{{{text}}}"
    if line.tone == "second":
        return rf"\underline{{{text}}}"
    return text


def comma_separated(rows: Sequence[Sequence[Any]], *, keeps_lines: bool = False) -> str:
    """Write rows as CSV. Unless it `keeps_lines`, a text's line ends are spelled out."""
    spelled = printable_lines if keeps_lines else printable
    lines = []
    for row in rows:
        cells = [_no_formula(spelled(cell)) if isinstance(cell, str) else cell for cell in row]
        line = io.StringIO()
        csv.writer(line).writerow(cells)  # With its own line end, it quotes a lone `\r` too.
        lines.append(line.getvalue().removesuffix("\r\n") + "\n")
    return "".join(lines)


def _no_formula(text: str) -> str:
    """Put an apostrophe before a text that a spreadsheet would run."""
    if text.lstrip().startswith(_FORMULA_STARTS) and not _NEGATIVE_NUMBER.fullmatch(text):
        return f"'{text}"
    return text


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
