"""What a task must do. Joining, workers, intervals, slices, gates and storage are done for it."""

import operator
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from enum import IntEnum
from itertools import chain
from typing import Any, ClassVar, Literal, NamedTuple, Self

import numpy as np

from refeval.core.columns import Categories, Flags, Floats, Hashes, Indices
from refeval.core.config import Settings, Source, options_from, resolve
from refeval.core.document import Section
from refeval.core.messages import Advice, Finding
from refeval.core.run import Run
from refeval.core.samples import Outcome, Outcomes, Rows, Samples
from refeval.core.tallies import Sums, Tallies
from refeval.formats.images import names_pixel_file
from refeval.formats.values import first_values, structure_in
from refeval.formats.vocabulary import Columns, Dialect, Tier
from refeval.tasks.expressions import DerivedColumns, expression_columns
from refeval.tasks.panels import Chart, Panel, Picture, Quote, Step

# Enough values to outvote a few odd rows, and few enough to cost nothing.
_VALUES_TO_TEST = 20


class Fit(IntEnum):
    """How well a file's first rows fit a task. The best fit chooses the task."""

    none = 0
    truth = 1
    """The truth fits, and the predictions do not."""
    both = 2
    certain = 3
    """Both fit, and something more speaks for this task."""


class Recognition(NamedTuple):
    """How to know a task's files. Every task's is loaded for every file, so it imports little."""

    columns: Columns
    fit: Callable[[Rows, Rows], Fit]
    """Rates the first rows of the predictions and of the truth."""
    dialects: Sequence[Dialect] = ()
    """The forms in which other tools write this task's rows."""
    own_keys: Sequence[str] = ()
    """Settings whose use speaks for this task."""
    needs_masks: bool = False
    """Whether a copy of a data set that has only boxes is of no use to it."""
    likely_keys: Sequence[str] = ()
    """Settings that other tasks have too, and whose use decides a tie for this one."""
    questions: Mapping[str, Callable[[Rows], Fit]] = {}
    """The kinds of question that `eval` can ask for it, each with how well a truth alone fits."""


def mostly(rows: Rows, role: str, test: Callable[[Any], bool]) -> bool:
    """Tell whether at least half of a column's first values pass a test. `[]` says nothing."""
    values = map(structure_in, rows.roles.get(role, ()))
    telling = (value for value in values if not isinstance(value, list) or value)
    results = list(map(test, first_values(telling, _VALUES_TO_TEST)))
    return bool(results) and 2 * sum(results) >= len(results)


class Metric(NamedTuple):
    """A metric's name and range. Higher is better."""

    name: str
    highest: float = 1.0
    lowest: float = 0.0
    scale: float = 100.0
    """What tables multiply it by."""
    is_rate: bool = False
    """Whether it is the share of the samples that are hits."""


class Truth(NamedTuple):
    """One file's truth, checked and in the task's own form."""

    values: Sequence[Any]
    hashes: Hashes
    """Equal for equal truths, however the file spelled them. They make up the signature."""
    settings: Mapping[str, Any] = {}
    findings: Sequence[Finding] = ()
    guesses: Mapping[str, Any] | None = None
    """The settings that would read the file in the same way again, if they are not `settings`."""


class Batch(NamedTuple):
    """The samples that a worker is sent."""

    ids: Sequence[str]
    predictions: Sequence[Any]
    truths: Sequence[Any]
    sizes: Floats
    tags: Mapping[str, Sequence[Any]] = {}
    """Those that the task names in `batch_tags`."""

    @classmethod
    def of(cls, samples: Samples, span: slice, tags: Sequence[str]) -> "Batch":
        """Cut a batch out of the samples."""
        return cls(
            ids=samples.ids[span],
            predictions=samples.predictions[span],
            truths=samples.truths[span],
            sizes=samples.sizes[span],
            tags={name: samples.tags[name][span] for name in tags},
        )


class Scores(NamedTuple):
    """A task's account of all the samples, a row for each."""

    statuses: Indices
    readings: Sequence[Any]
    """What was read from each reply: a mapping that JSON can hold, or None."""
    item_scores: Floats
    """How good each sample is, to rank them by. NaN where that is undefined."""
    tallies: Tallies
    causes: Categories
    """Why each sample missed; None for a hit."""
    headline: str
    ideal: Tallies | None = None
    """The tallies of perfect answers, from which the points lost per cause follow."""
    settings: Mapping[str, Any] = {}
    """The settings that applied, with every `auto` decided."""
    rules: Mapping[str, Any] = {}
    """Those that change what the numbers mean. They go into the signature."""
    findings: Sequence[Finding] = ()
    truth_hashes: Hashes | None = None
    """For a truth that only `measure` has read."""
    details: Mapping[str, Any] = {}
    """Further keys of the summary, such as `classes`."""
    guesses: Mapping[str, Any] = {}
    """The settings that were inferred, spelled so that a config of them gives the same result."""
    finer_causes: Mapping[str, Flags] = {}
    """Causes that only some annotations can show. Each takes the place of these samples' cause."""


