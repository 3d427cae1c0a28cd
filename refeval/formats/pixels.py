"""Counting the pixels of label images. Labels are long runs of one value, so the runs are what is counted."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from refeval.core.columns import Flags, Indices
from refeval.stats.arrays import runs

Pixels = NDArray[Any]


def histogram(image: Pixels) -> dict[int, int]:
    """The number of pixels of each value that occurs, in rising order of value."""
    flat = image.ravel()
    starts, lengths = runs(flat)
    values, counts = sum_by_value(flat[starts], lengths)
    return dict(zip(values.tolist(), counts.tolist(), strict=True))


def sum_by_value(values: Pixels, weights: Indices) -> tuple[Pixels, Indices]:
    """The distinct values, rising, and the summed weight of each."""
    order = np.argsort(values, kind="stable")
    starts, _ = runs(ordered := values[order])
    return ordered[starts], np.add.reduceat(weights[order], starts)


def window_extremes(image: Pixels, radius: int) -> tuple[Pixels, Pixels]:
    """The lowest and the highest value in the square around each pixel, as far as that lies in the image."""
    return _spread(image, radius, np.minimum), _spread(image, radius, np.maximum)


def _spread(image: Pixels, radius: int, extreme: np.ufunc) -> Pixels:
    result = image.copy()
    for view in (result, result.T):
        reach = 0
        while reach < radius:
            # Each pass can double the window, which matters for Boundary IoU's wide rims.
            step = min(reach + 1, radius - reach)
            before = view.copy(order="K")
            extreme(view[step:], before[:-step], out=view[step:])
            extreme(view[:-step], before[step:], out=view[:-step])
            reach += step
    return result


def void_band(label: Pixels) -> Flags:
    """The pixels whose 5 x 5 window holds two classes. Of all windows, this one is closest to VOC's own band."""
    lowest, highest = window_extremes(label, 2)
    band: Flags = lowest != highest
    return band


def count_pairs(first: Pixels, second: Pixels) -> NDArray[np.int64]:
    """Three rows: a value of the first image, one of the second, and the number of pixels that have both."""
    first, second = first.ravel(), second.ravel()
    starts, lengths = runs(first, second)
    is_noise = len(starts) > len(first) // 8
    if not is_noise:
        first, second = first[starts], second[starts]
    first_lowest, second_lowest = int(first.min()), int(second.min())
    span = int(second.max()) - second_lowest + 1
    # In 64 bits: 21 * label + prediction wraps around in a byte.
    codes = (first.astype(np.int64) - first_lowest) * span + (
        second.astype(np.int64) - second_lowest
    )
    weights = None if is_noise else lengths
    if codes.max() < (2**22 if is_noise else 2**16):
        sums = np.bincount(codes, weights)
        codes = np.flatnonzero(sums > 0)
        counts: Indices = sums[codes].astype(np.int64)
    else:
        codes, counts = sum_by_value(codes, np.ones_like(codes) if weights is None else weights)
    return np.array([codes // span + first_lowest, codes % span + second_lowest, counts])


def rims(label: Pixels) -> Flags:
    """Boundary IoU's rims, of all classes at once: what erosion by 2% of the diagonal removes, also at the frame."""
    reach = max(1, round(0.02 * float(np.hypot(*label.shape))))
    lowest, highest = window_extremes(label, reach)
    rim: Flags = lowest != highest
    rim[:reach] = rim[-reach:] = rim[:, :reach] = rim[:, -reach:] = True
    return rim
