"""`refeval agree`: a judge's scores against people's. Correlations do not add up, so there are no tallies here."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import msgspec
import numpy as np

from refeval.core.column import Categories, Floats, Indices
from refeval.core.errors import RefevalError
from refeval.core.finding import Finding, note, warning
from refeval.core.options import Options, build_alone
from refeval.core.phrases import first_few, quote, suggest
from refeval.core.run import Estimate, Gate
from refeval.core.task import Metric
from refeval.formats.csv_text import TOTALS
from refeval.formats.sources import read_tables
from refeval.formats.table import Table
from refeval.formats.values import as_name, as_numbers, is_nothing, structure_in
from refeval.metrics.agreement import correlations, on_one_scale
from refeval.metrics.bootstrap import RESAMPLES, interval
from refeval.metrics.hashing import random_bits
from refeval.metrics.sentences import ranges
from refeval.scoring.gates import no_warnings, parse_requirement, validate
from refeval.tasks.judge.checks import read_checks
from refeval.tasks.judge.rubric import scores_of
from refeval.tasks.judge.task import SCORES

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


def agree_with(given: Options) -> Agreement:
    options = build_alone(AgreeOptions, given)
    if not (options.file and options.human):
        raise RefevalError("a file and a column of ratings are needed", remedy="Run: refeval agree FILE --human FIELD")
    requirements = [parse_requirement(text) for text in options.require]
    validate(requirements, METRICS)
    table, *others = read_tables([options.file / "verdicts.jsonl" if options.file.is_dir() else options.file])
    if others:
        raise RefevalError("it holds several tables", where=options.file, remedy="Give one file with both columns.")
    score_name = options.score or ("overall" if table.column("checks") else "score")
    by_rubric = score_name in SCORES and table.column("checks") is not None and table.column(score_name) is None
    ours = _rubric_scores(table, score_name) if by_rubric else _ratings(table, score_name, "--score")
    theirs = _ratings(table, options.human, "--human")
    ids = [as_name(name) or str(row) for row, name in enumerate(table.column("id") or [None] * table.size, 1)]
    findings = []
    if ids[-1].lower().rstrip(":") in TOTALS:  # One such outlier would make any two columns correlate.
        findings.append(note("not-a-sample", f"The last row, {quote(ids[-1])}, holds totals and is left out."))
        ours, theirs = ours[:-1], theirs[:-1]
    kept = np.flatnonzero(~np.isnan(ours + theirs))
    if len(kept) < 2:
        raise RefevalError("fewer than two rows have both ratings", where=table.source, remedy="Check the two columns.")
    lacking = [ids[row] for row in np.flatnonzero(np.isnan(ours + theirs))]
    ours, theirs = ours[kept], theirs[kept]
    same = options.scale == "same" or (options.scale == "auto" and _share_a_scale(ours, theirs, by_rubric))
    images = list(table.column("image") or [None] * table.size)
    metrics = _estimates(
        ours, theirs, Categories.of(as_name(images[row]) or row for row in kept.tolist()).codes, same, options.seed
    )
    if lacking:
        message = f"{len(lacking):,} of {table.size:,} rows lack a rating and are left out: {first_few(lacking)}."
        findings.append(warning("ratings-missing", message))
    if metrics["Spearman"].value is None:
        findings.append(warning("constant-ratings", "One column holds a single value, so no correlation is defined."))
    queries = list(table.column("query") or table.column("prompt") or [None] * table.size)
    gaps = _gaps(ours, theirs, same)
    worst = [
        {
            "id": ids[kept[row]],
            "query": as_name(queries[kept[row]]),
            "score": float(ours[row]),
            "human": float(theirs[row]),
        }
        for row in np.argsort(-gaps, kind="stable")[:_DISAGREEMENTS]
        if gaps[row] > 1e-9
    ]
    gates = [
        each.check(Estimate(None) if each.slice_name else metrics.get(each.metric, Estimate(None)))
        for each in requirements
    ]
    return Agreement(
        name=options.name or options.file.stem,
        settings={
            "score": score_name,
            "human": options.human,
            "scale": "same" if same else "different",
            "seed": options.seed,
        },
        counts={"total": table.size, "scored": len(kept), "missing": len(lacking)},
        metrics=metrics,
        constant=_best_constant(_whole(theirs)) if same else None,
        disagreements=worst,
        findings=findings,
        gates=[*gates, no_warnings(findings)] if options.strict else gates,
    )


def _ratings(table: Table, path: str, flag: str) -> Floats:
    """A list in a cell is several people's ratings, and counts as their mean."""
    if (column := table.column(path)) is None:
        raise RefevalError(
            f"it has no column {quote(path)} for {flag}",
            where=table.source,
            remedy=suggest(path, map(str, table.columns)),
        )
    cells = [structure_in(cell) for cell in column]
    numbers = as_numbers(
        [(as_numbers(cell).mean() if cell else None) if isinstance(cell, list) else cell for cell in cells]
    )
    if (wrong := np.isinf(numbers)).any():
        row = int(wrong.argmax())
        raise RefevalError(
            f"{path} is {quote(cells[row])}, not a number",
            where=table.locate(row),
            remedy="Correct it, or leave it empty.",
        )
    return numbers


