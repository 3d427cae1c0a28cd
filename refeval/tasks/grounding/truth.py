"""True boxes: read, and told apart as corners or as x, y, width, height."""

import re
from collections.abc import Mapping
from typing import Any, Literal

import numpy as np

from refeval.core.columns import Flags, Floats, Indices, as_list
from refeval.core.errors import RefevalError
from refeval.core.messages import Finding, count, note, quote, warning
from refeval.core.samples import Rows
from refeval.formats.replies import after_thinking
from refeval.formats.table import plain_name
from refeval.formats.values import is_nothing, structure_in, unwrapped
from refeval.stats.arrays import hash_rows
from refeval.tasks.grounding.geometry import BoxFormat, in_order, to_corners
from refeval.tasks.grounding.replies import read_answer
from refeval.tasks.grounding.spaces import (
    LARGEST_RATIO,
    SPACE_OF_SYNTAX,
    SPACES,
    largest,
    per_corner,
)
from refeval.tasks.grounding.syntaxes import (
    FIRST_POINT,
    FIRST_READ,
    FOUR_IN_BRACKETS,
    GRIDS,
    Syntax,
)
from refeval.tasks.protocol import Truth

_CHUNK = 8192
# Annotations have a few bad boxes. More than this share of them means that they are being misread.
_TOLERATED = 0.05
_REMEDY = "Use --set truth_format=xyxy for corners, or truth_format=xywh for x, y, width, height."


def read_true_boxes(rows: Rows, sizes: Floats, truth_format: Literal["auto", BoxFormat]) -> Truth:
    findings: list[Finding] = []
    numbers, syntaxes = _read_numbers(rows)
    are_corners = syntaxes != Syntax.array
    if truth_format == "auto" and are_corners.any():
        _from_model_syntax(numbers, syntaxes, findings)
    in_ratios = bool(largest(numbers).max() <= LARGEST_RATIO)
    frames = np.ones_like(sizes) if in_ratios else sizes
    box_format: BoxFormat = "xyxy"
    if truth_format != "auto":
        box_format = truth_format
    elif not are_corners.all():
        box_format = _choose_format(rows, numbers[~are_corners], frames[~are_corners], findings)
    boxes = in_order(np.where(are_corners[:, None], numbers, to_corners(numbers, box_format)))
    if (outside := _outside(boxes, frames) & (largest(boxes) > LARGEST_RATIO)).mean() > _TOLERATED:
        message = (
            f"Read as {box_format}, {int(outside.sum()):,} of {count(rows.size, 'true box', 'true boxes')} reach "
            "outside their image. True boxes must be in pixels or in 0-1; check that, the setting truth_format, "
            "and that width and height are not swapped."
        )
        findings.append(warning("truth-outside-image", message))
    flipped = (numbers[:, 2] < numbers[:, 0]) | (numbers[:, 3] < numbers[:, 1])
    if box_format == "xyxy" and flipped.sum() >= 3 and flipped.mean() > _TOLERATED:
        message = f"Read as corners, {int(flipped.sum()):,} of {rows.size:,} true boxes are flipped. If they are"
        findings.append(
            warning("truth-flipped", f"{message} x, y, width, height, use --set truth_format=xywh.")
        )
    # Annotations have two decimals. Rounding to them drops the noise of float32 and of x + width.
    hashes = hash_rows(np.round(boxes * (1e5 if in_ratios else 100)).astype(np.int64))
    return Truth(boxes, hashes, {"truth_format": box_format}, findings)  # type: ignore[arg-type]


def _read_numbers(rows: Rows) -> tuple[Floats, Indices]:
    """Four numbers a row, and their syntax."""
    column = rows.roles["truth"]
    numbers, syntaxes = (
        np.empty((rows.size, 4), order="F"),
        np.full(rows.size, Syntax.array, dtype=np.int8),
    )
    for start in range(0, rows.size, _CHUNK):
        values = as_list(column[start : start + _CHUNK])
        if (plain := _as_matrix(values)) is not None:
            numbers[start : start + len(values)] = plain
            continue
        for row, value in enumerate(values, start):
            if (found := read_true_box(value)) is None:
                cause = (
                    "it has no true box"
                    if is_nothing(value)
                    else f"the truth {quote(value)} is not one box"
                )
                remedy = f"Give four numbers in {rows.paths['truth']}, or choose with --field truth=COLUMN."
                raise RefevalError(cause, where=rows.locate(row), remedy=remedy)
            numbers[row], syntaxes[row] = found
    return numbers, syntaxes


