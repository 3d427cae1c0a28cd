from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from pycocotools import mask as coco

from examples.generate.segmentation import rle
from examples.generate.voc import save_label
from refeval import Scorer, score
from refeval.formats.masks import Mask, read_geometry
from tests.helpers import assert_says, findings, refusal, save, value, warnings

MASKS = arrays(bool, (7, 40))


def first(count):
    return np.arange(120).reshape(10, 12) < count


@given(MASKS, MASKS)
def test_areas_equal_pycocotools(a, b):
    ours = [read_geometry(rle(each), None) for each in (a, b)]
    theirs = [rle(a), rle(b)]
    assert ours[0].area == coco.area(theirs[0])
    assert ours[0].overlap(ours[1]) == coco.area(coco.merge(theirs, intersect=True))
    assert Mask.union(ours).area == coco.area(coco.merge(theirs))
    assert np.array_equal(ours[0].pixels(), a)


@given(st.lists(st.lists(st.floats(2, 60), min_size=8, max_size=8), min_size=1, max_size=3))
def test_polygons_are_united_as_pycocotools_does(parts):
    assert read_geometry(parts, (50, 64)).area == coco.area(
        coco.merge(coco.frPyObjects(parts, 50, 64))
    )


def test_cumulative_and_mean_iou():
    run = score(
        [{"prediction": rle(first(a)), "truth": rle(first(b))} for a, b in [(90, 100), (1, 10)]]
    )
    assert run.task == "mask"
    expected = {"cIoU": 91 / 110, "gIoU": 0.5} | {f"P@0.{digit}": 0.5 for digit in range(5, 10)}
    expected["Dice"] = (180 / 190 + 2 / 11) / 2
    assert {name: each.value for name, each in run.metrics.items()} == pytest.approx(expected)


def test_every_form_is_the_same_mask():
    block = np.zeros((10, 12), dtype=bool)
    block[2:6, 3:8] = True
    np.save(save("run/m.npy", b""), block)
    save_label(Path("run/ones.png"), np.uint8(block), "grey")
    save_label(Path("run/full.PNG"), np.uint8(block) * 255, "grey")
    forms = [
        rle(block),
        str(coco.encode(np.asfortranarray(block))),
        {"size": [10, 12], "counts": [32, *[4, 6] * 4, 4, 44]},
    ]
    forms += [
        [[3, 2, 8, 2, 8, 6, 3, 6]],
        [3, 2, 8, 2, 8, 6, 3, 6],
        "m.npy",
        "ones.png",
        "full.PNG",
        block.tolist(),
    ]
    rows = [
        {"pred_mask": a, "gt_mask": b, "width": 12, "height": 10, "response": "Sure."}
        for a in forms
        for b in forms
    ]
    run = score(save("run/p.jsonl", rows))
    assert (run.task, value(run, "gIoU"), run.counts["scored"]) == ("mask", 1, len(rows))


def test_255_beside_another_value_is_void():
    assert (
        value(
            score(
                [
                    {
                        "truth": np.uint8([[0, 255, 1, 1]] * 2),
                        "prediction": np.uint8([[0, 1, 1, 0]] * 2),
                    }
                ],
                task="mask",
            ),
            "gIoU",
        )
        == 0.5
    )


def test_no_target_rows():
    pairs = [(0, 0), (20, 0), (0, 10), (10, 10)]
    rows = [{"prediction": rle(first(a)), "truth": rle(first(b))} for a, b in pairs]
    rows += [
        {"prediction": [], "truth": []},
        {"prediction": rle(first(0)), "truth": None, "no_target": True},
    ]
    run = score(rows)
    assert [value(run, name) for name in ("gIoU", "cIoU", "N_acc", "T_acc")] == pytest.approx(
        [4 / 6, 10 / 40, 3 / 4, 1 / 2]
    )
    assert value(score([rows[3], {"truth": []}]), "gIoU") == 0.5  # No answer at all is never right.


def test_broken_predictions_fail_and_broken_truths_stop():
    good, short = rle(first(10)), {"size": [10, 12], "counts": [5, 5]}
    run = score(
        [
            {"prediction": each, "truth": good}
            for each in (good, short, good | {"counts": "~"}, None, "no")
        ]
    )
    assert [each.status for each in run.outcomes] == [
        "scored",
        "failed",
        "failed",
        "unparsed",
        "unparsed",
    ]
    assert_says(refusal([{"id": "x", "prediction": good, "truth": short}]), "truth of x", "add up")
    assert "width and height" in refusal(
        [{"prediction": good, "truth": [[3, 2, 8, 2, 8, 6]]}], resize="nearest"
    )
    assert "resize=nearest" in refusal([{"prediction": rle(first(10)[1:]), "truth": good}])
    assert "no mask" in refusal([{"prediction": np.arange(120).reshape(10, 12), "truth": good}])


def test_the_predictions_choose_between_box_and_mask():
    truth = [{"id": 1, "box": [0, 0, 12, 1], "segmentation": rle(first(12))}]
    assert score([{"id": 1, "prediction": rle(first(12))}], truth).task == "mask"
    assert score([{"id": 1, "prediction": [0, 0, 12, 1]}], truth, truth_format="xyxy").task == "box"


def test_folders_of_black_and_white_masks():
    for folder, area in (("predictions", 30), ("truth", 60)):
        save_label(Path(folder) / "a.png", np.uint8(first(area)) * 255, "grey")
    assert value(score("predictions", "truth"), "gIoU") == 0.5


def test_inverted_masks():
    run = score([{"prediction": rle(~first(30)), "truth": rle(first(30))}])
    assert "100.00" in findings(run)["masks-inverted"].message
    assert warnings(score([{"prediction": rle(first(2)), "truth": rle(first(30))}])) == []


def test_a_scorer_of_masks():
    scorer = Scorer("mask")
    scorer.update(
        np.array([first(90), first(1)]), np.array([first(100), first(10)]), image=["a", "b"]
    )
    files = score(
        [{"prediction": rle(first(a)), "truth": rle(first(b))} for a, b in [(90, 100), (1, 10)]]
    )
    assert (scorer.result().metrics, scorer.result().signature) == (files.metrics, files.signature)


def test_a_size_that_is_stored_as_text():
    rows = [
        {
            "prediction": {"size": ["2", "2"], "counts": [1, 3]},
            "truth": {"size": "[2, 2]", "counts": [0, 4]},
        }
    ]
    assert score(rows).metrics["cIoU"].value == 3 / 4
