"""Reading a file as blocks of UTF-8 or as lines, whatever its compression and encoding."""

import io
import os
import re
import sys
import zlib
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from itertools import chain
from pathlib import Path
from typing import BinaryIO, cast

import numpy as np

from refeval.core.config import STANDARD_INPUT
from refeval.core.errors import RefevalError, explaining_os_errors
from refeval.core.messages import Finding
from refeval.formats.encoding import as_utf8
from refeval.formats.images import IMAGE_SUFFIXES, LABEL_SUFFIXES
from refeval.formats.values import composed
from refeval.runtime import limits
from refeval.runtime.progress import Advance, announce, progress

# Bytes read at a time. A multiple of four, so that a chunk of UTF-16 or UTF-32 holds whole units.
_BLOCK = 1 << 18
_GZIP_SIGNATURE = b"\x1f\x8b"
# Deflate spends at least two bits on a repeat of at most 258 bytes.
_BEST_DEFLATE_RATIO = 1032

_BINARY_FORMATS = {
    b"PK\x03\x04": "a zip archive",
    b"\xd0\xcf\x11\xe0": "an old Excel workbook",
    b"\x89PNG": "a PNG image",
    b"\xff\xd8\xff": "a JPEG image",
    b"\x93NUMPY": "a NumPy array",
    b"\x80": "a pickle",
    b"\xfd7zXZ": "an xz archive",
    b"\x28\xb5\x2f\xfd": "a Zstandard archive",
}

# Classic Mac OS ends lines with CR alone, and Excel for Mac still offers that. Windows has one CR
# for each LF, and Python's csv module on Windows often two.
_MOST_CRS_PER_LF = 2
_DOS_END_OF_FILE = "\x1a"

_SUFFIX = "|".join(map(re.escape, IMAGE_SUFFIXES + LABEL_SUFFIXES))
_FOLDER_OR_SUFFIX = re.compile(rf".*[/\\]|(?:{_SUFFIX})\Z", re.IGNORECASE)


def source_name(path: Path) -> str:
    """Return what messages call the file."""
    if path == STANDARD_INPUT:
        return "standard input"
    return str(path)


@contextmanager
def open_blocks(
    path: Path, encoding: str | None, findings: list[Finding]
) -> Iterator[Iterator[bytes]]:
    """Open a file or standard input, gzipped or not, and give its text as blocks of UTF-8.

    Each block ends at a line's end, except within a very long line. There is no byte-order mark.
    Without `encoding` it is detected, and a guess of Windows-1252 adds a note to `findings`.
    """
    source = source_name(path)
    with explaining_os_errors("read", source), ExitStack() as stack:
        if path == STANDARD_INPUT:
            stream = sys.stdin.buffer
            size = None
        else:
            stream = stack.enter_context(path.open("rb"))
            size = path.stat().st_size

        start = stream.read(_BLOCK)
        if start.startswith(_GZIP_SIGNATURE):
            if not size:  # A pipe cannot be rewound.
                stream = io.BytesIO(start + stream.read())
            stream = _open_gzip(stream, source)
            start = b""
            size = None

        advance = stack.enter_context(progress(f"Reading {path.name}", size, "B"))
        chunks = _read_chunks(start, stream, source, advance)
        start = next(chunks, b"")
        if not encoding:
            _refuse_binary(start, source)
        chunks = as_utf8(chain([start], chunks), encoding, source, findings)
        yield map(_convert_mac_line_ends, _cut_at_line_ends(chunks))


def whole_lines(blocks: Iterable[bytes], source: str) -> Iterator[tuple[range, bytes]]:
    """Regroup blocks so that each holds whole lines, and yield each after its line numbers."""
    max_line_bytes = limits.current().max_line_bytes
    next_number = 1
    unfinished: list[bytes] = []
    for block in blocks:
        if sum(map(len, unfinished)) + len(block) > max_line_bytes:
            lines = b"".join([*unfinished, block]).split(b"\n")
            for number, line in enumerate(lines, next_number):
                if len(line) > max_line_bytes:
                    raise line_too_long(source, number)

        end = block.rfind(b"\n") + 1
        if end:
            text = b"".join([*unfinished, block[:end]])
            unfinished = []
            numbers = range(next_number, next_number + _count_byte(text, b"\n"))
            next_number = numbers.stop
            yield numbers, text
        if end < len(block):
            unfinished.append(block[end:])
    if unfinished:
        yield range(next_number, next_number + 1), b"".join(unfinished)


def line_too_long(source: str, number: int) -> RefevalError:
    """Return the error for a line that passes `max_line_bytes`."""
    where = f"{source}, line {number}"
    return limits.exceeded("max_line_bytes", "the line has more than {} bytes", where)


