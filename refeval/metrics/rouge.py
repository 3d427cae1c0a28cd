"""ROUGE-L, as pycocoevalcap has it."""

from collections.abc import Sequence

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
