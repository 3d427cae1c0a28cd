"""Each side of the numbers that decide how boxes are read and scored."""

import pytest

from refeval import compare, score
from tests.helpers import ELSEWHERE, TRUTH, findings, refusal, row, save, value

RATIOS = [0.1, 0.1, 0.5, 0.5]
FLIPPED = [320, 240, 64, 48]


def mixed(count, odd, usual, total=1000):
    return [odd] * count + [usual] * (total - count)


def unsized(prediction, truth=TRUTH):
    return {"prediction": prediction, "truth": truth}


def coords_of(rows):
    return score(rows).settings["coords"]


def box_of(one_row, **settings):
    return score([one_row], **settings).outcomes[0].reading["box"]


# The spaces.


@pytest.mark.parametrize(
    ("coords", "end"),
    [
        ("0-1", 1),
        ("0-100", 100),
        ("0-1000", 1000),
        ("qwen-vl", 1000),
        ("qwen2-vl", 1000),
        ("qwen3-vl", 1000),
        ("internvl", 1000),
        ("glm-4v", 1000),
        ("deepseek-vl2", 999),
        ("ferret", 1000),
        ("gemini", 1000),
        ("paligemma", 1024),
        ("florence-2", 1000),
        ("minigpt-v2", 100),
        ("kosmos-2", 1),
        ("shikra", 1),
        ("molmo", 100),
    ],
)
def test_the_end_of_a_scale_is_the_edge_of_the_image(coords, end):
    half_a_cell = 0.25 if coords == "florence-2" else 0
    box = box_of(row([0, 0, end, end], width=500, height=500), coords=coords)
    assert box == pytest.approx([side + half_a_cell for side in (0, 0, 500, 500)])


@pytest.mark.parametrize(
    ("patches", "seen"),
    [
        ((10.49, 10.51), (10, 11)),
        ((2, 2), (2, 2)),
        ((3, 1), (4, 2)),  # Each side times the root of 4 / 3, rounded up.
        ((128, 128), (128, 128)),
        ((145, 113), (144, 112)),  # Each side times the root of 16,384 / 16,385, rounded down.
    ],
)
def test_qwen_sees_from_4_to_16384_whole_patches_of_28_pixels(patches, seen):
    width, height = 28 * patches[0], 28 * patches[1]
    whole_image = row([0, 0, 28 * seen[0], 28 * seen[1]], width=width, height=height)
    assert box_of(whole_image, coords="qwen2.5-vl") == pytest.approx([0, 0, width, height])


@pytest.mark.parametrize(("y2", "status"), [(10**9, "scored"), (10**9 + 1, "unparsed")])
def test_a_reply_reaches_a_billion_at_most(y2, status):
    assert score([row([64, 48, 320, y2])]).outcomes[0].status == status


@pytest.mark.parametrize(
    ("number", "status"), [(-2, "scored"), (-1, "unparsed"), (0, "unparsed"), (1, "scored")]
)
def test_four_zeros_or_four_minus_ones_are_no_box(number, status):
    assert score([row([number] * 4)]).outcomes[0].status == status


@pytest.mark.parametrize(
    ("x1", "status"),
    [
        ("64".zfill(30), "scored"),
        ("64".zfill(31), "unparsed"),
        ("64." + "0" * 60, "scored"),
        ("64." + "0" * 61, "unparsed"),
    ],
)
def test_a_plain_number_has_at_most_30_digits_and_60_decimals(x1, status):
    run = score([row(f"[{x1}, 48, 320, 240]")], replies="first-list")
    assert run.outcomes[0].status == status


# The space of the replies.


@pytest.mark.parametrize(("y2", "coords"), [(1.5, "0-1"), (1.51, "pixels")])
def test_a_ratio_is_at_most_one_and_a_half(y2, coords):
    assert coords_of([row([0.1, 0.1, 0.5, y2])]) == coords


@pytest.mark.parametrize(("y2", "placed"), [(1, 480), (1.01, 1.01)])
def test_evalscope_takes_a_value_above_one_for_pixels(y2, placed):
    assert box_of(row([0.1, 0.1, 0.5, y2]), coords="0-1-or-pixels")[3] == placed


@pytest.mark.parametrize(("count", "coords"), [(500, "pixels"), (501, "0-1")])
def test_a_file_is_in_ratios_if_most_replies_are(count, coords):
    assert coords_of(mixed(count, row(RATIOS), row(TRUTH))) == coords


