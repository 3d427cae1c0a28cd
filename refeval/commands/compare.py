"""`compare`: pair the samples of two runs, and test their difference."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from refeval.core.columns import Floats, Indices
from refeval.core.errors import RefevalError
from refeval.core.messages import Finding, count, natural_order, note
from refeval.core.options import Options, build, gather, within_limits, without
from refeval.core.run import Estimate, Gate, Run
from refeval.core.samples import Outcomes
from refeval.core.tallies import Tallies
from refeval.scoring import summary
from refeval.scoring.comparable import paired_rows
from refeval.scoring.comparison import SIGNIFICANT, Comparison, Difference, Versus
from refeval.scoring.gates import Requirement, no_warnings, parse_requirement, slice_named, validate
from refeval.scoring.opening import named_warnings, open_runs
from refeval.scoring.options import ScoreOptions, score_options
from refeval.stats.resampling import differences, holm, interval
from refeval.tasks.protocol import Batch, Task
from refeval.tasks.registry import task_of_run


@dataclass(frozen=True)
class CompareOptions:
    runs: tuple[Path, ...] = ()
    fail_on_regression: tuple[str, ...] = ()


def compare(*runs: Any, config: str | os.PathLike[str] | None = None, **options: Any) -> Comparison:
    """Compare runs with the first, as `refeval compare` does.

    Each is a Run, the folder of a saved one, or predictions as `score` takes them. The other arguments are the keys
    of a config: `compare(old, new, fail_on_regression="ACC@0.5")`.
    """
    with within_limits(gather(config, **options)) as given:
        return compare_with(given, runs)


def compare_with(given: Options, sources: Sequence[Any] = ()) -> Comparison:
    own = build(CompareOptions, given)
    for_scoring = without(given, CompareOptions)
    options = score_options(for_scoring)
    if len(sources := sources or own.runs) < 2:
        raise RefevalError(
            "there is nothing to compare", remedy="Give a baseline and at least one other run."
        )
    requirements = [parse_requirement(text) for text in options.require]
    baseline, *others = runs = open_runs(sources, for_scoring)
    task = task_of_run(baseline)
    regressions = [
        replace(parse_requirement(f"{name}>=0"), text=name, flag="--fail-on-regression")
        for name in own.fail_on_regression
    ]
    validate(
        [*requirements, *regressions],
        [replace(metric, lowest=-metric.highest) for metric in task.metrics],
    )
    results = _corrected([_versus(task, baseline, other, options) for other in others])
    findings = list(_findings(runs, results, partial=options.partial))
    gates = [
        gate
        for each in results
        for gate in _gates(each, requirements, regressions, named=len(results) > 1)
    ]
    complete = all(not run.counts["failed"] and (options.partial or run.complete) for run in runs)
    gates += [no_warnings(findings)] * options.strict
    return Comparison(
        baseline.name,
        baseline.task,
        baseline.headline,
        baseline.signature,
        results,
        findings,
        gates,
        complete,
    )


def _versus(task: Task, baseline: Run, other: Run, options: ScoreOptions) -> Versus:
    ours, theirs = paired_rows(task, baseline, other, partial=options.partial)
    old, new = _part_of(baseline, ours), _part_of(other, theirs)
    # Either run may be the one that knows the images, or has a tag.
    groups = min(
        (summary.groups_of(each.samples) for each in (old, new)),
        key=lambda codes: len(np.unique(codes)),
    )
    samples = replace(old.samples, tags={**new.samples.tags, **old.samples.tags})
    slices = {
        field: {
            name: _differences(
                task, old.tallies.take(rows), new.tallies.take(rows), groups[rows], options.seed
            )
            for name, rows in column.rows_by_name().items()
        }
        for field, column in summary.slice_columns(samples, options.by, task.slice_by).items()
    }
    change = old.missed.astype(float) - new.missed if task.has_hits else new.scores - old.scores
    fixed, broken = (
        sorted(
            (samples.ids[row] for row in np.flatnonzero(sign * change > 1e-9).tolist()),
            key=natural_order,
        )
        for sign in (1, -1)
    )
    overall = _differences(task, old.tallies, new.tallies, groups, options.seed)
    metrics = {
        name: each
        for name, each in overall.items()
        if name in baseline.metrics and name in other.metrics
    }
    is_whole = len(old) == len(baseline.outcomes) == len(other.outcomes)
    classes = _class_changes(baseline, other) if is_whole else []
    return Versus(other.name, len(old), metrics, fixed, broken, slices, classes)


def _part_of(run: Run, rows: Indices) -> Outcomes:
    part, task = run.outcomes.take(rows), task_of_run(run)
    if not task.weighs_by_corpus or len(part) == len(run.outcomes):
        return part
    task = task.prepare(part.samples)
    scores = task.conclude(
        part.samples, [task.measure(Batch.of(part.samples, slice(None), task.batch_tags))]
    )
    return replace(part, tallies=scores.tallies, scores=scores.item_scores)


def _differences(
    task: Task, before: Tallies, after: Tallies, groups: Indices, seed: int
) -> dict[str, Difference]:
    old, new = task.compute(before.totals()), task.compute(after.totals())
    found = {}
    for name, (values, p) in differences(task.compute, before, after, groups, seed).items():
        baseline, value = _defined(old.get(name)), _defined(new.get(name))
        if baseline is None or value is None:
            found[name] = Difference(None, None, None, None, baseline, value)
        else:
            low, high = interval(values[1:]) or (None, None)
            found[name] = Difference(float(values[0]), low, high, p, baseline, value)
    return found


def _defined(values: Floats | None) -> float | None:
    return float(values[0]) if values is not None and np.isfinite(values[0]) else None


def _class_changes(baseline: Run, other: Run) -> list[dict[str, Any]]:
    before = {row["name"]: row["IoU"] for row in baseline.classes}
    changes = [
        {"name": row["name"], "difference": row["IoU"] - before[row["name"]]}
        for row in other.classes
        if None not in (row["IoU"], before.get(row["name"]))
    ]
    return sorted(changes, key=lambda row: -abs(row["difference"]))


def _corrected(results: list[Versus]) -> list[Versus]:
    """Each metric's p-values, over the runs."""
    for name in {name for each in results for name in each.metrics}:
        tested = [
            each for each in results if name in each.metrics and each.metrics[name].p is not None
        ]
        for each, p in zip(
            tested, holm([each.metrics[name].p or 0 for each in tested]), strict=True
        ):
            each.metrics[name] = replace(each.metrics[name], p=p)
    return results


