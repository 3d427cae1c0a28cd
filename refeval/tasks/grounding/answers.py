"""What the replies say, as arrays, beside what is known of their images."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from refeval.core.columns import Flags, Floats, Indices
from refeval.tasks.grounding.geometry import largest
from refeval.tasks.grounding.listed import Kind, read_all
from refeval.tasks.grounding.replies import read_answer, read_answers
from refeval.tasks.grounding.settings import Replies
from refeval.tasks.grounding.spaces import LARGEST_COORDINATE, LARGEST_RATIO
from refeval.tasks.grounding.syntaxes import (
    FIRST_POINT,
    FIRST_READ,
    GRIDS,
    WITH_NAMED_AXES,
    Answer,
    Syntax,
    no_answer,
)

_DECIMAL = r"(-?\d{1,30}+(?:\.\d{1,60}+)?+)"
_PLAIN_LIST = re.compile(r"\[\s*+" + r",\s*+".join([_DECIMAL] * 4) + r"\s*+\]")


def read_replies(replies: Sequence[Any], rule: Replies) -> Floats:
    """Read each reply into a row of five values: its `Syntax`, and four numbers or NaNs."""
    if rule == "any":
        answers = read_answers(replies)
    else:
        skip_thinking = rule == "first-list-unthought"
        answers = [first_list(reply, skip_thinking=skip_thinking) for reply in replies]
    return _as_rows(answers)


class Lists(NamedTuple):
    """All the answers of some replies, one below the other. A reply without any has its reason."""

    rows: Floats
    """As `read_replies` gives them."""
    confidences: Floats
    """NaN where the model gave none."""
    lengths: Indices
    """How many rows each reply has."""

    @classmethod
    def read(cls, replies: Sequence[Any], kind: Kind) -> "Lists":
        """Read all the boxes, or all the points, of each reply."""
        lists = [read_all(reply, kind) for reply in replies]
        answers, confidences = zip(*chain.from_iterable(lists), strict=True)
        lengths = np.array(list(map(len, lists)))
        return cls(_as_rows(answers), np.array(confidences, dtype=float), lengths)

    @classmethod
    def joined(cls, batches: Sequence["Lists"]) -> "Lists":
        """Put batches one below the other."""
        return cls(*map(np.concatenate, zip(*batches, strict=True)))

    @property
    def owners(self) -> Indices:
        """For each row, the number of its reply."""
        return np.repeat(np.arange(len(self.lengths)), self.lengths)

    @property
    def first_rows(self) -> Indices:
        """For each reply, the number of its first row."""
        return np.cumsum(self.lengths) - self.lengths

    def answers(self, sizes: Floats, unit_frame: Flags) -> "Answers":
        """Put each answer together with what is known of its reply's image."""
        return Answers.of([self.rows], sizes[self.owners], unit_frame[self.owners])


def _as_rows(answers: Iterable[Answer]) -> Floats:
    rows = np.fromiter(chain.from_iterable(answers), dtype=float).reshape(-1, 5)
    rows[largest(rows[:, 1:]) > LARGEST_COORDINATE] = no_answer(Syntax.unreadable)
    # Scripts write 0, 0, 0, 0 or -1, -1, -1, -1 where they found no box.
    syntaxes, a, b, c, d = rows.T
    all_alike = (a == b) & (b == c) & (c == d)
    is_placeholder = all_alike & ((a == 0) | (a == -1)) & (syntaxes < FIRST_POINT)
    rows[is_placeholder] = no_answer(Syntax.refused)
    return rows


def first_list(reply: Any, *, skip_thinking: bool) -> Answer:
    """Read the first `[a, b, c, d]` of plain decimals and nothing else, as other harnesses do."""
    text = str(reply)
    if skip_thinking:
        *closed, rest = text.split("</think>")
        text = "".join(part.partition("<think>")[0] for part in closed) + rest
    match = _PLAIN_LIST.search(text)
    if match:
        a, b, c, d = map(float, match.groups())
        return Syntax.array, a, b, c, d

    # Our own reader says why there is none. A box that only it can read counts as unreadable.
    syntax = Syntax(read_answer(reply)[0])
    return no_answer(min(syntax, Syntax.unreadable))


@dataclass(frozen=True)
class Answers:
    """The answers of all samples. Each property has a value for each answer."""

    syntaxes: Indices
    numbers: Floats
    """Four in a row, as they were written. NaN where there is no answer."""
    sizes: Floats
    """Each image's width and height, NaN where unknown."""
    unit_frame: Flags
    """Rows whose size is unknown and whose truth is in 0-1. They are scored on a 1 x 1 image."""

    @classmethod
    def of(cls, batches: Sequence[Floats], sizes: Floats, unit_frame: Flags) -> "Answers":
        """Put together what `read_replies` gave for each batch."""
        rows = np.asfortranarray(np.concatenate(batches))  # All arithmetic is by column.
        return cls(rows[:, 0].astype(np.int8), rows[:, 1:], sizes, unit_frame)

    def with_flat_boxes_as_clicks(self) -> "Answers":
        """Take `x, y, x, y` as a click if most answers are so. Among other boxes it is a slip."""
        a, b, c, d = self.numbers.T
        is_flat = (a == c) & (b == d)
        if not self.is_majority(is_flat):
            return self
        syntaxes = self.syntaxes.copy()
        syntaxes[is_flat & (syntaxes == Syntax.array)] = Syntax.click
        return replace(self, syntaxes=syntaxes)

    def take(self, rows: Indices) -> "Answers":
        """Keep these rows."""
        return Answers(
            self.syntaxes[rows], self.numbers[rows], self.sizes[rows], self.unit_frame[rows]
        )

    def written_in(self, *syntaxes: Syntax) -> Flags:
        """Tell which answers are in one of these syntaxes."""
        wanted = np.zeros(len(Syntax), dtype=bool)
        wanted[list(syntaxes)] = True
        return wanted[self.syntaxes]

    def is_majority(self, chosen: Flags) -> bool:
        """Tell whether the chosen rows are more than half of those that were read."""
        return bool(2 * chosen.sum() > self.read.sum())

    @cached_property
    def read(self) -> Flags:
        """Whether the reply holds a box or a point."""
        return np.greater_equal(self.syntaxes, FIRST_READ)

    @cached_property
    def points(self) -> Flags:
        """Whether the answer is a point."""
        return np.greater_equal(self.syntaxes, FIRST_POINT)

    @cached_property
    def on_grid(self) -> Flags:
        """Whether the answer is in a model's location tokens, which were read as 0-1."""
        return self.written_in(*GRIDS)

    @cached_property
    def named_axes(self) -> Flags:
        """Whether the answer says which of its numbers is which."""
        return self.written_in(*WITH_NAMED_AXES)

    @cached_property
    def largest(self) -> Floats:
        """The largest magnitude among the four numbers."""
        return largest(self.numbers)

    @cached_property
    def like_ratios(self) -> Flags:
        """Whether the numbers, as written, are small enough to be in 0-1."""
        return (self.largest <= LARGEST_RATIO) & ~self.on_grid

    @cached_property
    def beyond_ratios(self) -> Flags:
        """Whether a number is too large to be in 0-1."""
        return self.largest > LARGEST_RATIO

    @cached_property
    def usual_syntax(self) -> Syntax | None:
        """The syntax of most answers, for the file as a whole."""
        counts = np.bincount(self.syntaxes[self.read])
        if not counts.any():
            return None
        return Syntax(int(counts.argmax()))
