"""One side of an evaluation, the predictions or the truth, with its columns sorted by role."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from refeval.core.finding import Finding

Locate = Callable[[int], str]


@dataclass(frozen=True)
class Rows:
    source: str
    size: int
    locate: Locate
    """Names a row for a message: `preds.jsonl, line 12`."""
    roles: Mapping[str, Sequence[Any]]
    """The columns that refeval reads itself: `prediction`, `truth`, `image` and so on."""
    paths: Mapping[str, str]
    """For each role, the column's name in the file."""
    tags: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    """All the other columns."""
    header: Mapping[str, Any] = field(default_factory=dict)
    """What the file stores beside its rows, such as its own script's score."""
    findings: Sequence[Finding] = ()


def locate_across(parts: Sequence[tuple[Locate, int]]) -> Locate:
    """For sets of rows, each given with its size, that lie one below the other."""

    def locate(row: int) -> str:
        for locate_in_part, size in parts:
            if row < size:
                return locate_in_part(row)
            row -= size
        raise IndexError(row)

    return locate
