"""Each image's tally, and the metrics from their sums."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from refeval.core.columns import Categories, Flags, Floats, Hashes, Indices
from refeval.core.tallies import Entries, Sums, Tallies
from refeval.datasets.class_names import fold_classes
from refeval.stats.arrays import hash_rows, mean_of_defined, ratio, runs
from refeval.tasks.overlap import first_that_holds
from refeval.tasks.segmentation.confusion import Absent, Cells, SemanticSettings


@dataclass(frozen=True)
class PerClass:
    """An entry for each class that an image has in its label or its prediction, sorted by class and then image."""

    size: int
    class_count: int
    """The classes that are not ignored."""
    samples: Indices
    classes: Indices
    shared: Indices
    true: Indices
    predicted: Indices
    rim_shared: Indices
    rim_union: Indices
    rim_true: Indices

    @classmethod
    def of(cls, cells: Cells) -> "PerClass":
        count = len(cells.classes.names)
        # Each cell counts once for its true class and once for its predicted one.
        keys = np.concatenate([cells.truths, cells.predictions]) * cells.size + np.tile(
            cells.samples, 2
        )
        order = np.argsort(keys, kind="stable")[: int((keys < count * cells.size).sum())]
        starts = runs(keys[order])[0] if len(order) else order
        right, never = cells.truths == cells.predictions, np.zeros(len(cells.pixels), dtype=bool)

        def total(as_true: Flags, as_predicted: Flags) -> Indices:
            pixels = np.concatenate([cells.pixels * as_true, cells.pixels * as_predicted])[order]
            return np.add.reduceat(pixels, starts) if len(starts) else pixels

        classes, samples = np.divmod(keys[order][starts], cells.size)
        rim_shared = total(right & (cells.rims == 3), never)
        rim_union = total(cells.rims & 1 > 0, cells.rims & 2 > 0) - rim_shared
        areas = total(right, never), total(~never, never), total(never, ~never)
        counted = len(set(range(count)) - set(cells.classes.ignore))
        return cls(
            cells.size,
            counted,
            samples,
            classes,
            *areas,
            rim_shared,
            rim_union,
            total(cells.rims & 1 > 0, never),
        )

    def perfect(self) -> "PerClass":
        return replace(
            self,
            shared=self.true,
            predicted=self.true,
            rim_shared=self.rim_true,
            rim_union=self.rim_true,
        )

    @property
    def union(self) -> Indices:
        return self.true + self.predicted - self.shared

    @property
    def ious(self) -> Floats:
        return ratio(self.shared, self.union, 0.0)

    def per_image(self, values: Any) -> Floats:
        return np.bincount(self.samples, values, self.size).astype(float)

    def image_scores(self, absent: Absent) -> Floats:
        """Each image's mean over classes. NaN for an image that is all void."""
        present = self.per_image(self.true > 0 if absent == "label" else self.union > 0)
        total = self.per_image(self.ious)
        if absent == "one":
            return np.where(
                present > 0, (total + self.class_count - present) / self.class_count, np.nan
            )
        return ratio(total, present)

    def causes(self) -> Categories:
        conditions: dict[str | None, Flags] = {
            "class-missed": (self.true > 0) & (self.shared == 0),
            "class-invented": self.true == 0,
            "poor-overlap": self.ious < 0.5,
        }
        return first_that_holds(
            {cause: self.per_image(holds) > 0 for cause, holds in conditions.items()}
        )

    def hashes(self, shapes: list[tuple[int, ...]]) -> Hashes:
        """From each label's size and the area of each of its classes."""
        hashes = hash_rows(np.array(shapes))
        np.add.at(
            hashes,
            self.samples,
            hash_rows(np.column_stack([self.classes, self.true])) * (self.true > 0),
        )
        return hashes

    def tallies(self, settings: SemanticSettings) -> Tallies:
        scores = self.image_scores(settings.absent)
        entries = {
            "images": Entries(~np.isnan(scores)),
            "mIoU_image": Entries(np.nan_to_num(scores)),
        }
        by_class: dict[str, Any] = {
            "shared": self.shared,
            "true": self.true,
            "predicted": self.predicted,
        }
        if "mIoU_class" in settings.metrics:
            by_class |= {"IoU": self.ious, "labelled": self.true > 0}
        if "Boundary_IoU" in settings.metrics:
            by_class |= {"rim-shared": self.rim_shared, "rim-union": self.rim_union}
        if "mIoU_torchmetrics" in settings.metrics:
            entries |= {
                "pairs": Entries(self.per_image(self.union > 0)),
                "pair-IoU": Entries(self.per_image(self.ious)),
            }
        for start, length in zip(*runs(self.classes), strict=True) if len(self.classes) else ():
            span = slice(start, start + length)
            for name, values in by_class.items():
                entries[f"{name}:{self.classes[start]}"] = Entries(values[span], self.samples[span])
        return Tallies(self.size, dict(sorted(entries.items())))


def compute(sums: Sums, settings: SemanticSettings) -> dict[str, Floats]:
    classes = sorted({int(name.partition(":")[2]) for name in sums if ":" in name}) or [0]

    def by_class(name: str) -> Floats:
        return np.array([sums[f"{name}:{index}"] for index in classes])

    shared, true, predicted = map(by_class, ("shared", "true", "predicted"))
    ious = ratio(shared, true + predicted - shared)
    values = {
        "mIoU": mean_of_defined(ious),
        "mIoU_image": ratio(sums["mIoU_image"], sums["images"]),
        "pixel_acc": ratio(shared.sum(axis=0), true.sum(axis=0)),
        "mean_acc": mean_of_defined(ratio(shared, true)),
        "fwIoU": ratio((true * np.nan_to_num(ious)).sum(axis=0), true.sum(axis=0)),
        "Dice": mean_of_defined(ratio(2 * shared, true + predicted)),
        "mIoU_torchmetrics": ratio(sums["pair-IoU"], sums["pairs"]),
    }
    for name, parts in {
        "mIoU_class": ("IoU", "labelled"),
        "Boundary_IoU": ("rim-shared", "rim-union"),
    }.items():
        if name in settings.metrics:
            values[name] = mean_of_defined(ratio(by_class(parts[0]), by_class(parts[1])))
    if settings.fold is not None:
        is_novel = np.array([index in fold_classes("pascal5i", settings.fold) for index in classes])
        is_base = ~is_novel & ((np.array(classes) > 0) | settings.background_is_base)
        base, novel = mean_of_defined(ious[is_base]), mean_of_defined(ious[is_novel])
        harmonic = np.where(base + novel == 0, 0.0, ratio(2 * base * novel, base + novel))
        values |= {"mIoU_base": base, "mIoU_novel": novel, "mIoU_harmonic": harmonic}
    return {name: values[name] for name in settings.reported}