def _rubric_scores(table: Table, name: str) -> Floats:
    scores = []
    for row, value in enumerate(table.column("checks") or ()):
        try:
            scores.append(None if is_nothing(value) else scores_of(read_checks(value, judged=True))[name])
        except ValueError as error:
            raise RefevalError(str(error), where=table.locate(row), remedy="Correct that check.") from error
    return np.array(scores, dtype=float)


def _whole(ratings: Floats) -> Floats:
    return np.floor(ratings + 0.5)


def _share_a_scale(ours: Floats, theirs: Floats, by_rubric: bool) -> bool:
    """0 to 4 and 1 to 5 overlap, and are not one scale."""
    ends = (0, 4) if by_rubric else (ours.min(), ours.max())
    return bool((ours == _whole(ours)).all()) and ends == (_whole(theirs).min(), _whole(theirs).max())


def _estimates(ours: Floats, theirs: Floats, groups: Indices, same: bool, seed: int) -> dict[str, Estimate]:
    def measure(rows: Indices) -> dict[str, float]:
        return correlations(ours[rows], theirs[rows]) | (
            on_one_scale(_whole(ours[rows]), _whole(theirs[rows])) if same else {}
        )

    # Groups in the order of their ratings, so that the order of the file has no say.
    ranks = np.argsort(np.lexsort((np.bincount(groups, theirs).round(9), np.bincount(groups, ours).round(9))))[groups]
    order, sizes = np.argsort(ranks, kind="stable"), np.bincount(ranks)
    draws = (random_bits(seed, number * len(sizes), len(sizes)) % np.uint64(len(sizes)) for number in range(RESAMPLES))
    resampled = [measure(order[ranges((np.cumsum(sizes) - sizes)[drawn], sizes[drawn])[1]]) for drawn in draws]
    return {
        name: Estimate(None)
        if np.isnan(value)
        else Estimate(value, *interval(np.array([each[name] for each in resampled])) or ())
        for name, value in measure(order).items()
    }


def _gaps(ours: Floats, theirs: Floats, same: bool) -> Floats:
    """On different scales, in standard deviations."""
    first, second = (each if same else (each - each.mean()) / (each.std() or 1) for each in (ours, theirs))
    return np.abs(first - second)


def _best_constant(theirs: Floats) -> dict[str, float]:
    results = [on_one_scale(np.full(len(theirs), answer), theirs) for answer in sorted(set(theirs.tolist()))]
    best = {name: max(each[name] for each in results) for name in ("exact", "within_one")}
    return best | {"kappa": 0.0}
