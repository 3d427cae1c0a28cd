"""The findings that any task's run may have: samples without an answer, odd splits and slices."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Mapping
from itertools import zip_longest
from typing import TYPE_CHECKING

import numpy as np

from refeval.core.columns import Categories, Flags
from refeval.core.messages import Finding, first_few, quote, warning
from refeval.core.samples import Outcomes, Samples, Status
from refeval.datasets.refcoco_rules import split_findings
from refeval.formats.values import as_names
from refeval.tasks.protocol import Task

if TYPE_CHECKING:
    from refeval.datasets.definition import DataSet

# Every model fails to answer now and then. From this share on, we may be misreading it.
_MANY_UNPARSED = 0.05
_LONGEST_ERROR = 300


def unanswered_samples(task: Task, outcomes: Outcomes) -> list[Finding]:
    """Warn of the samples that are missing, have failed, or could not be read."""
    samples = outcomes.samples
    effect = "count as misses" if task.counts_failures else "are left out"

    def account(chosen: Flags, what: str) -> str:
        share = f"{int(chosen.sum()):,} of {len(samples):,} samples"
        return f"{share} {what} and {effect}: {samples.name_some(chosen)}."

    findings = []
    missing = samples.statuses == Status.missing
    if missing.any():
        message = account(missing, "have no prediction")
        remedy = "Finish the run, or score only the others with --partial."
        findings.append(
            warning("missing-predictions", f"{message} {remedy}", about=samples.numbers[missing])
        )

    failed = samples.statuses == Status.failed
    if failed.any():
        message = account(failed, "got no answer because of an error")
        errors = _errors(outcomes.take(np.flatnonzero(failed)))
        remedy = "Run them again."
        if errors:
            [(error, times)] = Counter(sorted(errors)).most_common(1)
            whose = "" if times == failed.sum() else f"For {times:,} of them: "
            remedy = f"{whose}{error.rstrip('.')}. Mend that, and run them again."
        findings.append(
            warning("failed-samples", f"{message} {remedy}", about=samples.numbers[failed])
        )

    unparsed = samples.statuses == Status.unparsed
    if unparsed.mean() >= _MANY_UNPARSED:
        by_cause = outcomes.causes.take(np.flatnonzero(unparsed)).rows_by_name()
        causes = [f"{len(by_cause[cause]):,} {cause}" for cause in sorted(by_cause, key=str)]
        message = account(unparsed, f"have no usable answer ({', '.join(causes)})")
        remedy = (
            "Read those replies; if they are in another column, "
            "name it with --field prediction=COLUMN."
        )
        findings.append(
            warning("many-unparsed", f"{message} {remedy}", about=samples.numbers[unparsed])
        )
    return findings


def _errors(failed: Outcomes) -> list[str]:
    """List each sample's error: the one that its row records, or else that of reading its files."""
    errors = []
    for reading, recorded in zip_longest(failed.readings, failed.samples.tags.get("error", ())):
        if isinstance(recorded, str) and recorded:
            errors.append(recorded[:_LONGEST_ERROR])
        elif isinstance(reading, dict) and "error" in reading:
            errors.append(reading["error"])
    return errors


def nonstandard_splits(
    task: Task, samples: Samples, dataset: str | None, data_set: "DataSet | None"
) -> list[Finding]:
    """Warn of each split whose size is not that in the data set's papers, or its definition."""
    splits = as_names(samples.tags.get("split", ()))
    if data_set:
        return data_set.size_findings(Counter(map(str, splits or [""] * len(samples))), task.unit)
    if task.unit is None:
        return []
    return split_findings(dataset, Counter(map(str, splits)), task.unit)


def similar_slices(columns: Mapping[str, Categories]) -> list[Finding]:
    """Warn of slices such as `val` and `Val.`, which are more likely a slip than two."""
    findings = []
    for field, column in columns.items():
        if field in ("id", "image", "query"):
            continue
        spellings = defaultdict(list)
        for name in column.names:
            plain = unicodedata.normalize("NFKC", name).casefold().rstrip(". ")
            spellings[plain].append(name)
        alike = []
        for names in spellings.values():
            if len(names) > 1:
                alike.append(" and ".join(map(quote, sorted(names))))
        if alike:
            message = (
                f"In {field}, {first_few(alike, 3)} are separate slices. "
                "If they are one, spell them alike."
            )
            findings.append(warning("similar-slices", message))
    return findings
