"""METEOR's candidates: each way in which a prediction's words may match those of a reference.

A *unit* is a distinct word of the batch, or a longer phrase that the paraphrase table knows. We
find which units match each other, and then where those units stand in the sentences of one item.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from refeval.core.columns import Flags, Hashes, Indices
from refeval.stats.arrays import ranges, runs
from refeval.tasks.caption.ngrams import Layout, Sentences

# The kinds of match, in the order in which the jar tries them. The last two are paraphrases,
# looked up by the reference's phrase and by the prediction's.
EXACT, STEM, SYNONYM, FROM_REFERENCE, FROM_PREDICTION = range(5)

# No phrase in Meteor's table has more words.
_LONGEST_PHRASE = 7
_NOT_IN_TABLE = -1
# The table has 2.6 million phrases, so two or three in each bucket.
_BUCKET_BITS = 20

# The three limits below trade agreement with the jar on very repetitive text for bounded time and
# memory. This one is far more than real text has between two sentences. Past it, the reference's
# words share this many, and each keeps its nearest.
MOST_CANDIDATES = 40_000
# However short the reference, a word's share is no more than this.
_MOST_PER_WORD = 200
# Past this, even listing the candidates costs too much. Each predicted unit is then paired with
# only one occurrence of each unit that it matches.
_MOST_LISTED = 10 * MOST_CANDIDATES


@dataclass(frozen=True)
class Paraphrases:
    """Meteor's paraphrase table. A record is one pair of a phrase and a paraphrase."""

    phrases: Hashes
    """Sorted. A phrase's number is its place here."""
    starts: Indices
    targets: Indices
    """The paraphrases of phrase i are `targets[starts[i] : starts[i + 1]]`."""

    @cached_property
    def first_of_bucket(self) -> Indices:
        """For each value of a hash's top bits, the first phrase that has it or a higher one."""
        # The phrases are little-endian, so each one's upper half is its second.
        buckets = self.phrases.view("<u4")[1::2] >> (32 - _BUCKET_BITS)
        sizes = np.bincount(buckets, minlength=1 << _BUCKET_BITS)
        return np.cumsum(sizes) - sizes

    def numbers_of(self, hashes: Hashes) -> Indices:
        """Look up phrases. From its bucket's start each is a few steps, and not a search's 21."""
        last = len(self.phrases) - 1
        places = np.minimum(self.first_of_bucket[hashes >> np.uint64(64 - _BUCKET_BITS)], last)
        waiting = np.flatnonzero(self.phrases[places] < hashes)
        while len(waiting):
            waiting = waiting[places[waiting] < last]
            places[waiting] += 1
            waiting = waiting[self.phrases[places[waiting]] < hashes[waiting]]
        return np.where(self.phrases[places] == hashes, places, _NOT_IN_TABLE)


class Candidates(NamedTuple):
    """Possible matches, each with its first word and its length on both sides.

    They are sorted by their place in the references, and there in the order that the jar tries.
    """

    reference_words: Indices
    reference_lengths: Indices
    predicted_words: Indices
    predicted_lengths: Indices
    kinds: Indices

    def take(self, rows: Indices | Flags) -> "Candidates":
        return Candidates._make(column[rows] for column in self)


class _Occurrences(NamedTuple):
    """Where units stand: for each occurrence its first word, its length and its unit."""

    words: Indices
    lengths: Indices
    units: Indices

    def take(self, rows: Indices | Flags) -> "_Occurrences":
        return _Occurrences(self.words[rows], self.lengths[rows], self.units[rows])


class _Pairs(NamedTuple):
    """Pairs of units that match, wherever they stand."""

    predicted_units: Indices
    reference_units: Indices
    records: Indices
    """For a paraphrase, its record in the table. Otherwise 0."""
    kinds: Indices

    @classmethod
    def of(
        cls, kind: int, predicted: Indices, reference: Indices, records: Indices | None = None
    ) -> "_Pairs":
        """Make pairs that are all of one kind."""
        if records is None:
            records = np.zeros_like(predicted)
        return cls(predicted, reference, records, np.full(len(predicted), kind))


def find_candidates(
    sentences: Sentences,
    words: Indices,
    stems: Sequence[str],
    synsets: Sequence[Iterable[str]],
    table: Paraphrases,
) -> Candidates:
    """Find the possible matches between each prediction and each of its references.

    `words` gives each word of the sentences its number in the vocabulary. `stems` and `synsets` go
    by that number.
    """
    layout = sentences.layout
    occurrences, phrase_of_unit = _find_units(sentences, words, len(stems), table)
    in_reference = layout.is_reference[layout.sentence_of_word[occurrences.words]]
    predicted = occurrences.take(~in_reference)
    reference = occurrences.take(in_reference)

    predicted_units = np.flatnonzero(np.bincount(predicted.units))
    reference_units = np.flatnonzero(np.bincount(reference.units))
    by_kind = [
        *_word_pairs(predicted_units, reference_units, stems, synsets),
        *_paraphrase_pairs(predicted_units, reference_units, phrase_of_unit, table),
    ]
    columns = np.hstack(by_kind)
    pairs = _Pairs._make(columns[:, np.argsort(columns[0])])

    candidates = _place_pairs(layout, predicted, reference, pairs, len(phrase_of_unit))
    return _limit_candidates(candidates, layout)


