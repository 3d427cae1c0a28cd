"""`python -m examples.generate.screenshot` makes the README's picture. It needs Chromium."""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from PIL import Image, ImageDraw
from playwright.sync_api import sync_playwright

from examples.generate.boxes import box_rows

ROOT = Path(__file__).parent.parent.parent
WIDTH = 1200


def draw_scenes(folder: Path) -> None:
    scenes: dict[str, Image.Image] = {}
    for row in box_rows(300):
        pen = ImageDraw.Draw(
            scenes.setdefault(
                row["image"], Image.new("RGB", (row["width"], row["height"]), "linen")
            )
        )
        colour, shape = row["query"].split()[:2]
        x1, y1, x2, y2 = row["truth"]
        if shape == "triangle":
            pen.polygon([(x1, y2), ((x1 + x2) / 2, y1), (x2, y2)], colour)
        else:
            (pen.ellipse if shape == "disc" else pen.rectangle)(row["truth"], colour)
    for name, scene in scenes.items():
        scene.save(folder / name)


with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
    draw_scenes(Path(folder))
    arguments = ["report", "examples/boxes.jsonl", "--format", "html", "--images", folder]
    html = subprocess.check_output(
        [sys.executable, "-m", "refeval", *arguments], cwd=ROOT, encoding="utf-8"
    )
    browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
    page = browser.new_page(viewport={"width": WIDTH, "height": WIDTH})
    page.set_content(html)
    # The picture ends under the first row of cards.
    bottom = page.evaluate("document.querySelector('article').getBoundingClientRect().bottom")
    page.set_viewport_size({"width": WIDTH, "height": round(bottom) + 8})
    page.screenshot(path=ROOT / "docs/report.png")
