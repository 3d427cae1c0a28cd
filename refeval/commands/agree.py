"""`refeval agree`: a judge's scores against people's. Correlations do not add up, so there are no tallies here."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import msgspec
import numpy as np

from refeval.core.columns import Categories, Floats, Indices
from refeval.core.errors import RefevalError
from refeval.core.messages import Finding, first_few, note, quote, suggest, warning
from refeval.core.options import Options, build_alone
from refeval.core.run import Estimate, Gate
from refeval.formats.csv_files import TOTALS
from refeval.formats.sources import read_tables
from refeval.formats.table import Table
from refeval.formats.values import as_names, as_numbers, is_nothing, structure_in
from refeval.scoring.gates import no_warnings, parse_requirement, validate
from refeval.scoring.summary import estimate_of
from refeval.stats.agreement import correlations, on_one_scale
from refeval.stats.arrays import random_bits, ranges
from refeval.stats.resampling import RESAMPLES
from refeval.tasks.judge.checks import read_checks
from refeval.tasks.judge.rubric import scores_of
from refeval.tasks.judge.task import SCORES
from refeval.tasks.protocol import Metric

METRICS = [Metric(name, lowest=-1, scale=1) for name in ("Pearson", "Spearman", "Kendall", "kappa")]
METRICS += [Metric("exact"), Metric("within_one")]
_DISAGREEMENTS = 10


@dataclass(frozen=True)
class AgreeOptions:
    file: Path | None = None
    human: str | None = None
    score: str | None = None
    scale: Literal["auto", "same", "different"] = "auto"
    name: str | None = None
    require: tuple[str, ...] = ()
    strict: bool = False
    seed: int = 0


@dataclass(frozen=True)
class Agreement:
    name: str
    settings: dict[str, Any]
    counts: dict[str, int]
    metrics: dict[str, Estimate]
    constant: dict[str, float] | None
    """On one scale: what the best constant answer would get."""
    disagreements: list[dict[str, Any]]
    findings: list[Finding]
    gates: list[Gate]

    def summary(self) -> dict[str, Any]:
        return {"format": 1, "task": "agree", **msgspec.to_builtins(self)}


@dataclass(frozen=True)
class _Pairs:
    """The rows that have both a score and a rating."""

    ours: Floats
    theirs: Floats
    ids: list[str]
    queries: list[str | None]
    groups: Indices
    lacking: list[str]
    """The ids of the other rows."""


def agree_with(given: Options) -> Agreement:
    options = build_alone(AgreeOptions, given)
    if not (options.file and options.human):
        raise RefevalError(
            "a file and a column of ratings are needed",
            remedy="Run: refeval agree FILE --human FIELD",
        )
    requirements = [parse_requirement(text) for text in options.require]
    validate(requirements, METRICS)
    if sliced := next((each for each in requirements if each.slice_name), None):
        raise sliced.refuse("agreement has no slices", "Name the metric alone.")
    table, *others = read_tables(
        [options.file / "verdicts.jsonl" if options.file.is_dir() else options.file]
    )
    if others:
        raise RefevalError(
            "it holds several tables", where=options.file, remedy="Give one file with both columns."
        )
    score = options.score or ("overall" if table.column("checks") else "score")
    by_rubric = (
        score in SCORES and table.column("checks") is not None and table.column(score) is None
    )
    scores = _rubric_scores(table, score) if by_rubric else _ratings(table, score, "--score")
    findings: list[Finding] = []
    pairs = _pairs(table, scores, _ratings(table, options.human, "--human"), findings)
    same = options.scale == "same" or (
        options.scale == "auto" and _share_a_scale(pairs.ours, pairs.theirs, by_rubric)
    )
    metrics = _estimates(pairs.ours, pairs.theirs, pairs.groups, same, options.seed)
    if metrics["Spearman"].value is None:
        findings.append(
            warning(
                "constant-ratings", "One column holds a single value, so no correlation is defined."
            )
        )
    gates = [each.check(metrics.get(each.metric, Estimate(None))) for each in requirements]
    scale = "same" if same else "different"
    return Agreement(
        name=options.name or options.file.stem,
        settings={"score": score, "human": options.human, "scale": scale, "seed": options.seed},
        counts={"total": table.size, "scored": len(pairs.ids), "missing": len(pairs.lacking)},
        metrics=metrics,
        constant=_best_constant(_whole(pairs.theirs)) if same else None,
        disagreements=_disagreements(pairs, same),
        findings=findings,
        gates=[*gates, no_warnings(findings)] if options.strict else gates,
    )


def _pairs(table: Table, ours: Floats, theirs: Floats, findings: list[Finding]) -> _Pairs:
    def names(*columns: str) -> list[str | None]:
        return as_names(next(filter(None, map(table.column, columns)), [None] * table.size))

    ids = [name or str(row) for row, name in enumerate(names("id"), 1)]
    if (
        ids[-1].lower().rstrip(":") in TOTALS
    ):  # One such outlier would make any two columns correlate.
        findings.append(
            note("not-a-sample", f"The last row, {quote(ids[-1])}, holds totals and is left out.")
        )
        ours, theirs = ours[:-1], theirs[:-1]
    if len(kept := np.flatnonzero(~np.isnan(ours + theirs)).tolist()) < 2:
        raise RefevalError(
            "fewer than two rows have both ratings",
            where=table.source,
            remedy="Check the two columns.",
        )
    if lacking := [ids[row] for row in np.flatnonzero(np.isnan(ours + theirs))]:
        message = f"{len(lacking):,} of {table.size:,} rows lack a rating and are left out: {first_few(lacking)}."
        findings.append(warning("ratings-missing", message))
    images, queries = names("image"), names("query", "prompt")
    groups = Categories.of(images[row] or row for row in kept).codes
    return _Pairs(
        ours[kept],
        theirs[kept],
        [ids[row] for row in kept],
        [queries[row] for row in kept],
        groups,
        lacking,
    )


def _ratings(table: Table, path: str, flag: str) -> Floats:
    """A list in a cell is several people's ratings, and counts as their mean."""
    if (column := table.column(path)) is None:
        cause = f"it has no column {quote(path)} for {flag}"
        raise RefevalError(cause, where=table.source, remedy=suggest(path, map(str, table.columns)))
    cells = [structure_in(cell) for cell in column]
    means = [
        (as_numbers(cell).mean() if cell else None) if isinstance(cell, list) else cell
        for cell in cells
    ]
    if (wrong := np.isinf(numbers := as_numbers(means))).any():
        row = int(wrong.argmax())
        cause = f"{path} is {quote(cells[row])}, not a number"
        raise RefevalError(cause, where=table.locate(row), remedy="Correct it, or leave it empty.")
    return numbers


