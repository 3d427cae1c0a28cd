"""Make the questions of `refeval eval`: a prompt and a picture for each RefCOCO sample."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from PIL import Image, ImageDraw

from refeval.core.errors import RefevalError
from refeval.core.messages import size_in_bytes
from refeval.datasets.catalogue import Catalogue, checked_splits
from refeval.datasets.fetching import fetch_shards
from refeval.datasets.hubs import HubCopy
from refeval.datasets.refcoco import Row, find_shards, hub_objects, image_bytes, shards_by_split
from refeval.datasets.refcoco_rules import Mode, image_file
from refeval.endpoint.client import Content, NoReplyError
from refeval.endpoint.pictures import as_jpeg, can_be_sent, image_part, open_picture, text_part
from refeval.formats.binary_tables import parquet_batches
from refeval.formats.images import image_size
from refeval.runtime.progress import announce

# The benchmark's constants, from EvalScope 1.14.1 (Apache-2.0). Other words give other scores.
CAPTION_PROMPT = "{query}\nAnswer the question using a single word or phrase."
GROUNDING_PROMPT = (
    "\nBounding box coordinates are specified in the format "
    "(top-left x, top-left y, bottom-right x, bottom-right y).\n"
    "The values must be normalized according to the length and width of the image as required "
    "above. All values are floating point numbers bounded between 0 and 1. "
    "The content you return must only be in the format of [a, b, c, d], "
    "without any other content.\n"
    "This rule must be strictly followed. "
    "Please provide the bounding box coordinate of the region this sentence describes:\n"
    "{query}"
)
_OUTLINE_COLOUR = "red"
_OUTLINE_PIXELS = 3


class Choice(NamedTuple):
    """A data set to ask about: its splits, or none for all, and the user's own copy, if any."""

    dataset: str
    splits: tuple[str, ...]
    local_path: Path | None


class Part(NamedTuple):
    """The first `objects` of one shard, which have so many `expressions` between them."""

    dataset: str
    split: str
    file: Path
    objects: int
    expressions: int


@dataclass(frozen=True)
class Question:
    """One request to the model: a prompt, and an image with or without a marked region."""

    row: dict[str, Any]
    """Its row of predictions.jsonl, without the reply."""
    prompt: str
    image: bytes
    mode: Mode
    region: list[float] | None
    """The corners of the box or the polygon to outline."""

    @property
    def identity(self) -> Any:
        """Everything that the reply depends on, which the journal hashes into its key."""
        sample = [self.row["dataset"], self.row["split"], self.row["id"]]
        image_hash = hashlib.sha256(self.image).hexdigest()
        return [*sample, self.prompt, self.mode, self.region, image_hash]

    def content(self) -> Content:
        """Build the message to send: the prompt, and then the picture."""
        return [text_part(self.prompt), image_part(self.picture())]

    def picture(self) -> bytes:
        """Return the image file to send, with the region outlined unless a box is asked for."""
        has_region = self.mode != "bbox_rec"
        is_readable = bool(self.row["width"])
        if not has_region and is_readable and can_be_sent(self.image):
            return self.image
        picture = open_picture(self.image).convert("RGB")
        if has_region:
            self._outline_region(picture)
        return as_jpeg(picture)

    def _outline_region(self, picture: Image.Image) -> None:
        pen = ImageDraw.Draw(picture)
        corners = self.region or []
        try:
            if self.mode == "bbox":
                pen.rectangle(corners, outline=_OUTLINE_COLOUR, width=_OUTLINE_PIXELS)
            else:
                pen.polygon(corners, outline=_OUTLINE_COLOUR, width=_OUTLINE_PIXELS)
        except (TypeError, ValueError) as error:
            raise NoReplyError(f"its region cannot be drawn ({error})") from error


# Choosing the objects


def parts_of(choice: Choice, catalogue: Catalogue, limit: int | None) -> Iterator[Part]:
    """Yield the part of each shard to ask about, and fetch the shards that this takes.

    `limit` counts objects in each split, as EvalScope's does.
    """
    if choice.local_path:
        shards = _local_shards(choice.local_path, choice.splits)
    else:
        shards = _hub_shards(choice, catalogue, limit)

    for split, files in shards.items():
        objects_left = limit
        for file in files:
            expressions = _expressions_per_object(file)[:objects_left]
            yield Part(choice.dataset, split, file, len(expressions), sum(expressions))
            if objects_left is None:
                continue
            objects_left -= len(expressions)
            if not objects_left:
                break


