"""Writes that leave the old file or the new one, never a part of either."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from refeval.core.errors import explaining_os_errors


@contextmanager
def replacing(path: Path, *, durable: bool = True) -> Iterator[BinaryIO]:
    """Open a hidden file that takes the place of `path` if the block ends well.

    A `durable` one is on the disk first, and so survives a power cut as well as a kill.
    """
    partial = path.with_name(f".{path.name}.{os.getpid()}-{threading.get_native_id()}.refeval-partial")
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
            partial.unlink(missing_ok=True)
            raise


def remove_partial_files(folder: Path) -> None:
    """What a killed process left behind. Only for the holder of the folder's lock."""
    for path in folder.glob(".*.refeval-partial"):
        path.unlink(missing_ok=True)
