"""Load pixels from a file or from memory, and bring predictions to their label's size."""

import os
import zlib
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from typing import Annotated, Any, ClassVar, Literal, Self, get_args

import numpy as np

from refeval.core.columns import Flags, Hashes, Indices
from refeval.core.config import ANY_CASE
from refeval.core.errors import RefevalError
from refeval.core.samples import Rows, Samples
from refeval.formats.images import is_label_path
from refeval.formats.labels.label import (
    Form,
    Label,
    LabelError,
    Legend,
    NotLabelsError,
    UnreadableError,
)
from refeval.formats.labels.reader import COLOUR_CHANNELS, as_indices, read_label
from refeval.formats.mask_batches import plain_size
from refeval.formats.masks import is_class_masks, is_lossy_path, paint_class_masks
from refeval.formats.pixels import Pixels
from refeval.formats.values import is_nothing, structure_in
from refeval.tasks.protocol import Rival, Task, Truth
from refeval.tasks.segmentation.orientation import SWAPS_SIDES, Layout, layout_rivals

Resize = Annotated[Literal["none", "nearest"], ANY_CASE]

# With a side this short, an array that has the shape of a colour image is taken for a batch of
# very narrow labels, as a test or an example has them.
_LARGEST_TINY_SIDE = 16
# Two programs draw one polygon a little differently.
_SAME_MASK_IOU = 0.8


class PixelTask(Task):
    """What the tasks of segmentation share: their samples are files, or arrays in memory."""

    reads_files = True
    takes_arrays = True
    sample_size = 128
    trial_size = 1500
    explanations: ClassVar[tuple[str, ...]] = (
        "masks-inverted",
        "masks-empty",
        "only-background",
        "class-not-in-label",
    )
    layouts: ClassVar[tuple[Layout, ...]] = get_args(Layout)
    """The values of the setting `prediction_layout`."""

    def changed_settings(self, names: Iterable[str]) -> dict[str, Any]:
        """Give those of these settings that differ from their defaults."""
        defaults = self.settings_type()
        changed = {}
        for name in names:
            value = getattr(self.settings, name)
            if value != getattr(defaults, name):
                changed[name] = value
        return changed

    def rivals(self, samples: Samples) -> Iterable[Rival]:
        """Score the predictions with their pixels in other orders."""
        return layout_rivals(self, samples, self.layouts)

    def differing_truths(self, own: Samples, annotated: Samples) -> Flags:
        """Score the annotations' first masks against the rows' own, however each is written."""
        rows = np.arange(min(len(own), self.sample_size))
        sample = replace(own, predictions=annotated.truths).take(rows)
        try:
            scores = self.prepare(sample).score(sample)
        except RefevalError:  # The run itself will say what is wrong with the rows' own.
            return np.zeros(len(rows), dtype=bool)
        return scores.item_scores < _SAME_MASK_IOU

    def for_pictures(self, samples: Samples) -> Self:
        """Give the task that knows whether the predictions are soft, if their files are there."""
        with suppress(RefevalError):
            return self.prepare(samples)
        return self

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
    if _looks_like_colours(array):
        cause = f"an array of shape {array.shape} looks like a colour image"
        raise RefevalError(cause, remedy="Give class indices.")
    has_one_channel = array.ndim == 3 and array.shape[2] == 1
    if array.ndim <= 2 or has_one_channel:
        return [np.atleast_2d(array)]
    return list(array)


def _looks_like_colours(array: Pixels) -> bool:
    if array.ndim != 3:
        return False
    height, width, channels = array.shape
    return channels in COLOUR_CHANNELS and min(height, width) > _LARGEST_TINY_SIDE


def place_of(value: Any, role: str, sample: str) -> str:
    """Name a truth or a prediction for an error: by its file, or else by its sample."""
    if is_label_path(value) or is_lossy_path(value):
        return str(value)
    return f"the {role} of {sample}"


def load_pixels(value: Any, legend: Legend, where: str, *, volumes: bool = False) -> Pixels:
    """Read class indices as `load_label` does."""
    return load_label(value, legend, where, volumes=volumes).indices


