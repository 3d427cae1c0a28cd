"""Find the split, or the stretch of rows, that scores far below the rest of a run.

A weak part is no fault: files are often sorted by difficulty. It only tells `doubts` where to look.
"""

from typing import NamedTuple

import numpy as np

from refeval.core.columns import Categories, Floats, Indices
from refeval.core.messages import quote
from refeval.core.samples import Samples, Status
from refeval.formats.values import as_names
from refeval.stats.arrays import ratio
from refeval.tasks.protocol import Scores

# In fewer rows, some reading may fit by luck. The rest needs as many, to be a yardstick.
_FEWEST_ROWS = 20
# A part is weak at this share of the rest's score. It is high since an object has several rows,
# of which most still hit when they are one late.
_WEAK_SHARE = 0.8
# It must also lie so many standard deviations below the rest.
_BEYOND_LUCK = 3
# A split is easier to name than a stretch, so it goes first if it has this share of its contrast.
_AS_DISTINCT = 0.9
# Stretches are first sought among so many places to start and to end.
_EDGES = 256


class Part(NamedTuple):
    """Some of a run's samples, and the others."""

    name: str
    """It starts a sentence: `The 100 rows of the split 'testA'`."""
    rows: Indices
    rest: Indices


def weak_parts(samples: Samples, scores: Scores) -> list[Part]:
    """List the weakest split and the weakest stretch if they are weak, the more distinct first."""
    rows = np.flatnonzero((scores.statuses == Status.scored) & np.isfinite(scores.item_scores))
    values = scores.item_scores[rows].astype(float)
    if len(rows) < 2 * _FEWEST_ROWS or not values.std():
        return []

    ranked: list[tuple[float, str, Indices]] = []
    inside: Indices
    if "split" in samples.tags:
        splits = Categories.of(as_names(samples.tags["split"])).take(rows)
        weakest = _weakest_group(values, splits.codes)
        inside = np.flatnonzero(splits.codes == weakest)
        name = f"The {len(inside):,} rows of the split {quote(splits.names[weakest])}"
        ranked.append((_contrast(values, inside), name, inside))

    inside = _weakest_stretch(values)
    if len(inside):
        first = samples.locate(int(rows[inside[0]]))
        last = samples.locate(int(rows[inside[-1]]))
        name = f"The {len(inside):,} rows from about {first} to {_without_file(last, first)}"
        ranked.append((_AS_DISTINCT * _contrast(values, inside), name, inside))

    parts = []
    for _, name, inside in sorted(ranked, key=lambda entry: -entry[0]):
        if _is_weak(values, inside):
            parts.append(Part(name, rows[inside], np.delete(rows, inside)))
    return parts


def _is_weak(values: Floats, inside: Indices) -> bool:
    if _contrast(values, inside) < _BEYOND_LUCK:
        return False
    share = values[inside].mean() / np.delete(values, inside).mean()
    return bool(round(share, 9) <= _WEAK_SHARE)


def _contrast(values: Floats, inside: Indices) -> float:
    return float(_contrasts(values, np.array(values[inside].sum()), np.array(len(inside))))


def _contrasts(values: Floats, sums: Floats, sizes: Indices) -> Floats:
    """Say by how many standard deviations parts with these sums and sizes lie below the rest.

    It is 0 where the part or the rest has too few rows.
    """
    others = len(values) - sizes
    is_large_enough = np.minimum(sizes, others) >= _FEWEST_ROWS
    spread = values.std() * np.sqrt(is_large_enough * sizes * others / len(values))
    return ratio(sizes * values.mean() - sums, spread, undefined=0.0)


def _weakest_group(values: Floats, codes: Indices) -> int:
    sums = np.bincount(codes, values).astype(float)
    return int(_contrasts(values, sums, np.bincount(codes)).argmax())


def _weakest_stretch(values: Floats) -> Indices:
    """Find the consecutive values that differ most from the rest, in a few passes over them."""
    totals = np.r_[0, values.cumsum()]
    edges = np.unique(np.linspace(0, len(values), _EDGES).astype(int))
    starts, stops = edges[np.array(np.triu_indices(len(edges), 1))]
    sums = totals[stops] - totals[starts]
    best = _contrasts(values, sums, stops - starts).argmax()
    size = stops[best] - starts[best]
    if size == len(values):
        return np.arange(0)

    # Its exact ends are those between which the values fall furthest short of a middle level.
    level = (sums[best] / size + (totals[-1] - sums[best]) / (len(values) - size)) / 2
    surplus = totals - level * np.arange(len(totals))
    stop = int((np.maximum.accumulate(surplus) - surplus).argmax())
    return np.arange(surplus[: stop + 1].argmax(), stop)


def _without_file(place: str, earlier_place: str) -> str:
    """Shorten `p.jsonl, line 9` to `line 9` where the earlier place has named that file."""
    file, _, row = place.rpartition(", ")
    if file and earlier_place.startswith(f"{file}, "):
        return row
    return place
