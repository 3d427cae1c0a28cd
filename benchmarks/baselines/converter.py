"""The usual converter: one full-image comparison per colour, saved by Pillow."""

import sys
from pathlib import Path

import numpy as np
from PIL import Image

COLOURS = {
    tuple(
        sum((index >> (3 * turn + channel) & 1) << (7 - turn) for turn in range(3))
        for channel in range(3)
    ): index
    for index in [*range(21), 255]
}

out = Path(sys.argv[2])
out.mkdir()
for path in sorted(Path(sys.argv[1]).iterdir())[: int(sys.argv[3])]:
    picture = np.array(Image.open(path).convert("RGB"))
    label = np.zeros(picture.shape[:2], dtype=np.uint8)
    for colour, index in COLOURS.items():
        label[np.all(picture == np.array(colour).reshape(1, 1, 3), axis=2)] = index
    Image.fromarray(label).save(out / path.name)
