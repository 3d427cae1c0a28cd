"""The caption task's findings: reasons why a score may not be what was expected."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from refeval.core.columns import Categories, Flags, Floats
from refeval.core.messages import Finding, count, first_few, note, percent, quote, warning
from refeval.core.samples import Samples
from refeval.tasks.caption import ptb
from refeval.tasks.caption.ngrams import Layout
from refeval.tasks.caption.texts import MARKER, caption_in, is_list_of_words, references_in

# CIDEr weighs an n-gram by log(items / items that have it). With one item, every weight is 0.
MIN_ITEMS_FOR_CIDER = 2
# The weights depend on the corpus at any size, so this line is a convention. Below it lie trial
# runs; papers score thousands of items.
_MIN_USUAL_ITEMS = 30

# Chinese that was split into words beforehand has mostly words of one to three characters.
_MAX_UNSPACED_WORD = 3
# Below this share, such items can lower a mean of scores in 0-1 by less than 5 points.
_UNSPACED_SHARE_TO_WARN = 0.05

# Replies are too long at this many times the references' mean length. BLEU's precision is then
# about half of what it could be.
_LONG_REPLY_FACTOR = 2
# They must also be this many words longer, since twice a short expression is still short. At this
# gap, which is CIDEr's sigma, its length penalty takes 39%.
_LONG_REPLY_EXTRA_WORDS = 6

# A model that sees the images does not give most of them the same caption. In real runs on COCO
# and RefCOCO, the commonest reply made up 2% and 5%.
_SAME_REPLY_SHARE = 0.5
# In a handful of items, a few equal replies may be chance.
_MIN_SAME_REPLIES = 4

# A faulty script spoils many predictions. Fewer than this share may be the model's own slips.
_MIN_FLAWED_SHARE = 0.2
# Only a reply's start is searched for a box. Four numbers of ten characters fit, with brackets.
_BOX_CHARS = 60

_FOUR_NUMBERS = re.compile(r"\A\W*+(?:[\d.]++[ ,()]++){3}[\d.]++\W*+\Z")


class _Flaw(NamedTuple):
    """Something that a script wrote in place of a caption."""

    description: str
    remedy: str


_BOX = _Flaw(
    "are boxes, and are scored as captions",
    "For grounding, use --task box, or --mode bbox_rec in eval.",
)
_WORD_LIST = _Flaw(
    "are lists of words, of which only the first is scored", "Join each list with spaces."
)


def corpus_size(splits: Categories) -> Iterator[Finding]:
    """Report a split that has too few items for CIDEr, or for a value to compare with papers'."""
    reason = "CIDEr weighs words by how rare they are among the references of their split"
    sizes = np.bincount(splits.codes).tolist()
    undefined = []
    for name, size in zip(splits.names, sizes, strict=True):
        if size < MIN_ITEMS_FOR_CIDER:
            undefined.append(name or "the file")

    if undefined:
        message = f"{reason}, so it is undefined for the one item of {first_few(undefined)}."
        yield warning("corpus-too-small", f"{message} Score more together.")
    elif min(sizes) < _MIN_USUAL_ITEMS:
        message = f"{reason}, so its value on {min(sizes)} items is not comparable with papers'."
        yield note("corpus-too-small", message)


def has_unspaced_run(text: str) -> bool:
    """Tell whether a text is in a script without spaces, and was not split into words."""
    if text.isascii():
        return False
    return any(len(ptb.UNSPACED.findall(word)) > _MAX_UNSPACED_WORD for word in text.split())


def unspaced_scripts(samples: Samples, is_unspaced: Flags) -> Iterator[Finding]:
    """Report the items whose text the tokenizer cannot split, since it has no spaces."""
    if not is_unspaced.any():
        return
    items_are = count(int(is_unspaced.sum()), "item is", "items are")
    message = (
        f"{items_are} in a script without spaces, such as Chinese: "
        f"{samples.name_some(is_unspaced)}. Each run of it is one token, so nearly equal captions "
        "score 0."
    )
    advice = {"tokenizer": "chars"}
    if is_unspaced.mean() >= _UNSPACED_SHARE_TO_WARN:
        yield warning("unsplit-script", message, advice)
    else:
        yield note("unsplit-script", message, advice)


