"""The page as a browser shows it."""

import io
import json
import re
import shutil
import subprocess
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from examples.generate.boxes import box_rows
from refeval import load_run
from tests.helpers import ELSEWHERE, TRUTH, cli, row, save
from tests.reports import browsers
from tests.reports.pages import EXAMPLES, TASKS, colour_name, html_of, photo, turned_photo

HOSTILE = "</script><script>console.error(1)</script><!--<script>\u2028<img src=x onerror=alert(1)>"
PHONE = (390, 800)


def needs(program, name):
    return pytest.mark.skipif(not program, reason=f"needs {name}")


@pytest.fixture(
    scope="module",
    params=[
        pytest.param("chromium", marks=needs(browsers.CHROMIUM, "Chromium")),
        pytest.param("firefox", marks=needs(browsers.FIREFOX, "Firefox")),
    ],
)
def program(request, tmp_path_factory):
    with getattr(browsers, request.param)(tmp_path_factory.mktemp("profile")) as running:
        yield running


only_chromium = pytest.mark.parametrize(
    "program", [pytest.param("chromium", marks=needs(browsers.CHROMIUM, "Chromium"))], indirect=True
)


class Tab:
    def __init__(self, program):
        self.program = program
        self.evaluate = program.evaluate

    def open(self, html, **options):
        self.address = save("report.html", html).absolute().as_uri()
        self.program.open(self.address, **options)

    def each(self, selector, of="node.textContent"):
        return self.evaluate(f"[...document.querySelectorAll({selector!r})].map((node) => {of})")

    def set(self, control, value):
        event = "input" if control == "text" else "change"
        self.evaluate(
            f"Object.assign(document.getElementById({control!r}), {{value: {json.dumps(value)}}})"
            f".dispatchEvent(new Event({event!r}))"
        )

    def until_the_address_changes(self, action):
        changed = "addEventListener('hashchange', () => setTimeout(done))"
        self.evaluate(f"new Promise((done) => {{ {changed}; {action}; }})")

    def names(self):
        more = "document.getElementById('more')"
        self.evaluate(f"(() => {{ while (!{more}.hidden) {more}.click(); }})()")
        return self.each(".card .id")

    def counts(self, control):
        labels = self.each(f"[id='{control}'] option")[1:]
        parts = [re.fullmatch(r"(.*) \(([\d,]+)\)", label) for label in labels]
        return {match[1]: int(match[2].replace(",", "")) for match in parts}

    def pixels(self):
        self.evaluate("new Promise((done) => setTimeout(done, 200))")  # Pictures decode late.
        return np.array(Image.open(io.BytesIO(self.program.screenshot())).convert("RGB")).astype(
            int
        )

    def printed(self):
        save("page.pdf", self.program.pdf())
        subprocess.run(["pdftoppm", "-r", "70", "page.pdf", "printed"], check=True)
        return [np.array(Image.open(path)).astype(int) for path in sorted(Path().glob("printed*"))]


@pytest.fixture
def tab(program):
    tab = Tab(program)
    yield tab
    fetched = {url.partition("#")[0] for url in program.requests if not url.startswith("data:")}
    assert fetched <= {tab.address}
    assert program.errors == []


def pixels_of(colour, picture):
    return int((np.abs(picture - list(bytes.fromhex(colour[1:]))).max(axis=2) < 12).sum())


def mixed():
    return save(
        "p.jsonl",
        [
            row(TRUTH, id="ex-1", split="val", query="the striped zebra"),
            row("no zebra here", id="ex-10", split="val", query="a wrong turn"),
            row(ELSEWHERE, id="ex-2", split="testA", query="zebra, not striped"),
            row([64, 48, 320, 120], id="ex-3", split="testA", query=HOSTILE),
        ],
    )


@pytest.mark.parametrize("task", TASKS)
def test_the_filters_count_what_the_run_counts(tab, task):
    cli("score", *TASKS[task], "--out", "run")
    run = load_run("run")
    tab.open(html_of("report", "run"))
    assert sorted(tab.names()) == sorted(outcome.id for outcome in run.outcomes)

    causes = Counter(each.cause.replace("-", " ") for each in run.outcomes if each.cause)
    assert causes.items() <= tab.counts("cause").items()
    for cause, samples in causes.items():
        tab.set("cause", cause)
        assert len(tab.names()) == samples
        assert set(tab.each(".card .tag")) == {cause}
    for field, slices in run.slices.items():
        if len(slices) > 1:
            tab.set("cause", "")
            assert tab.counts(f"by-{field}") == {k: v.counts["total"] for k, v in slices.items()}


