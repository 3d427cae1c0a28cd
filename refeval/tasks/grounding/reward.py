"""`Reward`: the box tasks' parser and arithmetic, as a reward function for training."""

import re
from collections.abc import Mapping, Sequence
from typing import Annotated, Any

import numpy as np
from pydantic import PlainValidator

from refeval.core.columns import Flags, Floats
from refeval.core.config import ANY_CASE, Source, as_text, options_from, refuse_unknown, resolve
from refeval.core.errors import RefevalError
from refeval.core.messages import quote
from refeval.formats.replies import answer_alone
from refeval.formats.values import as_numbers, unwrapped
from refeval.tasks.grounding.answers import Answers, Lists, read_replies
from refeval.tasks.grounding.geometry import in_order, largest, per_corner, to_corners
from refeval.tasks.grounding.hits import score_boxes
from refeval.tasks.grounding.matching import BoxSets, MatchBy, match
from refeval.tasks.grounding.multibox import kept_boxes
from refeval.tasks.grounding.placing import place_each_alone
from refeval.tasks.grounding.replies import (
    ANSWER_KEYS,
    MAX_DEPTH,
    THINKING_KEYS,
    embedded_structure,
)
from refeval.tasks.grounding.settings import BoxSettings, read_metrics
from refeval.tasks.grounding.spaces import LARGEST_RATIO, MIXED_SPACES
from refeval.tasks.grounding.syntaxes import Syntax
from refeval.tasks.grounding.truth import as_matrix, convert_model_spaces, read_true_set

_METRICS_OF_SETS = ("F1", "Set_ACC")
_NO_SETTINGS = ("metrics", "protocol", "replies", "unparsed")
_TRUTH_COLUMNS = ("solution", "truth")
_THINKING_KEY = re.compile(rf"""(?i)["'](?:{"|".join(THINKING_KEYS)})["']\s*+:""")
_ANSWER_KEY = re.compile(rf"""["'](?:{"|".join(ANSWER_KEYS)})["']\s*+:""")


def _read_metric(value: Any) -> str:
    for name in (*_METRICS_OF_SETS, "readable"):
        if as_text(value).lower() == name.lower():
            return name
    try:
        (name,) = read_metrics(value)
    except ValueError:
        choices = "IoU, ACC@t, mAcc, Center_ACC, F1, Set_ACC, readable"
        raise ValueError(f"cannot be {quote(value)}. Choose from: {choices}.") from None
    return name


class _RewardSettings(BoxSettings):
    metric: Annotated[str, PlainValidator(_read_metric)] = "IoU"
    match_by: Annotated[MatchBy, ANY_CASE] = "iou"
    min_score: float | None = None


