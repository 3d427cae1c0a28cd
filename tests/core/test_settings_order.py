"""Each source of a setting beats the weaker ones, and a setting works or is named as unused."""

import numpy as np
import pytest

from refeval import Scorer, TaskConfig, compare, load_run, score
from refeval.commands.eval import EvalSettings
from refeval.commands.options import gather
from refeval.core.config import resolve
from tests.helpers import TRUTH, assert_says, cli, cli_json, findings, refusal, row, save, value

IN_THOUSANDTHS = [100, 100, 500, 500]


def unused(result):
    """The keys that a run or a comparison names as unused."""
    notes = [finding for finding in result.findings if finding.code == "unused-setting"]
    return sorted(finding.message.split()[0] for finding in notes)


@pytest.mark.parametrize(
    ("setting", "reply", "metric", "by_protocol", "as_set"),
    [
        # The small box's centre is in the truth, and the truth's centre is not in it.
        ({"center": "prediction-in-truth"}, "[70, 50, 90, 70]", "Center_ACC", 0, 1),
        ({"flipped": "ordered"}, "[320, 240, 64, 48]", "IoU", 0, 1),
        ({"replies": "any"}, "(64, 48), (320, 240)", "IoU", 0, 1),
        ({"coords": "auto"}, "[100, 100, 500, 900]", "ACC@0.3", 0, 1),
        ({"coords": "0-1000"}, "[100, 100, 500, 500]", "ACC@0.9", 0, 1),
    ],
)
def test_a_setting_beats_the_protocol(setting, reply, metric, by_protocol, as_set):
    assert value(score([row(reply)], protocol="evalscope"), metric) == by_protocol
    assert value(score([row(reply)], protocol="evalscope", **setting), metric) == as_set


def test_unparsed_beats_the_protocol():
    # lmms-eval makes 0, 0, 0, 0 of no answer, and that point lies in a truth at the corner.
    rows = [row("no box", truth=[0, 0, 320, 240])]
    assert value(score(rows, protocol="lmms-eval"), "Center_ACC") == 1
    run = score(rows, protocol="lmms-eval", unparsed="miss")
    assert (value(run, "Center_ACC"), "unparsed:miss" in run.signature) == (0, True)


def shard(name, coords, reply, ids):
    recorded = {"format": 1, "scoring": {"task": "box", "coords": coords}}
    return save(name, [row(reply, id=number, **recorded) for number in ids])


@pytest.mark.parametrize("order", [1, -1])
def test_shards_that_record_different_settings_are_refused(order):
    shards = [
        shard("a.jsonl", "0-1000", IN_THOUSANDTHS, [0, 1, 2]),
        shard("b.jsonl", "pixels", TRUTH, [3]),
    ][::order]
    assert_says(refusal(shards), "a.jsonl", "b.jsonl", "0-1000", "pixels", "--set coords=")
    assert value(score(shards, coords="0-1000"), "ACC@0.9") == 3 / 4


def test_rows_of_one_file_must_agree_too():
    first = shard("a.jsonl", "0-1000", IN_THOUSANDTHS, [0, 1]).read_text()
    second = shard("b.jsonl", "pixels", TRUTH, [2]).read_text()
    assert_says(refusal(save("both.jsonl", first + second)), "line 3", "line 1", "coords")


def test_what_the_rows_recorded_beats_the_protocol_and_loses_to_a_config():
    file = shard("a.jsonl", "0-1000", IN_THOUSANDTHS, [0])
    assert score(file, protocol="lmms-eval").settings["coords"] == "0-1000"
    assert score(file, config=save("c.yaml", "coords: pixels")).settings["coords"] == "pixels"


def test_benchmark_beats_classes():
    label = np.full((2, 2), 5)
    scorer = Scorer("fewshot", classes="voc", benchmark="coco20i")
    scorer.update(np.ones((2, 2), dtype=int), label, class_id=5)
    run = scorer.result()
    assert (run.settings["benchmark"], run.classes[0]["name"]) == ("coco20i", "airplane")
    assert unused(run) == ["classes"]


@pytest.mark.parametrize(
    ("config", "assignment", "key", "expected"),
    [
        ("concurrency: 2", "eval_batch_size=5", "concurrency", "5"),
        ("out: a", "work_dir=b", "out", "b"),
        ("work_dir: a", "out=b", "out", "b"),
        ("timeout: 9", "generation_config.timeout=3", "timeout", "3.0"),
        ("eval_batch_size: 2\nconcurrency: 7", "model=m", "concurrency", "7"),
        ("use_cache: a\nwork_dir: b", "model=m", "out", "a"),
    ],
)
def test_evalscopes_names_rank_by_their_source(config, assignment, key, expected):
    settings = resolve(EvalSettings, gather(save("c.yaml", config), [assignment]))
    assert str(getattr(settings, key)) == expected


def test_task_config_is_where_evalscope_has_it():
    from refeval.config import TaskConfig as FromConfig

    assert FromConfig is TaskConfig


def some_hits():
    rows = [row([64, 48, 100 + 7 * number, 240], id=number) for number in range(40)]
    return save("p.jsonl", rows)


def test_report_resamples_a_saved_run_with_another_seed():
    first = score(some_hits(), out="run", by="id")
    other = score("p.jsonl", seed=7, by="id")
    assert first.metrics["IoU"].low != other.metrics["IoU"].low
    reported = cli_json("report", "run", "--set", "seed=7")
    for key in ("metrics", "slices", "settings"):
        assert reported[key] == other.summary()[key]
    assert load_run("run").settings["seed"] == 0


def test_a_saved_gate_follows_the_new_interval():
    score(some_hits(), out="run", require="IoU.low>0.1")
    reported = cli_json("report", "run", "--set", "seed=7")
    assert reported["gates"][0]["value"] == reported["metrics"]["IoU"]["low"]


def test_compare_names_what_it_does_not_use(tmp_path):
    run = score(some_hits())
    assert unused(compare(run, run)) == []
    assert unused(compare(run, run, out="saved", name="n", workers=2)) == ["name", "out", "workers"]
    assert not (tmp_path / "saved").exists()


@pytest.mark.parametrize("more", [[], ["p.jsonl"], ["--id", "1"]])
def test_report_names_what_it_does_not_use(more):
    result = cli("report", some_hits(), *more, "--set", "out=saved")
    assert (result.exit_code, "out has no effect" in result.stdout) == (0, True)


def test_a_scorer_names_what_it_does_not_use():
    scorer = Scorer(classes=2, truth="labels", dataset="voc", split="val", name="mine")
    scorer.update([[0, 1]], [[0, 1]])
    assert unused(scorer.result()) == ["dataset", "split", "truth"]


def test_score_names_what_it_does_not_use():
    assert "unused-setting" not in findings(score([row(TRUTH)], workers=1, seed=3))
    run = score([row(TRUTH)], data_dir="data", cluster_timeout=5, encoding="gbk")
    assert unused(run) == ["cluster_timeout", "data_dir", "encoding"]
    assert "images has no effect" in cli("score", some_hits(), "--images", ".").stderr
