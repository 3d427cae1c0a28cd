"""The folds of PASCAL-5i and COCO-20i."""

from typing import Literal

from refeval.datasets import class_names

Benchmark = Literal["pascal5i", "coco20i", "coco20i-contiguous"]
FOLDS = range(4)


def fold_classes(benchmark: Benchmark, fold: int) -> range:
    """COCO-20i takes every fourth class, as HSNet does, or 20 in a row, an option of PFENet's."""
    if benchmark == "coco20i":
        return range(fold + 1, 81, 4)
    size = 5 if benchmark == "pascal5i" else 20
    return range(fold * size + 1, (fold + 1) * size + 1)


def names_of(benchmark: Benchmark) -> tuple[str, ...]:
    return class_names.VOC if benchmark == "pascal5i" else class_names.COCO


def fold_number(value: object) -> int:
    if str(value) not in map(str, FOLDS):
        raise ValueError(f"must be 0, 1, 2 or 3, not {value!r}")
    return int(str(value))
