"""Each number that decides what a repair finds, with a case on each side of it."""

import hashlib
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from examples.generate.voc import PALETTE, save_label
from refeval import fix_labels
from tests.labels.trees import OUT, ROOT, without_void

PLAIN_FOLDER = Path("labels")
NO_VOC_COLOUR = (10, 200, 30)


def label_of(*values):
    """Return a label with a stripe of background, one of void, and one of each value."""
    return np.tile(np.array([0, 255, *values], np.uint8), (4, 1))


def numbered_to(highest):
    return label_of(*range(1, highest + 1))


def damage_in(folder):
    return fix_labels(folder, check=True).damage


@pytest.mark.parametrize(
    ("highest_numbers", "expected"),
    [
        ([1, 2, 3, 3], {"instance-labels": 4}),
        ([1, 2, 3], {}),
        ([1, 2, 3, 0], {}),  # A label without objects does not count.
        ([1, 2, 2, 2], {}),
        ([3, 3, 3, 3], {}),
        ([2, 3, 3, 3], {"instance-labels": 4}),
    ],
)
def test_instances_need_four_labels_whose_numbers_vary_and_reach_three(highest_numbers, expected):
    for index, highest in enumerate(highest_numbers):
        save_label(PLAIN_FOLDER / f"{index}.png", numbered_to(highest))
    assert damage_in(PLAIN_FOLDER) == expected


def test_one_label_that_skips_a_number_shows_that_a_set_holds_classes():
    for highest in (1, 2, 3, 4):
        save_label(PLAIN_FOLDER / f"{highest}.png", numbered_to(highest))
    save_label(PLAIN_FOLDER / "skips.png", label_of(1, 3))
    assert damage_in(PLAIN_FOLDER) == {}


@pytest.mark.parametrize(("objects", "expected"), [(1, {}), (2, {"instance-labels": 1})])
def test_a_label_that_equals_its_instance_label_needs_two_objects(objects, expected):
    for folder in ("SegmentationClass", "SegmentationObject"):
        save_label(ROOT / folder / "a.png", numbered_to(objects))
    assert damage_in(ROOT) == expected


@pytest.mark.parametrize(
    ("unknown", "known", "expected"),
    [
        (2, 1, {"unknown-colours": 2, "colours": 1}),
        (3, 1, {"unknown-colours": 4}),
        (3, 3, {"unknown-colours": 6}),
        (3, 4, {"unknown-colours": 3, "colours": 4}),
    ],
)
def test_unknown_colours_taint_a_set_from_three_labels_and_half_of_it(unknown, known, expected):
    picture = PALETTE[label_of(15)]
    for index in range(known):
        save_label(PLAIN_FOLDER / f"known{index}.png", picture, "grey")
    picture[:, -1] = NO_VOC_COLOUR
    for index in range(unknown):
        save_label(PLAIN_FOLDER / f"unknown{index}.png", picture, "grey")
    assert damage_in(PLAIN_FOLDER) == expected


@pytest.mark.parametrize(("labels", "expected"), [(99, "grey"), (100, "palette")])
def test_from_a_hundred_labels_on_only_a_sample_is_read(labels, expected):
    # Most labels are grey, but every second one, after the first, has a palette.
    for index in range(labels):
        form = "palette" if index in range(2, labels, 2) else "grey"
        save_label(OUT / f"{index:03}.png", label_of(15), form)
    assert fix_labels(ROOT, check=True).form == expected


@pytest.mark.parametrize(
    ("palette", "grey", "expected"), [(0, 0, "grey"), (1, 1, "palette"), (1, 2, "grey")]
)
def test_the_output_has_a_palette_if_half_of_its_labels_do(palette, grey, expected):
    save_label(ROOT / "SegmentationClass/a.png", label_of(15))
    for index, form in enumerate(["palette"] * palette + ["grey"] * grey):
        save_label(OUT / f"{index}.png", label_of(15), form)
    assert fix_labels(ROOT, check=True).form == expected


@pytest.mark.parametrize(("value", "expected"), [(20, {}), (21, {"unknown-values": 1})])
def test_vocs_classes_end_at_twenty(value, expected):
    save_label(PLAIN_FOLDER / "a.png", label_of(value), "grey")
    assert damage_in(PLAIN_FOLDER) == expected


def test_every_voc_colour_is_known_in_grey_however_it_was_rounded():
    picture = PALETTE[numbered_to(20)]
    thousandths = picture.astype(int) @ [299, 587, 114]
    greys = {
        "pillow": np.array(Image.fromarray(picture).convert("L")),
        "down": thousandths // 1000,
        "up": (thousandths + 999) // 1000,
    }
    for name, grey in greys.items():
        save_label(PLAIN_FOLDER / f"{name}.png", grey.astype(np.uint8), "grey")
    assert damage_in(PLAIN_FOLDER) == {"luminance": 3}


@pytest.mark.parametrize(
    ("value", "expected"),
    [(74, "unknown-values"), (75, "luminance"), (76, "luminance"), (77, "unknown-values")],
)
def test_a_luminance_is_off_by_less_than_one(value, expected):
    # A bicycle is (0, 128, 0), and 0.587 * 128 = 75.1.
    save_label(PLAIN_FOLDER / "a.png", without_void(label_of(value)), "grey")
    assert damage_in(PLAIN_FOLDER) == {expected: 1}


def test_a_backup_is_named_by_sixteen_digits_of_its_hash():
    save_label(ROOT / "SegmentationClass/a.png", label_of(15))
    replaced = save_label(OUT / "a.png", without_void(label_of(15)), "grey").read_bytes()
    backups = Path(fix_labels(ROOT).backup).glob("*.bak")
    digits = hashlib.sha256(replaced).hexdigest()[:16]
    assert [backup.name for backup in backups] == [f"a.png.{digits}.bak"]
