"""`refeval episodes`: find each class's images, draw episodes from them, and write the list."""

import json
from pathlib import Path
from typing import NamedTuple

from refeval.commands.options import resolve_all
from refeval.core.config import Options
from refeval.core.errors import RefevalError
from refeval.core.messages import Finding, count, warning
from refeval.datasets.folds import names_of
from refeval.labels.episodes import EpisodeSettings, draw, find_labels, images_by_class
from refeval.runtime.files import replacing, require_free

_KEYS = ["format", "id", "image", "class", "fold", "seed", "supports"]


class Drawn(NamedTuple):
    """A list of episodes as JSON Lines, where its labels are from, and where it was saved."""

    text: str
    size: int
    labels: Path
    file: Path | None
    findings: list[Finding]


def episodes_with(options: Options) -> Drawn:
    """Draw the episodes that the options ask for, and save them if they say where."""
    settings = resolve_all(EpisodeSettings, options)
    if settings.voc_dir is None or settings.fold is None:
        remedy = "Give both: refeval episodes VOC_DIR --fold 0."
        raise RefevalError("a folder and a fold are needed", remedy=remedy)

    file = settings.out
    if file and not file.suffix:
        file /= "episodes.jsonl"
    if file:
        require_free(file, _is_our_list)

    folder, labels = find_labels(settings.voc_dir, settings.list)
    pools = images_by_class(labels, settings.fold, settings)
    findings = _drop_small_pools(pools, settings, folder)
    rows = draw(pools, settings)

    text = "".join(json.dumps(row) + "\n" for row in rows)
    if file:
        with replacing(file) as stream:
            stream.write(text.encode())
    return Drawn(text, len(rows), folder, file, findings)


def _is_our_list(start: bytes) -> bool:
    """Tell our list by its exact keys. With a prediction added to each row, it is the user's."""
    try:
        return list(json.loads(start.partition(b"\n")[0])) == _KEYS
    except (ValueError, TypeError, RecursionError):
        return False


def _drop_small_pools(
    pools: dict[int, list[str]], settings: EpisodeSettings, folder: Path
) -> list[Finding]:
    """Remove the classes that have too few images for one episode, and warn of them."""
    needed = settings.shots + 1
    dropped = []
    for index, images in list(pools.items()):
        if len(images) < needed:
            dropped.append(f"{names_of('pascal5i')[index]} ({len(images)})")
            del pools[index]
    if not dropped:
        return []

    problem = (
        f"{count(settings.shots, 'shot')} and a query take {needed} images with "
        f"{settings.min_pixels:,} pixels of the class, and there are fewer of {', '.join(dropped)}"
    )
    remedy = "Lower --shots or --min-pixels, or give more images with --list."
    if not pools:
        raise RefevalError(problem, where=folder, remedy=remedy)
    return [warning("classes-without-episodes", f"{problem}. {remedy}")]
