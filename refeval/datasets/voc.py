"""Where PASCAL VOC and SBD keep their files."""

from pathlib import Path

from refeval.core.errors import RefevalError

CLASS_LABELS = "SegmentationClass"
AUGMENTED_LABELS = "SegmentationClassAug"
INSTANCE_LABELS = "SegmentationObject"
IMAGES = "JPEGImages"
LISTS = Path("ImageSets/Segmentation")

_ROOTS = (".", "VOC2012", "VOCdevkit/VOC2012", "VOCtrainval_11-May-2012/VOCdevkit/VOC2012")
_SBD_NAMES = (
    "benchmark_RELEASE",
    "benchmark/benchmark_RELEASE",
    "benchmark",
    "SBD",
    "sbd",
    "VOCaug",
    "SBD_RELEASE",
    ".",
)
_INSIDE_SBD = ("dataset/cls", "cls", "benchmark_RELEASE/dataset/cls")


def is_voc_root(folder: Path) -> bool:
    return (folder / CLASS_LABELS).is_dir() or (folder / AUGMENTED_LABELS).is_dir()


def find_voc_root(folder: Path) -> Path | None:
    """From `VOC2012` itself, `VOCdevkit` or their parent."""
    roots = [folder / name for name in _ROOTS]
    # A repaired plain folder leaves a SegmentationClassAug beside it, which must not hide a real VOC there.
    return next(
        (root for root in roots if (root / CLASS_LABELS).is_dir()),
        next(filter(is_voc_root, roots), None),
    )


def find_sbd_near(root: Path) -> Path | None:
    """SBD's `cls` folder, inside a VOC root or beside it or its VOCdevkit."""
    root = root.absolute()
    places = [root, root.parent, *([root.parent.parent] if root.parent.name == "VOCdevkit" else [])]
    candidates = (
        place / name / inside for place in places for name in _SBD_NAMES for inside in _INSIDE_SBD
    )
    return next(filter(_holds_mat_files, candidates), None)


def sbd_in(folder: Path) -> Path:
    """SBD's `cls` folder, from a path that the user gave."""
    if found := next(
        filter(_holds_mat_files, (folder / inside for inside in (*_INSIDE_SBD, "."))), None
    ):
        return found
    raise RefevalError(
        "it holds no SBD labels",
        where=folder,
        remedy="Give benchmark_RELEASE, its dataset or its cls.",
    )


def _holds_mat_files(folder: Path) -> bool:
    try:
        return any(path.suffix.lower() == ".mat" for path in folder.iterdir())
    except OSError:
        return False


def label_folders(root: Path, *, augmented: bool) -> list[Path]:
    """The folders of class labels that the root has, the preferred one first."""
    names = (AUGMENTED_LABELS, CLASS_LABELS) if augmented else (CLASS_LABELS, AUGMENTED_LABELS)
    return [root / name for name in names if (root / name).is_dir()]


def val_list(root: Path) -> Path | None:
    return path if (path := root / LISTS / "val.txt").is_file() else None
