import pytest

from refeval import compare, score
from tests.datasets.layouts import write_hub
from tests.endpoint.models import says
from tests.helpers import ELSEWHERE, TRUTH, assert_says, cli, cli_json, refusal, row, save
from tests.servers import serving

ROWS = [
    row(TRUTH if n < 17 else ELSEWHERE, split="val" if n < 10 else "testA", kind="val")
    for n in range(20)
]


@pytest.mark.parametrize(
    ("gate", "passed"),
    [
        ("ACC@0.5>=0.85", True),
        ("ACC@0.5 >= 85%", True),
        ("ACC@0.5>0.85", False),
        ("ACC@0.5<=.85", True),
        ("ACC@0.5.low>=0.85", False),
        ("ACC@0.5.high>0.85", True),
        ("val:IoU>=1", True),
        ("split=testA:IoU>=71%", False),
    ],
)
def test_gates(gate, passed):
    run = score(ROWS, require=gate)
    assert (run.passed, run.gates[0].require) == (passed, gate)


@pytest.mark.parametrize(
    ("gate", "words"),
    [
        ("ACC@0.5>=85", ["between 0 and 1", "0.85 or 85%"]),
        ("ACC@0.5>1", ["between 0 and 1"]),
        ("ACC@.5>=0.8", ["Did you mean ACC@0.5?"]),
        ("ACC@0.5", ["quotes"]),
        ("IoU>=nan", ["number"]),
        ("testB:IoU>=0.5", ["unknown slice", "testA"]),
        ("val:IoU>=0.5", ["several", "split=val"]),
    ],
)
def test_gates_that_are_refused(gate, words):
    assert_says(refusal(ROWS, require=gate, by="kind"), *words)


def test_strict_fails_on_a_warning_alone():
    assert score(ROWS, strict=True).passed
    assert not score([row(None)], strict=True).passed


def outcomes(result):
    return [(gate.require, gate.value, gate.passed) for gate in result.gates]


def in_splits(**hits):
    """Ten samples in each split, of which so many are hits."""
    return [
        row(TRUTH if n < count else ELSEWHERE, id=f"{split}-{n}", split=split)
        for split, count in hits.items()
        for n in range(10)
    ]


# Counts.

# Of 100 samples, 2 have no box and 3 have an error. All five are among the 20 of `dev`.
MIXED = [
    *(row("no idea", split="dev") for _ in range(2)),
    *(row(None, error="timed out", split="dev") for _ in range(3)),
    *(row(TRUTH, split="dev" if n < 15 else "final") for n in range(95)),
]


@pytest.mark.parametrize(
    ("gate", "found", "passed"),
    [
        ("n>=100", 100, True),
        ("n>=101", 100, False),
        ("n>100", 100, False),
        ("n>=1e2", 100, True),
        ("n==100", 100, True),
        ("n == 99", 100, False),
        ("scored==95", 95, True),
        ("missing==0", 0, True),
        ("failed<3", 3, False),
        ("unparsed<=2", 2, True),
        ("unparsed<=1", 2, False),
        ("unparsed<=2%", 2 / 100, True),
        ("unparsed<=1%", 2 / 100, False),
        ("dev:n==20", 20, True),
        ("dev:unparsed<=2%", 2 / 20, False),
        ("final:unparsed==0", 0, True),
    ],
)
def test_a_gate_bounds_a_count_or_its_share(gate, found, passed):
    assert outcomes(score(MIXED, require=gate)) == [(gate, found, passed)]


def test_a_file_that_lacks_most_rows_passes_on_accuracy_and_fails_on_its_count():
    file = save("p.jsonl", [row(TRUTH)] * 5)
    assert cli("score", file, "--require", "ACC@0.5>=0.8").exit_code == 0
    result = cli("score", file, "--require", "ACC@0.5>=0.8,n>=2000")
    assert result.exit_code == 1
    assert "FAILED: n>=2000 (it is 5)" in result.stdout


