"""A row of totals is no sample, in any format."""

import csv
import io

import openpyxl
import pytest

from refeval import score
from tests.helpers import ELSEWHERE, TRUTH, findings, save, value

HEADER = ["id", "prediction", "truth", "iou"]
SAMPLES = [["a", str(TRUTH), str(TRUTH), 1], ["b", str(ELSEWHERE), str(TRUTH), 0]]


def saved(suffix, rows):
    if suffix == "xlsx":
        workbook = openpyxl.Workbook()
        for cells in [HEADER, *rows]:
            workbook.active.append(cells)
        workbook.save("p.xlsx")
        return "p.xlsx"
    if suffix == "csv":
        text = io.StringIO()
        csv.writer(text).writerows([HEADER, *rows])
        return save("p.csv", text.getvalue())
    return save(f"p.{suffix}", [dict(zip(HEADER, cells, strict=True)) for cells in rows])


@pytest.mark.parametrize("word", ["Total", "mean:", "OVERALL"])
@pytest.mark.parametrize("suffix", ["csv", "jsonl", "json", "xlsx"])
def test_totals_are_left_out_with_a_note(suffix, word):
    run = score(saved(suffix, [*SAMPLES, [word, None, None, 0.5]]))
    assert (run.counts["total"], value(run, "ACC@0.5")) == (2, 1 / 2)
    assert word in findings(run)["not-a-sample"].message


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "json", "xlsx"])
def test_a_sample_may_be_called_total(suffix):
    run = score(saved(suffix, [*SAMPLES, ["total", str(TRUTH), str(TRUTH), None]]))
    assert (run.counts["total"], value(run, "ACC@0.5")) == (3, 2 / 3)


def figures(word, number):
    return [word, number, number, number]


def test_the_rows_of_pandas_describe_are_left_out():
    words = ["mean", "std", "min", "25%", "50%", "75%", "max"]
    run = score(saved("csv", [*SAMPLES, figures("count", 2), *(figures(x, 0.5) for x in words)]))
    assert (run.counts["total"], value(run, "ACC@0.5")) == (2, 1 / 2)


@pytest.mark.parametrize("word", ["max", "count"])
def test_such_a_word_alone_is_a_sample_s_name(word):
    header = "id,gt_x1,gt_y1,gt_x2,gt_y2,pred_x1,pred_y1,pred_x2,pred_y2"
    run = score(save("p.csv", f"{header}\na,2,2,9,9,2,2,9,9\n{word},2,2,9,9,2,2,9,9\n"))
    assert run.counts["total"] == 2
