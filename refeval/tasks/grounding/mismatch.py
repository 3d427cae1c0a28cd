"""Signs that the replies' numbers were misread, where no rival reading can be scored to show it.

Some of them look at the truth, so they only make findings. The score never takes its reading here.
"""

from typing import NamedTuple

import numpy as np

from refeval.core.columns import Flags, Floats
from refeval.core.messages import Finding, note, percent, warning
from refeval.tasks.grounding.geometry import largest
from refeval.tasks.grounding.hits import BoxScores, score_boxes
from refeval.tasks.grounding.placed_replies import PlacedReplies
from refeval.tasks.grounding.placing import GIVE_SIZES, SCALE_OVERSHOOT, place
from refeval.tasks.grounding.settings import BoxSettings
from refeval.tasks.grounding.syntaxes import Syntax
from refeval.tasks.overlap import reaches

# The rows that another reading fixes must outnumber those that it breaks by so many standard
# deviations, or it may be luck.
_BEYOND_LUCK = 3

# Without image sizes, a scale shows in how far the replies reach, a few wild ones aside. They come
# near its end, and the true boxes stay clear of that: below 1000's, or far above 100's.
_REACH_QUANTILE = 0.98
_NEAR_END_OF_SCALE = 0.9
_TRUTH_WELL_BELOW_1000 = 800
_TRUTH_FAR_ABOVE_100 = 300
# A scale that is fitted to the truth needs so many rows, and a run with at most this accuracy,
# which it must double.
_FEWEST_TO_FIT = 10
_LOW_ACCURACY = 0.5
_FITTED_GAIN = 2
# No right reading gains so much accuracy by another.
_PLAIN_GAIN = 0.10
# Qwen2.5-VL's resize is worth a finding if it gains this much ACC@0.9.
_RESIZE_GAIN = 0.02


class Attempt(NamedTuple):
    """The answers and true boxes of a run, and how they were read and scored."""

    replies: PlacedReplies
    truths: Floats
    scores: BoxScores
    settings: BoxSettings

    def scored_as(self, boxes: Floats) -> BoxScores:
        """Score other boxes in place of the answers."""
        return score_boxes(boxes, self.truths, self.replies.answers, self.settings)


def mismatch_findings(attempt: Attempt) -> list[Finding]:
    """Give the first finding that explains a low score by how the numbers were read, if any."""
    replies = attempt.replies
    if not replies.answers.read.any():
        return []
    return (
        replies.impossible_answers()
        or scale_by_reach(replies, attempt.truths)
        or _scale_by_fit(attempt)
        or _qwen_resize(attempt)
    )


def _qwen_resize(attempt: Attempt) -> list[Finding]:
    """Tell of Qwen2.5-VL's resize where it hardly moves ACC@0.5, and so is no plain mismatch."""
    replies = attempt.replies
    answers = replies.answers
    inferred_pixels = replies.given.coords == "auto" and replies.placed.settings.coords == "pixels"
    if not inferred_pixels or answers.usual_syntax is not Syntax.bbox_2d:
        return []
    if np.isnan(answers.sizes).any():
        return []

    resized = attempt.scored_as(place(answers, replies.given.replace(coords="qwen2.5-vl")).boxes)
    hits = reaches(attempt.scores.ious, 0.9)
    resized_hits = reaches(resized.ious, 0.9)
    is_plain_mismatch = resized.accuracy - attempt.scores.accuracy >= _PLAIN_GAIN
    if resized_hits.mean() - hits.mean() < _RESIZE_GAIN or is_plain_mismatch:
        return []
    message = "If the model is Qwen2.5-VL, it answers in pixels of its resized image."
    if _is_beyond_luck(resized_hits, hits):
        return [warning("resize-likely", message, {"coords": "qwen2.5-vl"})]
    return [note("resize-likely", message, {"coords": "qwen2.5-vl"})]


def _is_beyond_luck(hits: Flags, other_hits: Flags) -> bool:
    fixed = (hits & ~other_hits).sum()
    broken = (other_hits & ~hits).sum()
    return bool(fixed - broken >= _BEYOND_LUCK * np.sqrt(fixed + broken))


# Without image sizes, no other space can be scored.


def scale_by_reach(replies: PlacedReplies, truths: Floats) -> list[Finding]:
    """Recognise 0-1000 or 0-100 by replies that reach the end of that scale."""
    answers = replies.answers
    unsized = answers.read & np.isnan(answers.sizes[:, 0])
    if replies.placed.settings.coords != "pixels" or not unsized.any() or not len(truths):
        return []

    reach = _reach(answers.largest[unsized])
    true_reach = _reach(largest(truths))
    if _is_end_of_scale(reach, 1000) and true_reach <= _TRUTH_WELL_BELOW_1000:
        scale = "0-1000"
    elif _is_end_of_scale(reach, 100) and true_reach >= _TRUTH_FAR_ABOVE_100:
        scale = "0-100"
    else:
        return []
    message = (
        f"The replies reach {reach:.0f} and the true boxes {true_reach:.0f}, so the replies are "
        f"probably in {scale}, and not in pixels, as they were read. "
        f"{GIVE_SIZES} Then use --coords {scale}."
    )
    return [warning("coords-mismatch", message)]


def _reach(values: Floats) -> float:
    rank = int(_REACH_QUANTILE * (len(values) - 1) + 0.5)
    return float(np.sort(values)[rank])


def _is_end_of_scale(value: float, end: int) -> bool:
    return _NEAR_END_OF_SCALE * end <= value <= SCALE_OVERSHOOT * end


def _scale_by_fit(attempt: Attempt) -> list[Finding]:
    """Fit one scale to all rows, since most images of a data set have much the same size."""
    placed = attempt.replies.placed
    boxes = placed.boxes
    scores = attempt.scores
    if placed.settings.coords != "pixels" or scores.accuracy > _LOW_ACCURACY:
        return []
    rows = np.isnan(attempt.replies.answers.sizes[:, 0]) & (boxes[:, 2:] > 0).all(axis=1)
    if rows.sum() < _FEWEST_TO_FIT:
        return []

    across, down = np.median(attempt.truths[rows, 2:] / boxes[rows, 2:], axis=0)
    fitted = attempt.scored_as(boxes * [across, down, across, down])
    needed = max(_FITTED_GAIN * scores.accuracy, scores.accuracy + _PLAIN_GAIN)
    if fitted.accuracy < needed or not _is_beyond_luck(fitted.hits, scores.hits):
        return []
    message = (
        f"Read as pixels, {scores.headline} is {percent(scores.accuracy)}; "
        f"scaled by {across:.2f} across and {down:.2f} down it would be "
        f"{percent(fitted.accuracy)}. So the replies are probably in 0-1000, "
        f"or in pixels of a resized image. {GIVE_SIZES}"
    )
    return [warning("coords-mismatch", message)]
