"""Pairing the files of label maps, Detectron2's rows, and a few-shot loader's masks."""

import numpy as np
import pytest

from examples.generate.segmentation import rle
from refeval import Scorer, load_run, score
from tests.helpers import assert_says, findings, maps_of, refusal, save, value, warnings
from tests.tasks.test_class_sets import picture


def folders(predictions, labels):
    """Save the same few label maps under two lists of names."""
    for folder, names in (("predictions", predictions), ("labels", labels)):
        for number, name in enumerate(names):
            picture(f"{folder}/{name}.png", np.roll([[0, 1, 2]], number))
    return "predictions", "labels"


@pytest.mark.parametrize(
    ("own", "true"),
    [
        ("", "_labelTrainIds"),
        ("_RGB", "_label_noBoundary"),
        ("_test", "_manual1"),
        ("", "_1stHO"),
        ("_0000", ""),
        ("_left_pred", "_left_color"),
    ],
)
@pytest.mark.parametrize("ids", [["top_2_10"], ["top_2_10", "top_3_10"]])
def test_each_side_may_have_a_suffix_of_its_own(own, true, ids):
    run = score(*folders([name + own for name in ids], [name + true for name in ids]), classes=3)
    assert (value(run, "mIoU"), run.counts["scored"]) == (1, len(ids))
    assert "names-paired" in findings(run)


def test_a_number_is_no_suffix():
    assert "is not in" in refusal(*folders(["frame_1"], ["frame_2"]))


def test_a_list_may_have_the_ending_of_either_side():
    both = folders(["01_test", "02_test"], ["01_manual1", "02_manual1"])
    for name in ("02", "02_test", "02_manual1"):
        assert score(*both, classes=3, list=save("ids.txt", name)).counts["total"] == 1


def test_prepared_labels_beside_raw_ones_are_preferred():
    run = score(*folders(["7"], ["7_labelTrainIds", "7"]), classes=3)
    assert (value(run, "mIoU"), run.counts["total"]) == (1, 1)


def test_the_frames_of_videos_pair_within_their_folders():
    names = ["dog/00", "swan/00", "swan/01"]
    assert value(score(*folders(names, names)), "mIoU") == 1
    assert score("predictions/dog", "labels").counts["missing"] == 2
    picture("flat/00.png", [[0, 1, 2]])
    assert_says(refusal("flat", "labels"), "two labels are called 00", "dog", "swan")
    episode = {"image": "00", "class": 1, "prediction": rle(np.ones((1, 3), dtype=bool))}
    assert "same name" in refusal([episode], "labels")


# Detectron2.

LABEL = np.uint8([[0, 0, 2], [0, 5, 5]])
ANSWER = np.uint8([[0, 2, 2], [0, 5, 5]])


def rows_of(label, **image):
    indices = np.unique(label).tolist()
    return [image | {"category_id": each, "segmentation": rle(label == each)} for each in indices]


@pytest.mark.parametrize(
    "image", [{"file_name": "coco/val/000000000009.jpg"}, {"image_id": 9}], ids=str
)
def test_a_row_for_each_image_and_class(image):
    picture("labels/000000000009_labelTrainIds.png", LABEL)
    score(save("sem_seg_predictions.json", rows_of(ANSWER, **image)), "labels", out="run")
    run = load_run("run")
    assert (run.task, value(run, "mIoU")) == ("semantic", pytest.approx((2 / 3 + 1 / 2 + 1) / 3))
    assert len(maps_of(run).paintings) == 3


def test_an_image_whose_masks_do_not_cover_it_fails_alone():
    for name in "ab":
        picture(f"labels/{name}.png", LABEL)
    rows = rows_of(ANSWER, file_name="a.jpg") + rows_of(ANSWER, file_name="b.jpg")[1:]
    run = score(save("p.json", rows), "labels", classes=6)
    assert (run.counts["failed"], run.counts["scored"]) == (1, 1)
    assert "without a class" in run.outcomes[1].reading["error"]


def test_the_same_columns_are_episodes_if_their_masks_do_not_tile_the_image():
    picture("labels/a.png", LABEL)
    assert score(save("p.json", rows_of(ANSWER, file_name="a.jpg")[1:]), "labels").task == "fewshot"


# A loader's query masks.

HIT = np.uint8([[1, 0, 1, 0]])


@pytest.mark.parametrize(
    ("truth", "miou", "expected"),
    [([[1, 1, 255, 0]], 1 / 2, []), ([[255, 255, 0, 0]], 1 / 3, ["no-void"])],
)
def test_query_masks_whatever_the_class(truth, miou, expected):
    scorer = Scorer("fewshot")
    scorer.update([HIT] * 5, np.float32([truth] * 5), class_id=np.arange(6, 11))
    picture("query.png", truth)
    rows = [{"id": n, "class": n, "prediction": HIT, "truth": "query.png"} for n in range(6, 11)]
    for run in (scorer.result(), score(rows, task="fewshot")):
        assert (value(run, "mIoU"), warnings(run)) == (pytest.approx(miou), expected)
    missed_or_found = np.isin(maps_of(run).paintings["masks"].indices, (1, 3))
    assert missed_or_found.sum() == 2


def test_one_label_of_aeroplanes_among_others_is_no_query_mask():
    scorer = Scorer("fewshot")
    scorer.update([HIT] * 2, np.uint8([[[1, 1, 255, 0]], [[2, 0, 255, 0]]]), class_id=[2, 2])
    assert "class-not-in-label" in warnings(scorer.result())


def test_classes_that_count_from_0():
    scorer = Scorer("fewshot")
    scorer.update([HIT] * 5, np.uint8([[[1, 1, 255, 0]]] * 5), class_id=np.arange(5, 10))
    assert "Add 1" in findings(scorer.result())["classes-without-episodes"].message