def load_label(value: Any, legend: Legend, where: str, *, volumes: bool = False) -> Label:
    """Read a path, an array, nested lists or a mask for each class, or raise a LabelError.

    Only a file can hold a volume. In memory, a third axis is as likely a batch or the classes.
    """
    if isinstance(value, str) and value.endswith("]"):
        value = structure_in(value)
    if isinstance(value, str | os.PathLike):
        return read_label(os.fspath(value), legend, volumes=volumes)
    if is_class_masks(value):
        try:
            return Label(paint_class_masks(value), Form.array)
        except ValueError as error:
            raise UnreadableError(str(error), where=where) from error
    try:
        return Label(as_indices(np.atleast_2d(as_array(value))), Form.array)
    except LabelError as error:
        raise error.at(where) from error
    except (ValueError, TypeError) as error:
        remedy = "Give rows of equal length."
        raise NotLabelsError("it is no array of labels", where=where, remedy=remedy) from error


def middle_slice(pixels: Pixels) -> Pixels:
    """Give an image as it is, and of a volume the slice that stands for it in a picture."""
    if pixels.ndim == 2:
        return pixels
    middle: Pixels = pixels[len(pixels) // 2]
    return middle


def as_array(value: Any) -> Pixels:
    """Convert a value to an array, even a tensor that is on another device or has a gradient."""
    if hasattr(value, "detach"):
        value = value.detach().cpu()
    return np.asarray(value)


def fitted(prediction: Pixels, shape: tuple[int, ...], resize: Resize, where: str) -> Pixels:
    """Scale a prediction to a shape, or raise an error if it needs that and `resize` forbids it."""
    if prediction.shape == shape:
        return prediction
    refuse_other_size(prediction.shape, shape, resize, where)
    rows = _nearest(prediction.shape[0], shape[0])
    columns = _nearest(prediction.shape[1], shape[1])
    return prediction[rows][:, columns]


def refuse_other_size(
    predicted: tuple[int, ...], true: tuple[int, ...], resize: Resize, where: str
) -> None:
    """Raise an error for two shapes that differ, unless `resize` allows scaling."""
    if len(predicted) > 2 or len(true) > 2:
        cause = f"it has the shape {predicted} and its truth {true}"
        remedy = "A volume needs its truth's shape. Of a layer for each class, take the argmax."
        transposed = [{"prediction_layout": "transposed"}] if predicted == true[::-1] else []
        raise RefevalError(cause, where=where, remedy=remedy, worth_trying=transposed)
    if resize != "none":
        return
    cause = f"it is {predicted[1]} x {predicted[0]} pixels and its truth is {true[1]} x {true[0]}"
    if predicted == true[::-1]:  # Scaling would get past the error, to a wrong number.
        remedy = "Are width and height swapped? Save predictions as their truth is."
        advice = [{"prediction_layout": layout} for layout in SWAPS_SIDES]
        raise RefevalError(cause, where=where, remedy=remedy, worth_trying=advice)
    remedy = "Save predictions at the truth's size, or have them scaled with --set resize=nearest."
    raise RefevalError(cause, where=where, remedy=remedy, worth_trying=[{"resize": "nearest"}])


@lru_cache(maxsize=1024)
def _nearest(size: int, new_size: int) -> Indices:
    """Give the old pixel that each new one is taken from, by Pillow's rule. Libraries differ."""
    from PIL import Image

    ramp = Image.fromarray(np.arange(size, dtype=np.int32)[None])
    return np.asarray(ramp.resize((new_size, 1), Image.Resampling.NEAREST)).ravel()


def provisional_hashes(truths: Iterable[Any]) -> Hashes:
    """Hash labels by their names, which tell them apart until they are read."""
    hashes = [zlib.crc32(_name_of(truth).encode(errors="replace")) for truth in truths]
    return np.array(hashes, dtype=np.uint64)


def _name_of(truth: Any) -> str:
    if hasattr(truth, "shape"):
        return ""
    if isinstance(truth, str):
        return os.path.basename(truth)  # noqa: PTH119 (a Path for each row is slower)
    if plain_size(truth) and list(truth) == ["size", "counts"]:
        # As `str` writes it, in a fifth of the time.
        counts = truth["counts"].replace("\\", "\\\\")
        return f"{{'size': {truth['size']}, 'counts': '{counts}'}}"
    return str(truth)


def read_label_truth(rows: Rows) -> Truth:
    """Take each row's label as it is named, and note where they are from. Workers read them."""
    truths = rows.roles["truth"]
    for row, truth in enumerate(truths):
        if is_nothing(truth):
            remedy = "Give the path of one."
            raise RefevalError("it has no true label", where=rows.locate(row), remedy=remedy)
    settings = {}
    if rows.origin.label_folder:
        settings["labels"] = rows.origin.label_folder
    if rows.origin.id_list:
        settings["list"] = str(rows.origin.id_list)
    return Truth(truths, provisional_hashes(truths), settings)
