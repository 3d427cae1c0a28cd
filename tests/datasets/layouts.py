"""One generated data set, written in each of RefCOCO's layouts."""

import pickle
from pathlib import Path

from examples.generate.refcoco import objects, polygon, write_shard
from tests.helpers import save

VAL, TEST_A = objects(6), objects(4, first=6)
EXPRESSIONS = [(each, text) for each in VAL for text in each["sentences"]]


def corners(each):
    x, y, width, height = each["bbox"]
    return [x, y, x + width, y + height]


def write_refs(folder="refcoco"):
    refs = [
        {
            "ref_id": 500 + number,
            "ann_id": each["ann_id"],
            "image_id": each["image_id"],
            "category_id": 1,
        }
        | {"split": "val" if each in VAL else "testA", "file_name": "with_a_suffix_1.jpg"}
        | {
            "sentences": [
                {"sent_id": 50 + 2 * number + k, "sent": text, "raw": text.upper()}
                for k, text in enumerate(each["sentences"])
            ]
        }
        for number, each in enumerate(VAL + TEST_A)
    ]
    save(f"{folder}/refs(unc).p", pickle.dumps(refs, protocol=0))
    images = {each["image_id"]: each["file_name"] for each in VAL + TEST_A}
    instances = {
        "images": [
            {"id": key, "file_name": name, "width": 96, "height": 64}
            for key, name in images.items()
        ],
        "annotations": [
            {"id": each["ann_id"], "bbox": each["bbox"], "segmentation": [polygon(each["bbox"])]}
            for each in VAL + TEST_A
        ],
    }
    return save(f"{folder}/instances.json", instances).parent


def write_hub():
    for split, found in {"val": VAL, "testA": TEST_A}.items():
        write_shard(Path(f"hub/data/{split}-00000-of-00001.parquet"), found)
    return "hub"


SIZE = {"width": 96, "height": 64}


def write_mdetr():
    images = [
        {"id": n, "file_name": each["file_name"], "caption": text} | SIZE
        for n, (each, text) in enumerate(EXPRESSIONS)
    ]
    return save(
        "mdetr.json",
        {
            "images": images,
            "annotations": [
                {"image_id": n, "bbox": each["bbox"]} for n, (each, _) in enumerate(EXPRESSIONS)
            ],
        },
    )


def write_qwen_vl():
    return save(
        "qwen.jsonl",
        [
            {"image": f"coco/{each['file_name']}", "sent": text, "bbox": corners(each)} | SIZE
            for each, text in EXPRESSIONS
        ],
    )


def write_minigpt4():
    rows = [
        {
            "img_id": each["file_name"].replace(".jpg", f"_{each['ann_id'] % 2}"),
            "sents": text,
            "bbox": each["bbox"],
        }
        | SIZE
        for each, text in EXPRESSIONS
    ]
    return save("refcoco_val.json", rows)


WRITERS = [write_refs, write_hub, write_mdetr, write_qwen_vl, write_minigpt4]


def replies():
    """In 0-1000, so that the sizes matter. Each object's second expression is answered wrongly."""

    def reply(each, text):
        box = [1000 * value / side for value, side in zip(corners(each), [96, 64] * 2, strict=True)]
        return f"<box>[{box if 'block' in text else [0, 990, 5, 1000]}]</box>"

    return [
        {"image": each["file_name"], "query": text, "prediction": reply(each, text)}
        for each, text in EXPRESSIONS
    ]
