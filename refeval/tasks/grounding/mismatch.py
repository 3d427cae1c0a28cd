"""Find out whether another reading of the same numbers would score far higher.

This looks at the truth, so it only makes findings. The score never takes its reading from here.
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from refeval.core.columns import Floats, Hashes
from refeval.core.messages import Finding, note, percent, warning
from refeval.tasks.grounding.answers import Answers
from refeval.tasks.grounding.geometry import largest
from refeval.tasks.grounding.hits import BoxScores, score_boxes
from refeval.tasks.grounding.placing import GIVE_SIZES, SCALE_OVERSHOOT, Placed, place
from refeval.tasks.grounding.settings import BoxSettings
from refeval.tasks.grounding.spaces import QWEN_PATCH
from refeval.tasks.grounding.syntaxes import Syntax
from refeval.tasks.overlap import reaches

# A rival reading is worth a warning if it gains this much accuracy. No right reading gains so much
# by another.
_FAR_HIGHER = 0.10
# Among dozens of rivals one will win a few rows by luck. So the rows that it fixes must outnumber
# those that it breaks by so many standard deviations, or else its boxes must reach this mean IoU.
_BEYOND_LUCK = 3
_CLOSE_FIT = 0.85
# Rivals are ranked on so many rows. Of those this near the best, the plainest is named.
_ROWS_TO_RANK_ON = 256
_AS_GOOD = 0.02
# The sides of square inputs, and the budgets of patches, that models are usually run with.
_INPUT_SIDES = (224, 336, 448, 512, 840, 896, 1024)
_PATCH_BUDGETS = (256, 512, 1024, 1280)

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
# Qwen2.5-VL's resize is worth a note if it gains this much ACC@0.9.
_RESIZE_GAIN = 0.02


@dataclass(frozen=True)
class Attempt:
    """The answers and truths of a run, and how they were read and scored."""

    answers: Answers
    truths: Floats
    truth_hashes: Hashes
    given: BoxSettings
    """The settings before any `auto` was decided."""
    placed: Placed
    scores: BoxScores


class _Rival(NamedTuple):
    """Another reading: some settings changed, or the columns of width and height swapped."""

    changes: dict[str, Any]
    swapped: bool = False

    def score(self, answers: Answers, truths: Floats, given: BoxSettings) -> BoxScores:
        if self.swapped:
            answers = replace(answers, sizes=answers.sizes[:, ::-1])
        placed = place(answers, given.replace(**self.changes))
        return score_boxes(placed.boxes, truths, answers, given.center)

    def as_flags(self) -> str:
        flags = []
        for key, value in self.changes.items():
            if key == "coords":
                flags.append(f"--coords {value}")
            elif key == "input_size":
                flags.append(f"--set input_size={value[0] if value else 'none'}")
            else:
                flags.append(f"--set {key}={value}")
        if self.swapped:
            flags.append("width and height swapped")
        return " ".join(flags)


def mismatch_findings(attempt: Attempt) -> list[Finding]:
    """Give the first finding that explains a low score by how the numbers were read, if any."""
    if not attempt.answers.read.any():
        return []
    for check in (_better_rival, _scale_by_reach, _scale_by_fit, _qwen_resize):
        finding = check(attempt)
        if finding:
            return [finding]
    return []


# With image sizes, each rival can be scored.


def _better_rival(attempt: Attempt) -> Finding | None:
    answers = attempt.answers
    scores = attempt.scores
    if (answers.read & ~scores.hits).mean() < _FAR_HIGHER:
        return None
    rival = _best_rival(attempt)
    if not (rival.changes or rival.swapped):
        return None
    rival_scores = rival.score(answers, attempt.truths, attempt.given)
    if not _is_far_higher(rival_scores, attempt):
        return None

    used = attempt.placed.settings
    padding = "" if used.pad == "none" else ", padded"
    remedy = "If that is how the model answers, add it."
    if rival.swapped:
        remedy = (
            "Many scripts store the height first; "
            "name each with --field width=COLUMN and height=COLUMN."
        )
    message = (
        f"Read as {used.coords} ({used.prediction_format}{padding}), "
        f"{scores.headline} is {percent(scores.accuracy)}; "
        f"with {rival.as_flags()} it would be {percent(rival_scores.accuracy)}. {remedy}"
    )
    return warning("coords-mismatch", message)


def _best_rival(attempt: Attempt) -> _Rival:
    """Rank the rivals on some rows. The truths' hashes pick those, so that order has no say."""
    read = attempt.answers.read
    highest_hash = np.sort(attempt.truth_hashes[read])[:_ROWS_TO_RANK_ON][-1]
    rows = np.flatnonzero(read & (attempt.truth_hashes <= highest_hash))
    answers = attempt.answers.take(rows)
    truths = attempt.truths[rows]

    rivals = _rivals(attempt.placed.settings)
    merits = np.zeros(len(rivals))
    for number, rival in enumerate(rivals):
        scores = rival.score(answers, truths, attempt.given)
        merits[number] = (scores.accuracy + scores.ious.mean()) / 2
    among_the_best = merits >= merits.max() - _AS_GOOD
    return rivals[int(among_the_best.argmax())]


