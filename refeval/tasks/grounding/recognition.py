"""How to know a file of boxes: its column names, other tools' rows, and its values."""

from typing import Any

from refeval.core.samples import Rows
from refeval.datasets import harnesses
from refeval.formats.masks import is_geometry, is_pixels
from refeval.formats.values import first_values, structure_in
from refeval.formats.vocabulary import (
    PREDICTED,
    TRUE,
    Columns,
    Dialect,
    Row,
    Tier,
    combined,
    names,
    renamed,
)
from refeval.tasks.grounding.replies import read_answer
from refeval.tasks.grounding.syntaxes import FIRST_POINT, FIRST_READ
from refeval.tasks.overlap import HIT_IOU
from refeval.tasks.protocol import Fit, Recognition, mostly

# A model may refuse most of the time, so one reply in five with a box makes a file of boxes.
_REPLIES_PER_BOX = 5
_REPLIES_TO_TEST = 200

_SHAPES = names(
    "box bbox boxes bboxes bounding_box coords xyxy xywh box_xyxy box_xywh "
    "bbox_xyxy bbox_xywh point"
)
_COORDINATES = [
    names("x1 y1 x2 y2"),
    names("xmin ymin xmax ymax"),
    names("x_min y_min x_max y_max"),
    names("x y w h"),
    names("x y width height"),
]


def _box_columns(owners: Tier) -> Tier:
    """List names such as `pred_box`, and four columns such as `pred_x1,pred_y1,pred_x2,pred_y2`."""
    columns = list(combined(owners, _SHAPES))
    for owner in owners:
        for coordinates in _COORDINATES:
            columns.append(",".join(f"{owner}_{name}" for name in coordinates))
            columns.append(",".join(f"{name}_{owner}" for name in coordinates))
    return tuple(columns)


def _has_answer(reply: Any) -> bool:
    return not _is_mask(structure_in(reply)) and read_answer(reply)[0] >= FIRST_READ


COLUMNS = Columns(
    readings=_box_columns(PREDICTED) + names("extracted_answer parsed_answer detections"),
    truths=_box_columns(TRUE),
    either_side=(
        names(
            "bbox box boxes bboxes bounding_box bbox_2d box_2d 2d_box 2d_bbox bbox_xyxy bbox_xywh "
            "box_xyxy box_xywh x1,y1,x2,y2 xmin,ymin,xmax,ymax x_min,y_min,x_max,y_max x,y,w,h"
        ),
        names("answer"),
    ),
    last_resort_truths=names("label labels reference"),
    is_value=_has_answer,
    sizes=names(
        "img_size image_size imgsize original_size orig_size ori_size image_resolution resolution "
        "screen_size image_dims image_dimensions"
    ),
)
# Where scripts record their own scores. A bare `iou` beside the rows is usually a threshold.
RECORDED_TOTALS = {"IoU": names("miou mean_iou avg_iou average_iou iou_mean")}
RECORDED_SCORES = {"IoU": names("iou")}
# Where a detector's script keeps the scores of its candidates.
SCORE_COLUMNS = names("scores pred_scores confidences logits")


def is_box(value: Any) -> bool:
    """Tell whether a value reads as a box, and is no mask."""
    return not _is_mask(value) and FIRST_READ <= read_answer(value)[0] < FIRST_POINT


def has_boxes(predictions: Rows) -> bool:
    """Tell whether enough of the first replies hold a box or a point. With no replies, they do."""
    replies = first_values(predictions.roles["prediction"], _REPLIES_TO_TEST)
    return sum(map(_has_answer, replies)) * _REPLIES_PER_BOX >= len(replies)


def _is_mask(value: Any) -> bool:
    return is_pixels(value) or is_geometry(value)


def _fit(predictions: Rows, truth: Rows) -> Fit:
    if not mostly(truth, "truth", is_box):
        return Fit.none
    if not has_boxes(predictions):
        return Fit.truth
    return Fit.both


# Other tools' rows.


def _corners(xywh: Any) -> list[float]:
    x, y, width, height = map(float, structure_in(xywh))
    return [x, y, x + width, y + height]


def _is_evalscope(row: Row) -> bool:
    return bool(harnesses.evalscope_metadata(row).get("eval_mode") == "bbox_rec")