def read_lines(path: Path) -> list[tuple[int, str]]:
    """Return the number and the stripped text of each line that is neither blank nor a comment."""
    findings: list[Finding] = []
    with open_blocks(path, None, findings) as blocks:
        content = b"".join(block for _, block in whole_lines(blocks, str(path)))
    if findings:  # A list has no report to hold the note, and takes no `encoding`.
        announce(f"{path} was read as Windows-1252. If that is wrong, save it as UTF-8.")

    lines = []
    for number, line in enumerate(content.decode().split("\n"), 1):
        text = line.strip()
        if text.strip(_DOS_END_OF_FILE) and not text.startswith("#"):
            lines.append((number, text))
    return lines


def read_ids(path: Path) -> list[str]:
    """Return the distinct ids in a file that has an id, or an image's paths, on each line."""
    ids = [id_in(line) for _, line in read_lines(path)]
    return list(dict.fromkeys(ids))


def id_in(line: str) -> str:
    """Return the id in a line such as `2007_33` or `images/2007_33.jpg labels/2007_33.png`."""
    # A bare name may hold spaces, so only a space after a suffix ends the first path.
    first_path = re.match(rf"(.+?(?:{_SUFFIX}))[\s,;]", line, re.IGNORECASE)
    name = first_path[1] if first_path else line
    return _FOLDER_OR_SUFFIX.sub("", composed(name).strip("\"' "))


def _open_gzip(packed: BinaryIO, source: str) -> BinaryIO:
    """Return the unpacked stream, after checking its size against `max_unpacked_bytes`.

    The bytes are counted: the size in gzip's trailer wraps at 4 GB, and is of one member only.
    """
    from gzip import GzipFile

    packed_size = packed.seek(0, os.SEEK_END)
    if packed_size * _BEST_DEFLATE_RATIO > limits.most_unpacked(packed_size):
        packed.seek(0)
        size = 0
        # Damage is reported when the stream is read for its text.
        with suppress(EOFError, OSError, zlib.error), GzipFile(fileobj=packed, mode="rb") as stream:
            for chunk in iter(partial(stream.read, _BLOCK), b""):
                size += len(chunk)
                limits.check_unpacked(size, packed_size, source)
    packed.seek(0)
    return cast(BinaryIO, GzipFile(fileobj=packed, mode="rb"))


def _read_chunks(start: bytes, stream: BinaryIO, source: str, advance: Advance) -> Iterator[bytes]:
    """Yield `start`, which was already read, and then the rest of the stream."""
    try:
        chunk = start or stream.read(_BLOCK)
        while chunk:
            advance(len(chunk))
            yield chunk
            chunk = stream.read(_BLOCK)
    except (EOFError, zlib.error) as error:
        cause = "the gzip data is cut off or damaged"
        remedy = "Copy or compress the file again."
        raise RefevalError(cause, where=source, remedy=remedy) from error


def _refuse_binary(start: bytes, source: str) -> None:
    """Raise an error that names the format, if a file starts as a binary one does."""
    remedy = "Save the rows as JSON Lines, JSON or CSV."
    for signature, kind in _BINARY_FORMATS.items():
        if start.startswith(signature):
            raise RefevalError(f"it is {kind}, not a table", where=source, remedy=remedy)


def _cut_at_line_ends(chunks: Iterator[bytes]) -> Iterator[bytes]:
    """Regroup chunks into blocks that end with a line, unless it is longer than a block."""
    rest = b""
    for chunk in chunks:
        end = chunk.rfind(b"\n") + 1
        if not end and len(rest) > _BLOCK:
            end = _cut_within_line(chunk)
        if end:
            yield b"".join([rest, memoryview(chunk)[:end]])
            rest = chunk[end:]
        else:
            rest += chunk
    if rest:
        yield rest


def _cut_within_line(chunk: bytes) -> int:
    """Return where to cut a chunk of whole characters, so that no CR is parted from its LF."""
    return len(chunk.rstrip(b"\r")) or len(chunk)


def _convert_mac_line_ends(block: bytes) -> bytes:
    """Replace CR by LF in a block whose lines end with CR alone."""
    if b"\r" in block and _count_byte(block, b"\r") > _MOST_CRS_PER_LF * _count_byte(block, b"\n"):
        return re.sub(rb"\r+\n|\r", b"\n", block)
    return block


def _count_byte(data: bytes, byte: bytes) -> int:
    """Count one byte's occurrences, several times as fast as `bytes.count`."""
    return int(np.count_nonzero(np.frombuffer(data, dtype=np.uint8) == ord(byte)))
