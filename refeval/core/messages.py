"""The wording that errors and findings share."""

import heapq
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Finding:
    """A stable code, a level, and a sentence with the cause, its size and its remedy."""

    code: str
    level: Literal["note", "warning"]
    message: str


def note(code: str, message: str) -> Finding:
    return Finding(code, "note", message)


def warning(code: str, message: str) -> Finding:
    return Finding(code, "warning", message)


def warnings_first(findings: Iterable[Finding]) -> list[Finding]:
    return sorted(findings, key=lambda finding: finding.level != "warning")


def count(number: int, noun: str, plural: str = "") -> str:
    """`1 row`, `2,000 rows`."""
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def percent(share: float) -> str:
    """A score as tables show it."""
    return f"{100 * share:.2f}"


def quote(value: object, limit: int = 60) -> str:
    """A user's value, short enough for a sentence and with control characters spelled out."""
    text = repr(value)
    return text if len(text) <= limit else text[: limit - 3] + "..."


def natural_order(name: str) -> tuple[int, str]:
    """A sort key that puts `val-2` before `val-10`."""
    return len(name), name


def first_few(names: Iterable[str], limit: int = 5) -> str:
    """The first names in natural order, so that a message does not depend on the order of rows."""
    distinct = set(names)
    shown = ", ".join(heapq.nsmallest(limit, distinct, key=natural_order))
    return shown if len(distinct) <= limit else f"{shown} and {len(distinct) - limit:,} more"


def suggest(wrong: str, valid: Iterable[str]) -> str:
    """The nearest valid name, or all of them when none is near."""
    import difflib

    by_lower_case = {name.lower(): name for name in valid}
    if near := difflib.get_close_matches(wrong.lower()[:100], by_lower_case, n=1):
        return f"Did you mean {by_lower_case[near[0]]}?"
    return f"Choose from: {', '.join(by_lower_case.values())}."


def size_in_bytes(size: int) -> str:
    return (
        f"{size / 1e9:.1f} GB"
        if size >= 1e9
        else f"{size / 1e6:.0f} MB"
        if size >= 1e7
        else f"{size / 1e6:.1f} MB"
    )
