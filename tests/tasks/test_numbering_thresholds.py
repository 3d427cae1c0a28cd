"""Each side of the numbers that choose the advice for misnumbered classes."""

import numpy as np
import pytest

from tests.tasks.test_class_sets import scored
from tests.tasks.test_segmentation_thresholds import strip


def advice(labels, answers, **settings):
    """Give the keys of the first warning's advice. Two void values keep void from being a class."""
    run = scored(labels, answers, ignore=[254, 255], **settings)
    return next((list(each.options) for each in run.findings if each.level == "warning"), [])


def partly(index, pixels, of=1000):
    return strip((index, pixels), (254, 1), (255, of - pixels - 1))


@pytest.mark.parametrize(("found", "is_advised"), [(149, False), (150, True)])
def test_closing_the_labels_gaps_must_gain_five_points(found, is_advised):
    # mIoU rises from 0.002 / 4 to (0.002 + found / 1000) / 3.
    label = strip((0, 1000), (1, 1000), (3, 1000))
    answer = np.hstack([partly(0, 1), partly(1, 1), partly(2, found)])
    assert (advice([label], [answer]) == ["label_map"]) == is_advised


@pytest.mark.parametrize(("values", "is_advised"), [(32, True), (33, False)])
def test_gaps_are_closed_among_up_to_32_values(values, is_advised):
    answer = np.arange(values, dtype=np.uint8)[None]
    assert (advice([2 * answer], [answer]) == ["label_map"]) == is_advised


@pytest.mark.parametrize(("length", "expected"), [(6, ["prediction_map"]), (7, [])])
def test_a_third_of_the_classes_in_a_cycle_must_be_found(length, expected):
    label = strip(*((index, 1000) for index in range(16)))
    parts = [partly((index + 1) % length, 990 if index < 2 else 10) for index in range(length)]
    answer = np.hstack([*parts, label[:, 1000 * length :]])
    assert advice([label] * 10, [answer] * 10, classes=16) == expected


@pytest.mark.parametrize(("shifted", "key"), [(9, "prediction_map"), (11, "prediction_offset")])
def test_a_shift_needs_half_of_the_gain_of_a_fitted_map(shifted, key):
    # The other classes are found too, in another order.
    others = np.roll(np.arange(shifted, 20), -3)
    answers = [strip((index + 1, 10)) for index in [*range(shifted), *others]]
    labels = [strip((index, 10)) for index in range(20)]
    assert advice(labels, answers, classes=30)[0] == key


@pytest.mark.parametrize(("found", "key"), [(840, "prediction_offset"), (860, "label_numbering")])
def test_a_shift_must_lead_a_convention_by_five_points(found, key):
    # The shift drops the first class, and scores 1. As prepared labels, it is (2 + found/1000) / 3.
    label = strip((0, 1000), (1, 1000), (2, 1000))
    answer = np.hstack([partly(0, found), label[:, 1000:]])
    assert advice([label], [answer], classes="ade20k") == [key]
