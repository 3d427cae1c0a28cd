import pickle
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from PIL import Image
from scipy import ndimage

from examples.generate.segmentation import predicted
from examples.generate.voc import save_label, shapes, with_void
from refeval import Scorer, load_run, score
from tests.helpers import (
    assert_says,
    cli,
    cli_json,
    findings,
    refusal,
    rounded,
    save,
    value,
    warnings,
)

approx = pytest.approx


def folders(pairs, form="grey"):
    for name, (label, prediction) in pairs.items():
        save_label(Path("labels") / f"{name}.png", np.atleast_2d(np.uint8(label)), form)
        if prediction is not None:
            save_label(
                Path("predictions") / f"{name}.png", np.atleast_2d(np.uint8(prediction)), "grey"
            )
    return "predictions", "labels"


def scored(label, prediction, form="grey", **settings):
    return score(*folders({"a": (label, prediction)}, form), **settings)


def scenes(count=6, void=with_void):
    return {
        f"{n}": (void(shapes(n, classes=(1, 2, 15))), predicted(shapes(n, classes=(1, 2, 15)), n))
        for n in range(count)
    }


class TestFaultsThatUsersReported:
    def test_void_is_ignored(self):
        assert value(scored([0, 255, 1, 1], [0, 1, 1, 1], classes=2), "mIoU") == 1
        assert value(scored([0, 0, 1, 1], [0, 1, 1, 1], classes=2), "mIoU") == approx(7 / 12)

    def test_a_palette_gives_its_indices(self):
        run = scored([0, 15, 255], [0, 15, 0], "palette", classes="voc")
        assert [(row["name"], row["IoU"]) for row in run.classes if row["pixels"]] == [
            ("background", 1),
            ("person", 1),
        ]

    def test_the_last_cell_does_not_wrap(self):
        assert np.argwhere(scored([20], [20], classes=21).summary()["confusion"]).tolist() == [
            [20, 20]
        ]

    def test_150_classes(self):
        assert [row["IoU"] for row in scored(range(150), range(150), classes=150).classes] == [
            1
        ] * 150

    def test_absent_classes_are_left_out(self):
        run = scored([0, 1], [0, 1], classes=21)
        assert (value(run, "mIoU"), run.classes[5]["IoU"]) == (1, None)
        assert "19 of 21" in findings(run)["classes-absent"].message

    def test_ignoring_0(self):
        assert value(scored([0, 1, 2], [1, 1, 2], classes=3, ignore=0), "mIoU") == 1

    def test_a_label_map_does_not_cascade(self):
        assert value(scored([0, 1, 1], [1, 0, 0], classes=2, label_map={0: 1, 1: 0}), "mIoU") == 1

    def test_a_value_outside_the_classes(self):
        assert_says(
            refusal(*folders({"a": ([0, 1, 1], [3, 1, 1])}), classes=3),
            "predictions/a.png",
            "value 3",
        )

    def test_a_class_that_is_only_predicted(self):
        assert value(scored([0, 0, 1, 1], [0, 0, 1, 2], classes=3), "mIoU") == 0.5


def naive(pairs, count):
    """Each image's TP, FP and FN for each class, one pixel at a time."""
    table = np.zeros((len(pairs), count, 3))
    for image, (label, prediction) in enumerate(pairs):
        for true, said in zip(label.flat, prediction.flat, strict=True):
            if true == said != 255:
                table[image, true, 0] += 1
            elif true != 255:
                table[image, true, 2] += 1
                if said != 255:
                    table[image, said, 1] += 1
    return table


def mean(values):
    return approx(sum(values) / len(values)) if values else None


IMAGE = arrays(np.uint8, (3, 9), elements=st.sampled_from([0, 1, 3, 255]))


