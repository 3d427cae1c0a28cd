"""BLEU, ROUGE-L and CIDEr-D with pycocoevalcap's conventions, and sentences as arrays.

Words and n-grams are 64-bit hashes, so that a whole corpus is counted at once.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import chain
from typing import NamedTuple

import numpy as np

from refeval.core.columns import Flags, Floats, Hashes, Indices
from refeval.stats.arrays import mix, ratio, runs

# The lengths of the n-grams that BLEU and CIDEr count.
ORDERS = (1, 2, 3, 4)

# The rest of the metrics' constants are pycocoevalcap's too. BLEU adds these two above and below
# each fraction, so an order without a match gives a small score instead of 0.
_BLEU_TINY = 1e-15
_BLEU_SMALL = 1e-9
# How much more recall counts than precision.
_ROUGE_BETA = 1.2
# The width, in words, of the Gaussian penalty on a difference in length.
_CIDER_SIGMA = 6.0
# The score of a perfect caption.
_CIDER_SCALE = 10

# Odd, so that it has an inverse modulo 2**64. The stored index of paraphrases depends on it.
_HASH_BASE = 0x9E3779B97F4A7C15


@dataclass(frozen=True)
class Layout:
    """Which words make each sentence, and which sentences make each item.

    Words and sentences are numbered through the whole batch. An item's sentences are its
    prediction and then its references.
    """

    lengths: Indices
    """Each sentence's number of words."""
    group_sizes: Indices
    """Each item's number of sentences."""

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
        """Each item's first sentence, which is its prediction."""
        return np.cumsum(self.group_sizes) - self.group_sizes

    @property
    def prediction_of_sentence(self) -> Indices:
        """For each sentence, the prediction of its item."""
        return self.predictions[self.item_of_sentence]

    @cached_property
    def is_reference(self) -> Flags:
        """For each sentence, whether it is a reference."""
        flags = np.ones(len(self.lengths), dtype=bool)
        flags[self.predictions] = False
        return flags

    def positions(self, words: Indices) -> Indices:
        """Return the position of each of these words within its sentence."""
        return words - self.firsts[self.sentence_of_word[words]]


class Sentences:
    """The sentences of a batch, with a hash for any run of their words.

    Each group is an item's prediction and then its references. Single spaces part the words.
    """

    def __init__(self, groups: Sequence[Sequence[str]]) -> None:
        self.texts = list(chain.from_iterable(groups))
        lengths = [text.count(" ") + 1 if text else 0 for text in self.texts]
        group_sizes = [len(group) for group in groups]
        self.layout = Layout(np.array(lengths), np.array(group_sizes))
        self.joined = " ".join(filter(None, self.texts))

        # With one more space, every word ends at a space.
        content = f"{self.joined} ".encode() if self.joined else b""
        self._word_ends = np.flatnonzero(np.frombuffer(content, dtype=np.uint8) == ord(" "))
        self._word_starts = np.append(0, self._word_ends + 1)[:-1]
        self._hasher = _SpanHasher(content)

    def phrases(self, length: int) -> tuple[Indices, Hashes]:
        """Return the first word and the hash of each run of `length` words within a sentence."""
        words = np.flatnonzero(self.layout.words_left >= length)
        starts = self._word_starts[words]
        ends = self._word_ends[words + length - 1]
        return words, self._hasher.hashes(starts, ends)


class Counts(NamedTuple):
    """The n-grams of one order, with an entry for each distinct n-gram of each sentence.

    Entries are sorted by n-gram and then by sentence. Those of one n-gram in one item make a run.
    """

    ngrams: Indices
    sentences: Indices
    counts: Indices
    run_starts: Indices
    run_lengths: Indices
    in_prediction: Indices
    """For each run, the count in the item's prediction."""


def span_hashes(text: bytes, starts: Indices, ends: Indices) -> Hashes:
    """Hash each `text[start:end]`, as `Sentences.phrases` would hash the same bytes."""
    return _SpanHasher(text).hashes(starts, ends)


