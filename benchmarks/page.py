"""How fast a browser opens and filters the page of a large run, against that of a small one."""

import shutil
import statistics
import time
from argparse import Namespace
from pathlib import Path

from playwright.sync_api import Browser, sync_playwright

from benchmarks.boxes import write_rows
from benchmarks.timing import REFEVAL, time_once, verdict

SMALL, LARGE = 24, 10_834
MOST_SECONDS_TO_OPEN = 1
# A change that takes less is felt as immediate.
MOST_SECONDS_TO_FILTER = 0.1

CHANGES = [("cause", "wrong place"), ("cause", ""), ("text", "the left"), ("sort", "best")]
# Sets a control, and gives the milliseconds until the browser has drawn the result.
CHANGE = """([id, value]) => new Promise((done) => {
    const start = performance.now();
    const control = Object.assign(document.getElementById(id), { value });
    control.dispatchEvent(new Event(id === "text" ? "input" : "change"));
    requestAnimationFrame(() => setTimeout(() => done(performance.now() - start)));
})"""


def visit(browser: Browser, file: Path) -> tuple[float, float]:
    """Give the seconds until the first cards are drawn, and those of the slowest change."""
    page = browser.new_page()
    start = time.perf_counter()
    page.goto(file.as_uri())
    page.evaluate("new Promise((done) => requestAnimationFrame(() => setTimeout(done)))")
    opened = time.perf_counter() - start
    slowest = max(page.evaluate(CHANGE, change) for change in CHANGES) / 1000
    page.close()
    return opened, slowest


def run(folder: Path, arguments: Namespace) -> None:
    files = [folder / f"{count}.html" for count in (SMALL, LARGE)]
    for count, file in zip((SMALL, LARGE), files, strict=True):
        write_rows(folder / "boxes.jsonl", count, arguments.boxes)
        written = time_once([REFEVAL, "score", folder / "boxes.jsonl", "--format", "html"])
        file.write_text(written.output)

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        rounds = [[visit(browser, file) for file in files] for _ in range(arguments.repeats)]
    small, large = (
        [statistics.median(seconds) for seconds in zip(*visits, strict=True)]
        for visits in zip(*rounds, strict=True)
    )
    is_met = large[0] <= MOST_SECONDS_TO_OPEN and large[1] <= MOST_SECONDS_TO_FILTER
    print(
        f"page, {LARGE:,} samples in {files[1].stat().st_size / 1e6:.1f} MB, written in "
        f"{written.seconds:.1f} s: opens in {large[0]:.2f} s, {large[0] / small[0]:.1f} times the "
        f"time of {SMALL} samples; its slowest filter takes {1000 * large[1]:.0f} ms, "
        f"{large[1] / small[1]:.1f} times ({verdict(is_met)})"
    )
