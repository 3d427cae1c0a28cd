"""METEOR 1.5 (Denkowski and Lavie, 2014): the search for an alignment, and the score.

The search follows that of Meteor's own jar in every tie, since papers' numbers depend on them.
"""

from collections.abc import Sequence
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from refeval.core.columns import Flags, Floats, Indices
from refeval.stats.arrays import ranges, ratio
from refeval.tasks.caption.meteor_matches import EXACT, Candidates
from refeval.tasks.caption.ngrams import Layout

# Meteor's parameters for English.
ALPHA = 0.85  # How far the harmonic mean leans towards recall.
BETA = 0.2  # The exponent of the fragmentation penalty.
GAMMA = 0.6  # The largest fragmentation penalty.

# Meteor's weights, scaled to whole numbers so that they can be packed. By kind of match they are
# 1 (exact), 0.6 (stem), 0.8 (synonym) and 0.6 (paraphrase, from either side), here times 5.
KIND_WEIGHTS = np.array([5, 3, 4, 3, 3])
# By kind of word they are 0.75 and 0.25, here times 4.
CONTENT_WEIGHT = 3
FUNCTION_WEIGHT = 1

# What the score needs, in a form that adds up over items. The first four are sums of weights.
# `matched-words` counts both sentences' words.
STATISTICS = (
    "predicted",
    "reference",
    "predicted-matched",
    "reference-matched",
    "matched-words",
    "chunks",
)

# The jar's beam. A wider one finds better alignments, and so other scores than the jar's.
_BEAM_WIDTH = 40
# Two references' scores are compared to this many decimals, so that rounding breaks no tie.
_SCORE_DECIMALS = 12
# An upper bound is rounded otherwise than a score. With this slack, it never hides a tie.
_BOUND_SLACK = 1e-9
# For that bound, a chunk is followed over so many matches. It changes only the speed.
_LONGEST_CHUNK_FOLLOWED = 8

# A path's cost is one integer, so that paths sort fast: by most gain, then by fewest chunks, then
# by least distance. These are the units of the first two.
_GAIN_COST = 1 << 56
_CHUNK_COST = 1 << 36
# What is matched is one integer too, so that one addition does for three. From the lowest bits up
# it holds the prediction's matched weight, the reference's, and the number of matched words.
_FIELD_BITS = 21
_FIELD_MASK = (1 << _FIELD_BITS) - 1

_NO_CHUNK = -1
_PAST_THE_END = 1 << 30

# A partial alignment. It is a bare tuple, since the search spends its time making these:
#   cost       see `_GAIN_COST`
#   chunk_end  where the open chunk ends in the prediction, or `_NO_CHUNK`
#   reach      where the last match ends in the reference
#   used       the prediction's matched words, as bits
#   matched    see `_FIELD_BITS`
_Path = tuple[int, int, int, int, int]
_cost_of = itemgetter(0)


class _Alignment(NamedTuple):
    """The last four `STATISTICS`, for a prediction and one reference."""

    predicted_matched: int
    reference_matched: int
    matched_words: int
    chunks: int


_NOTHING_MATCHED = _Alignment(0, 0, 0, 0)


class _Coverage(NamedTuple):
    """What the candidates cover on one side: in the predictions, or in the references."""

    weights: Indices
    """For each candidate, the weight that it matches."""
    is_alone: Flags
    """For each candidate, whether no other covers any of its words."""
    most_weight: Floats
    """For each reference, the weight matched if every word had its best candidate."""
    most_words: Floats
    """For each reference, how many words have a candidate."""


def score(statistics: Sequence[Floats]) -> Floats:
    """Compute METEOR from the `STATISTICS` of one item, or from their sums over a corpus."""
    predicted, reference, predicted_matched, reference_matched, words, chunks = statistics
    precision = ratio(predicted_matched, predicted, 0.0)
    recall = ratio(reference_matched, reference, 0.0)
    mean = ratio(precision * recall, ALPHA * precision + (1 - ALPHA) * recall, 0.0)
    fragmentation = ratio(2 * chunks, words, 0.0)
    scores: Floats = mean * (1 - GAMMA * fragmentation**BETA)
    return scores


