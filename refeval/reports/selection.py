"""Choose the samples that a gallery shows or an export writes, and what they can be filtered by."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from refeval.core.columns import Categories, Flags, Indices
from refeval.core.errors import RefevalError
from refeval.core.join import UNPAIRED
from refeval.core.messages import count, quote, suggest
from refeval.core.run import Run
from refeval.core.samples import STATUS_NAMES, Outcomes
from refeval.scoring.pairing import Pairing
from refeval.scoring.slices import SampleColumns
from refeval.tasks.protocol import Task
from refeval.tasks.registry import task_of_run

# Nobody scrolls through a longer list. The search finds such values.
_MOST_CHOICES = 1000
_MISSES = "all misses"

Choices = Mapping[str, Flags]
"""For each choice of a filter, the samples that fall under it."""


class Facet(NamedTuple):
    """One filter."""

    key: str
    label: str
    choices: Mapping[str, Indices]
    """For each choice, the places in the selection of the samples that fall under it."""


class Selection(NamedTuple):
    """Samples of one run or of several, the worst first."""

    title: str
    names: Sequence[str]
    runs: Sequence[Run]
    rows: Sequence[Indices]
    """For each run, its row of each sample, or UNPAIRED."""
    is_miss: Flags
    kinds: Categories
    """Where not all misses fit, their kinds take turns."""
    facets: Sequence[Facet]

    def choices(self, key: str) -> Mapping[str, Indices]:
        """Give the choices of the filter with this key, if there is one."""
        return next((facet.choices for facet in self.facets if facet.key == key), {})


def cause_in_words(task: Task, cause: str | None) -> str:
    """Write a cause as tables do, and name the lack of one."""
    if cause:
        return cause.replace("-", " ")
    return "hit" if task.has_hits else "scored"


def change_in_words(task: Task) -> tuple[str, str]:
    """Name the samples that a run has made better, and those that it has made worse."""
    return ("fixed", "broken") if task.has_hits else ("better", "worse")


# One run.


def worst_first(run: Run) -> Indices:
    """Order a run's rows by score. Among equals, those that have an answer to read come first."""
    outcomes = run.outcomes
    answered = outcomes.samples.answered
    scores = np.where(np.isnan(outcomes.scores), np.where(answered, np.inf, 0), outcomes.scores)
    tie_breaks = np.nan_to_num(task_of_run(run).tie_breaks(outcomes))
    rows: Indices = np.lexsort((~outcomes.missed, tie_breaks, ~answered, scores))
    return rows


def chosen_rows(run: Run, only: Sequence[str], worst: int | None) -> Indices:
    """Give the rows that `--only` and `--worst` choose, the worst first."""
    rows = worst_first(run)
    if only:
        choices = _words_of_outcomes(run.outcomes)
        rows = rows[_any_of(only, choices, len(rows))[rows]]
    if worst:  # A sample without an answer has nothing to show.
        is_unanswered = ~run.outcomes.samples.answered[rows]
        rows = rows[np.argsort(is_unanswered, kind="stable")][:worst]
    return rows


def select_of_run(run: Run, rows: Indices) -> Selection:
    """Make the selection of these rows of a run."""
    outcomes = run.outcomes
    task = task_of_run(run)
    causes = _causes(task, [outcomes])
    facets = [_facet("cause", "cause", causes, rows)] if outcomes.missed.any() else []
    statuses = {name: outcomes.samples.statuses == code for code, name in enumerate(STATUS_NAMES)}
    if sum(chosen.any() for chosen in statuses.values()) > 1:
        facets.append(_facet("status", "status", statuses, rows))
    facets += _slice_facets(run, list(run.slices), rows)

    facets.append(_facet("finding", "named by", _named_by_findings(run, outcomes), rows))

    title = "Samples"
    if len(rows) < len(outcomes):
        title = f"{len(rows):,} chosen of {count(len(outcomes), 'sample')}"
    return Selection(
        title=title,
        names=[outcomes.samples.names[row] for row in rows.tolist()],
        runs=[run],
        rows=[rows],
        is_miss=outcomes.missed[rows],
        kinds=outcomes.causes.take(rows),
        facets=[facet for facet in facets if facet.choices],
    )


def _words_of_outcomes(outcomes: Outcomes) -> dict[str, Flags]:
    """List what `--only` may name, each with its samples."""
    words = {"misses": outcomes.missed, "hits": ~outcomes.missed}
    for code, status in enumerate(STATUS_NAMES):
        words[status] = outcomes.samples.statuses == code
    for code, cause in enumerate(outcomes.causes.names):
        if cause and (outcomes.causes.codes == code).any():
            words[cause] = words.get(cause, False) | (outcomes.causes.codes == code)
    return words


def _any_of(only: Sequence[str], choices: Choices, size: int) -> Flags:
    chosen = np.zeros(size, dtype=bool)
    for written in only:
        word = _as_word(written)
        if word not in choices:
            cause = f"no sample is {quote(written)}"
            raise RefevalError(cause, where="--only", remedy=suggest(word, choices))
        chosen |= choices[word]
    return chosen


def _as_word(written: str) -> str:
    return written.lower().replace(" ", "-").replace("_", "-")


# A comparison.


