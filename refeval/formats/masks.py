"""Masks as COCO writes them: run lengths (RLE), compressed or not, and polygons.

A mask that cannot be read raises a ValueError that says what is wrong.
"""

import math
import re
from collections.abc import Mapping, Sequence, Sized
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from refeval.core.columns import Flags, Floats
from refeval.core.messages import quote
from refeval.formats.images import LOSSY_SUFFIXES, is_label_path
from refeval.formats.values import as_name, as_numbers, structure_in, unwrapped
from refeval.runtime import limits
from refeval.stats.arrays import runs

Shape = tuple[int, int]
"""Height and width."""

# A triangle. Fewer points cover nothing, and two are how a box is written.
_FEWEST_CORNERS = 3
# COCO's stray short polygons may come first, but a long list of other things is not searched.
_PARTS_TO_INSPECT = 20
# Rows of two numbers are points, and a single row is a box or a polygon.
_NARROWEST_GRID = 3
_FEWEST_GRID_ROWS = 2
# In multiples of the image's longer side. Corners may overshoot, but drawing takes time and memory
# for the whole outline, and one that is farther out is in other units.
_FARTHEST_CORNER = 4
# pycocotools counts pixels in 32 bits. Two sides below this also multiply within 64 bits.
INT32_LIMIT = 2**31

# The keys under which a model gives each of several masks a score.
SCORE_KEYS = ("score", "confidence", "conf", "predicted_iou", "iou_score", "pred_score")
# The key under which a label map holds its pairs of a class and an RLE.
CLASS_MASKS = "class_masks"
# The first pairs of a start and a length. Two pairs alone may be a box.
_RUN_TEXT = re.compile(r"(?:\d{1,10} \d{1,10}(?: |\Z)){3,20}")

# COCO's code writes a number as up to seven characters from "0" on. Each holds five bits, the
# lowest first, and a flag that more follow. The last one's top bit is the sign.
LONGEST_NUMBER = 7
FIRST_CHARACTER = ord("0")
BITS_PER_DIGIT = 5
VALUE_BITS = 0b011111
MORE_FOLLOW = 0b100000
HIGHEST_DIGIT = MORE_FOLLOW | VALUE_BITS
CONTINUING_CHARACTERS = bytes(
    range(FIRST_CHARACTER + MORE_FOLLOW, FIRST_CHARACTER + HIGHEST_DIGIT + 1)
)


@dataclass(frozen=True)
class Mask:
    """An object's pixels, kept as runs."""

    shape: tuple[int, ...]
    """Height and width, after the number of slices if it is a volume."""
    edges: NDArray[np.int64]
    """Where the object starts, ends, starts and so on, counted down the columns as COCO does."""

    @classmethod
    def of_pixels(cls, pixels: Flags) -> "Mask":
        """Make a mask from an image that is true on the object."""
        flat = pixels.ravel(order="F")
        edges, _ = runs(flat)
        if not flat[0]:
            edges = edges[1:]
        if flat[-1]:
            edges = np.append(edges, len(flat))
        return cls(pixels.shape, edges.astype(np.int64))

    @classmethod
    def of_lengths(cls, shape: Shape, lengths: NDArray[Any]) -> "Mask":
        """Make a mask from the lengths of background, object, background and so on."""
        edges = np.cumsum(lengths, dtype=np.int64)
        if len(edges) % 2:  # The last run is background.
            edges = edges[:-1]
        return cls(shape, edges)

    @classmethod
    def union(cls, parts: Sequence["Mask"]) -> "Mask":
        """Make a mask of the pixels that any of the parts covers."""
        if len(parts) == 1:
            return parts[0]
        starts = np.sort(np.concatenate([part.edges[::2] for part in parts]))
        ends = np.sort(np.concatenate([part.edges[1::2] for part in parts]))
        # There is a gap wherever as many runs have ended as have started.
        gaps = np.flatnonzero(starts[1:] > ends[:-1])
        inner_edges = np.column_stack([ends[gaps], starts[gaps + 1]]).ravel()
        return cls(parts[0].shape, np.concatenate([starts[:1], inner_edges, ends[-1:]]))

    @property
    def area(self) -> int:
        """The number of the object's pixels."""
        return int((self.edges[1::2] - self.edges[::2]).sum())

    def pixels(self) -> Flags:
        """Return an image that is true on the object."""
        lengths = np.diff(self.edges, prepend=0, append=math.prod(self.shape))
        is_object = np.arange(len(lengths)) % 2 == 1
        return np.repeat(is_object, lengths).reshape(self.shape[::-1]).T

    def overlap(self, other: "Mask") -> int:
        """Count the pixels that both masks cover."""
        if not len(other.edges):
            return 0
        lengths = np.diff(other.edges, prepend=other.edges[0])
        lengths[::2] = 0  # The other mask's background.
        # How many of the other mask's pixels come before each of this one's edges.
        covered_before = np.interp(self.edges, other.edges, np.cumsum(lengths))
        return round(float((covered_before[1::2] - covered_before[::2]).sum()))


