"""What a task must do. Joining, workers, intervals, slices, gates and storage are done for it."""

import operator
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple, Protocol, Self

from refeval.core.columns import Categories, Floats, Hashes, Indices
from refeval.core.messages import Finding
from refeval.core.samples import Outcomes, Rows, Samples
from refeval.core.tallies import Sums, Tallies


@dataclass(frozen=True)
class Metric:
    name: str
    highest: float = 1.0
    lowest: float = 0.0
    scale: float = 100.0
    """What tables multiply it by."""


@dataclass(frozen=True)
class Truth:
    """One file's truth, checked and in the task's own form."""

    values: Sequence[Any]
    hashes: Hashes
    """Equal for equal truths, however the file spelled them. They make up the signature."""
    settings: Mapping[str, Any] = field(default_factory=dict)
    findings: Sequence[Finding] = ()


class Batch(NamedTuple):
    """What a worker is sent."""

    ids: Sequence[str]
    predictions: Sequence[Any]
    truths: Sequence[Any]
    sizes: Floats
    tags: Mapping[str, Sequence[Any]] = {}
    """Those that the task names in `batch_tags`."""

    @classmethod
    def of(cls, samples: Samples, span: slice, tags: Sequence[str]) -> "Batch":
        tagged = {name: samples.tags[name][span] for name in tags}
        return cls(
            samples.ids[span],
            samples.predictions[span],
            samples.truths[span],
            samples.sizes[span],
            tagged,
        )


@dataclass(frozen=True)
class Scores:
    """A task's account of all the samples, a row for each."""

    statuses: Indices
    readings: Sequence[Any]
    item_scores: Floats
    """How good each sample is, to rank them by. NaN where that is undefined."""
    tallies: Tallies
    causes: Categories
    """Why each sample missed; None for a hit."""
    ideal: Tallies | None
    """The tallies of perfect answers, from which the points lost per cause follow."""
    headline: str
    settings: Mapping[str, Any]
    """The settings that applied, with every `auto` decided."""
    rules: Mapping[str, Any]
    """Those that change what the numbers mean. They go into the signature."""
    findings: Sequence[Finding]
    truth_hashes: Hashes | None = None
    """For a truth that only `measure` has read."""
    details: Mapping[str, Any] = field(default_factory=dict)
    """Further keys of the summary, such as `classes`."""


class Task(Protocol):
    """Built from its settings, a frozen dataclass. It must pickle, to reach workers."""

    settings_type: ClassVar[type]
    batch_size: int
    samples_per_worker: int
    """The fewest samples that repay the start of a process."""
    batch_tags: ClassVar[tuple[str, ...]] = ()
    slice_by: ClassVar[tuple[str, ...]] = ()
    """Tags to slice by unasked, besides `split`."""
    counts_failures: ClassVar[bool] = True
    """Whether a sample without an answer counts as a miss. A judge leaves it out."""
    reads_files: ClassVar[bool] = False
    """Whether a prediction or a truth may be a path that `measure` opens."""
    has_hits: ClassVar[bool] = True
    """Whether a sample is a hit or a miss. A caption is only better or worse."""
    weighs_by_corpus: ClassVar[bool] = False
    """Whether a tally depends on the other samples, so that a part of a run has to be scored anew."""
    metrics: Sequence[Metric]

    def __init__(self, settings: Any) -> None: ...

    def arrange(self, predictions: Rows, annotations: Rows | None) -> tuple[Rows, Rows | None]:
        """Choose or complete the rows before they are joined."""
        return predictions, annotations

    def read_truth(self, rows: Rows, sizes: Floats) -> Truth:
        """Check a file's truth. Bad truth is an error, unlike a bad prediction."""

    def prepare(self, samples: Samples) -> Self:
        """The task as workers need it, where that depends on all the samples."""
        return self

    def measure(self, batch: Batch) -> Any:
        """The costly work on each sample. It may run in another process and sees no other batch."""

    def conclude(self, samples: Samples, measured: Sequence[Any]) -> Scores:
        """Decide what takes the whole file to decide, make the tallies and raise findings."""

    def compute(self, sums: Sums) -> Mapping[str, Floats]:
        """Each metric from summed tallies; NaN where it is undefined."""

    def same_truths(self, first: Outcomes, second: Outcomes) -> bool:
        """Whether the paired outcomes of two runs were scored against the same truth."""
        return all(map(operator.eq, first.samples.truths, second.samples.truths))
