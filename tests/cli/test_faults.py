"""What goes wrong around the program, not in its input."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest

import refeval
from refeval.runtime.workers import parallel_map
from tests.helpers import ROOT, TRUTH, assert_says, process, rounded, row, save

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


def test_a_disk_that_fills_up_leaves_the_earlier_run_whole():
    resource = pytest.importorskip("resource")
    earlier = refeval.score([row(TRUTH)], out="run").summary()
    done = process(
        *SCORE[3:],
        "--out",
        "run",
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (9999, 9999)),
    )
    assert done.returncode == 2
    assert_says(done.stderr, "outcomes.jsonl", "cannot write", "free space")
    assert sorted(path.name for path in Path("run").iterdir()) == [
        "config.yaml",
        "outcomes.jsonl",
        "run-files.json",
        "run.json",
    ]
    assert refeval.load_run("run").summary() == earlier


@pytest.fixture
def in_read_only_folder():
    """Runs a command there. Root writes anywhere, unless it gives up that capability."""
    if os.geteuid() == 0 and not shutil.which("setpriv"):
        pytest.skip("as root, this needs setpriv")
    prefix = (
        ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-dac_override"]
        if os.geteuid() == 0
        else []
    )
    shutil.copytree(ROOT / "examples", "shared", ignore=shutil.ignore_patterns("generate"))
    folders = [Path("shared"), *filter(Path.is_dir, Path("shared").rglob("*"))]
    for folder in folders:
        folder.chmod(0o555)
    environment = os.environ | {"REFEVAL_CACHE": "cache"}
    yield lambda *arguments: subprocess.run(
        [*prefix, *SCORE[:3], *arguments],
        cwd="shared",
        env=environment,
        capture_output=True,
        text=True,
        check=False,
    )
    for folder in folders:
        folder.chmod(0o755)


@pytest.mark.parametrize(
    "command",
    [
        "score boxes.jsonl --out runs/new",
        "fix-labels voc",
        "episodes voc --fold 0 --min-pixels 500 --out episodes",
        "judge judge/items.jsonl --model m --api-url http://127.0.0.1:9",
        "fetch own --set catalogue={own:{files:[{name:a.json}]}}",
    ],
    ids=lambda command: command.split()[0],
)
def test_a_read_only_folder_is_named(in_read_only_folder, command):
    done = in_read_only_folder(
        *(word.replace(":", ": ") if "{" in word else word for word in command.split())
    )
    assert (done.returncode, done.stderr.count("\n")) == (2, 1), done.stderr
    assert_says(done.stderr, "cannot write", "permissions")


def test_what_only_reads_works_in_a_read_only_folder(in_read_only_folder):
    assert in_read_only_folder("score", "predicted-labels", "--truth", "voc").returncode == 0
    assert in_read_only_folder("fix-labels", "voc", "--check").returncode == 1


def children_of(pid):
    return [
        child
        for path in Path(f"/proc/{pid}/task").glob("*/children")
        for child in path.read_text().split()
    ]


@pytest.mark.skipif(
    not Path(f"/proc/self/task/{os.getpid()}/children").exists(), reason="needs Linux's /proc"
)
@pytest.mark.parametrize("method", ["fork", "spawn"])
@pytest.mark.parametrize("moment", ["as they start", "while they hang"])
def test_ctrl_c_ends_the_workers_quietly(method, moment):
    os.mkfifo("hangs.png")
    save(
        "p.jsonl",
        [{"id": number, "prediction": "hangs.png", "truth": "hangs.png"} for number in range(4)],
    )
    script = (
        "import refeval.runtime.workers as w, refeval.cli.app as a; "
        f"w.start_method = lambda: {method!r}; a.main()"
    )
    command = [
        sys.executable,
        "-c",
        script,
        "score",
        "p.jsonl",
        "--task",
        "semantic",
        "--workers",
        "2",
        "--out",
        "run",
    ]
    with (
        subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, start_new_session=True
        ) as running,
        ExitStack() as stack,
    ):
        try:
            while len(children_of(running.pid)) < 2:
                assert running.poll() is None
                time.sleep(0.002)
            if moment == "while they hang":
                stack.enter_context(Path("hangs.png").open("wb"))
            os.killpg(running.pid, signal.SIGINT)
            # The pipes close only when the workers, which share them, have ended too.
            assert running.communicate(timeout=60) == (b"", b"Interrupted.\n")
        finally:
            with suppress(ProcessLookupError):
                os.killpg(running.pid, signal.SIGKILL)
    assert (running.returncode, Path("run").exists()) == (130, False)


@pytest.mark.parametrize(
    ("variables", "coloured"), [({}, True), ({"NO_COLOR": "1"}, False), ({"TERM": "dumb"}, False)]
)
def test_colour_in_a_terminal(variables, coloured):
    ours, theirs = pytest.importorskip("pty").openpty()
    environment = os.environ | {"TERM": "xterm", "NO_COLOR": ""} | variables
    subprocess.run(
        [*SCORE[:4], save("p.jsonl", [row(TRUTH)])], stdout=theirs, env=environment, check=True
    )
    shown = os.read(ours, 4096)
    os.close(ours)
    os.close(theirs)
    assert (b"1 sample" in shown, b"\x1b" in shown) == (True, coloured)


def test_label_folders_with_chinese_names_in_a_c_locale():
    shutil.copytree(ROOT / "examples/voc", "数据 集")
    shutil.copytree(ROOT / "examples/predicted-labels", "预 测")
    environment = os.environ | {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
    for command in (
        ["fix-labels", "数据 集", "--workers", 2, "--format", "json"],
        ["score", "预 测", "--truth", "数据 集", "--workers", 2, "--out", "运 行"],
        ["fix-labels", "数据 集", "--undo"],
        ["report", "运 行", "--format", "html"],
    ):
        done = process(*command, env=environment)
        assert done.returncode == 0, done.stderr
    assert "data:image/png" in done.stdout


def test_a_chinese_path_with_spaces_in_a_c_locale():
    path = save("我的 结果/模型 一.jsonl", [row(TRUTH, split="验证")])
    environment = os.environ | {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
    assert process("score", path, "--out", "运行 一", env=environment).returncode == 0
    run = refeval.load_run("运行 一")
    assert (run.name, list(run.slices["split"])) == ("模型 一", ["验证"])


def test_a_worker_that_dies_is_an_error():
    with pytest.raises(refeval.RefevalError, match="worker process died"):
        list(parallel_map(os._exit, [1, 1], workers=2))


def test_spawned_workers_need_no_main_guard():
    options = {"config": str(ROOT / "configs/semantic.yaml"), "workers": 2}
    script = f"""
