"""The derived column `object_size`, by Ref-L4's rule."""

import numpy as np

from refeval.core.columns import Categories, Flags, Floats
from refeval.core.errors import RefevalError
from refeval.core.samples import Samples
from refeval.tasks.grounding.placing import GIVE_SIZES

# The square root of a box's area, in pixels. Both bounds are themselves medium.
_SMALL_UNDER = 128
_LARGE_ABOVE = 256
# x + width - x is not always the width, and would move a box that lies on a bound.
_DECIMALS = 6


def object_sizes(samples: Samples, boxes: Floats, in_ratios: Flags) -> Categories:
    """Call each true box small, medium or large. They are corners, in pixels or `in_ratios`."""
    if in_ratios.any():
        raise RefevalError(
            "object_size is measured in pixels, but the truth is in 0-1 "
            "and the image size is unknown for this row",
            where=samples.locate(int(in_ratios.argmax())),
            remedy=GIVE_SIZES,
        )
    areas = (boxes[:, 2] - boxes[:, 0]) * (boxes[:, 3] - boxes[:, 1])
    sides = np.sqrt(areas).round(_DECIMALS)
    codes = (sides >= _SMALL_UNDER).astype(np.intp) + (sides > _LARGE_ABOVE)
    return Categories(codes, ["small", "medium", "large"])
