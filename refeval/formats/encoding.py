"""Bytes to text: charset-normalizer names the encoding, and `io.TextIOWrapper` decodes."""

import io
import math
import re
from collections.abc import Iterator
from functools import partial
from itertools import chain
from typing import BinaryIO, cast

from refeval.core.errors import RefevalError
from refeval.core.messages import Finding, note

# With more encodings to choose from, charset-normalizer misreads most Windows-1252 files.
_NARROW_ENCODINGS = ["utf_8", "cp1252"]
_WIDE_ENCODINGS = ["utf_16", "utf_16_le", "utf_16_be", "utf_32", "utf_32_le", "utf_32_be"]
# In UTF-16 and UTF-32, a table has a zero byte this near its start, if only in a comma.
_HEAD_SIZE = 64
# How garbled a reading may look to charset-normalizer. Read as Windows-1252, captions in French or
# Finnish reach about 0.25, and those in Russian or Chinese start at about 1.3.
_MOST_CHAOS = 1.0


def as_utf8(
    chunks: Iterator[bytes], named: str | None, source: str, findings: list[Finding]
) -> Iterator[bytes]:
    """Convert a file's chunks to UTF-8. A guess of Windows-1252 adds a note to `findings`.

    A byte-order mark beats the `named` encoding, since one name holds for all of a run's files.
    """
    chunk = next(chunks, b"")
    is_wide = b"\0" in chunk[:_HEAD_SIZE]
    # ASCII is UTF-8 already, and says nothing about the encoding of what follows.
    while chunk and chunk.isascii() and not (is_wide or named):
        yield chunk
        chunk = next(chunks, b"")
    if not chunk:
        return

    start = chunk + next(chunks, b"")  # The first accent may be in a cell that goes on.
    following = next(chunks, b"")
    if is_wide:
        encoding = _choose_encoding(_whole_units(start), _WIDE_ENCODINGS, named)
    else:
        sample = _cells_beyond_ascii(start, goes_on=bool(following))
        encoding = _choose_encoding(sample, _NARROW_ENCODINGS, named)
    if encoding is None and is_wide:
        remedy = "Save the rows as JSON Lines, JSON or CSV."
        raise RefevalError("it is binary data, not a table", where=source, remedy=remedy)
    if encoding is None:
        remedy = (
            "Name its encoding, as in --set encoding=gbk or encoding=cp1252, or save it as UTF-8."
        )
        raise RefevalError("it is not UTF-8 text", where=source, remedy=remedy)
    if encoding == "cp1252" and not named:
        message = (
            f"{source} is not UTF-8 and was read as Windows-1252. "
            "If that is wrong, use --set encoding=NAME."
        )
        findings.append(note("encoding-guessed", message))

    stream = cast(BinaryIO, _ChunkStream(chain([start, following], chunks)))
    try:
        with io.TextIOWrapper(stream, encoding, newline="") as reader:
            texts = iter(partial(reader.read, len(chunk)), "")
            yield next(texts, "").removeprefix("\ufeff").encode()
            yield from map(str.encode, texts)
    except UnicodeError as error:
        cause = f"it is cut off, or is not {encoding.replace('_', '-')} text"
        remedy = "If it is whole, name its encoding with --set encoding=NAME, or save it as UTF-8."
        raise RefevalError(cause, where=source, remedy=remedy) from error


def _choose_encoding(sample: bytes, candidates: list[str], named: str | None) -> str | None:
    """Ask charset-normalizer for the sample's encoding. None if every reading looks garbled."""
    from charset_normalizer import from_bytes

    matches = from_bytes(
        sample, cp_isolation=candidates, threshold=math.inf, preemptive_behaviour=False
    )
    best = matches.best()
    if best and best.bom:
        return best.encoding
    if named and "utf_8" in candidates:
        return named
    # Valid UTF-8 is no accident, however garbled a model's replies may look.
    if any(match.encoding == "utf_8" for match in matches):
        return "utf_8"
    # A column of `€` looks garbled, but in other scripts the bytes beyond ASCII come in runs.
    has_lone_bytes = "cp1252" in candidates and not re.search(rb"[\x80-\xff]{2}", sample)
    if best and (best.chaos < _MOST_CHAOS or has_lone_bytes):
        return best.encoding
    return named


def _cells_beyond_ascii(start: bytes, *, goes_on: bool) -> bytes:
    """Take the cells that show an encoding. The library looks at few places, and may miss them."""
    *cells, last = re.split(rb'[",;\t\r\n]', start)
    # Each comes once, since `été` thirty times would look garbled.
    sample = b" ".join(cell for cell in dict.fromkeys(cells) if not cell.isascii())
    if sample or goes_on:  # The last cell may end within a character.
        return sample
    return last


def _whole_units(start: bytes) -> bytes:
    """Shorten UTF-16 or UTF-32 until it ends in an ASCII character, and so in a whole one."""
    end = len(start) - len(start) % 4
    while end > 4 and not start[end - 2 : end].isascii():
        end -= 4
    return start[:end]


class _ChunkStream(io.BufferedIOBase):
    """Chunks of bytes as a stream, for `io.TextIOWrapper` to read."""

    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks = chunks
        self._chunk = io.BytesIO()

    def readable(self) -> bool:
        return True

    def read1(self, size: int = -1, /) -> bytes:
        data = self._chunk.read(size)
        if not data:
            self._chunk = io.BytesIO(next(self._chunks, b""))
            data = self._chunk.read(size)
        return data
