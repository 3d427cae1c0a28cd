"""Read the answer in a prediction, be it a model's text or a script's lists and mappings.

This module chooses where in a prediction to look, and among several answers. `syntaxes` reads
the text that it finds there.
"""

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

_Scored = tuple[Answer, float | None]
"""An answer, and the model's confidence in it. A plain tuple, since most rows make one."""

_REFUSED: _Scored = (no_answer(Syntax.refused), None)
_UNREADABLE: _Scored = (no_answer(Syntax.unreadable), None)

# Levels of lists and mappings. A chat API's response takes six, and a list that holds itself must
# end somewhere.
_MAX_DEPTH = 8
# Only the start of a key is read, since `plain_name` caches what it gets and a key may be a whole
# sentence. Every key that we know is shorter.
_MAX_KEY_LENGTH = 40
# Far beyond any image, yet within the whole numbers that a float holds exactly.
_MAX_COORDINATE = 1e15
# A box, its score and its label. In a longer list, a number from 0 to 1 could be anything.
_MAX_DETECTION_ITEMS = 3
# The characters at the end of a reply that may hold an unfinished box. Four floats at full
# precision about fill them, and more would slow the search.
_CUT_OFF_CONTEXT = 80
# Between `box` and the colon of a key that ends the reply: `_2d"` or `es"`, but not a longer word.
_MAX_BOX_KEY_SUFFIX = 5

_NUMBER_TYPES = {int, float}
_PROMPT_ROLES = ("user", "system")
_SYNTAX_OF_KEY = {"bbox_2d": Syntax.bbox_2d, "box_2d": Syntax.gemini}
# Where a mapping keeps its answer and its score, each in order of preference.
_ANSWER_KEYS = (
    "final_answer",
    "answer",
    "bbox_2d",
    "box_2d",
    "box",
    "bbox",
    "bounding_box",
    "boxes",
    "bboxes",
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
)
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
_NEVER_ANSWERS = {"size", "image_size", "labels", "classes", "class_ids", "usage", *_SCORE_KEYS}

_REFUSAL = re.compile(
    r"\b(?:cannot|can't|can not|unable|sorry|none|null|nan|false|n/a"
    r"|not (?:clearly )?(?:visible|present|possible|found|able|provided|defined|shown|available)"
    r"|no (?:such|bounding|box|object|match)|there (?:is|are) no|(?:does|do|could)(?: not|n't))\b"
    r"|\[\s*+\]|\{\s*+\}|无法|没有|抱歉|不存在|未找到",
    re.IGNORECASE,
)
_UNFINISHED_BOX = re.compile(
    r"(?:[\[(][\d\s.,]*+"  # [64, 48, 3
    r"|<loc_?\d*+>?"  # <loc00
    r'|[xy][12]="?[\d.]*+'  # x1="6
    rf'|box[\w"]{{0,{_MAX_BOX_KEY_SUFFIX}}}:?\s*+'  # "bbox_2d":
    r")\Z"
)


def read_answers(predictions: Iterable[Any]) -> list[Answer]:
    """Read the answer in each prediction, as `read_answer` does."""
    answers = []
    for prediction in predictions:
        if type(prediction) is str:  # A short cut for most files.
            answer = _read_text(prediction, 0)
        else:
            answer, _ = _read_value(prediction, 0)
        answers.append(answer)
    return answers


def read_answer(prediction: Any) -> Answer:
    """Read the box or point in a prediction of any type, or the reason why there is none.

    Nonsense is never an error.
    """
    answer, _ = _read_value(prediction, 0)
    return answer


def _read_value(value: Any, depth: int) -> _Scored:
    """Read a value of any type that lies `depth` levels inside a prediction."""
    # A short cut for the usual list of four numbers.
    if type(value) is list and len(value) == 4 and _NUMBER_TYPES.issuperset(map(type, value)):
        return _read_numbers(value)
    value = unwrapped(value)
    if isinstance(value, str):
        return _read_text(str(value), depth), None
    if depth < _MAX_DEPTH and isinstance(value, Mapping):
        mapping = {plain_name(str(key)[:_MAX_KEY_LENGTH]): item for key, item in value.items()}
        return _read_mapping(mapping, depth + 1)
    if depth < _MAX_DEPTH and isinstance(value, list | tuple):
        items = [unwrapped(item) for item in value]
        return _read_list(items, depth + 1)
    if value is False or is_nothing(value):
        return _REFUSED
    return _UNREADABLE


# Text


