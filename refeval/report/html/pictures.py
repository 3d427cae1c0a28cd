"""The gallery's pictures, as data URIs. One that cannot be had is left out; a report never fails for it."""

import base64
import io
import os
from collections.abc import Sequence
from functools import cached_property
from itertools import chain, repeat
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageColor

from refeval.core.errors import RefevalError
from refeval.core.run import Run
from refeval.core.samples import Outcome
from refeval.formats.images import image_if_any, image_key
from refeval.formats.labels.label import VOC_LEGEND, VOID
from refeval.formats.pixels import Pixels, histogram
from refeval.tasks.registry import task_of_run
from refeval.tasks.segmentation.loading import fitted, load_pixels
from refeval.tasks.segmentation.overlaps import read_mask
from refeval.tasks.segmentation.semantic import SemanticTask

# Okabe and Ito's colours, which stay apart with any kind of colour blindness.
COLOURS = ["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#f0e442", "#d55e00"]
_BACKGROUND, _VOID, _OTHER, _ERROR = "#eef1f4", "#ffffff", "#555555", "#222222"
_SIDE = 400
_SUFFIXES = (".jpg", ".jpeg", ".png", ".webp", ".bmp")

Maps = dict[str, Any]


def _data_uri(picture: Image.Image, kind: str) -> str:
    picture.save(file := io.BytesIO(), kind, quality=72)
    return f"data:image/{kind};base64,{base64.b64encode(file.getvalue()).decode()}"


class Photos:
    def __init__(self, folders: Sequence[Path]) -> None:
        """The first folder, if there are two, is the one that the user named, and is searched."""
        self._folders = folders

    @cached_property
    def _by_key(self) -> dict[str, Path]:
        walk = chain.from_iterable(map(os.walk, self._folders[:-1]))
        files = [
            Path(place, name)
            for place, _, names in walk
            for name in names
            if name.lower().endswith(_SUFFIXES)
        ]
        # A photograph is a JPEG, and its label a PNG of the same name.
        return {
            image_key(file.name): file
            for file in sorted(files, key=lambda file: ".jp" in file.name.lower())
        }

    def find(self, name: str | None) -> tuple[str, tuple[int, int]] | None:
        """The picture, and its size before it was reduced."""
        if not name:
            return None
        for path in [
            *(folder / name for folder in self._folders),
            self._by_key.get(image_key(name)),
        ]:
            if path and (picture := image_if_any(path)):
                size = picture.size
                picture.thumbnail((_SIDE, _SIDE))
                return _data_uri(picture, "jpeg"), size
        return None


def maps_of(run: Run, outcome: Outcome) -> Maps | None:
    """Label, prediction and errors, with a legend."""
    try:
        return _class_maps(run, outcome) if run.task == "semantic" else _mask_maps(run, outcome)
    except (
        RefevalError,
        ValueError,
        TypeError,
        AttributeError,
    ):  # Its files have moved, or it was in memory.
        return None


def _reduced(pixels: Pixels) -> tuple[int, int]:
    scale = min(1.0, _SIDE / max(pixels.shape))
    return max(1, round(pixels.shape[0] * scale)), max(1, round(pixels.shape[1] * scale))


def _painted(regions: Sequence[tuple[Pixels, str]]) -> str:
    indices = np.zeros(_reduced(regions[0][0]), dtype=np.uint8)
    for number, (region, _) in enumerate(regions, 1):
        indices[fitted(region, indices.shape, "nearest", "")] = number
    picture, colours = Image.fromarray(indices), [_BACKGROUND, *(colour for _, colour in regions)]
    picture.putpalette([channel for colour in colours for channel in ImageColor.getrgb(colour)])
    return _data_uri(picture, "png")


def _class_maps(run: Run, outcome: Outcome) -> Maps:
    task = task_of_run(run)
    assert isinstance(task, SemanticTask)
    label, predicted, void = task.class_maps(outcome, _reduced)
    names = {row["id"]: row["name"] for row in run.classes}
    areas = histogram(np.concatenate([label[~void], predicted[~void], [-1]]))
    objects = sorted(
        (i for i in areas if names.get(i, "background") != "background"), key=lambda i: -areas[i]
    )
    colours = dict(zip(objects, chain(COLOURS, repeat(_OTHER)), strict=False))
    panels = {
        "label": [(label == index, colour) for index, colour in colours.items()],
        "prediction": [(predicted == index, colour) for index, colour in colours.items()],
        "errors": [(label != predicted, _ERROR)],
    }
    legend = {
        colour: "other" if colour == _OTHER else names[index] for index, colour in colours.items()
    }
    return _maps(panels, void, [(name, colour) for colour, name in legend.items()])


def _maps(
    panels: dict[str, list[tuple[Pixels, str]]], void: Pixels, legend: list[tuple[str, str]]
) -> Maps:
    return {
        "panels": {name: _painted([*regions, (void, _VOID)]) for name, regions in panels.items()},
        "legend": legend,
    }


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
    said = (
        read_mask(outcome.prediction, (true.shape[0], true.shape[1]), "")
        if outcome.status == "scored"
        else None
    )
    predicted = (
        fitted(said.mask.pixels(), true.shape, "nearest", "") if said else np.zeros_like(true)
    )
    missed, extra = COLOURS[:2]
    panels = {
        "truth": [(true, missed)],
        "prediction": [(predicted, extra)],
        "errors": [(true & ~predicted, missed), (predicted & ~true, extra)],
    }
    return _maps(panels, void, [("missed", missed), ("extra", extra)])
