"""Read the caption out of a reply, and the references out of a truth."""

import re
from collections.abc import Mapping
from typing import Any

from refeval.formats.replies import answer_block
from refeval.formats.values import is_nothing, structure_in, unwrapped

# Where an object keeps its text, in order of preference.
_TEXT_KEYS = ("caption", "raw", "sent", "text", "content", "message", "choices", "answer")
_THINKING_STARTS = re.compile(r"<(?:think|thinking)>|◁think▷", re.IGNORECASE)
_THINKING_ENDS = re.compile(r"</(?:think|thinking)>|◁/think▷", re.IGNORECASE)
# The longest name in a marker such as <|im_end|>. Qwen's `object_ref_start` has 16 characters.
_MAX_MARKER_NAME = 20
MARKER = re.compile(
    r"<(?:/?s|start|end|stop|pad|[bes]os)>"
    rf"|<\|\w{{1,{_MAX_MARKER_NAME}}}\|>"
    r"|\[(?:CLS|SEP|PAD|start|end|[bes]os)\]"
    r"|\b(?:start|end)(?:seq|_seq|sen|token)\b",
    re.IGNORECASE,
)

# How many lists and objects may surround a caption. A whole chat completion with content parts
# has six: `choices[0].message.content[0].text`.
_MAX_DEPTH = 6
# A shorter list of single words, such as ["dog", "puppy"], may well be alternative captions.
_MIN_WORDS_IN_LIST = 3


def caption_in(reply: Any, depth: int = 0) -> str:
    """Return the caption in a reply, without any thinking, or "" if there is none.

    Of a list, the first caption counts. `depth` is how many lists and objects surround `reply`.
    """
    if depth == 0:
        reply = _parse_cell(reply)
    if isinstance(reply, str):
        return _without_thinking(reply).strip()
    if type(reply) in (int, float) and not is_nothing(reply):
        return str(reply)
    if depth >= _MAX_DEPTH:
        return ""

    if isinstance(reply, Mapping):
        key = _text_key(reply)
        if key:
            return caption_in(reply[key], depth + 1)
    elif isinstance(reply, list | tuple):
        for part in reply:
            caption = caption_in(part, depth + 1)
            if caption:
                return caption
    return ""


def without_markers(text: str) -> str:
    """Take a tokenizer's markers, such as `<start>` and `endseq`, out of a text."""
    return MARKER.sub(" ", text).strip()


def is_list_of_words(reply: Any) -> bool:
    """Tell whether a reply looks like one caption split into words, and not like several."""
    parts = _parse_cell(reply)
    if not isinstance(parts, list | tuple) or len(parts) < _MIN_WORDS_IN_LIST:
        return False
    return all(map(_is_word, parts))


def references_in(truth: Any) -> list[str] | None:
    """Return a truth's references without the blank ones, or None if any of them is not text."""
    entries = _parse_cell(truth)
    if not isinstance(entries, list | tuple):
        entries = [entries]

    references = []
    for entry in entries:
        key = _text_key(entry)
        text = entry[key] if key else entry
        if isinstance(text, str):
            if text.strip():
                references.append(str(text))
        elif not is_nothing(text):
            return None
    return references


def _without_thinking(text: str) -> str:
    """Remove each think block, finished or not. After a finished one, prefer the answer block."""
    if "<" not in text and "◁" not in text:
        return text

    *closed_parts, last_part = _THINKING_ENDS.split(text)
    kept = []
    for part in closed_parts:
        # Without an opening tag the whole part is thinking: some chat templates supply that tag.
        opening = _THINKING_STARTS.search(part)
        if opening:
            kept.append(part[: opening.start()])
    kept.append(_THINKING_STARTS.split(last_part)[0])

    answer = " ".join(kept)
    if not closed_parts:
        return answer
    return answer_block(answer) or answer


def _parse_cell(value: Any) -> Any:
    """Parse a list of texts that a table stores as text. Any other JSON is the caption itself."""
    if not isinstance(value, str):
        return unwrapped(value)
    if not value.startswith(("[", "array([")):
        return value
    parsed = structure_in(value)
    if isinstance(parsed, list) and all(map(_holds_text, parsed)):
        return parsed
    return value


def _text_key(value: Any) -> str | None:
    """Return the key of an object's text. None if it has none, or is not an object."""
    if isinstance(value, Mapping):
        for key in _TEXT_KEYS:
            if key in value:
                return key
    return None


def _holds_text(value: Any) -> bool:
    return isinstance(value, str) or _text_key(value) is not None


def _is_word(value: Any) -> bool:
    # Outside ASCII, a whole caption may have no space.
    return isinstance(value, str) and value.isascii() and " " not in value
