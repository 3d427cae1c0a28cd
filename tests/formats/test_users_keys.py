"""A user's file may hold any key. None of them steers refeval."""

import pytest

from refeval import score
from tests.helpers import TRUTH, cli_json, refusal, row, save, value

KEYS = {
    "usual_coords": "internvl",
    "usual_truth_format": "xyxy",
    "holds_all_splits": True,
    "ids_are_images": True,
    "box_rule": "Boxes are scored by magic.",
    "labels": "folder",
    "list": "ids.txt",
    "voc_root": "nowhere",
    "benchmark": "coco20i",
    "checks": 3,
    "scoring": "strict",
}


@pytest.mark.parametrize("key", KEYS)
def test_a_key_beside_the_rows_changes_nothing(key):
    predictions = [{"id": 0, "prediction": TRUTH, "correct": 0}]
    annotations = [row(None, id=0, split="val"), row(None, id=1, split="testA")]
    for annotation in annotations:
        del annotation["prediction"]
    plain = score(save("p.json", {"rows": predictions}), save("t.json", {"rows": annotations}))
    assert (value(plain, "ACC@0.5"), plain.counts["missing"]) == (1 / 2, 1)

    save("p.json", {key: KEYS[key], "rows": predictions})
    save("t.json", {key: KEYS[key], "rows": annotations})
    assert score("p.json", "t.json").summary() == plain.summary()


def test_a_key_does_not_decide_an_ambiguous_truth():
    rows = [{"prediction": TRUTH, "bbox": TRUTH, "width": 640, "height": 480}]
    file = save("p.json", {"usual_truth_format": "xyxy", "rows": rows})
    assert "fit both as corners and" in refusal(file)


@pytest.mark.parametrize(
    "columns",
    [
        {"scoring": {"task": "caption", "coords": "0-1000"}},
        {"scoring": {"coords": "0-1000"}, "format": 1},
        {"scoring": "strict", "format": "json"},
        {"checks": 3},
        {"checks": ["format", "length"]},
        {"checks": [{"name": "format", "ok": True}]},
    ],
)
def test_a_column_is_just_a_tag(columns):
    run = score(save("p.jsonl", [row(TRUTH, id=number, **columns) for number in range(2)]))
    assert (run.task, value(run, "IoU")) == ("box", 1)


def test_agree_reads_the_score_beside_a_users_checks():
    file = save("r.csv", "id,checks,score,human\na,4,1,1\nb,4,2,2\nc,5,3,3\n")
    assert cli_json("agree", file, "--human", "human")["metrics"]["exact"]["value"] == 1


def test_a_captions_scores_are_no_detections():
    rows = [{"id": 1, "prediction": "a red cup", "references": ["a red cup"], "scores": [0.9, 0.1]}]
    assert value(score(rows, metrics="ROUGE_L"), "ROUGE_L") == 1
