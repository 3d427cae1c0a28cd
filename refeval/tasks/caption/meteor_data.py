"""What METEOR knows of English: its normaliser, function words, stems, synonyms and paraphrases.

The lists are read from the installed pycocoevalcap. The five million paraphrases are indexed once,
into the user's cache.
"""

import mmap
import re
import struct
import zipfile
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache, lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import numpy as np
from zlib_ng import gzip_ng, zlib_ng

from refeval.core.columns import Hashes
from refeval.core.errors import RefevalError
from refeval.runtime.files import cache_folder, replacing
from refeval.runtime.progress import progress
from refeval.tasks.caption.meteor_matches import Paraphrases
from refeval.tasks.caption.ngrams import span_hashes

METEOR_JAR = "meteor/meteor-1.5.jar"
_PARAPHRASE_TABLE = "meteor/data/paraphrase-en.gz"

_INDEX_FORMAT = 1
# The format, the size of the table's file, the numbers of phrases and of records, and a checksum
# of the rest. The three arrays of `Paraphrases` follow.
_INDEX_HEADER = struct.Struct("<5Q")
# How much of the table is hashed at once. It changes only the speed and the memory.
_BLOCK_BYTES = 1 << 18

_LETTERS = "a-zA-Z\u00c0-\u00d6\u00d8-\u00f6\u00f8-\u017e\u0400-\u0527\u1d00-\u1d7f\ua640-\ua697"
_ALREADY_NORMAL = re.compile("[a-z0-9 ]*")
# These apply in order. Each match uses up its neighbours, so `a-b-c` keeps its second hyphen, as it
# does in the jar.
_SUBSTITUTIONS = [
    # Symbols and ellipses stand apart.
    (re.compile(rf"[^0-9{_LETTERS} .'`,\-‘’]"), r" \g<0> "),
    (re.compile(r"\.{2,}"), r" \g<0> "),
    # So do commas, except between digits.
    (re.compile(r"([^0-9]),([^0-9])"), r"\1 , \2"),
    (re.compile(r"([0-9]),([^0-9])"), r"\1 , \2"),
    (re.compile(r"([^0-9]),([0-9])"), r"\1 , \2"),
    # Quotes and dashes get one spelling each.
    (re.compile("[`‘’]"), "'"),
    (re.compile("''|[“”]"), ' " '),
    (re.compile("–"), "-"),
    (re.compile("--"), "-"),
    # A hyphen inside a word splits it.
    (re.compile(rf"([0-9{_LETTERS}.])-([0-9{_LETTERS}])"), r"\1 \2"),
    # An apostrophe stands apart, except that in a contraction it goes with what follows.
    (re.compile(rf"([^{_LETTERS}])'([^{_LETTERS}])"), r"\1 ' \2"),
    (re.compile(rf"([^0-9{_LETTERS}])'([{_LETTERS}])"), r"\1 ' \2"),
    (re.compile(rf"([{_LETTERS}])'([^{_LETTERS}])"), r"\1 ' \2"),
    (re.compile(rf"([{_LETTERS}])'([{_LETTERS}])"), r"\1 '\2"),
    (re.compile("([0-9])'s"), r"\1 's"),
]

# WordNet's rules for a base form, in the order tried: an ending, and what takes its place.
_ENDINGS = [
    # Nouns
    ("s", ""),
    ("ses", "s"),
    ("xes", "x"),
    ("zes", "z"),
    ("ches", "ch"),
    ("shes", "sh"),
    ("men", "man"),
    ("ies", "y"),
    # Verbs
    ("es", "e"),
    ("es", ""),
    ("ed", "e"),
    ("ed", ""),
    ("ing", "e"),
    ("ing", ""),
    # Adjectives
    ("er", ""),
    ("est", ""),
    ("er", "e"),
    ("est", "e"),
]
# The jar takes a shorter word as its own base form: "as" is not the plural of "a".
_SHORTEST_INFLECTED = 3


class _WordNet(NamedTuple):
    """The part of WordNet that the jar holds."""

    words: list[str]
    """Sorted. A run looks up few of them, so a search costs less than making a mapping."""
    synsets: list[str]
    """Each word's synonym sets, as ids between spaces."""
    irregular: dict[str, list[str]]
    """The base forms of each irregular word."""

    def synsets_of(self, word: str) -> str:
        """Give a word's synonym sets, or none if it is unknown."""
        place = bisect_left(self.words, word)
        return self.synsets[place] if self.words[place : place + 1] == [word] else ""