class Part(NamedTuple):
    """A slice that cuts through samples, such as a judge's checks of one category."""

    rows: Indices
    """The samples that have such a part."""
    tallies: Tallies
    """Those of each one's part alone."""


class Rival(NamedTuple):
    """Another way to read a sample of a run, and what that would score."""

    code: str
    """That of the warning, if it is clearly better."""
    options: Advice
    account: str
    """How the run was read, and why that is in doubt. The options and both scores are added."""
    tallies: Tallies
    is_evident: bool = False
    """Whether the file itself speaks for it, so that it need not score clearly better."""


class Chance(NamedTuple):
    """How to tell a model from answers that have nothing to do with their truths."""

    metrics: Sequence[str]
    factor: float
    """A model scores over this many times what its shuffled answers do, in one of the metrics."""


class Task(ABC):
    """One kind of evaluation. Its methods are called in the order in which they stand here.

    A task is made from its settings, and must pickle, to reach workers.
    """

    name: ClassVar[str]
    settings_type: ClassVar[type[Settings]] = Settings
    metrics: Sequence[Metric]

    batch_size: int = 1024
    samples_per_worker: int = 10_000
    """The fewest samples that are worth the start of a process."""
    batch_tags: ClassVar[tuple[str, ...]] = ()
    """The tags that `measure` needs."""
    reads_files: ClassVar[bool] = False
    """Whether a prediction or a truth may be a path that `measure` opens."""
    takes_arrays: ClassVar[bool] = False
    """Whether a `Scorer` can feed it, through `split_batch`."""

    slice_by: ClassVar[tuple[str, ...]] = ()
    """Tags to slice by unasked, besides `split`."""
    slices_of_parts: ClassVar[tuple[str, ...]] = ()
    """The names under which `parts` gives slices."""
    group_noun: ClassVar[str] = "image"
    """What `group_names` names."""
    counts_failures: ClassVar[bool] = True
    """Whether a sample without an answer counts as a miss. If not, it is left out."""
    has_hits: ClassVar[bool] = True
    """Whether a sample is a hit or a miss, and not just better or worse."""
    weighs_by_corpus: ClassVar[bool] = False
    """Whether a tally depends on the other samples, so that a part of a run is scored anew."""
    scores_whole_reply: ClassVar[bool] = False
    """Whether every word counts, so that a reply that was cut off loses though it can be read."""
    unit: ClassVar[Literal["objects", "expressions"] | None] = None
    """What a sample is in a referring data set, to hold a split's size against the papers'."""
    tool_rules: ClassVar[Mapping[str, str]] = {}
    """For each other tool, how its own scoring differs from this task's."""
    brief_readings: ClassVar[tuple[str, ...]] = ()
    """The keys of a reading that `report --worst` prints, besides `error`."""

    sample_size: ClassVar[int] = 256
    """How many samples the checks score anew."""
    trial_size: ClassVar[int] = 5000
    """Advice is tried on all the samples up to so many, and else on a sample of this size."""
    keys_of_truth: ClassVar[tuple[str, ...]] = ()
    """The settings that say how one file writes its truth. What `read_truth` gives needs none."""
    keys_after_join: ClassVar[tuple[str, ...]] = ()
    """The settings that change neither the rows nor the truth. Trying them takes no new join."""
    keys_after_measuring: ClassVar[tuple[str, ...]] = ()
    """Those of them that only `conclude` reads, so that trying them takes no new measuring."""
    chance: ClassVar[Chance | None] = None
    explanations: ClassVar[tuple[str, ...]] = ()
    """The codes of the task's findings that account for a low score better than chance does."""
    recorded_totals: ClassVar[Mapping[str, Tier]] = {}
    """For a metric, the keys under which a script stores it beside its rows."""
    recorded_scores: ClassVar[Mapping[str, Tier]] = {}
    """For a metric that is a mean over samples, the columns in which a script stores each one's."""

    def __init__(self, settings: Any) -> None:
        self.settings = settings

    # Asking a model.

    def default_prompt(self, question: str, truth: Rows | None) -> str:
        """Word one of the `questions` of the task's Recognition, for these rows."""
        raise NotImplementedError

    def arrange_truth(self, rows: Rows, asked: Sequence[Hashable]) -> Rows:
        """Bring a data set's rows to one for each question. `asked` is each one's prompt."""
        return rows

    def load(self) -> None:  # noqa: B027 (most tasks have nothing to load)
        """Load the data that scoring will need. `eval` calls it while it waits for replies."""

    def truth_in_pixels(self, truths: Sequence[Any], sizes: Floats) -> Sequence[Any] | None:
        """Convert one file's truths to pixels, if they are in 0-1. Else None."""
        return None

    # Scoring.

    def split_batch(
        self, predictions: Any, truths: Any, columns: Mapping[str, Any]
    ) -> tuple[list[Any], list[Any]]:
        """Split the arrays that a `Scorer` is given into each sample's prediction and truth."""
        raise NotImplementedError

    def arrange(self, predictions: Rows, annotations: Rows | None) -> tuple[Rows, Rows | None]:
        """Choose or complete the rows before they are joined."""
        return predictions, annotations

    @abstractmethod
    def read_truth(self, rows: Rows, sizes: Floats) -> Truth:
        """Check a file's truth. Bad truth is an error, unlike a bad prediction."""

    def prepare(self, samples: Samples) -> Self:
        """Give the task as workers need it, where that depends on all the samples."""
        return self

    @abstractmethod
    def measure(self, batch: Batch) -> Any:
        """Do the costly work on a batch. It may run in another process, and sees only that."""

    @abstractmethod
    def conclude(self, samples: Samples, measured: Sequence[Any]) -> Scores:
        """Turn the results of all batches into tallies and findings."""

    @abstractmethod
    def compute(self, sums: Sums) -> Mapping[str, Floats]:
        """Compute each metric from summed tallies; NaN where it is undefined."""

    def group_names(self, samples: Samples) -> Sequence[str | None]:
        """Name each sample's unit of resampling. A sample without one stands alone."""
        return samples.images

    def parts(self, outcomes: Outcomes) -> dict[str, dict[str, Part]]:
        """Give the slices that cut through samples, by their field and their name."""
        return {}

    # Checking. `scoring.doubts` calls these with a sample of the run.

    def with_guesses(self, guesses: Mapping[str, Any]) -> Self:
        """Give the task that reads a sample as the run was read, where few rows would mislead."""
        return self

    def for_checks(self) -> Self:
        """Give the task that scores samples anew, which may leave out what is slow."""
        return self

    def score(self, samples: Samples) -> Scores:
        """Measure and conclude a few samples in one step."""
        measured = self.measure(Batch.of(samples, slice(None), self.batch_tags))
        return self.conclude(samples, [measured])

    def rivals(self, samples: Samples) -> Iterable[Rival]:
        """Score the samples under the task's other settings, the plainest first."""
        return []

    def dropped(self, samples: Samples) -> list[Finding]:
        """Tell of what the replies hold besides their answers, if it could change the score."""
        return []

    def differing_truths(self, own: Samples, annotated: Samples) -> Flags:
        """Tell where the truth in the rows is not the annotations'. It may stop after some rows."""
        differ: Flags = own.truth_hashes != annotated.truth_hashes
        return differ

    # Comparing and reporting.

    @classmethod
    def of_run(cls, run: Run) -> Self:
        """Make the task as a finished run applied it."""
        recorded = options_from(run.settings, Source.rows, "the run's settings")
        return cls(resolve(cls.settings_type, recorded))

    def derived_columns(self) -> DerivedColumns:
        """Offer columns that no file holds, for `--by` and `--where`. A saved run gets them too."""
        if self.unit == "expressions":
            return expression_columns()
        return {}

    def same_truths(self, baseline: Outcomes, other: Outcomes) -> bool:
        """Tell whether the paired outcomes of two runs were scored against the same truth."""
        return all(map(operator.eq, baseline.samples.truths, other.samples.truths))

    def shows_metric(self, name: str, headline: str) -> bool:
        """Tell whether tables show a metric beside this headline. JSON and CSV have them all."""
        return True

    def perfect_tallies(self, outcomes: Outcomes, headline: str) -> Tallies:
        """Give the tallies from which a part of a finished run would have a perfect headline."""
        ones = np.ones(len(outcomes))
        return Tallies.dense(dict.fromkeys([*outcomes.tallies.names, headline], ones))

    def details_of_part(self, run: Run, outcomes: Outcomes) -> dict[str, Any]:
        """Give those of a run's `details` that can be had for a part of it."""
        return {}

    def scored_files(self, outcomes: Outcomes) -> Iterable[str]:
        """Name the files whose pixels were scored. A saved run notices when they change."""
        if not self.reads_files:
            return []
        values = chain(outcomes.samples.predictions, outcomes.samples.truths)
        return map(os.fspath, filter(names_pixel_file, values))

    def sample_metric(self, headline: str) -> Metric:
        """Say what a sample's own score is."""
        return next(metric for metric in self.metrics if metric.name == headline)

    def tie_breaks(self, outcomes: Outcomes) -> Floats:
        """Give a finer score, which ranks the samples whose own scores are equal."""
        return outcomes.scores

    def for_pictures(self, samples: Samples) -> Self:
        """Give the task whose `panels` read these samples' pixels as they were scored."""
        return self

    def tables(self, run: Run) -> list[Section]:
        """Give the task's own sections of a run's report as text."""
        return []

    def charts(self, run: Run) -> list[Chart]:
        """Give the charts of a run's HTML page."""
        return []

    def panels(self, run: Run, outcome: Outcome) -> list[Panel]:
        """Give what the gallery shows of one sample."""
        return [Picture(outcome.image), Quote(outcome.prediction, [outcome.truth])]

    def steps(self, outcome: Outcome) -> list[Step]:
        """Give the steps from one sample's reply to its truth."""
        steps = [Step("reply", outcome.prediction, brief=True)]
        for key, value in (outcome.reading or {}).items():
            if value is not None:
                steps.append(Step(f"read, {key}", value, key in ("error", *self.brief_readings)))
        steps.append(Step("truth", outcome.truth, brief=True))
        return steps

    def remarks(self, outcome: Outcome) -> Section:
        """Give the lines that follow a sample's steps."""
        return []
