"""From rows of episodes and a folder of labels to rows that each carry their class, fold and label."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from refeval.core.columns import ABSENT, concatenate, constant
from refeval.core.errors import RefevalError, unknown_format
from refeval.core.messages import Finding, count, first_few, note, quote, warning
from refeval.core.samples import Locate, Rows, locate_across
from refeval.datasets import class_names, voc
from refeval.datasets.class_names import FOLDS, Benchmark, fold_classes, names_of
from refeval.formats.images import image_key
from refeval.formats.labels.folders import labels_under
from refeval.formats.roles import NO_COLUMN
from refeval.formats.sources import Reader
from refeval.formats.table import find_column
from refeval.formats.text import id_in, read_lines
from refeval.formats.values import as_names
from refeval.formats.vocabulary import Vocabulary, plain_name
from refeval.tasks.segmentation.recognition import CLASS_COLUMNS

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
    columns = [
        _names(rows, *names)
        for names in (("id",), ("image", "query"), CLASS_COLUMNS, ("fold",), ("seed",))
    ]
    episodes = []
    for row, (name, image, class_name, fold, seed) in enumerate(zip(*columns, strict=True)):
        parts = _HSNET.fullmatch(name or "")
        known = by_id[name][1:3] if name in by_id else parts.groups() if parts else (name, None)
        image, class_name = image or known[0], class_name or known[1]
        if not (image and class_name):
            remedy = 'Write each episode as {"id", "image", "class", "prediction"}.'
            raise RefevalError(
                f"this row has no {'class' if image else 'image'}",
                where=rows.locate(row),
                remedy=remedy,
            )
        name = None if rows.paths.get("id") == NO_COLUMN else name
        episodes.append(Episode(name, id_in(image), class_name.lstrip("0") or "0", fold, seed))
    return episodes


def read_episode_list(path: Path) -> EpisodeList:
    lines = [line for _, line in read_lines(path)]
    if lines and (first := _HSNET.fullmatch(lines[0])) and not first[1].startswith("{"):
        rows = Rows(
            str(path), len(lines), lambda row: f"{path}, entry {row + 1}", {"id": lines}, {}
        )
        return EpisodeList(episodes_in(rows), cycles=True)
    (table,) = Reader(Vocabulary()).read([path])
    if (versions := set(as_names(table.column("format") or []))) - {str(FORMAT)}:
        raise unknown_format(first_few(map(str, versions)), FORMAT, path)
    return EpisodeList(
        episodes_in(Rows(table.source, table.size, table.locate, {}, {}, table.columns)),
        cycles=False,
    )


def class_number(class_name: str, names: Sequence[str]) -> int | None:
    if class_name.isascii() and class_name.isdigit() and len(class_name) < 9:
        return int(class_name) if 0 < int(class_name) < len(names) else None
    squeezed = [re.sub("[^a-z]", "", name.lower()) for name in (class_name, *names[1:])]
    return squeezed.index(squeezed[0], 1) if squeezed[0] in squeezed[1:] else None


def fits_pascal(episodes: Sequence[Episode]) -> bool:
    classes = {episode.class_name for episode in episodes} - {"0"}
    is_coco = re.fullmatch(r"COCO_.*|\d{12}", episodes[0].image)
    return not is_coco and all(class_number(name, class_names.VOC) for name in classes)


def unanswered(
    rows: Rows, answered: Sequence[Episode], listed: EpisodeList, source: Path
) -> list[Episode]:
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
        raise RefevalError(
            cause,
            where=rows.locate(strangers[0]),
            remedy="Give the list that the model was run on.",
        )
    return [episode for same in waiting.values() for episode in same]


def arrange(
    rows: Rows, annotations: Rows | None, benchmark: Benchmark | None, episode_file: Path | None
) -> Rows:
    listed = read_episode_list(episode_file) if episode_file else None
    episodes = episodes_in(rows, listed.episodes if listed else ())
    benchmark = benchmark or _infer_benchmark([*episodes, *(listed.episodes if listed else ())])
    episodes = _numbered(episodes, benchmark, rows.locate)
    if listed and episode_file:
        listed = listed._replace(
            episodes=_numbered(listed.episodes, benchmark, lambda _: str(episode_file))
        )
        episodes += unanswered(rows, episodes, listed, episode_file)
    extra = len(episodes) - rows.size
    findings = [*rows.findings, *_fold_findings(episodes, benchmark)]
    origin = rows.origin._replace(benchmark=benchmark)
    if annotations:
        truths, label_folder = _labels_for(episodes, annotations, findings)
        origin = origin._replace(label_folder=label_folder)
    elif extra:
        raise RefevalError(
            "the episodes without a row need their labels", remedy="Give the folder with --truth."
        )
    else:
        truths = rows.roles["truth"]
    ours = {"id", "fold", "seed", *CLASS_COLUMNS}
    others = {name: column for name, column in rows.tags.items() if plain_name(name) not in ours}
    tags = {name: concatenate([column, constant(ABSENT, extra)]) for name, column in others.items()}
    tags |= {"id": _ids(episodes), "class": [int(each.class_name) for each in episodes]}
    tags["fold"] = [each.fold or _fold_of(int(each.class_name), benchmark) for each in episodes]
    names = names_of(benchmark)
    roles: dict[str, Sequence[Any]] = {
        "prediction": concatenate([rows.roles["prediction"], constant(ABSENT, extra)]),
        "truth": truths,
        "image": [each.image for each in episodes],
        "query": [names[int(each.class_name)] for each in episodes],
    }
    if any(each.seed for each in episodes):
        tags["seed"] = roles["seed"] = [each.seed for each in episodes]
    if "error" in rows.roles:
        roles["error"] = concatenate([rows.roles["error"], constant(None, extra)])
    locate = locate_across([(rows.locate, rows.size), (lambda _: str(episode_file), extra)])
    paths = {
        role: path for role, path in rows.paths.items() if role in ("prediction", "truth", "image")
    }
    return Rows(
        rows.source, len(episodes), locate, roles, paths, tags, rows.header, origin, findings
    )


def _infer_benchmark(episodes: Sequence[Episode]) -> Benchmark:
    numbered = {
        (class_number(each.class_name, names_of("coco20i")), each.fold)
        for each in episodes
        if each.fold
    }
    kinds: list[Benchmark] = ["pascal5i", "coco20i-contiguous", "coco20i"]
    pascal, contiguous, interleaved = (
        all(
            number and number < len(names_of(kind)) and _fold_of(number, kind) == fold
            for number, fold in numbered
        )
        for kind in kinds
    )
    if fits_pascal(episodes) and (pascal or len(numbered) < 4 or not (contiguous or interleaved)):
        return "pascal5i"
    return "coco20i-contiguous" if contiguous and not interleaved else "coco20i"


def _numbered(episodes: Sequence[Episode], benchmark: Benchmark, locate: Locate) -> list[Episode]:
    names = names_of(benchmark)
    numbers = {name: class_number(name, names) for name in {each.class_name for each in episodes}}
    for row, episode in enumerate(episodes):
        if numbers[episode.class_name] is None:
            cause = f"{quote(episode.class_name)} is no class of {benchmark}"
            remedy = f"Give its name, or its value in the labels: 1 to {len(names) - 1}, with 0 for the background."
            raise RefevalError(cause, where=locate(row), remedy=remedy)
    return [each._replace(class_name=str(numbers[each.class_name])) for each in episodes]


def _fold_of(number: int, benchmark: Benchmark) -> str:
    return next(str(fold) for fold in FOLDS if number in fold_classes(benchmark, fold))


def _fold_findings(episodes: Sequence[Episode], benchmark: Benchmark) -> Iterator[Finding]:
    pairs = {(each.class_name, each.fold) for each in episodes if each.fold}
    if wrong := [
        f"{name} in fold {fold}" for name, fold in pairs if fold != _fold_of(int(name), benchmark)
    ]:
        message = (
            f"Some classes are not in their fold of {benchmark}: {first_few(wrong, 3)}. The rows' folds were used. "
            "Classes count from 1 and folds from 0; the setting benchmark chooses the division."
        )
        yield warning("fold-mismatch", message)


def _ids(episodes: Sequence[Episode]) -> list[str]:
    """Rows without an id get HSNet's. That one names a pair, which may come again, and then gets a count."""
    seen: Counter[tuple[str, str | None]] = Counter()
    ids = []
    for episode in episodes:
        usual = f"{episode.image}__{int(episode.class_name):02}"
        seen[name := episode.id or usual, episode.seed] += 1
        ids.append(
            name
            if name != usual or seen[name, episode.seed] == 1
            else f"{name}__{seen[name, episode.seed]}"
        )
    return ids


