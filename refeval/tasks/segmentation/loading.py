"""Pixels from a file or from memory, and predictions brought to their label's size."""

import os
import zlib
from functools import lru_cache
from typing import Any, Literal

import numpy as np

from refeval.core.columns import Hashes, Indices
from refeval.core.errors import RefevalError
from refeval.core.samples import Rows
from refeval.formats.images import is_label_path
from refeval.formats.labels.label import LabelError, Legend, NotLabelsError
from refeval.formats.labels.reader import as_indices, read_label
from refeval.formats.pixels import Pixels
from refeval.formats.values import is_nothing, structure_in
from refeval.tasks.protocol import Truth

Resize = Literal["none", "nearest"]


def place_of(value: Any, role: str, sample: str) -> str:
    """Its file or, for a value in a row, its sample."""
    return str(value) if is_label_path(value) else f"the {role} of {sample}"


def load_pixels(value: Any, legend: Legend, where: str) -> Pixels:
    """Raises a LabelError."""
    value = structure_in(value) if isinstance(value, str) and value.endswith("]") else value
    if isinstance(value, str | os.PathLike):
        return read_label(os.fspath(value), legend).indices
    try:
        return as_indices(np.atleast_2d(as_array(value)))
    except LabelError as error:
        raise NotLabelsError(error.cause, where=where, remedy=error.remedy) from error
    except (ValueError, TypeError) as error:
        raise NotLabelsError(
            "it is no array of labels", where=where, remedy="Give rows of equal length."
        ) from error


def as_array(value: Any) -> Pixels:
    """A tensor may be on another device, or carry a gradient."""
    return np.asarray(value.detach().cpu() if hasattr(value, "detach") else value)


def fitted(prediction: Pixels, shape: tuple[int, ...], resize: Resize, where: str) -> Pixels:
    if prediction.shape == shape:
        return prediction
    refuse_other_size(prediction.shape, shape, resize, where)
    return prediction[_nearest(prediction.shape[0], shape[0])][
        :, _nearest(prediction.shape[1], shape[1])
    ]


def refuse_other_size(
    predicted: tuple[int, ...], true: tuple[int, ...], resize: Resize, where: str
) -> None:
    if resize == "none":
        turned = " Are width and height swapped?" if predicted == true[::-1] else ""
        raise RefevalError(
            f"it is {predicted[1]} x {predicted[0]} pixels and its truth is {true[1]} x {true[0]}",
            where=where,
            remedy=f"Save predictions at the truth's size, or have them scaled with --set resize=nearest.{turned}",
        )


@lru_cache(maxsize=1024)
def _nearest(size: int, wanted: int) -> Indices:
    """Which source pixel Pillow takes for each new one. Libraries differ in this, and papers use Pillow's."""
    from PIL import Image

    ramp = Image.fromarray(np.arange(size, dtype=np.int32)[None])
    return np.asarray(ramp.resize((wanted, 1), Image.Resampling.NEAREST)).ravel()


def provisional_hashes(values: Any) -> Hashes:
    """Until the labels are read, their names tell them apart."""
    texts = (
        "" if hasattr(v, "shape") else os.path.basename(v) if isinstance(v, str) else str(v)
        for v in values
    )  # noqa: PTH119
    return np.array([zlib.crc32(text.encode(errors="replace")) for text in texts], dtype=np.uint64)


def read_label_truth(rows: Rows) -> Truth:
    """The labels are only named here. Workers read them."""
    values = rows.roles["truth"]
    for row, value in enumerate(values):
        if is_nothing(value):
            raise RefevalError(
                "it has no true label", where=rows.locate(row), remedy="Give the path of one."
            )
    return Truth(
        values,
        provisional_hashes(values),
        {key: rows.header[key] for key in ("labels", "list") if key in rows.header},
    )
