"""Findings about samples that have no usable answer, whatever the task."""

from collections import Counter

import numpy as np

from refeval.core.column import Flags, take
from refeval.core.finding import Finding, warning
from refeval.core.outcome import Outcomes
from refeval.core.sample import Status

_MANY_UNPARSED = 0.05


def status_findings(outcomes: Outcomes, *, as_misses: bool) -> list[Finding]:
    samples = outcomes.samples
    effect = "count as misses" if as_misses else "are left out"
    findings = []
    for status, code, what, remedy in (
        (
            Status.missing,
            "missing-predictions",
            "have no prediction",
            "Finish the run, or score only the others with --partial.",
        ),
        (Status.failed, "failed-samples", "got no answer because of an error", "Run the model on them again."),
        (
            Status.unparsed,
            "many-unparsed",
            "have no usable answer",
            "Read those replies; if they are in another column, name it with --field prediction=COLUMN.",
        ),
    ):
        rows = samples.statuses == status
        if not rows.any() or (status is Status.unparsed and rows.mean() < _MANY_UNPARSED):
            continue
        if status is Status.unparsed:
            causes = Counter(outcomes.causes.names[code] for code in outcomes.causes.codes[rows].tolist())
            what += f" ({', '.join(f'{number:,} {cause}' for cause, number in sorted(causes.items()))})"
        if status is Status.failed and (errors := _errors(outcomes, rows)):
            remedy = f"{min(errors).rstrip('.')}. {remedy}"
        message = f"{int(rows.sum()):,} of {len(samples):,} samples {what} and {effect}"
        findings.append(warning(code, f"{message}: {samples.name_some(rows)}. {remedy}"))
    return findings


def _errors(outcomes: Outcomes, rows: Flags) -> list[str]:
    chosen = np.flatnonzero(rows).tolist()
    readings, recorded = (outcomes.readings[row] for row in chosen), outcomes.samples.tags.get("error")
    found = [reading["error"] for reading in readings if isinstance(reading, dict) and "error" in reading]
    return found + [
        str(error)[:300] for error in take(recorded or [None] * len(rows), np.array(chosen)) if isinstance(error, str)
    ]
