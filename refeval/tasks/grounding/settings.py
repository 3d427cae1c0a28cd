"""The settings of the grounding tasks, and other tools' rules as sets of them."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, PlainValidator

from refeval.core.config import ANY_CASE, Positive, Settings, Texts, as_list, as_text, convert
from refeval.core.messages import quote, suggest
from refeval.tasks.grounding.geometry import BoxFormat
from refeval.tasks.grounding.spaces import (
    MIXED_SPACES,
    OTHER_NAMES,
    RATIOS_OR_PIXELS,
    SPACES,
    Padding,
)

# Each tool's rules as they are, faults included. A setting that the user gives beats them.
PROTOCOLS: dict[str, dict[str, Any]] = {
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
    "ref-l4": {
        "metrics": ("ACC@0.5", "ACC@0.75", "ACC@0.9", "mAcc"),
        "on_threshold": "miss",
        "flipped": "miss",
    },
}
# The settings that exist for the protocols' sake. A plain run does not list them.
PROTOCOL_KEYS = ("protocol", "replies", "flipped", "unparsed")

USUAL_METRICS = ("IoU", "ACC@0.1", "ACC@0.3", "ACC@0.5", "ACC@0.7", "ACC@0.9", "Center_ACC")

TruthFormat = Annotated[Literal["auto", BoxFormat], ANY_CASE]
Replies = Literal["any", "first-list", "first-list-unthought"]
Center = Literal["prediction-in-truth", "truth-in-prediction"]


def _read_coords(value: Any) -> str:
    name = as_text(value).lower()
    choices = ["auto", *SPACES, *MIXED_SPACES, *OTHER_NAMES]
    if name not in choices:
        raise ValueError(f"cannot be {quote(value)}. {suggest(name, choices)}")
    return OTHER_NAMES.get(name, name)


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


def read_metrics(value: Any) -> tuple[str, ...]:
    """Take names of metrics in any letter case, with `ACC@t` for any t. `all` adds mAcc."""
    known = {name.lower(): [name] for name in (*USUAL_METRICS, "mAcc")}
    known["all"] = [*USUAL_METRICS, "mAcc"]
    names = []
    for written in convert(value, Texts):
        accuracy = re.fullmatch(r"acc@(\d?\.\d{1,6}|1)", written.lower())
        if accuracy and 0 < float(accuracy[1]) <= 1:
            names.append(f"ACC@{float(accuracy[1]):g}")
        elif written.lower() in known:
            names += known[written.lower()]
        else:
            remedy = "Choose from IoU, Center_ACC, mAcc, all, and ACC@t with t above 0 and up to 1."
            raise ValueError(f"cannot hold {quote(written)}. {remedy}")
    if not names:
        raise ValueError("must hold some of IoU, Center_ACC, mAcc and ACC@t")
    return tuple(dict.fromkeys(names))


class PlaceSettings(Settings):
    """How to place a reply's numbers on its image. docs/boxes.md explains each setting."""

    coords: Annotated[str, PlainValidator(_read_coords)] = "auto"
    prediction_format: Annotated[Literal["auto", BoxFormat], ANY_CASE] = "auto"
    pad: Annotated[Literal["auto", Padding], BeforeValidator(_read_pad)] = "auto"
    input_size: Annotated[tuple[int, int] | None, PlainValidator(_read_input_size)] = None
    max_pixels: Positive | None = None
    min_pixels: Positive | None = None
    flipped: Annotated[Literal["ordered", "miss"], ANY_CASE] = "ordered"


class BoxSettings(PlaceSettings):
    """How to read and score one box for each row."""

    truth_format: TruthFormat = "auto"
    center: Annotated[Center, ANY_CASE] = "prediction-in-truth"
    metrics: Annotated[tuple[str, ...], PlainValidator(read_metrics)] = USUAL_METRICS

    protocol: Annotated[Literal["evalscope", "lmms-eval", "ref-l4"], ANY_CASE] | None = None
    replies: Annotated[Replies, ANY_CASE] = "any"
    unparsed: Annotated[Literal["miss", "zero-box"], ANY_CASE] = "miss"
    on_threshold: Annotated[Literal["hit", "miss"], ANY_CASE] = "hit"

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
        if self.on_threshold == "miss":
            rules["on_threshold"] = self.on_threshold
        return rules
