"""TIFF, of which Pillow opens no 64 bits and only one page, and inverts tifffile's booleans."""

import io
import logging
import lzma
import math
import zlib
from collections.abc import Callable
from typing import Any

import numpy as np
import tifffile
from tifffile import COMPRESSION, PHOTOMETRIC, PREDICTOR, TiffFile, TiffPage

from refeval.core.errors import RefevalError
from refeval.formats.images import load_pages
from refeval.formats.labels.label import NotLabelsError
from refeval.formats.labels.rasters import Raster, of_channels, of_pillow_image
from refeval.formats.pixels import Pixels
from refeval.runtime.limits import check_shape, check_unpacked, most_unpacked

# tifffile needs a large package of codecs for any other, such as LZW. Pillow has those built in.
_PLAIN_COMPRESSIONS = (
    COMPRESSION.NONE,
    COMPRESSION.ADOBE_DEFLATE,
    COMPRESSION.DEFLATE,
    COMPRESSION.PACKBITS,
    COMPRESSION.LZMA,
)
_UNPACKERS: dict[int, Callable[[], Any]] = {
    COMPRESSION.ADOBE_DEFLATE: zlib.decompressobj,
    COMPRESSION.DEFLATE: zlib.decompressobj,
    COMPRESSION.LZMA: lzma.LZMADecompressor,
}
# Deflate cannot pack by a larger factor. LZMA reaches 7,000, so that this much grows to 30 MB.
_MOST_DEFLATE = 1032
_BYTES_AT_A_TIME = 4096
_PLAIN_DEPTHS = (1, 8, 16, 32, 64)
_MOST_CHANNELS = 4
# In the usual palettes, each colour but black has a channel this bright.
_DARKEST_COLOUR = 64

# Without a handler, its remarks on odd tags would be printed among our own messages.
logging.getLogger(tifffile.__name__).addHandler(logging.NullHandler())


def decode_tiff(content: bytes) -> Raster:
    """Decode all pages of a TIFF, or raise a ValueError if it is damaged."""
    try:
        with TiffFile(io.BytesIO(content)) as file:
            return _decode(file, content)
    except RefevalError:
        raise
    except Exception as error:  # Its parser and the codecs raise many kinds.
        raise ValueError(f"the TIFF is damaged ({error})") from error


def _decode(file: TiffFile, content: bytes) -> Raster:
    pages = _pages(file, content)
    first = pages[0]
    if any((page.shape, page.dtype) != (first.shape, first.dtype) for page in pages):
        cause = f"its {len(pages):,} pages differ in size or type"
        raise NotLabelsError(cause, remedy="Save each page by itself.")
    if first.samplesperpixel > _MOST_CHANNELS:
        cause = f"it has {first.samplesperpixel} channels"
        raise NotLabelsError(cause, remedy="Take the argmax over the classes first.")
    shape = _shape(file, pages)
    check_shape(shape)
    check_shape(first.tile or ())  # A tile may be larger than its image.

    _check_strips(pages, content)
    raster = _as_stored(pages) if _is_plain(first) else _through_pillow(content, pages)
    pixels = raster.pixels
    if len(pages) > 1:
        pixels = pixels.reshape(shape)
    if _is_stored_inverted(file, first):
        pixels = ~pixels
    return raster._replace(pixels=pixels)


def _pages(file: TiffFile, content: bytes) -> list[TiffPage]:
    """List the pages, without a thumbnail and a pyramid's smaller copies."""
    by_offset = {}
    for page in file.pages:
        if page.offset in by_offset:  # tifffile would go round for ever.
            raise ValueError("its pages form a loop")
        by_offset[page.offset] = page.aspage()
    pages = list(by_offset.values())
    link = file.pages.next_page_offset or 0
    if any(content[link : link + file.tiff.offsetsize]) or link >= len(content):
        raise ValueError("it is cut off after some of its pages")
    return [page for page in pages if not page.is_reduced] or pages[:1]


def _shape(file: TiffFile, pages: list[TiffPage]) -> tuple[int, ...]:
    """Give the shape of all the pages together, without the channels."""
    first = pages[0]
    plain = (len(pages) * first.imagedepth, first.imagelength, first.imagewidth)
    if not (file.is_shaped or file.is_imagej):
        return plain
    # These writers record the shape of the array that they were given.
    series = file.series[0]
    recorded = [side for side, axis in zip(series.shape, series.axes, strict=True) if axis != "S"]
    if math.prod(recorded) > math.prod(plain):
        cause = "it has fewer pages than its header says"
        raise NotLabelsError(cause, remedy="Save it again, with a page for each slice.")
    if math.prod(recorded) < math.prod(plain):  # Pages were appended one by one.
        return plain
    return tuple(recorded)


