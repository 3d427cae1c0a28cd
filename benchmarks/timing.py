"""Time whole processes."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from multiprocessing import Process
from pathlib import Path

REFEVAL = Path(sys.executable).with_name("refeval")
BASELINES = Path(__file__).with_name("baselines")

Command = Sequence[str | Path]


@dataclass(frozen=True)
class Timing:
    seconds: float
    megabytes: float
    """The peak resident memory of the largest process."""
    output: str


def baseline(name: str, *arguments: str | Path) -> Command:
    return [sys.executable, BASELINES / f"{name}.py", *arguments]


def time_once(command: Command) -> Timing:
    with tempfile.TemporaryFile("w+") as output:
        start = time.perf_counter()
        process = subprocess.Popen(command, stdout=output)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode:
            raise subprocess.CalledProcessError(process.returncode, command)
        output.seek(0)
        return Timing(
            seconds, usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3), output.read()
        )


def race(
    commands: Sequence[Command], repeats: int, before_each: Callable[[], object] = tuple
) -> list[Timing]:
    """The commands take turns, so that a busy moment of the machine slows them alike."""
    rounds = []
    for _ in range(repeats):
        before_each()
        rounds.append([time_once(command) for command in commands])
    return [
        Timing(
            statistics.median(t.seconds for t in runs),
            max(t.megabytes for t in runs),
            runs[0].output,
        )
        for runs in zip(*rounds, strict=True)
    ]


def aside(function: Callable[..., object], *arguments: object) -> None:
    """Prepare data in another process: a child starts with its parent's peak memory."""
    process = Process(target=function, args=arguments)
    process.start()
    process.join()
    if process.exitcode:
        sys.exit("the data could not be prepared")


def require_same(name: str, ours: float, theirs: float, within: float) -> None:
    if abs(ours - theirs) > within:
        sys.exit(f"{name} differs: refeval has {ours}, the baseline {theirs}")


def verdict(met: bool) -> str:
    return "met" if met else "MISSED"
