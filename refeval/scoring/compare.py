"""Test the difference of each metric between two runs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any

import numpy as np

from refeval.core.columns import Categories, Floats, Indices
from refeval.core.messages import Finding, first_few, note
from refeval.core.run import Estimate, Gate, Run, as_json
from refeval.core.samples import Outcomes
from refeval.core.tallies import Sums, Tallies
from refeval.scoring.estimates import count_groups, groups_of
from refeval.scoring.pairing import Pairing, sorted_names
from refeval.scoring.settings import ScoreSettings
from refeval.scoring.slices import slice_columns
from refeval.scoring.summary import signature_parts
from refeval.stats.resampling import MetricDifference, differences, holm, interval, mean_differences
from refeval.tasks.protocol import Task

# The field's usual level.
SIGNIFICANT = 0.05
# These settings say where things were, or what to report. They change no sample's score.
_NO_PART_OF_READING = (
    "field",
    "ids_within",
    "join",
    "labels",
    "list",
    "metrics",
    "seed",
    "split",
    "where",
)
# These say who was asked and how, and not how the replies were read.
_SETTINGS_OF_ASKING = ("generation_config", "limit", "mode", "model")


@dataclass(frozen=True)
class Difference:
    """One metric: the other run minus the baseline. None where either is undefined."""

    difference: float | None
    low: float | None
    high: float | None
    p: float | None
    baseline: float | None
    value: float | None

    @property
    def estimate(self) -> Estimate:
        """The difference with its interval."""
        return Estimate(self.difference, self.low, self.high)


UNDEFINED = Difference(None, None, None, None, None, None)


@dataclass(frozen=True)
class Versus:
    """One run against the baseline."""

    run: str
    samples: int
    metrics: dict[str, Difference]
    fixed: list[str]
    broken: list[str]
    slices: dict[str, dict[str, dict[str, Difference]]]
    classes: list[dict[str, Any]]
    """The change in each class's IoU, the largest first."""
    images: int = 0
    """The groups of samples that the test permutes."""
    average: dict[str, Difference] = field(default_factory=dict)
    """The differences of the averages over splits. It is empty for runs without splits."""
    average_undefined: str | None = None
    """Why they have no values, if they have none."""


@dataclass(frozen=True)
class Comparison:
    """What `compare` finds: each other run against the baseline."""

    baseline: str
    task: str
    headline: str
    signature: str
    comparisons: list[Versus]
    findings: list[Finding]
    gates: list[Gate]
    complete: bool

    @property
    def passed(self) -> bool:
        """Whether every gate passed."""
        return all(gate.passed for gate in self.gates)

    def summary(self) -> dict[str, Any]:
        """Give the comparison as `--format json` prints it."""
        return {"format": 1, **as_json(self)}


def compare_pair(
    task: Task, baseline: Run, other: Run, pairing: Pairing, settings: ScoreSettings
) -> Versus:
    """Compare a run with the baseline, on the samples that they share."""
    before, after = pairing.before, pairing.after
    is_whole = len(before) == len(baseline.outcomes) == len(other.outcomes)
    # Either run may be the one that knows the images.
    groups = min((groups_of(task, each.samples) for each in (before, after)), key=count_groups)
    metrics = {}
    overall = _differences(task, before.tallies, after.tallies, groups, settings.seed)
    for name, difference in overall.items():
        if name in baseline.metrics and name in other.metrics:
            metrics[name] = difference

    # Either run may be the one that has a tag.
    samples = replace(before.samples, tags={**after.samples.tags, **before.samples.tags})
    columns = slice_columns(task, samples, settings.by, task.slice_by)
    average = {}
    undefined = None
    if "split" in columns and (baseline.average or other.average):
        undefined = _why_no_average([baseline, other], columns["split"])
        found = {}
        if not undefined:
            found = _mean_differences(task, before, after, columns["split"], groups, settings.seed)
        average = {name: found.get(name, UNDEFINED) for name in metrics}

    return Versus(
        run=other.name,
        samples=len(before),
        metrics=metrics,
        fixed=sorted_names(baseline.outcomes.samples, pairing.rows[pairing.fixed]),
        broken=sorted_names(baseline.outcomes.samples, pairing.rows[pairing.broken]),
        slices=_slice_differences(task, before, after, columns, groups, settings.seed),
        classes=_class_changes(baseline, other) if is_whole else [],
        images=count_groups(groups),
        average=average,
        average_undefined=undefined,
    )


def correct_p_values(results: Sequence[Versus]) -> None:
    """Correct each metric's p-values in place, for having tested several runs."""
    _correct([result.metrics for result in results])
    _correct([result.average for result in results])


def _correct(by_run: Sequence[dict[str, Difference]]) -> None:
    tested: dict[str, list[dict[str, Difference]]] = {}
    for metrics in by_run:
        for name, difference in metrics.items():
            if difference.p is not None:
                tested.setdefault(name, []).append(metrics)
    for name, with_metric in tested.items():
        corrected = holm([metrics[name].p or 0 for metrics in with_metric])
        for metrics, p in zip(with_metric, corrected, strict=True):
            metrics[name] = replace(metrics[name], p=p)


def named_warnings(runs: Sequence[Run]) -> list[Finding]:
    """Collect the warnings of several runs, each with its run's name in front."""
    warnings = []
    for run in runs:
        for finding in run.findings:
            if finding.level == "warning":
                warnings.append(replace(finding, message=f"{run.name}: {finding.message}"))
    return warnings


