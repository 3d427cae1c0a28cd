"""Any label file to class indices. The content decides the format, not the extension."""

import io
import os
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from refeval.core.errors import explaining_os_errors
from refeval.core.messages import count
from refeval.formats.images import LABEL_SUFFIXES, load_image
from refeval.formats.labels import png
from refeval.formats.labels.label import (
    BLACK,
    VOID,
    Form,
    InstancesError,
    Label,
    LabelError,
    Legend,
    NotLabelsError,
    UnknownColoursError,
    UnreadableError,
    pack,
    unpack,
)
from refeval.formats.labels.matlab import Sparse, read_variables
from refeval.formats.pixels import Pixels, histogram, sum_by_value
from refeval.runtime.limits import LimitError, check_pixels
from refeval.stats.arrays import runs


def as_indices(values: Any) -> Pixels:
    """A two-dimensional array of integers, from anything that holds one."""
    array = np.asarray(values)
    while array.ndim > 2 and 1 in (array.shape[0], array.shape[-1]):
        array = array[0] if array.shape[0] == 1 else array[..., 0]
    kind = array.dtype
    if array.dtype.kind == "f":
        with np.errstate(invalid="ignore"):
            fractional = ~(np.abs(array) < np.float64(2**31)) | (array != np.round(array))
        if fractional.any():
            cause = f"it holds scores, such as {array[fractional][0]:.4g}, where labels belong"
            raise NotLabelsError(
                cause, remedy="Take the argmax over the classes, or apply a threshold, first."
            )
        array = array.astype(np.int32)
    if array.ndim != 2 or array.dtype.kind not in "biu" or not array.size:
        cause = (
            f"it is an array of {kind} with the shape {array.shape}, not height x width integers"
        )
        raise NotLabelsError(
            cause, remedy="Give one class index for each pixel; take the argmax of scores first."
        )
    return array.view(np.uint8) if array.dtype.kind == "b" else array


def _within_limit(values: Any) -> Pixels:
    indices = as_indices(values)
    check_pixels(*indices.shape[::-1])
    return indices


def read_npy(content: bytes) -> Label:
    try:
        array = np.load(io.BytesIO(content), allow_pickle=False)
    except Exception as error:  # Its header parser raises many kinds.
        raise UnreadableError(f"it is not a readable NumPy array ({error})") from error
    return Label(_within_limit(array), Form.array)


def read_mat(content: bytes) -> Label:
    try:
        variables = read_variables(content)
        if isinstance(classes := variables.get("GTcls"), dict):
            return _from_sbd(classes)
    except (ValueError, LookupError, ArithmeticError) as error:
        raise UnreadableError(f"it is not a readable MATLAB 5 file ({error})") from error
    if "GTinst" in variables:
        raise InstancesError(
            "it holds instances (GTinst), not classes", remedy="Use SBD's cls folder, not inst."
        )
    if [type(value) for value in variables.values()] != [np.ndarray]:
        raise UnreadableError("it holds neither SBD's GTcls nor a single array")
    return Label(_within_limit(*variables.values()), Form.array)


def _from_sbd(fields: dict[str, Any]) -> Label:
    if not isinstance(classes := fields.get("Segmentation"), np.ndarray):
        raise ValueError("its GTcls has no Segmentation")
    indices = np.ascontiguousarray(_within_limit(classes))
    boundaries, cell = np.zeros(indices.shape, dtype=bool), fields.get("Boundaries")
    for matrix in cell if isinstance(cell, list) else [cell]:
        if isinstance(matrix, np.ndarray) and matrix.ndim == 2:
            matrix = Sparse(matrix.shape, *matrix.nonzero())
        if isinstance(matrix, Sparse) and len(matrix.rows):
            if matrix.shape != indices.shape:
                raise ValueError("its Boundaries differ in size from its Segmentation")
            boundaries[matrix.rows, matrix.columns] = True
    return Label(indices, Form.array, boundaries)


_VOID_AS_BGR = pack(192, 224, 224)


def from_colours(packed: Pixels, legend: Legend) -> Label:
    """From an image of packed colours."""
    flat = packed.ravel()
    starts, lengths = runs(flat)
    colours, counts = sum_by_value(flat[starts], lengths)
    used = dict(zip(colours.tolist(), counts.tolist(), strict=True))
    # Three equal channels are indices. VOC's car is grey too, but 128 is no class there.
    a_grey_class = (
        all(colour in legend.index_of_colour for colour in used)
        and max(used) & 255 > legend.highest
    )
    if all(map(_is_grey, used)) and not a_grey_class:
        return Label(packed.astype(np.uint8), Form.wide)
    table = _indices_of(used, legend)
    indices = np.repeat(table[np.searchsorted(colours, flat[starts])], lengths)
    return Label(indices.reshape(packed.shape), Form.colours)


