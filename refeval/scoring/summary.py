"""From a task's tallies to a Run: metrics, intervals, slices, points lost and the signature."""

import os
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from refeval.core.columns import Categories, Floats, Indices
from refeval.core.config import STANDARD_INPUT
from refeval.core.errors import RefevalError
from refeval.core.messages import quote, suggest, warnings_first
from refeval.core.run import Estimate, Loss, Run, Slice
from refeval.core.samples import STATUS_NAMES, Outcomes, Samples, Status
from refeval.core.tallies import Sums, Tallies
from refeval.formats.table import find_column, find_key
from refeval.formats.values import as_names, first_values, is_nothing
from refeval.scoring import checks
from refeval.scoring.join import Joined
from refeval.scoring.settings import ScoreSettings
from refeval.stats.arrays import digest
from refeval.stats.resampling import interval, resampled_sums, unseen_share
from refeval.tasks.protocol import Metric, Scores, Task
from refeval.tasks.recorded import with_recorded_scores

# Raised when a correction changes what a signature's numbers mean.
RULES_VERSION = "1"

# Resamples that differ by less than this share of their value differ only in roundings.
_NO_WIDTH = 1e-9
# From this rate on, the bootstrap's lower end is often too high: it holds 85% of the time at 0.98.
_MISSES_ARE_RARE = 0.9

_NO_VALUE = "(none)"
_SAME_VALUE = {"True": "true", "TRUE": "true", "False": "false", "FALSE": "false"}
_FILE_SUFFIXES = re.compile(r"(?i)(\.(jsonl?|ndjson|[ct]sv|txt|gz|png|npy|parquet|xlsx))+$")


def summarise(task: Task, joined: Joined, scores: Scores, settings: ScoreSettings) -> Run:
    """Make a Run, as yet without gates, of the task's scores for the joined samples."""
    samples = replace(joined.samples, statuses=scores.statuses)
    causes = _causes(scores, samples)
    outcomes = Outcomes(samples, scores.readings, scores.item_scores, scores.tallies, causes)
    columns = slice_columns(samples, settings.by, task.slice_by)
    groups = groups_of(samples)
    metrics = estimate(task, scores.tallies, groups, settings.seed)

    findings = [
        *with_recorded_scores(task, samples, scores, metrics),
        *checks.unanswered_samples(task, outcomes),
        *joined.findings,
        *checks.similar_slices(columns),
    ]
    stated = {**scores.settings, **joined.settings, "seed": settings.seed}
    if settings.split:
        stated["split"] = list(settings.split)
    return Run(
        name=settings.name or _model_name(samples) or _file_name(settings.predictions),
        task=task.name,
        dataset=joined.dataset,
        signature=_signature(task, samples, scores, partial=settings.partial),
        settings=stated,
        counts=count_statuses(samples.statuses),
        headline=scores.headline,
        metrics=metrics,
        slices=slices(task, outcomes, columns, groups, settings.seed),
        causes=_losses(task, scores, causes),
        findings=warnings_first(findings),
        gates=[],
        outcomes=outcomes,
        details=dict(scores.details),
    )


# Metrics.


def count_statuses(statuses: Indices) -> dict[str, int]:
    """Count the samples in all, and those of each status."""
    counts = np.bincount(statuses, minlength=len(STATUS_NAMES)).tolist()
    return {"total": len(statuses)} | dict(zip(STATUS_NAMES, counts, strict=True))


def groups_of(samples: Samples) -> Indices:
    """Number the samples' images, the units of resampling. A sample without one stands alone."""
    images = Categories.of(samples.images)
    has_no_image = np.fromiter(map(is_nothing, images.names), dtype=bool)[images.codes]
    if not has_no_image.any():
        return images.codes
    return np.where(has_no_image, len(images.names) + np.arange(len(samples)), images.codes)


def estimate(task: Task, tallies: Tallies, groups: Indices, seed: int) -> dict[str, Estimate]:
    """Compute each metric, with its interval."""
    sums = Sums(tallies.names, resampled_sums(tallies, groups, seed))
    unseen = unseen_share(count_groups(groups))
    metrics = {metric.name: metric for metric in task.metrics}
    estimates = {}
    for name, values in task.compute(sums).items():
        estimates[name] = _widened(estimate_of(values), metrics[name], unseen)
    return estimates


