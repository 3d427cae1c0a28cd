"""A Run, which holds everything that reports, comparisons and gates read, and results as JSON."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, is_dataclass
from os import PathLike
from typing import Any

import msgspec

from refeval.core.messages import Finding
from refeval.core.samples import Outcomes

# The version of the summary, and of a saved run.
FORMAT = 1
# What tables call the average over splits.
AVERAGE = "Avg"


class Estimate(msgspec.Struct, frozen=True, omit_defaults=True):
    """A metric's value and its 95% interval. An undefined value is None."""

    value: float | None
    low: float | None = None
    high: float | None = None


@dataclass(frozen=True)
class Slice:
    """The counts and the metrics of the samples that have one value in some column."""

    counts: dict[str, int]
    metrics: dict[str, Estimate]


@dataclass(frozen=True)
class Loss:
    """What the headline metric would gain if the samples with this cause were perfect."""

    cause: str
    count: int
    lost: float


@dataclass(frozen=True)
class Gate:
    """A condition, the value that it was held against, and whether it passed."""

    require: str
    value: float | None
    passed: bool


class RunFiles(msgspec.Struct, frozen=True):
    """Where a run's inputs are, for its pictures and its original rows. Paths are absolute."""

    tables: list[tuple[str, int]] = []
    """Each file of predictions, with its number of rows."""
    reading: dict[str, Any] = {}
    """The settings without which those files cannot be read again."""
    image_folders: list[str] = []
    """Those of `--images` and of the data set, which are searched with their subfolders."""
    table_folders: list[str] = []
    """Those that the rows' own paths to pictures start from."""
    checksums: dict[str, int] = {}
    """For a saved run, those of the files that were scored, by their names in the outcomes."""
    saved_in: str | None = None
    opened_in: str | None = None
    """It differs from `saved_in` if the run has moved, perhaps together with its inputs."""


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
    average: Mapping[str, Estimate] = field(repr=False, default_factory=dict)
    """Each metric's unweighted mean over the splits. It is empty for a run without splits."""
    average_undefined: str | None = field(repr=False, default=None)
    """Why the average has no values, if it has none."""
    files: RunFiles = field(repr=False, compare=False, default_factory=RunFiles)

    @property
    def classes(self) -> Sequence[Mapping[str, Any]]:
        """A row with the `id`, `name` and `IoU` of each class, in tasks that have classes."""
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
        """Give all but the outcomes, as `--format json` prints it."""
        summary: dict[str, Any] = {"format": FORMAT}
        for name, value in vars(self).items():
            is_unused = name in ("average", "average_undefined") and not value
            if name not in ("outcomes", "details", "files") and not is_unused:
                summary[name] = as_json(value)
        return {**summary, **self.details}

    # These are for a notebook. What does their work lies in the layers above this one.

    def samples(self) -> list[dict[str, Any]]:
        """Give the samples as a flat table, for `pandas.DataFrame`. Each number has a column."""
        from refeval.commands import notebook

        return notebook.samples(self)

    def save(self, folder: str | PathLike[str]) -> None:
        """Save the run in a folder, as `--out` does."""
        from refeval.commands import notebook

        notebook.save(self, folder)

    def _repr_html_(self) -> str:
        from refeval.commands import notebook

        return notebook.as_html(self)


def as_json(value: Any) -> Any:
    """Convert a result, or a part of one, to what JSON holds. Empty `options` are left out."""
    if isinstance(value, Finding):
        finding = {"code": value.code, "level": value.level, "message": value.message}
        return finding | ({"options": as_json(value.options)} if value.options else {})
    if is_dataclass(value):
        return as_json(vars(value))
    if isinstance(value, Mapping):
        return {str(key): as_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [as_json(item) for item in value]
    return msgspec.to_builtins(value, enc_hook=str)


def dumps(summary: dict[str, Any]) -> str:
    """Write a summary as indented JSON, with a confusion matrix last and a row to a line."""
    matrix = summary.get("confusion")
    if not matrix:
        return json.dumps(summary, indent=2, allow_nan=False) + "\n"
    # With a number to a line, 847 classes would take 700,000 lines.
    rows = ",\n".join(f"    {json.dumps(row)}" for row in matrix)
    rest = dumps({key: value for key, value in summary.items() if key != "confusion"})
    still_open = rest.removesuffix("\n}\n")
    return f'{still_open},\n  "confusion": [\n{rows}\n  ]\n}}\n'


def encode_lines(values: Sequence[Any]) -> bytes:
    """Write values as JSON Lines. Arrays become lists, and any other object its text."""
    try:
        return msgspec.json.Encoder(enc_hook=_plain).encode_lines(values)
    except (UnicodeError, TypeError, OverflowError):
        # A lone surrogate, which only an escape can spell.
        lines = []
        for value in values:
            plain = msgspec.to_builtins(value, enc_hook=_plain, str_keys=True)
            lines.append(json.dumps(plain) + "\n")
        return "".join(lines).encode()


def _plain(value: Any) -> Any:
    if hasattr(value, "tolist"):
        return value.tolist()
    return str(value)
