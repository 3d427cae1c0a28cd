import pytest

from examples.generate.boxes import box_rows
from refeval import score
from tests.helpers import TRUTH, assert_says, findings, refusal, row, value, warnings

ROWS = box_rows(60)


def xywh(box):
    return [box[0], box[1], box[2] - box[0], box[3] - box[1]]


@pytest.mark.parametrize("sized", [True, False])
@pytest.mark.parametrize("column", ["bbox", "gt_bbox", "truth"])
@pytest.mark.parametrize("truth_format", ["xyxy", "xywh"])
def test_the_format_is_decided_per_file(sized, column, truth_format):
    spell = xywh if truth_format == "xywh" else list
    sizes = ["width", "height"] if sized else []
    rows = [
        {"pred": r["truth"], column: spell(r["truth"])} | {key: r[key] for key in sizes}
        for r in ROWS
    ]
    run = score(rows)
    assert (run.settings["truth_format"], value(run, "IoU"), warnings(run)) == (
        truth_format,
        pytest.approx(1),
        [],
    )
    assert run.signature == score(ROWS).signature


def test_two_plausible_readings_stop_the_run():
    rows = [{"prediction": TRUTH, "bbox": [64, 48, 256, 192], "width": 640, "height": 480}]
    assert_says(refusal(rows), "'bbox'", "truth_format=xywh")
    assert value(score(rows, truth_format="xywh"), "IoU") == 1


@pytest.mark.parametrize(
    "truth",
    [
        "[64, 48, 320, 240]",
        "64 48 320 240",
        ["64", "48", "320", "240"],
        [TRUTH],
        [[64, 48], [320, 240]],
        [320, 240, 64, 48],
        {"x": 64, "y": 48, "width": 256, "height": 192},
        "<|box_start|>(100,100),(500,500)<|box_end|>",
    ],
)
def test_spellings_of_a_true_box(truth):
    assert value(score([row(TRUTH, truth=truth)]), "IoU") == pytest.approx(1)


@pytest.mark.parametrize(
    "truth",
    [
        None,
        "",
        [0] * 4,
        "[1,2,3,4] [5,6,7,8]",
        [1, 2, 3],
        [1, 2],
        [*TRUTH, 1],
        [TRUTH, TRUTH],
        [1, 2, float("nan"), 4],
        "a",
        7,
    ],
)
def test_a_truth_that_is_no_box_names_its_row(truth):
    message = refusal([row(TRUTH), row(TRUTH, truth=truth)], task="box")
    assert_says(message, "row 2", "box", "four numbers")


def test_swapped_sizes_are_noticed():
    run = score(
        [row([400, 10, 630, 90], truth=[400, 10, 630, 90], width=480, height=640)], coords="pixels"
    )
    assert "swapped" in findings(run)["truth-outside-image"].message


@pytest.mark.parametrize("width", ["wide", 0.5, -3])
def test_a_size_that_is_no_size(width):
    assert_says(refusal([row(TRUTH, width=width)]), "row 1", "width")