def best_statistics(
    layout: Layout, texts: Sequence[str], is_function_word: Flags, candidates: Candidates
) -> Floats:
    """Align each prediction with its references, and return the `STATISTICS` of the best one.

    The result has a row for each item. Of references with the same score, the first counts.
    """
    word_weights = np.where(is_function_word, FUNCTION_WEIGHT, CONTENT_WEIGHT)
    aligner = _Aligner(layout, texts, word_weights, candidates)
    rows = []
    for first, size in zip(layout.predictions.tolist(), layout.group_sizes.tolist(), strict=True):
        rows.append(aligner.best_statistics(first, range(first + 1, first + size)))
    return np.array(rows, dtype=float)


class _Aligner:
    """Aligns the sentences of one batch, which go by their numbers in its layout."""

    def __init__(
        self, layout: Layout, texts: Sequence[str], word_weights: Indices, candidates: Candidates
    ) -> None:
        sentence_count = len(layout.lengths)
        weights = np.bincount(layout.sentence_of_word, word_weights, sentence_count)
        weights = (weights * KIND_WEIGHTS[EXACT]).astype(int)
        in_predictions, in_references = _coverages(layout, word_weights, candidates)
        longest_chunks = _longest_chunks(layout, candidates)
        bounds = _upper_bounds(layout, weights, in_predictions, in_references, longest_chunks)
        references = layout.sentence_of_word[candidates.reference_words]

        self._table = _search_table(layout, candidates, in_predictions, in_references)
        self._texts = texts
        # Lists, since single numbers are slow to take from arrays.
        self._first_rows = np.searchsorted(references, np.arange(sentence_count + 1)).tolist()
        self._weights: list[int] = weights.tolist()
        self._lengths: list[int] = layout.lengths.tolist()
        self._bounds: list[float] = bounds.tolist()

    def best_statistics(self, prediction: int, references: range) -> tuple[int, ...]:
        """Return the `STATISTICS` of a prediction against the reference that scores best."""
        best_score = 0.0
        best_reference = references.start
        best_alignment = _NOTHING_MATCHED
        # The most promising come first, so that most references need no search.
        for reference in sorted(references, key=self._bounds.__getitem__, reverse=True):
            bound = self._bounds[reference]
            if bound == 0 or bound < best_score - _BOUND_SLACK:
                break
            alignment = self._align(prediction, reference)
            value = self._score(prediction, reference, alignment)
            if value > best_score or (value == best_score and reference < best_reference):
                best_score = value
                best_reference = reference
                best_alignment = alignment
            if self._texts[prediction] == self._texts[reference]:
                break
        return self._weights[prediction], self._weights[best_reference], *best_alignment

    def _align(self, prediction: int, reference: int) -> _Alignment:
        """Search for the best alignment of two sentences, and return what it matches."""
        all_words = self._lengths[prediction] + self._lengths[reference]
        if self._texts[prediction] == self._texts[reference]:
            return _Alignment(self._weights[prediction], self._weights[reference], all_words, 0)

        rows = self._table[self._first_rows[reference] : self._first_rows[reference + 1]]
        matched, chunks = _search(rows.tolist())
        predicted_matched = matched & _FIELD_MASK
        reference_matched = (matched >> _FIELD_BITS) & _FIELD_MASK
        matched_words = (matched >> 2 * _FIELD_BITS) & _FIELD_MASK
        if matched_words == all_words and chunks == 1:
            chunks = 0  # Meteor does not penalise sentences that match whole and in order.
        return _Alignment(predicted_matched, reference_matched, matched_words, chunks)

    def _score(self, prediction: int, reference: int, alignment: _Alignment) -> float:
        """Score one alignment as `score` would, without numpy's cost for each call."""
        if not alignment.matched_words:
            return 0.0
        precision = alignment.predicted_matched / self._weights[prediction]
        recall = alignment.reference_matched / self._weights[reference]
        mean = precision * recall / (ALPHA * precision + (1 - ALPHA) * recall)
        fragmentation = 2 * alignment.chunks / alignment.matched_words
        value: float = mean * (1 - GAMMA * fragmentation**BETA)
        return round(value, _SCORE_DECIMALS)


