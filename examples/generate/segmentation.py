"""Predictions of a made-up segmentation model for the labels in `voc.py`."""

import random
from pathlib import Path
from typing import Any

import numpy as np
from pycocotools import mask

from examples.generate.voc import VAL, VOID, example_label, name_of, save_label


def predicted(label: np.ndarray, seed: int) -> np.ndarray:
    """A little shifted, and now and then with a patch of the wrong class."""
    chance = random.Random(seed)
    guess = np.roll(
        np.where(label == VOID, 0, label), (chance.randint(-5, 5), chance.randint(-5, 5)), (0, 1)
    )
    if chance.random() < 0.4:
        top = chance.randrange(len(guess) // 2)
        patch = guess[top : top + len(guess) // 5]
        patch[patch > 0] = chance.choice([3, 8, 12])
    return guess.astype(np.uint8)


def rle(pixels: np.ndarray) -> dict[str, Any]:
    encoded = mask.encode(np.asfortranarray(pixels, dtype=np.uint8))
    return {"size": encoded["size"], "counts": encoded["counts"].decode()}


def write_predictions(folder: Path) -> None:
    for number in VAL:
        save_label(folder / f"{name_of(number)}.png", predicted(example_label(number), number))


def object_rows() -> list[dict[str, Any]]:
    """A row for each class of each image, with all that the mask and the few-shot task need."""
    rows = []
    for number in VAL:
        label, name = example_label(number), name_of(number)
        for index in np.unique(label)[1:].tolist():
            row = {
                "id": f"{name}__{index:02}",
                "image": name,
                "class": index,
                "query": f"the shape of class {index}",
            }
            rows.append(
                row
                | {
                    "prediction": rle(predicted(label, number) == index),
                    "truth": rle(label == index),
                }
            )
    return rows


def without(rows: list[dict[str, Any]], *keys: str) -> list[dict[str, Any]]:
    return [{key: value for key, value in row.items() if key not in keys} for row in rows]
