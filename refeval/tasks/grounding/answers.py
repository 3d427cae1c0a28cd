"""What the replies say, as arrays, beside what is known of their images."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from refeval.core.columns import Flags, Floats, Indices
from refeval.tasks.grounding.spaces import LARGEST_RATIO, largest
from refeval.tasks.grounding.syntaxes import FIRST_POINT, FIRST_READ, GRIDS, WITH_NAMED_AXES, Syntax


@dataclass(frozen=True)
class Answers:
    syntaxes: Indices
    numbers: Floats
    """Four a row, as written. NaN where there is no answer."""
    sizes: Floats
    unit_frame: Flags
    """Rows whose size is unknown and whose truth is in ratios. They are compared in a 1 x 1 image."""

    def take(self, rows: Indices) -> "Answers":
        return Answers(
            self.syntaxes[rows], self.numbers[rows], self.sizes[rows], self.unit_frame[rows]
        )

    def written_in(self, *syntaxes: Syntax) -> Flags:
        wanted = np.zeros(len(Syntax), dtype=bool)
        wanted[list(syntaxes)] = True
        return wanted[self.syntaxes]

    @cached_property
    def read(self) -> Flags:
        return np.greater_equal(self.syntaxes, FIRST_READ)

    @cached_property
    def points(self) -> Flags:
        return np.greater_equal(self.syntaxes, FIRST_POINT)

    @cached_property
    def on_grid(self) -> Flags:
        return self.written_in(*GRIDS)

    @cached_property
    def named_axes(self) -> Flags:
        return self.written_in(*WITH_NAMED_AXES)

    @cached_property
    def largest(self) -> Floats:
        return largest(self.numbers)

    @cached_property
    def like_ratios(self) -> Flags:
        return (self.largest <= LARGEST_RATIO) & ~self.on_grid

    @cached_property
    def beyond_ratios(self) -> Flags:
        return self.largest > LARGEST_RATIO

    @cached_property
    def usual_syntax(self) -> Syntax | None:
        counts = np.bincount(self.syntaxes[self.read])
        return Syntax(int(counts.argmax())) if counts.any() else None
