"""METEOR's candidates: each way in which words of a prediction may match words of one of its references."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from refeval.core.columns import Hashes, Indices
from refeval.stats.arrays import ranges, runs
from refeval.tasks.caption.ngrams import Layout, Sentences

EXACT, STEM, SYNONYM, FROM_REFERENCE, FROM_PREDICTION = range(5)

_LONGEST_PHRASE = 7
# Far more than real text has between two sentences. Past it, only the nearest are kept, to bound the search.
MOST_CANDIDATES = 40_000


@dataclass(frozen=True)
class Paraphrases:
    phrases: Hashes
    """Sorted. A phrase's number is its place here."""
    starts: Indices
    targets: Indices
    """The paraphrases of phrase i are `targets[starts[i] : starts[i + 1]]`."""


class Occurrences(NamedTuple):
    """Where each unit stands. A unit is a word of the batch, or a longer phrase that the table knows."""

    words: Indices
    lengths: Indices
    units: Indices


class Candidates(NamedTuple):
    """Sorted by their place in the references, and there in the order in which METEOR tries them."""

    reference_words: Indices
    reference_lengths: Indices
    predicted_words: Indices
    predicted_lengths: Indices
    kinds: Indices


def find_candidates(
    sentences: Sentences,
    words: Indices,
    stems: Sequence[str],
    synsets: Sequence[Iterable[str]],
    table: Paraphrases,
) -> Candidates:
    """`words` numbers each word of the text; `stems` and `synsets` go by that number."""
    layout = sentences.layout
    found, phrase_of_unit = _occurrences(sentences, words, len(stems), table)
    in_reference = layout.is_reference[layout.sentence_of_word[found.words]]
    ours, theirs = (
        Occurrences(*(column[side] for column in found)) for side in (~in_reference, in_reference)
    )
    our_units, their_units = (np.flatnonzero(np.bincount(side.units)) for side in (ours, theirs))
    our_words, their_words = (
        units[units < len(stems)].tolist() for units in (our_units, their_units)
    )
    forward = _paraphrases(our_units, their_units, phrase_of_unit, table)
    backward = _paraphrases(their_units, our_units, phrase_of_unit, table)[[1, 0, 2]]
    same = np.array([our_words, our_words, our_words], dtype=np.int64)
    by_kind = [
        same,
        _sharing(our_words, their_words, [[each] for each in stems]),
        _sharing(our_words, their_words, synsets),
    ]
    relations = np.hstack(
        [
            np.vstack([r, np.full(r.shape[1], kind)])
            for kind, r in enumerate([*by_kind, backward, forward])
        ]
    )
    return _meetings(
        layout, ours, theirs, relations[:, np.argsort(relations[0])], len(phrase_of_unit)
    )


def _occurrences(
    sentences: Sentences, words: Indices, vocabulary: int, table: Paraphrases
) -> tuple[Occurrences, Indices]:
    """Also each unit's number in the table, or -1."""
    phrase_of_unit = [np.full(vocabulary, -1)]
    parts = [(np.arange(len(words)), np.ones_like(words), words)]
    for length in range(1, _LONGEST_PHRASE + 1):
        starts, hashes = sentences.phrases(length)
        order = np.argsort(hashes)  # Sorted look-ups stay in the processor's cache.
        numbers = np.minimum(np.searchsorted(table.phrases, hashes[order]), len(table.phrases) - 1)
        known = table.phrases[numbers] == hashes[order]
        starts, numbers = starts[order[known]], numbers[known]
        if length == 1:
            phrase_of_unit[0][words[starts]] = numbers
        elif len(numbers):
            firsts, counts = runs(numbers)
            units = sum(map(len, phrase_of_unit)) + np.repeat(np.arange(len(firsts)), counts)
            parts.append((starts, np.full(len(starts), length), units))
            phrase_of_unit.append(numbers[firsts])
    return Occurrences(*map(np.concatenate, zip(*parts, strict=True))), np.concatenate(
        phrase_of_unit
    )