@pytest.mark.parametrize(("count", "coords"), [(50, "0-1"), (51, "paligemma")])
def test_location_tokens_name_the_space_if_most_replies_have_them(count, coords):
    tokens = row("<loc0100><loc0100><loc0500><loc0500>")
    # In two syntaxes, so that the tokens are the commonest one either way.
    ratios = [row(RATIOS), row({"bbox_2d": RATIOS})] * 25
    assert coords_of([tokens] * count + ratios) == coords


@pytest.mark.parametrize(("y2", "coords"), [(1030, "internvl"), (1031, "pixels")])
def test_tagged_replies_may_pass_their_scale_by_3_percent(y2, coords):
    assert coords_of([row(f"<box>[[100, 100, 500, {y2}]]</box>")]) == coords


@pytest.mark.parametrize(("count", "coords"), [(50, "internvl"), (51, "pixels")])
def test_5_percent_of_tagged_replies_may_pass_their_scale_by_more(count, coords):
    past = row("<box>[[100, 100, 500, 1500]]</box>", height=2000)
    within = row("<box>[[100, 100, 500, 500]]</box>", height=2000)
    assert coords_of(mixed(count, past, within)) == coords


@pytest.mark.parametrize(
    ("width", "x2", "coords"),
    [
        (100, 128.9, "pixels"),
        (100, 129.1, "0-1000"),
        (800, 933.9, "pixels"),
        (800, 934.1, "0-1000"),
    ],
)
def test_pixels_may_pass_the_edge_by_15_percent_and_14_pixels(width, x2, coords):
    assert coords_of([row([10, 10, x2, 100], width=width)]) == coords


@pytest.mark.parametrize(("count", "coords"), [(149, "pixels"), (150, "0-1000")])
def test_a_file_is_in_thousandths_if_15_percent_are_beyond_the_edge(count, coords):
    assert coords_of(mixed(count, row([100, 100, 900, 900]), row(TRUTH))) == coords


@pytest.mark.parametrize(("y2", "coords"), [(1030, "0-1000"), (1031, "pixels")])
def test_thousandths_may_pass_1000_by_3_percent(y2, coords):
    assert coords_of([row([100, 100, 900, y2])]) == coords


@pytest.mark.parametrize(("count", "coords"), [(200, "0-1000"), (201, "pixels")])
def test_2_percent_of_thousandths_may_pass_1000_by_more(count, coords):
    rows = mixed(count, row([100, 100, 900, 1500]), row([100, 100, 900, 900]), total=10_000)
    assert coords_of(rows) == coords


@pytest.mark.parametrize(("y2", "coords"), [(5, "0-1"), (5.01, "pixels")])
def test_among_ratios_a_value_above_5_is_in_another_space(y2, coords):
    run = score(mixed(1, row([0.1, 0.1, 0.5, y2]), row(RATIOS), total=3))
    assert run.outcomes[0].reading["coords"] == coords


@pytest.mark.parametrize(("count", "coords"), [(500, "0-1"), (501, "qwen3-vl")])
def test_at_most_half_of_the_replies_leave_a_model_s_space(count, coords):
    run = score(mixed(count, row(RATIOS), row([100, 100, 500, 500])), coords="qwen3-vl")
    assert run.outcomes[0].reading["coords"] == coords


@pytest.mark.parametrize(("coords", "read_as"), [("minigpt-v2", "minigpt-v2"), ("ferret", "0-1")])
def test_small_values_are_ordinary_in_percent_but_not_in_thousandths(coords, read_as):
    run = score(mixed(1, row(RATIOS), row([10, 10, 50, 50]), total=3), coords=coords)
    assert run.outcomes[0].reading["coords"] == read_as


@pytest.mark.parametrize(("count", "level"), [(49, "note"), (50, "warning")])
def test_replies_that_cannot_be_placed_are_a_warning_from_half_a_percent(count, level):
    run = score(mixed(count, unsized(RATIOS), unsized(TRUTH), total=10_000))
    assert findings(run)["no-image-size"].level == level


# The truth.


@pytest.mark.parametrize(("y2", "accuracy"), [(1.5, 1), (1.51, 0)])
def test_a_true_ratio_is_at_most_one_and_a_half(y2, accuracy):
    rows = [row([64, 48, 320, 480 * y2], truth=[0.1, 0.1, 0.5, y2])]
    assert value(score(rows, coords="pixels"), "ACC@0.9") == accuracy


@pytest.mark.parametrize(("count", "accuracy"), [(500, 0.5), (501, 1)])
def test_true_boxes_are_ratios_if_most_of_them_look_so(count, accuracy):
    rows = mixed(count, row(TRUTH, truth=RATIOS), row(TRUTH))
    assert value(score(rows), "ACC@0.9") == accuracy


