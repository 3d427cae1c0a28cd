"""Read RefCOCO's and gRefCOCO's own files, or the hub's shards, as a row for each expression."""

import io
import pickle
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NoReturn

import msgspec

from refeval.core.errors import RefevalError, explaining_os_errors
from refeval.core.samples import Origin
from refeval.datasets.annotation_cache import PackedSplits, parse_once
from refeval.datasets.catalogue import checked_splits
from refeval.datasets.refcoco_rules import image_file
from refeval.formats.arrow_tables import parquet_batches, parquet_columns
from refeval.formats.images import image_size
from refeval.formats.table import Table
from refeval.runtime import limits

Row = dict[str, Any]

HUB_COLUMNS = ["question_id", "image", "question", "answer", "segmentation", "bbox", "file_name"]
# Few, since each holds its image.
_OBJECTS_AT_A_TIME = 16
# In order of preference: papers use unc's splits of RefCOCO and RefCOCO+, and umd's of RefCOCOg.
_REFS_FILES = ("refs(unc).p", "refs(umd).p", "refs(google).p", "grefs(unc).json", "grefs(unc).p")
_KEYS_OF_A_REF = ("ref_id", "ann_id", "category_id", "split")


# The originals: a pickle of expressions ("refs"), beside COCO's instances.json


def find_refs(path: Path) -> Path | None:
    """Find the refs file at a path: the file itself, in the folder, or in a `refcoco*` below it."""
    if not path.is_dir():
        return path if path.name.startswith(("refs(", "grefs(")) else None

    subfolders = sorted(folder for folder in path.glob("refcoco*") if folder.is_dir())
    refs_files = []
    for folder in [path, *subfolders]:
        for name in _REFS_FILES:
            if (folder / name).is_file():
                refs_files.append(folder / name)
                break
    if not refs_files:
        return None
    if len(refs_files) > 1:
        remedy = f"Name one, such as {refs_files[0].parent}."
        raise RefevalError("it holds several data sets", where=path, remedy=remedy)
    return refs_files[0]


def refs_table(refs: Path, splits: Sequence[str]) -> Table:
    """Read these splits of a refs file into a table. No splits means all but `train`."""
    packed = _read_splits(_read_refs, refs, refs.with_name("instances.json"))
    wanted = checked_splits(splits, list(packed), str(refs))
    if not wanted:
        # The training split is most of the file, and is seldom what predictions are about.
        wanted = [split for split in packed if split != "train"] or list(packed)

    table = Table(str(refs), origin=Origin(holds_all_splits=not splits))
    _add_packed_rows(table, [packed[split] for split in wanted])
    return table


class _DataOnlyUnpickler(pickle.Unpickler):
    """Loads lists, dicts, numbers and text, and refuses whatever would run code."""

    def find_class(self, module: str, name: str) -> NoReturn:
        """Refuse the class or the function that the pickle names."""
        raise pickle.UnpicklingError(f"it would run {module}.{name}, and only plain data is loaded")


class _Annotation(msgspec.Struct):
    """One object of instances.json."""

    id: int
    bbox: list[float]
    segmentation: msgspec.Raw = msgspec.Raw(b"null")
    """Left unparsed, since most objects have no expression."""
    iscrowd: Any = 0


class _Instances(msgspec.Struct):
    """The parts of instances.json that are used."""

    images: list[dict[str, Any]]
    annotations: list[_Annotation]


def _read_refs(refs_file: Path, instances_file: Path) -> Iterator[Row]:
    refs = _load_refs(refs_file)
    instances = msgspec.json.decode(_read_whole(instances_file), type=_Instances)
    images = {image["id"]: image for image in instances.images}
    annotations = {annotation.id: annotation for annotation in instances.annotations}

    packed_size = refs_file.stat().st_size + instances_file.stat().st_size
    size = 0
    for ref in refs:
        image = images[ref["image_id"]]
        row = {key: ref[key] for key in _KEYS_OF_A_REF if key in ref}
        row |= {"image": image["file_name"], "width": image["width"], "height": image["height"]}
        if refs_file.name.startswith("grefs("):
            row |= _targets(ref, annotations)
        else:
            annotation = annotations[ref["ann_id"]]
            row["bbox_xywh"] = annotation.bbox
            row["segmentation"] = msgspec.json.decode(annotation.segmentation)
        # A pickle may name one object any number of times, and each sentence gets a copy of it.
        row_size = len(msgspec.json.encode(row))
        for sentence in ref["sentences"]:
            size += row_size + len(sentence["sent"])
            limits.check_unpacked(size, packed_size, refs_file)
            yield {"sent_id": sentence["sent_id"], "sent": sentence["sent"]} | row


