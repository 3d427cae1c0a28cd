"""Each file in `configs/` works with the command on its first line."""

import shutil

import pytest

from tests.datasets.layouts import write_hub
from tests.endpoint.models import observer, says
from tests.helpers import ROOT, cli
from tests.labels.trees import snapshot
from tests.servers import serving


@pytest.mark.parametrize("config", sorted(ROOT.glob("configs/*")), ids=lambda path: path.name)
def test_an_example_config(config):
    for folder in ("examples", "configs"):
        shutil.copytree(ROOT / folder, folder)
    command = config.read_text().splitlines()[0].removeprefix("# refeval ").split()
    assert command[1:] == ["-c", f"configs/{config.name}"]
    before = snapshot("examples")
    with serving(observer if command[0] == "judge" else says("[1, 2, 30, 40]")) as server:
        if command[0] in ("eval", "judge"):
            command += ["--api-url", server.url]
        if command[0] == "eval":
            command += ["--set", f"local_path={write_hub()}", "--split", "val"]
        result = cli(*command)
    assert (result.exit_code, bool(result.output)) == (0, True), result.output
    assert snapshot("examples") == before
