"""BLEU and CIDEr-D, with pycocoevalcap's conventions. N-grams are integers, and a corpus is counted at once."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from refeval.core.column import Floats, Hashes, Indices
from refeval.metrics.hashing import mix
from refeval.metrics.ratios import ratio
from refeval.metrics.runs import runs
from refeval.metrics.sentences import Layout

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
    most = np.maximum.reduceat(counts.counts * layout.is_reference[counts.sentences], counts.group_starts)
    items = layout.item_of_sentence[counts.sentences[counts.group_starts]]
    return np.bincount(items, np.minimum(most, counts.in_prediction), len(layout.group_sizes)).astype(float)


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
    products = np.cumprod([(m + 1e-15) / (t + 1e-9) for m, t in zip(matches, totals, strict=True)], axis=0)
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
    products = np.bincount(counts.sentences, np.minimum(predicted, weights) * weights * is_reference, size)
    return ratio(products, norms * norms[layout.predictions][layout.item_of_sentence], 0.0)


def cider(summed_similarities: Floats, layout: Layout, *, penalised: bool = True) -> Floats:
    """Each item's score. The length penalty counts bigrams, as the original's does."""
    bigrams = np.maximum(layout.lengths - 1, 0)
    gaps = bigrams - bigrams[layout.predictions][layout.item_of_sentence]
    weighted = summed_similarities * (np.exp(-(gaps**2) / (2 * _SIGMA**2)) if penalised else 1)
    scores: Floats = 10 / len(ORDERS) * np.bincount(layout.item_of_sentence, weighted) / (layout.group_sizes - 1)
    return scores
