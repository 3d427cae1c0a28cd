"""What goes wrong around the program, not in its input."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import refeval
from refeval.core.workers import spread
from tests.helpers import ROOT, TRUTH, process, rounded, row, save

SCORE = [sys.executable, "-m", "refeval", "score", ROOT / "examples/boxes.jsonl"]


def test_a_closed_pipe_ends_quietly():
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run(SCORE, stdout=writer, stderr=subprocess.PIPE, check=False)
    os.close(writer)
    assert done.stderr == b""


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_a_full_disk_is_an_error():
    with Path("/dev/full").open("w") as full:
        done = subprocess.run(SCORE, stdout=full, stderr=subprocess.PIPE, text=True, check=False)
    assert done.returncode == 2
    assert "no space left" in done.stderr.lower()
    assert "Traceback" not in done.stderr


def test_a_chinese_path_with_spaces_in_a_c_locale():
    path = save("我的 结果/模型 一.jsonl", [row(TRUTH, split="验证")])
    environment = os.environ | {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
    assert process("score", path, "--out", "运行 一", env=environment).returncode == 0
    run = refeval.load_run("运行 一")
    assert (run.name, list(run.slices["split"])) == ("模型 一", ["验证"])


def test_a_worker_that_dies_is_an_error():
    with pytest.raises(refeval.RefevalError, match="worker process died"):
        list(spread(os._exit, [1, 1], workers=2))


def test_spawned_workers_need_no_main_guard():
    options = {"config": str(ROOT / "configs/semantic.yaml"), "workers": 2}
    script = f"""
import json, refeval, refeval.core.workers
refeval.core.workers.start_method = lambda: "spawn"
print(json.dumps(refeval.score(**{options!r}).summary()["metrics"]))
"""
    printed = subprocess.check_output([sys.executable, save("script.py", script)])
    assert rounded(json.loads(printed)) == rounded(refeval.score(**options | {"workers": 1}).summary()["metrics"])


def test_shell_completion():
    asked = {"_REFEVAL_COMPLETE": "bash_complete", "COMP_WORDS": "refeval compare --fail", "COMP_CWORD": "2"}
    assert process(env=os.environ | asked).stdout == "plain,--fail-on-regression\n"
