"""How large an input may be. Each limit is far above real use, and a setting of every command."""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Annotated, Any, TypeVar

from pydantic import BeforeValidator

from refeval.core.config import Positive, Settings, convert
from refeval.core.errors import RefevalError

Result = TypeVar("Result")

# Without the setting, a packed file may grow to this size, or by this factor if that is more.
# Real tables shrink 5 to 30 times, and bombs 1,000.
_ALWAYS_UNPACKED = 500_000_000
_MOST_GROWTH = 200
# Not much deeper, the parsers run into Python's own limit on recursion.
_DEEPEST_PARSED = 250
_BYTES_PER_UNIT = {"k": 10**3, "m": 10**6, "g": 10**9, "t": 10**12}


def _read_unit(value: Any) -> Any:
    """Take `1.5GB` as a number of bytes."""
    match = re.fullmatch(r"([\d.]+) ?([kmgt])b", str(value).lower())
    if not match:
        return value
    return round(convert(match[1], float) * _BYTES_PER_UNIT[match[2]])


Bytes = Annotated[Positive, BeforeValidator(_read_unit)]


class Limits(Settings):
    """The limits on inputs. docs/limits.md says what each one bounds."""

    max_line_bytes: Bytes = 100_000_000
    max_document_bytes: Bytes = 1_000_000_000
    max_unpacked_bytes: Bytes | None = None
    max_reply_chars: Positive = 2_000_000
    max_depth: Positive = 100
    max_columns: Positive = 2000
    max_sheet_cells: Positive = 10_000_000
    max_image_pixels: Positive = 200_000_000
    max_rle_runs: Positive = 2_000_000
    max_yaml_chars: Positive = 1_000_000


class LimitError(RefevalError):
    """An input is larger than a limit."""


_in_force: ContextVar[Limits] = ContextVar("limits", default=Limits())  # noqa: B039 (it is frozen)


def current() -> Limits:
    """Give the limits that are in force."""
    return _in_force.get()


@contextmanager
def applied(limits: Limits) -> Iterator[None]:
    """Put these limits in force for the block."""
    token = _in_force.set(limits)
    try:
        yield
    finally:
        _in_force.reset(token)


def call_within(limits: Limits, function: Callable[..., Result], *arguments: Any) -> Result:
    """Call a function under these limits. Another thread or process starts with the defaults."""
    with applied(limits):
        return function(*arguments)


def exceeded(name: str, what: str, where: object = None, limit: int | None = None) -> LimitError:
    """Make the error for the limit of this name. `what` is a sentence with `{}` for its value."""
    cause = what.format(f"{limit or getattr(current(), name):,}")
    remedy = f"If that is meant, raise the limit with --set {name}=N."
    return LimitError(cause, where=where, remedy=remedy)


def most_unpacked(packed_size: int) -> int:
    """Give the size that a packed file of this size may grow to."""
    return current().max_unpacked_bytes or max(_ALWAYS_UNPACKED, _MOST_GROWTH * packed_size)


def check_unpacked(size: int, packed_size: int, where: object = None) -> None:
    """Refuse a packed file that has grown past its limit."""
    limit = most_unpacked(packed_size)
    if size > limit:
        raise exceeded("max_unpacked_bytes", "it unpacks to more than {} bytes", where, limit)


def check_pixels(width: int, height: int) -> None:
    """Refuse an image with too many pixels."""
    if width * height > current().max_image_pixels:
        cause = f"it is {width} x {height}, which is more than {{}} pixels"
        raise exceeded("max_image_pixels", cause)


def check_shape(shape: Sequence[int]) -> None:
    """Refuse an array, such as a volume, with too many pixels."""
    if math.prod(shape) > current().max_image_pixels:
        sides = " x ".join(str(side) for side in reversed(shape) if side != 1)
        raise exceeded("max_image_pixels", f"it is {sides}, which is more than {{}} pixels")


def too_deep(where: object) -> RefevalError:
    """Make the error for a value that is nested too deeply."""
    if current().max_depth > _DEEPEST_PARSED:
        cause = "it is nested too deeply, for max_depth or for Python"
        return LimitError(cause, where=where, remedy="Flatten it.")
    return exceeded("max_depth", "it is nested more than {} levels deep", where)
