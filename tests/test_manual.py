"""The manual's `sh` and `python` blocks run as written. Those that need more than `examples` are `console`."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.helpers import ROOT, cli

PAGES = sorted(ROOT.glob("docs/*.md"))
EVERY_PAGE = [ROOT / "README.md", *PAGES]


def blocks(page):
    found = re.findall(r"^```(sh|python)\n(.*?)^```", page.read_text(), re.M | re.S)
    return [(language, code) for language, code in found if language == "sh" or '"examples/' in code]


@pytest.mark.parametrize("page", list(filter(blocks, PAGES)), ids=lambda page: page.name)
def test_the_commands_of_a_page_work(page):
    for folder in ("examples", "configs"):
        shutil.copytree(ROOT / folder, folder)
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    for language, code in blocks(page):
        command = ["bash", "-e"] if language == "sh" else [sys.executable]
        done = subprocess.run([*command, "-c", code], env=environment, capture_output=True, text=True, check=False)
        assert done.returncode == 0, f"{code}\n{done.stderr}"


def test_the_readme_shows_real_output():
    assert cli("score", ROOT / "examples/boxes.jsonl").stdout in (ROOT / "README.md").read_text()


def test_links_lead_somewhere():
    links = [(page, link) for page in EVERY_PAGE for link in re.findall(r"\]\((?!http)([^)#]+)", page.read_text())]
    assert links
    assert [link for page, link in links if not (page.parent / link).exists()] == []


def test_each_finding_is_explained():
    source = "".join(path.read_text() for path in ROOT.glob("refeval/**/*.py"))
    codes = set(re.findall(r'\b(?:warning|note|Finding)\(\s*"([a-z-]+)"', source))
    assert "recorded-score-differs" in codes
    assert codes - set(re.findall(r"`([a-z-]+)`", (ROOT / "docs/findings.md").read_text())) == set()
