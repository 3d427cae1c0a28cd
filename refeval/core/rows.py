"""One side of an evaluation, the predictions or the truth, with its columns sorted by role."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from refeval.core.column import Indices, take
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

    def take(self, rows: Indices) -> "Rows":
        return replace(
            self,
            size=len(rows),
            locate=lambda row: self.locate(int(rows[row])),
            roles={role: take(column, rows) for role, column in self.roles.items()},
            tags={name: take(column, rows) for name, column in self.tags.items()},
        )


def locate_across(parts: Sequence[tuple[Locate, int]]) -> Locate:
    """For sets of rows, each given with its size, that lie one below the other."""

    def locate(row: int) -> str:
        for locate_in_part, size in parts:
            if row < size:
                return locate_in_part(row)
            row -= size
        raise IndexError(row)

    return locate
