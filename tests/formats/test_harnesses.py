import openpyxl
import pyarrow as pa
import pytest
from pyarrow import parquet

from examples.generate.boxes import box_rows
from refeval import score
from tests.helpers import TRUTH, assert_says, findings, refusal, row, save, value, warnings

RATIOS = [0.1, 0.1, 0.5, 0.5]


def workbook(name, rows):
    book = openpyxl.Workbook()
    for cells in [["Results"], [], list(rows[0]), *(each.values() for each in rows)]:
        book.active.append([str(cell) if isinstance(cell, list) else cell for cell in cells])
    book.create_sheet("notes").append(["first try"])
    book.save(name)
    return name


def test_parquet_and_xlsx_as_tables():
    rows = box_rows(9)
    parquet.write_table(
        pa.Table.from_pylist([each | {"pixels": b"\0"} for each in rows]), "p.parquet"
    )
    assert (
        score("p.parquet").metrics == score(workbook("p.xlsx", rows)).metrics == score(rows).metrics
    )
    assert "not a readable Excel" in refusal(save("bad.xlsx", b"PK\x03\x04"))
    assert "not a readable Parquet" in refusal(save("bad.parquet", b"PAR1"))


def write_evalscope(mode, replies, scores):
    for split in ("val", "testA"):
        predictions, reviews = [], []
        for index, (reply, recorded) in enumerate(zip(replies, scores, strict=True)):
            about = {
                "question_id": "7",
                "file_name": f"COCO_train2014_{index:012}_0.jpg",
                "eval_mode": mode,
            }
            about |= {
                "answer": [f"cup {index}"],
                "original_bbox": [64, 48, 256, 192],
                "image_size": [640, 480],
            }
            asked = {
                "role": "user",
                "content": [
                    {"type": "text", "text": "Find:\ncup"},
                    {"type": "image", "image": "x"},
                ],
            }
            common = {
                "index": index,
                "messages": [asked, {"role": "assistant", "content": reply, "model": "m"}],
            }
            predictions.append(common | {"metadata": about})
            reviews.append(
                common | {"sample_score": {"score": {"value": recorded}, "sample_metadata": about}}
            )
        save(f"work/20260101/predictions/m/refcoco_{split}.jsonl", predictions)
        save(f"work/20260101/reviews/m/refcoco_{split}.jsonl", reviews)


def test_evalscopes_boxes():
    thought = [
        {"type": "reasoning", "reasoning": "[0.9, 0.9, 1.0, 1.0]"},
        {"type": "text", "text": str(RATIOS)},
    ]
    write_evalscope(
        "bbox_rec", [thought, "(0.1, 0.1, 0.5, 0.5)"], [{"ACC@0.5": True}, {"ACC@0.5": False}]
    )
    run = score("work")
    assert (run.name, list(run.slices["split"]), value(run, "ACC@0.5"), run.outcomes[0].query) == (
        "m",
        ["val", "testA"],
        1,
        "cup",
    )
    assert_says(
        findings(run)["recorded-score-differs"].message, "50.00", "100.00", "--protocol evalscope"
    )
    theirs = score("work/20260101/predictions/m/refcoco_val.jsonl", protocol="evalscope")
    assert (value(theirs, "ACC@0.5"), list(theirs.slices["split"])) == (0.5, ["val"])
    assert "recorded-score-differs" not in findings(theirs)


def test_evalscopes_cider_of_0():
    write_evalscope("bbox", ["cup 0", "cup 1"], [{"CIDEr": 0}] * 2)
    assert_says(
        findings(score("work", metrics="CIDEr"))["recorded-score-differs"].message,
        "CIDEr 0.00 (500.00)",
        "alone",
    )


@pytest.mark.parametrize(
    ("protocol", "reply", "truth", "iou", "centred"),
    [
        ("evalscope", str(TRUTH), TRUTH, 1, 1),
        ("lmms-eval", str(TRUTH), TRUTH, 0, 0),
        ("evalscope", "[0, 0, 1, 1]", [0, 0, 64, 48], 0.01, 1),
        ("evalscope", "[0.5, 0.5, 0.1, 0.1]", TRUTH, 0, 0),
        ("evalscope", "[.1, .1, .5, .5]", TRUTH, 0, 0),
        ("evalscope", f"<think>[0, 0, 0.1, 0.1]</think>{RATIOS}", TRUTH, 1, 1),
        ("lmms-eval", f"<think>[0, 0, 0.1, 0.1]</think>{RATIOS}", TRUTH, 0, 0),
        (
            "lmms-eval",
            "No idea.",
            [0, 0, 64, 48],
            0,
            1,
        ),  # Its stand-in's centre, (0, 0), is in this box.
    ],
)
def test_protocols_keep_their_faults(protocol, reply, truth, iou, centred):
    run = score([row(reply, truth=truth)], protocol=protocol)
    assert (
        value(run, "IoU"),
        value(run, "Center_ACC"),
        f"protocol:{protocol}" in run.signature,
    ) == (pytest.approx(iou), centred, True)


def test_lmms_eval():
    entry = {"answer": "cup", "pred": [0, 0, 0, 0], "ann_id": "7", "bbox": RATIOS}
    save(
        "logs/m/2026_samples_refcoco_bbox_rec_val.jsonl",
        [
            {
                "doc_id": 0,
                "target": "cup",
                "filtered_resps": ["(.1, .1, .5, .5)"],
                "refcoco_IoU": entry,
            }
        ],
    )
    save("logs/m/2026_results.json", {"results": {}})
    run = score("logs")
    assert (value(run, "IoU"), list(run.slices["split"]), warnings(run)) == (
        1,
        ["val"],
        ["recorded-score-differs"],
    )
    caption = {
        "doc_id": 0,
        "target": "['a cup']",
        "filtered_resps": "a cup",
        "refcoco_CIDEr": {"answer": ["a cup"], "pred": "a cup"},
    }
    assert (
        score(save("2026_samples_refcoco_bbox_val.jsonl", [caption]), metrics="Bleu_1").task
        == "caption"
    )


def test_vlmevalkit():
    rows = [
        {
            "index": 0,
            "question": "cup",
            "answer": RATIOS,
            "category": "RefCOCO_val",
            "prediction": TRUTH,
            "width": 640,
            "height": 480,
            "hit": 0,
        }
    ]
    run = score(workbook("v.xlsx", rows))
    assert (value(run, "IoU"), list(run.slices["split"])) == (pytest.approx(1), ["RefCOCO_val"])
    assert "VLMEvalKit reads" in findings(run)["recorded-score-differs"].message


def test_internvl_has_the_height_first():
    assert (
        value(
            score([{"answer": "cup[[100, 100, 500, 500]]", "gt_bbox": [TRUTH], "hw": [480, 640]}]),
            "IoU",
        )
        == 1
    )


def test_ref_l4_names_each_rows_format():
    rows = [
        {"id": 0, "pred_bbox": TRUTH, "format": "xyxy"},
        {"id": 1, "pred_bbox": [64, 48, 256, 192], "format": "xywh"},
    ]
    assert value(score(rows, [{"id": number, "truth": TRUTH} for number in (0, 1)]), "IoU") == 1
