"""The names that scripts give their columns.

Each role has tiers. The first tier with a match decides, and two matches in one tier are an ambiguity.
"""

from collections.abc import Iterable
from dataclasses import dataclass

from refeval.formats.table import plain_name

Tier = tuple[str, ...]


def _names(text: str) -> Tier:
    return tuple(text.split())


def _combined(owners: str, things: str, spread_out: bool = True) -> Tier:
    """`pred_box` and `box_pred`, and one column for each coordinate: `pred_x1,pred_y1,pred_x2,pred_y2`."""
    pairs = [(owner, thing) for owner in owners.split() for thing in things.split()]
    spread = [
        ",".join(form.format(owner, part) for part in parts.split())
        for owner in owners.split()
        for parts in (
            "x1 y1 x2 y2",
            "xmin ymin xmax ymax",
            "x_min y_min x_max y_max",
            "x y w h",
            "x y width height",
        )
        for form in ("{0}_{1}", "{1}_{0}")
    ]
    return (
        *(f"{a}_{b}" for a, b in pairs),
        *(f"{b}_{a}" for a, b in pairs),
        *(spread if spread_out else ()),
    )


_SHAPES = "box bbox boxes bboxes bounding_box coords xyxy xywh box_xyxy box_xywh bbox_xyxy bbox_xywh point"

RAW_REPLY = _names(
    "model_output model_response model_answer model_prediction raw_output raw_response raw_prediction "
    "raw_reply response reply output output_text completion generated_text generation generated "
    "pred predict predicted predictions preds pred_text pred_answer predicted_answer"
)
_PREDICTED = "pred predict predicted prediction model output parsed extracted"
_TRUE = "gt true truth target ground_truth ref gold"
CERTAIN_TRUTH = _names("ground_truth groundtruth gt gold target solution gt_answer")


@dataclass(frozen=True)
class Columns:
    """The names that are a task's own."""

    readings: Tier
    """Predictions that a script has parsed or computed."""
    truths: Tier
    either_side: tuple[Tier, ...]
    """The truth beside a prediction, and the prediction beside a truth."""
    last_resort_truths: Tier = ()
    in_words: bool = True
    """Whether the model's raw reply is the prediction. If not, the values may be paths."""
    truth_is_query: bool = False


BOXES = Columns(
    readings=(
        *_combined(_PREDICTED, _SHAPES),
        *_names("extracted_answer parsed_answer detections"),
    ),
    truths=_combined(_TRUE, _SHAPES),
    either_side=(
        _names(
            "bbox box boxes bboxes bounding_box bbox_2d box_2d bbox_xyxy bbox_xywh box_xyxy box_xywh "
            "x1,y1,x2,y2 xmin,ymin,xmax,ymax x_min,y_min,x_max,y_max x,y,w,h"
        ),
        _names("answer"),
    ),
    last_resort_truths=_names("label labels reference"),
)
_PIXELS = "mask masks mask_path segmentation seg rle polygon polygons path file label"
MASKS = Columns(
    readings=_combined(_PREDICTED, _PIXELS, spread_out=False),
    truths=_combined(_TRUE, _PIXELS, spread_out=False),
    either_side=(_names("segmentation mask masks mask_path rle polygon polygons"),),
    last_resort_truths=_names("label label_path annotation seg_map"),
    in_words=False,
)
CAPTIONS = Columns(
    readings=(
        *_combined("pred predicted generated model", "caption captions sentence", spread_out=False),
        "hypothesis",
        "hyp",
        "candidate",
    ),
    truths=(
        *_combined(_TRUE, "caption captions", spread_out=False),
        *_names("references reference refs gts answers"),
    ),
    either_side=(_names("caption captions"), _names("answer")),
    last_resort_truths=_names("sentences sents sent sentence expression label"),
)
VERDICTS = Columns(
    readings=("checks",), truths=(), either_side=(), in_words=False, truth_is_query=True
)
_ALL_COLUMNS = (BOXES, MASKS, CAPTIONS, VERDICTS)

SCORE_LISTS = _names("scores pred_scores confidences logits")
CLASS_COLUMNS = _names("class class_id class_name cls category category_id")


# An id's name says what it counts. Joins try them in this order.
EXPRESSION_IDS = _names("sent_id sentence_id expression_id")
SAMPLE_IDS = _names("uid uuid sample_id unique_id uniq_id example_id item_id question_id qid")
COUNTERS = _names("id idx index doc_id")
OBJECT_IDS = _names("ref_id ann_id annotation_id object_id")
IDS = (*EXPRESSION_IDS, *SAMPLE_IDS, *COUNTERS, *OBJECT_IDS)

# For these roles any match will do, so the first wins.
CONTEXT: dict[str, Tier] = {
    "image": _names(
        "image image_path img_path image_file image_name image_file_name image_filename file_name filename "
        "img img_name img_file image_url images image_id img_id imgid"
    ),
    "query": _names(
        "query expression referring_expression ref_exp refexp expr sentence sent sents phrase "
        "question problem instruction prompt caption text description"
    ),
    "width": _names(
        "width image_width img_width image_w img_w orig_width original_width w "
        "hw.1 wh.0 image_hw.1 image_wh.0 img_shape.1 ori_shape.1 segmentation.size.1"
    ),
    "height": _names(
        "height image_height img_height image_h img_h orig_height original_height h "
        "hw.0 wh.1 image_hw.0 image_wh.1 img_shape.0 ori_shape.0 segmentation.size.0"
    ),
    "split": _names("split subset"),
    "seed": _names("seed"),
    "error": _names("error"),
}

_ROLE_OF_NAME = {
    **{name: role for role in ("image", "query") for name in CONTEXT[role]},
    **dict.fromkeys(IDS, "id"),
    "reply_imgs": "image",
    "{{reply_imgs}}": "image",
    "{{query}}": "query",
    **{name: "either" for columns in _ALL_COLUMNS for tier in columns.either_side for name in tier},
    **{
        name: "truth"
        for columns in _ALL_COLUMNS
        for name in ("truth", *CERTAIN_TRUTH, *columns.truths)
    },
    **{
        name: "prediction"
        for columns in _ALL_COLUMNS
        for name in ("prediction", *RAW_REPLY, *columns.readings)
    },
}


def roles_among(names: Iterable[object]) -> set[str]:
    """Which roles these column names hint at; it tells a row or a header from what lies around it."""
    return {role for name in names if (role := _ROLE_OF_NAME.get(plain_name(str(name)[:80])))}
