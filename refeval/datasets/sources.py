"""What a path holds: tables, label files, a harness's run, or a data set in its own layout."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from refeval.core.errors import RefevalError
from refeval.core.samples import Origin
from refeval.datasets import voc
from refeval.datasets.annotations import as_rows
from refeval.datasets.detectron2 import as_label_maps
from refeval.datasets.harnesses import harness_files
from refeval.formats.images import LABEL_SUFFIXES, LOSSY_SUFFIXES, is_label_path
from refeval.formats.layouts import descend
from refeval.formats.sources import Reader
from refeval.formats.table import Table


def read_predictions(path: Path, reader: Reader, rows_at: str | None = None) -> list[Table]:
    """Read a file or a folder of predictions. `rows_at` is where a document keeps its rows."""
    files = harness_files(path)
    if files:
        return Reader(reader.vocabulary, keeps_originals=reader.keeps_originals).read(files)
    if rows_at:
        reader = reader._replace(reshape=partial(descend, rows_at))
    return list(map(as_label_maps, _tables_or_labels(path, "prediction", reader)))


def read_annotations(path: Path, reader: Reader, splits: Sequence[str] = ()) -> list[Table]:
    """Read a file or a folder of annotations.

    `splits` spares reading the others, where the layout keeps them apart.
    """
    if path.is_dir() or path.suffix in (".p", ".parquet") or path.name.startswith("grefs("):
        from refeval.datasets import refcoco

        refs = refcoco.find_refs(path)
        if refs:
            return [refcoco.refs_table(refs, splits)]
        shards = refcoco.find_shards(path)
        if shards:
            return [refcoco.hub_table(shards, splits if path.is_dir() else ())]

    root = voc.find_voc_root(path) if path.is_dir() else None
    if root:
        table = _label_table(voc.label_folders(root, augmented=False)[0], "truth")
        if table.size:
            table.origin = table.origin._replace(voc_root=root)
            return [table]
    return _tables_or_labels(path, "truth", reader._replace(reshape=as_rows))


def _tables_or_labels(path: Path, role: str, reader: Reader) -> list[Table]:
    is_image = is_label_path(str(path)) or path.suffix.lower() in LOSSY_SUFFIXES
    if is_image and path.is_file():
        return [_label_table(path, role)]
    if not path.is_dir():
        return reader.read([path])

    from refeval.formats.labels.folders import label_id

    try:
        tables = reader.read([path])
    except RefevalError:
        # JPEGs are most often photos, so they are taken for masks only if there is nothing else.
        for suffixes in (LABEL_SUFFIXES, LOSSY_SUFFIXES):
            labels = _label_table(path, role, suffixes)
            if labels.size:
                return [labels]
        raise

    # Beside labels may lie a script's own scores, or the polygons that each label was drawn from.
    labels = _label_table(path, role)
    is_sidecar = label_id(Path(tables[0].source).stem) in labels.columns["id"]
    holds_this_side = reader.vocabulary.roles_among(tables[0].columns) & {role, "either"}
    if labels.size and (is_sidecar or not holds_this_side):
        return [labels]
    return tables


def _label_table(path: Path, role: str, suffixes: tuple[str, ...] = LABEL_SUFFIXES) -> Table:
    """Make a table with a row for each label file at this path."""
    from refeval.formats.labels.folders import labels_under

    labels = labels_under(path, suffixes, by_folder=True)
    ids = sorted(labels)
    files = [labels[name] for name in ids]
    columns = {"id": ids, role: files}
    if role == "truth":
        columns["image"] = ids
    origin = Origin(label_folder=str(path))
    return Table(str(path), size=len(ids), columns=columns, files=files, origin=origin)