def _coverages(
    layout: Layout, word_weights: Indices, candidates: Candidates
) -> tuple[_Coverage, _Coverage]:
    """Find what the candidates cover in the predictions, and what in the references."""
    references = layout.sentence_of_word[candidates.reference_words]
    kind_weights = KIND_WEIGHTS[candidates.kinds]
    weight_before = np.append(0, np.cumsum(word_weights))
    sentence_count = len(layout.lengths)

    def cover(words: Indices, lengths: Indices, slots: Indices) -> _Coverage:
        """Measure one side from each candidate's first word, its length and its first slot."""
        owners, covered = ranges(slots, lengths)
        covered_words = covered + (words - slots)[owners]
        best_weights = np.zeros(covered.max(initial=0) + 1, dtype=np.int64)
        np.maximum.at(best_weights, covered, kind_weights[owners] * word_weights[covered_words])
        # A slot is listed once for each candidate that covers it. Dividing counts it once in all.
        rivals = np.bincount(covered)[covered]
        sentences = references[owners]
        most_weight = np.bincount(sentences, best_weights[covered] / rivals, sentence_count)
        most_words = np.bincount(sentences, 1 / rivals, sentence_count)
        return _Coverage(
            weights=kind_weights * (weight_before[words + lengths] - weight_before[words]),
            is_alone=np.bincount(owners, rivals, len(slots)) == lengths,
            most_weight=most_weight.astype(float),
            most_words=most_words.astype(float),
        )

    # Candidates are rivals where they share a slot. A reference's word has one slot. A predicted
    # word has one for each reference, since it is aligned with each afresh.
    predicted_lengths = layout.lengths[layout.prediction_of_sentence]
    first_slots = np.cumsum(predicted_lengths) - predicted_lengths
    slots = first_slots[references] + layout.positions(candidates.predicted_words)
    return (
        cover(candidates.predicted_words, candidates.predicted_lengths, slots),
        cover(candidates.reference_words, candidates.reference_lengths, candidates.reference_words),
    )


