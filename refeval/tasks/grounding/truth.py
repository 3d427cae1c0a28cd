"""Read the true boxes, and tell whether they are corners or x, y, width, height."""

import re
from collections.abc import Mapping
from typing import Any, Literal

import numpy as np

from refeval.core.columns import Flags, Floats, Indices, as_list
from refeval.core.errors import RefevalError
from refeval.core.messages import Finding, count, note, quote, warning
from refeval.core.samples import Rows
from refeval.datasets.annotations import QWEN_VL
from refeval.formats.replies import after_thinking
from refeval.formats.values import is_nothing, structure_in, unwrapped
from refeval.formats.vocabulary import plain_name
from refeval.stats.arrays import hash_rows
from refeval.tasks.grounding.dropped import dropped_from_truths
from refeval.tasks.grounding.geometry import (
    BoxFormat,
    in_order,
    is_flipped,
    largest,
    per_corner,
    to_corners,
)
from refeval.tasks.grounding.replies import read_answer
from refeval.tasks.grounding.spaces import (
    LARGEST_COORDINATE,
    LARGEST_RATIO,
    SPACE_OF_SYNTAX,
    SPACES,
)
from refeval.tasks.grounding.syntaxes import (
    FIRST_POINT,
    FIRST_READ,
    FOUR_IN_BRACKETS,
    GRIDS,
    Syntax,
)
from refeval.tasks.protocol import Truth

_ROWS_AT_A_TIME = 8192
# Annotations have a few bad boxes. More than this share of them means that they are being misread.
MOST_BAD_BOXES = 0.05
# In a small file one or two flipped boxes pass that share, and may still be slips.
_FEWEST_FLIPPED = 3
# Annotators draw a pixel or two past the edge.
EDGE_FACTOR = 1.02
# Real boxes in x, y, width, height look flipped two times in three. So many different boxes away
# from the origin, none of them flipped, would happen by chance in one file of 243.
_FEWEST_TO_SHOW_CORNERS = 5


def read_true_boxes(rows: Rows, sizes: Floats, truth_format: Literal["auto", BoxFormat]) -> Truth:
    """Read each row's true box as corners, in pixels or in 0-1 as the file has it."""
    numbers, syntaxes, findings = _read_numbers(rows)
    # Only a bare list of four numbers leaves its format open.
    are_corners = syntaxes != Syntax.array
    guesses = None
    if truth_format == "auto" and are_corners.any():
        converted = _convert_model_spaces(numbers, syntaxes)
        findings += converted
        if converted:  # Only `auto` reads a truth in a model's space.
            guesses = {"truth_format": "auto"}
    in_ratios = bool(largest(numbers).max() <= LARGEST_RATIO)
    frames = np.ones_like(sizes) if in_ratios else sizes

    box_format: BoxFormat = "xyxy"
    if truth_format != "auto":
        box_format = truth_format
    elif not are_corners.all():
        box_format = _choose_format(rows, numbers[~are_corners], frames[~are_corners], findings)
    boxes = in_order(np.where(are_corners[:, None], numbers, to_corners(numbers, box_format)))
    findings += _signs_of_misreading(numbers, boxes, frames, box_format)

    # Annotations have two decimals. Rounding to them drops the noise of float32 and of x + width.
    steps_per_unit = 1e5 if in_ratios else 100
    hashes = hash_rows(np.round(boxes * steps_per_unit).astype(np.int64))
    return Truth(boxes, hashes, {"truth_format": box_format}, findings, guesses)  # type: ignore[arg-type]


def read_true_box(value: Any) -> tuple[list[float], Syntax] | None:
    """Read one cell's four numbers and their syntax. None unless it holds exactly one box."""
    value = unwrapped(structure_in(value))
    if isinstance(value, list | tuple) and len(value) == 1:
        value = unwrapped(structure_in(value[0]))
    # Several boxes, or a box and something more, would do as an answer. They are no truth.
    if isinstance(value, list | tuple) and not _is_four_numbers_or_two_corners(value):
        return None
    if isinstance(value, str) and len(set(FOUR_IN_BRACKETS.findall(after_thinking(value)))) > 1:
        return None

    syntax, *numbers = read_answer(value)
    is_box = FIRST_READ <= syntax < FIRST_POINT
    if not is_box or not 0 < max(map(abs, numbers)) < LARGEST_COORDINATE:
        return None
    return numbers, Syntax(syntax)


