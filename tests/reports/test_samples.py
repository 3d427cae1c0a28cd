"""Choosing samples and exporting them, and parts of saved runs."""

import csv
import gzip
import io
import json
import shutil
from pathlib import Path

import pytest

from refeval import load_run
from tests.helpers import (
    ELSEWHERE,
    ROOT,
    TRUTH,
    assert_says,
    cli,
    cli_json,
    lines,
    rounded,
    row,
    save,
)
from tests.reports.pages import TASKS, cards_in, html_of

NEAR = [64, 48, 320, 130]
ROWS = [
    row(TRUTH, id=1, split="val", score="mine"),
    row(ELSEWHERE, id=2, split="val", nested={"a": [1]}),
    row(f"=1+1\r\n{NEAR}", id=1, split="testA", note="-5"),
    row("@no", id=2, split="testA"),
]


def exported(*arguments, status=0):
    result = cli(*arguments)
    assert result.exit_code == status, result.stderr
    return [json.loads(line) for line in result.stdout.splitlines()]


def test_the_flat_table_has_every_column_in_every_row():
    samples = exported("report", save("p.jsonl", ROWS), "--export", "jsonl")
    assert len({tuple(sample) for sample in samples}) == 1
    assert [sample["ACC@0.5"] for sample in samples] == [1, 0, 0, 0]
    assert [sample["IoU"] for sample in samples] == pytest.approx([1, 0, 82 / 192, 0])
    assert [sample["read.box"] for sample in samples] == [TRUTH, ELSEWHERE, NEAR, None]
    assert (samples[0]["score"], samples[0]["tag.score"]) == (1, "mine")


def test_exported_csv_keeps_lines_and_runs_no_formula():
    rows = [each | {"=header": "+x"} for each in ROWS]
    content = cli("report", save("p.jsonl", rows), "--export", "csv").stdout_bytes.decode()
    samples = list(csv.DictReader(io.StringIO(content, newline="")))
    assert [each["prediction"] for each in samples[2:]] == [f"'=1+1\r\n{NEAR}", "'@no"]
    assert (samples[2]["note"], samples[0]["'=header"]) == ("-5", "'+x")
    assert json.loads(samples[0]["truth"]) == TRUTH


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ([], [0, 1, 2, 3]),
        (["--only", "misses"], [1, 2, 3]),
        (["--only", "Wrong place,near_miss"], [1, 2]),
        (["--only", "unparsed"], [3]),
        (["--only", "misses", "--split", "testA"], [2, 3]),
        (["--where", "id=2"], [1, 3]),
        (["--worst", 2], [1, 3]),
        (["--id", "testA/1"], [2]),
        (["--id", "1"], [0, 2]),
    ],
)
@pytest.mark.parametrize("source", ["p.jsonl", "run"])
def test_original_rows(source, flags, expected):
    cli("score", save("p.jsonl", ROWS), "--out", "run")
    assert exported("report", source, "--export", "rows", *flags) == [ROWS[n] for n in expected]


def test_original_rows_of_shards_that_are_joined_to_annotations():
    answers = [
        {"id": number, "prediction": box}
        for number, box in ((3, ELSEWHERE), (1, TRUTH), (0, ELSEWHERE), (1, NEAR))
    ]
    save("shards/0.json", {"results": answers[:2]})
    save("shards/1.jsonl.gz", gzip.compress(lines(answers[2:]).encode()))
    truth = save("truth.jsonl", [{"id": number, "truth": TRUTH} for number in range(4)])
    flags = ["--truth", truth, "--set", "repeats=last", "--only", "misses", "--export", "rows"]
    assert exported("report", "shards", *flags, status=3) == [answers[0], *answers[2:]]
    assert "1 sample has no row" in cli("report", "shards", *flags).stderr


def test_original_rows_get_the_split_that_their_files_name_gave():
    for split in ("val", "testA"):
        save(f"shards/{split}.jsonl", [row(TRUTH, id=1)])
    rows = exported("report", "shards", "--export", "rows")
    assert rows == [row(TRUTH, id=1, split=split) for split in ("testA", "val")]


def test_a_saved_run_keeps_a_nested_column_only_if_it_was_sliced_by_it():
    rows = [row(TRUTH, id=n, meta={"kind": "ab"[n], "other": n}) for n in range(2)]
    cli("score", save("p.jsonl", rows), "--by", "meta.kind", "--out", "run")
    assert cli_json("report", "run", "--where", "meta.kind=a")["counts"]["total"] == 1
    assert "give the predictions" in cli("report", "run", "--where", "meta.other=0").stderr


def test_original_rows_need_their_file_unchanged():
    cli("score", save("p.jsonl", ROWS), "--out", "run")
    save("p.jsonl", ROWS[::-1])
    result = cli("report", "run", "--export", "rows")
    assert (result.exit_code, result.stdout) == (2, "")
    assert_says(result.stderr, "p.jsonl", "has changed")
    assert len(exported("report", "run", "--export", "jsonl")) == 4


