"""What the gallery shows of one sample's masks or label maps."""

from collections.abc import Callable, Mapping
from functools import cache

import numpy as np

from refeval.core.columns import Flags, Floats, Indices
from refeval.core.errors import RefevalError
from refeval.core.samples import Outcome
from refeval.formats.pixels import Pixels
from refeval.tasks.panels import (
    BOTH_COLOUR,
    COLOURS,
    PREDICTION_COLOUR,
    TRUTH_COLOUR,
    Maps,
    Numbers,
    Painting,
    Panel,
    Picture,
    Reply,
    shown_shape,
)
from refeval.tasks.segmentation.loading import fitted, middle_slice
from refeval.tasks.segmentation.overlaps import Reading, read_predicted
from refeval.tasks.segmentation.scheme import Classified

NO_CLASS = -1
"""Stands in a map of classes for a pixel that is void, or that has no prediction."""

_VOID_COLOUR = "#ffffff"
_BACKGROUND_COLOUR = "#d4d9df"
_UNANSWERED_COLOUR = "#7b838c"
_ERROR_COLOUR = "#222222"
_RIGHT_COLOUR = "#e3f1e6"
# Further classes take their colours from a cube with so many steps a side.
_COLOUR_STEPS = 11
# How much a difference in red, green and blue shows.
_CHANNEL_WEIGHTS = (2, 4, 3)


def not_as_scored() -> RefevalError:
    """Make the error for pixels that do not give the areas which the run holds."""
    remedy = "Put its files back as they were, or score the predictions again."
    return RefevalError("its pixels are not those that were scored", remedy=remedy)


def reduced(pixels: Pixels) -> Pixels:
    """Scale a map down to the size at which the gallery shows it."""
    pixels = middle_slice(pixels)
    return fitted(pixels, shown_shape(pixels.shape), "nearest", "")


def pixel_panels(outcome: Outcome, paint: Callable[[], Maps]) -> list[Panel]:
    """Give a sample's image with its maps, the areas of its masks, and a reply that is no mask."""
    panels: list[Panel] = [Picture(outcome.image, outcome.size, paint=paint)]
    areas = outcome.reading or {}
    if "shared" in areas:
        pixels = {
            "pixels found": areas["shared"],
            "missed": areas["true"] - areas["shared"],
            "extra": areas["predicted"] - areas["shared"],
        }
        panels.append(Numbers({name: f"{area:,}" for name, area in pixels.items()}))
    if outcome.status == "unparsed":
        panels.append(Reply(outcome.prediction))
    return panels


# Masks.


def mask_maps(outcome: Outcome, reading: Reading, true: Flags, void: Flags) -> Maps:
    """Paint where the true mask and the outcome's predicted one agree, and where they differ."""
    height, width = true.shape[-2:]
    predicted = np.zeros_like(true)
    if outcome.status == "scored":
        answer = read_predicted(outcome.prediction, (height, width), reading, "")
        if answer:
            predicted = fitted(answer.pixels(), true.shape, "nearest", "") & ~void

    masks = {"shared": true & predicted, "predicted": predicted, "true": true}
    for name, mask in masks.items():
        if name in outcome.reading and outcome.reading[name] != np.count_nonzero(mask):
            raise not_as_scored()

    legend = [(TRUTH_COLOUR, "missed"), (PREDICTION_COLOUR, "extra"), (BOTH_COLOUR, "found")]
    indices = reduced(true).astype(np.uint8) + 2 * reduced(predicted).astype(np.uint8)
    if void.any():
        legend.append((_VOID_COLOUR, "void"))
        indices[reduced(void)] = len(legend)
    painting = Painting(indices, [None, *(colour for colour, _ in legend)])
    return Maps({"masks": painting}, legend, (width, height))


# Label maps.


def classes_in(pixels: Pixels, classify: Callable[[Indices], Classified]) -> Pixels:
    """Give each pixel's class, or NO_CLASS."""

    def convert(values: Indices) -> Indices:
        classes = classify(values)
        return np.where(classes.is_void, NO_CLASS, classes.indices)

    return _by_value(convert, pixels)


