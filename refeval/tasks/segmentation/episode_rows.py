"""Make a row for each few-shot episode that carries its class, its fold and its label."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from refeval.core.columns import ABSENT, concatenate, constant
from refeval.core.errors import RefevalError
from refeval.core.join import UNPAIRED, join
from refeval.core.messages import Finding, count, first_few, note, quote, warning
from refeval.core.samples import Locate, Rows, locate_across, unanswered_numbers
from refeval.datasets import voc
from refeval.datasets.folds import FOLDS, Benchmark, fold_classes, names_of
from refeval.formats.images import image_key
from refeval.formats.labels.folders import labels_under
from refeval.formats.values import as_names
from refeval.formats.vocabulary import plain_name
from refeval.tasks.segmentation.episodes import Episode, episodes_in, read_episode_list, unanswered
from refeval.tasks.segmentation.recognition import CLASS_COLUMNS

# COCO pads the numbers of its images to 12 digits.
_COCO_IMAGE = re.compile(r"COCO_.*|\d{12}")
# A wrong fold agrees with a division of COCO-20i one time in four. So it takes this many pairs of
# class and fold to outweigh classes and images that all fit PASCAL-5i.
_LEAST_PAIRS_FOR_COCO = 4
_MISPLACED_TO_NAME = 3

_EPISODE_COLUMNS = {"id", "fold", "seed", *CLASS_COLUMNS}


def arrange(
    rows: Rows, annotations: Rows | None, benchmark: Benchmark | None, episode_file: Path | None
) -> Rows:
    """Give each answered episode a row with its label, and then each listed one that is missing."""
    episode_list = read_episode_list(episode_file) if episode_file else None
    listed = episode_list.episodes if episode_list else []
    episodes = episodes_in(rows, listed)
    benchmark = benchmark or _infer_benchmark(episodes + listed)
    episodes = _numbered(episodes, benchmark, rows.locate)

    def locate_in_list(row: int) -> str:
        return str(episode_file)

    if episode_list:
        listed = _numbered(listed, benchmark, locate_in_list)
        episodes += unanswered(rows, episodes, episode_list._replace(episodes=listed))
    missing = len(episodes) - rows.size

    findings = [*rows.findings, *_fold_findings(episodes, benchmark)]
    origin = rows.origin._replace(benchmark=benchmark)
    if annotations:
        labels = _labels_for(episodes, annotations)
        truths = labels.truths
        findings += labels.findings
        origin = origin._replace(label_folder=labels.source)
    elif missing:
        cause = "the episodes without a row need their labels"
        raise RefevalError(cause, remedy="Give the folder with --truth.")
    else:
        truths = rows.roles["truth"]

    kept_roles = ("prediction", "truth", "image")
    return Rows(
        source=rows.source,
        size=len(episodes),
        locate=locate_across([(rows.locate, rows.size), (locate_in_list, missing)]),
        roles=_roles(rows, episodes, truths, benchmark),
        paths={role: path for role, path in rows.paths.items() if role in kept_roles},
        tags=_tags(rows, episodes, benchmark),
        header=rows.header,
        origin=origin,
        findings=findings,
        taken=np.concatenate([rows.numbers, unanswered_numbers(missing)]),
    )


# The columns.


def _roles(
    rows: Rows, episodes: Sequence[Episode], truths: Sequence[Any], benchmark: Benchmark
) -> dict[str, Sequence[Any]]:
    missing = len(episodes) - rows.size
    names = names_of(benchmark)
    roles: dict[str, Sequence[Any]] = {
        "prediction": concatenate([rows.roles["prediction"], constant(ABSENT, missing)]),
        "truth": truths,
        "image": [episode.image for episode in episodes],
        "query": [names[int(episode.class_name)] for episode in episodes],
    }
    seeds = [episode.seed for episode in episodes]
    if any(seeds):
        roles["seed"] = seeds
    if "error" in rows.roles:
        roles["error"] = concatenate([rows.roles["error"], constant(None, missing)])
    return roles


def _tags(
    rows: Rows, episodes: Sequence[Episode], benchmark: Benchmark
) -> dict[str, Sequence[Any]]:
    missing = len(episodes) - rows.size
    tags: dict[str, Sequence[Any]] = {}
    for name, column in rows.tags.items():
        if plain_name(name) not in _EPISODE_COLUMNS:
            tags[name] = concatenate([column, constant(ABSENT, missing)])

    fold_of = _folds_by_class(benchmark)
    tags["id"] = _ids(episodes)
    tags["class"] = [int(episode.class_name) for episode in episodes]
    tags["fold"] = [episode.fold or fold_of[int(episode.class_name)] for episode in episodes]
    seeds = [episode.seed for episode in episodes]
    if any(seeds):
        tags["seed"] = seeds
    return tags


def _ids(episodes: Sequence[Episode]) -> list[str]:
    """Give each episode its own id, or else HSNet's, which gets a count when it comes again."""
    times_seen: Counter[tuple[str, str | None]] = Counter()
    ids = []
    for episode in episodes:
        hsnet_id = f"{episode.image}__{int(episode.class_name):02}"
        name = episode.id or hsnet_id
        times_seen[name, episode.seed] += 1
        times = times_seen[name, episode.seed]
        if name == hsnet_id and times > 1:
            name += f"__{times}"
        ids.append(name)
    return ids


# Classes and folds.


