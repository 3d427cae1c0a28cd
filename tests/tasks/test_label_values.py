"""Faults that show only in the values of label maps: greys, unnamed void, and soft masks."""

import numpy as np
import pytest
from PIL import Image

from refeval import RefevalError, Scorer, score
from refeval.tasks.segmentation.values import evenly_spread
from tests.helpers import assert_says, findings, maps_of, refusal, save, value, warnings
from tests.tasks.test_class_sets import picture, scored
from tests.tasks.test_segmentation_thresholds import strip

approx = pytest.approx


def of_values(values, each=10):
    return strip(*((number, each) for number in values))


# Greys.


@pytest.mark.parametrize(
    ("values", "classes"),
    [
        ([0, 85, 170, 255], [0, 1, 2, 3]),
        ([0, 127, 255], [0, 1, 2]),
        ([0, 128, 255], [0, 1, 2]),
        ([0, 129, 255], []),
        ([0, 64, 192, 255], [0, 1, 3, 4]),
        ([0, 64, 255], [0, 1, 4]),
        ([0, 51, 255], []),  # Only half of six greys.
        ([0, 85, 170], []),
        ([0, 255], []),
        (np.linspace(0, 255, 32).round().tolist(), list(range(32))),
        (np.linspace(0, 255, 33).round().tolist(), []),
    ],
)
def test_which_greys_are_evenly_spread(values, classes):
    assert list(evenly_spread(values).values()) == classes


@pytest.mark.parametrize(
    ("label", "answer", "miou"),
    [
        ([0, 85, 170, 255], [0, 85, 170, 170], 2.5 / 4),
        ([0, 128, 255], [0, 127, 255], 1),
        ([0, 128, 255], [0, 1, 2], 1),
        ([0, 128, 255], [0, 128, 128], 1),  # Here 255 is void.
        ([0, 85, 170, 170], [0, 85, 170, 255], 2.5 / 4),
    ],
)
def test_white_is_a_class_among_four_greys_or_if_it_is_predicted(label, answer, miou):
    run = scored([of_values(label)], [of_values(answer)])
    assert (value(run, "mIoU"), warnings(run)) == (miou, [])


@pytest.mark.parametrize("stray", [1, 86, 254])
def test_a_stray_pixel_joins_the_nearest_grey(stray):
    clean = of_values([0, 85, 170, 255], each=100)
    spoiled = clean.copy()
    spoiled[0, 100 * round(stray / 85)] = stray
    assert value(scored([clean, spoiled], [spoiled, clean]), "mIoU") == 1


@pytest.mark.parametrize("values", [[0, 1, 2, 4], [0, 100, 200, 255], [29, 76, 150, 226]])
@pytest.mark.parametrize("classes", [None, 4])
def test_labels_with_gaps_against_predictions_without(values, classes):
    rows = [{"truth": of_values(values), "prediction": of_values(range(4))}]
    try:
        options = findings(score(rows, classes=classes))["numbering-mismatch"].options
    except RefevalError as error:
        options = error.options
    run = score(rows, classes=classes, **options)
    assert (value(run, "mIoU"), sum(row["pixels"] for row in run.classes)) == (1, 40)


def test_greys_are_saved_as_maps():
    picture("labels/a.png", [[0, 85, 170, 255]])
    picture("predictions/a.png", [[0, 85, 255, 255]])
    run = score("predictions", "labels", out="run")
    assert value(run, "mIoU") == value(score(config="run/config.yaml"), "mIoU") == 2.5 / 4
    assert len(maps_of(run).legend) == len(["error", "right"]) + 4
    assert value(score("predictions", "labels", ignore=255), "mIoU") == approx(2 / 3)


@pytest.mark.parametrize(
    ("greys", "white", "is_warned"),
    [
        ([16, 150], 6, True),
        ([15, 150], 6, False),
        ([16, 150], 5, False),
        ([8, 16, 150], 6, True),
        ([8, 15, 150], 6, False),
    ],
)
def test_white_among_uneven_greys_is_a_class_if_it_is_predicted(greys, white, is_warned):
    answer = np.hstack([of_values(greys), strip((150, 10 - white), (255, white))])
    run = scored([of_values([*greys, 255])], [answer])
    assert ("numbering-mismatch" in warnings(run)) == is_warned


