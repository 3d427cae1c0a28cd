"""The papers' average: the unweighted mean over splits, in summaries, tables, gates and compare."""

import json
from pathlib import Path

import numpy as np
import pytest

from refeval import compare, load_run, score
from tests.helpers import ELSEWHERE, TRUTH, assert_says, cli, cli_json, refusal, rounded, row, save

ACC = "ACC@0.5"


def split(name, hits, size, **more):
    return [row(TRUTH if n < hits else ELSEWHERE, id=n, split=name, **more) for n in range(size)]


def two_splits(small_hits=5):
    return split("val", 40, 40) + split("testA", small_hits, 10)


def width(estimate):
    return estimate.high - estimate.low


def test_each_split_weighs_the_same():
    run = score(two_splits())
    assert (run.metrics[ACC].value, run.average[ACC].value) == (0.9, 0.75)
    assert run.average[ACC].low < 0.75 < run.average[ACC].high
    assert run.summary()["average"][ACC]["value"] == 0.75
    assert run.average.keys() == run.metrics.keys()


def test_a_run_without_splits_has_none():
    run = score([row(TRUTH)])
    assert (run.average, "average" in run.summary()) == ({}, False)
    assert_says(refusal([row(TRUTH)], require=f"Avg:{ACC}>0"), "no splits", "--field split=")


def test_it_follows_the_chosen_splits():
    rows = two_splits() + split("testB", 0, 10)
    assert score(rows).average[ACC].value == 0.5
    assert score(rows, split="testA,testB").average[ACC].value == 0.25
    single = score(rows, split="testA")
    assert single.average == single.metrics


def test_a_metric_that_is_no_mean_is_computed_in_each_split_first():
    def mask(name, pixels, found):
        truth = [[1] * pixels + [0] * (10 - pixels)] * 3
        return {"split": name, "truth": truth, "prediction": [[1] * found + [0] * (10 - found)] * 3}

    run = score([mask("a", 8, 8), mask("a", 2, 1), mask("b", 4, 1)], task="mask")
    assert run.average["cIoU"].value == pytest.approx((9 / 10 + 1 / 4) / 2)


@pytest.mark.parametrize("present", [two_splits(), split("val", 4, 4)])
def test_it_is_undefined_without_a_split_that_was_asked_for(present):
    command = ["score", save("p.jsonl", present), "--split", "val,testA,testB"]
    summary = cli_json(*command)
    assert summary["average"][ACC] == {"value": None}
    assert "testB" in summary["average_undefined"]
    result = cli(*command, "--require", f"average:{ACC}>=0")
    assert result.exit_code == 1
    assert_says(result.stdout, "Avg is undefined", "testB", "--split")


def test_it_is_undefined_if_some_samples_have_no_split():
    run = score([*two_splits(), row(TRUTH, id=0)])
    assert run.average[ACC].value is None
    assert "1 sample has no split" in run.average_undefined


@pytest.mark.parametrize("name", ["average", "Avg", "avg"])
def test_a_gate_on_it(name):
    assert score(two_splits(), require=f"{name}:{ACC}>=0.75").passed
    assert not score(two_splits(), require=f"{name}:{ACC}>0.75").passed
    assert not score(two_splits(), require=f"{name}:{ACC}.low>=0.75").passed
    assert "not of counts" in refusal(two_splits(), require=f"{name}:n>=1")


def test_a_users_slice_of_that_name_wins():
    rows = split("val", 4, 4, level="easy") + split("test", 1, 4, level="average")
    gates = score(rows, by="level", require=[f"average:{ACC}>0", f"Avg:{ACC}>0"]).gates
    assert [gate.value for gate in gates] == [0.25, 0.625]


def test_a_split_called_avg_keeps_its_column():
    file = save("p.jsonl", split("Avg", 1, 4) + split("b", 4, 4))
    table = cli("report", file, file, "--format", "markdown").stdout
    assert_says(table, "| Avg | b | Avg of splits |", "**25.00** | **100.00** | **62.50**")


@pytest.mark.parametrize(
    ("output_format", "words"),
    [
        ("table", ["pooled", "\nAvg  ", "75.00"]),
        ("markdown", ["| Avg |  | 75.00 |", "| pooled | 95% interval | Avg |"]),
        ("latex", ["Avg &  & 75.00"]),
        ("html", [">Avg<", "75.00"]),
        ("csv", ["p,,Avg,50,ACC@0.5,0.75,"]),
    ],
)
def test_every_format_shows_it(output_format, words):
    result = cli("score", save("p.jsonl", two_splits()), "--format", output_format)
    assert_says(result.stdout, *words)


