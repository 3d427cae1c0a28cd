"""What `compare` finds."""

from dataclasses import dataclass
from typing import Any

import msgspec

from refeval.core.messages import Finding
from refeval.core.run import Estimate, Gate

SIGNIFICANT = 0.05


@dataclass(frozen=True)
class Difference:
    """The other run minus the baseline. None where either is undefined."""

    difference: float | None
    low: float | None
    high: float | None
    p: float | None
    baseline: float | None
    value: float | None

    @property
    def estimate(self) -> Estimate:
        return Estimate(self.difference, self.low, self.high)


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


@dataclass(frozen=True)
class Comparison:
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
        return all(gate.passed for gate in self.gates)

    def summary(self) -> dict[str, Any]:
        """As `--format json` prints it."""
        return {"format": 1, **msgspec.to_builtins(self)}
