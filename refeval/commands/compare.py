"""`refeval compare`: open the runs, test each against the baseline, and gate the differences."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from refeval.commands.options import Config, Display, gather, within_limits
from refeval.commands.report import Report, SampleSettings, unshown_samples
from refeval.commands.runs import open_runs
from refeval.commands.score import score_settings
from refeval.core.config import Options, Texts, UserPaths, resolve, unused_settings, without
from refeval.core.errors import RefevalError
from refeval.core.messages import Finding, count, note, warning, warnings_first
from refeval.core.run import Estimate, Gate, Run
from refeval.reports.comparison import Compared, ShownComparison, comparison_view
from refeval.reports.layout import distinct_names
from refeval.scoring.compare import (
    SIGNIFICANT,
    UNDEFINED,
    Comparison,
    Difference,
    Versus,
    compare_pair,
    correct_p_values,
    named_warnings,
    settings_differ,
)
from refeval.scoring.estimates import count_groups, groups_of
from refeval.scoring.gates import (
    Requirement,
    average_for,
    check_run,
    for_each_split,
    is_on_average,
    no_warnings,
    parse_requirement,
    slice_named,
    validate,
)
from refeval.scoring.pairing import pair_runs
from refeval.scoring.slices import slice_columns
from refeval.stats.resampling import least_p_value
from refeval.tasks.registry import task_of_run


class CompareSettings(SampleSettings):
    """What to compare. `compare` also takes the settings of `score`."""

    runs: UserPaths = ()
    fail_on_regression: Texts = ()


def compare(*runs: Any, config: Config = None, **options: Any) -> Comparison:
    """Compare runs with the first, as `refeval compare` does.

    Each is a Run, the folder of a saved one, or predictions as `score` takes them. The other
    arguments are the keys of a config: `compare(old, new, fail_on_regression="ACC@0.5")`.
    """
    with within_limits(gather(config, **options)) as gathered:
        return ShownComparison.of(compare_with(gathered, runs))


def view_of_comparison(options: Options) -> Report:
    """Compare the runs that the options name, and choose what to show of that."""
    own = resolve(CompareSettings, options)
    display = resolve(Display, options)
    compared = compare_with(options)
    if own.export and len(compared.runs) > 2:
        raise RefevalError("--export is for two runs", remedy="Compare one run at a time.")

    notes = unshown_samples(options, own, display)
    if own.id:
        notes += unused_settings(options, ["only"], "id names the sample to show")
    elif not own.export and display.format not in ("html", "csv", "junit"):
        notes += unused_settings(options, ["only"], "it chooses samples for --export or a page")
    comparison = replace(compared.comparison, findings=[*compared.comparison.findings, *notes])
    compared = compared._replace(comparison=comparison)
    view = comparison_view(compared, own.id, own.only, own.export, display.page_mb)
    return Report(view, comparison.passed)


def compare_with(options: Options, sources: Sequence[Any] = ()) -> Compared:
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

    runs, paths, notes = open_runs(sources, score_options)
    names = distinct_names(runs, paths)
    runs = [replace(run, name=name) for run, name in zip(runs, names, strict=True)]
    notes += unused_settings(options, ["name"], "each of several runs keeps its own")
    baseline, *others = runs
    task = task_of_run(baseline)
    # A gate bounds a difference, which may be negative.
    ranges = [metric._replace(lowest=-metric.highest) for metric in task.metrics]
    validate([*requirements, *regressions], ranges)
    requirements = for_each_split(requirements, baseline)
    regressions = for_each_split(regressions, baseline)

    pairings = [pair_runs(task, baseline, other, partial=settings.partial) for other in others]
    results = []
    for other, pairing in zip(others, pairings, strict=True):
        results.append(compare_pair(task, baseline, other, pairing, settings))
    correct_p_values(results)
    findings = [*_findings(runs, results, partial=settings.partial), *notes]
    for result in results:
        findings += _too_few_images(baseline, result, regressions, len(results))

    gates = []
    for other, result in zip(others, results, strict=True):
        for gate in _gates(other, result, requirements, regressions):
            if len(results) > 1:
                gate = replace(gate, require=f"{result.run}: {gate.require}")
            gates.append(gate)
    if settings.strict:
        gates.append(no_warnings(findings))

    comparison = Comparison(
        baseline=baseline.name,
        task=baseline.task,
        headline=baseline.headline,
        signature=baseline.signature,
        comparisons=results,
        findings=warnings_first(findings),
        gates=gates,
        complete=all(_is_complete(run, partial=settings.partial) for run in runs),
    )
    return Compared(comparison, runs, pairings)


def _no_regression(metric: str) -> Requirement:
    requirement = parse_requirement(f"{metric}>=0")
    requirement = requirement._replace(text=metric, flag="--fail-on-regression")
    if not requirement.is_on_a_metric:
        raise requirement.error("only a metric can be tested", "Bound a count with --require.")
    return requirement


def _is_complete(run: Run, *, partial: bool) -> bool:
    if partial:
        return not run.counts["failed"]
    return run.complete


def _findings(runs: list[Run], results: list[Versus], *, partial: bool) -> list[Finding]:
    findings = named_warnings(runs)
    if partial:
        findings = [finding for finding in findings if finding.code != "missing-predictions"]
    findings += settings_differ(runs)
    baseline, *others = runs
    for run, result in zip(others, results, strict=True):
        if result.samples < max(len(run.outcomes), len(baseline.outcomes)):
            shared = count(result.samples, "sample")
            message = f"{run.name} is compared on the {shared} that both answered."
            findings.append(note("samples-in-common", message))
    return findings


def _too_few_images(
    baseline: Run, result: Versus, regressions: list[Requirement], comparisons: int
) -> list[Finding]:
    """Warn of each gate against regression that no loss, however large, could fail."""
    noun = task_of_run(baseline).group_noun
    findings = []
    for requirement in regressions:
        if requirement.split_is_absent:
            continue
        images = min(result.images, _count_images(baseline, requirement))
        least_p = comparisons * least_p_value(images)
        if least_p >= SIGNIFICANT:
            message = (
                f"--fail-on-regression {requirement.text} cannot fail for {result.run}: on "
                f"{count(images, noun)}, p is at least {min(least_p, 1):.3f}. Compare more "
                f"{noun}s, or bound the loss with --require '{requirement.text}>=-0.01'."
            )
            findings.append(warning("too-few-images", message))
    return findings


def _count_images(run: Run, requirement: Requirement) -> int:
    """Count the images of the slice that a requirement names, or of the whole run."""
    samples = run.outcomes.samples
    task = task_of_run(run)
    groups = groups_of(task, samples)
    if not requirement.slice_name or is_on_average(requirement, run.slices):
        return count_groups(groups)
    columns = slice_columns(task, samples, (), list(run.slices))
    rows = {field: column.rows_by_name() for field, column in columns.items()}
    for field, parts in task.parts(run.outcomes).items():
        rows[field] = {name: part.rows for name, part in parts.items()}
    return count_groups(groups[slice_named(rows, requirement)])


def _gates(
    run: Run, result: Versus, requirements: list[Requirement], regressions: list[Requirement]
) -> list[Gate]:
    """Check a run's gates. A metric's bounds its difference; a count's, the run's own count."""
    gates = []
    for requirement in requirements:
        if requirement.is_on_a_metric:
            gates.append(requirement.check(_difference(result, requirement).estimate))
        elif requirement.metric == "n" and not requirement.slice_name:
            gates.append(requirement.check(Estimate(result.samples)))
        else:
            gates.append(check_run(requirement, run))
    for requirement in regressions:
        change = _difference(result, requirement)
        passed = False
        if change.difference is not None and change.p is not None:
            passed = change.difference >= 0 or change.p >= SIGNIFICANT
        gates.append(Gate(f"no regression in {requirement.text}", change.difference, passed))
    return gates


def _difference(result: Versus, requirement: Requirement) -> Difference:
    if requirement.split_is_absent:
        return UNDEFINED
    metrics: Mapping[str, Difference] = result.metrics
    if is_on_average(requirement, result.slices):
        metrics = average_for(requirement, result.average)
    elif requirement.slice_name:
        metrics = slice_named(result.slices, requirement)
    return metrics.get(requirement.metric, UNDEFINED)
