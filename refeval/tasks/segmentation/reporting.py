"""What a report shows of a run of segmentation: tables and charts of its classes."""

import heapq
from collections.abc import Mapping
from typing import Any

import numpy as np

from refeval.core.columns import Indices
from refeval.core.document import Block, Grid, Line, Section
from refeval.core.messages import percent
from refeval.core.run import Run
from refeval.stats.arrays import ratio
from refeval.tasks.panels import Bar, Bars, Chart, Matrix

_MOST_CLASS_ROWS = 30
_MOST_CONFUSIONS = 5
_MOST_BARS = 40
# VOC's classes just fit.
_MOST_MATRIX_ROWS = 21


def class_rows(names: Mapping[int, str], areas: Indices, images: Indices) -> list[dict[str, Any]]:
    """Give the scores of these classes, with None for those that are undefined.

    `areas` has three rows: each class's shared, true and predicted pixels.
    """
    shared, true, predicted = areas
    columns = {
        "IoU": ratio(shared, true + predicted - shared),
        "recall": ratio(shared, true),
        "precision": ratio(shared, predicted),
        "Dice": ratio(2 * shared, true + predicted),
        "pixels": true,
        "images": images,
    }
    rows = []
    for index, name in names.items():
        row: dict[str, Any] = {"id": index, "name": name}
        for key, column in columns.items():
            value = column[index].item()
            row[key] = None if np.isnan(value) else value
        rows.append(row)
    return rows


# Tables.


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


# Charts.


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

    names = [row["name"] for row in shown]

    counts = []
    for true in shown:
        pixels = run.details["confusion"][true["id"]]
        in_shown = [pixels[predicted["id"]] for predicted in shown]
        # The rest went to a class that is not shown, or to none.
        counts.append([*in_shown, true["pixels"] - sum(in_shown)])
    title = "Confusion: % of each true class, by row"
    if len(shown) < len(classes):
        title += f" (the {len(shown)} largest)"
    if len(shown) < len(classes) or any(row[-1] for row in counts):
        names.append("other")
    rows = [[pixels / max(sum(row), 1) for pixels in row[: len(names)]] for row in counts]
    return [Matrix(title, names, rows)]
