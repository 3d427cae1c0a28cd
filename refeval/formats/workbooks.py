"""Read the workbooks of Excel and LibreOffice as plain rows."""

import datetime
import io
import zipfile
import zlib
from pathlib import Path
from typing import Any
from xml.parsers.expat import ExpatError

from refeval.core.errors import RefevalError
from refeval.formats.bare_rows import GivenColumns, no_header, starts_with_a_sample
from refeval.formats.binary_tables import as_json, unreadable
from refeval.formats.csv_files import LINES_TO_FIND_HEADER, column_names
from refeval.formats.vocabulary import Vocabulary
from refeval.formats.workbook_sizes import BYTES_PER_CELL, check_cells, check_workbook
from refeval.runtime import limits

# zipfile raises the last three for encrypted, cut and misnamed members.
_ZIP_ERRORS = (OSError, zipfile.BadZipFile, zlib.error, RuntimeError, EOFError, ValueError)

Grid = list[list[Any]]


def workbook_sheets(
    path: Path, vocabulary: Vocabulary, given: GivenColumns
) -> dict[str, dict[int, dict[str, Any]]]:
    """Read a workbook, and return each sheet that has any rows, with these by their numbers."""
    grids = _read_xls(path) if path.suffix.lower() == ".xls" else _read_zipped(path)
    sheets = {}
    for name, grid in grids.items():
        rows = _sheet_rows(grid, path, vocabulary, given, is_only_sheet=len(grids) == 1)
        if rows:
            sheets[name] = rows
    return sheets


def _read_zipped(path: Path) -> dict[str, Grid]:
    from python_calamine import CalamineError, CalamineWorkbook

    grids: dict[str, Grid] = {}
    knows_merged = path.suffix.lower() != ".ods"  # The library does not read those of an ods.
    try:
        if zipfile.is_zipfile(path):
            check_workbook(path)
        with CalamineWorkbook.from_path(str(path)) as workbook:
            cells = 0
            copied = 0
            for name in workbook.sheet_names:
                sheet = workbook.get_sheet_by_name(name, load_merged_cells=knows_merged)
                cells = check_cells(sheet.height, sheet.width, cells, path)
                top, left = sheet.start or (0, 0)
                grids[name] = [[]] * top + sheet.to_python()
                ranges = sheet.merged_cell_ranges if knows_merged else None
                merged = [
                    (range(first[0], last[0] + 1), first[1] - left) for first, last in ranges or ()
                ]
                copied += _fill_merged(grids[name], merged, copied, path)
    except (CalamineError, ExpatError, *_ZIP_ERRORS) as error:
        raise unreadable(path, "Excel", error) from error
    return grids


def _read_xls(path: Path) -> dict[str, Grid]:
    """Read Excel's old format with xlrd, which unlike calamine can tell a sheet's size first."""
    import xlrd

    grids = {}
    cells = 0
    size = 0
    try:
        options = {"on_demand": True, "ragged_rows": True, "formatting_info": True}
        with xlrd.open_workbook(
            file_contents=path.read_bytes(), logfile=io.StringIO(), **options
        ) as workbook:
            for number in range(workbook.nsheets):
                sheet = workbook.sheet_by_index(number)
                cells = check_cells(sheet.nrows, sheet.ncols, cells, path)
                grid = [[_xls_value(cell, workbook.datemode) for cell in row] for row in sheet]
                # The file holds each text once, however many cells use it.
                size += sum(len(cell) for row in grid for cell in row if isinstance(cell, str))
                limits.check_unpacked(size, path.stat().st_size, path)
                merged = [(range(top, end), left) for top, end, left, _ in sheet.merged_cells]
                size += _fill_merged(grid, merged, size, path)
                grids[sheet.name] = _trimmed(grid, sheet.ncols)
                workbook.unload_sheet(number)
    except RefevalError:
        raise
    except Exception as error:  # Its parser raises many kinds.
        raise unreadable(path, "Excel", error) from error
    return grids


def _fill_merged(grid: Grid, merged: list[tuple[range, int]], size_so_far: int, path: Path) -> int:
    """Give a merged cell's value to each row that it spans, and return the size of the copies.

    pandas writes an index of several levels so. Each merged cell is its rows and its column.
    """
    size = 0
    for rows, column in merged:
        spanned = grid[rows.start : rows.stop]
        if not spanned or not 0 <= column < len(spanned[0]):
            continue
        value = spanned[0][column]
        size += len(spanned) * (BYTES_PER_CELL + len(str(value)))
        limits.check_unpacked(size_so_far + size, path.stat().st_size, path)
        for cells in spanned[1:]:
            # A row with nothing else in it stays empty.
            if column < len(cells) and any(cell != "" for cell in cells):
                cells[column] = value
    return size


def _xls_value(cell: Any, date_mode: int) -> Any:
    import xlrd

    if cell.ctype == xlrd.XL_CELL_BOOLEAN:
        return bool(cell.value)
    if cell.ctype == xlrd.XL_CELL_ERROR:
        return ""
    if cell.ctype == xlrd.XL_CELL_DATE:
        moment = xlrd.xldate_as_datetime(cell.value, date_mode)
        if cell.value < 1:
            return moment.time()
        return moment.date() if moment.time() == datetime.time() else moment
    return cell.value


def _trimmed(grid: Grid, width: int) -> Grid:
    """Give all rows one width, without the empty columns on the left."""
    filled = (next((n for n, cell in enumerate(row) if cell != ""), width) for row in grid)
    first = min(filled, default=0)
    return [(row + [""] * (width - len(row)))[first:] if row else [] for row in grid]


def _sheet_rows(
    grid: Grid, path: Path, vocabulary: Vocabulary, given: GivenColumns, *, is_only_sheet: bool
) -> dict[int, dict[str, Any]]:
    """Make a row of each filled line below the header, which has the most known column names."""
    numbers = [n for n, cells in enumerate(grid, 1) if any(cell != "" for cell in cells)]
    lines = [grid[number - 1] for number in numbers]
    if not lines:
        return {}
    known_roles = [len(vocabulary.roles_among(cells)) for cells in lines[:LINES_TO_FIND_HEADER]]
    header_index = known_roles.index(max(known_roles))
    if not any(known_roles):
        header_index = _below_the_title(lines)
    if given.names:
        unnamed = [""] * (len(lines[0]) - len(given.names))
        lines.insert(0, [*given.names, *unnamed][: len(lines[0])])
        numbers.insert(0, 0)
        header_index = 0
    elif is_only_sheet and max(known_roles) < 2 and starts_with_a_sample(lines, vocabulary):
        raise no_header(lines, path, given)
    header = lines[header_index]
    names = column_names([str(cell) for cell in header], path)

    rows = {}
    for number, cells in zip(numbers[header_index + 1 :], lines[header_index + 1 :], strict=True):
        if cells != header:
            rows[number] = dict(zip(names, as_json(cells), strict=True))
    return rows


def _below_the_title(lines: Grid) -> int:
    """Find the first line with several cells. Those above it are a title or notes."""
    for index, cells in enumerate(lines[:LINES_TO_FIND_HEADER]):
        if sum(cell != "" for cell in cells) > 1:
            return index
    return 0
