"""`compare`: pair the samples of two runs, and test their difference."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from refeval.core.column import Indices, as_list, take
from refeval.core.errors import RefevalError
from refeval.core.finding import Finding, note
from refeval.core.options import Options, build, gather, keys_of
from refeval.core.phrases import count, first_few, natural_order
from refeval.core.run import Estimate, Gate, Run
from refeval.core.sample import Status
from refeval.core.tally import Tallies
from refeval.core.task import Task
from refeval.formats.values import as_names
from refeval.metrics.bootstrap import interval
from refeval.metrics.paired import differences, holm
from refeval.scoring import summary
from refeval.scoring.comparison import SIGNIFICANT, Comparison, Difference, Versus
from refeval.scoring.gates import Requirement, no_warnings, parse_requirement, slice_named, validate
from refeval.scoring.ids import SCOPES
from refeval.scoring.opening import open_runs
from refeval.scoring.options import ScoreOptions, score_options
from refeval.tasks.table import task_of_run


@dataclass(frozen=True)
class CompareOptions:
    runs: tuple[Path, ...] = ()
    fail_on_regression: tuple[str, ...] = ()


def compare(*runs: Any, config: str | os.PathLike[str] | None = None, **options: Any) -> Comparison:
    """Compare runs with the first, as `refeval compare` does.

    Each is a Run, the folder of a saved one, or predictions as `score` takes them. The other arguments are the keys
    of a config: `compare(old, new, fail_on_regression="ACC@0.5")`.
    """
    return compare_with(gather(config, **options), runs)


def compare_with(given: Options, sources: Sequence[Any] = ()) -> Comparison:
    own = build(CompareOptions, given)
    for_scoring = {key: value for key, value in given.items() if key not in keys_of(CompareOptions)}
    options = score_options(for_scoring)
    if len(sources := sources or own.runs) < 2:
        raise RefevalError("there is nothing to compare", remedy="Give a baseline and at least one other run.")
    requirements = [parse_requirement(text) for text in options.require]
    baseline, *others = runs = open_runs(sources, for_scoring)
    task = task_of_run(baseline.task, baseline.settings)
    regressions = [parse_requirement(f"{name}>=0") for name in own.fail_on_regression]
    validate([*requirements, *regressions], [replace(metric, lowest=-metric.highest) for metric in task.metrics])
    results = _corrected([_versus(task, baseline, other, options) for other in others])
    findings = list(_findings(runs, results))
    gates = [gate for each in results for gate in _gates(each, requirements, regressions, named=len(results) > 1)]
    complete = all(not run.counts["failed"] and (options.partial or run.complete) for run in runs)
    gates += [no_warnings(findings)] * options.strict
    return Comparison(
        baseline.name, baseline.task, baseline.headline, baseline.signature, results, findings, gates, complete
    )


def _rules(run: Run) -> dict[str, str]:
    task, *parts = run.signature.split("|")
    return {"task": task} | dict(part.partition(":")[::2] for part in parts)


def _rows_by_key(run: Run, scopes: Sequence[str], *, answered_only: bool) -> dict[tuple[Any, ...], int]:
    samples = run.outcomes.samples
    keys = zip(samples.ids, *(as_names(list(samples.tags[scope])) for scope in scopes), strict=True)
    kept = (samples.statuses != Status.missing).tolist()
    return {key: row for row, key in enumerate(keys) if kept[row] or not answered_only}


def _paired_rows(baseline: Run, other: Run, *, partial: bool) -> tuple[Indices, Indices]:
    where, ours, theirs = f"{baseline.name} and {other.name}", _rules(baseline), _rules(other)
    for name in sorted({*ours, *theirs} - {"n", "truth", "partial"}, key=lambda name: (name != "task", name)):
        if ours.get(name) != theirs.get(name):
            cause = f"they were scored by different rules: {name} is {ours.get(name)} and {theirs.get(name)}"
            raise RefevalError(cause, where=where, remedy="Score both with the same settings.")
    # Split and seed take part only where ids need them: two runs may well differ in their seed.
    runs = (baseline, other)
    repeats = any(len(set(run.outcomes.samples.ids)) < len(run.outcomes) for run in runs)
    scopes = [scope for scope in SCOPES if repeats and all(scope in run.outcomes.samples.tags for run in runs)]
    if any(len(_rows_by_key(run, scopes, answered_only=False)) < len(run.outcomes) for run in runs):
        raise RefevalError(
            "only one of them has splits or seeds, and its ids repeat", where=where, remedy="Give both that column."
        )
    first, second = (_rows_by_key(run, scopes, answered_only=partial) for run in runs)
    shared, alone = [key for key in first if key in second], first.keys() ^ second.keys()
    if not shared or (alone and not partial):
        examples = first_few(key[0] for key in alone)
        cause = f"they are over different samples: {len(shared):,} are in both, and {len(alone):,} in one ({examples})"
        raise RefevalError(
            cause, where=where, remedy="Use --partial for those in common." if shared else "Give both the same ids."
        )
    rows = np.array([first[key] for key in shared]), np.array([second[key] for key in shared])
    whole = len(shared) == len(baseline.outcomes) == len(other.outcomes)
    if ours["truth"] != theirs["truth"] if whole else _truths_differ(baseline, other, *rows):
        raise RefevalError(
            "their samples have the same ids but another truth",
            where=where,
            remedy="Score both against the same annotations.",
        )
    return rows


def _truths_differ(baseline: Run, other: Run, ours: Indices, theirs: Indices) -> bool:
    """Labels are known here only by their paths, which may differ for the same pixels."""
    first, second = (
        as_list(take(run.outcomes.samples.truths, rows)) for run, rows in ((baseline, ours), (other, theirs))
    )
    if baseline.task == "box":
        return not np.allclose(first, second, atol=0.02)
    return baseline.task in ("caption", "judge") and list(map(sorted, first)) != list(map(sorted, second))


def _differences(task: Task, before: Tallies, after: Tallies, groups: Indices, seed: int) -> dict[str, Difference]:
    old, new = task.compute(before.totals()), task.compute(after.totals())
    found = {}
    for name, (values, p) in differences(task.compute, before, after, groups, seed).items():
        ends = [float(each[name][0]) if name in each and np.isfinite(each[name][0]) else None for each in (old, new)]
        low, high = interval(values[1:]) or (None, None)
        found[name] = (
            Difference(float(values[0]), low, high, p, *ends)
            if None not in ends
            else Difference(None, None, None, None, *ends)
        )
    return found


def _versus(task: Task, baseline: Run, other: Run, options: ScoreOptions) -> Versus:
    ours, theirs = _paired_rows(baseline, other, partial=options.partial)
    before, after = baseline.outcomes.tallies.take(ours), other.outcomes.tallies.take(theirs)
    samples = baseline.outcomes.samples.take(ours)
    # Either run may be the one that knows the images.
    groups = min(
        summary.groups_of(samples),
        summary.groups_of(other.outcomes.samples)[theirs],
        key=lambda codes: len(set(codes.tolist())),
    )
    slices = {
        field: {
            name: _differences(task, before.take(rows), after.take(rows), groups[rows], options.seed)
            for name, rows in column.rows_by_name().items()
        }
        for field, column in summary.slice_columns(samples, options.by, task.slice_by).items()
    }
    change = other.outcomes.scores[theirs] - baseline.outcomes.scores[ours]
    if baseline.task != "caption":  # Captions have no hits and misses, only better and worse.
        missed = [
            np.array([name is not None for name in run.outcomes.causes.names])[run.outcomes.causes.codes]
            for run in (baseline, other)
        ]
        change = missed[0][ours].astype(float) - missed[1][theirs]
    fixed, broken = (
        sorted((samples.ids[row] for row in np.flatnonzero(sign * change > 1e-9).tolist()), key=natural_order)
        for sign in (1, -1)
    )
    old = {
        row["name"]: row["IoU"]
        for row in baseline.classes
        if len(ours) == len(baseline.outcomes) == len(other.outcomes)
    }
    classes = [
        {"name": row["name"], "difference": row["IoU"] - old[row["name"]]}
        for row in other.classes
        if None not in (row["IoU"], old.get(row["name"]))
    ]
    metrics = {
        name: each
        for name, each in _differences(task, before, after, groups, options.seed).items()
        if name in baseline.metrics and name in other.metrics
    }
    return Versus(
        other.name, len(ours), metrics, fixed, broken, slices, sorted(classes, key=lambda row: -abs(row["difference"]))
    )


def _corrected(results: list[Versus]) -> list[Versus]:
    """Each metric's p-values, over the runs."""
    for name in {name for each in results for name in each.metrics}:
        tested = [each for each in results if name in each.metrics and each.metrics[name].p is not None]
        for each, p in zip(tested, holm([each.metrics[name].p or 0 for each in tested]), strict=True):
            each.metrics[name] = replace(each.metrics[name], p=p)
    return results


