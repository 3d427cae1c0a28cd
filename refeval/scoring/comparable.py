"""Which samples of two runs belong together, and whether the runs can be compared at all."""

from collections.abc import Hashable, Iterable, Sequence
from itertools import chain

import numpy as np

from refeval.core.columns import Categories, Indices
from refeval.core.errors import RefevalError
from refeval.core.messages import first_few
from refeval.core.run import Run
from refeval.core.samples import Samples, Status
from refeval.formats.values import as_names
from refeval.scoring.ids import SCOPES
from refeval.scoring.signature import parts_of
from refeval.tasks.protocol import Task


def paired_rows(task: Task, baseline: Run, other: Run, *, partial: bool) -> tuple[Indices, Indices]:
    where = f"{baseline.name} and {other.name}"
    ours, theirs = parts_of(baseline.signature), parts_of(other.signature)
    for name in sorted(
        {*ours, *theirs} - {"n", "truth", "partial"}, key=lambda name: (name != "task", name)
    ):
        if ours.get(name) != theirs.get(name):
            cause = f"they were scored by different rules: {name} is {ours.get(name)} and {theirs.get(name)}"
            raise RefevalError(cause, where=where, remedy="Score both with the same settings.")
    first, second = _shared_rows(
        baseline.outcomes.samples, other.outcomes.samples, where, partial=partial
    )
    if len(first) == len(baseline.outcomes) == len(other.outcomes):
        same_truths = ours["truth"] == theirs["truth"]
    else:
        same_truths = task.same_truths(baseline.outcomes.take(first), other.outcomes.take(second))
    if not same_truths:
        remedy = "Score both against the same annotations."
        raise RefevalError(
            "their samples have the same ids but another truth", where=where, remedy=remedy
        )
    return first, second


def _shared_rows(
    ours: Samples, theirs: Samples, where: str, *, partial: bool
) -> tuple[Indices, Indices]:
    """In our order. With `partial`, those that both answered."""
    our_keys, their_keys = _keys(ours, theirs, where)
    our_rows, their_rows = (
        np.flatnonzero((each.statuses != Status.missing) | (not partial)) for each in (ours, theirs)
    )
    in_theirs = np.isin(our_keys[our_rows], their_keys[their_rows])
    in_ours = np.isin(their_keys[their_rows], our_keys[our_rows])
    if not in_theirs.any() or not (partial or (in_theirs.all() and in_ours.all())):
        alone = [ours.ids[row] for row in our_rows[~in_theirs]] + [
            theirs.ids[row] for row in their_rows[~in_ours]
        ]
        cause = f"they are over different samples: {in_theirs.sum():,} are in both, and {len(alone):,} in one"
        remedy = (
            "Use --partial for those in common." if in_theirs.any() else "Give both the same ids."
        )
        raise RefevalError(f"{cause} ({first_few(alone)})", where=where, remedy=remedy)
    their_row_of_key = np.empty(len(ours) + len(theirs), dtype=np.intp)
    their_row_of_key[their_keys] = np.arange(len(theirs))
    shared = our_rows[in_theirs]
    return shared, their_row_of_key[our_keys[shared]]


def _keys(ours: Samples, theirs: Samples, where: str) -> list[Indices]:
    """A number for each sample, the same on both sides."""
    shared_scopes = [scope for scope in SCOPES if scope in ours.tags and scope in theirs.tags]
    # Split and seed take part only where ids need them: two runs may well differ in their seed.
    for scopes in ([], shared_scopes):
        codes = Categories.of(chain(_scoped_ids(ours, scopes), _scoped_ids(theirs, scopes))).codes
        keys = [codes[: len(ours)], codes[len(ours) :]]
        if all(np.bincount(each).max() == 1 for each in keys):
            return keys
    cause = "only one of them has splits or seeds, and its ids repeat"
    raise RefevalError(cause, where=where, remedy="Give both that column.")


def _scoped_ids(samples: Samples, scopes: Sequence[str]) -> Iterable[Hashable]:
    columns = [as_names(samples.tags[scope]) for scope in scopes]
    return zip(samples.ids, *columns, strict=True) if columns else samples.ids
