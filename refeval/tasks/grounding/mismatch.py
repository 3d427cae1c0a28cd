"""Would another reading of the same numbers score far higher? Only findings ask this, never the score."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from refeval.core.columns import Floats, Hashes
from refeval.core.messages import Finding, note, percent, warning
from refeval.tasks.grounding.answers import Answers
from refeval.tasks.grounding.hits import Judged, judge
from refeval.tasks.grounding.placing import ABOUT_1000, GIVE_SIZES, Placed, place
from refeval.tasks.grounding.settings import BoxSettings
from refeval.tasks.grounding.spaces import QWEN_PATCH, largest
from refeval.tasks.grounding.syntaxes import Syntax
from refeval.tasks.overlap import reaches

Change = dict[str, Any]

# A change that is no setting: the columns of width and height trade places.
_SWAPPED = "swapped"
_FAR_HIGHER = 0.10
_SCREENED_ROWS, _FEWEST_TO_FIT = 256, 10
_INPUT_SIDES = (224, 336, 448, 512, 840, 896, 1024)
_PATCH_BUDGETS = (256, 512, 1024, 1280)


def mismatch_findings(
    answers: Answers,
    truths: Floats,
    hashes: Hashes,
    given: BoxSettings,
    placed: Placed,
    judged: Judged,
) -> list[Finding]:
    if not answers.read.any():
        return []
    finding = (
        _better_reading(answers, truths, hashes, given, placed, judged)
        or _other_scale_without_sizes(answers, truths, placed, judged)
        or _fitted_scale_without_sizes(answers, truths, placed, judged)
        or _qwen_resize(answers, truths, given, placed, judged)
    )
    return [finding] if finding else []


def _judge_with(change: Change, answers: Answers, truths: Floats, given: BoxSettings) -> Judged:
    if _SWAPPED in change:
        answers = replace(answers, sizes=answers.sizes[:, ::-1])
    settings = replace(given, **{key: value for key, value in change.items() if key != _SWAPPED})
    return judge(place(answers, settings).boxes, truths, answers, given.center)


def _changes(placed: Placed) -> Iterator[Change]:
    """The plainer changes come first, and win a tie."""
    pixels: Change = {"coords": "pixels"} | (
        {"input_size": None} if placed.settings.input_size else {}
    )
    spaces: list[Change] = [
        {},
        pixels,
        *({"coords": name} for name in ("0-1000", "0-1", "0-100", "qwen2.5-vl")),
    ]
    resized: list[Change] = [
        {"coords": "pixels", "input_size": (side, side)} for side in _INPUT_SIDES
    ]
    resized += [{"coords": "qwen2.5-vl", "max_pixels": n * QWEN_PATCH**2} for n in _PATCH_BUDGETS]
    formats = [
        name
        for name in ("xyxy", "yxyx", "xywh", "cxcywh")
        if name != placed.settings.prediction_format
    ]
    pads = [name for name in ("none", "center", "corner") if name != placed.settings.pad]
    yield from spaces
    yield from (space | {_SWAPPED: True} for space in spaces)
    yield from (space | {"prediction_format": name} for name in formats for space in spaces)
    yield from (space | {"pad": name} for name in pads for space in spaces)
    yield from resized


def _better_reading(
    answers: Answers,
    truths: Floats,
    hashes: Hashes,
    given: BoxSettings,
    placed: Placed,
    judged: Judged,
) -> Finding | None:
    if (answers.read & ~judged.hits).mean() < _FAR_HIGHER:
        return None
    # Screen on rows that their truth's hash picks, so that the order of the file has no say.
    limit = np.sort(hashes[answers.read])[:_SCREENED_ROWS][-1]
    rows = np.flatnonzero(answers.read & (hashes <= limit))
    few, few_truths = answers.take(rows), truths[rows]
    merits = [
        (_merit(_judge_with(change, few, few_truths, given)), change) for change in _changes(placed)
    ]
    best = max(merit for merit, _ in merits)
    change = next(change for merit, change in merits if merit >= best - 0.02)
    other = _judge_with(change, answers, truths, given) if change else judged
    if not _is_far_higher(other, judged, answers):
        return None
    remedy = "If that is how the model answers, add it."
    if _SWAPPED in change:
        remedy = "Many scripts store the height first; name each with --field width=COLUMN and height=COLUMN."
    message = (
        f"Read as {_describe(placed.settings)}, {judged.headline} is {percent(judged.hits.mean())}; "
        f"with {_flags(change)} it would be {percent(other.hits.mean())}. {remedy}"
    )
    return warning("coords-mismatch", message)


def _is_far_higher(other: Judged, judged: Judged, answers: Answers) -> bool:
    fixed, broken = (other.hits & ~judged.hits).sum(), (judged.hits & ~other.hits).sum()
    # Among dozens of readings, one will beat a few rows by luck. It will not fit them closely, though.
    beyond_luck = (
        fixed - broken >= 3 * np.sqrt(fixed + broken) or other.ious[answers.read].mean() >= 0.85
    )
    return bool(other.hits.mean() - judged.hits.mean() >= _FAR_HIGHER and beyond_luck)


def _merit(judged: Judged) -> float:
    return float((judged.hits.mean() + judged.ious.mean()) / 2)


def _describe(settings: BoxSettings) -> str:
    padding = "" if settings.pad == "none" else ", padded"
    return f"{settings.coords} ({settings.prediction_format}{padding})"


def _flags(change: Change) -> str:
    def flag(key: str, value: Any) -> str:
        if key == _SWAPPED:
            return "width and height swapped"
        if key == "input_size":
            value = value[0] if value else "none"
        return f"--coords {value}" if key == "coords" else f"--set {key}={value}"

    return " ".join(flag(key, value) for key, value in change.items())


def _other_scale_without_sizes(
    answers: Answers, truths: Floats, placed: Placed, judged: Judged
) -> Finding | None:
    unsized = answers.read & np.isnan(answers.sizes[:, 0])
    if placed.settings.coords != "pixels" or not unsized.any():
        return None
    values = np.sort(answers.largest[unsized])
    reach, true_reach = (
        each[int(0.98 * (len(each) - 1) + 0.5)] for each in (values, np.sort(largest(truths)))
    )
    thousandths = 900 <= reach <= ABOUT_1000 and true_reach <= 800
    if not thousandths and not (90 <= reach <= 103 and true_reach >= 300):
        return None
    scale = "0-1000" if thousandths else "0-100"
    message = (
        f"The replies reach {reach:.0f} and the true boxes {true_reach:.0f}, so the replies are probably in {scale}. "
        f"Read as pixels, {judged.headline} is {percent(judged.hits.mean())}. {GIVE_SIZES} Then use --coords {scale}."
    )
    return warning("coords-mismatch", message)


def _fitted_scale_without_sizes(
    answers: Answers, truths: Floats, placed: Placed, judged: Judged
) -> Finding | None:
    """No other space can be tried without sizes. But most images of a data set have much the same size."""
    rows = np.isnan(answers.sizes[:, 0]) & (placed.boxes[:, 2:] > 0).all(axis=1)
    if (
        placed.settings.coords != "pixels"
        or rows.sum() < _FEWEST_TO_FIT
        or judged.hits.mean() > 0.5
    ):
        return None
    scale = np.median(truths[rows, 2:] / placed.boxes[rows, 2:], axis=0)
    other = judge(placed.boxes * np.tile(scale, 2), truths, answers, placed.settings.center)
    if not _is_far_higher(other, judged, answers) or other.hits.mean() < 2 * judged.hits.mean():
        return None
    message = (
        f"Read as pixels, {judged.headline} is {percent(judged.hits.mean())}; scaled by {scale[0]:.2f} across and "
        f"{scale[1]:.2f} down it would be {percent(other.hits.mean())}. So the replies are probably in 0-1000, or in "
        f"pixels of a resized image. {GIVE_SIZES}"
    )
    return warning("coords-mismatch", message)


def _qwen_resize(
    answers: Answers, truths: Floats, given: BoxSettings, placed: Placed, judged: Judged
) -> Finding | None:
    """The resize hardly moves ACC@0.5, so it is no mismatch. It does move ACC@0.9."""
    could_be_qwen = answers.usual_syntax is Syntax.bbox_2d and placed.settings.coords == "pixels"
    if given.coords != "auto" or not could_be_qwen or np.isnan(answers.sizes).any():
        return None
    resized = _judge_with({"coords": "qwen2.5-vl"}, answers, truths, given)
    now, then = reaches(judged.ious, 0.9).mean(), reaches(resized.ious, 0.9).mean()
    if then - now < 0.02:
        return None
    message = (
        "If the model is Qwen2.5-VL, it answers in pixels of its resized image: "
        f"with --coords qwen2.5-vl, ACC@0.9 is {percent(then)}, not {percent(now)}."
    )
    return note("resize-likely", message)
