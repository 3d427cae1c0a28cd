"""Score placed boxes against the true ones, and say why each miss is one."""

from typing import NamedTuple

import numpy as np

from refeval.core.columns import Categories, Flags, Floats
from refeval.tasks.grounding.answers import Answers
from refeval.tasks.grounding.geometry import area, centre_inside, intersection, iou
from refeval.tasks.grounding.settings import Center
from refeval.tasks.grounding.syntaxes import Syntax
from refeval.tasks.overlap import HIT_IOU, first_that_holds, reaches, ways_to_miss


class BoxScores(NamedTuple):
    """How each box fares against its truth."""

    ious: Floats
    centred: Flags
    headline: str
    hits: Flags
    """By the headline metric."""

    @property
    def accuracy(self) -> float:
        """The value of the headline metric."""
        return float(self.hits.mean())


def score_boxes(boxes: Floats, truths: Floats, answers: Answers, center: Center) -> BoxScores:
    """Compute each box's IoU and test its centre. The headline follows the kind of answer."""
    ious = iou(boxes, truths)
    centred = centre_inside(boxes, truths)
    if center == "truth-in-prediction":
        # A point holds nothing, so it is always the one to be tested.
        centred = np.where(answers.points, centred, centre_inside(truths, boxes))

    # No point reaches any IoU, so a model that points is scored by where it points.
    if answers.is_majority(answers.points):
        return BoxScores(ious, centred, "Center_ACC", hits=centred)
    return BoxScores(ious, centred, "ACC@0.5", hits=reaches(ious, HIT_IOU))


def causes_of_misses(
    boxes: Floats, truths: Floats, answers: Answers, scores: BoxScores
) -> Categories:
    """Give each sample the first cause that applies, or None for a hit."""
    conditions = {
        None: scores.hits,
        "refused-or-empty": answers.written_in(Syntax.refused),
        "cut-off": answers.written_in(Syntax.cut_off),
        "unreadable": ~answers.read,
        "no-image-size": np.isnan(boxes[:, 0]),
        "point-not-box": answers.points & scores.centred,
    }
    conditions |= ways_to_miss(intersection(boxes, truths), area(boxes), area(truths))
    return first_that_holds(conditions)
