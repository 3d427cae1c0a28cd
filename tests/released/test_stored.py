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
