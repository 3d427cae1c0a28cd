"""Each side of the numbers that decide how masks, label maps and episodes are scored."""

from pathlib import Path

import numpy as np
import pytest

from examples.generate.segmentation import rle
from examples.generate.voc import save_label
from refeval import RefevalError, Scorer, score
from tests.helpers import findings, value

approx = pytest.approx


def strip(*runs):
    """Make a label one pixel high from pairs of a value and its number of pixels."""
    values, lengths = zip(*runs, strict=True)
    return np.repeat(np.uint8(values), lengths)[None]


def scored(label, prediction, **settings):
    scorer = Scorer(**settings)
    scorer.update(prediction, label)
    return scorer.result()


def save_pairs(names, labels, predictions):
    for name, label, prediction in zip(names, labels, predictions, strict=True):
        save_label(Path("labels") / f"{name}.png", np.uint8(label), "grey")
        save_label(Path("predictions") / f"{name}.png", np.uint8(prediction), "grey")
    return "predictions", "labels"


# Few-shot episodes.


@pytest.mark.parametrize(
    ("episodes", "seeds", "are_repetitions"),
    [(11, 10, True), (11, 11, False), (40, 20, True), (40, 21, False)],
)
def test_seeds_are_repetitions_if_they_are_few_or_have_two_episodes_each(
    episodes, seeds, are_repetitions
):
    save_label(Path("labels/a.png"), strip((1, 2), (0, 6)))
    exact, everything = rle(strip((1, 2), (0, 6)) > 0), rle(strip((1, 8)) > 0)
    rows = []
    for number in range(episodes):
        seed = 1 + min(number, seeds - 1)
        prediction = everything if number == 0 else exact
        rows.append({"id": number, "image": "a", "class": 1, "seed": seed, "mask": prediction})

    averaged = (2 / 8 + seeds - 1) / seeds
    pooled = 2 * episodes / (8 + 2 * (episodes - 1))
    assert value(score(rows, "labels"), "mIoU") == approx(averaged if are_repetitions else pooled)


@pytest.mark.parametrize(("classes", "benchmark"), [(3, "pascal5i"), (4, "coco20i")])
def test_four_classes_in_cocos_folds_outweigh_numbers_that_pascal_has_too(classes, benchmark):
    save_label(Path("labels/a.png"), np.uint8([[1, 2, 3, 4]]))
    mask = rle(np.ones((1, 4), dtype=bool))
    rows = [
        {"image": "a", "class": fold + 1, "fold": fold, "mask": mask} for fold in range(classes)
    ]
    assert score(rows, "labels").settings["benchmark"] == benchmark


# Label maps.


@pytest.mark.parametrize(("highest", "class_of_7"), [(19, 7), (20, 0), (33, 0)])
def test_a_value_from_20_to_33_marks_cityscapes_label_ids(highest, class_of_7):
    # Label id 7 is the road, whose train id is 0.
    label = strip((7, 5), (highest, 1))
    run = scored(label, label, classes="cityscapes")
    assert run.classes[class_of_7]["pixels"] == 5


def test_34_is_no_label_id_of_cityscapes():
    label = strip((7, 5), (34, 1))
    run = scored(label, label, classes="cityscapes", ignore=34)
    assert run.classes[7]["pixels"] == 5


@pytest.mark.parametrize(("like_voc", "classes"), [(199, "3"), (200, "voc")])
def test_the_first_200_names_choose_the_classes(like_voc, classes):
    names = [f"2007_{number:06}" for number in range(like_voc)] + ["zebra"]
    labels = [[[0, 1, 2, 255]]] * len(names)
    assert score(*save_pairs(names, labels, labels)).settings["classes"] == classes


@pytest.mark.parametrize(("like_masks", "task"), [(19, "semantic"), (20, "mask")])
def test_the_first_20_images_tell_masks_from_label_maps(like_masks, task):
    names = [f"{number:02}" for number in range(like_masks + 1)]
    labels = [[[0, 255]]] * like_masks + [[[0, 2]]]
    assert score(*save_pairs(names, labels, labels)).task == task


