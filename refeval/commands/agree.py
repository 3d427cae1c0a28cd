"""`refeval agree`: read a judge's scores and people's ratings, and measure how they agree."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np

from refeval.commands.options import resolve_all
from refeval.core.columns import Categories, Floats
from refeval.core.config import ANY_CASE, Integer, Options, Settings, Text, Texts, UserPath
from refeval.core.errors import RefevalError
from refeval.core.messages import Finding, first_few, quote, suggest, warning
from refeval.core.run import Slice
from refeval.formats.bare_rows import GivenColumns
from refeval.formats.sources import Reader
from refeval.formats.table import Table, find_key
from refeval.formats.values import as_names, as_numbers, is_nothing, structure_in
from refeval.scoring import agreement
from refeval.scoring.agreement import METRICS, Agreement, Ratings
from refeval.scoring.gates import Requirement, no_warnings, parse_requirement, validate
from refeval.tasks.judge.task import default_score, range_of, rubric_scores
from refeval.tasks.registry import vocabulary

# A spreadsheet may end in a sum, a mean and a deviation, rounded as its cells show them.
_MOST_ROWS_OF_TOTALS = 3
_DECIMALS_SHOWN = range(1, 7)
# Among fewer rows, one is the sum or the mean of the others by chance.
_FEWEST_ROWS_ABOVE_TOTALS = 5
_TWO_DIGITS = re.compile(r"\d,\d")


class AgreeSettings(Settings):
    """Which columns to hold against each other. docs/config.md explains each key."""

    file: UserPath | None = None
    columns: Texts = ()
    human: Text | None = None
    score: Text | None = None
    within: Text | None = None
    scale: Annotated[Literal["auto", "same", "different"], ANY_CASE] = "auto"
    name: Text | None = None
    require: Texts = ()
    strict: bool = False
    seed: Integer = 0


def agree_with(options: Options) -> Agreement:
    """Measure the agreement in the file that the options name."""
    settings = resolve_all(AgreeSettings, options)
    if not (settings.file and settings.human):
        remedy = "Run: refeval agree FILE --human FIELD"
        raise RefevalError("a file and a column of ratings are needed", remedy=remedy)
    requirements = _requirements(settings)

    table = _read_table(settings.file, settings.columns)
    score = settings.score or default_score(table)
    judged = rubric_scores(table, score)
    judges_range = None if judged is None else range_of(score)
    if judged is None:
        judged = _numbers_in(table, score, "--score")
    human = _numbers_in(table, settings.human, "--human")
    within = as_names(_column(table, settings.within, "--within")) if settings.within else None
    rows, findings = _rated_by_both(table, judged, human)
    findings += _totals_among(table, rows, judged, human)
    findings += _pairs_read_as_decimals(table, settings.human)
    ratings = _ratings(table, rows, judged, human, within)

    same_scale = settings.scale == "same"
    if settings.scale == "auto":
        same_scale = agreement.share_a_scale(ratings, judges_range)
    metrics = agreement.estimates(ratings, settings.seed, same_scale=same_scale)
    if metrics["Spearman"].value is None:
        message = "One column holds a single value, so no correlation is defined."
        findings.append(warning("constant-ratings", message))

    rated = len(ratings.ids)
    counts = {"total": table.size, "scored": rated, "missing": table.size - rated}
    if within:
        groups = Categories.of(within[row] or None for row in rows)
        metrics["pairwise"], counts["pairs"] = agreement.pairwise(ratings, groups, settings.seed)
        if not counts["pairs"]:
            message = (
                f"No two rows with the same {settings.within} have different ratings, so pairwise "
                "is undefined. Give --within the column that an image shares with its rivals."
            )
            findings.append(warning("no-pairs", message))
    gates = [requirement.check_slice(Slice(counts, metrics)) for requirement in requirements]
    if settings.strict:
        gates.append(no_warnings(findings))
    scale = "same" if same_scale else "different"
    stated = {"score": score, "human": settings.human, "scale": scale, "seed": settings.seed}
    if settings.within:
        stated["within"] = settings.within
    return Agreement(
        name=settings.name or settings.file.stem,
        settings=stated,
        counts=counts,
        metrics=metrics,
        constant=agreement.best_constant(ratings) if same_scale else None,
        disagreements=agreement.largest_disagreements(ratings, same_scale=same_scale),
        findings=findings,
        gates=gates,
    )


def _requirements(settings: AgreeSettings) -> list[Requirement]:
    requirements = [parse_requirement(text) for text in settings.require]
    validate(requirements, METRICS)
    for requirement in requirements:
        if requirement.slice_name:
            raise requirement.error("agreement has no slices", "Name the metric alone.")
        if requirement.signature:
            raise requirement.error("agreement has no signature", "Leave it out.")
        if requirement.metric == "pairwise" and not settings.within:
            raise requirement.error("pairwise needs groups", "Add --within COLUMN.")
    return requirements


def _read_table(path: Path, columns: tuple[str, ...]) -> Table:
    """Read a table, or the verdicts in the folder of a judge's run."""
    if path.is_dir():
        path /= "verdicts.jsonl"
    table, *others = Reader(
        vocabulary(), given=GivenColumns(columns, values=("score", "human"))
    ).read([path])
    if others:
        remedy = "Give one file with both columns."
        raise RefevalError("it holds several tables", where=path, remedy=remedy)
    return table


