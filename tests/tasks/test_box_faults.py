"""Faults that users of other tools reported.

The image is 640 x 480 and the truth [64, 48, 320, 240].
"""

import pytest

from refeval import score
from tests.helpers import ELSEWHERE, TRUTH, findings, row, value

ONE = pytest.approx(1)


def test_thousandths():
    assert value(score([row("[100,100,500,500]")], coords="0-1000"), "IoU") == ONE


def test_box_tokens_name_their_space():
    run = score([row("<|box_start|>(100,100),(500,500)<|box_end|>")])
    assert (value(run, "IoU"), run.settings["coords"]) == (ONE, "qwen2-vl")


def test_answer_block_over_several_lines():
    reply = '<answer>\n{\n "bbox_2d": [\n  64,\n  48,\n  320,\n  240\n ]\n}\n</answer>'
    assert value(score([row(reply)]), "IoU") == ONE


def test_ratios_among_pixels():
    run = score([row("[64,48,320,240]"), row("[64,48,320,240]"), row("[0.1,0.1,0.5,0.5]")])
    assert value(run, "IoU") == ONE
    assert findings(run)["mixed-coords"].level == "note"


def test_digits_in_names():
    assert value(score([row("x1=64, y1=48, x2=320, y2=240")]), "IoU") == ONE


def test_qwen_resize():
    rows = [row("[658,364,1316,728]", width=1920, height=1080, truth=[960, 540, 1920, 1080])]
    assert value(score(rows, coords="qwen2.5-vl", max_pixels=1003520), "IoU") == ONE


def test_padding():
    rows = [row("[0.25,0.375,0.5,0.625]", height=320, truth=[160, 80, 320, 240])]
    assert value(score(rows, coords="shikra"), "IoU") == ONE
    assert value(score(rows, coords="0-1", pad=True), "IoU") == ONE
    unpadded = score(rows, coords="0-1")
    assert (value(unpadded, "IoU"), value(unpadded, "ACC@0.5")) == (0.5, 1)


def test_each_expression_is_a_sample():
    answers = {"left cup": TRUTH, "cup": TRUTH, "red one": ELSEWHERE}
    run = score([row(box, ann_id=7, image="a.jpg", query=query) for query, box in answers.items()])
    assert (value(run, "ACC@0.5"), run.counts["total"]) == (pytest.approx(2 / 3), 3)


def test_top_score_is_the_answer():
    detections = [{"box": TRUTH, "score": 0.4}, {"box": ELSEWHERE, "score": 0.9}]
    assert value(score([row(detections)]), "ACC@0.5") == 0


@pytest.mark.parametrize(
    ("box", "truth", "iou"),
    [
        ([320, 240, 64, 48], TRUTH, 1),
        ([70, 70, 70, 70], TRUTH, 0),
        ([9, 9, 9, 9], [9, 9, 9, 9], 0),
        ([0] * 4, TRUTH, 0),
    ],
)
def test_flipped_and_empty_boxes(box, truth, iou):
    assert value(score([row(box, truth=truth)]), "IoU") == iou
