"""The numbers behind each chart. The template draws them."""

from itertools import pairwise
from typing import Any

import numpy as np

from refeval.core.run import Run
from refeval.tasks.overlap import reaches

Chart = dict[str, Any]

_MOST_BARS, _MOST_CONFUSED = 40, 21


def charts(run: Run) -> list[Chart]:
    found = [_thresholds(run), _classes(run), _confusion(run), *_spread(run), _item_scores(run)]
    return [chart for chart in found if chart]


def _thresholds(run: Run) -> Chart | None:
    if run.task not in ("box", "mask") or run.headline == "Center_ACC":
        return None
    points = [
        (step / 50, float(reaches(run.outcomes.scores, step / 50).mean())) for step in range(1, 51)
    ]
    return {
        "kind": "curve",
        "title": "Accuracy against the IoU threshold",
        "points": points,
        "marked": points[24],
    }


def _classes(run: Run) -> Chart | None:
    rows = sorted(
        (row for row in run.classes if row["IoU"] is not None), key=lambda row: -row["IoU"]
    )
    title = "IoU per class" + (
        f": the lowest {_MOST_BARS} of {len(rows):,}" if len(rows) > _MOST_BARS else ""
    )
    bars = [(row["name"], row["IoU"], f"{100 * row['IoU']:.1f}") for row in rows[-_MOST_BARS:]]
    return {"kind": "bars", "title": title, "bars": bars} if bars else None


def _confusion(run: Run) -> Chart | None:
    if "confusion" not in run.details:
        return None
    matrix, used = run.details["confusion"], [row for row in run.classes if row["IoU"] is not None]
    kept = sorted(
        sorted(used, key=lambda row: -row["pixels"])[:_MOST_CONFUSED], key=lambda row: row["id"]
    )
    rows = [
        (true["name"], [matrix[true["id"]][said["id"]] / max(true["pixels"], 1) for said in kept])
        for true in kept
    ]
    title = "Confusion: % of each true class, by row" + (
        f" (the {len(kept)} largest)" if len(kept) < len(used) else ""
    )
    return {"kind": "matrix", "title": title, "rows": rows} if rows else None


def _spread(run: Run) -> list[Chart]:
    return [
        {
            "kind": "bars",
            "title": f"Items by score: {name}",
            "bars": [
                (level, counts[level] / sum(counts), f"{counts[level]:,}")
                for level in range(4, -1, -1)
            ],
        }
        for name, counts in run.details.get("spread", {}).items()
        if sum(counts)
    ]


def _item_scores(run: Run) -> Chart | None:
    scores = run.outcomes.scores[~np.isnan(run.outcomes.scores)]
    if run.task != "caption" or not len(scores):
        return None
    step = 0.25 if run.headline == "CIDEr" else 0.1
    counts = np.bincount(np.minimum(scores // step, 9).astype(int), minlength=10).tolist()
    edges = [f"{100 * step * number:.0f}" for number in range(10)]
    labels = [*(f"{low} to {high}" for low, high in pairwise(edges)), f"{edges[-1]} and up"]
    bars = [
        (label, items / len(scores), f"{items:,}")
        for label, items in zip(labels, counts, strict=True)
    ]
    return {"kind": "bars", "title": f"Items by their own {run.headline}", "bars": bars}
