"""Inputs for the tests of reading, and a user who does what the advice says."""

import csv
import io
from random import Random

import pytest

from refeval import RefevalError, score
from tests.helpers import save, warnings

# It overlaps none of `true_box`.
MISS = [500, 380, 600, 460]
CAPTIONS = [
    "a girl flies her kite",
    "three boats lie in harbour",
    "an old tram climbs uphill",
    "some sheep graze near rocks",
]
# They share no word with `CAPTIONS`.
PARAPHRASES = [
    "one child plays with wind",
    "small ships rest at anchor",
    "the streetcar goes up slowly",
    "woolly animals eat beside stones",
]


def true_box(number):
    """Give one of a hundred different boxes."""
    return [20 + number, 30, 220 + number, 180]


def scattered_boxes(count, width=640, height=480):
    """Give boxes with a tenth of the image's sides, all over it."""
    chance = Random(0)
    boxes = []
    for _ in range(count):
        x = chance.randrange(width * 9 // 10)
        y = chance.randrange(height * 9 // 10)
        boxes.append([x, y, x + width // 10, y + height // 10])
    return boxes


def box_rows(hits):
    """Make a row without an id for each flag, in which the answer is the truth or else `MISS`."""
    rows = []
    for number, is_hit in enumerate(hits):
        truth = true_box(number)
        asked = {"image": f"{number}.jpg", "query": f"cup {number}"}
        rows.append(asked | {"truth": truth, "prediction": truth if is_hit else MISS})
    return rows


def numbered(rows):
    return [{"id": number} | row for number, row in enumerate(rows)]


def save_table(name, rows, separator=","):
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows(rows)
    return save(name, text.getvalue())


def error_of(*inputs, **settings):
    with pytest.raises(RefevalError) as caught:
        score(*inputs, **settings)
    return caught.value


def followed(*inputs, **settings):
    """Score, and apply the options of the error or the first warning. One step must be enough."""
    try:
        run = score(*inputs, **settings)
        advice = [finding.options for finding in run.findings if finding.level == "warning"]
    except RefevalError as error:
        advice = [error.options]
    if advice:
        assert advice[0]
        run = score(*inputs, **settings | dict(advice[0]))
    assert warnings(run) == []
    return run