import json, refeval, refeval.runtime.workers
refeval.runtime.workers.start_method = lambda: "spawn"
print(json.dumps(refeval.score(**{options!r}).summary()["metrics"]))
"""
    printed = subprocess.check_output([sys.executable, save("script.py", script)])
    assert rounded(json.loads(printed)) == rounded(
        refeval.score(**options | {"workers": 1}).summary()["metrics"]
    )


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("compare --fail", "--fail-on-regression"),
        ("score --task f", "fewshot"),
        ("score --coords ge", "gemini"),
        ("score --classes a", "ade20k"),
        ("report --format h", "html"),
        ("eval --mode s", "seg"),
        ("fetch sb", "sbd"),
    ],
)
def test_shell_completion(typed, offered):
    asked = {
        "_REFEVAL_COMPLETE": "bash_complete",
        "COMP_WORDS": f"refeval {typed}",
        "COMP_CWORD": str(len(typed.split())),
    }
    assert process(env=os.environ | asked).stdout == f"plain,{offered}\n"


@pytest.mark.skipif(not shutil.which("bash"), reason="needs bash")
def test_the_manuals_line_sets_up_completion_in_bash():
    script = """
        eval "$(_REFEVAL_COMPLETE=bash_source refeval)"
        COMP_WORDS=(refeval score --task f)
        COMP_CWORD=3
        _refeval_completion refeval
        echo "${COMPREPLY[@]}"
    """
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    shell = subprocess.run(
        ["bash", "-c", script], env=os.environ | {"PATH": path}, capture_output=True, check=True
    )
    assert shell.stdout == b"fewshot\n"