def count_groups(groups: Indices) -> int:
    """Count the distinct groups."""
    return 1 + int(np.count_nonzero(np.diff(np.sort(groups))))


def _widened(estimate: Estimate, metric: Metric, unseen: float) -> Estimate:
    """Allow for a share of unseen images, which may have any score, where resampling cannot.

    It draws only what was seen, and is too sure where all images score alike or misses are rare.
    """
    value, low, high = estimate.value, estimate.low, estimate.high
    if value is None or low is None or high is None:
        return estimate
    lowest = value - unseen * (value - metric.lowest)
    if high - low <= _NO_WIDTH * abs(high):
        return Estimate(value, lowest, value + unseen * max(metric.highest - value, 0))
    if metric.is_rate and value >= _MISSES_ARE_RARE:
        return Estimate(value, min(low, lowest), high)
    return estimate


def estimate_of(values: Floats) -> Estimate:
    """Make an Estimate of the actual value, followed by the values of the resamples."""
    if not np.isfinite(values[0]):
        return Estimate(None)
    low, high = interval(values[1:]) or (None, None)
    return Estimate(float(values[0]), low, high)


# Slices.


def slice_columns(
    samples: Samples, fields: Sequence[str], usual: Sequence[str] = (), *, where: str = ""
) -> dict[str, Categories]:
    """Find each sample's slice in `fields`, and in `split` and the `usual` ones if they exist."""
    columns: dict[str, Any] = {
        "id": samples.ids,
        "image": samples.images,
        "query": samples.queries,
        "width": samples.sizes[:, 0],
        "height": samples.sizes[:, 1],
        **samples.tags,
    }
    found = {}
    for field in dict.fromkeys(["split", *usual, *fields]):
        column = find_column(columns, field)
        if column is not None:
            as_written = Categories.of(as_names(column))
            merged = Categories.of(map(_slice_name, as_written.names))
            found[field] = Categories(merged.codes[as_written.codes], merged.names)
        elif field in fields:
            raise no_such_column(field, columns, where)
    return found


def no_such_column(field: str, columns: Iterable[str], where: str = "") -> RefevalError:
    """Make the error for a `--by` that names no column."""
    cause = f"--by names {quote(field)}, and there is no such column"
    return RefevalError(cause, where=where, remedy=suggest(field, columns))


def slices(
    task: Task, outcomes: Outcomes, columns: Mapping[str, Categories], groups: Indices, seed: int
) -> dict[str, dict[str, Slice]]:
    """Compute the counts and the metrics of each slice of each column."""
    found: dict[str, dict[str, Slice]] = {}
    for field, column in columns.items():
        found[field] = {}
        rows_by_name = column.rows_by_name()
        for name in sorted(rows_by_name, key=_paper_order):
            rows = rows_by_name[name]
            counts = count_statuses(outcomes.samples.statuses[rows])
            metrics = estimate(task, outcomes.tallies.take(rows), groups[rows], seed)
            found[field][name] = Slice(counts, metrics)
    return found


def with_more_slices(task: Task, run: Run, fields: Sequence[str]) -> Run:
    """Slice a finished run by those of these fields that it is not sliced by yet."""
    new_fields = [field for field in fields if field not in run.slices]
    if not new_fields:
        return run
    samples = run.outcomes.samples
    columns = slice_columns(samples, new_fields, where=run.name)
    more = slices(task, run.outcomes, columns, groups_of(samples), run.settings.get("seed", 0))
    return replace(run, slices={**run.slices, **more})


def resampled(task: Task, run: Run, seed: int) -> Run:
    """Compute a finished run's intervals anew, from another seed."""
    samples = run.outcomes.samples
    groups = groups_of(samples)
    columns = slice_columns(samples, (), list(run.slices))
    return replace(
        run,
        settings={**run.settings, "seed": seed},
        metrics=estimate(task, run.outcomes.tallies, groups, seed),
        slices={**run.slices, **slices(task, run.outcomes, columns, groups, seed)},
    )


def _slice_name(name: str | None) -> str:
    if name is None:
        return _NO_VALUE
    return _SAME_VALUE.get(name) or unicodedata.normalize("NFC", name)


