"""Score a sample of a run in other ways than the run did: rival readings, shifts and shuffles.

It looks at the truth, so it only makes findings: a score never takes its reading from here.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from refeval.core.columns import Flags, Floats, Indices, take
from refeval.core.errors import RefevalError
from refeval.core.messages import Finding, merged_advice, note, percent, warning
from refeval.core.samples import Rows, Samples, Status
from refeval.core.tallies import Sums, Tallies
from refeval.formats.finder import holds_values
from refeval.formats.vocabulary import side_named, stem_of
from refeval.tasks.protocol import Rival, Scores, Task
from refeval.tasks.registry import entry

# A rival is clearly better if it gains this much in any metric. For a weak model, less will do
# where that doubles the metric.
_CLEAR_GAIN = 0.05
_GAIN_IF_DOUBLED = 0.01
# Among dozens of rivals one will win a few rows by luck. So what it gains must outweigh what it
# loses by so many standard deviations, or else it must fit the truth this closely.
_BEYOND_LUCK = 3
_CLOSE_FIT = 0.85
# The plainest rival is named of those that have this share of the best one's gain.
_AS_GOOD = 0.9
# No model is this good. Unless its name says otherwise, such a column is a copy of the other side.
_TOO_GOOD = 0.98
# An answer is its truth, roundings aside, if it scores this much in the task's first metric.
_EXACT = 0.99
# The predictions copy the truth if this share of them is exact, in at least so many rows.
_NEARLY_ALL = 0.95
_FEWEST_FOR_A_COPY = 20

# With fewer different truths, luck hides the difference between a weak model and none.
_FEWEST_FOR_CHANCE = 30
# A higher score is no misreading's, even if the truths are so alike that shuffling changes little.
_HIGHEST_BY_CHANCE = 0.4
_SHUFFLES = 4
# A weak model must also beat its shuffled score by so many standard deviations.
_ABOVE_CHANCE = 2
# With so many, and over so many times that score, it is probably a weak model on few rows.
_PROBABLY_ABOVE_CHANCE = 1.5
_FAR_ABOVE_CHANCE = 3
# Rows that are one late may even score high if this share has its neighbour's truth.
_MANY_SHARED_TRUTHS = 0.2

CHANCE = "no-better-than-chance"
SHIFTED = "rows-shifted"
PART_MISREAD = "part-misread"
MEND_THE_SCRIPT = "Mend the script that puts answers and truths together."
_OTHER_COLUMN = "column-mismatch"
_NEVER_A_SIDE = ("split", "seed", "error", "prompt", "question", "query", "problem")


class Shift(NamedTuple):
    """The tallies of the answers, each moved to the row `before` it or to the row `after` it."""

    place: str
    tallies: Tallies


def sample_rows(samples: Samples, size: int, among: Indices | None = None) -> Indices:
    """Choose up to so many answered samples. Their truths' hashes decide, and not their order."""
    answered = np.flatnonzero(samples.answered) if among is None else among
    if len(answered) <= size:
        return answered
    hashes = samples.truth_hashes[answered]
    highest = np.partition(hashes, size - 1)[size - 1]
    return answered[np.flatnonzero(hashes <= highest)[:size]]


def copies_truth(task: Task, tallies: Tallies) -> bool:
    """Tell whether nearly all of many answers are exactly their truth, as no model's are."""
    if tallies.size < _FEWEST_FOR_A_COPY:
        return False
    spread_out = np.linspace(0, tallies.size - 1, min(tallies.size, task.sample_size))
    by_row = task.compute(_sums_by_row(tallies.take(spread_out.astype(np.intp))))
    values = by_row.get(task.metrics[0].name, np.zeros(1))
    return bool(np.mean(values.round(9) >= _EXACT) >= _NEARLY_ALL)


def other_columns(task: Task, samples: Samples, side: str) -> list[str]:
    """List the tags that could hold one side, `prediction` or `truth`, by name and by value."""
    columns = entry(task.name).recognition.columns
    sides: list[str | None] = [side]
    # A box under a neutral name may be the prediction. Any sentence could be a caption, though,
    # and another model's boxes would pass for the truth, since models err alike.
    if side == "prediction" and not columns.truth_is_list:
        sides.append(None)
    own_series = stem_of(samples.fields.get("truth") or samples.fields.get("truth.truth") or "")
    names = []
    for name, column in samples.tags.items():
        is_candidate = side_named(name) in sides and name not in _NEVER_A_SIDE
        if is_candidate and stem_of(name) != own_series and holds_values(column, columns):
            names.append(name)
    return names


def with_predictions(samples: Samples, predictions: Sequence[Any], column: str) -> Samples:
    """Give the same samples other predictions."""
    return replace(samples, predictions=predictions, prediction_column=column)


