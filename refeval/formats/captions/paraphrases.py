"""METEOR's table of five million paraphrases, indexed once into the user's cache."""

import mmap
import struct
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

import numpy as np
from zlib_ng import gzip_ng, zlib_ng

from refeval.core.atomic import replacing
from refeval.core.cache import cache_folder
from refeval.core.column import Hashes
from refeval.core.errors import RefevalError
from refeval.core.progress import progress
from refeval.formats.captions.meteor_words import installed_file
from refeval.metrics.meteor_matches import Paraphrases
from refeval.metrics.sentences import span_hashes

TABLE = "meteor/data/paraphrase-en.gz"

_FORMAT = 1
# The format, the size of the table's file, the numbers of phrases and of records, and a checksum of the rest.
_HEADER = struct.Struct("<5Q")


def load_paraphrases() -> Paraphrases:
    return _load(installed_file(TABLE), cache_folder() / f"paraphrases-{_FORMAT}.index")


@cache
def _load(table: Path, index: Path) -> Paraphrases:
    with suppress(OSError, ValueError, struct.error):
        return _read_index(index, table.stat().st_size)
    built = _build(table)
    arrays = (built.phrases, built.starts, built.targets)
    checksum = 0
    for array in arrays:
        checksum = zlib_ng.crc32(array.data, checksum)
    # Two processes write the same bytes, each whole. Without a cache to write to, the next run builds it again.
    with suppress(RefevalError), replacing(index, durable=False) as file:
        file.write(_HEADER.pack(_FORMAT, table.stat().st_size, len(built.phrases), len(built.targets), checksum))
        for array in arrays:
            file.write(array.data)
    return built


def _read_index(path: Path, table_size: int) -> Paraphrases:
    with path.open("rb") as file:
        content = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    version, size, phrases, records, checksum = _HEADER.unpack_from(content)
    body = memoryview(content)[_HEADER.size :]
    expected = (_FORMAT, table_size, 12 * phrases + 4 + 4 * records, zlib_ng.crc32(body))
    if (version, size, len(body), checksum) != expected:
        raise ValueError("the index is damaged, or is of another table")
    hashes = np.frombuffer(body[: 8 * phrases], dtype=np.uint64)
    numbers = np.frombuffer(body[8 * phrases :], dtype=np.int32)
    return Paraphrases(hashes, numbers[: phrases + 1], numbers[phrases + 1 :])


def _build(table: Path) -> Paraphrases:
    # A record is three lines: a probability that METEOR does not use, a phrase, and its paraphrase.
    sources, targets = (np.concatenate(side) for side in zip(*_hashed_records(table), strict=True))
    phrases = np.sort(np.concatenate([sources[np.append(True, sources[1:] != sources[:-1])], targets]))
    phrases = phrases[np.append(True, phrases[1:] != phrases[:-1])]
    numbers = np.searchsorted(phrases, sources).astype(np.int32)
    del sources
    starts = np.append(0, np.cumsum(np.bincount(numbers, minlength=len(phrases)))).astype(np.int32)
    # Stable, since the order of the table decides ties in the search.
    targets = targets[np.argsort(numbers, kind="stable")]
    places = [np.searchsorted(phrases, part).astype(np.int32) for part in np.array_split(targets, 16)]
    return Paraphrases(phrases, starts, np.concatenate(places))


def _hashed_records(table: Path) -> Iterator[tuple[Hashes, Hashes]]:
    with (
        table.open("rb") as packed,
        gzip_ng.open(packed) as stream,  # type: ignore[no-untyped-call]
        progress("Indexing METEOR's paraphrases, once", table.stat().st_size, "B") as advance,
    ):
        rest, done = b"", 0
        while block := stream.read(1 << 18):
            text = rest + block
            breaks = np.flatnonzero(np.frombuffer(text, dtype=np.uint8) == ord("\n"))
            ends = breaks[: len(breaks) // 3 * 3].reshape(-1, 3)
            sources, targets = span_hashes(text, ends[:, :2] + 1, ends[:, 1:]).T
            yield sources.copy(), targets.copy()
            rest = text[ends[-1, -1] + 1 :] if len(ends) else text
            advance(packed.tell() - done)
            done = packed.tell()
