"""Why a caption score is not what was expected."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from refeval.core.column import Categories, Flags, Floats
from refeval.core.finding import Finding, note, warning
from refeval.core.phrases import count, first_few, percent, quote
from refeval.core.sample import Samples
from refeval.metrics.sentences import Layout

_FEW_ITEMS = 30


def corpus_size(splits: Categories) -> Iterator[Finding]:
    sizes = dict(zip(splits.names, np.bincount(splits.codes).tolist(), strict=True))
    reason = "CIDEr weighs words by how rare they are among the references of their split"
    if alone := [name or "the file" for name, size in sizes.items() if size == 1]:
        message = f"{reason}, so it is undefined for the one item of {first_few(alone)}. Score more together."
        yield warning("corpus-too-small", message)
    elif (smallest := min(sizes.values())) < _FEW_ITEMS:
        yield note("corpus-too-small", f"{reason}, so its value on {smallest} items is not comparable with papers'.")


def unspaced_scripts(samples: Samples, unspaced: Flags) -> Iterator[Finding]:
    if unspaced.any():
        message = (
            f"{count(int(unspaced.sum()), 'item is', 'items are')} in a script without spaces, such as Chinese: "
            f"{samples.name_some(unspaced)}. Each run of it is one token, so nearly equal captions score 0. "
            "Use --set tokenizer=chars."
        )
        yield Finding("unsplit-script", "warning" if unspaced.mean() >= 0.05 else "note", message)


def long_replies(layout: Layout, statistics: Mapping[str, Floats], read: Flags) -> Iterator[Finding]:
    ours, theirs = layout.lengths[layout.predictions][read], layout.lengths[layout.is_reference]
    if not len(ours) or ours.mean() < max(2 * theirs.mean(), theirs.mean() + 6):
        return
    message = f"The replies have {ours.mean():.0f} words on average and the references {theirs.mean():.0f}."
    if "CIDEr" in statistics:
        now, unpenalised = statistics["CIDEr"].mean(), statistics["unpenalised"].mean()
        message += (
            f" CIDEr's length penalty costs {percent(unpenalised - now)} points: it is {percent(now)}, and "
            f"{percent(unpenalised)} without."
        )
    yield warning("replies-too-long", f"{message} Ask the model for a short caption.")


def same_reply(captions: Sequence[str]) -> Iterator[Finding]:
    for caption, times in Counter(filter(None, captions)).most_common(1):
        if times >= 4 and 2 * times > len(captions):
            message = f"{times:,} of {len(captions):,} replies are {quote(caption)}."
            remedy = "Check that the model gets the image, and that this is the right column."
            yield warning("same-reply", f"{message} {remedy}")
