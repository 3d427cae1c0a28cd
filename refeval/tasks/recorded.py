"""The scores that a file's own script recorded, held against those that refeval computes."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from refeval.core.messages import Finding, note, percent, warning
from refeval.core.run import Estimate
from refeval.core.samples import Samples, Status
from refeval.datasets.harnesses import RECORDED
from refeval.formats.table import find_column
from refeval.formats.values import as_numbers
from refeval.tasks.protocol import Scores, Task

# Below half a point, two scripts differ in a rounding or a tie, and neither is wrong.
_GAP_FOR_A_WARNING = 0.005
_ROUNDING = 1e-6
_CODE = "recorded-score-differs"


def differ(computed: float, recorded: float) -> bool:
    """Tell whether two scores differ as tables print them."""
    return percent(computed) != percent(recorded)


def recorded_score_finding(gap: float, message: str) -> Finding:
    """Make the finding that a recorded score differs: a warning, or a note if the gap is small."""
    if round(abs(gap), 9) >= _GAP_FOR_A_WARNING:
        return warning("recorded-score-differs", message)
    return note("recorded-score-differs", message)


def recorded_total(
    header: Mapping[str, Any], names: Sequence[str], computed: float
) -> float | None:
    """Find a score beside a file's rows, unscaled. None if there is none, or it is ours rounded."""
    keys = {_bare(str(key)): key for key in header}
    key = next((keys[name] for name in map(_bare, names) if name in keys), None)
    if key is None or isinstance(header[key], bool):
        return None
    total = float(as_numbers([header[key]])[0])
    # CIDEr alone passes 1, and is then stored as 1.2 or as 120.
    highest = max(1, 2 * computed) if computed > 1 or "cider" in _bare(key) else 1
    if not 0 <= total <= 100 * highest:
        return None

    is_percentage = total > highest
    decimals = len(f"{total:g}".partition(".")[2])
    if not is_percentage:
        decimals = max(decimals, 2)  # 0.5 is 0.50, and is no rounding of 0.54.
    rounding = 0.5001 * 10**-decimals
    if abs(total - computed) <= rounding or abs(total - 100 * computed) <= rounding:
        return None
    if is_percentage:
        return total / 100
    return total


def _bare(name: str) -> str:
    """Spell a score's name so that `BLEU-4`, `Bleu_4` and `bleu4` are one."""
    return re.sub(r"[\s_-]", "", name.lower())


def with_recorded_scores(
    task: Task, samples: Samples, scores: Scores, metrics: Mapping[str, Estimate]
) -> list[Finding]:
    """Add the metrics that the file records otherwise to the task's findings.

    If the task has already explained a recorded score, all of it becomes one finding.
    """
    explained = [finding for finding in scores.findings if finding.code == _CODE]
    others = [finding for finding in scores.findings if finding.code != _CODE]

    gaps = []
    listed = []
    for name, estimate in metrics.items():
        if estimate.value is None:
            continue
        recorded = _recorded_value(task, samples, name, estimate.value)
        if recorded is not None and differ(estimate.value, recorded):
            gaps.append(abs(recorded - estimate.value))
            listed.append(f"{name} {percent(recorded)} ({percent(estimate.value)})")
    if not (explained or listed):
        return others

    tool = samples.origin.tool
    sentences = [finding.message for finding in explained]
    if listed:
        who = tool or "The file's script"
        sentences.append(f"{who} recorded, with ours in brackets: {', '.join(listed)}.")
    if tool and tool in task.tool_rules:
        sentences.append(task.tool_rules[tool])
    merged = recorded_score_finding(max(gaps, default=0), " ".join(sentences))
    if explained:
        merged = replace(merged, about=explained[0].about)
    if any(finding.level == "warning" for finding in explained):
        merged = replace(merged, level="warning")
    return [merged, *others]


def _recorded_value(task: Task, samples: Samples, name: str, computed: float) -> float | None:
    """Find what the file says of a metric: as a harness's rows, as a total, or as any rows."""
    column = samples.tags.get(RECORDED + name)
    if samples.origin.tool and column is not None:
        return float(np.nan_to_num(as_numbers(column), posinf=0).mean())
    total = recorded_total(samples.header, task.recorded_totals.get(name, ()), computed)
    # Points have no overlap, whatever the script made of them.
    if total is not None or not computed:
        return total

    for column_name in task.recorded_scores.get(name, ()):
        values = as_numbers(find_column(samples.tags, column_name) or ())
        are_scores = (np.isnan(values) | ((values >= 0) & (values <= 1 + _ROUNDING))).all()
        is_complete = len(values) and not np.isnan(values[samples.statuses == Status.scored]).any()
        if are_scores and is_complete:
            mean = float(np.nan_to_num(values).mean())
            # Scripts round each row's score, so a small gap says nothing.
            return mean if abs(mean - computed) >= _GAP_FOR_A_WARNING else None
    return None
