"""A file's text as blocks of UTF-8, whatever its compression, encoding and line ends."""

import codecs
import io
import re
import sys
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO

from refeval.core.conversion import STANDARD_INPUT
from refeval.core.errors import RefevalError, explaining_os_errors
from refeval.core.finding import Finding, note
from refeval.core.progress import Advance, progress

_BLOCK = 1 << 19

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
def open_blocks(path: Path, encoding: str | None, findings: list[Finding]) -> Iterator[Iterator[bytes]]:
    """Blocks of whole lines, without a byte-order mark."""
    source = source_name(path)
    with explaining_os_errors("read", source), ExitStack() as stack:
        if path == STANDARD_INPUT:
            stream, size = sys.stdin.buffer, None
        else:
            stream, size = stack.enter_context(path.open("rb")), path.stat().st_size
        start = stream.read(_BLOCK)
        if start.startswith(b"\x1f\x8b"):
            size = None
        advance = stack.enter_context(progress(f"Reading {path.name}", size, "B"))
        chunks = _chunks(start, stream, source, advance)
        yield _checked(_whole_lines(_transcoded(chunks, encoding, source)), source, findings)


def _chunks(start: bytes, stream: IO[bytes], source: str, advance: Advance) -> Iterator[bytes]:
    if start.startswith(b"\x1f\x8b"):
        import gzip

        stream = gzip.GzipFile(fileobj=io.BytesIO(start + stream.read()))  # type: ignore[assignment]
        start = b""
    try:
        chunk = start or stream.read(_BLOCK)
        while chunk:
            advance(len(chunk))
            yield chunk
            chunk = stream.read(_BLOCK)
    except (EOFError, zlib.error) as error:
        cause = "the gzip data is cut off or damaged"
        raise RefevalError(cause, where=source, remedy="Copy or compress the file again.") from error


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
        raise RefevalError(f"it is cut off, or is not {encoding} text", where=source, remedy=remedy) from error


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


def _whole_lines(chunks: Iterator[bytes]) -> Iterator[bytes]:
    pending: list[bytes] = []
    for chunk in chunks:
        if end := chunk.rfind(b"\n") + 1:
            yield b"".join([*pending, memoryview(chunk)[:end]])
            pending = []
        pending.append(chunk[end:])
    if rest := b"".join(pending):
        yield rest


def _checked(blocks: Iterator[bytes], source: str, findings: list[Finding]) -> Iterator[bytes]:
    for block in blocks:
        # Classic Mac OS line ends, which Excel for Mac still offers.
        if b"\r" in block and block.count(b"\r") > 2 * block.count(b"\n"):
            block = re.sub(rb"\r+\n|\r", b"\n", block)
        try:
            # Not final: a file that is cut off inside a character is better reported by its parser.
            whole = len(block) if block.isascii() else codecs.utf_8_decode(block, "strict", False)[1]
        except UnicodeDecodeError:
            yield _from_windows_1252(block, source, findings)
        else:
            yield block if whole == len(block) else block.decode(errors="replace").encode()


def _from_windows_1252(block: bytes, source: str, findings: list[Finding]) -> bytes:
    """Western text has a non-ASCII byte here and there. Longer runs are a script that we cannot guess."""
    runs = re.findall(rb"[\x80-\xff]+", block)
    if sum(map(len, runs)) > 1.5 * len(runs):
        remedy = "Name its encoding, as in --set encoding=gbk, or save it as UTF-8."
        raise RefevalError("it is not UTF-8 text", where=source, remedy=remedy)
    message = f"{source} is not UTF-8 and was read as Windows-1252. If that is wrong, use --set encoding=NAME."
    if (finding := note("encoding-guessed", message)) not in findings:
        findings.append(finding)
    return block.decode("cp1252", errors="replace").encode()
