"""Read the answer in a prediction, be it a model's text or a script's lists and mappings.

This module chooses where in a prediction to look, and among several answers. `search` reads
the text that it finds there.
"""

import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeVar

from refeval.formats.replies import answer_block, other_regions
from refeval.formats.values import as_number, is_nothing, structure_in, unwrapped
from refeval.formats.vocabulary import plain_name
from refeval.tasks.grounding.refusals import (
    after_correction,
    denies,
    is_taken_back,
    may_turn_round,
    why_no_answer,
)
from refeval.tasks.grounding.search import find_answer
from refeval.tasks.grounding.syntaxes import (
    COORDINATE_NAMES,
    FIRST_POINT,
    FIRST_READ,
    FOUR_IN_BRACKETS,
    Answer,
    Syntax,
    from_named,
    from_outline,
    no_answer,
)

Result = TypeVar("Result")
Scored = tuple[Answer, float | None]
"""An answer, and the model's confidence in it. A plain tuple, since most rows make one."""

_REFUSED: Scored = (no_answer(Syntax.refused), None)
_UNREADABLE: Scored = (no_answer(Syntax.unreadable), None)

# Levels of lists and mappings. A chat API's response takes six, and a list that holds itself must
# end somewhere.
MAX_DEPTH = 8
# Only the start of a key is read, since `plain_name` caches what it gets and a key may be a whole
# sentence. Every key that we know is shorter.
_MAX_KEY_LENGTH = 40
# Far beyond any image, yet within the whole numbers that a float holds exactly.
_MAX_COORDINATE = 1e15
# A box, its score and its label. In a longer list, a number from 0 to 1 could be anything.
_MAX_DETECTION_ITEMS = 3

