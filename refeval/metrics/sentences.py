"""Many tokenized sentences as arrays, with a hash for any run of their words."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from refeval.core.column import Flags, Hashes, Indices

_BASE = 0x9E3779B97F4A7C15


@lru_cache(maxsize=2)
def _powers(size: int) -> tuple[Hashes, Hashes]:
    rising, falling = (np.full(size, base, dtype=np.uint64) for base in (_BASE, pow(_BASE, -1, 2**64)))
    np.cumprod(rising, out=rising)
    np.cumprod(falling, out=falling)
    return rising, falling


def _prefix_sums(text: bytes) -> tuple[Hashes, Hashes]:
    rising, falling = _powers(1 << len(text).bit_length())
    sums = np.zeros(len(text) + 1, dtype=np.uint64)
    np.multiply(np.frombuffer(text, dtype=np.uint8), rising[: len(text)], out=sums[1:])
    return np.cumsum(sums, out=sums), falling


def span_hashes(text: bytes, starts: Indices, ends: Indices) -> Hashes:
    """A polynomial hash of each `text[start:end]`, the same wherever those bytes stand."""
    sums, falling = _prefix_sums(text)
    return (sums[ends] - sums[starts]) * falling[starts]


@dataclass(frozen=True)
class Layout:
    """Which words make each sentence, and which sentences each item: its prediction, then its references."""

    lengths: Indices
    group_sizes: Indices

    @cached_property
    def firsts(self) -> Indices:
        """Each sentence's first word."""
        return np.cumsum(self.lengths) - self.lengths

    @cached_property
    def sentence_of_word(self) -> Indices:
        return np.repeat(np.arange(len(self.lengths)), self.lengths)

    @cached_property
    def words_left(self) -> Indices:
        """For each word, how many its sentence has from there on."""
        ends: Indices = (self.firsts + self.lengths)[self.sentence_of_word]
        return ends - np.arange(len(ends))

    @cached_property
    def item_of_sentence(self) -> Indices:
        return np.repeat(np.arange(len(self.group_sizes)), self.group_sizes)

    @cached_property
    def predictions(self) -> Indices:
        return np.cumsum(self.group_sizes) - self.group_sizes

    @cached_property
    def is_reference(self) -> Flags:
        flags = np.ones(len(self.lengths), dtype=bool)
        flags[self.predictions] = False
        return flags


class Sentences:
    """From groups of sentences whose words are joined by single spaces."""

    def __init__(self, groups: Sequence[Sequence[str]]) -> None:
        self.texts = [text for group in groups for text in group]
        lengths = np.array([text.count(" ") + 1 if text else 0 for text in self.texts])
        self.layout = Layout(lengths, np.array([len(group) for group in groups]))
        self.joined = " ".join(filter(None, self.texts))
        content = f"{self.joined} ".encode() if self.joined else b""
        self._ends = np.flatnonzero(np.frombuffer(content, dtype=np.uint8) == ord(" "))
        self._starts = np.append(0, self._ends + 1)[:-1]
        self._sums, self._falling = _prefix_sums(content)

    def phrases(self, length: int) -> tuple[Indices, Hashes]:
        """Each word that starts a run of this length within its sentence, and the run's hash."""
        words = np.flatnonzero(self.layout.words_left >= length)
        starts = self._starts[words]
        return words, (self._sums[self._ends[words + length - 1]] - self._sums[starts]) * self._falling[starts]
