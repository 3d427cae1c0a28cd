"""Annotations that are slow to parse are kept in the cache, for as long as their files stay the same."""

import hashlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

import msgspec

from refeval.core.atomic import replacing
from refeval.core.cache import cache_folder
from refeval.core.errors import RefevalError, explaining_os_errors

_FORMAT = 1
_CHECKSUM_SIZE = 20


def remembered(files: Sequence[Path], read: Callable[[], dict[str, bytes]]) -> dict[str, bytes]:
    path = cache_folder() / "annotations" / f"{_stamp(files)}-{_FORMAT}"
    with suppress(OSError, msgspec.DecodeError):
        content = memoryview(path.read_bytes())
        if _checksum(content[_CHECKSUM_SIZE:]) == content[:_CHECKSUM_SIZE]:
            return msgspec.msgpack.decode(content[_CHECKSUM_SIZE:], type=dict[str, bytes])
    parts = read()
    with suppress(RefevalError), replacing(path, durable=False) as stream:
        body = msgspec.msgpack.encode(parts)
        stream.write(_checksum(body) + body)
    return parts


def _stamp(files: Sequence[Path]) -> str:
    stamps = []
    for file in files:
        with explaining_os_errors("read", file):
            stamps.append((str(file.resolve()), file.name, file.stat().st_size, file.stat().st_mtime_ns))
    return hashlib.sha256(ascii(stamps).encode()).hexdigest()[:24]


def _checksum(content: bytes | memoryview) -> bytes:
    return hashlib.sha1(content, usedforsecurity=False).digest()