def _by_value(convert: Callable[[Indices], Indices], pixels: Pixels) -> Pixels:
    """Convert a map's values to classes or places, once for each value and not for each pixel."""
    lowest, highest = min(int(pixels.min()), 0), int(pixels.max())
    if highest - lowest >= pixels.size:
        return convert(pixels.astype(np.int64)).astype(np.int32)
    # The negative values come last, where their indices lead.
    values = np.roll(np.arange(lowest, max(highest, 0) + 1), lowest)
    return convert(values).astype(np.int32).take(pixels.astype(np.intp))


def class_maps(
    outcome: Outcome,
    true: Pixels,
    predicted: Pixels,
    names: Mapping[int, str],
    shape: tuple[int, ...],
) -> Maps:
    """Paint each pixel's true class, its predicted one, and where they differ.

    Both maps are reduced already, from this `shape`.
    """
    is_void = true == NO_CLASS
    tallied = [name.partition(":") for name in outcome.tally]
    classes = sorted({int(index) for kind, _, index in tallied if kind in ("true", "predicted")})
    class_colours = [class_colour(index, names.get(index, "")) for index in classes]
    colours = [*class_colours, _UNANSWERED_COLOUR, _VOID_COLOUR]

    def places_of(indices: Indices) -> Indices:
        return np.where(np.isin(indices, classes), np.searchsorted(classes, indices), len(classes))

    def painted(pixels: Pixels) -> Painting:
        places = _by_value(places_of, pixels)
        places[is_void] = len(classes) + 1
        return Painting(places, colours)

    errors = (true != predicted).astype(np.uint8)
    errors[is_void] = 2
    paintings = {
        "label": painted(true),
        "prediction": painted(predicted),
        "errors": Painting(errors, [_RIGHT_COLOUR, _ERROR_COLOUR, _VOID_COLOUR]),
    }
    legend = []
    for index, colour in zip(classes, class_colours, strict=True):
        legend.append((colour, f"{names.get(index, index)}: {_fate(outcome.tally, index)}"))
    if (paintings["prediction"].indices == len(classes)).any():
        legend.append((_UNANSWERED_COLOUR, "no class predicted"))
    if is_void.any():
        legend.append((_VOID_COLOUR, "void"))
    legend += [(_ERROR_COLOUR, "error"), (_RIGHT_COLOUR, "right")]
    return Maps(paintings, legend, (shape[-1], shape[-2]))


def class_colour(index: int, name: str) -> str:
    """Give a class the colour that it has on every card, and in every run."""
    if name == "background":
        return _BACKGROUND_COLOUR
    palette = _palette()
    return palette[index % len(palette)]


@cache
def _palette() -> list[str]:
    """List Okabe and Ito's colours and then, each time, the one furthest from all so far."""
    steps = np.linspace(0, 255, _COLOUR_STEPS).round().astype(int)
    cube = np.stack(np.meshgrid(steps, steps, steps), axis=-1).reshape(-1, 3)

    def distances(colour: str) -> Floats:
        squares: Floats = (cube - list(bytes.fromhex(colour[1:]))) ** 2 @ _CHANNEL_WEIGHTS
        return squares

    palette = list(COLOURS)
    taken = [_VOID_COLOUR, _BACKGROUND_COLOUR, _UNANSWERED_COLOUR, _ERROR_COLOUR, _RIGHT_COLOUR]
    nearest = np.min([distances(colour) for colour in [*palette, *taken]], axis=0)
    while nearest.any():
        palette.append("#" + bytes(cube[nearest.argmax()].tolist()).hex())
        nearest = np.minimum(nearest, distances(palette[-1]))
    return palette


def _fate(tally: Mapping[str, float], index: int) -> str:
    """Say how one class fared in an image."""
    shared = tally.get(f"shared:{index}", 0)
    true = tally.get(f"true:{index}", 0)
    predicted = tally.get(f"predicted:{index}", 0)
    if not true:
        return "invented"
    if not shared:
        return "missed"
    return f"IoU {100 * shared / (true + predicted - shared):.1f}"
