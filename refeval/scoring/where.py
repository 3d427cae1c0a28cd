"""`--where COLUMN=VALUE`: score only the samples that have some values."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from refeval.core.columns import Categories, Flags
from refeval.core.errors import RefevalError
from refeval.core.messages import Finding, count, first_few, quote, warning
from refeval.core.samples import Samples, Status
from refeval.formats.table import find_key
from refeval.formats.values import as_name
from refeval.scoring.checker import sample_rows
from refeval.scoring.join import Joined
from refeval.scoring.settings import TRUTH_SIDE, ScoreSettings
from refeval.scoring.slices import NO_VALUE, SampleColumns, slice_name
from refeval.tasks.protocol import Task

_MOST_VALUES_SHOWN = 12
# What a file stores beside its rows is about all of them. Only these keys hold for a part too.
_KEYS_OF_ANY_PART = ("model", "model_name")


def only_where(task: Task, joined: Joined, settings: ScoreSettings) -> Joined:
    """Keep the samples that have one of the wanted values in each of the named columns."""
    samples = joined.samples
    columns = SampleColumns(task, samples)
    is_missing = samples.statuses == Status.missing
    kept = has_wanted_values(task, samples, settings)
    undecided = is_missing.copy()
    only_in_predictions = []
    for field, values in settings.wanted_values.items() if is_missing.any() else ():
        column = _read(columns, field, samples.fields)
        if _has_value(column, [NO_VALUE])[is_missing].all():
            only_in_predictions.append(field)
        else:
            undecided &= _matches(column, field, values)

    findings = list(joined.findings)
    undecided &= ~kept
    if undecided.any() and not settings.partial:
        findings.append(_left_out(samples, undecided, only_in_predictions))
    if not kept.all():
        samples = _without_totals(samples.take(np.flatnonzero(kept)))
    stated = {**joined.settings, "where": list(settings.where)}
    return joined._replace(samples=samples, settings=stated, findings=findings)


def has_wanted_values(task: Task, samples: Samples, settings: ScoreSettings) -> Flags:
    """Tell which samples meet `--where`, or raise an error if none does."""
    columns = SampleColumns(task, samples)
    kept = np.ones(len(samples), dtype=bool)
    for field, values in settings.wanted_values.items():
        kept &= _matches(_read(columns, field, samples.fields), field, values)
    if not kept.any():
        cause = f"no sample has {' and '.join(settings.where)}"
        remedy = f"See which values go together with --by {'+'.join(settings.wanted_values)}."
        raise RefevalError(cause, where="--where", remedy=remedy)
    return kept


def guesses_from_whole(task: Task, whole: Samples, kept: Samples) -> dict[str, Any]:
    """Guess from the whole file how replies are read, if too few are kept to show it.

    A few boxes in thousandths may all fit their images, and would pass for pixels.
    """
    if not task.keys_after_join or len(kept) == len(whole) or len(kept) >= task.sample_size:
        return {}
    sample = whole.take(sample_rows(whole, task.sample_size))
    if not len(sample):
        return {}
    try:
        guesses = task.for_checks().prepare(sample).score(sample).guesses
    except RefevalError:  # The fault may be in a row that is left out. If not, it comes up again.
        return {}
    return {key: value for key, value in guesses.items() if key in task.keys_after_join}


def _read(columns: SampleColumns, field: str, paths: Mapping[str, str]) -> Categories:
    """Read a column. One with a role, such as the image's, also goes by its name in the file."""
    roles = {path: role.removeprefix(TRUTH_SIDE) for role, path in paths.items()}
    role = roles.get(find_key(roles, field))
    if role and columns.has(role) and not columns.has(field):
        return columns.read(role)
    columns.require(field, "--where")
    return columns.read(field)


def _matches(column: Categories, field: str, values: Sequence[str]) -> Flags:
    """Tell which samples have one of the values. Commas part values, unless a value holds them."""
    present = column.rows_by_name().keys()
    wanted: list[str] = []
    for value in values:
        parts = [value] if _as_slice(value) in present else value.split(",")
        wanted += map(_as_slice, parts)
    for name in wanted:
        if name not in present:
            raise RefevalError(
                f"no sample has {quote(name)} in {field}",
                where="--where",
                remedy=f"Its values are: {first_few(present, _MOST_VALUES_SHOWN)}.",
            )
    return _has_value(column, wanted)


def _as_slice(value: str) -> str:
    return slice_name(as_name(value))


def _has_value(column: Categories, values: Sequence[str]) -> Flags:
    wanted = set(values)
    is_wanted = np.array([name in wanted for name in column.names])
    return is_wanted[column.codes]


def _without_totals(samples: Samples) -> Samples:
    """Forget the scores that the file records for all its rows."""
    keys = [find_key(samples.header, name) for name in _KEYS_OF_ANY_PART]
    return replace(samples, header={key: samples.header[key] for key in keys if key})


def _left_out(samples: Samples, undecided: Flags, fields: Sequence[str]) -> Finding:
    annotations = count(int(undecided.sum()), "annotation has", "annotations have")
    message = (
        f"{annotations} no prediction, and so no {' or '.join(fields)} to choose by: "
        f"{samples.name_some(undecided)}. Any that belong here are not counted as misses. "
        "Finish the run, give the annotations that column, or accept this with --partial."
    )
    return warning("where-undecided", message)
