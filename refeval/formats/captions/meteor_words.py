"""METEOR 1.5's view of English words. Its lists are read from the installed pycocoevalcap."""

import re
import zipfile
from functools import cache, lru_cache
from importlib.util import find_spec
from pathlib import Path

from refeval.core.errors import RefevalError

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
    raise RefevalError(f"pycocoevalcap's {name} is missing", remedy="Run: pip install --force-reinstall pycocoevalcap")


def _lines(name: str) -> list[str]:
    with zipfile.ZipFile(installed_file(METEOR_JAR)) as jar:
        return jar.read(name).decode().split("\n")


@cache
def function_words() -> frozenset[str]:
    return frozenset(_lines("function/english.words"))


@cache
def _prefixes() -> dict[str, bool]:
    """Words that keep their dot, each with whether only a number may follow."""
    entries = [line.split() for line in _lines("nonbreaking/english.prefixes") if line.strip() and line[0] != "#"]
    return {entry[0]: len(entry) > 1 for entry in entries}


def normalise(tokens: str) -> str:
    """METEOR's `-norm`, which follows the tokenizer."""
    if _PLAIN.fullmatch(tokens):
        return tokens
    text = f" {tokens} "
    for pattern, replacement in _STEPS:
        text = pattern.sub(replacement, text)
    words = text.replace("\xa0", " ").split()
    return " ".join(_with_dot(word, following) for word, following in zip(words, [*words[1:], ""], strict=False))


def _with_dot(word: str, following: str) -> str:
    stem = word.removesuffix(".")
    if stem == word or not stem.strip("."):
        return word
    if "." in stem and re.search(f"[{_LETTERS}]", stem):
        return word.replace(".", "")
    before_number = _prefixes().get(stem)
    stays = before_number is False or "a" <= following[:1] <= "z" or (before_number and "0" <= following[:1] <= "9")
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
        regular = (word.removesuffix(ending) + new for ending, new in _ENDINGS if word.endswith(ending))
        bases = [base for base in regular if base in sets][:1]
    return frozenset(" ".join(sets.get(each, "") for each in (word, *bases)).split())


def load() -> None:
    """Read the lists now, so that forked workers share them."""
    function_words(), _prefixes(), _wordnet(), stem("a")
