"""How placed boxes fare against the truth, and why they miss."""

from dataclasses import dataclass

import numpy as np

from refeval.core.columns import Categories, Flags, Floats
from refeval.tasks.grounding.answers import Answers
from refeval.tasks.grounding.geometry import area, centre_inside, intersection, iou
from refeval.tasks.grounding.syntaxes import Syntax
from refeval.tasks.overlap import first_that_holds, reaches, ways_to_miss


@dataclass(frozen=True)
class Judged:
    ious: Floats
    centred: Flags
    headline: str
    hits: Flags
    """By the headline metric."""


def judge(boxes: Floats, truths: Floats, answers: Answers, center: str) -> Judged:
    ious = iou(boxes, truths)
    centred = centre_inside(boxes, truths)
    if center == "truth-in-prediction":
        # A point holds nothing, so it is always the one to be tested.
        centred = np.where(answers.points, centred, centre_inside(truths, boxes))
    # No point reaches any IoU, so a model that points is judged by where it points.
    if 2 * answers.points.sum() > answers.read.sum():
        return Judged(ious, centred, "Center_ACC", centred)
    return Judged(ious, centred, "ACC@0.5", reaches(ious, 0.5))


def causes_of_misses(boxes: Floats, truths: Floats, answers: Answers, judged: Judged) -> Categories:
    conditions = {
        None: judged.hits,
        "refused-or-empty": answers.written_in(Syntax.refused),
        "cut-off": answers.written_in(Syntax.cut_off),
        "unreadable": ~answers.read,
        "no-image-size": np.isnan(boxes[:, 0]),
        "point-not-box": answers.points & judged.centred,
    }
    return first_that_holds(
        conditions | ways_to_miss(intersection(boxes, truths), area(boxes), area(truths))
    )
