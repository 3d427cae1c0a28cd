"""The parts of a report that are about classes."""

import heapq
from collections.abc import Sequence
from typing import Any

from refeval.core.messages import percent
from refeval.core.run import Run
from refeval.report.document import Block, Grid, Section, Text

_MOST_CLASSES = 30
_MOST_CONFUSIONS = 5


def class_section(run: Run, most: int = _MOST_CLASSES) -> Section:
    rows = [row for row in run.classes if row["IoU"] is not None]
    if not rows:
        return []
    shown = rows if len(rows) <= most else sorted(rows, key=lambda row: row["IoU"])[:most]
    keys = [key for key in rows[0] if key not in ("id", "name")]
    blocks: list[Block] = [
        Grid(["class", *keys], [[row["name"], *(_cell(row[key]) for key in keys)] for row in shown])
    ]
    if len(shown) < len(rows):
        blocks.append(
            Text(
                f"the lowest {len(shown)} of {len(rows):,} classes; --format json lists all",
                "faint",
            )
        )
    return blocks


def _cell(value: Any) -> str:
    if value is None:
        return "n/a"
    return (
        percent(value)
        if isinstance(value, float)
        else f"{value:,}"
        if isinstance(value, int)
        else str(value)
    )


def confusion_section(run: Run) -> Section:
    matrix: Sequence[Sequence[int]] = run.details.get("confusion", [])
    classes = {row["id"]: row for row in run.classes}
    wrong = (
        (n, -true, -said)
        for true, row in enumerate(matrix)
        for said, n in enumerate(row)
        if n and true != said
    )
    rows = [
        [
            classes[-true]["name"],
            classes[-said]["name"],
            f"{pixels:,}",
            percent(pixels / classes[-true]["pixels"]),
        ]
        for pixels, true, said in heapq.nlargest(_MOST_CONFUSIONS, wrong)
    ]
    return [Grid(["true class", "taken for", "pixels", "% of the class"], rows, 2)] if rows else []
