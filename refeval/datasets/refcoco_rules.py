"""What RefCOCO's files and papers take for granted: its splits, its ids and its spellings."""

import re
from collections.abc import Collection, Mapping, Sequence
from typing import Literal

from refeval.core.messages import Finding, warning
from refeval.formats.layouts import split_named_in

Unit = Literal["objects", "expressions"]

# In the order of the papers' tables.
FAMILY = ("refcoco", "refcoco+", "refcocog")
# These fit the papers' val with Google's appended.
_HUB_VAL_SIZES = {8811: "refcoco", 25080: "refcoco", 7573: "refcocog", 14432: "refcocog"}

# The id columns that may count objects or samples, each with the number of expressions for an id
# above which it does not name a sample. The hub's copies call their objects questions. Some scripts
# count each object's sentences from 0, and RefCOCO has 1.9 to 2.9 an object; a real `sent_id` that
# repeats here and there is a fault in the file, which must be reported.
_MOST_EXPRESSIONS_PER_ID = {"question_id": 1.0, "sent_id": 1.5}
AMBIGUOUS_IDS = tuple(_MOST_EXPRESSIONS_PER_ID)

# Each expression comes twice, as typed and as tidied, and prediction files hold either.
_TIDIED = {
    "grey": "gray",
    "blonde": "blond",
    "mid": "middle",
    "w": "with",
    "rt": "right",
    "r": "right",
    "lt": "left",
    "l": "left",
    "1st": "first",
    "2nd": "second",
    "3rd": "third",
    "4th": "fourth",
    "5th": "fifth",
}
# gRefCOCO is a data set of its own.
_DATASET = re.compile(r"(?<!(?<![a-z])g)refcoco(\+|g|[_-]?plus|p(?![a-z]))?")
_WORD = re.compile(r"[^\W_]+")
_OBJECT_SUFFIX = re.compile(r"(?<=_\d{12})_\d+(?=(?:\.jpg)?\Z)")


def paper_sizes(dataset: str | None) -> Mapping[str, Mapping[str, int]]:
    """Give each split's size in both units. Empty unless the data set is one of `FAMILY`."""
    if dataset not in FAMILY:
        return {}
    from refeval.datasets.definition import built_in

    return built_in(dataset).sizes


def image_file(name: str) -> str:
    """Take the object's number, which RefCOCO's files add, off an image's name."""
    return _OBJECT_SUFFIX.sub("", name)


def tidied(expression: str) -> str:
    """Spell an expression as RefCOCO's tidied form does: lower-case words, joined by spaces."""
    words = _WORD.findall(re.sub("['’]", "", expression.casefold()))
    return " ".join(_TIDIED.get(word, word) for word in words)


def same_expression(first: str, second: str) -> bool:
    """Tell whether two tidied expressions are one. Tidying turned `t-shirt` into `tshirt`."""
    return first.replace(" ", "") == second.replace(" ", "")


def ids_cover_several_expressions(
    column: str, ids: Sequence[str], expressions: Sequence[str]
) -> bool:
    """Tell whether a column of `AMBIGUOUS_IDS` holds ids that expressions share."""
    pairs = set(zip(ids, expressions, strict=True))
    return len(pairs) > len(set(ids)) * _MOST_EXPRESSIONS_PER_ID[column]


def dataset_named_in(text: str) -> str | None:
    """Find the last of RefCOCO's data sets that a text names: `refcoco+` in `RefCOCOplus_val`."""
    endings = _DATASET.findall(text.lower())
    if not endings:
        return None
    if endings[-1] in ("", "g"):
        return f"refcoco{endings[-1]}"
    return "refcoco+"


def dataset_and_split(name: str) -> tuple[str, str]:
    """Take a split's name apart, and spell both plainly. Either is empty if the name lacks it."""
    dataset, _, split = (split_named_in(name) or name).rpartition("/")
    if not dataset and dataset_named_in(split):
        split = ""
    return dataset_named_in(name) or dataset.lower(), plain_split(split)


def plain_split(split: str) -> str:
    """Spell a split plainly: `Validation` is `val`, and `test_A` is `testa`."""
    return re.sub("[_-]|(?<=val)id(ation)?", "", split.lower())


def splits_asked_of(dataset: str, asked: Sequence[str], datasets: Collection[str]) -> list[str]:
    """Choose the asked splits that are meant for one of several data sets, without its name.

    Beside RefCOCO, `testA` is not asked of RefCOCOg, which has none.
    """
    chosen = []
    for name in asked:
        own_dataset, split = dataset_and_split(name)
        owners = [other for other in datasets if split in _paper_splits(other)]
        if own_dataset in datasets:
            owners = [own_dataset]
        if dataset in owners or not owners:
            chosen.append((split_named_in(name) or name).rpartition("/")[2])
    return chosen


def _paper_splits(dataset: str) -> list[str]:
    return [plain_split(split) for split in paper_sizes(dataset)]


def absent_splits(dataset: str | None, present: Sequence[str], asked: Sequence[str]) -> list[str]:
    """List the splits that a run should have and lacks: those asked for, or else its data sets'.

    `dataset` may name several, joined by commas. Without one, the splits' own names may tell it.
    """
    named = dataset.split(",") if dataset else []
    splits_of: dict[str, set[str]] = {name: set() for name in named}
    for name in present:
        own_dataset, split = dataset_and_split(name)
        splits_of.setdefault(own_dataset or "".join(named[:1]), set()).add(split)
    if "" not in splits_of:  # A data set may have been asked for, and have no split here at all.
        for name in filter(None, map(dataset_named_in, asked)):
            splits_of.setdefault(name, set())

    absent = []
    for name, splits in splits_of.items():
        expected = list(paper_sizes(name))
        if asked:
            expected = splits_asked_of(name, asked, splits_of)
        elif not expected and name not in named and splits & {"testa", "testb"}:
            expected = list(paper_sizes("refcoco"))  # Only RefCOCO's family has such splits.
        for split in expected:
            if dataset_and_split(split)[1] not in splits:
                absent.append(f"{name}/{split}" if len(splits_of) > 1 else split)
    return absent


def split_findings(dataset: str | None, sizes: Mapping[str, int], unit: Unit) -> list[Finding]:
    """Warn of each split whose size is not the papers'.

    Without a named data set, only the hub's oversized val is recognised.
    """
    findings = []
    for written, size in sizes.items():
        name, split = dataset, written
        if dataset and "," in dataset:
            name, split = dataset_and_split(written)
            split = {known.lower(): known for known in paper_sizes(name)}.get(split, split)
        is_hubs_val = split == "val" and size in _HUB_VAL_SIZES
        if is_hubs_val and not dataset:
            name = _HUB_VAL_SIZES[size]
        if name not in FAMILY:
            continue

        if split in paper_sizes(name):
            usual = paper_sizes(name)[split][unit]
            if size == usual:
                continue
            in_papers = f"that of the {name} papers {usual:,}"
        else:
            in_papers = f"the {name} papers have no such split"
        if is_hubs_val:
            in_papers += ": the hub's copy adds another split to it"
        message = (
            f"This {written} has {size:,} {unit}, and {in_papers}. "
            "Its scores are not comparable with theirs."
        )
        findings.append(warning("nonstandard-split", message))
    return findings
