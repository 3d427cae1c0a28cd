"""Findings, and the wording that errors and findings share."""

import heapq
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

# Only this much of a wrong name is compared: matching is slow on long text, and no name is longer.
_MAX_COMPARED_CHARS = 100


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
    """Return the warnings and then the notes, each in their given order."""
    return sorted(findings, key=lambda finding: finding.level != "warning")


def count(number: int, noun: str, plural: str = "") -> str:
    """Write a number with its noun: `1 row`, `2,000 rows`."""
    if number != 1:
        noun = plural or f"{noun}s"
    return f"{number:,} {noun}"


def percent(share: float) -> str:
    """Write a share as tables show a score: 0.5 is `50.00`."""
    return f"{100 * share:.2f}"


def quote(value: object, limit: int = 60) -> str:
    """Write a user's value in at most `limit` characters, with control characters spelled out."""
    text = repr(value)
    if len(text) <= limit:
        return text
    return text[: limit - len("...")] + "..."


def natural_order(name: str) -> tuple[int, str]:
    """Return a sort key that puts `val-2` before `val-10`."""
    return len(name), name


def first_few(names: Iterable[str], limit: int = 5) -> str:
    """List the first `limit` distinct names, and count the rest.

    They are in natural order, so that a message does not depend on the order of rows.
    """
    distinct = set(names)
    shown = ", ".join(heapq.nsmallest(limit, distinct, key=natural_order))
    if len(distinct) <= limit:
        return shown
    return f"{shown} and {len(distinct) - limit:,} more"


def suggest(wrong: str, valid: Iterable[str]) -> str:
    """Write a sentence that offers the valid name nearest to `wrong`, or all if none is near."""
    import difflib

    by_lower_case = {name.lower(): name for name in valid}
    compared = wrong.lower()[:_MAX_COMPARED_CHARS]
    matches = difflib.get_close_matches(compared, by_lower_case, n=1)
    if matches:
        return f"Did you mean {by_lower_case[matches[0]]}?"
    return f"Choose from: {', '.join(by_lower_case.values())}."


def size_in_bytes(size: int) -> str:
    """Write a number of bytes in decimal units: `0.3 MB`, `25 MB`, `1.2 GB`."""
    if size >= 1e9:
        return f"{size / 1e9:.1f} GB"
    if size >= 1e7:
        return f"{size / 1e6:.0f} MB"
    return f"{size / 1e6:.1f} MB"