def rouge_l(prediction: str, references: Sequence[str]) -> float:
    """Compute ROUGE-L for one tokenized prediction and its references.

    The best precision and the best recall may come from different references.
    """
    words = prediction.split(" ")
    bits_of_word: dict[str, int] = {}
    for position, word in enumerate(words):
        bits_of_word[word] = bits_of_word.get(word, 0) | 1 << position
    all_bits = (1 << len(words)) - 1

    longest = 0
    recall = 0.0
    for reference in references:
        reference_words = reference.split(" ")
        # The longest common subsequence, with a row of its table as the bits of an integer
        # (Hyyrö, 2004). Each bit that ends as 0 is a word in common.
        row = all_bits
        for word in reference_words:
            if word in bits_of_word:
                matched = row & bits_of_word[word]
                row = (row + matched) | (row - matched)
        common = len(words) - (row & all_bits).bit_count()
        longest = max(longest, common)
        recall = max(recall, common / len(reference_words))

    if not longest:
        return 0.0
    precision = longest / len(words)
    return (1 + _ROUGE_BETA**2) * precision * recall / (recall + _ROUGE_BETA**2 * precision)


def hash_ngrams(
    words: Hashes, layout: Layout, corpus_of_item: Indices
) -> Iterator[tuple[Hashes, Indices]]:
    """Yield, for each of the `ORDERS`, the hash of each n-gram and the word that it starts at.

    The same words in two corpora are different n-grams.
    """
    # Each word holds the hash of the n-gram that starts there, which grows by a word each round.
    # The corpus is mixed first: the hashes of "0" and "1" differ by one, as two corpora do.
    hashes = mix(corpus_of_item + 1)[layout.item_of_sentence[layout.sentence_of_word]]
    for order in ORDERS:
        starts = np.flatnonzero(layout.words_left >= order)
        of_this_order = mix(hashes[starts] + words[starts + order - 1])
        hashes[starts] = of_this_order
        yield of_this_order, starts


def clipped_matches(counts: Counts, layout: Layout) -> Floats:
    """Count each prediction's n-grams, but each no more often than a single reference has it."""
    reference_counts = np.where(layout.is_reference[counts.sentences], counts.counts, 0)
    most_in_a_reference = np.maximum.reduceat(reference_counts, counts.run_starts)
    matches = np.minimum(most_in_a_reference, counts.in_prediction)
    items = layout.item_of_sentence[counts.sentences[counts.run_starts]]
    return np.bincount(items, matches, len(layout.group_sizes)).astype(float)


def closest_lengths(layout: Layout) -> Indices:
    """Return each item's reference length nearest to its prediction's, the shorter on a tie."""
    distances = np.abs(layout.lengths - layout.lengths[layout.prediction_of_sentence])
    # With the distance in the high bits and the length in the low, the least key is the answer.
    keys = distances << 32 | layout.lengths
    keys[layout.predictions] = np.iinfo(keys.dtype).max
    closest: Indices = np.minimum.reduceat(keys, layout.predictions) & 0xFFFFFFFF
    return closest


def bleu(matches: list[Floats], totals: list[Floats], reference_length: Floats) -> list[Floats]:
    """Compute BLEU-1 and up from the matched and the predicted n-grams of each order."""
    length_ratio = (totals[0] + _BLEU_TINY) / (reference_length + _BLEU_SMALL)
    brevity_penalty = np.exp(np.minimum(1 - 1 / length_ratio, 0))
    precisions = (np.array(matches) + _BLEU_TINY) / (np.array(totals) + _BLEU_SMALL)
    products = np.cumprod(precisions, axis=0)
    return [brevity_penalty * product ** (1 / order) for order, product in enumerate(products, 1)]


