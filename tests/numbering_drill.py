"""The drill's part for class numbers: one run of label maps, stored by each known convention.

The right number comes from a plain confusion matrix of the classes, before they are stored.
"""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from refeval import RefevalError, score

IMAGES = 60
# In the generated labels, before they are stored.
VOID = -1

CITYSCAPES_IDS = [7, 8, 11, 12, 13, 17, *range(19, 29), 31, 32, 33]
COCO_STUFF_IDS = sorted({*range(182)} - {11, 25, 28, 29, 44, 65, 67, 68, 70, 82, 90})
VOC_NAME = "2007_{:06}"
ADE_NAME = "ADE_val_{:08}"
CITY_NAME = "ulm_{:06}_000019"


class Convention(NamedTuple):
    """How a run is stored and scored. The values are those of each class, and the void's last."""

    labels: Sequence[int]
    predictions: Sequence[int]
    settings: dict = {}
    name: str = "image{}"
    has_void: bool = True
    needs_advice: bool = False


def plain(count, void=255):
    return [*range(count), void]


def from_1(count):
    return [*range(1, count + 1), 0]


def of_set(name, labels, predictions, **more):
    return Convention(labels, predictions, {"classes": name}, **more)


GREYS = [0, 85, 170, 255, None]
CONVENTIONS = {
    "ade20k, raw": Convention(from_1(150), plain(150), name=ADE_NAME),
    "ade20k, prepared": Convention(plain(150), plain(150), name=ADE_NAME),
    "ade20k, saved by mmsegmentation": Convention(from_1(150), from_1(150), name=ADE_NAME),
    "ade20k, prepared and without void": Convention(
        plain(150), plain(150), name=ADE_NAME, has_void=False, needs_advice=True
    ),
    "voc20": of_set("voc20", from_1(20), plain(20)),
    "voc20, saved by mmsegmentation": of_set("voc20", from_1(20), from_1(20)),
    "voc20, prepared": of_set("voc20", plain(20), plain(20), needs_advice=True),
    "voc20, taken for voc": Convention(from_1(20), plain(20), name=VOC_NAME, needs_advice=True),
    "context60": of_set("context60", plain(60), plain(60), has_void=False),
    "context60, taken for voc": Convention(
        plain(60), plain(60), name=VOC_NAME, has_void=False, needs_advice=True
    ),
    "context59": of_set("context59", from_1(59), plain(59)),
    "context59, by CAT-Seg": of_set("context59", plain(59), plain(59)),
    "context59, taken for voc": Convention(from_1(59), plain(59), name=VOC_NAME, needs_advice=True),
    "coco-stuff, raw": of_set("coco-stuff", [*COCO_STUFF_IDS, 255], plain(171)),
    "coco-stuff, prepared": of_set("coco-stuff", plain(171), plain(171)),
    "coco-stuff, category ids": of_set("coco-stuff", plain(171), np.add(COCO_STUFF_IDS, 1)),
    "coco-stuff, unnamed": Convention([*COCO_STUFF_IDS, 255], plain(171), needs_advice=True),
    "loveda": of_set("loveda", from_1(7), plain(7)),
    "loveda, saved by mmsegmentation": of_set("loveda", from_1(7), from_1(7)),
    "loveda, unnamed": Convention(from_1(7), plain(7), needs_advice=True),
    "loveda, unnamed, both from 1": Convention(from_1(7), from_1(7), needs_advice=True),
    "loveda, by its count": of_set(7, from_1(7), plain(7), needs_advice=True),
    "reduce_zero_label": Convention(from_1(7), plain(7), {"reduce_zero_label": True}),
    "isprs": of_set("isprs", from_1(6), plain(6)),
    "isprs, with 6 as void": of_set("isprs", plain(6, 6), plain(6), needs_advice=True),
    "camvid": of_set("camvid", plain(11, 11), plain(11)),
    "camvid, by its names": Convention(plain(11, 11), plain(11), name="0016E5_{:05}"),
    "camvid, unnamed": Convention(plain(11, 11), plain(11), needs_advice=True),
    "camvid, by its count": of_set(11, plain(11, 11), plain(11), needs_advice=True),
    "cityscapes, label ids": Convention([*CITYSCAPES_IDS, 4], CITYSCAPES_IDS, name=CITY_NAME),
    "cityscapes, both kinds of id": Convention([*CITYSCAPES_IDS, 4], plain(19), name=CITY_NAME),
    "cityscapes, train ids": Convention(plain(19), plain(19), name=CITY_NAME),
    "cityscapes, 19 as void": Convention(plain(19, 19), plain(19), name=CITY_NAME),
    "cityscapes, predictions from 1": Convention(
        plain(19), from_1(19), name=CITY_NAME, needs_advice=True
    ),
    "cityscapes, unnamed": Convention([*CITYSCAPES_IDS, 4], plain(19), needs_advice=True),
    "cityscapes, unnamed label ids": Convention(
        [*CITYSCAPES_IDS, 4], CITYSCAPES_IDS, needs_advice=True
    ),
    "250 as void": Convention(plain(19, 250), plain(19), needs_advice=True),
    "-100 as void": of_set(19, plain(19, -100), plain(19), needs_advice=True),
    "greys": Convention(GREYS, GREYS, has_void=False),
    "grey labels": Convention(GREYS, plain(4), has_void=False),
    "greys, by their count": of_set(4, GREYS, GREYS, has_void=False, needs_advice=True),
}


@cache
def scenes(class_count, has_void, skill, seed):
    """Make labels of 4 x 4 blocks, answers that are right so often, and their mIoU."""
    chance = np.random.default_rng(seed)
    labels, guesses = chance.integers(class_count, size=(2, IMAGES, 4, 4))
    answers = np.where(chance.random(labels.shape) < skill, labels, guesses)
    labels, answers = (each.repeat(4, 1).repeat(4, 2) for each in (labels, answers))
    if has_void:
        labels[:, 0] = VOID

    confusion = np.zeros((class_count, class_count))
    np.add.at(confusion, (labels[labels != VOID], answers[labels != VOID]), 1)
    unions = confusion.sum(0) + confusion.sum(1) - np.diag(confusion)
    return labels, answers, np.mean(np.diag(confusion)[unions > 0] / unions[unions > 0])


def verdict(name, skill, seed=0):
    """Say how a convention fares: right, advised, or what went wrong."""
    convention = CONVENTIONS[name]
    labels, answers, miou = scenes(len(convention.labels) - 1, convention.has_void, skill, seed)
    stored_labels = np.array([value or 0 for value in convention.labels])[labels]
    stored_answers = np.array([value or 0 for value in convention.predictions])[answers]
    rows = []
    for number, (label, answer) in enumerate(zip(stored_labels, stored_answers, strict=True)):
        rows.append({"id": convention.name.format(number), "truth": label, "prediction": answer})

    def outcome(advice):
        try:
            run = score(rows, **convention.settings | dict(advice))
        except RefevalError as error:
            return False, [error.options]
        is_right = abs(run.metrics["mIoU"].value - miou) < 1e-9
        return is_right, [each.options for each in run.findings if each.level == "warning"]

    is_right, advice = outcome({})
    if is_right:
        return "false alarm" if advice else "right"
    if not advice:
        return "silent"
    return "advised" if advice[0] and outcome(advice[0]) == (True, []) else "warned"
