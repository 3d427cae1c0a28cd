"""How large an input may be. Each limit is far above real use, and a setting of every command."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Annotated, Any, TypeVar

from refeval.core.conversion import Positive, convert, positive
from refeval.core.errors import RefevalError

T = TypeVar("T")

# Without the setting, a packed file may grow to the larger of these. Real tables shrink 5 to 30 times, bombs 1,000.
_ALWAYS_UNPACKED, _MOST_GROWTH = 500_000_000, 200
# Not much deeper, the parsers run into Python's own limit on recursion.
_DEEPEST_PARSED = 250


def _bytes(value: Any) -> int:
    if sized := re.fullmatch(r"(?i)([\d.]+) ?([kmgt])b", str(value)):
        value = round(convert(sized[1], float) * 1000 ** " kmgt".index(sized[2].lower()))
    return positive(value)


@dataclass(frozen=True)
class Limits:
    max_line_bytes: Annotated[int, _bytes] = 100_000_000
    max_document_bytes: Annotated[int, _bytes] = 1_000_000_000
    max_unpacked_bytes: Annotated[int | None, _bytes] = None
    max_reply_chars: Positive = 2_000_000
    max_depth: Positive = 100
    max_columns: Positive = 2000
    max_sheet_cells: Positive = 10_000_000
    max_image_pixels: Positive = 200_000_000
    max_rle_runs: Positive = 2_000_000
    max_yaml_chars: Positive = 1_000_000


class LimitError(RefevalError):
    pass


_in_force: ContextVar[Limits] = ContextVar("limits", default=Limits())  # noqa: B039 (it is frozen)


def current() -> Limits:
    return _in_force.get()


@contextmanager
def applied(limits: Limits) -> Iterator[None]:
    token = _in_force.set(limits)
    try:
        yield
    finally:
        _in_force.reset(token)


def call_within(limits: Limits, function: Callable[..., T], *arguments: Any) -> T:
    """For another thread or process, which would start with the defaults."""
    with applied(limits):
        return function(*arguments)


def exceeded(name: str, what: str, where: object = None, limit: int | None = None) -> LimitError:
    """`what` is a sentence with `{}` for the limit."""
    cause = what.format(f"{limit or getattr(current(), name):,}")
    return LimitError(
        cause, where=where, remedy=f"If that is meant, raise the limit with --set {name}=N."
    )


def check_unpacked(size: int, packed_size: int, where: object = None) -> None:
    if size > (limit := most_unpacked(packed_size)):
        raise exceeded("max_unpacked_bytes", "it unpacks to more than {} bytes", where, limit)


def most_unpacked(packed_size: int) -> int:
    return current().max_unpacked_bytes or max(_ALWAYS_UNPACKED, _MOST_GROWTH * packed_size)


def check_pixels(width: int, height: int) -> None:
    if width * height > current().max_image_pixels:
        raise exceeded(
            "max_image_pixels", f"it is {width} x {height}, which is more than {{}} pixels"
        )


def too_deep(where: object) -> RefevalError:
    if current().max_depth > _DEEPEST_PARSED:
        return LimitError(
            "it is nested too deeply, for max_depth or for Python",
            where=where,
            remedy="Flatten it.",
        )
    return exceeded("max_depth", "it is nested more than {} levels deep", where)
