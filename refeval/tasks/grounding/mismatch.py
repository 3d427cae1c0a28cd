"""Signs that the replies' numbers were misread, where no rival reading can be scored to show it.

Some of them look at the truth, so they only make findings. The score never takes its reading here.
"""

from dataclasses import dataclass

import numpy as np

from refeval.core.columns import Flags, Floats
from refeval.core.messages import Finding, count, note, percent, warning
from refeval.tasks.grounding.answers import Answers
from refeval.tasks.grounding.geometry import largest
from refeval.tasks.grounding.hits import BoxScores, score_boxes
from refeval.tasks.grounding.placing import (
    GIVE_SIZES,
    SCALE_OVERSHOOT,
    Placed,
    is_beyond_edge,
    place,
)
from refeval.tasks.grounding.settings import BoxSettings
from refeval.tasks.grounding.syntaxes import Syntax
from refeval.tasks.overlap import reaches

# Models flip a box or leave the image now and then. Past this share it is our reading that does.
_MOST_FAULTY = 0.2
_FEWEST_FAULTY = 3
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


@dataclass(frozen=True)
class Attempt:
    """The answers and truths of a run, and how they were read and scored."""

    answers: Answers
    truths: Floats
    given: BoxSettings
    """The settings before any `auto` was decided."""
    placed: Placed
    scores: BoxScores


def mismatch_findings(attempt: Attempt) -> list[Finding]:
    """Give the first finding that explains a low score by how the numbers were read, if any."""
    if not attempt.answers.read.any():
        return []
    for check in (_impossible_boxes, _scale_by_reach, _scale_by_fit, _qwen_resize):
        finding = check(attempt)
        if finding:
            return [finding]
    return []


def as_read(used: BoxSettings) -> str:
    """Start a sentence with how the replies were read."""
    padding = "" if used.pad == "none" else ", padded"
    return f"Read as {used.coords} ({used.prediction_format}{padding})"


def plain_fault(answers: Answers, placed: Placed) -> str | None:
    """Say what is wrong with many of the placed answers, whatever the truth is."""
    read = int(answers.read.sum())
    faults = {
        "have their corners flipped": placed.flipped,
        "lie outside their image": is_beyond_edge(placed.boxes, answers.sizes),
    }
    for fault, rows in faults.items():
        faulty = int(rows.sum())
        if faulty >= _FEWEST_FAULTY and faulty > _MOST_FAULTY * read:
            return f"{faulty:,} of {count(read, 'answer')} {fault}"
    return None


def _impossible_boxes(attempt: Attempt) -> Finding | None:
    fault = plain_fault(attempt.answers, attempt.placed)
    if not fault:
        return None
    message = (
        f"{as_read(attempt.placed.settings)}, {fault}. "
        "Check --coords, the setting prediction_format, and the image sizes."
    )
    return warning("coords-mismatch", message)


def _qwen_resize(attempt: Attempt) -> Finding | None:
    """Tell of Qwen2.5-VL's resize where it hardly moves ACC@0.5, and so is no plain mismatch."""
    answers = attempt.answers
    inferred_pixels = attempt.given.coords == "auto" and attempt.placed.settings.coords == "pixels"
    if not inferred_pixels or answers.usual_syntax is not Syntax.bbox_2d:
        return None
    if np.isnan(answers.sizes).any():
        return None

    placed = place(answers, attempt.given.replace(coords="qwen2.5-vl"))
    resized = score_boxes(placed.boxes, attempt.truths, answers, attempt.given.center)
    hits = reaches(attempt.scores.ious, 0.9)
    resized_hits = reaches(resized.ious, 0.9)
    is_plain_mismatch = resized.accuracy - attempt.scores.accuracy >= _PLAIN_GAIN
    if resized_hits.mean() - hits.mean() < _RESIZE_GAIN or is_plain_mismatch:
        return None
    message = "If the model is Qwen2.5-VL, it answers in pixels of its resized image."
    if _is_beyond_luck(resized_hits, hits):
        return warning("resize-likely", message, {"coords": "qwen2.5-vl"})
    return note("resize-likely", message, {"coords": "qwen2.5-vl"})


def _is_beyond_luck(hits: Flags, other_hits: Flags) -> bool:
    fixed = (hits & ~other_hits).sum()
    broken = (other_hits & ~hits).sum()
    return bool(fixed - broken >= _BEYOND_LUCK * np.sqrt(fixed + broken))


# Without image sizes, no other space can be scored.


def _scale_by_reach(attempt: Attempt) -> Finding | None:
    """Recognise 0-1000 or 0-100 by replies that reach the end of that scale."""
    answers = attempt.answers
    unsized = answers.read & np.isnan(answers.sizes[:, 0])
    if attempt.placed.settings.coords != "pixels" or not unsized.any():
        return None

    reach = _reach(answers.largest[unsized])
    true_reach = _reach(largest(attempt.truths))
    if _is_end_of_scale(reach, 1000) and true_reach <= _TRUTH_WELL_BELOW_1000:
        scale = "0-1000"
    elif _is_end_of_scale(reach, 100) and true_reach >= _TRUTH_FAR_ABOVE_100:
        scale = "0-100"
    else:
        return None
    scores = attempt.scores
    message = (
        f"The replies reach {reach:.0f} and the true boxes {true_reach:.0f}, so the replies are "
        f"probably in {scale}. Read as pixels, {scores.headline} is {percent(scores.accuracy)}. "
        f"{GIVE_SIZES} Then use --coords {scale}."
    )
    return warning("coords-mismatch", message)


def _reach(values: Floats) -> float:
    rank = int(_REACH_QUANTILE * (len(values) - 1) + 0.5)
    return float(np.sort(values)[rank])


def _is_end_of_scale(value: float, end: int) -> bool:
    return _NEAR_END_OF_SCALE * end <= value <= SCALE_OVERSHOOT * end


def _scale_by_fit(attempt: Attempt) -> Finding | None:
    """Fit one scale to all rows, since most images of a data set have much the same size."""
    boxes = attempt.placed.boxes
    scores = attempt.scores
    if attempt.placed.settings.coords != "pixels" or scores.accuracy > _LOW_ACCURACY:
        return None
    rows = np.isnan(attempt.answers.sizes[:, 0]) & (boxes[:, 2:] > 0).all(axis=1)
    if rows.sum() < _FEWEST_TO_FIT:
        return None

    across, down = np.median(attempt.truths[rows, 2:] / boxes[rows, 2:], axis=0)
    scaled = boxes * [across, down, across, down]
    fitted = score_boxes(scaled, attempt.truths, attempt.answers, attempt.given.center)
    needed = max(_FITTED_GAIN * scores.accuracy, scores.accuracy + _PLAIN_GAIN)
    if fitted.accuracy < needed or not _is_beyond_luck(fitted.hits, scores.hits):
        return None
    message = (
        f"Read as pixels, {scores.headline} is {percent(scores.accuracy)}; "
        f"scaled by {across:.2f} across and {down:.2f} down it would be "
        f"{percent(fitted.accuracy)}. So the replies are probably in 0-1000, "
        f"or in pixels of a resized image. {GIVE_SIZES}"
    )
    return warning("coords-mismatch", message)
