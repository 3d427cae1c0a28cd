"""What scripts leave around a caption: a tokenizer's markers, a chat, tags or JSON.

A model may have written any of them itself, so they are taken off only when a setting asks for it.
"""

import re
from collections.abc import Callable

from refeval.formats.replies import answer_block
from refeval.formats.values import structure_in
from refeval.tasks.caption.texts import caption_in

# The longest name in a marker such as <|im_end|>. Qwen's `object_ref_start` has 16 characters.
_MAX_MARKER_NAME = 20
_MARKER = re.compile(
    r"<(?:/?s|start|end|stop|pad|[bes]os|end_of_(?:turn|utterance))>"
    rf"|<\|\w{{1,{_MAX_MARKER_NAME}}}\|>"
    r"|\[(?:CLS|SEP|PAD|start|end|[bes]os)\]"
    r"|\b(?:start|end)(?:seq|_seq|sen|token)\b",
    re.IGNORECASE,
)
# These are also ordinary words, so only a pair at both ends of a text is markers.
_WORDS_AROUND = re.compile(r"(?is)\s*+(start|[sb]os)\s(.*)\s(end|stop|eos)[\s.]*+")

# Where the model's turn starts in the usual chat templates, with or without their special tokens.
_MODELS_TURN = re.compile(
    r"\b(?:ASSISTANT|Assistant):|\[/INST\]|(?<![\w ]) *+(?:assistant|model) *+\n"
)
_SIGN_OF_A_WRAPPER = re.compile(r"""[:\n\[{<'"]""")
_LABEL = re.compile(r"(?i)\**+(?:caption|answer)\**+:\**+")
_TAGGED = re.compile(r"(?s)<(\w{1,20})>(.*)</\1>")
_FENCED = re.compile(r"(?s)```\w*+\n(.*)```")


def first_marker(text: str) -> str | None:
    """Give the first of a tokenizer's markers in a text, as it is written there."""
    lower = text.lower()
    # These tests are far faster than the patterns, and most captions fail them.
    if not ("<" in text or "[" in text or "start" in lower or "end" in lower or "os" in lower):
        return None
    marker = _MARKER.search(text)
    if marker:
        return marker[0]
    around = _WORDS_AROUND.fullmatch(text)
    return f"{around[1]} ... {around[3]}" if around else None


def without_markers(text: str) -> str:
    """Take a tokenizer's markers, such as `<start>` and `endseq`, out of a text."""
    text = _MARKER.sub(" ", text)
    around = _WORDS_AROUND.fullmatch(text)
    return (around[2] if around else text).strip()


def outer_wrapper(text: str) -> str | None:
    """Name the outermost wrapper around a caption, if it has one."""
    text = text.strip()
    if not _SIGN_OF_A_WRAPPER.search(text):
        return None
    for name, take_off in _WRAPPERS.items():
        if take_off(text) != text:
            return name
    return None


def without_wrappers(text: str) -> str:
    """Take a caption out of all its wrappers."""
    for take_off in _WRAPPERS.values():
        text = take_off(text.strip())
    return text.strip()


def _without_bytes(text: str) -> str:
    if not text.startswith(("b'", 'b"')):
        return text
    match structure_in(f"[{text}]"):
        case [str(content)]:  # It has a character for each byte.
            return content.encode("latin-1", errors="replace").decode(errors="replace")
    return text


def _without_chat(text: str) -> str:
    # The plain test is far faster than the pattern, and most captions fail it.
    if ":" not in text and "\n" not in text and "[" not in text:
        return text
    return _MODELS_TURN.split(text)[-1]


def _without_tags(text: str) -> str:
    tagged = _TAGGED.fullmatch(text)
    if tagged and tagged[1] != "s":  # That is a marker.
        text = tagged[2]
    return answer_block(text) or text


def _without_json(text: str) -> str:
    fenced = _FENCED.fullmatch(text)
    content = fenced[1].strip() if fenced else text
    if not content.startswith(("{", "[")):
        return text
    value = structure_in(content)
    if isinstance(value, list) and value:
        value = value[0]
    if not isinstance(value, dict):
        return text
    texts = [item for item in value.values() if isinstance(item, str)]
    only_text = texts[0] if len(texts) == 1 else ""
    return caption_in(value) or only_text or text


def _without_label(text: str) -> str:
    label = _LABEL.match(text)
    return text[label.end() :] if label else text


# From the outside in, as scripts nest them.
_WRAPPERS: dict[str, Callable[[str], str]] = {
    "Python's b'...'": _without_bytes,
    "a chat's earlier turns": _without_chat,
    "tags": _without_tags,
    "JSON": _without_json,
    "a label such as `Caption:`": _without_label,
}
