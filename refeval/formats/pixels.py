"""Counting the pixels of label images, and finding those near a boundary.

Labels are long runs of one value, so the runs are what is counted.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from refeval.core.columns import Flags, Indices
from refeval.stats.arrays import runs

Pixels = NDArray[Any]

# A window of 5 x 5. Of all windows, this one gives the band that is closest to VOC's own.
_VOID_BAND_RADIUS = 2
# Boundary IoU's default width of a rim, as a share of the image's diagonal.
_RIM_WIDTH = 0.02

# These three choose the faster way to count, and change no result. Shorter runs are noise, which
# is counted by pixel. A table of bins beats sorting unless it is far longer than the data.
_SHORTEST_MEAN_RUN = 8
_MOST_BINS_FOR_PIXELS = 2**22
_MOST_BINS_FOR_RUNS = 2**16


def histogram(image: Pixels) -> dict[int, int]:
    """Return the number of pixels of each value in an image, in rising order of value."""
    flat = image.ravel()
    starts, lengths = runs(flat)
    values, counts = sum_by_value(flat[starts], lengths)
    return dict(zip(values.tolist(), counts.tolist(), strict=True))


def sum_by_value(values: Pixels, weights: Indices) -> tuple[Pixels, Indices]:
    """Return the distinct values in rising order, and the summed weight of each."""
    order = np.argsort(values, kind="stable")
    ordered = values[order]
    starts, _ = runs(ordered)
    return ordered[starts], np.add.reduceat(weights[order], starts)


def count_pairs(first: Pixels, second: Pixels) -> NDArray[np.int64]:
    """Count the pixels that have each pair of values in two images of one size.

    Returns three rows: the first image's value, the second's, and the number of pixels.
    """
    first = first.ravel()
    second = second.ravel()
    starts, lengths = runs(first, second)
    if len(starts) > len(first) // _SHORTEST_MEAN_RUN:
        weights = None
        most_bins = _MOST_BINS_FOR_PIXELS
    else:
        first = first[starts]
        second = second[starts]
        weights = lengths
        most_bins = _MOST_BINS_FOR_RUNS

    # One code for each pair, in 64 bits: 21 * label + prediction wraps around in a byte.
    first_lowest = int(first.min())
    second_lowest = int(second.min())
    span = int(second.max()) - second_lowest + 1
    codes = (first.astype(np.int64) - first_lowest) * span
    codes += second.astype(np.int64) - second_lowest

    if codes.max() < most_bins:
        sums = np.bincount(codes, weights)
        codes = np.flatnonzero(sums > 0)
        counts: Indices = sums[codes].astype(np.int64)
    else:
        if weights is None:
            weights = np.ones_like(codes)
        codes, counts = sum_by_value(codes, weights)
    return np.array([codes // span + first_lowest, codes % span + second_lowest, counts])


def void_band(label: Pixels) -> Flags:
    """Mark the pixels along the boundaries between classes, where VOC would have void."""
    return _near_another_class(label, _VOID_BAND_RADIUS)


def rims(label: Pixels) -> Flags:
    """Mark Boundary IoU's rims of all classes at once: what erosion removes, also at the frame."""
    if label.ndim == 3:  # A volume has them slice by slice.
        return np.stack(list(map(rims, label)))
    diagonal = float(np.hypot(*label.shape))
    width = max(1, round(_RIM_WIDTH * diagonal))
    rim = _near_another_class(label, width)
    rim[:width] = True
    rim[-width:] = True
    rim[:, :width] = True
    rim[:, -width:] = True
    return rim


def window_extremes(image: Pixels, radius: int) -> tuple[Pixels, Pixels]:
    """Return the lowest and the highest value in the square around each pixel, within the image."""
    return _window_filter(image, radius, np.minimum), _window_filter(image, radius, np.maximum)


def _near_another_class(label: Pixels, radius: int) -> Flags:
    """Mark the pixels whose square window holds more than one class."""
    lowest, highest = window_extremes(label, radius)
    is_mixed: Flags = lowest != highest
    return is_mixed


def _window_filter(image: Pixels, radius: int, extreme: np.ufunc) -> Pixels:
    """Return the minimum or maximum over each pixel's square window, one axis after the other."""
    result = image.copy()
    for view in (result, result.T):
        covered = 0
        while covered < radius:
            # Each pass can double the window, which matters for Boundary IoU's wide rims.
            step = min(covered + 1, radius - covered)
            before = view.copy(order="K")
            extreme(view[step:], before[:-step], out=view[step:])
            extreme(view[:-step], before[step:], out=view[:-step])
            covered += step
    return result