def test_a_true_box_stays_below_a_billion():
    assert score([row(TRUTH, truth=[64, 48, 320, 10**9 - 1])]).counts["scored"] == 1
    assert "not one box" in refusal([row(TRUTH, truth=[64, 48, 320, 10**9])])


@pytest.mark.parametrize(("x2", "warns"), [(1020, False), (1020.1, True)])
def test_a_true_box_may_pass_the_edge_by_2_percent(x2, warns):
    run = score([row(TRUTH, truth=[64, 48, x2, 240], width=1000)])
    assert ("truth-outside-image" in findings(run)) == warns


@pytest.mark.parametrize(("count", "warns"), [(50, False), (51, True)])
def test_5_percent_of_true_boxes_may_leave_their_image(count, warns):
    run = score(mixed(count, row(TRUTH, truth=[64, 48, 900, 240]), row(TRUTH)))
    assert ("truth-outside-image" in findings(run)) == warns


@pytest.mark.parametrize(
    ("count", "total", "many"), [(50, 1000, False), (51, 1000, True), (2, 9, False), (3, 9, True)]
)
def test_flipped_true_boxes_are_many_from_three_and_above_5_percent(count, total, many):
    rows = mixed(count, row(TRUTH, truth=FLIPPED), row(TRUTH), total)
    assert score(rows).settings["truth_format"] == ("xywh" if many else "xyxy")
    assert ("truth-flipped" in findings(score(rows, truth_format="xyxy"))) == many


def test_a_bbox_is_corners_if_over_5_percent_cannot_be_sizes():
    either = {"prediction": TRUTH, "bbox": TRUTH, "width": 640, "height": 480}
    only_corners = either | {"bbox": ELSEWHERE}
    assert "fit both" in refusal(mixed(50, only_corners, either))
    assert score(mixed(51, only_corners, either)).settings["truth_format"] == "xyxy"


def bbox_rows(count, x1=150, y1=150):
    """Make different true boxes that end at 200, 200, in a column that leaves their format open."""
    return [{"prediction": TRUTH, "bbox": [x1 + n / 100, y1, 200, 200]} for n in range(count)]


def test_five_different_boxes_without_image_sizes_show_corners():
    assert "fit both" in refusal(bbox_rows(4) * 2)
    assert score(bbox_rows(5)).settings["truth_format"] == "xyxy"


@pytest.mark.parametrize(("near", "away"), [((99.9, 0), (100.1, 0)), ((0, 100), (0, 100.1))])
def test_a_box_shows_corners_if_it_starts_past_half_of_its_end(near, away):
    assert "fit both" in refusal(bbox_rows(5, *near))
    assert score(bbox_rows(5, *away)).settings["truth_format"] == "xyxy"


def test_the_boxes_that_show_corners_are_sought_among_the_first_1000():
    first, *others = bbox_rows(5)
    assert score([first] * 996 + others).settings["truth_format"] == "xyxy"
    assert "fit both" in refusal([first] * 997 + others)


@pytest.mark.parametrize(
    ("end", "x1", "same"),
    [(100, 0.00499, True), (100, 0.00501, False), (1, 4.99e-6, True), (1, 5.01e-6, False)],
)
def test_the_signature_has_two_decimals_of_pixels_and_five_of_ratios(end, x1, same):
    exact = score([row(TRUTH, truth=[0, 0, end, end])])
    moved = score([row(TRUTH, truth=[x1, 0, end, end])])
    assert (moved.signature == exact.signature) == same


def test_runs_share_a_true_box_that_differs_by_two_hundredths():
    def run_with(x1):
        return score([row(TRUTH, id="a", truth=[x1, 0, 100, 100])])

    baseline = score([row(TRUTH, id="a", truth=[0, 0, 100, 100]), row(TRUTH, id="b")])
    assert compare(baseline, run_with(0.0199), partial=True).comparisons[0].samples == 1
    assert "another truth" in refusal(baseline, run_with(0.0201), using=compare, partial=True)


# Hits and misses.


def strip(start, end, true_start=0, true_end=100, **more):
    """Make a row whose boxes differ only across, so that their areas are as their lengths."""
    return row([start, 0, end, 100], truth=[true_start, 0, true_end, 100], **more)