def installed_file(name: str) -> Path:
    """Return the path of a file in the pycocoevalcap package, without importing the package."""
    spec = find_spec("pycocoevalcap")
    if spec is not None:
        for folder in spec.submodule_search_locations or ():
            path = Path(folder) / name
            if path.is_file():
                return path
    raise RefevalError(
        f"pycocoevalcap's {name} is missing",
        remedy="Run: pip install --force-reinstall pycocoevalcap",
    )


def load_word_lists() -> None:
    """Read the jar's word lists ahead of their use, so that forked workers share them."""
    function_words()
    _abbreviations()
    _wordnet()


def load_paraphrases() -> Paraphrases:
    """Return the paraphrase table, and index it first if the cache has no sound index."""
    index = cache_folder() / f"paraphrases-{_INDEX_FORMAT}.index"
    return _load(installed_file(_PARAPHRASE_TABLE), index)


def normalise(tokens: str) -> str:
    """Split a tokenized caption further, as the jar's `-norm` does."""
    if _ALREADY_NORMAL.fullmatch(tokens):
        return tokens
    text = f" {tokens} "
    for pattern, replacement in _SUBSTITUTIONS:
        text = pattern.sub(replacement, text)
    words = text.split()
    following = [*words[1:], ""]
    return " ".join(map(_normalise_final_dot, words, following))


@cache
def function_words() -> frozenset[str]:
    """Return the words that METEOR weighs less, such as "the"."""
    return frozenset(_lines_in_jar("function/english.words"))


def stems(words: Sequence[str]) -> list[str]:
    """Return the Snowball English stem of each word."""
    import Stemmer

    # A stemmer is not thread-safe, so each call makes its own. Its cache would only slow it, since
    # the words of a vocabulary do not repeat.
    stemmer = Stemmer.Stemmer("english", maxCacheSize=0)
    return list(stemmer.stemWords(words))


@lru_cache(maxsize=1 << 17)
def synonym_sets(word: str) -> frozenset[str]:
    """Return the ids of the WordNet synonym sets of a word and of its base forms."""
    ids = []
    for form in (word, *_base_forms(word)):
        ids += _wordnet().synsets_of(form).split()
    return frozenset(ids)


def _normalise_final_dot(word: str, following: str) -> str:
    """Return a word with its final dot kept, dropped or split off, given the word that follows."""
    if not word.endswith("."):
        return word
    body = word[:-1]
    if not body.strip("."):  # Nothing but dots.
        return word
    if "." in body and re.search(f"[{_LETTERS}]", body):  # An acronym, such as "u.s.".
        return word.replace(".", "")
    if "a" <= following[:1] <= "z":  # The sentence goes on.
        return word
    if body in _abbreviations():
        needs_number = _abbreviations()[body]
        if not needs_number or "0" <= following[:1] <= "9":
            return word
    return f"{body} ."


def _base_forms(word: str) -> list[str]:
    """Return a word's irregular base forms, or else the first regular one that WordNet has."""
    wordnet = _wordnet()
    if word in wordnet.irregular:
        return wordnet.irregular[word]
    if len(word) < _SHORTEST_INFLECTED or word.endswith("ss"):
        return []
    for ending, replacement in _ENDINGS:
        if word.endswith(ending):
            base = word.removesuffix(ending) + replacement
            if wordnet.synsets_of(base):
                return [base]
    return []


def _lines_in_jar(name: str) -> list[str]:
    with zipfile.ZipFile(installed_file(METEOR_JAR)) as jar:
        return jar.read(name).decode().split("\n")


@cache
def _abbreviations() -> dict[str, bool]:
    """Read the words that keep their dot, each with whether it does so only before a number."""
    needs_number = {}
    for line in _lines_in_jar("nonbreaking/english.prefixes"):
        if line.strip() and not line.startswith("#"):
            word, *marks = line.split()
            needs_number[word] = bool(marks)
    return needs_number


@cache
def _wordnet() -> _WordNet:
    """Read the jar's two WordNet files. In both, a line with a key precedes one with its values."""
    lines = _lines_in_jar("synonym/english.synsets")
    words, synsets = lines[:-1:2], lines[1::2]

    lines = _lines_in_jar("synonym/english.exceptions")
    irregular: dict[str, list[str]] = {}
    for base, forms in zip(lines[::2], lines[1::2], strict=False):
        for form in forms.split():
            irregular.setdefault(form, []).append(base)
    return _WordNet(words, synsets, irregular)


@cache
def _load(table: Path, index: Path) -> Paraphrases:
    """Read a table's index, or build and store it if it is missing or damaged."""
    with suppress(OSError, ValueError, struct.error):
        return _read_index(index, table.stat().st_size)
    paraphrases = _build(table)
    # Without a cache to write to, the next run builds it again.
    with suppress(RefevalError):
        _write_index(index, table.stat().st_size, paraphrases)
    return paraphrases


