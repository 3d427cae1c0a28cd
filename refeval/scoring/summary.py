"""From a task's tallies to a Run: its metrics and slices, points lost and the signature."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from refeval.core.columns import Categories, Flags, Floats
from refeval.core.config import STANDARD_INPUT
from refeval.core.messages import warnings_first
from refeval.core.run import Loss, Run, as_json
from refeval.core.samples import STATUS_NAMES, Outcomes, Samples, Status
from refeval.core.tallies import Sums, Tallies
from refeval.formats.table import find_column, find_key
from refeval.formats.values import as_names, first_values
from refeval.scoring import checks
from refeval.scoring.average import why_no_average, with_average
from refeval.scoring.estimates import count_statuses, estimate, groups_of
from refeval.scoring.join import Joined
from refeval.scoring.settings import ScoreSettings
from refeval.scoring.slices import slice_columns, slices
from refeval.stats.arrays import digest
from refeval.tasks.protocol import Scores, Task
from refeval.tasks.recorded import with_recorded_scores

# Raised when a correction changes what a signature's numbers mean.
RULES_VERSION = "1"

_CAUSE_OF_FINISH_REASON = {"length": "cut-off", "content_filter": "content-filter"}
_FILE_SUFFIXES = re.compile(r"(?i)(\.(jsonl?|ndjson|[ct]sv|txt|gz|png|npy|parquet|xlsx))+$")


def summarise(task: Task, joined: Joined, scores: Scores, settings: ScoreSettings) -> Run:
    """Make a Run, as yet without gates, of the task's scores for the joined samples."""
    samples = replace(joined.samples, statuses=scores.statuses)
    if scores.truth_hashes is not None:
        samples = replace(samples, truth_hashes=scores.truth_hashes)
    for field in settings.by:  # A saved run keeps no nested column, and its page needs this one.
        column = find_column(samples.tags, field) if "." in field else None
        if column is not None:
            samples = replace(samples, tags={**samples.tags, field: column})
    causes = _causes(scores, samples)
    finer = _with_finer_causes(causes, scores.finer_causes)
    outcomes = Outcomes(samples, scores.readings, scores.item_scores, scores.tallies, finer)
    details = dict(scores.details)
    if finer is not causes:  # `causes` keeps the same set with or without annotations.
        details["finer_causes"] = as_json(losses(task, outcomes, scores.ideal, scores.headline))
    columns = slice_columns(task, samples, settings.by, task.slice_by)
    groups = groups_of(task, samples)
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
    run = Run(
        name=settings.name or _model_name(samples) or _file_name(settings.predictions),
        task=task.name,
        dataset=joined.dataset,
        signature=_signature(task, samples, scores, partial=settings.partial),
        settings=stated,
        counts=count_statuses(samples.statuses),
        headline=scores.headline,
        metrics=metrics,
        slices=slices(task, outcomes, columns, groups, settings.seed),
        causes=losses(task, replace(outcomes, causes=causes), scores.ideal, scores.headline),
        findings=warnings_first(findings),
        gates=[],
        outcomes=outcomes,
        details=details,
    )
    return with_average(task, run, columns.get("split"), groups, why_no_average(run))


def resampled(task: Task, run: Run, seed: int) -> Run:
    """Compute a finished run's intervals anew, from another seed."""
    samples = run.outcomes.samples
    groups = groups_of(task, samples)
    columns = slice_columns(task, samples, (), list(run.slices))
    run = replace(
        run,
        settings={**run.settings, "seed": seed},
        metrics=estimate(task, run.outcomes.tallies, groups, seed),
        slices={**run.slices, **slices(task, run.outcomes, columns, groups, seed)},
    )
    return with_average(task, run, columns.get("split"), groups, run.average_undefined)


# Causes.


def _causes(scores: Scores, samples: Samples) -> Categories:
    """Add to the task's causes those that it cannot know: no answer, or a server's doing."""
    codes = scores.causes.codes
    names = list(scores.causes.names)
    if "finish_reason" in samples.tags:
        reasons = as_names(samples.tags["finish_reason"])
        for reason, cause in _CAUSE_OF_FINISH_REASON.items():
            if cause not in names:
                names.append(cause)
            has_reason = np.array([each == reason for each in reasons])
            is_lost = has_reason & (scores.statuses == Status.unparsed)
            codes = np.where(is_lost, names.index(cause), codes)
    for status in (Status.missing, Status.failed):
        codes = np.where(scores.statuses == status, len(names), codes)
        names.append(status.name)
    return Categories(codes, names)


def _with_finer_causes(causes: Categories, finer: Mapping[str, Flags]) -> Categories:
    for name, chosen in finer.items():
        if chosen.any():
            codes = np.where(chosen, len(causes.names), causes.codes)
            causes = Categories(codes, [*causes.names, name])
    return causes


def losses(task: Task, outcomes: Outcomes, ideal: Tallies | None, headline: str) -> list[Loss]:
    """Compute for each cause how far the headline would rise if its samples were perfect."""
    if ideal is None:
        return []
    causes = outcomes.causes
    names = sorted({*outcomes.tallies.names, *ideal.names})
    actual = _sums_by_cause(outcomes.tallies, causes, names)
    perfect = _sums_by_cause(ideal, causes, names)
    total = actual.sum(axis=0)
    # The first row is the run as it is. In each of the others, one cause is mended.
    sums = Sums(names, np.vstack([total, total + perfect - actual]))
    as_it_is, *mended = task.compute(sums)[headline].tolist()
    counts = np.bincount(causes.codes, minlength=len(causes.names)).tolist()

    found = []
    for cause, samples, value in zip(causes.names, counts, mended, strict=True):
        is_left_out = cause in STATUS_NAMES and not task.counts_failures
        if cause and samples and not is_left_out and np.isfinite(value - as_it_is):
            found.append(Loss(cause, samples, value - as_it_is))
    return sorted(found, key=lambda loss: (-round(loss.lost, 9), loss.cause))


def _sums_by_cause(tallies: Tallies, causes: Categories, names: list[str]) -> Floats:
    sums = np.zeros((len(causes.names), len(names)))
    sums[:, np.searchsorted(names, tallies.names)] = tallies.sum_by(causes.codes, len(causes.names))
    return sums


# The signature and the name.


def _signature(task: Task, samples: Samples, scores: Scores, *, partial: bool) -> str:
    """Describe what was scored and by which rules. Equal signatures mean comparable numbers."""
    parts = {**scores.rules, "n": len(samples), "truth": digest(samples.truth_hashes)}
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
