"""Single samples: the worst ones, and each step from one reply to its score."""

import json
from typing import Any

import numpy as np

from refeval.core.columns import Indices
from refeval.core.document import Block, Line, Section, labelled
from refeval.core.errors import RefevalError
from refeval.core.messages import first_few, quote
from refeval.core.run import Run
from refeval.core.samples import Outcome
from refeval.tasks.panels import Step
from refeval.tasks.protocol import Task

_LONGEST_IN_A_LIST = 400
_LONGEST_IN_FULL = 10**7
_DEEPEST_ROUNDED = 8


def worst_first(run: Run) -> Indices:
    """Order a run's rows by score. Those that have an answer to read come before the others."""
    scores = np.nan_to_num(run.outcomes.scores, nan=np.inf)
    rows: Indices = np.lexsort((scores, ~run.outcomes.samples.answered))
    return rows


def with_id(run: Run, wanted: str) -> list[Outcome]:
    """Find the sample with this id: one for each split or seed that has it."""
    ids = run.outcomes.samples.ids
    rows = [row for row, name in enumerate(ids) if name == wanted]
    if not rows:
        remedy = f"Its ids are: {first_few(ids)}."
        raise RefevalError(f"it has no sample {quote(wanted)}", where=run.name, remedy=remedy)
    return [run.outcomes[row] for row in rows]


def sample_section(task: Task, outcome: Outcome, *, in_full: bool) -> Section:
    """Describe one sample: its main steps or, `in_full`, every step from its reply to its tally."""
    score = "no score" if outcome.score is None else f"score {outcome.score:.4g}"
    result = ", ".join(filter(None, [outcome.status, score, outcome.cause]))
    context = [
        Step("image", outcome.image),
        Step("size", outcome.size),
        Step("query", outcome.query, brief=True),
        Step("tags", outcome.tags or None),
    ]
    steps = [step for step in context if step.value is not None]
    steps += [*task.steps(outcome), Step("tally", outcome.tally)]

    blocks: list[Block] = [Line(f"{outcome.id}: {result}", "strong")]
    for step in steps:
        if in_full:
            blocks.append(labelled(f"{step.name}:", in_words(step.value, _LONGEST_IN_FULL)))
        elif step.brief:
            blocks.append(labelled(f"{step.name}:", in_words(step.value, _LONGEST_IN_A_LIST)))
    return [*blocks, *task.remarks(outcome)]


def in_words(value: Any, limit: int) -> str:
    """Write any value as text of about `limit` characters at most. Of a reply, the end matters."""
    text = value
    if not isinstance(value, str):
        text = json.dumps(_rounded(value), ensure_ascii=False, default=str)
    if len(text) <= limit:
        return str(text)
    from_start = limit // 4
    return f"{text[:from_start]} [...] {text[from_start - limit :]}"


def _rounded(value: Any, depth: int = 0) -> Any:
    if isinstance(value, float):
        return round(value, 4)
    if isinstance(value, dict) and depth < _DEEPEST_ROUNDED:
        return {str(key): _rounded(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list | tuple) and depth < _DEEPEST_ROUNDED:
        return [_rounded(item, depth + 1) for item in value]
    return value
