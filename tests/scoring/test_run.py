import json
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from examples.generate.boxes import box_rows
from refeval import load_run, score
from tests.helpers import ELSEWHERE, TRUTH, assert_says, refusal, rounded, row, save

ROWS = box_rows(150)


@settings(max_examples=12)
@given(
    st.permutations(range(len(ROWS))),
    st.integers(1, 3),
    st.sampled_from([(), ("image",), ("id", "image")]),
)
def test_the_summary_ignores_row_order_and_workers(order, workers, dropped):
    def summary(rows, workers):
        kept = [{key: item for key, item in each.items() if key not in dropped} for each in rows]
        return rounded(score(kept, workers=workers, by="width").summary())

    assert summary([ROWS[number] for number in order], workers) == summary(ROWS, 1)


def test_workers_start_from_a_script_with_a_thread_and_no_main_guard():
    script = """
import threading, refeval
threading.Thread(target=threading.Event().wait, daemon=True).start()
print(refeval.score("p.jsonl", workers=2).counts["total"])
"""
    save("p.jsonl", ROWS)
    done = subprocess.run(
        [sys.executable, save("script.py", script)], capture_output=True, text=True, check=True
    )
    assert (done.stdout, done.stderr) == ("150\n", "")


def test_slices_and_the_whole():
    rows = [
        row(TRUTH, split="testA", n=2),
        row(ELSEWHERE, split="val", n="10.0"),
        row(TRUTH, split="val"),
    ]
    run = score(rows, by="n")
    assert run.metrics["ACC@0.5"].value == pytest.approx(2 / 3)
    assert [(name, part.metrics["IoU"].value) for name, part in run.slices["split"].items()] == [
        ("val", 0.5),
        ("testA", 1),
    ]
    assert set(run.slices["n"]) == {"2", "10", "(none)"}
    assert "Did you mean split?" in refusal(rows, by="splt")


def test_the_signature_holds_the_truth_and_not_the_reading():
    signature = score([row(TRUTH)]).signature
    assert score([row([100, 100, 500, 500], id=5)], coords="0-1000").signature == signature
    assert score([row(TRUTH, truth=ELSEWHERE)]).signature != signature


def test_a_saved_run_opens_whole():
    rows = [*ROWS, row("\ud800 odd", id="x", note="é\n")]
    run = score(rows, out="saved", require="IoU>0.1")
    loaded = load_run("saved")
    assert loaded.summary() == run.summary() == json.loads(Path("saved/run.json").read_text())
    assert list(loaded.outcomes) == list(run.outcomes)
    assert loaded.outcomes[-1].prediction == "\ud800 odd"


def test_a_newer_or_damaged_run_is_refused():
    summary = score(ROWS, out="saved").summary()
    outcomes = Path("saved/outcomes.jsonl").read_text()
    save("saved/outcomes.jsonl", outcomes[:-50])
    assert_says(refusal("saved", using=load_run), "line 150", "damaged")
    save("saved/outcomes.jsonl", outcomes.partition("\n")[2])
    assert "149 samples" in refusal("saved", using=load_run)
    save("saved/run.json", summary | {"format": 2})
    assert "Upgrade" in refusal("saved", using=load_run)


def test_a_summary_beside_other_outcomes_is_refused():
    summary = score([row(TRUTH)], out="saved").summary()
    score([row(ELSEWHERE)], out="saved")
    save("saved/run.json", summary)
    assert_says(refusal("saved", using=load_run), "states ACC@0.5 1", "gives 0", "not of one run")
    save("saved/run.json", summary | {"metrics": summary["metrics"] | {"mAP": {"value": 1}}})
    assert "no metric 'mAP'" in refusal("saved", using=load_run)


def test_saved_tags_are_not_taken_for_another_tools_rows():
    score([row(TRUTH, image="a.jpg", img_id="COCO_train2014_000000000042_1")], out="saved")
    assert load_run("saved").outcomes[0].tags == {"img_id": "COCO_train2014_000000000042_1"}


def test_out_never_replaces_an_input():
    assert "overwrite" in refusal(save("outcomes.jsonl", ROWS), out=".")


def test_slices_that_differ_only_in_spelling_are_pointed_out():
    run = score([row(TRUTH, split=name) for name in ("val", "Val.", "caf\u00e9", "cafe\u0301")])
    assert len(run.slices["split"]) == 3
    assert "'Val.' and 'val'" in run.findings[0].message
