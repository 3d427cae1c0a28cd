"""Single values as files spell them: numbers and lists stored as text, ids as 7, "7" or 7.0."""

import gc
import json
import math
import re
import unicodedata
import warnings
from collections.abc import Iterable, Sequence
from itertools import filterfalse, islice
from typing import Any

import msgspec
import numpy as np

from refeval.core.columns import ABSENT, Floats
from refeval.runtime import limits

_NOTHING = {"", "null", "none", "nan", "n/a", "na", "#n/a", "<na>", "-"}
# Room for those words with some padding. Longer texts, such as replies, are not worth a copy.
_LONGEST_NOTHING = 11
_BOOLEANS = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}
_WHOLE_NUMBER = re.compile(r"(-?\d+)[.,]0+")
# Before exactly three digits, as in 1,234, a comma may separate thousands. Not so after a 0.
DECIMAL_COMMA = re.compile(r"-?(?:0,\d+|\d+,(?:\d{1,2}|\d{4,}))")
# Python's parser is slow and recursive, so a longer text stays a text unless it is JSON.
_LONGEST_LITERAL = 1_000_000
# numpy and pandas print an array's texts without commas, and Python would glue them into one.
# A text that never ends matches too, or the search would start again at each quote within it.
_QUOTED_TEXT = re.compile(r"""('(?:[^'\\]|\\.)*+'?|"(?:[^"\\]|\\.)*+"?)(\s++(?=['"]))?""")
_ARRAY_CALL = re.compile(r"array\((\[.*\])(?:,\s*+dtype=[^()]{1,20})?\)", re.DOTALL)
# Enough to tell what a column holds, and few enough to parse for every column.
_VALUES_TO_INSPECT = 50


def is_nothing(value: Any) -> bool:
    """Tell whether a cell is empty: absent, None, NaN, or a text such as `null` or `N/A`."""
    if isinstance(value, str):
        return len(value) <= _LONGEST_NOTHING and value.strip().lower() in _NOTHING
    if isinstance(value, float):
        return math.isnan(value)
    return value is None or value is ABSENT


def first_values(column: Iterable[Any], count: int = _VALUES_TO_INSPECT) -> list[Any]:
    """Return the first `count` values of a column that are not empty."""
    return list(islice(filterfalse(is_nothing, column), count))


def composed(text: str) -> str:
    """Join accents to their letters (NFC). macOS stores them apart in the names of files."""
    return unicodedata.normalize("NFC", text)


def unicode_forms(name: str) -> list[str]:
    """List the ways in which a file of this name may be spelled, the given one first."""
    return list(dict.fromkeys([name, composed(name), unicodedata.normalize("NFD", name)]))


def as_name(value: Any) -> str | None:
    """Return an id or a tag as text, the same for 7, "7" and 7.0, or None if there is none."""
    if type(value) is str:
        name = composed(value.strip())
        # These cheap tests spare most names the pattern.
        if name.endswith("0") and ("." in name or "," in name):
            whole_number = _WHOLE_NUMBER.fullmatch(name)
            if whole_number:
                return whole_number[1]
        return name or None
    if is_nothing(value):
        return None
    value = unwrapped(value)
    if isinstance(value, list) and len(value) == 1:
        return as_name(value[0])
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return str(value)


def as_names(column: Iterable[Any]) -> list[str | None]:
    """Return `as_name` of each value in a column."""
    values = list(column)
    types = set(map(type, values))
    if types == {int}:
        return list(map(str, values))
    # Nearly all columns are clean, which a few passes show faster than a call for each value.
    if types == {str} and all(values) and list(map(str.strip, values)) == values:
        text = "\n".join(values)
        if ".0" not in text and ",0" not in text and composed(text) == text:
            return values
    return list(map(as_name, values))


def as_number(value: Any) -> float:
    """Return a cell as a float, also from `yes`, `50%` or `0,5`, and NaN if it is empty.

    Raises ValueError for anything else.
    """
    if is_nothing(value):
        return math.nan
    if isinstance(value, str):
        text = value.strip().lower()
        if text in _BOOLEANS:
            return _BOOLEANS[text]
        if text.endswith("%"):
            return float(text[:-1].replace(",", ".")) / 100
        if DECIMAL_COMMA.fullmatch(text):
            return float(text.replace(",", "."))
        return float(text)
    try:
        return float(value)
    except (TypeError, OverflowError) as error:
        raise ValueError(value) from error


def as_numbers(column: Sequence[Any]) -> Floats:
    """Return a column as floats: NaN for an empty cell, infinity for one that holds no number."""
    values = list(column)
    try:
        numbers = np.array(values, dtype=float)
        if numbers.ndim == 1:
            return numbers
    except (ValueError, TypeError, OverflowError):
        pass
    return np.array([_number_or_infinity(value) for value in values])


def unwrapped(value: Any) -> Any:
    """Return an array, a tensor or one of their scalars as plain Python, and all else as it is."""
    if hasattr(value, "tolist"):
        return value.tolist()
    return value


def loads(text: bytes | bytearray | str) -> Any:
    """Parse JSON, also with the NaN, lone surrogates and control characters that scripts write."""
    try:
        return msgspec.json.decode(text)
    except (msgspec.DecodeError, UnicodeError):
        return json.loads(text, strict=False)


def structure_in(value: Any) -> Any:
    """Return the list or dict that a text spells as JSON or Python, or else the value as it is."""
    if not isinstance(value, str):
        return value
    text = value.strip()
    if text.startswith("array("):
        call = _ARRAY_CALL.fullmatch(text)
        text = call[1] if call else text
    if not text.startswith(("[", "{", "(")):
        return value
    try:
        parsed = loads(text)
    except (ValueError, RecursionError):
        parsed = _python_literal(text)
    if isinstance(parsed, list | dict) and not is_too_deep([parsed]):
        return parsed
    return value


def is_too_deep(parsed: Iterable[Any]) -> bool:
    """Tell whether any of these values, fresh from a parser, nests deeper than `max_depth`."""
    level = list(parsed)
    for _ in range(limits.current().max_depth + 1):
        # The collector lists what lists and dicts hold, ten times as fast as a loop.
        level = gc.get_referents(*level)
        if not level:
            return False
    return True


def _number_or_infinity(value: Any) -> float:
    try:
        return as_number(value)
    except ValueError:
        return math.inf


def _python_literal(text: str) -> Any:
    """Parse a value as Python prints it, or return None if the text is not one."""
    if len(text) > _LONGEST_LITERAL:
        return None

    import ast

    try:
        with warnings.catch_warnings(action="ignore"):
            literal = ast.literal_eval(_QUOTED_TEXT.sub(_with_comma, text))
        # The round trip leaves only what JSON can hold.
        return json.loads(json.dumps(literal, default=_bytes_as_text))
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError, OverflowError):
        return None


def _with_comma(quoted: re.Match[str]) -> str:
    """Put a comma after a quoted text that another follows directly."""
    if quoted[2]:
        return f"{quoted[1]}, "
    return quoted[1]


def _bytes_as_text(value: Any) -> str:
    """Convert bytes, such as the counts of a printed RLE, for `json.dumps`."""
    if not isinstance(value, bytes):
        raise TypeError(value)
    return value.decode("latin-1")
