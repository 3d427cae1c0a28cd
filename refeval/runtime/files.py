"""The cache folder, locks, and writes that leave the old file or the new one, never a part."""

import os
import re
import shutil
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from refeval.core.errors import RefevalError, explaining_os_errors
from refeval.core.messages import size_in_bytes

_PARTIAL_SUFFIX = ".refeval-partial"
# So much of a file's start tells whose it is. A row of ours may open with a very long reply.
_BYTES_TO_RECOGNISE = 1 << 24

IsOurs = Callable[[bytes], bool]
"""Tells from the start of a file whether refeval wrote it."""


def cache_folder() -> Path:
    """Return the folder that REFEVAL_CACHE names, or else the platform's cache folder."""
    configured = os.environ.get("REFEVAL_CACHE")
    if configured:
        return Path(configured).expanduser()
    from platformdirs import user_cache_path

    return user_cache_path("refeval", appauthor=False)


@contextmanager
def locked(path: Path, *, wait: bool = False) -> Iterator[None]:
    """Hold the lock file at `path`; if another process has it, `wait` or raise a RefevalError."""
    from filelock import FileLock, Timeout

    lock = FileLock(path, timeout=-1 if wait else 0, thread_local=False)
    with explaining_os_errors("write", path.parent):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            lock.acquire()
        except Timeout:
            cause = "another refeval process is writing here"
            remedy = "Wait for it to end, or use another folder."
            raise RefevalError(cause, where=path.parent, remedy=remedy) from None
    try:
        yield
    finally:
        lock.release()


@contextmanager
def replacing(path: Path, *, durable: bool = True) -> Iterator[BinaryIO]:
    """Open a hidden file that takes the place of `path` if the block ends without an error.

    A `durable` file is synced to disk first, so it survives a power cut as well as a kill.
    """
    writer_id = f"{os.getpid()}-{threading.get_native_id()}"
    partial = path.with_name(f".{path.name}.{writer_id}{_PARTIAL_SUFFIX}")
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
    """Raise a RefevalError if `folder` could not be written, without creating it.

    Call it before long work, so that the work is not lost at the end.
    """
    with explaining_os_errors("write", folder):
        for nearest in (folder, *folder.absolute().parents):
            if nearest.exists():
                break
        if not nearest.is_dir():
            raise NotADirectoryError(f"{nearest} is a file")
        if not os.access(nearest, os.W_OK | os.X_OK):
            raise PermissionError(f"{nearest} is read-only")


def require_space(folder: Path, size: int) -> None:
    """Raise a RefevalError unless the disk of `folder` has `size` bytes free."""
    free = shutil.disk_usage(folder).free
    if size > free:
        cause = f"this needs {size_in_bytes(size)} of disk, and {size_in_bytes(free)} is free"
        remedy = "Make room, or choose another disk with --data-dir."
        raise RefevalError(cause, where=folder, remedy=remedy)


def is_free(path: Path, is_ours: IsOurs) -> bool:
    """Tell whether a path may be written: it holds nothing, or what refeval wrote earlier."""
    with explaining_os_errors("write", path):
        if not path.exists():
            return True
        if not path.is_file():
            return False
        with path.open("rb") as file:
            start = file.read(_BYTES_TO_RECOGNISE)
    return not start or is_ours(start)


def require_free(path: Path, is_ours: IsOurs, flag: str = "--out") -> None:
    """Raise a RefevalError if writing `path` would replace what refeval did not write."""
    if not is_free(path, is_ours):
        cause = "refeval did not write this, and will not replace it"
        raise RefevalError(cause, where=path, remedy=f"Give {flag} another place, or move it.")


def first_line_has(*keys: str) -> IsOurs:
    """Make the test for JSON Lines of ours, whose first line has all of these keys."""
    return lambda start: has_keys(start.partition(b"\n")[0], *keys)


def has_keys(json_text: bytes, *keys: str) -> bool:
    """Tell whether JSON has all of these keys. It is not parsed, since it may be cut off."""
    return all(re.search(rf'"{key}"\s*:'.encode(), json_text) for key in keys)


def remove_partial_files(folder: Path) -> None:
    """Delete the half-written files that a killed process left in `folder`.

    The caller must hold the folder's lock, or a running process could lose its file.
    """
    for path in folder.glob(f".*{_PARTIAL_SUFFIX}"):
        path.unlink(missing_ok=True)
