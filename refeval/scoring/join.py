"""From the rows of the predictions, and of the truth if it has a file of its own, to Samples."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from refeval.core.columns import ABSENT, Categories, Hashes, Indices, concatenate, constant
from refeval.core.errors import RefevalError
from refeval.core.messages import Finding, count, warning
from refeval.core.samples import Rows, Samples, Status, locate_across
from refeval.formats.shards import stack
from refeval.formats.table import plain_name
from refeval.formats.values import is_nothing
from refeval.scoring.ids import Ids, made_up_ids, own_ids
from refeval.scoring.matching import match
from refeval.scoring.pairing import Pairing
from refeval.scoring.sides import Side
from refeval.tasks.protocol import Task, Truth


@dataclass(frozen=True)
class Joined:
    samples: Samples
    settings: dict[str, Any]
    """How the files were read."""
    findings: list[Finding]
    dataset: str | None = None


def join(task: Task, predictions: Rows, annotations: Rows | None) -> Joined:
    ours = Side(predictions)
    if annotations is not None:
        return _join_annotations(task, ours, Side(annotations))
    own = own_ids(ours)
    truth = task.read_truth(predictions, ours.sizes)
    ids = own or Ids(made_up_ids(ours, truth.hashes), None)
    settings = {**truth.settings, "field": _fields(ours, ids)}
    return Joined(_samples(ours, ids, truth), settings, [*predictions.findings, *truth.findings])


def _join_annotations(task: Task, ours: Side, theirs: Side) -> Joined:
    our_ids, their_ids = own_ids(ours, theirs), own_ids(theirs)
    annotated = task.read_truth(theirs.rows, theirs.sizes)
    matching = match(Pairing(ours, theirs, _own_truth_hashes(task, ours), annotated.hashes))
    everything = _samples(
        theirs, their_ids or Ids(made_up_ids(theirs, annotated.hashes), None), annotated
    )
    answered = everything.take(matching.true_rows)
    # A true value is measured on the image that its own file describes.
    first, second = (
        (ours.sizes, answered.sizes) if ours.has("truth") else (answered.sizes, ours.sizes)
    )
    sizes = np.where(np.isnan(first), second, first)
    truth = task.read_truth(ours.rows, sizes) if ours.has("truth") else annotated
    if truth is not annotated:
        answered = replace(answered, truths=truth.values, truth_hashes=truth.hashes)
    if our_ids and not their_ids:
        answered = replace(answered, ids=our_ids.values, made_up_ids=False)
    our_tags = _tags(ours, our_ids if our_ids and our_ids.values == list(answered.ids) else None)
    our_names = set(map(plain_name, our_tags))
    answered = replace(
        answered,
        images=answered.images if theirs.has("image") else ours.images,
        sizes=sizes,
        queries=answered.queries if theirs.has("query") else ours.queries,
        predictions=ours.rows.roles["prediction"],
        tags={
            name: column
            for name, column in answered.tags.items()
            if plain_name(name) not in our_names
        }
        | our_tags,
        statuses=_statuses(ours.rows),
        locate=ours.rows.locate,
        header=ours.rows.header,
        prediction_column=ours.rows.paths.get("prediction", ""),
    )
    fields = _fields(ours, our_ids) | {
        f"truth.{role}": path for role, path in _fields(theirs, their_ids).items()
    }
    findings = [*ours.rows.findings, *theirs.rows.findings, *truth.findings, *matching.findings]
    if (differing := np.abs(first - second).max(axis=1) > 1).any():
        message = (
            f"The two files give different image sizes for {count(int(differing.sum()), 'row')}: "
            f"{answered.name_some(differing)}. Those beside the truth were used. Was the image resized for the model?"
        )
        findings.append(warning("sizes-differ", message))
    samples = _stacked([answered, *_unanswered(everything, ours, theirs, matching.true_rows)])
    return Joined(samples, {**truth.settings, "field": fields, "join": matching.method}, findings)


def _own_truth_hashes(task: Task, side: Side) -> Hashes | None:
    try:
        return task.read_truth(side.rows, side.sizes).hashes if side.has("truth") else None
    except RefevalError:
        # It may take the annotations' image sizes to read it. A real fault comes up again after the join.
        return None


def _samples(side: Side, ids: Ids, truth: Truth) -> Samples:
    return Samples(
        ids=ids.values,
        images=side.images,
        sizes=side.sizes,
        queries=side.queries,
        predictions=side.rows.roles.get("prediction", constant(ABSENT, side.size)),
        truths=truth.values,
        tags=_tags(side, ids),
        statuses=_statuses(side.rows),
        truth_hashes=truth.hashes,
        locate=side.rows.locate,
        header=side.rows.header,
        prediction_column=side.rows.paths.get("prediction", ""),
        made_up_ids=ids.column is None,
    )


def _tags(side: Side, ids: Ids | None) -> dict[str, Sequence[Any]]:
    taken = plain_name(ids.column) if ids and ids.column else None
    return {name: column for name, column in side.rows.tags.items() if plain_name(name) != taken}


def _fields(side: Side, ids: Ids | None) -> dict[str, str]:
    return ({"id": ids.column} if ids and ids.column else {}) | dict(side.rows.paths)


def _statuses(rows: Rows) -> Indices:
    """A row without the prediction's key is missing. One with an `error` and no reply has failed."""
    if (predictions := rows.roles.get("prediction")) is None:
        return np.full(rows.size, Status.missing, dtype=np.int8)
    statuses = np.array([value is ABSENT for value in predictions], dtype=np.int8) * np.int8(
        Status.missing
    )
    if (errors := rows.roles.get("error")) is not None:
        pairs = zip(predictions, errors, strict=True)
        statuses[[_has_failed(reply, error) for reply, error in pairs]] = Status.failed
    return statuses


def _has_failed(reply: Any, error: Any) -> bool:
    if is_nothing(error) or not error or str(error).lower() in ("false", "0"):
        return False
    return is_nothing(reply) or (
        isinstance(reply, str) and ("error" in reply[:12].lower() or reply == error)
    )


def _unanswered(everything: Samples, ours: Side, theirs: Side, true_rows: Indices) -> list[Samples]:
    """Each seed is a pass of its own over the truth."""
    expected = np.ones(len(everything), dtype=bool)
    if theirs.rows.header.get(
        "holds_all_splits"
    ):  # A data set's own file; a run is seldom over all of it.
        splits = Categories.of(theirs.names("split")).codes
        expected = np.isin(splits, splits[true_rows])
    parts = []
    for seed, rows in Categories.of(ours.passes).rows_by_name().items():
        left = np.flatnonzero(
            expected & (np.bincount(true_rows[rows], minlength=len(everything)) == 0)
        )
        if len(left):
            part = everything.take(left)
            parts.append(
                replace(part, tags={**part.tags, "seed": constant(seed, len(left))})
                if seed
                else part
            )
    return parts


def _stacked(parts: list[Samples]) -> Samples:
    if len(parts) == 1:
        return parts[0]
    locate = locate_across([(part.locate, len(part)) for part in parts])
    names = (
        "ids",
        "images",
        "sizes",
        "queries",
        "predictions",
        "truths",
        "statuses",
        "truth_hashes",
    )
    columns: dict[str, Any] = {
        name: concatenate([getattr(part, name) for part in parts]) for name in names
    }
    return replace(
        parts[0], **columns, tags=stack([(part.tags, len(part)) for part in parts]), locate=locate
    )
