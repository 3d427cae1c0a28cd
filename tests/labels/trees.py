from pathlib import Path

import numpy as np
from PIL import Image

from examples.generate.voc import outline, save_label, save_mat, save_photo, shapes, with_void
from tests.helpers import save

ROOT = Path("data/VOCdevkit/VOC2012")
OUT = ROOT / "SegmentationClassAug"
SBD = Path("data/benchmark_RELEASE/dataset/cls")
LISTS = ROOT / "ImageSets/Segmentation"

PLAIN = {
    name: shapes(seed, classes=(2, 15, 17))
    for seed, name in enumerate(["both", "val", "train", "sbd"])
}
VOC = {name: with_void(PLAIN[name]) for name in ("both", "val", "train")}
MATS = {"both": np.roll(PLAIN["both"], 6, axis=1), "sbd": PLAIN["sbd"]}
WITH_LINE = np.where(
    np.any([outline(PLAIN["sbd"], index) for index in (2, 15, 17)], axis=0), 255, PLAIN["sbd"]
)


def write_pristine():
    for name, label in PLAIN.items():
        save_photo(ROOT / "JPEGImages" / f"{name}.jpg", label)
    for name, label in VOC.items():
        save_label(ROOT / "SegmentationClass" / f"{name}.png", label)
    for name, label in MATS.items():
        save_mat(SBD / f"{name}.mat", label)
    save(LISTS / "val.txt", "both\r\nval\r\n")
    save(LISTS / "train.txt", "train\n")


def without_void(label):
    return np.where(label == 255, 0, label).astype(np.uint8)


def pixels(path):
    return np.array(Image.open(path)).tolist()


def snapshot(folder="."):
    return {path: path.is_file() and path.read_bytes() for path in Path(folder).rglob("*")}
