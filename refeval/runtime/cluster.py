"""Run a function over many jobs on a Dask cluster whose workers see this process's files."""

import asyncio
import hashlib
import json
import logging
import os
import pickle
import re
import sys
import time
import uuid
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from refeval.core.errors import IncompleteError, RefevalError, explaining_os_errors
from refeval.runtime import limits
from refeval.runtime.progress import announce

Job = TypeVar("Job")
Result = TypeVar("Result")

# While a result is awaited, the scheduler is asked this often whether it has any workers.
_SECONDS_BETWEEN_CHECKS = 1.0
# Enough jobs are pending that no thread waits for its next one, and few enough that memory stays
# level. The minimum gives work to workers that have yet to join.
_PENDING_JOBS_PER_THREAD = 8
_MIN_PENDING_JOBS = 32
# Workers come and go, so their threads are counted again after this many jobs.
_JOBS_BETWEEN_COUNTS = 100
# What Python says on a worker that has refeval, but in a version whose modules are elsewhere.
_MISSING_SUBMODULE = re.compile(r"No module named 'refeval\.[\w.]+'")


@contextmanager
def connect(scheduler: str, patience: float) -> Iterator["Cluster"]:
    """Connect to a Dask scheduler, and yield its cluster.

    `scheduler` is an address, or the file that `dask scheduler --scheduler-file` wrote.
    `patience` is how many seconds to wait for the scheduler, and later for workers.
    """
    try:
        from distributed import Client
    except ImportError as error:
        remedy = (
            "Install the extra: pip install '.[cluster]' in refeval's folder, "
            "or pip install 'dask[distributed]'."
        )
        raise RefevalError("--scheduler needs Dask", remedy=remedy) from error
    address = _read_address(Path(scheduler)) if scheduler.endswith(".json") else scheduler
    with _without_dask_logs():
        try:
            _require_scheduler(address, patience)
            client = Client(address, timeout=patience, set_as_default=False, name="refeval")
        except Exception as error:  # Each of Dask's transports has errors of its own.
            reason = str(error) or f"no reply in {patience:g} s"
            cause = f"no Dask scheduler answers ({reason})"
            remedy = (
                "Check that `dask scheduler` is running, "
                "and give the address that it prints: tcp://HOST:8786."
            )
            raise RefevalError(cause, where=address, remedy=remedy) from error
        try:
            yield Cluster(client, address, patience)
        finally:
            with suppress(TimeoutError):
                client.close(timeout=_SECONDS_BETWEEN_CHECKS)


class Cluster:
    """A connected Dask cluster, whose workers must all run the same refeval as this process."""

    def __init__(self, client: Any, address: str, patience: float) -> None:
        self._client = client
        self._address = address
        self._patience = patience
        self._check_workers()

    @property
    def threads(self) -> int:
        """The number of threads that the workers have at present."""
        with self._explaining_errors():
            threads_by_worker = self._client.nthreads(callback_timeout=self._patience)
            return sum(threads_by_worker.values())

    def parallel_map(
        self,
        function: Callable[[Job], Result],
        jobs: Iterable[Job],
        files_of: Callable[[Job], Sequence[str]],
    ) -> Iterator[Result]:
        """Yield `function(job)` for each job, in order, computed by the workers.

        `files_of` names the files that a job reads, which its worker must be able to see.
        Dask gives the jobs of a lost worker to the others.
        """
        pending: deque[Any] = deque()
        max_pending = _MIN_PENDING_JOBS
        for number, job in enumerate(jobs):
            if number % _JOBS_BETWEEN_COUNTS == 0:
                max_pending = max(_MIN_PENDING_JOBS, _PENDING_JOBS_PER_THREAD * self.threads)
            run_job = partial(limits.call_within, limits.current(), function, job)
            pending.append(self._submit(_Call(run_job, files_of(job))))
            while len(pending) > max_pending:
                yield self._result(pending.popleft())
        while pending:
            yield self._result(pending.popleft())

    def _check_workers(self) -> None:
        """Raise a RefevalError if a worker has another refeval, or none.

        Workers that join later are checked with each job.
        """
        empty_call = _Call(tuple)
        with self._explaining_errors():
            replies = self._client.run(pickle.loads, pickle.dumps(empty_call), on_error="return")
        for address, reply in sorted(replies.items()):
            if isinstance(reply, ImportError):
                raise _mismatch(f"the worker {address}", reply)
            if isinstance(reply, tuple) and reply[0] != _release():
                raise _mismatch(f"the worker {address}", reply[0])

    def _submit(self, call: "_Call") -> Any:
        """Send a call to the scheduler, and return its future."""
        key = f"refeval-{uuid.uuid4().hex}"
        with self._explaining_errors():
            return self._client.submit(pickle.loads, pickle.dumps(call), key=key)

    def _result(self, future: Any) -> Any:
        """Return a job's result, or raise its error or what is wrong with its worker."""
        release, result, unreadable_files = self._wait_for(future)
        if release != _release():
            raise _mismatch(self._worker_of(future), release)
        for file in unreadable_files:
            # A file that cannot be read here either is treated as it is without a cluster.
            if _can_read(file):
                cause = f"{self._worker_of(future)} cannot see this file"
                remedy = (
                    "Put the files on a file system that every worker has at the same path, "
                    "or leave out --scheduler."
                )
                raise RefevalError(cause, where=file, remedy=remedy)
        if isinstance(result, RefevalError):
            raise result
        return result

    def _worker_of(self, future: Any) -> str:
        """Name the worker that holds a future's result, for a message."""
        with self._explaining_errors():
            addresses = self._client.who_has([future])[future.key]
        if not addresses:
            return "a worker"
        return f"the worker {addresses[0]}"

    def _wait_for(self, future: Any) -> Any:
        """Return a future's value, unless the cluster stays without workers for too long."""
        last_had_workers = time.monotonic()
        announced = False
        while True:
            with self._explaining_errors(), suppress(TimeoutError):
                return future.result(timeout=_SECONDS_BETWEEN_CHECKS)
            if self.threads:
                last_had_workers = time.monotonic()
            elif time.monotonic() - last_had_workers > self._patience:
                cause = f"the cluster has had no workers for {self._patience:g} s"
                remedy = (
                    "Start some with `dask worker ADDRESS`, "
                    "or wait longer with --set cluster_timeout=SECONDS."
                )
                raise IncompleteError(cause, where=self._address, remedy=remedy)
            elif not announced:
                announce(f"Waiting for workers at {self._address}")
                announced = True

    @contextmanager
    def _explaining_errors(self) -> Iterator[None]:
        """Turn Dask's errors about workers and the scheduler into RefevalErrors."""
        from distributed import KilledWorker

        try:
            yield
        except KilledWorker as error:
            cause = "one batch ended several workers"
            remedy = (
                "They may have run out of memory: see their logs, and raise their --memory-limit."
            )
            raise RefevalError(cause, where=self._address, remedy=remedy) from error
        except ImportError as error:
            raise _mismatch("a worker", error) from error
        except Exception as error:
            # Dask reports a lost scheduler in several ways, a bare Exception among them.
            if isinstance(error, CancelledError | OSError) or self._client.status != "running":
                cause = "the scheduler was lost"
                remedy = "When it is back, run the same command again."
                raise IncompleteError(cause, where=self._address, remedy=remedy) from error
            raise


