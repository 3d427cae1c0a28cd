"""The caption task's findings: reasons why a score may not be what was expected."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from refeval.core.columns import Categories, Flags, Floats
from refeval.core.messages import Advice, Finding, count, first_few, note, percent, quote, warning
from refeval.core.samples import Samples
from refeval.tasks.caption import ptb
from refeval.tasks.caption.ngrams import Layout
from refeval.tasks.caption.texts import (
    MAX_UNSPACED_WORD,
    caption_in,
    is_unknown_object,
    listed_words,
    references_in,
)
from refeval.tasks.caption.wrappers import first_marker, outer_wrapper

# CIDEr weighs an n-gram by log(items / items that have it). With one item, every weight is 0.
MIN_ITEMS_FOR_CIDER = 2
# The weights depend on the corpus at any size, so this line is a convention. Below it lie trial
# runs; papers score thousands of items.
_MIN_USUAL_ITEMS = 30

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

# A model seldom writes a reference word for word. In a real run on RefCOCO, whose references are
# short, an eighth of the captions were one.
_COPIED_SHARE = 0.9
# Fewer different captions are a trial with perfect answers, or a choice among a few.
_MIN_COPIED = 30

# No caption holds markers or wrappers. In fewer items than this, they barely move a score.
_MIN_WRAPPED_SHARE = 0.02
# A faulty script spoils many predictions. Fewer than this share may be the model's own slips.
_MIN_FLAWED_SHARE = 0.2
# Only a reply's start is searched for a box. Four numbers of ten characters fit, with brackets.
_BOX_CHARS = 60

_FOUR_NUMBERS = re.compile(r"\A\W*+(?:[\d.]++[ ,()]++){3}[\d.]++\W*+\Z")


class _Flaw(NamedTuple):
    """Something that a script wrote in place of a caption."""

    description: str
    remedy: str
    options: Advice | None = None


_BOX = _Flaw(
    "are boxes, and are scored as captions",
    "For grounding, use --task box, or --mode bbox_rec in eval.",
)
_WORD_LIST = _Flaw(
    "are lists of words, of which only the first is scored",
    "Join each list with spaces.",
    {"unwrap": True},
)
_OBJECT = _Flaw(
    "are objects with no key such as `caption` or `text`, and are scored as empty",
    "Give the path to the caption, as in --field prediction=COLUMN.KEY.",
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
    return any(len(ptb.UNSPACED.findall(word)) > MAX_UNSPACED_WORD for word in text.split())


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
        yield warning("unsplit-script", message, advice, about=samples.numbers[is_unspaced])
    else:
        yield note("unsplit-script", message, advice, about=samples.numbers[is_unspaced])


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


def copied_references(
    samples: Samples, tokenized: Sequence[str], is_copy: Flags
) -> Iterator[Finding]:
    """Warn if nearly every prediction is, token for token, one of its own references."""
    copies = [tokens for tokens, copied in zip(tokenized, is_copy, strict=True) if copied]
    captions = sum(map(bool, tokenized))
    if len(set(copies)) < _MIN_COPIED or len(copies) < _COPIED_SHARE * captions:
        return
    message = (
        f"{len(copies):,} of {captions:,} predictions are also among their own references: "
        f"{samples.name_some(is_copy)}. That inflates every score. Check that these are the "
        "right columns. To score a person's caption, take it out of the references."
    )
    yield warning("copied-references", message, about=samples.numbers[is_copy])


def not_captions(samples: Samples, *, words_are_joined: bool) -> Iterator[Finding]:
    """Warn if many predictions are boxes, lists of words, or objects without a caption."""
    flaws = list(map(_find_flaw, samples.predictions))
    for flaw in (_BOX, _WORD_LIST, _OBJECT):
        times = flaws.count(flaw)
        if times < _MIN_FLAWED_SHARE * len(samples) or (flaw is _WORD_LIST and words_are_joined):
            continue
        has_flaw = np.array([other is flaw for other in flaws])
        message = (
            f"{times:,} of {len(samples):,} predictions {flaw.description}: "
            f"{samples.name_some(has_flaw)}. {flaw.remedy}"
        )
        yield warning("not-a-caption", message, flaw.options, about=samples.numbers[has_flaw])


def markers(samples: Samples, sides: Mapping[str, list[str]]) -> Iterator[Finding]:
    """Warn of a tokenizer's markers, such as `<pad>` or `startseq`, in either side's texts."""
    account = "hold a tokenizer's markers, such as {}, which count as words"
    found, chosen = _found_in(samples, sides, first_marker, account)
    if found:
        remedy = "Decode with skip_special_tokens=True, or have them taken out."
        yield warning(
            "not-a-caption",
            f"{found} {remedy}",
            {"strip_markers": True},
            about=samples.numbers[chosen],
        )


def wrappers(samples: Samples, sides: Mapping[str, list[str]]) -> Iterator[Finding]:
    """Warn of captions inside a chat, tags or JSON, in either side's texts."""
    account = "are wrapped in {}, which is scored as part of the caption"
    found, chosen = _found_in(samples, sides, outer_wrapper, account)
    if found:
        remedy = "Save only the caption, or have it unwrapped."
        yield warning(
            "not-a-caption", f"{found} {remedy}", {"unwrap": True}, about=samples.numbers[chosen]
        )


def _found_in(
    samples: Samples,
    sides: Mapping[str, list[str]],
    find: Callable[[str], str | None],
    account: str,
) -> tuple[str, Flags]:
    """Write a sentence for each side in whose texts something is found often enough to matter.

    Also tell which samples the sentences are about.
    """
    sentences = []
    chosen = np.zeros(len(samples), dtype=bool)
    for side, texts in sides.items():
        found = list(map(find, texts))
        has_it = np.array([each is not None for each in found])
        if has_it.sum() >= _MIN_WRAPPED_SHARE * len(samples):
            what = account.format(min(filter(None, found)))
            sentences.append(
                f"{int(has_it.sum()):,} of {len(samples):,} {side} {what}: "
                f"{samples.name_some(has_it)}."
            )
            chosen |= has_it
    return " ".join(sentences), chosen


def several_captions(samples: Samples) -> Iterator[Finding]:
    """Note the predictions that are lists of captions, such as a beam's."""
    has_several = np.zeros(len(samples), dtype=bool)
    for row, reply in enumerate(samples.predictions):
        has_several[row] = len(set(references_in(reply) or ())) > 1 and not listed_words(reply)
    if has_several.any():
        message = (
            f"Of {count(len(samples), 'prediction')} looked at, {int(has_several.sum()):,} hold "
            f"several captions: {samples.name_some(has_several)}. Only the first is scored."
        )
        yield note("input-dropped", message, about=samples.numbers[has_several])


def _find_flaw(reply: Any) -> _Flaw | None:
    if listed_words(reply):
        return _WORD_LIST
    caption = caption_in(reply)
    if not caption and is_unknown_object(reply):
        return _OBJECT
    if _FOUR_NUMBERS.search(caption[:_BOX_CHARS]):
        return _BOX
    return None