def _paraphrases(
    sources: Indices, targets: Indices, phrase_of_unit: Indices, table: Paraphrases
) -> Indices:
    """Three rows: a source unit, a target unit, and the number of the record that joins them."""
    sources, targets = (units[phrase_of_unit[units] >= 0] for units in (sources, targets))
    is_target = np.zeros(len(table.phrases), dtype=bool)
    is_target[phrase_of_unit[targets]] = True
    starts = table.starts[phrase_of_unit[sources]]
    owners, records = ranges(starts, table.starts[phrase_of_unit[sources] + 1] - starts)
    kept = np.flatnonzero(is_target[table.targets[records]])
    targets = targets[np.argsort(phrase_of_unit[targets])]
    places = np.searchsorted(phrase_of_unit[targets], table.targets[records[kept]])
    return np.array([sources[owners[kept]], targets[places], records[kept]])


def _sharing(ours: list[int], theirs: list[int], keys: Sequence[Iterable[Hashable]]) -> Indices:
    """The pairs of different words that have a key in common, in the layout of `_paraphrases`."""
    holders: dict[Hashable, list[int]] = defaultdict(list)
    for word in ours:
        for key in keys[word]:
            holders[key].append(word)
    pairs = {
        (other, word, 0)
        for word in theirs
        for key in keys[word]
        for other in holders.get(key, ())
        if other != word
    }
    return np.array(list(pairs), dtype=np.int64).reshape(-1, 3).T


def _meetings(
    layout: Layout, ours: Occurrences, theirs: Occurrences, relations: Indices, unit_count: int
) -> Candidates:
    """Each place where the two units of a relation stand in a prediction and in one of its references."""
    item_of_word = layout.item_of_sentence[layout.sentence_of_word]
    present = np.zeros((len(layout.group_sizes), unit_count), dtype=bool)
    present[item_of_word[theirs.words], theirs.units] = True
    counts = np.bincount(relations[0], minlength=unit_count)
    our, relation = ranges((np.cumsum(counts) - counts)[ours.units], counts[ours.units])
    kept = np.flatnonzero(present[item_of_word[ours.words][our], relations[1][relation]])
    our, relation = our[kept], relation[kept]

    # Their occurrences, sorted by unit and then by place, make each (unit, reference) one stretch.
    word_count = len(item_of_word) + 1
    by_unit = np.argsort(theirs.units * word_count + theirs.words)
    keys = (theirs.units * word_count + theirs.words)[by_unit]
    items = item_of_word[ours.words[our]]
    hit, references = ranges(layout.predictions[items] + 1, layout.group_sizes[items] - 1)
    our, relation = our[hit], relation[hit]
    lowest = relations[1][relation] * word_count + layout.firsts[references]
    low, high = (
        np.searchsorted(keys, lowest),
        np.searchsorted(keys, lowest + layout.lengths[references]),
    )
    if (crowded := np.bincount(references, high - low)[references] > 10 * MOST_CANDIDATES).any():
        offsets = ours.words[our] - layout.firsts[layout.sentence_of_word[ours.words[our]]]
        nearest = np.searchsorted(keys, lowest + offsets).clip(low, np.maximum(high - 1, low))
        low, high = (
            np.where(crowded, nearest, low),
            np.where(crowded, np.minimum(nearest + 1, high), high),
        )
    hit, their = ranges(low, high - low)
    our, their, (_, _, records, kinds) = our[hit], by_unit[their], relations[:, relation[hit]]

    found = Candidates(
        theirs.words[their], theirs.lengths[their], ours.words[our], ours.lengths[our], kinds
    )
    from_reference = kinds == FROM_REFERENCE
    major = np.where(
        from_reference,
        found.reference_lengths << 32 | records,
        found.predicted_words << 3 | found.predicted_lengths,
    )
    order = np.lexsort(
        (
            np.where(from_reference, found.predicted_words, records),
            major,
            found.reference_words * 8 + kinds,
        )
    )
    return _thinned(Candidates(*(column[order] for column in found)), layout)


def _thinned(found: Candidates, layout: Layout) -> Candidates:
    references = layout.sentence_of_word[found.reference_words]
    if not (crowded := np.bincount(references)[references] > MOST_CANDIDATES).any():
        return found
    offsets = np.arange(len(layout.sentence_of_word)) - layout.firsts[layout.sentence_of_word]
    distances = np.abs(offsets[found.reference_words] - offsets[found.predicted_words])
    by_distance = np.lexsort((distances, found.reference_words))
    ranks = np.empty_like(by_distance)
    firsts, counts = runs(found.reference_words)
    ranks[by_distance] = np.arange(len(ranks)) - np.repeat(firsts, counts)
    kept = ~crowded | (ranks < np.clip(MOST_CANDIDATES // layout.lengths[references], 1, 200))
    return Candidates(*(column[kept] for column in found))
