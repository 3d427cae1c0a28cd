"""Pixels from a file or from memory, and predictions brought to their label's size."""

import os
import zlib
from collections.abc import Mapping
from functools import lru_cache
from typing import Annotated, Any, Literal

import numpy as np

from refeval.core.columns import Hashes, Indices
from refeval.core.config import ANY_CASE
from refeval.core.errors import RefevalError
from refeval.core.samples import Rows
from refeval.formats.images import is_label_path
from refeval.formats.labels.label import LabelError, Legend, NotLabelsError
from refeval.formats.labels.reader import as_indices, read_label
from refeval.formats.pixels import Pixels
from refeval.formats.values import is_nothing, structure_in
from refeval.tasks.protocol import Task, Truth

Resize = Annotated[Literal["none", "nearest"], ANY_CASE]

# An array whose last axis has 3 or 4 values may be a batch of very narrow labels, if it is this small.
_LARGEST_TINY_SIDE = 16


class PixelTask(Task):
    """What the tasks of segmentation share: their samples are files, or arrays in memory."""

    reads_files = True
    takes_arrays = True

    def split_batch(
        self, predictions: Any, truths: Any, columns: Mapping[str, Any]
    ) -> tuple[list[Any], list[Any]]:
        """Split one image, or a batch of them, into a predicted and a true array for each."""
        predicted_images = _images(predictions)
        true_images = _images(truths)
        if len(predicted_images) != len(true_images):
            raise RefevalError(
                f"this batch has {len(predicted_images)} predictions and {len(true_images)} labels",
                remedy="Give class indices: take the argmax over the classes of scores first.",
            )
        return predicted_images, true_images


def _images(value: Any) -> list[Pixels]:
    """List the images of a batch, or the one image. Those of a list may differ in size."""
    if isinstance(value, list | tuple) and all(as_array(item).ndim >= 2 for item in value):
        return [as_array(item) for item in value]
    array = as_array(value)
    if array.ndim == 3 and array.shape[2] in (3, 4) and min(array.shape[:2]) > _LARGEST_TINY_SIDE:
        cause = f"an array of shape {array.shape} looks like a colour image"
        raise RefevalError(cause, remedy="Give class indices.")
    has_one_channel = array.ndim == 3 and array.shape[2] == 1
    if array.ndim <= 2 or has_one_channel:
        return [np.atleast_2d(array)]
    return list(array)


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
    settings = {}
    if rows.origin.label_folder:
        settings["labels"] = rows.origin.label_folder
    if rows.origin.id_list:
        settings["list"] = str(rows.origin.id_list)
    return Truth(values, provisional_hashes(values), settings)
