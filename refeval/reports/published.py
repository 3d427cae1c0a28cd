"""Read published results from a user's table, and set them into ours as quoted rows."""

import re
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

from refeval.core.columns import ABSENT
from refeval.core.errors import RefevalError
from refeval.core.messages import Finding, first_few, note, quote
from refeval.datasets.refcoco_rules import dataset_and_split, dataset_named_in, plain_split
from refeval.formats.sources import Reader
from refeval.formats.table import Table as FileTable
from refeval.formats.values import is_nothing
from refeval.formats.vocabulary import Vocabulary
from refeval.reports.layout import Column
from refeval.reports.paper import Quoted, Table, is_average
from refeval.tasks.protocol import Metric

# Papers mark figures with stars and daggers.
_FIGURE = re.compile(r"[*_]*(\d+)(?:[.,](\d+))? ?%?[*_†‡]*")
_DASHES = {"-", "--", "–", "—", "/"}
_NAMES_OF_ROWS = ("name", "model", "method", "approach", "run", "system")
# RefCOCOg's val is UMD's, unless a paper marks it so.
_GOOGLES_SPLIT = re.compile(r"(?i)google|val\W*_?g\b")


class Published(NamedTuple):
    """A table of published results, as its file has it."""

    table: FileTable
    name_column: str

    @classmethod
    def read(cls, path: Path) -> "Published":
        """Read a table whose rows are models, and whose other columns hold their figures."""
        [table, *_] = Reader(Vocabulary()).read([path])
        named = [name for name in table.columns if _plain(name).removesuffix("s") in _NAMES_OF_ROWS]
        # Before the names there may be an index, or a column of the models' kinds.
        for name, cells in table.columns.items():
            texts = [str(cell).strip() for cell in cells if not is_nothing(cell)]
            if len(set(texts)) == len(texts) and not all(map(_FIGURE.fullmatch, texts)):
                named.append(name)
        return cls(table, [*named, *table.columns][0])

    def matches(self, table: Table) -> dict[Column, str]:
        """Find, for each of our columns, the file's column of that name."""
        found: dict[Column, str] = {}
        for name in self._others():
            columns = [column for column in table.metrics if _is_called(column, name, table)]
            if len(columns) > 1:
                cause = f"its column {quote(name)} could be {' or '.join(map(str, columns))}"
                raise RefevalError(cause, where=self.table.source, remedy=_one_header(table))
            if columns and columns[0] in found:
                both = f"{quote(found[columns[0]])} and {quote(name)}"
                cause = f"its columns {both} are both {columns[0]}"
                raise RefevalError(cause, where=self.table.source, remedy="Keep one of them.")
            found |= dict.fromkeys(columns, name)
        return found

    def fits_none(self, table: Table) -> RefevalError:
        """Make the error for a file that has none of a table's columns."""
        cause = f"none of its columns ({first_few(self._others())}) is one of the table's"
        return RefevalError(cause, where=self.table.source, remedy=_one_header(table))

    def added_to(self, table: Table) -> tuple[Table, list[Finding]]:
        """Give a table these rows, and note any column that it has no place for."""
        matches = self.matches(table)
        rows = []
        for row, name in enumerate(self.table.columns[self.name_column]):
            figures = {}
            for column, key in matches.items():
                figure = self._figure(self.table.columns[key][row], row, table.metrics[column])
                if figure:
                    figures[column] = figure
            if figures and is_nothing(name):
                raise RefevalError(
                    "it has no name", where=self.table.locate(row), remedy="Add one."
                )
            if figures:
                rows.append((str(name).strip(), _with_average(figures, table)))
        self._refuse_shares(rows, table)

        unused = [name for name in self._others() if name not in matches.values()]
        unused = [name for name in unused if not (table.average and is_average(name))]
        notes = list(self.table.findings)
        if unused:
            message = f"The table has no column for {first_few(unused, 8)} of {self.table.source}."
            notes.append(note("published-left-out", message))
        return table._replace(quoted=rows), notes

    def _others(self) -> list[str]:
        return [str(name) for name in self.table.columns if name != self.name_column]

    def _figure(self, cell: Any, row: int, metric: Metric) -> Quoted | None:
        text = str(cell).strip()
        if cell is ABSENT or is_nothing(cell) or text in _DASHES:
            return None
        match = _FIGURE.fullmatch(text)
        highest = metric.highest * metric.scale
        value = float(f"{match[1]}.{match[2] or 0}") if match else None
        if not match or value is None or value > highest:
            cause = f"{quote(text)} is no {metric.name} from 0 to {highest:g}"
            remedy = "Write it as a table prints it, or leave the cell empty."
            raise RefevalError(cause, where=self.table.locate(row), remedy=remedy)
        return Quoted(value, len(match[2] or ""))

    def _refuse_shares(
        self, rows: Sequence[tuple[str, dict[Column, Quoted]]], table: Table
    ) -> None:
        """Refuse a row of figures from 0 to 1, where the table has them from 0 to 100."""
        for name, figures in rows:
            if all(
                each.value <= 1 < table.metrics[column].scale for column, each in figures.items()
            ):
                cause = f"no figure of {quote(name)} is above 1"
                remedy = "Write them as a table prints them: 85.3, not 0.853."
                raise RefevalError(cause, where=self.table.source, remedy=remedy)


def _one_header(table: Table) -> str:
    names = [str(column) for column in table.metrics if column != table.average]
    return f"Give it one row of headers, such as: {','.join(['name', *names])}"


def _with_average(figures: dict[Column, Quoted], table: Table) -> dict[Column, Quoted]:
    """Average a row as ours are. A paper's own average may be over other splits."""
    if not table.average or len(figures) < len(table.metrics) - 1:
        return figures
    mean = fmean(figure.value for figure in figures.values())
    return figures | {table.average: Quoted(mean, max(each.decimals for each in figures.values()))}


def _is_called(column: Column, name: str, table: Table) -> bool:
    if column == table.average:
        return False
    if _plain(name) == _plain(str(column)):
        return True
    if not dataset_named_in(name):
        spellings = [f"{column.group}+{column.name}", column.name]
        return bool(column.name) and _plain(name) in map(_plain, spellings)
    if _GOOGLES_SPLIT.search(name):
        return False
    dataset, split = dataset_and_split(name)
    return column.group.lower() in ("", dataset) and split == plain_split(column.name)


def _plain(name: str) -> str:
    return plain_split(re.sub(r"[\s/:]", "", name))
