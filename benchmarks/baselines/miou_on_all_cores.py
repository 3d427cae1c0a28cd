"""The usual script for mIoU, with its loop spread over a pool of processes."""

import os
import sys
from multiprocessing import Pool

import numpy as np
from PIL import Image

predictions, labels = sys.argv[1:]


def count(name: str) -> np.ndarray:
    label, prediction = (
        np.array(Image.open(f"{folder}/{name}")) for folder in (labels, predictions)
    )
    counted = label < 21
    return np.bincount(21 * label[counted].astype(int) + prediction[counted], minlength=441)


if __name__ == "__main__":
    with Pool() as pool:
        names = os.listdir(labels)  # noqa: PTH208
        confusion = sum(pool.imap_unordered(count, names, chunksize=32)).reshape(21, 21)
    union = confusion.sum(0) + confusion.sum(1) - np.diag(confusion)
    print((np.diag(confusion)[union > 0] / union[union > 0]).mean())
