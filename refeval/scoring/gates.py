"""`--require` and `--strict`: conditions that a result must meet."""

import operator
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import TypeVar

from refeval.core.errors import RefevalError
from refeval.core.messages import Finding, quote, suggest
from refeval.core.run import Estimate, Gate, Run
from refeval.tasks.protocol import Metric

T = TypeVar("T")

_COMPARISONS = {">=": operator.ge, "<=": operator.le, ">": operator.gt, "<": operator.lt}
_BOUND = re.compile(r"([-+]?(?:\d{1,20}(?:\.\d{0,20})?|\.\d{1,20})(?:[eE][-+]?\d{1,2})?) ?(%?)")


@dataclass(frozen=True)
class Requirement:
    text: str
    slice_name: str | None
    metric: str
    end: str
    """`value`, `low` or `high`."""
    comparison: str
    bound: float
    flag: str = "--require"

    def check(self, estimate: Estimate) -> Gate:
        value = getattr(estimate, self.end)
        # Rounded, so that 17 of 20 meets 0.85 however the sums fell.
        passed = value is not None and _COMPARISONS[self.comparison](round(value, 12), self.bound)
        return Gate(self.text, value, passed)

    def refuse(self, cause: str, remedy: str) -> RefevalError:
        return RefevalError(cause, where=f"{self.flag} {quote(self.text)}", remedy=remedy)


def parse_requirement(text: str) -> Requirement:
    parts = re.split(r"(>=|<=|>|<)", text)
    if len(parts) != 3 or not (bound := _BOUND.fullmatch(parts[2].strip())):
        raise RefevalError(
            "this is not a metric, a comparison and a number",
            where=f"--require {quote(text)}",
            remedy="Write it in quotes, or the shell takes the `>`: --require 'METRIC>=0.85'.",
        )
    slice_name, _, name = parts[0].rpartition(":")
    metric, _, end = name.strip().rpartition(".")
    if end not in ("value", "low", "high"):
        metric, end = name.strip(), "value"
    number = Decimal(bound[1]) / (100 if bound[2] else 1)
    return Requirement(text, slice_name.strip() or None, metric, end, parts[1], float(number))


def validate(requirements: Sequence[Requirement], metrics: Sequence[Metric]) -> None:
    """Refuse a gate on an unknown metric, and one that no result could pass or fail."""
    known = {metric.name: metric for metric in metrics}
    for requirement in requirements:
        if (metric := known.get(requirement.metric)) is None:
            raise requirement.refuse(
                f"unknown metric {quote(requirement.metric)}", suggest(requirement.metric, known)
            )
        bound, compare = requirement.bound, _COMPARISONS[requirement.comparison]
        if not metric.lowest <= bound <= metric.highest or not (
            compare(metric.lowest, bound) or compare(metric.highest, bound)
        ):
            as_share = 1 < bound <= 100 * metric.highest and metric.scale == 100
            remedy = (
                f"Write {bound / 100:g} or {bound:g}%."
                if as_share
                else "Choose a bound in that range."
            )
            raise requirement.refuse(
                f"{metric.name} lies between {metric.lowest:g} and {metric.highest:g}", remedy
            )


def check_gates(run: Run, requirements: Sequence[Requirement], *, strict: bool) -> list[Gate]:
    gates = [
        each.check(_metrics_for(run, each).get(each.metric, Estimate(None)))
        for each in requirements
    ]
    return [*gates, no_warnings(run.findings)] if strict else gates


def no_warnings(findings: Sequence[Finding]) -> Gate:
    warnings = sum(finding.level == "warning" for finding in findings)
    return Gate("no warnings", warnings, not warnings)


def _metrics_for(run: Run, requirement: Requirement) -> Mapping[str, Estimate]:
    return slice_named(run.slices, requirement).metrics if requirement.slice_name else run.metrics


def slice_named(slices: Mapping[str, Mapping[str, T]], requirement: Requirement) -> T:
    wanted = requirement.slice_name or ""
    named = {
        (name, f"{field}={name}"): part
        for field, parts in slices.items()
        for name, part in parts.items()
    }
    found = [names for names in named if wanted in names]
    if len(found) == 1:
        return named[found[0]]
    if found:
        raise requirement.refuse(
            f"several slices are called {quote(wanted)}", f"Write {found[0][1]}:..."
        )
    remedy = (
        suggest(wanted, [name for name, _ in named][:50])
        if named
        else "This run has none; see --by."
    )
    raise requirement.refuse(f"unknown slice {quote(wanted)}", remedy)