def _targets(ref: Row, annotations: dict[int, _Annotation]) -> Row:
    """Give the boxes of a gRefCOCO expression's objects, and the parts of their one mask."""
    ids = ref["ann_id"] if isinstance(ref["ann_id"], list) else [ref["ann_id"]]
    if ref.get("no_target"):
        ids = []
    objects = [annotations[number] for number in ids if number != -1]
    parts = []
    for annotation in objects:
        if not annotation.iscrowd:  # gRefCOCO's own loader leaves crowds out of its masks.
            segmentation = msgspec.json.decode(annotation.segmentation) or []
            parts += segmentation if isinstance(segmentation, list) else [segmentation]
    boxes = [annotation.bbox for annotation in objects]
    return {"bbox_xywh": boxes, "segmentation": parts, "no_target": not objects}


def _read_whole(path: Path) -> bytes:
    with explaining_os_errors("read", path):
        if path.stat().st_size > limits.current().max_document_bytes:
            raise limits.exceeded("max_document_bytes", "it has more than {} bytes", path)
        return path.read_bytes()


def _load_refs(path: Path) -> Any:
    content = _read_whole(path)
    if path.suffix == ".json":
        return msgspec.json.decode(content)
    try:
        return _DataOnlyUnpickler(io.BytesIO(content), encoding="utf-8", errors="replace").load()
    except Exception as error:  # A damaged pickle raises nearly anything.
        remedy = "Fetch the annotations again."
        raise RefevalError(f"it is refused: {error}", where=path, remedy=remedy) from error


# The hub's copy: Parquet shards with a row for each object


def find_shards(path: Path) -> list[Path]:
    """List the hub's shards at a path, which is a shard or a folder. Empty if it holds none."""
    files = [path]
    if path.is_dir():
        files = sorted([*path.glob("*.parquet"), *path.glob("data/*.parquet")])
    if not files or files[0].suffix != ".parquet":
        return []
    if not set(HUB_COLUMNS).issubset(parquet_columns(files[0])):
        return []
    return files


def split_of_shard(path: Path) -> str:
    """Read the split in a shard's name: `val` in `val-00000-of-00004.parquet`."""
    return path.stem.partition("-")[0]


def shards_by_split(shards: Sequence[Path]) -> dict[str, list[Path]]:
    """Group shards by their split, keeping their order."""
    by_split: dict[str, list[Path]] = {}
    for shard in shards:
        by_split.setdefault(split_of_shard(shard), []).append(shard)
    return by_split


def hub_table(shards: Sequence[Path], splits: Sequence[str]) -> Table:
    """Read the shards of these splits into a table. No splits means all of them."""
    known = list(shards_by_split(shards))
    wanted = checked_splits(splits, known, str(shards[0].parent)) or known
    chosen = [shard for shard in shards if split_of_shard(shard) in wanted]

    table = Table(str(chosen[0].parent), origin=Origin(holds_all_splits=not splits))
    for shard in chosen:
        _add_packed_rows(table, _read_splits(_read_shard, shard).values())
    return table


def _hub_objects(shard: Path) -> Iterator[Row]:
    """Yield a shard's own rows, one for each object, with its image."""
    for batch in parquet_batches(shard, HUB_COLUMNS, size=_OBJECTS_AT_A_TIME):
        yield from batch


def _read_shard(shard: Path) -> Iterator[Row]:
    for hub_object in _hub_objects(shard):
        # No column has the size. It is read from the image's header, without decoding the pixels.
        image = hub_object["image"] or {}
        width, height = image_size(image.get("bytes") or b"") or (None, None)
        row = {
            "question_id": hub_object["question_id"],
            "ann_id": hub_object["question_id"],
            "split": split_of_shard(shard),
            "image": image_file(hub_object["file_name"]),
            "width": width,
            "height": height,
            "bbox_xywh": hub_object["bbox"],
            "segmentation": [hub_object["segmentation"]],
        }
        for sentence in hub_object["answer"]:
            yield {"sent": sentence} | row


# Both layouts


def _read_splits(read_rows: Callable[..., Iterator[Row]], *files: Path) -> PackedSplits:
    """Pack the rows of `read_rows(*files)` by split, or take them from the cache."""

    def parse() -> PackedSplits:
        by_split: dict[str, list[Row]] = {}
        try:
            for row in read_rows(*files):
                by_split.setdefault(row["split"], []).append(row)
            return {split: msgspec.msgpack.encode(rows) for split, rows in by_split.items()}
        except (KeyError, TypeError, ValueError, msgspec.DecodeError) as error:
            cause = f"these are not whole RefCOCO annotations ({error!r})"
            where = " and ".join(map(str, files))
            raise RefevalError(cause, where=where, remedy="Fetch them again.") from error

    return parse_once(files, parse)


def _add_packed_rows(table: Table, packed_splits: Iterable[bytes]) -> None:
    for packed_rows in packed_splits:
        table.add_rows(msgspec.msgpack.decode(packed_rows))
