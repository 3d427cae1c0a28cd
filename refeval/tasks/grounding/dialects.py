"""The forms in which benchmarks and other tools write rows of boxes, clicks and points."""

from typing import Any

from refeval.datasets import harnesses
from refeval.formats.values import as_number, structure_in
from refeval.formats.vocabulary import Dialect, Row, renamed
from refeval.tasks.grounding.replies import read_answer
from refeval.tasks.grounding.syntaxes import FIRST_POINT
from refeval.tasks.overlap import HIT_IOU

REF_L4 = "Ref-L4"
SCREENSPOT = "ScreenSpot"
SCREENSPOT_PRO = "ScreenSpot-Pro"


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


def _is_ref_l4_annotation(row: Row) -> bool:
    return row.keys() >= {"caption", "bbox", "ori_category_id"}


def _is_screenspot_pro_result(row: Row) -> bool:
    return row.keys() >= {"pred", "raw_response", "bbox", "correctness"}


def _is_screenspot_pro(row: Row) -> bool:
    return row.keys() >= {"img_filename", "bbox", "img_size", "ui_type"}


def _is_screenspot(row: Row) -> bool:
    return row.keys() >= {"img_filename", "bbox", "data_type"}


def _is_uground(row: Row) -> bool:
    return _is_screenspot(row) and row.keys() >= {"output", "scale"}


def _from_uground(row: Row) -> Row:
    """Undo the resize: `output` is a click on the screenshot as scaled by `scale`."""
    syntax, x, y, _, _ = read_answer(row.get("output"))
    if syntax < FIRST_POINT:
        return {**row, "click": row.get("output")}
    scale = as_number(row.get("scale", 1))
    if not scale > 0:
        raise ValueError("its scale is not above 0")
    return {**row, "click": [x / scale, y / scale]}


def _is_refspatial_result(row: Row) -> bool:
    return row.keys() >= {"text", "rgb_path", "mask_path"}


POINT_DIALECTS = [Dialect("RefSpatial", _is_refspatial_result, dict, fields={"prediction": "text"})]
DIALECTS = [
    Dialect(harnesses.EVALSCOPE, _is_evalscope, _from_evalscope, split_in_file_name=True),
    Dialect(harnesses.LMMS_EVAL, _is_lmms_eval, _from_lmms_eval, split_in_file_name=True),
    Dialect("VLMEvalKit", _is_vlmevalkit, _from_vlmevalkit),
    Dialect("InternVL", _is_internvl, _from_internvl),
    Dialect(REF_L4, _is_ref_l4, _from_ref_l4),
    Dialect(REF_L4, _is_ref_l4_annotation, dict),
    # Its raw replies are in each model's own space, and it keeps no image sizes to place them by.
    Dialect(SCREENSPOT_PRO, _is_screenspot_pro_result, dict, fields={"prediction": "pred"}),
    Dialect(SCREENSPOT_PRO, _is_screenspot_pro, dict),
    Dialect(SCREENSPOT, _is_uground, _from_uground, fields={"prediction": "click"}),
    Dialect(SCREENSPOT, _is_screenspot, dict),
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
    REF_L4: "Ref-L4 counts only an IoU above the threshold. --protocol ref-l4 does the same.",
    "VLMEvalKit": "VLMEvalKit reads values up to 1000 as 0-1000, so it misreads replies in pixels.",
}
