"""Masks and label maps that were saved wrongly. The drill tries more of them at each strength."""

import numpy as np
import pytest

from examples.generate.segmentation import rle
from refeval import RefevalError, score
from refeval.formats.masks import is_run_text
from refeval.tasks.registry import task_of_run
from refeval.tasks.segmentation.semantic import SemanticTask
from tests import drill
from tests.helpers import assert_says, findings, refusal, save, value, warnings
from tests.tasks.test_segmentation_thresholds import strip

approx = pytest.approx


def blocks(skill, seed=0, images=30, classes=6):
    """Make square labels of 4 x 4 blocks with a void edge, and answers that are right so often."""
    chance = np.random.default_rng(seed)
    rows = []
    for _ in range(images):
        label, guess = chance.integers(classes, size=(2, 4, 4), dtype=np.uint8)
        answer = np.where(chance.random((4, 4)) < skill, label, guess)
        label, answer = (each.repeat(4, 0).repeat(4, 1) for each in (label, answer))
        label[0] = 255
        rows.append({"truth": label, "prediction": answer})
    return rows


def assert_mended(spoiled, clean, code, **settings):
    """Check that a run has just this warning, and that its advice gives the clean run's score."""
    run = score(spoiled, **settings)
    assert warnings(run) == [code]
    mended = score(spoiled, **settings | dict(findings(run)[code].options))
    right = score(clean, **settings)
    assert warnings(mended) == warnings(right) == []
    assert value(mended, run.headline) == approx(value(right, run.headline))
    assert mended.signature == right.signature
    return mended


def pairs(labels_and_answers):
    return [{"truth": label, "prediction": answer} for label, answer in labels_and_answers]


# The order of the pixels.


@pytest.mark.parametrize("skill", [0.85, 0.2])
def test_square_label_maps_that_are_transposed(skill):
    rows = blocks(skill)
    assert_mended(drill.each_map(np.transpose)(rows), rows, "layout-mismatch", classes=6)


def test_square_masks_that_are_transposed_are_drawn_as_they_were_scored():
    rows = [{side: rle(map_ == 1) for side, map_ in row.items()} for row in blocks(0.85)]
    spoiled = drill.each_mask(lambda mask: rle(mask.T))(rows)
    runs = [assert_mended(spoiled, rows, "layout-mismatch"), score(rows)]
    mended, clean = (task_of_run(run).panels(run, run.outcomes[0])[1] for run in runs)
    assert repr(mended) == repr(clean)


def test_swapped_sizes_are_not_resized():
    rows, right = drill.clean("mask", "strong", 0)
    with pytest.raises(RefevalError) as caught:
        score(drill.OF_MASKS["transposed"](rows))
    assert "resize" not in str(caught.value)
    assert value(
        score(drill.OF_MASKS["transposed"](rows), **caught.value.options), "cIoU"
    ) == approx(value(right, "cIoU"))


def test_polygons_with_y_first_are_transposed_on_any_image():
    row = {"truth": [[20, 2, 28, 2, 28, 6, 20, 6]], "width": 30, "height": 10}
    rows = [row | {"prediction": [[2, 20, 2, 28, 6, 28, 6, 20]]}]
    assert value(score(rows, prediction_layout="transposed"), "gIoU") == 1


@pytest.mark.parametrize(("images", "expected"), [(9, []), (10, ["layout-mismatch"])])
def test_a_layout_needs_ten_rows(images, expected):
    rows = drill.each_map(np.fliplr)(blocks(1, images=images))
    assert warnings(score(rows, classes=6)) == expected


@pytest.mark.parametrize(("in_left", "expected"), [(6, ["layout-mismatch"]), (7, [])])
def test_a_layout_must_gain_twice_as_much_as_the_worst(in_left, expected):
    # Mirrored, the IoU is 10 / (10 + in_left). Upside down, it is in_left / 20.
    answer = np.zeros((20, 20), dtype=bool)
    answer[0, :10] = True
    true = np.fliplr(answer).copy()
    true[-1, :in_left] = True
    rows = [{"id": n, "truth": rle(true), "prediction": rle(answer)} for n in range(10)]
    assert warnings(score(rows)) == expected


