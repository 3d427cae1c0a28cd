"""Pair the samples of two runs, and tell which of them were fixed or broken."""

from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from refeval.core.columns import Flags, Indices
from refeval.core.errors import RefevalError
from refeval.core.join import UNPAIRED, join
from refeval.core.messages import first_few, natural_order
from refeval.core.run import Run
from refeval.core.samples import SCOPES, Outcomes, Samples, Status
from refeval.formats.values import as_names
from refeval.scoring.narrowing import PART_OF, part_of
from refeval.scoring.summary import signature_parts
from refeval.tasks.protocol import Task

# A sample's score that moves by less has only been summed in another order.
_SMALLEST_CHANGE = 1e-9


class Pairing(NamedTuple):
    """The samples that a run shares with the baseline, and how each has changed."""

    rows: Indices
    """Their rows in the baseline."""
    before: Outcomes
    after: Outcomes
    fixed: Flags
    broken: Flags


def pair_runs(task: Task, baseline: Run, other: Run, *, partial: bool) -> Pairing:
    """Pair a run's samples with the baseline's, or raise an error if they cannot be compared."""
    where = f"{baseline.name} and {other.name}"
    _refuse_other_rules(baseline, other, where)
    rows, other_rows = _shared_rows(baseline, other, where, partial=partial)
    before = baseline.outcomes.take(rows)
    after = other.outcomes.take(other_rows)

    truths = {signature_parts(run.signature)["truth"] for run in (baseline, other)}
    is_whole = len(rows) == len(baseline.outcomes) == len(other.outcomes)
    if is_whole and not any(PART_OF in truth for truth in truths):
        same_truths = len(truths) == 1
    else:
        same_truths = task.same_truths(before, after)
    if not same_truths:
        cause = "their samples have the same ids but another truth"
        raise RefevalError(cause, where=where, remedy="Score both against the same annotations.")

    before, _ = part_of(baseline, before)
    after, _ = part_of(other, after)
    change = after.scores - before.scores
    if task.has_hits:
        change = before.missed.astype(float) - after.missed
    return Pairing(rows, before, after, change > _SMALLEST_CHANGE, change < -_SMALLEST_CHANGE)


def _refuse_other_rules(baseline: Run, other: Run, where: str) -> None:
    rules = signature_parts(baseline.signature)
    other_rules = signature_parts(other.signature)
    for name in ["task", *sorted({*rules, *other_rules} - {"n", "truth", "partial"})]:
        if rules.get(name) != other_rules.get(name):
            values = f"{rules.get(name)} and {other_rules.get(name)}"
            cause = f"they were scored by different rules: {name} is {values}"
            raise RefevalError(cause, where=where, remedy="Run both with the same settings.")


def _shared_rows(
    baseline: Run, other: Run, where: str, *, partial: bool
) -> tuple[Indices, Indices]:
    """Find each shared sample's row in both runs. With `partial`, only those that both answered."""
    samples = baseline.outcomes.samples
    other_samples = other.outcomes.samples
    partners = _join_runs(samples, other_samples, where)
    rows = np.flatnonzero(partners != UNPAIRED)
    counted = np.ones(len(samples), dtype=bool)
    other_counted = np.ones(len(other_samples), dtype=bool)
    if partial:
        counted = samples.statuses != Status.missing
        other_counted = other_samples.statuses != Status.missing
        rows = rows[counted[rows] & other_counted[partners[rows]]]
    other_rows = partners[rows]
    if len(rows) and (partial or len(rows) == len(samples) == len(other_samples)):
        return rows, other_rows

    counted[rows] = False
    other_counted[other_rows] = False
    alone = sorted_names(samples, np.flatnonzero(counted))
    alone += sorted_names(other_samples, np.flatnonzero(other_counted))
    raise RefevalError(
        f"they are over different samples: {len(rows):,} are in both, "
        f"and {len(alone):,} in one ({first_few(alone)})",
        where=where,
        remedy="Use --partial for those in common." if len(rows) else "Give both the same ids.",
    )


def _join_runs(samples: Samples, other: Samples, where: str) -> Indices:
    """Join on the id. Split and seed take part only if needed: runs may differ in their seed."""
    pairs = join(as_names(samples.ids), as_names(other.ids))
    if pairs.has_repeats:
        scopes = [*SCOPES, *samples.ids_within]
        scopes = [scope for scope in scopes if scope in samples.tags and scope in other.tags]
        pairs = join(_scoped_ids(samples, scopes), _scoped_ids(other, scopes))
    if pairs.has_repeats:
        cause = "only one of them has splits or seeds, and its ids repeat"
        raise RefevalError(cause, where=where, remedy="Give both that column.")
    return pairs.partners


def _scoped_ids(samples: Samples, scopes: Sequence[str]) -> Iterable[Hashable]:
    columns = [as_names(samples.tags[scope]) for scope in scopes]
    return zip(samples.ids, *columns, strict=True)


def sorted_names(samples: Samples, rows: Indices) -> list[str]:
    return sorted((samples.names[row] for row in rows.tolist()), key=natural_order)