def _read_text(reply: str, depth: int) -> Answer:
    """Read the answer in the first region of a reply that has one."""
    # A bare box needs no JSON parser, and a tag would be lost on one.
    if reply[:1] in "[{" and "<" not in reply and not FOUR_IN_BRACKETS.fullmatch(reply):
        stored = _read_stored_structure(reply, depth)
        if stored:
            return stored

    region = answer_block(reply)
    answer = find_answer(region) if region else None
    if not answer:
        for region in other_regions(reply):
            answer = find_answer(region)
            if answer:
                break
    if not answer:
        return no_answer(_why_no_answer(reply))

    # These are in `score` and `confidence`, with or without a capital.
    if "core" in region or "onf" in region:
        return _top_detection(region, depth) or answer
    return answer


def _read_stored_structure(reply: str, depth: int) -> Answer | None:
    """Read a list or mapping that was stored as text, or return None to have it read as text."""
    structure = structure_in(reply)
    if structure is reply:
        return None
    answer, _ = _read_value(structure, depth + 1)
    syntax = answer[0]
    if syntax >= FIRST_READ:
        return answer
    if syntax == Syntax.unreadable:
        return None
    # It seems to refuse or break off, but a box may lie under a key that we don't know.
    return find_answer(reply) or answer


def _top_detection(region: str, depth: int) -> Answer | None:
    """Return the best of the JSON detections inside a text, or None if they have no scores."""
    if depth > 0:  # Only the outermost text is searched, so that no text is parsed again and again.
        return None
    opening = re.search(r"\[\s*+\{|\{", region)
    if not opening:
        return None
    end = max(region.rfind("]"), region.rfind("}")) + 1
    detections = structure_in(region[opening.start() : end])
    if isinstance(detections, str):
        return None
    answer, score = _read_value(detections, depth + 1)
    if score is None:
        return None
    return answer


def _why_no_answer(reply: str) -> Syntax:
    """Tell whether a reply without an answer was cut off, refuses, or is unreadable."""
    last_closing_tag = max(reply.rfind("</think>"), reply.rfind("</answer>"))
    if reply.rfind("<think>") > last_closing_tag:
        return Syntax.cut_off
    if _UNFINISHED_BOX.search(reply[-_CUT_OFF_CONTEXT:]):
        return Syntax.cut_off
    said = re.sub(r"</?answer>|```\w*", "", after_thinking(reply)).strip()
    if is_nothing(said) or _REFUSAL.search(said):
        return Syntax.refused
    if reply.rfind("<answer>") > reply.rfind("</answer>"):
        return Syntax.cut_off
    if said.count("{") > said.count("}"):
        return Syntax.cut_off
    return Syntax.unreadable


# Lists


def _read_list(items: list[Any], depth: int) -> _Scored:
    """Read a list of numbers, of corners, of one detection's parts, or of several answers."""
    numbers = _as_numbers(items)
    if numbers is not None:
        return _read_numbers(numbers)
    if len(items) == 2 and all(map(_is_pair, items)):
        return _read_numbers(_flatten(items))
    if len(items) == 4 and all(map(_is_pair, items)):
        box = from_outline(_flatten(items))
        if box:
            return box, None

    answer, score = _best([_read_value(item, depth) for item in items])
    if len(items) <= _MAX_DETECTION_ITEMS:
        scores = [item for item in items if isinstance(item, float) and 0 <= item <= 1]
        if len(scores) == 1:
            return answer, scores[0]
    return answer, score


def _read_numbers(numbers: Sequence[float]) -> _Scored:
    """Read two numbers as a point, four as a box, and five or six as a box with its score."""
    if not numbers:
        return _REFUSED
    for number in numbers:
        if not -_MAX_COORDINATE < number < _MAX_COORDINATE:  # NaN is caught here too.
            return _REFUSED if all(map(is_nothing, numbers)) else _UNREADABLE
    match numbers:
        case [x, y]:
            return (Syntax.point, x, y, x, y), None
        case [a, b, c, d]:
            return (Syntax.array, a, b, c, d), None
        case [a, b, c, d, score] | [a, b, c, d, score, _] if 0 <= score <= 1:  # `_` is a class.
            return (Syntax.array, a, b, c, d), score
    return _UNREADABLE


def _best(candidates: list[_Scored]) -> _Scored:
    """Choose a box over a point over no answer, then the top score, then the first."""
    return max(candidates, key=_rank, default=_REFUSED)


def _rank(candidate: _Scored) -> tuple[bool, bool, float]:
    """Return the key by which `_best` compares candidates."""
    answer, score = candidate
    syntax = answer[0]
    is_read = syntax >= FIRST_READ
    is_box = FIRST_READ <= syntax < FIRST_POINT
    if score is None:
        score = -math.inf
    return is_read, is_box, score


# Mappings