def _rivals(used: BoxSettings) -> list[_Rival]:
    """List the readings to try, the plainest first. The very first changes nothing."""
    pixels: dict[str, Any] = {"coords": "pixels"}
    if used.input_size:
        pixels["input_size"] = None
    spaces = [{}, pixels]
    for coords in ("0-1000", "0-1", "0-100", "qwen2.5-vl"):
        spaces.append({"coords": coords})

    rivals = [_Rival(space) for space in spaces]
    rivals += [_Rival(space, swapped=True) for space in spaces]
    for box_format in ("xyxy", "yxyx", "xywh", "cxcywh"):
        if box_format != used.prediction_format:
            rivals += [_Rival(space | {"prediction_format": box_format}) for space in spaces]
    for pad in ("none", "center", "corner"):
        if pad != used.pad:
            rivals += [_Rival(space | {"pad": pad}) for space in spaces]
    for side in _INPUT_SIDES:
        rivals.append(_Rival({"coords": "pixels", "input_size": (side, side)}))
    for patches in _PATCH_BUDGETS:
        rivals.append(_Rival({"coords": "qwen2.5-vl", "max_pixels": patches * QWEN_PATCH**2}))
    return rivals


def _is_far_higher(rival: BoxScores, attempt: Attempt) -> bool:
    """Tell whether a rival's scores beat the attempt's by much, and by more than luck."""
    scores = attempt.scores
    if rival.accuracy - scores.accuracy < _FAR_HIGHER:
        return False
    fixed = (rival.hits & ~scores.hits).sum()
    broken = (scores.hits & ~rival.hits).sum()
    if fixed - broken >= _BEYOND_LUCK * np.sqrt(fixed + broken):
        return True
    return bool(rival.ious[attempt.answers.read].mean() >= _CLOSE_FIT)


def _qwen_resize(attempt: Attempt) -> Finding | None:
    """Note Qwen2.5-VL's resize, which hardly moves ACC@0.5 and so is no mismatch."""
    answers = attempt.answers
    inferred_pixels = attempt.given.coords == "auto" and attempt.placed.settings.coords == "pixels"
    if not inferred_pixels or answers.usual_syntax is not Syntax.bbox_2d:
        return None
    if np.isnan(answers.sizes).any():
        return None

    resized = _Rival({"coords": "qwen2.5-vl"}).score(answers, attempt.truths, attempt.given)
    as_read = reaches(attempt.scores.ious, 0.9).mean()
    as_resized = reaches(resized.ious, 0.9).mean()
    if as_resized - as_read < _RESIZE_GAIN:
        return None
    message = (
        "If the model is Qwen2.5-VL, it answers in pixels of its resized image: "
        f"with --coords qwen2.5-vl, ACC@0.9 is {percent(as_resized)}, not {percent(as_read)}."
    )
    return note("resize-likely", message)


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
    if not _is_far_higher(fitted, attempt) or fitted.accuracy < _FITTED_GAIN * scores.accuracy:
        return None
    message = (
        f"Read as pixels, {scores.headline} is {percent(scores.accuracy)}; "
        f"scaled by {across:.2f} across and {down:.2f} down it would be "
        f"{percent(fitted.accuracy)}. So the replies are probably in 0-1000, "
        f"or in pixels of a resized image. {GIVE_SIZES}"
    )
    return warning("coords-mismatch", message)
