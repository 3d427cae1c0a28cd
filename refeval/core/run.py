"""A Run: everything that reports, comparisons and gates read."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import msgspec

from refeval.core.messages import Finding
from refeval.core.samples import Outcomes

FORMAT = 1


class Estimate(msgspec.Struct, frozen=True, omit_defaults=True):
    """A metric's value and its 95% interval. An undefined value is None."""

    value: float | None
    low: float | None = None
    high: float | None = None


@dataclass(frozen=True)
class Slice:
    counts: dict[str, int]
    metrics: dict[str, Estimate]


@dataclass(frozen=True)
class Loss:
    """What the headline metric would gain if the samples with this cause were answered perfectly."""

    cause: str
    count: int
    lost: float


@dataclass(frozen=True)
class Gate:
    require: str
    value: float | None
    passed: bool


@dataclass(frozen=True)
class Run:
    """The result of an evaluation: `run.metrics["ACC@0.5"].value`, `run.outcomes[0].cause`."""

    name: str
    task: str
    dataset: str | None
    signature: str
    settings: Mapping[str, Any]
    counts: Mapping[str, int]
    headline: str
    metrics: Mapping[str, Estimate]
    slices: Mapping[str, Mapping[str, Slice]] = field(repr=False)
    causes: Sequence[Loss] = field(repr=False)
    findings: Sequence[Finding]
    gates: Sequence[Gate]
    outcomes: Outcomes = field(repr=False, compare=False)
    details: Mapping[str, Any] = field(repr=False, default_factory=dict)
    """The keys of the summary that only some runs have, such as `confusion`."""

    @property
    def classes(self) -> Sequence[Mapping[str, Any]]:
        """A row for each class, in tasks that have classes."""
        rows: Sequence[Mapping[str, Any]] = self.details.get("classes", [])
        return rows

    @property
    def complete(self) -> bool:
        """Whether every sample got an answer."""
        return not (self.counts["missing"] or self.counts["failed"])

    @property
    def passed(self) -> bool:
        """Whether every gate passed."""
        return all(gate.passed for gate in self.gates)

    def summary(self) -> dict[str, Any]:
        """All but the outcomes, as `--format json` prints it."""
        fields = {
            name: value for name, value in vars(self).items() if name not in ("outcomes", "details")
        }
        return {"format": FORMAT, **_as_json(fields), **self.details}


def _as_json(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {str(key): _as_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_as_json(item) for item in value]
    return msgspec.to_builtins(value, enc_hook=str)
