"""The gallery draws masks and labels by the rules that scored them, in their legend's colours."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from refeval import score
from tests.helpers import assert_says, save, value
from tests.reports.pages import cards_in, html_of

PREDICTED = np.array([[0, 1, 2]] * 2, dtype=np.uint8)
SWAPPED = np.array([[0, 2, 1]] * 2, dtype=np.uint8)
COLOURS = np.array([[9, 9, 200], [9, 200, 9], [200, 9, 9]], dtype=np.uint8)


def pictures(name, label, predicted):
    for folder, pixels in (("labels", label), ("predictions", predicted)):
        Path(folder).mkdir(exist_ok=True)
        Image.fromarray(np.uint8(pixels)).save(f"{folder}/{name}.png")


def scored(label, class_file, predicted=PREDICTED):
    pictures("a", label, predicted)
    classes = save("classes.yaml", f"names: [sky, road, car]\n{class_file}")
    run = score("predictions", "labels", classes=classes, out="run")
    classes.unlink()  # A saved run must do without it.
    return run


def read_by_the_legend(card, painting):
    """The first row of a painting, in the words of its legend."""
    names = {colour: name for name, colour in card.legend.items()}
    pixels = card.paintings[painting][0].tolist()
    return [names["#" + bytes(pixel[:3]).hex()] if pixel[3] else None for pixel in pixels]


def errors_drawn():
    return read_by_the_legend(cards_in(html_of("report", "run"))["a"], "errors")


@pytest.mark.parametrize(
    ("label", "class_file"),
    [(SWAPPED, "label_map: {1: 2, 2: 1}"), (COLOURS[PREDICTED], f"palette: {COLOURS.tolist()}")],
    ids=["label_map", "palette"],
)
def test_a_perfect_prediction_has_no_errors(label, class_file):
    assert value(scored(label, class_file), "mIoU") == 1
    assert errors_drawn() == ["right"] * 3


def test_wrong_pixels_are_drawn():
    scored(SWAPPED, "label_map: {1: 2, 2: 1}", predicted=SWAPPED)
    assert errors_drawn() == ["right", "error", "error"]


def test_a_label_that_is_not_read_as_it_was_scored_is_not_drawn():
    scored(np.array([[0, 7, 7]] * 2, dtype=np.uint8), "label_map: {7: 1}")
    summary = json.loads(Path("run/run.json").read_text())
    del summary["class_file"]
    save("run/run.json", summary)
    assert "not those that were scored" in cards_in(html_of("report", "run"))["a"].notes


def test_a_masks_colours_are_the_legends():
    pictures("a", [[1, 1, 0, 0, 255]], [[1, 0, 1, 0, 1]])
    card = cards_in(html_of("score", "predictions", "--truth", "labels", "--task", "mask"))["a"]
    assert read_by_the_legend(card, "") == ["found", "missed", "extra", None, "void"]


def test_a_class_has_one_colour_and_the_legend_has_all_that_is_drawn():
    pictures("a", [[0, 12, 12, 15, 255]], [[0, 12, 8, 255, 0]])
    pictures("b", [list(range(21))], [list(range(21))])
    cards = cards_in(html_of("score", "predictions", "--truth", "labels", "--classes", "voc"))
    background, dog = "background: IoU 100.0", "dog: IoU 50.0"
    assert read_by_the_legend(cards["a"], "label") == [
        background,
        dog,
        dog,
        "person: missed",
        "void",
    ]
    predicted = [background, dog, "cat: invented", "no class predicted", "void"]
    assert read_by_the_legend(cards["a"], "prediction") == predicted
    assert read_by_the_legend(cards["a"], "errors") == ["right", "right", "error", "error", "void"]
    assert cards["a"].legend[dog] == cards["b"].legend["dog: IoU 100.0"]
    assert len(set(read_by_the_legend(cards["b"], "label"))) == 21


@pytest.mark.parametrize(("classes", "has_other"), [(21, False), (22, True)])
def test_the_rows_of_a_cut_matrix_add_up(classes, has_other):
    # The last class is the smallest, and half of the first is taken for it.
    label = [*np.repeat(range(classes - 1), 2), classes - 1]
    pictures("a", [label], [[classes - 1, *label[1:]]])
    html = html_of("score", "predictions", "--truth", "labels", "--classes", classes)
    matrix = re.search(r'<table class="matrix">(.*?)</table>', html, re.S)[1]
    header, *rows = matrix.split("</tr>")[:-1]
    assert ("other" in header, len(rows)) == (has_other, 21)
    assert {sum(map(int, re.findall(r">(\d+)</td>", each))) for each in rows} == {100}
    assert_says(html, "precision", "taken for")
