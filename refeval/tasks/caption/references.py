"""References that a file stores otherwise than as a list: joined in one text, or a row each.

Neither can be told from a long reference or a repeated image for sure. So both are only advised on.
"""

import re
from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import replace
from itertools import groupby, pairwise
from typing import Any

import numpy as np

from refeval.core.columns import Categories
from refeval.core.errors import RefevalError
from refeval.core.messages import Finding, count, note, quote, warning
from refeval.core.samples import Rows, Samples
from refeval.formats.table import find_column
from refeval.formats.values import as_names, first_values
from refeval.tasks.caption import ptb
from refeval.tasks.caption.grouping import without_caption_numbers
from refeval.tasks.caption.texts import caption_in, listed_words, references_in

_ITEMS_TO_TEST = 200
# No caption holds these. A file that has one in most references and few replies has joined them.
_SEPARATOR = re.compile(r"(?i)<sep>|\[sep\]|[|\t#<>~^@=&/\\;]{2,5}|[|\t#~]")
_LEAST_SHARE_JOINED = 0.5
_MOST_SHARE_OF_REPLIES = 0.1
# Fewer will do if the pieces are whole captions, at least half as long as the other references.
# A hashtag is not, nor is a site's name after a title.
_LEAST_SHARE_IN_WHOLE_PIECES = 0.05
_SHORTEST_WHOLE_PIECE = 0.5
# One caption may hold these, so the references must also be this much longer than the replies.
_NUMBERINGS = ("1.", "1)", "(1)")
_BREAKS = ("\n", ";", " / ", " • ")
_LEAST_LENGTH_RATIO = 1.5
# Prose is full of these. They separate only if nearly all items have the same number of pieces.
_PUNCTUATION = (".", ",")
_LEAST_SHARE_ALIKE = 0.8
_FEWEST_PIECES = 3
# One semicolon, set as in prose: no full stop before it, and a space and a small letter after it.
_TWO_CLAUSES = re.compile(r"[^;]*+(?<!\.); [a-z][^;]*+")
# Without any separator, only the length tells. Three joined references pass this ratio, and at
# this gap, which is twice CIDEr's sigma, its length penalty takes 86%.
_RATIO_WITHOUT_SEPARATOR = 2.5
_EXTRA_WORDS_WITHOUT_SEPARATOR = 12


def split_references(references: list[str], separator: str | None) -> list[str]:
    r"""Cut each reference at a separator. `\n` is a line break, `\t` a tab, and `1.` numbering."""
    if not separator:
        return references
    separator = separator.replace("\\n", "\n").replace("\\t", "\t")
    pieces = []
    for text in references:
        pieces += _pieces(text, separator)
    return pieces


def joined_references(samples: Samples) -> Finding | None:
    """Tell if each item's one reference seems to be several, and of any separator between them."""
    truths = samples.truths[:_ITEMS_TO_TEST]
    if any(len(references) > 1 for references in truths):
        return None
    texts = [references[0].strip() for references in truths]
    replies = []
    for reply in samples.predictions[:_ITEMS_TO_TEST]:
        replies.append(" ".join(listed_words(reply)) or caption_in(reply))
    separator = _find_separator(texts, replies)
    if not separator:
        return _far_longer(texts, replies)

    holding = [text for text in texts if len(_pieces(text, separator)) > 1]
    message = (
        f"Each item has one reference, and of {len(texts):,} looked at, {len(holding):,} hold "
        f"{quote(separator)}."
    )
    advice = {"reference_separator": separator.replace("\n", "\\n").replace("\t", "\\t")}
    as_prose = np.mean([bool(_TWO_CLAUSES.fullmatch(text)) for text in holding])
    if separator == ";" and as_prose >= _LEAST_SHARE_ALIKE:
        message += (
            " Each reads as one sentence of two clauses. Split them only if they are two "
            "references, since it would otherwise inflate the score."
        )
        return note("references-misread", message, advice)
    message += " They seem to be several references that were joined."
    return warning("references-misread", message, advice)


def _find_separator(texts: list[str], replies: list[str]) -> str | None:
    found = Counter(_SEPARATOR.findall(" ".join(texts)))
    for separator, _ in found.most_common(1):
        if _separates(separator, texts, replies):
            return str(separator)

    if _mean_words(texts) < _LEAST_LENGTH_RATIO * _mean_words(replies):
        return None
    for separator in (*_NUMBERINGS, *_BREAKS):
        if _separates(separator, texts, replies):
            return separator
    for separator in _PUNCTUATION:
        sizes = Counter(len(_pieces(text, separator)) for text in texts)
        pieces, times = sizes.most_common(1)[0]
        if pieces >= _FEWEST_PIECES and times >= _LEAST_SHARE_ALIKE * len(texts):
            return separator if _separates(separator, texts, replies) else None
    return None


