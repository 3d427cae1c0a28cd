"""Run a function over many jobs, here or in other processes."""

import os
import signal
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, TypeVar

from refeval.core.errors import RefevalError
from refeval.runtime import limits

if TYPE_CHECKING:
    from concurrent.futures import Executor, Future

Job = TypeVar("Job")
Result = TypeVar("Result")

_SECONDS_TO_FINISH = 1.0


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def worker_count(asked: int | None, size: int, size_per_worker: int) -> int:
    """As many as were asked for; otherwise as many of the cores as the job's size repays."""
    return max(1, min(asked, size) if asked else min(usable_cores(), size // size_per_worker))


def parallel_map(
    function: Callable[[Job], Result], jobs: Iterable[Job], workers: int
) -> Iterator[Result]:
    """The results in the order of the jobs. Only a few jobs are in flight, so memory stays level."""
    # Once glibc has freed a block this large, it reuses smaller ones instead of mapping new pages for each.
    # That saves a quarter of the time on images.
    bytes(24 << 20)
    if workers == 1:
        yield from map(function, jobs)
        return
    with _processes(workers) as pool:
        pending: deque[Future[Result]] = deque()
        for job in jobs:
            with _main_module_hidden(), _ctrl_c_held_back():
                pending.append(pool.submit(limits.call_within, limits.current(), function, job))
            if len(pending) > 3 * workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def start_method() -> str:
    """Forking saves each worker the imports, but is only safe on Linux and with no other thread running."""
    return "fork" if sys.platform == "linux" and threading.active_count() == 1 else "spawn"


@contextmanager
def _processes(workers: int) -> Iterator["Executor"]:
    import multiprocessing
    from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor

    context = multiprocessing.get_context(start_method())
    hears_stop, says_stop = context.Pipe(duplex=False)
    pool = ProcessPoolExecutor(workers, context, _prepare_worker, (hears_stop,))
    try:
        yield pool
    except BrokenProcessPool as error:
        remedy = "It may have run out of memory. Try fewer with --workers, or --workers 1 for none."
        raise RefevalError("a worker process died", remedy=remedy) from error
    finally:
        # After an error or Ctrl-C, a worker may hang on a file. One that is sending its result must be let finish.
        deadline = threading.Timer(_SECONDS_TO_FINISH, says_stop.send, [None])
        deadline.start()
        pool.shutdown(cancel_futures=True)
        deadline.cancel()
        deadline.join()


def _prepare_worker(hears_stop: Any) -> None:
    """Leave Ctrl-C to the parent, and end when the parent says so or ends, even if it is killed."""
    import multiprocessing.connection

    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def follow_parent() -> None:
        if parent := multiprocessing.parent_process():
            multiprocessing.connection.wait([parent.sentinel, hears_stop])
            os._exit(1)

    threading.Thread(target=follow_parent, daemon=True).start()


@contextmanager
def _ctrl_c_held_back() -> Iterator[None]:
    """A worker inherits this, and so prints no traceback while it starts."""
    if sys.platform == "win32":
        yield
        return
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


@contextmanager
def _main_module_hidden() -> Iterator[None]:
    """A spawned worker runs the user's script again, unless it cannot find it. Our workers need nothing there."""
    main = vars(sys.modules["__main__"])
    saved = {name: value for name, value in main.items() if name in ("__file__", "__spec__")}
    main.update(dict.fromkeys(saved))
    try:
        yield
    finally:
        main.update(saved)
