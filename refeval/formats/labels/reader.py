"""Reading any label file as class indices. Its content decides the format, not its suffix."""

import io
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from refeval.core.errors import explaining_os_errors
from refeval.formats.images import LABEL_SUFFIXES
from refeval.formats.labels.colours import from_colours, from_palette
from refeval.formats.labels.label import (
    PALETTE_SIZE,
    Form,
    InstancesError,
    Label,
    LabelError,
    Legend,
    NotLabelsError,
    ScoresError,
    UnreadableError,
)
from refeval.formats.labels.matlab import Sparse, read_variables
from refeval.formats.labels.rasters import REPEATED_BYTE, Raster, decode_image
from refeval.formats.pixels import Pixels, histogram
from refeval.runtime.limits import LimitError, check_shape

Decoded = TypeVar("Decoded")

# Whole floats become 32-bit integers, so larger ones are no indices.
_INT32_LIMIT = np.float64(2**31)
_NPY_SIGNATURE = b"\x93NUMPY"
_MATLAB_SIGNATURE = b"MATLAB"
# Both byte orders, of the classic format and of BigTIFF.
_TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
# RGB and RGBA.
COLOUR_CHANNELS = (3, 4)
_TAKE_THE_ARGMAX = "Give one class index for each pixel; take the argmax of scores first."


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


def read_label(path: str | Path, legend: Legend, *, volumes: bool = False) -> Label:
    """Read a label file, or raise a LabelError or a LimitError that names it."""
    return _read(path, lambda content: decode_label(content, legend, volumes=volumes))


def read_brightness(path: str | Path) -> Pixels:
    """Read a soft mask's numbers as they are stored. Of a colour, take its brightest channel."""
    return _read(path, _decode_brightness)


def _read(path: str | Path, decode: Callable[[bytes], Decoded]) -> Decoded:
    try:
        with open(path, "rb", buffering=0) as file:  # noqa: PTH123 (callers keep paths as text)
            content = file.readall()
    except (OSError, ValueError) as error:  # The second, for a character that no path can hold.
        reason = getattr(error, "strerror", error)
        raise UnreadableError(f"cannot read it ({reason})", where=path) from error
    try:
        return decode(content)
    except LabelError as error:
        raise error.at(path) from error
    except LimitError as error:
        raise error.at(path) from error


def decode_label(content: bytes, legend: Legend, *, volumes: bool = False) -> Label:
    """Decode the bytes of a NumPy file, a MATLAB file or an image as a label."""
    if content.startswith((_NPY_SIGNATURE, _MATLAB_SIGNATURE)):
        stored = _decode_array(content)
        return Label(as_indices(stored.indices, volumes=volumes), Form.array, stored.boundaries)

    raster = _decode_raster(content)
    pixels = as_indices(raster.pixels, volumes=volumes)
    if raster.kind == "grey":
        return Label(pixels, Form.grey)
    if raster.kind == "palette":
        return from_palette(pixels, raster.palette, legend)
    if raster.kind == "colours":
        return from_colours(pixels, legend)
    if raster.pixels.dtype.kind in "iu" and _is_widened(pixels, legend):
        pixels = pixels // REPEATED_BYTE
    return Label(pixels, Form.wide)


def _decode_brightness(content: bytes) -> Pixels:
    if content.startswith((_NPY_SIGNATURE, _MATLAB_SIGNATURE)):
        return _decode_array(content).indices
    raster = _decode_raster(content)
    if raster.kind == "colours":
        channels = np.ascontiguousarray(raster.pixels)[..., None].view(np.uint8)
        brightest: Pixels = np.maximum.reduce([channels[..., index] for index in range(3)])
        return brightest
    if raster.kind != "palette":
        return raster.pixels

    filled = raster.palette.ljust(3 * PALETTE_SIZE, b"\0")[: 3 * PALETTE_SIZE]
    entries = np.frombuffer(filled, dtype=np.uint8).reshape(PALETTE_SIZE, 3)
    used = entries[list(histogram(raster.pixels))]
    if (used != used[:, :1]).any():  # Its colours only show the numbers.
        return raster.pixels
    return np.take(entries[:, 0], raster.pixels)


def _decode_raster(content: bytes) -> Raster:
    try:
        if not content.startswith(_TIFF_SIGNATURES):
            return decode_image(content)
        from refeval.formats.labels.tiff import decode_tiff

        return decode_tiff(content)
    except ValueError as error:
        raise UnreadableError(str(error), remedy="Save or copy it again.") from error