def _find_units(
    sentences: Sentences, words: Indices, vocabulary_size: int, table: Paraphrases
) -> tuple[_Occurrences, Indices]:
    """Find where every unit stands, and each unit's phrase number in the table.

    A word's unit is its number in the vocabulary. Longer phrases take the numbers after those.
    """
    parts = [_Occurrences(np.arange(len(words)), np.ones_like(words), words)]
    phrase_of_unit = np.full(vocabulary_size, _NOT_IN_TABLE)
    starts, phrases = _known_phrases(sentences, 1, table)
    phrase_of_unit[words[starts]] = phrases

    for length in range(2, _LONGEST_PHRASE + 1):
        starts, phrases = _known_phrases(sentences, length, table)
        if not len(phrases):
            continue
        firsts, counts = runs(phrases)
        units = len(phrase_of_unit) + np.repeat(np.arange(len(firsts)), counts)
        parts.append(_Occurrences(starts, np.full(len(starts), length), units))
        phrase_of_unit = np.append(phrase_of_unit, phrases[firsts])
    return _Occurrences._make(np.hstack(parts)), phrase_of_unit


def _known_phrases(
    sentences: Sentences, length: int, table: Paraphrases
) -> tuple[Indices, Indices]:
    """Return the first word and the number of each phrase of this length that the table knows.

    They are sorted by number.
    """
    starts, hashes = sentences.phrases(length)
    phrases = table.numbers_of(hashes)
    known = np.flatnonzero(phrases != _NOT_IN_TABLE)
    known = known[np.argsort(phrases[known])]
    return starts[known], phrases[known]


def _word_pairs(
    predicted_units: Indices,
    reference_units: Indices,
    stems: Sequence[str],
    synsets: Sequence[Iterable[str]],
) -> list[_Pairs]:
    """Pair the single words that are the same, that share a stem, and that are synonyms."""
    predicted = predicted_units[predicted_units < len(stems)]
    reference = reference_units[reference_units < len(stems)]
    return [
        _Pairs.of(EXACT, predicted, predicted),
        _pairs_sharing_a_key(STEM, predicted, reference, [[stem] for stem in stems]),
        _pairs_sharing_a_key(SYNONYM, predicted, reference, synsets),
    ]


def _pairs_sharing_a_key(
    kind: int, predicted: Indices, reference: Indices, keys: Sequence[Iterable[Hashable]]
) -> _Pairs:
    """Pair the different words that have a key in common."""
    predicted_by_key: dict[Hashable, list[int]] = defaultdict(list)
    for predicted_word in predicted.tolist():
        for key in keys[predicted_word]:
            predicted_by_key[key].append(predicted_word)

    pairs = set()
    for reference_word in reference.tolist():
        for key in keys[reference_word]:
            for predicted_word in predicted_by_key.get(key, ()):
                if predicted_word != reference_word:
                    pairs.add((predicted_word, reference_word))
    rows = np.array(list(pairs), dtype=np.int64).reshape(-1, 2)
    return _Pairs.of(kind, rows[:, 0], rows[:, 1])


def _paraphrase_pairs(
    predicted_units: Indices, reference_units: Indices, phrase_of_unit: Indices, table: Paraphrases
) -> list[_Pairs]:
    """Pair the units that a record of the table joins, in either direction."""
    predicted = predicted_units[phrase_of_unit[predicted_units] != _NOT_IN_TABLE]
    reference = reference_units[phrase_of_unit[reference_units] != _NOT_IN_TABLE]
    sources, targets, records = _look_up(reference, predicted, phrase_of_unit, table)
    from_reference = _Pairs.of(FROM_REFERENCE, targets, sources, records)
    sources, targets, records = _look_up(predicted, reference, phrase_of_unit, table)
    from_prediction = _Pairs.of(FROM_PREDICTION, sources, targets, records)
    return [from_reference, from_prediction]


def _look_up(
    sources: Indices, targets: Indices, phrase_of_unit: Indices, table: Paraphrases
) -> tuple[Indices, Indices, Indices]:
    """Return the source unit, the target unit and the number of each record that joins two."""
    source_phrases = phrase_of_unit[sources]
    starts = table.starts[source_phrases]
    owners, records = ranges(starts, table.starts[source_phrases + 1] - starts)

    is_target = np.zeros(len(table.phrases), dtype=bool)
    is_target[phrase_of_unit[targets]] = True
    kept = np.flatnonzero(is_target[table.targets[records]])
    records = records[kept]

    # The table holds phrase numbers. Turn them back into units.
    targets = targets[np.argsort(phrase_of_unit[targets])]
    places = np.searchsorted(phrase_of_unit[targets], table.targets[records])
    return sources[owners[kept]], targets[places], records


