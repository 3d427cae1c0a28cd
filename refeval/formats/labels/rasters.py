"""An image's pixels exactly as its file has them: no page, channel or bit is dropped."""

from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np

from refeval.formats.images import load_image
from refeval.formats.labels import png
from refeval.formats.labels.label import NotLabelsError
from refeval.formats.pixels import Pixels
from refeval.runtime.limits import check_pixels

if TYPE_CHECKING:
    from PIL import Image

# Image editors widen a byte to 16 bits by repeating it, which multiplies it by this.
REPEATED_BYTE = 0x0101
_SAVE_ONE_CHANNEL = "Save the channel that holds the classes by itself."


class Raster(NamedTuple):
    """The decoded pixels of an image, or of several pages."""

    kind: Literal["grey", "palette", "colours", "wide"]
    """`colours` are packed. `wide` is any other number than a single byte."""
    pixels: Pixels
    palette: bytes = b""


def decode_image(content: bytes) -> Raster:
    """Decode an image that is no TIFF, or raise a ValueError if it is damaged."""
    if content.startswith(png.SIGNATURE):
        raster = _decode_png(png.parse(content))
        if raster:
            return raster
    image = load_image(content)
    # A camera's JPEG may carry a preview as a second frame.
    if image.format != "MPO" and image.info.get("is_animated"):
        raise _several_frames()
    return of_pillow_image(image)


def of_pillow_image(image: "Image.Image") -> Raster:
    """Take the pixels of an image that Pillow has decoded without loss."""
    if image.mode == "RGB":
        words = np.frombuffer(image.tobytes("raw", "RGBX"), dtype="<u4")
        return Raster("colours", (words & 0xFFFFFF).reshape(image.height, image.width))
    if image.mode in ("LA", "RGBA"):
        return of_channels(np.asarray(image))
    if image.mode == "1":
        return Raster("wide", np.asarray(image.convert("L")) > 0)
    if image.mode == "L":
        return Raster("grey", np.asarray(image))
    if image.mode == "P":
        return Raster("palette", np.asarray(image), bytes(image.getpalette() or ()))
    if len(image.getbands()) > 1:
        cause = f"its colours are {image.mode}, not RGB"
        raise NotLabelsError(cause, remedy="Save it as a grey, palette or RGB image.")
    return Raster("wide", np.asarray(image))


def of_channels(channels: Pixels) -> Raster:
    """Make one value of each pixel's channels, the last axis: grey or RGB, perhaps with alpha."""
    channel_count = channels.shape[-1]
    if channel_count > 4:
        raise NotLabelsError(f"it has {channel_count} channels", remedy=_SAVE_ONE_CHANNEL)

    if channel_count <= 2:
        raster = Raster("wide", channels[..., 0])
    else:
        raster = _of_colours(channels[..., :3])
    if channel_count % 2 == 0:
        _require_idle_alpha(raster.pixels, channels[..., -1])
    return raster


def _of_colours(channels: Pixels) -> Raster:
    if channels.dtype != np.uint8:
        if (channels == channels[..., :1]).all():
            return Raster("wide", channels[..., 0])
        if channels.dtype == np.uint16 and not (channels % REPEATED_BYTE).any():
            channels = channels // REPEATED_BYTE
        # NumPy's default integers may well hold plain colours. 16 bits are chosen to hold more.
        elif channels.itemsize <= 2 or not np.array_equal(channels, channels.clip(0, 255) // 1):
            cause = f"it has three {8 * channels.itemsize}-bit channels that differ"
            raise NotLabelsError(cause, remedy=_SAVE_ONE_CHANNEL)

    words = np.zeros((*channels.shape[:-1], 4), dtype=np.uint8)
    words[..., :3] = channels
    return Raster("colours", words.view("<u4")[..., 0])


def _require_idle_alpha(values: Pixels, alpha: Pixels) -> None:
    """Refuse an alpha channel that tells apart pixels of one colour."""
    if alpha.min() == alpha.max():
        return
    _, firsts, places = np.unique(values.ravel(), return_index=True, return_inverse=True)
    alpha = alpha.ravel()
    if (alpha[firsts][places] != alpha).any():
        cause = "its alpha channel holds something that its colours do not"
        raise NotLabelsError(cause, remedy=_SAVE_ONE_CHANNEL)


def _decode_png(parsed: png.Png) -> Raster | None:
    """Decode the kinds of PNG that Pillow is slow on or cuts to 8 bits. Of others, give None."""
    check_pixels(parsed.width, parsed.height)
    if parsed.is_animated:
        raise _several_frames()
    if parsed.depth == 16 and parsed.colour_type != png.GREY:
        return of_channels(png.wide_channels(parsed))
    pixels = png.byte_pixels(parsed)
    if pixels is None:
        return None
    if parsed.colour_type == png.GREY:
        return Raster("grey", pixels)
    return Raster("palette", pixels, parsed.palette)


def _several_frames() -> NotLabelsError:
    remedy = "Save each by itself, or a volume as TIFF or .npy."
    return NotLabelsError("it has several frames", remedy=remedy)