def _separates(separator: str, texts: list[str], replies: list[str]) -> bool:
    """Tell whether a separator is rare in the replies, and cuts enough texts into references."""
    in_replies = np.mean([len(_pieces(reply, separator)) > 1 for reply in replies])
    if in_replies > _MOST_SHARE_OF_REPLIES:
        return False

    uncut = []
    shortest_pieces = []
    for text in texts:
        pieces = _pieces(text, separator)
        if len(pieces) > 1:
            shortest_pieces.append(min(pieces, key=len))
        else:
            uncut.append(text)
    share = len(shortest_pieces) / len(texts)
    if share >= _LEAST_SHARE_JOINED:
        return True
    if share < _LEAST_SHARE_IN_WHOLE_PIECES or not _SEPARATOR.fullmatch(separator):
        return False
    return _mean_words(shortest_pieces) >= _SHORTEST_WHOLE_PIECE * _mean_words(uncut)


def _far_longer(texts: list[str], replies: list[str]) -> Finding | None:
    """Warn of references that are several times as long as the replies."""
    reference_words = _mean_words(texts)
    reply_words = _mean_words([reply for reply in replies if reply])
    if not reply_words or reference_words < _RATIO_WITHOUT_SEPARATOR * reply_words:
        return None
    if reference_words < reply_words + _EXTRA_WORDS_WITHOUT_SEPARATOR:
        return None
    message = (
        f"Each item has one reference, of {reference_words:.0f} words on average, and the replies "
        f"have {reply_words:.0f}. That gap alone takes most of CIDEr and BLEU. If each is several "
        "references that were joined, save them as a list. If not, ask for longer captions."
    )
    return warning("references-misread", message)


def _mean_words(texts: list[str]) -> float:
    # Of Chinese, only one side may be split into words. So each character counts as one.
    spaced = ptb.UNSPACED.sub(" x ", " ".join(texts))
    return len(spaced.split()) / max(1, len(texts))


def _pieces(text: str, separator: str) -> list[str]:
    pieces = _numbered(text, separator) if separator in _NUMBERINGS else text.split(separator)
    return [piece.strip() for piece in pieces if piece.strip()]


def _numbered(text: str, first: str) -> list[str]:
    """Cut a text that starts with `1.` at each next number. Any other number is part of it."""
    if not text.lstrip().startswith(first):
        return [text]
    labels: list[re.Match[str]] = []
    for word in re.finditer(r"\S+", text):
        if word[0] == first.replace("1", str(len(labels) + 1)):
            labels.append(word)
    if not labels or text[: labels[0].start()].strip():
        return [text]
    pieces = [text[label.end() : following.start()] for label, following in pairwise(labels)]
    return [*pieces, text[labels[-1].end() :]]


# A row for each reference.


def with_row_per_item(rows: Rows, *, merge: bool) -> Rows:
    """Merge the rows that repeat one prediction beside each reference or, without `merge`, warn."""
    if "truth" not in rows.roles:
        return rows
    has_lists = any(
        len(references_in(cell) or ()) > 1 for cell in first_values(rows.roles["truth"])
    )
    if has_lists and not merge:
        return rows

    ids = rows.roles.get("id") or find_column(rows.tags, "id")
    by_image = without_caption_numbers(rows)
    groups = list(Categories.of(_item_keys(by_image, ids)).rows_by_name().values())
    truths = list(rows.roles["truth"])
    if merge:
        merged = by_image.take(np.array([group[0] for group in groups]))
        references = [[truths[row] for row in group] for group in groups]
        return replace(merged, roles={**merged.roles, "truth": references})

    with_several = [group for group in groups if len({repr(truths[row]) for row in group}) > 1]
    if sum(map(len, with_several)) < _LEAST_SHARE_JOINED * rows.size:
        return rows
    cause = (
        f"its {rows.size:,} rows seem to be {count(len(groups), 'item')}, with the prediction "
        "repeated beside each reference"
    )
    advice = {"reference_rows": True}
    if ids is not None and _repeat(ids):
        remedy = "If so, use --set reference_rows=true."
        raise RefevalError(cause, where=rows.source, remedy=remedy, worth_trying=[advice])
    finding = warning("references-misread", f"{rows.source}: {cause}.", advice)
    return replace(rows, findings=[*rows.findings, finding])


def _item_keys(rows: Rows, ids: Sequence[Any] | None) -> list[Hashable]:
    """Give the rows of one item the same key: their image or their id, and their prediction."""
    replies = list(map(caption_in, rows.roles["prediction"]))
    owners = rows.roles.get("image")
    if owners is None and ids is not None and _repeat(ids):
        owners = ids
    if owners is not None:
        splits = as_names(rows.roles.get("split", [None] * rows.size))
        return list(zip(as_names(owners), splits, replies, strict=True))

    # Two images may get the same caption, so without a name only neighbours belong together.
    keys: list[Hashable] = []
    for number, (_, neighbours) in enumerate(groupby(replies)):
        keys += [number] * len(list(neighbours))
    return keys


def _repeat(ids: Sequence[Any]) -> bool:
    return len(set(as_names(ids))) < len(ids)