class Checker:
    """Scores one sample in other ways than the run did."""

    def __init__(
        self, task: Task, samples: Samples, rows: Indices, tallies: Tallies | None = None
    ) -> None:
        """`tallies` are the run's own, for rows that might be read in another way by themselves."""
        self.task = task
        self.samples = samples
        self.rows = rows
        self.sample = samples.take(rows)
        self._tallies_of_run = tallies

    @cached_property
    def by_itself(self) -> Scores:
        """The sample's scores, with every `auto` decided from its rows alone."""
        return self.task.score(self.sample)

    @cached_property
    def as_read(self) -> Tallies:
        """The tallies that another reading has to beat."""
        if self._tallies_of_run is None:
            return self.by_itself.tallies
        return self._tallies_of_run.take(self.rows)

    def value(self, metric: str, tallies: Tallies) -> float:
        """Compute one metric, with 0 where it is undefined."""
        names = [each.name for each in self.task.metrics]
        return float(self._overall(tallies)[names.index(metric)])

    # Rival readings.

    def rivals(self, named: Sequence[str]) -> list[Rival]:
        """List the other readings, the plainest first. No column rivals a `named` role's."""
        return [*self.task.rivals(self.sample), *self._column_rivals(named)]

    def better_rival(self, rivals: Sequence[Rival]) -> Rival | None:
        """Find the plainest rival among the best, if any is clearly better."""
        if not rivals:
            return None
        as_read = self._overall(self.as_read)
        gains = np.array([(self._overall(rival.tallies) - as_read).mean() for rival in rivals])

        best_first = np.argsort(-gains, kind="stable")
        for number in best_first[gains[best_first] > 0].tolist():
            if self._is_clearly_better(rivals[number].tallies):
                plainest = int(np.argmax(gains >= _AS_GOOD * gains[number]))
                is_clear_too = self._is_clearly_better(rivals[plainest].tallies)
                return rivals[plainest if is_clear_too else int(number)]
        for number in best_first[gains[best_first] >= 0].tolist():
            if rivals[number].is_evident:
                return rivals[int(number)]
        return None

    def _column_rivals(self, named: Sequence[str]) -> Iterator[Rival]:
        """Offer each other column that could be meant, alone and with the task's other settings."""
        for side, path, sample in self._with_other_columns(named):
            variants = self._variants(side, path, sample)
            if side_named(path) == side or not self._is_too_good(variants):
                yield from variants

    def column_of_a_model(self) -> str | None:
        """Find another column that is named as a prediction, and is no copy of the truth."""
        for path in other_columns(self.task, self.samples, "prediction"):
            if side_named(path) != "prediction":
                continue
            sample = with_predictions(self.sample, self.sample.tags[path], path)
            variants = self._variants("prediction", path, sample)
            if variants and not any(copies_truth(self.task, each.tallies) for each in variants):
                return path
        return None

    def _variants(self, side: str, path: str, sample: Samples) -> list[Rival]:
        """Score a sample with another column for one side, under each of the task's settings."""
        try:
            tallies = self.task.score(sample).tallies
        except RefevalError:
            return []
        account = f"The column {path} fits far better as the {side}."
        plain = Rival(_OTHER_COLUMN, {"field": {side: path}}, account, tallies)
        variants = [plain]
        for rival in self.task.rivals(sample):
            options = merged_advice(plain.options, rival.options)
            variants.append(plain._replace(options=options, tallies=rival.tallies))
        return variants

    def _is_too_good(self, variants: Sequence[Rival]) -> bool:
        return any(self._overall(each.tallies).max() >= _TOO_GOOD for each in variants)

    def _with_other_columns(self, named: Sequence[str]) -> Iterator[tuple[str, str, Samples]]:
        sample = self.sample
        if "prediction" not in named:
            for path in other_columns(self.task, self.samples, "prediction"):
                yield "prediction", path, with_predictions(sample, sample.tags[path], path)
        if "truth" not in named and "truth.truth" not in named:
            for path in other_columns(self.task, self.samples, "truth"):
                roles = {"truth": sample.tags[path]}
                rows = Rows(path, len(sample), sample.locate, roles, paths={"truth": path})
                try:
                    truth = self.task.read_truth(rows, sample.sizes)
                except RefevalError:
                    continue
                yield "truth", path, replace(sample, truths=truth.values)

    def _overall(self, tallies: Tallies) -> Floats:
        """Compute each metric over the sample, with 0 where it is undefined."""
        return self._computed(tallies.totals())[:, 0]

    def _computed(self, sums: Sums) -> Floats:
        values = self.task.compute(sums)
        undefined = np.zeros(sums.length)
        table = [values.get(metric.name, undefined) for metric in self.task.metrics]
        return np.nan_to_num(np.array(table))

    def _by_row(self, tallies: Tallies) -> Floats:
        return self._computed(_sums_by_row(tallies))

    def _is_clearly_better(self, tallies: Tallies) -> bool:
        """Tell whether a reading beats the run's in any metric, by much and by more than luck."""
        before = self._overall(self.as_read)
        after = self._overall(tallies)
        gains = (after - before).round(9)
        is_large = (gains >= _CLEAR_GAIN) | ((gains >= _GAIN_IF_DOUBLED) & (after >= 2 * before))
        if not is_large.any():
            return False
        if round(after[0], 9) >= _CLOSE_FIT:
            return True
        changes = self._by_row(tallies) - self._by_row(self.as_read)
        return bool((is_large & _is_beyond_luck(changes, _BEYOND_LUCK)).any())

    # Chance.

    def chance(self, metrics: Mapping[str, Floats], statuses: Indices) -> list[Finding]:
        """Warn if shuffled answers score as well, or those of the neighbouring rows far better."""
        assert self.task.chance
        scored = self.rows[statuses[self.rows] == Status.scored]
        if len(np.unique(self.samples.truth_hashes[scored])) < _FEWEST_FOR_CHANCE:
            return []
        values = [metrics[name][0] for name in self.task.chance.metrics if name in metrics]
        is_low = max(values, default=0) <= _HIGHEST_BY_CHANCE
        at_chance = self._as_good_as_shuffled(scored) if is_low else None

        hashes = self.samples.truth_hashes
        shares_truths = np.mean(hashes[1:] == hashes[:-1]) >= _MANY_SHARED_TRUTHS
        shift = self._account_of_shift() if is_low or shares_truths else None
        if at_chance and shift:
            return [warning(CHANCE, f"{at_chance.message} {shift}")]
        if at_chance:
            remedy = (
                "Check that each answer is in its own row, that these are the right columns, "
                "and the answers' space and order."
            )
            return [replace(at_chance, message=f"{at_chance.message} {remedy}")]
        if shift:
            return [warning(SHIFTED, shift)]
        return []

    def _as_good_as_shuffled(self, rows: Indices) -> Finding | None:
        """Say what the answers score in their own rows and in others, if that is much the same."""
        assert self.task.chance
        # In the order of the hashes, a long step never leads to the same truth.
        ordered = self.samples.take(rows[np.argsort(self.samples.truth_hashes[rows])])
        predictions = list(ordered.predictions)
        results = []
        for turn in range(_SHUFFLES + 1):
            step = turn * len(rows) // (_SHUFFLES + 1)
            moved = predictions[step:] + predictions[:step]
            try:
                scores = self.task.score(replace(ordered, predictions=moved))
            except RefevalError:  # As where each mask has its own image's size.
                return None
            results.append(scores.tallies)

        names = [metric.name for metric in self.task.metrics]
        telling = [names.index(name) for name in self.task.chance.metrics]
        in_own_rows, *in_other_rows = results
        actual = self._overall(in_own_rows)[telling]
        shuffled = np.mean(list(map(self._overall, in_other_rows)), axis=0)[telling]
        changes = self._by_row(in_own_rows) - np.mean(
            list(map(self._by_row, in_other_rows)), axis=0
        )
        is_above = actual > self.task.chance.factor * shuffled
        is_above &= _is_beyond_luck(changes[telling], _ABOVE_CHANCE)
        if is_above.any() or actual.max() > _HIGHEST_BY_CHANCE:
            return None
        shown = int(np.argmax(actual + shuffled > 0))
        figures = (
            f"on {len(rows):,} of them, {names[telling[shown]]} is {percent(actual[shown])}, "
            f"and against other rows' truths {percent(shuffled[shown])}."
        )
        is_probable = actual.round(9) > (_FAR_ABOVE_CHANCE * shuffled).round(9)
        is_probable &= _is_beyond_luck(changes[telling], _PROBABLY_ABOVE_CHANCE)
        if is_probable.any():
            return note(CHANCE, f"The answers beat chance, but perhaps by luck: {figures}")
        return warning(CHANCE, f"The answers are no better than chance: {figures}")

    def better_shift(self) -> Shift | None:
        """Find out whether the answers are clearly those of the row before, or of the row after."""
        for step, place in ((1, "before"), (-1, "after")):
            neighbours = np.clip(self.rows + step, 0, len(self.samples) - 1)
            moved = list(take(self.samples.predictions, neighbours))
            with suppress(RefevalError):
                tallies = self.task.score(replace(self.sample, predictions=moved)).tallies
                if self._is_clearly_better(tallies):
                    return Shift(place, tallies)
        return None

    def _account_of_shift(self) -> str | None:
        shift = self.better_shift()
        if not shift:
            return None
        after = self._overall(shift.tallies)
        gains = after - self._overall(self.as_read)
        best = int(np.argmax(gains >= _AS_GOOD * gains.max()))
        return (
            f"Each answer seems to belong to the row {shift.place} it: moved there, "
            f"{self.task.metrics[best].name} would be about {percent(after[best])}. "
            f"{MEND_THE_SCRIPT}"
        )


def _sums_by_row(tallies: Tallies) -> Sums:
    return Sums(tallies.names, tallies.sum_by(np.arange(tallies.size), tallies.size))


def _is_beyond_luck(changes: Floats, deviations: float) -> Flags:
    """Tell for each metric whether its rows' changes add up to more than random signs would."""
    is_beyond: Flags = changes.sum(axis=1) >= deviations * np.linalg.norm(changes, axis=1)
    return is_beyond