def _place_pairs(
    layout: Layout, predicted: _Occurrences, reference: _Occurrences, pairs: _Pairs, unit_count: int
) -> Candidates:
    """Make a candidate wherever a pair's units stand in a prediction and one of its references."""
    item_of_word = layout.item_of_sentence[layout.sentence_of_word]
    predicted_items = item_of_word[predicted.words]

    # A row for each predicted occurrence and each pair of its unit. Pairs are sorted by that unit.
    pair_counts = np.bincount(pairs.predicted_units, minlength=unit_count)
    first_pairs = np.cumsum(pair_counts) - pair_counts
    predicted_rows, pair_rows = ranges(first_pairs[predicted.units], pair_counts[predicted.units])

    # Drop most of them at once: those whose other unit is in none of the item's references.
    item_has_unit = np.zeros((len(layout.group_sizes), unit_count), dtype=bool)
    item_has_unit[item_of_word[reference.words], reference.units] = True
    wanted_units = pairs.reference_units[pair_rows]
    kept = np.flatnonzero(item_has_unit[predicted_items[predicted_rows], wanted_units])

    # Repeat each row for every reference of its item.
    items = predicted_items[predicted_rows[kept]]
    owners, sentences = ranges(layout.predictions[items] + 1, layout.group_sizes[items] - 1)
    predicted_rows = predicted_rows[kept[owners]]
    pair_rows = pair_rows[kept[owners]]

    # Repeat it again for every occurrence of the other unit in that reference.
    owners, reference_rows = _find_occurrences(
        layout,
        reference,
        units=pairs.reference_units[pair_rows],
        sentences=sentences,
        predicted_words=predicted.words[predicted_rows],
    )
    predicted_rows = predicted_rows[owners]
    pair_rows = pair_rows[owners]

    candidates = Candidates(
        reference_words=reference.words[reference_rows],
        reference_lengths=reference.lengths[reference_rows],
        predicted_words=predicted.words[predicted_rows],
        predicted_lengths=predicted.lengths[predicted_rows],
        kinds=pairs.kinds[pair_rows],
    )
    return _in_jar_order(candidates, pairs.records[pair_rows])


def _find_occurrences(
    layout: Layout,
    occurrences: _Occurrences,
    *,
    units: Indices,
    sentences: Indices,
    predicted_words: Indices,
) -> tuple[Indices, Indices]:
    """Look for each unit in its sentence, and return each hit's query and row in `occurrences`.

    In a sentence with too many hits, a query gets one: the first at or after the position of its
    predicted word, or else the last.
    """
    # Sorted by unit and then by word, the occurrences of a unit in a sentence are one slice.
    stride = len(layout.sentence_of_word) + 1
    keys = occurrences.units * stride + occurrences.words
    order = np.argsort(keys)
    keys = keys[order]
    first_keys = units * stride + layout.firsts[sentences]
    starts = np.searchsorted(keys, first_keys)
    stops = np.searchsorted(keys, first_keys + layout.lengths[sentences])

    crowded = np.bincount(sentences, stops - starts)[sentences] > _MOST_LISTED
    if crowded.any():
        nearest = np.searchsorted(keys, first_keys + layout.positions(predicted_words))
        nearest = nearest.clip(starts, np.maximum(stops - 1, starts))
        starts = np.where(crowded, nearest, starts)
        stops = np.where(crowded, np.minimum(nearest + 1, stops), stops)

    queries, hits = ranges(starts, stops - starts)
    return queries, order[hits]


def _in_jar_order(candidates: Candidates, records: Indices) -> Candidates:
    """Sort candidates by reference word, then by kind, then as the jar finds those of that kind.

    It finds `FROM_REFERENCE` by reference length, record and predicted word, and the other kinds
    by predicted word, predicted length and record.
    """
    # Keys are packed in twos, since each key costs a sort. A kind or a length fits in three bits.
    word_and_kind = candidates.reference_words << 3 | candidates.kinds
    length_and_record = candidates.reference_lengths << 32 | records
    word_and_length = candidates.predicted_words << 3 | candidates.predicted_lengths

    from_reference = candidates.kinds == FROM_REFERENCE
    second_key = np.where(from_reference, length_and_record, word_and_length)
    third_key = np.where(from_reference, candidates.predicted_words, records)
    return candidates.take(np.lexsort((third_key, second_key, word_and_kind)))


def _limit_candidates(candidates: Candidates, layout: Layout) -> Candidates:
    """Keep only each word's nearest candidates in references that have over `MOST_CANDIDATES`."""
    references = layout.sentence_of_word[candidates.reference_words]
    crowded = np.bincount(references)[references] > MOST_CANDIDATES
    if not crowded.any():
        return candidates

    # Rank the candidates of each reference word by distance.
    distances = layout.positions(candidates.reference_words)
    distances = np.abs(distances - layout.positions(candidates.predicted_words))
    by_distance = np.lexsort((distances, candidates.reference_words))
    firsts, counts = runs(candidates.reference_words)
    ranks = np.empty_like(by_distance)
    ranks[by_distance] = np.arange(len(ranks)) - np.repeat(firsts, counts)

    shares = np.clip(MOST_CANDIDATES // layout.lengths[references], 1, _MOST_PER_WORD)
    return candidates.take(~crowded | (ranks < shares))
