"""Findings about samples that have no usable answer, whatever the task."""

from collections.abc import Iterator

import numpy as np

from refeval.core.columns import Flags
from refeval.core.messages import Finding, warning
from refeval.core.samples import Outcomes, Status

_MANY_UNPARSED = 0.05


def status_findings(outcomes: Outcomes, *, as_misses: bool) -> Iterator[Finding]:
    samples, effect = outcomes.samples, "count as misses" if as_misses else "are left out"

    def account(rows: Flags, what: str) -> str:
        return f"{int(rows.sum()):,} of {len(samples):,} samples {what} and {effect}: {samples.name_some(rows)}."

    if (rows := samples.statuses == Status.missing).any():
        remedy = "Finish the run, or score only the others with --partial."
        yield warning("missing-predictions", f"{account(rows, 'have no prediction')} {remedy}")
    if (rows := samples.statuses == Status.failed).any():
        errors = _errors(outcomes.take(np.flatnonzero(rows)))
        remedy = (
            f"{min(errors).rstrip('.')}. Mend that, and run them again."
            if errors
            else "Run them again."
        )
        yield warning(
            "failed-samples", f"{account(rows, 'got no answer because of an error')} {remedy}"
        )
    if (rows := samples.statuses == Status.unparsed).mean() >= _MANY_UNPARSED:
        causes = sorted(
            outcomes.causes.take(np.flatnonzero(rows)).rows_by_name().items(),
            key=lambda each: str(each[0]),
        )
        what = f"have no usable answer ({', '.join(f'{len(places):,} {cause}' for cause, places in causes)})"
        remedy = "Read those replies; if they are in another column, name it with --field prediction=COLUMN."
        yield warning("many-unparsed", f"{account(rows, what)} {remedy}")


def _errors(failed: Outcomes) -> list[str]:
    """Ours in reading a file, and those that the rows record."""
    ours = [
        reading["error"]
        for reading in failed.readings
        if isinstance(reading, dict) and "error" in reading
    ]
    return ours + [
        error[:300] for error in failed.samples.tags.get("error", ()) if isinstance(error, str)
    ]
