"""Read all the boxes or all the points in a prediction, where `replies` reads only the best."""

import math
from collections.abc import Mapping
from typing import Any, Literal

from refeval.formats.values import structure_in, unwrapped
from refeval.tasks.grounding.replies import (
    ANSWER_KEYS,
    MAX_DEPTH,
    Scored,
    apply_key,
    embedded_structure,
    is_pair,
    keys_to_try,
    may_have_scores,
    numbers_in,
    optional_number,
    read_named_coordinates,
    read_value,
    scores_in,
    search_regions,
    with_plain_keys,
)
from refeval.tasks.grounding.search import find_boxes, find_points
from refeval.tasks.grounding.syntaxes import FIRST_POINT, FIRST_READ, Syntax, no_answer

Kind = Literal["boxes", "points"]


def read_all(prediction: Any, kind: Kind) -> list[Scored]:
    """List a prediction's answers, the top-scored first. Without any, list the reason why.

    Where points are wanted, a box stands for its centre. Nonsense is never an error.
    """
    found = _in_value(prediction, kind, 0)
    if found:
        return sorted(found, key=_confidence, reverse=True)

    (syntax, *_), _ = read_value(prediction, 0)
    # It has answered, but with a point where boxes are wanted.
    return [(no_answer(Syntax(min(syntax, Syntax.unreadable))), None)]


def _confidence(candidate: Scored) -> float:
    _, score = candidate
    return -math.inf if score is None else score


def _in_value(value: Any, kind: Kind, depth: int) -> list[Scored]:
    value = unwrapped(value)
    if depth >= MAX_DEPTH:
        return []
    if isinstance(value, str):
        return _in_text(value, kind, depth)
    if isinstance(value, Mapping):
        return _in_mapping(with_plain_keys(value), kind, depth + 1)
    if isinstance(value, list | tuple):
        return _in_list([unwrapped(item) for item in value], kind, depth + 1)
    return []


def _in_text(reply: str, kind: Kind, depth: int) -> list[Scored]:
    structure = structure_in(reply) if "<" not in reply else reply
    if structure is not reply:
        found = _in_value(structure, kind, depth + 1)
        if found or read_value(reply, depth)[0][0] < FIRST_READ:
            return found

    answers, region = search_regions(reply, find_boxes if kind == "boxes" else find_points)
    if answers and depth == 0 and may_have_scores(region):
        detections = _in_value(embedded_structure(region), kind, depth + 1)
        if len(detections) == len(answers):
            return detections
    return [(answer, None) for answer in answers or ()]


def _in_list(items: list[Any], kind: Kind, depth: int) -> list[Scored]:
    """Read a list of numbers, of corners, of one detection's parts, or of several answers."""
    are_corners = kind == "boxes" and all(map(is_pair, items))
    if are_corners or numbers_in(items) is not None:
        return _if_wanted(read_value(items, depth - 1), kind)

    found = []
    for item in items:
        found += _in_value(item, kind, depth)
    if len(found) == 1 and found[0][1] is None:  # Its score may lie beside it.
        _, score = read_value(items, depth - 1)
        return [(found[0][0], score)]
    return found


def _in_mapping(mapping: dict[str, Any], kind: Kind, depth: int) -> list[Scored]:
    """Read the first key that we know to hold answers, or else all others, which may be labels."""
    scores = scores_in(mapping)
    named = read_named_coordinates(mapping)
    if named:
        return _if_wanted((named, optional_number(scores)), kind)

    keys = keys_to_try(mapping)
    if kind == "points":  # A detection's own point goes before the centre of its box.
        keys.sort(key=lambda key: not key.startswith("point"))
    found = []
    for key in keys:
        for answer, score in _in_value(mapping[key], kind, depth):
            found.append((apply_key(answer, key, mapping.get("format")), score))
        if found and key in ANSWER_KEYS:
            break

    if not isinstance(scores, list):
        scores = [scores] * len(found)
    if len(scores) != len(found) or None in scores:
        return found
    answers = [answer for answer, _ in found]
    return list(zip(answers, map(optional_number, scores), strict=True))


def _if_wanted(candidate: Scored, kind: Kind) -> list[Scored]:
    (syntax, *_), _ = candidate
    if syntax < FIRST_READ or (kind == "boxes" and syntax >= FIRST_POINT):
        return []
    return [candidate]
