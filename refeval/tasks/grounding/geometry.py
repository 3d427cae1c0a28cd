"""Geometry on arrays of boxes, with `x1, y1, x2, y2` in each row.

Coordinates are continuous: no pixel is added to a side, and no box is clipped to its image.
"""

from typing import Literal

import numpy as np

from refeval.core.columns import Flags, Floats
from refeval.stats.arrays import ratio
from refeval.tasks.overlap import SLACK

BoxFormat = Literal["xyxy", "yxyx", "xywh", "cxcywh", "xxyy"]


def to_corners(numbers: Floats, box_format: BoxFormat) -> Floats:
    """Convert boxes in any format to corners."""
    first_pair = numbers[:, :2]
    second_pair = numbers[:, 2:]
    match box_format:
        case "xyxy":
            return numbers
        case "yxyx":
            return numbers[:, [1, 0, 3, 2]]
        case "xxyy":
            return numbers[:, [0, 2, 1, 3]]
        case "xywh":
            return np.hstack([first_pair, first_pair + second_pair])
        case "cxcywh":
            return np.hstack([first_pair - second_pair / 2, first_pair + second_pair / 2])


def is_flipped(boxes: Floats) -> Flags:
    """Tell which boxes have their second corner left of or above their first."""
    x1, y1, x2, y2 = boxes.T
    flipped: Flags = (x2 < x1) | (y2 < y1)
    return flipped


def in_order(boxes: Floats) -> Floats:
    """Swap the corners of flipped boxes."""
    x1, y1, x2, y2 = boxes.T
    sides = [np.minimum(x1, x2), np.minimum(y1, y2), np.maximum(x1, x2), np.maximum(y1, y2)]
    return np.array(sides).T


def area(boxes: Floats) -> Floats:
    """Compute each box's area."""
    return (boxes[:, 2] - boxes[:, 0]) * (boxes[:, 3] - boxes[:, 1])


def intersection(boxes: Floats, others: Floats) -> Floats:
    """Compute the area that each box shares with the other box of its row."""
    width = np.minimum(boxes[:, 2], others[:, 2]) - np.maximum(boxes[:, 0], others[:, 0])
    height = np.minimum(boxes[:, 3], others[:, 3]) - np.maximum(boxes[:, 1], others[:, 1])
    shared: Floats = np.maximum(width, 0) * np.maximum(height, 0)
    return shared


def iou(boxes: Floats, others: Floats) -> Floats:
    """Compute each row's intersection over union. It is 0 if the union is empty or a box is NaN."""
    shared = intersection(boxes, others)
    return ratio(shared, area(boxes) + area(others) - shared, undefined=0.0)


def generalised_iou(boxes: Floats, others: Floats) -> Floats:
    """Compute each row's IoU, less the share of the box around both that neither covers."""
    union = area(boxes) + area(others) - intersection(boxes, others)
    first_corners = np.minimum(boxes[:, :2], others[:, :2])
    second_corners = np.maximum(boxes[:, 2:], others[:, 2:])
    around = area(np.hstack([first_corners, second_corners]))
    return iou(boxes, others) - ratio(around - union, around, undefined=0.0)


def centres(boxes: Floats) -> Floats:
    """Compute the x and y of each box's centre."""
    return (boxes[:, :2] + boxes[:, 2:]) / 2


def centre_inside(boxes: Floats, others: Floats) -> Flags:
    """Tell whether each box's centre lies in the other box of its row, edges included."""
    x, y = centres(boxes).T
    left, top, right, bottom = others.T
    across: Flags = (left - SLACK <= x) & (x <= right + SLACK)
    down: Flags = (top - SLACK <= y) & (y <= bottom + SLACK)
    return across & down


def per_corner(sizes: Floats) -> Floats:
    """Repeat each width and height, so that they line up with x1, y1, x2, y2."""
    return np.vstack([sizes.T, sizes.T]).T


def largest(boxes: Floats) -> Floats:
    """Find each row's largest magnitude. This is faster than reducing so short an axis."""
    a, b, c, d = np.abs(boxes).T
    result: Floats = np.maximum(np.maximum(a, b), np.maximum(c, d))
    return result
