"""Place the numbers of the replies on their images, as boxes. Nothing here sees a true box."""

from typing import NamedTuple

import numpy as np

from refeval.core.columns import Flags, Floats
from refeval.tasks.grounding.answers import Answers
from refeval.tasks.grounding.geometry import BoxFormat, in_order, is_flipped, per_corner, to_corners
from refeval.tasks.grounding.settings import PlaceSettings
from refeval.tasks.grounding.spaces import (
    GENERIC_SPACES,
    MIXED_SPACES,
    QWEN_MAX_PIXELS,
    QWEN_MIN_PIXELS,
    QWEN_PATCH,
    SPACE_OF_SYNTAX,
    SPACES,
    Padding,
    padded,
    qwen_resized,
)
from refeval.tasks.grounding.syntaxes import Syntax

GIVE_SIZES = (
    "Give each image's size: add width and height columns, name them (as in "
    "--field width=image_size.0 --field height=image_size.1), or pass annotations that have them "
    "with --truth FILE."
)

# A model writes the end of its scale, such as 1000, and now and then 3% more.
SCALE_OVERSHOOT = 1.03
# A model's tags name its scale, but fine-tuning can move it to pixels and keep the tags. That shows
# when more than this share of the replies pass the end of the scale.
_MOST_PAST_TAGGED_SCALE = 0.05

# Replies in pixels pass the image's edge by a little: by a margin of the model's own, and by half a
# patch where the image was resized to whole patches. A value beyond that is no pixel.
_EDGE_FACTOR = 1.15
_EDGE_PIXELS = QWEN_PATCH // 2
# A file is in 0-1000 if at least this share of its replies is beyond the edge. On COCO's images
# most replies in 0-1000 are, and hardly any in pixels.
_LEAST_BEYOND_EDGE = 0.15
# But not if more than this share passes 1000 too. Those are pixels of an enlarged image.
_MOST_PAST_1000 = 0.02

# One digit too many makes a number about ten times as large. No image is three times as large as
# nine in ten of the others, in a file whose space is in doubt.
_USUAL_REACH_QUANTILE = 0.9
_RUNAWAY_FACTOR = 3
_FEWEST_TO_SHOW_A_RUNAWAY = 3

# Among replies in 0-1, one with a larger value is in another space. Below it lie wild ratios.
_WILDEST_RATIO = 5


class Placed(NamedTuple):
    """The answers as boxes on their images, and how they were read."""

    boxes: Floats
    """Corners. NaN where there is no answer, or where it takes an image size that is unknown."""
    settings: PlaceSettings
    """With every `auto` of the predictions decided."""
    strays: Flags
    """Replies that are not in the file's space: ratios among larger values, or the reverse."""
    stray_coords: str
    flipped: Flags
    """Boxes whose second corner, as it was read, lies left of or above their first."""


def place(answers: Answers, settings: PlaceSettings) -> Placed:
    """Decide the space of a file's answers, and convert each to corners in the truth's units."""
    if settings.coords in MIXED_SPACES:
        return _place_each_by_its_values(answers, settings)

    coords = settings.coords
    if coords == "auto":
        coords = _choose_coords(answers, settings)
    pad = SPACES[coords].pad if settings.pad == "auto" else settings.pad
    box_format = _choose_format(answers, settings, coords)
    decided = settings.replace(coords=coords, pad=pad, prediction_format=box_format)
    if coords == "qwen2.5-vl":
        min_pixels, max_pixels = _qwen_budget(settings)
        decided = decided.replace(min_pixels=min_pixels, max_pixels=max_pixels)

    corners = _corners(answers, box_format)
    boxes = _on_image(corners, answers, decided, pad)

    # Some rows have a space of their own.
    strays, stray_coords = _find_strays(answers, coords, is_named=settings.coords != "auto")
    for chosen, own_coords in ((strays, stray_coords), (answers.on_grid, "0-1")):
        rows = np.flatnonzero(chosen)
        if len(rows):
            own_settings = decided.replace(coords=own_coords)
            boxes[rows] = _on_image(corners[rows], answers.take(rows), own_settings, pad)

    flipped = is_flipped(boxes)
    if settings.flipped == "ordered":
        boxes = in_order(boxes)
    return Placed(boxes, decided, strays, stray_coords, flipped)