# Void.


@pytest.mark.parametrize(
    ("label", "answer", "void"),
    [
        ([0, 1, 2], [0, 1, 1], [2]),
        ([0, 1, 2, 255], [0, 1, 1, 1], [2, 255]),
        ([0, 1, 2], [1, 1, 2], [0]),
        ([0, 1, 2], [0, 2, 2], None),
        ([0, 1, 2, 3], [0, 1, 1, 1], None),
        ([0, 2], [0, 0], None),
        ([0, 1, 2, 99], [0, 1, 1, 1], [99]),
        ([0, 1, 2, 98], [0, 1, 1, 1], None),
        ([0, 1, 50, 100], [0, 50, 50, 0], [100]),
        ([0, 1, 51, 100], [0, 51, 51, 0], None),
    ],
)
def test_a_value_that_is_never_predicted(label, answer, void):
    found = findings(scored([of_values(label)], [of_values(answer)])).get("void-as-class")
    assert (found and found.options) == (void and {"ignore": void})
    given = scored([of_values(label)], [of_values(answer)], classes=101)
    assert "void-as-class" not in warnings(given)


@pytest.mark.parametrize(("classes", "is_warned"), [(7, False), (8, True)])
def test_eight_of_cityscapes_label_ids_are_no_chance(classes, is_warned):
    ids = list(range(21, 29))[-classes:]
    run = scored([of_values([4, 5, *ids])], [of_values([*ids[:2], *ids])])
    assert ("numbering-mismatch" in warnings(run)) == is_warned


@pytest.mark.parametrize(("classes", "void"), [("cityscapes", 255), ("loveda", 0), (None, 255)])
def test_labels_that_are_all_void(classes, void):
    assert warnings(scored([of_values([void])], [of_values([1])], classes=classes)) == ["all-void"]


def test_blank_labels_are_no_masks():
    picture("labels/a.png", [[255, 255, 255]])
    picture("predictions/a.png", [[0, 1, 2]])
    assert warnings(score("predictions", "labels")) == ["all-void"]


def test_white_objects_under_two_given_classes():
    label = of_values([0, 255])
    options = findings(scored([label], [label], classes=2))["only-background"].options
    assert options == {"label_map": {"255": 1}, "prediction_map": {"255": 1}}


# Probability maps.

CLASSES = [0, 1, 2]


@pytest.mark.parametrize(
    ("answer", "label", "is_soft"),
    [
        (of_values(range(64)), [0, 1], True),
        (of_values(range(63)), [0, 1], False),
        (of_values([*range(63), 201]), CLASSES, True),
        (of_values([*range(63), 200]), CLASSES, False),
        (of_values([*range(7), 201]), [0, 1], True),
        (of_values([*range(6), 201]), [0, 1], False),
        (strip((0, 44), *((grey, 1) for grey in (3, 9, 99, 201, 240, 250, 255))), CLASSES, True),
        (strip((0, 43), *((grey, 1) for grey in (3, 9, 99, 201, 240, 250, 255))), CLASSES, False),
        (strip((0, 44), *((grey, 1) for grey in (3, 9, 99, 200, 240, 250, 255))), CLASSES, False),
    ],
)
def test_what_is_taken_for_a_probability_map(answer, label, is_soft):
    label = np.resize(np.uint8(label), answer.shape)
    try:
        scored([label], [answer])
        message = ""
    except RefevalError as error:
        message = str(error)
    assert ("--set threshold=" in message) == is_soft
    assert scored([label], [answer], classes=255).counts["scored"] == 1


TRUE = np.uint8([[0, 0], [255, 255]])