_NUMBER_TYPES = {int, float}
_PROMPT_ROLES = ("user", "system")
_SYNTAX_OF_KEY = {"bbox_2d": Syntax.bbox_2d, "box_2d": Syntax.gemini}
# Where a mapping keeps its answer and its score, each in order of preference.
ANSWER_KEYS = (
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
    "coordinate",
    "arguments",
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
THINKING_KEYS = {"think", "thinking", "thought", "thoughts", "reasoning", "reasoning_content"}
_NEVER_ANSWERS = {"size", "image_size", "labels", "classes", "class_ids", "usage", *_SCORE_KEYS}


def read_answers(predictions: Iterable[Any]) -> list[Answer]:
    """Read the answer in each prediction, as `read_answer` does."""
    answers = []
    for prediction in predictions:
        if type(prediction) is str:  # A short cut for most files.
            answer = _read_text(prediction, 0)
        else:
            answer, _ = read_value(prediction, 0)
        answers.append(answer)
    return answers


def read_answer(prediction: Any) -> Answer:
    """Read the box or point in a prediction of any type, or the reason why there is none.

    Nonsense is never an error.
    """
    answer, _ = read_value(prediction, 0)
    return answer


def read_value(value: Any, depth: int) -> Scored:
    """Read a value of any type that lies `depth` levels inside a prediction."""
    # A short cut for the usual list of four numbers.
    if type(value) is list and len(value) == 4 and _NUMBER_TYPES.issuperset(map(type, value)):
        return _read_numbers(value)
    value = unwrapped(value)
    if isinstance(value, str):
        return _read_text(str(value), depth), None
    if depth < MAX_DEPTH and isinstance(value, Mapping):
        return _read_mapping(with_plain_keys(value), depth + 1)
    if depth < MAX_DEPTH and isinstance(value, list | tuple):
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

    answer, region = search_regions(reply, find_answer)
    if not answer:
        return no_answer(Syntax.refused if region else why_no_answer(reply))
    if may_have_scores(region):
        return _top_detection(region, depth) or answer
    return answer


def search_regions(reply: str, find: Callable[[str], Result]) -> tuple[Result | None, str]:
    """Search a reply's regions, the best first, and give what was found with its region.

    A region that denies ends the search, since any box before it was only considered. Then there
    is a region and no result.
    """
    block = answer_block(reply)
    if block:
        found = find(block)
        if found:
            return _standing(found, block, find), block
        after_block = reply.rpartition(block)[2]
        is_in_a_label = after_block.removeprefix("</answer>").startswith('"')
        if denies(block) and not is_in_a_label:
            return find(after_block) or None, after_block or block

    for region in other_regions(reply):
        found = find(region)
        if found:
            return _standing(found, region, find), region
        if region is not reply and denies(region):
            return None, region
    return None, ""


def _standing(found: Result, region: str, find: Callable[[str], Result]) -> Result | None:
    """Give what was found in a region, unless the model went on to correct it or to deny it."""
    if not may_turn_round(region):
        return found
    if is_taken_back(region):
        return None
    return find(after_correction(region)) or found


def may_have_scores(region: str) -> bool:
    """Look for `score` and `confidence` by their middles, so that a capital does not matter."""
    return "core" in region or "onf" in region


def embedded_structure(region: str) -> Any:
    """Parse the JSON that lies inside a text, or return None if there is none."""
    opening = re.search(r"\[\s*+\{|\{", region)
    if not opening:
        return None
    end = max(region.rfind("]"), region.rfind("}")) + 1
    structure = structure_in(region[opening.start() : end])
    if isinstance(structure, str):
        return None
    return structure


def _read_stored_structure(reply: str, depth: int) -> Answer | None:
    """Read a list or mapping that was stored as text, or return None to have it read as text."""
    structure = structure_in(reply)
    if structure is reply:
        return None
    answer, _ = read_value(structure, depth + 1)
    syntax = answer[0]
    if syntax >= FIRST_READ:
        return answer
    if syntax == Syntax.unreadable:
        return None
    # It seems to refuse or break off, but a box may lie under a key that we don't know.
    if isinstance(structure, dict) and not THINKING_KEYS.isdisjoint(structure):
        return answer
    return find_answer(reply) or answer


def _top_detection(region: str, depth: int) -> Answer | None:
    """Return the best of the JSON detections inside a text, or None if they have no scores."""
    if depth > 0:  # Only the outermost text is searched, so that no text is parsed again and again.
        return None
    answer, score = read_value(embedded_structure(region), depth + 1)
    if score is None:
        return None
    return answer


# Lists


def _read_list(items: list[Any], depth: int) -> Scored:
    """Read a list of numbers, of corners, of one detection's parts, or of several answers."""
    numbers = numbers_in(items)
    if numbers is not None:
        return _read_numbers(numbers)
    if len(items) == 2 and all(map(is_pair, items)):
        return _read_numbers(_flatten(items))
    if len(items) == 4 and all(map(is_pair, items)):
        box = from_outline(_flatten(items))
        if box:
            return box, None

    answer, score = _best([read_value(item, depth) for item in items])
    if len(items) <= _MAX_DETECTION_ITEMS:
        scores = [item for item in items if isinstance(item, float) and 0 <= item <= 1]
        if len(scores) == 1:
            return answer, scores[0]
    return answer, score


def _read_numbers(numbers: Sequence[float]) -> Scored:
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


def _best(candidates: list[Scored]) -> Scored:
    """Choose a box over a point over no answer, then the top score, then the first."""
    return max(candidates, key=_rank, default=_REFUSED)


def _rank(candidate: Scored) -> tuple[bool, bool, float]:
    """Return the key by which `_best` compares candidates."""
    answer, score = candidate
    syntax = answer[0]
    is_read = syntax >= FIRST_READ
    is_box = FIRST_READ <= syntax < FIRST_POINT
    if score is None:
        score = -math.inf
    return is_read, is_box, score


# Mappings


def with_plain_keys(mapping: Mapping[Any, Any]) -> dict[str, Any]:
    """Spell a mapping's keys plainly. A chat's prompt becomes empty: its boxes are examples."""
    plain = {plain_name(str(key)[:_MAX_KEY_LENGTH]): item for key, item in mapping.items()}
    if str(plain.get("role")) in _PROMPT_ROLES:
        return {}
    return plain


def _read_mapping(mapping: dict[str, Any], depth: int) -> Scored:
    """Read a mapping's named coordinates, or else the first of its values that has an answer."""
    if not mapping:
        return _REFUSED
    scores = scores_in(mapping)
    score = optional_number(scores)
    answer = read_named_coordinates(mapping)
    if answer:
        return answer, score

    failures = []
    for key in keys_to_try(mapping):
        answer, inner_score = _read_entry(key, mapping[key], scores, depth)
        if answer[0] >= FIRST_READ:
            answer = apply_key(answer, key, mapping.get("format"))
            if key == "arguments" and _is_click(mapping):
                answer = (Syntax.click, *answer[1:])
            if score is None:
                return answer, inner_score
            return answer, score
        failures.append((answer, inner_score))
    if failures:
        return _best(failures)
    return _UNREADABLE


def _is_click(tool_call: dict[str, Any]) -> bool:
    arguments = structure_in(tool_call["arguments"])
    return isinstance(arguments, Mapping) and "coordinate" in arguments


def scores_in(mapping: dict[str, Any]) -> Any:
    """Return what a mapping has under its first score key: one score, a list of them, or None."""
    for key in _SCORE_KEYS:
        if key in mapping:
            return structure_in(unwrapped(mapping[key]))
    return None


def read_named_coordinates(mapping: dict[str, Any]) -> Answer | None:
    """Read `{"x1": 64, ...}`, `{"top_left": [64, 48], ...}` or `{"x": 10, "y": 20}`."""
    coordinates = dict(mapping)
    for corner in ("top_left", "bottom_right"):
        point: Any = mapping.get(corner)
        if isinstance(point, Mapping):
            point = [point.get("x"), point.get("y")]
        elif not is_pair(point):
            continue
        coordinates[f"{corner}_x"], coordinates[f"{corner}_y"] = point

    values = {}
    for key, value in coordinates.items():
        name = key.replace("_", "")
        if name in COORDINATE_NAMES:
            number = optional_number(value)
            if number is None:
                return None
            values[name] = number
    if not values:
        return None
    if values.keys() == {"x", "y"}:
        return Syntax.named_point, values["x"], values["y"], values["x"], values["y"]
    return from_named(values)


def keys_to_try(mapping: dict[str, Any]) -> list[str]:
    """List the keys that may hold the answer: those we know, then those of lists and mappings."""
    keys = [key for key in ANSWER_KEYS if key in mapping]
    for key, value in mapping.items():
        if key in ANSWER_KEYS or key in _NEVER_ANSWERS:
            continue
        # Two numbers under a key that we don't know are as likely a size as a point.
        if isinstance(value, Mapping | list | tuple) and not is_pair(value):
            keys.append(key)
    return keys


def _read_entry(key: str, value: Any, scores: Any, depth: int) -> Scored:
    """Read the value under one key of a mapping, given the scores that lie beside it."""
    value = unwrapped(value)
    if isinstance(scores, list):
        value = structure_in(value)
        if _is_nested_list(value) and len(value) == len(scores):
            candidates = []
            for item, score in zip(value, scores, strict=True):
                answer, _ = read_value(item, depth)
                candidates.append((answer, optional_number(score)))
            return _best(candidates)
    if key == "points" and _is_nested_list(value):  # Two points are not the corners of a box.
        return read_value(value[0], depth)
    return read_value(value, depth)


def apply_key(answer: Answer, key: str, box_format: Any) -> Answer:
    """Give four plain numbers the meaning that their key, or the format beside it, states."""
    syntax, a, b, c, d = answer
    if key == "coordinate" and syntax == Syntax.point:
        return Syntax.click, a, b, c, d
    if syntax != Syntax.array:
        return answer
    if "xywh" in key or str(box_format) == "xywh":
        return Syntax.named, a, b, a + c, b + d
    return _SYNTAX_OF_KEY.get(key, syntax), a, b, c, d


# Numbers and pairs


def numbers_in(items: Sequence[Any]) -> list[float] | None:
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


def optional_number(value: Any) -> float | None:
    """Convert a value to a float, or return None if it is empty or no number."""
    numbers = numbers_in([value])
    if numbers is None or math.isnan(numbers[0]):
        return None
    return numbers[0]


def is_pair(value: Any) -> bool:
    """Tell whether a value is a list of two numbers."""
    return isinstance(value, list | tuple) and len(value) == 2 and numbers_in(value) is not None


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