def _paper_order(name: str) -> list[tuple[int, str]]:
    """Give a sort key that orders numbers by size, and puts val before testA."""
    val_first = re.sub(r"(?<![a-z])val", "\x01val", name)
    parts = re.split(r"(\d+)", val_first)
    return [(len(part) if part.isdigit() else 0, part) for part in parts]


# Causes.


def _causes(scores: Scores, samples: Samples) -> Categories:
    """Add to the task's causes those that it cannot know: no answer, or a server's cut."""
    codes = scores.causes.codes
    names = list(scores.causes.names)
    if "finish_reason" in samples.tags:
        if "cut-off" not in names:
            names.append("cut-off")
        at_limit = np.array([reason == "length" for reason in samples.tags["finish_reason"]])
        is_cut_off = at_limit & (scores.statuses == Status.unparsed)
        codes = np.where(is_cut_off, names.index("cut-off"), codes)
    for status in (Status.missing, Status.failed):
        codes = np.where(scores.statuses == status, len(names), codes)
        names.append(status.name)
    return Categories(codes, names)


def _losses(task: Task, scores: Scores, causes: Categories) -> list[Loss]:
    """Compute for each cause how far the headline would rise if its samples were perfect."""
    if scores.ideal is None:
        return []
    names = sorted({*scores.tallies.names, *scores.ideal.names})
    actual = _sums_by_cause(scores.tallies, causes, names)
    perfect = _sums_by_cause(scores.ideal, causes, names)
    total = actual.sum(axis=0)
    # The first row is the run as it is. In each of the others, one cause is mended.
    sums = Sums(names, np.vstack([total, total + perfect - actual]))
    as_it_is, *mended = task.compute(sums)[scores.headline].tolist()
    counts = np.bincount(causes.codes, minlength=len(causes.names)).tolist()

    losses = []
    for cause, samples, value in zip(causes.names, counts, mended, strict=True):
        is_left_out = cause in STATUS_NAMES and not task.counts_failures
        if cause and samples and not is_left_out and np.isfinite(value - as_it_is):
            losses.append(Loss(cause, samples, value - as_it_is))
    return sorted(losses, key=lambda loss: (-round(loss.lost, 9), loss.cause))


def _sums_by_cause(tallies: Tallies, causes: Categories, names: list[str]) -> Floats:
    sums = np.zeros((len(causes.names), len(names)))
    sums[:, np.searchsorted(names, tallies.names)] = tallies.sum_by(causes.codes, len(causes.names))
    return sums


# The signature and the name.


def _signature(task: Task, samples: Samples, scores: Scores, *, partial: bool) -> str:
    """Describe what was scored and by which rules. Equal signatures mean comparable numbers."""
    truth_hashes = scores.truth_hashes
    if truth_hashes is None:
        truth_hashes = samples.truth_hashes
    parts = {**scores.rules, "n": len(samples), "truth": digest(truth_hashes)}
    if partial:
        parts["partial"] = "yes"
    parts["v"] = RULES_VERSION
    return "|".join([task.name, *(f"{key}:{value}" for key, value in parts.items())])


def signature_parts(signature: str) -> dict[str, str]:
    """Take a signature apart. Its first part is under `task`."""
    task, *others = signature.split("|")
    parts = {"task": task}
    for part in others:
        key, _, value = part.partition(":")
        parts[key] = value
    return parts


def _model_name(samples: Samples) -> str | None:
    """Find the model's name in the file, if it names exactly one."""
    for key in ("model", "model_name"):
        column = find_column(samples.tags, key) or ()
        values = [*first_values(column), *column[-1:]]  # Another model's rows may follow.
        values.append(samples.header.get(find_key(samples.header, key)))
        names = {value.strip() for value in values if isinstance(value, str)} - {""}
        if len(names) == 1:
            return names.pop()
    return None


def _file_name(paths: Sequence[Path]) -> str:
    """Name a run after its file, after what its shards' names share, or after their folder."""
    if not paths or paths[0] == STANDARD_INPUT:
        return "predictions"
    names = [_FILE_SUFFIXES.sub("", path.absolute().name) for path in paths]
    shared = os.path.commonprefix(names)  # noqa: RUF071 (these are names, not paths)
    name = shared.rstrip("_-. ") or paths[0].absolute().parent.name
    # In a C locale, Python hands over a name in UTF-8 as undecoded bytes.
    return os.fsencode(name).decode(errors="replace")