def _longest_chunks(layout: Layout, candidates: Candidates) -> Indices:
    """Return, for each reference, the most words of both sides that one chunk could hold."""
    # A candidate goes on with a chunk that ends just before it in both sentences.
    stride = len(layout.sentence_of_word) + 1
    starts = candidates.reference_words * stride + candidates.predicted_words
    ends = starts + candidates.reference_lengths * stride + candidates.predicted_lengths
    places, at_place = np.unique(starts, return_inverse=True)
    next_places = np.searchsorted(places, ends).clip(max=len(places) - 1)
    linked = np.flatnonzero(places[next_places] == ends)

    words = candidates.reference_lengths + candidates.predicted_lengths
    longest_from = np.zeros(len(places), dtype=np.int64)
    np.maximum.at(longest_from, at_place, words)
    for _ in range(_LONGEST_CHUNK_FOLLOWED):
        lengths = words[linked] + longest_from[next_places[linked]]
        has_grown = lengths > longest_from[at_place[linked]]
        np.maximum.at(longest_from, at_place[linked[has_grown]], lengths[has_grown])
    # What is still growing may be of any length.
    longest_from[at_place[linked[has_grown]]] = _PAST_THE_END

    longest = np.ones(len(layout.lengths), dtype=np.int64)
    np.maximum.at(longest, layout.sentence_of_word[places // stride], longest_from)
    return longest


def _upper_bounds(
    layout: Layout,
    weights: Indices,
    in_predictions: _Coverage,
    in_references: _Coverage,
    longest_chunks: Indices,
) -> Floats:
    """Return, for each reference, a score that no alignment with it can pass."""
    predictions = layout.prediction_of_sentence
    most_words = in_predictions.most_words + in_references.most_words
    all_words = layout.lengths + layout.lengths[predictions]
    # Only a whole match can have no chunk. The counts are sums of fractions, hence the rounding.
    may_be_whole = (np.rint(most_words) >= all_words) & (longest_chunks >= all_words)
    # The penalty is by chunks for each word, which is least if all are as long as the longest.
    fewest_chunks = np.where(may_be_whole, 0.0, np.maximum(most_words / longest_chunks, 1.0))
    return score(
        [
            weights[predictions].astype(float),
            weights.astype(float),
            in_predictions.most_weight,
            in_references.most_weight,
            most_words,
            fewest_chunks,
        ]
    )


def _search_table(
    layout: Layout, candidates: Candidates, in_predictions: _Coverage, in_references: _Coverage
) -> Indices:
    """Return a row for each candidate, with all that `_search` needs to know of it."""
    reference_starts = layout.positions(candidates.reference_words)
    reference_ends = reference_starts + candidates.reference_lengths
    predicted_starts = layout.positions(candidates.predicted_words)
    predicted_ends = predicted_starts + candidates.predicted_lengths
    distances = np.abs(predicted_starts - reference_starts)

    # The jar ranks paths by the words that they match. A match that is not exact counts half,
    # rounded down on each side, so a single stem or synonym gains nothing.
    words = candidates.predicted_lengths + candidates.reference_lengths
    halves = candidates.predicted_lengths // 2 + candidates.reference_lengths // 2
    gains = np.where(candidates.kinds == EXACT, words, halves)

    matched = in_predictions.weights | in_references.weights << _FIELD_BITS
    matched |= words << 2 * _FIELD_BITS
    # A candidate that overlaps no other is part of every alignment.
    forced = in_predictions.is_alone & in_references.is_alone
    spans = [reference_starts, reference_ends, predicted_starts, predicted_ends]
    return np.column_stack([*spans, gains, distances, matched, forced])


def _search(rows: list[list[int]]) -> tuple[int, int]:
    """Find the best path through one reference's rows, and return what it matches and its chunks.

    This is a beam search along the reference. At each word, every path goes on with each candidate
    that starts there, and with none of them. The sort is stable, so that order decides ties.
    It is one function, since a call for each path would slow it.
    """
    paths: list[_Path] = [(0, _NO_CHUNK, 0, 0, 0)]
    position = 0
    index = 0
    row_count = len(rows)
    while index < row_count:
        word = rows[index][0]
        if word > position:
            paths = _skip_words(paths, position, word)

        # Gather the candidates that start at this word. A forced one is the only one.
        options = []
        while index < row_count and rows[index][0] == word:
            _, reference_end, start, end, gain, distance, adds, forced = rows[index]
            bits = (1 << end) - (1 << start)
            options.append((reference_end, start, end, bits, gain * _GAIN_COST, distance, adds))
            index += 1

        children = []
        for path in paths:
            cost, chunk_end, reach, used, matched = path
            if reach > word:  # The path has matched this word, as part of a phrase.
                children.append(path)
                continue
            for reference_end, start, end, bits, gain, distance, adds in options:
                if used & bits:
                    continue
                child_cost = cost - gain
                if chunk_end != start and chunk_end != _NO_CHUNK:
                    child_cost += _CHUNK_COST
                if forced:
                    child_cost += distance
                else:
                    # The jar charges this to the parent, and so to its later children.
                    cost += distance
                children.append((child_cost, end, reference_end, used | bits, matched + adds))
            if not forced:
                # Leave the word unmatched, which closes the open chunk.
                if chunk_end != _NO_CHUNK:
                    cost += _CHUNK_COST
                children.append((cost, _NO_CHUNK, reach, used, matched))

        children.sort(key=_cost_of)
        paths = children[:_BEAM_WIDTH]
        position = word + 1

    cost, _, _, _, matched = _skip_words(paths, position, _PAST_THE_END)[0]
    chunks = cost % _GAIN_COST // _CHUNK_COST
    return matched, chunks


def _skip_words(paths: list[_Path], start: int, stop: int) -> list[_Path]:
    """Take the paths past reference words that have no candidates, and return them sorted.

    Each word closes the open chunks that do not reach it. The jar sorts after every word, and ties
    depend on that.
    """
    for word in range(start, stop):
        moved = []
        any_open = False
        for path in paths:
            cost, chunk_end, reach, used, matched = path
            if chunk_end == _NO_CHUNK:
                moved.append(path)
            elif reach > word:
                moved.append(path)
                any_open = True
            else:
                moved.append((cost + _CHUNK_COST, _NO_CHUNK, reach, used, matched))
        moved.sort(key=_cost_of)
        paths = moved
        if not any_open:
            break
    return paths