class Reward:
    """A reward function for TRL or VLM-R1, which scores completions as `refeval score` does.

        reward = Reward(coords="0-1000")
        reward(completions, solution=boxes, width=widths, height=heights)

    `metric` is IoU, ACC@t, mAcc, Center_ACC, F1, Set_ACC, or `readable` for a format reward. The
    other arguments are settings of the box tasks. Unlike `score`, it never reads a model's
    thinking, and it guesses no space: the replies are in `coords`, and true boxes are corners.
    """

    def __init__(self, metric: str = "IoU", *, coords: str = "pixels", **settings: Any) -> None:
        options = options_from({"metric": metric, "coords": coords, **settings}, Source.flag)
        known_keys = [key for key in _RewardSettings.known_keys() if key not in _NO_SETTINGS]
        refuse_unknown(options, known_keys)
        self._settings = resolve(_RewardSettings, options)
        if self._settings.coords == "auto":
            cause = "a reward cannot guess its space from a batch"
            raise RefevalError(cause, remedy='Name it, as in Reward(coords="0-1000").')
        # Trainers log a reward by its function's name.
        self.__name__ = f"{self._settings.metric}_reward"

    def __call__(self, /, completions: Sequence[Any], **columns: Any) -> list[float]:
        """Give a reward from 0 to 1 for each completion, which is text or a list of chat messages.

        The truth is `solution` or `truth`, and the images' sizes are `width` and `height`. Other
        columns are ignored. A model's text never raises; bad truth raises `RefevalError`.
        """
        if isinstance(completions, str | Mapping):
            raise RefevalError("completions is not a list", remedy="Put a single one into a list.")
        replies = list(map(_answer_of, completions))
        if not replies:
            return []
        if self._settings.metric == "readable":
            rewards = ~np.isnan(read_replies(replies, "any")[:, 1])
        elif self._settings.metric in _METRICS_OF_SETS:
            rewards = self._score_sets(replies, columns)
        else:
            rewards = self._score_boxes(replies, columns)
        floats: list[float] = rewards.astype(float).tolist()
        return floats

    def _score_boxes(self, replies: list[Any], columns: Mapping[str, Any]) -> Any:
        sizes = _sizes(columns, len(replies))
        truths, unit_frame = self._truths(columns, sizes)
        answers = Answers.of([read_replies(replies, "any")], sizes, unit_frame)
        boxes = place_each_alone(answers, self._settings)
        scores = score_boxes(boxes, truths.boxes, answers, self._settings)
        return scores.by_metric(self._settings.metric)

    def _score_sets(self, replies: list[Any], columns: Mapping[str, Any]) -> Any:
        sizes = _sizes(columns, len(replies))
        truths, unit_frame = self._truths(columns, sizes)
        lists = Lists.read(replies, "boxes")
        answers = lists.answers(sizes, unit_frame)
        boxes = place_each_alone(answers, self._settings)
        # Where there is no target, a box is wrong even if it cannot be placed.
        boxes[answers.read & np.isnan(boxes[:, 0])] = 0

        predicted = kept_boxes(lists, boxes, self._settings.min_score)
        f1 = match(predicted, truths, self._settings.match_by).f1
        f1[answers.written_in(Syntax.cut_off)[lists.first_rows]] = 0
        return f1 == 1 if self._settings.metric == "Set_ACC" else f1

    def _truths(self, columns: Mapping[str, Any], sizes: Floats) -> tuple[BoxSets, Flags]:
        """Read the true boxes as corners, in pixels where the size is known. Tell the others."""
        settings = self._settings
        name = next((name for name in _TRUTH_COLUMNS if name in columns), None)
        if name is None:
            remedy = f"Call its column solution or truth. The columns are: {', '.join(columns)}."
            raise RefevalError("the reward was given no truth", remedy=remedy)
        cells = _one_for_each(columns[name], name, len(sizes))
        truths, syntaxes = _read_truths(cells, name, several=settings.metric in _METRICS_OF_SETS)

        boxes = truths.boxes
        is_open = syntaxes == Syntax.array
        if settings.truth_format != "auto":
            boxes = np.where(is_open[:, None], to_corners(boxes, settings.truth_format), boxes)
        elif not is_open.all():
            convert_model_spaces(boxes, syntaxes)

        in_ratios = largest(boxes) <= LARGEST_RATIO
        own_sizes = sizes[truths.owners]
        is_unsized = np.isnan(own_sizes[:, 0])
        self._require_sizes(truths.owners[is_unsized], in_ratios[is_unsized])
        scale = np.where((in_ratios & ~is_unsized)[:, None], per_corner(own_sizes), 1)
        unit_frame = np.zeros(len(sizes), dtype=bool)
        unit_frame[truths.owners[in_ratios & is_unsized]] = True
        return truths._replace(boxes=in_order(boxes * scale)), unit_frame

    def _require_sizes(self, rows: Any, in_ratios: Flags) -> None:
        """Refuse those of these unsized rows on which no reply could be placed, whatever it is."""
        if not len(rows):
            return
        syntaxes = np.full(len(rows), Syntax.array)
        probes = Answers(
            syntaxes, np.ones((len(rows), 4)), np.full((len(rows), 2), np.nan), in_ratios
        )
        lacks_size = np.isnan(place_each_alone(probes, self._settings)[:, 0])
        lacks_size |= self._settings.coords in MIXED_SPACES
        if lacks_size.any():
            first = int(lacks_size.argmax())
            cause = (
                f"the replies are in {self._settings.coords} and the truth is in "
                f"{'0-1' if in_ratios[first] else 'pixels'}, but the image size is unknown"
            )
            remedy = (
                "Give width and height. If the truth is in the replies' units, leave out coords."
            )
            raise RefevalError(cause, where=f"row {rows[first]}", remedy=remedy)


