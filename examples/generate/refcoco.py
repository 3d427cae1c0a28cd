"""A made-up data set of coloured blocks, in RefCOCO's shape."""

import io
import random
from pathlib import Path
from typing import Any

import pyarrow as pa
from PIL import Image, ImageDraw
from pyarrow import parquet

from examples.generate.boxes import COLOURS

QUESTION = "Describe the marked area."


def objects(count: int, size: tuple[int, int] = (96, 64), first: int = 0) -> list[dict[str, Any]]:
    """Two to an image, each with two expressions."""
    found = []
    for number in range(first, first + count):
        chance, side = random.Random(number), ("left", "right")[number % 2]
        x, y = (number % 2 / 2 + chance.uniform(0, 0.2)) * size[0], chance.uniform(0, 0.5) * size[1]
        box = [
            float(round(value))
            for value in (
                x,
                y,
                chance.uniform(0.15, 0.3) * size[0],
                chance.uniform(0.2, 0.5) * size[1],
            )
        ]
        colour = COLOURS[number % len(COLOURS)]
        found.append(
            {
                "ann_id": 1000 + number,
                "image_id": number // 2,
                "file_name": f"COCO_train2014_{number // 2:012}.jpg",
            }
            | {
                "size": size,
                "bbox": box,
                "colour": colour,
                "sentences": [f"{colour} block", f"the one on the {side}"],
            }
        )
    return found


def polygon(box: list[float]) -> list[float]:
    x, y, width, height = box
    return [x, y, x + width, y, x + width, y + height, x, y + height]


def picture(shown: list[dict[str, Any]]) -> bytes:
    image, file = Image.new("RGB", shown[0]["size"], "silver"), io.BytesIO()
    for each in shown:
        ImageDraw.Draw(image).polygon(polygon(each["bbox"]), fill=each["colour"])
    image.save(file, "JPEG", quality=90)
    return file.getvalue()


def write_shard(path: Path, found: list[dict[str, Any]], image: bytes | None = None) -> Path:
    rows = [
        {
            "question_id": str(each["ann_id"]),
            "image": {
                "bytes": image or picture([o for o in found if o["image_id"] == each["image_id"]]),
                "path": None,
            },
            "question": QUESTION,
            "answer": each["sentences"],
            "segmentation": polygon(each["bbox"]),
            "bbox": each["bbox"],
            "iscrowd": 0,
            "file_name": each["file_name"].replace(".jpg", f"_{each['ann_id'] % 2}.jpg"),
        }
        for each in found
    ]
    path.parent.mkdir(parents=True, exist_ok=True)
    parquet.write_table(
        pa.Table.from_pylist(rows),
        path,
        row_group_size=100,
        use_dictionary=False,
        write_batch_size=16,
    )
    return path
