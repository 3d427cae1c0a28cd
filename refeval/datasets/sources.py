"""What a path holds: tables, label files, or a data set in its own layout."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from refeval.core.errors import RefevalError
from refeval.datasets import voc
from refeval.datasets.annotations import as_rows
from refeval.datasets.harnesses import harness_files
from refeval.formats.images import is_label_path
from refeval.formats.layouts import descend, unchanged
from refeval.formats.sources import read_tables
from refeval.formats.table import Table
from refeval.formats.vocabulary import roles_among


def read_source(
    path: Path,
    role: str,
    *,
    encoding: str | None = None,
    rows_at: str | None = None,
    skip: Sequence[Path] = (),
    splits: Sequence[str] = (),
) -> list[Table]:
    """`role` is `prediction` or `truth`. `splits` spares reading the others, where the layout keeps them apart."""
    is_folder = path.is_dir()
    if role == "truth" and (is_folder or path.suffix in (".p", ".parquet")):
        from refeval.datasets import refcoco

        if refs := refcoco.find_refs(path):
            return [refcoco.refs_table(refs, splits)]
        if shards := refcoco.find_shards(path):
            return [refcoco.hub_table(shards, splits if is_folder else ())]
    if role == "prediction" and (files := harness_files(path)):
        return read_tables(files)
    if is_folder and role == "truth" and (root := voc.find_voc_root(path)):
        table = _label_table(voc.label_folders(root, augmented=False)[0], role)
        if table:
            table.header["voc_root"] = str(root)
            return [table]
    if not is_folder and is_label_path(str(path)) and path.is_file():
        return [table] if (table := _label_table(path, role)) else []
    reshape = partial(descend, rows_at) if rows_at else as_rows if role == "truth" else unchanged
    try:
        tables = read_tables([path], encoding=encoding, reshape=reshape, skip=skip)
    except RefevalError:
        if is_folder and (table := _label_table(path, role)):
            return [table]
        raise
    if is_folder and (table := _label_table(path, role)):
        from refeval.formats.labels.folders import label_id

        # Beside labels may lie a script's own scores, or the polygons that each label was drawn from.
        is_sidecar = label_id(Path(tables[0].source).stem) in table.columns["id"]
        if is_sidecar or not roles_among(tables[0].columns) & {role, "either"}:
            return [table]
    return tables


def _label_table(path: Path, role: str) -> Table | None:
    from refeval.formats.labels.folders import labels_under

    return label_table(path, labels, role) if (labels := labels_under(path)) else None


def label_table(source: Path, labels: dict[str, str], role: str) -> Table:
    ids = sorted(labels)
    columns = {"id": ids, role: [labels[name] for name in ids]} | (
        {"image": ids} if role == "truth" else {}
    )
    return Table(
        str(source),
        size=len(ids),
        columns=columns,
        header={"labels": str(source)},
        files=columns[role],
    )
