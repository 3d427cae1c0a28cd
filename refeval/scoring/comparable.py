"""Which samples of two runs belong together, and whether the runs can be compared at all."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from refeval.core.column import Indices, as_list, take
from refeval.core.errors import RefevalError
from refeval.core.phrases import first_few
from refeval.core.run import Run
from refeval.core.sample import Status
from refeval.formats.values import as_names
from refeval.scoring.ids import SCOPES


def _rules(run: Run) -> dict[str, str]:
    task, *parts = run.signature.split("|")
    return {"task": task} | dict(part.partition(":")[::2] for part in parts)


def _rows_by_key(run: Run, scopes: Sequence[str], *, answered_only: bool) -> dict[tuple[Any, ...], int]:
    samples = run.outcomes.samples
    keys = zip(samples.ids, *(as_names(list(samples.tags[scope])) for scope in scopes), strict=True)
    kept = (samples.statuses != Status.missing).tolist()
    return {key: row for row, key in enumerate(keys) if kept[row] or not answered_only}


def paired_rows(baseline: Run, other: Run, *, partial: bool) -> tuple[Indices, Indices]:
    where, ours, theirs = f"{baseline.name} and {other.name}", _rules(baseline), _rules(other)
    for name in sorted({*ours, *theirs} - {"n", "truth", "partial"}, key=lambda name: (name != "task", name)):
        if ours.get(name) != theirs.get(name):
            cause = f"they were scored by different rules: {name} is {ours.get(name)} and {theirs.get(name)}"
            raise RefevalError(cause, where=where, remedy="Score both with the same settings.")
    # Split and seed take part only where ids need them: two runs may well differ in their seed.
    runs = (baseline, other)
    repeats = any(len(set(run.outcomes.samples.ids)) < len(run.outcomes) for run in runs)
    scopes = [scope for scope in SCOPES if repeats and all(scope in run.outcomes.samples.tags for run in runs)]
    if repeats and any(len(_rows_by_key(run, scopes, answered_only=False)) < len(run.outcomes) for run in runs):
        raise RefevalError(
            "only one of them has splits or seeds, and its ids repeat", where=where, remedy="Give both that column."
        )
    first, second = (_rows_by_key(run, scopes, answered_only=partial) for run in runs)
    shared, alone = [key for key in first if key in second], first.keys() ^ second.keys()
    if not shared or (alone and not partial):
        examples = first_few(key[0] for key in alone)
        cause = f"they are over different samples: {len(shared):,} are in both, and {len(alone):,} in one ({examples})"
        raise RefevalError(
            cause, where=where, remedy="Use --partial for those in common." if shared else "Give both the same ids."
        )
    rows = np.array([first[key] for key in shared]), np.array([second[key] for key in shared])
    whole = len(shared) == len(baseline.outcomes) == len(other.outcomes)
    if ours["truth"] != theirs["truth"] if whole else _truths_differ(baseline, other, *rows):
        raise RefevalError(
            "their samples have the same ids but another truth",
            where=where,
            remedy="Score both against the same annotations.",
        )
    return rows


def _truths_differ(baseline: Run, other: Run, ours: Indices, theirs: Indices) -> bool:
    first, second = _truths(baseline, ours), _truths(other, theirs)
    if baseline.task == "box":
        return not np.allclose(first, second, atol=0.02)
    return any(one != another for one, another in zip(first, second, strict=True) if None not in (one, another))


def _truths(run: Run, rows: Indices) -> list[Any]:
    """A label's path may differ for the same pixels, so labels and masks are known by their areas."""
    if run.task in ("mask", "fewshot"):
        return [reading.get("true") for reading in take(run.outcomes.readings, rows)]
    if run.task == "semantic":
        tallies = (run.outcomes[row].tally for row in rows.tolist())
        return [{name: area for name, area in tally.items() if name.startswith("true")} for tally in tallies]
    truths = as_list(take(run.outcomes.samples.truths, rows))
    return list(map(sorted, truths)) if run.task == "caption" else truths
