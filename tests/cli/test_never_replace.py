"""A file that refeval did not write is never replaced. Its own earlier output is."""

import json
import shutil
from pathlib import Path

import pytest
from PIL import Image

from refeval import load_run
from tests.endpoint.models import observer, says
from tests.helpers import ROOT, TRUTH, assert_says, cli, cli_json, lines, row, save
from tests.labels.trees import snapshot
from tests.servers import serving

RELEASED = ROOT / "tests/released/format-1"
EVAL = ["eval", "-c", "eval.yaml", "--set", "require=n>=1"]
JUDGE = ["judge", "items.jsonl", "--model", "m"]
EPISODES = ["episodes", "voc", "--fold", 0, "--min-pixels", 1, "--count", 4]

USERS_FILES = {
    "text": "notes on the run",
    "rows": lines([row(TRUTH, id=1, status="done", format="xyxy")]),
    "versioned rows": lines([{"format": 1, "day": "Monday"}]) + "to be continued",
    "summary": json.dumps({"name": "mine", "task": "box", "accuracy": 0.9}, indent=2),
    "binary": b"\x80\x04\x00\xff",
}
each_kind_of_file = pytest.mark.parametrize("content", USERS_FILES.values(), ids=USERS_FILES)


@pytest.fixture(autouse=True)
def what_the_first_release_wrote(in_scratch_folder):
    shutil.copytree(RELEASED, ".", dirs_exist_ok=True)
    save("p.jsonl", [row(TRUTH, id="new")])


def assert_refused(file, *command, flag="--out"):
    """The command names the file, asks for another place, and changes nothing on disk."""
    before = snapshot()
    result = cli(*command)
    assert (result.exit_code, result.stdout) == (2, "")
    assert_says(" ".join(result.stderr.split()), str(file), "did not write", f"{flag} another")
    assert snapshot() == before


def rows_in(path):
    return [json.loads(line) for line in Path(path).read_text().splitlines()]


# score.


@each_kind_of_file
@pytest.mark.parametrize("name", ["run.json", "outcomes.jsonl"])
def test_score_keeps_a_users_file(name, content):
    assert_refused(save(f"mine/{name}", content), "score", "p.jsonl", "--out", "mine")


def test_score_stops_before_it_reads_its_input():
    broken = save("broken.jsonl", "{")
    assert_refused(save("mine/run.json", {"lr": 0.1}), "score", broken, "--out", "mine")


def test_score_keeps_a_folder_and_a_linked_file_of_that_name():
    save("folder/run.json/inner.txt", "mine")
    assert_refused("folder/run.json", "score", "p.jsonl", "--out", "folder")
    Path("link").mkdir()
    Path("link/run.json").symlink_to(save("mine.json", {"lr": 0.1}).absolute())
    assert_refused("link/run.json", "score", "p.jsonl", "--out", "link")


@pytest.mark.parametrize("task", ["box", "caption", "mask", "semantic", "fewshot", "judge"])
def test_score_replaces_a_run_of_the_first_release_and_then_its_own(task):
    folder = Path("runs", task)
    notes = save(folder / "notes.txt", "mine")
    for name in ("first", "second"):
        cli_json("score", "p.jsonl", "--name", name, "--out", folder)
        run = load_run(folder)
        assert (run.name, [each.id for each in run.outcomes]) == (name, ["new"])
    assert notes.read_text() == "mine"


@each_kind_of_file
def test_write_config_keeps_a_users_file(content):
    file = save("mine.yaml", content)
    command = ["score", "p.jsonl", "--out", "new", "--write-config", file]
    assert_refused(file, *command, flag="--write-config")


def test_write_config_does_not_replace_a_file_of_the_same_run():
    result = cli("score", "p.jsonl", "--out", "new", "--write-config", "new/run.json")
    assert result.exit_code == 2
    assert_says(result.stderr, "new/run.json", "--write-config")
    assert load_run("new").counts["scored"] == 1


# eval and judge.


@each_kind_of_file
@pytest.mark.parametrize(
    ("command", "name"),
    [
        (EVAL, "predictions.jsonl"),
        (EVAL, "run.json"),
        (JUDGE, "verdicts.jsonl"),
        (JUDGE, "outcomes.jsonl"),
    ],
)
def test_no_model_is_asked_where_its_replies_would_replace_a_users_file(command, name, content):
    file = save(f"mine/{name}", content)
    with serving(observer) as server:
        assert_refused(file, *command, "--api-url", server.url, "--out", "mine")
    assert server.seen == []


@each_kind_of_file
@pytest.mark.parametrize("command", [EVAL, JUDGE], ids=["eval", "judge"])
def test_a_users_journal_is_kept(command, content):
    file = save("mine/journal.jsonl", content)
    before = file.read_bytes()
    with serving(observer) as server:
        result = cli(*command, "--api-url", server.url, "--out", "mine")
    assert (result.exit_code, server.seen, file.read_bytes()) == (2, [], before)
    assert_says(" ".join(result.stderr.split()), str(file), "another folder")