@given(
    st.lists(st.tuples(IMAGE, IMAGE), min_size=1, max_size=4),
    st.sampled_from(["skip", "label", "one"]),
)
def test_every_metric_equals_a_naive_loop(pairs, absent):
    run = score(
        [{"truth": a, "prediction": b} for a, b in pairs], classes=5, absent=absent, metrics="all"
    )
    table = naive(pairs, 5)
    pooled = [(tp, fp, fn) for tp, fp, fn in table.sum(axis=0) if tp + fp + fn]
    pixels = sum(tp + fn for tp, _, fn in pooled)
    counts = {
        "skip": lambda row: row.any(),
        "label": lambda row: row[0] + row[2],
        "one": lambda row: True,
    }[absent]
    images = [
        np.mean([row[0] / row.sum() if row.any() else 1 for row in image if counts(row)])
        for image in table
        if image.any()
    ]
    by_class = [
        [row[0] / row.sum() for row in table[:, index] if row[0] + row[2]] for index in range(5)
    ]
    assert {name: each.value for name, each in run.metrics.items() if name != "Boundary_IoU"} == {
        "mIoU": mean([tp / (tp + fp + fn) for tp, fp, fn in pooled]),
        "mIoU_image": mean(images),
        "pixel_acc": approx(sum(tp for tp, _, _ in pooled) / pixels) if pixels else None,
        "mean_acc": mean([tp / (tp + fn) for tp, _, fn in pooled if tp + fn]),
        "fwIoU": approx(sum((tp + fn) * tp / (tp + fp + fn) for tp, fp, fn in pooled) / pixels)
        if pixels
        else None,
        "Dice": mean([2 * tp / (2 * tp + fp + fn) for tp, fp, fn in pooled]),
        "mIoU_detectron2": mean([tp / (tp + fp + fn) for tp, fp, fn in pooled if tp + fn]),
        "mIoU_class": mean([np.mean(ious) for ious in by_class if ious]),
        "mIoU_torchmetrics": mean(
            [row[0] / row.sum() for image in table for row in image if row.any()]
        ),
    }


def test_boundary_iou_equals_erosion():
    def rim(region):
        return region & ~ndimage.binary_erosion(
            region, np.ones((3, 3)), iterations=4
        )  # 2% of a diagonal of 200.

    pairs, ious = scenes(3), []
    for index in np.unique([p for _, p in pairs.values()]):
        rims = [
            (rim(a == index) & (a != 255), rim(b == index) & (a != 255)) for a, b in pairs.values()
        ]
        ious.append(sum((a & b).sum() for a, b in rims) / sum((a | b).sum() for a, b in rims))
    run = score(*folders(pairs), classes="voc", metrics="Boundary_IoU")
    assert (list(run.metrics), value(run, "Boundary_IoU")) == (
        ["mIoU", "mIoU_image", "Boundary_IoU"],
        approx(np.mean(ious)),
    )


@pytest.mark.parametrize(("background_is_base", "base"), [(True, 5 / 6), (False, 1)])
def test_base_and_novel(background_is_base, base):
    run = scored(
        [0, 0, 1, 1, 6],
        [0, 0, 0, 1, 6],
        classes="voc",
        fold=0,
        background_is_base=background_is_base,
    )
    assert [value(run, f"mIoU_{name}") for name in ("base", "novel", "harmonic")] == approx(
        [base, 0.5, base / (base + 0.5)]
    )


def test_a_voc_root_means_its_val_list():
    pairs = scenes(4)
    folders(pairs)
    Path("VOC2012").mkdir()
    Path("labels").rename("VOC2012/SegmentationClass")
    save("VOC2012/ImageSets/Segmentation/val.txt", "0\n1\n2\n")
    run = score("predictions", ".")
    assert (run.counts["total"], run.settings["labels"]) == (3, "VOC2012/SegmentationClass")
    assert {"not-listed", "classes-inferred"} <= findings(run).keys()
    assert score("predictions", "VOC2012", list=save("two.txt", "0\n3\n")).counts["total"] == 2
    assert "have no label: 9" in refusal("predictions", "VOC2012", list=save("bad.txt", "0\n9\n"))
    assert "lists no ids" in refusal("predictions", "VOC2012", list=save("empty.txt", "# val\n"))


