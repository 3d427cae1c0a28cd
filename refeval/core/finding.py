"""What refeval has to say about a number."""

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
