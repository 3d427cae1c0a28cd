"""A seeded list of PASCAL-5i episodes, so that two methods can be scored on the same ones."""

import json
import random
from collections import Counter
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Annotated, Any

from refeval.core.conversion import Positive
from refeval.core.errors import RefevalError
from refeval.core.messages import Finding, count, first_few, warning
from refeval.core.options import Options, build_alone
from refeval.datasets import class_names, voc
from refeval.datasets.class_names import fold_classes, fold_number
from refeval.formats.labels.folders import labels_under
from refeval.formats.labels.label import VOC_LEGEND
from refeval.formats.labels.reader import read_label
from refeval.formats.pixels import histogram
from refeval.formats.text import read_ids
from refeval.runtime.files import replacing
from refeval.runtime.progress import progress
from refeval.runtime.workers import parallel_map, worker_count
from refeval.tasks.segmentation.episodes import FORMAT

_BATCH = 64


@dataclass(frozen=True)
class EpisodeOptions:
    voc_dir: Path | None = None
    fold: Annotated[int | None, fold_number] = None
    shots: Positive = 1
    count: Positive | None = None
    seed: int = 0
    # PFENet's: smaller objects vanish in a backbone's feature map.
    min_pixels: Positive = 2048
    list: Path | None = None
    out: Path | None = None
    workers: Positive | None = None


@dataclass(frozen=True)
class Drawn:
    text: str
    size: int
    labels: Path
    file: Path | None
    findings: list[Finding]


def draw_episodes(given: Options) -> Drawn:
    options = build_alone(EpisodeOptions, given)
    if options.voc_dir is None or options.fold is None:
        raise RefevalError(
            "a folder and a fold are needed", remedy="Give both: refeval episodes VOC_DIR --fold 0."
        )
    folder, labels = _labels(options.voc_dir, options.list)
    areas = _areas(labels, options.workers)
    pools = {
        index: [name for name in sorted(labels) if areas[name].get(index, 0) >= options.min_pixels]
        for index in fold_classes("pascal5i", options.fold)
    }
    too_few = [
        f"{class_names.VOC[index]} ({len(pool)})"
        for index, pool in pools.items()
        if len(pool) <= options.shots
    ]
    problem = (
        f"{count(options.shots, 'shot')} and a query take {options.shots + 1} images with {options.min_pixels:,} "
        f"pixels of the class, and there are fewer of {', '.join(too_few)}"
    )
    remedy = "Lower --shots or --min-pixels, or give more images with --list."
    if len(too_few) == len(pools):
        raise RefevalError(problem, where=folder, remedy=remedy)
    rows = _draw(
        {index: pool for index, pool in pools.items() if len(pool) > options.shots}, options
    )
    text = "".join(json.dumps(row) + "\n" for row in rows)
    file = options.out if not options.out or options.out.suffix else options.out / "episodes.jsonl"
    if file:
        with replacing(file) as stream:
            stream.write(text.encode())
    findings = [warning("classes-without-episodes", f"{problem}. {remedy}")] if too_few else []
    return Drawn(text, len(rows), folder, file, findings)


def _labels(folder: Path, list_file: Path | None) -> tuple[Path, dict[str, str]]:
    root = voc.find_voc_root(folder)
    folders = voc.label_folders(root, augmented=True) if root else [folder]
    labels = {
        name: path
        for each in reversed(folders)
        if each.is_dir()
        for name, path in labels_under(each).items()
    }
    if not labels:
        raise RefevalError(
            "it holds no labels", where=folder, remedy="Give VOC2012, or a folder of its labels."
        )
    if list_file := list_file or (voc.val_list(root) if root else None):
        listed = read_ids(list_file)
        if lacking := set(listed) - labels.keys():
            cause = (
                f"{len(lacking):,} of its ids have no label in {folders[0]}: {first_few(lacking)}"
            )
            raise RefevalError(
                cause, where=list_file, remedy="Run refeval fix-labels, or give another --list."
            )
        labels = {name: labels[name] for name in listed}
    return root or folder, labels


def _count_batch(paths: list[str]) -> list[dict[int, int]]:
    return [histogram(read_label(path, VOC_LEGEND).indices) for path in paths]


def _areas(labels: dict[str, str], workers: int | None) -> dict[str, dict[int, int]]:
    paths = list(labels.values())
    batches = (paths[start : start + _BATCH] for start in range(0, len(paths), _BATCH))
    areas: list[dict[int, int]] = []
    with progress("Labels", len(paths), "label") as advance:
        for batch in parallel_map(_count_batch, batches, worker_count(workers, len(paths), 300)):
            areas += batch
            advance(len(batch))
    return dict(zip(labels, areas, strict=True))


def _draw(pools: dict[int, list[str]], options: EpisodeOptions) -> list[dict[str, Any]]:
    """Each pair of image and class comes once before any comes again."""
    # Only `random()` is promised to stay the same from one Python to the next.
    chance = random.Random(options.seed).random
    pairs = [(image, index) for index, pool in pools.items() for image in pool]
    total = options.count or len(pairs)
    laps = (
        pair
        for _ in range(total // len(pairs) + 1)
        for pair in sorted(pairs, key=lambda _: chance())
    )
    seen: Counter[str] = Counter()
    rows = []
    for image, index in islice(laps, total):
        supports: dict[str, None] = {}
        while len(supports) < options.shots:
            if (other := pools[index][int(chance() * len(pools[index]))]) != image:
                supports[other] = None
        seen[name := f"{image}__{index:02}"] += 1
        row = {
            "format": FORMAT,
            "id": name if seen[name] == 1 else f"{name}__{seen[name]}",
            "image": image,
        }
        rows.append(
            row
            | {
                "class": index,
                "fold": options.fold,
                "seed": options.seed,
                "supports": list(supports),
            }
        )
    return rows