def long_replies(
    layout: Layout, statistics: Mapping[str, Floats], has_caption: Flags
) -> Iterator[Finding]:
    """Warn if the replies are much longer than the references, and give the cost in CIDEr."""
    if not has_caption.any():
        return
    reply_words = layout.lengths[layout.predictions][has_caption].mean()
    reference_words = layout.lengths[layout.is_reference].mean()
    if reply_words < _LONG_REPLY_FACTOR * reference_words:
        return
    if reply_words < reference_words + _LONG_REPLY_EXTRA_WORDS:
        return

    message = (
        f"The replies have {reply_words:.0f} words on average "
        f"and the references {reference_words:.0f}."
    )
    if "CIDEr" in statistics:
        cider = statistics["CIDEr"].mean()
        unpenalised = statistics["unpenalised"].mean()
        message += (
            f" CIDEr's length penalty costs {percent(unpenalised - cider)} points: "
            f"it is {percent(cider)}, and {percent(unpenalised)} without."
        )
    yield warning("replies-too-long", f"{message} Ask the model for a short caption.")


def same_reply(samples: Samples, tokenized: Sequence[str]) -> Iterator[Finding]:
    """Warn if most replies are the same once they are tokenized."""
    counts = Counter(filter(None, tokenized))
    if not counts:
        return
    commonest, times = counts.most_common(1)[0]
    if times < _MIN_SAME_REPLIES or times <= _SAME_REPLY_SHARE * len(tokenized):
        return

    spellings = []
    for reply, tokens in zip(samples.predictions, tokenized, strict=True):
        if tokens == commonest:
            spellings.append(caption_in(reply))
    # With `min`, the message does not depend on the order of the rows.
    message = (
        f"{times:,} of {len(tokenized):,} replies are {quote(min(spellings))}. "
        "Check that the model gets the image, and that this is the right column."
    )
    yield warning("same-reply", message)


def not_captions(samples: Samples, *, markers_are_stripped: bool) -> Iterator[Finding]:
    """Warn if many predictions are boxes or lists of words, or many texts hold markers."""
    if not markers_are_stripped:
        yield from _markers(samples)
    flaws = list(map(_find_flaw, samples.predictions))
    for flaw in (_BOX, _WORD_LIST):
        times = flaws.count(flaw)
        if times < _MIN_FLAWED_SHARE * len(samples):
            continue
        has_flaw = np.array([other is flaw for other in flaws])
        message = (
            f"{times:,} of {len(samples):,} predictions {flaw.description}: "
            f"{samples.name_some(has_flaw)}. {flaw.remedy}"
        )
        yield warning("not-a-caption", message)


def _markers(samples: Samples) -> Iterator[Finding]:
    """Warn of a tokenizer's markers, such as `<pad>` or `startseq`, on either side."""
    sides = {
        "predictions": list(map(caption_in, samples.predictions)),
        "references": [references[0] for references in samples.truths],
    }
    sentences = []
    for side, texts in sides.items():
        matches = list(map(MARKER.search, texts))
        has_marker = np.array([match is not None for match in matches])
        if has_marker.sum() >= _MIN_FLAWED_SHARE * len(samples):
            example = min(match[0] for match in matches if match)
            sentences.append(
                f"{int(has_marker.sum()):,} of {len(samples):,} {side} hold a tokenizer's markers, "
                f"such as {example}, which count as words: {samples.name_some(has_marker)}."
            )
    if sentences:
        remedy = "Decode with skip_special_tokens=True, or have them taken out."
        yield warning("not-a-caption", " ".join([*sentences, remedy]), {"strip_markers": True})


def several_captions(samples: Samples) -> Iterator[Finding]:
    """Note the predictions that are lists of captions, such as a beam's."""
    has_several = np.zeros(len(samples), dtype=bool)
    for row, reply in enumerate(samples.predictions):
        has_several[row] = len(set(references_in(reply) or ())) > 1 and not is_list_of_words(reply)
    if has_several.any():
        message = (
            f"Of {count(len(samples), 'prediction')} looked at, {int(has_several.sum()):,} hold "
            f"several captions: {samples.name_some(has_several)}. Only the first is scored."
        )
        yield note("input-dropped", message)


def _find_flaw(reply: Any) -> _Flaw | None:
    if is_list_of_words(reply):
        return _WORD_LIST
    caption = caption_in(reply)
    if _FOUR_NUMBERS.search(caption[:_BOX_CHARS]):
        return _BOX
    return None
