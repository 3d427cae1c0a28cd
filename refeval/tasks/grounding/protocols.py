"""Other tools' box rules, faults included, as named sets of our settings."""

import re
from dataclasses import fields, replace
from typing import Any

from refeval.tasks.grounding.replies import read_answer
from refeval.tasks.grounding.settings import BoxSettings
from refeval.tasks.grounding.syntaxes import Answer, Syntax, no_answer

_BOTH = {"prediction_format": "xyxy", "flipped": "miss", "unparsed": "zero-box"}
PROTOCOLS: dict[str, dict[str, Any]] = {
    "evalscope": _BOTH
    | {
        "replies": "first-list-unthought",
        "coords": "0-1-or-pixels",
        "center": "truth-in-prediction",
    },
    "lmms-eval": _BOTH | {"replies": "first-list", "coords": "0-1"},
}

_PLAIN_LIST = re.compile(
    r"\[\s*+" + r",\s*+".join([r"(-?\d{1,30}+(?:\.\d{1,60}+)?+)"] * 4) + r"\s*+\]"
)


def with_protocol(settings: BoxSettings) -> BoxSettings:
    """A setting that the user changed from its default stays."""
    untouched = {
        each.name for each in fields(settings) if getattr(settings, each.name) == each.default
    }
    preset = PROTOCOLS[settings.protocol] if settings.protocol else {}
    return replace(settings, **{name: value for name, value in preset.items() if name in untouched})


def first_list(prediction: Any, *, skip_thinking: bool) -> Answer:
    """The first `[a, b, c, d]` of plain decimals, and nothing else."""
    text = prediction if isinstance(prediction, str) else str(prediction)
    if skip_thinking:
        *closed, rest = text.split("</think>")
        text = "".join(part.partition("<think>")[0] for part in closed) + rest
    if match := _PLAIN_LIST.search(text):
        a, b, c, d = map(float, match.groups())
        return Syntax.array, a, b, c, d
    reason = Syntax(read_answer(prediction)[0])
    return no_answer(min(reason, Syntax.unreadable))