@lru_cache(maxsize=8)
def _study(palette: bytes, legend: Legend) -> tuple[list[int], dict[int, int], bool]:
    """Its colours, those that say something, and whether each of these is at its own class's index."""
    entries = np.frombuffer(
        palette[: min(len(palette) // 3 * 3, 768)].ljust(768, b"\0"), dtype=np.uint8
    ).reshape(-1, 3)
    colours: list[int] = (entries @ np.array([1, 1 << 8, 1 << 16])).tolist()
    known = legend.index_of_colour
    # Palettes are filled up with black or with a grey ramp, which say nothing.
    telling = {
        index: colour
        for index, colour in enumerate(colours)
        if colour not in (BLACK, index * 0x010101)
    }
    starts_alike = known.get(colours[0], 0) == 0 or colours[:2] == [BLACK, 0x010101]
    return (
        colours,
        telling,
        starts_alike and all(known.get(colour) == index for index, colour in telling.items()),
    )


def from_palette(indices: Pixels, palette: bytes, legend: Legend) -> Label:
    colours, telling, in_order = _study(palette, legend)
    if in_order:
        return Label(indices, Form.palette)

    known = legend.index_of_colour
    counts = histogram(indices)
    used = {index: colours[index] for index in counts}
    moved = [index for index, colour in used.items() if known.get(colour, index) != index]
    moved = [index for index in moved if used[index] != BLACK or colours[0] != BLACK]
    is_the_data_sets = 2 * sum(colour in known for colour in telling.values()) >= len(telling) > 0
    pixels_known = sum(counts[index] for index in moved if used[index] != BLACK)
    pixels_unknown = sum(counts[index] for index, colour in used.items() if colour not in known)
    classes = [known[colour] for colour in used.values() if colour in known]
    plausible = all(index <= legend.highest or index == VOID for index in classes)
    if legend.is_a_guess:  # Re-saving puts black last, or keeps VOC's own colour for void.
        plausible = (
            plausible
            and not pixels_unknown
            and (VOID in classes or (colours[0] != BLACK and 0 in classes))
        )
    if (
        moved
        and plausible
        and (is_the_data_sets or (len(moved) > 1 and pixels_known > pixels_unknown))
    ):
        by_colour = {
            colour: sum(counts[i] for i in used if used[i] == colour) for colour in used.values()
        }
        index_of = dict(zip(by_colour, _indices_of(by_colour, legend).tolist(), strict=True))
        return Label(
            _looked_up(indices, {index: index_of[colour] for index, colour in used.items()}),
            Form.reordered_palette,
        )

    # An optimiser turns a grey label into a palette of its grey levels. Black and white alone are a viewer's colours,
    # except in a mask.
    levels = {index: colour & 255 for index, colour in used.items()}
    are_classes = all(level <= legend.highest or level == VOID for level in levels.values())
    if (
        all(map(_is_grey, colours))
        and are_classes
        and (legend.is_mask or not {*levels.values()} <= {0, VOID})
    ):
        return Label(_looked_up(indices, levels), Form.reordered_palette)
    return Label(indices, Form.palette)


def _is_grey(colour: int) -> bool:
    return colour == (colour & 255) * 0x010101


def _looked_up(indices: Pixels, mapping: dict[int, int]) -> Pixels:
    table = np.zeros(256, dtype=np.min_scalar_type(max(mapping.values())))
    table[list(mapping)] = list(mapping.values())
    return np.take(table, indices)


def _indices_of(used: dict[int, int], legend: Legend) -> Pixels:
    """The index of each colour, given with its number of pixels."""
    if unknown := sorted(
        (colour for colour in used if colour not in legend.index_of_colour), key=used.__getitem__
    ):
        cause = f"it has {count(len(unknown), 'colour')} of no class, such as {unpack(unknown[-1])}"
        remedy = "Was it resized with interpolation, saved as JPEG, or drawn in other colours?"
        if _VOID_AS_BGR in unknown:
            remedy = "That is VOC's void with red and blue swapped: it was saved as BGR."
        raise UnknownColoursError(cause, remedy=remedy)
    indices = [legend.index_of_colour[colour] for colour in used]
    return np.array(indices, dtype=np.min_scalar_type(max(indices)))


def label_files(folder: Path, suffixes: tuple[str, ...] = LABEL_SUFFIXES) -> dict[str, str]:
    """The file's name for each stem, in order. Hidden files, such as macOS's `._*`, are skipped."""
    with explaining_os_errors("read", folder):
        names = [
            entry.name
            for entry in os.scandir(folder)
            if entry.name[0] != "." and not entry.is_dir()
        ]
    parts = ((*os.path.splitext(name), name) for name in names)  # noqa: PTH122 (ten times as fast)
    found = sorted(
        (stem, -suffixes.index(end.lower()), name)
        for stem, end, name in parts
        if end.lower() in suffixes
    )
    return {stem: name for stem, _, name in found}


def read_label(path: str | Path, legend: Legend) -> Label:
    """Raises a LabelError or a LimitError that names the file."""
    try:
        with open(path, "rb", buffering=0) as file:  # noqa: PTH123 (callers keep many paths as text)
            content = file.readall()
    except (OSError, ValueError) as error:  # The second, for a character that no path can hold.
        raise UnreadableError(
            f"cannot read it ({getattr(error, 'strerror', error)})", where=path
        ) from error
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
                return (
                    Label(pixels, Form.grey)
                    if is_grey
                    else from_palette(pixels, parsed.palette, legend)
                )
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
        packed = np.frombuffer(
            image.tobytes("raw", "RGBX" if image.mode == "RGB" else "RGBA"), dtype="<u4"
        )
        return "RGB", (packed & 0xFFFFFF).reshape(image.height, image.width), b""
    if image.mode == "1":
        return "1", np.asarray(image.convert("L")) // 255, b""
    pixels = np.asarray(image.getchannel(0) if image.mode == "LA" else image)
    return image.mode, pixels, bytes(image.getpalette() or ())
