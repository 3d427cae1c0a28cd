"""How many labels the preview of a repair shows."""

from pathlib import Path

import numpy as np
from PIL import Image

from examples.generate.voc import save_label
from refeval import fix_labels


def preview_height(labels):
    folder = Path(f"labels-{labels}")
    for number in range(labels):
        save_label(folder / f"{number}.png", np.array([[0, 255, 15]] * 4, np.uint8))
    fix_labels(folder, check=True, preview="preview.png")
    with Image.open("preview.png") as image:
        return image.height


def test_the_preview_shows_at_most_six_labels():
    assert preview_height(5) < preview_height(6) == preview_height(7)
