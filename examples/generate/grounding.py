"""Replies of made-up models that click, that point, and that find every object of a kind."""

import json
import random
from typing import Any

from examples.generate.boxes import COLOURS, SHAPES

WIDTH = 640
HEIGHT = 480
SCREEN = (1920, 1080)


def click_rows(count: int) -> list[dict[str, Any]]:
    """An agent's thoughts and clicks, in 0-1000. It finds text more often than icons."""
    chance = random.Random(1)
    rows = []
    for number in range(count):
        ui_type = ("text", "icon")[number % 2]
        truth = _random_box(chance, SCREEN, 30, 120)
        aim = truth
        if chance.random() > {"text": 0.85, "icon": 0.55}[ui_type]:
            aim = _random_box(chance, SCREEN, 30, 120)
        x, y = _in_thousandths(_point_in(chance, aim), SCREEN)
        query = f"open the {chance.choice(COLOURS)} panel"
        reply = (
            f"Thought: The menu is at (10, 10). I {query}.\nAction: click(start_box='({x},{y})')"
        )
        row = {"id": number, "group": ("desktop", "web")[number // 2 % 2], "ui_type": ui_type}
        row |= {"instruction": query, "img_size": SCREEN, "truth": truth, "prediction": reply}
        rows.append(row)
    return rows


def set_rows(count: int) -> list[dict[str, Any]]:
    """Expressions with up to three targets. The model overlooks some, and invents a few."""
    chance = random.Random(2)
    rows = []
    for number in range(count):
        truth = [_random_box(chance, (WIDTH, HEIGHT), 60, 160) for _ in range(number % 4)]
        found = [box for box in truth if chance.random() < 0.85]
        if chance.random() < 0.15:
            found.append(_random_box(chance, (WIDTH, HEIGHT), 60, 160))
        boxes = [{"bbox_2d": [side + chance.randint(-4, 4) for side in box]} for box in found]
        query = f"every {chance.choice(COLOURS)} {chance.choice(SHAPES)}"
        row = {"id": number, "width": WIDTH, "height": HEIGHT, "query": query, "truth": truth}
        rows.append(row | {"prediction": json.dumps(boxes) if boxes else "There is none."})
    return rows


def point_rows(count: int) -> list[dict[str, Any]]:
    """Up to three points for each triangle, as Molmo 2 writes them."""
    chance = random.Random(3)
    rows = []
    for number in range(count):
        left, top, right, bottom = _random_box(chance, (WIDTH, HEIGHT), 100, 240)
        middle = (left + right) // 2
        lower_half = [left, (top + bottom) // 2, right, bottom]
        coords = "1"
        for place in range(1 + number % 3):
            x, y = _in_thousandths(_point_in(chance, lower_half), (WIDTH, HEIGHT))
            coords += f" {place + 1} {x:03} {y:03}"
        row = {"id": number, "width": WIDTH, "height": HEIGHT, "query": "the triangle"}
        row["truth"] = [[left, bottom, middle, top, right, bottom]]
        rows.append(row | {"prediction": f'<points coords="{coords}">the triangle</points>'})
    return rows


def _random_box(chance: random.Random, size: tuple[int, int], least: int, most: int) -> list[int]:
    width = chance.randint(least, most)
    height = chance.randint(least, most)
    left = chance.randint(0, size[0] - width)
    top = chance.randint(0, size[1] - height)
    return [left, top, left + width, top + height]


def _point_in(chance: random.Random, box: list[int]) -> tuple[float, float]:
    left, top, right, bottom = box
    x = left + chance.uniform(0.15, 0.85) * (right - left)
    y = top + chance.uniform(0.15, 0.85) * (bottom - top)
    return x, y


def _in_thousandths(point: tuple[float, float], size: tuple[int, int]) -> tuple[int, int]:
    return round(1000 * point[0] / size[0]), round(1000 * point[1] / size[1])
