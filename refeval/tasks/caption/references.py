"""References that a file stores otherwise than as a list: joined in one text, or a row each.

Neither can be told from a long reference or a repeated image for sure. So both are only advised on.
"""

import re
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any

import numpy as np

from refeval.core.columns import Categories
from refeval.core.errors import RefevalError
from refeval.core.messages import Finding, count, quote, warning
from refeval.core.samples import Rows, Samples
from refeval.formats.table import find_column
from refeval.formats.values import as_names, first_values
from refeval.tasks.caption.texts import caption_in, references_in

_ITEMS_TO_TEST = 200
# No caption holds these. A file that has one in most references and few replies has joined them.
_SEPARATOR = re.compile(r"(?i)<sep>|\[sep\]|[|\t#<>~^@=&/\\;]{2,5}|[|\t#~]")
_LEAST_SHARE_JOINED = 0.5
_MOST_SHARE_OF_REPLIES = 0.1
# One caption may hold these, so the references must also be this much longer than the replies.
_BREAKS = ("\n", ";")
_LEAST_LENGTH_RATIO = 1.5
# Prose is full of these. They separate only if nearly all items have the same number of pieces.
_PUNCTUATION = (".", ",")
_LEAST_SHARE_ALIKE = 0.8
_FEWEST_PIECES = 3


def split_references(references: list[str], separator: str | None) -> list[str]:
    r"""Cut each reference at a separator, in which `\n` is a line break and `\t` a tab."""
    if not separator:
        return references
    separator = separator.replace("\\n", "\n").replace("\\t", "\t")
    pieces = []
    for text in references:
        pieces += _pieces(text, separator)
    return pieces


def joined_references(samples: Samples) -> Iterator[Finding]:
    """Warn if each item's one reference seems to be several, with a separator between them."""
    truths = samples.truths[:_ITEMS_TO_TEST]
    if any(len(references) > 1 for references in truths):
        return
    texts = [references[0].strip() for references in truths]
    replies = [caption_in(reply) for reply in samples.predictions[:_ITEMS_TO_TEST]]
    separator = _find_separator(texts, replies)
    if separator:
        written = separator.replace("\n", "\\n").replace("\t", "\\t")
        message = (
            f"Each item has one reference, and most hold {quote(separator)}. "
            "They seem to be several references that were joined."
        )
        yield warning("references-misread", message, {"reference_separator": written})


def _find_separator(texts: list[str], replies: list[str]) -> str | None:
    def separates(separator: str) -> bool:
        in_texts = np.mean([len(_pieces(text, separator)) > 1 for text in texts])
        in_replies = np.mean([len(_pieces(reply, separator)) > 1 for reply in replies])
        return bool(in_texts >= _LEAST_SHARE_JOINED and in_replies <= _MOST_SHARE_OF_REPLIES)

    found = Counter(_SEPARATOR.findall(" ".join(texts)))
    for separator, _ in found.most_common(1):
        if separates(separator):
            return str(separator)

    words = len(" ".join(texts).split())
    if words < _LEAST_LENGTH_RATIO * len(" ".join(replies).split()):
        return None
    for separator in _BREAKS:
        if separates(separator):
            return separator
    for separator in _PUNCTUATION:
        sizes = Counter(len(_pieces(text, separator)) for text in texts)
        pieces, times = sizes.most_common(1)[0]
        if pieces >= _FEWEST_PIECES and times >= _LEAST_SHARE_ALIKE * len(texts):
            return separator if separates(separator) else None
    return None


def _pieces(text: str, separator: str) -> list[str]:
    return [piece.strip() for piece in text.split(separator) if piece.strip()]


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
    groups = list(Categories.of(_item_keys(rows, ids)).rows_by_name().values())
    truths = list(rows.roles["truth"])
    if merge:
        merged = rows.take(np.array([group[0] for group in groups]))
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
