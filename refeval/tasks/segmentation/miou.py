"""The semantic metrics: each image's areas by class, their tallies, and the scores."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from refeval.core.columns import Categories, Flags, Floats, Hashes, Indices
from refeval.core.tallies import Entries, Sums, Tallies
from refeval.datasets.folds import fold_classes
from refeval.stats.arrays import hash_rows, mean_of_defined, ratio, runs
from refeval.tasks.overlap import HIT_IOU, first_that_holds
from refeval.tasks.segmentation.categories import category_metrics
from refeval.tasks.segmentation.confusion import Cells
from refeval.tasks.segmentation.counting import PREDICTED_RIM, TRUE_RIM
from refeval.tasks.segmentation.settings import Absent, SemanticSettings


@dataclass(frozen=True)
class PerClass:
    """Areas in pixels, with an entry for each class in an image's label or prediction.

    The entries are sorted by class, and then by image.
    """

    size: int
    """The number of images."""
    class_count: int
    """The number of classes that means are taken over."""
    is_averaged: Flags
    """For each entry, whether its class is one of those."""
    samples: Indices
    classes: Indices
    shared: Indices
    true: Indices
    predicted: Indices
    rim_shared: Indices
    rim_union: Indices
    rim_true: Indices

    @classmethod
    def of(cls, cells: Cells) -> Self:
        """Add up the cells of the images' confusion matrices by class and image."""
        # Each cell counts towards two entries: that of its true class and that of its predicted.
        true_keys = cells.truths * cells.size + cells.samples
        predicted_keys = cells.predictions * cells.size + cells.samples
        keys, entries = np.unique(np.concatenate([true_keys, predicted_keys]), return_inverse=True)
        true_entries, predicted_entries = np.split(entries, 2)
        classes, samples = np.divmod(keys, cells.size)
        is_class = classes < len(cells.classes.names)

        def area(entries: Indices, chosen: Flags | slice = slice(None)) -> Indices:
            sums = np.bincount(entries[chosen], weights=cells.pixels[chosen], minlength=len(keys))
            return sums[is_class].astype(np.int64)

        is_right = cells.truths == cells.predictions
        in_true_rim = (cells.rims & TRUE_RIM) > 0
        in_predicted_rim = (cells.rims & PREDICTED_RIM) > 0
        rim_true = area(true_entries, in_true_rim)
        rim_predicted = area(predicted_entries, in_predicted_rim)
        rim_shared = area(true_entries, is_right & in_true_rim & in_predicted_rim)
        averaged = {*(cells.classes.mean_over or range(len(cells.classes.names)))}
        averaged -= set(cells.classes.ignore)
        return cls(
            size=cells.size,
            class_count=len(averaged),
            is_averaged=np.isin(classes[is_class], list(averaged)),
            samples=samples[is_class],
            classes=classes[is_class],
            shared=area(true_entries, is_right),
            true=area(true_entries),
            predicted=area(predicted_entries),
            rim_shared=rim_shared,
            rim_union=rim_true + rim_predicted - rim_shared,
            rim_true=rim_true,
        )

    def perfect(self) -> Self:
        """Give the areas as they would be if each prediction were its label."""
        return replace(
            self,
            shared=self.true,
            predicted=self.true,
            rim_shared=self.rim_true,
            rim_union=self.rim_true,
        )

    @property
    def union(self) -> Indices:
        """The pixels that have the entry's class in the label or in the prediction."""
        return self.true + self.predicted - self.shared

    @property
    def ious(self) -> Floats:
        """The IoU of each entry, which is 0 where the union is empty."""
        return ratio(self.shared, self.union, 0.0)

    def per_image(self, values: Any) -> Floats:
        """Sum a value of each entry by image, over the classes that means are taken over."""
        weights = values * self.is_averaged
        return np.bincount(self.samples, weights, minlength=self.size).astype(float)

    def image_scores(self, absent: Absent) -> Floats:
        """Give each image's mean IoU over classes, or NaN for an image that is all void."""
        areas = self.true if absent == "label" else self.union
        present = self.per_image(areas > 0)
        total = self.per_image(self.ious)
        if absent != "one":
            return ratio(total, present)
        total_with_ones = total + self.class_count - present
        return np.where(present > 0, total_with_ones / self.class_count, np.nan)

    def causes(self) -> Categories:
        """Give each image the worst fault that one of its classes has, or None."""
        missed = (self.true > 0) & (self.shared == 0)
        invented = self.true == 0
        poor = self.ious < HIT_IOU
        return first_that_holds(
            {
                "class-missed": self.per_image(missed) > 0,
                "class-invented": self.per_image(invented) > 0,
                "poor-overlap": self.per_image(poor) > 0,
            }
        )

    def hashes(self, shapes: list[tuple[int, ...]]) -> Hashes:
        """Hash each label by its shape and the area of each of its classes."""
        hashes = hash_rows(np.array(shapes))
        area_hashes = hash_rows(np.column_stack([self.classes, self.true]))
        in_label = self.true > 0
        np.add.at(hashes, self.samples[in_label], area_hashes[in_label])
        return hashes

    def tallies(self, settings: SemanticSettings) -> Tallies:
        """Give each image's part in the sums that `compute` takes, such as `shared:CLASS`."""
        scores = self.image_scores(settings.absent)
        entries = {
            "images": Entries(~np.isnan(scores)),
            "mIoU_image": Entries(np.nan_to_num(scores)),
        }
        if "mIoU_torchmetrics" in settings.metrics:
            entries["pairs"] = Entries(self.per_image(self.union > 0))
            entries["pair-IoU"] = Entries(self.per_image(self.ious))

        columns: dict[str, Any] = {
            "shared": self.shared,
            "true": self.true,
            "predicted": self.predicted,
        }
        if "mIoU_class" in settings.metrics:
            columns["IoU"] = self.ious
            columns["labelled"] = self.true > 0
        if "Boundary_IoU" in settings.metrics:
            columns["rim-shared"] = self.rim_shared
            columns["rim-union"] = self.rim_union

        starts, lengths = runs(self.classes)
        for start, length in zip(starts, lengths, strict=True):
            index = self.classes[start]
            span = slice(start, start + length)
            for name, values in columns.items():
                entries[f"{name}:{index}"] = Entries(values[span], self.samples[span])
        return Tallies(self.size, dict(sorted(entries.items())))


