"""Keep annotations that are slow to parse in the cache folder, until their files change.

A cache file holds a SHA-1 checksum, and then the packed rows of each split as a MessagePack map.
"""

import hashlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

import msgspec

from refeval.core.errors import RefevalError, explaining_os_errors
from refeval.runtime.files import cache_folder, replacing

PackedSplits = dict[str, bytes]
"""Each split's rows as a MessagePack list, so that only the splits in use are decoded."""

# It is part of the file's name. Raise it when the rows change, so that older files go unused.
_FORMAT = 1
# The size of a SHA-1 digest.
_CHECKSUM_BYTES = 20
# 96 bits, which two sets of files will not share by chance.
_NAME_DIGITS = 24


def parse_once(files: Sequence[Path], parse: Callable[[], PackedSplits]) -> PackedSplits:
    """Return what `parse` makes of these files, from the cache if they have not changed."""
    path = cache_folder() / "annotations" / f"{_fingerprint(files)}-{_FORMAT}"
    splits = _load(path)
    if splits is None:
        splits = parse()
        _save(path, splits)
    return splits


def _fingerprint(files: Sequence[Path]) -> str:
    """Hash the files' paths, sizes and times of change, without reading them."""
    facts = []
    for file in files:
        with explaining_os_errors("read", file):
            status = file.stat()
            facts.append((str(file.resolve()), file.name, status.st_size, status.st_mtime_ns))
    return hashlib.sha256(ascii(facts).encode()).hexdigest()[:_NAME_DIGITS]


def _load(path: Path) -> PackedSplits | None:
    """Read a cache file. None if it is absent or damaged."""
    with suppress(OSError, msgspec.DecodeError):
        content = memoryview(path.read_bytes())
        body = content[_CHECKSUM_BYTES:]
        if _checksum(body) == content[:_CHECKSUM_BYTES]:
            return msgspec.msgpack.decode(body, type=PackedSplits)
    return None


def _save(path: Path, splits: PackedSplits) -> None:
    # A cache that cannot be written only costs time.
    with suppress(RefevalError), replacing(path, durable=False) as stream:
        body = msgspec.msgpack.encode(splits)
        stream.write(_checksum(body) + body)


def _checksum(content: bytes | memoryview) -> bytes:
    return hashlib.sha1(content, usedforsecurity=False).digest()