def _column(table: Table, path: str, flag: str) -> Sequence[Any]:
    column = table.column(path)
    if column is None:
        cause = f"it has no column {quote(path)} for {flag}"
        raise RefevalError(cause, where=table.source, remedy=suggest(path, map(str, table.columns)))
    if f"{find_key(table.columns, path)}_" in table.columns:
        cause = f"two of its columns are called {quote(path)}"
        remedy = f"Rename one. For the mean of several people's ratings, give {flag} A,B."
        raise RefevalError(cause, where=table.source, remedy=remedy)
    return column


def _numbers_in(table: Table, path: str, flag: str) -> Floats:
    """Read a column of ratings, with NaN for an empty cell."""
    cells = [structure_in(cell) for cell in _column(table, path, flag)]
    numbers = as_numbers(list(map(_one_rating, cells)))
    is_no_number = np.isinf(numbers)
    if is_no_number.any():
        row = int(is_no_number.argmax())
        cause = f"{path} is {quote(cells[row])}, not a number"
        raise RefevalError(cause, where=table.locate(row), remedy="Correct it, or leave it empty.")
    return numbers


def _one_rating(cell: Any) -> Any:
    """Take a list, which is several people's ratings, as their mean."""
    if not isinstance(cell, list):
        return cell
    if not cell:
        return None
    return as_numbers(cell).mean()


def _rated_by_both(table: Table, judged: Floats, human: Floats) -> tuple[list[int], list[Finding]]:
    """Find the rows that have both values, and warn of the others."""
    ids = _ids_in(table)
    is_lacking = np.isnan(judged + human)
    rows = np.flatnonzero(~is_lacking).tolist()
    if len(rows) < 2:
        cause = "fewer than two rows have both ratings"
        raise RefevalError(cause, where=table.source, remedy="Check the two columns.")

    findings = list(table.findings)
    if is_lacking.any():
        lacking = [ids[row] for row in np.flatnonzero(is_lacking)]
        message = (
            f"{len(lacking):,} of {table.size:,} rows lack a rating and are left out: "
            f"{first_few(lacking)}."
        )
        findings.append(warning("ratings-missing", message))
    return rows, findings


def _totals_among(table: Table, rows: list[int], judged: Floats, human: Floats) -> list[Finding]:
    """Warn if one of the last rows is, in both columns, the sum or the mean of those above it."""
    ratings = np.column_stack([judged[rows], human[rows]])
    for place in range(max(len(rows) - _MOST_ROWS_OF_TOTALS, _FEWEST_ROWS_ABOVE_TOTALS), len(rows)):
        above, own = ratings[:place], ratings[place]
        if (above == own).any(axis=0).all():
            continue  # Other rows have these ratings too.
        for word, totals in (("sum", above.sum(axis=0)), ("mean", above.mean(axis=0))):
            if any(np.allclose(own, totals.round(decimals)) for decimals in _DECIMALS_SHOWN):
                message = (
                    f"{table.locate(rows[place])} holds the {word} of the rows above it, and is "
                    "counted as an item. Remove it, or start it with the word Total."
                )
                return [warning("ratings-misread", message)]
    return []


def _pairs_read_as_decimals(table: Table, path: str) -> list[Finding]:
    """Warn if each rating is like `4,3`, and its decimals keep to the scale of its whole part."""
    cells = [cell for cell in as_names(_column(table, path, "--human")) if cell]
    if not all(map(_TWO_DIGITS.fullmatch, cells)):
        return []
    wholes, decimals = {cell[0] for cell in cells}, {cell[2] for cell in cells}
    # Means of two people's ratings all end in 5.
    if len(decimals) == 1 or max(decimals) > max(wholes):
        return []
    message = (
        f"Ratings such as {cells[0]} were read as decimals. If they are two people's, write them "
        f"as lists: [{cells[0]}]."
    )
    return [warning("ratings-misread", message)]


def _ratings(
    table: Table, rows: list[int], judged: Floats, human: Floats, within: list[str | None] | None
) -> Ratings:
    """Take these rows' ratings. They are resampled by prompt, or else by group or by image."""
    ids = _ids_in(table)
    queries = _names_in(table, "query", "prompt")
    units = _names_in(table, "image")
    for names in (queries, within or []):
        # A single unit would be drawn every time.
        if names and len({names[row] for row in rows}) > 1:
            units = names
            break
    return Ratings(
        judged=judged[rows],
        human=human[rows],
        ids=[ids[row] for row in rows],
        queries=[queries[row] for row in rows],
        groups=Categories.of(row if is_nothing(units[row]) else units[row] for row in rows).codes,
    )


def _ids_in(table: Table) -> list[str]:
    return [name or str(row) for row, name in enumerate(_names_in(table, "id"), 1)]


def _names_in(table: Table, *paths: str) -> list[str | None]:
    """Read the first of these columns that the table has."""
    for path in paths:
        column = table.column(path)
        if column is not None:
            return as_names(column)
    return [None] * table.size
