"""Each side of the numbers that decide how a CSV file, a JSON file or a workbook is read."""

import json
import zipfile
from pathlib import Path

import openpyxl
import pytest

from refeval import RefevalError
from refeval.formats.json_files import read_json
from refeval.formats.layouts import unchanged
from refeval.formats.sources import Reader
from refeval.formats.table import Table
from refeval.formats.workbook_sizes import check_workbook
from refeval.runtime import limits
from refeval.tasks.registry import vocabulary
from tests.helpers import TRUTH, row, save

MEBIBYTE = 1024 * 1024


def read(path):
    return Reader(vocabulary()).read([Path(path)])[0]


def has_header(text):
    try:
        read(save("p.csv", text))
    except RefevalError as error:
        if "nor a table with a header" not in str(error):
            raise
        return False
    return True


def test_a_csv_header_is_sought_in_30_lines():
    table = "id,prediction\n1,a\n"
    assert has_header("A note\n" * 29 + table)
    assert not has_header("A note\n" * 30 + table)


@pytest.mark.parametrize(("notes", "is_found"), [(29, True), (30, False)])
def test_a_sheets_header_is_sought_in_30_filled_rows(notes, is_found):
    book = openpyxl.Workbook()
    for number in range(notes):
        book.active.append([f"Note {number}"])
        book.active.append([])
    book.active.append(["id", "prediction"])
    book.active.append([1, "a"])
    book.save("p.xlsx")
    assert ("prediction" in read("p.xlsx").columns) == is_found


def test_a_known_name_is_sought_in_100000_characters_of_a_line():
    assert has_header(",prediction".rjust(100_000, "?") + "?\n1,2\n")
    assert not has_header(",prediction".rjust(100_001, "?") + "\n1,2\n")


def test_a_header_of_unknown_names_has_at_least_two():
    assert has_header("foo,bar\n1,2\n")
    assert not has_header("foo\n1\n")


def test_an_unknown_name_has_at_most_61_characters():
    assert has_header("foo," + "b" * 61 + "\n1,2\n")
    assert not has_header("foo," + "b" * 62 + "\n1,2\n")


@pytest.mark.parametrize(("lines_of_settings", "is_left_out"), [(3, True), (4, False)])
def test_settings_are_told_by_a_sample_among_the_first_four_rows(lines_of_settings, is_left_out):
    values = [{"learning_rate": 1}] * lines_of_settings + [row(TRUTH)]
    table = read(save("p.json", "".join(json.dumps(value, indent=1) for value in values)))
    assert table.size == (1 if is_left_out else lines_of_settings + 1)


def rows_added_early(start, rest, size=MEBIBYTE):
    """Read a list whose `start` is padded to `size`. Count the rows added before `rest` comes."""
    table = Table("p.json", vocabulary())
    sizes = []

    def blocks():
        yield b"[\n"
        yield b" "
        yield start.rjust(size - 3).encode()
        sizes.append(table.size)
        yield rest.encode()

    read_json(table, blocks(), unchanged, named_lines=False)
    assert table.size == 2
    return sizes[0]


def test_a_list_is_cut_once_a_mebibyte_has_come():
    start = '{"prediction": 1}, {"prediction": 2'
    assert rows_added_early(start, "}]", MEBIBYTE) == 1
    assert rows_added_early(start, "}]", MEBIBYTE - 1) == 0


@pytest.mark.parametrize(("length", "early"), [(100, 1), (101, 0)])
def test_a_list_is_cut_at_a_first_key_of_at_most_100_characters(length, early):
    first = json.dumps({"k" * length: 0, "prediction": 1})
    assert rows_added_early(f"{first}, {first}", "]") == early


@pytest.mark.parametrize(("wrong_cuts", "early"), [(2, 1), (3, 0)])
def test_the_last_three_cuts_are_tried(wrong_cuts, early):
    steps = ", ".join(['{"id": 0}'] * (wrong_cuts + 1))
    start = '{"id": 1, "prediction": 1}, {"id": 2, "prediction": 2, "steps": [' + steps
    assert rows_added_early(start, "]}]") == early


def is_measured(address):
    """Tell whether a cell at this address counts towards a sheet's size."""
    with zipfile.ZipFile("p.xlsx", "w") as archive:
        archive.writestr("sheet1.xml", f'<row><c r="{address}"><v>1</v></c></row>')
    try:
        with limits.applied(limits.Limits(max_sheet_cells=1)):
            check_workbook(Path("p.xlsx"))
    except limits.LimitError:
        return True
    return False


def test_a_cells_address_has_at_most_three_letters_and_nine_digits():
    assert is_measured("XFD1")
    assert not is_measured("AAAA1")
    assert is_measured("A" + "1" * 9)
    assert not is_measured("A" + "1" * 10)
