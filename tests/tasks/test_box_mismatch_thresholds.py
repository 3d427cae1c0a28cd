"""Each side of the numbers that decide whether another reading of the replies is suggested."""

from math import isqrt

import pytest

from refeval import score
from tests.helpers import TRUTH, findings, row

WIDE = [300, 50, 460, 150]
SQUARE = [100, 100, 300, 300]
# These stay inside the image in either order, so only their scores speak for one.
Y_FIRST = row([50, 300, 150, 460], truth=WIDE)
X_FIRST = row(WIDE, truth=WIDE)
EITHER_FIRST = row(SQUARE, truth=SQUARE)
HOPELESS = row([2, 2, 4, 4], truth=WIDE)


def advice(rows):
    """Give the warning about replies that are read as pixels, or "" if there is none."""
    finding = findings(score(rows, coords="pixels")).get("coords-mismatch")
    return finding.message if finding else ""


# With image sizes.


@pytest.mark.parametrize(("fixed", "warns"), [(24, False), (25, True)])
def test_another_reading_must_gain_five_points(fixed, warns):
    rows = [Y_FIRST] * fixed + [EITHER_FIRST] * 200 + [HOPELESS] * (300 - fixed)
    assert ("yxyx" in advice(rows)) == warns


@pytest.mark.parametrize(
    ("fixed", "broken", "warns"), [(8, 0, False), (9, 0, True), (16, 3, False), (17, 3, True)]
)
def test_it_must_win_by_three_standard_deviations(fixed, broken, warns):
    # (fixed - broken) / sqrt(fixed + broken) is 2.83, 3, 2.98 and 3.13.
    rows = [Y_FIRST] * fixed + [X_FIRST] * broken + [HOPELESS] * 10
    assert ("yxyx" in advice(rows)) == warns


@pytest.mark.parametrize(("height", "warns"), [(84.9, False), (85, True)])
def test_or_else_reach_a_mean_iou_of_85_percent(height, warns):
    assert ("yxyx" in advice([row([50, 300, 50 + height, 460], truth=WIDE)])) == warns


@pytest.mark.parametrize(("plain", "named"), [(179, "yxyx"), (181, "0-100")])
def test_the_plainest_reading_is_named_if_it_has_90_percent_of_the_best_gain(plain, named):
    in_percent = row([75, 75, 100, 100], truth=[480, 360, 640, 480])
    finding = findings(score([in_percent] * plain + [Y_FIRST] * 200, coords="pixels"))
    assert list(finding["coords-mismatch"].options.values()) == [named]


FAULTS = {
    "have their corners flipped": row([9, 9, 5, 5], truth=SQUARE),
    "lie outside their image": row([5000, 5000, 6000, 6000], truth=SQUARE),
}


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize(("faulty", "warns"), [(20, False), (21, True)])
def test_over_a_fifth_of_impossible_answers_is_a_misreading(fault, faulty, warns):
    rows = [FAULTS[fault]] * faulty + [EITHER_FIRST] * (100 - faulty)
    assert (f"{faulty} of 100 answers {fault}" in advice(rows)) == warns


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize(("faulty", "warns"), [(2, False), (3, True)])
def test_there_must_be_three_of_them(fault, faulty, warns):
    assert (fault in advice([FAULTS[fault]] * faulty + [EITHER_FIRST] * 4)) == warns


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
