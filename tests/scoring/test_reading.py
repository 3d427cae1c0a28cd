"""Easily misread files of boxes and clicks get the right number, or advice or a warning."""

import json
import re
import shlex

import pytest

from refeval import score
from tests.helpers import assert_says, cli, cli_json, findings, row, save, value, warnings
from tests.scoring.reading import (
    MISS,
    box_rows,
    error_of,
    followed,
    numbered,
    save_table,
    scattered_boxes,
    true_box,
)


def centre(box):
    return [(box[0] + box[2]) / 2, (box[1] + box[3]) / 2]


def scaled(numbers, across, down):
    return [number * (down if place % 2 else across) for place, number in enumerate(numbers)]


# Spaces and formats.


def test_answers_that_are_one_row_late_are_no_better_than_chance():
    boxes = scattered_boxes(200)
    run = score([row(boxes[at - 1], truth=box) for at, box in enumerate(boxes)])
    finding = findings(run)["no-better-than-chance"]
    assert (finding.level, finding.options) == ("warning", {})
    assert_says(finding.message, "the row before it")


def test_clicks_in_thousandths_on_a_4k_screen_all_hit():
    rows = []
    for box in scattered_boxes(40, 3840, 2160):
        point = list(map(round, scaled(centre(box), 1000 / 3840, 1000 / 2160)))
        reply = json.dumps({"point_2d": point})
        rows.append({"img_size": [3840, 2160], "truth": box, "prediction": reply})
    assert value(followed(rows), "Center_ACC") == 1


def test_thousandths_on_1024_pixels_are_noticed_though_every_box_hits():
    rows = []
    for start in range(500, 740, 20):
        box = [start, start, start + 200, start + 200]
        reply = json.dumps([{"bbox_2d": box}])
        rows.append(row(reply, truth=scaled(box, 1.024, 1.024), width=1024, height=1024))
    as_pixels = score(rows)
    assert (value(as_pixels, "ACC@0.5"), value(as_pixels, "ACC@0.9")) == (1, 0)
    run = followed(rows)
    assert (value(run, "IoU"), value(run, "ACC@0.9")) == (pytest.approx(1), 1)


def test_a_weak_model_s_widths_and_heights_are_not_taken_for_corners():
    truths = [[300 + 5 * number, 250, 70, 50] for number in range(20)]
    answers = [truths[0]] + [[40 + 30 * at, 40 + 70 * (at % 3), 25, 25] for at in range(19)]
    pairs = zip(truths, answers, strict=True)
    rows = numbered({"gt_box": truth, "pred_box": answer} for truth, answer in pairs)
    assert value(followed(rows), "ACC@0.5") == 1 / 20


def test_a_size_column_gives_the_width_first_if_only_that_holds_the_true_boxes():
    boxes = [true_box(0), [450, 100, 630, 300]]
    rows = [
        {"truth": box, "img_size": [640, 480], "prediction": scaled(box, 1 / 640, 1 / 480)}
        for box in boxes
    ]
    run = score(rows)
    assert (value(run, "IoU"), warnings(run)) == (pytest.approx(1), [])


def test_one_runaway_number_leaves_the_other_replies_in_their_space():
    boxes = [[5, 200, 99999, 70]] + [[200, 200, 600, 600]] * 9
    rows = [
        row(f"<|det|>[{box}]<|/det|>", truth=[80, 80, 240, 240], width=400, height=400)
        for box in boxes
    ]
    assert value(score(numbered(rows)), "ACC@0.5") == 9 / 10


def test_an_angle_that_is_not_scored_is_counted_and_named():
    rows = [
        {"ground_truth": "{<10><30><70><50>|<0>}", "prediction": f"{{<10><30><70><50>|<{angle}>}}"}
        for angle in (0, 90, 0, 90)
    ]
    finding = findings(score(numbered(rows)))["input-dropped"]
    assert finding.level == "warning"
    assert_says(finding.message, "2 of 4", "angle")


def test_decimal_commas_are_read_even_before_three_digits():
    header = ["id", "gt_x1", "gt_y1", "gt_x2", "gt_y2", "pred_x1", "pred_y1", "pred_x2", "pred_y2"]
    rows = [[0, 20, 20, 120, 120, "20,125", "20,0", "120,0", "120,0"]]
    rows += [[number, 20, 20, 120, 120, "20,5", "20,0", "120,0", "120,0"] for number in (1, 2, 3)]
    run = score(save_table("p.csv", [header, *rows], ";"))
    assert run.counts["unparsed"] == 0
    assert value(run, "IoU") == pytest.approx((0.99875 + 3 * 0.995) / 4)


# Columns.


def test_the_script_s_own_column_undoes_the_resize_of_the_reply():
    rows = []
    for box in scattered_boxes(4):
        reply = json.dumps([{"bbox_2d": scaled(box, 0.9, 0.9)}])
        rows.append({"model_output": f"```json\n{reply}\n```", "prediction": box, "gt": box})
    assert value(followed(rows), "IoU") == 1


def clicks_beside_ratios():
    """Save five clicks, of which four hit, on a screen of 2,000 pixels that no column tells of."""
    rows = []
    for number in range(5):
        box = [1000 + 100 * number, 1200, 1200 + 100 * number, 1400]
        x, y = centre(box) if number else (400, 400)
        rows.append(
            {
                "img_path": f"{number}.png",
                "bbox": box,
                "pred": [x, y],
                "raw_response": f"pyautogui.click(x={x / 2000}, y={y / 2000})",
                "correctness": "correct" if number else "wrong",
            }
        )
    return save("p.json", {"details": rows})