def test_cityscapes_by_its_names_and_ids():
    for kind, values in {"labelIds": [7, 26, 4], "instanceIds": [7, 99, 4]}.items():
        save_label(
            Path(f"gtFine/val/ulm/ulm_000001_000019_gtFine_{kind}.png"), np.uint8([values]), "grey"
        )
    for values in ([0, 13, 5], [7, 26, 8]):
        save_label(
            Path("predictions/ulm_000001_000019_leftImg8bit.PNG"), np.uint8([values]), "grey"
        )
        assert {
            row["name"]: row["IoU"]
            for row in score("predictions", "gtFine").classes
            if row["pixels"]
        } == {"road": 1, "car": 1}


def test_ade20k_drops_the_labels_by_one():
    run = scored([0, 1, 150], [7, 0, 149], classes="ade20k")
    assert (value(run, "mIoU"), len(run.classes), run.classes[-1]["name"]) == (1, 150, "flag")


def test_classes_from_a_file():
    save(
        "c/classes.yaml",
        'names: [sea, "no"]\npalette: [[0, 0, 255], "#00ff00"]\nignore: 9\nlabel_map: {5: 1}',
    )
    folders({"a": ([0, 5, 9], None)})
    Path("predictions").mkdir()
    Image.fromarray(np.uint8([[[0, 0, 255], [0, 255, 0], [0, 255, 0]]])).save("predictions/a.png")
    run = score(
        config=save(
            "c/run.yaml", "predictions: ../predictions\ntruth: ../labels\nclasses: classes.yaml"
        ),
        out="run",
    )
    assert [(row["name"], row["IoU"]) for row in run.classes] == [("sea", 1), ("no", 1)]
    assert load_run("run").summary() == run.summary()
    assert "Did you mean names?" in refusal(
        "predictions", "labels", classes=save("bad.yaml", "name: [a]")
    )


