"""Turn to the column that a script parsed, where the model's raw replies cannot be placed.

This decides a reading, so it asks only whether answers can be read, and never what they score.
"""

from collections.abc import Mapping
from typing import NamedTuple

from refeval.core.errors import RefevalError
from refeval.core.messages import Finding, note
from refeval.core.samples import Samples, Status
from refeval.formats.vocabulary import side_named
from refeval.scoring.checker import other_columns, sample_rows, with_predictions
from refeval.tasks.protocol import Task
from refeval.tasks.registry import entry


class ParsedColumn(NamedTuple):
    """The column to read in place of the replies, and the note that says so."""

    name: str
    finding: Finding


def parsed_column(task: Task, samples: Samples, named: Mapping[str, str]) -> ParsedColumn | None:
    """Find the one other column of predictions that can be read, if the replies cannot."""
    if "prediction" in named or not entry(task.name).recognition.columns.holds_replies:
        return None
    names = other_columns(task, samples, "prediction")
    names = [name for name in names if side_named(name) == "prediction"]
    if not names:
        return None

    task = task.for_checks()
    sample = samples.take(sample_rows(samples, task.sample_size))
    if not len(sample) or _can_be_read(task, sample):
        return None
    readable = []
    for name in names:
        if _can_be_read(task, with_predictions(sample, sample.tags[name], name)):
            readable.append(name)
    if len(readable) != 1:
        return None
    message = (
        f"The replies in {samples.prediction_column} cannot be read or placed, so {readable[0]}, "
        "which the file's script made of them, was scored."
    )
    return ParsedColumn(readable[0], note("parsed-column", message))


def _can_be_read(task: Task, sample: Samples) -> bool:
    """Tell whether at least half of the replies are understood. A refusal is understood."""
    try:
        scores = task.score(sample)
    except RefevalError:
        return False
    unreadable = len(scores.causes.rows_by_name().get("unreadable", ()))
    return bool((scores.statuses == Status.scored).any()) and 2 * unreadable <= len(sample)
