"""What a report shows of segmentation: a sample's pixel maps, and a run's tables and charts."""

import heapq
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from refeval.core.columns import Flags
from refeval.core.document import Block, Grid, Line, Section
from refeval.core.errors import RefevalError
from refeval.core.messages import percent
from refeval.core.run import Run
from refeval.core.samples import Outcome
from refeval.formats.pixels import Pixels, histogram
from refeval.tasks.panels import (
    COLOURS,
    PREDICTION_COLOUR,
    TRUTH_COLOUR,
    Bar,
    Bars,
    Chart,
    Maps,
    Matrix,
    Panel,
    Picture,
    Region,
    shown_shape,
)
from refeval.tasks.segmentation.loading import fitted, middle_slice
from refeval.tasks.segmentation.overlaps import Reading, read_predicted

_VOID_COLOUR = "#ffffff"
_OTHER_COLOUR = "#555555"
_ERROR_COLOUR = "#222222"

_MOST_CLASS_ROWS = 30
_MOST_CONFUSIONS = 5
_MOST_BARS = 40
# VOC's classes just fit.
_MOST_MATRIX_ROWS = 21


# A sample.


def pixel_panels(outcome: Outcome, draw: Callable[[Outcome], Maps]) -> list[Panel]:
    """Give a sample's image and its maps. A report never fails for pixels that it cannot have."""
    try:
        maps = draw(outcome)
    except (RefevalError, ValueError, TypeError, AttributeError):
        maps = Maps()  # Its files have moved, or it was in memory.
    return [Picture(outcome.image), maps]


def mask_maps(outcome: Outcome, reading: Reading, true: Flags, void: Flags) -> Maps:
    """Draw the true mask, the outcome's predicted one, and where they differ."""
    predicted = np.zeros_like(true)
    if outcome.status == "scored":
        answer = read_predicted(outcome.prediction, (true.shape[-2], true.shape[-1]), reading, "")
        if answer:
            predicted = fitted(answer.pixels(), true.shape, "nearest", "")

    true = reduced(true)
    predicted = reduced(predicted)
    voids = Region(reduced(void), _VOID_COLOUR)
    missed = Region(true & ~predicted, TRUTH_COLOUR)
    extra = Region(predicted & ~true, PREDICTION_COLOUR)
    maps = {
        "truth": [Region(true, TRUTH_COLOUR), voids],
        "prediction": [Region(predicted, PREDICTION_COLOUR), voids],
        "errors": [missed, extra, voids],
    }
    return Maps(maps, legend={TRUTH_COLOUR: "missed", PREDICTION_COLOUR: "extra"})


def class_maps(true: Pixels, predicted: Pixels, void: Flags, names: Mapping[int, str]) -> Maps:
    """Draw each pixel's true class, its predicted one, and where they differ.

    The largest classes get a colour each, and the background none.
    """
    counted = np.concatenate([true[~void], predicted[~void]])
    areas = histogram(counted) if len(counted) else {}
    classes = [index for index in areas if names.get(index, "background") != "background"]
    classes.sort(key=lambda index: -areas[index])

    true_regions = []
    predicted_regions = []
    legend = {}
    for rank, index in enumerate(classes):
        if rank < len(COLOURS):
            colour = COLOURS[rank]
            legend[colour] = names[index]
        else:
            colour = _OTHER_COLOUR
            legend[colour] = "other"
        true_regions.append(Region(true == index, colour))
        predicted_regions.append(Region(predicted == index, colour))

    voids = Region(void, _VOID_COLOUR)
    maps = {
        "label": [*true_regions, voids],
        "prediction": [*predicted_regions, voids],
        "errors": [Region(true != predicted, _ERROR_COLOUR), voids],
    }
    return Maps(maps, legend)


def reduced(pixels: Pixels) -> Pixels:
    """Scale a map down to the size at which the gallery shows it."""
    pixels = middle_slice(pixels)
    return fitted(pixels, shown_shape(pixels.shape), "nearest", "")


# A run's tables.


def class_table(run: Run) -> Section:
    """List the classes that have an IoU or, if they are many, the lowest."""
    classes = _scored_classes(run)
    if not classes:
        return []
    shown = classes
    if len(classes) > _MOST_CLASS_ROWS:
        shown = heapq.nsmallest(_MOST_CLASS_ROWS, classes, key=lambda row: row["IoU"])

    keys = [key for key in classes[0] if key not in ("id", "name")]
    rows = []
    for row in shown:
        rows.append([row["name"], *(_cell(row[key]) for key in keys)])
    blocks: list[Block] = [Grid(["class", *keys], rows)]
    if len(shown) < len(classes):
        remark = f"the lowest {len(shown)} of {len(classes):,} classes; --format json lists all"
        blocks.append(Line(remark, "faint"))
    return blocks


def confusion_table(run: Run) -> Section:
    """List the pairs of classes that have the most wrong pixels."""
    wrong = np.array(run.details.get("confusion", [[]]))
    np.fill_diagonal(wrong, 0)
    classes = {row["id"]: row for row in run.classes}
    rows = []
    for cell in np.argsort(-wrong, axis=None, kind="stable")[:_MOST_CONFUSIONS].tolist():
        true, predicted = divmod(cell, len(wrong))
        pixels = int(wrong[true, predicted])
        if pixels:
            share = percent(pixels / classes[true]["pixels"])
            rows.append([classes[true]["name"], classes[predicted]["name"], f"{pixels:,}", share])
    if not rows:
        return []
    return [Grid(["true class", "taken for", "pixels", "% of the class"], rows, text_columns=2)]


def _cell(value: Any) -> str:
    if value is None:
        return "n/a"
    if isinstance(value, float):
        return percent(value)
    if isinstance(value, int):
        return f"{value:,}"
    return str(value)


def _scored_classes(run: Run) -> list[Mapping[str, Any]]:
    return [row for row in run.classes if row["IoU"] is not None]


# A run's charts.


def class_chart(run: Run) -> list[Chart]:
    """Chart each class's IoU, the highest first. Of many classes, only the lowest."""
    classes = sorted(_scored_classes(run), key=lambda row: -row["IoU"])
    if not classes:
        return []
    title = "IoU per class"
    if len(classes) > _MOST_BARS:
        title += f": the lowest {_MOST_BARS} of {len(classes):,}"
    bars = []
    for row in classes[-_MOST_BARS:]:
        bars.append(Bar(row["name"], row["IoU"], f"{100 * row['IoU']:.1f}"))
    return [Bars(title, bars)]


def confusion_chart(run: Run) -> list[Chart]:
    """Chart the confusion matrix of the largest classes, as shares of each true class."""
    classes = _scored_classes(run)
    if not classes or "confusion" not in run.details:
        return []
    shown = heapq.nlargest(_MOST_MATRIX_ROWS, classes, key=lambda row: row["pixels"])
    shown.sort(key=lambda row: row["id"])

    rows = []
    for true in shown:
        pixels = run.details["confusion"][true["id"]]
        rows.append([pixels[predicted["id"]] / max(true["pixels"], 1) for predicted in shown])
    title = "Confusion: % of each true class, by row"
    if len(shown) < len(classes):
        title += f" (the {len(shown)} largest)"
    return [Matrix(title, [row["name"] for row in shown], rows)]