class SizeNeededError(ValueError):
    """A polygon came without the size of its image."""


def is_rle(value: Any) -> bool:
    """Tell whether a value is a mapping with COCO's `counts`."""
    return isinstance(value, Mapping) and "counts" in value


def is_polygon(value: Any) -> bool:
    """Tell whether a value is three or more points, as x, y, x, y or as pairs."""
    if not isinstance(value, list | tuple) or len(value) < _FEWEST_CORNERS:
        return False
    if isinstance(value[0], list | tuple):
        return all(isinstance(point, list | tuple) and len(point) == 2 for point in value)
    if not isinstance(value[0], int | float):
        return False
    return len(value) >= 2 * _FEWEST_CORNERS and len(value) % 2 == 0


def is_geometry(value: Any) -> bool:
    """Tell whether a value is an RLE, a polygon, or a list that holds some."""
    if _is_part(value):
        return True
    return isinstance(value, list | tuple) and any(map(_is_part, value[:_PARTS_TO_INSPECT]))


def is_pixels(value: Any) -> bool:
    """Tell whether a value is a label's path, or an array or rows that are no box or polygons."""
    if hasattr(value, "shape"):
        is_box = tuple(value.shape) == (1, 4)
        return len(value.shape) > 1 and not is_box
    if is_label_path(value) or is_class_masks(value):
        return True
    return _is_grid(value) and not is_geometry(value)


def is_class_masks(value: Any) -> bool:
    """Tell whether a value is a label map as pairs of a class and its RLE."""
    return isinstance(value, Mapping) and CLASS_MASKS in value


def is_lossy_path(value: Any) -> bool:
    """Tell whether a value names an image in a format that changes pixels, such as JPEG."""
    return isinstance(value, str) and value.lower().endswith(LOSSY_SUFFIXES)


def is_pixels_or_jpeg(value: Any) -> bool:
    """Tell whether a value is pixels, be they in a format that needs a threshold."""
    return is_pixels(value) or is_lossy_path(value)


def is_run_text(value: Any) -> bool:
    """Tell whether a value is Kaggle's RLE: a text of each run's start and length, in order."""
    pairs = _RUN_TEXT.match(value) if isinstance(value, str) else None
    if not pairs:
        return False
    starts, lengths = np.array(list(map(int, pairs[0].split()))).reshape(-1, 2).T
    return bool(lengths.all() and (np.diff(starts) >= lengths[:-1]).all())


def scores_of_parts(value: Any) -> Floats | None:
    """Give the score of each of several RLEs, or None unless a value is a list of such."""
    if not isinstance(value, list | tuple) or len(value) < 2 or not all(map(is_rle, value)):
        return None
    for key in SCORE_KEYS:
        scores = as_numbers([part.get(key) for part in value])
        if np.isfinite(scores).all():
            return scores
    return None


def read_geometry(value: Any, shape: Shape | None) -> Mask:
    """Read an RLE, a polygon or a list of them as one mask, which is the union of the parts.

    Polygons need the `shape` of their image.
    """
    parts = [value] if _is_part(value) else value
    masks = []
    run_count = 0.0
    # Anything else is skipped: COCO has a few polygons of one or two points, which cover nothing.
    for part in parts:
        if is_rle(part):
            mask = _read_rle(part)
            run_count += len(mask.edges)
            _check_runs(run_count)
            masks.append(mask)
        elif is_polygon(part):
            if shape is None:
                raise SizeNeededError("a polygon needs the size of its image")
            corners = _read_corners(part, shape)
            # The rasteriser walks along each edge, and a step may start a run.
            run_count += np.abs(corners[2:] - corners[:-2]).sum()
            _check_runs(run_count)
            masks.append(_draw_polygon(corners, shape))
    if len({mask.shape for mask in masks}) != 1:
        raise ValueError("its parts differ in size")
    return Mask.union(masks)


