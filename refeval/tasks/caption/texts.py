"""The caption in a reply, and the references in a row."""

import re
from collections.abc import Mapping
from typing import Any

from refeval.formats.replies import answer_block
from refeval.formats.values import is_nothing, structure_in, unwrapped

_TEXT_KEYS = ("caption", "raw", "sent", "text", "content", "message", "choices", "answer")
_THINKING_ENDS = re.compile(r"</(?:think|thinking)>|◁/think▷", re.IGNORECASE)
_THINKING_STARTS = re.compile(r"<(?:think|thinking)>|◁think▷", re.IGNORECASE)


def caption_in(reply: Any, depth: int = 0) -> str:
    """Without its thinking, finished or not. Empty where there is no caption."""
    reply = _stored(reply) if not depth else reply
    if isinstance(reply, str):
        if "<" not in reply and "◁" not in reply:
            return reply.strip()
        pieces = _THINKING_ENDS.split(reply)
        # What stands before a closing tag is thinking, from its opening tag on; some templates supply that one.
        kept = [parts[0] for parts in map(_THINKING_STARTS.split, pieces[:-1]) if len(parts) > 1]
        spoken = " ".join([*kept, _THINKING_STARTS.split(pieces[-1])[0]])
        return (spoken if len(pieces) == 1 else answer_block(spoken) or spoken).strip()
    if isinstance(reply, Mapping) and depth < 6:
        return next((caption_in(reply[key], depth + 1) for key in _TEXT_KEYS if key in reply), "")
    if isinstance(reply, list | tuple) and depth < 6:
        return next(filter(None, (caption_in(each, depth + 1) for each in reply)), "")
    return str(reply) if type(reply) in (int, float) and not is_nothing(reply) else ""


def is_list_of_words(reply: Any) -> bool:
    """A list is taken for several captions, of which the first counts. This one looks more like one, in tokens."""
    items = _stored(reply)
    is_long_list = isinstance(items, list | tuple) and len(items) > 2
    return is_long_list and all(
        isinstance(each, str) and each.isascii() and " " not in each for each in items
    )


def references_in(truth: Any) -> list[str] | None:
    """None where the value is no text and no list of texts."""
    truth = _stored(truth)
    items = truth if isinstance(truth, list | tuple) else [truth]
    items = [
        next((each[key] for key in _TEXT_KEYS if key in each), each)
        if isinstance(each, Mapping)
        else each
        for each in items
    ]
    texts = [each for each in items if isinstance(each, str) or not is_nothing(each)]
    return (
        [str(text) for text in texts if text.strip()]
        if all(isinstance(text, str) for text in texts)
        else None
    )


def _stored(value: Any) -> Any:
    """A list of texts that a table stores as text. Other JSON is just what the caption says."""
    if not isinstance(value, str):
        return unwrapped(value)
    items = structure_in(value) if value.startswith("[") else None
    is_texts = isinstance(items, list) and all(
        isinstance(each, str) or _has_text(each) for each in items
    )
    return items if is_texts else value


def _has_text(value: Any) -> bool:
    return isinstance(value, Mapping) and any(key in value for key in _TEXT_KEYS)
