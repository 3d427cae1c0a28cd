"""Episodes: which image and class each row is about, and which rows a list of episodes expects."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from refeval.core.errors import RefevalError, unknown_format
from refeval.core.phrases import count, first_few, quote
from refeval.core.rows import Rows
from refeval.datasets import class_names
from refeval.formats.id_lists import id_in, read_lines
from refeval.formats.roles import NO_COLUMN
from refeval.formats.sources import read_tables
from refeval.formats.table import find_column
from refeval.formats.values import as_names
from refeval.formats.vocabulary import CLASS_COLUMNS

FORMAT = 1

_HSNET = re.compile(r"(.+?)__(\d+)(?:__\d+)?")


class Episode(NamedTuple):
    id: str | None
    image: str
    class_name: str
    """A number, or a name."""
    fold: str | None
    seed: str | None


class EpisodeList(NamedTuple):
    episodes: list[Episode]
    cycles: bool
    """HSNet goes round its list until it has 1,000 episodes, so each may come more than once."""


def _names(rows: Rows, *columns: str) -> list[str | None]:
    found = (rows.roles.get(name) or find_column(rows.tags, name) for name in columns)
    return as_names(next(filter(None, found), [None] * rows.size))


def episodes_in(rows: Rows, listed: Sequence[Episode] = ()) -> list[Episode]:
    """A row that gives only its id takes the rest from the list, or from an id such as `2007_000033__01`."""
    by_id = {episode.id: episode for episode in listed}
    columns = [_names(rows, *names) for names in (("id",), ("image", "query"), CLASS_COLUMNS, ("fold",), ("seed",))]
    episodes = []
    for row, (name, image, class_name, fold, seed) in enumerate(zip(*columns, strict=True)):
        parts = _HSNET.fullmatch(name or "")
        known = by_id[name][1:3] if name in by_id else parts.groups() if parts else (name, None)
        image, class_name = image or known[0], class_name or known[1]
        if not (image and class_name):
            remedy = 'Write each episode as {"id", "image", "class", "prediction"}.'
            raise RefevalError(
                f"this row has no {'class' if image else 'image'}", where=rows.locate(row), remedy=remedy
            )
        name = None if rows.paths.get("id") == NO_COLUMN else name
        episodes.append(Episode(name, id_in(image), class_name.lstrip("0") or "0", fold, seed))
    return episodes


def read_episode_list(path: Path) -> EpisodeList:
    lines = [line for _, line in read_lines(path)]
    if lines and (first := _HSNET.fullmatch(lines[0])) and not first[1].startswith("{"):
        rows = Rows(str(path), len(lines), lambda row: f"{path}, entry {row + 1}", {"id": lines}, {})
        return EpisodeList(episodes_in(rows), cycles=True)
    (table,) = read_tables([path])
    if (versions := set(as_names(table.column("format") or []))) - {str(FORMAT)}:
        raise unknown_format(first_few(map(str, versions)), FORMAT, path)
    return EpisodeList(episodes_in(Rows(table.source, table.size, table.locate, {}, {}, table.columns)), cycles=False)


def class_number(class_name: str, names: Sequence[str]) -> int | None:
    if class_name.isascii() and class_name.isdigit() and len(class_name) < 9:
        return int(class_name) if 0 < int(class_name) < len(names) else None
    squeezed = [re.sub("[^a-z]", "", name.lower()) for name in (class_name, *names[1:])]
    return squeezed.index(squeezed[0], 1) if squeezed[0] in squeezed[1:] else None


def fits_pascal(episodes: Sequence[Episode]) -> bool:
    classes = {episode.class_name for episode in episodes} - {"0"}
    is_coco = re.fullmatch(r"COCO_.*|\d{12}", episodes[0].image)
    return not is_coco and all(class_number(name, class_names.VOC) for name in classes)


def unanswered(rows: Rows, answered: Sequence[Episode], listed: EpisodeList, source: Path) -> list[Episode]:
    """The listed episodes that have no row. Each seed of the predictions must answer them all."""
    list_has_seeds = len({episode.seed for episode in listed.episodes}) > 1
    seeds = [None] if list_has_seeds else list(dict.fromkeys(episode.seed for episode in answered))
    waiting: dict[tuple[str | None, str, str], list[Episode]] = defaultdict(list)
    for seed in seeds:
        for episode in listed.episodes:
            episode = episode if list_has_seeds else episode._replace(seed=seed)
            waiting[episode.seed, episode.image, episode.class_name].append(episode)
    strangers = []
    for row, episode in enumerate(answered):
        same = waiting.get((episode.seed, episode.image, episode.class_name))
        if same:
            same.pop(next((place for place, other in enumerate(same) if other.id == episode.id), 0))
        elif same is None or not listed.cycles:
            strangers.append(row)
    if strangers:
        names = first_few(answered[row].id or quote(answered[row][1:3]) for row in strangers)
        cause = f"{count(len(strangers), 'episode is', 'episodes are')} not in {source}, or not so often: {names}"
        raise RefevalError(cause, where=rows.locate(strangers[0]), remedy="Give the list that the model was run on.")
    return [episode for same in waiting.values() for episode in same]
