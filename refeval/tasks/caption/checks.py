"""Why a caption score is not what was expected."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from refeval.core.columns import Categories, Flags, Floats
from refeval.core.messages import Finding, count, first_few, note, percent, quote, warning
from refeval.core.samples import Samples
from refeval.tasks.caption.ngrams import Layout
from refeval.tasks.caption.texts import caption_in, is_list_of_words

_FEW_ITEMS = 30
_FLAWED_SHARE = 0.2

_MARKER = re.compile(r"(?i)<(?:/?s|start|end|pad|[bes]os|\|\w{1,20}\|)>|\[(?:CLS|SEP|PAD)\]")
_FOUR_NUMBERS = re.compile(r"\A\W*+(?:[\d.]++[ ,()]++){3}[\d.]++\W*+\Z")
_WORD_LISTS = "are lists of words, of which only the first is scored"
_MARKERS = "hold a tokenizer's markers, such as <pad>, which count as words"
_BOXES = "are boxes, and are scored as captions"
_REMEDIES = {
    _WORD_LISTS: "Join each list with spaces.",
    _MARKERS: "Decode with skip_special_tokens=True.",
    _BOXES: "For grounding, use --task box, or --mode bbox_rec in eval.",
}


def corpus_size(splits: Categories) -> Iterator[Finding]:
    sizes = dict(zip(splits.names, np.bincount(splits.codes).tolist(), strict=True))
    reason = "CIDEr weighs words by how rare they are among the references of their split"
    if alone := [name or "the file" for name, size in sizes.items() if size == 1]:
        message = f"{reason}, so it is undefined for the one item of {first_few(alone)}. Score more together."
        yield warning("corpus-too-small", message)
    elif (smallest := min(sizes.values())) < _FEW_ITEMS:
        yield note(
            "corpus-too-small",
            f"{reason}, so its value on {smallest} items is not comparable with papers'.",
        )


def unspaced_scripts(samples: Samples, unspaced: Flags) -> Iterator[Finding]:
    if unspaced.any():
        message = (
            f"{count(int(unspaced.sum()), 'item is', 'items are')} in a script without spaces, such as Chinese: "
            f"{samples.name_some(unspaced)}. Each run of it is one token, so nearly equal captions score 0. "
            "Use --set tokenizer=chars."
        )
        yield Finding("unsplit-script", "warning" if unspaced.mean() >= 0.05 else "note", message)


def long_replies(
    layout: Layout, statistics: Mapping[str, Floats], read: Flags
) -> Iterator[Finding]:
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


def same_reply(samples: Samples, tokens: Sequence[str]) -> Iterator[Finding]:
    for commonest, times in Counter(filter(None, tokens)).most_common(1):
        if times >= 4 and 2 * times > len(tokens):
            caption = min(
                caption_in(r)
                for r, own in zip(samples.predictions, tokens, strict=True)
                if own == commonest
            )
            remedy = "Check that the model gets the image, and that this is the right column."
            yield warning(
                "same-reply", f"{times:,} of {len(tokens):,} replies are {quote(caption)}. {remedy}"
            )


def not_captions(samples: Samples) -> Iterator[Finding]:
    """What a script wrote in place of a caption. Each kind scores far too low."""
    kinds = Categories.of(map(_flaw, samples.predictions))
    for flaw, rows in sorted(kinds.rows_by_name().items()):
        if flaw and len(rows) >= _FLAWED_SHARE * len(samples):
            named = samples.name_some(kinds.codes == kinds.names.index(flaw))
            message = (
                f"{len(rows):,} of {len(samples):,} predictions {flaw}: {named}. {_REMEDIES[flaw]}"
            )
            yield warning("not-a-caption", message)


def _flaw(reply: Any) -> str:
    if is_list_of_words(reply):
        return _WORD_LISTS
    caption = caption_in(reply)
    return (
        _MARKERS
        if _MARKER.search(caption)
        else _BOXES
        if _FOUR_NUMBERS.search(caption[:60])
        else ""
    )
