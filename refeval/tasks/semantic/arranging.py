"""The rows that a list of ids leaves to score."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from refeval.core.errors import RefevalError
from refeval.core.finding import note
from refeval.core.phrases import count, first_few
from refeval.core.rows import Rows
from refeval.datasets import voc
from refeval.formats.id_lists import read_ids
from refeval.formats.labels.folders import label_id
from refeval.formats.table import find_column
from refeval.formats.values import as_names


def only_listed(predictions: Rows, annotations: Rows | None, id_list: Path | None) -> tuple[Rows, Rows | None]:
    """Without a list, a VOC root means its val list."""
    root = annotations.header.get("voc_root") if annotations else None
    if not (path := id_list or (voc.val_list(Path(root)) if root else None)):
        return predictions, annotations
    if not (listed := set(map(label_id, read_ids(path)))):
        raise RefevalError("it lists no ids", where=path, remedy="Give a file with one id a line with --list.")
    labelled = set(_ids(annotations or predictions))
    if lacking := listed - labelled:
        cause = f"{len(lacking):,} of its {count(len(listed), 'id')} have no label: {first_few(lacking)}"
        raise RefevalError(cause, where=path, remedy="Give the list that belongs to these labels with --list.")
    # A prediction that has no label at all stays, and is then reported as unknown.
    kept = np.flatnonzero([name in listed or name not in labelled for name in _ids(predictions)])
    if not len(kept):
        raise RefevalError("none of its ids has a prediction", where=path, remedy="Choose another with --list.")
    message = f"{path} does not list {count(predictions.size - len(kept), 'prediction')}, so they are not scored."
    notes = [note("not-listed", message)] if len(kept) < predictions.size else []
    predictions = replace(predictions.take(kept), findings=[*predictions.findings, *notes])
    if annotations:
        annotations = annotations.take(np.flatnonzero([name in listed for name in _ids(annotations)]))
        annotations = replace(annotations, header={**annotations.header, "list": str(path)})
    return predictions, annotations


def _ids(rows: Rows) -> list[str]:
    column = rows.roles.get("id") or find_column(rows.tags, "id") or rows.roles.get("image")
    if column is None:
        remedy = "Use --field id=COLUMN."
        raise RefevalError("a list needs ids, and its rows have none", where=rows.source, remedy=remedy)
    return [name or "" for name in as_names(column)]
