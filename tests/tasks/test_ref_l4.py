"""Ref-L4: its Parquet, its predictions, and its rule for hits and sizes."""

from fractions import Fraction
from math import sqrt

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import parquet

from refeval import score
from tests.helpers import TRUTH, assert_says, refusal, row, save, value

THRESHOLDS = [Fraction(percent, 100) for percent in range(50, 100, 5)]


def mean_accuracy(ious):
    return np.mean([iou > threshold for iou in ious for threshold in THRESHOLDS])


def test_generated_boxes_score_as_by_its_rule():
    chance = np.random.default_rng(0)
    annotations, predictions = [], []
    ious = {"small": [], "medium": [], "large": []}
    for number in range(300):
        x, y = chance.integers(0, 100, 2).tolist()
        width, height = chance.choice([40, 128, 256, 320], 2).tolist()
        # An answer covers whole twentieths of its truth, so that its IoU lies on a threshold.
        iou = Fraction(int(chance.integers(8, 21)), 20)
        size = sqrt(width * height)
        ious["small" if size < 128 else "medium" if size <= 256 else "large"].append(iou)

        name = f"{number:06}"
        annotations.append(
            {"id": name, "caption": f"thing {number}", "bbox": [x, y, width, height]}
            | {"ori_category_id": "o365_1", "width": 640, "height": 480}
            | {"file_name": f"{number}.jpg", "split": "val"}
        )
        covered = float(height * iou)
        answer = {"pred_bbox": [x, y, width, covered], "format": "xywh"}
        if number % 2:
            answer = {"pred_bbox": [x, y, x + width, y + covered], "format": "xyxy"}
        predictions.append({"id": name} | answer)
    parquet.write_table(pa.Table.from_pylist(annotations), "ref-l4-val.parquet")

    run = score(
        save("answers.json", predictions), "ref-l4-val.parquet", protocol="ref-l4", by="object_size"
    )
    every = [iou for part in ious.values() for iou in part]
    assert value(run, "mAcc") == pytest.approx(mean_accuracy(every))
    for threshold in ("0.5", "0.75", "0.9"):
        hits = [iou > Fraction(threshold) for iou in every]
        assert value(run, f"ACC@{threshold}") == pytest.approx(np.mean(hits))
    for name, part in ious.items():
        assert value(run.slices["object_size"][name], "mAcc") == pytest.approx(mean_accuracy(part))


@pytest.mark.parametrize(("protocol", "expected"), [(None, 6 / 10), ("ref-l4", 5 / 10)])
def test_an_iou_on_a_threshold_is_a_hit_except_by_its_rule(protocol, expected):
    three_quarters = row([64, 48, 256, 240])
    assert value(score([three_quarters], metrics="mAcc", protocol=protocol), "mAcc") == expected


def test_any_threshold_can_be_asked_for_and_gated_on():
    run = score([row([64, 48, 256, 240])], metrics="ACC@0.74,ACC@0.76", require="ACC@0.74>=1")
    assert (value(run, "ACC@0.74"), value(run, "ACC@0.76"), run.passed) == (1, 0, True)


@pytest.mark.parametrize("name", ["ACC@50", "ACC@", "mAP"])
def test_an_unknown_metric_is_refused(name):
    assert_says(refusal([row(TRUTH)], metrics=name), "metrics", name)
