"""Tables as spreadsheets hold them: with titles, notes, merged cells and rows of totals."""

import openpyxl
import pytest
import xlwt

from refeval import score
from tests.helpers import ELSEWHERE, TRUTH, assert_says, cli, cli_json, refusal, row, save, value

TITLE = "Table 2: Comparison with the state of the art"
RATINGS = [["gpt", "mos"], [1, 2], [2, 4], [3, 6]]


def workbook(suffix, merged=(), **sheets):
    """`merged` are the first row, the last row and the column of cells of the last sheet."""
    book = xlwt.Workbook() if suffix == "xls" else openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.add_sheet(name, True) if suffix == "xls" else book.create_sheet(name)
        for y, cells in enumerate(rows):
            for x, cell in enumerate(cells):
                if cell is not None and suffix == "xls":
                    sheet.write(y, x, cell)
                elif cell is not None:
                    sheet.cell(y + 1, x + 1, cell)
    for first, last, x in merged:
        if suffix == "xls":
            sheet.merge(first, last, x, x)
        else:
            sheet.merge_cells(None, first + 1, x + 1, last + 1, x + 1)
    book.save(f"book.{suffix}")
    return f"book.{suffix}"


def agree(file):
    return ["agree", file, "--human", "mos", "--score", "gpt"]


def agree_warnings(*rows):
    text = "".join(f"{judged};{human}\n" for judged, human in [RATINGS[0], *rows])
    return {
        each["code"]: each["message"] for each in cli_json(*agree(save("r.csv", text)))["findings"]
    }


each_suffix = pytest.mark.parametrize("suffix", ["xlsx", "xls"])


@each_suffix
def test_a_merged_cell_counts_for_each_of_its_rows(suffix):
    hit, miss = [str(TRUTH), str(TRUTH)], [str(ELSEWHERE), str(TRUTH)]
    rows = [["split", "prediction", "truth"], ["val", *miss], [None, *hit], ["test", *hit]]
    shifted = [[], *([None, *cells] for cells in rows)]
    run = score(workbook(suffix, [(2, 3, 1)], a=shifted))
    assert {name: each.metrics["IoU"].value for name, each in run.slices["split"].items()} == {
        "val": 0.5,
        "test": 1,
    }


def test_a_merged_text_counts_each_time_against_the_limit():
    rows = [["note", "prediction", "truth"], *[["a" * 30_000, str(TRUTH), str(TRUTH)]] * 100]
    file = workbook("xlsx", [(1, 100, 0)], a=rows)
    assert "max_unpacked_bytes" in refusal(file, max_unpacked_bytes="3MB")
    assert value(score(file, max_unpacked_bytes="4MB"), "IoU") == 1


@each_suffix
def test_an_error_gives_the_number_that_the_sheet_shows(suffix):
    good, bad = ["a", str(TRUTH), str(TRUTH)], ["b", str(TRUTH), "[1, 2, 3]"]
    rows = [[], [TITLE], ["id", "prediction", "truth"], good, ["Total"], [], bad]
    assert f"book.{suffix}, line 7:" in refusal(workbook(suffix, a=rows))


@each_suffix
@pytest.mark.parametrize("title", ["My study", TITLE])
def test_a_table_of_unknown_columns_below_a_title_and_beside_notes(suffix, title):
    file = workbook(suffix, Notes=[["Source"], ["The lab"]], Sheet2=[[title], [], *RATINGS])
    assert cli_json(*agree(file))["metrics"]["Pearson"]["value"] == pytest.approx(1)


def test_two_such_tables_are_named():
    assert_says(cli(*agree(workbook("xlsx", old=RATINGS, new=RATINGS))).stderr, "2 sheets", "old")


def test_published_rows_below_a_title():
    published = save("papers.csv", f"{TITLE},,\nType,Approach,IoU\nLarge,OFA,90.5\nAverage,,90.5\n")
    shown = cli("report", save("p.jsonl", [row(TRUTH)]), "--published", published).stdout
    assert_says(shown, "OFA (quoted)", "90.5", "not-a-sample")


def test_episodes_in_a_workbook():
    episodes = workbook("xlsx", a=[["id", "image", "class"], ["e", "x", 1]])
    labels = [{"id": "x", "truth": [[0, 1]]}]
    run = score([{"id": "e", "prediction": [[0, 1]]}], labels, episodes=episodes)
    assert run.outcomes[0].score == 1


FIVE = [(1, 2), (2, 2), (4, 3), (4, 5), (5, 5)]


@pytest.mark.parametrize(
    ("rows", "word"),
    [
        ([*FIVE, (16, 17)], "line 7 holds the sum"),
        ([*FIVE, (3.2, 3.4), (1, 1), (2, 2)], "line 7 holds the mean"),
        ([*FIVE, (1, 1), (2.8, 3)], "line 8 holds the mean"),
        ([*FIVE, (3.2, 3.4), (1, 1), (2, 2), (4, 3)], None),
        ([*FIVE, (3.2, 3.5)], None),
        ([*FIVE[:4], (11, 12)], None),
        ([(1, 1), (2, 2), (3, 3), (4, 4), (5, 5), (3, 3)], None),
        ([(1, "4,3"), (2, "2,4")], "read as decimals"),
        ([(1, "4,3"), (2, "2,5")], None),
        ([(1, "5,5"), (2, "2,5")], None),
        ([(1, "4,3"), (2, "2,4"), (3, 4)], None),
    ],
)
def test_ratings_that_may_be_totals_or_pairs(rows, word):
    message = agree_warnings(*rows).get("ratings-misread")
    assert word in message if word else message is None


def test_two_columns_of_one_name_and_their_remedy():
    twice = save("twice.csv", "gpt,mos,mos\n1,1,3\n2,5,3\n3,5,7\n")
    assert_says(cli(*agree(twice)).stderr, "two of its columns", "--human A,B")
    renamed = save("renamed.csv", "gpt,a,b\n1,1,3\n2,5,3\n3,5,7\n")
    summary = cli_json("agree", renamed, "--score", "gpt", "--human", "a,b")
    assert summary["metrics"]["Pearson"]["value"] == pytest.approx(1)


def test_blank_lines_above_the_header():
    table = f"prediction;truth\n{TRUTH};{TRUTH}\n"
    assert value(score(save("p.csv", "\n" * 29 + table)), "IoU") == 1
    assert "first 30 lines are blank" in refusal(save("p.csv", "\n" * 30 + table))
