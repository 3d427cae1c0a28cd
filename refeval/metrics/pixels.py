"""Counting the pixels of label images. Labels are long runs of one value, so the runs are what is counted."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from refeval.core.column import Flags, Indices

Pixels = NDArray[Any]


def runs(*images: Pixels) -> tuple[Indices, Indices]:
    """The start and the length of each stretch, in reading order, over which none of the flat images changes."""
    changes = np.empty(len(images[0]) + 1, dtype=bool)
    changes[0] = changes[-1] = True
    np.not_equal(images[0][1:], images[0][:-1], out=changes[1:-1])
    for image in images[1:]:
        changes[1:-1] |= image[1:] != image[:-1]
    edges = np.flatnonzero(changes)
    return edges[:-1], edges[1:] - edges[:-1]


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