def test_a_later_releases_journal_is_kept_and_a_cut_off_one_is_begun_again():
    later = save("later/journal.jsonl", [{"format": 2}])
    cut_off = save("cut/journal.jsonl", '{"form')
    with serving(observer) as server:
        refused = cli(*JUDGE, "--api-url", server.url, "--out", "later")
        cli_json(*JUDGE, "--api-url", server.url, "--out", "cut")
    assert (refused.exit_code, rows_in(later)) == (2, [{"format": 2}])
    assert "Upgrade refeval" in refused.stderr
    assert rows_in(cut_off)[0] == {"format": 1}


def test_eval_replaces_the_predictions_of_the_first_release_and_then_its_own():
    for model in ("first", "second"):
        with serving(says("[1, 2, 30, 40]")) as server:
            cli_json(*EVAL, "--api-url", server.url, "--model", model)
        assert [each["model"] for each in rows_in("eval/predictions.jsonl")] == [model] * 2


def test_judge_replaces_the_verdicts_of_the_first_release_and_then_its_own():
    for model in ("first", "second"):
        with serving(observer) as server:
            cli_json(*JUDGE, "--api-url", server.url, "--model", model, "--out", "judge")
        assert [each["judge"] for each in rows_in("judge/verdicts.jsonl")] == [model]


def test_a_dry_run_keeps_a_users_numbered_file_and_replaces_its_own():
    assert_refused(save("mine/dry-run/0.txt", "mine"), *EVAL, "--dry-run", "--out", "mine")
    for word in ("Find", "Locate"):
        cli_json(*EVAL, "--dry-run", "--set", f"prompt={word} {{query}}")
        assert Path("eval/dry-run/0.txt").read_text().startswith(word)


# Commands that only print.


@pytest.mark.parametrize(
    "command",
    [
        ["compare", "p.jsonl", "p.jsonl"],
        ["report", "p.jsonl"],
        ["agree", "ratings.csv", "--human", "human", "--score", "judge"],
    ],
    ids=lambda command: command[0],
)
def test_a_command_that_prints_has_no_out_and_says_how_to_save(command):
    save("ratings.csv", "judge,human\n1,1\n2,3\n3,3\n")
    file = save("mine.md", "mine")
    before = snapshot()
    result = cli(*command, "--out", file)
    assert result.exit_code == 2
    assert "> FILE" in result.stderr
    assert cli(*command).exit_code == 0
    assert snapshot() == before


@pytest.mark.parametrize("command", [["compare", "p.jsonl"], ["report"]], ids=["compare", "report"])
def test_compare_and_report_write_nothing_for_a_config_that_names_places(command):
    save("mine/run.json", {"lr": 0.1})
    config = save("score.yaml", "out: mine\nwrite_config: score.yaml\n")
    before = snapshot()
    summary = cli_json(*command, "p.jsonl", "-c", config)
    messages = " ".join(each["message"] for each in summary["findings"])
    assert_says(messages, "out has no effect", "write_config has no effect")
    assert snapshot() == before


# episodes.


@each_kind_of_file
@pytest.mark.parametrize("out", ["mine", "mine/episodes.jsonl"])
def test_episodes_keeps_a_users_list(out, content):
    assert_refused(save("mine/episodes.jsonl", content), *EPISODES, "--out", out)


def test_episodes_keeps_our_list_once_predictions_are_added_to_it():
    rows = [each | {"prediction": "a.png"} for each in rows_in("episodes.jsonl")]
    assert_refused(save("episodes.jsonl", rows), *EPISODES, "--out", "episodes.jsonl")


def test_episodes_replaces_the_list_of_the_first_release_and_then_its_own():
    for seed in (1, 2):
        assert cli(*EPISODES, "--seed", seed, "--out", "episodes.jsonl").exit_code == 0
        assert {each["seed"] for each in rows_in("episodes.jsonl")} == {seed}


# fix-labels.


@pytest.mark.parametrize(
    ("name", "size"),
    [("photo.jpg", (640, 480)), ("photo.png", (640, 480)), ("as-wide.png", (1240, 930))],
)
def test_no_label_is_repaired_where_the_preview_would_replace_a_photo(name, size):
    Image.new("RGB", size, "green").save(name)
    assert cli("fix-labels", "voc", "--undo").exit_code == 0
    assert_refused(name, "fix-labels", "voc", "--preview", name, flag="--preview")


def test_the_preview_replaces_that_of_the_first_release_and_then_its_own():
    preview = Path("preview.png")
    for _ in range(2):
        save(preview, preview.read_bytes() + b"stale")
        assert cli("fix-labels", "voc", "--preview", preview).exit_code == 0
        assert not preview.read_bytes().endswith(b"stale")