def settings_differ(runs: Sequence[Run]) -> list[Finding]:
    """Note the settings by which some of these runs were read otherwise than the rest."""
    readings = list(map(_how_it_was_read, runs))
    accounts = []
    for key in dict.fromkeys(chain.from_iterable(readings)):
        runs_of_value: dict[str, list[str]] = {}
        for run, reading in zip(runs, readings, strict=True):
            runs_of_value.setdefault(str(reading.get(key, "not set")), []).append(run.name)
        if len(runs_of_value) > 1:
            places = [f"{value} in {first_few(names)}" for value, names in runs_of_value.items()]
            accounts.append(f"{key} is {' and '.join(places)}")
    if not accounts:
        return []
    message = (
        f"These runs were read differently: {'; '.join(accounts)}. "
        "Unless the models answer differently, score them with the same settings."
    )
    return [note("settings-differ", message)]


def _how_it_was_read(run: Run) -> dict[str, Any]:
    """Give the settings that decide a run's score, but for those in its signature."""
    left_out = {*signature_parts(run.signature), *_NO_PART_OF_READING, *_SETTINGS_OF_ASKING}
    reading = {}
    for key, value in as_json(run.settings).items():
        if key not in left_out:
            reading[key] = value
    reading["the prediction's column"] = run.settings.get("field", {}).get("prediction")
    return reading


# Differences.


def _differences(
    task: Task, before: Tallies, after: Tallies, groups: Indices, seed: int
) -> dict[str, Difference]:
    """Test each metric's difference between the tallies of the same samples in two runs."""
    tests = differences(task.compute, before, after, groups, seed)
    return _with_values(tests, task.compute(before.totals()), task.compute(after.totals()))


def _mean_differences(
    task: Task, before: Outcomes, after: Outcomes, splits: Categories, groups: Indices, seed: int
) -> dict[str, Difference]:
    """Test the difference of each metric's average over the splits."""

    def averages(tallies: Tallies) -> dict[str, Floats]:
        sums = tallies.sum_by(splits.codes, len(splits.names))
        by_split = task.compute(Sums(tallies.names, sums))
        return {name: values.mean(keepdims=True) for name, values in by_split.items()}

    parts = list(splits.rows_by_name().values())
    tests = mean_differences(task.compute, before.tallies, after.tallies, groups, parts, seed)
    return _with_values(tests, averages(before.tallies), averages(after.tallies))


def _why_no_average(runs: Sequence[Run], shared_splits: Categories) -> str | None:
    """Say why the averages cannot be compared, if one is undefined or a split is not shared."""
    for run in runs:
        if run.average_undefined:
            return f"in {run.name}, {run.average_undefined}"
        splits = run.slices.get("split", {})
        if len(splits) > len(shared_splits.names):
            lacking = first_few(splits.keys() - set(shared_splits.names))
            return f"the runs share no sample of {lacking}. Score both on the same splits."
    return None


def _with_values(
    tests: Mapping[str, MetricDifference],
    baseline_values: Mapping[str, Floats],
    other_values: Mapping[str, Floats],
) -> dict[str, Difference]:
    """Put each metric's test together with its value in both runs."""
    found = {}
    for name, (resampled, p) in tests.items():
        baseline = _if_defined(baseline_values.get(name))
        value = _if_defined(other_values.get(name))
        if baseline is None or value is None:
            found[name] = Difference(None, None, None, None, baseline, value)
            continue
        low, high = interval(resampled[1:]) or (None, None)
        found[name] = Difference(float(resampled[0]), low, high, p, baseline, value)
    return found


def _if_defined(values: Floats | None) -> float | None:
    if values is None or not np.isfinite(values[0]):
        return None
    return float(values[0])


def _slice_differences(
    task: Task,
    before: Outcomes,
    after: Outcomes,
    columns: Mapping[str, Categories],
    groups: Indices,
    seed: int,
) -> dict[str, dict[str, dict[str, Difference]]]:
    found: dict[str, dict[str, dict[str, Difference]]] = {}
    for column_name, column in columns.items():
        found[column_name] = {}
        for name, rows in column.rows_by_name().items():
            tallies = before.tallies.of_slice(rows)
            other_tallies = after.tallies.of_slice(rows)
            found[column_name][name] = _differences(
                task, tallies, other_tallies, groups[rows], seed
            )

    other_parts = task.parts(after)
    for column_name, parts in task.parts(before).items():
        for name, part in parts.items():
            other = other_parts.get(column_name, {}).get(name)
            if other is None:
                continue
            rows, here, there = np.intersect1d(part.rows, other.rows, return_indices=True)
            if len(rows):
                found.setdefault(column_name, {})[name] = _differences(
                    task, part.tallies.take(here), other.tallies.take(there), groups[rows], seed
                )
    return found


def _class_changes(baseline: Run, other: Run) -> list[dict[str, Any]]:
    """List how each class's IoU has changed, the largest change first."""
    before = {row["name"]: row["IoU"] for row in baseline.classes}
    changes = []
    for row in other.classes:
        if row["IoU"] is not None and before.get(row["name"]) is not None:
            changes.append({"name": row["name"], "difference": row["IoU"] - before[row["name"]]})
    return sorted(changes, key=lambda change: -abs(change["difference"]))
