"""The tables that put several runs side by side, as papers print them."""

from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import NamedTuple

from refeval.core.document import Cell, Grid, Line, Tone
from refeval.core.run import AVERAGE, Estimate, Run
from refeval.reports.layout import Column, Row, columns_of
from refeval.reports.sections import average_label, usual_decimals
from refeval.tasks.protocol import Metric

# Of two rows, the second best is only the worse.
_LEAST_ROWS_FOR_A_SECOND = 3


class Quoted(NamedTuple):
    """A published figure, on the scale of tables, and the decimals that it was printed with."""

    value: float
    decimals: int


class Table(NamedTuple):
    """A table before its numbers are written."""

    corner: str
    metrics: dict[Column, Metric]
    """The columns, each with the metric that it holds."""
    rows: list[tuple[str, dict[Column, float | None]]]
    average: Column | None = None
    """The column that is the mean of the others, if there is one."""
    quoted: Sequence[tuple[str, dict[Column, Quoted]]] = ()


def split_table(rows: Sequence[Row], metric: Metric) -> Table:
    """Make the table of one metric in each split, and its average."""
    columns = columns_of(rows)
    average = None
    if len(columns) > 1:
        average = Column("", average_label([column.name for column in columns]))

    values = []
    for row in rows:
        own = {column: _value(cell.metrics, metric.name) for column, cell in row.cells.items()}
        if average:
            own[average] = average_of(row, rows, metric.name).value
        values.append((row.name, own))
    metrics = dict.fromkeys([*columns, average] if average else columns, metric)
    return Table(metric.name, metrics, values, average)


def average_of(row: Row, rows: Sequence[Row], metric: str) -> Estimate:
    """Average a row over the table's splits. One over fewer would pass for one over all."""
    if len(row.cells) < len(columns_of(rows)):
        return Estimate(None)
    if all(len(each.runs) == 1 for each in rows):
        return row.runs[0].average.get(metric, Estimate(None))
    values = [_value(cell.metrics, metric) for cell in row.cells.values()]
    defined = [value for value in values if value is not None]
    return Estimate(fmean(defined) if len(defined) == len(values) else None)


def slice_table(runs: Sequence[Run], field: str, metric: Metric) -> Table:
    """Make the table of one metric in each slice. Of crossed columns, the first makes groups."""
    names = dict.fromkeys(name for run in runs for name in run.slices.get(field, {}))
    columns = {name: Column("", name) for name in names}
    if field.count("+") == 1 and all(name.count("+") == 1 for name in names):
        columns = {name: Column(*name.split("+")) for name in names}
    groups = [column.group for column in columns.values()]
    in_order = sorted(columns.values(), key=lambda column: groups.index(column.group))

    overall = Column("", "all" if "all" not in names else "all samples")
    values = []
    for run in runs:
        slices = run.slices.get(field, {})
        own = {columns[name]: _value(part.metrics, metric.name) for name, part in slices.items()}
        values.append((run.name, own | {overall: _value(run.metrics, metric.name)}))
    return Table(metric.name, dict.fromkeys([*in_order, overall], metric), values)


def metric_table(runs: Sequence[Run], metrics: Sequence[Metric]) -> Table:
    """Make the table of these metrics over all samples."""
    columns = {Column("", metric.name): metric for metric in metrics}
    values = []
    for run in runs:
        values.append((run.name, {column: _value(run.metrics, column.name) for column in columns}))
    return Table("run", columns, values)


def _value(estimates: Mapping[str, Estimate], metric: str) -> float | None:
    return estimates[metric].value if metric in estimates else None


def as_grid(table: Table, decimals: int | None) -> Grid:
    """Write a table's numbers. Quoted rows come first, and say that they are quoted."""
    names = [f"{name} (quoted)" for name, _ in table.quoted] + [name for name, _ in table.rows]
    columns = []
    for column, metric in table.metrics.items():
        places = usual_decimals(metric) if decimals is None else decimals
        texts: list[str | None] = []
        for _, quoted in table.quoted:
            figure = quoted.get(column)
            # More decimals than were published would be made up.
            texts.append(figure and f"{figure.value:.{min(places, figure.decimals)}f}")
        for _, values in table.rows:
            value = values.get(column)
            texts.append(None if value is None else f"{value * metric.scale:.{places}f}")
        columns.append(_ranked(texts))

    # A data set without splits is a column itself.
    header = [column.name or column.group for column in table.metrics]
    groups = [column.group if column.name else "" for column in table.metrics]
    return Grid(
        header=[table.corner, *header],
        rows=list(zip(names, *columns, strict=True)),
        groups=["", *groups] if any(groups) else (),
        rule_after=len(table.quoted),
    )


def _ranked(texts: Sequence[str | None]) -> list[Cell]:
    """Mark a column's best values and its second best. All that look the same get the same mark."""
    values = [float(text) for text in texts if text]
    tones: list[Tone] = ["strong"] if len(texts) > 1 else []
    if len(values) >= _LEAST_ROWS_FOR_A_SECOND:
        tones.append("second")
    tone_of = dict(zip(sorted(set(values), reverse=True), tones, strict=False))
    return [Line(text, tone_of.get(float(text), "plain")) if text else "n/a" for text in texts]


def is_average(name: str) -> bool:
    """Tell whether a column's name is one that papers give their average."""
    return name.lower().rstrip(".") in (AVERAGE.lower(), "average", "mean")
