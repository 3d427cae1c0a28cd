"""Masks as COCO writes them: run lengths, compressed or not, and polygons. ValueError says what is wrong."""

from collections.abc import Mapping, Sequence, Sized
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from refeval.core.columns import Flags, Floats
from refeval.core.messages import quote
from refeval.formats.images import is_label_path
from refeval.formats.values import as_numbers, structure_in, unwrapped
from refeval.runtime import limits
from refeval.stats.arrays import runs


@dataclass(frozen=True)
class Mask:
    shape: tuple[int, int]
    """Height and width."""
    edges: NDArray[np.int64]
    """Where the object starts, ends, starts and so on, counted down the columns as COCO does."""

    @classmethod
    def of_pixels(cls, pixels: Flags) -> "Mask":
        flat = pixels.ravel(order="F")
        starts, _ = runs(flat)
        edges = np.append(starts[0 if flat[0] else 1 :], [len(flat)] * int(flat[-1]))
        return cls((pixels.shape[0], pixels.shape[1]), edges.astype(np.int64))

    @classmethod
    def of_lengths(cls, shape: tuple[int, int], lengths: NDArray[Any]) -> "Mask":
        """From the lengths of background, object, background and so on."""
        return cls(shape, np.cumsum(lengths, dtype=np.int64)[: len(lengths) // 2 * 2])

    @classmethod
    def union(cls, parts: Sequence["Mask"]) -> "Mask":
        if len(parts) == 1:
            return parts[0]
        starts, ends = (
            np.sort(np.concatenate([part.edges[side::2] for part in parts])) for side in (0, 1)
        )
        gaps = np.flatnonzero(starts[1:] > ends[:-1])
        inner = np.column_stack([ends[gaps], starts[gaps + 1]]).ravel()
        return cls(parts[0].shape, np.concatenate([starts[:1], inner, ends[-1:]]))

    @property
    def area(self) -> int:
        return int((self.edges[1::2] - self.edges[::2]).sum())

    def pixels(self) -> Flags:
        height, width = self.shape
        lengths = np.diff(self.edges, prepend=0, append=height * width)
        return np.repeat(np.arange(len(lengths)) % 2 == 1, lengths).reshape(width, height).T

    def overlap(self, other: "Mask") -> int:
        if not len(other.edges):
            return 0
        lengths = np.diff(other.edges, prepend=other.edges[0])
        lengths[::2] = 0
        covered_before = np.interp(self.edges, other.edges, np.cumsum(lengths))
        return round(float((covered_before[1::2] - covered_before[::2]).sum()))


Shape = tuple[int, int]

# pycocotools counts pixels in 32 bits, and writes each run as up to seven characters.
_MOST_DRAWN_PIXELS, _LONGEST_CODE = 2**31, 7
# The characters after which a number goes on.
_CONTINUING = bytes(range(80, 112))


class SizeNeededError(ValueError):
    pass


def is_rle(value: Any) -> bool:
    return isinstance(value, Mapping) and "counts" in value


def is_polygon(value: Any) -> bool:
    """Three or more points, as x, y, x, y or as pairs."""
    if not isinstance(value, list | tuple) or len(value) < 3:
        return False
    if isinstance(value[0], list | tuple):
        return all(isinstance(point, list | tuple) and len(point) == 2 for point in value)
    return len(value) >= 6 and len(value) % 2 == 0 and isinstance(value[0], int | float)


def is_geometry(value: Any) -> bool:
    parts = value if isinstance(value, list | tuple) and not is_polygon(value) else [value]
    return any(is_rle(part) or is_polygon(part) for part in parts[:20])


def is_pixels(value: Any) -> bool:
    """A label file, an array, or rows of numbers that are neither a box nor polygons."""
    if hasattr(value, "shape"):
        return len(value.shape) > 1 and tuple(value.shape) != (1, 4)
    rows = value if isinstance(value, list) and len(value) > 1 else []
    is_grid = all(
        isinstance(row, list) and len(row) == len(rows[0]) > 2 and type(row[0]) in (int, bool)
        for row in rows
    )
    return is_label_path(value) or (bool(rows) and is_grid and not is_geometry(value))


def read_geometry(value: Any, shape: Shape | None) -> Mask:
    """Several parts are united, so pixels that two of them cover count once."""
    parts, runs = [], 0.0
    # COCO has a few polygons of one or two points, which cover nothing.
    for part in [value] if is_rle(value) or is_polygon(value) else value:
        if is_rle(part):
            parts.append(_read_rle(part))
            _check_runs(runs := runs + len(parts[-1].edges))
        elif is_polygon(part):
            if shape is None:
                raise SizeNeededError("a polygon needs the size of its image")
            corners = _corners(part, shape)
            # The rasteriser walks along each edge, and a step may start a run.
            _check_runs(runs := runs + np.abs(corners[2:] - corners[:-2]).sum())
            parts.append(_drawn(corners, shape))
    if len({part.shape for part in parts}) != 1:
        raise ValueError("its parts differ in size")
    return Mask.union(parts)


def _shape(rle: Mapping[str, Any]) -> Shape:
    size = unwrapped(structure_in(rle.get("size")))
    sides = as_numbers(size).tolist() if isinstance(size, list | tuple) else []
    if len(sides) != 2 or not all(1 <= side < 2**31 and side.is_integer() for side in sides):
        raise ValueError(f"its size, {quote(size)}, is not [height, width]")
    return int(sides[0]), int(sides[1])


def _read_rle(rle: Mapping[str, Any]) -> Mask:
    shape, counts = _shape(rle), rle["counts"]
    if isinstance(counts, str):
        # `str(counts)` of pycocotools' bytes. A quote is no digit of the code, so this cannot be a real one.
        counts = (counts[2:-1].replace("\\\\", "\\") if counts.startswith("b'") else counts).encode(
            errors="replace"
        )
    if isinstance(counts, Sized) and len(counts) > limits.current().max_rle_runs:
        _check_runs(
            len(counts.translate(None, _CONTINUING)) if isinstance(counts, bytes) else len(counts)
        )
    try:
        lengths = (
            _decompressed(counts) if isinstance(counts, bytes) else np.array(counts, dtype=np.int64)
        )
    except (TypeError, ValueError, OverflowError):
        raise ValueError("its counts are neither COCO's code nor whole numbers") from None
    pixels = shape[0] * shape[1]
    if lengths.ndim != 1 or ((lengths < 0) | (lengths > pixels)).any() or lengths.sum() != pixels:
        raise ValueError(f"its counts do not add up to its size, {shape[0]} x {shape[1]}")
    limits.check_pixels(*shape[::-1])
    return Mask.of_lengths(shape, lengths)


def _check_runs(runs: float) -> None:
    if runs > limits.current().max_rle_runs:
        raise limits.exceeded("max_rle_runs", "its mask has more than {} runs")


def _decompressed(code: bytes) -> NDArray[np.int64]:
    """Each number is signed, in groups of five bits; from the fourth on, it is added to the one two before."""
    if len(code) > _LONGEST_CODE * limits.current().max_rle_runs:
        raise ValueError
    digits = np.frombuffer(code, dtype=np.uint8).astype(np.int64) - 48
    ends = np.flatnonzero(digits & 32 == 0)
    sizes = np.diff(ends, prepend=-1)
    if (
        not len(digits)
        or digits.min() < 0
        or digits.max() > 63
        or digits[-1] & 32
        or sizes.max() > _LONGEST_CODE
    ):
        raise ValueError
    starts = ends - sizes + 1
    places = np.arange(len(digits)) - np.repeat(starts, sizes)
    lengths: NDArray[np.int64] = np.add.reduceat((digits & 31) << 5 * places, starts)
    lengths -= (digits[ends] >> 4 & 1) << 5 * sizes
    for first in (1, 2):
        lengths[first::2] = np.cumsum(lengths[first::2])
    return lengths


def _corners(points: Any, shape: Shape) -> Floats:
    try:
        numbers = np.array(points, dtype=float).ravel()
    except (TypeError, ValueError, OverflowError):
        raise ValueError("its polygon holds more than numbers") from None
    if not (np.abs(numbers) <= 4 * max(shape)).all():
        raise ValueError("its polygon lies far outside the image")
    return numbers


def _drawn(corners: Floats, shape: Shape) -> Mask:
    from pycocotools.mask import frPyObjects

    limits.check_pixels(*shape[::-1])
    if shape[0] * shape[1] >= _MOST_DRAWN_PIXELS:
        raise ValueError("its image is too large to draw a polygon on")
    return _read_rle(frPyObjects([corners.tolist()], *shape)[0])
