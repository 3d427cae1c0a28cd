"""Run a function over many jobs on a Dask cluster, whose workers read the same files as this process."""

import asyncio
import hashlib
import json
import logging
import os
import pickle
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

_SECONDS_BETWEEN_CHECKS = 1.0


@cache
def _source_digest() -> str:
    digest = hashlib.sha256()
    for path in sorted(Path(__file__).parents[1].rglob("*.py"), key=Path.as_posix):
        digest.update(path.read_bytes().replace(b"\r\n", b"\n"))
    return digest.hexdigest()[:8]


def _release() -> str:
    """Two installs from git may differ and have one version number."""
    return f"{sys.modules['refeval'].__version__} (source {_source_digest()})"


def _on_worker(release: str, call: bytes, files: Sequence[str]) -> tuple[str, Any, list[str]]:
    """The worker's release, the call's result or error, and the files that it cannot read.

    Other releases are asked in this way too, so the name, the arguments and the first value must never change.
    """
    if _release() != release:
        return _release(), None, []
    try:
        result = pickle.loads(call)()
    except RefevalError as error:
        result = error
    return release, result, [file for file in files if not _can_read(file)]


def _can_read(file: str) -> bool:
    return os.path.isfile(file) and os.access(file, os.R_OK)  # noqa: PTH113 (it never raises)


class _Call(NamedTuple):
    """Its pickle runs `_on_worker` when it is loaded. The scheduler sees only bytes, and needs no refeval."""

    function: Callable[[], object]
    files: Sequence[str] = ()

    def __reduce__(self) -> tuple[Any, ...]:
        return _on_worker, (_release(), pickle.dumps(self.function), self.files)


class Cluster:
    def __init__(self, client: Any, address: str, patience: float) -> None:
        self._client, self._address, self._patience = client, address, patience
        self._check_workers()

    @property
    def threads(self) -> int:
        with self._explaining_errors():
            return sum(self._client.nthreads(callback_timeout=self._patience).values())

    def parallel_map(
        self,
        function: Callable[[Job], Result],
        jobs: Iterable[Job],
        files_of: Callable[[Job], Sequence[str]],
    ) -> Iterator[Result]:
        """The results in the order of the jobs. Dask gives the jobs of a lost worker to the others."""
        pending: deque[Any] = deque()
        in_flight = 0
        for number, job in enumerate(jobs):
            if number % 100 == 0:  # Workers come and go.
                in_flight = max(32, 8 * self.threads)
            call = _Call(
                partial(limits.call_within, limits.current(), function, job), files_of(job)
            )
            with self._explaining_errors():
                pending.append(
                    self._client.submit(
                        pickle.loads, pickle.dumps(call), key=f"refeval-{uuid.uuid4().hex}"
                    )
                )
            while len(pending) > in_flight:
                yield self._result(pending.popleft())
        while pending:
            yield self._result(pending.popleft())

    def _check_workers(self) -> None:
        """Those that join later are checked with each job."""
        with self._explaining_errors():
            replies = self._client.run(pickle.loads, pickle.dumps(_Call(tuple)), on_error="return")
        for worker, reply in sorted(replies.items()):
            if isinstance(reply, ImportError):
                raise _mismatch(f"the worker {worker}", reply)
            if isinstance(reply, tuple) and reply[0] != _release():
                raise _mismatch(f"the worker {worker}", reply[0])

    def _result(self, future: Any) -> Any:
        release, result, unreadable = self._wait_for(future)
        if release != _release():
            raise _mismatch(self._worker_of(future), release)
        # A file that nobody can read is the same fault as without a cluster, and gets the same treatment.
        if unseen := next(filter(_can_read, unreadable), None):
            remedy = "Put the files on a file system that every worker has at the same path, or leave out --scheduler."
            raise RefevalError(
                f"{self._worker_of(future)} cannot see this file", where=unseen, remedy=remedy
            )
        if isinstance(result, RefevalError):
            raise result
        return result

    def _worker_of(self, future: Any) -> str:
        with self._explaining_errors():
            return next(
                (f"the worker {each}" for each in self._client.who_has([future])[future.key]),
                "a worker",
            )

    def _wait_for(self, future: Any) -> Any:
        last_staffed, announced = time.monotonic(), False
        while True:
            with self._explaining_errors(), suppress(TimeoutError):
                return future.result(timeout=_SECONDS_BETWEEN_CHECKS)
            if self.threads:
                last_staffed = time.monotonic()
            elif time.monotonic() - last_staffed > self._patience:
                remedy = "Start some with `dask worker ADDRESS`, or wait longer with --set cluster_timeout=SECONDS."
                cause = f"the cluster has had no workers for {self._patience:g} s"
                raise IncompleteError(cause, where=self._address, remedy=remedy)
            elif not announced:
                announce(f"Waiting for workers at {self._address}")
                announced = True

    @contextmanager
    def _explaining_errors(self) -> Iterator[None]:
        from distributed import KilledWorker

        try:
            yield
        except KilledWorker as error:
            remedy = (
                "They may have run out of memory: see their logs, and raise their --memory-limit."
            )
            raise RefevalError(
                "one batch ended several workers", where=self._address, remedy=remedy
            ) from error
        except ImportError as error:
            raise _mismatch("a worker", error) from error
        except Exception as error:
            # Dask says so in several ways, a bare Exception among them.
            if isinstance(error, CancelledError | OSError) or self._client.status != "running":
                remedy = "When it is back, run the same command again."
                raise IncompleteError(
                    "the scheduler was lost", where=self._address, remedy=remedy
                ) from error
            raise


