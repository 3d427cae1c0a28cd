"""Cityscapes' other three numbers: IoU by category, and both IoUs with instances weighed alike.

An instance weighs its class's average size over its own. So its pixels add up to that average, and
a small car counts as much as a large one. False positives belong to no instance, and weigh 1.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from refeval.core.columns import Floats, Indices
from refeval.core.tallies import Entries, Sums
from refeval.stats.arrays import mean_of_defined, ratio
from refeval.tasks.segmentation.confusion import Cells
from refeval.tasks.segmentation.scheme import Scheme

_METRICS = ("mIoU_category", "iIoU", "iIoU_category")
_NO_GROUP = -1


def category_tallies(cells: Cells, instances: Cells | None, scheme: Scheme) -> dict[str, Entries]:
    """Tally `METRIC-shared:N` and `METRIC-union:N` for each metric that the classes allow.

    `instances` are the cells within instances, whose pixels are shares of their instance.
    """
    classes = scheme.classes
    tallies = _tallies("mIoU_category", classes.categories, cells, cells, {})
    if not instances:
        return tallies

    sizes = np.zeros(len(classes.names))
    sizes[list(classes.instance_sizes)] = list(classes.instance_sizes.values())
    weighted = replace(instances, pixels=instances.pixels * sizes[instances.truths])
    alone = [(index,) if size else () for index, size in enumerate(sizes)]
    tallies |= _tallies("iIoU", alone, cells, weighted, {})

    of_instances = [each if sizes[list(each)].all() else () for each in classes.categories]
    void_in_category = scheme.predictions.void_in_category if scheme.predictions else {}
    return tallies | _tallies("iIoU_category", of_instances, cells, weighted, void_in_category)


def _tallies(
    metric: str,
    groups: Sequence[Sequence[int]],
    cells: Cells,
    weighted: Cells,
    group_of_void: Mapping[int, int],
) -> dict[str, Entries]:
    """Tally each group of classes: hits and misses from `weighted`, false alarms from `cells`."""
    group_of_class = np.full(len(cells.classes.names) + 1, _NO_GROUP)
    for number, group in enumerate(groups):
        group_of_class[list(group)] = number

    def predicted_groups(cells: Cells) -> Indices:
        predicted: Indices = group_of_class[cells.predictions]
        for value, number in group_of_void.items():
            predicted[cells.values == value] = number
        return predicted

    true = group_of_class[cells.truths]
    predicted = predicted_groups(cells)
    weighted_true = group_of_class[weighted.truths]
    is_hit = weighted_true == predicted_groups(weighted)
    tallies = {}
    for number, group in enumerate(groups):
        if not group:
            continue
        own = weighted.pixels * (weighted_true == number)
        false = cells.pixels * ((predicted == number) & (true != number))
        union = _by_image(weighted, own) + _by_image(cells, false)
        tallies[f"{metric}-shared:{number}"] = Entries(_by_image(weighted, own * is_hit))
        tallies[f"{metric}-union:{number}"] = Entries(union)
    return tallies


def _by_image(cells: Cells, pixels: Floats) -> Floats:
    return np.bincount(cells.samples, pixels, minlength=cells.size).astype(float)


def category_metrics(sums: Sums) -> dict[str, Floats]:
    """Compute those of the three metrics that were tallied."""
    values = {}
    for metric in _METRICS:
        unions = [name for name in sums if name.startswith(f"{metric}-union:")]
        ious = [ratio(sums[name.replace("-union:", "-shared:")], sums[name]) for name in unions]
        if ious:
            values[metric] = mean_of_defined(np.array(ious))
    return values
