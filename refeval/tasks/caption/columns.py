"""Find the columns that hold references besides the one that is read as the truth."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from refeval.formats.vocabulary import names, plain_name, side_named
from refeval.tasks.caption.texts import letters_of, references_in

_OF_TRUTH = set(names("reference references ref refs gt gts ground truth gold human"))
_OF_TEXT = set(names("caption captions sentence sentences sents text texts"))
_FURTHER = set(names("all alt alternative alternate other extra additional more second third"))
# In a few rows, two annotators write the same, or a script has tidied one copy.
_LEAST_SHARE_OF_ROWS = 0.5

_References = list[set[str]]


def reference_columns(path: str, cells: Mapping[str, Sequence[Any]]) -> list[str]:
    """List the columns that together hold each reference once. `path` is the one that is read.

    A name alone says too little: `gt_text` may be a copy, and `blip_caption` another model's.
    """
    others = {}
    for name, column in cells.items():
        speaks_of_text = not _words(name).isdisjoint(_OF_TRUTH | _OF_TEXT)
        if name != path and speaks_of_text and side_named(name) != "prediction":
            others[name] = _references(column)
    if not others or not cells[path]:
        return [path]

    read = _references(cells[path])
    for name, references in others.items():
        if _holds_them_and_more(references, read):
            return [name]

    found = [path]
    for name, references in others.items():
        if _names_only_references(name) and _are_new(references, read):
            found.append(name)
            read = [own | new for own, new in zip(read, references, strict=True)]
    return found


def _words(name: str) -> set[str]:
    return set(re.findall(r"[^\W\d_]+|\d+", plain_name(name)))


def _names_only_references(name: str) -> bool:
    """Tell `reference_b` and `alt_caption_2` from `reference_url` and a bare `caption`."""
    words = _words(name)
    unknown = words - _OF_TRUTH - _OF_TEXT - _FURTHER
    only_count = all(word.isdecimal() or len(word) == 1 for word in unknown)
    return only_count and not words <= _OF_TEXT


def _references(column: Sequence[Any]) -> _References:
    """Give each row's references by their letters. Ids and paths, which have no space, are none."""
    rows = [references_in(cell) or [] for cell in column]
    if not any(" " in text or not text.isascii() for texts in rows for text in texts):
        return [set() for _ in rows]
    return [set(map(letters_of, texts)) for texts in rows]


def _holds_them_and_more(references: _References, read: _References) -> bool:
    pairs = [(own, other) for own, other in zip(read, references, strict=True) if own]
    return any(own < other for own, other in pairs) and all(own <= other for own, other in pairs)


def _are_new(references: _References, read: _References) -> bool:
    are_new = [own.isdisjoint(other) for own, other in zip(read, references, strict=True) if other]
    return bool(are_new) and sum(are_new) >= _LEAST_SHARE_OF_ROWS * len(are_new)