def _write_index(path: Path, table_size: int, paraphrases: Paraphrases) -> None:
    """Store an index. Processes that do so at once write the same bytes, each of them whole."""
    arrays = (paraphrases.phrases, paraphrases.starts, paraphrases.targets)
    checksum = 0
    for array in arrays:
        checksum = zlib_ng.crc32(array.data, checksum)
    header = _INDEX_HEADER.pack(
        _INDEX_FORMAT, table_size, len(paraphrases.phrases), len(paraphrases.targets), checksum
    )
    with replacing(path, durable=False) as file:
        file.write(header)
        for array in arrays:
            file.write(array.data)


def _read_index(path: Path, table_size: int) -> Paraphrases:
    """Map a stored index into memory, or raise ValueError if it cannot be trusted."""
    with path.open("rb") as file:
        content = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    version, indexed_size, phrase_count, record_count, checksum = _INDEX_HEADER.unpack_from(content)
    if version != _INDEX_FORMAT or indexed_size != table_size:
        raise ValueError("the index is of another format or another table")

    body = memoryview(content)[_INDEX_HEADER.size :]
    phrases_end = 8 * phrase_count
    starts_end = phrases_end + 4 * (phrase_count + 1)
    targets_end = starts_end + 4 * record_count
    if len(body) != targets_end or zlib_ng.crc32(body) != checksum:
        raise ValueError("the index is damaged")
    return Paraphrases(
        phrases=np.frombuffer(body[:phrases_end], dtype=np.uint64),
        starts=np.frombuffer(body[phrases_end:starts_end], dtype=np.int32),
        targets=np.frombuffer(body[starts_end:], dtype=np.int32),
    )


def _build(table: Path) -> Paraphrases:
    """Index the compressed table: number its phrases, and group its records by source phrase."""
    sources, targets = _read_records(table)
    # The table lists a phrase's records together, so most repeats go before the costly sort.
    phrases = np.concatenate([_without_repeats(sources), targets])
    phrases.sort()
    phrases = _without_repeats(phrases)

    source_numbers = np.searchsorted(phrases, sources).astype(np.int32)
    del sources  # Each of these arrays takes 40 MB.
    record_counts = np.bincount(source_numbers, minlength=len(phrases))
    starts = np.append(0, np.cumsum(record_counts)).astype(np.int32)
    del record_counts

    # Stable, since the order of the table decides ties in the search.
    targets = targets[np.argsort(source_numbers, kind="stable")]
    target_numbers = []
    for part in np.array_split(targets, 16):  # In parts, to hold few 64-bit results at once.
        target_numbers.append(np.searchsorted(phrases, part).astype(np.int32))
    return Paraphrases(phrases, starts, np.concatenate(target_numbers))


def _without_repeats(hashes: Hashes) -> Hashes:
    """Drop each hash that equals the one before it."""
    is_new = np.append(True, hashes[1:] != hashes[:-1])
    kept: Hashes = hashes[is_new]
    return kept


def _read_records(table: Path) -> tuple[Hashes, Hashes]:
    """Return the hash of each record's phrase, and that of its paraphrase.

    A record is three lines: a probability that METEOR does not use, a phrase, and its paraphrase.
    """
    sources = []
    targets = []
    rest = b""
    for block in _decompressed_blocks(table):
        text = rest + block
        newlines = np.flatnonzero(np.frombuffer(text, dtype=np.uint8) == ord("\n"))
        record_count = len(newlines) // 3
        line_ends = newlines[: 3 * record_count].reshape(-1, 3)
        hashes = span_hashes(text, starts=line_ends[:, :2] + 1, ends=line_ends[:, 1:])
        sources.append(hashes[:, 0].copy())
        targets.append(hashes[:, 1].copy())
        rest = text[line_ends[-1, -1] + 1 :] if record_count else text
    return np.concatenate(sources), np.concatenate(targets)


def _decompressed_blocks(table: Path) -> Iterator[bytes]:
    """Yield the table's text in blocks, and show the progress."""
    with (
        table.open("rb") as compressed,
        gzip_ng.open(compressed) as stream,  # type: ignore[no-untyped-call]
        progress("Indexing METEOR's paraphrases, once", table.stat().st_size, "B") as advance,
    ):
        done = 0
        for block in iter(lambda: stream.read(_BLOCK_BYTES), b""):
            yield block
            advance(compressed.tell() - done)
            done = compressed.tell()
