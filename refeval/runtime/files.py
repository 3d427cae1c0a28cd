"""Writes that leave the old file or the new one, never a part of either."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from refeval.core.errors import RefevalError, explaining_os_errors


def cache_folder() -> Path:
    if named := os.environ.get("REFEVAL_CACHE"):
        return Path(named).expanduser()
    from platformdirs import user_cache_path

    return user_cache_path("refeval", appauthor=False)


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
            raise RefevalError(
                cause, where=path.parent, remedy="Wait for it to end, or use another folder."
            ) from None
    try:
        yield
    finally:
        lock.release()


@contextmanager
def replacing(path: Path, *, durable: bool = True) -> Iterator[BinaryIO]:
    """Open a hidden file that takes the place of `path` if the block ends well.

    A `durable` one is on the disk first, and so survives a power cut as well as a kill.
    """
    partial = path.with_name(
        f".{path.name}.{os.getpid()}-{threading.get_native_id()}.refeval-partial"
    )
    with explaining_os_errors("write", path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with partial.open("wb") as file:
                yield file
                if durable:
                    file.flush()
                    os.fsync(file.fileno())
            partial.replace(path)
        except BaseException:
            with suppress(OSError):
                partial.unlink()
            raise


def require_writable(folder: Path) -> None:
    """Find out before long work, without making the folder."""
    with explaining_os_errors("write", folder):
        nearest = next(each for each in (folder, *folder.absolute().parents) if each.exists())
        if not nearest.is_dir():
            raise NotADirectoryError(f"{nearest} is a file")
        if not os.access(nearest, os.W_OK | os.X_OK):
            raise PermissionError(f"{nearest} is read-only")


def remove_partial_files(folder: Path) -> None:
    """What a killed process left behind. Only for the holder of the folder's lock."""
    for path in folder.glob(".*.refeval-partial"):
        path.unlink(missing_ok=True)
