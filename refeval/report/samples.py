"""Single samples: the worst ones, and each step from one reply to its score."""

import json
from typing import Any

import numpy as np

from refeval.core.columns import Indices
from refeval.core.errors import RefevalError
from refeval.core.messages import first_few, quote
from refeval.core.run import Run
from refeval.core.samples import Outcome
from refeval.report.document import Paragraph, Section, Text
from refeval.report.run_report import check_line

_LONGEST_IN_A_LIST, _LONGEST_IN_FULL = 400, 10**7
_IN_A_LIST = ("query", "reply", "read, box", "read, point", "read, error", "truth")


def worst_first(run: Run) -> Indices:
    """Samples that have an answer to read come before those that have none."""
    rows: Indices = np.lexsort(
        (np.nan_to_num(run.outcomes.scores, nan=np.inf), ~run.outcomes.samples.answered)
    )
    return rows


def with_id(run: Run, name: str) -> list[Outcome]:
    """One for each split or seed that has it."""
    ids = run.outcomes.samples.ids
    if not (rows := [row for row, each in enumerate(ids) if each == name]):
        raise RefevalError(
            f"it has no sample {quote(name)}",
            where=run.name,
            remedy=f"Its ids are: {first_few(ids)}.",
        )
    return [run.outcomes[row] for row in rows]


def in_words(value: Any, limit: int) -> str:
    """Of a long reply, the end matters most."""
    text = (
        value
        if isinstance(value, str)
        else json.dumps(_rounded(value), ensure_ascii=False, default=str)
    )
    return (
        text if len(text) <= limit else f"{text[: limit // 4]} [...] {text[limit // 4 - limit :]}"
    )


def _rounded(value: Any, depth: int = 0) -> Any:
    if isinstance(value, dict) and depth < 8:
        return {str(key): _rounded(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list | tuple) and depth < 8:
        return [_rounded(item, depth + 1) for item in value]
    return round(value, 4) if isinstance(value, float) else value


def sample_section(outcome: Outcome, *, in_full: bool) -> Section:
    reading = dict(outcome.reading or {})
    checks = reading.pop("checks", None)
    steps: dict[str, Any] = {"image": outcome.image, "size": outcome.size, "query": outcome.query}
    steps |= {"tags": outcome.tags or None}
    steps |= {"reply": in_words(outcome.prediction, _LONGEST_IN_FULL) if checks is None else None}
    steps |= {f"read, {key}": value for key, value in reading.items()}
    steps |= {"truth": outcome.truth if checks is None else None, "tally": outcome.tally}
    shown = {
        name: value
        for name, value in steps.items()
        if value is not None and (in_full or name in _IN_A_LIST)
    }
    score = "no score" if outcome.score is None else f"score {outcome.score:.4g}"
    limit = _LONGEST_IN_FULL if in_full else _LONGEST_IN_A_LIST
    return [
        Text(
            f"{outcome.id}: {', '.join(filter(None, [outcome.status, score, outcome.cause]))}",
            "strong",
        ),
        *(
            Paragraph(Text(f"{name}:", "faint"), Text(in_words(value, limit)))
            for name, value in shown.items()
        ),
        *map(check_line, checks or ()),
    ]