@pytest.mark.parametrize(
    ("kind", "spoiler"),
    [("mask", "inverted"), ("fewshot", "inverted"), ("semantic", "background last")],
)
@pytest.mark.parametrize("strength", drill.STRENGTHS)
@pytest.mark.filterwarnings("ignore:__array__ implementation:DeprecationWarning")
def test_a_run_below_chance_is_not_told_to_scramble_its_pixels(kind, spoiler, strength):
    rows = drill.KINDS[kind].spoilers[spoiler](drill.clean(kind, strength, 0)[0])
    assert "layout-mismatch" not in warnings(score(rows, **drill.KINDS[kind].settings))


def test_a_good_run_is_read_again_only_in_24_rows_for_each_layout(monkeypatch):
    sizes = []
    measure = SemanticTask.measure

    def counting(task, batch):
        if task.settings.prediction_layout != "none":
            sizes.append(len(batch.ids))
        return measure(task, batch)

    monkeypatch.setattr(SemanticTask, "measure", counting)
    score(blocks(0.85, images=60), classes=6)
    assert sizes == [24, 24, 24]


# Other things than a mask.

MASK = rle(strip((1, 4), (0, 4)) > 0)
OTHER = rle(strip((0, 4), (1, 4)) > 0)


@pytest.mark.parametrize("names", [("pred_mask", "gt_mask"), ("prediction", "truth")])
def test_kaggle_s_rle_is_refused(names):
    rows = [dict.fromkeys(names, "3 2 9 4 20 1")]
    assert_says(refusal(save("p.jsonl", rows)), "row 1", "Kaggle's RLE")


@pytest.mark.parametrize(
    ("text", "is_rle"),
    [("1 2 5 2", False), ("1 2 5 2 9 1", True), ("1 5 5 2 9 1", False), ("1 2 5 2 9 cats", False)],
)
def test_kaggle_s_rle_has_three_runs_in_order(text, is_rle):
    assert is_run_text(text) == is_rle


def test_columns_that_are_named_masks_are_no_captions():
    assert "is no mask" in refusal([{"pred_mask": "T21k28K2N", "gt_mask": "T21k28K2N"}])


@pytest.mark.parametrize("truth", [MASK, "truth/0.jpg", "truth/0.png"])
def test_masks_in_jpeg_are_refused(truth):
    assert_says(refusal([{"pred_mask": "masks/0.JPG", "gt_mask": truth}]), "JPEG", "PNG")


def test_one_reply_that_names_a_photo_is_just_a_miss():
    rows = [{"truth": MASK, "prediction": each} for each in (MASK, MASK, "I cannot see 0.jpg")]
    assert score(rows).counts["unparsed"] == 1


def test_candidates_with_scores_need_a_decision():
    rows = [{"truth": MASK, "prediction": [OTHER | {"score": 0.1}, MASK | {"score": 0.9}]}]
    assert findings(score(rows))["input-dropped"].options == {"candidates": "best"}
    for candidates, iou in (("best", 1), ("union", 0.5)):
        run = score(rows, candidates=candidates)
        assert (value(run, "gIoU"), warnings(run)) == (iou, [])


def test_scores_in_a_column_of_their_own_are_named():
    rows = [{"truth": MASK, "prediction": [OTHER, MASK], "scores": [0.1, 0.9]}]
    assert warnings(score(rows)) == warnings(score(rows, candidates="best")) == ["input-dropped"]


@pytest.mark.parametrize("answer", [[OTHER, MASK], [MASK | {"score": 0.9}]])
def test_parts_without_scores_and_a_single_candidate_need_none(answer):
    assert warnings(score([{"truth": MASK, "prediction": answer, "score": 0.9}])) == []


SQUARE = [(5, 5), (50, 5), (50, 50), (5, 50)]
BOW_TIE = [(5, 5), (50, 50), (50, 5), (5, 50)]


def are_points(*answers):
    truth = rle(np.ones((64, 64), dtype=bool))
    rows = [{"truth": truth, "prediction": str(answer)} for answer in answers]
    return "not-an-outline" in warnings(score(rows, task="mask"))


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        ([(5, 5), (50, 50), (41, 41)], True),
        ([(5, 5), (50, 50), (41, 41.01)], False),
        ([(5, 5)], True),
        (BOW_TIE, True),
        (SQUARE, False),
        ([*SQUARE, (5, 5)], False),
        ([(5, 5), (50, 5), (50, 50), (30, 5), (5, 50)], False),
        (BOW_TIE + [(5, 50)] * 60, True),
        (BOW_TIE + [(5, 50)] * 61, False),
        ([(5, 5), (50, "x"), (1e308, 5)], False),
    ],
)
def test_points_are_no_outline(answer, expected):
    assert are_points(answer) == expected