def paint_class_masks(value: Mapping[str, Any]) -> NDArray[np.int32]:
    """Make a label map of pairs of a class and its RLE, which must cover each pixel once."""
    try:
        pairs = [
            (np.int32(as_name(index) or ""), _read_rle(rle)) for index, rle in value[CLASS_MASKS]
        ]
    except (TypeError, KeyError, AttributeError, OverflowError):
        raise ValueError("it is not a whole number and an RLE for each class") from None
    shapes = {mask.shape for _, mask in pairs}
    if len(shapes) != 1:
        raise ValueError("its classes' masks differ in size")
    shape = shapes.pop()

    starts = np.concatenate([mask.edges[::2] for _, mask in pairs])
    ends = np.concatenate([mask.edges[1::2] for _, mask in pairs])
    classes = np.concatenate([np.full(len(mask.edges) // 2, index) for index, mask in pairs])
    order = np.lexsort((ends, starts))
    if not np.array_equal([0, *ends[order].tolist()], [*starts[order].tolist(), math.prod(shape)]):
        raise ValueError("its classes' masks overlap, or leave pixels without a class")
    return np.repeat(classes[order], (ends - starts)[order]).reshape(shape[::-1]).T


def _is_part(value: Any) -> bool:
    return is_rle(value) or is_polygon(value)


def _is_grid(value: Any) -> bool:
    """Tell whether a value is a list of equally long rows of integers."""
    if not isinstance(value, list) or len(value) < _FEWEST_GRID_ROWS:
        return False
    for row in value:
        if not isinstance(row, list) or len(row) < _NARROWEST_GRID:
            return False
        if len(row) != len(value[0]) or type(row[0]) not in (int, bool):
            return False
    return True


def _check_runs(run_count: float) -> None:
    if run_count > limits.current().max_rle_runs:
        raise limits.exceeded("max_rle_runs", "its mask has more than {} runs")


def _read_rle(rle: Mapping[str, Any]) -> Mask:
    """Read a mapping with `size` and `counts`, and check that the two agree."""
    height, width = _read_size(rle.get("size"))
    lengths = _read_counts(rle["counts"])
    area = height * width
    # Each length is checked too, since their sum could wrap around.
    if lengths.ndim != 1 or ((lengths < 0) | (lengths > area)).any() or lengths.sum() != area:
        raise ValueError(f"its counts do not add up to its size, {height} x {width}")
    limits.check_pixels(width, height)
    return Mask.of_lengths((height, width), lengths)


def _read_size(value: Any) -> Shape:
    """Return the height and width in an RLE's `size`."""
    size = unwrapped(structure_in(value))
    if isinstance(size, list | tuple) and len(size) == 2:
        height, width = as_numbers(size).tolist()
        if _is_side(height) and _is_side(width):
            return int(height), int(width)
    raise ValueError(f"its size, {quote(size)}, is not [height, width]")


def _is_side(length: float) -> bool:
    return 1 <= length < INT32_LIMIT and length.is_integer()


def _read_counts(counts: Any) -> NDArray[np.int64]:
    """Return the run lengths in an RLE's `counts`, which are COCO's code or a list."""
    if isinstance(counts, str):
        # `str()` of pycocotools' bytes. A real code cannot start so, as a quote is no digit of it.
        if counts.startswith("b'"):
            counts = counts[2:-1].replace("\\\\", "\\")
        counts = counts.encode(errors="replace")

    # The runs are counted before any memory is spent on them.
    if isinstance(counts, bytes):
        if len(counts) > limits.current().max_rle_runs:
            _check_runs(len(counts.translate(None, CONTINUING_CHARACTERS)))
    elif isinstance(counts, Sized):
        _check_runs(len(counts))

    try:
        if isinstance(counts, bytes):
            return _decompress(counts)
        return np.array(counts, dtype=np.int64)
    except (TypeError, ValueError, OverflowError):
        raise ValueError("its counts are neither COCO's code nor whole numbers") from None


def _decompress(code: bytes) -> NDArray[np.int64]:
    """Decode COCO's code to run lengths, or raise a bare ValueError."""
    if not code or len(code) > LONGEST_NUMBER * limits.current().max_rle_runs:
        raise ValueError
    digits = np.frombuffer(code, dtype=np.uint8).astype(np.int64) - FIRST_CHARACTER
    if digits.min() < 0 or digits.max() > HIGHEST_DIGIT or digits[-1] & MORE_FOLLOW:
        raise ValueError
    ends = np.flatnonzero((digits & MORE_FOLLOW) == 0)
    sizes = np.diff(ends, prepend=-1)
    if sizes.max() > LONGEST_NUMBER:
        raise ValueError

    starts = ends - sizes + 1
    places = np.arange(len(digits)) - np.repeat(starts, sizes)
    place_values = (digits & VALUE_BITS) << (BITS_PER_DIGIT * places)
    lengths: NDArray[np.int64] = np.add.reduceat(place_values, starts)
    # The numbers are in two's complement.
    sign_bits = (digits[ends] >> (BITS_PER_DIGIT - 1)) & 1
    lengths -= sign_bits << (BITS_PER_DIGIT * sizes)
    # From the fourth on, each number is the difference from the length two before it.
    lengths[1::2] = np.cumsum(lengths[1::2])
    lengths[2::2] = np.cumsum(lengths[2::2])
    return lengths


def _read_corners(polygon: Any, shape: Shape) -> Floats:
    """Return a polygon's corners as x, y, x, y."""
    try:
        corners = np.array(polygon, dtype=float).ravel()
    except (TypeError, ValueError, OverflowError):
        raise ValueError("its polygon holds more than numbers") from None
    is_near = np.abs(corners) <= _FARTHEST_CORNER * max(shape)  # False for NaN.
    if not is_near.all():
        raise ValueError("its polygon lies far outside the image")
    return corners


def _draw_polygon(corners: Floats, shape: Shape) -> Mask:
    """Rasterise a polygon with pycocotools, so that its pixels are COCO's own."""
    from pycocotools.mask import frPyObjects

    height, width = shape
    limits.check_pixels(width, height)
    if height * width >= INT32_LIMIT:
        raise ValueError("its image is too large to draw a polygon on")
    rles = frPyObjects([corners.tolist()], height, width)
    return _read_rle(rles[0])