def _local_shards(path: Path, asked: Sequence[str]) -> Mapping[str, Iterable[Path]]:
    """List the shards of each split in the user's own copy."""
    shards = {}
    if path.exists():
        shards = shards_by_split(find_shards(path))
    if not shards:
        remedy = "Give the folder that holds data/val-00000-of-....parquet."
        raise RefevalError("it holds no copy of RefCOCO", where=path, remedy=remedy)
    splits = checked_splits(asked, list(shards), str(path)) or list(shards)
    return {split: shards[split] for split in splits}


def _hub_shards(
    choice: Choice, catalogue: Catalogue, limit: int | None
) -> Mapping[str, Iterable[Path]]:
    """List the hub's shards of each split. With a limit, each is fetched when it is reached."""
    name = f"{choice.dataset}-hub"
    known = catalogue.entries[name].splits
    splits = checked_splits(choice.splits, known, choice.dataset) or list(known)
    if not limit:
        fetch_shards(catalogue, name, splits)
    copy = HubCopy(catalogue, name)
    return {split: _fetch_one_by_one(copy, split) for split in splits}


def _fetch_one_by_one(copy: HubCopy, split: str) -> Iterator[Path]:
    for shard in copy.shards(split):
        if not copy.local_file(shard):
            announce(f"Fetching {shard.path} of {copy.name}, {size_in_bytes(shard.bytes)}")
        yield copy.fetch(shard)


def _expressions_per_object(shard: Path) -> list[int]:
    counts = []
    for batch in parquet_batches(shard, ["answer"]):
        counts += [len(row["answer"] or ()) for row in batch]
    return counts


# Asking about them


def questions(parts: Sequence[Part], mode: Mode, prompt: str | None) -> Iterator[Question]:
    """Yield a question for each expression in mode `bbox_rec`, or else one for each object.

    `prompt` replaces the benchmark's. Shards are read lazily, so few images are in memory at once.
    """
    times_seen: Counter[tuple[str, str, str]] = Counter()
    for part in parts:
        for hub_object in islice(hub_objects(part.file), part.objects):
            # An id that comes again in its split gets a number: 7, 7.2, 7.3.
            object_id = str(hub_object["question_id"])
            key = (part.dataset, part.split, object_id)
            times_seen[key] += 1
            if times_seen[key] > 1:
                object_id += f".{times_seen[key]}"

            row = _object_row(object_id, part, hub_object)
            if mode == "bbox_rec":
                yield from _grounding_questions(row, hub_object, prompt or GROUNDING_PROMPT)
            else:
                yield _caption_question(row, hub_object, prompt or CAPTION_PROMPT, mode)


def usual_prompt(mode: Mode) -> str:
    """Give the benchmark's own prompt for a mode."""
    return GROUNDING_PROMPT if mode == "bbox_rec" else CAPTION_PROMPT


def _object_row(object_id: str, part: Part, hub_object: Row) -> Row:
    """Make the columns of predictions.jsonl that all questions about an object share."""
    width, height = image_size(image_bytes(hub_object)) or (None, None)
    return {
        "id": object_id,
        "dataset": part.dataset,
        "split": part.split,
        "image": image_file(hub_object["file_name"]),
        "ann_id": hub_object["question_id"],
        "width": width,
        "height": height,
    }


def _grounding_questions(row: Row, hub_object: Row, template: str) -> Iterator[Question]:
    """Ask for the object's box, once with each of its expressions."""
    image = image_bytes(hub_object)
    truth = _corners(hub_object["bbox"])
    for number, query in enumerate(hub_object["answer"]):
        expression_row = row | {"id": f"{row['id']}-{number}", "query": query, "truth": truth}
        prompt = template.replace("{query}", query)
        yield Question(expression_row, prompt, image, "bbox_rec", region=None)


def _caption_question(row: Row, hub_object: Row, template: str, mode: Mode) -> Question:
    """Ask what the object is, marked by its box or its polygon. Its expressions are the truth."""
    region = hub_object["segmentation"]
    if mode == "bbox":
        region = _corners(hub_object["bbox"])
    prompt = template.replace("{query}", hub_object["question"] or "")
    caption_row = row | {"references": hub_object["answer"]}
    return Question(caption_row, prompt, image_bytes(hub_object), mode, region)


def _corners(box: list[float]) -> list[float]:
    x, y, width, height = box
    return [x, y, x + width, y + height]
