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
