"""METEOR's table of five million paraphrases, indexed once into the user's cache."""

import mmap
import re
import struct
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, lru_cache
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from zlib_ng import gzip_ng, zlib_ng

from refeval.core.columns import Hashes
from refeval.core.errors import RefevalError
from refeval.runtime.files import cache_folder, replacing
from refeval.runtime.progress import progress
from refeval.tasks.caption.meteor_matches import Paraphrases
from refeval.tasks.caption.ngrams import span_hashes

METEOR_JAR = "meteor/meteor-1.5.jar"

_LETTERS = "a-zA-Z\u00c0-\u00d6\u00d8-\u00f6\u00f8-\u017e\u0400-\u0527\u1d00-\u1d7f\ua640-\ua697"
_PLAIN = re.compile("[a-z0-9 ]*")
# In order. Each match uses up its neighbours, so `a-b-c` keeps its second hyphen, as it does in METEOR.
_STEPS = [
    (re.compile(pattern), replacement)
    for pattern, replacement in [
        (rf"[^0-9{_LETTERS} .'`,\-‘’]", r" \g<0> "),
        (r"\.{2,}", r" \g<0> "),
        (r"([^0-9]),([^0-9])", r"\1 , \2"),
        (r"([0-9]),([^0-9])", r"\1 , \2"),
        (r"([^0-9]),([0-9])", r"\1 , \2"),
        ("[`‘’]", "'"),
        ("''|[“”]", ' " '),
        ("–", "-"),
        ("--", "-"),
        (rf"([0-9{_LETTERS}.])-([0-9{_LETTERS}])", r"\1 \2"),
        (rf"([^{_LETTERS}])'([^{_LETTERS}])", r"\1 ' \2"),
        (rf"([^0-9{_LETTERS}])'([{_LETTERS}])", r"\1 ' \2"),
        (rf"([{_LETTERS}])'([^{_LETTERS}])", r"\1 ' \2"),
        (rf"([{_LETTERS}])'([{_LETTERS}])", r"\1 '\2"),
        ("([0-9])'s", r"\1 's"),
    ]
]
# WordNet's rules for nouns, verbs and adjectives: an ending, and what takes its place.
_DETACHMENTS = "s> ses>s xes>x zes>z ches>ch shes>sh men>man ies>y es>e es> ed>e ed> ing>e ing> er> est> er>e est>e"
_ENDINGS = [rule.split(">") for rule in _DETACHMENTS.split()]


def installed_file(name: str) -> Path:
    spec = find_spec("pycocoevalcap")
    for folder in (spec and spec.submodule_search_locations) or ():
        if (path := Path(folder) / name).is_file():
            return path
    raise RefevalError(
        f"pycocoevalcap's {name} is missing",
        remedy="Run: pip install --force-reinstall pycocoevalcap",
    )


def _lines(name: str) -> list[str]:
    with zipfile.ZipFile(installed_file(METEOR_JAR)) as jar:
        return jar.read(name).decode().split("\n")


@cache
def function_words() -> frozenset[str]:
    return frozenset(_lines("function/english.words"))


@cache
def _prefixes() -> dict[str, bool]:
    """Words that keep their dot, each with whether only a number may follow."""
    entries = [
        line.split()
        for line in _lines("nonbreaking/english.prefixes")
        if line.strip() and line[0] != "#"
    ]
    return {entry[0]: len(entry) > 1 for entry in entries}


def normalise(tokens: str) -> str:
    """METEOR's `-norm`, which follows the tokenizer."""
    if _PLAIN.fullmatch(tokens):
        return tokens
    text = f" {tokens} "
    for pattern, replacement in _STEPS:
        text = pattern.sub(replacement, text)
    words = text.replace("\xa0", " ").split()
    return " ".join(
        _with_dot(word, following) for word, following in zip(words, [*words[1:], ""], strict=False)
    )


def _with_dot(word: str, following: str) -> str:
    stem = word.removesuffix(".")
    if stem == word or not stem.strip("."):
        return word
    if "." in stem and re.search(f"[{_LETTERS}]", stem):
        return word.replace(".", "")
    before_number = _prefixes().get(stem)
    stays = (
        before_number is False
        or "a" <= following[:1] <= "z"
        or (before_number and "0" <= following[:1] <= "9")
    )
    return word if stays else f"{stem} ."


@lru_cache(maxsize=1 << 17)
def stem(word: str) -> str:
    # By its class: the package's own `stemmer` would hand over to PyStemmer, whose version may differ.
    from snowballstemmer.english_stemmer import EnglishStemmer

    return str(EnglishStemmer().stemWord(word))


