"""Files that name no columns: tables without a header, and files with one text on each line."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from refeval.core.errors import RefevalError
from refeval.core.messages import as_flags, quote
from refeval.formats.images import is_image_name, is_label_path
from refeval.formats.text import open_blocks
from refeval.formats.vocabulary import Vocabulary

# A column's name is seldom longer, and a caption seldom shorter.
_MOST_WORDS_IN_A_NAME = 3
# So many rows below the first say what each column holds.
_ROWS_TO_COMPARE = 5
_NUMBER = re.compile(r"[-+]?[\d.,]+")
_FILE = r"[^\s,;|#]{1,300}\.(?i:jpe?g|png|webp|bmp|tiff?|gif|avi|mp4|mkv|webm)(?:#\d)?"
_FILE_NAME = re.compile(_FILE)
_KEY_AND_SEPARATOR = re.compile(rf"{_FILE}([\t,;|# :])")
_TABLE_SUFFIXES = {".csv", ".tsv", ".json", ".jsonl", ".ndjson", ".parquet", ".xlsx"}


class GivenColumns(NamedTuple):
    """The names that the user gave to a file's columns, and the setting that takes them."""

    names: Sequence[str] = ()
    key: str = "columns"
    values: Sequence[str] = ("prediction", "truth")
    """What the file has to hold besides ids."""


def starts_with_a_sample(rows: Sequence[Sequence[Any]], vocabulary: Vocabulary) -> bool:
    """Tell whether a table's first row is of the same kind as those below it, and so no header."""
    first, *below = rows[: 1 + _ROWS_TO_COMPARE]
    kinds = list(map(_kind_of, first))
    if vocabulary.roles_among(first) or set(kinds) <= {"name", "empty"}:
        return False
    if _is_title(kinds, below):
        return False
    for place, kind in enumerate(kinds):
        kinds_below = {_kind_of(row[place]) for row in below if place < len(row)}
        # A short caption looks like a name. But no name stands above numbers in a row of data.
        is_alike = kind in kinds_below or not kinds_below or kind == "empty"
        if not is_alike and not {kind, *kinds_below} <= {"name", "sentence", "empty"}:
            return False
    return True


def _is_title(kinds: Sequence[str], below: Sequence[Sequence[Any]]) -> bool:
    """Tell a sentence that stands alone in its row, above a row of several names."""
    if [kind for kind in kinds if kind != "empty"] != ["sentence"]:
        return False
    for row in below:
        filled = [kind for kind in map(_kind_of, row) if kind != "empty"]
        if len(filled) > 1:
            return set(filled) == {"name"}
    return False


def no_header(rows: Sequence[Sequence[Any]], source: object, given: GivenColumns) -> RefevalError:
    """Make the error for a table without a header, with the likeliest names for its columns."""
    first = rows[0]
    advice = {given.key: _likely_names(rows, given)}
    return RefevalError(
        f"it has no header: its first row, {quote(list(first), 70)}, is a sample",
        where=source,
        remedy=f"Name its columns in their order, as in {as_flags(advice)}.",
        worth_trying=[advice],
    )


def _likely_names(rows: Sequence[Sequence[Any]], given: GivenColumns) -> list[str]:
    """Name a key, the values, and then any further references, which continue the truth's name."""
    first = rows[0]
    has_sentences = []
    for place in range(len(first)):
        cells = [row[place] for row in rows[: 1 + _ROWS_TO_COMPARE] if place < len(row)]
        has_sentences.append("sentence" in map(_kind_of, cells))

    names = list(given.values)
    if len(first) > len(names) and not all(has_sentences):
        is_image = is_image_name(str(first[0]).strip().partition("#")[0])
        names.insert(0, "image" if is_image else "id")

    last_value = len(names) - 1
    for place in range(len(names), len(first)):
        if names[last_value] == "truth" and all(has_sentences[last_value : place + 1]):
            names.append(f"truth{place - last_value + 1}")
        else:
            names.append(f"other{place + 1}")
    return names


def is_file_of_lines(path: Path, encoding: str | None, vocabulary: Vocabulary) -> bool:
    """Tell whether a file has a caption or a box on each line, with no id and no header."""
    is_table = not _TABLE_SUFFIXES.isdisjoint(suffix.lower() for suffix in path.suffixes)
    if is_table or not path.is_file() or is_label_path(str(path)):
        return False
    try:
        with open_blocks(path, encoding, []) as blocks:
            start = next(blocks, b"").decode(errors="replace")
    except RefevalError:  # It is no text. Its own reader will say what it is.
        return False

    first_line = start.strip().partition("\n")[0].strip()
    cells = re.split(r"[,;|]", first_line)
    is_json = bool(re.match(r'\[?\s*\{\s*("|$)|\[$', first_line))
    has_key = "\t" in first_line or bool(key_separator(first_line))
    return bool(first_line) and not (is_json or has_key or vocabulary.roles_among(cells))


def key_separator(line: str) -> str | None:
    """Give the character after a line's key, if it starts with a file's name: `1.jpg#a dog`."""
    match = _KEY_AND_SEPARATOR.match(line)
    return match[1] if match else None


def _kind_of(cell: Any) -> str:
    text = str(cell).strip()
    if not text:
        return "empty"
    if _NUMBER.fullmatch(text):
        return "number"
    if text.startswith(("[", "(")):
        return "list"
    if _FILE_NAME.fullmatch(text):
        return "file"
    if len(text.split()) > _MOST_WORDS_IN_A_NAME:
        return "sentence"
    return "name"
