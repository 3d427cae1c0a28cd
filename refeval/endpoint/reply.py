"""A model's reply, out of the several shapes that servers give it."""

from typing import Any

import msgspec


class Reply(msgspec.Struct, frozen=True, omit_defaults=True):
    text: str | None
    reasoning: str | None = None
    finish_reason: str | None = None
    prompt_tokens: int = 0
    completion_tokens: int = 0
    seconds: float = 0.0
    retries: int = 0


def read_reply(body: Any) -> Reply:
    """Raises ValueError for anything but a chat completion."""
    try:
        choice, usage = body["choices"][0], body.get("usage") or {}
        message = choice["message"]
        text = message.get("content")
        if isinstance(text, list):
            text = "".join(part if isinstance(part, str) else part.get("text") or "" for part in text)
        fields = {
            "text": text if text is not None else message.get("refusal"),
            "reasoning": message.get("reasoning") or message.get("reasoning_content"),
            "finish_reason": choice.get("finish_reason"),
        }
        counts = {name: usage[name] for name in ("prompt_tokens", "completion_tokens") if type(usage.get(name)) is int}
    except (LookupError, TypeError, AttributeError) as error:
        raise ValueError("the answer is no chat completion") from error
    # A lone surrogate could not be written to the journal.
    texts = {name: v.encode(errors="replace").decode() if isinstance(v, str) else None for name, v in fields.items()}
    return msgspec.convert(texts | counts, Reply)