def similarities(counts: Counts, layout: Layout, corpus_sizes: Indices) -> Floats:
    """Return the clipped cosine between each reference's TF-IDF vector and its prediction's.

    `corpus_sizes` gives, for each item, the number of items in its corpus.
    """
    # An n-gram's document frequency is the number of items that have it in a reference.
    only_predicted = (counts.run_lengths == 1) & (counts.in_prediction > 0)
    frequencies = np.bincount(counts.ngrams[counts.run_starts], ~only_predicted)
    items = layout.item_of_sentence[counts.sentences]
    idf = np.log(corpus_sizes)[items] - np.log(np.maximum(frequencies, 1))[counts.ngrams]

    weights = counts.counts * idf
    predicted_weights = np.repeat(counts.in_prediction, counts.run_lengths) * idf
    products = np.minimum(predicted_weights, weights) * weights

    sentence_count = len(layout.lengths)
    dot_products = np.bincount(counts.sentences, products, sentence_count)
    dot_products[layout.predictions] = 0  # A prediction is not compared with itself.
    norms = np.sqrt(np.bincount(counts.sentences, weights**2, sentence_count))
    return ratio(dot_products, norms * norms[layout.prediction_of_sentence], 0.0)


def cider(summed_similarities: Floats, layout: Layout, *, penalised: bool = True) -> Floats:
    """Compute each item's CIDEr-D from its references' `similarities`, summed over the orders."""
    weighted = summed_similarities
    if penalised:
        # pycocoevalcap measures a sentence's length in bigrams.
        bigrams = np.maximum(layout.lengths - 1, 0)
        gaps = bigrams - bigrams[layout.prediction_of_sentence]
        weighted = weighted * np.exp(-(gaps**2) / (2 * _CIDER_SIGMA**2))
    sums = np.bincount(layout.item_of_sentence, weighted)
    reference_counts = layout.group_sizes - 1
    scores: Floats = _CIDER_SCALE / len(ORDERS) * sums / reference_counts
    return scores


def count_ngrams(hashes: Hashes, starts: Indices, layout: Layout) -> Counts:
    """Count the n-grams that have these hashes and start at these words. There must be some."""
    # Number the distinct n-grams, so that an n-gram and a sentence fit in one key to sort by.
    by_hash = np.argsort(hashes)
    _, repeats = runs(hashes[by_hash])
    sentence_bits = len(layout.lengths).bit_length()
    keys = np.repeat(np.arange(len(repeats), dtype=np.int64), repeats) << sentence_bits
    keys |= layout.sentence_of_word[starts[by_hash]]
    keys.sort()

    firsts, counts = runs(keys)
    ngrams = keys[firsts] >> sentence_bits
    sentences = keys[firsts] & ((1 << sentence_bits) - 1)
    run_starts, run_lengths = runs(ngrams, layout.item_of_sentence[sentences])
    # If the prediction has the n-gram, its entry is the first of the run.
    in_prediction = np.where(layout.is_reference[sentences[run_starts]], 0, counts[run_starts])
    return Counts(ngrams, sentences, counts, run_starts, run_lengths, in_prediction)


class _SpanHasher:
    """A polynomial hash of any span of one text, the same wherever those bytes stand."""

    def __init__(self, text: bytes) -> None:
        # The size is rounded up to a power of two, so that similar texts share the cached arrays.
        powers, self._inverse_powers = _powers(1 << len(text).bit_length())
        self._sums = np.zeros(len(text) + 1, dtype=np.uint64)
        np.multiply(np.frombuffer(text, dtype=np.uint8), powers[: len(text)], out=self._sums[1:])
        np.cumsum(self._sums, out=self._sums)

    def hashes(self, starts: Indices, ends: Indices) -> Hashes:
        return (self._sums[ends] - self._sums[starts]) * self._inverse_powers[starts]


@lru_cache(maxsize=2)
def _powers(size: int) -> tuple[Hashes, Hashes]:
    """Return the first `size` powers of the hash's base, and those of its inverse."""
    powers = np.full(size, _HASH_BASE, dtype=np.uint64)
    inverse_powers = np.full(size, pow(_HASH_BASE, -1, 2**64), dtype=np.uint64)
    np.cumprod(powers, out=powers)
    np.cumprod(inverse_powers, out=inverse_powers)
    return powers, inverse_powers
