"""What a release offered or stored must keep working. The saved run beside this file is never regenerated."""

import json
from pathlib import Path

import pytest
import yaml

import refeval
from refeval.cli.app import app
from tests.helpers import TRUTH, cli_json, row

HERE = Path(__file__).parent
SURFACE = yaml.safe_load((HERE / "surface.yaml").read_text())


@pytest.mark.parametrize(("command", "flags"), SURFACE["commands"].items(), ids=SURFACE["commands"])
def test_commands_keep_their_flags(command, flags):
    assert set(flags) <= {flag for parameter in app.commands[command].params for flag in parameter.opts}


def test_python_names_and_summary_keys_remain():
    assert [name for name in SURFACE["python"] if not hasattr(refeval, name)] == []
    assert set(SURFACE["summary"]) <= refeval.score([row(TRUTH)]).summary().keys()


def test_a_run_of_format_1_opens_whole():
    folder = HERE / "run-format-1"
    assert cli_json("report", folder) == json.loads((folder / "run.json").read_text())
    outcomes = refeval.load_run(folder).outcomes
    assert [(each.id, each.score, each.cause) for each in outcomes] == [("hit", 1, None), ("miss", 0, "wrong-place")]