@pytest.mark.parametrize("threshold", [0.1, 0.3, 0.5, 0.7, 0.9])
@pytest.mark.parametrize(("short_by", "accuracy"), [(0.99e-9, 1), (1.01e-9, 0)])
def test_an_iou_may_fall_short_of_its_threshold_by_a_billionth(threshold, short_by, accuracy):
    run = score([strip(0, 100 * (threshold - short_by))])
    assert value(run, f"ACC@{threshold}") == accuracy


@pytest.mark.parametrize(("outside_by", "accuracy"), [(0.99e-9, 1), (1.01e-9, 0)])
def test_a_centre_may_lie_outside_by_a_billionth(outside_by, accuracy):
    assert value(score([strip(0, 2 * (100 + outside_by))]), "Center_ACC") == accuracy


@pytest.mark.parametrize(
    ("boxes", "cause"),
    [
        # A hit starts at IoU 0.5.
        (strip(0, 50), None),
        (strip(0, 49.9), "near-miss"),
        # The wrong size ends at IoU 0.4.
        (strip(0, 40), "near-miss"),
        (strip(0, 39.9), "too-small"),
        (strip(0, 250), "near-miss"),
        (strip(0, 251), "too-large"),
        # It takes 90% of the smaller box inside the larger.
        (strip(10, 600), "too-large"),
        (strip(10.1, 600), "wrong-place"),
        (strip(0, 100, 10, 600), "too-small"),
        (strip(0, 100, 10.1, 600), "wrong-place"),
        # A near miss starts at IoU 0.25.
        (strip(50, 200), "near-miss"),
        (strip(50.1, 200), "wrong-place"),
    ],
)
def test_the_cause_of_a_miss(boxes, cause):
    assert score([boxes]).outcomes[0].cause == cause


@pytest.mark.parametrize(("count", "headline"), [(500, "ACC@0.5"), (501, "Center_ACC")])
def test_the_headline_is_the_centre_if_most_answers_are_points(count, headline):
    assert score(mixed(count, row([200, 100]), row(TRUTH))).headline == headline


# Scores that a file records.


def recorded_finding(total, hits, rows=1000):
    results = mixed(hits, row(TRUTH), row(ELSEWHERE), rows)
    run = score(save("run.json", {"accuracy": total, "results": results}))
    return findings(run).get("recorded-score-differs")


@pytest.mark.parametrize(
    ("total", "read_as"), [(0, "0.00"), (1, "100.00"), (1.01, "1.01"), (100, "100.00")]
)
def test_a_recorded_total_is_a_share_up_to_1_and_a_percentage_up_to_100(total, read_as):
    assert f"records ACC@0.5 {read_as}" in recorded_finding(total, 1, rows=2).message


@pytest.mark.parametrize("total", [-0.01, 100.01])
def test_a_total_outside_that_range_is_no_accuracy(total):
    assert recorded_finding(total, 1, rows=2) is None


@pytest.mark.parametrize("total", [0.5, 50])
@pytest.mark.parametrize(("hits", "rows", "differs"), [(505, 1000, False), (50, 99, True)])
def test_a_recorded_total_may_be_rounded_to_whole_percents(total, hits, rows, differs):
    assert (recorded_finding(total, hits, rows) is not None) == differs


@pytest.mark.parametrize(("total", "level"), [(50.49, "note"), (50.5, "warning")])
def test_a_recorded_score_is_a_warning_from_half_a_point_off(total, level):
    assert recorded_finding(total, 1, rows=2).level == level


@pytest.mark.parametrize(("iou", "is_iou"), [(1 + 0.99e-6, True), (1 + 1.01e-6, False)])
def test_a_recorded_iou_may_pass_one_by_a_millionth(iou, is_iou):
    assert ("recorded-score-differs" in findings(score([row(ELSEWHERE, iou=iou)]))) == is_iou


@pytest.mark.parametrize(("above_by", "is_tie"), [(0.99e-6, True), (1.01e-6, False)])
def test_an_iou_within_a_millionth_of_the_threshold_is_a_tie(above_by, is_tie):
    run = score([strip(0, 100 * (0.5 + above_by), correct=0)])
    assert ("exactly 0.5" in findings(run)["recorded-score-differs"].message) == is_tie


@pytest.mark.parametrize(("length", "is_path"), [(299, True), (300, False)])
def test_an_image_of_vlmevalkit_is_a_path_below_300_characters(length, is_path):
    columns = {"index": 0, "question": "it", "category": "val", "image": "a" * length}
    run = score([columns | {"answer": TRUTH, "prediction": TRUTH}])
    assert (run.outcomes[0].image is not None) == is_path
