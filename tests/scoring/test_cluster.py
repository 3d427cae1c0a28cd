"""A real `dask scheduler` and real `dask worker` processes, on loopback."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

import pytest

from examples.generate.segmentation import object_rows
from refeval import RefevalError, score
from refeval.runtime import progress
from refeval.runtime.cluster import connect
from tests.helpers import ROOT, assert_says, cli, cli_json, process, refusal, rounded, save
from tests.servers import closed_address

pytest.importorskip("distributed", reason="needs the extra `cluster`")

MASKS = ROOT / "examples/masks.jsonl"
LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
# It runs in each worker as soon as that has joined.
REPORT_FOR_DUTY = """
import pathlib
def dask_setup(worker):
    worker.loop.add_callback(report, worker)
async def report(worker):
    await worker
    pathlib.Path({!r}).touch()
"""


class Dask:
    def __init__(self, folder, stack):
        self.folder, self.stack, self.file = folder, stack, folder / "scheduler.json"
        self.scheduler = self.start("scheduler", "--port", "0")
        self.wait_until(lambda: self.file.exists() and self.file.read_text().endswith("}"))
        self.address = json.loads(self.file.read_text())["address"]

    def start(self, command, *flags, **environment):
        arguments = [
            sys.executable,
            "-m",
            "dask",
            command,
            "--scheduler-file",
            self.file,
            *LOOPBACK,
            *flags,
        ]
        started = subprocess.Popen(
            arguments, cwd=self.folder, env=os.environ | environment, stderr=subprocess.DEVNULL
        )
        self.stack.enter_context(started)
        self.stack.callback(started.kill)
        return started

    def workers(self, count=1, prelude="", **environment):
        """`prelude` is Python that each runs first."""
        marks = [self.folder / f"worker-{time.monotonic_ns()}-{number}" for number in range(count)]
        flags = ["--no-nanny", "--nthreads", "1", "--local-directory", self.folder, "--preload"]
        started = [
            self.start("worker", *flags, prelude + REPORT_FOR_DUTY.format(str(mark)), **environment)
            for mark in marks
        ]
        self.wait_until(lambda: all(mark.exists() for mark in marks))
        return started

    @staticmethod
    def wait_until(holds):
        deadline = time.monotonic() + 120
        while not holds():
            assert time.monotonic() < deadline, "Dask did not start"
            time.sleep(0.05)


@pytest.fixture
def dask(tmp_path_factory):
    with ExitStack() as stack:
        yield Dask(tmp_path_factory.mktemp("dask"), stack)


@pytest.fixture(scope="module")
def staffed(tmp_path_factory):
    with ExitStack() as stack:
        cluster = Dask(tmp_path_factory.mktemp("dask"), stack)
        cluster.workers(2)
        yield cluster


@contextmanager
def after_batch(number, action):
    """Act at a certain point of the scoring, which its progress tells."""
    batches = []

    def advance(_):
        batches.append(None)
        if len(batches) == number:
            action()

    @contextmanager
    def display(title, *_):
        yield advance if title == "Scoring" else id

    token = progress.display.set(display)
    try:
        yield batches
    finally:
        progress.display.reset(token)


@pytest.fixture
def many_masks(monkeypatch):
    """Rows that make 100 batches."""
    monkeypatch.setattr("refeval.tasks.segmentation.mask._RLES_IN_A_BATCH", 64)
    rows = object_rows()
    return [
        rows[n % len(rows)] | {"id": n, "image": n // 3, "truth": rows[n % 7]["prediction"]}
        for n in range(6400)
    ]


@pytest.mark.parametrize(
    "arguments",
    [
        [ROOT / "examples/boxes.jsonl"],
        [MASKS],
        [ROOT / "examples/captions.jsonl"],
        [ROOT / "examples/judge/verdicts.jsonl"],
        [
            ROOT / "examples/episodes.jsonl",
            "--truth",
            ROOT / "examples/voc/VOC2012/SegmentationClass",
        ],
        ["-c", ROOT / "configs/semantic.yaml"],
    ],
    ids=["box", "mask", "caption", "judge", "fewshot", "semantic"],
)
def test_the_summary_equals_the_local_one(staffed, arguments):
    on_cluster = cli_json("score", *arguments, "--scheduler", staffed.address)
    assert rounded(on_cluster) == rounded(cli_json("score", *arguments))


def test_a_scheduler_file_and_a_quiet_process(staffed):
    done = process("score", MASKS, "--scheduler", staffed.file)
    assert (done.returncode, done.stdout, done.stderr) == (0, cli("score", MASKS).stdout, "")


def test_faults_of_the_input_are_the_local_ones(staffed):
    label = str(next((ROOT / "examples/predicted-labels").iterdir()))
    rows = [
        {"id": 1, "prediction": "absent.png", "truth": label},
        {"id": 2, "prediction": label, "truth": label},
    ]
    run = score(rows, classes="voc", scheduler=staffed.address)
    assert (run.counts["failed"], run.summary()) == (1, score(rows, classes="voc").summary())
    for options in ({"classes": 1}, {"classes": "voc", "max_image_pixels": 9}):
        assert refusal(rows, scheduler=staffed.address, **options) == refusal(rows, **options)


def test_a_worker_that_is_killed_midway_changes_nothing(dask, many_masks):
    rows, (victim, _) = many_masks, dask.workers(2)
    with after_batch(10, victim.kill) as batches:
        run = score(rows, scheduler=dask.address)
    assert (len(batches), victim.poll()) == (100, -9)
    assert rounded(run.summary()) == rounded(score(rows).summary())


@pytest.mark.parametrize("how", ["SIGKILL", "SIGSTOP"])
def test_a_scheduler_that_is_lost_midway(dask, many_masks, how):
    dask.workers()
    lose = partial(dask.scheduler.send_signal, getattr(signal, how))
    with after_batch(10, lose), pytest.raises(RefevalError, match="scheduler was lost") as caught:
        score(many_masks, scheduler=dask.address, cluster_timeout=3)
    assert caught.value.exit_status == 3


def test_a_batch_that_ends_its_workers(monkeypatch, request):
    monkeypatch.setenv("DASK_DISTRIBUTED__SCHEDULER__ALLOWED_FAILURES", "1")
    dask = request.getfixturevalue("dask")
    dask.workers(2)
    with (
        connect(dask.address, 15) as cluster,
        pytest.raises(RefevalError, match="one batch ended several workers"),
    ):
        list(cluster.parallel_map(os._exit, [1], lambda _: []))


def test_a_cluster_without_workers(dask):
    result = cli("score", MASKS, "--scheduler", dask.address, "--set", "cluster_timeout=2")
    assert result.exit_code == 3
    assert_says(result.stderr, "Waiting for workers", "no workers for 2 s", "dask worker")


@pytest.mark.parametrize(
    "form", ["closed", "tcp://{}", "tls://{}", "http://{}", "127.0.0.1", "absent.json"]
)
def test_an_unreachable_scheduler(form):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        place = f"127.0.0.1:{silent.getsockname()[1]}"
        address = (
            closed_address().replace("http", "tcp") if form == "closed" else form.format(place)
        )
        done = process(
            "score", MASKS, "--scheduler", address, "--set", "cluster_timeout=1", timeout=100
        )
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1), done.stderr
    assert done.stderr.startswith(f"error: {address}: ")


@pytest.mark.parametrize("joins_late", [False, True])
def test_a_worker_with_another_version(dask, joins_late):
    shutil.copytree(ROOT / "refeval", "other/refeval", ignore=shutil.ignore_patterns("__pycache__"))
    save("other/refeval/core/version.py", '__version__ = "0.0.7"')

    def start(*_):
        dask.workers(PYTHONPATH=str(Path("other").absolute()))

    token = progress.listener.set(start if joins_late else start())
    try:
        message = refusal(MASKS, scheduler=dask.address, cluster_timeout=120)
    finally:
        progress.listener.reset(token)
    assert_says(message, "the worker tcp://127.0.0.1:", "has refeval 0.0.7", "Install the same")


def test_a_worker_without_refeval(dask):
    dask.workers(prelude="import sys; sys.modules['refeval'] = None")
    assert_says(
        refusal(MASKS, scheduler=dask.address), "the worker tcp://127.0.0.1:", "has no refeval"
    )


@pytest.mark.skipif(
    not Path("/proc/self/cwd").exists(), reason="needs /proc for a path that differs by process"
)
@pytest.mark.parametrize("side", ["predictions", "truth"])
def test_a_path_that_workers_cannot_see(staffed, side):
    shutil.copytree(ROOT / "examples/predicted-labels", "local")
    paths = dict.fromkeys(["predictions", "truth"], Path("local")) | {side: "/proc/self/cwd/local"}
    message = refusal(**paths, classes="voc", scheduler=staffed.address)
    assert_says(
        message, "/proc/self/cwd/local/", "the worker tcp://127.0.0.1:", "cannot see this file"
    )


def test_without_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    assert "pip install '.[cluster]'" in refusal(MASKS, scheduler="tcp://127.0.0.1:9")
