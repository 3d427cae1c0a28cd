"""What the model is asked about each object, and the picture that it is shown."""

import hashlib
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from PIL import ImageDraw

from refeval.core.errors import RefevalError
from refeval.core.messages import size_in_bytes
from refeval.datasets.catalogue import Catalogue, checked_splits
from refeval.datasets.fetching import fetch_shards
from refeval.datasets.hubs import HubCopy
from refeval.datasets.refcoco import find_shards, hub_objects, split_of_shard
from refeval.datasets.refcoco_rules import Mode, image_file
from refeval.endpoint.client import Content, NoReplyError
from refeval.endpoint.pictures import as_jpeg, can_be_sent, image_part, open_picture, text_part
from refeval.formats.binary_tables import parquet_batches
from refeval.formats.images import image_size
from refeval.runtime.progress import announce


class Choice(NamedTuple):
    """A data set to ask about: its splits, or none for all, and the user's own copy, if any."""

    dataset: str
    splits: tuple[str, ...]
    local_path: Path | None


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
            sizes = [
                len(row["answer"] or ())
                for batch in parquet_batches(file, ["answer"])
                for row in batch
            ][:left]
            yield Part(choice.dataset, split, file, len(sizes), sum(sizes))
            if left and not (left := left - len(sizes)):
                break


def _files(choice: Choice, catalogue: Catalogue, limit: int | None) -> dict[str, Iterator[Path]]:
    name = f"{choice.dataset}-hub"
    if choice.local_path:
        if not (shards := find_shards(choice.local_path) if choice.local_path.exists() else []):
            remedy = "Give the folder that holds data/val-00000-of-....parquet."
            raise RefevalError(
                "it holds no copy of RefCOCO", where=choice.local_path, remedy=remedy
            )
        known = list(dict.fromkeys(map(split_of_shard, shards)))
        splits = checked_splits(choice.splits, known, str(choice.local_path)) or known
        return {
            split: iter([shard for shard in shards if split_of_shard(shard) == split])
            for split in splits
        }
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


# The benchmark's constants, from EvalScope 1.14.1 (Apache-2.0). Other words give other scores.
CAPTION_PROMPT = "{query}\nAnswer the question using a single word or phrase."
GROUNDING_PROMPT = (
    "\nBounding box coordinates are specified in the format (top-left x, top-left y, bottom-right x, bottom-right y).\n"
    "The values must be normalized according to the length and width of the image as required above. All values are "
    "floating point numbers bounded between 0 and 1. The content you return must only be in the format of "
    "[a, b, c, d], without any other content.\nThis rule must be strictly followed. Please provide the bounding box "
    "coordinate of the region this sentence describes:\n{query}"
)
_OUTLINE: dict[str, Any] = {"outline": "red", "width": 3}


@dataclass(frozen=True)
class Question:
    row: dict[str, Any]
    """Its row of predictions.jsonl, less the reply."""
    prompt: str
    image: bytes
    mode: Mode
    region: list[float] | None

    @property
    def identity(self) -> Any:
        sample = [self.row[key] for key in ("dataset", "split", "id")]
        return [
            *sample,
            self.prompt,
            self.mode,
            self.region,
            hashlib.sha256(self.image).hexdigest(),
        ]

    def picture(self) -> bytes:
        if self.mode == "bbox_rec" and can_be_sent(self.image) and self.row["width"]:
            return self.image
        picture = open_picture(self.image).convert("RGB")
        try:
            if self.mode != "bbox_rec":
                pen = ImageDraw.Draw(picture)
                (pen.rectangle if self.mode == "bbox" else pen.polygon)(
                    self.region or [], **_OUTLINE
                )
        except (TypeError, ValueError) as error:
            raise NoReplyError(f"its region cannot be drawn ({error})") from error
        return as_jpeg(picture)

    def content(self) -> Content:
        return [text_part(self.prompt), image_part(self.picture())]


def questions(parts: Sequence[Part], mode: Mode, prompt: str | None) -> Iterator[Question]:
    """Read as they are drawn, so that only a few images are in memory."""
    template = prompt or (GROUNDING_PROMPT if mode == "bbox_rec" else CAPTION_PROMPT)
    seen: Counter[tuple[str, str, str]] = Counter()
    for part in parts:
        for each in islice(hub_objects(part.file), part.objects):
            name, image = str(each["question_id"]), (each["image"] or {}).get("bytes") or b""
            seen[key := (part.dataset, part.split, name)] += 1
            name += f".{seen[key]}" if seen[key] > 1 else ""
            width, height = image_size(image) or (None, None)
            x, y, w, h = each["bbox"]
            corners = [x, y, x + w, y + h]
            row: dict[str, Any] = {"id": name, "dataset": part.dataset, "split": part.split}
            row |= {"image": image_file(each["file_name"]), "ann_id": each["question_id"]}
            row |= {"width": width, "height": height}
            if mode != "bbox_rec":
                text = template.replace("{query}", each["question"] or "")
                region = corners if mode == "bbox" else each["segmentation"]
                yield Question(row | {"references": each["answer"]}, text, image, mode, region)
                continue
            for number, query in enumerate(each["answer"]):
                own = {"id": f"{name}-{number}", "query": query, "truth": corners}
                yield Question(row | own, template.replace("{query}", query), image, mode, None)
