"""The default engine: caption statistics from tokens, in Python and numpy."""

from collections.abc import Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from refeval.core.columns import Categories, Floats, Hashes, Indices
from refeval.tasks.caption import meteor, ngrams
from refeval.tasks.caption.meteor_matches import find_candidates
from refeval.tasks.caption.ngrams import Layout, Sentences, rouge_l

Groups = Sequence[Sequence[str]]
"""For each item, its tokenized prediction and then its references."""


class Words(NamedTuple):
    """The words of tokenized groups as hashes, compact enough to gather from workers."""

    hashes: Hashes
    lengths: Indices
    group_sizes: Indices

    @classmethod
    def of(cls, groups: Groups) -> "Words":
        """Hash the words of the groups, split as BLEU and CIDEr split them."""
        sentences = Sentences([list(map(_with_plain_spaces, group)) for group in groups])
        _, hashes = sentences.phrases(1)
        return cls(hashes, sentences.layout.lengths, sentences.layout.group_sizes)


def load_meteor() -> None:
    """Read METEOR's paraphrases and word lists ahead of their use, so that workers share them."""
    from refeval.tasks.caption import meteor_data

    _ = meteor_data.load_paraphrases().first_of_bucket
    meteor_data.load_word_lists()


def item_statistics(groups: Groups, metrics: Collection[str]) -> dict[str, Floats]:
    """Compute each item's statistics for ROUGE-L and METEOR, which need no other item."""
    statistics = {}
    if "ROUGE_L" in metrics:
        statistics["ROUGE_L"] = np.array([rouge_l(group[0], group[1:]) for group in groups])
    if "METEOR" in metrics:
        statistics |= meteor_columns(_meteor_statistics(groups))
    return statistics


def corpus_statistics(
    words: Words, corpora: Indices, *, bleu: bool, cider: bool
) -> dict[str, Floats]:
    """Compute each item's BLEU counts, and its CIDEr with and without the length penalty.

    `corpora` gives each item the number of its split.
    """
    statistics: dict[str, Floats] = {}
    if not bleu and not cider:
        return statistics

    layout = Layout(words.lengths, words.group_sizes)
    predicted_lengths = words.lengths[layout.predictions]
    corpus_sizes = np.bincount(corpora)[corpora]

    def of_one_order(hashed: tuple[Hashes, Indices]) -> tuple[Floats, Floats]:
        matches = np.zeros(len(corpora))
        similarities = np.zeros(len(words.lengths))
        if len(hashed[0]):
            counts = ngrams.count_ngrams(*hashed, layout)
            if bleu:
                matches = ngrams.clipped_matches(counts, layout)
            if cider:
                similarities = ngrams.similarities(counts, layout, corpus_sizes)
        return matches, similarities

    # NumPy sorts without the interpreter's lock. More threads would only take more memory.
    with ThreadPoolExecutor(2) as threads:
        by_order = list(
            threads.map(of_one_order, ngrams.hash_ngrams(words.hashes, layout, corpora))
        )
    similarities = np.sum([each for _, each in by_order], axis=0)
    for order, (matches, _) in enumerate(by_order if bleu else (), 1):
        statistics[f"bleu:matched-{order}"] = matches
        statistics[f"bleu:total-{order}"] = np.maximum(predicted_lengths - order + 1.0, 0)

    if bleu:
        statistics["bleu:reference"] = ngrams.closest_lengths(layout).astype(float)
    if cider:
        statistics["CIDEr"] = ngrams.cider(similarities, layout)
        statistics["unpenalised"] = ngrams.cider(similarities, layout, penalised=False)
    return statistics


def meteor_columns(rows: Floats) -> dict[str, Floats]:
    """Turn a row of `meteor.STATISTICS` for each item into named columns."""
    names = [f"meteor:{name}" for name in meteor.STATISTICS]
    return dict(zip(names, rows.T, strict=True))


def _meteor_statistics(groups: Groups) -> Floats:
    """Return a row of `meteor.STATISTICS` for each item."""
    from refeval.tasks.caption import meteor_data

    sentences = Sentences([list(map(meteor_data.normalise, group)) for group in groups])
    words = Categories.of(sentences.joined.split())
    vocabulary = words.names
    candidates = find_candidates(
        sentences,
        words.codes,
        stems=meteor_data.stems(vocabulary),
        synsets=list(map(meteor_data.synonym_sets, vocabulary)),
        table=meteor_data.load_paraphrases(),
    )
    function_words = meteor_data.function_words()
    is_function_word = np.array([word in function_words for word in vocabulary], dtype=bool)
    return meteor.best_statistics(
        sentences.layout, sentences.texts, is_function_word[words.codes], candidates
    )


def _with_plain_spaces(text: str) -> str:
    """Split tokens such as `1 1/2` at their no-break space, as BLEU and CIDEr do but not ROUGE."""
    if text.isascii():
        return text
    return " ".join(text.split())
