"""Single samples: the worst ones, and each step from one reply to its score."""

import json
from typing import Any

import numpy as np

from refeval.core.columns import Indices
from refeval.core.document import Block, Line, Section, labelled
from refeval.core.errors import RefevalError
from refeval.core.messages import first_few, quote
from refeval.core.run import Run, encode_lines
from refeval.core.samples import Outcome
from refeval.formats.values import loads
from refeval.tasks.panels import Step
from refeval.tasks.protocol import Task
from refeval.tasks.registry import task_of_run

_LONGEST_IN_A_LIST = 400
_LONGEST_IN_FULL = 10**7
_DEEPEST_ROUNDED = 8


def rows_with_id(run: Run, wanted: str) -> Indices:
    """Find the sample of this name or, by a bare id, one for each split or seed that has it."""
    samples = run.outcomes.samples
    for names in (samples.names, samples.ids):
        rows = [row for row, name in enumerate(names) if name == wanted]
        if rows:
            return np.array(rows)
    remedy = f"Its ids are: {first_few(samples.names)}."
    raise RefevalError(f"it has no sample {quote(wanted)}", where=run.name, remedy=remedy)


def as_records(run: Run, rows: Indices) -> list[dict[str, Any]]:
    """Give some samples as JSON holds them."""
    return list(map(loads, encode_lines(list(run.outcomes.take(rows))).splitlines()))


def sample_sections(run: Run, rows: Indices, *, in_full: bool, prefix: str = "") -> list[Section]:
    """Describe some samples: their main steps or, `in_full`, each from the reply to the tally."""
    task = task_of_run(run)
    names = run.outcomes.samples.names
    pairs = zip(rows.tolist(), run.outcomes.take(rows), strict=True)
    return [_section(task, prefix + names[row], outcome, in_full=in_full) for row, outcome in pairs]


def _section(task: Task, name: str, outcome: Outcome, *, in_full: bool) -> Section:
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

    blocks: list[Block] = [Line(f"{name}: {result}", "strong")]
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