def test_samples_without_a_prediction_count_as_missing():
    truth = [{"id": n, "truth": TRUTH} for n in range(10)]
    predictions = [{"id": n, "prediction": TRUTH} for n in range(7)]
    run = score(predictions, truth, require=["n==10", "missing<=25%"])
    assert outcomes(run) == [("n==10", 10, True), ("missing<=25%", 3 / 10, False)]
    assert not score(predictions, truth, partial=True, require="n==10").passed


# Every split.


def test_a_star_makes_a_gate_for_each_split():
    run = score(in_splits(dev=10, final=7), require=["ACC@0.5>=0.8", "*:ACC@0.5>=0.8"])
    assert outcomes(run) == [
        ("ACC@0.5>=0.8", 17 / 20, True),
        ("split=dev:ACC@0.5>=0.8", 1, True),
        ("split=final:ACC@0.5>=0.8", 7 / 10, False),
    ]


@pytest.mark.parametrize("gate", ["ACC@0.5>=0.8", "n>=1", "unparsed==0"])
def test_a_split_of_refcoco_that_is_absent_fails(gate):
    assert score(in_splits(val=10, testA=10, testB=10), require=f"*:{gate}").passed
    run = score(in_splits(val=10, testA=10), require=f"*:{gate}")
    assert [each.passed for each in run.gates] == [True, True, False]
    assert outcomes(run)[-1] == (f"split=testB:{gate}", None, False)


def test_a_split_that_was_not_asked_for_is_not_absent():
    run = score(in_splits(val=10, testA=10), split="val,testA", require="*:n==10")
    assert outcomes(run) == [("split=val:n==10", 10, True), ("split=testA:n==10", 10, True)]


def test_the_splits_of_a_named_data_set_are_expected():
    write_hub()
    flags = ["--model", "m", "--datasets", "refcoco", "--mode", "bbox_rec", "--limit", 1]
    flags += ["--set", "local_path=hub", "--require", "*:n>=1"]
    with serving(says("[0, 0, 1, 1]")) as server:
        summary = cli_json("eval", *flags, "--api-url", server.url, status=1)
    assert {gate["require"]: gate["passed"] for gate in summary["gates"]} == {
        "split=val:n>=1": True,
        "split=testA:n>=1": True,
        "split=testB:n>=1": False,
    }


def test_a_star_is_refused_where_there_are_no_splits():
    assert_says(refusal([row(TRUTH)], require="*:IoU>=0.5"), "no splits", "--field split=")


def test_report_holds_a_saved_run_to_the_same_gates():
    score(in_splits(val=10, testA=10), out="run")
    assert cli("report", "run", "--require", "n==20").exit_code == 0
    result = cli("report", "run", "--require", "*:n>=10")
    assert result.exit_code == 1
    assert "FAILED: split=testB:n>=10" in result.stdout


# The signature.


@pytest.mark.parametrize(
    ("rows", "options", "lacking"),
    [
        pytest.param([row(ELSEWHERE)] * 3, {}, 0, id="other predictions"),
        pytest.param([row(TRUTH, truth=ELSEWHERE)] * 3, {}, 1, id="another truth"),
        pytest.param([row(TRUTH)] * 3, {"center": "truth-in-prediction"}, 1, id="another rule"),
        pytest.param([row(TRUTH)] * 2, {}, 2, id="fewer samples, and so another truth"),
    ],
)
def test_a_pinned_signature_holds_only_for_the_same_truth_and_rules(rows, options, lacking):
    gate = f"signature={score([row(TRUTH)] * 3).signature}"
    assert outcomes(score(rows, require=gate, **options)) == [(gate, lacking, lacking == 0)]


@pytest.mark.parametrize(
    ("gate", "passed"),
    [
        ("signature=box|n:20", True),
        ("signature == n:20 | box", True),
        ("signature=n:2", False),
        ("signature=mask", False),
    ],
)
def test_a_gate_may_name_whole_parts_of_the_signature(gate, passed):
    assert score(ROWS, require=gate).passed == passed


