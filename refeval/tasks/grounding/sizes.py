"""Settle the order in a column of sizes such as `img_size`, which may have the height first."""

from dataclasses import replace

import numpy as np

from refeval.core.columns import Floats
from refeval.core.messages import note
from refeval.core.samples import Rows
from refeval.formats.values import as_numbers
from refeval.tasks.grounding.truth import EDGE_FACTOR, MOST_BAD_BOXES, read_true_set

_ROWS_TO_TEST = 1000


def with_size_in_order(rows: Rows) -> Rows:
    """Keep the width first, unless the true boxes fit their images only the other way round.

    If they fit neither way, the column is some other size, such as the model's input, and not used.
    """
    column = rows.origin.size_column
    if not column or "truth" not in rows.roles or not {"width", "height"} <= rows.roles.keys():
        return rows
    head = slice(_ROWS_TO_TEST)
    reach = np.array(list(map(_reach, rows.roles["truth"][head])))
    sizes = np.array([as_numbers(rows.roles[side][head]) for side in ("width", "height")]).T
    as_given = _share_outside(reach, sizes)
    swapped = _share_outside(reach, sizes[:, ::-1])

    roles = dict(rows.roles)
    paths = dict(rows.paths)
    if min(as_given, swapped) > MOST_BAD_BOXES:
        for side in ("width", "height"):
            del roles[side], paths[side]
        message = f"{column} is not used as the image's size: the true boxes reach beyond it."
    elif swapped < as_given:
        roles["width"], roles["height"] = roles["height"], roles["width"]
        paths["width"], paths["height"] = paths["height"], paths["width"]
        message = f"{column} was read as height and width, since the true boxes fit only so."
    else:
        return rows
    findings = [*rows.findings, note("size-guessed", message)]
    return replace(rows, roles=roles, paths=paths, findings=findings)


def _reach(truth: object) -> tuple[float, float]:
    """Give the least width and height that hold the true boxes, be they corners or x, y, w, h."""
    width = height = 0.0
    for _, a, b, c, d in read_true_set(truth) or ():
        width = max(width, a, c)
        height = max(height, b, d)
    return width, height


def _share_outside(reach: Floats, sizes: Floats) -> float:
    return float((reach > EDGE_FACTOR * sizes).any(axis=1).mean())
