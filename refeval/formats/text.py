"""A file's text as blocks of UTF-8, whatever its compression, encoding and line ends."""

import codecs
import io
import os
import re
import sys
import zlib
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

from refeval.core.config import STANDARD_INPUT
from refeval.core.errors import RefevalError, explaining_os_errors
from refeval.core.messages import Finding, note
from refeval.formats.images import IMAGE_SUFFIXES, LABEL_SUFFIXES
from refeval.runtime import limits
from refeval.runtime.progress import Advance, progress

_SUFFIX = "|".join(map(re.escape, IMAGE_SUFFIXES + LABEL_SUFFIXES))
_PATH_TO_ID = re.compile(rf".*[/\\]|(?:{_SUFFIX})\Z", re.IGNORECASE)


def read_lines(path: Path) -> list[tuple[int, str]]:
    """Each line that is neither blank nor a comment, with its number."""
    with open_blocks(path, None, []) as blocks:
        text = b"".join(block for _, block in whole_lines(blocks, str(path))).decode()
    lines = enumerate(map(str.strip, text.split("\n")), 1)
    return [
        (number, line) for number, line in lines if line.strip("\x1a") and not line.startswith("#")
    ]


def read_ids(path: Path) -> list[str]:
    """Also from lines such as `JPEGImages/2007_000033.jpg SegmentationClassAug/2007_000033.png`."""
    return list(dict.fromkeys(id_in(line) for _, line in read_lines(path)))


def id_in(line: str) -> str:
    # A bare name may hold spaces; a line of paths holds several.
    first = re.match(rf"(.+?(?:{_SUFFIX}))[\s,;]", line, re.IGNORECASE)
    return _PATH_TO_ID.sub("", (first[1] if first else line).strip("\"' "))


_BLOCK = 1 << 19
_BEST_DEFLATE_RATIO = 1032

# UTF-32's mark starts with UTF-16's, so it goes first.
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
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


def source_name(path: Path) -> str:
    return "standard input" if path == STANDARD_INPUT else str(path)


@contextmanager
def open_blocks(
    path: Path, encoding: str | None, findings: list[Finding]
) -> Iterator[Iterator[bytes]]:
    """Without a byte-order mark. Blocks end with a line, except within a very long one."""
    source = source_name(path)
    with explaining_os_errors("read", source), ExitStack() as stack:
        if path == STANDARD_INPUT:
            stream, size = sys.stdin.buffer, None
        else:
            stream, size = stack.enter_context(path.open("rb")), path.stat().st_size
        if (start := stream.read(_BLOCK)).startswith(b"\x1f\x8b"):
            packed = stream if size else io.BytesIO(start + stream.read())
            start, stream, size = b"", _unpacking(packed, source), None
        advance = stack.enter_context(progress(f"Reading {path.name}", size, "B"))
        chunks = _chunks(start, stream, source, advance)
        yield _checked(_cut_at_line_ends(_transcoded(chunks, encoding, source)), source, findings)


def whole_lines(blocks: Iterable[bytes], source: str) -> Iterator[tuple[range, bytes]]:
    """The blocks joined to whole lines, with the numbers of those."""
    most, first = limits.current().max_line_bytes, 1
    pending: list[bytes] = []
    for block in blocks:
        if sum(map(len, pending)) + len(block) > most:
            for number, line in enumerate(b"".join([*pending, block]).split(b"\n"), first):
                if len(line) > most:
                    raise line_too_long(source, number)
        if end := block.rfind(b"\n") + 1:
            text, pending = b"".join([*pending, block[:end]]), []
            yield range(first, first := first + text.count(b"\n")), text
        if end < len(block):
            pending.append(block[end:])
    if pending:
        yield range(first, first + 1), b"".join(pending)


def line_too_long(source: str, number: int) -> RefevalError:
    return limits.exceeded(
        "max_line_bytes", "the line has more than {} bytes", f"{source}, line {number}"
    )


def _unpacking(packed: BinaryIO, source: str) -> Any:
    """Its bytes are counted before any is parsed. The size in its trailer wraps at 4 GB, and is of one member only."""
    from gzip import GzipFile

    packed_size, size = packed.seek(0, os.SEEK_END), 0
    if packed_size * _BEST_DEFLATE_RATIO > limits.most_unpacked(packed_size):
        packed.seek(0)
        with suppress(EOFError, OSError, zlib.error), GzipFile(fileobj=packed, mode="rb") as stream:
            while chunk := stream.read(_BLOCK):
                limits.check_unpacked(size := size + len(chunk), packed_size, source)
    packed.seek(0)
    return GzipFile(fileobj=packed, mode="rb")


