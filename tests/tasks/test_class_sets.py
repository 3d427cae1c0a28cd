"""Class sets, and how their numberings are chosen. The drill runs each numbering at length."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from refeval import Scorer, load_run, score
from refeval.datasets.classes import BUILT_IN, built_in
from refeval.tasks.registry import task_of_run
from tests.helpers import assert_says, cli, findings, maps_of, refusal, save, value, warnings
from tests.tasks.test_segmentation_thresholds import strip

approx = pytest.approx


def picture(path, pixels, palette=None):
    image = Image.fromarray(np.uint8(pixels))
    if palette:
        image.putpalette(np.uint8(palette).tobytes())
    image.save(save(path, b""))


def scored(labels, predictions, **settings):
    pairs = zip(labels, predictions, strict=True)
    return score([{"truth": a, "prediction": b} for a, b in pairs], task="semantic", **settings)


def pixels_by_name(run):
    return {row["name"]: row["pixels"] for row in run.classes if row["pixels"]}


def test_the_ten_sets():
    assert {name: (len(built_in(name).names), built_in(name).names[-1]) for name in BUILT_IN} == {
        "ade20k": (150, "flag"),
        "camvid": (11, "bicyclist"),
        "cityscapes": (19, "bicycle"),
        "coco-stuff": (171, "wood"),
        "context59": (59, "wood"),
        "context60": (60, "wood"),
        "isprs": (6, "clutter"),
        "loveda": (7, "agricultural"),
        "voc": (21, "tvmonitor"),
        "voc20": (20, "tvmonitor"),
    }
    shown = cli("score", "--help").stdout
    assert_says(shown, *BUILT_IN)


def test_a_copy_of_our_file_is_as_good_as_its_name():
    ours = Path(built_in.__wrapped__.__code__.co_filename).with_name("class_sets")
    picture("labels/a.png", [[7, 26, 4, 24]])
    picture("predictions/a.png", [[0, 13, 2, 12]])
    copy = save("mine.yaml", (ours / "cityscapes.yaml").read_text())
    runs = [
        score("predictions", "labels", classes=each, out="run") for each in ("cityscapes", copy)
    ]
    assert [value(run, "mIoU") for run in runs] == [0.5, 0.5]
    saved = load_run("run")
    legend = [name.partition(":")[0] for _, name in maps_of(saved).legend if ":" in name]
    assert sorted(legend) == ["car", "person", "rider", "road"]


@pytest.mark.parametrize(
    ("classes", "colours", "answer", "expected"),
    [
        ("isprs", [[255, 255, 255], [255, 255, 0], [0, 0, 0]], [0, 4, 1], "impervious surface"),
        ("loveda", [[255, 0, 0], [255, 195, 128], [0, 0, 0]], [1, 6, 1], "building"),
        ("camvid", [[128, 128, 128], [0, 128, 192], [0, 0, 0]], [0, 10, 1], "sky"),
        ("voc20", [[128, 0, 0], [0, 64, 128], [224, 224, 192]], [0, 19, 1], "aeroplane"),
        ("cityscapes", [[128, 64, 128], [0, 0, 142], [81, 0, 81]], [0, 13, 1], "road"),
    ],
)
@pytest.mark.parametrize("in_colour", [False, True])
def test_labels_in_a_set_s_colours(classes, colours, answer, expected, in_colour):
    picture("labels/a.png", [colours])
    picture("predictions/a.png", [[*colours[:2], colours[0]] if in_colour else answer])
    run = score("predictions", "labels", classes=classes)
    assert (value(run, "mIoU"), next(iter(pixels_by_name(run)))) == (1, expected)
    assert sum(pixels_by_name(run).values()) == 2


def test_a_palette_image_is_read_by_its_colours_whatever_its_numbering():
    picture("labels/a.png", [[1, 2, 0]])
    picture("predictions/a.png", [[0, 1, 1]], [[255, 255, 255], [0, 0, 255]])
    assert value(score("predictions", "labels", classes="isprs"), "mIoU") == 1


def test_unknown_colours_are_tried_as_each_set_s():
    picture("labels/a.png", [[[255, 255, 255], [0, 255, 255], [0, 0, 255]]])
    picture("predictions/a.png", [[0, 2, 1]])
    assert "--classes isprs gives mIoU 100.00" in refusal("predictions", "labels")


@pytest.mark.parametrize(("other", "black_is"), [([[0, 0, 0], [9, 0, 0]], "b"), ([[1] * 3], "a")])
def test_a_black_tile_is_read_as_the_other_images_are(other, black_is):
    for folder in ("labels", "predictions"):
        picture(f"{folder}/0.png", np.zeros((10, 10, 3)))
        picture(f"{folder}/1.png", [other])
    classes = {"names": ["a", "b"], "palette": [[9, 0, 0], [0, 0, 0]]}
    assert pixels_by_name(score("predictions", "labels", classes=classes))[black_is] >= 100


# What it takes to renumber a side.


@pytest.mark.parametrize(
    ("void", "size", "numbering"),
    [(9, 1000, "raw"), (10, 1000, "prepared"), (99, 50_000, "raw"), (100, 50_000, "prepared")],
)
def test_stray_pixels_renumber_nothing(void, size, numbering):
    label = strip((255, void), (3, size - void))
    assert scored([label], [label], classes="ade20k").settings["label_numbering"] == numbering


@pytest.mark.parametrize(("images", "is_renumbered"), [(10, True), (11, False)])
def test_a_tenth_of_the_images_must_speak_for_label_ids(images, is_renumbered):
    labels = [strip((26, 5))] + [strip((7, 5), (4, 5))] * (images - 1)
    rows = [{"truth": each, "prediction": each * 0} for each in labels]
    if is_renumbered:
        assert score(rows, classes="cityscapes").settings["label_numbering"] == "label-ids"
    else:
        assert_says(refusal(rows, classes="cityscapes"), "value 26", "label_numbering=label-ids")


def test_a_stray_value_is_only_offered_as_void():
    label = strip((0, 400), (1, 400), (255, 199), (150, 1))
    message = refusal([{"truth": label, "prediction": strip((0, 400), (1, 600))}], classes="ade20k")
    assert message.endswith("Tried: --set ignore=255,150 gives mIoU 100.00.")


def test_a_shift_is_preferred_to_a_map_that_also_mends_the_model_s_mistakes():
    # Of 12 classes that each occur once, the model takes two for each other.
    labels = [strip((index + 1, 9), (0, 1)) for index in range(12)]
    answers = [strip((index + 1, 10)) for index in [*range(10), 11, 10]]
    found = findings(scored(labels, answers, classes="ade20k"))
    assert found["off-by-one"].options == {"prediction_offset": -1}


@pytest.mark.parametrize(
    ("right", "one_down", "is_warned"),
    [(0, 49, False), (0, 51, True), (40, 159, False), (40, 161, True)],
)
def test_a_convention_must_gain_five_points_and_four_times_the_score(right, one_down, is_warned):
    # The label 3 is class 2 if raw, and class 3 if prepared. mIoU is that class's share, halved if
    # the other is predicted too.
    answer = strip((2, right), (3, one_down), (254, 1), (255, 999 - right - one_down))
    run = scored([strip((3, 1000))], [answer], classes="ade20k", ignore=[254, 255])
    assert ("off-by-one" in findings(run)) == is_warned


def test_predictions_with_red_and_blue_swapped():
    colours = [[255, 255, 255], [0, 0, 255], [0, 255, 255], [0, 255, 0]]
    picture("labels/a.png", [colours])
    picture("predictions/a.png", np.flip([colours], 2))
    found = findings(score("predictions", "labels", classes="isprs"))["numbering-mismatch"]
    assert_says(found.message, "red and blue", "it would be 100.00")
    picture("labels/a.png", [[[142, 0, 0], [180, 130, 70]]])
    assert "BGR" in refusal("predictions", "labels", classes="cityscapes")


def test_raw_labels_that_are_padded_with_255_stay_raw():
    label = strip((1, 5), (150, 5), (0, 5), (255, 5))
    run = scored([label], [strip((0, 5), (149, 15))], classes="ade20k")
    assert (value(run, "mIoU"), warnings(run)) == (1, [])


def test_a_label_s_name_says_its_numbering():
    picture("labels/ulm_000001_000019_gtFine_labelTrainIds.png", [[7, 26]])
    picture("predictions/ulm_000001_000019.png", [[7, 13]])
    assert "value 26" in refusal("predictions", "labels")


def test_a_scorer_waits_for_all_images_to_choose_but_refuses_what_nothing_reads():
    scorer = Scorer(classes="cityscapes")
    scorer.update(strip((0, 1000)), strip((7, 999), (26, 1)))
    scorer.update(strip((13, 1000)), strip((26, 1000)))
    assert pixels_by_name(scorer.result()) == {"road": 999, "car": 1001}
    assert "value 40" in refusal([[0]], [[40]], using=scorer.update)


def test_the_config_of_a_run_repeats_its_numberings_and_gives_way_to_a_map():
    picture("labels/a.png", [[0, 1, 255]])
    picture("predictions/a.png", [[0, 1, 1]])
    first = score("predictions", "labels", classes="ade20k", out="run")
    assert score(config="run/config.yaml").metrics == first.metrics
    run = score(config="run/config.yaml", reduce_zero_label=True)
    assert (pixels_by_name(run), "unused-setting" in findings(run)) == ({"wall": 1}, True)
    assert "Did you mean prepared?" in refusal(config="run/config.yaml", label_numbering="prepare")


def test_reduce_zero_label_comes_before_the_map_and_renames_voc_s_classes():
    label, answer = strip((0, 1), (1, 1), (3, 1), (255, 1)), strip((0, 2), (1, 2))
    run = scored([label], [answer], classes="voc", reduce_zero_label=True, label_map={2: 1})
    assert (value(run, "mIoU"), pixels_by_name(run)) == (1, {"aeroplane": 1, "bicycle": 1})


def test_ignoring_a_void_that_is_renumbered_is_a_warning():
    label = strip((0, 5), (1, 5), (2, 5))
    run = scored([label], [strip((0, 10), (1, 5))], classes="loveda", ignore=0)
    assert "leaves out the class background" in findings(run)["numbering-mismatch"].message


@pytest.mark.parametrize(("highest", "names_context"), [(59, True), (60, False)])
def test_values_up_to_59_under_voc_s_names(highest, names_context):
    label = strip((0, 5), (highest, 5))
    message = refusal([{"id": "2008_000002", "truth": label, "prediction": label}])
    assert ("--classes context60" in message, "fix-labels" in message) == (names_context, True)


def test_a_folder_s_name_does_not_make_it_voc():
    for folder in ("VOC2012/SegmentationClass", "predictions"):
        picture(f"{folder}/frame.png", [[0, 1, 2]])
    run = score("predictions", "VOC2012")
    assert (run.settings["classes"], warnings(run)) == ("3", [])


# Means over chosen classes.

LABEL = strip((0, 4), (1, 4), (2, 2))
ANSWER = strip((0, 3), (1, 5), (2, 1), (3, 1))


@pytest.mark.parametrize("chosen", ["1-2", "car, 2", [2, 1]])
def test_mean_over_keeps_every_pixel(chosen):
    names = ["ground", "Car", "bus", "van"]
    run = scored([LABEL], [ANSWER], classes=names, mean_over=chosen, metrics="all", out="run")
    for metric in ("mIoU", "mIoU_image", "mIoU_class", "mIoU_torchmetrics", "mIoU_detectron2"):
        assert value(run, metric) == approx((4 / 5 + 1 / 2) / 2)
    assert (value(run, "mean_acc"), value(run, "pixel_acc")) == approx((0.75, 0.8))
    assert "mean_over:1-2" in run.signature
    saved = load_run("run")
    assert task_of_run(saved).compute(saved.outcomes.tallies.totals())["mIoU"] == approx(0.65)


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"classes": 4, "mean_over": "1-4"}, "classes are 0 to 3"),
        ({"classes": "voc", "mean_over": "cars"}, "Did you mean car?"),
        ({"mean_over": "car"}, "no class"),
        ({"mean_over": "3-1"}, "backwards"),
    ],
)
def test_a_wrong_mean_over(settings, words):
    assert words in refusal([{"truth": LABEL, "prediction": ANSWER}], **settings)


def test_isprs_gives_the_score_without_clutter_in_a_note():
    run = scored([strip((1, 2), (6, 2))], [strip((0, 3), (5, 1))], classes="isprs")
    assert_says(findings(run)["usual-mean"].message, "clutter", "58.33", "66.67")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("numberings: {raw: {ids: 1-3}}", "needs 2 different ids"),
        ("numberings: {raw: {ids: 1-2, void: 1}}", "none of them void"),
        ("numberings: {raw: {id: 1-2}}", "Did you mean ids?"),
        ("numberings: {raw: {ids: one}}", "neither a number nor a range"),
        ("categories: {all: [a]}", "each class once"),
        ("instance_sizes: {a: 0}", "above 0"),
        ("mean_over: c", "no class"),
        ("void_colours: [[1, 2]]", "neither [red, green, blue]"),
    ],
)
def test_a_wrong_class_file_is_refused_with_its_line(text, words):
    path = save("classes.yaml", f"names: [a, b]\n{text}")
    message = refusal([{"truth": LABEL, "prediction": ANSWER}], classes=path)
    assert_says(message, "classes.yaml, line 2", words)


def test_a_label_of_only_negative_values_is_refused_by_its_value():
    assert "value -1" in refusal([[0, 0]], [[-1, -1]], using=Scorer(classes=3).update)
