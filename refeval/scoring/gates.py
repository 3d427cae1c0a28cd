"""`--require` and `--strict`: conditions that a result must meet."""

import operator
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from decimal import Decimal
from typing import Annotated, Any, NamedTuple, TypeVar

from pydantic import BeforeValidator

from refeval.core.config import as_list, as_text
from refeval.core.errors import RefevalError
from refeval.core.messages import Finding, quote, suggest
from refeval.core.run import Estimate, Gate, Run, Slice
from refeval.core.samples import STATUS_NAMES
from refeval.scoring.average import lacking_splits
from refeval.tasks.protocol import Metric

Part = TypeVar("Part")

NO_WARNINGS = "no warnings"
EVERY_SPLIT = "*"
_NAMES_OF_AVERAGE = ("average", "avg")
# What a gate may count, with its key in a run's counts.
_COUNTS = {"n": "total"} | {name: name for name in STATUS_NAMES}
_COMPARISONS = {
    ">=": operator.ge,
    "<=": operator.le,
    ">": operator.gt,
    "<": operator.lt,
    "==": operator.eq,
}
_BOUND = re.compile(r"([-+]?(?:\d{1,20}(?:\.\d{0,20})?|\.\d{1,20})(?:[eE][-+]?\d{1,2})?) ?(%?)")
_SIGNATURE = re.compile(r"\s*signature\s*==?(.*)", re.DOTALL)
_COPY_THE_SIGNATURE = "Copy a run's signature, or some of its parts: --require 'signature=box|v:1'."
# A value is rounded to so many decimals, so that 17 of 20 meets 0.85 however the sums fell.
_DECIMALS = 12


class Requirement(NamedTuple):
    """One condition, such as `testA:IoU.low>0.7`, taken apart."""

    text: str
    slice_name: str | None
    metric: str
    """A metric, a count such as `n`, or `signature`."""
    end: str = "value"
    """`value`, `low` or `high`."""
    comparison: str = "=="
    bound: float = 0.0
    is_percentage: bool = False
    signature: Sequence[str] = ()
    """The parts that the signature must have."""
    flag: str = "--require"
    split_is_absent: bool = False
    """Whether `*:` made it for a split that the run should have, and lacks."""

    @property
    def is_on_a_metric(self) -> bool:
        """Whether it bounds a metric, and not a count or the signature."""
        return not self.signature and self.metric not in _COUNTS

    def holds_for(self, value: float) -> bool:
        """Tell whether a value meets the condition."""
        return bool(_COMPARISONS[self.comparison](round(value, _DECIMALS), self.bound))

    def check(self, estimate: Estimate | None) -> Gate:
        """Hold a metric's estimate to the condition. An undefined value fails."""
        value = getattr(estimate, self.end, None)
        return Gate(self.text, value, value is not None and self.holds_for(value))

    def check_slice(self, part: Slice | None) -> Gate:
        """Hold the counts and metrics of a run or of its slice to the condition. None fails."""
        if part is None:
            return self.check(None)
        if self.is_on_a_metric:
            return self.check(part.metrics.get(self.metric))
        samples: float = part.counts.get(_COUNTS[self.metric], 0)
        if self.is_percentage:
            samples /= part.counts["total"]
        return self.check(Estimate(samples))

    def error(self, cause: str, remedy: str) -> RefevalError:
        """Make an error whose place is this condition."""
        return RefevalError(cause, where=f"{self.flag} {quote(self.text)}", remedy=remedy)


def _split_conditions(value: Any) -> list[str]:
    """Split conditions at commas, but for a signature, which may hold some."""
    conditions = []
    for text in map(as_text, as_list(value)):
        parts = [text] if _SIGNATURE.fullmatch(text) else text.split(",")
        conditions += [part.strip() for part in parts if part.strip()]
    return conditions


Conditions = Annotated[tuple[str, ...], BeforeValidator(_split_conditions)]
"""The type of the setting `require`."""


def parse_requirement(text: str) -> Requirement:
    """Read `[SLICE:]METRIC[.END] COMPARISON BOUND[%]`, or `signature=PARTS`."""
    signature = _SIGNATURE.fullmatch(text)
    if signature:
        parts = [part.strip() for part in signature[1].split("|")]
        requirement = Requirement(text, None, "signature", signature=parts)
        if not all(parts):
            raise requirement.error("a part of the signature is empty", _COPY_THE_SIGNATURE)
        return requirement

    parts = re.split(r"(>=|<=|>|<|==)", text)
    written_bound = _BOUND.fullmatch(parts[-1].strip())
    if len(parts) != 3 or not written_bound:
        remedy = "Write it in quotes, or the shell takes the `>`: --require 'METRIC>=0.85'."
        if len(parts) == 1 and "=" in text.rpartition(":")[2]:
            remedy = f"The comparisons are {', '.join(_COMPARISONS)}."
        cause = "this is not a metric, a comparison and a number"
        raise RefevalError(cause, where=f"--require {quote(text)}", remedy=remedy)
    subject, comparison, _ = parts

    slice_name, _, name = subject.rpartition(":")
    metric, _, end = name.strip().rpartition(".")
    if end not in ("value", "low", "high"):  # The dot is the metric's own, as in ACC@0.5.
        metric = name.strip()
        end = "value"
    bound = Decimal(written_bound[1])
    is_percentage = written_bound[2] == "%"
    if is_percentage:
        bound /= 100
    return Requirement(
        text, slice_name.strip() or None, metric, end, comparison, float(bound), is_percentage
    )


