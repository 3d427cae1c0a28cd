"""8-bit grey and palette PNGs, which most labels are. Opening them with Pillow takes up to four times as long."""

import struct
from typing import NamedTuple

import numpy as np
from zlib_ng import zlib_ng

from refeval.formats.pixels import Pixels

SIGNATURE = b"\x89PNG\r\n\x1a\n"
GREY, PALETTE = 0, 3

_HEADER = struct.Struct(">IIBBBBB")


class Png(NamedTuple):
    width: int
    height: int
    depth: int
    colour_type: int
    interlaced: bool
    palette: bytes
    compressed: bytes


def parse(content: bytes) -> Png:
    """Raises ValueError for a damaged file. Pillow does not check the pixels' checksums; this does."""
    view, position = memoryview(content), len(SIGNATURE)
    chunks: dict[bytes, list[memoryview]] = {b"IHDR": [], b"PLTE": [], b"IDAT": []}
    while (kind := content[position + 4 : position + 8]) != b"IEND":
        end = position + 8 + int.from_bytes(view[position : position + 4])
        if end + 4 > len(content):
            raise ValueError("the PNG is cut off")
        if kind in chunks:
            if zlib_ng.crc32(view[position + 4 : end]) != int.from_bytes(view[end : end + 4]):
                raise ValueError("the PNG fails its checksum")
            chunks[kind].append(view[position + 8 : end])
        position = end + 4
    header, palette, compressed = (b"".join(parts) for parts in chunks.values())
    if len(header) != _HEADER.size:
        raise ValueError("the PNG has no header")
    width, height, depth, colour_type, _, _, interlaced = _HEADER.unpack(header)
    return Png(width, height, depth, colour_type, bool(interlaced), palette, compressed)


def byte_pixels(png: Png) -> Pixels | None:
    """The pixels, if each is a byte. Palette images store their rows as they are, and need only be unpacked."""
    if (
        png.depth != 8
        or png.colour_type not in (GREY, PALETTE)
        or png.interlaced
        or not png.width * png.height
    ):
        return None
    # A grey image usually shows a filter in its first rows, and need not be unpacked twice.
    may_be_plain = png.colour_type == PALETTE or not _rows(png, min(png.height, 24))[:, 0].any()
    if may_be_plain and not (rows := _rows(png, png.height))[:, 0].any():
        return rows[:, 1:].copy()
    from PIL import Image

    # Pillow's decoder undoes the rows' filters. Called directly, it skips the parsing that has been done.
    image = Image.frombytes("L", (png.width, png.height), png.compressed, "zip", "L")
    return np.frombuffer(image.tobytes(), dtype=np.uint8).reshape(png.height, png.width)


def _rows(png: Png, count: int) -> Pixels:
    """The first rows, each after the byte that names its filter."""
    size = count * (png.width + 1)
    try:
        raw = zlib_ng.decompressobj().decompress(png.compressed, size)
    except zlib_ng.error as error:  # type: ignore[misc]
        raise ValueError("the PNG's pixels are damaged") from error
    if len(raw) != size:
        raise ValueError("the PNG's pixels are cut off")
    return np.frombuffer(raw, dtype=np.uint8).reshape(count, png.width + 1)


def encode(pixels: Pixels, palette: bytes = b"") -> bytes:
    """An 8-bit grey PNG, or a palette one."""
    height, width = pixels.shape
    rows = np.zeros((height, width + 1), dtype=np.uint8)
    rows[:, 1:] = pixels
    chunks = [
        (b"IHDR", _HEADER.pack(width, height, 8, PALETTE if palette else GREY, 0, 0, 0)),
        *([(b"PLTE", palette)] if palette else []),
        (b"IDAT", zlib_ng.compress(rows.tobytes(), 2)),
        (b"IEND", b""),
    ]
    framed = (
        len(data).to_bytes(4) + kind + data + zlib_ng.crc32(kind + data).to_bytes(4)
        for kind, data in chunks
    )
    return SIGNATURE + b"".join(framed)