def test_an_unknown_cause_is_refused():
    assert "wrong-place" in cli("report", save("p.jsonl", ROWS), "--only", "wrong").stderr


@pytest.mark.parametrize(
    "output_format", ["table", "markdown", "latex", "json", "html", "csv", "junit"]
)
def test_worst_works_in_every_format_or_says_that_it_does_not(output_format):
    result = cli("report", save("p.jsonl", ROWS), "--worst", 1, "--format", output_format)
    if output_format in ("csv", "junit"):
        assert_says(result.stderr, "worst has no effect", "--export")
    elif output_format == "html":
        assert list(cards_in(result.stdout)) == ["val/2"]
    else:
        assert ("400" in result.stdout, "=1+1" in result.stdout) == (True, False)


# Comparisons.


@pytest.fixture
def two_runs():
    answers = [ELSEWHERE, TRUTH, TRUTH, "?"]
    new = [each | {"prediction": box} for each, box in zip(ROWS, answers, strict=True)]
    return save("old.jsonl", ROWS), save("new.jsonl", new)


def test_a_comparison_names_a_sample_with_its_split(two_runs):
    [versus] = cli_json("compare", *two_runs)["comparisons"]
    assert (versus["fixed"], versus["broken"]) == (["val/2", "testA/1"], ["val/1"])
    steps = cli("compare", *two_runs, "--id", "val/1").stdout
    assert_says(steps, "old, val/1: scored, score 1", "new, val/1: scored, score 0")


def test_a_comparison_exports_what_changed(two_runs):
    samples = exported("compare", *two_runs, "--export", "jsonl")
    assert [(each["change"], each["baseline.cause"], each["cause"]) for each in samples] == [
        ("broken", None, "wrong-place"),
        ("fixed", "near-miss", None),
        ("fixed", "wrong-place", None),
    ]
    rows = exported("compare", *two_runs, "--export", "rows", "--only", "fixed,wrong-place")
    assert rows == [ROWS[1] | {"prediction": TRUTH}]
    assert list(cards_in(html_of("compare", *two_runs, "--only", "broken"))) == ["val/1"]


@pytest.mark.parametrize("output_format", ["table", "markdown", "latex", "csv", "html"])
def test_a_comparison_shows_all_splits(output_format):
    rows = [row(TRUTH, id=number, split=f"s{number}") for number in range(8)]
    text = cli("compare", save("a.jsonl", rows), save("b.jsonl", rows), "--format", output_format)
    assert_says(text.stdout, *(f"split=s{number}" for number in range(8)))


@pytest.mark.parametrize(
    ("images", "others", "written"), [(40, 1, "≤ 0.001"), (40, 3, "≤ 0.003"), (7, 1, " 0.0")]
)
def test_the_least_p_is_written_as_a_bound(images, others, written):
    old = save("old.jsonl", [row(ELSEWHERE, id=number) for number in range(images)])
    new = [
        save(f"{n}.jsonl", [row(TRUTH, id=number) for number in range(images)])
        for n in range(others)
    ]
    line = next(each for each in cli("compare", old, *new).stdout.splitlines() if "ACC@0.5" in each)
    assert (written in line[-8:], "≤" in line) == (True, images == 40)


# Parts of saved runs.


@pytest.mark.parametrize("task", TASKS)
def test_a_part_of_a_saved_run_is_as_if_it_were_scored(task):
    cli("score", *TASKS[task], "--out", "run")
    where = ["--where", "id=" + ",".join(each.id for each in load_run("run").outcomes[::2])]
    part = cli_json("report", "run", *where)
    scored = cli_json("score", *TASKS[task], *where)
    for key in (
        "signature",
        "counts",
        "metrics",
        "slices",
        "causes",
        "average",
        "classes",
        "spread",
    ):
        assert rounded(part.get(key)) == rounded(scored.get(key)), key


def test_a_split_of_a_saved_run_needs_no_file():
    cli("score", save("p.jsonl", ROWS), "--require", "n==4", "--out", "run")
    Path("p.jsonl").unlink()
    part = cli_json("report", "run", "--split", "val")
    assert (part["metrics"]["ACC@0.5"]["value"], part["gates"]) == (0.5, [])
    assert [finding["code"] for finding in part["findings"]] == ["run-narrowed"]
    assert_says(cli("report", "run", "--split", "test").stderr, "no split test", "val, testA")


def test_a_part_of_the_first_releases_run_can_be_compared_with_a_new_one():
    shutil.copytree(ROOT / "tests/released/format-1/runs/box", "old")
    outcomes = load_run("old").outcomes
    rows = [{"id": each.id, "prediction": each.truth, "truth": each.truth} for each in outcomes]
    where = ["--where", f"id={outcomes[0].id}"]
    [versus] = cli_json("compare", "old", save("p.jsonl", rows), *where)["comparisons"]
    assert (versus["samples"], versus["metrics"]["IoU"]["value"]) == (1, 1)
    assert "signatures-differ" not in cli("report", "old", "p.jsonl", *where).stdout
    assert "Give the predictions" in cli("report", "old", "--export", "rows").stderr