def test_samples_that_had_no_room_are_counted_too(tab):
    cli("score", save("p.jsonl", box_rows(600, wordy=True)), "--out", "run")
    hits = sum(not outcome.cause for outcome in load_run("run").outcomes)
    tab.open(html_of("report", "run", "--set", "page_mb=0.2"))
    tab.set("cause", "hit")
    shown = len(tab.names())
    assert 0 < shown < hits == tab.counts("cause")["hit"]
    assert tab.each("#shown") == [
        f"{hits} of 600 samples; {hits - shown} of them are not in this page"
    ]


def test_the_search(tab):
    tab.open(html_of("report", mixed()))

    def found(text):
        tab.set("text", text)
        return sorted(tab.names())

    assert found("ex-1") == ["ex-1"]
    assert found("ex-1, ex-3") == ["ex-1", "ex-3"]
    assert found("ex-1 ex-99") == ["ex-1"]
    assert "not in this page: ex-99" in tab.each("#shown")[0]
    assert found('"ex-1"') == ["ex-1", "ex-10"]
    assert found("ZEBRA striped") == ["ex-1", "ex-2"]
    assert sorted(tab.each("mark")) == ["striped", "striped", "zebra", "zebra"]
    assert found('"striped zebra"') == ["ex-1"]
    assert found("wrong") == ["ex-10"]  # And not the cause of ex-2.
    assert found("reply") == found("testA") == found("a.*(") == []
    assert found("</script>") == ["ex-3"]
    assert tab.each(".query") == [HOSTILE]


def test_filters_combine_and_survive_back_and_reload(tab):
    tab.open(html_of("report", mixed()))
    assert tab.names() == ["ex-10", "ex-2", "ex-3", "ex-1"]
    tab.set("sort", "file")
    tab.set("by-split", "testA")
    assert tab.names() == ["ex-2", "ex-3"]
    assert tab.counts("cause")["hit"] == 0
    tab.set("text", "zeb")
    tab.set("text", "zebra")
    tab.program.reload()
    assert tab.names() == ["ex-2"]
    tab.until_the_address_changes("history.back()")
    assert tab.names() == ["ex-2", "ex-3"]


def test_a_findings_samples_are_one_click_away(tab):
    rows = [json.loads(line) for line in (EXAMPLES / "boxes.jsonl").read_text().splitlines()]
    cli("score", EXAMPLES / "boxes.jsonl", "--out", "run")
    hits = {outcome.id for outcome in load_run("run").outcomes if not outcome.cause}
    misrecorded = {each["id"] for each in rows if each["correct"] != (each["id"] in hits)}
    tab.open(html_of("report", "run"))
    tab.until_the_address_changes("document.querySelector('.alerts a').click()")
    assert set(tab.names()) == misrecorded
    assert len(misrecorded) > 50


def test_a_comparison_shows_both_runs(tab):
    before = [row(TRUTH, id=1, split="val"), row(ELSEWHERE, id=1, split="testA"), row(TRUTH, id=2)]
    after = [
        each | {"prediction": box}
        for each, box in zip(before, [ELSEWHERE, TRUTH, TRUTH], strict=True)
    ]
    tab.open(html_of("compare", save("old.jsonl", before), save("new.jsonl", after)))
    assert tab.names() == ["val/1", "testA/1"]
    tab.until_the_address_changes("document.querySelector('a.live').click()")
    assert tab.names() == ["testA/1"]
    assert tab.each(".run, .tag") == ["old", "wrong place", "new", "hit"]


@pytest.mark.parametrize(
    ("orientation", "columns"),
    [
        (6, {"truth": [30, 250, 120, 380]}),
        (8, {"truth": [30, 250, 120, 380], "width": 300, "height": 400}),
        (3, {"truth": [0.1, 0.625, 0.4, 0.95]}),
        # The same box on the pixels as they are stored, a quarter turn to the left.
        (6, {"truth": [250, 180, 380, 270], "width": 400, "height": 300}),
        (6, {"truth": [250, 180, 380, 270]}),
    ],
)
def test_a_box_lies_rightly_on_a_turned_photograph(tab, orientation, columns):
    turned_photo("a.jpg", [30, 250, 120, 380], orientation)
    tab.open(html_of("report", save("p.jsonl", [{"image": "a.jpg", "prediction": "?"} | columns])))
    tab.evaluate("document.querySelector('.enlarge').click()")
    [box] = tab.each("dialog rect.truth", "node.getBoundingClientRect().toJSON()")
    pixels = tab.pixels()
    rows, columns = np.nonzero(np.abs(pixels - (255, 0, 0)).max(axis=2) < 40)
    red = [columns.min(), rows.min(), columns.max(), rows.max()]
    assert red == pytest.approx([box[side] for side in ("left", "top", "right", "bottom")], abs=7)
    assert colour_name(pixels[round(box["top"]) - 10, round(box["left"]) + 20]) == "white"


