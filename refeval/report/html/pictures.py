"""The gallery's pictures, as data URIs. One that cannot be had is left out; a report never fails for it."""

import base64
import io
import os
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageColor

from refeval.core.errors import RefevalError
from refeval.core.outcome import Outcome
from refeval.core.run import Run
from refeval.datasets.classes import TRAIN_ID_OF_LABEL_ID
from refeval.formats.image_names import image_key
from refeval.formats.images import image_if_any
from refeval.formats.labels.palettes import VOC_LEGEND, VOID
from refeval.metrics.pixels import Pixels, histogram
from refeval.tasks.segmentation.loading import fitted, load_pixels
from refeval.tasks.segmentation.overlaps import read_mask
from refeval.tasks.table import task_of_run

# Okabe and Ito's colours, which stay apart with any kind of colour blindness.
COLOURS = ["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#f0e442", "#d55e00"]
_BACKGROUND, _VOID, _OTHER = "#eef1f4", "#ffffff", "#555555"
_SIDE = 400
_PHOTO_SUFFIXES = (".jpg", ".jpeg", ".png", ".webp", ".bmp")

Maps = dict[str, Any]


def _data_uri(picture: Image.Image, kind: str) -> str:
    picture.save(file := io.BytesIO(), kind, quality=72)
    return f"data:image/{kind};base64,{base64.b64encode(file.getvalue()).decode()}"


class Photos:
    def __init__(self, folders: Sequence[Path]) -> None:
        """The first folder, if there are two, is the one that the user named, and is searched."""
        self._folders = folders

    @cached_property
    def _by_key(self) -> dict[str, str]:
        walks = (os.walk(folder) for folder in self._folders[:-1])
        files = [
            (name, place)
            for walk in walks
            for place, _, names in walk
            for name in names
            if name.lower().endswith(_PHOTO_SUFFIXES)
        ]
        # A photograph is a JPEG, and its label a PNG of the same name.
        return {
            image_key(name): str(Path(place, name))
            for name, place in sorted(files, key=lambda each: ".jp" in each[0].lower())
        }

    def find(self, name: str | None) -> tuple[str, tuple[int, int]] | None:
        """The picture, and its size before it was reduced."""
        if not name:
            return None
        for path in [*(folder / name for folder in self._folders), self._by_key.get(image_key(name))]:
            if path and (picture := image_if_any(path)):
                size = picture.size
                picture.thumbnail((_SIDE, _SIDE))
                return _data_uri(picture, "jpeg"), size
        return None


def maps_of(run: Run, outcome: Outcome) -> Maps | None:
    """Label, prediction and errors, with a legend."""
    try:
        return _class_maps(run, outcome) if run.task == "semantic" else _mask_maps(run, outcome)
    except (RefevalError, ValueError, TypeError, AttributeError):  # Its files have moved, or it was in memory.
        return None


def _painted(regions: Sequence[tuple[Pixels, str]]) -> str:
    shape = regions[0][0].shape
    scale = min(1.0, _SIDE / max(shape))
    small = max(1, round(shape[0] * scale)), max(1, round(shape[1] * scale))
    indices = np.zeros(small, dtype=np.uint8)
    for number, (region, _) in enumerate(regions, 1):
        indices[fitted(region, small, "nearest", "")] = number
    picture = Image.fromarray(indices)
    picture.putpalette(
        [channel for colour in (_BACKGROUND, *(c for _, c in regions)) for channel in ImageColor.getrgb(colour)]
    )
    return _data_uri(picture, "png")


def _class_maps(run: Run, outcome: Outcome) -> Maps:
    classes = task_of_run(run).classes  # type: ignore[attr-defined]
    label = load_pixels(outcome.truth, classes.legend, "").astype(np.int64)
    predicted = np.full_like(label, -1)
    if outcome.status == "scored":
        predicted = fitted(load_pixels(outcome.prediction, classes.legend, ""), label.shape, "nearest", "").astype(
            np.int64
        )
    sides = []
    for pixels, mapping in ((label, classes.label_map), (predicted + run.settings.get("prediction_offset", 0), {})):
        used = histogram(pixels)
        mapping = TRAIN_ID_OF_LABEL_ID if classes.name == "cityscapes" and any(18 < v < 34 for v in used) else mapping
        sides.append(np.select([pixels == value for value in used], [mapping.get(value, value) for value in used]))
    label, predicted = sides
    void, names = np.isin(label, classes.ignore), {row["id"]: row["name"] for row in run.classes}
    areas = histogram(np.concatenate([label[~void], predicted[~void], [-1]]))
    objects = [
        index
        for index in sorted(areas, key=lambda each: -areas[each])
        if names.get(index, "background") != "background"
    ]
    colours = dict(zip(objects, COLOURS, strict=False)) | dict.fromkeys(objects[len(COLOURS) :], _OTHER)
    panels = {
        name: _painted([*((pixels == i, c) for i, c in colours.items()), (void, _VOID)])
        for name, pixels in (("label", label), ("prediction", predicted))
    }
    legend = [(names[index], colour) for index, colour in colours.items() if colour != _OTHER] + [("other", _OTHER)] * (
        len(objects) > len(COLOURS)
    )
    return {"panels": panels | {"errors": _painted([(label != predicted, "#222222"), (void, _VOID)])}, "legend": legend}


def _mask_maps(run: Run, outcome: Outcome) -> Maps:
    shape = (int(outcome.size[1]), int(outcome.size[0])) if outcome.size else None
    if run.task == "fewshot":
        label = load_pixels(outcome.truth, VOC_LEGEND, "")
        true, void = label == outcome.tags["class"], label == VOID
    else:
        said = read_mask(outcome.prediction, shape, "") if outcome.status == "scored" else None
        shape = shape or (said.mask.shape if said else None)
        target = read_mask(outcome.truth, shape, "")
        true = target.mask.pixels() if target else np.zeros(shape or (3, 4), dtype=bool)
        void = target.void.pixels() if target and target.void else np.zeros_like(true)
    said = read_mask(outcome.prediction, (true.shape[0], true.shape[1]), "") if outcome.status == "scored" else None
    predicted = fitted(said.mask.pixels(), true.shape, "nearest", "") if said else np.zeros_like(true)
    missed, extra = COLOURS[:2]
    panels = {
        "truth": [(true, missed)],
        "prediction": [(predicted, extra)],
        "errors": [(true & ~predicted, missed), (predicted & ~true, extra)],
    }
    return {
        "panels": {name: _painted([*regions, (void, _VOID)]) for name, regions in panels.items()},
        "legend": [("missed", missed), ("extra", extra)],
    }
