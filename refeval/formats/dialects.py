"""Rows as other tools write them, recognised by their keys and rewritten as plain rows."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from refeval.formats.values import structure_in

Row = Mapping[str, Any]

RECORDED = "recorded:"
"""Starts the name of a column that holds the tool's own value of a metric."""

_OBJECT_SUFFIX = re.compile(r"(?<=_\d{12})_\d+(?=(?:\.jpg)?\Z)")


@dataclass(frozen=True)
class Dialect:
    name: str
    recognises: Callable[[Row], bool]
    convert: Callable[[Row], Row]
    header: Mapping[str, Any] = field(default_factory=dict)
    split_in_file_name: bool = False


def image_file(name: str) -> str:
    """RefCOCO's files add the object's number to the image's name."""
    return _OBJECT_SUFFIX.sub("", name)


def _corners(box: Any) -> list[float]:
    x, y, width, height = map(float, structure_in(box))
    return [x, y, x + width, y + height]


def _text_of(message: Row) -> str | None:
    """EvalScope splits a reply that has think tags into parts."""
    content = message["content"]
    if not isinstance(content, list):
        return content  # type: ignore[no-any-return]
    return "".join(
        f"<think>{part['reasoning']}</think>"
        if part["type"] == "reasoning"
        else part.get("text", "")
        for part in content
    )


def _evalscope_metadata(row: Row) -> Row:
    review = row.get("sample_score")
    found = review.get("sample_metadata") if isinstance(review, Mapping) else row.get("metadata")
    return found if isinstance(found, Mapping) else {}


def _evalscope(row: Row) -> Row:
    about, output = _evalscope_metadata(row), row.get("model_output") or {}
    messages = [*row["messages"], *(choice["message"] for choice in output.get("choices", [])[:1])]
    prompt, reply = (
        next((m for m in messages[::-1] if m["role"] == role), None)
        for role in ("user", "assistant")
    )
    plain = {
        "id": row["index"],
        "image": image_file(about["file_name"]),
        "ann_id": about["question_id"],
    }
    plain |= {
        "prediction": reply and _text_of(reply),
        "error": output.get("error"),
        "model": reply and reply.get("model"),
    }
    if about["eval_mode"] == "bbox_rec":
        width, height = about["image_size"]
        query = ((prompt and _text_of(prompt)) or "").rpartition("\n")[2]
        plain |= {
            "query": query,
            "truth": _corners(about["original_bbox"]),
            "width": width,
            "height": height,
        }
    else:
        plain["references"] = about["answer"]
    scores = row["sample_score"]["score"]["value"] if "sample_score" in row else {}
    return plain | {f"{RECORDED}{name}": float(value) for name, value in scores.items()}


def _lmms_entry(row: Row) -> Row:
    return next(
        (
            each
            for each in row.values()
            if isinstance(each, Mapping) and {"answer", "pred"} <= each.keys()
        ),
        {},
    )


def _lmms_eval(row: Row) -> Row:
    entry, reply = _lmms_entry(row), row["filtered_resps"]
    while isinstance(reply, list):
        reply = reply[0] if reply else None
    plain = {"id": row["doc_id"], "prediction": reply, "ann_id": entry.get("ann_id")}
    # Its tasks called `bbox` and `seg` ask for captions. Only `bbox_rec` is grounding, and only that has a box.
    if "bbox" not in entry:
        return plain | {"references": entry["answer"]}
    plain |= {"query": entry["answer"], "truth": entry["bbox"]}
    if isinstance(entry["pred"], list) and len(entry["pred"]) == 4:
        (a, b, c, d), (left, top, right, bottom) = entry["pred"], entry["bbox"]
        shared = max(0, min(c, right) - max(a, left)) * max(0, min(d, bottom) - max(b, top))
        iou = shared and shared / ((c - a) * (d - b) + (right - left) * (bottom - top) - shared)
        plain |= {
            "extracted_answer": entry["pred"],
            f"{RECORDED}IoU": iou,
            f"{RECORDED}ACC@0.5": float(iou >= 0.5),
        }
    return plain


def _renamed(row: Row, **names: str) -> dict[str, Any]:
    return {names.get(key, key): value for key, value in row.items()}


def _vlmevalkit(row: Row) -> Row:
    plain = _renamed(row, answer="truth", category="split")
    # Its `image` is the picture itself, in base64.
    return {key: value for key, value in plain.items() if key != "image" or len(str(value)) < 300}


def _ref_l4(row: Row) -> Row:
    box = row.get("pred_bbox")
    try:
        return {**row, "pred_bbox": _corners(box)} if row.get("format") == "xywh" else row
    except (TypeError, ValueError):  # A model's nonsense is never an error.
        return row


def _minigpt4(row: Row) -> Row:
    plain = _renamed(
        row, img_id="object_id", **({"bbox": "bbox_xywh"} if row.keys() == _MINIGPT4_KEYS else {})
    )
    return plain | {"image": image_file(row["img_id"]) + ".jpg"}


def _qwen_vl(row: Row) -> Row:
    return {**row, "object_id": f"{row['image'].rpartition('/')[2]}:{row['bbox']}"}


_MINIGPT4_KEYS = {"img_id", "sents", "bbox", "height", "width"}
_FIRST_LIST = "takes the first plain [a, b, c, d] of a reply"

DIALECTS = [
    Dialect(
        "EvalScope",
        lambda row: "messages" in row and "eval_mode" in _evalscope_metadata(row),
        _evalscope,
        {
            "box_rule": f"EvalScope {_FIRST_LIST}, reads it as pixels if a value is above 1, and tests Center_ACC the "
            "other way round. --protocol evalscope does the same.",
            "caption_rule": "EvalScope scores each caption alone and averages, so its CIDEr is always 0. Papers score "
            "the corpus.",
        },
        split_in_file_name=True,
    ),
    Dialect(
        "lmms-eval",
        lambda row: {"doc_id", "filtered_resps"} <= row.keys() and bool(_lmms_entry(row)),
        _lmms_eval,
        {
            "box_rule": f"lmms-eval {_FIRST_LIST}, and reads it as 0-1. --protocol lmms-eval does the same."
        },
        split_in_file_name=True,
    ),
    Dialect(
        "VLMEvalKit",
        lambda row: {"index", "question", "answer", "category", "prediction"} <= row.keys(),
        _vlmevalkit,
        {
            "box_rule": "VLMEvalKit reads values up to 1000 as 0-1000, so it misreads replies in pixels."
        },
    ),
    Dialect(
        "InternVL",
        lambda row: row.keys() == {"answer", "gt_bbox", "hw"},
        lambda row: _renamed(row, answer="prediction", gt_bbox="truth"),
        {"usual_coords": "internvl"},
    ),
    Dialect("Ref-L4", lambda row: {"id", "pred_bbox", "format"} <= row.keys(), _ref_l4),
    Dialect(
        "MiniGPT-4",
        lambda row: bool(_OBJECT_SUFFIX.search(str(row.get("img_id")))) and "image" not in row,
        _minigpt4,
    ),
    Dialect(
        "Qwen-VL",
        lambda row: (
            row.keys() == {"image", "sent", "bbox", "width", "height"}
            and isinstance(row["image"], str)
        ),
        _qwen_vl,
        {"usual_truth_format": "xyxy"},
    ),
]


def dialect_of(row: Row) -> Dialect | None:
    return next((dialect for dialect in DIALECTS if dialect.recognises(row)), None)