def _is_widened(indices: Pixels, legend: Legend) -> bool:
    """Tell whether an image of 16 or 32 bits holds bytes that an editor has scaled up."""
    if legend.highest > 255 or int(indices.max()) < REPEATED_BYTE:
        return False
    return not (indices % REPEATED_BYTE).any()


# Arrays


def as_indices(values: Any, *, volumes: bool = False) -> Pixels:
    """Return height x width integers from anything that holds them, or raise NotLabelsError.

    With `volumes`, there may be a third axis.
    """
    array = without_idle_axes(np.asarray(values))
    dtype = array.dtype
    is_volume = volumes and array.ndim == 3 and array.shape[-1] not in COLOUR_CHANNELS
    if not (array.ndim == 2 or is_volume) or dtype.kind not in "biuf" or not array.size:
        cause = f"it is an array of {dtype} with the shape {array.shape}"
        remedy = _TAKE_THE_ARGMAX
        if array.ndim == 3 and array.shape[-1] in COLOUR_CHANNELS:
            remedy += " Save colours as an image, and a volume with its slices first."
        raise NotLabelsError(f"{cause}, not height x width integers", remedy=remedy)

    if dtype.kind == "f":
        array = _whole_numbers(array)
    if dtype.kind == "b":
        array = array.view(np.uint8)
    if is_volume and _is_one_hot(array):
        cause = f"it is an array with the shape {array.shape} that has a layer for each class"
        raise NotLabelsError(cause, remedy=_TAKE_THE_ARGMAX)
    return array


def without_idle_axes(array: Pixels) -> Pixels:
    """Take the one image out of a batch, and the one channel out of an image."""
    while array.ndim > 2:
        if array.shape[0] == 1:
            array = array[0]
        elif array.shape[-1] == 1:
            array = array[..., 0]
        else:
            break
    return array


def _is_one_hot(array: Pixels) -> bool:
    if array.min() != 0 or array.max() != 1:
        return False
    return any((array.sum(axis=axis, dtype=np.int32) == 1).all() for axis in (0, -1))


def _whole_numbers(floats: Pixels) -> Pixels:
    """Convert floats to integers, or raise ScoresError if any is not whole."""
    with np.errstate(invalid="ignore"):
        is_whole = (np.abs(floats) < _INT32_LIMIT) & (floats == np.round(floats))
    if not is_whole.all():
        example = floats[~is_whole][0]
        cause = f"it holds scores, such as {example:.4g}, where labels belong"
        remedy = "Take the argmax over the classes, or apply a threshold, first."
        raise ScoresError(cause, remedy=remedy)
    return floats.astype(np.int32)


def _decode_array(content: bytes) -> Label:
    """Decode a NumPy or MATLAB file to its array, which may not yet be one of indices."""
    if content.startswith(_MATLAB_SIGNATURE):
        return _decode_mat(content)
    try:
        check_shape(_shape_in_header(content))
        array = np.load(io.BytesIO(content), allow_pickle=False)
    except LimitError:
        raise
    except Exception as error:  # Its header parser raises many kinds.
        raise UnreadableError(f"it is not a readable NumPy array ({error})") from error
    return Label(array, Form.array)


def _shape_in_header(content: bytes) -> tuple[int, ...]:
    file = io.BytesIO(content)
    if np.lib.format.read_magic(file) == (1, 0):
        return np.lib.format.read_array_header_1_0(file)[0]
    return np.lib.format.read_array_header_2_0(file)[0]


def _decode_mat(content: bytes) -> Label:
    """Decode a MATLAB file that holds SBD's classes or a single array."""
    try:
        variables = read_variables(content)
        for name in ("GTcls", "groundTruth"):  # SBD's, and that of sets made with BSDS's tools.
            if isinstance(variables.get(name), dict):
                return _from_sbd(variables[name])
    except (ValueError, LookupError, ArithmeticError) as error:
        raise UnreadableError(f"it is not a readable MATLAB 5 file ({error})") from error
    if "GTinst" in variables:
        remedy = "Use SBD's cls folder, not inst."
        raise InstancesError("it holds instances (GTinst), not classes", remedy=remedy)
    values = list(variables.values())
    if len(values) != 1 or not isinstance(values[0], np.ndarray):
        raise UnreadableError("it holds neither SBD's GTcls nor a single array")
    return Label(values[0], Form.array)


def _from_sbd(fields: dict[str, Any]) -> Label:
    """Make a label from the fields of SBD's `GTcls`, with the boundaries of all classes united."""
    segmentation = fields.get("Segmentation")
    if not isinstance(segmentation, np.ndarray):
        raise ValueError("its GTcls has no Segmentation")
    indices = np.ascontiguousarray(as_indices(segmentation))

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
