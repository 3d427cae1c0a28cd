"""Questions from Parquet shards in RefCOCO's layout: a row for each object, with its image."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from PIL import Image, ImageDraw

from refeval.core.messages import first_few, note
from refeval.datasets.definition import Mode
from refeval.datasets.images import InParquet
from refeval.datasets.refcoco import HUB_COLUMNS, Row
from refeval.datasets.refcoco_rules import image_file
from refeval.endpoint.chat import NoReplyError
from refeval.endpoint.pictures import as_jpeg, can_be_sent, open_picture
from refeval.endpoint.questions import SIDES, Prepared, Question, Sampling, Wording
from refeval.endpoint.templates import Template
from refeval.formats.arrow_tables import parquet_batches
from refeval.formats.images import image_size
from refeval.tasks.protocol import Task
from refeval.tasks.registry import entry

_OUTLINE_COLOUR = "red"
_OUTLINE_PIXELS = 3
# Any other braces in a prompt are text, as in `<box>{x1} {y1} {x2} {y2}</box>`.
_NAMES_IN_PROMPTS = ("query", "question", "question_id", "file_name", *SIDES)


@dataclass(frozen=True)
class ObjectQuestion(Question):
    """A question about one object, whose region may be outlined in the picture."""

    mode: str | None
    outline: str | None
    region: list[float] | None
    """The corners of the box or of the polygon to outline."""

    def size(self, image: bytes) -> tuple[int, int] | None:
        return image_size(image)

    def identity(self, prompt: str) -> list[Any]:
        sample = [self.row["dataset"], self.row["split"], self.row["id"]]
        return [*sample, prompt, self.mode, self.region]

    def picture(self, image: bytes) -> bytes:
        if not self.outline and can_be_sent(image) and image_size(image):
            return image
        picture = open_picture(image)
        if picture.mode != "RGB":
            picture = picture.convert("RGB")
        if self.outline:
            self._draw_outline(picture)
        return as_jpeg(picture)

    def _draw_outline(self, picture: Image.Image) -> None:
        pen = ImageDraw.Draw(picture)
        corners = self.region or []
        try:
            if self.outline == "box":
                pen.rectangle(corners, outline=_OUTLINE_COLOUR, width=_OUTLINE_PIXELS)
            else:
                pen.polygon(corners, outline=_OUTLINE_COLOUR, width=_OUTLINE_PIXELS)
        except (TypeError, ValueError) as error:
            raise NoReplyError(f"its region cannot be drawn ({error})") from error


def object_questions(
    dataset: str,
    shards: Mapping[str, Iterable[Path]],
    task: Task,
    mode_name: str | None,
    mode: Mode,
    sampling: Sampling,
) -> Prepared:
    """Make a question of each expression of each split's shards or, for captions, of each object.

    The limit counts objects, as EvalScope's does. Shards beyond it are not opened.
    """
    prompt = Template(mode.prompt or "", _NAMES_IN_PROMPTS)
    system = Template(mode.system_prompt, _NAMES_IN_PROMPTS) if mode.system_prompt else None
    wording = Wording(prompt, system)
    asks_for_captions = task.unit == "objects"
    needs_masks = entry(task.name).recognition.needs_masks
    outline = mode.outline or ("box" if asks_for_captions else None)

    questions = []
    for split, files in shards.items():
        objects = _objects_in(files, sampling.first, with_masks=needs_masks or outline == "polygon")
        for number in sampling.choose(len(objects)).tolist():
            each = objects[number]
            row = _object_row(dataset, split, each)
            region = None
            if outline:
                region = _corners(each["bbox"]) if outline == "box" else each["segmentation"]
            samples = [row | {"references": each["answer"]}]
            if not asks_for_captions:
                samples = list(_expression_rows(row, each, needs_masks=needs_masks))
            for sample in samples:
                values = {name: str(each[name] or "") for name in wording.names if name in each}
                values["query"] = sample.get("query", each["question"] or "")
                where = each["image"]
                questions.append(
                    ObjectQuestion(sample, wording, values, where, mode_name, outline, region)
                )

    findings = []
    if prompt.left_as_text:
        places = first_few(f"{{{name}}}" for name in prompt.left_as_text)
        message = f"The prompt's {places} is sent as it is: {dataset} has no such column."
        findings.append(note("prompt-braces", message))
    return Prepared(questions, wording, findings)


def _objects_in(files: Iterable[Path], first: int | None, *, with_masks: bool) -> list[Row]:
    """Read a split's objects without their images, until there are as many as `first`."""
    left_out = ["image"] if with_masks else ["image", "segmentation"]
    columns = [name for name in HUB_COLUMNS if name not in left_out]
    objects: list[Row] = []
    times_seen: Counter[str] = Counter()
    for file in files:
        rows = [row for batch in parquet_batches(file, columns) for row in batch]
        for number, row in enumerate(rows):
            # An id that comes again in its split gets a number: 7, 7.2, 7.3.
            object_id = str(row["question_id"])
            times_seen[object_id] += 1
            if times_seen[object_id] > 1:
                object_id += f".{times_seen[object_id]}"
            objects.append(row | {"id": object_id, "image": InParquet(file, "image", number)})
        if first and len(objects) >= first:
            break
    return objects


def _object_row(dataset: str, split: str, each: Row) -> Row:
    """Make the columns of predictions.jsonl that all questions about an object share."""
    return {
        "id": each["id"],
        "dataset": dataset,
        "split": split,
        "image": image_file(each["file_name"]),
        "ann_id": each["question_id"],
        "width": None,
        "height": None,
    }


def _expression_rows(row: Row, each: Row, *, needs_masks: bool) -> Iterator[Row]:
    truth = [each["segmentation"]] if needs_masks else _corners(each["bbox"])
    for number, query in enumerate(each["answer"] or ()):
        yield row | {"id": f"{row['id']}-{number}", "query": query, "truth": truth}


def _corners(box: list[float]) -> list[float]:
    x, y, width, height = box
    return [x, y, x + width, y + height]
