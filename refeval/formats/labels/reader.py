"""Any label file to class indices. The content decides the format, not the extension."""

import os
from pathlib import Path

import numpy as np

from refeval.core.errors import explaining_os_errors
from refeval.core.limits import LimitError, check_pixels
from refeval.formats.images import load_image
from refeval.formats.labels import png
from refeval.formats.labels.arrays import as_indices, read_mat, read_npy
from refeval.formats.labels.colours import from_colours, from_palette
from refeval.formats.labels.label import Form, Label, LabelError, UnreadableError
from refeval.formats.labels.palettes import Legend
from refeval.formats.vocabulary import LABEL_SUFFIXES
from refeval.metrics.pixels import Pixels


def label_files(folder: Path, suffixes: tuple[str, ...] = LABEL_SUFFIXES) -> dict[str, str]:
    """The file's name for each stem, in order. Hidden files, such as macOS's `._*`, are skipped."""
    with explaining_os_errors("read", folder):
        names = [entry.name for entry in os.scandir(folder) if entry.name[0] != "." and not entry.is_dir()]
    parts = ((*os.path.splitext(name), name) for name in names)  # noqa: PTH122 (ten times as fast)
    found = sorted((stem, -suffixes.index(end.lower()), name) for stem, end, name in parts if end.lower() in suffixes)
    return {stem: name for stem, _, name in found}


def read_label(path: str | Path, legend: Legend) -> Label:
    """Raises a LabelError or a LimitError that names the file."""
    try:
        with open(path, "rb", buffering=0) as file:  # noqa: PTH123 (callers keep many paths as text)
            content = file.readall()
    except (OSError, ValueError) as error:  # The second, for a character that no path can hold.
        raise UnreadableError(f"cannot read it ({getattr(error, 'strerror', error)})", where=path) from error
    try:
        return decode_label(content, legend)
    except LabelError as error:
        raise type(error)(error.cause, where=path, remedy=error.remedy) from error
    except LimitError as error:
        raise LimitError(str(error), where=path) from error


def decode_label(content: bytes, legend: Legend) -> Label:
    if content.startswith(b"\x93NUMPY"):
        return read_npy(content)
    if content.startswith(b"MATLAB"):
        return read_mat(content)
    try:
        if content.startswith(png.SIGNATURE):
            parsed = png.parse(content)
            check_pixels(parsed.width, parsed.height)
            if (pixels := png.byte_pixels(parsed)) is not None:
                is_grey = parsed.colour_type == png.GREY
                return Label(pixels, Form.grey) if is_grey else from_palette(pixels, parsed.palette, legend)
        mode, pixels, palette = _decode_with_pillow(content)
    except ValueError as error:
        raise UnreadableError(str(error)) from error
    if mode == "P":
        return from_palette(pixels, palette, legend)
    if mode == "RGB":
        return from_colours(pixels, legend)
    if mode == "L":
        return Label(pixels, Form.grey)
    pixels = as_indices(pixels)
    # Image editors widen a byte to 16 bits by repeating it.
    if mode.startswith("I") and legend.highest < 256 < pixels.max() and not (pixels % 257).any():
        pixels = pixels // 257
    return Label(pixels, Form.wide)


def _decode_with_pillow(content: bytes) -> tuple[str, Pixels, bytes]:
    """The mode, the pixels (packed, for RGB) and the palette."""
    image = load_image(content)
    if image.mode in ("RGB", "RGBA"):
        packed = np.frombuffer(image.tobytes("raw", "RGBX" if image.mode == "RGB" else "RGBA"), dtype="<u4")
        return "RGB", (packed & 0xFFFFFF).reshape(image.height, image.width), b""
    if image.mode == "1":
        return "1", np.asarray(image.convert("L")) // 255, b""
    pixels = np.asarray(image.getchannel(0) if image.mode == "LA" else image)
    return image.mode, pixels, bytes(image.getpalette() or ())