def _chunks(start: bytes, stream: BinaryIO, source: str, advance: Advance) -> Iterator[bytes]:
    try:
        chunk = start or stream.read(_BLOCK)
        while chunk:
            advance(len(chunk))
            yield chunk
            chunk = stream.read(_BLOCK)
    except (EOFError, zlib.error) as error:
        cause = "the gzip data is cut off or damaged"
        raise RefevalError(
            cause, where=source, remedy="Copy or compress the file again."
        ) from error


def _transcoded(chunks: Iterator[bytes], encoding: str | None, source: str) -> Iterator[bytes]:
    first = next(chunks, b"")
    if first.startswith(codecs.BOM_UTF8):
        first, encoding = first.removeprefix(codecs.BOM_UTF8), None
    elif (encoding := _marked_encoding(first) or encoding) is None:
        _refuse_binary(first, source)
    if encoding is None:
        yield first
        yield from chunks
        return
    decoder = codecs.getincrementaldecoder(encoding)()
    try:
        yield decoder.decode(first).encode()
        yield from (decoder.decode(chunk).encode() for chunk in chunks)
        decoder.decode(b"", final=True)
    except UnicodeError as error:
        remedy = "If it is whole, name its encoding with --set encoding=NAME, or save it as UTF-8."
        raise RefevalError(
            f"it is cut off, or is not {encoding} text", where=source, remedy=remedy
        ) from error


def _marked_encoding(start: bytes) -> str | None:
    for mark, encoding in _MARKS.items():
        if start.startswith(mark):
            return encoding
    # Without a mark, UTF-16 shows in the zero byte beside each ASCII letter.
    if re.match(rb"(?:[\t-~]\x00){2}", start):
        return "utf-16-le"
    return "utf-16-be" if re.match(rb"(?:\x00[\t-~]){2}", start) else None


def _refuse_binary(start: bytes, source: str) -> None:
    kind = next((kind for magic, kind in _BINARY_FORMATS.items() if start.startswith(magic)), None)
    if kind or b"\0" in start[:64]:
        cause = f"it is {kind or 'binary data'}, not a table"
        raise RefevalError(cause, where=source, remedy="Save the rows as JSON Lines, JSON or CSV.")


def _cut_at_line_ends(chunks: Iterator[bytes]) -> Iterator[bytes]:
    rest = b""
    for chunk in chunks:
        end = chunk.rfind(b"\n") + 1 or (_safe_cut(chunk) if len(rest) > _BLOCK else 0)
        if end:
            yield b"".join([rest, memoryview(chunk)[:end]])
        rest = chunk[end:] if end else rest + chunk
    if rest:
        yield rest


def _safe_cut(chunk: bytes) -> int:
    """Neither inside a character nor after the first half of a line end."""
    after_ascii = len(chunk.rstrip(b"\r" + bytes(range(0x80, 0x100))))
    return after_ascii or len(chunk.rstrip(bytes(range(0x80, 0xC0)))[:-1]) or len(chunk)


def _checked(blocks: Iterator[bytes], source: str, findings: list[Finding]) -> Iterator[bytes]:
    for block in blocks:
        # Classic Mac OS line ends, which Excel for Mac still offers.
        if b"\r" in block and block.count(b"\r") > 2 * block.count(b"\n"):
            block = re.sub(rb"\r+\n|\r", b"\n", block)
        try:
            # Not final: a file that is cut off inside a character is better reported by its parser.
            whole = (
                len(block) if block.isascii() else codecs.utf_8_decode(block, "strict", False)[1]
            )
        except UnicodeDecodeError:
            yield _from_windows_1252(block, source, findings)
        else:
            yield block if whole == len(block) else block.decode(errors="replace").encode()


def _from_windows_1252(block: bytes, source: str, findings: list[Finding]) -> bytes:
    """Western text has a non-ASCII byte here and there, or two inside a word. Other scripts we cannot guess."""
    inside_words = rb"(?<=[A-Za-z])[\xe0-\xff]{2}(?=[a-z])"
    runs = re.findall(rb"[\x80-\xff]+", re.sub(inside_words, b"\xe0", block))
    if sum(map(len, runs)) > 1.5 * len(runs):
        remedy = "Name its encoding, as in --set encoding=gbk, or save it as UTF-8."
        raise RefevalError("it is not UTF-8 text", where=source, remedy=remedy)
    message = f"{source} is not UTF-8 and was read as Windows-1252. If that is wrong, use --set encoding=NAME."
    if (finding := note("encoding-guessed", message)) not in findings:
        findings.append(finding)
    return block.decode("cp1252", errors="replace").encode()