def names_sizes(column: str) -> bool:
    """Tell whether a column's name says x, y, width, height: `pred_xywh`, or `x,y,w,h`."""
    if "xywh" in column.lower():
        return True
    return "," in column and bool(re.search(r"(?i)(\b|_)(h|height)(\b|_)", column))


# Reading.


def _read_numbers(rows: Rows) -> tuple[Floats, Indices, list[Finding]]:
    """Read four numbers from each row, and their syntax. Warn of what else the rows hold."""
    texts = {}
    numbers = np.empty((rows.size, 4), order="F")
    syntaxes = np.full(rows.size, Syntax.array, dtype=np.int8)
    for start in range(0, rows.size, _ROWS_AT_A_TIME):
        values = as_list(rows.roles["truth"][start : start + _ROWS_AT_A_TIME])
        matrix = _as_matrix(values)
        if matrix is not None:
            numbers[start : start + len(values)] = matrix
            continue
        for row, value in enumerate(values, start):
            box = read_true_box(value)
            if box is None:
                raise _not_a_box(value, rows, row)
            numbers[row], syntaxes[row] = box
            if syntaxes[row] != Syntax.array or not str(value).startswith("["):
                texts[row] = after_thinking(str(value))
    return numbers, syntaxes, dropped_from_truths(texts, rows.size, rows.locate)


def _as_matrix(values: list[Any]) -> Floats | None:
    """Convert the usual lists of four numbers all at once. None if any value is something else."""
    try:
        matrix = np.array(values, dtype=float)
    except (ValueError, TypeError, OverflowError):
        return None
    if matrix.shape != (len(values), 4):
        return None
    if (np.abs(matrix) < LARGEST_COORDINATE).all() and largest(matrix).all():
        return matrix
    return None


def _is_four_numbers_or_two_corners(items: list[Any] | tuple[Any, ...]) -> bool:
    inner = [item for item in items if isinstance(item, list | tuple | Mapping) and len(item)]
    if not inner:
        return len(items) == 4
    return len(items) == 2 and list(map(len, inner)) == [2, 2]


def _not_a_box(value: Any, rows: Rows, row: int) -> RefevalError:
    cause = f"the truth {quote(value)} is not one box"
    if is_nothing(value):
        cause = "it has no true box"
    remedy = f"Give four numbers in {rows.paths['truth']}, or choose with --field truth=COLUMN."
    return RefevalError(cause, where=rows.locate(row), remedy=remedy)


def _convert_model_spaces(numbers: Floats, syntaxes: Indices) -> list[Finding]:
    """Convert, in place, truths in a model's own syntax and space, as training data has them."""
    findings = []
    for syntax, name in SPACE_OF_SYNTAX.items():
        rows = (syntaxes == syntax) & (largest(numbers) > LARGEST_RATIO)
        if syntax in GRIDS or not rows.any():
            continue
        space = SPACES[name]
        numbers[rows] = to_corners(numbers[rows], space.box_format) / (space.extent or 1)
        message = (
            f"The truth is written as {name} writes, and was read in that space. "
            "If it is in pixels, use --set truth_format=xyxy."
        )
        findings.append(note("truth-format-guessed", message))
    return findings


# The format.


