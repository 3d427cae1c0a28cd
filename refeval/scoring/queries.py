"""When two queries are the same expression."""

import re
from collections.abc import Iterable, Sequence

# RefCOCO gives each expression twice, as typed and tidied, and prediction files hold either.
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
_WORD = re.compile(r"[^\W_]+")


def words(query: str) -> str:
    return " ".join(_TIDIED.get(word, word) for word in _WORD.findall(re.sub("['’]", "", query.casefold())))


def same(ours: str, theirs: str) -> bool:
    """For results of `words`. Tidying turned `t-shirt` into `tshirt`, so the spaces don't count."""
    return ours.replace(" ", "") == theirs.replace(" ", "")


def holds(text: str, expression: str) -> bool:
    """As whole words, in scripts that put spaces between them."""
    return bool(expression) and (f" {expression} " in f" {text} " or (not expression.isascii() and expression in text))


def exactly_asked(query: str, candidates: Iterable[int], expressions: Sequence[str]) -> list[int]:
    """The candidates whose expression is the query, or all of it after a prompt's colon."""
    for text in dict.fromkeys([query, query.rpartition(":")[2]]):
        asked = words(text)
        if found := [row for row in candidates if same(asked, expressions[row])]:
            return found
    return []


def longest_held(query: str, candidates: Iterable[int], expressions: Sequence[str]) -> list[int]:
    """The candidates with the longest expression that a prompt holds."""
    # A prompt has words of its own ("box", "region"), so look after its last colon first.
    for text in dict.fromkeys([query.rpartition(":")[2], query]):
        asked = words(text)
        if held := [row for row in candidates if holds(asked, expressions[row])]:
            longest = max(len(expressions[row]) for row in held)
            return [row for row in held if len(expressions[row]) == longest]
    return []
