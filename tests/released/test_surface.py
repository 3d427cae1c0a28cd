"""What a release offered must keep working."""

from pathlib import Path

import pytest
import yaml
from typer.main import get_command

import refeval
from refeval.cli.app import app
from tests.helpers import TRUTH, row

SURFACE = yaml.safe_load(Path(__file__).with_name("surface.yaml").read_text())


@pytest.mark.parametrize(("command", "flags"), SURFACE["commands"].items(), ids=SURFACE["commands"])
def test_commands_keep_their_flags(command, flags):
    assert set(flags) <= {
        flag for parameter in get_command(app).commands[command].params for flag in parameter.opts
    }


def test_python_names_and_summary_keys_remain():
    assert [name for name in SURFACE["python"] if not hasattr(refeval, name)] == []
    assert set(SURFACE["summary"]) <= refeval.score([row(TRUTH)]).summary().keys()
