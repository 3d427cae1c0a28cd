"""Labels in the style of VOC and SBD, drawn from random shapes."""

import random
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw
from scipy import io, ndimage, sparse

VOID = 255


def voc_colour(index: int) -> tuple[int, int, int]:
    red = green = blue = 0
    for shift in range(7, -1, -1):
        red, green, blue = (
            red | (index & 1) << shift,
            green | (index >> 1 & 1) << shift,
            blue | (index >> 2 & 1) << shift,
        )
        index >>= 3
    return red, green, blue


PALETTE = np.array([voc_colour(index) for index in range(256)], dtype=np.uint8)


def shapes(
    seed: int, size: tuple[int, int] = (160, 120), classes: tuple[int, ...] = tuple(range(1, 21))
) -> np.ndarray:
    """Two or three ragged objects on background, without void."""
    chance, (width, height) = random.Random(seed), size
    image = Image.new("L", size)
    for _ in range(chance.randint(2, 3)):
        x, y, radius = (
            chance.uniform(0.2, 0.8) * width,
            chance.uniform(0.2, 0.8) * height,
            chance.uniform(0.2, 0.3) * height,
        )
        reaches = [(turn * np.pi / 8, radius * chance.uniform(0.7, 1.2)) for turn in range(16)]
        corners = [
            (x + reach * np.cos(angle), y + reach * np.sin(angle)) for angle, reach in reaches
        ]
        ImageDraw.Draw(image).polygon(corners, fill=chance.choice(classes))
    return np.array(image)


def with_void(label: np.ndarray) -> np.ndarray:
    return np.where(
        ndimage.maximum_filter(label, 5) != ndimage.minimum_filter(label, 5), VOID, label
    ).astype(label.dtype)


def outline(label: np.ndarray, index: int) -> np.ndarray:
    return (label == index) & ~ndimage.binary_erosion(label == index, border_value=1)


def save_label(path: Path, label: np.ndarray, form: str = "palette") -> Path:
    image = Image.fromarray(PALETTE[label] if form in ("colours", "reordered") else label)
    if form == "palette":
        image.putpalette(PALETTE.tobytes())
    if form == "reordered":
        image = image.convert("P", palette=Image.Palette.ADAPTIVE)
    path.parent.mkdir(parents=True, exist_ok=True)
    image.save(path)
    return path


def save_mat(path: Path, label: np.ndarray, name: str = "GTcls") -> Path:
    """A MATLAB struct as SBD has them, with a cell of 20 sparse matrices."""
    boundaries = np.empty((20, 1), dtype=object)
    for index in range(20):
        boundaries[index, 0] = sparse.csc_matrix(outline(label, index + 1))
    present = np.unique(label)[1:, None]
    path.parent.mkdir(parents=True, exist_ok=True)
    io.savemat(
        path,
        {name: {"Boundaries": boundaries, "Segmentation": label, "CategoriesPresent": present}},
        do_compression=True,
    )
    return path


def save_photo(path: Path, label: np.ndarray) -> None:
    picture = ndimage.gaussian_filter(200 - 0.6 * PALETTE[label][..., ::-1], (1.5, 1.5, 0))
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(picture.astype(np.uint8)).save(path)


def name_of(number: int) -> str:
    return f"2007_{number:06}"


VAL = range(12)
TRAIN = range(12, 14)
SBD_ONLY = range(14, 16)


def example_label(number: int) -> np.ndarray:
    return shapes(number, classes=(1, 2, 3, 4, 5, 8, 12, 15))


def write_damaged_voc(folder: Path) -> None:
    """VOC and SBD, with the SegmentationClassAug of a careless converter."""
    root = folder / "VOC2012"
    for number in (*VAL, *TRAIN, *SBD_ONLY):
        name, label = name_of(number), example_label(number)
        save_photo(root / "JPEGImages" / f"{name}.jpg", label)
        if number in SBD_ONLY or number == VAL[0]:
            save_mat(folder / "benchmark_RELEASE/dataset/cls" / f"{name}.mat", label)
        if number not in SBD_ONLY:
            original = with_void(label)
            save_label(root / "SegmentationClass" / f"{name}.png", original)
            label = label if number == VAL[0] else np.where(original == VOID, 0, original)
        save_label(
            root / "SegmentationClassAug" / f"{name}.png",
            label,
            "colours" if number == SBD_ONLY[0] else "grey",
        )
    lists = root / "ImageSets/Segmentation"
    lists.mkdir(parents=True, exist_ok=True)
    for name, numbers in {"val": VAL, "train": TRAIN, "train_aug": (*TRAIN, *SBD_ONLY)}.items():
        (lists / f"{name}.txt").write_text("".join(f"{name_of(number)}\n" for number in numbers))
