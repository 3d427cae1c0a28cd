"""Test advice before it is given: score the run under it, and put the result into the message.

Advice is made whole. If following it leads to more advice, that is added and tried too, so that
one step ends at the promised number.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from refeval.core.errors import RefevalError
from refeval.core.messages import Advice, Finding, as_flags, count, merged_advice, warnings_first
from refeval.core.run import Estimate, Run
from refeval.scoring.checker import CHANCE, PART_MISREAD, copies_truth
from refeval.tasks.registry import task_of_run

# Each trial joins the files again, so a file with many odd columns must not try them all.
_MOST_TRIALS = 12
_MOST_CHOICES_SHOWN = 3
_MOST_SLICES_SHOWN = 4
# Another metric is shown beside the headline if it moves this much, and twice as far.
_TELLING_CHANGE = 0.02
_HIGH_HEADLINE = 0.5


class Trial(NamedTuple):
    """A run under other settings, and whether it is of a sample only."""

    run: Run
    is_sampled: bool = False


Rescore = Callable[[Advice], Trial]
"""Scores the same inputs with some more settings, or raises a RefevalError."""


def with_tested_advice(run: Run, rescore: Rescore) -> Run:
    """Try each finding's options. Those that work come first, and the others are taken off."""
    tester = _Tester(rescore)
    advised: list[tuple[Finding, _Result]] = []
    others = []
    for finding in run.findings:
        result = tester.whole(finding.options) if finding.options else None
        if result and _is_worth_giving(result, finding, _merit(run)):
            advised.append((finding, result))
        elif not (result and _is_about_reading(finding)):  # Else the trial has refuted it.
            others.append(replace(finding, options={}))
    if not advised:
        return replace(run, findings=others)

    advised.sort(key=lambda pair: (pair[0].level != "warning", -pair[1].merit))
    best = advised[0][1]
    findings: list[Finding] = []
    told: list[Advice] = []
    for finding, result in advised:
        # Two accounts of one misreading would only differ in words, or contradict each other.
        if _is_about_reading(finding) and finding.code not in best.codes and _has_reading(findings):
            continue
        message = finding.message
        if result.options not in told:
            message += f" {_promise(run, result)}"
        if _is_about_reading(finding) and result.codes & {finding.code, PART_MISREAD}:
            message += " A warning would remain, so that is not the whole fault."
        told.append(result.options)
        findings.append(replace(finding, message=message, options=result.options))
    for finding in others:
        is_told = any(finding.code == other.code for other in findings)
        if not _is_about_reading(finding) or (finding.code in best.codes and not is_told):
            findings.append(finding)
    return replace(run, findings=warnings_first(findings))


def add_tested_advice(error: RefevalError, rescore: Rescore) -> None:
    """Try what might get past an error, and add to its message what each would score."""
    tester = _Tester(rescore)
    results: list[_Result] = []
    for advice in error.worth_trying:
        result = tester.whole(advice)
        is_new = result and all(result.options != other.options for other in results)
        if result and is_new and not result.is_at_chance:
            results.append(result)
    if not results:
        return
    results = [result for result in results if result.merit] or results
    results.sort(key=lambda result: (result.copies_truth, -result.merit))
    accounts = []
    for result in results[:_MOST_CHOICES_SHOWN]:
        headline = result.trial.run.headline
        score = _figures_of_slices(result) or _figure(result.trial, headline)
        account = f"{as_flags(result.options)} gives {headline} {score}"
        if result.copies_truth and not results[0].copies_truth:
            account += ", but only as one column copies the other"
        accounts.append(account)
    error.options = results[0].options
    error.args = (f"{error} Tried: {'; '.join(accounts)}.",)


class _Result(NamedTuple):
    """Whole advice, and what it leads to."""

    options: Advice
    trial: Trial

    @property
    def codes(self) -> set[str]:
        """The codes of the findings that remain."""
        return {finding.code for finding in self.trial.run.findings}

    @property
    def is_at_chance(self) -> bool:
        return CHANCE in self.codes or not self.trial.run.counts["scored"]

    @property
    def copies_truth(self) -> bool:
        """Whether it names a column with which the truth is scored against itself."""
        if self.options.get("field", {}).keys().isdisjoint(["prediction", "truth"]):
            return False
        return copies_truth(task_of_run(self.trial.run), self.trial.run.outcomes.tallies)

    @property
    def merit(self) -> float:
        return _merit(self.trial.run)


