"""Join predictions to their truth, which is in the same row or in annotations, to make Samples."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from refeval.core.columns import ABSENT, Categories, Floats, Hashes, Indices, concatenate, constant
from refeval.core.errors import RefevalError
from refeval.core.messages import Finding, count, warning
from refeval.core.samples import (
    Annotations,
    Rows,
    Samples,
    Status,
    locate_across,
    unanswered_numbers,
)
from refeval.formats.finder import NO_COLUMN
from refeval.formats.table import stack
from refeval.formats.values import as_names, is_nothing
from refeval.formats.vocabulary import plain_name
from refeval.scoring.ids import Ids, Side, made_up_ids, own_ids
from refeval.scoring.join_keys import find_true_rows
from refeval.scoring.repeats import without_repeats
from refeval.scoring.settings import TRUTH_SIDE, ScoreSettings
from refeval.tasks.protocol import Task, Truth

# Two scripts may round a size differently.
_SAME_SIZE_PIXELS = 1
# A reply that has the word "error" so near its start is an error's text, not a model's.
_START_OF_AN_ERROR = 12


class Joined(NamedTuple):
    """The samples, and what there is to say about how they were read."""

    samples: Samples
    settings: dict[str, Any]
    findings: list[Finding]
    guesses: Mapping[str, Any]
    """What was inferred about the truth, as settings that would read it in the same way again."""
    dataset: str | None = None


def join_to_truth(
    task: Task,
    predictions: Rows,
    annotations: Rows | None,
    settings: ScoreSettings,
    annotations_task: Task | None = None,
) -> Joined:
    """Give each prediction its truth. Annotations that nobody answered become missing samples.

    `annotations_task` reads the annotations' truth, if they have settings of their own for that.
    """
    predictions, annotations = task.arrange(predictions, annotations)
    # `--where model=a` chooses among passes over the samples, as `--by model` keeps them apart.
    side = Side(predictions, [*settings.by, *settings.wanted_values])
    side = without_repeats(side, settings.repeats)
    if annotations is None:
        joined = _join_to_own_truth(task, side)
    else:
        joined = _join_to_annotations(task, side, Side(annotations), annotations_task or task)

    ids_within = tuple(side.ids_within)
    if ids_within:
        joined.settings["ids_within"] = list(ids_within)
    if settings.repeats != "keep":
        joined.settings["repeats"] = settings.repeats
    if settings.join == "position":
        joined.settings["join"] = settings.join
    samples = replace(joined.samples, fields=joined.settings["field"], ids_within=ids_within)
    return joined._replace(samples=samples)


def _join_to_own_truth(task: Task, side: Side) -> Joined:
    ids = own_ids(side)
    truth = task.read_truth(side.rows, side.sizes)
    samples = _as_samples(side, ids, truth)
    settings = {**truth.settings, "field": _fields(side, ids)}
    return Joined(samples, settings, [*side.rows.findings, *truth.findings], _guesses(truth))


def only_answered(joined: Joined) -> Joined:
    """Leave out the samples that have no prediction, as `--partial` asks."""
    rows = np.flatnonzero(joined.samples.statuses != Status.missing)
    if not len(rows):
        remedy = "Name their column with --field prediction=COLUMN."
        raise RefevalError("no sample has a prediction", remedy=remedy)
    if len(rows) == len(joined.samples):
        return joined
    return joined._replace(samples=joined.samples.take(rows))


def _join_to_annotations(
    task: Task, predictions: Side, annotations: Side, annotations_task: Task
) -> Joined:
    prediction_ids = own_ids(predictions, annotations)
    annotation_ids = own_ids(annotations)
    truth = annotations_task.read_truth(annotations.rows, annotations.sizes)
    true_rows = find_true_rows(
        predictions, annotations, _own_truth_hashes(task, predictions), truth.hashes
    )
    annotated = _as_samples(annotations, annotation_ids, truth)
    every_truth = Annotations(annotations.images, truth.values, truth.hashes)
    answered = replace(
        annotated.take(true_rows.rows), annotations=every_truth, numbers=predictions.rows.numbers
    )

    # A truth beside the prediction wins. It is measured on the image that its own file describes.
    sizes_differ = np.abs(predictions.sizes - answered.sizes).max(axis=1) > _SAME_SIZE_PIXELS
    guesses = _guesses(truth)
    disagreements = []
    if predictions.has("truth"):
        sizes = _first_known(predictions.sizes, answered.sizes)
        truth = task.read_truth(predictions.rows, sizes)
        own = replace(answered, sizes=sizes, truths=truth.values, truth_hashes=truth.hashes)
        disagreements = _truth_differs(task, own, answered, annotations.rows.source)
        answered = own
        # A setting would hold for both files, so it stands for a guess only where they agree.
        if guesses != _guesses(truth):
            guesses = {}
    else:
        answered = replace(answered, sizes=_first_known(answered.sizes, predictions.sizes))
    if prediction_ids and not annotation_ids:
        answered = replace(answered, ids=prediction_ids.values, made_up_ids=False)
    answered = _with_predictions(answered, predictions, prediction_ids, annotations)

    findings = [
        *predictions.rows.findings,
        *annotations.rows.findings,
        *truth.findings,
        *true_rows.findings,
        *disagreements,
    ]
    if sizes_differ.any():
        message = (
            "The two files give different image sizes for "
            f"{count(int(sizes_differ.sum()), 'row')}: {answered.name_some(sizes_differ)}. "
            "Those beside the truth were used. Was the image resized for the model?"
        )
        findings.append(warning("sizes-differ", message, about=answered.numbers[sizes_differ]))

    fields = _fields(predictions, prediction_ids)
    for role, path in _fields(annotations, annotation_ids).items():
        fields[TRUTH_SIDE + role] = path
    settings = {**truth.settings, "field": fields, "join": true_rows.key}
    missing = _unanswered(annotated, predictions, annotations, true_rows.rows)
    if missing and predictions.has("split") and annotations.has("split"):
        missing = _in_splits_as_answered(missing, predictions, annotations, true_rows.rows)
    return Joined(_stacked([answered, *missing]), settings, findings, guesses)


def _guesses(truth: Truth) -> Mapping[str, Any]:
    return truth.settings if truth.guesses is None else truth.guesses


def _truth_differs(task: Task, own: Samples, annotated: Samples, source: str) -> list[Finding]:
    """Warn of the rows whose own truth is not that of the annotations."""
    differ = task.differing_truths(own, annotated)
    if not differ.any():
        return []
    message = (
        f"In {int(differ.sum()):,} of {count(len(differ), 'row')} compared, the row's own truth is "
        f"not that of {source}: {own.name_some(differ)}. The rows' own was used."
    )
    advice = {"field": {"truth": NO_COLUMN}}
    return [warning("truth-differs", message, advice, about=own.numbers[np.flatnonzero(differ)])]


def _own_truth_hashes(task: Task, predictions: Side) -> Hashes | None:
    """Hash the truth that the predictions carry, which helps to tell their samples apart."""
    if not predictions.has("truth"):
        return None
    try:
        return task.read_truth(predictions.rows, predictions.sizes).hashes
    except RefevalError:
        # Reading it may take the annotations' image sizes. A real fault comes up again later.
        return None


def _first_known(preferred: Floats, other: Floats) -> Floats:
    return np.where(np.isnan(preferred), other, preferred)


def _as_samples(side: Side, ids: Ids | None, truth: Truth) -> Samples:
    """Make a sample of each row of one file."""
    ids = ids or made_up_ids(side, truth.hashes)
    rows = side.rows
    return Samples(
        ids=ids.values,
        images=side.images,
        sizes=side.sizes,
        queries=side.queries,
        predictions=rows.roles.get("prediction", constant(ABSENT, side.size)),
        truths=truth.values,
        tags=_tags_without(rows, ids.column),
        statuses=_statuses(rows),
        truth_hashes=truth.hashes,
        numbers=rows.numbers,
        locate=rows.locate,
        header=rows.header,
        origin=rows.origin,
        prediction_column=rows.paths.get("prediction", ""),
        made_up_ids=ids.column is None,
    )


def _with_predictions(
    samples: Samples, predictions: Side, ids: Ids | None, annotations: Side
) -> Samples:
    """Fill the predictions' columns into the samples that they answer, which are in their order."""
    rows = predictions.rows
    if not annotations.has("image"):
        samples = replace(samples, images=predictions.images)
    if not annotations.has("query"):
        samples = replace(samples, queries=predictions.queries)

    # The predictions' ids stay as a tag, unless they are the samples' ids.
    own_tags = dict(rows.tags)
    if ids and ids.values == list(samples.ids):
        own_tags = _tags_without(rows, ids.column)
    taken = set(map(plain_name, own_tags))
    tags = {name: column for name, column in samples.tags.items() if plain_name(name) not in taken}
    return replace(
        samples,
        predictions=rows.roles["prediction"],
        tags=tags | own_tags,
        statuses=_statuses(rows),
        locate=rows.locate,
        header=rows.header,
        origin=rows.origin,
        prediction_column=rows.paths.get("prediction", ""),
    )