def place_each_alone(answers: Answers, settings: PlaceSettings) -> Floats:
    """Convert answers from a space that is named, so that no row has a say in another's box."""
    if settings.coords in MIXED_SPACES:
        as_larger = place_each_alone(
            answers, settings.replace(coords=MIXED_SPACES[settings.coords])
        )
        as_ratios = place_each_alone(answers, settings.replace(coords="0-1"))
        return np.where((answers.numbers > 1).any(axis=1, keepdims=True), as_larger, as_ratios)

    space = SPACES[settings.coords]
    pad = space.pad if settings.pad == "auto" else settings.pad
    if settings.prediction_format == "auto":
        y_first = answers.written_in(Syntax.gemini) & (settings.coords in GENERIC_SPACES)
        corners = _corners(answers, space.box_format)
        corners = np.where(y_first[:, None], to_corners(corners, "yxyx"), corners)
    else:
        corners = _corners(answers, settings.prediction_format)

    boxes = _on_image(corners, answers, settings, pad)
    if answers.on_grid.any():
        from_grid = _on_image(corners, answers, settings.replace(coords="0-1"), pad)
        boxes = np.where(answers.on_grid[:, None], from_grid, boxes)
    if settings.flipped == "ordered":
        return in_order(boxes)
    return boxes


def is_beyond_edge(boxes: Floats, sizes: Floats) -> Flags:
    """Tell which boxes pass their image's edge by more than a model's pixels do."""
    beyond = boxes > per_corner(_EDGE_FACTOR * sizes + _EDGE_PIXELS)
    any_side: Flags = beyond[:, 0] | beyond[:, 1] | beyond[:, 2] | beyond[:, 3]
    return any_side


def _place_each_by_its_values(answers: Answers, settings: PlaceSettings) -> Placed:
    """Read each answer as 0-1 unless it has a value above 1, as EvalScope does."""
    as_larger = place(answers, settings.replace(coords=MIXED_SPACES[settings.coords]))
    as_ratios = place(answers, settings.replace(coords="0-1"))
    above_one = (answers.numbers > 1).any(axis=1, keepdims=True)
    return as_ratios._replace(
        boxes=np.where(above_one, as_larger.boxes, as_ratios.boxes),
        settings=as_ratios.settings.replace(coords=settings.coords),
    )


# Deciding what is `auto`.


def _choose_coords(answers: Answers, settings: PlaceSettings) -> str:
    """Infer the file's space: from other settings, from the model's tags, or from the values."""
    if settings.input_size:
        return "pixels"
    if settings.max_pixels or settings.min_pixels:
        return "qwen2.5-vl"

    tagged = None
    if answers.usual_syntax:
        tagged = SPACE_OF_SYNTAX.get(answers.usual_syntax)
    if tagged and answers.is_majority(answers.on_grid):
        return tagged
    # Molmo's points are percentages, however small they are.
    if tagged != "molmo" and answers.like_ratios.sum() > answers.beyond_ratios.sum():
        return "0-1"
    if tagged:
        past_scale = answers.largest > SCALE_OVERSHOOT * (SPACES[tagged].extent or 0)
        if (
            _share(past_scale, among=_without_runaways(answers, answers.read))
            <= _MOST_PAST_TAGGED_SCALE
        ):
            return tagged
    return _pixels_or_thousandths(answers, answers.beyond_ratios)


def _pixels_or_thousandths(answers: Answers, rows: Flags) -> str:
    """Choose 0-1000 for rows whose values often pass the image's edge, yet hardly ever 1000."""
    rows = _without_runaways(answers, rows)
    if _share(is_beyond_edge(answers.numbers, answers.sizes), among=rows) < _LEAST_BEYOND_EDGE:
        return "pixels"
    if _share(answers.largest > SCALE_OVERSHOOT * 1000, among=rows) > _MOST_PAST_1000:
        return "pixels"
    return "0-1000"


