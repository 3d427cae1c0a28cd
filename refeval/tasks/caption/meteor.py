"""METEOR 1.5 (Denkowski and Lavie, 2014): the search for an alignment, and the score.

The search follows that of Meteor's own jar in every tie, since papers' numbers depend on them.
"""

from collections.abc import Sequence
from operator import itemgetter

import numpy as np

from refeval.core.columns import Flags, Floats, Indices
from refeval.stats.arrays import ranges, ratio
from refeval.tasks.caption.meteor_matches import EXACT, Candidates
from refeval.tasks.caption.ngrams import Layout

ALPHA, BETA, GAMMA = 0.85, 0.2, 0.6
# Whole numbers, so that they can be packed: a match is worth 1, 0.6, 0.8 or 0.6 by its kind, here times 5;
# a content word 0.75 and a function word 0.25, here times 4.
KIND_WEIGHTS = np.array([5, 3, 4, 3, 3])
CONTENT_WEIGHT, FUNCTION_WEIGHT = 3, 1
STATISTICS = (
    "predicted",
    "reference",
    "predicted-matched",
    "reference-matched",
    "matched-words",
    "chunks",
)

_BEAM = 40
# A path's cost is one integer: less gain, then more chunks, then more distance.
_GAIN, _CHUNK = 1 << 56, 1 << 36
_FIELD = 21

Path = tuple[int, int, int, int, int]
_COST = itemgetter(0)


def score(statistics: Sequence[Floats]) -> Floats:
    """From the `STATISTICS` of one item, or their sums."""
    predicted, reference, predicted_matched, reference_matched, words, chunks = statistics
    precision, recall = (
        ratio(predicted_matched, predicted, 0.0),
        ratio(reference_matched, reference, 0.0),
    )
    mean = ratio(precision * recall, ALPHA * precision + (1 - ALPHA) * recall, 0.0)
    scores: Floats = mean * (1 - GAMMA * ratio(2 * chunks, words, 0.0) ** BETA)
    return scores


def best_statistics(
    layout: Layout, texts: Sequence[str], is_function_word: Flags, found: Candidates
) -> Floats:
    """For each item, the `STATISTICS` against its best reference, the first on a tie."""
    weights = np.where(is_function_word, FUNCTION_WEIGHT, CONTENT_WEIGHT)
    full = (
        np.bincount(layout.sentence_of_word, weights, len(layout.lengths)) * KIND_WEIGHTS[EXACT]
    ).astype(int)
    references = layout.sentence_of_word[found.reference_words]
    table, bounds = _describe(layout, weights, full, found, references)
    edges = np.searchsorted(references, np.arange(len(layout.lengths) + 1)).tolist()
    totals, lengths, highest = full.tolist(), layout.lengths.tolist(), bounds.tolist()
    best = []
    for ours, size in zip(layout.predictions.tolist(), layout.group_sizes.tolist(), strict=True):
        winner = (0.0, -ours - 1, 0, 0, 0, 0)
        for theirs in sorted(range(ours + 1, ours + size), key=highest.__getitem__, reverse=True):
            if highest[theirs] < winner[0] - 1e-9 or not highest[theirs]:
                break
            words = lengths[ours] + lengths[theirs]
            if texts[ours] == texts[theirs]:
                winner = max(winner, (1.0, -theirs, totals[ours], totals[ours], words, 0))
                break
            worth, chunks = _search(table[edges[theirs] : edges[theirs + 1]].tolist())
            ours_matched, theirs_matched, matched = (
                worth >> _FIELD * n & (1 << _FIELD) - 1 for n in range(3)
            )
            # An item that is matched whole, in one chunk, adds no chunk.
            chunks *= matched < words or chunks > 1
            precision, recall = ours_matched / totals[ours], theirs_matched / totals[theirs]
            value = (
                precision * recall / (ALPHA * precision + (1 - ALPHA) * recall) if matched else 0.0
            )
            value *= 1 - GAMMA * (2 * chunks / (matched or 1)) ** BETA
            winner = max(
                winner, (round(value, 12), -theirs, ours_matched, theirs_matched, matched, chunks)
            )
        best.append((totals[ours], totals[-winner[1]], *winner[2:]))
    return np.array(best, dtype=float)


