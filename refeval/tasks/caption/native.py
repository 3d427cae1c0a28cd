"""The default engine: Python and numpy."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from refeval.core.columns import Categories, Floats, Hashes, Indices
from refeval.tasks.caption import meteor, ngrams
from refeval.tasks.caption.meteor_matches import find_candidates
from refeval.tasks.caption.ngrams import Layout, Sentences, rouge_l

Groups = Sequence[Sequence[str]]
"""For each item, its prediction and then its references."""


class Words(NamedTuple):
    """Tokenized groups, compact enough to gather from workers."""

    hashes: Hashes
    lengths: Indices
    group_sizes: Indices

    @classmethod
    def of(cls, groups: Groups) -> "Words":
        # BLEU and CIDEr also split at the no-break space inside a token such as `1 1/2`; ROUGE does not.
        sentences = Sentences(
            [
                [text if text.isascii() else " ".join(text.split()) for text in group]
                for group in groups
            ]
        )
        return cls(sentences.phrases(1)[1], sentences.layout.lengths, sentences.layout.group_sizes)


def load_meteor() -> None:
    from refeval.tasks.caption import meteor_data as meteor_words
    from refeval.tasks.caption import meteor_data as paraphrases

    paraphrases.load_paraphrases()
    meteor_words.load()


def item_statistics(groups: Groups, metrics: Collection[str]) -> dict[str, Floats]:
    """Those that need no other item."""
    statistics = {}
    if "ROUGE_L" in metrics:
        statistics["ROUGE_L"] = np.array([rouge_l(group[0], group[1:]) for group in groups])
    if "METEOR" in metrics:
        statistics |= meteor_columns(_meteor_statistics(groups))
    return statistics


def meteor_columns(rows: Floats) -> dict[str, Floats]:
    return {
        f"meteor:{name}": column for name, column in zip(meteor.STATISTICS, rows.T, strict=True)
    }


def _meteor_statistics(groups: Groups) -> Floats:
    from refeval.tasks.caption import meteor_data as english
    from refeval.tasks.caption.meteor_data import load_paraphrases

    sentences = Sentences([list(map(english.normalise, group)) for group in groups])
    words = Categories.of(sentences.joined.split())
    stems, synsets = (
        list(map(english.stem, words.names)),
        list(map(english.synonym_sets, words.names)),
    )
    found = find_candidates(sentences, words.codes, stems, synsets, load_paraphrases())
    is_function_word = np.array(
        [word in english.function_words() for word in words.names], dtype=bool
    )
    return meteor.best_statistics(
        sentences.layout, sentences.texts, is_function_word[words.codes], found
    )


def corpus_statistics(
    words: Words, corpora: Indices, *, bleu: bool, cider: bool
) -> dict[str, Floats]:
    """BLEU's counts, and CIDEr with and without its length penalty. `corpora` numbers each item's split."""
    layout = Layout(words.lengths, words.group_sizes)
    statistics: dict[str, Floats] = {}
    similarities, sizes = np.zeros(len(words.lengths)), np.bincount(corpora)[corpora]
    counted = ngrams.count_ngrams(words.hashes, layout, corpora) if bleu or cider else iter(())
    for order, counts in enumerate(counted, 1):
        if bleu:
            statistics[f"bleu:matched-{order}"] = (
                ngrams.clipped_matches(counts, layout) if counts else np.zeros(len(corpora))
            )
            statistics[f"bleu:total-{order}"] = np.maximum(
                words.lengths[layout.predictions] - order + 1.0, 0
            )
        if cider and counts:
            similarities += ngrams.similarities(counts, layout, sizes)
    if bleu:
        statistics["bleu:reference"] = ngrams.closest_lengths(layout).astype(float)
    if cider:
        statistics["CIDEr"] = ngrams.cider(similarities, layout)
        statistics["unpenalised"] = ngrams.cider(similarities, layout, penalised=False)
    return statistics
