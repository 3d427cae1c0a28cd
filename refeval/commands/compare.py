"""`refeval compare`: open the runs, test each against the baseline, and gate the differences."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from refeval.commands.options import Config, gather, within_limits
from refeval.commands.runs import open_runs
from refeval.commands.score import score_settings
from refeval.core.config import (
    Options,
    Settings,
    Texts,
    UserPaths,
    resolve,
    unused_settings,
    without,
)
from refeval.core.errors import RefevalError
from refeval.core.messages import Finding, count, note
from refeval.core.run import Gate, Run
from refeval.scoring.compare import (
    SIGNIFICANT,
    Comparison,
    Difference,
    Versus,
    compare_pair,
    correct_p_values,
    named_warnings,
)
from refeval.scoring.gates import Requirement, no_warnings, parse_requirement, slice_named, validate
from refeval.tasks.registry import task_of_run

_UNDEFINED = Difference(None, None, None, None, None, None)


class CompareSettings(Settings):
    """What to compare. `compare` also takes the settings of `score`."""

    runs: UserPaths = ()
    fail_on_regression: Texts = ()


def compare(*runs: Any, config: Config = None, **options: Any) -> Comparison:
    """Compare runs with the first, as `refeval compare` does.

    Each is a Run, the folder of a saved one, or predictions as `score` takes them. The other
    arguments are the keys of a config: `compare(old, new, fail_on_regression="ACC@0.5")`.
    """
    with within_limits(gather(config, **options)) as gathered:
        return compare_with(gathered, runs)


def compare_with(options: Options, sources: Sequence[Any] = ()) -> Comparison:
    """Compare these sources or, without any, the runs that the options name."""
    own = resolve(CompareSettings, options)
    score_options = without(options, CompareSettings.known_keys())
    settings = score_settings(score_options)
    sources = sources or own.runs
    if len(sources) < 2:
        remedy = "Give a baseline and at least one other run."
        raise RefevalError("there is nothing to compare", remedy=remedy)
    requirements = [parse_requirement(text) for text in settings.require]
    regressions = list(map(_no_regression, own.fail_on_regression))

    runs, notes = open_runs(sources, score_options)
    notes += unused_settings(options, ["name"], "each of several runs keeps its own")
    baseline, *others = runs
    task = task_of_run(baseline)
    # A gate bounds a difference, which may be negative.
    ranges = [metric._replace(lowest=-metric.highest) for metric in task.metrics]
    validate([*requirements, *regressions], ranges)

    results = [compare_pair(task, baseline, other, settings) for other in others]
    correct_p_values(results)
    findings = [*_findings(runs, results, partial=settings.partial), *notes]

    gates = []
    for result in results:
        for gate in _gates(result, requirements, regressions):
            if len(results) > 1:
                gate = replace(gate, require=f"{result.run}: {gate.require}")
            gates.append(gate)
    if settings.strict:
        gates.append(no_warnings(findings))

    return Comparison(
        baseline=baseline.name,
        task=baseline.task,
        headline=baseline.headline,
        signature=baseline.signature,
        comparisons=results,
        findings=findings,
        gates=gates,
        complete=all(_is_complete(run, partial=settings.partial) for run in runs),
    )


def _no_regression(metric: str) -> Requirement:
    return parse_requirement(f"{metric}>=0")._replace(text=metric, flag="--fail-on-regression")


def _is_complete(run: Run, *, partial: bool) -> bool:
    if partial:
        return not run.counts["failed"]
    return run.complete


def _findings(runs: list[Run], results: list[Versus], *, partial: bool) -> list[Finding]:
    findings = named_warnings(runs)
    if partial:
        findings = [finding for finding in findings if finding.code != "missing-predictions"]
    baseline, *others = runs
    for run, result in zip(others, results, strict=True):
        if result.samples < max(len(run.outcomes), len(baseline.outcomes)):
            shared = count(result.samples, "sample")
            message = f"{run.name} is compared on the {shared} that both answered."
            findings.append(note("samples-in-common", message))
    return findings


def _gates(
    result: Versus, requirements: list[Requirement], regressions: list[Requirement]
) -> list[Gate]:
    gates = []
    for requirement in requirements:
        gates.append(requirement.check(_difference(result, requirement).estimate))
    for requirement in regressions:
        change = _difference(result, requirement)
        passed = False
        if change.difference is not None and change.p is not None:
            passed = change.difference >= 0 or change.p >= SIGNIFICANT
        gates.append(Gate(f"no regression in {requirement.text}", change.difference, passed))
    return gates


def _difference(result: Versus, requirement: Requirement) -> Difference:
    metrics = result.metrics
    if requirement.slice_name:
        metrics = slice_named(result.slices, requirement)
    return metrics.get(requirement.metric, _UNDEFINED)
