"""What a release stored must keep opening.

It wrote the files in `format-1`, and they are never regenerated.
"""

import json
import math
import shutil
from pathlib import Path

import pytest

from refeval import compare, fix_labels, judge, load_run, score
from tests.helpers import cli, cli_json, value
from tests.labels.trees import pixels
from tests.servers import closed_address

OUTCOMES = {
    "box": [("hit", 1, None), ("miss", 0, "wrong-place")],
    # Three orders of one reference; half the unigrams of the other, which is a word shorter.
    "caption": [
        ("same", pytest.approx(10 / 4 * (3 + 0.5 * math.exp(-1 / 72)) / 2), None),
        ("other", 0, None),
    ],
    # With one of two boxes, precision is 1 and recall 1/2.
    "multibox": [("none", 1, None), ("one-of-two", pytest.approx(2 / 3), "too-few-boxes")],
    "point": [("half", 0.5, "partly-wrong")],
    "mask": [("half", 0.5, None)],
    "semantic": [("B", 3 / 8, "class-invented")],
    "fewshot": [("e", 0.5, None)],
    "judge": [("green", 2, "attribute")],
}


@pytest.fixture(autouse=True)
def samples(in_scratch_folder):
    shutil.copytree(Path(__file__).with_name("format-1"), ".", dirs_exist_ok=True)


@pytest.mark.parametrize("task", OUTCOMES)
def test_a_run(task):
    folder = Path("runs", task)
    summary = cli_json("report", folder)
    # The release stored no average. That of a single split is the split's own figure.
    assert summary.pop("average", summary["metrics"]) == summary["metrics"]
    assert summary == json.loads((folder / "run.json").read_text())
    assert [(each.id, each.score, each.cause) for each in load_run(folder).outcomes] == OUTCOMES[
        task
    ]
    assert OUTCOMES[task][0][0] in cli("report", folder, "--format", "html").stdout
    result = compare(folder, folder)
    assert result.comparisons[0].metrics[result.headline].difference == 0


def test_a_config_a_list_of_shards_and_a_journal():
    summary = cli_json("eval", "-c", "eval.yaml", "--api-url", closed_address())
    assert (summary["usage"]["requests"], summary["usage"]["reused"]) == (0, 2)
    assert summary["gates"] == [{"require": "ACC@0.5>=99%", "value": 1, "passed": True}]


def test_predictions():
    run = score("eval/predictions.jsonl")
    assert (run.name, run.settings["coords"], run.counts["scored"], value(run, "IoU")) == (
        "m",
        "pixels",
        2,
        1,
    )


def test_verdicts_and_the_judges_journal():
    for run in (
        score("judge/verdicts.jsonl"),
        judge("items.jsonl", model="m", api_url=closed_address(), out="judge"),
    ):
        assert [value(run, name) for name in ("subject", "attribute", "pass_rate")] == [4, 0, 0.5]


def test_an_episode_list():
    rows = [{"id": "damaged__01", "prediction": [[0, 1, 0], [0, 1, 0]]}]
    run = score(rows, "voc", episodes="episodes.jsonl")
    assert [(each.id, each.status, each.score) for each in run.outcomes] == [
        ("damaged__01", "scored", 1),
        ("lacking__01", "missing", 0),
    ]


def test_a_label_backup():
    assert fix_labels("voc", undo=True).counts == {"restored": 1, "removed": 1, "spared": 0}
    assert pixels("voc/SegmentationClassAug/damaged.png") == [[0, 1, 0], [0, 1, 0]]


def test_the_config_of_a_run():
    summary = cli_json("score", "-c", "pinned/config.yaml")
    # One reply is the true box in thousandths of the image, and the other lies apart from it.
    assert (summary["settings"]["coords"], list(summary["slices"])) == ("0-1000", ["kind"])
    assert summary["gates"] == [
        {"require": "n==2", "value": 2, "passed": True},
        {"require": "ACC@0.5>=50%", "value": 0.5, "passed": True},
    ]


def test_the_config_of_a_run_is_known_for_ours():
    score("pinned/replies.jsonl", name="later", out="pinned")
    assert "name: later" in Path("pinned/config.yaml").read_text()


def test_soft_verdicts_and_their_journal():
    for run in (
        score("soft/verdicts.jsonl"),
        judge("soft-items.jsonl", model="m", api_url=closed_address(), mode="soft", out="soft"),
    ):
        assert value(run, "soft_mean") == pytest.approx((0.9 + 0.4) / 2)


def test_a_data_set_and_a_config_that_names_it():
    for run in (
        score("shelves/replies.jsonl", dataset="shelves/dataset.yaml", split="val"),
        score(config="shelves/run/config.yaml"),
    ):
        assert (value(run, "ACC@0.5"), sorted(run.slices["shelf"])) == (0.5, ["low", "top"])


def test_a_class_set():
    run = score([{"prediction": [[0, 0, 1, 0]], "truth": [[0, 1, 1, 9]]}], classes="classes.yaml")
    # Each class has one pixel right and one wrong. The last pixel is void.
    assert value(run, "mIoU") == 0.5


def test_a_runs_files_are_found_and_checked_after_a_move():
    export = ["report", "shelves/run", "--only", "hits", "--export", "rows"]
    assert json.loads(cli(*export).stdout)["note"] == "exact"
    replies = Path("shelves/replies.jsonl")
    replies.write_text(replies.read_text().replace("exact", "other"))
    assert "has changed since it was scored" in " ".join(cli(*export).stderr.split())


def test_a_part_of_a_run_has_the_signature_of_its_own_rows():
    part = cli_json("report", "shelves/run", "--where", "shelf=top")
    afresh = score(config="shelves/run/config.yaml", where="shelf=top")
    assert (part["signature"], part["metrics"]["IoU"]["value"]) == (afresh.signature, 1)
