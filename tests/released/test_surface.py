"""What a release offered must keep working."""

from pathlib import Path

import pytest
import yaml
from typer.main import get_command

import refeval
from refeval.cli.app import app
from refeval.tasks.registry import TASKS
from tests.helpers import TRUTH, row
from tests.names import config_keys, finding_codes, metric_names

SURFACE = yaml.safe_load(Path(__file__).with_name("surface.yaml").read_text())


@pytest.mark.parametrize(("command", "flags"), SURFACE["commands"].items(), ids=SURFACE["commands"])
def test_commands_keep_their_flags(command, flags):
    assert set(flags) <= {
        flag for parameter in get_command(app).commands[command].params for flag in parameter.opts
    }


def test_python_names_and_summary_keys_remain():
    assert [name for name in SURFACE["python"] if not hasattr(refeval, name)] == []
    assert set(SURFACE["summary"]) <= refeval.score([row(TRUTH)]).summary().keys()


def test_classes_keep_their_members():
    instances = [refeval.score([row(TRUTH)]), refeval.Scorer(), refeval.RefevalError("a cause")]
    for instance in instances:
        members = SURFACE["members"][type(instance).__name__]
        assert [name for name in members if not hasattr(instance, name)] == []


@pytest.mark.parametrize(
    ("kind", "names_today"),
    [
        ("tasks", TASKS.keys),
        ("keys", config_keys),
        ("metrics", metric_names),
        ("findings", finding_codes),
    ],
)
def test_names_in_configs_gates_and_results_remain(kind, names_today):
    assert set(SURFACE[kind]) - names_today() == set()