def test_three_channels_are_colours_once_both_sides_pass_16():
    tiny = np.zeros((16, 17, 3), dtype=np.uint8)
    assert len(scored(tiny, tiny, classes=2).outcomes) == 16
    picture = np.zeros((17, 17, 3), dtype=np.uint8)
    with pytest.raises(RefevalError, match="colour image"):
        scored(picture, picture, classes=2)


@pytest.mark.parametrize(("labels", "is_warned"), [(10, False), (11, True)])
def test_void_in_a_tenth_of_vocs_labels_is_enough(labels, is_warned):
    scorer = Scorer(classes="voc")
    scorer.update([[0, 1, 1]], [[0, 1, 255]])
    for _ in range(labels - 1):
        scorer.update([[0, 1, 1]], [[0, 1, 1]])
    assert ("no-void" in findings(scorer.result())) == is_warned


@pytest.mark.parametrize(
    ("right", "one_up", "is_warned"),
    [(0, 99, False), (0, 101, True), (240, 239, False), (240, 241, True)],
)
def test_a_shift_must_gain_ten_points_and_double_the_score(right, one_up, is_warned):
    # As it is, class 0 scores right/1000 and class 1 nothing, so mIoU is right/2000. Shifted down,
    # the right pixels leave the classes, and mIoU is one_up/1000.
    label = strip((0, 1000))
    # The rest has two void values, since a single one would be taken for class 0.
    prediction = strip((0, right), (1, one_up), (254, 1), (255, 999 - right - one_up))
    run = scored(label, prediction, classes=3, ignore=[254, 255])
    assert ("off-by-one" in findings(run)) == is_warned


@pytest.mark.parametrize(("missed", "is_noted"), [(9, False), (11, True)])
def test_five_points_between_the_two_means_are_explained(missed, is_noted):
    # Per image the scores are 1 and 1 - missed/100. Pooled, the small image counts for nothing.
    scorer = Scorer(classes=2)
    scorer.update(strip((1, 1_000_000)), strip((1, 1_000_000)))
    scorer.update(strip((1, 100 - missed), (255, missed)), strip((1, 100)))
    assert ("averaging-differs" in findings(scorer.result())) == is_noted


# Masks.


def mask_findings(true, predicted):
    return findings(score([{"truth": rle(true > 0), "prediction": rle(predicted > 0)}]))


@pytest.mark.parametrize(
    ("left_out", "is_warned"), [(299, False), (301, True), (749, False), (751, True)]
)
def test_inverted_masks_must_reach_30_points_and_three_times_the_score(left_out, is_warned):
    # Inverted, the IoU is left_out/1000. As it is, it is the rest, diluted by any background.
    background = 100_000 if left_out < 500 else 0
    true = strip((1, 1000), (0, background))
    predicted = strip((0, left_out), (1, 1000 - left_out + background))
    assert ("masks-inverted" in mask_findings(true, predicted)) == is_warned


@pytest.mark.parametrize(
    ("true", "predicted", "is_warned"), [(5, 1, True), (5, 2, False), (4, 1, False)]
)
def test_one_pixel_is_an_empty_answer_unless_the_object_is_tiny(true, predicted, is_warned):
    found = mask_findings(
        strip((1, true), (0, 50 - true)), strip((1, predicted), (0, 50 - predicted))
    )
    assert ("masks-empty" in found) == is_warned


@pytest.mark.parametrize("percent", [50, 60, 70, 80, 90])
def test_an_iou_on_a_threshold_reaches_it(percent):
    true = rle(strip((1, 1000)) > 0)
    rows = []
    for pixels in (percent * 10 - 1, percent * 10):
        rows.append({"truth": true, "prediction": rle(strip((1, pixels), (0, 1000 - pixels)) > 0)})
    assert value(score(rows), f"P@{percent / 100}") == 0.5