def _describe(
    layout: Layout, weights: Indices, full: Indices, found: Candidates, references: Indices
) -> tuple[Indices, Floats]:
    """A row for each candidate, and for each reference a score that it cannot pass.

    A row is its start and end in the reference and in the prediction, its gain, its distance, its packed worth, and
    whether it is forced, as one that overlaps no other is.
    """
    ours = layout.predictions[layout.item_of_sentence]
    our_starts = found.predicted_words - layout.firsts[ours[references]]
    their_starts = found.reference_words - layout.firsts[references]
    kind_weights, before = KIND_WEIGHTS[found.kinds], np.append(0, np.cumsum(weights))
    # The prediction's words are counted afresh for each of its references.
    copies = np.cumsum(layout.lengths[ours]) - layout.lengths[ours]
    sides = [
        (found.predicted_words, copies[references] + our_starts, found.predicted_lengths),
        (found.reference_words, found.reference_words, found.reference_lengths),
    ]
    forced, worths, most_worth, most_words = (
        np.ones(len(references), dtype=bool),
        [],
        [],
        np.zeros(len(full)),
    )
    for words, slots, lengths in sides:
        owners, covered = ranges(slots, lengths)
        coverage = np.bincount(covered)[covered]
        forced &= np.bincount(owners, coverage, len(slots)) == lengths
        worths.append(kind_weights * (before[words + lengths] - before[words]))
        best = np.zeros(covered.max(initial=0) + 1, dtype=np.int64)
        np.maximum.at(
            best, covered, kind_weights[owners] * weights[covered + (words - slots)[owners]]
        )
        most_worth.append(np.bincount(references[owners], best[covered] / coverage, len(full)))
        most_words += np.bincount(references[owners], 1 / coverage, len(full))
    some_unmatched = most_words < layout.lengths + layout.lengths[ours] - 0.5
    bounds = score(
        [
            full[ours].astype(float),
            full.astype(float),
            *most_worth,
            most_words,
            some_unmatched.astype(float),
        ]
    )

    lengths = found.predicted_lengths + found.reference_lengths
    gains = np.where(
        found.kinds == EXACT, lengths, found.predicted_lengths // 2 + found.reference_lengths // 2
    )
    worth = worths[0] | worths[1] << _FIELD | lengths << 2 * _FIELD
    spans = (
        their_starts,
        their_starts + found.reference_lengths,
        our_starts,
        our_starts + found.predicted_lengths,
    )
    return np.column_stack(
        [*spans, gains, np.abs(our_starts - their_starts), worth, forced]
    ), bounds


def _search(candidates: list[list[int]]) -> tuple[int, int]:
    """A beam along the reference. Gives the packed worth of the best path's matches, and its chunks.

    A path is its cost, where its open chunk ends in the prediction (-1 for none), how far the reference is
    matched, the prediction's used words as bits, and its worth.
    """
    paths = [(0, -1, 0, 0, 0)]
    position = index = 0
    while index < len(candidates):
        start = candidates[index][0]
        if start > position:
            paths, position = _skip(paths, position, start), start
        options = []
        while index < len(candidates) and candidates[index][0] == start:
            _, their_end, our_start, our_end, gain, distance, worth, forced = candidates[index]
            options.append(
                (
                    their_end,
                    our_start,
                    our_end,
                    (1 << our_end) - (1 << our_start),
                    gain * _GAIN,
                    distance,
                    worth,
                )
            )
            index += 1
        grown = []
        for path in paths:
            cost, chunk_end, reach, used, total = path
            if reach > start:
                grown.append(path)
                continue
            for their_end, our_start, our_end, bits, gain, distance, worth in options:
                if not used & bits:
                    step = cost - gain if chunk_end in (-1, our_start) else cost - gain + _CHUNK
                    grown.append(
                        (
                            step + distance if forced else step,
                            our_end,
                            their_end,
                            used | bits,
                            total + worth,
                        )
                    )
                    # Meteor charges an unforced match's distance to the parent, and so to its later children.
                    cost += distance
            if not forced:
                grown.append((cost if chunk_end < 0 else cost + _CHUNK, -1, reach, used, total))
        grown.sort(key=_COST)
        paths, position = grown[:_BEAM], start + 1
    cost, _, _, _, total = _skip(paths, position, 1 << 30)[0]
    return total, cost % _GAIN // _CHUNK


def _skip(paths: list[Path], start: int, stop: int) -> list[Path]:
    """Pass words that have no candidates. Each closes the open chunks that reach no further."""
    for position in range(start, stop):
        paths = [
            (p[0] + _CHUNK, -1, *p[2:]) if p[1] >= 0 and p[2] <= position else p for p in paths
        ]
        paths.sort(key=_COST)
        if all(path[1] < 0 for path in paths):
            break
    return paths
