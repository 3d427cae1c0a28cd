"""A seeded list of PASCAL-5i episodes, so that two methods can be scored on the same ones."""

import random
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

from refeval.core.config import Integer, Positive, Settings, UserPath
from refeval.core.errors import RefevalError
from refeval.core.messages import first_few
from refeval.datasets import voc
from refeval.datasets.folds import Fold, fold_classes
from refeval.formats.labels.folders import labels_under
from refeval.formats.labels.label import VOC_LEGEND
from refeval.formats.labels.reader import read_label
from refeval.formats.pixels import histogram
from refeval.formats.text import read_ids
from refeval.runtime.progress import progress
from refeval.runtime.workers import parallel_map, worker_count
from refeval.tasks.segmentation.episodes import FORMAT

_LABELS_PER_BATCH = 64
_LABELS_PER_WORKER = 300


class EpisodeSettings(Settings):
    """Which episodes to draw. docs/config.md explains each key."""

    voc_dir: UserPath | None = None
    fold: Fold | None = None
    shots: Positive = 1
    count: Positive | None = None
    seed: Integer = 0
    min_pixels: Positive = 2048
    """PFENet's value: smaller objects vanish in a backbone's feature map."""
    list: UserPath | None = None
    out: UserPath | None = None
    workers: Positive | None = None


def find_labels(folder: Path, list_file: Path | None) -> tuple[Path, dict[str, str]]:
    """Find the labels' folder, and each listed image's label. A VOC root lists its val set."""
    root = voc.find_voc_root(folder)
    folders = [folder]
    if root:
        folders = voc.label_folders(root, augmented=True)
        list_file = list_file or voc.val_list(root)

    labels: dict[str, str] = {}
    for label_folder in reversed(folders):  # So that the first folder's labels win.
        if label_folder.is_dir():
            labels |= labels_under(label_folder)
    if not labels:
        remedy = "Give VOC2012, or a folder of its labels."
        raise RefevalError("it holds no labels", where=folder, remedy=remedy)
    if not list_file:
        return root or folder, labels

    listed = read_ids(list_file)
    lacking = set(listed) - labels.keys()
    if lacking:
        cause = f"{len(lacking):,} of its ids have no label in {folders[0]}: {first_few(lacking)}"
        remedy = "Run refeval fix-labels, or give another --list."
        raise RefevalError(cause, where=list_file, remedy=remedy)
    return root or folder, {name: labels[name] for name in listed}


def images_by_class(
    labels: dict[str, str], fold: int, settings: EpisodeSettings
) -> dict[int, list[str]]:
    """List, for each class of a fold, the images that have enough pixels of it."""
    names = sorted(labels)
    batches = []
    for start in range(0, len(names), _LABELS_PER_BATCH):
        batches.append([labels[name] for name in names[start : start + _LABELS_PER_BATCH]])
    workers = worker_count(settings.workers, len(names), _LABELS_PER_WORKER)
    areas: list[dict[int, int]] = []
    with progress("Labels", len(names), "label") as advance:
        for batch in parallel_map(_areas_of_classes, batches, workers):
            areas += batch
            advance(len(batch))

    pools: dict[int, list[str]] = {index: [] for index in fold_classes("pascal5i", fold)}
    for name, own_areas in zip(names, areas, strict=True):
        for index, pool in pools.items():
            if own_areas.get(index, 0) >= settings.min_pixels:
                pool.append(name)
    return pools


def _areas_of_classes(paths: list[str]) -> list[dict[int, int]]:
    return [histogram(read_label(path, VOC_LEGEND).indices) for path in paths]


def draw(pools: dict[int, list[str]], settings: EpisodeSettings) -> list[dict[str, Any]]:
    """Draw the episodes' rows. Each pair of image and class comes once before any comes again."""
    # Only `random()` is promised to stay the same from one Python to the next.
    chance = random.Random(settings.seed).random
    pairs = []
    for index, pool in pools.items():
        pairs += [(image, index) for image in pool]
    total = settings.count or len(pairs)

    times_drawn: Counter[str] = Counter()
    rows: list[dict[str, Any]] = []
    while len(rows) < total:
        shuffled = sorted(pairs, key=lambda _: chance())
        for image, index in shuffled[: total - len(rows)]:
            name = f"{image}__{index:02}"
            times_drawn[name] += 1
            if times_drawn[name] > 1:
                name = f"{name}__{times_drawn[name]}"
            row = {
                "format": FORMAT,
                "id": name,
                "image": image,
                "class": index,
                "fold": settings.fold,
                "seed": settings.seed,
                "supports": _draw_supports(pools[index], image, settings.shots, chance),
            }
            rows.append(row)
    return rows


def _draw_supports(
    pool: list[str], query: str, shots: int, chance: Callable[[], float]
) -> list[str]:
    supports: list[str] = []
    while len(supports) < shots:
        image = pool[int(chance() * len(pool))]
        if image != query and image not in supports:
            supports.append(image)
    return supports