def _tags_without(rows: Rows, id_column: str | None) -> dict[str, Sequence[Any]]:
    left_out = id_column and plain_name(id_column)
    return {name: column for name, column in rows.tags.items() if plain_name(name) != left_out}


def _fields(side: Side, ids: Ids | None) -> dict[str, str]:
    """Say which column had which role."""
    if ids and ids.column:
        return {"id": ids.column, **side.rows.paths}
    return dict(side.rows.paths)


def _statuses(rows: Rows) -> Indices:
    """Mark a row without the prediction's key as missing, and one with an error as failed."""
    if "prediction" not in rows.roles:
        return np.full(rows.size, Status.missing, dtype=np.int8)
    predictions = rows.roles["prediction"]
    statuses = np.full(rows.size, Status.scored, dtype=np.int8)
    statuses[np.array([value is ABSENT for value in predictions])] = Status.missing
    if "error" in rows.roles:
        statuses[list(map(_has_failed, predictions, rows.roles["error"]))] = Status.failed
    return statuses


def _has_failed(reply: Any, error: Any) -> bool:
    """Tell whether a row's `error` took the place of its reply."""
    if is_nothing(error) or not error or str(error).lower() in ("false", "0"):
        return False
    if is_nothing(reply):
        return True
    if not isinstance(reply, str):
        return False
    return reply == error or "error" in reply[:_START_OF_AN_ERROR].lower()


