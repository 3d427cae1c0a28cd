"""What a careful colleague would notice: rows twice, rows lacking, totals, and too few of them."""

from statistics import correlation

import openpyxl
import pytest

from refeval import score
from refeval.core.run import Estimate
from refeval.scoring.estimates import widened
from refeval.tasks.protocol import Metric
from tests.helpers import assert_says, cli_json, findings, save, value, warnings
from tests.scoring.reading import MISS, box_rows, followed, numbered, save_table, true_box


def codes(summary):
    return [finding["code"] for finding in summary["findings"]]


def test_a_run_appended_to_another_is_noticed_without_ids():
    rows = box_rows([False] * 10) + box_rows([True] * 10)
    run = score(rows)
    assert (value(run, "ACC@0.5"), warnings(run)) == (10 / 20, ["repeated-rows"])
    run = followed(rows)
    assert (run.counts["total"], value(run, "ACC@0.5")) == (10, 1)


def test_a_merged_file_beside_its_shards_is_noticed():
    rows = box_rows([True, False] * 4)
    save("run/preds_rank0.jsonl", rows[:4])
    save("run/preds_rank1.jsonl", rows[4:])
    save("run/preds_merged.jsonl", rows)
    assert warnings(score("run")) == ["repeated-rows"]
    run = followed("run")
    assert (run.counts["total"], value(run, "ACC@0.5")) == (8, 4 / 8)


def test_a_shard_that_the_names_promise_is_missed():
    rows = numbered(box_rows([True] * 4))
    for number in (0, 1, 3):
        save(f"run/preds-0000{number}-of-00004.jsonl", [rows[number]])
    run = score("run")
    assert warnings(run) == ["shard-missing"]
    assert_says(findings(run)["shard-missing"].message, "preds-00002-of-00004.jsonl")


def test_annotations_that_differ_from_the_rows_own_truth_are_noticed():
    truth = numbered({"truth": true_box(at) if at < 5 else MISS} for at in range(10))
    rows = numbered(box_rows([True] * 10))
    run = score(rows, truth)
    assert (value(run, "ACC@0.5"), warnings(run)) == (1, ["truth-differs"])
    assert_says(findings(run)["truth-differs"].message, "5 of 10")
    assert value(followed(rows, truth), "ACC@0.5") == 5 / 10


def test_a_file_that_is_scored_against_itself_is_noticed():
    path = save("boxes.jsonl", numbered({"bbox": true_box(at)} for at in range(5)))
    assert warnings(score(path, path, truth_format="xyxy")) == ["same-file"]


def test_agree_leaves_out_a_row_of_totals():
    judged = [1, 4, 2, 5, 0, 3]
    rated = [4, 1, 3, 2, 4, 1]
    rows = [[f"{at}.png", *pair] for at, pair in enumerate(zip(judged, rated, strict=True))]
    total = ["Total", sum(judged), sum(rated)]
    path = save_table("r.csv", [["image", "judge", "rating"], *rows, total])
    summary = cli_json("agree", path, "--human", "rating", "--score", "judge")
    assert "not-a-sample" in codes(summary)
    assert summary["counts"]["scored"] == 6
    assert summary["metrics"]["Pearson"]["value"] == pytest.approx(correlation(judged, rated))


def test_a_sheet_s_totals_are_left_out_though_they_look_like_a_hit():
    corners = ["x1", "y1", "x2", "y2"]
    sums = [first + second for first, second in zip(true_box(0), MISS, strict=True)]
    workbook = openpyxl.Workbook()
    workbook.active.append(["id", *(f"{side}_{at}" for side in ("gt", "pred") for at in corners)])
    workbook.active.append(["a", *true_box(0), *MISS])
    workbook.active.append(["b", *MISS, *true_box(0)])
    workbook.active.append(["Total", *sums, *sums])
    workbook.save("p.xlsx")
    run = score("p.xlsx")
    assert (run.counts["total"], value(run, "ACC@0.5")) == (2, 0)
    assert "not-a-sample" in findings(run)


def test_a_gate_on_five_images_says_that_it_cannot_find_a_regression():
    # However many rows they have, five images give p = 2 / 2⁵ at best.
    for name, is_hit in (("before", True), ("after", False)):
        rows = numbered(box_rows([is_hit] * 50))
        save(f"{name}.jsonl", [each | {"image": f"{each['id'] % 5}.jpg"} for each in rows])
    gate = ["--fail-on-regression", "ACC@0.5", "--strict"]
    summary = cli_json("compare", "before.jsonl", "after.jsonl", *gate, status=1)
    assert "too-few-images" in codes(summary)


@pytest.mark.parametrize("name", ["N/A", ""])
def test_rows_whose_image_is_not_known_are_not_one_image(name):
    rows = [each | {"image": name} for each in numbered(box_rows([True, False] * 20))]
    accuracy = score(rows).metrics["ACC@0.5"]
    # 1.96 standard errors of 40 independent rows are 0.155.
    assert (accuracy.low, accuracy.high) == pytest.approx((0.345, 0.655), abs=0.04)


def test_five_hits_of_five_leave_a_wide_interval():
    run = score(numbered(box_rows([True] * 5)))
    accuracy = run.metrics["ACC@0.5"]
    # The exact lower end is 0.025 ** (1 / 5) = 0.478, and Wilson's 5 / (5 + 1.96²) = 0.566.
    assert 0.47 < accuracy.low < 0.57
    assert (accuracy.high, warnings(run)) == (1, [])


@pytest.mark.parametrize(("value", "is_widened"), [(0.9e-9, False), (1.1e-9, True), (0.0, True)])
def test_only_the_smoothed_zero_of_a_bleu_keeps_an_interval_of_no_width(value, is_widened):
    estimate = widened(Estimate(value, value, value), Metric("BLEU-4"), unseen=0.5)
    # Half of the images unseen, and all of them perfect, would make it a half.
    assert estimate.high == pytest.approx(0.5 if is_widened else value)
