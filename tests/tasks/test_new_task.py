"""A task is one module and one row of the registry. All else is done for it."""

import pytest
from PIL import Image

from refeval import compare, load_run, score
from refeval.tasks.registry import TASKS, Entry
from tests.helpers import (
    TRUTH,
    assert_says,
    cli,
    cli_json,
    photos_in,
    refusal,
    row,
    save,
    value,
    warnings,
)
from tests.tasks.counting import RECOGNITION


@pytest.fixture(autouse=True)
def registered(monkeypatch):
    monkeypatch.setitem(TASKS, "counting", Entry(RECOGNITION, "tests.tasks.counting:CountingTask"))


def answers(name, replies):
    """Each of the images shows three things."""
    rows = [
        {"id": number, "image": f"{number}.png", "response": reply, "true_count": 3}
        for number, reply in enumerate(replies)
    ]
    return save(f"{name}.jsonl", rows)


MIXED = ["There are 3.", "3", "I see <b>4</b> cups", "no idea"]


def test_it_is_recognised_and_scored():
    run = score(answers("a", MIXED))
    assert (run.task, value(run, "accuracy"), run.counts["unparsed"]) == ("counting", 2 / 4, 1)
    assert {loss.cause: loss.lost for loss in run.causes} == {"too-many": 0.25, "unreadable": 0.25}
    assert score([row(TRUTH)]).task == "box"


def test_its_settings_are_config_keys():
    summary = cli_json("score", answers("a", MIXED), "--set", "tolerance=1")
    assert summary["metrics"]["accuracy"]["value"] == 3 / 4
    assert "tolerance:1" in summary["signature"]
    assert_says(refusal("a.jsonl", tolerance="some"), "tolerance must be a number")


def test_it_joins_annotations():
    truth = save("truth.csv", "id,true_count\n0,3\n1,5\n2,7\n")
    run = score([{"id": 1, "response": "5"}, {"id": 0, "response": "2"}], truth)
    assert (value(run, "accuracy"), run.counts["missing"]) == (1 / 3, 1)


@pytest.mark.parametrize(("gate", "status"), [("accuracy>=50%", 0), ("accuracy>0.5", 1)])
def test_it_can_be_gated(gate, status):
    assert cli("score", answers("a", MIXED), "--require", gate).exit_code == status


def test_it_can_be_saved_and_compared():
    score(answers("good", ["3"] * 20), out="good")
    bad = score(answers("bad", ["3"] * 5 + ["9"] * 15))
    result = compare(load_run("good"), bad, fail_on_regression="accuracy")
    (versus,) = result.comparisons
    assert (versus.metrics["accuracy"].difference, len(versus.broken)) == (-15 / 20, 15)
    assert not result.passed
    assert_says(cli("compare", "good", "bad.jsonl").stdout, "-75.00", "broken: 15")


def test_it_has_a_page_with_a_gallery():
    Image.new("RGB", (8, 8)).save("2.png")
    page = cli("report", answers("a", MIXED), "--format", "html").stdout
    assert (page.count("<article"), len(photos_in(page))) == (4, 1)
    assert_says(page, "Wrong counts", "true count", "I see &lt;b&gt;4&lt;/b&gt; cups")


def test_its_samples_can_be_followed():
    assert_says(cli("report", answers("a", MIXED), "--id", 2).stdout, "read, count: 4", "truth: 3")


# The checks.

TRUE_COUNTS = range(10, 410, 10)


def counted(replies):
    pairs = zip(replies, TRUE_COUNTS, strict=True)
    return [{"response": str(reply), "true_count": count} for reply, count in pairs]


def test_a_weak_model_that_is_read_rightly_gets_no_warning():
    run = score(counted([*TRUE_COUNTS[:8], *[5] * 32]))
    assert (value(run, "accuracy"), warnings(run)) == (8 / 40, [])


def test_its_rival_reading_becomes_tested_advice():
    rows = counted([count - 1 for count in TRUE_COUNTS[:30]] + [5] * 10)
    (finding,) = score(rows).findings
    assert (finding.code, finding.options) == ("off-by-one", {"counts_from": 0})
    assert finding.message == (
        "The model seems to count from 0. "
        "accuracy is 0.00; with --set counts_from=0 it would be 75.00."
    )
    run = score(rows, **finding.options)
    assert (value(run, "accuracy"), warnings(run)) == (30 / 40, [])


def test_its_answers_are_held_against_chance():
    (finding,) = score(counted([TRUE_COUNTS[-1], *TRUE_COUNTS[:-1]])).findings
    assert (finding.code, finding.options) == ("no-better-than-chance", {})
    assert_says(finding.message, "on 40 of them", "the row before it", "about 97.50")


def test_its_errors_carry_whole_advice():
    rows = counted([count - 1 for count in TRUE_COUNTS])
    rows = [{"id": number} | each for number, each in enumerate(rows)]
    message = refusal(rows[:5] + rows)
    assert_says(message, "Tried: --set repeats=last --set counts_from=0 gives accuracy 100.00")
