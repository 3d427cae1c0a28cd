import os
import pickle

import numpy as np
import pytest

from examples.generate.segmentation import rle
from refeval import score
from refeval.datasets import refcoco
from refeval.datasets.refcoco_rules import split_findings
from tests.datasets.layouts import VAL, WRITERS, corners, replies, write_hub, write_refs
from tests.helpers import assert_says, refusal, save, value

pytestmark = pytest.mark.usefixtures("empty_cache")


@pytest.mark.parametrize("write", WRITERS)
def test_each_layout_gives_the_same_boxes(write):
    run = score(replies(), write())
    assert (value(run, "IoU"), run.counts["total"]) == (pytest.approx(0.5), 12)
    assert (
        run.signature
        == score([{"truth": corners(each), "prediction": None} for each in VAL * 2]).signature
    )


@pytest.mark.parametrize(("write", "name"), [(write_refs, "ann_id"), (write_hub, "question_id")])
def test_references_and_masks(write, name):
    captions = score(
        [{name: each["ann_id"], "prediction": each["sentences"][1]} for each in VAL],
        write(),
        metrics="ROUGE_L",
    )
    assert (captions.task, captions.counts["total"], value(captions, "ROUGE_L")) == (
        "caption",
        6,
        1,
    )

    def block(each):
        x1, y1, x2, y2 = map(int, corners(each))
        return rle(np.pad(np.ones((y2 - y1, x2 - x1)), ((y1, 64 - y2), (x1, 96 - x2))))

    masks = score([{name: each["ann_id"], "prediction": block(each)} for each in VAL * 2], write())
    assert (masks.task, value(masks, "gIoU")) == ("mask", 1)


@pytest.mark.parametrize("write", [write_refs, write_hub])
def test_a_split_that_is_named_must_be_answered(write):
    assert score(replies(), write(), split="val,testa").counts["missing"] == 8
    assert_says(refusal(replies(), write(), split="testC"), "no split", "testA")


def test_annotations_are_parsed_once_until_they_change(monkeypatch):
    folder = write_refs()
    score(replies(), folder)
    monkeypatch.setattr(refcoco, "_read_refs", None)
    assert score(replies(), folder).counts["total"] == 12
    os.utime(folder / "instances.json", (1, 1))
    assert "not whole" in refusal(replies(), folder)


def test_a_pickle_never_runs_code(tmp_path):
    class Payload:
        def __reduce__(self):
            return os.mkdir, ("made",)

    save(write_refs() / "refs(unc).p", pickle.dumps([Payload()]))
    assert "mkdir" in refusal(replies(), "refcoco")
    assert not (tmp_path / "made").exists()


def test_split_sizes():
    assert not list(split_findings("refcoco", {"val": 10834}, "expressions"))
    assert not list(split_findings(None, {"val": 12}, "expressions"))
    (finding,) = split_findings(None, {"val": 25080}, "expressions")
    assert_says(finding.message, "25,080", "10,834")
