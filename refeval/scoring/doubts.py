"""The checks on every guess: rival readings, chance, and what was left out of the replies.

They score samples anew, of the run and of its weakest part, so they cost little on a large file.
They look at the truth, and so only make findings: a score never takes its reading from here.
`tasks.recorded` holds the fourth check, against what the file itself records.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from refeval.core.errors import RefevalError
from refeval.core.messages import Finding, as_flags, percent, warning
from refeval.core.samples import Samples
from refeval.core.tallies import Tallies
from refeval.scoring.checker import (
    CHANCE,
    MEND_THE_SCRIPT,
    PART_MISREAD,
    SHIFTED,
    Checker,
    copies_truth,
    sample_rows,
)
from refeval.scoring.weak_parts import Part, weak_parts
from refeval.tasks.protocol import Rival, Scores, Task

# Any reading beats that of rows that were chosen for their low score. To explain a weak part, it
# must close this share of the gap to the other rows.
_GAP_CLOSED = 0.5


def doubts(task: Task, samples: Samples, scores: Scores, named: Sequence[str]) -> list[Finding]:
    """Run the checks on a scored run. `named` are the roles whose columns the user has chosen."""
    if scores.truth_hashes is not None:
        samples = replace(samples, truth_hashes=scores.truth_hashes)
    rows = sample_rows(samples, task.sample_size)
    if not len(rows):
        return []
    checker = Checker(task.with_guesses(scores.guesses).for_checks(), samples, rows)
    findings = [*task.dropped(checker.sample), *_copied_truth(checker, named)]
    rival = checker.better_rival(checker.rivals(named))
    if rival:
        findings.append(warning(rival.code, rival.account, rival.options))

    is_explained = any(finding.code in task.explanations for finding in scores.findings)
    if not task.chance or is_explained:
        return findings
    of_whole = checker.chance(task.compute(scores.tallies.totals()), scores.statuses)
    if rival or any(finding.code == CHANCE for finding in of_whole):
        return findings + of_whole
    # Rows that are late from some place on are also late on the whole. The part says more.
    return findings + (_misread_part(checker, scores, named) or of_whole)


def _copied_truth(checker: Checker, named: Sequence[str]) -> list[Finding]:
    """Warn of predictions that are the truth itself, where another column could be the model's."""
    if "prediction" in named:
        return []
    column = checker.column_of_a_model()
    if not column or not copies_truth(checker.task, checker.as_read):
        return []
    message = (
        f"Nearly every answer in {checker.samples.prediction_column} is exactly its truth, "
        f"as in a file for fine-tuning. The model's answers may be those in {column}."
    )
    return [warning("truth-copied", message, {"field": {"prediction": column}})]


def _misread_part(whole: Checker, scores: Scores, named: Sequence[str]) -> list[Finding]:
    """Warn of a split or a stretch of rows whose low score another reading or a shift explains."""
    for part in weak_parts(whole.samples, scores):
        # By itself, a part may be taken for a space in which it cannot be placed.
        with suppress(RefevalError):
            finding = _PartChecker(whole, scores, part).finding(named)
            if finding:
                return [finding]
    return []


class _PartChecker:
    """Holds a sample of a weak part, in other readings, against a sample of the other rows."""

    def __init__(self, whole: Checker, scores: Scores, part: Part) -> None:
        task = whole.task
        samples = whole.samples
        # Tallies that depend on the other samples cannot be held against those of a sample.
        tallies = None if task.weighs_by_corpus else scores.tallies
        inside = sample_rows(samples, task.sample_size, among=part.rows)
        outside = sample_rows(samples, task.sample_size, among=part.rest)
        self.checker = Checker(task, samples, inside, tallies)
        rest = Checker(task, samples, outside, tallies)

        self.name = part.name
        self.guesses_of_run = scores.guesses
        self.metric = rest.by_itself.headline if tallies is None else scores.headline
        self.before = self.checker.value(self.metric, self.checker.as_read)
        self.of_rest = rest.value(self.metric, rest.as_read)

    def finding(self, named: Sequence[str]) -> Finding | None:
        """Give the warning, if a shift or a rival reading explains the part."""
        shift = self.checker.better_shift()
        if shift and self._is_explained_by(shift.tallies):
            change = f"With each answer moved to the row {shift.place} it"
            return warning(SHIFTED, f"{self._account(change, shift.tallies)} {MEND_THE_SCRIPT}")

        rivals = [*self._own_reading(), *self.checker.rivals(named)]
        rivals = [rival._replace(is_evident=False) for rival in rivals]
        rival = self.checker.better_rival(rivals)
        if not rival or not self._is_explained_by(rival.tallies):
            return None
        # The flags are not given as options, since they would spoil the other rows.
        account = self._account(f"By themselves, with {as_flags(rival.options)}", rival.tallies)
        remedy = "Write all rows in one way, or score these separately."
        return warning(PART_MISREAD, f"{account} {remedy}")

    def _own_reading(self) -> list[Rival]:
        """Offer the settings that the part's rows alone suggest, if they are not the run's."""
        scores = self.checker.by_itself
        options = {}
        for key, value in scores.guesses.items():
            if value != self.guesses_of_run.get(key):
                options[key] = value
        if not options:
            return []
        return [Rival(PART_MISREAD, options, "", scores.tallies)]

    def _is_explained_by(self, tallies: Tallies) -> bool:
        gain = self.checker.value(self.metric, tallies) - self.before
        gap = self.of_rest - self.before
        return gap > 0 and round(gain / gap, 9) >= _GAP_CLOSED

    def _account(self, change: str, tallies: Tallies) -> str:
        after = self.checker.value(self.metric, tallies)
        return (
            f"{self.name} have {self.metric} about {percent(self.before)}, and the others "
            f"{percent(self.of_rest)}. {change}, they would have about {percent(after)}."
        )