@cache
def _wordnet() -> tuple[dict[str, str], dict[str, list[str]]]:
    """Each word's synonym sets, and the base forms of irregular words."""
    lines, exceptions = _lines("synonym/english.synsets"), _lines("synonym/english.exceptions")
    bases: dict[str, list[str]] = {}
    for base, forms in zip(exceptions[::2], exceptions[1::2], strict=False):
        for form in forms.split():
            bases.setdefault(form, []).append(base)
    return dict(zip(lines[::2], lines[1::2], strict=False)), bases


@lru_cache(maxsize=1 << 17)
def synonym_sets(word: str) -> frozenset[str]:
    """Its own, and those of its base form."""
    sets, irregular = _wordnet()
    bases = irregular.get(word, [])
    if not bases and len(word) > 2 and not word.endswith("ss"):
        regular = (
            word.removesuffix(ending) + new for ending, new in _ENDINGS if word.endswith(ending)
        )
        bases = [base for base in regular if base in sets][:1]
    return frozenset(" ".join(sets.get(each, "") for each in (word, *bases)).split())


def load() -> None:
    """Read the lists now, so that forked workers share them."""
    function_words(), _prefixes(), _wordnet(), stem("a")


TABLE = "meteor/data/paraphrase-en.gz"

_FORMAT = 1
# The format, the size of the table's file, the numbers of phrases and of records, and a checksum of the rest.
_HEADER = struct.Struct("<5Q")


def load_paraphrases() -> Paraphrases:
    return _load(installed_file(TABLE), cache_folder() / f"paraphrases-{_FORMAT}.index")


@cache
def _load(table: Path, index: Path) -> Paraphrases:
    with suppress(OSError, ValueError, struct.error):
        return _read_index(index, table.stat().st_size)
    built = _build(table)
    arrays = (built.phrases, built.starts, built.targets)
    checksum = 0
    for array in arrays:
        checksum = zlib_ng.crc32(array.data, checksum)
    # Two processes write the same bytes, each whole. Without a cache to write to, the next run builds it again.
    with suppress(RefevalError), replacing(index, durable=False) as file:
        file.write(
            _HEADER.pack(
                _FORMAT, table.stat().st_size, len(built.phrases), len(built.targets), checksum
            )
        )
        for array in arrays:
            file.write(array.data)
    return built


def _read_index(path: Path, table_size: int) -> Paraphrases:
    with path.open("rb") as file:
        content = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    version, size, phrases, records, checksum = _HEADER.unpack_from(content)
    body = memoryview(content)[_HEADER.size :]
    expected = (_FORMAT, table_size, 12 * phrases + 4 + 4 * records, zlib_ng.crc32(body))
    if (version, size, len(body), checksum) != expected:
        raise ValueError("the index is damaged, or is of another table")
    hashes = np.frombuffer(body[: 8 * phrases], dtype=np.uint64)
    numbers = np.frombuffer(body[8 * phrases :], dtype=np.int32)
    return Paraphrases(hashes, numbers[: phrases + 1], numbers[phrases + 1 :])


def _build(table: Path) -> Paraphrases:
    # A record is three lines: a probability that METEOR does not use, a phrase, and its paraphrase.
    sources, targets = (np.concatenate(side) for side in zip(*_hashed_records(table), strict=True))
    phrases = np.sort(
        np.concatenate([sources[np.append(True, sources[1:] != sources[:-1])], targets])
    )
    phrases = phrases[np.append(True, phrases[1:] != phrases[:-1])]
    numbers = np.searchsorted(phrases, sources).astype(np.int32)
    del sources
    starts = np.append(0, np.cumsum(np.bincount(numbers, minlength=len(phrases)))).astype(np.int32)
    # Stable, since the order of the table decides ties in the search.
    targets = targets[np.argsort(numbers, kind="stable")]
    places = [
        np.searchsorted(phrases, part).astype(np.int32) for part in np.array_split(targets, 16)
    ]
    return Paraphrases(phrases, starts, np.concatenate(places))


def _hashed_records(table: Path) -> Iterator[tuple[Hashes, Hashes]]:
    with (
        table.open("rb") as packed,
        gzip_ng.open(packed) as stream,  # type: ignore[no-untyped-call]
        progress("Indexing METEOR's paraphrases, once", table.stat().st_size, "B") as advance,
    ):
        rest, done = b"", 0
        while block := stream.read(1 << 18):
            text = rest + block
            breaks = np.flatnonzero(np.frombuffer(text, dtype=np.uint8) == ord("\n"))
            ends = breaks[: len(breaks) // 3 * 3].reshape(-1, 3)
            sources, targets = span_hashes(text, ends[:, :2] + 1, ends[:, 1:]).T
            yield sources.copy(), targets.copy()
            rest = text[ends[-1, -1] + 1 :] if len(ends) else text
            advance(packed.tell() - done)
            done = packed.tell()
