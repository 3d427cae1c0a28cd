"""Read the predictions and the truth, and find their columns."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from refeval.core.errors import RefevalError
from refeval.core.phrases import quote, suggest
from refeval.core.rows import Rows
from refeval.formats.roles import NO_COLUMN, merge, prediction_rows, truth_rows
from refeval.formats.sources import read_tables, table_in_memory
from refeval.formats.table import Table
from refeval.scoring.options import TRUTH_SIDE, ScoreOptions


def read_inputs(options: ScoreOptions, predictions: Any, truth: Any) -> tuple[Rows, Rows | None]:
    """`predictions` and `truth` are rows in memory, or None to read the paths in the options."""
    if predictions is None and not options.predictions:
        remedy = "Name a file, as in `refeval score preds.jsonl`, or set `predictions` in a config."
        raise RefevalError("there is nothing to score", remedy=remedy)
    ours = _tables(predictions, options.predictions, "predictions", options, options.rows, options.truth)
    theirs = _tables(truth, options.truth, "truth", options, None, options.predictions)
    _refuse_absent_fields(options.field, ours, theirs)
    fields = {role: path for role, path in options.field.items() if not role.startswith(TRUTH_SIDE)}
    true_fields = {role: path for role, path in fields.items() if role != "prediction"}
    true_fields |= {role.removeprefix(TRUTH_SIDE): path for role, path in options.field.items() if role not in fields}
    # With --truth, a column that both files have is the truth there and may well be the prediction here.
    if "truth" in _present(true_fields, theirs[0]) if theirs else False:
        fields.pop("truth", None)
    answers = merge([prediction_rows(t, _present(fields, t), truth_elsewhere=bool(theirs)) for t in ours])
    return answers, merge([truth_rows(t, _present(true_fields, t)) for t in theirs]) if theirs else None


def _tables(
    data: Any, paths: Sequence[Path], name: str, options: ScoreOptions, rows_at: str | None, skip: Sequence[Path]
) -> list[Table]:
    if data is not None:
        return [table_in_memory(data, f"the {name} in memory")]
    return read_tables(paths, encoding=options.encoding, rows_at=rows_at, skip=skip)


def _present(fields: Mapping[str, str], table: Table) -> dict[str, str]:
    """A field applies to each file that has its column."""
    return {role: path for role, path in fields.items() if path == NO_COLUMN or table.column(path) is not None}


def _refuse_absent_fields(fields: Mapping[str, str], ours: list[Table], theirs: list[Table]) -> None:
    for role, path in fields.items():
        tables = theirs if role.startswith(TRUTH_SIDE) else ours if role == "prediction" else ours + theirs
        if not tables:
            raise RefevalError(f"--field {role} is for the truth's file", remedy="Give that with --truth FILE.")
        if path == NO_COLUMN and role.removeprefix(TRUTH_SIDE) not in ("prediction", "truth"):
            continue
        if all(table.column(path) is None for table in tables):
            names = [str(name) for table in tables for name in table.columns]
            cause = f"--field {role} names {quote(path)}, and there is no such column"
            raise RefevalError(cause, where=tables[0].source, remedy=suggest(path, names))
