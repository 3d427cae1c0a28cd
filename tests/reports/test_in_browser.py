import shutil

import pytest
from PIL import Image
from playwright.sync_api import sync_playwright

from tests.helpers import ELSEWHERE, TRUTH, cli, row, save


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_the_page_filters_and_loads_nothing(tmp_path):
    Image.new("RGB", (640, 480), "teal").save("a.jpg")
    rows = [
        row(TRUTH, id="hit", split="val", query="the zebra", image="a.jpg"),
        row(
            ELSEWHERE,
            id="far",
            split="val",
            query="<img src=x onerror=console.error(1)>",
            image="b.jpg",
        ),
        row(
            ELSEWHERE,
            id="off",
            split="testA",
            query="</script><script>console.error(2)</script>",
            image="c.jpg",
        ),
    ]
    html = cli("report", save("p.jsonl", rows), "--format", "html", "--images", ".").stdout
    address, requests, errors = save(tmp_path / "report.html", html).as_uri(), [], []
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page(
            offline=True
        )
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda message: errors.append(message.text))
        page.on("pageerror", lambda error: errors.append(error))
        page.goto(address)

        def shown():
            return sorted(page.locator(".card:visible .id").all_inner_texts())

        assert shown() == ["far", "hit", "off"]
        assert page.locator(".card image").count() == 1
        page.select_option("#cause", "wrong place")
        assert shown() == ["far", "off"]
        page.select_option("#slice", "split: val")
        assert shown() == ["far"]
        page.select_option("#cause", "")
        page.fill("#text", "ZEBRA")
        assert shown() == ["hit"]
        page.set_viewport_size({"width": 390, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") <= 390
    assert [url for url in requests if not url.startswith("data:")] == [address]
    assert errors == []
