"""Reading any label file as class indices. Its content decides the format, not its suffix."""

import io
import os
from collections import Counter
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from refeval.core.errors import explaining_os_errors
from refeval.core.messages import count
from refeval.formats.images import LABEL_SUFFIXES, load_image
from refeval.formats.labels import png
from refeval.formats.labels.label import (
    BLACK,
    PALETTE_SIZE,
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

# Whole floats become 32-bit integers, so larger ones are no indices.
_INT32_LIMIT = np.float64(2**31)
# Image editors widen a byte to 16 bits by repeating it, which multiplies it by this.
_REPEATED_BYTE = 0x0101
# A grey level times this is its packed colour.
_GREY_STEP = pack(1, 1, 1)
_VOID_AS_BGR = pack(192, 224, 224)

# A palette is the data set's if at least this share of its colours are classes'. A higher share
# would miss palettes with additions, and a lower one would take in those that share a few colours.
_KNOWN_SHARE = 0.5
# In any other palette, one class's colour at another index may be chance, but two are not.
_FEWEST_MOVED = 2


def label_files(folder: Path, suffixes: tuple[str, ...] = LABEL_SUFFIXES) -> dict[str, str]:
    """Return the name of each label file in a folder by its stem, in order of the stems.

    Where a stem has several files, the earliest of `suffixes` wins. Hidden files, such as macOS's
    `._*`, are skipped.
    """
    files = []  # Plain tuples, which sort fastest.
    with explaining_os_errors("read", folder):
        for entry in os.scandir(folder):
            name = entry.name
            if name[0] == "." or entry.is_dir():
                continue
            stem, suffix = os.path.splitext(name)  # noqa: PTH122 (ten times as fast)
            suffix = suffix.lower()
            if suffix in suffixes:
                preference = -suffixes.index(suffix)
                files.append((stem, preference, name))
    # A stem's preferred file comes last, and so replaces the others.
    return {stem: name for stem, _, name in sorted(files)}


def read_label(path: str | Path, legend: Legend) -> Label:
    """Read a label file, or raise a LabelError or a LimitError that names it."""
    try:
        with open(path, "rb", buffering=0) as file:  # noqa: PTH123 (callers keep paths as text)
            content = file.readall()
    except (OSError, ValueError) as error:  # The second, for a character that no path can hold.
        reason = getattr(error, "strerror", error)
        raise UnreadableError(f"cannot read it ({reason})", where=path) from error
    try:
        return decode_label(content, legend)
    except LabelError as error:
        raise type(error)(error.cause, where=path, remedy=error.remedy) from error
    except LimitError as error:
        raise LimitError(str(error), where=path) from error


def decode_label(content: bytes, legend: Legend) -> Label:
    """Decode the bytes of a NumPy file, a MATLAB file or an image as a label."""
    if content.startswith(b"\x93NUMPY"):
        return _decode_npy(content)
    if content.startswith(b"MATLAB"):
        return _decode_mat(content)
    try:
        image = _decode_byte_png(content) or _decode_with_pillow(content)
    except ValueError as error:
        raise UnreadableError(str(error)) from error

    if image.mode == "L":
        return Label(image.pixels, Form.grey)
    if image.mode == "P":
        return _from_palette(image.pixels, image.palette, legend)
    if image.mode == "RGB":
        return _from_colours(image.pixels, legend)
    indices = as_indices(image.pixels)
    if image.mode.startswith("I") and _is_widened(indices, legend):
        indices = indices // _REPEATED_BYTE
    return Label(indices, Form.wide)


def as_indices(values: Any) -> Pixels:
    """Return height x width integers from anything that holds them, or raise NotLabelsError."""
    array = np.asarray(values)
    # A batch of one image, or an image of one channel.
    while array.ndim > 2:
        if array.shape[0] == 1:
            array = array[0]
        elif array.shape[-1] == 1:
            array = array[..., 0]
        else:
            break

    dtype = array.dtype
    if dtype.kind == "f":
        array = _whole_numbers(array)
    if array.ndim != 2 or array.dtype.kind not in "biu" or not array.size:
        cause = f"it is an array of {dtype} with the shape {array.shape}"
        remedy = "Give one class index for each pixel; take the argmax of scores first."
        raise NotLabelsError(f"{cause}, not height x width integers", remedy=remedy)
    if dtype.kind == "b":
        return array.view(np.uint8)
    return array


# Arrays


def _whole_numbers(floats: Pixels) -> Pixels:
    """Convert floats to integers, or raise NotLabelsError if any is not whole."""
    with np.errstate(invalid="ignore"):
        is_whole = (np.abs(floats) < _INT32_LIMIT) & (floats == np.round(floats))
    if not is_whole.all():
        example = floats[~is_whole][0]
        cause = f"it holds scores, such as {example:.4g}, where labels belong"
        remedy = "Take the argmax over the classes, or apply a threshold, first."
        raise NotLabelsError(cause, remedy=remedy)
    return floats.astype(np.int32)


def _checked_indices(values: Any) -> Pixels:
    """Return `as_indices` of an array, if it is within the limit on pixels."""
    indices = as_indices(values)
    height, width = indices.shape
    check_pixels(width, height)
    return indices


def _decode_npy(content: bytes) -> Label:
    """Decode a NumPy file of one array."""
    try:
        array = np.load(io.BytesIO(content), allow_pickle=False)
    except Exception as error:  # Its header parser raises many kinds.
        raise UnreadableError(f"it is not a readable NumPy array ({error})") from error
    return Label(_checked_indices(array), Form.array)


def _decode_mat(content: bytes) -> Label:
    """Decode a MATLAB file that holds SBD's classes or a single array."""
    try:
        variables = read_variables(content)
        if isinstance(variables.get("GTcls"), dict):
            return _from_sbd(variables["GTcls"])
    except (ValueError, LookupError, ArithmeticError) as error:
        raise UnreadableError(f"it is not a readable MATLAB 5 file ({error})") from error
    if "GTinst" in variables:
        remedy = "Use SBD's cls folder, not inst."
        raise InstancesError("it holds instances (GTinst), not classes", remedy=remedy)
    values = list(variables.values())
    if len(values) != 1 or not isinstance(values[0], np.ndarray):
        raise UnreadableError("it holds neither SBD's GTcls nor a single array")
    return Label(_checked_indices(values[0]), Form.array)


def _from_sbd(fields: dict[str, Any]) -> Label:
    """Make a label from the fields of SBD's `GTcls`, with the boundaries of all classes united."""
    segmentation = fields.get("Segmentation")
    if not isinstance(segmentation, np.ndarray):
        raise ValueError("its GTcls has no Segmentation")
    indices = np.ascontiguousarray(_checked_indices(segmentation))

    matrices = fields.get("Boundaries")
    if not isinstance(matrices, list):
        matrices = [matrices]
    boundaries = np.zeros(indices.shape, dtype=bool)
    for matrix in matrices:
        if isinstance(matrix, np.ndarray) and matrix.ndim == 2:
            matrix = Sparse(matrix.shape, *matrix.nonzero())
        if isinstance(matrix, Sparse) and len(matrix.rows):
            if matrix.shape != indices.shape:
                raise ValueError("its Boundaries differ in size from its Segmentation")
            boundaries[matrix.rows, matrix.columns] = True
    return Label(indices, Form.array, boundaries)


# Images


class _Image(NamedTuple):
    """An image's pixels, with Pillow's name for their mode. Those of `RGB` are packed colours."""

    mode: str
    pixels: Pixels
    palette: bytes = b""


def _decode_byte_png(content: bytes) -> _Image | None:
    """Decode an 8-bit grey or palette PNG, or return None for any other image."""
    if not content.startswith(png.SIGNATURE):
        return None
    parsed = png.parse(content)
    check_pixels(parsed.width, parsed.height)
    pixels = png.byte_pixels(parsed)
    if pixels is None:
        return None
    if parsed.colour_type == png.GREY:
        return _Image("L", pixels)
    return _Image("P", pixels, parsed.palette)


def _decode_with_pillow(content: bytes) -> _Image:
    """Decode an image of any format, and drop its alpha channel."""
    image = load_image(content)
    if image.mode in ("RGB", "RGBA"):
        layout = "RGBX" if image.mode == "RGB" else "RGBA"
        words = np.frombuffer(image.tobytes("raw", layout), dtype="<u4")
        packed = words & 0xFFFFFF
        return _Image("RGB", packed.reshape(image.height, image.width))
    if image.mode == "1":
        return _Image("1", np.asarray(image.convert("L")) // 255)
    if image.mode == "LA":
        return _Image("LA", np.asarray(image.getchannel(0)))
    return _Image(image.mode, np.asarray(image), bytes(image.getpalette() or ()))


def _is_widened(indices: Pixels, legend: Legend) -> bool:
    """Tell whether an image of 16 or 32 bits holds bytes that an editor has scaled up."""
    if legend.highest > 255 or indices.max() < _REPEATED_BYTE:
        return False
    return not (indices % _REPEATED_BYTE).any()


# Colours


def _from_colours(packed: Pixels, legend: Legend) -> Label:
    """Make a label from an image of packed colours."""
    flat = packed.ravel()
    starts, lengths = runs(flat)
    run_colours = flat[starts]
    colours, counts = sum_by_value(run_colours, lengths)
    pixel_counts = dict(zip(colours.tolist(), counts.tolist(), strict=True))
    if _are_grey_indices(list(pixel_counts), legend):
        return Label(packed.astype(np.uint8), Form.wide)
    classes = _classes_of_colours(pixel_counts, legend)
    run_classes = classes[np.searchsorted(colours, run_colours)]
    return Label(np.repeat(run_classes, lengths).reshape(packed.shape), Form.colours)


def _are_grey_indices(colours: list[int], legend: Legend) -> bool:
    """Tell whether an image's colours are indices, stored in three equal channels."""
    if not all(map(_is_grey, colours)):
        return False
    if _grey_level(max(colours)) <= legend.highest:
        return True
    # VOC's car is grey too, but its level, 128, is no class there.
    return not all(colour in legend.index_of_colour for colour in colours)


def _classes_of_colours(pixel_counts: dict[int, int], legend: Legend) -> Pixels:
    """Return the class of each colour in `pixel_counts`, or raise UnknownColoursError."""
    unknown = [colour for colour in pixel_counts if colour not in legend.index_of_colour]
    if unknown:
        unknown.sort(key=lambda colour: pixel_counts[colour])
        commonest = unpack(unknown[-1])
        cause = f"it has {count(len(unknown), 'colour')} of no class, such as {commonest}"
        remedy = "Was it resized with interpolation, saved as JPEG, or drawn in other colours?"
        if _VOID_AS_BGR in unknown:
            remedy = "That is VOC's void with red and blue swapped: it was saved as BGR."
        raise UnknownColoursError(cause, remedy=remedy)
    classes = [legend.index_of_colour[colour] for colour in pixel_counts]
    return np.array(classes, dtype=np.min_scalar_type(max(classes)))


def _is_grey(colour: int) -> bool:
    return colour == _grey_level(colour) * _GREY_STEP


def _grey_level(colour: int) -> int:
    return colour & 255


def _is_class_or_void(index: int, legend: Legend) -> bool:
    return index <= legend.highest or index == VOID


# Palettes


class _Palette(NamedTuple):
    """A palette's packed colours, and how they compare with a legend's."""

    colours: list[int]
    is_in_order: bool
    """Each colour but the filler is at its own class's index."""
    is_mostly_known: bool
    """Enough of the colours are classes' for the palette to be the data set's."""


def _from_palette(indices: Pixels, palette_bytes: bytes, legend: Legend) -> Label:
    """Make a label from a palette image, whose indices are its classes unless it was reordered."""
    palette = _read_palette(palette_bytes, legend)
    if palette.is_in_order:
        return Label(indices, Form.palette)

    index_counts = histogram(indices)
    if _is_reordered(palette, index_counts, legend):
        class_of_index = _classes_by_colour(palette, index_counts, legend)
        return Label(_renumber(indices, class_of_index), Form.reordered_palette)

    level_of_index = {index: _grey_level(palette.colours[index]) for index in index_counts}
    if _is_optimised_grey(palette, set(level_of_index.values()), legend):
        return Label(_renumber(indices, level_of_index), Form.reordered_palette)
    return Label(indices, Form.palette)


@lru_cache(maxsize=8)  # A folder's labels nearly always share one palette.
def _read_palette(content: bytes, legend: Legend) -> _Palette:
    """Read a palette's bytes, fill it up with black, and compare it with the legend."""
    entry_count = min(len(content) // 3, PALETTE_SIZE)
    filled = content[: 3 * entry_count].ljust(3 * PALETTE_SIZE, b"\0")
    entries = np.frombuffer(filled, dtype=np.uint8).reshape(PALETTE_SIZE, 3)
    colours: list[int] = (entries @ np.array([1, 1 << 8, 1 << 16])).tolist()

    class_of = legend.index_of_colour
    starts_as_grey_ramp = colours[:2] == [BLACK, _GREY_STEP]
    is_in_order = class_of.get(colours[0], 0) == 0 or starts_as_grey_ramp
    chosen_count = 0
    known_count = 0
    for index, colour in enumerate(colours):
        # Palettes are filled up with black or with a grey ramp, which say nothing.
        if colour in (BLACK, index * _GREY_STEP):
            continue
        chosen_count += 1
        if colour in class_of:
            known_count += 1
        if class_of.get(colour) != index:
            is_in_order = False
    is_mostly_known = chosen_count > 0 and known_count >= _KNOWN_SHARE * chosen_count
    return _Palette(colours, is_in_order, is_mostly_known)


def _is_reordered(palette: _Palette, index_counts: dict[int, int], legend: Legend) -> bool:
    """Tell whether an image's palette holds the classes' colours at other indices.

    `index_counts` is the number of pixels of each index that the image uses.
    """
    starts_with_black = palette.colours[0] == BLACK
    classes = []
    moved_colours = 0
    moved_pixels = 0
    unknown_pixels = 0
    for index, pixel_count in index_counts.items():
        colour = palette.colours[index]
        class_index = legend.index_of_colour.get(colour)
        if class_index is None:
            unknown_pixels += pixel_count
            continue
        classes.append(class_index)
        if class_index == index:
            continue
        if colour != BLACK:
            moved_colours += 1
            moved_pixels += pixel_count
        elif not starts_with_black:  # After a first black, any other is filler.
            moved_colours += 1

    if not moved_colours:
        return False
    if not all(_is_class_or_void(index, legend) for index in classes):
        return False
    if legend.is_a_guess:
        # Re-saving puts black last, or keeps VOC's own colour for void.
        looks_resaved = VOID in classes or (0 in classes and not starts_with_black)
        if unknown_pixels or not looks_resaved:
            return False
    if palette.is_mostly_known:
        return True
    return moved_colours >= _FEWEST_MOVED and moved_pixels > unknown_pixels


def _classes_by_colour(
    palette: _Palette, index_counts: dict[int, int], legend: Legend
) -> dict[int, int]:
    """Return the class that each used index has by its colour, or raise UnknownColoursError."""
    pixel_counts: Counter[int] = Counter()
    for index, pixel_count in index_counts.items():
        pixel_counts[palette.colours[index]] += pixel_count
    classes = _classes_of_colours(pixel_counts, legend).tolist()
    class_of_colour = dict(zip(pixel_counts, classes, strict=True))
    return {index: class_of_colour[palette.colours[index]] for index in index_counts}


def _is_optimised_grey(palette: _Palette, levels: set[int], legend: Legend) -> bool:
    """Tell whether an optimiser has turned a grey label into a palette of the `levels` it uses."""
    if not all(map(_is_grey, palette.colours)):
        return False
    if not all(_is_class_or_void(level, legend) for level in levels):
        return False
    # Black and white alone are a viewer's colours, except in a mask.
    is_black_and_white = levels <= {0, 255}
    return legend.is_mask or not is_black_and_white


def _renumber(indices: Pixels, class_of_index: dict[int, int]) -> Pixels:
    """Replace each of a palette image's indices by its class."""
    classes = list(class_of_index.values())
    table = np.zeros(PALETTE_SIZE, dtype=np.min_scalar_type(max(classes)))
    table[list(class_of_index)] = classes
    return np.take(table, indices)
