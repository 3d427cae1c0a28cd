"""Geometry on arrays of boxes, one `x1, y1, x2, y2` a row. Coordinates are continuous: no +1, no clipping."""

from typing import Literal

import numpy as np

from refeval.core.columns import Flags, Floats
from refeval.stats.arrays import ratio
from refeval.tasks.overlap import SLACK

BoxFormat = Literal["xyxy", "yxyx", "xywh", "cxcywh"]


def to_corners(numbers: Floats, box_format: BoxFormat) -> Floats:
    first, second = numbers[:, :2], numbers[:, 2:]
    match box_format:
        case "xyxy":
            return numbers
        case "yxyx":
            return numbers[:, [1, 0, 3, 2]]
        case "xywh":
            return np.hstack([first, first + second])
        case "cxcywh":
            return np.hstack([first - second / 2, first + second / 2])


def in_order(boxes: Floats) -> Floats:
    """Swap flipped corners."""
    x1, y1, x2, y2 = boxes.T
    return np.array(
        [np.minimum(x1, x2), np.minimum(y1, y2), np.maximum(x1, x2), np.maximum(y1, y2)]
    ).T


def area(boxes: Floats) -> Floats:
    return (boxes[:, 2] - boxes[:, 0]) * (boxes[:, 3] - boxes[:, 1])


def intersection(boxes: Floats, others: Floats) -> Floats:
    width = np.minimum(boxes[:, 2], others[:, 2]) - np.maximum(boxes[:, 0], others[:, 0])
    height = np.minimum(boxes[:, 3], others[:, 3]) - np.maximum(boxes[:, 1], others[:, 1])
    shared: Floats = np.maximum(width, 0) * np.maximum(height, 0)
    return shared


def iou(boxes: Floats, others: Floats) -> Floats:
    """0 where the union is empty or a box is NaN."""
    shared = intersection(boxes, others)
    return ratio(shared, area(boxes) + area(others) - shared, undefined=0.0)


def centre_inside(boxes: Floats, others: Floats) -> Flags:
    """Whether each box's centre lies in the other box, edges included."""
    x, y = (boxes[:, 0] + boxes[:, 2]) / 2, (boxes[:, 1] + boxes[:, 3]) / 2
    left, top, right, bottom = others.T
    inside: Flags = (
        (left - SLACK <= x) & (x <= right + SLACK) & (top - SLACK <= y) & (y <= bottom + SLACK)
    )
    return inside
