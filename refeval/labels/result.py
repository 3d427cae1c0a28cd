"""What `fix_labels` found and did."""

from dataclasses import dataclass, field
from typing import Any, Literal

import msgspec

from refeval.core.finding import Finding

FORMAT = 1


@dataclass(frozen=True)
class Folder:
    path: str
    labels: int


@dataclass(frozen=True)
class LeftAlone:
    file: str
    damage: str
    message: str


@dataclass(frozen=True)
class LabelResult:
    """With `check`, the counts and shares are those that a repair would give."""

    action: Literal["repair", "check", "undo"]
    found: dict[str, Folder]
    """The folders `labels`, `sbd` and `out`, with the labels that each held at the start."""
    counts: dict[str, int]
    backup: str | None
    form: str | None = None
    damage: dict[str, int] = field(default_factory=dict)
    left_alone: list[LeftAlone] = field(default_factory=list)
    void_share: dict[str, float | None] = field(default_factory=dict)
    train_list: dict[str, Any] | None = None
    findings: list[Finding] = field(default_factory=list)
    preview: str | None = None

    @property
    def complete(self) -> bool:
        """Whether a repair left no file that it could not mend."""
        return self.action != "repair" or not self.left_alone

    @property
    def passed(self) -> bool:
        """Whether a check found no damage."""
        return self.action != "check" or not self.damage

    def summary(self) -> dict[str, Any]:
        """As `--format json` prints it."""
        return {"format": FORMAT, **msgspec.to_builtins(self)}
