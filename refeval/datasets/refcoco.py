"""RefCOCO's two bulky layouts, the original pickles and the hub's Parquet, as a row for each expression."""

import hashlib
import io
import pickle
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NoReturn

import msgspec

from refeval.core.errors import RefevalError, explaining_os_errors
from refeval.core.samples import Origin
from refeval.datasets.catalogue import checked_splits
from refeval.datasets.refcoco_rules import image_file
from refeval.formats.binary_tables import parquet_batches, parquet_columns
from refeval.formats.images import image_size
from refeval.formats.table import Table
from refeval.runtime.files import cache_folder, replacing

_FORMAT = 1
_CHECKSUM_SIZE = 20


def remembered(files: Sequence[Path], read: Callable[[], dict[str, bytes]]) -> dict[str, bytes]:
    path = cache_folder() / "annotations" / f"{_stamp(files)}-{_FORMAT}"
    with suppress(OSError, msgspec.DecodeError):
        content = memoryview(path.read_bytes())
        if _checksum(content[_CHECKSUM_SIZE:]) == content[:_CHECKSUM_SIZE]:
            return msgspec.msgpack.decode(content[_CHECKSUM_SIZE:], type=dict[str, bytes])
    parts = read()
    with suppress(RefevalError), replacing(path, durable=False) as stream:
        body = msgspec.msgpack.encode(parts)
        stream.write(_checksum(body) + body)
    return parts


def _stamp(files: Sequence[Path]) -> str:
    stamps = []
    for file in files:
        with explaining_os_errors("read", file):
            stamps.append(
                (str(file.resolve()), file.name, file.stat().st_size, file.stat().st_mtime_ns)
            )
    return hashlib.sha256(ascii(stamps).encode()).hexdigest()[:24]


def _checksum(content: bytes | memoryview) -> bytes:
    return hashlib.sha1(content, usedforsecurity=False).digest()


Row = dict[str, Any]

HUB_COLUMNS = ["question_id", "image", "question", "answer", "segmentation", "bbox", "file_name"]
# Papers use unc's splits of RefCOCO and RefCOCO+, and umd's of RefCOCOg.
_REFS_FILES = ("refs(unc).p", "refs(umd).p", "refs(google).p")


def find_refs(path: Path) -> Path | None:
    if not path.is_dir():
        return path if path.name.startswith("refs(") else None
    places = [path, *sorted(each for each in path.glob("refcoco*") if each.is_dir())]
    found = [
        file
        for place in places
        if (file := next(filter(Path.is_file, (place / n for n in _REFS_FILES)), None))
    ]
    if len(found) > 1:
        raise RefevalError(
            "it holds several data sets", where=path, remedy=f"Name one, such as {found[0].parent}."
        )
    return found[0] if found else None


def find_shards(path: Path) -> list[Path]:
    files = (
        sorted([*path.glob("*.parquet"), *path.glob("data/*.parquet")]) if path.is_dir() else [path]
    )
    is_hub_copy = (
        files
        and files[0].suffix == ".parquet"
        and set(HUB_COLUMNS) <= set(parquet_columns(files[0]))
    )
    return files if is_hub_copy else []


def split_of_shard(path: Path) -> str:
    return path.stem.partition("-")[0]


def refs_table(refs: Path, splits: Sequence[str]) -> Table:
    by_split = _by_split(_read_refs, refs, refs.with_name("instances.json"))
    # The training split is nine tenths of the file, and is seldom what a prediction file is about.
    usual = [split for split in by_split if split != "train"] or list(by_split)
    wanted = checked_splits(splits, list(by_split), str(refs)) or usual
    table = _table(refs, (by_split[split] for split in wanted))
    table.origin = Origin(holds_all_splits=not splits)
    return table


def hub_table(shards: Sequence[Path], splits: Sequence[str]) -> Table:
    known = list(dict.fromkeys(map(split_of_shard, shards)))
    wanted = checked_splits(splits, known, str(shards[0].parent)) or known
    chosen = [shard for shard in shards if split_of_shard(shard) in wanted]
    table = _table(
        chosen[0].parent,
        (part for shard in chosen for part in _by_split(_read_shard, shard).values()),
    )
    table.origin = Origin(holds_all_splits=not splits)
    return table


def _table(source: Path, parts: Iterator[bytes]) -> Table:
    table = Table(str(source))
    for part in parts:
        table.add_rows(msgspec.msgpack.decode(part))
    return table


def _by_split(read: Callable[..., Iterator[Row]], *files: Path) -> dict[str, bytes]:
    """The rows that `read` finds in the files, packed for each split."""

    def parse() -> dict[str, bytes]:
        by_split: dict[str, list[Row]] = {}
        try:
            for row in read(*files):
                by_split.setdefault(row["split"], []).append(row)
            return {split: msgspec.msgpack.encode(rows) for split, rows in by_split.items()}
        except (KeyError, TypeError, ValueError, msgspec.DecodeError) as error:
            cause = f"these are not whole RefCOCO annotations ({error!r})"
            raise RefevalError(
                cause, where=" and ".join(map(str, files)), remedy="Fetch them again."
            ) from error

    return remembered(files, parse)


class _DataOnly(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> NoReturn:
        raise pickle.UnpicklingError(f"it would run {module}.{name}, and only plain data is loaded")


def _read_refs(refs: Path, instances: Path) -> Iterator[Row]:
    with explaining_os_errors("read", refs):
        content = refs.read_bytes()
    try:
        entries = _DataOnly(io.BytesIO(content), encoding="utf-8", errors="replace").load()
    except Exception as error:  # A damaged pickle raises nearly anything.
        raise RefevalError(
            f"it is refused: {error}", where=refs, remedy="Fetch the annotations again."
        ) from error
    with explaining_os_errors("read", instances):
        coco = msgspec.json.decode(instances.read_bytes(), type=_Instances)
    images, objects = (
        {image["id"]: image for image in coco.images},
        {each.id: each for each in coco.annotations},
    )
    for ref in entries:
        image, annotation = images[ref["image_id"]], objects[ref["ann_id"]]
        row = {key: ref[key] for key in ("ref_id", "ann_id", "category_id", "split") if key in ref}
        row |= {"image": image["file_name"], "width": image["width"], "height": image["height"]}
        row |= {
            "bbox_xywh": annotation.bbox,
            "segmentation": msgspec.json.decode(annotation.segmentation),
        }
        yield from (
            {"sent_id": each["sent_id"], "sent": each["sent"]} | row for each in ref["sentences"]
        )


class _Annotation(msgspec.Struct):
    id: int
    bbox: list[float]
    segmentation: msgspec.Raw = msgspec.Raw(b"null")
    """Left unparsed: no expression refers to three in four of them."""


class _Instances(msgspec.Struct):
    images: list[dict[str, Any]]
    annotations: list[_Annotation]


def hub_objects(shard: Path) -> Iterator[Row]:
    """The shard's own rows, one for each object, with the image's bytes."""
    return (row for batch in parquet_batches(shard, HUB_COLUMNS, size=16) for row in batch)


def _read_shard(shard: Path) -> Iterator[Row]:
    for each in hub_objects(shard):
        # The size is in no column. It is read from the image's header; the pixels are not decoded.
        width, height = image_size((each["image"] or {}).get("bytes") or b"") or (None, None)
        row = {
            "question_id": each["question_id"],
            "ann_id": each["question_id"],
            "split": split_of_shard(shard),
        }
        row |= {"image": image_file(each["file_name"]), "width": width, "height": height}
        row |= {"bbox_xywh": each["bbox"], "segmentation": [each["segmentation"]]}
        yield from ({"sent": text} | row for text in each["answer"])