def _findings(runs: list[Run], results: list[Versus], *, partial: bool) -> Iterator[Finding]:
    yield from (
        each
        for each in named_warnings(runs)
        if not (partial and each.code == "missing-predictions")
    )
    for run, result in zip(runs[1:], results, strict=True):
        if result.samples < max(len(run.outcomes), len(runs[0].outcomes)):
            message = f"{run.name} is compared on the {count(result.samples, 'sample')} that both answered."
            yield note("samples-in-common", message)


def _gates(
    result: Versus, requirements: list[Requirement], regressions: list[Requirement], *, named: bool
) -> Iterator[Gate]:
    def difference(requirement: Requirement) -> Difference | None:
        metrics = (
            slice_named(result.slices, requirement) if requirement.slice_name else result.metrics
        )
        return metrics.get(requirement.metric)

    prefix = f"{result.run}: " * named
    for requirement in requirements:
        gate = requirement.check(
            found.estimate if (found := difference(requirement)) else Estimate(None)
        )
        yield replace(gate, require=prefix + gate.require)
    for requirement in regressions:
        value, p = (
            (found.difference, found.p) if (found := difference(requirement)) else (None, None)
        )
        passed = value is not None and p is not None and (value >= 0 or p >= SIGNIFICANT)
        yield Gate(f"{prefix}no regression in {requirement.text}", value, passed)