def _without_runaways(answers: Answers, rows: Flags) -> Flags:
    """Leave out the rows in which a model went on writing digits. They show no space."""
    reaches = answers.largest[rows]
    if len(reaches) < _FEWEST_TO_SHOW_A_RUNAWAY:
        return rows
    # The second highest of a few rows, and the ninth decile of many.
    rank = int(_USUAL_REACH_QUANTILE * (len(reaches) - 1))
    usual_reach = np.partition(reaches, rank)[rank]
    kept: Flags = rows & (answers.largest <= _RUNAWAY_FACTOR * usual_reach)
    return kept


def _share(chosen: Flags, *, among: Flags) -> float:
    return float((chosen & among).sum() / max(among.sum(), 1))


def _choose_format(answers: Answers, settings: PlaceSettings, coords: str) -> BoxFormat:
    if settings.prediction_format != "auto":
        return settings.prediction_format
    if coords in GENERIC_SPACES and answers.usual_syntax is Syntax.gemini:
        return "yxyx"
    return SPACES[coords].box_format


def _find_strays(answers: Answers, coords: str, *, is_named: bool) -> tuple[Flags, str]:
    """Find the replies that have left the file's space, `coords`, and the one they are in."""
    none = np.zeros_like(answers.read)
    extent = SPACES[coords].extent
    # A generic space that the user names is taken at its word. In 0-100, small values are ordinary.
    if (is_named and coords in GENERIC_SPACES) or extent == 100:
        return none, coords

    if extent == 1:
        strays = answers.largest > _WILDEST_RATIO
        if not strays.any():
            return none, coords
        stray_coords = _pixels_or_thousandths(answers, strays)
    else:
        strays = answers.like_ratios
        stray_coords = "0-1"
    # If most replies stray, the space that was named is wrong, as a finding will say.
    if answers.is_majority(strays):
        return none, stray_coords
    return strays, stray_coords


# Converting.


def _corners(answers: Answers, box_format: BoxFormat) -> Floats:
    """Bring the numbers into the order x1, y1, x2, y2, in their own space."""
    if box_format == "xyxy":
        return answers.numbers
    as_written = answers.named_axes
    if box_format != "yxyx":  # A point has an order of axes, but no width and height.
        as_written = as_written | answers.points
    corners = np.where(
        as_written[:, None], answers.numbers, to_corners(answers.numbers, box_format)
    )
    if box_format == "cxcywh":
        rows = answers.written_in(Syntax.named_size)
        corners[rows] -= per_corner(corners[rows, 2:] - corners[rows, :2]) / 2
    return corners


def _on_image(corners: Floats, answers: Answers, settings: PlaceSettings, pad: Padding) -> Floats:
    """Scale corners from the space `settings.coords` to the image, and take off any padding."""
    canvas = padded(answers.sizes, pad)
    in_unit_frame = answers.unit_frame[:, None]
    extent = _extent(canvas, settings)
    if extent is None:
        # Pixels cannot be held against a truth in 0-1 without the image's size.
        boxes = np.where(in_unit_frame, np.nan, corners)
    else:
        target = canvas
        if pad == "none":
            target = np.where(in_unit_frame, 1.0, canvas)
        offset = SPACES[settings.coords].offset
        boxes = (corners + offset) * per_corner(target) / per_corner(extent)

    if pad == "center":
        return boxes - per_corner((canvas - answers.sizes) / 2)
    return boxes


def _extent(canvas: Floats, settings: PlaceSettings) -> Floats | None:
    """Give the x and y that a reply has at the canvas's far corner. None for its own pixels."""
    extent = SPACES[settings.coords].extent
    if extent:
        return np.full((1, 2), extent)
    if settings.coords == "qwen2.5-vl":
        return qwen_resized(canvas, *_qwen_budget(settings))
    if settings.input_size:
        return np.array([settings.input_size], dtype=float)
    return None


def _qwen_budget(settings: PlaceSettings) -> tuple[int, int]:
    return settings.min_pixels or QWEN_MIN_PIXELS, settings.max_pixels or QWEN_MAX_PIXELS
