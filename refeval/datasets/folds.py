"""The classes and the folds of PASCAL-5i and COCO-20i."""

from typing import Annotated, Literal

from pydantic import PlainValidator

from refeval.datasets.classes import built_in

# COCO-Stuff starts with COCO's things, in the order in which COCO-20i's labels number them.
_COCO_THINGS = 80

Benchmark = Literal["pascal5i", "coco20i", "coco20i-contiguous"]
# Both benchmarks divide their classes evenly among four folds.
FOLDS = range(4)


def fold_classes(benchmark: Benchmark, fold: int) -> range:
    """Give the numbers of the classes in a fold of a benchmark.

    `coco20i` takes every fourth class, as HSNet does. The others take 5 or 20 in a row, which for
    COCO is an option of PFENet's.
    """
    classes = range(1, len(names_of(benchmark)))
    if benchmark == "coco20i":
        return classes[fold :: len(FOLDS)]
    size = len(classes) // len(FOLDS)
    return classes[fold * size : (fold + 1) * size]


def names_of(benchmark: Benchmark) -> tuple[str, ...]:
    """Give the names of a benchmark's classes by their numbers, with the background at 0."""
    if benchmark == "pascal5i":
        return built_in("voc").names
    return ("background", *built_in("coco-stuff").names[:_COCO_THINGS])


def _read_fold(value: object) -> int:
    if str(value) not in map(str, FOLDS):
        raise ValueError(f"must be 0, 1, 2 or 3, not {value!r}")
    return int(str(value))


Fold = Annotated[int, PlainValidator(_read_fold)]
