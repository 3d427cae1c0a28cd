"""Reading and writing 8-bit grey and palette PNGs, which most labels are.

Opening them with Pillow takes up to four times as long. Of 16-bit colour, which is also read here,
it keeps only the high bytes.
"""

import struct
from typing import NamedTuple

import numpy as np
from zlib_ng import zlib_ng

from refeval.formats.pixels import Pixels

SIGNATURE = b"\x89PNG\r\n\x1a\n"
# PNG's colour types.
GREY = 0
_RGB = 2
PALETTE = 3
_GREY_AND_ALPHA = 4

# Width, height, bit depth, colour type, and the methods of compression, filtering and interlacing.
_HEADER = struct.Struct(">IIBBBBB")
# A grey image usually shows a filter within this many rows, and is then not unpacked twice. The
# number changes only the speed.
_ROWS_TO_INSPECT = 24
# Labels shrink well even at a fast level.
_COMPRESSION_LEVEL = 2


class Png(NamedTuple):
    """A PNG's header, its palette and its compressed pixels."""

    width: int
    height: int
    depth: int
    colour_type: int
    interlaced: bool
    palette: bytes
    compressed: bytes
    is_animated: bool


def parse(content: bytes) -> Png:
    """Split a PNG into its parts, or raise ValueError if it is damaged.

    This verifies the pixels' checksums, which Pillow does not.
    """
    view = memoryview(content)
    chunks: dict[bytes, list[memoryview]] = {b"IHDR": [], b"PLTE": [], b"IDAT": [], b"fdAT": []}
    position = len(SIGNATURE)
    # A chunk is its length and kind, its data, and a checksum. All but the data take four bytes.
    while True:
        length = int.from_bytes(view[position : position + 4])
        kind = content[position + 4 : position + 8]
        if kind == b"IEND":
            break
        end = position + 8 + length
        if end + 4 > len(content):
            raise ValueError("the PNG is cut off")
        if kind in chunks:
            checksum = int.from_bytes(view[end : end + 4])
            if zlib_ng.crc32(view[position + 4 : end]) != checksum:
                raise ValueError("the PNG fails its checksum")
            chunks[kind].append(view[position + 8 : end])
        position = end + 4

    header = b"".join(chunks[b"IHDR"])
    if len(header) != _HEADER.size:
        raise ValueError("the PNG has no header")
    width, height, depth, colour_type, _, _, interlaced = _HEADER.unpack(header)
    palette = b"".join(chunks[b"PLTE"])
    compressed = b"".join(chunks[b"IDAT"])
    is_animated = bool(chunks[b"fdAT"])
    return Png(
        width, height, depth, colour_type, bool(interlaced), palette, compressed, is_animated
    )


def byte_pixels(png: Png) -> Pixels | None:
    """Return the pixels of an 8-bit grey or palette PNG, or None for any other kind."""
    if png.depth != 8 or png.colour_type not in (GREY, PALETTE):
        return None
    if png.interlaced or png.width == 0 or png.height == 0:
        return None

    # Palette images usually store their rows unfiltered, and need only be unpacked.
    if png.colour_type == PALETTE or not _has_filter(_unpack_rows(png, _ROWS_TO_INSPECT)):
        rows = _unpack_rows(png, png.height)
        if not _has_filter(rows):
            return rows[:, 1:].copy()

    from PIL import Image

    # Pillow's decoder undoes the filters. Called directly, it does not parse the file again.
    image = Image.frombytes("L", (png.width, png.height), png.compressed, "zip", "L")
    return np.frombuffer(image.tobytes(), dtype=np.uint8).reshape(png.height, png.width)


def wide_channels(png: Png) -> Pixels:
    """Return height x width x channels of a 16-bit PNG that has colour or alpha."""
    from PIL import Image

    def decoded(mode: str, layout: str) -> Pixels:
        size = (png.width, png.height)
        image = Image.frombytes(mode, size, png.compressed, "zip", layout, png.interlaced)
        return np.asarray(image)

    if png.colour_type == _GREY_AND_ALPHA:  # Its four bytes pass for four channels.
        return decoded("RGBA", "RGBA").view(">u2").astype(np.uint16)
    # Told that the bytes are in the other order, the decoder keeps the low ones.
    mode = "RGB" if png.colour_type == _RGB else "RGBA"
    high = decoded(mode, f"{mode};16B").astype(np.uint16)
    channels: Pixels = (high << 8) | decoded(mode, f"{mode};16L")
    return channels


def encode(pixels: Pixels, palette: bytes = b"") -> bytes:
    """Return the pixels as an 8-bit PNG, which is grey unless a palette is given."""
    height, width = pixels.shape
    rows = np.zeros((height, width + 1), dtype=np.uint8)  # A row's first byte is 0 for no filter.
    rows[:, 1:] = pixels
    colour_type = PALETTE if palette else GREY

    chunks = [_chunk(b"IHDR", _HEADER.pack(width, height, 8, colour_type, 0, 0, 0))]
    if palette:
        chunks.append(_chunk(b"PLTE", palette))
    chunks.append(_chunk(b"IDAT", zlib_ng.compress(rows.tobytes(), _COMPRESSION_LEVEL)))
    chunks.append(_chunk(b"IEND", b""))
    return SIGNATURE + b"".join(chunks)


def _unpack_rows(png: Png, count: int) -> Pixels:
    """Return up to `count` rows from the top, each after the byte that names its filter."""
    count = min(count, png.height)
    size = count * (png.width + 1)
    try:
        unpacked = zlib_ng.decompressobj().decompress(png.compressed, size)
    except zlib_ng.error as error:  # type: ignore[misc]
        raise ValueError("the PNG's pixels are damaged") from error
    if len(unpacked) != size:
        raise ValueError("the PNG's pixels are cut off")
    return np.frombuffer(unpacked, dtype=np.uint8).reshape(count, png.width + 1)


def _has_filter(rows: Pixels) -> bool:
    return bool(rows[:, 0].any())


def _chunk(kind: bytes, data: bytes) -> bytes:
    checksum = zlib_ng.crc32(kind + data)
    return len(data).to_bytes(4) + kind + data + checksum.to_bytes(4)
