"""Captions from a small grammar."""

import random
from typing import Any

SUBJECTS = [
    ("man", "guy"),
    ("woman", "lady"),
    ("child", "kid"),
    ("dog", "puppy"),
    ("cat", "kitten"),
    ("boy", "young man"),
]
ACTIONS = [
    ("sitting on", "sits on"),
    ("standing next to", "stands beside"),
    ("looking at", "watching"),
    ("near", "by"),
]
THINGS = [
    ("couch", "sofa"),
    ("car", "automobile"),
    ("bike", "bicycle"),
    ("table", "desk"),
    ("boat", "ship"),
    ("tv", "television"),
]
COLOURS = ["red", "blue", "green", "white", "black", "yellow", "old", "large", "small", "wooden"]
PLACES = [
    "in a park",
    "on the street",
    "in front of a house",
    "at night",
    "in the snow",
    "on a sunny day",
    "by the sea",
]


def caption_rows(count: int, seed: int = 1) -> list[dict[str, Any]]:
    chance = random.Random(seed)

    def scene() -> list[Any]:
        return [chance.choice(options) for options in (SUBJECTS, ACTIONS, COLOURS, THINGS, PLACES)]

    def describe(parts: list[Any]) -> str:
        subject, action, colour, thing, place = (
            part if isinstance(part, str) else chance.choice(part) for part in parts
        )
        words = [
            chance.choice(["A", "The"]),
            subject,
            action,
            "the",
            colour * (chance.random() < 0.7),
            thing,
        ]
        return " ".join(filter(None, [*words, place * (chance.random() < 0.7)])) + "."

    rows = []
    for number in range(count):
        true = scene()
        seen = [
            right if chance.random() < 0.8 else wrong
            for right, wrong in zip(true, scene(), strict=True)
        ]
        rows.append(
            {
                "id": number,
                "prediction": describe(seen),
                "references": [describe(true) for _ in range(5)],
            }
        )
    return rows