def _findings(runs: list[Run], results: list[Versus]) -> Iterator[Finding]:
    for run in runs:
        yield from (
            replace(each, message=f"{run.name}: {each.message}") for each in run.findings if each.level == "warning"
        )
    for run, result in zip(runs[1:], results, strict=True):
        if result.samples < max(len(run.outcomes), len(runs[0].outcomes)):
            yield note(
                "samples-in-common",
                f"{run.name} is compared on the {count(result.samples, 'sample')} that both answered.",
            )


def _gates(
    result: Versus, requirements: list[Requirement], regressions: list[Requirement], *, named: bool
) -> Iterator[Gate]:
    def difference(requirement: Requirement) -> Difference | None:
        return (slice_named(result.slices, requirement) if requirement.slice_name else result.metrics).get(
            requirement.metric
        )

    prefix = f"{result.run}: " * named
    for requirement in requirements:
        gate = requirement.check(found.estimate if (found := difference(requirement)) else Estimate(None))
        yield replace(gate, require=prefix + gate.require)
    for requirement in regressions:
        value, p = (found.difference, found.p) if (found := difference(requirement)) else (None, None)
        passed = value is not None and p is not None and (value >= 0 or p >= SIGNIFICANT)
        yield Gate(f"{prefix}no regression in {requirement.text.removesuffix('>=0')}", value, passed)
