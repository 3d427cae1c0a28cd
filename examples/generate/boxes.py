"""Replies of a made-up grounding model."""

import random
from typing import Any

COLOURS = ["red", "green", "blue", "yellow", "purple", "orange"]
SHAPES = ["square", "disc", "triangle"]
MUSING = (
    " The picture holds several shapes of different colours and sizes, some of them close "
    "together. Going through them one at a time, only one has both the colour and the form that "
    "the sentence asks for, so that must be the one that is meant. Its outline is easy to follow "
    "against the background."
)


def box_rows(count: int, *, wordy: bool = False, seed: int = 1) -> list[dict[str, Any]]:
    """Replies of a made-up reasoning model.

    Each has the verdict of a script that needs a closed answer tag.
    """
    chance = random.Random(seed)
    rows = []
    for number in range(count):
        image = number // 3
        width, height = random.Random(image).choice(
            [(640, 480), (640, 427), (480, 640), (500, 375)]
        )
        w, h = chance.uniform(0.15, 0.45) * width, chance.uniform(0.15, 0.45) * height
        x, y = chance.uniform(0, width - w), chance.uniform(0, height - h)
        truth = [round(value, 2) for value in (x, y, x + w, y + h)]
        side = "left" if x + w / 2 < width / 2 else "right"
        query = f"{chance.choice(COLOURS)} {chance.choice(SHAPES)} on the {side}"
        box = _guess(chance, truth, width, height)
        reply, closed = _reply(chance, query, box, wordy)
        row = {
            "id": f"ex-{number}",
            "image": f"shapes_{image:04}.jpg",
            "width": width,
            "height": height,
        }
        row |= {
            "split": "val" if image % 3 else "testA",
            "query": query,
            "truth": truth,
            "prediction": reply,
        }
        extracted = box if closed else [0, 0, 0, 0]
        rows.append(
            row
            if wordy
            else row
            | {"extracted_answer": extracted, "correct": int(_iou(extracted, truth) >= 0.5)}
        )
    return rows


def tuned_rows(rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """A better model on the same samples: it has two tries at each."""
    chance, tuned = random.Random(2), []
    for row in rows:
        tries = [_guess(chance, row["truth"], row["width"], row["height"]) for _ in range(2)]
        _, best = max((_iou(box, row["truth"]), box) for box in tries)
        tuned.append(
            {key: row[key] for key in ("id", "image", "width", "height", "split", "truth")}
            | {"prediction": best}
        )
    return tuned


def _guess(chance: random.Random, truth: list[float], width: int, height: int) -> list[int]:
    x1, y1, x2, y2 = truth
    w, h = x2 - x1, y2 - y1
    boxes = [
        [x1, y1, x2, y2],
        [x1 + 0.4 * w, y1, x2 + 0.4 * w, y2],
        [width - x2, height - y2, width - x1, height - y1],
        [x1 - w / 2, y1 - h, x2 + w / 2, y2 + h],
        [x1 + w / 4, y1 + h / 4, x2 - w / 4, y2 - h / 4],
    ]
    box = chance.choices(boxes, weights=[87, 4, 6, 2, 1])[0]
    limits = [width, height] * 2
    return [
        round(min(max(value + chance.gauss(0, 5), 0), limit))
        for value, limit in zip(box, limits, strict=True)
    ]


def _reply(chance: random.Random, query: str, box: list[int], wordy: bool) -> tuple[str, bool]:
    thought = f"<think>\nI am looking for the {query}.{MUSING if wordy else ''}\n</think>\n"
    answer = f'```json\n[\n\t{{"bbox_2d": {box}, "label": "{query}"}}\n]\n```'
    replies = [
        f"{thought}<answer>\n{answer}\n</answer>",
        f"{thought}{answer}",
        f"{thought}<answer>There is no {query} in the image.</answer>",
        f"<think>\nI am looking for the {query}. Let me go through every",
    ]
    kind = 0 if wordy else chance.choices(range(4), weights=[70, 28, 1.2, 0.8])[0]
    return replies[kind], kind == 0


def _iou(a: list[int], b: list[float]) -> float:
    shared = max(0, min(a[2], b[2]) - max(a[0], b[0])) * max(0, min(a[3], b[3]) - max(a[1], b[1]))
    return shared / ((a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1]) - shared)
