"""The gallery draws a label by the rules that scored it."""

import base64
import io
import json
import re
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from refeval import score
from tests.helpers import cli, save, value

PREDICTED = np.array([[0, 1, 2]] * 2, dtype=np.uint8)
COLOURS = np.array([[9, 9, 200], [9, 200, 9], [200, 9, 9]], dtype=np.uint8)
ERROR_COLOUR = (0x22, 0x22, 0x22)


def scored(label, class_file, predicted=PREDICTED):
    for folder, pixels in (("labels", label), ("predictions", predicted)):
        Path(folder).mkdir()
        Image.fromarray(pixels).save(f"{folder}/a.png")
    classes = save("classes.yaml", f"names: [sky, road, car]\n{class_file}")
    run = score("predictions", "labels", classes=classes, out="run")
    classes.unlink()  # A saved run must do without it.
    return run


def share_drawn_as_wrong():
    page = cli("report", "run", "--format", "html").stdout
    (errors,) = re.findall(r'base64,([^"]+)" alt="errors"', page)
    pixels = np.array(Image.open(io.BytesIO(base64.b64decode(errors))).convert("RGB"))
    return (pixels == ERROR_COLOUR).all(axis=2).mean()


SWAPPED = np.array([[0, 2, 1]] * 2, dtype=np.uint8)


@pytest.mark.parametrize(
    ("label", "class_file"),
    [(SWAPPED, "label_map: {1: 2, 2: 1}"), (COLOURS[PREDICTED], f"palette: {COLOURS.tolist()}")],
    ids=["label_map", "palette"],
)
def test_a_perfect_prediction_has_no_errors(label, class_file):
    assert value(scored(label, class_file), "mIoU") == 1
    assert share_drawn_as_wrong() == 0


def test_wrong_pixels_are_drawn():
    scored(SWAPPED, "label_map: {1: 2, 2: 1}", predicted=SWAPPED)
    assert share_drawn_as_wrong() == 2 / 3


def test_a_label_that_is_not_as_it_was_scored_is_not_drawn():
    label = np.array([[0, 7, 7]] * 2, dtype=np.uint8)
    scored(label, "label_map: {7: 1}")
    summary = json.loads(Path("run/run.json").read_text())
    del summary["class_file"]
    save("run/run.json", summary)
    assert "not at hand" in cli("report", "run", "--format", "html").stdout
