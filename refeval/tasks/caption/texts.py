"""Read the caption out of a reply, and the references out of a truth."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from refeval.formats.replies import answer_block
from refeval.formats.values import is_nothing, structure_in, unwrapped

# Where an object keeps its text, in order of preference.
_TEXT_KEYS = (
    "caption", "raw", "sent", "text", "content", "message", "choices", "answer", "generated_text",
)  # fmt: skip
_ROLES_THAT_ASK = ("system", "user")
_THINKING_STARTS = re.compile(r"<(?:think|thinking)>|◁think▷", re.IGNORECASE)
_THINKING_ENDS = re.compile(r"</(?:think|thinking)>|◁/think▷", re.IGNORECASE)

# How many lists and objects may surround a caption. A whole chat completion with content parts
# has six: `choices[0].message.content[0].text`.
_MAX_DEPTH = 6
# A shorter list of single words, such as ["dog", "puppy"], may well be alternative captions.
_MIN_WORDS_IN_LIST = 3
# In a script without spaces, most words have at most so many characters, and captions more.
MAX_UNSPACED_WORD = 3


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
        if key and reply.get("role") not in _ROLES_THAT_ASK:
            return caption_in(reply[key], depth + 1)
    elif isinstance(reply, list | tuple):
        for part in reply:
            caption = caption_in(part, depth + 1)
            if caption:
                return caption
    return ""


def listed_words(reply: Any) -> list[str]:
    """Give a reply's words if it looks like one caption split into them, and not like several."""
    parts = _parse_cell(reply)
    if not isinstance(parts, list | tuple) or len(parts) < _MIN_WORDS_IN_LIST:
        return []
    return list(parts) if all(map(_is_word, parts)) else []


def is_unknown_object(reply: Any) -> bool:
    """Tell whether a reply is an object, or a list of them, with no key that we know for text."""
    if isinstance(reply, list) and reply:
        reply = reply[0]
    return isinstance(reply, Mapping) and bool(reply) and not _text_key(reply)


def references_in(truth: Any) -> list[str] | None:
    """Return a truth's references without the blank ones, or None if any of them is not text."""
    if type(truth) is list and all(map(_is_plain_text, truth)):  # As nearly all are.
        return list(truth)
    entries = _parse_cell(truth)
    if not isinstance(entries, list | tuple):
        entries = [entries]

    references = []
    for entry in _flattened(entries):
        key = _text_key(entry)
        text = entry[key] if key else entry
        if _is_blank(text):
            continue
        if not isinstance(text, str):
            return None
        references.append(str(text))
    return references


def letters_of(text: str) -> str:
    """Reduce a text to what stays the same whatever its case, spacing and punctuation."""
    return "".join(filter(str.isalnum, text.casefold()))


def _flattened(entries: Sequence[Any]) -> list[Any]:
    """Open the lists within a list. Each holds references or, as NLTK has it, one's tokens."""
    parsed = [_parse_cell(entry) for entry in entries if not _is_blank(entry)]
    if all(map(_is_tokens, parsed)):
        return [" ".join(tokens) for tokens in parsed]
    flat: list[Any] = []
    for entry in parsed:
        flat += entry if isinstance(entry, list | tuple) else [entry]
    return flat


def _is_plain_text(entry: Any) -> bool:
    return type(entry) is str and entry[:1].isalnum() and not entry.startswith("array([")


def _is_blank(entry: Any) -> bool:
    # Among references, a text such as `none` is an answer.
    return not entry.strip() if isinstance(entry, str) else is_nothing(entry)


def _is_tokens(entry: Any) -> bool:
    if not isinstance(entry, list | tuple):
        return False
    if not all(isinstance(part, str) and " " not in part.strip() for part in entry):
        return False
    return not entry or any(part.isascii() or len(part) <= MAX_UNSPACED_WORD for part in entry)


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
    if isinstance(value, set | frozenset):
        return sorted(value, key=str)
    if not isinstance(value, str):
        return unwrapped(value)
    if value.startswith(("{'", '{"')) and value.endswith("}"):
        # In square brackets, a set is a list in its written order, and a mapping is no value.
        parsed = structure_in(f"[{value[1:-1]}]")
    elif value.startswith(("[", "array([", "('", '("')):
        parsed = structure_in(value)
    else:
        return value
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
    if isinstance(value, list):
        return all(isinstance(part, str) for part in value)
    return isinstance(value, str) or _text_key(value) is not None


def _is_word(value: Any) -> bool:
    # Outside ASCII, a whole caption may have no space.
    return isinstance(value, str) and value.isascii() and " " not in value