def select_changed(
    runs: Sequence[Run],
    pairings: Sequence[Pairing],
    fields: Sequence[str],
    only: Sequence[str],
    named: Indices | None = None,
) -> Selection:
    """Select the samples that any run has fixed or broken, the largest loss first.

    With `named`, select those rows of the baseline instead, be they changed or not.
    """
    baseline = runs[0]
    task = task_of_run(baseline)
    size = len(baseline.outcomes)
    up, down = change_in_words(task)

    partners = [np.arange(size)]
    changes = []
    least_gain = np.full(size, np.inf)
    for pairing in pairings:
        partners.append(_spread(pairing, np.arange(len(pairing.rows)), size, UNPAIRED))
        fixed = _spread(pairing, pairing.fixed, size, False)
        broken = _spread(pairing, pairing.broken, size, False)
        changes.append({down: broken, up: fixed})
        gain = _spread(
            pairing, np.nan_to_num(pairing.after.scores - pairing.before.scores), size, 0
        )
        least_gain = np.where(fixed | broken, np.minimum(least_gain, gain), least_gain)
    is_broken = np.any([change[down] for change in changes], axis=0)
    is_fixed = np.any([change[up] for change in changes], axis=0)

    # The cause of a fixed sample is the baseline's, and that of a broken one the other run's.
    causes: dict[str, Flags] = {}
    for pairing in pairings:
        for name, chosen in _causes(task, [pairing.before, pairing.after]).items():
            if name not in (_MISSES, cause_in_words(task, None)):
                causes[name] = causes.get(name, False) | _spread(pairing, chosen, size, False)

    is_chosen = is_fixed | is_broken
    directions = {"fixed": is_fixed, "broken": is_broken, "better": is_fixed, "worse": is_broken}
    words = directions | {_as_word(name): chosen for name, chosen in causes.items()}
    of_direction = [word for word in only if _as_word(word) in directions]
    for group in filter(None, [of_direction, [word for word in only if word not in of_direction]]):
        is_chosen &= _any_of(group, words, size)
    rows = np.lexsort((least_gain, ~is_broken))
    rows = rows[is_chosen[rows]] if named is None else named[partners[1][named] != UNPAIRED]

    facets = []
    for number, (run, change) in enumerate(zip(runs[1:], changes, strict=True)):
        label = "change" if len(changes) == 1 else run.name
        facets.append(_facet(change_key(number), label, change, rows))
    facets += [_facet("cause", "cause", causes, rows), *_slice_facets(baseline, fields, rows)]

    named_by: dict[str, Flags] = {}
    sides = [(pairings[0], pairings[0].before), *((each, each.after) for each in pairings)]
    for run, (pairing, outcomes) in zip(runs, sides, strict=True):
        for code, is_named in _named_by_findings(run, outcomes).items():
            named_by[f"{run.name}: {code}"] = _spread(pairing, is_named, size, False)
    facets.append(_facet("finding", "named by", named_by, rows))

    # A part of a run may have been scored anew, and the cards show the scores that were compared.
    shown = [
        replace(run, outcomes=each.after) for run, each in zip(runs[1:], pairings, strict=True)
    ]
    names = [baseline.outcomes.samples.names[row] for row in rows.tolist()]
    if len(pairings) == 1:
        baseline = replace(baseline, outcomes=pairings[0].before)
        partners[0] = partners[1]
    return Selection(
        title=f"{up.capitalize()} and {down} samples",
        names=names,
        runs=[baseline, *shown],
        rows=[partner[rows] for partner in partners],
        is_miss=np.ones(len(rows), dtype=bool),
        kinds=Categories(np.select([is_broken, is_fixed], [0, 1], 2)[rows], [down, up, "same"]),
        facets=[facet for facet in facets if facet.choices],
    )


def change_key(number: int) -> str:
    """Give the key of the filter by the changes in one of the runs after the baseline."""
    return f"change{number + 1}" if number else "change"


def _spread(pairing: Pairing, values: np.ndarray, size: int, absent: float) -> np.ndarray:
    """Put a value for each shared sample into the baseline's rows."""
    spread = np.full(size, absent, dtype=values.dtype)
    spread[pairing.rows] = values
    return spread


# Filters.


def _facet(key: str, label: str, choices: Choices, rows: Indices) -> Facet:
    places = {name: np.flatnonzero(chosen[rows]) for name, chosen in choices.items()}
    return Facet(key, label, {name: each for name, each in places.items() if len(each)})


def _causes(task: Task, sides: Sequence[Outcomes]) -> dict[str, Flags]:
    """Give the samples that have each cause on any side, the commonest cause first."""
    causes: dict[str, Flags] = {}
    for outcomes in sides:
        for code, cause in enumerate(outcomes.causes.names):
            name = cause_in_words(task, cause)
            causes[name] = causes.get(name, False) | (outcomes.causes.codes == code)
    hit = cause_in_words(task, None)
    names = sorted(causes, key=lambda name: (name == hit, -int(causes[name].sum()), name))
    ordered = {name: causes[name] for name in names if causes[name].any()}
    if len(ordered.keys() - {hit}) > 1:
        return {_MISSES: sides[0].missed, **ordered}
    return ordered


def _named_by_findings(run: Run, outcomes: Outcomes) -> dict[str, Flags]:
    named: dict[str, Flags] = {}
    for finding in run.findings:
        is_named = np.isin(outcomes.samples.numbers, finding.about)
        named[finding.code] = named.get(finding.code, False) | is_named
    return named


def _slice_facets(run: Run, fields: Sequence[str], rows: Indices) -> list[Facet]:
    task = task_of_run(run)
    columns = SampleColumns(task, run.outcomes.samples)
    parts = task.parts(run.outcomes)
    facets = []
    for field in fields:
        choices: dict[str, Indices] = {}
        if field in parts:
            for name, part in parts[field].items():
                choices[name] = np.flatnonzero(np.isin(rows, part.rows))
        elif columns.has(field):
            choices = columns.read(field).take(rows).rows_by_name()
        if 1 < len(choices) <= _MOST_CHOICES:
            facets.append(Facet(f"{'part' if field in parts else 'by'}-{field}", field, choices))
    return facets
