"""Columns that describe a referring expression: its length, and the kinds of words in it.

The words are English. A query may be a whole prompt, of which only the expression is looked at.
"""

import os
import re
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from refeval.core.columns import Categories
from refeval.core.errors import RefevalError
from refeval.core.samples import Samples

DerivedColumns = Mapping[str, Callable[[Samples], Categories]]
"""For each name, a function that gives the samples' values, in the order that tables list them."""

_MOST_WORDS_OF_SHORT = 2
_MOST_WORDS_OF_MEDIUM = 5
_LENGTHS = ("1-2", "3-5", "6+")
_TRUTH_VALUES = ("true", "false")

# Words that place an object in the picture or beside another. `on` and `in` mostly dress people.
_SPATIAL = re.compile(
    r"\b(?:(?:left|right|top|bottom|upper|lower|front|back)(?:most)?|middle|cent(?:er|re)|corner"
    r"|foreground|background|behind|above|below|under(?:neath)?|beneath|between|beside|next to"
    r"|near(?:er|est)?|close(?:r|st)|far(?:ther|thest)?|furthe(?:r|st))\b"
)
_ORDINAL = re.compile(
    r"\b(?:first|second|third|fourth|fifth|sixth|seventh|eighth|ninth|tenth"
    r"|\d{1,3}(?:st|nd|rd|th))\b"
)
_HAS_A_LETTER = re.compile(r"[^\W_]")

# The tags that models' prompts put around an expression.
_TAGGED = re.compile(r"<(?:ref|p|expr|\|object_ref_start\|)>([^<]+)<")
# Fewer different queries may start alike by chance, and so may all of them with fewer words.
_FEWEST_QUERIES_FOR_A_TEMPLATE = 20
_FEWEST_WORDS_OF_A_PROMPT = 3
_COLON = re.compile(r":\s")
_LETTERS = re.compile(r"\w*")


def expression_columns() -> DerivedColumns:
    """Give the derived columns of any task whose queries are referring expressions."""
    return {
        "query_length": lambda samples: _classify(samples, _length, _LENGTHS),
        "spatial_word": lambda samples: _classify(samples, _has_spatial_word, _TRUTH_VALUES),
        "ordinal_word": lambda samples: _classify(samples, _has_ordinal_word, _TRUTH_VALUES),
    }


def _length(expression: str) -> str:
    words = sum(1 for word in expression.split() if _HAS_A_LETTER.search(word))
    short, medium, long = _LENGTHS
    if words <= _MOST_WORDS_OF_SHORT:
        return short
    return medium if words <= _MOST_WORDS_OF_MEDIUM else long


def _has_spatial_word(expression: str) -> str:
    return "true" if _SPATIAL.search(expression.lower()) else "false"


def _has_ordinal_word(expression: str) -> str:
    return "true" if _ORDINAL.search(expression.lower()) else "false"


def _classify(samples: Samples, class_of: Callable[[str], str], names: Sequence[str]) -> Categories:
    """Put each sample's expression into one of the named classes. Without a query it has none."""
    queries = Categories.of(samples.queries)
    texts = [query for query in queries.names if query]
    if not texts:
        cause = "the samples have no query, so their expressions cannot be described"
        raise RefevalError(cause, remedy="Name its column with --field query=COLUMN.")

    start, end = _template_lengths(texts)
    codes = np.full(len(queries.names), len(names))
    for number, query in enumerate(queries.names):
        if query:
            codes[number] = names.index(class_of(_expression_in(query, start, end)))
    return Categories(codes[queries.codes], [*names, None])


def _expression_in(query: str, start: int, end: int) -> str:
    """Take the expression out of a prompt: from between tags, or its template, or after a colon."""
    tagged = _TAGGED.search(query)
    if tagged:
        return tagged[1]
    own_part = query[start : len(query) - end]
    *before, after = _COLON.split(own_part)
    if len(" ".join(before).split()) >= _FEWEST_WORDS_OF_A_PROMPT and after.strip():
        return after
    return own_part


def _template_lengths(queries: Sequence[str]) -> tuple[int, int]:
    """Count the characters of the prompt that all queries share, at their start and their end."""
    if len(queries) < _FEWEST_QUERIES_FOR_A_TEMPLATE:
        return 0, 0
    start = _shared_words(queries)
    end = _shared_words([query[len(start) :][::-1] for query in queries])
    if len(f"{start} {end}".split()) < _FEWEST_WORDS_OF_A_PROMPT:
        return 0, 0
    return len(start), len(end)


def _shared_words(texts: Sequence[str]) -> str:
    """Give the start that all texts share, without a word that it ends inside of."""
    shared = os.path.commonprefix(list(texts))  # noqa: RUF071 (this is text, not paths)
    last_letters = _LETTERS.findall(shared[::-1])[0]
    return shared.removesuffix(last_letters[::-1])
