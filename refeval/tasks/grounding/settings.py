"""The settings of the box task, and other tools' rules as sets of them."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, PlainValidator

from refeval.core.config import ANY_CASE, Positive, Settings, as_list, as_text
from refeval.core.messages import quote, suggest
from refeval.tasks.grounding.geometry import BoxFormat
from refeval.tasks.grounding.spaces import RATIOS_OR_PIXELS, SPACES, Padding

# Each tool's rules as they are, faults included. A setting that the user gives beats them.
PROTOCOLS = {
    "evalscope": {
        "replies": "first-list-unthought",
        "coords": RATIOS_OR_PIXELS,
        "prediction_format": "xyxy",
        "flipped": "miss",
        "unparsed": "zero-box",
        "center": "truth-in-prediction",
    },
    "lmms-eval": {
        "replies": "first-list",
        "coords": "0-1",
        "prediction_format": "xyxy",
        "flipped": "miss",
        "unparsed": "zero-box",
    },
}
# The settings that exist for the protocols' sake. A plain run does not list them.
PROTOCOL_KEYS = ("protocol", "replies", "flipped", "unparsed")

Replies = Literal["any", "first-list", "first-list-unthought"]
Center = Literal["prediction-in-truth", "truth-in-prediction"]


def _read_coords(value: Any) -> str:
    name = as_text(value).lower()
    choices = ["auto", *SPACES, RATIOS_OR_PIXELS]
    if name not in choices:
        raise ValueError(f"cannot be {quote(value)}. {suggest(name, choices)}")
    return name


def _read_pad(value: Any) -> str:
    """Take `pad: true` as padding around the centre, which is the usual kind."""
    word = as_text(value).lower()
    return {"true": "center", "false": "none"}.get(word, word)


def _read_input_size(value: Any) -> tuple[int, int] | None:
    """Take `840`, `840x560`, `[840, 560]` or `none`."""
    text = "x".join(map(str, as_list(value))).lower()
    if text == "none":
        return None
    match = re.fullmatch(r"([1-9]\d{0,5})(?: ?[x×,] ?([1-9]\d{0,5}))?", text)
    if not match:
        raise ValueError(f"must be a side, such as 840, or WIDTHxHEIGHT, not {quote(value)}")
    width = int(match[1])
    height = int(match[2] or width)
    return width, height


class BoxSettings(Settings):
    """How to read and score boxes. docs/boxes.md explains each setting."""

    coords: Annotated[str, PlainValidator(_read_coords)] = "auto"
    prediction_format: Annotated[Literal["auto", BoxFormat], ANY_CASE] = "auto"
    truth_format: Annotated[Literal["auto", BoxFormat], ANY_CASE] = "auto"
    pad: Annotated[Literal["auto", Padding], BeforeValidator(_read_pad)] = "auto"
    input_size: Annotated[tuple[int, int] | None, PlainValidator(_read_input_size)] = None
    max_pixels: Positive | None = None
    min_pixels: Positive | None = None
    center: Annotated[Center, ANY_CASE] = "prediction-in-truth"

    protocol: Annotated[Literal["evalscope", "lmms-eval"], ANY_CASE] | None = None
    replies: Annotated[Replies, ANY_CASE] = "any"
    flipped: Annotated[Literal["ordered", "miss"], ANY_CASE] = "ordered"
    unparsed: Annotated[Literal["miss", "zero-box"], ANY_CASE] = "miss"

    def presets(self) -> Mapping[str, Any]:
        if self.protocol is None:
            return {}
        return PROTOCOLS[self.protocol]

    def protocol_rules(self) -> dict[str, str]:
        """Give the `PROTOCOL_KEYS` that a run states: all under a protocol, else the changed."""
        rules = {}
        for key in PROTOCOL_KEYS:
            value = getattr(self, key)
            if self.protocol or value != BoxSettings.model_fields[key].default:
                rules[key] = value
        return rules
