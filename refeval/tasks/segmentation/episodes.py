"""Read few-shot episodes from rows or from a list, and find the listed ones that have no answer."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from refeval.core.errors import RefevalError, unknown_format
from refeval.core.join import join
from refeval.core.messages import count, first_few, quote
from refeval.core.samples import Rows
from refeval.formats.binary_tables import binary_kind
from refeval.formats.finder import NO_COLUMN
from refeval.formats.sources import Reader
from refeval.formats.table import find_column
from refeval.formats.text import id_in, read_lines
from refeval.formats.values import as_names
from refeval.formats.vocabulary import Vocabulary
from refeval.tasks.segmentation.recognition import CLASS_COLUMNS

# The version of the lists that `refeval episodes` writes.
FORMAT = 1

# HSNet's ids, such as `2007_000033__01`, perhaps with a count after them.
_HSNET_ID = re.compile(r"(?P<image>.+?)__(?P<class>\d+)(?:__\d+)?")


class Episode(NamedTuple):
    """One query image, and the class to find in it."""

    id: str | None
    image: str
    class_name: str
    """A number without leading zeros, or a name."""
    fold: str | None
    seed: str | None


class EpisodeList(NamedTuple):
    """The episodes that a model was to answer."""

    path: Path
    episodes: list[Episode]
    cycles: bool
    """Whether each may be answered again: HSNet goes round its list until it has 1,000."""


# Reading.


def episodes_in(rows: Rows, listed: Sequence[Episode] = ()) -> list[Episode]:
    """Read an episode from each row.

    A row that lacks its image or class takes them from the listed episode with its id, or else
    from the id itself.
    """
    listed_by_id = {episode.id: episode for episode in listed}
    ids = _first_column(rows, "id")
    images = _first_column(rows, "image", "query")
    class_names = _first_column(rows, *CLASS_COLUMNS)
    folds = _first_column(rows, "fold")
    seeds = _first_column(rows, "seed")
    keeps_ids = rows.paths.get("id") != NO_COLUMN

    episodes = []
    for row, name in enumerate(ids):
        implied = listed_by_id.get(name) or _implied_by_id(name or "")
        image = images[row] or implied.image
        class_name = class_names[row] or implied.class_name
        if not image or not class_name:
            lacking = "class" if image else "image"
            remedy = 'Write each episode as {"id", "image", "class", "prediction"}.'
            raise RefevalError(f"this row has no {lacking}", where=rows.locate(row), remedy=remedy)
        episode = Episode(
            id=name if keeps_ids else None,
            image=id_in(image),
            class_name=class_name.lstrip("0") or "0",
            fold=folds[row],
            seed=seeds[row],
        )
        episodes.append(episode)
    return episodes


def read_episode_list(path: Path) -> EpisodeList:
    """Read a list of episodes: HSNet's lines, or a table such as `refeval episodes` writes."""
    lines = [] if binary_kind(path) else [line for _, line in read_lines(path)]
    if lines and _HSNET_ID.fullmatch(lines[0]) and not lines[0].startswith("{"):

        def locate(row: int) -> str:
            return f"{path}, entry {row + 1}"

        rows = Rows(str(path), len(lines), locate, roles={"id": lines}, paths={})
        return EpisodeList(path, episodes_in(rows), cycles=True)

    (table,) = Reader(Vocabulary()).read([path])
    versions = set(as_names(table.column("format") or []))
    if versions - {str(FORMAT)}:
        raise unknown_format(first_few(map(str, versions)), FORMAT, path)
    rows = Rows(table.source, table.size, table.locate, roles={}, paths={}, tags=table.columns)
    return EpisodeList(path, episodes_in(rows), cycles=False)


def _first_column(rows: Rows, *names: str) -> list[str | None]:
    """Give the first of these columns that the rows have, as text, or else None for each row."""
    for name in names:
        column = rows.roles.get(name) or find_column(rows.tags, name)
        if column:
            return as_names(column)
    return [None] * rows.size


def _implied_by_id(name: str) -> Episode:
    """Read the image and the class in an id of HSNet's. Any other id is an image's name."""
    parts = _HSNET_ID.fullmatch(name)
    if parts:
        return Episode(name, parts["image"], parts["class"], fold=None, seed=None)
    return Episode(name, image=name, class_name="", fold=None, seed=None)


# Pairing answers with a list.


class _Query(NamedTuple):
    """What an answer must share with a listed episode."""

    seed: str | None
    image: str
    class_name: str


def unanswered(rows: Rows, answered: Sequence[Episode], listed: EpisodeList) -> list[Episode]:
    """Return the listed episodes that have no answer. An unlisted answer raises an error."""
    expected = _for_each_seed(listed.episodes, answered)
    _require_listed(rows, answered, expected, listed)

    # A list may ask the same query twice. An answer is for the episode with its id, if there is
    # one, and otherwise for the first that is still open.
    by_id = join(map(_query_and_id, answered), map(_query_and_id, expected))
    other_answers = [answered[row] for row in by_id.unpaired]
    still_open = [expected[row] for row in by_id.left_over]
    by_query = join(map(_query, other_answers), map(_query, still_open))
    missing = [still_open[row] for row in by_query.left_over]

    # The episodes of one query stay together, where the list first asks it.
    places: dict[_Query, int] = {}
    for place, episode in enumerate(expected):
        places.setdefault(_query(episode), place)
    return sorted(missing, key=lambda episode: places[_query(episode)])


def _for_each_seed(listed: list[Episode], answered: Sequence[Episode]) -> list[Episode]:
    """Repeat a list for each seed of the answers, unless it has several seeds of its own."""
    if len({episode.seed for episode in listed}) > 1:
        return listed
    expected = []
    for seed in dict.fromkeys(episode.seed for episode in answered):
        expected += [episode._replace(seed=seed) for episode in listed]
    return expected


def _require_listed(
    rows: Rows, answered: Sequence[Episode], expected: list[Episode], listed: EpisodeList
) -> None:
    pairs = join(map(_query, answered), map(_query, expected), reuse=listed.cycles)
    unlisted = pairs.unpaired.tolist()
    if not unlisted:
        return
    names = []
    for row in unlisted:
        episode = answered[row]
        names.append(episode.id or quote((episode.image, episode.class_name)))
    subject = count(len(unlisted), "episode is", "episodes are")
    cause = f"{subject} not in {listed.path}, or not so often: {first_few(names)}"
    remedy = "Give the list that the model was run on."
    raise RefevalError(cause, where=rows.locate(unlisted[0]), remedy=remedy)


def _query(episode: Episode) -> _Query:
    return _Query(episode.seed, episode.image, episode.class_name)


def _query_and_id(episode: Episode) -> tuple[_Query, str | None]:
    return _query(episode), episode.id