class _Call(NamedTuple):
    """A function for a worker to call, and the files that it reads.

    Loading its pickle runs `_on_worker`. So the scheduler sees only bytes, and needs no refeval.
    """

    function: Callable[[], object]
    files: Sequence[str] = ()

    def __reduce__(self) -> tuple[Any, ...]:
        return _on_worker, (_release(), pickle.dumps(self.function), self.files)


def _on_worker(release: str, call: bytes, files: Sequence[str]) -> tuple[str, Any, list[str]]:
    """Run a pickled call, and return this release, the result or error, and the unreadable files.

    A worker with another release runs its own copy of this function, which skips the call and
    reports that release. For that, the module, the name, the arguments and the first value must
    agree between releases, and the reply must be a plain tuple. A worker whose refeval lacks this
    module raises an ImportError instead. The user is then told that the versions differ, but not
    which release the worker has.
    """
    if _release() != release:
        return _release(), None, []
    try:
        result = pickle.loads(call)()
    except RefevalError as error:
        result = error
    unreadable_files = [file for file in files if not _can_read(file)]
    return release, result, unreadable_files


def _can_read(file: str) -> bool:
    return os.path.isfile(file) and os.access(file, os.R_OK)  # noqa: PTH113 (it never raises)


def _release() -> str:
    """Name this refeval by its version and its source, as installs from git share a version."""
    return f"{sys.modules['refeval'].__version__} (source {_source_digest()})"


@cache
def _source_digest() -> str:
    """Return a short hash of the package's Python files, whatever their line endings."""
    package = Path(__file__).parents[1]
    digest = hashlib.sha256()
    for path in sorted(package.rglob("*.py"), key=Path.as_posix):
        digest.update(path.read_bytes().replace(b"\r\n", b"\n"))
    return digest.hexdigest()[:8]


def _mismatch(worker: str, found: str | ImportError) -> RefevalError:
    """Build the error for a worker that reported another release, or could not import this one."""
    if isinstance(found, str):
        installed = f"refeval {found}"
    elif _MISSING_SUBMODULE.fullmatch(str(found)):
        installed = f"another version of refeval ({found})"
    else:
        installed = f"no refeval, or another version ({found})"
    remedy = "Install the same refeval everywhere, then restart the workers."
    return RefevalError(f"{worker} has {installed}, and this is {_release()}", remedy=remedy)


def _require_scheduler(address: str, patience: float) -> None:
    """Raise unless a Dask scheduler answers at `address` within `patience` seconds.

    A Client would wait for ever on a port that is open and silent, as a dashboard's is.
    """
    from distributed import Security, rpc

    async def identify() -> Any:
        connection_args = Security().get_connection_args("client")
        async with rpc(address, timeout=patience, connection_args=connection_args) as peer:
            return await asyncio.wait_for(peer.identity(), patience)

    # In a notebook, this thread already runs an event loop.
    with ThreadPoolExecutor(1) as thread:
        identity = thread.submit(asyncio.run, identify()).result()
    if "Scheduler" not in identity["type"]:
        raise ValueError(f"it is a {identity['type']}")


def _read_address(path: Path) -> str:
    """Return the address in a scheduler file."""
    with explaining_os_errors("read", path):
        content = path.read_bytes()
    try:
        return str(json.loads(content)["address"])
    except (ValueError, LookupError, TypeError) as error:
        remedy = "Give the file that `dask scheduler --scheduler-file` wrote."
        raise RefevalError("it holds no address", where=path, remedy=remedy) from error


@contextmanager
def _without_dask_logs() -> Iterator[None]:
    """Silence Dask, which logs a traceback for each fault that we explain ourselves."""
    saved_levels = {}
    for name in list(logging.root.manager.loggerDict):
        if name.startswith("distributed"):
            logger = logging.getLogger(name)
            saved_levels[logger] = logger.level
            logger.setLevel(logging.CRITICAL + 1)
    try:
        yield
    finally:
        for logger, level in saved_levels.items():
            logger.setLevel(level)