def _choose_format(
    rows: Rows, numbers: Floats, frames: Floats, findings: list[Finding]
) -> BoxFormat:
    """Decide the format from the column's name, or else from which of the two the boxes fit."""
    column = rows.paths["truth"]
    name = plain_name(column.rpartition(".")[2])
    if names_sizes(column):
        return "xywh"
    if "xyxy" in name or ("," in column and ("y2" in name or "max" in name)):
        return "xyxy"

    flipped = is_flipped(numbers)
    bad_as_corners = flipped | _is_outside(numbers, frames)
    has_negative_size = (numbers[:, 2] < 0) | (numbers[:, 3] < 0)
    bad_as_sizes = has_negative_size | _is_outside(to_corners(numbers, "xywh"), frames)
    corners_fit = bad_as_corners.mean() <= MOST_BAD_BOXES
    sizes_fit = bad_as_sizes.mean() <= MOST_BAD_BOXES

    # A name such as `truth` means corners. Only many boxes that cannot be corners overrule it.
    if "box" not in name:
        if corners_fit or not sizes_fit or flipped.sum() < _FEWEST_FLIPPED:
            return "xyxy"
        message = (
            f"The true boxes were read as x, y, width, height: {int(bad_as_corners.sum()):,} of "
            f"{len(numbers):,} cannot be corners. If they are, use --set truth_format=xyxy."
        )
        findings.append(note("truth-format-guessed", message))
        return "xywh"

    # A name such as `bbox` is used for both.
    if sizes_fit and not corners_fit:
        return "xywh"
    if not corners_fit:
        raise _format_unknown(rows, "fit their images neither as corners nor")
    if not sizes_fit or rows.origin.tool == QWEN_VL.tool:
        return "xyxy"
    if _only_corners_are_likely(numbers[~flipped], frames[~flipped]):
        return "xyxy"
    raise _format_unknown(rows, "fit both as corners and")


def _only_corners_are_likely(numbers: Floats, frames: Floats) -> bool:
    """Tell whether boxes without image sizes, which any format fits, are too orderly for sizes."""
    # Boxes near the origin never look flipped, so they are no evidence.
    is_away = (numbers[:, 0] > numbers[:, 2] / 2) | (numbers[:, 1] > numbers[:, 3] / 2)
    is_unsized = np.isnan(frames[:, 0])
    evidence = numbers[is_away & is_unsized][:1000]
    return len(np.unique(evidence, axis=0)) >= _FEWEST_TO_SHOW_CORNERS


def _format_unknown(rows: Rows, verdict: str) -> RefevalError:
    return RefevalError(
        f"the true boxes in {quote(rows.paths['truth'])} {verdict} as x, y, width, height",
        where=rows.source,
        remedy=(
            "Use --set truth_format=xyxy for corners, or truth_format=xywh for x, y, width, height."
        ),
        worth_trying=[{"truth_format": "xyxy"}, {"truth_format": "xywh"}],
    )


def _is_outside(boxes: Floats, frames: Floats) -> Flags:
    beyond = boxes > EDGE_FACTOR * per_corner(frames)
    outside: Flags = beyond[:, 2] | beyond[:, 3]
    return outside


def _signs_of_misreading(
    numbers: Floats, boxes: Floats, frames: Floats, box_format: BoxFormat
) -> list[Finding]:
    """Warn if many true boxes, as they were read, leave their image or are flipped."""
    findings = []
    outside = _is_outside(boxes, frames) & (largest(boxes) > LARGEST_RATIO)
    if outside.mean() > MOST_BAD_BOXES:
        message = (
            f"Read as {box_format}, {int(outside.sum()):,} of "
            f"{count(len(boxes), 'true box', 'true boxes')} reach outside their image. "
            "True boxes must be in pixels or in 0-1; check that, the setting truth_format, "
            "and that width and height are not swapped."
        )
        findings.append(warning("truth-outside-image", message))

    flipped = is_flipped(numbers)
    many_are_flipped = flipped.sum() >= _FEWEST_FLIPPED and flipped.mean() > MOST_BAD_BOXES
    if box_format == "xyxy" and many_are_flipped:
        message = (
            f"Read as corners, {int(flipped.sum()):,} of {len(boxes):,} true boxes are flipped. "
            "If they are x, y, width, height, use --set truth_format=xywh."
        )
        findings.append(warning("truth-flipped", message, {"truth_format": "xywh"}))
    return findings
