"""Single samples: the worst ones, and each step from one reply to its score."""

import json
from typing import Any

import numpy as np

from refeval.core.errors import RefevalError
from refeval.core.outcome import Outcome
from refeval.core.phrases import first_few, quote
from refeval.core.run import Run
from refeval.report.document import Block, Paragraph, Section, Text

_LONGEST_IN_A_LIST = 400


def worst_first(run: Run) -> list[int]:
    """Samples that have an answer to read come before those that have none."""
    outcomes = run.outcomes
    return np.lexsort((np.nan_to_num(outcomes.scores, nan=np.inf), ~outcomes.samples.answered)).tolist()  # type: ignore[no-any-return]


def with_id(run: Run, name: str) -> list[Outcome]:
    """One for each split or seed that has it."""
    ids = run.outcomes.samples.ids
    if not (rows := [row for row, each in enumerate(ids) if each == name]):
        raise RefevalError(f"it has no sample {quote(name)}", where=run.name, remedy=f"Its ids are: {first_few(ids)}.")
    return [run.outcomes[row] for row in rows]


def in_words(value: Any, limit: int) -> str:
    """Of a long reply, the end matters most."""
    text = value if isinstance(value, str) else json.dumps(_rounded(value), ensure_ascii=False, default=str)
    return text if len(text) <= limit else f"{text[: limit // 4]} [...] {text[limit // 4 - limit :]}"


def _rounded(value: Any) -> Any:
    if isinstance(value, dict):
        return {str(key): _rounded(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_rounded(item) for item in value]
    return round(value, 4) if isinstance(value, float) else value


def sample_section(outcome: Outcome, *, in_full: bool) -> Section:
    from refeval.report.run_report import check_line

    reading = dict(outcome.reading or {})
    checks = reading.pop("checks", None)
    steps: dict[str, Any] = (
        {"image": outcome.image, "size": outcome.size, "query": outcome.query, "tags": outcome.tags or None}
        if in_full
        else {"query": outcome.query}
    )
    steps |= {} if checks is not None else {"reply": in_words(outcome.prediction, 10**7)}
    steps |= {f"read, {key}": value for key, value in reading.items() if in_full or key in ("box", "point", "error")}
    steps |= {} if checks is not None else {"truth": outcome.truth}
    steps |= {"tally": outcome.tally} if in_full else {}
    score = "no score" if outcome.score is None else f"score {outcome.score:.4g}"
    blocks: list[Block] = [
        Text(f"{outcome.id}: {', '.join(filter(None, [outcome.status, score, outcome.cause]))}", "strong")
    ]
    limit = 10**7 if in_full else _LONGEST_IN_A_LIST
    blocks += [
        Paragraph(Text(f"{name}:", "faint"), Text(in_words(value, limit)))
        for name, value in steps.items()
        if value is not None
    ]
    return [*blocks, *map(check_line, checks or ())]
