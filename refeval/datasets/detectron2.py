"""Detectron2's `sem_seg_predictions.json`, which has a row for each image and predicted class."""

import math
from collections import defaultdict
from pathlib import PureWindowsPath
from typing import Any

from refeval.core.columns import Packed
from refeval.core.samples import Origin
from refeval.formats.images import is_image_name
from refeval.formats.masks import CLASS_MASKS, is_rle, read_geometry
from refeval.formats.table import Table

TOOL = "Detectron2"
_FILE_NAME = "sem_seg_predictions"
# COCO's results for stuff are the same, with the image's number in place of its file.
_IMAGE_COLUMNS = ("file_name", "image_id")
_COLUMNS = {"category_id", "segmentation"}
_DIGITS_OF_COCO = 12
# No image has more classes, so its rows are among so many.
_ROWS_TO_TEST = 1000


def as_label_maps(table: Table) -> Table:
    """Make a row for each image of a table in that form. Any other table stays as it is."""
    image_column = next((name for name in _IMAGE_COLUMNS if name in table.columns), "")
    if table.columns.keys() != {image_column, *_COLUMNS}:
        return table
    images = table.columns[image_column]
    is_named_so = _FILE_NAME in PureWindowsPath(table.source).name
    if not (is_named_so or _tile_their_image(images, table.columns["segmentation"])):
        return table

    pairs = defaultdict(list)
    rows = zip(images, table.columns["category_id"], table.columns["segmentation"], strict=True)
    for image, category, rle in rows:
        pairs[str(image)].append([category, rle])
    columns = {
        "id": [_image_id(image, is_number=image_column == "image_id") for image in pairs],
        "prediction": Packed({CLASS_MASKS: masks} for masks in pairs.values()),
    }
    origin = Origin(tool=TOOL)
    return Table(table.source, table.vocabulary, size=len(pairs), columns=columns, origin=origin)


def _tile_their_image(images: Any, rles: Any) -> bool:
    """Tell whether the masks of the first image cover it exactly. Episodes' and objects' do not."""
    first_rows = zip(images[:_ROWS_TO_TEST], rles[:_ROWS_TO_TEST], strict=True)
    own = [rle for image, rle in first_rows if image == images[0]]
    if not all(map(is_rle, own)):
        return False
    try:
        masks = [read_geometry(rle, None) for rle in own]
    except ValueError:
        return False
    return sum(mask.area for mask in masks) == math.prod(masks[0].shape)


def _image_id(image: str, *, is_number: bool) -> str:
    """Name an image as its label file is named."""
    from refeval.formats.labels.folders import label_id

    if is_number and image.isdecimal():
        return image.zfill(_DIGITS_OF_COCO)
    path = PureWindowsPath(image)  # It takes either kind of slash.
    return label_id(path.stem if is_image_name(image) else path.name)
