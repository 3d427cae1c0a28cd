"""The manual's `sh` and `python` blocks run as written.

Those that need more than `examples` are `console`.
"""

import os
import re
import runpy
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from typer.main import get_command

from refeval.cli.app import app
from tests.helpers import ROOT, cli
from tests.names import config_keys, finding_codes, metric_names

PAGES = sorted(ROOT.glob("docs/*.md"))
EVERY_PAGE = [ROOT / "README.md", *PAGES]


def blocks(page):
    found = re.findall(r"^```(sh|python)\n(.*?)^```", page.read_text(), re.M | re.S)
    return [(language, code) for language, code in found if not code.startswith("make ")]


@pytest.mark.parametrize("page", list(filter(blocks, EVERY_PAGE)), ids=lambda page: page.name)
def test_the_commands_of_a_page_work(page):
    for folder in ("examples", "configs"):
        shutil.copytree(ROOT / folder, folder)
    environment = os.environ | {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    }
    for language, code in blocks(page):
        command = ["bash", "-e"] if language == "sh" else [sys.executable]
        done = subprocess.run(
            [*command, "-c", code], env=environment, capture_output=True, text=True, check=False
        )
        assert done.returncode == 0, f"{code}\n{done.stderr}"


def test_the_reward_example_prints_what_its_boxes_are_worth(capsys):
    runpy.run_path(ROOT / "examples/reward.py")
    # The true box, its left half, and a box that is only in the thinking.
    assert (
        capsys.readouterr().out == "IoU_reward [1.0, 0.5, 0.0]\nreadable_reward [1.0, 1.0, 0.0]\n"
    )


def test_the_readme_shows_real_output():
    output = cli("score", ROOT / "examples/boxes.jsonl").stdout
    # Versions of rich pad a table's columns differently.
    assert re.sub(" +", " ", output) in re.sub(" +", " ", (ROOT / "README.md").read_text())


def test_commands_that_need_a_server_are_spelled_rightly():
    commands = [
        line
        for page in EVERY_PAGE
        for line in re.findall(r"(?m)^\$ refeval (.*)", page.read_text())
    ]
    assert len(commands) > 5
    for name, *arguments in map(shlex.split, commands):
        get_command(app).commands[name].make_context(name, arguments)


def anchors_of(page):
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text()) if page.suffix == ".md" else []
    return {
        "",
        *(re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings),
    }


def test_links_lead_somewhere():
    found = [
        (page, link)
        for page in EVERY_PAGE
        for link in re.findall(r"\]\((?!http)([^)]+)", page.read_text())
    ]
    links = [
        (page.parent / (name or page.name), anchor)
        for page, link in found
        for name, _, anchor in [link.partition("#")]
    ]
    assert [
        (path, anchor)
        for path, anchor in links
        if not path.exists() or anchor not in anchors_of(path)
    ] == []
    assert [page for page in PAGES if page not in dict(links)] == []


def named_in(page):
    return set(re.findall(r"`([^`\n]+)`", (ROOT / "docs" / page).read_text()))


def test_each_key_is_in_the_reference():
    assert config_keys() - named_in("config.md") == set()


def test_each_metric_is_defined():
    assert metric_names() - named_in("metrics.md") == set()


def test_each_finding_is_explained():
    assert finding_codes() - named_in("findings.md") == set()
