"""The scores that a file's own script recorded, held against those that refeval computes."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from refeval.core.messages import Finding, note, percent, warning
from refeval.core.run import Estimate
from refeval.core.samples import Samples
from refeval.datasets.harnesses import RECORDED
from refeval.formats.values import as_numbers

# Below half a point, two scripts differ in a rounding or a tie, and neither is wrong.
_GAP_FOR_A_WARNING = 0.005
_CODE = "recorded-score-differs"


def differ(computed: float, recorded: float) -> bool:
    """Tell whether two scores differ as tables print them."""
    return percent(computed) != percent(recorded)


def recorded_score_finding(gap: float, message: str) -> Finding:
    """Make the finding that a recorded score differs: a warning, or a note if the gap is small."""
    if round(abs(gap), 9) >= _GAP_FOR_A_WARNING:
        return warning("recorded-score-differs", message)
    return note("recorded-score-differs", message)


def with_harness_scores(
    findings: Sequence[Finding],
    samples: Samples,
    metrics: Mapping[str, Estimate],
    tool_rules: Mapping[str, str],
) -> list[Finding]:
    """Add the metrics that a harness recorded otherwise, and its rule, to the task's findings.

    If the task has already explained a recorded score, all of it becomes one finding.
    """
    tool = samples.origin.tool
    if not tool:
        return list(findings)
    explained = [finding for finding in findings if finding.code == _CODE]
    others = [finding for finding in findings if finding.code != _CODE]

    gaps = []
    listed = []
    for name, estimate in metrics.items():
        column = samples.tags.get(RECORDED + name)
        if column is None or estimate.value is None:
            continue
        recorded = float(np.nan_to_num(as_numbers(column), posinf=0).mean())
        if differ(estimate.value, recorded):
            gaps.append(abs(recorded - estimate.value))
            listed.append(f"{name} {percent(recorded)} ({percent(estimate.value)})")
    if not (explained or listed):
        return others

    sentences = [finding.message for finding in explained]
    if listed:
        sentences.append(f"{tool} recorded, with ours in brackets: {', '.join(listed)}.")
    if tool in tool_rules:
        sentences.append(tool_rules[tool])
    merged = recorded_score_finding(max(gaps, default=0), " ".join(sentences))
    if any(finding.level == "warning" for finding in explained):
        merged = replace(merged, level="warning")
    return [merged, *others]
