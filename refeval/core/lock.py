"""One process at a time in a folder. The system frees the lock when its holder dies."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from refeval.core.errors import RefevalError, explaining_os_errors


@contextmanager
def locked(path: Path, *, wait: bool = False) -> Iterator[None]:
    from filelock import FileLock, Timeout

    lock = FileLock(path, timeout=-1 if wait else 0, thread_local=False)
    with explaining_os_errors("write", path.parent):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            lock.acquire()
        except Timeout:
            cause = "another refeval process is writing here"
            raise RefevalError(cause, where=path.parent, remedy="Wait for it to end, or use another folder.") from None
    try:
        yield
    finally:
        lock.release()
