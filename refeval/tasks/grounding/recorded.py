"""The score that the file's own script recorded, set against ours."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from refeval.core.columns import Flags, Floats
from refeval.core.messages import Finding, count, percent
from refeval.core.samples import Samples
from refeval.formats.dialects import RECORDED
from refeval.formats.table import find_column, find_key, plain_name
from refeval.formats.values import as_numbers, structure_in
from refeval.formats.vocabulary import BOXES
from refeval.tasks.grounding.answers import Answers
from refeval.tasks.grounding.hits import Judged
from refeval.tasks.grounding.replies import read_answer
from refeval.tasks.grounding.syntaxes import FIRST_READ
from refeval.tasks.overlap import reaches

_VERDICTS = ("correct", "is_correct", "hit", "accuracy", "acc")
_TOTALS = ("acc@0.5", "accuracy@0.5", "precision@1", "accuracy", "acc")
# Below half a point, the two scripts differ in a rounding or a tie, and neither is wrong.
_WORTH_A_WARNING = 0.005


def recorded_findings(samples: Samples, answers: Answers, judged: Judged) -> list[Finding]:
    verdicts = _recorded_verdicts(samples.tags, judged.headline)
    known = samples.answered & ~np.isnan(verdicts) if verdicts is not None else samples.answered
    if not known.any():
        return []
    ours, reasons = float(judged.hits[known].mean()), ""
    theirs = _recorded_total(samples.header, ours)
    if verdicts is not None and (differing := known & ((verdicts > 0) != judged.hits)).any():
        theirs = float((verdicts[known] > 0).mean())
        reasons = " " + " ".join(_explain(samples, answers, judged, differing))
    if theirs is None or percent(theirs) == percent(ours):
        return []
    message = f"The file records {judged.headline} {percent(theirs)}; its replies are worth {percent(ours)}."
    message += reasons or " Its rows hold no verdicts that account for the difference."
    return [
        Finding(
            "recorded-score-differs",
            "warning" if abs(theirs - ours) >= _WORTH_A_WARNING else "note",
            message,
        )
    ]


def _recorded_verdicts(tags: Mapping[str, Sequence[Any]], headline: str) -> Floats | None:
    """1 or 0 for each row, NaN where the row has none."""
    for name in (
        (f"{RECORDED}ACC@0.5", *_VERDICTS, "acc@0.5", "iou") if headline == "ACC@0.5" else _VERDICTS
    ):
        if (column := find_column(tags, name)) is None:
            continue
        values = as_numbers(column)
        given = values[~np.isnan(values)]
        if name == "iou" and len(given) and (given <= 1 + 1e-6).all():
            return np.where(np.isnan(values), np.nan, reaches(values, 0.5))
        if len(given) and ((given == 0) | (given == 1)).all():
            return values
    return None


def _recorded_total(header: Mapping[str, Any], ours: float) -> float | None:
    """The file's overall accuracy as a share; None where there is none, or it is ours, rounded."""
    key = next((key for name in _TOTALS if (key := find_key(header, name)) is not None), None)
    if key is None or not 0 <= (total := float(as_numbers([header[key]])[0])) <= 100:
        return None
    decimals = max(len(f"{total:g}".partition(".")[2]), 0 if total > 1 else 2)
    if any(abs(total - ours * scale) <= 0.5001 * 10**-decimals for scale in (1, 100)):
        return None
    return total / 100 if total > 1 else total


def _explain(samples: Samples, answers: Answers, judged: Judged, differing: Flags) -> list[str]:
    read_nothing, read_otherwise = _their_readings(samples, answers, differing)
    several = np.zeros_like(differing)
    for row in np.flatnonzero(differing & ~judged.hits).tolist():
        several[row] = _holds_several(samples.predictions[row])
    reasons = {
        "its script found no box in a reply that has one": read_nothing & answers.read,
        "its script read or scaled the box otherwise": read_otherwise,
        "IoU is exactly 0.5, which is a hit": judged.hits & (np.abs(judged.ious - 0.5) < 1e-6),
        "its script accepted one of several boxes, but only the first or top-scored is the answer": several,
        "it records a hit, but no box can be read from the reply": ~answers.read,
        "it records a miss, but the box is a hit": judged.hits,
        "it records a hit, but the box misses": ~judged.hits,
    }
    found = []
    for reason, applies in reasons.items():
        if (rows := differing & applies).any():
            found.append(
                (
                    int(rows.sum()),
                    f"In {count(int(rows.sum()), 'row')} {reason}: {samples.name_some(rows)}.",
                )
            )
            differing = differing & ~rows
    return [sentence for _, sentence in sorted(found, reverse=True)]


def _their_readings(samples: Samples, answers: Answers, differing: Flags) -> tuple[Flags, Flags]:
    """The rows where the script's own column holds no box, and those where it holds another one than we read."""
    nothing, otherwise = np.zeros_like(differing), np.zeros_like(differing)
    names = [
        name for name in samples.tags if plain_name(name) in (*BOXES.readings, "prediction", "pred")
    ]
    for row in np.flatnonzero(differing).tolist() if names else []:
        syntax, *numbers = read_answer(samples.tags[names[0]][row])
        nothing[row] = syntax < FIRST_READ or not any(numbers)
        otherwise[row] = not nothing[row] and numbers != answers.numbers[row].tolist()
    return nothing, otherwise


def _holds_several(prediction: Any) -> bool:
    value = structure_in(prediction)
    lists = list(value.values()) if isinstance(value, Mapping) else [value]
    return any(
        isinstance(items, list) and len(items) > 1 and isinstance(items[0], list | Mapping)
        for items in lists
    )
