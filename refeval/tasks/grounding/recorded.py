"""Hold the accuracy that a file's own script recorded against ours, and explain any difference."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from refeval.core.columns import Flags, Floats
from refeval.core.messages import Finding, count, percent
from refeval.core.samples import Samples
from refeval.datasets.harnesses import RECORDED
from refeval.formats.table import find_column
from refeval.formats.values import as_numbers, structure_in
from refeval.formats.vocabulary import plain_name
from refeval.tasks.grounding.answers import Answers
from refeval.tasks.grounding.hits import BoxScores
from refeval.tasks.grounding.recognition import COLUMNS
from refeval.tasks.grounding.replies import read_answer
from refeval.tasks.grounding.syntaxes import FIRST_READ
from refeval.tasks.overlap import HIT_IOU, reaches
from refeval.tasks.recorded import differ, recorded_score_finding, recorded_total

# Where scripts record each row's hit, and the whole file's accuracy.
_HIT_COLUMNS = ("correct", "is_correct", "correctness", "hit", "accuracy", "acc")
_BOX_HIT_COLUMNS = (f"{RECORDED}ACC@0.5", *_HIT_COLUMNS, "acc@0.5", "iou")
_TOTAL_KEYS = ("acc@0.5", "accuracy@0.5", "precision@1", "accuracy", "acc")
_HIT_OF_WORD = {"correct": 1, "hit": 1, "wrong": 0, "incorrect": 0, "miss": 0, "wrong_format": 0}
# Scripts compute in float32.
_FLOAT32_ERROR = 1e-6


def recorded_findings(samples: Samples, answers: Answers, scores: BoxScores) -> list[Finding]:
    """Compare our hits with those in the rows or, failing that, with the file's total."""
    recorded_hits = _recorded_hits(samples.tags, scores.headline)
    compared = samples.answered
    differing = np.zeros_like(compared)
    if recorded_hits is not None:
        compared = compared & ~np.isnan(recorded_hits)
        differing = compared & ((recorded_hits > 0) != scores.hits)
    if not compared.any():
        return []

    computed = float(scores.hits[compared].mean())
    if recorded_hits is not None and differing.any():
        recorded: float | None = float((recorded_hits[compared] > 0).mean())
        reasons = _explain(samples, answers, scores, differing)
    else:
        # A script's total may count the rows that it has no answer for, or leave them out.
        recorded = recorded_total(samples.header, _TOTAL_KEYS, computed)
        computed = scores.accuracy
        if recorded_total(samples.header, _TOTAL_KEYS, computed) is None:
            recorded = None
        reasons = "Its rows hold no verdicts that account for the difference."
    if recorded is None or not differ(computed, recorded):
        return []
    message = (
        f"The file records {scores.headline} {percent(recorded)}; "
        f"its replies are worth {percent(computed)}. {reasons}"
    )
    finding = recorded_score_finding(recorded - computed, message)
    return [replace(finding, about=samples.numbers[differing])]


def _recorded_hits(tags: Mapping[str, Sequence[Any]], headline: str) -> Floats | None:
    """Find a column of hits, and give 1 or 0 for each row. NaN where a row has neither."""
    for name in _BOX_HIT_COLUMNS if headline == "ACC@0.5" else _HIT_COLUMNS:
        column = find_column(tags, name)
        if column is None:
            continue
        values = as_numbers(column)
        if np.isinf(values).any():
            values = as_numbers([_HIT_OF_WORD.get(str(cell).lower(), cell) for cell in column])
        filled = values[~np.isnan(values)]
        if not len(filled):
            continue
        if name == "iou" and (filled <= 1 + _FLOAT32_ERROR).all():
            return np.where(np.isnan(values), np.nan, reaches(values, HIT_IOU))
        if ((filled == 0) | (filled == 1)).all():
            return values
    return None


def _explain(samples: Samples, answers: Answers, scores: BoxScores, differing: Flags) -> str:
    """Give each differing row the first reason that applies, and tell the commonest first."""
    script_read_none, script_read_another = _script_readings(samples, answers, differing)
    has_several = np.zeros_like(differing)
    for row in np.flatnonzero(differing & ~scores.hits).tolist():
        has_several[row] = _holds_several_boxes(samples.predictions[row])
    on_threshold = scores.hits & (np.abs(scores.ious - HIT_IOU) < _FLOAT32_ERROR)
    one_of_several = (
        "its script accepted one of several boxes, but only the first or top-scored is the answer"
    )
    reasons = {
        "its script found no box in a reply that has one": script_read_none & answers.read,
        "its script read or scaled the box otherwise": script_read_another,
        "IoU is exactly 0.5, which is a hit": on_threshold,
        one_of_several: has_several,
        "it records a hit, but no box can be read from the reply": ~answers.read,
        "it records a miss, but the box is a hit": scores.hits,
        "it records a hit, but the box misses": ~scores.hits,
    }

    sentences = []
    unexplained = differing
    for reason, applies in reasons.items():
        rows = unexplained & applies
        total = int(rows.sum())
        if total:
            sentence = f"In {count(total, 'row')} {reason}: {samples.name_some(rows)}."
            sentences.append((total, sentence))
            unexplained = unexplained & ~rows
    return " ".join(sentence for _, sentence in sorted(sentences, reverse=True))


def _script_readings(samples: Samples, answers: Answers, rows: Flags) -> tuple[Flags, Flags]:
    """Find the rows whose column of parsed boxes holds none, and those where it holds another."""
    has_none = np.zeros_like(rows)
    has_another = np.zeros_like(rows)
    wanted = (*COLUMNS.readings, "prediction", "pred")
    names = [name for name in samples.tags if plain_name(name) in wanted]
    if not names:
        return has_none, has_another

    parsed_boxes = samples.tags[names[0]]
    for row in np.flatnonzero(rows).tolist():
        syntax, *numbers = read_answer(parsed_boxes[row])
        if syntax < FIRST_READ or not any(numbers):
            has_none[row] = True
        elif numbers != answers.numbers[row].tolist():
            has_another[row] = True
    return has_none, has_another


def _holds_several_boxes(prediction: Any) -> bool:
    value = structure_in(prediction)
    candidates = list(value.values()) if isinstance(value, Mapping) else [value]
    for items in candidates:
        if isinstance(items, list) and len(items) > 1 and isinstance(items[0], list | Mapping):
            return True
    return False