def _from_evalscope(row: Row) -> Row:
    metadata = harnesses.evalscope_metadata(row)
    if not _is_evalscope(row):
        raise ValueError("its eval_mode is not bbox_rec")
    prompt = harnesses.evalscope_text(harnesses.evalscope_message(row, "user")) or ""
    width, height = metadata["image_size"]
    columns = {
        "query": prompt.rpartition("\n")[2],
        "truth": _corners(metadata["original_bbox"]),
        "width": width,
        "height": height,
    }
    return harnesses.from_evalscope(row, columns)


def _is_lmms_eval(row: Row) -> bool:
    # Its tasks called `bbox` and `seg` ask for captions. Only `bbox_rec` has a true box.
    return "bbox" in harnesses.lmms_eval_entry(row)


def _from_lmms_eval(row: Row) -> Row:
    entry = harnesses.lmms_eval_entry(row)
    columns = {"query": entry["answer"], "truth": entry["bbox"]}
    if isinstance(entry["pred"], list) and len(entry["pred"]) == 4:
        # It stores its reading of the reply but not its score, which follows from that.
        iou = _iou_of_one_pair(entry["pred"], entry["bbox"])
        columns["extracted_answer"] = entry["pred"]
        columns[f"{harnesses.RECORDED}IoU"] = iou
        columns[f"{harnesses.RECORDED}ACC@0.5"] = float(iou >= HIT_IOU)
    return harnesses.from_lmms_eval(row, columns)


def _iou_of_one_pair(box: list[float], truth: list[float]) -> float:
    x1, y1, x2, y2 = box
    left, top, right, bottom = truth
    shared = max(0, min(x2, right) - max(x1, left)) * max(0, min(y2, bottom) - max(y1, top))
    if not shared:
        return 0
    return shared / ((x2 - x1) * (y2 - y1) + (right - left) * (bottom - top) - shared)


def _is_vlmevalkit(row: Row) -> bool:
    return row.keys() >= {"index", "question", "answer", "category", "prediction"}


def _from_vlmevalkit(row: Row) -> Row:
    plain = renamed(row, answer="truth", category="split")
    # An `image` that is longer than any path is the picture itself, in base64.
    if len(str(plain.get("image"))) >= 300:
        del plain["image"]
    return plain


def _is_internvl(row: Row) -> bool:
    return row.keys() == {"answer", "gt_bbox", "hw"}


def _from_internvl(row: Row) -> Row:
    return renamed(row, answer="prediction", gt_bbox="truth")


def _is_ref_l4(row: Row) -> bool:
    return row.keys() >= {"id", "pred_bbox", "format"}


def _from_ref_l4(row: Row) -> Row:
    if row.get("format") != "xywh":
        return row
    try:
        return {**row, "pred_bbox": _corners(row.get("pred_bbox"))}
    except (TypeError, ValueError):  # A model's nonsense is never an error.
        return row


_DIALECTS = [
    Dialect(harnesses.EVALSCOPE, _is_evalscope, _from_evalscope, split_in_file_name=True),
    Dialect(harnesses.LMMS_EVAL, _is_lmms_eval, _from_lmms_eval, split_in_file_name=True),
    Dialect("VLMEvalKit", _is_vlmevalkit, _from_vlmevalkit),
    Dialect("InternVL", _is_internvl, _from_internvl),
    Dialect("Ref-L4", _is_ref_l4, _from_ref_l4),
]

# The space that a tool's replies are in, where the numbers themselves do not show one.
USUAL_COORDS = {"InternVL": "internvl"}
TOOL_RULES = {
    harnesses.EVALSCOPE: (
        "EvalScope takes the first plain [a, b, c, d] of a reply, reads it as pixels if a value is "
        "above 1, and tests Center_ACC the other way round. --protocol evalscope does the same."
    ),
    harnesses.LMMS_EVAL: (
        "lmms-eval takes the first plain [a, b, c, d] of a reply, and reads it as 0-1. "
        "--protocol lmms-eval does the same."
    ),
    "VLMEvalKit": "VLMEvalKit reads values up to 1000 as 0-1000, so it misreads replies in pixels.",
}

BOX = Recognition(COLUMNS, _fit, _DIALECTS)
