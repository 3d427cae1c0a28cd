"""Each side of the numbers that decide whether another reading of the replies is suggested."""

from math import isqrt

import pytest

from refeval import score
from tests.helpers import TRUTH, findings, row

WIDE = [400, 50, 600, 150]
Y_FIRST = row([50, 400, 150, 600], truth=WIDE)
X_FIRST = row(WIDE, truth=WIDE)
HOPELESS = row([2, 2, 4, 4], truth=WIDE)
UNANSWERED = row(None, truth=WIDE)


def advice(rows):
    """Give the warning about replies that are read as pixels, or "" if there is none."""
    finding = findings(score(rows, coords="pixels")).get("coords-mismatch")
    return finding.message if finding else ""


# With image sizes.


@pytest.mark.parametrize("other", [UNANSWERED, HOPELESS])
@pytest.mark.parametrize(("fixed", "warns"), [(99, False), (100, True)])
def test_another_reading_must_gain_ten_points(other, fixed, warns):
    assert ("yxyx" in advice([Y_FIRST] * fixed + [other] * (1000 - fixed))) == warns


@pytest.mark.parametrize(
    ("fixed", "broken", "warns"), [(8, 0, False), (9, 0, True), (16, 3, False), (17, 3, True)]
)
def test_it_must_win_by_three_standard_deviations(fixed, broken, warns):
    # (fixed - broken) / sqrt(fixed + broken) is 2.83, 3, 2.98 and 3.13.
    rows = [Y_FIRST] * fixed + [X_FIRST] * broken + [HOPELESS] * 10
    assert ("yxyx" in advice(rows)) == warns


@pytest.mark.parametrize(("height", "warns"), [(84.9, False), (85, True)])
def test_or_else_reach_a_mean_iou_of_85_percent(height, warns):
    assert ("yxyx" in advice([row([50, 400, 50 + height, 600], truth=WIDE)])) == warns


@pytest.mark.parametrize(("end", "named"), [(1022.2, "0-1000"), (1022.5, "input_size=1024")])
def test_the_plainer_reading_is_named_if_its_mean_iou_is_within_4_points(end, named):
    # Both hit. Their IoUs, (end / 1024)² and (1000 / end)², are 0.0394 and 0.0406 apart.
    whole_image = row([0, 0, end, end], truth=[0, 0, 3000, 3000], width=3000, height=3000)
    assert named in advice([whole_image])


def last_tenth(across, down):
    """Make a row whose reply is the bottom right corner of a large image, seen at this size."""
    reply = [0.9 * across, 0.9 * down, across, down]
    return row(reply, truth=[3600, 990, 4000, 1100], width=4000, height=1100)


@pytest.mark.parametrize("side", [224, 336, 448, 512, 840, 896, 1024])
def test_the_usual_square_inputs_are_tried(side):
    assert f"input_size={side} " in advice([last_tenth(side, side)])


@pytest.mark.parametrize("patches", [256, 512, 1024, 1280])
def test_the_usual_budgets_of_patches_are_tried(patches):
    across = 28 * isqrt(patches * 4000 // 1100)
    down = 28 * isqrt(patches * 1100 // 4000)
    assert f"max_pixels={patches * 28 * 28} " in advice([last_tenth(across, down)])


def qwen_row(x2):
    """Make a row whose true box is 50 wide, on an image that Qwen2.5-VL sees 1.12 times as wide."""
    return row({"bbox_2d": [0, 0, x2, 112]}, truth=[0, 0, 50, 112], width=100, height=112)


@pytest.mark.parametrize(("fixed", "notes"), [(199, False), (200, True)])
def test_qwen_s_resize_must_gain_two_points(fixed, notes):
    rows = [qwen_row(56)] * fixed + [qwen_row(30)] * (10_000 - fixed)
    assert ("resize-likely" in findings(score(rows))) == notes


@pytest.mark.parametrize(
    ("x2", "notes"), [(55.5, False), (55.6, True), (62.2, True), (62.3, False)]
)
def test_that_gain_is_at_an_iou_of_90_percent(x2, notes):
    # As read, IoU is 0.9 at 50 / 0.9 = 55.56. Resized, it is at 1.12 times that, or 62.22.
    assert ("resize-likely" in findings(score([qwen_row(x2)]))) == notes


# Without image sizes.


def reaching(reply_end, true_end=640):
    return {"prediction": [0, 0, reply_end, 10], "truth": [0, 200, true_end, 250]}


@pytest.mark.parametrize("scale", [100, 1000])
@pytest.mark.parametrize(
    ("thousandths", "warns"), [(899, False), (900, True), (1030, True), (1031, False)]
)
def test_replies_show_a_scale_by_reaching_90_to_103_percent_of_it(scale, thousandths, warns):
    assert (f"--coords 0-{scale}." in advice([reaching(scale * thousandths / 1000)])) == warns


@pytest.mark.parametrize(
    ("scale", "true_end", "warns"),
    [(1000, 800, True), (1000, 801, False), (100, 299, False), (100, 300, True)],
)
def test_the_true_boxes_must_stay_clear_of_that_scale(scale, true_end, warns):
    assert (f"--coords 0-{scale}." in advice([reaching(scale, true_end)])) == warns


@pytest.mark.parametrize(
    ("wild", "total", "warns"), [(20, 1001, True), (21, 1001, False), (1, 26, False), (1, 27, True)]
)
def test_the_wildest_2_percent_of_the_replies_are_set_aside(wild, total, warns):
    # To the nearest row: 2% of the 25 steps between 26 rows is just half a step.
    rows = [reaching(5000)] * wild + [reaching(1000)] * (total - wild)
    assert ("--coords 0-1000." in advice(rows)) == warns


def shrunk(factor):
    """Make a row whose IoU is the square of this factor."""
    return {"prediction": [0, 0, 400 * factor, 400 * factor], "truth": [0, 0, 400, 400]}


@pytest.mark.parametrize(("count", "warns"), [(9, False), (10, True)])
def test_a_scale_is_fitted_to_ten_rows_or_more(count, warns):
    assert ("scaled by 2.00 across" in advice([shrunk(0.5)] * count)) == warns


@pytest.mark.parametrize("unanswered", [0, 100])
@pytest.mark.parametrize(("misses", "warns"), [(99, False), (100, True)])
def test_a_fitted_scale_must_double_the_accuracy(unanswered, misses, warns):
    rows = [shrunk(0.75)] * 100 + [shrunk(0.6)] * misses
    rows += [{"prediction": None, "truth": TRUTH}] * unanswered
    assert ("scaled by" in advice(rows)) == warns