def _mismatch(worker: str, found: str | ImportError) -> RefevalError:
    has = (
        f"refeval {found}"
        if isinstance(found, str)
        else f"no refeval, or another version ({found})"
    )
    remedy = "Install the same refeval everywhere, then restart the workers."
    return RefevalError(f"{worker} has {has}, and this is {_release()}", remedy=remedy)


@contextmanager
def connect(scheduler: str, patience: float) -> Iterator[Cluster]:
    """`scheduler` is an address, or the file that `dask scheduler --scheduler-file` wrote."""
    try:
        from distributed import Client
    except ImportError as error:
        remedy = "Install the extra: pip install '.[cluster]' in refeval's folder, or pip install 'dask[distributed]'."
        raise RefevalError("--scheduler needs Dask", remedy=remedy) from error
    address = _address_in(Path(scheduler)) if scheduler.endswith(".json") else scheduler
    with _without_dask_logs():
        try:
            _require_scheduler(address, patience)
            client = Client(address, timeout=patience, set_as_default=False, name="refeval")
        except Exception as error:  # Each of its transports has errors of its own.
            cause = f"no Dask scheduler answers ({str(error) or f'no reply in {patience:g} s'})"
            remedy = "Check that `dask scheduler` is running, and give the address that it prints: tcp://HOST:8786."
            raise RefevalError(cause, where=address, remedy=remedy) from error
        try:
            yield Cluster(client, address, patience)
        finally:
            with suppress(TimeoutError):
                client.close(timeout=_SECONDS_BETWEEN_CHECKS)


def _require_scheduler(address: str, patience: float) -> None:
    """A Client waits for ever on a port that is open and silent, as a dashboard's is."""
    from distributed import Security, rpc

    async def identify() -> Any:
        async with rpc(
            address, timeout=patience, connection_args=Security().get_connection_args("client")
        ) as peer:
            return await asyncio.wait_for(peer.identity(), patience)

    with ThreadPoolExecutor(1) as thread:  # A notebook has an event loop running in this one.
        kind = thread.submit(asyncio.run, identify()).result()["type"]
    if "Scheduler" not in kind:
        raise ValueError(f"it is a {kind}")


def _address_in(path: Path) -> str:
    with explaining_os_errors("read", path):
        content = path.read_bytes()
    try:
        return str(json.loads(content)["address"])
    except (ValueError, LookupError, TypeError) as error:
        remedy = "Give the file that `dask scheduler --scheduler-file` wrote."
        raise RefevalError("it holds no address", where=path, remedy=remedy) from error


@contextmanager
def _without_dask_logs() -> Iterator[None]:
    """It logs a traceback for each fault that we explain ourselves."""
    names = [name for name in logging.root.manager.loggerDict if name.startswith("distributed")]
    loggers = list(map(logging.getLogger, names))
    levels = [logger.level for logger in loggers]
    for logger in loggers:
        logger.setLevel(logging.CRITICAL + 1)
    try:
        yield
    finally:
        for logger, level in zip(loggers, levels, strict=True):
            logger.setLevel(level)
