"""Coordinate spaces, and the way from each to the image's own pixels."""

from typing import Literal, NamedTuple

import numpy as np

from refeval.core.columns import Floats
from refeval.tasks.grounding.geometry import BoxFormat
from refeval.tasks.grounding.syntaxes import Syntax

Padding = Literal["none", "center", "corner"]

# A box whose values are all this small is in 0-1. Models overshoot the image, and real files reach
# 1.16; but no real box in pixels ends within a pixel and a half of the corner.
LARGEST_RATIO = 1.5
# No image is this large, and the areas of such boxes would overflow.
LARGEST_COORDINATE = 1e9

# The defaults of qwen-vl-utils.
QWEN_PATCH = 28
QWEN_MIN_PIXELS = 4 * QWEN_PATCH**2
QWEN_MAX_PIXELS = 16384 * QWEN_PATCH**2


class Space(NamedTuple):
    """How a model's numbers relate to its image."""

    extent: float | None
    """The value at the far edge of the image. None for pixels."""
    offset: float = 0.0
    """Added to each value, for a grid whose numbers mean the middle of a cell."""
    box_format: BoxFormat = "xyxy"
    pad: Padding = "none"


# These decide for each answer: 0-1 unless a value is above 1, and else the other space.
RATIOS_OR_PIXELS = "0-1-or-pixels"
MIXED_SPACES = {RATIOS_OR_PIXELS: "pixels", "0-1-or-1000": "0-1000"}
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
    "cogvlm": Space(1000),
    "rex-omni": Space(999),
    "molmo": Space(100),
    "molmo2": Space(1000),
    "ui-tars": Space(1000),
    "aguvis": Space(1),
}
# Models that answer just as another does.
OTHER_NAMES = {"ui-tars-1.5": "qwen2.5-vl", "robopoint": RATIOS_OR_PIXELS}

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
    Syntax.rex_omni: "rex-omni",
    Syntax.rex_omni_point: "rex-omni",
    Syntax.molmo: "molmo",
    Syntax.molmo2: "molmo2",
}


def qwen_resized(sizes: Floats, min_pixels: int, max_pixels: int) -> Floats:
    """Compute the sizes at which Qwen2.5-VL sees images of these sizes.

    The arithmetic is in the model's own order, since a floor can hang on the last bit.
    """
    area = sizes[:, :1] * sizes[:, 1:]
    rounded = np.maximum(np.round(sizes / QWEN_PATCH), 1) * QWEN_PATCH
    shrunk = np.maximum(np.floor(sizes / np.sqrt(area / max_pixels) / QWEN_PATCH), 1) * QWEN_PATCH
    grown = np.ceil(sizes * np.sqrt(min_pixels / area) / QWEN_PATCH) * QWEN_PATCH
    rounded_area = rounded[:, :1] * rounded[:, 1:]
    resized = np.where(rounded_area < min_pixels, grown, rounded)
    return np.where(rounded_area > max_pixels, shrunk, resized)


def padded(sizes: Floats, pad: Padding) -> Floats:
    """Compute the size of the canvas that the model saw: the image's own, or a square around it."""
    if pad == "none":
        return sizes
    longer_side = np.maximum(sizes[:, :1], sizes[:, 1:])
    return np.repeat(longer_side, 2, axis=1)
