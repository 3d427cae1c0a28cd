"""Rows that come more than once: a run appended to another, or a merged file beside its shards.

Real annotations repeat a row here and there, so a single repeat means nothing without ids.
"""

from dataclasses import replace
from itertools import repeat
from operator import eq
from typing import Literal

import numpy as np

from refeval.core.columns import Categories, Flags, Indices, take
from refeval.core.messages import Finding, count, note, warning
from refeval.formats.finder import NO_COLUMN
from refeval.formats.values import as_names
from refeval.scoring.ids import Side
from refeval.stats.arrays import hash_rows

# No annotations repeat so many rows in their order. A shorter file needs half of its rows.
_STRETCH = 8
_SHORTEST_STRETCH = 3
# In any order, a file with so many repeats holds its samples several times. Two runs have a half,
# and RefCOCO has 6%.
_MOST_REPEATS = 0.4
# A sampler fills its last batch with the first rows. A single one may be there by chance.
_SHORTEST_PADDING = 2


def without_repeats(side: Side, repeats: Literal["keep", "last"]) -> Side:
    """Drop the rows that a later one repeats if `repeats` says so, and else warn of them."""
    rows = side.rows
    compared = side
    if _is_renumbered(side):
        compared = Side(replace(rows, paths={**rows.paths, "id": NO_COLUMN}), side.by)
    # Repeated ids are an error, which is raised where the ids are read.
    if repeats == "keep" and compared.has_sample_ids:
        return side
    is_superseded = _superseded(compared)
    if not is_superseded.any():
        return side

    if repeats == "keep":
        findings = [*rows.findings, _repeated_rows(compared, is_superseded)]
        return Side(replace(rows, findings=findings), side.by)
    dropped = count(int(is_superseded.sum()), "row")
    finding = note("repeated-rows", f"Left out, as later rows repeat them: {dropped}.")
    kept = rows.take(np.flatnonzero(~is_superseded))
    return Side(replace(kept, findings=[*rows.findings, finding]), side.by)


def _is_renumbered(side: Side) -> bool:
    """Tell whether the ids only count the rows, and the first sample comes again under another.

    Any second pass repeats the first sample, and looking for one row is cheap.
    """
    if not (side.has_sample_ids and side.has("image") and side.has("truth")):
        return False
    column = next(iter(side.id_columns))
    if as_names(side.id_columns[column][-1:])[0] not in (str(side.size - 1), str(side.size)):
        return False
    is_on_first_image = np.fromiter(map(eq, side.images, repeat(side.images[0])), dtype=bool)
    rows = np.flatnonzero(is_on_first_image)
    asked = zip(take(side.queries, rows), take(side.rows.roles["truth"], rows), strict=True)
    first, *others = map(repr, asked)
    return first in others and side.counts_rows(column)


def _repeated_rows(side: Side, is_superseded: Flags) -> Finding:
    message = (
        f"{int(is_superseded.sum()):,} of {side.size:,} rows come again later, from "
        f"{side.rows.locate(int(is_superseded.argmax()))} on, and count each time."
    )
    separating = side.separating_tags()
    if separating:
        message += f" They differ in {separating[0]}, so they may be several runs."
        return warning("repeated-rows", message, {"by": [*side.by, separating[0]]})
    message += (
        " Was a run appended to another, does a merged file lie beside its shards, "
        "or was the last batch padded?"
    )
    return warning("repeated-rows", message, {"repeats": "last"})


def _superseded(side: Side) -> Flags:
    """Tell which rows belong to an earlier pass over the same samples."""
    codes = Categories.of(zip(side.sample_keys, side.passes, strict=True)).codes
    times = np.bincount(codes)[codes]
    later_times = _later_times(codes)
    if side.has_sample_ids:
        return later_times > 0
    if not later_times.any():
        return np.zeros(side.size, dtype=bool)

    in_stretch = _in_repeated_stretch(codes)
    in_stretch[: _padding(codes, times)] = True
    # Without a query, the rows of one object look alike, and an object has several expressions.
    is_told_apart = side.has("query") and side.has("image")
    if in_stretch.any() or not is_told_apart or (later_times > 0).mean() < _MOST_REPEATS:
        return in_stretch
    runs = np.bincount(np.bincount(codes))[2:].argmax() + 2
    superseded: Flags = later_times >= np.ceil(times / runs)
    return superseded


def _padding(codes: Indices, times: Indices) -> int:
    """Count the first rows that come again at the very end, and nowhere else."""
    for length in range(_SHORTEST_PADDING, _STRETCH):
        is_a_small_part = 2 * length < len(codes)
        is_copied = np.array_equal(codes[:length], codes[-length:])
        if is_a_small_part and is_copied and (times[:length] == 2).all():
            return length
    return 0


def _later_times(codes: Indices) -> Indices:
    """Count for each row the later rows that have its code."""
    order = np.argsort(codes, kind="stable")
    ends = np.searchsorted(codes[order], codes[order], side="right")
    later = np.empty_like(order)
    later[order] = ends - 1 - np.arange(len(codes))
    return later


def _in_repeated_stretch(codes: Indices) -> Flags:
    """Tell which rows lie in a stretch of different rows that comes again, in the same order."""
    length = min(_STRETCH, len(codes) // 2)
    covered = np.zeros(len(codes), dtype=bool)
    if length < _SHORTEST_STRETCH:
        return covered
    stretches = np.lib.stride_tricks.sliding_window_view(codes, length)
    is_varied = (stretches != stretches[:, :1]).any(axis=1)
    _, kinds = np.unique(hash_rows(stretches), return_inverse=True)
    starts = np.flatnonzero(is_varied & (_later_times(kinds) > 0))
    for offset in range(length):
        covered[starts + offset] = True
    return covered
