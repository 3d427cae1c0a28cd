"""Give the files of predictions and of labels the same ids, where their names differ by a rule."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from refeval.core.errors import RefevalError
from refeval.core.messages import note, quote
from refeval.datasets import detectron2
from refeval.formats.table import Table


def pair_file_names(
    predictions: Sequence[Table], annotations: Sequence[Table], paths: Sequence[Path]
) -> None:
    """Change the ids of one table of predictions and one of labels. `paths` are those given."""
    if len(predictions) != 1 or len(annotations) != 1 or not annotations[0].files:
        return
    predicted = predictions[0]
    labels = annotations[0]
    if predicted.files and len(paths) == 2 and all(map(Path.is_file, paths)):
        predicted.columns["id"] = labels.columns["id"]  # Whatever the two are called.
        return

    if predicted.files:
        _pair_by_folders(predicted, labels)
    if predicted.files or predicted.origin.tool == detectron2.TOOL:
        _pair_by_suffixes(predicted, labels)
    labels.columns["image"] = labels.columns["id"]


def _pair_by_folders(predicted: Table, labels: Table) -> None:
    """Put the folder into one side's ids too, if names repeat in the other side's folders."""
    from refeval.formats.labels.folders import id_in_folder

    plain, nested = sorted((predicted, labels), key=_has_folders)
    if _has_folders(plain) or not _has_folders(nested):
        return
    folders = {Path(file).parent.name for file in nested.files}
    if Path(plain.files[0]).parent.name in folders:
        plain.columns["id"] = list(map(id_in_folder, plain.columns["id"], plain.files))
        return

    names = [name.rpartition("/")[2] for name in nested.columns["id"]]
    ((name, _),) = Counter(names).most_common(1)
    files = [file for each, file in zip(names, nested.files, strict=True) if each == name]
    cause = f"two labels are called {name}: {files[0]} and {files[1]}"
    remedy = "Name one of the folders inside it, or give both sides the same folders."
    raise RefevalError(cause, where=nested.source, remedy=remedy)


def _has_folders(table: Table) -> bool:
    return "/" in table.columns["id"][0]


def _pair_by_suffixes(predicted: Table, labels: Table) -> None:
    """Take off the endings by which all the predictions' names differ from all the labels'."""
    from refeval.formats.labels.folders import suffixes_that_pair

    suffixes = suffixes_that_pair(predicted.columns["id"], labels.columns["id"])
    if not suffixes:
        return
    for table, suffix in zip((predicted, labels), suffixes, strict=True):
        table.columns["id"] = [name.removesuffix(suffix) for name in table.columns["id"]]
    own, true = (quote(f"NAME{suffix}") for suffix in suffixes)
    message = f"Each prediction {own} was paired with the label {true}."
    predicted.findings.append(note("names-paired", message))
