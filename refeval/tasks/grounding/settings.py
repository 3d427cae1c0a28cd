"""The settings of the box task."""

import re
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from refeval.core.conversion import Positive, choice
from refeval.core.messages import quote
from refeval.tasks.grounding.geometry import BoxFormat
from refeval.tasks.grounding.spaces import RATIOS_OR_PIXELS, SPACES, Padding


def _coords(value: Any) -> str:
    return choice(value, ("auto", *SPACES, RATIOS_OR_PIXELS))


def _padding(value: Any) -> str:
    word = str(value).lower()
    return choice(
        {"true": "center", "false": "none"}.get(word, value), ("auto", "none", "center", "corner")
    )


def _input_size(value: Any) -> tuple[int, int] | None:
    text = "x".join(map(str, value)) if isinstance(value, list | tuple) else str(value).lower()
    if text == "none":
        return None
    if not (match := re.fullmatch(r"([1-9]\d{0,5})(?: ?[x×,] ?([1-9]\d{0,5}))?", text)):
        raise ValueError(f"must be a side, such as 840, or WIDTHxHEIGHT, not {quote(value)}")
    return int(match[1]), int(match[2] or match[1])


@dataclass(frozen=True)
class BoxSettings:
    coords: Annotated[str, _coords] = "auto"
    prediction_format: Literal["auto", BoxFormat] = "auto"
    truth_format: Literal["auto", BoxFormat] = "auto"
    pad: Annotated[Literal["auto", Padding], _padding] = "auto"
    input_size: Annotated[tuple[int, int] | None, _input_size] = None
    max_pixels: Positive | None = None
    min_pixels: Positive | None = None
    center: Literal["prediction-in-truth", "truth-in-prediction"] = "prediction-in-truth"
    protocol: Literal["evalscope", "lmms-eval"] | None = None
    replies: Literal["any", "first-list", "first-list-unthought"] = "any"
    flipped: Literal["ordered", "miss"] = "ordered"
    unparsed: Literal["miss", "zero-box"] = "miss"


# The settings that only protocols change. A run names them only where they are not the default.
RULES = ("protocol", "replies", "flipped", "unparsed")
