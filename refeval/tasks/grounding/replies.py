"""The answer in a prediction, be it a model's text or a script's lists and mappings."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from refeval.formats.replies import after_thinking, answer_block, other_regions
from refeval.formats.values import as_number, is_nothing, structure_in, unwrapped
from refeval.formats.vocabulary import plain_name
from refeval.tasks.grounding.syntaxes import (
    COORDINATE_NAMES,
    FIRST_POINT,
    FIRST_READ,
    FOUR_IN_BRACKETS,
    Answer,
    Syntax,
    find_answer,
    from_named,
    from_outline,
    no_answer,
)

Scored = tuple[Answer, float | None]

_DEEPEST = 8
_NUMBER_TYPES = {int, float}
_SCORE_KEYS = (
    "score",
    "confidence",
    "conf",
    "scores",
    "confidences",
    "probability",
    "prob",
    "pred_scores",
    "logits",
)
_SYNTAX_OF_KEY = {"bbox_2d": Syntax.bbox_2d, "box_2d": Syntax.gemini}
# Where a mapping keeps its answer, in order of preference. Lists and mappings under other keys come last.
_ANSWER_KEYS = [
    *(
        "final_answer",
        "answer",
        "bbox_2d",
        "box_2d",
        "box",
        "bbox",
        "bounding_box",
        "boxes",
        "bboxes",
    ),
    *(
        "detections",
        "point_2d",
        "point",
        "points",
        "text",
        "content",
        "message",
        "response",
        "output",
        "raw",
    ),
]
_NEVER_ANSWERS = {"size", "image_size", "labels", "classes", "class_ids", "usage", *_SCORE_KEYS}

_REFUSAL = re.compile(
    r"\b(?:cannot|can't|can not|unable|sorry|none|null|nan|false|n/a"
    r"|not (?:clearly )?(?:visible|present|possible|found|able|provided|defined|shown|available)"
    r"|no (?:such|bounding|box|object|match)|there (?:is|are) no|(?:does|do|could)(?: not|n't))\b"
    r"|\[\s*+\]|\{\s*+\}|无法|没有|抱歉|不存在|未找到",
    re.IGNORECASE,
)
_OPEN_COORDINATES = re.compile(
    r"""(?:[\[(][\d\s.,]*+|<loc_?\d*+>?|[xy][12]="?[\d.]*+|box[\w"]{0,5}:?\s*+)\Z"""
)


def read_answers(predictions: Iterable[Any]) -> list[Answer]:
    return [_read_text(each, 0) if type(each) is str else _read(each, 0)[0] for each in predictions]


def read_answer(prediction: Any) -> Answer:
    """Never raises: nonsense gives the reason why nothing could be read."""
    return _read(prediction, 0)[0]


def _read_text(reply: str, depth: int) -> Answer:
    # A list or mapping that was stored as text reads as the original does.
    if reply[:1] in "[{" and "<" not in reply and not FOUR_IN_BRACKETS.fullmatch(reply):
        stored = structure_in(reply)
        if stored is not reply and (answer := _read(stored, depth + 1)[0])[0] != Syntax.unreadable:
            return answer if answer[0] >= FIRST_READ else find_answer(reply) or answer
    region = answer_block(reply)
    if not (found := region and find_answer(region)):
        for region in other_regions(reply):
            if found := find_answer(region):
                break
        else:
            return no_answer(_why_no_answer(reply))
    if "core" in region or "onf" in region:
        return _top_scored_in(region, depth) or found
    return found


def _top_scored_in(region: str, depth: int) -> Answer | None:
    """JSON detections with a `score` or a `confidence`, inside other text."""
    opening = re.search(r"\[\s*+\{|\{", region)
    if not opening or depth:
        return None
    stored = structure_in(region[opening.start() : max(region.rfind("]"), region.rfind("}")) + 1])
    answer, score = (None, None) if isinstance(stored, str) else _read(stored, depth + 1)
    return None if score is None else answer


def _why_no_answer(reply: str) -> Syntax:
    still_thinking = reply.rfind("<think>") > max(reply.rfind("</think>"), reply.rfind("</answer>"))
    if still_thinking or _OPEN_COORDINATES.search(reply[-80:]):
        return Syntax.cut_off
    said = re.sub(r"</?answer>|```\w*", "", after_thinking(reply)).strip()
    if is_nothing(said) or _REFUSAL.search(said):
        return Syntax.refused
    left_open = reply.rfind("<answer>") > reply.rfind("</answer>") or said.count("{") > said.count(
        "}"
    )
    return Syntax.cut_off if left_open else Syntax.unreadable


def _read(value: Any, depth: int) -> Scored:
    if type(value) is list and len(value) == 4 and _NUMBER_TYPES.issuperset(map(type, value)):
        return _read_numbers(value)
    value = unwrapped(value)
    if isinstance(value, str):
        return _read_text(str(value), depth), None
    if depth < _DEEPEST and isinstance(value, Mapping):
        return _read_mapping(
            {plain_name(str(key)[:40]): item for key, item in value.items()}, depth + 1
        )
    if depth < _DEEPEST and isinstance(value, list | tuple):
        return _read_list([unwrapped(item) for item in value], depth + 1)
    return no_answer(
        Syntax.refused if value is False or is_nothing(value) else Syntax.unreadable
    ), None


def _read_list(items: list[Any], depth: int) -> Scored:
    if (numbers := _numbers(items)) is not None:
        return _read_numbers(numbers)
    if len(items) == 2 and all(map(_is_pair, items)):
        return _read_list([*items[0], *items[1]], depth)
    is_outline = len(items) == 4 and all(map(_is_pair, items))
    if is_outline and (
        box := from_outline([as_number(number) for corner in items for number in corner])
    ):
        return box, None
    scores = [item for item in items if isinstance(item, float) and 0 <= item <= 1]
    if len(items) <= 3 and len(scores) == 1:  # A box, its score and perhaps its label.
        return _best([_read(item, depth) for item in items])[0], scores[0]
    return _best([_read(item, depth) for item in items])


def _numbers(items: Sequence[Any]) -> list[float] | None:
    try:
        return (
            None
            if any(isinstance(item, bool) for item in items)
            else [as_number(item) for item in items]
        )
    except ValueError:
        return None


def _read_numbers(numbers: Sequence[float]) -> Scored:
    # The comparison fails for NaN too.
    if not all(-1e15 < number < 1e15 for number in numbers) or not numbers:
        return no_answer(
            Syntax.refused if all(map(is_nothing, numbers)) else Syntax.unreadable
        ), None
    match numbers:
        case [x, y]:
            return (Syntax.point, x, y, x, y), None
        case [a, b, c, d]:
            return (Syntax.array, a, b, c, d), None
        case [a, b, c, d, score] | [a, b, c, d, score, _] if 0 <= score <= 1:
            return (Syntax.array, a, b, c, d), score
    return no_answer(Syntax.unreadable), None


def _read_mapping(mapping: dict[str, Any], depth: int) -> Scored:
    if str(mapping.get("role"))[:10] in ("user", "system"):
        return no_answer(Syntax.refused), None
    scores = next(
        (structure_in(unwrapped(mapping[key])) for key in _SCORE_KEYS if key in mapping), None
    )
    score = _score(scores)
    if answer := _named_coordinates(mapping):
        return answer, score
    keys = [key for key in _ANSWER_KEYS if key in mapping]
    keys += [
        key for key in mapping if key not in _ANSWER_KEYS and _may_hold_answer(key, mapping[key])
    ]
    failures = []
    for key in keys:
        value = unwrapped(mapping[key])
        value = structure_in(value) if isinstance(scores, list) else value
        if isinstance(scores, list) and _is_list_of_lists(value) and len(value) == len(scores):
            answer, inner = _best(
                [(_read(box, depth)[0], _score(s)) for box, s in zip(value, scores, strict=True)]
            )
        elif key == "points" and _is_list_of_lists(value):
            answer, inner = _read(value[0], depth)
        else:
            answer, inner = _read(value, depth)
        if answer[0] >= FIRST_READ:
            return _as_its_key_says(
                answer, key, mapping.get("format")
            ), inner if score is None else score
        failures.append((answer, inner))
    return _best(failures) if failures or not mapping else (no_answer(Syntax.unreadable), None)


def _as_its_key_says(answer: Answer, key: str, box_format: Any) -> Answer:
    syntax, a, b, c, d = answer
    if syntax == Syntax.array and ("xywh" in key or str(box_format) == "xywh"):
        return Syntax.named, a, b, a + c, b + d
    return _SYNTAX_OF_KEY.get(key, syntax) if syntax == Syntax.array else syntax, a, b, c, d


def _is_list_of_lists(value: Any) -> bool:
    return (
        isinstance(value, list)
        and bool(value)
        and isinstance(unwrapped(value[0]), list | tuple | Mapping)
    )


def _may_hold_answer(key: str, value: Any) -> bool:
    # Two numbers under a key that we don't know are as likely a size as a point.
    is_container = isinstance(value, Mapping) or (
        isinstance(value, list | tuple) and not _is_pair(value)
    )
    return is_container and key not in _NEVER_ANSWERS


def _is_pair(value: Any) -> bool:
    return isinstance(value, list | tuple) and len(value) == 2 and _numbers(value) is not None


def _named_coordinates(mapping: dict[str, Any]) -> Answer | None:
    for corner in ("top_left", "bottom_right"):
        point: Any = mapping.get(corner)
        if isinstance(point, Mapping) or _is_pair(point):
            x, y = (point.get("x"), point.get("y")) if isinstance(point, Mapping) else point
            mapping = mapping | {f"{corner}_x": x, f"{corner}_y": y}
    names = [key for key in mapping if key.replace("_", "") in COORDINATE_NAMES]
    numbers = _numbers([mapping[key] for key in names])
    if not numbers or any(map(math.isnan, numbers)):
        return None
    values = {key.replace("_", ""): number for key, number in zip(names, numbers, strict=True)}
    if values.keys() == {"x", "y"}:
        return Syntax.named_point, values["x"], values["y"], values["x"], values["y"]
    return from_named(values)


def _score(value: Any) -> float | None:
    numbers = _numbers([value])
    return numbers[0] if numbers and not math.isnan(numbers[0]) else None


def _best(candidates: list[Scored]) -> Scored:
    """The top score; without scores the first box, else the first point, else the first reason for none."""

    def rank(candidate: Scored) -> tuple[bool, bool, float]:
        (syntax, *_), score = candidate
        read = syntax >= FIRST_READ
        return read, read and syntax < FIRST_POINT, -math.inf if score is None else score

    return max(candidates, key=rank, default=(no_answer(Syntax.refused), None))