class _Tester:
    """Scores each piece of advice once, up to a limit."""

    def __init__(self, rescore: Rescore) -> None:
        self._rescore = rescore
        self._outcomes: dict[str, Trial | RefevalError] = {}

    def whole(self, advice: Advice) -> _Result | None:
        """Follow advice, and any that it leads to. None if it ends in an error."""
        outcome = self._try(advice)
        if outcome is None:
            return None
        if isinstance(outcome, RefevalError):
            return self._best_of(advice, outcome.worth_trying)

        warnings = [finding for finding in outcome.run.findings if finding.level == "warning"]
        result = _Result(advice, outcome)
        for finding in warnings:
            further = self._best_of(advice, [finding.options])
            if further and _is_worth_giving(further, finding, result.merit):
                return further
        return result

    def _best_of(self, advice: Advice, additions: Sequence[Advice]) -> _Result | None:
        results = []
        for addition in additions:
            longer = merged_advice(advice, addition)
            # Advice that takes back a part of itself could go round in circles.
            if longer != advice and merged_advice(longer, advice) == longer:
                results.append(self.whole(longer))
        return max(filter(None, results), key=lambda result: result.merit, default=None)

    def _try(self, advice: Advice) -> Trial | RefevalError | None:
        key = as_flags(dict(sorted(advice.items())))
        if key not in self._outcomes and len(self._outcomes) < _MOST_TRIALS:
            try:
                self._outcomes[key] = self._rescore(advice)
            except RefevalError as error:
                self._outcomes[key] = error
        return self._outcomes.get(key)


def _is_about_reading(finding: Finding) -> bool:
    """Tell the findings that guess from a low score that something was misread."""
    return finding.code in (CHANCE, "coords-mismatch", "column-mismatch")


def _is_worth_giving(result: _Result, finding: Finding, merit: float) -> bool:
    """Tell whether advice has held up. Another reading must beat chance, and raise the headline.

    A headline that is high already need only stay so. Boxes that are merely larger raise neither.
    """
    if not _is_about_reading(finding):
        return True
    stays_high = result.merit >= max(merit - _TELLING_CHANGE, _HIGH_HEADLINE)
    return not result.is_at_chance and (result.merit > merit or stays_high)


def _merit(run: Run) -> float:
    return run.metrics[run.headline].value or 0.0


def _has_reading(findings: Sequence[Finding]) -> bool:
    return any(map(_is_about_reading, findings))


def _promise(run: Run, result: _Result) -> str:
    """Say what the run scores, and what it would score under the advice."""
    trial = result.trial
    as_it_is = Trial(run)
    headline = trial.run.headline
    flags = as_flags(result.options)
    of_slices = _figures_of_slices(result)
    if of_slices:
        return f"With {flags}, {headline} would be {of_slices}."
    if headline not in run.metrics:
        return f"With {flags}, {headline} would be {_figure(trial, headline)}."

    promise = (
        f"{headline} is {_figure(as_it_is, headline)}; "
        f"with {flags} it would be {_figure(trial, headline)}"
    )
    if trial.run.counts["total"] != run.counts["total"] and not trial.is_sampled:
        promise += f", on {count(trial.run.counts['total'], 'sample')}"
    changes = {}
    for name in run.metrics.keys() & trial.run.metrics.keys():
        changes[name] = (trial.run.metrics[name].value or 0) - (run.metrics[name].value or 0)
    telling = max(sorted(changes), key=changes.__getitem__)
    if changes[telling] >= max(_TELLING_CHANGE, 2 * abs(changes[headline])):
        promise += f", and {telling} {_figure(trial, telling)}, not {_figure(as_it_is, telling)}"
    return f"{promise}."


def _figures_of_slices(result: _Result) -> str | None:
    """Give each slice's headline, if the advice is to slice. Their pooled number is of no use."""
    if "by" not in result.options:
        return None
    run = result.trial.run
    field = result.options["by"][-1]
    figures = []
    for name, part in run.slices[field].items():
        figures.append(f"{_figure(result.trial, run.headline, part.metrics)} for {field} {name}")
    shown = ", ".join(figures[:_MOST_SLICES_SHOWN])
    if len(figures) > _MOST_SLICES_SHOWN:
        shown += f" and {len(figures) - _MOST_SLICES_SHOWN:,} more"
    return shown


def _figure(trial: Trial, name: str, metrics: Mapping[str, Estimate] | None = None) -> str:
    """Write one of the run's metrics, or of a slice's `metrics`, as tables show it."""
    value = (metrics or trial.run.metrics)[name].value
    if value is None:
        return "undefined"
    scale = next(metric.scale for metric in task_of_run(trial.run).metrics if metric.name == name)
    if trial.is_sampled:
        return f"about {value * scale:.1f}"
    return f"{value * scale:.2f}"
