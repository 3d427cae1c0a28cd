"""The usual script: Pillow, a masked bincount, one process, pooled mIoU only."""

import os
import sys

import numpy as np
from PIL import Image

predictions, labels = sys.argv[1:]
confusion = np.zeros((21, 21))
for name in os.listdir(labels):  # noqa: PTH208
    label, prediction = (
        np.array(Image.open(f"{folder}/{name}")) for folder in (labels, predictions)
    )
    counted = label < 21
    confusion += np.bincount(
        21 * label[counted].astype(int) + prediction[counted], minlength=441
    ).reshape(21, 21)
union = confusion.sum(0) + confusion.sum(1) - np.diag(confusion)
print((np.diag(confusion)[union > 0] / union[union > 0]).mean())
