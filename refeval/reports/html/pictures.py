"""Turn photographs and paintings into the data URIs that a page holds."""

import base64
import io
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageColor, ImageOps

from refeval.formats.images import in_8_bits, load_image, on_white
from refeval.runtime.limits import LimitError
from refeval.tasks.panels import Painting

_QUALITY = 70
# From 0, the fastest, to 6. Higher ones save 5% and take twice as long.
_WEBP_EFFORT = 2
_MOST_COLOURS_IN_A_PALETTE = 256


def photo_uri(file: Path, side: int, *, upright: bool, crop: Sequence[float] | None) -> str:
    """Reduce a photograph to this longest side, or raise a ValueError that says why it cannot be.

    If `upright`, it is turned as its EXIF orientation says.
    """
    try:
        picture = load_image(file, least_side=2 * side if crop else side)
    except LimitError as error:
        raise ValueError(str(error)) from error
    try:
        if upright:
            ImageOps.exif_transpose(picture, in_place=True)
        if crop:
            left, top, right, bottom = np.multiply(crop, picture.size * 2).astype(int).tolist()
            picture = picture.crop((left, top, right, bottom))
        if picture.mode.startswith(("I", "F")):  # Such an image seldom uses its whole range.
            values = np.nan_to_num(np.asarray(picture, dtype=np.float32), posinf=0).clip(min=0)
            picture = Image.fromarray((255 * (values / (values.max() or 1))).astype(np.uint8))
        if picture.mode not in ("RGB", "L") or picture.has_transparency_data:
            picture = in_8_bits(picture)
        picture.thumbnail((side, side))
        if picture.mode == "RGBA":
            picture = on_white(picture)
        return _data_uri(picture.convert("RGB"), "webp", quality=_QUALITY, method=_WEBP_EFFORT)
    except Exception as error:  # Each of Pillow's modes, and a broken EXIF, has its own errors.
        raise ValueError(f"the image is damaged ({error})") from error


def painting_uri(painting: Painting) -> str:
    """Write a painting as a PNG."""
    colours = [ImageColor.getcolor(colour or "#0000", "RGBA") for colour in painting.colours]
    palette = np.array(colours, dtype=np.uint8)
    if len(palette) > _MOST_COLOURS_IN_A_PALETTE:
        return _data_uri(Image.fromarray(palette[painting.indices]), "png")
    picture = Image.fromarray(painting.indices.astype(np.uint8))
    picture.putpalette(palette.tobytes(), "RGBA")
    return _data_uri(picture, "png")


def _data_uri(picture: Image.Image, kind: str, **options: Any) -> str:
    file = io.BytesIO()
    picture.save(file, kind, **options)
    return f"data:image/{kind};base64,{base64.b64encode(file.getvalue()).decode()}"
