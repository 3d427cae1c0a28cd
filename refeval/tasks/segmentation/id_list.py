"""Narrow predictions and labels down to the ids of a list, such as VOC's `val.txt`."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from refeval.core.columns import Flags
from refeval.core.errors import RefevalError
from refeval.core.join import UNPAIRED, join
from refeval.core.messages import count, first_few, note
from refeval.core.samples import Rows
from refeval.datasets import voc
from refeval.formats.labels.folders import label_id, suffixes_that_pair
from refeval.formats.table import find_column
from refeval.formats.text import read_ids
from refeval.formats.values import as_names

_CHOOSE_THE_LIST = "Give the list that belongs to these labels with --list."


def only_listed(
    predictions: Rows, annotations: Rows | None, id_list: Path | None
) -> tuple[Rows, Rows | None]:
    """Keep the predictions and the annotations that a list names.

    Without a list, a VOC root means its val list, and anything else is kept whole.
    """
    if not id_list and annotations and annotations.origin.voc_root:
        id_list = voc.val_list(annotations.origin.voc_root)
    if not id_list:
        return predictions, annotations

    listed = _read_list(id_list)
    labelled = _ids(annotations or predictions)
    # The list may name the images or the labels, each with the ending of its files.
    suffixes = suffixes_that_pair(listed, labelled)
    if suffixes and not suffixes[1]:
        listed = [name.removesuffix(suffixes[0]) for name in listed]
    unlabelled = [listed[row] for row in join(listed, labelled).unpaired]
    if unlabelled:
        share = f"{len(unlabelled):,} of its {count(len(listed), 'id')}"
        cause = f"{share} have no label: {first_few(unlabelled)}"
        raise RefevalError(cause, where=id_list, remedy=_CHOOSE_THE_LIST)

    predictions = _listed_predictions(predictions, listed, labelled, id_list)
    if annotations:
        annotations = annotations.take(np.flatnonzero(_are_among(labelled, listed)))
        annotations = replace(annotations, origin=annotations.origin._replace(id_list=id_list))
    return predictions, annotations


def _read_list(path: Path) -> list[str]:
    """Read the ids of a list, each once."""
    ids = list(dict.fromkeys(map(label_id, read_ids(path))))
    if not ids:
        remedy = "Give a file with one id a line with --list."
        raise RefevalError("it lists no ids", where=path, remedy=remedy)
    return ids


def _listed_predictions(
    predictions: Rows, listed: list[str], labelled: list[str], path: Path
) -> Rows:
    ids = _ids(predictions)
    # A prediction that has no label at all stays, and is then reported as unknown.
    kept = np.flatnonzero(_are_among(ids, listed) | ~_are_among(ids, labelled))
    if not len(kept):
        remedy = "Choose another with --list."
        raise RefevalError("none of its ids has a prediction", where=path, remedy=remedy)

    findings = list(predictions.findings)
    dropped = predictions.size - len(kept)
    if dropped:
        message = f"{path} does not list {count(dropped, 'prediction')}, so they are not scored."
        findings.append(note("not-listed", message))
    return replace(predictions.take(kept), findings=findings)


def _are_among(ids: Sequence[str], other_ids: Sequence[str]) -> Flags:
    has_partner: Flags = join(ids, other_ids, reuse=True).partners != UNPAIRED
    return has_partner


def _ids(rows: Rows) -> list[str]:
    column = rows.roles.get("id") or find_column(rows.tags, "id") or rows.roles.get("image")
    if column is None:
        cause = "a list needs ids, and its rows have none"
        raise RefevalError(cause, where=rows.source, remedy="Use --field id=COLUMN.")
    return [name or "" for name in as_names(column)]
