import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.helpers import ELSEWHERE, TRUTH, assert_says, cli, cli_json, row, save
from tests.reports.pages import EXAMPLES, TASKS, cards_in


def model(name, hits):
    rows = [
        row(TRUTH if hit else ELSEWHERE, id=i, split=["val", "testA"][i % 2])
        for i, hit in enumerate(hits)
    ]
    return save(f"{name}.jsonl", rows)


def save_half_a_run():
    answers = save("a.jsonl", [{"id": 0, "prediction": TRUTH}])
    assert cli("score", answers, "--truth", model("b", [1, 0]), "--out", "run").exit_code == 3


@pytest.mark.parametrize("task", TASKS)
def test_a_saved_run_of_any_task_can_be_reported_and_compared(task):
    scored = cli_json("score", *TASKS[task], "--out", "run")
    assert cli_json("report", "run")["metrics"] == scored["metrics"]
    assert len(cli_json("report", "run", "--worst", 2)["samples"]) == 2
    html = cli("report", "run", "--format", "html").stdout
    assert len(cards_in(html)) == scored["counts"]["total"]
    assert "Not drawn" not in html
    itself = cli_json("compare", "run", "run")["comparisons"][0]["metrics"][scored["headline"]]
    assert (itself["difference"], itself["p"]) == (0, 1)


def test_worst_and_id_show_the_replies():
    path = save(
        "p.jsonl",
        [row("at [64, 48, 320, 240]", id="good"), row("maybe [400, 300, 600, 450]", id="bad")],
    )
    worst = cli("report", path, "--worst", 1).stdout
    assert "maybe [400" in worst
    assert "at [64" not in worst
    assert_says(cli("report", path, "--id", "good").stdout, "at [64", "read, box", "score 1")
    unknown = cli("report", path, "--id", "other")
    assert unknown.exit_code == 2
    assert_says(unknown.stderr, "other", "good")


def test_several_runs_make_one_table_with_the_best_in_bold():
    table = cli(
        "report", model("a", [1, 0, 1, 0]), model("b", [1, 1, 0, 1]), "--format", "markdown"
    ).stdout
    assert_says(table, "| val | testA |", "| a | **100.00** | 0.00 |", "| b | 50.00 | **100.00** |")
    assert "signatures-differ" not in table
    assert_says(
        cli("report", "a.jsonl", model("c", [1, 1])).stdout, "signatures-differ", "n:4", "n:2"
    )


def test_only_gates_asked_for_now_set_the_status():
    assert (
        cli("score", model("a", [1, 0]), "--require", "ACC@0.5>0.9", "--out", "run").exit_code == 1
    )
    gates = [[], ["--require", "ACC@0.5>0.4"], ["--require", "ACC@0.5>0.6"]]
    assert [cli("report", "run", *each).exit_code for each in gates] == [0, 0, 1]


def test_a_damaged_run_is_refused():
    cli("score", model("a", [1, 0]), "--out", "run")
    save("run/run.json", Path("run/run.json").read_text()[:40])
    result = cli("report", "run")
    assert result.exit_code == 2
    assert "run.json" in result.stderr


@pytest.mark.parametrize(
    ("hits", "status", "failed"), [(99, 0, []), (85, 1, ["compare"]), (50, 1, ["compare", "score"])]
)
def test_the_ci_script(hits, status, failed):
    files = model("old", [1] * 100), model("new", [1] * hits + [0] * (100 - hits))
    environment = os.environ | {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    }
    done = subprocess.run(
        ["bash", EXAMPLES / "ci/gate.sh", *files], env=environment, capture_output=True, check=False
    )
    assert done.returncode == status, done.stderr
    assert (
        sorted(
            path.stem for path in Path("reports").glob("*.xml") if "<failure" in path.read_text()
        )
        == failed
    )
    assert "new against old" in Path("reports/summary.md").read_text()


@pytest.mark.parametrize("flags", [["--coords", "0-1000"], ["--partial"]])
def test_scoring_options_do_not_pass_over_a_saved_run_in_silence(flags):
    save_half_a_run()
    result = cli("report", "run", *flags)
    assert result.exit_code == 2
    assert "saved run" in result.stderr


def test_junit_fails_for_an_incomplete_run():
    save_half_a_run()
    assert 'failures="1"' in cli("report", "run", "--format", "junit").stdout