def validate(requirements: Sequence[Requirement], metrics: Sequence[Metric]) -> None:
    """Refuse a gate on an unknown name, and one whose bound its subject cannot have."""
    known = {metric.name: metric for metric in metrics}
    for requirement in requirements:
        name = requirement.metric
        if name in known:
            _validate_on_metric(requirement, known[name])
        elif name in _COUNTS:
            _validate_on_count(requirement)
        elif name == "signature" and not requirement.signature:
            raise requirement.error("the signature is no number", _COPY_THE_SIGNATURE)
        elif not requirement.signature:
            remedy = suggest(name, [*known, *_COUNTS])
            raise requirement.error(f"unknown metric {quote(name)}", remedy)


def _validate_on_metric(requirement: Requirement, metric: Metric) -> None:
    if requirement.comparison == "==":
        raise requirement.error("== is for counts", "Bound a metric with >= or <=.")
    bound = requirement.bound
    can_pass = requirement.holds_for(metric.lowest) or requirement.holds_for(metric.highest)
    if can_pass and metric.lowest <= bound <= metric.highest:
        return
    remedy = "Choose a bound in that range."
    if metric.scale == 100 and 1 < bound <= 100 * metric.highest:
        remedy = f"Write {bound / 100:g} or {bound:g}%."
    cause = f"{metric.name} lies between {metric.lowest:g} and {metric.highest:g}"
    raise requirement.error(cause, remedy)


def _validate_on_count(requirement: Requirement) -> None:
    name = requirement.metric
    bound = requirement.bound
    if requirement.end != "value":
        raise requirement.error("a count has no interval", f"Leave out .{requirement.end}.")
    if requirement.is_percentage:
        if name == "n" or not 0 <= bound <= 1:
            cause = "a percentage is a share of n, from 0% to 100%"
            raise requirement.error(cause, "Write n>=2000, or unparsed<=1%.")
    elif bound < 0 or not bound.is_integer():
        cause = f"{name} is a number of samples"
        raise requirement.error(cause, "Write a whole number, or a share such as 1%.")


def with_gates(run: Run, requirements: Sequence[Requirement], *, strict: bool) -> Run:
    """Hold a run to the requirements and, if `strict`, to having no warnings."""
    gates = []
    for requirement in for_each_split(requirements, run):
        gates.append(check_run(requirement, run))
    if strict:
        gates.append(no_warnings(run.findings))
    return replace(run, gates=gates)


def check_run(requirement: Requirement, run: Run) -> Gate:
    """Hold a run to one requirement. On the signature, the value is how many parts it lacks."""
    if requirement.signature:
        lacking = set(requirement.signature) - set(run.signature.split("|"))
        return Gate(requirement.text, len(lacking), not lacking)
    if not requirement.slice_name:
        return requirement.check_slice(Slice(dict(run.counts), dict(run.metrics)))
    if requirement.split_is_absent:
        return requirement.check_slice(None)
    if is_on_average(requirement, run.slices):
        return requirement.check(average_for(requirement, run.average).get(requirement.metric))
    return requirement.check_slice(slice_named(run.slices, requirement))


def is_on_average(requirement: Requirement, slices: Mapping[str, Mapping[str, Any]]) -> bool:
    """Tell whether a requirement is on the average over splits. A slice of that name wins."""
    name = requirement.slice_name or ""
    if name.lower() not in _NAMES_OF_AVERAGE:
        return False
    return not any(name in parts for parts in slices.values())


def average_for(requirement: Requirement, average: Mapping[str, Part]) -> Mapping[str, Part]:
    """Give the average that a requirement is on, or refuse one that cannot be."""
    if not requirement.is_on_a_metric:
        remedy = f"Leave out `{requirement.slice_name}:`, or write `*:` for each split."
        raise requirement.error("the average is of metrics, and not of counts", remedy)
    if not average:
        remedy = (
            "Name their column with --field split=COLUMN, "
            f"or leave out `{requirement.slice_name}:`."
        )
        raise requirement.error("this run has no splits to average", remedy)
    return average


def for_each_split(requirements: Sequence[Requirement], run: Run) -> list[Requirement]:
    """Replace each `*:` requirement by one for each split that the run has or should have."""
    expanded = []
    for requirement in requirements:
        if requirement.slice_name != EVERY_SPLIT:
            expanded.append(requirement)
            continue
        absent = lacking_splits(run)
        splits = [*run.slices.get("split", {}), *absent]
        if not splits:
            remedy = "Name their column with --field split=COLUMN, or leave out `*:`."
            raise requirement.error("this run has no splits", remedy)
        for split in splits:
            name = f"split={split}"
            text = requirement.text.replace(EVERY_SPLIT, name, 1)
            expanded.append(
                requirement._replace(text=text, slice_name=name, split_is_absent=split in absent)
            )
    return expanded


def no_warnings(findings: Sequence[Finding]) -> Gate:
    """Make the gate of `--strict`."""
    warnings = sum(finding.level == "warning" for finding in findings)
    return Gate(NO_WARNINGS, warnings, warnings == 0)


def slice_named(slices: Mapping[str, Mapping[str, Part]], requirement: Requirement) -> Part:
    """Find the slice that a requirement names, as `testA` or as `split=testA`."""
    wanted = requirement.slice_name or ""
    all_names = []
    matches = {}
    for field, parts in slices.items():
        for name, part in parts.items():
            all_names.append(name)
            if wanted in (name, f"{field}={name}"):
                matches[f"{field}={name}"] = part

    if len(matches) == 1:
        return next(iter(matches.values()))
    if matches:
        cause = f"several slices are called {quote(wanted)}"
        raise requirement.error(cause, f"Write {next(iter(matches))}:...")
    remedy = "This run has none; see --by."
    if all_names:
        remedy = suggest(wanted, all_names[:50])
    raise requirement.error(f"unknown slice {quote(wanted)}", remedy)
