"""Read the mask that points are held against. Pointing benchmarks ship soft ones, and JPEGs."""

import os
from contextlib import suppress
from typing import Any

import numpy as np

from refeval.core.columns import Floats
from refeval.core.errors import RefevalError
from refeval.core.messages import quote
from refeval.formats.images import is_image_name, load_image
from refeval.formats.masks import Mask, SizeNeededError
from refeval.runtime.limits import LimitError
from refeval.tasks.segmentation.overlaps import GIVE_SIZE, is_empty_list, read_mask

# Half of white, as PointBench has it. JPEG's noise stays far from it.
_USUAL_THRESHOLD = 128


def read_true_mask(truth: Any, size: Floats, threshold: int | None, sample: str) -> Mask:
    """Read RLE, polygons, an array or an image file. `size` is the image's, or NaNs.

    An image that is no clean mask, and any image under a `threshold`, is cut at that brightness.
    """
    if not isinstance(truth, str | os.PathLike) or not is_image_name(os.fspath(truth)):
        return _clean_mask(truth, size, f"the truth of {sample}")
    path = os.fspath(truth)
    if threshold is None and not path.lower().endswith((".jpg", ".jpeg", ".webp")):
        with suppress(RefevalError):
            return _clean_mask(path, size, path)
    return _bright_part(path, threshold or _USUAL_THRESHOLD)


def _clean_mask(truth: Any, size: Floats, where: str) -> Mask:
    width, height = size
    shape = (int(height), int(width)) if width > 0 else None
    if is_empty_list(truth):
        return Mask(shape or (1, 1), np.zeros(0, dtype=np.int64))
    try:
        target = read_mask(truth, shape, where)
    except SizeNeededError as error:
        raise RefevalError(str(error), where=where, remedy=GIVE_SIZE) from error
    except ValueError as error:
        raise RefevalError(str(error), where=where, remedy="Write the annotation again.") from error
    if target is None:
        remedy = "Give RLE, polygons, or the path of an image. For true boxes, use --task box."
        raise RefevalError(f"{quote(truth)} is no mask", where=where, remedy=remedy)
    return target.mask


def _bright_part(path: str, threshold: int) -> Mask:
    """Take the pixels whose brightest colour channel is at the threshold or above."""
    if not os.path.isfile(path):  # noqa: PTH113 (pathlib raises on an odd name)
        remedy = "A mask's path starts from the folder of the file that names it."
        # A file of results may repeat the paths of its annotations, which lie elsewhere.
        advice = [{"field": {"truth": "none"}}]
        raise RefevalError("there is no such mask", where=path, remedy=remedy, worth_trying=advice)
    try:
        image = load_image(path)
    except LimitError as error:
        raise error.at(path) from error
    except ValueError as error:
        raise RefevalError(str(error), where=path, remedy="Fetch the masks again.") from error
    return Mask.of_pixels(np.asarray(image.convert("RGB")).max(axis=2) >= threshold)