def _check_strips(pages: list[TiffPage], content: bytes) -> None:
    """Refuse strips that unpack past the limit. tifffile unpacks each of them whole."""
    unpacker = _UNPACKERS.get(pages[0].compression)
    packed = sum(sum(page.databytecounts) for page in pages)
    if not unpacker or (
        unpacker is zlib.decompressobj and packed * _MOST_DEFLATE <= most_unpacked(len(content))
    ):
        return
    # What the pixels take is bounded already.
    surplus = -sum(page.nbytes for page in pages)
    for page in pages:
        for offset, length in zip(page.dataoffsets, page.databytecounts, strict=True):
            stream = unpacker()
            for start in range(offset, min(offset + length, len(content)), _BYTES_AT_A_TIME):
                if not stream.eof:
                    surplus += len(
                        stream.decompress(
                            content[start : min(start + _BYTES_AT_A_TIME, offset + length)]
                        )
                    )
                check_unpacked(surplus, len(content))


def _is_plain(page: TiffPage) -> bool:
    """Tell whether tifffile by itself gives the page's pixels as they are shown."""
    return (
        page.compression in _PLAIN_COMPRESSIONS
        and page.predictor in (PREDICTOR.NONE, PREDICTOR.HORIZONTAL)
        and page.bitspersample in _PLAIN_DEPTHS
        and page.photometric <= PHOTOMETRIC.PALETTE
        and page.tags.valueof("Orientation", 1) == 1
    )


def _as_stored(pages: list[TiffPage]) -> Raster:
    first = pages[0]
    pixels = np.stack([page.asarray(maxworkers=1) for page in pages])
    if _are_slices(first, pixels):
        return Raster("wide", pixels)
    if "S" in first.axes:
        return of_channels(np.moveaxis(pixels, 1 + first.axes.index("S"), -1))
    if pixels.dtype != np.uint8:
        return Raster("wide", pixels)
    if first.photometric == PHOTOMETRIC.PALETTE and first.colormap is not None:
        return Raster("palette", pixels, _palette(first.colormap))
    return Raster("grey", pixels)


def _are_slices(page: TiffPage, pixels: Pixels) -> bool:
    """Tell a volume of three or four slices, which tifffile saves as the planes of a colour."""
    if not (page.is_shaped and page.axes == "SYX" and len(pixels) == 1):
        return False
    return bool(pixels.max() < _DARKEST_COLOUR and (pixels != pixels[:, :1]).any())


def _palette(colour_map: Pixels) -> bytes:
    """Give the bytes of a palette that is three rows of 16 bits, or of 8 from a careless writer."""
    if colour_map.max() > 255:
        colour_map = colour_map >> 8
    return colour_map.T.astype(np.uint8).tobytes()


def _through_pillow(content: bytes, pages: list[TiffPage]) -> Raster:
    """Decode the pages with Pillow, to the numbers that are stored."""
    first = pages[0]
    most_bits = 32 if first.samplesperpixel == 1 else 8
    if first.bitspersample > most_bits:
        compression = COMPRESSION(first.compression).name
        cause = f"it has {first.bitspersample}-bit values that are compressed with {compression}"
        raise NotLabelsError(cause, remedy="Save it uncompressed or with zlib, or in 8 bits.")
    rasters = list(map(of_pillow_image, load_pages(content, [page.index for page in pages])))
    pixels = np.stack([raster.pixels for raster in rasters])
    if _has_white_zero(first):
        pixels = ~pixels
    return rasters[0]._replace(pixels=pixels)


def _has_white_zero(page: TiffPage) -> bool:
    return page.photometric == PHOTOMETRIC.MINISWHITE and page.bitspersample <= 8


def _is_stored_inverted(file: TiffFile, page: TiffPage) -> bool:
    """Tell whether 0 stands for white. tifffile and ImageJ say so, but mean the stored numbers."""
    means_numbers = file.is_shaped or file.is_imagej or page.software.startswith("tifffile")
    return _has_white_zero(page) and not means_numbers