def test_side_by_side_a_run_that_lacks_a_split_has_no_average():
    files = [save("whole.jsonl", two_splits()), save("part.jsonl", split("val", 40, 40))]
    table = cli("report", *files, "--format", "markdown").stdout
    assert_says(table, "| val | testA | Avg |", "**50.00** | **75.00** |", "| n/a | n/a |")


def test_a_run_that_was_saved_without_it_gets_it_from_its_outcomes():
    run = score(two_splits(), out="run")
    assert load_run("run").average == run.average
    summary = json.loads(Path("run/run.json").read_text())
    del summary["average"]
    save("run/run.json", summary)
    assert rounded(cli_json("report", "run")) == rounded(run.summary())


def test_another_seed_resamples_it():
    rows = split("a", 130, 200) + split("b", 31, 70)
    first = score(rows, out="run").summary()["average"]
    again = cli_json("report", "run", "--set", "seed=7")["average"]
    assert again != first
    assert rounded(again) == rounded(score(rows, seed=7).summary()["average"])


def test_the_order_of_rows_has_no_say():
    rows = split("a", 130, 200) + split("b", 31, 70)
    assert score(rows).average == score(rows[::-1]).average


# The interval.


def test_splits_of_the_same_images_are_not_taken_for_twice_the_evidence():
    def on_images(name, prefix):
        return [each | {"image": f"{prefix}{each['id']}.jpg"} for each in split(name, 200, 400)]

    of_one_split = 2 * 1.96 * (0.25 / 400) ** 0.5
    shared = score(on_images("a", "") + on_images("b", "")).average[ACC]
    apart = score(on_images("a", "") + on_images("b", "other")).average[ACC]
    assert width(shared) == pytest.approx(of_one_split, rel=0.1)
    assert width(apart) == pytest.approx(of_one_split / 2**0.5, rel=0.1)


def test_a_small_split_without_a_miss_is_not_certain():
    average = score(split("large", 1000, 2000) + split("small", 5, 5)).average[ACC]
    wilsons_low = 5 / (5 + 1.96**2)
    assert average.low == pytest.approx((0.5 + wilsons_low) / 2, abs=0.005)


def test_intervals_hold_the_true_average_of_splits_that_share_images():
    # An image is hard or easy, in each split that has it. Each split's true rate is 0.6.
    random = np.random.default_rng(0)
    draws = 200
    covered = 0
    for _ in range(draws):
        rates = random.choice([0.25, 0.95], 100)
        rows = []
        for name, images in {"a": range(60), "b": range(60), "c": range(60, 100)}.items():
            for image in [*images, *images]:
                answer = TRUTH if random.random() < rates[image] else ELSEWHERE
                rows.append(row(answer, id=len(rows), split=name, image=f"{image}.jpg"))
        average = score(rows, coords="pixels").average[ACC]
        covered += average.low <= 0.6 <= average.high
    assert 0.91 <= covered / draws <= 0.99


# Comparing.


def test_compare_tests_the_difference_of_the_averages():
    # Ten more hits in a large split hide ten fewer in a small one.
    before = split("large", 100, 200) + split("small", 15, 20)
    after = split("large", 110, 200) + split("small", 5, 20)
    result = compare(before, after, fail_on_regression=[ACC, f"average:{ACC}"])
    change = result.comparisons[0].average[ACC]
    assert (change.baseline, change.value, change.difference) == pytest.approx((0.625, 0.4, -0.225))
    assert change.low < -0.225 < change.high < 0
    assert change.p < 0.01
    assert [gate.passed for gate in result.gates] == [True, False]
    assert compare(before, after, require=f"Avg:{ACC}>=-0.225").passed
    assert not compare(before, after, require=f"Avg:{ACC}>=-0.22").passed

    twice = compare(before, after, after).comparisons[0].average[ACC]
    assert twice.p == pytest.approx(2 * change.p)
    files = [save("a.jsonl", before), save("b.jsonl", after)]
    assert_says(cli("compare", *files).stdout, "\nAvg  ", "-22.50")
    assert f"b,Avg:{ACC},-0.22" in cli("compare", *files, "--format", "csv").stdout


def test_compare_has_no_average_if_the_runs_share_only_some_splits():
    files = [save("a.jsonl", two_splits()), save("b.jsonl", split("val", 40, 40))]
    result = cli("compare", *files, "--partial", "--require", f"average:{ACC}>=0")
    assert result.exit_code == 1
    assert_says(result.stdout, "Avg is undefined", "share no sample of testA")
