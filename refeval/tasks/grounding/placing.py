"""From the numbers in the replies to boxes on the image. Nothing here sees a true box."""

from dataclasses import dataclass, replace

import numpy as np

from refeval.core.columns import Flags, Floats
from refeval.tasks.grounding.answers import Answers
from refeval.tasks.grounding.geometry import BoxFormat, in_order, to_corners
from refeval.tasks.grounding.settings import BoxSettings
from refeval.tasks.grounding.spaces import (
    GENERIC_SPACES,
    QWEN_MAX_PIXELS,
    QWEN_MIN_PIXELS,
    RATIOS_OR_PIXELS,
    SPACE_OF_SYNTAX,
    SPACES,
    Padding,
    padded,
    per_corner,
    qwen_resized,
)
from refeval.tasks.grounding.syntaxes import Syntax

# "About 1000": a model on that scale writes 1000, and now and then a little more.
ABOUT_1000 = 1030
GIVE_SIZES = (
    "Give each image's size: add width and height columns, name them (as in --field width=image_size.0 "
    "--field height=image_size.1), or pass annotations that have them with --truth FILE."
)


@dataclass(frozen=True)
class Placed:
    boxes: Floats
    """Corners in order. NaN where there is no answer, or where it would take an image size that is unknown."""
    settings: BoxSettings
    """With every `auto` of the predictions decided."""
    strays: Flags
    """Replies that left the file's space, for ratios or from them."""
    stray_coords: str


def place(answers: Answers, settings: BoxSettings) -> Placed:
    if settings.coords == RATIOS_OR_PIXELS:
        in_pixels, in_ratios = (
            place(answers, replace(settings, coords=name)) for name in ("pixels", "0-1")
        )
        boxes = np.where(
            (answers.numbers > 1).any(axis=1, keepdims=True), in_pixels.boxes, in_ratios.boxes
        )
        return replace(
            in_ratios, boxes=boxes, settings=replace(in_ratios.settings, coords=settings.coords)
        )
    coords = _choose_coords(answers, settings) if settings.coords == "auto" else settings.coords
    pad = SPACES[coords].pad if settings.pad == "auto" else settings.pad
    box_format = settings.prediction_format
    if box_format == "auto":
        y_first = coords in GENERIC_SPACES and answers.usual_syntax is Syntax.gemini
        box_format = "yxyx" if y_first else SPACES[coords].box_format
    decided = replace(settings, coords=coords, pad=pad, prediction_format=box_format)
    if coords == "qwen2.5-vl":
        least, most = settings.min_pixels or QWEN_MIN_PIXELS, settings.max_pixels or QWEN_MAX_PIXELS
        decided = replace(decided, min_pixels=least, max_pixels=most)

    corners = _corners(answers, box_format)
    boxes = _on_image(corners, answers, decided, pad)
    strays, stray_coords = _strays(answers, settings, coords)
    if (
        2 * strays.sum() > answers.read.sum()
    ):  # Then they are no strays, and the space that was named is wrong.
        strays = np.zeros_like(strays)
    for chosen, other_coords in ((strays, stray_coords), (answers.on_grid, "0-1")):
        if len(rows := np.flatnonzero(chosen)):
            boxes[rows] = _on_image(
                corners[rows], answers.take(rows), replace(decided, coords=other_coords), pad
            )
    return Placed(
        in_order(boxes) if settings.flipped == "ordered" else boxes, decided, strays, stray_coords
    )


def _choose_coords(answers: Answers, settings: BoxSettings) -> str:
    if settings.input_size:
        return "pixels"
    if settings.max_pixels or settings.min_pixels:
        return "qwen2.5-vl"
    named = SPACE_OF_SYNTAX.get(answers.usual_syntax) if answers.usual_syntax else None
    if named and 2 * answers.on_grid.sum() > answers.read.sum():
        return named
    if named != "molmo" and answers.like_ratios.sum() > answers.beyond_ratios.sum():
        return "0-1"
    # Fine-tuning can move a model to pixels while it keeps its tags.
    if named and _share(answers.largest > 1.03 * (SPACES[named].extent or 0), answers.read) <= 0.05:
        return named
    return _pixels_or_thousandths(answers, answers.beyond_ratios)


def _pixels_or_thousandths(answers: Answers, rows: Flags) -> str:
    """0-1000 where the values often overshoot the image by far, yet hardly ever pass 1000."""
    beyond = answers.numbers > per_corner(1.15 * answers.sizes + 14)
    overshoots = beyond[:, 0] | beyond[:, 1] | beyond[:, 2] | beyond[:, 3]
    often = _share(overshoots, rows) >= 0.15
    return "0-1000" if often and _share(answers.largest > ABOUT_1000, rows) <= 0.02 else "pixels"


def _share(flags: Flags, among: Flags) -> float:
    return float((flags & among).sum() / max(among.sum(), 1))


def _strays(answers: Answers, settings: BoxSettings, coords: str) -> tuple[Flags, str]:
    """A generic space that the user names is taken at its word. In 0-100, small values are ordinary."""
    if settings.coords in GENERIC_SPACES or SPACES[coords].extent == 100:
        return np.zeros_like(answers.read), coords
    if SPACES[coords].extent == 1:
        strays = answers.largest > 5
        return strays, _pixels_or_thousandths(answers, strays) if strays.any() else coords
    return answers.like_ratios, "0-1"


def _corners(answers: Answers, box_format: BoxFormat) -> Floats:
    if box_format == "xyxy":
        return answers.numbers
    as_written = answers.named_axes if box_format == "yxyx" else answers.named_axes | answers.points
    return np.where(as_written[:, None], answers.numbers, to_corners(answers.numbers, box_format))


def _on_image(corners: Floats, answers: Answers, settings: BoxSettings, pad: Padding) -> Floats:
    space = SPACES[settings.coords]
    canvas, margin = padded(answers.sizes, pad)
    extent: Floats | None = None
    if space.extent:
        extent = np.full((1, 2), space.extent)
    elif settings.coords == "pixels" and settings.input_size:
        extent = np.array([settings.input_size], dtype=float)
    if extent is not None and pad == "none":
        canvas = np.where(answers.unit_frame[:, None], 1.0, canvas)
    if settings.coords == "qwen2.5-vl":
        extent = qwen_resized(
            canvas, settings.min_pixels or QWEN_MIN_PIXELS, settings.max_pixels or QWEN_MAX_PIXELS
        )
    if extent is None:
        scaled = np.where(answers.unit_frame[:, None], np.nan, corners)
    else:
        scaled = (corners + space.offset) * per_corner(canvas) / per_corner(extent)
    return scaled - per_corner(margin) if pad == "center" else scaled