def test_most_answers_must_be_no_outline():
    assert not are_points(BOW_TIE, SQUARE)
    assert are_points(BOW_TIE, BOW_TIE, SQUARE)


# The classes' numbers.


@pytest.mark.parametrize("skill", [0.85, 0.2])
@pytest.mark.parametrize(
    ("values", "code", "settings"),
    [
        ([255, 1, 2, 3, 4, 5], "numbering-mismatch", {"classes": 6}),
        ([255, 0, 1, 2, 3, 4], "off-by-one", {"classes": 6}),
        ([255, 0, 1, 2, 3, 4], "off-by-one", {"classes": 8}),
        ([0, 51, 102, 153, 204, 255], "numbering-mismatch", {}),
        ([0, 3, 1, 2, 5, 4], "numbering-mismatch", {"classes": 6}),
    ],
)
def test_advice_on_numbers_is_whole(skill, values, code, settings):
    rows = blocks(skill, images=60)
    assert_mended(drill.renumbered(values)(rows), rows, code, **settings)


def test_the_background_of_two_classes_as_255():
    rows = blocks(0.85, classes=2)
    spoiled = drill.renumbered([255, 1])(rows)
    assert_mended(spoiled, rows, "numbering-mismatch", task="semantic", classes=2)


@pytest.mark.parametrize(
    ("images", "void", "is_warned"),
    [(10, 49, False), (10, 51, True), (9, 499, False), (9, 501, True)],
)
def test_void_must_cover_a_class_to_be_taken_for_it(images, void, is_warned):
    label = strip((0, 1000), (1, 50_000), (2, 50_000), (255, 1))
    answer = strip((255, void), (1, 51_000 - void), (2, 50_001))
    run = score(pairs([(label, answer)] * images), classes=3)
    assert ("numbering-mismatch" in warnings(run)) == is_warned


def test_a_model_that_abstains_or_lacks_rows_is_left_alone():
    rows = blocks(0.85)
    for row in rows:
        row["prediction"][5] = 255
    assert warnings(score(rows, classes=7)) == []
    rows = [{"truth": strip((0, 9), (255, 1))}] * 20 + pairs([(strip((1, 5), (2, 5)),) * 2])
    assert "numbering-mismatch" not in warnings(score(rows, task="semantic", classes=3))


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("skill", [0.1, 0.2])
def test_a_weak_model_is_not_renumbered(skill, seed):
    assert "numbering-mismatch" not in warnings(score(blocks(skill, seed), classes=6))


def faintly_swapped(for_swap, against):
    """Make images whose classes 1 and 2 are swapped, or right. Each pixel of 0 is right."""
    rows = []
    for number in range(for_swap + against):
        one, two = (2, 1) if number < for_swap else (1, 2)
        label = strip((0, 1 + number), (1, 10), (2, 10))
        rows.append((label, strip((0, 1 + number), (one, 10), (two, 10))))
    return pairs(rows)


@pytest.mark.parametrize(("for_swap", "is_warned"), [(64, False), (66, True)])
def test_a_faint_renumbering_must_gain_three_deviations_on_other_images(for_swap, is_warned):
    run = score(faintly_swapped(for_swap, 100 - for_swap), classes=3)
    assert ("numbering-mismatch" in warnings(run)) == is_warned


def test_a_model_that_merges_classes_is_not_renumbered():
    rows = []
    for number in range(40):
        label = strip((0, 1 + number), (1, 20), (2, 10), (3, 20), (4, 10))
        rows.append((label, strip((0, 1 + number), (2, 30), (4, 30))))
    assert "numbering-mismatch" not in warnings(score(pairs(rows), classes=5))


def test_swapped_sides():
    rows = blocks(0.85)
    run = score(pairs((row["prediction"], row["truth"]) for row in rows), classes=6)
    right = value(score(rows, classes=6), "mIoU")
    assert f"swapped, mIoU is {100 * right:.2f}" in findings(run)["sides-swapped"].message


@pytest.mark.parametrize(("with_void", "expected"), [(2, []), (3, ["sides-swapped"])])
def test_most_predictions_must_have_void_for_the_sides_to_be_swapped(with_void, expected):
    label = strip((0, 5), (1, 5), (2, 5))
    answers = [strip((0, 5), (1, 5), (2, 4), (255, 1))] * with_void + [label] * (4 - with_void)
    assert warnings(score(pairs((label, each) for each in answers), classes=3)) == expected
