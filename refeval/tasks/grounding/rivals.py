"""The other ways in which the same numbers could be meant: space, order, padding and size.

The truth's format is not among them. Read as sizes, true boxes grow, and catch any click.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from refeval.core.messages import Advice
from refeval.tasks.grounding.answers import Answers
from refeval.tasks.grounding.placing import Placed, place
from refeval.tasks.grounding.settings import PlaceSettings
from refeval.tasks.grounding.spaces import MIXED_SPACES, QWEN_PATCH

_BOX_FORMATS = ("xyxy", "yxyx", "xywh", "cxcywh", "xxyy")
# The sides of square inputs, and the budgets of patches, that models are usually run with.
_INPUT_SIDES = (224, 336, 448, 512, 640, 840, 896, 1024)
_PATCH_BUDGETS = (256, 512, 1024, 1280)


class Reading(NamedTuple):
    """Other settings, and the answers as those place them."""

    options: Advice
    placed: Placed
    answers: Answers


def other_readings(
    answers: Answers, given: PlaceSettings, used: PlaceSettings, fields: Mapping[str, str]
) -> Iterator[Reading]:
    """Place the answers in each other way, the plainest first.

    `used` are the `given` settings with each `auto` decided. `fields` name the columns.
    """
    has_sizes = not np.isnan(answers.sizes[answers.read, 0]).any()
    spaces = _spaces(used, has_sizes=has_sizes, in_unit_frame=bool(answers.unit_frame.any()))
    changes = spaces[1:]
    if has_sizes and answers.like_ratios.any() and answers.beyond_ratios.any():
        changes += [{"coords": coords} for coords in MIXED_SPACES]
    box_formats = ("xyxy", "yxyx") if answers.is_majority(answers.points) else _BOX_FORMATS
    for box_format in box_formats:
        if box_format != used.prediction_format:
            changes += [space | {"prediction_format": box_format} for space in spaces]
    if has_sizes:
        changes += _resized_inputs(spaces, used)

    for change in changes:
        placed = place(answers, given.replace(**change))
        yield Reading(_as_options(change), placed, answers)

    swapped_fields = _with_sides_swapped(fields)
    if has_sizes and swapped_fields:
        swapped = replace(answers, sizes=answers.sizes[:, ::-1])
        for space in spaces:
            placed = place(swapped, given.replace(**space))
            yield Reading({"field": swapped_fields, **_as_options(space)}, placed, swapped)


def _spaces(used: PlaceSettings, *, has_sizes: bool, in_unit_frame: bool) -> list[dict[str, Any]]:
    """List the spaces that can be placed. The first is the one that was used."""
    pixels: dict[str, Any] = {"coords": "pixels"}
    if used.input_size:
        pixels["input_size"] = None
    spaces: list[dict[str, Any]] = [{}]
    if has_sizes or not in_unit_frame:
        spaces.append(pixels)
    if has_sizes or in_unit_frame:
        spaces += [{"coords": coords} for coords in ("0-1000", "0-1", "0-100")]
    if has_sizes:
        spaces.append({"coords": "qwen2.5-vl"})
    return [space for space in spaces if space != {"coords": used.coords}]


def _resized_inputs(spaces: list[dict[str, Any]], used: PlaceSettings) -> list[dict[str, Any]]:
    """List the ways in which the model may have seen the image: padded, squared or shrunk."""
    changes = []
    for pad in ("none", "center", "corner"):
        if pad != used.pad:
            changes += [space | {"pad": pad} for space in spaces]
    for side in _INPUT_SIDES:
        changes.append({"coords": "pixels", "input_size": (side, side)})
    for side in _INPUT_SIDES:  # Letterboxed, as detectors are.
        changes.append({"coords": "pixels", "input_size": (side, side), "pad": "center"})
    for patches in _PATCH_BUDGETS:
        changes.append({"coords": "qwen2.5-vl", "max_pixels": patches * QWEN_PATCH**2})
    return changes


def _with_sides_swapped(fields: Mapping[str, str]) -> dict[str, str]:
    """Name each file's column of widths as its heights, and the reverse."""
    swapped = {}
    for role, column in fields.items():
        if role.endswith("width"):
            swapped[role.replace("width", "height")] = column
        elif role.endswith("height"):
            swapped[role.replace("height", "width")] = column
    return swapped


def _as_options(changes: dict[str, Any]) -> Advice:
    """Spell changed settings as a config does."""
    if "input_size" not in changes:
        return changes
    size = changes["input_size"]
    return changes | {"input_size": size[0] if size else "none"}