def test_the_column_of_pixels_is_scored_where_the_ratios_cannot_be_placed():
    run = score(clicks_beside_ratios())
    assert (value(run, "Center_ACC"), warnings(run)) == (4 / 5, [])


def test_the_hits_that_a_file_records_show_a_misreading():
    run = score(clicks_beside_ratios(), field={"prediction": "raw_response"}, coords="pixels")
    assert value(run, "Center_ACC") == 0
    assert "recorded-score-differs" in warnings(run)


def test_pred_is_scored_beside_a_raw_response_that_holds_bare_numbers_too():
    rows = []
    for number in range(4):
        click = centre(true_box(number) if number else MISS)
        raw = str(scaled(click, 4, 4))
        rows.append({"truth": true_box(number), "pred": click, "raw_response": raw})
    run = score(rows)
    assert (value(run, "Center_ACC"), warnings(run)) == (3 / 4, [])


def test_a_field_may_lead_through_a_key_that_holds_a_dot():
    runs = {"blur_0.5": {"box": true_box(0)}, "blur_1.5": {"box": MISS}}
    path = save("p.jsonl", [{"truth": true_box(0), "runs": runs}])
    assert value(score(path, field={"prediction": "runs.blur_0.5.box"}), "ACC@0.5") == 1
    assert value(score(path, field={"prediction": "runs.blur_1.5.box"}), "ACC@0.5") == 0


def test_a_missing_answer_counts_on_both_sides_of_a_recorded_score():
    hits = [True, True, False, False]
    rows = [each | {"correct": hit} for each, hit in zip(box_rows(hits), hits, strict=True)]
    del rows[3]["prediction"]
    path = save("p.json", {"accuracy": 0.5, "results": numbered(rows)})
    summary = cli_json("score", path, status=3)
    assert summary["metrics"]["ACC@0.5"]["value"] == 2 / 4
    assert "recorded-score-differs" not in [finding["code"] for finding in summary["findings"]]


# Advice.


def y_first_in_thousandths(box):
    x1, y1, x2, y2 = scaled(box, 1000 / 640, 1000 / 480)
    return [y1, x1, y2, x2]


def three_faults():
    """Make 40 rows of which 30 hit, in another column, space and order than they seem to be."""
    boxes = scattered_boxes(40)
    answers = boxes[:30] + [[0, 0, 4, 4]] * 10
    return [
        row([1, 1, 9, 9], truth=box, pred_bbox=y_first_in_thousandths(answer))
        for box, answer in zip(boxes, answers, strict=True)
    ]


def test_advice_is_whole_and_ends_at_the_number_that_it_promised():
    rows = three_faults()
    finding = score(rows, coords="pixels").findings[0]
    assert finding.options == {
        "field": {"prediction": "pred_bbox"},
        "coords": "0-1000",
        "prediction_format": "yxyx",
    }
    assert_says(finding.message, "ACC@0.5 is 0.00", "it would be 75.00")
    assert value(followed(rows, coords="pixels"), "ACC@0.5") == 30 / 40


def test_the_flags_in_a_message_can_be_typed_as_they_stand():
    path = save("p.jsonl", three_faults())
    message = cli_json("score", path)["findings"][0]["message"]
    flags = shlex.split(re.search(r"with (--.*) it would be 75\.00", message)[1])
    assert cli_json("score", path, *flags, "--strict")["metrics"]["ACC@0.5"]["value"] == 30 / 40


def thousandths_beside_true_ratios():
    """Make four rows of which three hit. Their images' sizes are unknown."""
    answers = [[100, 200, 500, 600]] * 3 + [[700, 700, 900, 900]]
    return numbered({"truth": [0.1, 0.2, 0.5, 0.6], "prediction": box} for box in answers)


def test_an_error_carries_the_options_that_got_past_it_and_their_score():
    rows = thousandths_beside_true_ratios()
    error = error_of(rows, coords="pixels")
    assert error.options == {"coords": "0-1000"}
    assert_says(str(error), "Tried: --coords 0-1000 gives ACC@0.5 75.00")
    assert value(score(rows, **error.options), "ACC@0.5") == 3 / 4


def test_the_command_prints_what_was_tried_with_the_error():
    result = cli("score", save("p.jsonl", thousandths_beside_true_ratios()), "--coords", "pixels")
    assert result.exit_code == 2
    assert_says(" ".join(result.stderr.split()), "--coords 0-1000 gives ACC@0.5 75.00")


def test_an_error_s_advice_holds_what_the_next_warning_would_advise():
    rows = numbered(row(y_first_in_thousandths(box), truth=box) for box in scattered_boxes(12))
    error = error_of(rows[:5] + rows, coords="pixels")
    assert error.options == {"repeats": "last", "coords": "0-1000", "prediction_format": "yxyx"}
    assert_says(str(error), "gives ACC@0.5 100.00")
    run = score(rows[:5] + rows, **error.options)
    assert (run.counts["total"], value(run, "ACC@0.5"), warnings(run)) == (12, 1, [])


def test_an_error_offers_nothing_if_its_remedy_leads_to_another_error():
    error = error_of(save_table("p.tsv", [[at, [1, 1, 9, 9], [7, 7]] for at in range(4)], "\t"))
    assert_says(str(error), "no header")
    assert (error.options, "Tried" in str(error)) == ({}, False)
