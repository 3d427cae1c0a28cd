"""Find the folders and lists of PASCAL VOC and SBD, however their archives were unpacked."""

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
    """Tell whether a folder holds VOC's class labels, original or augmented."""
    return (folder / CLASS_LABELS).is_dir() or (folder / AUGMENTED_LABELS).is_dir()


def find_voc_root(folder: Path) -> Path | None:
    """Find the VOC root, given `VOC2012` itself, `VOCdevkit` or their parent."""
    # The originals come first: a repaired plain folder leaves a SegmentationClassAug beside it,
    # which must not hide a real VOC there.
    for labels in (CLASS_LABELS, AUGMENTED_LABELS):
        for name in _ROOTS:
            if (folder / name / labels).is_dir():
                return folder / name
    return None


def label_folders(root: Path, *, augmented: bool) -> list[Path]:
    """List the folders of class labels that a VOC root has, the preferred one first."""
    names = [CLASS_LABELS, AUGMENTED_LABELS]
    if augmented:
        names.reverse()
    return [root / name for name in names if (root / name).is_dir()]


def val_list(root: Path) -> Path | None:
    """Return the path of a VOC root's `val.txt`, or None if it has none."""
    path = root / LISTS / "val.txt"
    return path if path.is_file() else None


def find_sbd_near(root: Path) -> Path | None:
    """Find SBD's `cls` folder inside a VOC root, beside it, or beside its VOCdevkit."""
    root = root.absolute()
    places = [root, root.parent]
    if root.parent.name == "VOCdevkit":
        places.append(root.parent.parent)
    for place in places:
        for name in _SBD_NAMES:
            for inside in _INSIDE_SBD:
                candidate = place / name / inside
                if _holds_mat_files(candidate):
                    return candidate
    return None


def sbd_in(folder: Path) -> Path:
    """Return SBD's `cls` folder, given a path that the user says is SBD, or raise an error."""
    for inside in (*_INSIDE_SBD, "."):
        if _holds_mat_files(folder / inside):
            return folder / inside
    raise RefevalError(
        "it holds no SBD labels",
        where=folder,
        remedy="Give benchmark_RELEASE, its dataset or its cls.",
    )


def _holds_mat_files(folder: Path) -> bool:
    """Tell whether a folder can be read and has a `.mat` file."""
    try:
        return any(path.suffix.lower() == ".mat" for path in folder.iterdir())
    except OSError:
        return False
