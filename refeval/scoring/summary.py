"""From tallies to metrics with intervals, slices and the points lost per cause."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from refeval.core.columns import Categories, Floats, Indices
from refeval.core.errors import RefevalError
from refeval.core.messages import Finding, first_few, quote, suggest, warning
from refeval.core.run import Estimate, Loss, Slice
from refeval.core.samples import STATUS_NAMES, Samples
from refeval.core.tallies import Sums, Tallies
from refeval.formats.table import find_column
from refeval.formats.values import as_names
from refeval.stats.resampling import interval, resampled_sums
from refeval.tasks.protocol import Scores, Task

NO_VALUE = "(none)"
_SAME_VALUE = {"True": "true", "TRUE": "true", "False": "false", "FALSE": "false"}


def groups_of(samples: Samples) -> Indices:
    """A number for each image. A sample with no image is a group of its own."""
    images = Categories.of(samples.images)
    if None not in images.names:
        return images.codes
    return np.where(
        images.codes == images.names.index(None),
        len(images.names) + np.arange(len(samples)),
        images.codes,
    )


def count_statuses(statuses: Indices) -> dict[str, int]:
    counts = np.bincount(statuses, minlength=len(STATUS_NAMES)).tolist()
    return {"total": len(statuses)} | dict(zip(STATUS_NAMES, counts, strict=True))


def estimate(task: Task, tallies: Tallies, groups: Indices, seed: int) -> dict[str, Estimate]:
    resampled = task.compute(Sums(tallies.names, resampled_sums(tallies, groups, seed)))
    return {name: estimate_of(values) for name, values in resampled.items()}


def estimate_of(values: Floats) -> Estimate:
    """From the actual value, followed by those of the resamples."""
    return (
        Estimate(float(values[0]), *interval(values[1:]) or ())
        if np.isfinite(values[0])
        else Estimate(None)
    )


def slice_columns(
    samples: Samples, fields: Sequence[str], usual: Sequence[str] = (), *, where: str = ""
) -> dict[str, Categories]:
    """Each sample's value in the fields of `--by`, and in `split` and the `usual` ones where they exist."""
    columns: dict[str, Any] = {"id": samples.ids, "image": samples.images, "query": samples.queries}
    columns |= {"width": samples.sizes[:, 0], "height": samples.sizes[:, 1], **samples.tags}
    found = {}
    for field in dict.fromkeys(["split", *usual, *fields]):
        if (column := find_column(columns, field)) is not None:
            written = Categories.of(as_names(column))
            merged = Categories.of(map(_slice_name, written.names))
            found[field] = Categories(merged.codes[written.codes], merged.names)
        elif field in fields:
            raise no_such_column(field, columns, where)
    return found


def no_such_column(field: str, columns: Iterable[str], where: str = "") -> RefevalError:
    cause = f"--by names {quote(field)}, and there is no such column"
    return RefevalError(cause, where=where, remedy=suggest(field, columns))


def _slice_name(name: str | None) -> str:
    return NO_VALUE if name is None else _SAME_VALUE.get(name) or unicodedata.normalize("NFC", name)


def similar_slices(columns: Mapping[str, Categories]) -> Iterator[Finding]:
    """`val` and `Val.` are more likely a slip than two splits."""
    for field, column in columns.items():
        spellings: dict[str, list[str]] = {}
        for name in column.names if field not in ("id", "image", "query") else ():
            spellings.setdefault(
                unicodedata.normalize("NFKC", name).casefold().rstrip(". "), []
            ).append(name)
        if alike := [
            " and ".join(map(quote, sorted(names)))
            for names in spellings.values()
            if len(names) > 1
        ]:
            message = f"In {field}, {first_few(alike, 3)} are separate slices. If they are one, spell them alike."
            yield warning("similar-slices", message)


def slices(
    task: Task,
    columns: Mapping[str, Categories],
    tallies: Tallies,
    statuses: Indices,
    groups: Indices,
    seed: int,
) -> dict[str, dict[str, Slice]]:
    return {
        field: {
            name: Slice(
                count_statuses(statuses[rows]),
                estimate(task, tallies.take(rows), groups[rows], seed),
            )
            for name, rows in sorted(
                column.rows_by_name().items(), key=lambda item: _paper_order(item[0])
            )
        }
        for field, column in columns.items()
    }


def _paper_order(name: str) -> list[tuple[int, str]]:
    """Numbers by size, and val before testA."""
    parts = re.split(r"(\d+)", re.sub(r"(?<![a-z])val", "\x01val", name))
    return [(len(part), part) if part.isdigit() else (0, part) for part in parts]


def losses(task: Task, scores: Scores, causes: Categories) -> list[Loss]:
    """For each cause, the rise in the headline metric if its samples had perfect tallies."""
    if scores.ideal is None:
        return []
    names = sorted({*scores.tallies.names, *scores.ideal.names})
    actual, perfect = (
        _sums_by_cause(each, causes, names) for each in (scores.tallies, scores.ideal)
    )
    total = actual.sum(axis=0)
    values = task.compute(Sums(names, np.vstack([total, total + perfect - actual])))[
        scores.headline
    ]
    counts = np.bincount(causes.codes, minlength=len(causes.names)).tolist()
    found = [
        Loss(cause, number, float(value - values[0]))
        for cause, number, value in zip(causes.names, counts, values[1:], strict=True)
        if cause
        and number
        and np.isfinite(value - values[0])
        and (task.counts_failures or cause not in STATUS_NAMES)
    ]
    return sorted(found, key=lambda loss: (-round(loss.lost, 9), loss.cause))


def _sums_by_cause(tallies: Tallies, causes: Categories, names: list[str]) -> Floats:
    sums = np.zeros((len(causes.names), len(names)))
    sums[:, np.searchsorted(names, tallies.names)] = tallies.sum_by(causes.codes, len(causes.names))
    return sums
