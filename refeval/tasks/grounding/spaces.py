"""Coordinate spaces, and the way from each to the image's own pixels."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from refeval.core.columns import Floats
from refeval.tasks.grounding.geometry import BoxFormat
from refeval.tasks.grounding.syntaxes import Syntax

Padding = Literal["none", "center", "corner"]

# Ratios may overshoot a little: real files reach 1.16.
LARGEST_RATIO = 1.5

# The defaults of qwen-vl-utils.
QWEN_PATCH = 28
QWEN_MIN_PIXELS = 4 * QWEN_PATCH**2
QWEN_MAX_PIXELS = 16384 * QWEN_PATCH**2


@dataclass(frozen=True)
class Space:
    extent: float | None
    """The value at the far edge of the image. None for pixels."""
    offset: float = 0.0
    box_format: BoxFormat = "xyxy"
    pad: Padding = "none"


# EvalScope decides for each reply: pixels if any value is above 1.
RATIOS_OR_PIXELS = "0-1-or-pixels"
GENERIC_SPACES = {
    "pixels": Space(None),
    "0-1": Space(1),
    "0-100": Space(100),
    "0-1000": Space(1000),
}
SPACES = GENERIC_SPACES | {
    "qwen-vl": Space(1000),
    "qwen2-vl": Space(1000),
    "qwen2.5-vl": Space(None),
    "qwen3-vl": Space(1000),
    "internvl": Space(1000),
    "glm-4v": Space(1000),
    "deepseek-vl2": Space(999),
    "ferret": Space(1000),
    "gemini": Space(1000, box_format="yxyx"),
    "paligemma": Space(1024, box_format="yxyx"),
    "florence-2": Space(1000, offset=0.5),
    "minigpt-v2": Space(100),
    "kosmos-2": Space(1),
    "shikra": Space(1, pad="center"),
    "molmo": Space(100),
}

SPACE_OF_SYNTAX = {
    Syntax.qwen_vl: "qwen-vl",
    Syntax.qwen2_vl: "qwen2-vl",
    Syntax.internvl: "internvl",
    Syntax.glm: "glm-4v",
    Syntax.deepseek: "deepseek-vl2",
    Syntax.gemini: "gemini",
    Syntax.minigpt: "minigpt-v2",
    Syntax.paligemma: "paligemma",
    Syntax.florence: "florence-2",
    Syntax.kosmos: "kosmos-2",
    Syntax.molmo: "molmo",
}


def qwen_resized(sizes: Floats, min_pixels: int, max_pixels: int) -> Floats:
    """The sizes at which Qwen2.5-VL sees images. The steps keep their order: a floor hangs on the last bit."""
    rounded = np.maximum(np.round(sizes / QWEN_PATCH), 1) * QWEN_PATCH
    area, rounded_area = sizes[:, :1] * sizes[:, 1:], rounded[:, :1] * rounded[:, 1:]
    shrunk = np.maximum(np.floor(sizes / np.sqrt(area / max_pixels) / QWEN_PATCH), 1) * QWEN_PATCH
    grown = np.ceil(sizes * np.sqrt(min_pixels / area) / QWEN_PATCH) * QWEN_PATCH
    return np.where(
        rounded_area > max_pixels, shrunk, np.where(rounded_area < min_pixels, grown, rounded)
    )


def padded(sizes: Floats, pad: Padding) -> tuple[Floats, Floats]:
    """The size of the canvas that the model saw, and the margin before the image on it."""
    if pad == "none":
        return sizes, np.zeros_like(sizes)
    canvas = np.repeat(np.maximum(sizes[:, :1], sizes[:, 1:]), 2, axis=1)
    return canvas, (canvas - sizes) / 2 if pad == "center" else np.zeros_like(sizes)


def per_corner(sizes: Floats) -> Floats:
    """Widths and heights, repeated to line up with x1, y1, x2, y2."""
    return np.vstack([sizes.T, sizes.T]).T


def largest(boxes: Floats) -> Floats:
    """Each row's largest magnitude. Faster than reducing so short an axis."""
    a, b, c, d = np.abs(boxes).T
    result: Floats = np.maximum(np.maximum(a, b), np.maximum(c, d))
    return result