@pytest.mark.parametrize(
    ("answer", "threshold"),
    [
        (np.uint8([[0, 127], [128, 255]]), 128),
        (np.uint8([[0, 127], [128, 255]]), 0.5),
        (np.uint16([[0, 32767], [32768, 65535]]), 0.5),
        (np.uint16([[0, 127], [128, 255]]), 128),
        (np.float32([[0, 127.9], [128, 128.5]]), 128),
        (np.float32([[0, 0.69], [0.7, 1]]), 0.7),
        (np.float32([[0, 0.5], [0.51, 1]]), 128),
        (np.uint8([[0, 0], [1, 1]]), 128),
        (TRUE > 0, 128),
    ],
)
@pytest.mark.parametrize("label", [TRUE, np.uint8([[3, 127], [200, 254]]), TRUE // 255])
def test_a_threshold_is_reached_from_its_own_value_on(answer, threshold, label):
    rows = [{"truth": label, "prediction": answer}]
    assert value(score(rows, threshold=threshold), "gIoU") == 1
    assert value(score(rows, threshold=threshold, classes=2), "mIoU") == 1


@pytest.mark.parametrize(("faint", "areas"), [(19, 0), (20, 2)])
def test_a_faint_map_is_no_mask_if_one_of_the_first_20_is_soft(faint, areas):
    answers = [TRUE // 255] * faint + [TRUE]
    run = score([{"truth": TRUE, "prediction": each} for each in answers], threshold=128)
    assert run.outcomes[0].reading["predicted"] == areas


def test_void_in_a_clean_truth_stays_void_under_a_threshold():
    scorer = Scorer("mask", threshold=0.5)
    scorer.update([[0.1, 0.9, 0.1]], [[0, 1, 255]])
    assert value(scorer.result(), "gIoU") == 1


@pytest.mark.parametrize(("classes", "metric"), [(2, "mIoU"), (None, "gIoU")])
def test_so_does_that_of_a_label_without_an_object(classes, metric):
    rows = [
        {"truth": np.uint8([[0, 1], [0, 255]]), "prediction": np.uint8([[9, 200], [9, 9]])},
        {"truth": TRUE, "prediction": np.uint8([[9, 9], [9, 9]])},
    ]
    assert value(score(rows, threshold=128, classes=classes), metric) == 1


def test_jpeg_masks_need_a_threshold_and_it_is_in_the_signature():
    disc = np.hypot(*np.mgrid[-16:16, -16:16]) < 9
    Image.fromarray(np.uint8(disc) * 255).convert("RGB").save(save("labels/a.jpg", b""), quality=95)
    picture("predictions/a.png", disc)
    assert_says(refusal("predictions", "labels"), "a.jpg", "threshold=128 gives cIoU 100.00")
    assert "threshold:128" in score("predictions", "labels", threshold=128).signature


def test_probabilities_are_offered_a_threshold_and_logits_are_refused():
    rows = [{"truth": TRUE, "prediction": np.float32([[0.1, 0.2], [0.8, 0.9]])}]
    assert "threshold=0.5 gives cIoU 100.00" in refusal(rows)
    rows[0]["prediction"] -= 0.5
    assert "sigmoid" in refusal(rows, threshold=0.5)
    rows[0]["prediction"] = np.float32([[0, 0], [1.5, 127.5]])
    assert "sigmoid" in refusal(rows, threshold=0.5)
    assert "from 1 to 255" in refusal(rows, threshold=256)


@pytest.mark.parametrize("settings", [{}, {"classes": 2}])
def test_a_threshold_that_leaves_no_truth(settings):
    label = of_values(range(5))
    run = score([{"truth": label, "prediction": label}], threshold=128, **settings)
    assert "truth-empty" in warnings(run)


def test_dice_leaves_out_what_is_empty_on_both_sides():
    empty = TRUE * 0
    answers = [(TRUE, np.uint8([[0, 255], [255, 255]])), (empty, TRUE), (empty, empty)]
    run = score([{"truth": a, "prediction": b} for a, b in answers], metrics="dice")
    assert (list(run.metrics), value(run, "Dice")) == (["cIoU", "gIoU", "Dice"], approx(0.8 / 2))
