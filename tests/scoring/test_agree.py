import pytest
from scipy import stats

from tests.helpers import ROOT, cli, cli_json, save

OURS, THEIRS = [1, 2, 2, 3, 4, 5, 5, 1], [1, 3, 2, 3, 5, 5, 4, 4]


def ratings(ours=OURS, theirs=THEIRS):
    return save(
        "r.jsonl",
        [
            {"id": n, "judge": a, "human": b}
            for n, (a, b) in enumerate(zip(ours, theirs, strict=True))
        ],
    )


def test_on_one_scale():
    summary = cli_json("agree", ratings(), "--human", "human", "--score", "judge")
    by_chance = sum((a - b) ** 2 for a in OURS for b in THEIRS) / 64
    expected = {"Pearson": stats.pearsonr, "Spearman": stats.spearmanr, "Kendall": stats.kendalltau}
    expected = {name: test(OURS, THEIRS).statistic for name, test in expected.items()}
    expected |= {"exact": 4 / 8, "within_one": 7 / 8, "kappa": 1 - 12 / 8 / by_chance}
    assert {name: each["value"] for name, each in summary["metrics"].items()} == pytest.approx(
        expected
    )
    assert all(each["low"] < each["value"] <= each["high"] for each in summary["metrics"].values())
    assert (summary["constant"], summary["disagreements"][0]["id"]) == (
        {"exact": 2 / 8, "within_one": 6 / 8, "kappa": 0},
        "7",
    )


def test_0_to_4_is_not_1_to_5_and_empty_cells_are_counted():
    summary = cli_json(
        "agree",
        ratings([a - 1 for a in OURS], [None, *THEIRS[1:-1], 1]),
        "--human",
        "human",
        "--score",
        "judge",
        "--strict",
        status=1,
    )
    assert (list(summary["metrics"]), summary["counts"]["missing"]) == (
        ["Pearson", "Spearman", "Kendall"],
        1,
    )


def test_constant_and_bad_columns():
    assert cli_json("agree", ratings([3] * 8), "--human", "human", "--score", "judge")["metrics"][
        "Pearson"
    ] == {"value": None}
    assert (
        "line 1"
        in cli("agree", ratings(["good", *OURS[1:]]), "--human", "human", "--score", "judge").stderr
    )
    assert (
        "Did you mean human?"
        in cli("agree", ratings(), "--human", "humans", "--score", "judge").stderr
    )


def test_the_example_config_works():
    assert "largest disagreements" in cli("agree", "-c", ROOT / "configs/agree.yaml").stdout


def test_a_row_of_totals_is_no_rating():
    file = save("r.csv", "id,judge,human\na,1,3\nb,2,2\nc,3,1\nTotal,6,6\n")
    summary = cli_json("agree", file, "--human", "human", "--score", "judge")
    assert (summary["metrics"]["Pearson"]["value"], summary["findings"][0]["code"]) == (
        pytest.approx(-1),
        "not-a-sample",
    )