def test_847_classes_in_large_labels():
    label = (np.arange(1024 * 2048).reshape(1024, 2048) // 2000 % 847).astype(np.uint16)
    save_label(Path("labels/a.png"), label, "grey")
    Path("predictions").mkdir()
    np.save("predictions/a.npy", label.astype(np.int64))
    summary = cli_json("score", "predictions", "--truth", "labels")
    assert [row["IoU"] for row in summary["classes"]] == [1] * 847


def test_sizes_that_differ():
    label = shapes(1, (50, 37))
    small = np.array(Image.fromarray(label).resize((32, 32), Image.Resampling.NEAREST))
    assert_says(
        refusal(*folders({"a": (label, small)})), "a.png", "32 x 32", "50 x 37", "resize=nearest"
    )
    enlarged = np.array(Image.fromarray(small).resize((50, 37), Image.Resampling.NEAREST))
    assert (
        value(score("predictions", "labels", resize="nearest"), "pixel_acc")
        == (enlarged == label).mean()
    )


def test_missing_failed_and_all_void():
    folders(
        {
            "good": ([1, 1], [1, 1]),
            "void": ([255, 255], [0, 0]),
            "gone": ([1, 1], None),
            "bad": ([1, 1], None),
        }
    )
    save("predictions/bad.png", b"oops")
    summary = cli_json("score", "predictions", "--truth", "labels", "--classes", "2", status=3)
    assert summary["counts"] == {"total": 4, "scored": 2, "unparsed": 0, "missing": 1, "failed": 1}
    assert [summary["metrics"][name]["value"] for name in ("mIoU", "mIoU_image")] == approx(
        [1 / 3, 1 / 3]
    )
    assert "bad.png: it is not an image" in str(summary["findings"])


def test_bad_labels_and_scores_stop_the_run():
    folders({"a": ([0, 1], None)})
    Path("predictions").mkdir()
    np.save("predictions/a.npy", np.array([[0.2, 0.9]]))
    assert_says(refusal("predictions", "labels"), "a.npy", "0.2", "argmax")
    save("labels/a.png", b"oops")
    assert "labels/a.png" in refusal("predictions", "labels")


def test_lost_void_and_the_points_at_stake():
    intact = value(score(*folders(scenes()), classes="voc"), "mIoU")
    assert warnings(score("predictions", "labels", classes="voc")) == []
    Path("labels").rename("SegmentationClass")
    folders(scenes(void=lambda label: np.where(with_void(label) == 255, 0, label)))
    run = score("predictions", Path("labels").rename("SegmentationClassAug"), classes="voc")
    assert_says(
        findings(run)["no-void"].message,
        "fix-labels",
        f"{100 * (intact - value(run, 'mIoU')):.2f} points",
    )


def test_averaging_differs():
    pairs = {f"{n}": ([1] * 4, [1] * 4) for n in range(9)} | {"rare": ([2] * 4, [3] * 4)}
    message = findings(score(*folders(pairs), classes=10))["averaging-differs"].message
    assert_says(message, "33.33", "90.00", "2 (0.00 in 1 image)", "would print 98.00")


def test_off_by_one_and_inverted():
    run = scored([0, 1, 2, 3], [1, 2, 3, 4], classes=6)
    assert "--set prediction_offset=-1 it would be 100.00" in findings(run)["off-by-one"].message
    assert value(score("predictions", "labels", classes=4, prediction_offset=-1), "mIoU") == 1
    assert warnings(scored([0, 1, 1], [1, 0, 0], classes=2)) == ["masks-inverted"]


def test_the_table_names_classes_and_confusions():
    output = cli("score", "predictions", "--truth", folders(scenes())[1], "--classes", "voc").stdout
    assert_says(output, "aeroplane", "taken for", "labels=labels")
    assert max(map(len, output.splitlines())) <= 80


def test_a_scorer_gives_the_run_of_the_files():
    pairs = scenes()
    labels, predictions = (np.array(side) for side in zip(*pairs.values(), strict=True))
    first, second = Scorer(classes="voc"), Scorer(classes="voc")
    first.update(predictions[0].tolist(), labels[0])
    first.update(predictions[1:3, None].astype(np.int64), labels[1:3])
    second.update(list(predictions[3:]), labels[3:])
    merged = first.merge(pickle.loads(pickle.dumps(second))).result().summary()
    files = score(*folders(pairs), classes="voc", workers=2).summary()
    assert rounded(merged | {"settings": None}) == rounded(files | {"settings": None})
    assert len(pickle.dumps(first)) < labels.nbytes / 8


def test_a_scorer_refuses_at_once():
    scorer = Scorer(classes=3)
    assert "value 7" in refusal([[7]], [[0]], using=scorer.update)
    assert "argmax" in refusal(np.zeros((2, 3, 4, 4)), np.zeros((2, 4, 4)), using=scorer.update)
    assert "different settings" in refusal(Scorer(classes=4), using=scorer.merge)
    assert "nothing to score" in refusal(using=scorer.result)


@pytest.mark.parametrize("settings", [{}, {"classes": 3}])
def test_a_palette_that_only_shares_colours_with_vocs(settings):
    folders({"a": ([0, 1, 2], [0, 0, 0])})
    image = Image.fromarray(np.uint8([[0, 1, 2]]))
    image.putpalette([0, 0, 0, 0, 128, 0, 128, 0, 0])
    image.save("predictions/a.png")
    assert value(score("predictions", "labels", **settings), "mIoU") == 1


def test_white_objects_against_labels_of_0_and_1():
    run = scored([0, 1, 1], [0, 255, 255])
    assert (run.task, value(run, "gIoU")) == ("mask", 1)
    assert warnings(score("predictions", "labels", classes=2)) == ["only-background"]


def test_a_scorer_takes_an_image_with_a_channel_as_one():
    scorer = Scorer(classes=2)
    scorer.update(np.ones((5, 4, 1)), np.ones((5, 4, 1)))
    assert scorer.result().counts["total"] == 1
