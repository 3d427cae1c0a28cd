"""The shards that a run needs, and no more."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from refeval.core.errors import RefevalError
from refeval.core.phrases import size_in_bytes
from refeval.core.progress import announce
from refeval.datasets.catalogue import Catalogue, checked_splits
from refeval.datasets.fetching import fetch_shards
from refeval.datasets.hubs import HubCopy
from refeval.datasets.refcoco import find_shards, split_of_shard
from refeval.endpoint.refcoco.options import Choice
from refeval.formats.binary_tables import parquet_batches


class Part(NamedTuple):
    """The first objects of one shard."""

    dataset: str
    split: str
    file: Path
    objects: int
    expressions: int


def parts_of(choice: Choice, catalogue: Catalogue, limit: int | None) -> Iterator[Part]:
    """`limit` counts objects per split, as EvalScope's does."""
    for split, files in _files(choice, catalogue, limit).items():
        left = limit
        for file in files:
            sizes = [len(row["answer"] or ()) for batch in parquet_batches(file, ["answer"]) for row in batch][:left]
            yield Part(choice.dataset, split, file, len(sizes), sum(sizes))
            if left and not (left := left - len(sizes)):
                break


def _files(choice: Choice, catalogue: Catalogue, limit: int | None) -> dict[str, Iterator[Path]]:
    name = f"{choice.dataset}-hub"
    if choice.local_path:
        if not (shards := find_shards(choice.local_path) if choice.local_path.exists() else []):
            remedy = "Give the folder that holds data/val-00000-of-....parquet."
            raise RefevalError("it holds no copy of RefCOCO", where=choice.local_path, remedy=remedy)
        known = list(dict.fromkeys(map(split_of_shard, shards)))
        splits = checked_splits(choice.splits, known, str(choice.local_path)) or known
        return {split: iter([shard for shard in shards if split_of_shard(shard) == split]) for split in splits}
    usual = catalogue.entries[name].splits
    splits = checked_splits(choice.splits, usual, choice.dataset) or list(usual)
    if not limit:
        fetch_shards(catalogue, name, splits)
    copy = HubCopy(catalogue, name)
    return {split: _as_needed(copy, split) for split in splits}


def _as_needed(copy: HubCopy, split: str) -> Iterator[Path]:
    for shard in copy.shards(split):
        if not copy.local_file(shard):
            announce(f"Fetching {shard.path} of {copy.name}, {size_in_bytes(shard.bytes)}")
        yield copy.fetch(shard)