def _rubric_scores(table: Table, name: str) -> Floats:
    scores = []
    for row, value in enumerate(table.column("checks") or ()):
        try:
            scores.append(
                None if is_nothing(value) else scores_of(read_checks(value, judged=True))[name]
            )
        except ValueError as error:
            raise RefevalError(
                str(error), where=table.locate(row), remedy="Correct that check."
            ) from error
    return np.array(scores, dtype=float)


def _whole(ratings: Floats) -> Floats:
    return np.floor(ratings + 0.5)


def _share_a_scale(ours: Floats, theirs: Floats, by_rubric: bool) -> bool:
    """0 to 4 and 1 to 5 overlap, and are not one scale."""
    ends = (0, 4) if by_rubric else (ours.min(), ours.max())
    return bool((ours == _whole(ours)).all()) and ends == (
        _whole(theirs).min(),
        _whole(theirs).max(),
    )


def _estimates(
    ours: Floats, theirs: Floats, groups: Indices, same: bool, seed: int
) -> dict[str, Estimate]:
    def measure(rows: Indices) -> dict[str, float]:
        exactly = on_one_scale(_whole(ours[rows]), _whole(theirs[rows])) if same else {}
        return correlations(ours[rows], theirs[rows]) | exactly

    # Groups in the order of their ratings, so that the order of the file has no say.
    ranks = np.argsort(
        np.lexsort((np.bincount(groups, theirs).round(9), np.bincount(groups, ours).round(9)))
    )[groups]
    order, sizes = np.argsort(ranks, kind="stable"), np.bincount(ranks)
    draws = (
        random_bits(seed, number * len(sizes), len(sizes)) % np.uint64(len(sizes))
        for number in range(RESAMPLES)
    )
    resampled = [
        measure(order[ranges((np.cumsum(sizes) - sizes)[drawn], sizes[drawn])[1]])
        for drawn in draws
    ]
    return {
        name: estimate_of(np.array([value, *(each[name] for each in resampled)]))
        for name, value in measure(order).items()
    }


def _disagreements(pairs: _Pairs, same: bool) -> list[dict[str, Any]]:
    """The largest. On different scales, they are measured in standard deviations."""
    first, second = (
        each if same else (each - each.mean()) / (each.std() or 1)
        for each in (pairs.ours, pairs.theirs)
    )
    gaps = np.abs(first - second)
    return [
        {"id": pairs.ids[row], "query": pairs.queries[row]}
        | {"score": float(pairs.ours[row]), "human": float(pairs.theirs[row])}
        for row in np.argsort(-gaps, kind="stable")[:_DISAGREEMENTS]
        if gaps[row] > 1e-9
    ]


def _best_constant(theirs: Floats) -> dict[str, float]:
    results = [
        on_one_scale(np.full(len(theirs), answer), theirs)
        for answer in sorted(set(theirs.tolist()))
    ]
    best = {name: max(each[name] for each in results) for name in ("exact", "within_one")}
    return best | {"kappa": 0.0}
