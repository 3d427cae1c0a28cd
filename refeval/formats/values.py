"""Single values as files spell them: numbers and lists stored as text, ids as 7, "7" or 7.0."""

import gc
import json
import math
import re
import warnings
from collections.abc import Iterable, Sequence
from itertools import filterfalse, islice
from typing import Any

import msgspec
import numpy as np

from refeval.core.columns import ABSENT, Floats
from refeval.runtime import limits

_NOTHING = {"", "null", "none", "nan", "n/a", "na", "#n/a", "<na>", "-"}
_BOOLEANS = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}
_WHOLE_NUMBER = re.compile(r"(-?\d+)[.,]0+")
_DECIMAL_COMMA = re.compile(r"-?(?:0,\d+|\d+,(?:\d{1,2}|\d{4,}))")
# Python's parser is slow and recursive, and no stored value is longer than this.
_LONGEST_LITERAL = 1_000_000


def is_nothing(value: Any) -> bool:
    if isinstance(value, str):
        return len(value) < 12 and value.strip().lower() in _NOTHING
    return value is None or value is ABSENT or (isinstance(value, float) and math.isnan(value))


def first_values(column: Iterable[Any], count: int = 50) -> list[Any]:
    """The first few that are not empty."""
    return list(islice(filterfalse(is_nothing, column), count))


def as_name(value: Any) -> str | None:
    """An id or a tag as text, the same for 7, "7" and 7.0. None where there is none."""
    if type(value) is str:
        name = value.strip()
        if (
            name.endswith("0")
            and ("." in name or "," in name)
            and (whole := _WHOLE_NUMBER.fullmatch(name))
        ):
            return whole[1]
        return name or None
    if is_nothing(value):
        return None
    value = unwrapped(value)
    if isinstance(value, list) and len(value) == 1:
        return as_name(value[0])
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def as_names(column: Iterable[Any]) -> list[str | None]:
    """`as_name` of each. Nearly all columns are clean, which a few passes over their joined text show."""
    values = list(column)
    types = set(map(type, values))
    if types == {int}:
        return list(map(str, values))
    if types == {str} and all(values) and list(map(str.strip, values)) == values:
        text = "\n".join(values)
        if ".0" not in text and ",0" not in text:
            return values
    return list(map(as_name, values))


def as_number(value: Any) -> float:
    """NaN for an empty cell; ValueError for anything else that is no number."""
    if is_nothing(value):
        return math.nan
    if isinstance(value, str):
        text = value.strip().lower()
        if text in _BOOLEANS:
            return _BOOLEANS[text]
        if text.endswith("%"):
            return float(text[:-1].replace(",", ".")) / 100
        return float(text.replace(",", ".") if _DECIMAL_COMMA.fullmatch(text) else text)
    try:
        return float(value)
    except (TypeError, OverflowError) as error:
        raise ValueError(value) from error


def as_numbers(column: Sequence[Any]) -> Floats:
    """A column as floats: NaN for an empty cell, infinity for one that holds no number."""
    values = list(column)
    try:
        if (numbers := np.array(values, dtype=float)).ndim == 1:
            return numbers
    except (ValueError, TypeError, OverflowError):
        pass
    return np.array([_number_or_infinity(value) for value in values])


def _number_or_infinity(value: Any) -> float:
    try:
        return as_number(value)
    except ValueError:
        return math.inf


def unwrapped(value: Any) -> Any:
    """Arrays, tensors and their scalars as plain Python."""
    return value.tolist() if hasattr(value, "tolist") else value


def loads(text: bytes | bytearray | str) -> Any:
    """JSON, with the NaN, lone surrogates and raw control characters that Python scripts write."""
    try:
        return msgspec.json.decode(text)
    except (msgspec.DecodeError, UnicodeError):
        return json.loads(text, strict=False)


def structure_in(value: Any) -> Any:
    """The list or mapping that a text holds as JSON or as Python prints it; any other value as it is."""
    if not isinstance(value, str) or not (text := value.strip()).startswith(("[", "{", "(")):
        return value
    try:
        found = loads(text)
    except (ValueError, RecursionError):
        found = _python_literal(text) if len(text) <= _LONGEST_LITERAL else None
    return found if isinstance(found, list | dict) and not is_too_deep([found]) else value


def is_too_deep(parsed: Iterable[Any]) -> bool:
    """Whether any of these values, fresh from a parser, nests past the limit."""
    level = list(parsed)
    # The collector lists what lists and dicts hold, ten times as fast as a loop.
    return all(level := gc.get_referents(*level) for _ in range(limits.current().max_depth + 1))


def _python_literal(text: str) -> Any:
    import ast

    try:
        with warnings.catch_warnings(action="ignore"):
            literal = ast.literal_eval(text)
        # The round trip leaves only what JSON can hold.
        return json.loads(json.dumps(literal, default=_bytes_as_text))
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError, OverflowError):
        return None


def _bytes_as_text(value: Any) -> str:
    if not isinstance(value, bytes):
        raise TypeError(value)
    return value.decode("latin-1")
