"""Another harness's own scores, set against ours."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from refeval.core.messages import Finding, percent, warning
from refeval.core.run import Estimate
from refeval.core.samples import Samples
from refeval.formats.dialects import RECORDED
from refeval.formats.values import as_numbers

_CODE = "recorded-score-differs"


def with_harness_scores(
    findings: list[Finding], task: str, samples: Samples, metrics: Mapping[str, Estimate]
) -> list[Finding]:
    """One finding, which joins the task's account of the rows, the other metrics and the harness's rule."""
    own = next((finding for finding in findings if finding.code == _CODE), None)
    gaps = []
    for name, estimate in metrics.items():
        if (
            column := samples.tags.get(f"{RECORDED}{name}")
        ) is not None and estimate.value is not None:
            theirs = float(np.nan_to_num(as_numbers(column), posinf=0).mean())
            if abs(theirs - estimate.value) >= 5e-4:
                gaps.append(f"{name} {percent(theirs)} ({percent(estimate.value)})")
    listed = (
        f"{samples.header.get('dialect')} recorded, with ours in brackets: {', '.join(gaps)}."
        if gaps
        else ""
    )
    if not (own or gaps):
        return findings
    message = " ".join(
        filter(None, [own.message if own else "", listed, samples.header.get(f"{task}_rule")])
    )
    merged = replace(own, message=message) if own and not gaps else warning(_CODE, message)
    return [merged, *(finding for finding in findings if finding is not own)]