def _unanswered(
    annotated: Samples, predictions: Side, annotations: Side, true_rows: Indices
) -> list[Samples]:
    """Find the annotations that have no prediction. Each pass must answer them all."""
    expected = np.ones(len(annotated), dtype=bool)
    if annotations.rows.origin.holds_all_splits:
        splits = Categories.of(annotations.names("split")).codes
        expected = np.isin(splits, splits[true_rows])

    parts: list[Samples] = []
    for values, rows in Categories.of(predictions.passes).rows_by_name().items():
        is_missing = expected.copy()
        is_missing[true_rows[rows]] = False
        if not is_missing.any():
            continue
        part = annotated.take(np.flatnonzero(is_missing))
        tags = dict(part.tags)
        for name, value in zip(predictions.pass_tags, values, strict=True):
            tags[name] = constant(value, len(part))
        numbers = unanswered_numbers(len(part), after=sum(map(len, parts)))
        parts.append(replace(part, tags=tags, numbers=numbers))
    return parts


def _in_splits_as_answered(
    missing: list[Samples], predictions: Side, annotations: Side, true_rows: Indices
) -> list[Samples]:
    """Spell the splits of missing samples as the predictions do, or they would be splits apart."""
    true_splits = Categories.of(annotations.names("split")).take(true_rows)
    pairs = set(
        zip(true_splits.slice(0, predictions.size), predictions.names("split"), strict=True)
    )
    spelled = dict(pairs)
    is_one_to_one = len(pairs) == len(spelled) == len(set(spelled.values()))
    if not is_one_to_one:
        return missing

    respelled = []
    for part in missing:
        splits = [spelled.get(name, name) for name in as_names(part.tags["split"])]
        respelled.append(replace(part, tags={**part.tags, "split": splits}))
    return respelled


def _stacked(parts: list[Samples]) -> Samples:
    """Put sets of samples one below the other."""
    if len(parts) == 1:
        return parts[0]
    columns: dict[str, Any] = {
        "tags": stack([(part.tags, len(part)) for part in parts]),
        "locate": locate_across([(part.locate, len(part)) for part in parts]),
    }
    names = ("ids", "images", "sizes", "queries", "predictions", "truths", "statuses")
    for name in (*names, "truth_hashes", "numbers"):
        columns[name] = concatenate([getattr(part, name) for part in parts])
    return replace(parts[0], **columns)