# Other commands.


def test_compare_counts_the_samples_in_common_and_the_other_runs_statuses():
    baseline = [row(TRUTH, id=n) for n in range(12)]
    other = [row(TRUTH if n else "no idea", id=n) for n in range(2, 20)] + [row("no idea", id=0)]
    result = compare(baseline, other, partial=True, require=["n>=12", "unparsed==0"])
    assert outcomes(result) == [("n>=12", 11, False), ("unparsed==0", 1, False)]


def test_compare_bounds_the_difference_in_each_split_and_fails_on_an_absent_one():
    result = compare(in_splits(val=8, testA=9), in_splits(val=9, testA=6), require="*:IoU>=-0.1")
    assert outcomes(result) == [
        ("split=val:IoU>=-0.1", pytest.approx(1 / 10), True),
        ("split=testA:IoU>=-0.1", pytest.approx(-3 / 10), False),
        ("split=testB:IoU>=-0.1", None, False),
    ]


def test_compare_tests_each_split_for_a_regression():
    runs = in_splits(dev=0, final=10), in_splits(dev=10, final=0)
    assert compare(*runs, fail_on_regression="IoU").passed
    assert outcomes(compare(*runs, fail_on_regression="*:IoU")) == [
        ("no regression in split=dev:IoU", 1, True),
        ("no regression in split=final:IoU", -1, False),
    ]


def test_compare_checks_the_signature():
    assert compare(ROWS, ROWS, require="signature=box|n:20").passed
    assert not compare(ROWS, ROWS, require="signature=box|n:21").passed


def test_a_count_cannot_be_tested_for_a_regression():
    message = refusal(ROWS, ROWS, using=compare, fail_on_regression="n")
    assert_says(message, "--fail-on-regression", "only a metric", "--require")


def agree(gate):
    rows = [{"judge": n % 5, "human": n % 5 if n else None} for n in range(10)]
    file = save("ratings.jsonl", rows)
    return cli("agree", file, "--human", "human", "--score", "judge", "--require", gate)


def test_agree_counts_its_rows_and_those_without_a_rating():
    result = agree("n==10,n>=11,scored==9,missing<=10%,missing<=9%")
    assert result.exit_code == 1
    assert_says(result.stdout, "passed: n==10", "passed: scored==9", "passed: missing<=10%")
    assert_says(result.stdout, "FAILED: n>=11", "FAILED: missing<=9%")


@pytest.mark.parametrize(
    ("gate", "cause"), [("*:n>=1", "no slices"), ("signature=box", "no signature")]
)
def test_agree_refuses_gates_on_what_it_does_not_have(gate, cause):
    result = agree(gate)
    assert result.exit_code == 2
    assert_says(result.stderr, gate, cause)


# Mistakes.


@pytest.mark.parametrize(
    ("gate", "words"),
    [
        ("n>=50%", ["share of n", "n>=2000"]),
        ("unparsed<=101%", ["0% to 100%"]),
        ("unparsed<=0.01", ["number of samples", "1%"]),
        ("n>=-1", ["whole number"]),
        ("n.low>=2", ["no interval", "Leave out .low"]),
        ("IoU==1", ["== is for counts", ">="]),
        ("unparse<=1%", ["Did you mean unparsed?"]),
        ("*:ACC>=0.5", ["unknown metric"]),
        ("n=20", ["comparisons are", "=="]),
        ("n!=20", ["comparisons are", "=="]),
        ("split=val:IoU", ["quotes"]),
        ("signature=", ["empty", "Copy a run's signature"]),
        ("signature>=1", ["no number", "signature=box"]),
    ],
)
def test_a_bad_gate_is_named_with_a_remedy_and_nothing_is_saved(gate, words, tmp_path):
    assert_says(refusal(ROWS, require=gate, out="run"), gate, *words)
    assert not (tmp_path / "run").exists()
