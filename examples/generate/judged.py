"""Drawn pictures that stand in for generated ones. Their checks and verdicts are model-labelled."""

import random
from pathlib import Path
from typing import Any

from PIL import Image, ImageDraw

LEFT, RIGHT = (30, 60, 100, 130), (150, 60, 220, 130)
QUERIES = {
    "en": "A red disc to the left of a blue square, with no text",
    "zh": "蓝色方块左边有一个红色圆形，不要文字",
}
QUESTIONS = {
    "en": [
        "Is there a disc?",
        "Is there a square?",
        "Is the disc red?",
        "Is the square blue?",
        "Is the disc left of the square?",
        "Is the picture free of text?",
    ],
    "zh": [
        "有圆形吗？",
        "有方块吗？",
        "圆形是红色的吗？",
        "方块是蓝色的吗？",
        "圆形在方块左边吗？",
        "画面没有文字吗？",
    ],
}
KINDS = [
    ("subject", []),
    ("subject", []),
    ("attribute", ["1"]),
    ("attribute", ["2"]),
    ("structure", ["1", "2"]),
    ("constraint", []),
]
# The disc's colour and place, whether there is a square, the query's language, and the checks
# that do not pass.
SCENES: dict[str, tuple[str, tuple[int, ...], bool, str, dict[int, tuple[str, str]]]] = {
    "right": ("red", LEFT, True, "en", {}),
    "orange": ("orangered", LEFT, True, "en", {3: ("minor", "The disc leans to orange.")}),
    "green": ("green", LEFT, True, "en", {3: ("fail", "The disc is green.")}),
    "swapped": ("red", RIGHT, True, "en", {5: ("fail", "The disc is on the right.")}),
    "alone": ("red", LEFT, False, "zh", {2: ("fail", "画面中只有圆形。")}),
}


def write_pictures(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name, (colour, place, has_square, _, _) in SCENES.items():
        picture = Image.new("RGB", (256, 192), "whitesmoke")
        ImageDraw.Draw(picture).ellipse(place, fill=colour)
        if has_square:
            ImageDraw.Draw(picture).rectangle(RIGHT if place == LEFT else LEFT, fill="blue")
        picture.save(folder / f"{name}.png")


def verdict_rows() -> list[dict[str, Any]]:
    rows = []
    for name, (_, _, _, language, faults) in SCENES.items():
        checks = []
        for number, (question, (dimension, parents)) in enumerate(
            zip(QUESTIONS[language], KINDS, strict=True), 1
        ):
            verdict, evidence = faults.get(number, ("pass", ""))
            checks.append(
                {
                    "id": str(number),
                    "dimension": dimension,
                    "question": question,
                    "parents": parents,
                    "verdict": verdict,
                    "evidence": evidence,
                }
            )
        rows.append(
            {
                "id": name,
                "query": QUERIES[language],
                "reply_imgs": [f"{name}.png"],
                "labels": "model-labelled",
                "checks": checks,
            }
        )
    return rows


def ratings_table() -> str:
    """Two columns of random numbers from 1 to 5 that follow each other loosely."""
    chance = random.Random(1)
    ratings = [chance.choice([1, 2, 3, 4, 4, 5, 5]) for _ in range(60)]
    rows = (
        f"item-{n},{min(max(round(chance.gauss(rating, 0.9)), 1), 5)},{rating}\n"
        for n, rating in enumerate(ratings)
    )
    return "id,judge,rating\n" + "".join(rows)