def compute(sums: Sums, settings: SemanticSettings, mean_over: Sequence[int]) -> dict[str, Floats]:
    """Compute the metrics that the settings ask for, from the sums of the images' tallies."""
    tallied = set()
    for name in sums:
        kind, _, index = name.partition(":")
        if kind in ("true", "predicted"):
            tallied.add(int(index))
    classes = sorted(tallied) or [0]
    is_averaged = np.isin(classes, mean_over or classes)

    def by_class(name: str) -> Floats:
        return np.array([sums[f"{name}:{index}"] for index in classes])

    def mean(values: Floats) -> Floats:
        return mean_of_defined(values[is_averaged])

    shared = by_class("shared")
    true = by_class("true")
    predicted = by_class("predicted")
    ious = ratio(shared, true + predicted - shared)
    values = {
        "mIoU": mean(ious),
        "mIoU_image": ratio(sums["mIoU_image"], sums["images"]),
        "pixel_acc": ratio(shared.sum(axis=0), true.sum(axis=0)),
        "mean_acc": mean(ratio(shared, true)),
        "fwIoU": ratio((true * np.nan_to_num(ious)).sum(axis=0), true.sum(axis=0)),
        "Dice": mean(ratio(2 * shared, true + predicted)),
        "mIoU_torchmetrics": ratio(sums["pair-IoU"], sums["pairs"]),
        **category_metrics(sums),
    }
    if "mIoU_class" in settings.metrics:
        values["mIoU_class"] = mean(ratio(by_class("IoU"), by_class("labelled")))
    if "Boundary_IoU" in settings.metrics:
        values["Boundary_IoU"] = mean(ratio(by_class("rim-shared"), by_class("rim-union")))
    if "mIoU_detectron2" in settings.metrics:
        values["mIoU_detectron2"] = mean(np.where(true > 0, ious, np.nan))
    if settings.fold is not None:
        values |= _base_and_novel(ious, classes, settings.fold, settings.background_is_base)
    return {name: values[name] for name in settings.reported if name in values}


def _base_and_novel(
    ious: Floats, classes: list[int], fold: int, background_is_base: bool
) -> dict[str, Floats]:
    """Average the classes of a fold of PASCAL-5i, which are novel, apart from the others."""
    is_novel = np.isin(classes, fold_classes("pascal5i", fold))
    is_base = ~is_novel
    if not background_is_base:
        is_base &= np.array(classes) > 0
    base = mean_of_defined(ious[is_base])
    novel = mean_of_defined(ious[is_novel])
    harmonic = np.where(base + novel == 0, 0.0, ratio(2 * base * novel, base + novel))
    return {"mIoU_base": base, "mIoU_novel": novel, "mIoU_harmonic": harmonic}


def class_ious(confusion: Indices) -> Floats:
    """Give each class's IoU in a confusion matrix, or NaN for a class that is on neither side."""
    shared = np.diag(confusion)
    true = confusion.sum(axis=1)
    predicted = confusion[:, :-1].sum(axis=0)
    return ratio(shared, true + predicted - shared)


def pooled_miou(confusion: Indices, mean_over: Sequence[int] = ()) -> float:
    """Give the mIoU of a confusion matrix, over some classes or over all."""
    ious = class_ious(confusion)
    if mean_over:
        ious = ious[list(mean_over)]
    return float(mean_of_defined(ious))
