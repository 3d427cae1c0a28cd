"""Narrow a finished run to some of its samples, from their tallies and without its files."""

import zlib
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from refeval.core.columns import Flags
from refeval.core.messages import Finding, count, note, warnings_first
from refeval.core.run import Run
from refeval.core.samples import Outcomes
from refeval.scoring import checks
from refeval.scoring.average import why_no_average, with_average
from refeval.scoring.estimates import count_statuses, estimate, groups_of
from refeval.scoring.inputs import NoSuchSplitError, is_in_splits
from refeval.scoring.settings import ScoreSettings
from refeval.scoring.slices import slice_columns, slices
from refeval.scoring.summary import losses, signature_parts
from refeval.scoring.where import has_wanted_values
from refeval.stats.arrays import digest
from refeval.tasks.protocol import Task
from refeval.tasks.registry import task_of_run

# These are made anew for the part.
_OF_UNANSWERED = ("missing-predictions", "failed-samples", "many-unparsed")
# Stands in the signature of a part whose own truth cannot be hashed.
PART_OF = "-part-"


def narrowed(run: Run, settings: ScoreSettings) -> Run:
    """Keep the samples that `--split` and `--where` choose, and summarise them anew."""
    task = task_of_run(run)
    kept = _chosen(task, run, settings)
    if kept.all():
        return run
    outcomes, of_the_part = part_of(run, run.outcomes.take(np.flatnonzero(kept)))
    outcomes = replace(outcomes, tallies=outcomes.tallies.without_unused())
    samples = outcomes.samples

    seed = run.settings.get("seed", 0)
    groups = groups_of(task, samples)
    fields = [field for field in run.slices if field not in task.slices_of_parts]
    columns = slice_columns(task, samples, (), fields)
    metrics = estimate(task, outcomes.tallies, groups, seed)
    ideal = task.perfect_tallies(outcomes, run.headline) if run.causes else None
    stated = dict(run.settings)
    if settings.split:
        stated["split"] = list(settings.split)
    if settings.where:
        stated["where"] = list(dict.fromkeys([*stated.get("where", ()), *settings.where]))

    part = replace(
        run,
        signature=_signature(run, outcomes),
        settings=stated,
        counts=count_statuses(samples.statuses),
        metrics={name: metrics[name] for name in run.metrics if name in metrics},
        slices=slices(task, outcomes, columns, groups, seed),
        causes=losses(task, outcomes, ideal, run.headline),
        findings=_findings(task, run, outcomes, of_the_part),
        gates=[],
        outcomes=outcomes,
        details=task.details_of_part(run, outcomes),
    )
    return with_average(task, part, columns.get("split"), groups, why_no_average(part))


def part_of(run: Run, outcomes: Outcomes) -> tuple[Outcomes, Sequence[Finding]]:
    """Score some of a run's outcomes anew, if the task weighs each sample by the others."""
    task = task_of_run(run)
    if not task.weighs_by_corpus or len(outcomes) == len(run.outcomes):
        return outcomes, []
    scores = task.prepare(outcomes.samples).score(outcomes.samples)
    outcomes = replace(
        outcomes, tallies=scores.tallies, scores=scores.item_scores, readings=scores.readings
    )
    # Their advice has not been tried, and a saved run could not follow it.
    return outcomes, [replace(each, options={}) for each in scores.findings]


def _chosen(task: Task, run: Run, settings: ScoreSettings) -> Flags:
    samples = run.outcomes.samples
    kept = np.ones(len(samples), dtype=bool)
    if settings.split and "split" in run.slices:
        kept = is_in_splits(samples.tags["split"], settings.split, run.name)
    elif settings.split and not run.dataset:
        cause = "--split is given, and it has no splits"
        raise NoSuchSplitError(cause, where=run.name, remedy="Leave it out.")

    if settings.where and set(settings.where) != set(run.settings.get("where", ())):
        rows = np.flatnonzero(kept)
        samples = replace(samples.take(rows), fields=run.settings.get("field", {}))
        kept[rows] = has_wanted_values(task, samples, settings)
    return kept


def _signature(run: Run, outcomes: Outcomes) -> str:
    parts = signature_parts(run.signature)
    parts["n"] = str(len(outcomes))
    if outcomes.samples.truth_hashes.any():
        parts["truth"] = digest(outcomes.samples.truth_hashes)
    else:  # The first release saved no hashes. This is equal for the same part of the same truth.
        names = "\n".join(sorted(outcomes.samples.names)).encode(errors="replace")
        parts["truth"] += f"{PART_OF}{zlib.crc32(names):08x}"
    return "|".join([parts.pop("task"), *(f"{key}:{value}" for key, value in parts.items())])


def _findings(
    task: Task, run: Run, outcomes: Outcomes, of_the_part: Sequence[Finding]
) -> list[Finding]:
    """Keep the run's findings, but for those that are only about samples which are left out."""
    of_the_whole = []
    for finding in run.findings:
        is_elsewhere = (
            len(finding.about) and not np.isin(finding.about, outcomes.samples.numbers).any()
        )
        if finding.code not in _OF_UNANSWERED and not is_elsewhere:
            of_the_whole.append(finding)

    message = (
        f"These are {len(outcomes):,} of the saved run's {count(len(run.outcomes), 'sample')}."
    )
    if of_the_whole:
        codes = ", ".join(dict.fromkeys(finding.code for finding in of_the_whole))
        message += f" The figures in {codes} are those of all."
    if "confusion" in run.details:
        message += " For their confusion matrix, score the predictions with the same options."
    known = {finding.code for finding in of_the_whole}
    new = [finding for finding in of_the_part if finding.code not in known]
    new += checks.unanswered_samples(task, outcomes)
    return warnings_first([*of_the_whole, *new, note("run-narrowed", message)])
