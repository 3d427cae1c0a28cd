"""Many of COCO's compressed RLEs at once, laid end to end as if they were one long mask.

NumPy then takes each step once for all of them. Whatever is odd is left to `masks`, which reads one
at a time and says what is wrong.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from refeval.core.columns import Floats
from refeval.formats import masks
from refeval.runtime import limits

Numbers = NDArray[np.int64]

_SIGN_BIT = 1 << (masks.BITS_PER_DIGIT - 1)
# So many pixels of all the masks together are still exact as floats.
_MOST_PIXELS = 2**53


class Strip(NamedTuple):
    """Masks end to end. Each has whole pairs of a run of background and a run of the object."""

    ends: Numbers
    """Where each run of an object ends."""
    lengths: Numbers
    firsts: Numbers
    """The first run of each mask."""
    pixels: Numbers
    """The size of each mask's image."""

    def by_mask(self, values: Numbers) -> Numbers:
        """Add up a value of each run for each mask."""
        sums: Numbers = np.add.reduceat(values, self.firsts)
        return sums

    def position_sums(self) -> Numbers:
        """Sum 2p + 1 over each object's positions p in its own image."""
        offsets = np.cumsum(self.pixels) - self.pixels
        sums: Numbers = self.by_mask(self.lengths * (2 * self.ends - self.lengths))
        sums -= 2 * offsets * self.by_mask(self.lengths)
        return sums

    def overlaps(self, other: "Strip") -> Numbers:
        """Count the pixels that each mask shares with the other strip's, which has its size."""
        # How many of the other strip's pixels come before a position is a line through its edges.
        covered = _edges(np.cumsum(other.lengths), other.lengths)
        before = np.interp(
            _edges(self.ends, self.lengths), _edges(other.ends, other.lengths), covered
        )
        return np.add.reduceat(before[1::2] - before[::2], self.firsts).astype(np.int64)


def _edges(ends: Numbers, lengths: Numbers) -> Floats:
    """List where runs start and end, in turn."""
    edges = np.empty(2 * len(ends))
    edges[::2] = ends - lengths
    edges[1::2] = ends
    return edges


def plain_size(value: Any) -> list[int] | None:
    """Give the height and width of an RLE that is just as pycocotools writes it, and else None."""
    if type(value) is not dict or type(value.get("counts")) is not str:
        return None
    size = value.get("size")
    if type(size) is list and len(size) == 2 and type(size[0]) is type(size[1]) is int:
        return size
    return None


def read_strip(rles: Sequence[Any]) -> Strip | None:
    """Read RLEs that have a `plain_size`. None if any is damaged or past a limit."""
    bounds = limits.current()
    sides = [side for rle in rles for side in rle["size"]]
    texts = [rle["counts"] for rle in rles]
    if min(sides) < 1 or max(sides) >= masks.INT32_LIMIT:
        return None
    pixels = np.array(sides).reshape(-1, 2).prod(axis=1)
    if pixels.max() > min(bounds.max_image_pixels, _MOST_PIXELS // len(rles)):
        return None
    if max(map(len, texts)) > bounds.max_rle_runs or not all(map(str.isascii, texts)):
        return None

    codes = list(map(str.encode, texts))
    if any(not code or code[-1] in masks.CONTINUING_CHARACTERS for code in codes):
        return None
    counts = [len(code.translate(None, masks.CONTINUING_CHARACTERS)) for code in codes]
    even = [code + b"0" if count % 2 else code for code, count in zip(codes, counts, strict=True)]
    numbers = _numbers_in(b"".join(even))
    if numbers is None:
        return None
    return _as_strip(numbers, np.array(counts), pixels)


def _numbers_in(code: bytes) -> Numbers | None:
    """Decode the numbers of COCO's code. Most have one character, so the others are mended."""
    digits = np.frombuffer(code, dtype=np.uint8) - np.uint8(masks.FIRST_CHARACTER)
    if digits.max() > masks.HIGHEST_DIGIT:
        return None
    is_last = digits < masks.MORE_FOLLOW
    numbers = ((digits[is_last].view(np.int8) ^ _SIGN_BIT) - _SIGN_BIT).astype(np.int64)

    lower_digits = np.flatnonzero(~is_last)
    if not len(lower_digits):
        return numbers
    owners = lower_digits - np.arange(len(lower_digits))
    starts = np.flatnonzero(np.diff(owners, prepend=-1))
    sizes = np.diff(starts, append=len(owners))
    if sizes.max() >= masks.LONGEST_NUMBER:
        return None
    places = np.arange(len(owners)) - np.repeat(starts, sizes)
    values = (digits[lower_digits] & masks.VALUE_BITS).astype(np.int64)
    lower_parts = np.add.reduceat(values << (masks.BITS_PER_DIGIT * places), starts)
    longer = owners[starts]
    numbers[longer] = (numbers[longer] << (masks.BITS_PER_DIGIT * sizes)) + lower_parts
    return numbers


def _as_strip(numbers: Numbers, counts: Numbers, pixels: Numbers) -> Strip | None:
    """Turn the numbers into runs. A mask with an odd count of them has had one added."""
    pairs = (counts + 1) // 2
    firsts = np.cumsum(pairs) - pairs
    # Each number is the difference from the length two before it, but for a mask's first three.
    first_gaps = numbers[2 * firsts]
    numbers[2 * firsts] = 0
    gaps = _sums_within_masks(numbers[::2], firsts)
    gaps[firsts] = first_gaps
    lengths = _sums_within_masks(numbers[1::2], firsts)
    lasts = firsts + pairs - 1
    lengths[lasts[counts % 2 == 1]] = 0

    highest = pixels.max()
    if min(gaps.min(), lengths.min()) < 0 or max(gaps.max(), lengths.max()) > highest:
        return None
    ends = np.cumsum(gaps + lengths)
    if not np.array_equal(ends[lasts], np.cumsum(pixels)):
        return None
    return Strip(ends, lengths, firsts, pixels)


def _sums_within_masks(values: Numbers, firsts: Numbers) -> Numbers:
    """Give running sums that start anew with each mask. It changes `values`."""
    values[firsts[1:]] -= np.add.reduceat(values, firsts)[:-1]
    return np.cumsum(values)