def _read_mapping(mapping: dict[str, Any], depth: int) -> _Scored:
    """Read a mapping's named coordinates, or else the first of its values that has an answer."""
    if not mapping:
        return _REFUSED
    if str(mapping.get("role")) in _PROMPT_ROLES:  # A box in a prompt is only an example.
        return _REFUSED
    scores = _scores_in(mapping)
    score = _optional_number(scores)
    answer = _read_named_coordinates(mapping)
    if answer:
        return answer, score

    failures = []
    for key in _keys_to_try(mapping):
        answer, inner_score = _read_entry(key, mapping[key], scores, depth)
        if answer[0] >= FIRST_READ:
            answer = _apply_key(answer, key, mapping.get("format"))
            if score is None:
                return answer, inner_score
            return answer, score
        failures.append((answer, inner_score))
    if failures:
        return _best(failures)
    return _UNREADABLE


def _scores_in(mapping: dict[str, Any]) -> Any:
    """Return what a mapping has under its first score key: one score, a list of them, or None."""
    for key in _SCORE_KEYS:
        if key in mapping:
            return structure_in(unwrapped(mapping[key]))
    return None


def _read_named_coordinates(mapping: dict[str, Any]) -> Answer | None:
    """Read `{"x1": 64, ...}`, `{"top_left": [64, 48], ...}` or `{"x": 10, "y": 20}`."""
    coordinates = dict(mapping)
    for corner in ("top_left", "bottom_right"):
        point: Any = mapping.get(corner)
        if isinstance(point, Mapping):
            point = [point.get("x"), point.get("y")]
        elif not _is_pair(point):
            continue
        coordinates[f"{corner}_x"], coordinates[f"{corner}_y"] = point

    values = {}
    for key, value in coordinates.items():
        name = key.replace("_", "")
        if name in COORDINATE_NAMES:
            number = _optional_number(value)
            if number is None:
                return None
            values[name] = number
    if not values:
        return None
    if values.keys() == {"x", "y"}:
        return Syntax.named_point, values["x"], values["y"], values["x"], values["y"]
    return from_named(values)


def _keys_to_try(mapping: dict[str, Any]) -> list[str]:
    """List the keys that may hold the answer: those we know, then those of lists and mappings."""
    keys = [key for key in _ANSWER_KEYS if key in mapping]
    for key, value in mapping.items():
        if key in _ANSWER_KEYS or key in _NEVER_ANSWERS:
            continue
        # Two numbers under a key that we don't know are as likely a size as a point.
        if isinstance(value, Mapping | list | tuple) and not _is_pair(value):
            keys.append(key)
    return keys


def _read_entry(key: str, value: Any, scores: Any, depth: int) -> _Scored:
    """Read the value under one key of a mapping, given the scores that lie beside it."""
    value = unwrapped(value)
    if isinstance(scores, list):
        value = structure_in(value)
        if _is_nested_list(value) and len(value) == len(scores):
            candidates = []
            for item, score in zip(value, scores, strict=True):
                answer, _ = _read_value(item, depth)
                candidates.append((answer, _optional_number(score)))
            return _best(candidates)
    if key == "points" and _is_nested_list(value):  # Two points are not the corners of a box.
        return _read_value(value[0], depth)
    return _read_value(value, depth)


def _apply_key(answer: Answer, key: str, box_format: Any) -> Answer:
    """Give four plain numbers the meaning that their key, or the format beside it, states."""
    syntax, a, b, c, d = answer
    if syntax != Syntax.array:
        return answer
    if "xywh" in key or str(box_format) == "xywh":
        return Syntax.named, a, b, a + c, b + d
    return _SYNTAX_OF_KEY.get(key, syntax), a, b, c, d


# Numbers and pairs


def _as_numbers(items: Sequence[Any]) -> list[float] | None:
    """Convert items to floats, with NaN for empty ones, or return None if one is no number."""
    numbers = []
    for item in items:
        if isinstance(item, bool):
            return None
        try:
            numbers.append(as_number(item))
        except ValueError:
            return None
    return numbers


def _optional_number(value: Any) -> float | None:
    """Convert a value to a float, or return None if it is empty or no number."""
    numbers = _as_numbers([value])
    if numbers is None or math.isnan(numbers[0]):
        return None
    return numbers[0]


def _is_pair(value: Any) -> bool:
    """Tell whether a value is a list of two numbers."""
    return isinstance(value, list | tuple) and len(value) == 2 and _as_numbers(value) is not None


def _flatten(pairs: list[Any]) -> list[float]:
    """Turn pairs of numbers into one list of floats: x, y, x, y."""
    numbers = []
    for x, y in pairs:
        numbers += [as_number(x), as_number(y)]
    return numbers


def _is_nested_list(value: Any) -> bool:
    """Tell whether a value is a list that starts with a list or a mapping."""
    if not isinstance(value, list) or not value:
        return False
    return isinstance(unwrapped(value[0]), list | tuple | Mapping)
