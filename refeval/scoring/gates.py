"""`--require` and `--strict`: conditions that a result must meet."""

import operator
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from decimal import Decimal
from typing import NamedTuple, TypeVar

from refeval.core.errors import RefevalError
from refeval.core.messages import Finding, quote, suggest
from refeval.core.run import Estimate, Gate, Run
from refeval.tasks.protocol import Metric

Part = TypeVar("Part")

NO_WARNINGS = "no warnings"
_COMPARISONS = {">=": operator.ge, "<=": operator.le, ">": operator.gt, "<": operator.lt}
_BOUND = re.compile(r"([-+]?(?:\d{1,20}(?:\.\d{0,20})?|\.\d{1,20})(?:[eE][-+]?\d{1,2})?) ?(%?)")
# A value is rounded to so many decimals, so that 17 of 20 meets 0.85 however the sums fell.
_DECIMALS = 12


class Requirement(NamedTuple):
    """One condition, such as `testA:IoU.low>0.7`, taken apart."""

    text: str
    slice_name: str | None
    metric: str
    end: str
    """`value`, `low` or `high`."""
    comparison: str
    bound: float
    flag: str = "--require"

    def holds_for(self, value: float) -> bool:
        """Tell whether a value meets the condition."""
        return bool(_COMPARISONS[self.comparison](round(value, _DECIMALS), self.bound))

    def check(self, estimate: Estimate | None) -> Gate:
        """Hold a metric's estimate to the condition. An undefined value fails."""
        value = getattr(estimate, self.end, None)
        return Gate(self.text, value, value is not None and self.holds_for(value))

    def error(self, cause: str, remedy: str) -> RefevalError:
        """Make an error whose place is this condition."""
        return RefevalError(cause, where=f"{self.flag} {quote(self.text)}", remedy=remedy)


def parse_requirement(text: str) -> Requirement:
    """Read a condition of the form `[SLICE:]METRIC[.END] COMPARISON BOUND[%]`."""
    parts = re.split(r"(>=|<=|>|<)", text)
    written_bound = _BOUND.fullmatch(parts[-1].strip())
    if len(parts) != 3 or not written_bound:
        raise RefevalError(
            "this is not a metric, a comparison and a number",
            where=f"--require {quote(text)}",
            remedy="Write it in quotes, or the shell takes the `>`: --require 'METRIC>=0.85'.",
        )
    subject, comparison, _ = parts

    slice_name, _, name = subject.rpartition(":")
    metric, _, end = name.strip().rpartition(".")
    if end not in ("value", "low", "high"):  # The dot is the metric's own, as in ACC@0.5.
        metric = name.strip()
        end = "value"
    bound = Decimal(written_bound[1])
    if written_bound[2] == "%":
        bound /= 100
    return Requirement(text, slice_name.strip() or None, metric, end, comparison, float(bound))


def validate(requirements: Sequence[Requirement], metrics: Sequence[Metric]) -> None:
    """Refuse a gate on an unknown metric, and one whose bound is outside the metric's range."""
    known = {metric.name: metric for metric in metrics}
    for requirement in requirements:
        name = requirement.metric
        if name not in known:
            raise requirement.error(f"unknown metric {quote(name)}", suggest(name, known))

        metric = known[name]
        bound = requirement.bound
        can_pass = requirement.holds_for(metric.lowest) or requirement.holds_for(metric.highest)
        if can_pass and metric.lowest <= bound <= metric.highest:
            continue
        remedy = "Choose a bound in that range."
        if metric.scale == 100 and 1 < bound <= 100 * metric.highest:
            remedy = f"Write {bound / 100:g} or {bound:g}%."
        cause = f"{name} lies between {metric.lowest:g} and {metric.highest:g}"
        raise requirement.error(cause, remedy)


def with_gates(run: Run, requirements: Sequence[Requirement], *, strict: bool) -> Run:
    """Hold a run to the requirements and, if `strict`, to having no warnings."""
    gates = []
    for requirement in requirements:
        metrics = run.metrics
        if requirement.slice_name:
            metrics = slice_named(run.slices, requirement).metrics
        gates.append(requirement.check(metrics.get(requirement.metric)))
    if strict:
        gates.append(no_warnings(run.findings))
    return replace(run, gates=gates)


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