def _labels_for(
    episodes: Sequence[Episode], annotations: Rows, findings: list[Finding]
) -> tuple[Sequence[Any], str]:
    """Each episode's label, and the folder that they are from."""
    root, source = annotations.origin.voc_root, annotations.source
    images = annotations.roles.get("image") or annotations.tags.get("id") or []
    sets: list[Mapping[Any, Any]] = [
        dict(zip(as_names(images), annotations.roles["truth"], strict=False))
    ]
    if root:
        folders = voc.label_folders(root, augmented=True)
        sets, source = [labels_under(folder) for folder in folders], str(folders[0])
    keyed = [{image_key(name or ""): label for name, label in labels.items()} for labels in sets]
    wanted = [image_key(episode.image) for episode in episodes]
    truths = [next((labels[key] for labels in keyed if key in labels), None) for key in wanted]
    if unknown := {
        each.image for each, truth in zip(episodes, truths, strict=True) if truth is None
    }:
        cause = f"it has no label for {count(len(unknown), 'image')}: {first_few(unknown)}"
        raise RefevalError(
            cause, where=source, remedy="Give the folder of these images' labels with --truth."
        )
    if elsewhere := set(wanted) - keyed[0].keys():
        message = (
            f"{source} lacks {count(len(elsewhere), 'label')}, which came from {voc.CLASS_LABELS}."
        )
        findings.append(note("labels-mixed", f"{message} refeval fix-labels completes it."))
    return truths, source