@needs(shutil.which("pdftoppm"), "poppler-utils")
@pytest.mark.parametrize("task", ["semantic", "fewshot"])
def test_print_keeps_bars_and_legends(tab, task):
    tab.open(html_of("score", *TASKS[task]))
    colours = set(tab.each(".key rect", "node.getAttribute('fill')")) - {"#ffffff"}
    tab.each(".frame, .matrix, .headline", "node.remove()")  # These have the same colours.
    pages = tab.printed()
    assert pixels_of("#0072b2", pages[0]) > 3000
    assert len(colours) > 2
    assert [each for each in colours if sum(pixels_of(each, page) for page in pages) < 20] == []


@needs(shutil.which("pdftotext"), "poppler-utils")
def test_print_keeps_each_card_on_one_page(tab):
    rows = [row(f"ends{n}.", id=f"starts{n}.", query="long " * (9 * n)) for n in range(20)]
    tab.open(html_of("report", save("p.jsonl", rows)))
    tab.each(".alerts", "node.remove()")
    subprocess.run(["pdftotext", save("page.pdf", tab.program.pdf())], check=True)
    pages = Path("page.txt").read_text().split("\f")
    starts, ends = (
        [set(re.findall(rf"{word}(\d+)", page)) for page in pages] for word in ("starts", "ends")
    )
    assert starts == ends
    assert (sum(map(len, starts)), sum(map(bool, starts)) > 2) == (20, True)


@pytest.mark.parametrize("command", ["report", "compare"])
def test_a_phone_shows_every_cell(tab, command):
    files = [EXAMPLES / "boxes.jsonl", EXAMPLES / "boxes-tuned.jsonl"]
    tab.open(html_of(command, *files[: 1 + (command == "compare")]), size=PHONE)
    assert max(tab.each("td, .card, select", "node.getBoundingClientRect().right")) <= PHONE[0]
    assert tab.evaluate("document.documentElement.scrollWidth") <= PHONE[0]


def test_the_focus_stays_clear_of_the_filters(tab):
    tab.open(html_of("score", *TASKS["box"]))
    tab.pixels()
    summary = "document.querySelectorAll('summary')[4]"
    tab.evaluate(f"scrollBy(0, {summary}.getBoundingClientRect().top - 10)")
    tab.evaluate(f"{summary}.focus()")
    [bar] = tab.each("#filters", "node.getBoundingClientRect().bottom")
    assert tab.evaluate(f"{summary}.getBoundingClientRect().top") >= bar > 0


@only_chromium
def test_without_javascript_the_worst_samples_show_and_no_control(tab):
    photo("shapes_0000.jpg")
    tab.open(html_of("score", *TASKS["box"]), java_script_enabled=False)
    page = tab.program.page
    assert page.locator(".card:visible .tag.miss").count() == 12
    assert page.locator("table:visible").count() == 3
    assert page.locator("select:visible, input:visible, button:visible, a:visible").count() == 0


@only_chromium
@pytest.mark.parametrize("task", ["box", "point", "caption", "semantic", "judge"])
def test_both_ways_of_drawing_a_card_give_the_same_text_and_shapes(tab, task):
    html = html_of("score", *TASKS[task])
    drawn = []
    for has_script in (True, False):
        tab.open(html, java_script_enabled=has_script)
        parts = "[node.textContent.replace(/\\s/g, ''), node.querySelectorAll('svg *').length]"
        drawn.append(tab.each(".side", parts)[:5])
    assert drawn[0] == drawn[1]


@only_chromium
def test_dark_and_forced_colours(tab):
    html = html_of("score", *TASKS["fewshot"])
    tab.open(html, color_scheme="dark")
    assert np.median(tab.pixels()) < 50
    tab.open(html, forced_colors="active")
    bar, track = tab.each(".bar, .track", "getComputedStyle(node).fill")[:2]
    assert bar != track
    assert tab.each(".key rect", "getComputedStyle(node).fill")[0] == "rgb(0, 114, 178)"