def _as_matrix(values: list[Any]) -> Floats | None:
    try:
        matrix = np.array(values, dtype=float)
    except (ValueError, TypeError, OverflowError):
        return None
    are_boxes = (
        matrix.shape == (len(values), 4) and (np.abs(matrix) < 1e9).all() and largest(matrix).all()
    )
    return matrix if are_boxes else None


def read_true_box(value: Any) -> tuple[list[float], Syntax] | None:
    value = unwrapped(structure_in(value))
    if isinstance(value, list | tuple) and len(value) == 1:
        value = unwrapped(structure_in(value[0]))
    if isinstance(value, list | tuple):
        # Several boxes, or a box and something more, are no truth, though they would do as an answer.
        lengths = [len(item) if isinstance(item, list | tuple | Mapping) else 0 for item in value]
        if lengths not in ([0, 0, 0, 0], [2, 2]):
            return None
    syntax, *numbers = read_answer(value)
    if not FIRST_READ <= syntax < FIRST_POINT or not 0 < max(map(abs, numbers)) < 1e9:
        return None
    if isinstance(value, str) and len(set(FOUR_IN_BRACKETS.findall(after_thinking(value)))) > 1:
        return None
    return numbers, Syntax(syntax)


def _from_model_syntax(numbers: Floats, syntaxes: Indices, findings: list[Finding]) -> None:
    """Training data keeps its truth in the model's own syntax, and so in the model's space."""
    for syntax, name in SPACE_OF_SYNTAX.items():
        if (
            syntax not in GRIDS
            and (rows := (syntaxes == syntax) & (largest(numbers) > LARGEST_RATIO)).any()
        ):
            numbers[rows] = to_corners(numbers[rows], SPACES[name].box_format) / (
                SPACES[name].extent or 1
            )
            message = f"The truth is written as {name} writes, and was read in that space. If it is in pixels, use"
            findings.append(note("truth-format-guessed", f"{message} --set truth_format=xyxy."))


def _outside(boxes: Floats, frames: Floats) -> Flags:
    beyond = boxes > 1.02 * per_corner(frames)
    outside: Flags = beyond[:, 2] | beyond[:, 3]
    return outside


def names_sizes(column: str) -> bool:
    """`pred_xywh`, or one column each for x, y, width and height."""
    return "xywh" in column.lower() or (
        "," in column and bool(re.search(r"(?i)(\b|_)(h|height)(\b|_)", column))
    )


def _choose_format(
    rows: Rows, numbers: Floats, frames: Floats, findings: list[Finding]
) -> BoxFormat:
    name = plain_name(rows.paths["truth"].rpartition(".")[2])
    if names_sizes(rows.paths["truth"]):
        return "xywh"
    if "xyxy" in name or ("," in rows.paths["truth"] and ("y2" in name or "max" in name)):
        return "xyxy"
    x, y, third, fourth = numbers.T
    flipped = (third < x) | (fourth < y)
    against_corners = flipped | _outside(numbers, frames)
    against_sizes = (third < 0) | (fourth < 0) | _outside(to_corners(numbers, "xywh"), frames)
    corners_fit, sizes_fit = (
        against_corners.mean() <= _TOLERATED,
        against_sizes.mean() <= _TOLERATED,
    )

    if "box" not in name:
        # `truth` means corners. Only many boxes that cannot be corners overrule that.
        if corners_fit or not sizes_fit or flipped.sum() < 3:
            return "xyxy"
        message = (
            f"The true boxes were read as x, y, width, height: {int(against_corners.sum()):,} of {len(numbers):,} "
            "cannot be corners. If they are, use --set truth_format=xyxy."
        )
        findings.append(note("truth-format-guessed", message))
        return "xywh"
    if corners_fit != sizes_fit:
        return "xyxy" if corners_fit else "xywh"
    usually_corners = rows.header.get("usual_truth_format") == "xyxy"
    if corners_fit and (
        usually_corners or _only_corners_are_likely(numbers[~flipped], frames[~flipped])
    ):
        return "xyxy"
    verdict = (
        "fit both as corners and" if corners_fit else "fit their images neither as corners nor"
    )
    cause = f"the true boxes in {quote(rows.paths['truth'])} {verdict} as x, y, width, height"
    raise RefevalError(cause, where=rows.source, remedy=_REMEDY)


def _only_corners_are_likely(numbers: Floats, frames: Floats) -> bool:
    """With no sizes to check, x, y, w, h always fits. But in real data, it has w < x or h < y two times in three.

    Boxes near the origin never show that, so they are no evidence.
    """
    away = (numbers[:, 0] > numbers[:, 2] / 2) | (numbers[:, 1] > numbers[:, 3] / 2)
    unsized = np.isnan(frames[:, 0])
    return len(set(map(tuple, numbers[away & unsized][:1000].tolist()))) >= 5
