"""BLEU and CIDEr-D, with pycocoevalcap's conventions. N-grams are integers, and a corpus is counted at once."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from refeval.core.columns import Flags, Floats, Hashes, Indices
from refeval.stats.arrays import mix, ratio, runs

_BASE = 0x9E3779B97F4A7C15


@lru_cache(maxsize=2)
def _powers(size: int) -> tuple[Hashes, Hashes]:
    rising, falling = (
        np.full(size, base, dtype=np.uint64) for base in (_BASE, pow(_BASE, -1, 2**64))
    )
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
        return words, (
            self._sums[self._ends[words + length - 1]] - self._sums[starts]
        ) * self._falling[starts]


_BETA = 1.2


def rouge_l(prediction: str, references: Sequence[str]) -> float:
    """The best precision and the best recall are each taken over all references."""
    words = prediction.split(" ")
    places: dict[str, int] = {}
    for place, word in enumerate(words):
        places[word] = places.get(word, 0) | 1 << place
    everywhere = (1 << len(words)) - 1
    longest, recall = 0, 0.0
    for reference in references:
        # The longest common subsequence, with a row of its table as the bits of an integer (Hyyrö, 2004).
        row, theirs = everywhere, reference.split(" ")
        for where in filter(None, map(places.get, theirs)):
            matched = row & where
            row = (row + matched) | (row - matched)
        common = len(words) - (row & everywhere).bit_count()
        longest, recall = max(longest, common), max(recall, common / len(theirs))
    precision = longest / len(words)
    return (1 + _BETA**2) * precision * recall / (recall + _BETA**2 * precision) if longest else 0.0


ORDERS = (1, 2, 3, 4)
_SIGMA = 6.0


@dataclass(frozen=True)
class Counts:
    """An entry for each distinct n-gram of each sentence. Those of one n-gram in one item make a group."""

    grams: Indices
    sentences: Indices
    counts: Indices
    group_starts: Indices
    group_sizes: Indices
    in_prediction: Indices
    """For each group, the count in the item's prediction."""


def count_ngrams(words: Hashes, layout: Layout, corpus_of_item: Indices) -> Iterator[Counts | None]:
    """For each order. N-grams of two corpora never meet."""
    # Mixed first: the hashes of "0" and "1" differ by one, as the numbers of two corpora do.
    hashes = mix(corpus_of_item + 1)[layout.item_of_sentence[layout.sentence_of_word]]
    bits = np.uint64(len(layout.lengths).bit_length())
    for order in ORDERS:
        starts = np.flatnonzero(layout.words_left >= order)
        if not len(starts):
            yield None
            continue
        hashes[starts] = mix(hashes[starts] + words[starts + order - 1])
        by_hash = starts[np.argsort(hashes[starts])]
        _, lengths = runs(hashes[by_hash])
        numbers = np.repeat(np.arange(len(lengths), dtype=np.uint64), lengths)
        keys = np.sort(numbers << bits | layout.sentence_of_word[by_hash].astype(np.uint64))
        firsts, counts = runs(keys)
        grams, sentences = np.divmod(keys[firsts].astype(np.int64), 1 << int(bits))
        group_starts, group_sizes = runs(grams, layout.item_of_sentence[sentences])
        in_prediction = counts[group_starts] * ~layout.is_reference[sentences[group_starts]]
        yield Counts(grams, sentences, counts, group_starts, group_sizes, in_prediction)


def clipped_matches(counts: Counts, layout: Layout) -> Floats:
    """For each item: its n-grams, each as often at most as one reference has it."""
    most = np.maximum.reduceat(
        counts.counts * layout.is_reference[counts.sentences], counts.group_starts
    )
    items = layout.item_of_sentence[counts.sentences[counts.group_starts]]
    return np.bincount(
        items, np.minimum(most, counts.in_prediction), len(layout.group_sizes)
    ).astype(float)


def closest_lengths(layout: Layout) -> Indices:
    """Of each item's references, the length nearest to the prediction's; the shorter on a tie."""
    distances = np.abs(layout.lengths - layout.lengths[layout.predictions][layout.item_of_sentence])
    keys = np.where(layout.is_reference, distances << 32 | layout.lengths, 2**62)
    closest: Indices = np.minimum.reduceat(keys, layout.predictions) & 0xFFFFFFFF
    return closest


def bleu(matches: list[Floats], totals: list[Floats], reference_length: Floats) -> list[Floats]:
    """BLEU-1 and up. The two small constants are pycocoevalcap's."""
    length_ratio = (totals[0] + 1e-15) / (reference_length + 1e-9)
    brevity = np.exp(np.minimum(1 - 1 / length_ratio, 0))
    products = np.cumprod(
        [(m + 1e-15) / (t + 1e-9) for m, t in zip(matches, totals, strict=True)], axis=0
    )
    return [brevity * product ** (1 / order) for order, product in enumerate(products, 1)]


def similarities(counts: Counts, layout: Layout, corpus_sizes: Indices) -> Floats:
    """For each reference: the clipped cosine of its TF-IDF vector and its prediction's. Sizes are by item."""
    is_reference = layout.is_reference[counts.sentences]
    in_references = counts.group_sizes > (counts.in_prediction > 0)
    frequencies = np.bincount(counts.grams[counts.group_starts], in_references)
    items = layout.item_of_sentence[counts.sentences]
    rarity = np.log(corpus_sizes)[items] - np.log(np.maximum(frequencies, 1))[counts.grams]
    weights = counts.counts * rarity
    predicted = np.repeat(counts.in_prediction, counts.group_sizes) * rarity
    size = len(layout.lengths)
    norms = np.sqrt(np.bincount(counts.sentences, weights**2, size))
    products = np.bincount(
        counts.sentences, np.minimum(predicted, weights) * weights * is_reference, size
    )
    return ratio(products, norms * norms[layout.predictions][layout.item_of_sentence], 0.0)


def cider(summed_similarities: Floats, layout: Layout, *, penalised: bool = True) -> Floats:
    """Each item's score. The length penalty counts bigrams, as the original's does."""
    bigrams = np.maximum(layout.lengths - 1, 0)
    gaps = bigrams - bigrams[layout.predictions][layout.item_of_sentence]
    weighted = summed_similarities * (np.exp(-(gaps**2) / (2 * _SIGMA**2)) if penalised else 1)
    scores: Floats = (
        10 / len(ORDERS) * np.bincount(layout.item_of_sentence, weighted) / (layout.group_sizes - 1)
    )
    return scores
