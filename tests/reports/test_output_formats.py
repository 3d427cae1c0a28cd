import csv
import io
from html.parser import HTMLParser
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

from tests.helpers import ELSEWHERE, TRUTH, assert_says, cli, row, save

HOSTILE = (
    "=1+2 <script>alert(1)</script> [red]a|b[/red] *c* `d` [e](f) \x1b[31m & 5% $x_1$ \\input{y}"
)


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)

    def handle_data(self, data):
        self.text += data


def printed(output_format, text=HOSTILE, *more, status=0):
    rows = [
        row(text, id=text, query=text, split=text),
        row(TRUTH, id="b", split="val"),
        row(ELSEWHERE, id="c", split="val"),
    ]
    result = cli(
        "report",
        save("p.jsonl", rows),
        "--name",
        text,
        "--worst",
        3,
        "--format",
        output_format,
        *more,
    )
    assert result.exit_code == status, result.stderr
    return result.stdout


@pytest.mark.parametrize(
    "output_format", ["table", "json", "markdown", "csv", "latex", "junit", "html"]
)
def test_no_format_carries_an_escape_code(output_format):
    assert "\x1b" not in printed(output_format)


def test_the_terminal_shows_markup_as_text():
    assert "[red]a|b[/red]" in printed("table")


@pytest.mark.parametrize("output_format", ["html", "markdown"])
def test_users_text_adds_no_element(output_format):
    render = str if output_format == "html" else MarkdownIt().enable("table").render
    hostile, harmless = (
        Page(render(printed(output_format, text))) for text in (HOSTILE, "harmless")
    )
    assert sorted(hostile.tags) == sorted(harmless.tags)
    assert "<script>alert(1)</script> [red]a|b[/red] *c* `d` [e](f)" in hostile.text


def test_csv_has_unrounded_values_and_no_formula():
    records = list(csv.DictReader(io.StringIO(printed("csv"))))
    values = {
        each["slice"]: float(each["value"]) for each in records if each["metric"] == "ACC@0.5"
    }
    assert (values["all"], values["val"]) == pytest.approx((1 / 3, 1 / 2), abs=1e-12)
    assert all(each["run"].startswith("'=1+2") for each in records)


def test_latex_is_booktabs_with_its_characters_escaped():
    assert_says(
        printed("latex"), r"\toprule", r"\bottomrule", r"\& 5\% \$x\_1\$ \textbackslash{}input\{y\}"
    )


def test_junit_has_a_case_per_gate():
    xml = printed(
        "junit", HOSTILE, "--require", "ACC@0.5>=0.3", "--require", "ACC@0.5>=0.4", status=1
    )
    cases = ElementTree.fromstring(xml).iter("testcase")
    assert {case.get("name"): len(case) for case in cases} == {"ACC@0.5>=0.3": 0, "ACC@0.5>=0.4": 1}
