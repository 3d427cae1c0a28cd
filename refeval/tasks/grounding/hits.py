"""Score placed boxes against the true ones, and say why each miss is one."""

from typing import NamedTuple

import numpy as np

from refeval.core.columns import Categories, Flags, Floats, take
from refeval.core.samples import Samples
from refeval.tasks.grounding.answers import Answers
from refeval.tasks.grounding.geometry import area, centre_inside, intersection, iou
from refeval.tasks.grounding.placed_replies import PlacedReplies
from refeval.tasks.grounding.settings import BoxSettings
from refeval.tasks.grounding.truth import on_image
from refeval.tasks.overlap import HIT_IOU, SLACK, first_that_holds, reaches, ways_to_miss

# Two scripts may keep one object's box a little differently.
SAME_BOX_IOU = 0.8
# Ref-L4's mAcc is the mean accuracy at these: 0.5, 0.55 and so on up to 0.95.
_THRESHOLDS_OF_MEAN = np.arange(50, 100, 5) / 100


class BoxScores(NamedTuple):
    """How each box fares against its truth."""

    ious: Floats
    centred: Flags
    headline: str
    is_strict: bool = False
    """Whether an IoU on a threshold is a miss."""

    @property
    def hits(self) -> Flags:
        """Whether each is a hit by the headline metric."""
        return self.centred if self.headline == "Center_ACC" else self.reach(HIT_IOU)

    @property
    def accuracy(self) -> float:
        """The value of the headline metric."""
        return float(self.hits.mean())

    def reach(self, threshold: float) -> Flags:
        """Tell which boxes are hits at this threshold of IoU."""
        if self.is_strict:
            return self.ious > threshold + SLACK
        return reaches(self.ious, threshold)

    def by_metric(self, name: str) -> Floats | Flags:
        """Give each box's own value of a metric, which is the mean of these."""
        if name == "IoU":
            return self.ious
        if name == "Center_ACC":
            return self.centred
        if name == "mAcc":
            mean: Floats = np.mean(list(map(self.reach, _THRESHOLDS_OF_MEAN)), axis=0)
            return mean
        return self.reach(float(name.removeprefix("ACC@")))


def score_boxes(
    boxes: Floats, truths: Floats, answers: Answers, settings: BoxSettings
) -> BoxScores:
    """Compute each box's IoU and test its centre. The headline follows the kind of answer."""
    centred = centre_inside(boxes, truths)
    if settings.center == "truth-in-prediction":
        # A point holds nothing, so it is always the one to be tested.
        centred = np.where(answers.points, centred, centre_inside(truths, boxes))
    # No point reaches any IoU, so a model that points is scored by where it points.
    headline = "Center_ACC" if answers.is_majority(answers.points) else "ACC@0.5"
    return BoxScores(iou(boxes, truths), centred, headline, settings.on_threshold == "miss")


def causes_of_misses(replies: PlacedReplies, truths: Floats, scores: BoxScores) -> Categories:
    """Give each sample the first cause that applies, or None for a hit."""
    boxes = replies.placed.boxes
    conditions = {
        None: scores.hits,
        **replies.reasons_for_no_answer(),
        "point-not-box": replies.answers.points & scores.centred,
        **ways_to_miss(intersection(boxes, truths), area(boxes), area(truths)),
    }
    return first_that_holds(conditions)


def on_another_object(samples: Samples, boxes: Floats, truths: Floats, scores: BoxScores) -> Flags:
    """Tell which misses would be hits of another object that the annotations have in the image."""
    found = np.zeros(len(samples), dtype=bool)
    misses = np.flatnonzero(~scores.hits & ~np.isnan(boxes[:, 0]))
    if samples.annotations is None or not len(misses):
        return found
    owners, objects = samples.annotations.in_images(take(samples.images, misses))
    rows = misses[owners]
    others, _ = on_image(np.asarray(objects), samples.sizes[rows], np.ones(len(rows), dtype=bool))

    if scores.headline == "Center_ACC":
        is_hit = centre_inside(boxes[rows], others)
    else:
        is_hit = reaches(iou(boxes[rows], others), HIT_IOU)
    found[rows[is_hit & ~reaches(iou(truths[rows], others), SAME_BOX_IOU)]] = True
    return found