def _infer_benchmark(episodes: Sequence[Episode]) -> Benchmark:
    """Choose the benchmark that the episodes' classes, images and folds point to."""
    stated_folds = set()
    for episode in episodes:
        if episode.fold:
            stated_folds.add((_class_number(episode.class_name, "coco20i"), episode.fold))

    def folds_fit(benchmark: Benchmark) -> bool:
        return stated_folds <= _folds_by_class(benchmark).items()

    is_contiguous = folds_fit("coco20i-contiguous")
    is_interleaved = folds_fit("coco20i")
    folds_say_coco = (
        len(stated_folds) >= _LEAST_PAIRS_FOR_COCO
        and (is_contiguous or is_interleaved)
        and not folds_fit("pascal5i")
    )
    if _could_be_pascal(episodes) and not folds_say_coco:
        return "pascal5i"
    if is_contiguous and not is_interleaved:
        return "coco20i-contiguous"
    return "coco20i"


def _could_be_pascal(episodes: Sequence[Episode]) -> bool:
    if _COCO_IMAGE.fullmatch(episodes[0].image):
        return False
    # 0 is a class of no benchmark, so it points to none.
    class_names = {episode.class_name for episode in episodes} - {"0"}
    return all(_class_number(name, "pascal5i") for name in class_names)


def _numbered(episodes: Sequence[Episode], benchmark: Benchmark, locate: Locate) -> list[Episode]:
    """Give each episode its class as a number. A class that the benchmark lacks is an error."""
    numbered = []
    for row, episode in enumerate(episodes):
        number = _class_number(episode.class_name, benchmark)
        if number is None:
            cause = f"{quote(episode.class_name)} is no class of {benchmark}"
            remedy = (
                f"Give its name, or its value in the labels: 1 to {len(names_of(benchmark)) - 1}, "
                "with 0 for the background."
            )
            raise RefevalError(cause, where=locate(row), remedy=remedy)
        numbered.append(episode._replace(class_name=str(number)))
    return numbered


def _class_number(class_name: str, benchmark: Benchmark) -> int | None:
    numbers = _numbers_by_spelling(benchmark)
    return numbers.get(class_name) or numbers.get(_letters(class_name))


@cache
def _numbers_by_spelling(benchmark: Benchmark) -> dict[str, int]:
    """Map the digits of each class but the background, and its name's letters, to its number."""
    numbers = {}
    for number, name in enumerate(names_of(benchmark)[1:], start=1):
        numbers[str(number)] = number
        numbers[_letters(name)] = number
    return numbers


def _letters(name: str) -> str:
    return re.sub("[^a-z]", "", name.lower())


def _folds_by_class(benchmark: Benchmark) -> dict[int, str]:
    folds = {}
    for fold in FOLDS:
        for number in fold_classes(benchmark, fold):
            folds[number] = str(fold)
    return folds


def _fold_findings(episodes: Sequence[Episode], benchmark: Benchmark) -> list[Finding]:
    fold_of = _folds_by_class(benchmark)
    misplaced = set()
    for episode in episodes:
        if episode.fold and episode.fold != fold_of[int(episode.class_name)]:
            misplaced.add(f"{episode.class_name} in fold {episode.fold}")
    if not misplaced:
        return []
    message = (
        f"Some classes are not in their fold of {benchmark}: "
        f"{first_few(misplaced, _MISPLACED_TO_NAME)}. The rows' folds were used. "
        "Classes count from 1 and folds from 0; the setting benchmark chooses the division."
    )
    return [warning("fold-mismatch", message)]


# Labels.


class _LabelSet(NamedTuple):
    source: str
    labels: dict[str, Any]
    """By their images' keys."""


class _Labels(NamedTuple):
    truths: Sequence[Any]
    source: str
    findings: list[Finding]


def _labels_for(episodes: Sequence[Episode], annotations: Rows) -> _Labels:
    """Pair each episode with its image's label, from the first set of labels that has one."""
    label_sets = _label_sets(annotations)
    source = label_sets[0].source
    keys = [image_key(episode.image) for episode in episodes]

    truths: list[Any] = [None] * len(episodes)
    for label_set in reversed(label_sets):  # The preferred set has the last word.
        labels = list(label_set.labels.values())
        pairs = join(keys, label_set.labels, reuse=True)
        for row, partner in enumerate(pairs.partners.tolist()):
            if partner != UNPAIRED:
                truths[row] = labels[partner]

    unlabelled = {episodes[row].image for row, truth in enumerate(truths) if truth is None}
    if unlabelled:
        cause = f"it has no label for {count(len(unlabelled), 'image')}: {first_few(unlabelled)}"
        remedy = "Give the folder of these images' labels with --truth."
        raise RefevalError(cause, where=source, remedy=remedy)

    findings = []
    borrowed = len(join(set(keys), label_sets[0].labels).unpaired)
    if borrowed:
        message = (
            f"{source} lacks {count(borrowed, 'label')}, which came from {voc.CLASS_LABELS}. "
            "refeval fix-labels completes it."
        )
        findings.append(note("labels-mixed", message))
    return _Labels(truths, source, findings)


def _label_sets(annotations: Rows) -> list[_LabelSet]:
    """List the sets of labels, the preferred one first. A VOC root may have two."""
    root = annotations.origin.voc_root
    if root:
        folders = voc.label_folders(root, augmented=True)
        return [_label_set(str(folder), labels_under(folder).items()) for folder in folders]
    images = annotations.roles.get("image") or annotations.tags.get("id") or []
    if annotations.origin.label_folder and "/" in images[0]:
        cause = "labels in different folders have the same name, so an image would have several"
        remedy = "Name one of the folders inside it."
        raise RefevalError(cause, where=annotations.source, remedy=remedy)
    labels = dict(zip(as_names(images), annotations.roles["truth"], strict=False))
    return [_label_set(annotations.source, labels.items())]


def _label_set(source: str, named_labels: Iterable[tuple[str | None, Any]]) -> _LabelSet:
    """Keep one label for each image, the last, so that all its episodes get the same."""
    return _LabelSet(source, {image_key(name or ""): label for name, label in named_labels})
