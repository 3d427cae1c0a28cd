"""What the model is asked about each object, and the picture that it is shown."""

import hashlib
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

from PIL import ImageDraw

from refeval.datasets.refcoco import hub_objects
from refeval.endpoint.client import Content, NoReplyError
from refeval.endpoint.pictures import as_jpeg, can_be_sent, image_part, open_picture, text_part
from refeval.endpoint.refcoco.options import Mode
from refeval.endpoint.refcoco.shards import Part
from refeval.formats.dialects import image_file
from refeval.formats.images import image_size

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
        return [*sample, self.prompt, self.mode, self.region, hashlib.sha256(self.image).hexdigest()]

    def picture(self) -> bytes:
        if self.mode == "bbox_rec" and can_be_sent(self.image) and self.row["width"]:
            return self.image
        picture = open_picture(self.image).convert("RGB")
        try:
            if self.mode != "bbox_rec":
                pen = ImageDraw.Draw(picture)
                (pen.rectangle if self.mode == "bbox" else pen.polygon)(self.region or [], **_OUTLINE)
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
