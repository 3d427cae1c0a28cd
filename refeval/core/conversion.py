"""An option's value, as text or as a Python object, converted to the type of its field.

`Annotated[T, function]` converts with that function, which raises ValueError with the rest of a sentence
that starts with the option's name.
"""

import math
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from refeval.core.messages import quote, suggest

STANDARD_INPUT = Path("-")
# In `Annotated[T, function, WITH_FOLDER]`, the function also gets the folder that relative paths start from.
WITH_FOLDER = "with folder"

_BOOLEANS = {"true": True, "yes": True, "on": True, "1": True}
_BOOLEANS |= {"false": False, "no": False, "off": False, "0": False}


def convert(value: Any, hint: Any, folder: Path = Path()) -> Any:
    origin, arguments = get_origin(hint), get_args(hint)
    if origin is Annotated:
        return arguments[1](value, folder) if WITH_FOLDER in arguments[2:] else arguments[1](value)
    if origin in (Union, UnionType):
        (only,) = (argument for argument in arguments if argument is not NoneType)
        return convert(value, only, folder)
    if origin is Literal:
        return choice(value, arguments)
    if origin is tuple:
        return tuple(convert(item, arguments[0], folder) for item in _items(value, arguments[0]))
    if origin is dict:
        if not isinstance(value, Mapping):
            raise ValueError(f"must be a mapping of names to values, not {quote(value)}")
        return {str(key): convert(item, arguments[1], folder) for key, item in value.items()}
    if hint is Path:
        return _path(value, folder)
    return _SCALARS[hint](value)


def choice(value: Any, choices: tuple[str, ...]) -> str:
    if (text := _text(value).lower()) not in choices:
        raise ValueError(f"cannot be {quote(value)}. {suggest(text, choices)}")
    return text


def names_among(*names: str) -> Callable[[Any], tuple[str, ...]]:
    """A converter for a list of these names, in any letter case. `all` is all of them."""

    def pick(value: Any) -> tuple[str, ...]:
        asked = {item.lower(): item for item in _items(value, str)}
        for unknown in asked.keys() - {"all", *map(str.lower, names)}:
            raise ValueError(f"cannot hold {quote(asked[unknown])}. {suggest(unknown, names)}")
        if not asked:
            raise ValueError(f"must hold some of {', '.join(names)}")
        return tuple(name for name in names if name.lower() in asked or "all" in asked)

    return pick


def positive(value: Any) -> int:
    if (number := _integer(value)) < 1:
        raise ValueError(f"must be 1 or more, not {number}")
    return number


Positive = Annotated[int, positive]


def _items(value: Any, item_hint: Any) -> list[Any]:
    values = list(value) if isinstance(value, list | tuple) else [value]
    if item_hint is Path:
        return values
    return [part.strip() for item in values for part in _text(item).split(",") if part.strip()]


def _text(value: Any) -> str:
    if not isinstance(value, str | int | float | os.PathLike):
        raise ValueError(f"must be a single value, not {quote(value)}")
    return str(value)


def _path(value: Any, folder: Path) -> Path:
    path = Path(os.path.expanduser(_text(value)))  # noqa: PTH111 (pathlib raises on an unknown user)
    if path == STANDARD_INPUT:
        return path
    try:
        (folder / path).stat()
    except (FileNotFoundError, NotADirectoryError):
        pass  # Whoever opens it knows whether it has to exist.
    except (OSError, ValueError) as error:
        raise ValueError(
            f"cannot be {quote(str(value))} ({getattr(error, 'strerror', error)})"
        ) from error
    return folder / path


def _boolean(value: Any) -> bool:
    if (found := _BOOLEANS.get(_text(value).lower())) is None:
        raise ValueError(f"must be true or false, not {quote(value)}")
    return found


def _number(value: Any) -> float:
    try:
        number = float(str(value))
    except ValueError:
        number = math.nan
    if not math.isfinite(number):
        raise ValueError(f"must be a number, not {quote(value)}")
    return number


def _integer(value: Any) -> int:
    if not (number := _number(value)).is_integer():
        raise ValueError(f"must be a whole number, not {quote(value)}")
    return int(number)


_SCALARS: dict[Any, Any] = {
    str: _text,
    bool: _boolean,
    int: _integer,
    float: _number,
    Any: lambda value: value,
}