def _answer_of(completion: Any) -> Any:
    """Take the answer out of a completion: a text, a chat's messages, or a message's parts."""
    if isinstance(completion, str):
        return _answer_in_text(completion, 0)
    completion = unwrapped(completion)
    if isinstance(completion, Mapping) and "role" in completion:
        completion = [completion]
    if not isinstance(completion, list | tuple):
        return _without_thinking(completion, 0)
    messages = [item for item in completion if isinstance(item, Mapping)]
    if not any("role" in message or "content" in message for message in messages):
        return _without_thinking(completion, 0)

    said = [message for message in messages if message.get("role", "assistant") == "assistant"]
    if not said:
        return ""
    if said[-1].get("tool_calls"):
        return _without_thinking(said[-1]["tool_calls"], 0)
    content = said[-1].get("content")
    if isinstance(content, list):
        parts = [part for part in content if isinstance(part, Mapping)]
        content = "".join(str(part.get("text")) for part in parts if part.get("type") == "text")
    return _answer_in_text(content, 0) if isinstance(content, str) else ""


def _answer_in_text(text: str, depth: int) -> Any:
    answer = answer_alone(text)
    keys = list(_THINKING_KEY.finditer(answer))
    if not keys:
        return answer
    structure = embedded_structure(answer)
    if structure is not None:
        return _without_thinking(structure, depth + 1)
    # In JSON that is broken or cut off, the thinking runs up to the next key of an answer.
    next_key = _ANSWER_KEY.search(answer, keys[-1].end())
    return answer[: keys[0].start()] + (answer[next_key.start() :] if next_key else "")


def _without_thinking(value: Any, depth: int) -> Any:
    """Take the thinking out of each text in a structure, and leave out the keys that hold it."""
    value = unwrapped(value)
    if depth > MAX_DEPTH:  # The readers go no deeper.
        return None
    if isinstance(value, str):
        return _answer_in_text(value, depth)
    if isinstance(value, list | tuple):
        return [_without_thinking(item, depth + 1) for item in value]
    if not isinstance(value, Mapping):
        return value
    kept = {}
    for key, item in value.items():
        if str(key).lower() not in THINKING_KEYS:
            kept[key] = _without_thinking(item, depth + 1)
    return kept


def _one_for_each(column: Any, name: str, size: int) -> list[Any]:
    values = unwrapped(column)
    if not isinstance(values, list | tuple) or len(values) != size:
        cause = f"{name} does not have a value for each of the {size:,} completions"
        raise RefevalError(cause, remedy="Give a list that is as long as theirs.")
    return list(values)


def _sizes(columns: Mapping[str, Any], size: int) -> Floats:
    """Read each image's width and height, given for each row or once. NaN where unknown."""
    sizes = np.full((size, 2), np.nan)
    for axis, name in enumerate(("width", "height")):
        column = unwrapped(columns.get(name))
        if not isinstance(column, list | tuple):
            column = [column] * size
        lengths = as_numbers(_one_for_each(column, name, size))
        is_wrong = np.isinf(lengths) | (lengths < 1)
        if is_wrong.any():
            row = int(is_wrong.argmax())
            cause = f"the {name} {quote(column[row])} is not a number of pixels"
            raise RefevalError(cause, where=f"row {row}", remedy="Correct it.")
        sizes[:, axis] = lengths
    sizes[np.isnan(sizes[:, 0] + sizes[:, 1])] = np.nan
    return sizes


def _read_truths(cells: list[Any], name: str, *, several: bool) -> tuple[BoxSets, Any]:
    """Read the numbers of the true boxes, and the syntax of each."""
    matrix = None if several else as_matrix(cells)
    if matrix is not None:
        return BoxSets(matrix, np.arange(len(cells)), len(cells)), np.full(len(cells), Syntax.array)

    sets = []
    syntaxes = []
    for row, cell in enumerate(cells):
        answers = read_true_set(cell)
        if answers is None or (len(answers) != 1 and not several):
            cause = f"the {name} {quote(cell)} is not {'a list of boxes' if several else 'one box'}"
            remedy = 'Give four numbers. For none or several boxes, use Reward("F1").'
            raise RefevalError(cause, where=f"row {row}", remedy=remedy)
        sets.append([answer[1:] for answer in answers])
        syntaxes += [answer[0] for answer in answers]
    return BoxSets.of(sets), np.array(syntaxes, dtype=int)
