"""Slices that explain: crossed columns, derived columns, and --where."""

from pathlib import Path

import numpy as np
import pytest

from refeval import compare, score
from refeval.core.run import as_json
from tests.helpers import (
    ELSEWHERE,
    TRUTH,
    assert_says,
    cli,
    cli_json,
    findings,
    refusal,
    rounded,
    row,
    save,
    value,
    warnings,
)

ACC = "ACC@0.5"
ROWS = [
    row(TRUTH, id=0, group="Dev", ui_type="text"),
    row(ELSEWHERE, id=1, group="Dev", ui_type="text"),
    row(ELSEWHERE, id=2, group="Dev", ui_type="icon"),
    row(TRUTH, id=3, group="CAD", ui_type="icon"),
    row(TRUTH, id=4, group="OS", ui_type="text"),
]


def sizes(run, field):
    return {name: part.counts["total"] for name, part in run.slices[field].items()}


def ids(run):
    return [int(outcome.id) for outcome in run.outcomes]


def without(rows, *keys):
    return [{key: cell for key, cell in each.items() if key not in keys} for each in rows]


# Crossing.


def test_crossed_columns_have_a_slice_for_each_pair_that_occurs():
    run = score(ROWS, by="group+ui_type", require=f"Dev+text:{ACC}>=0.5")
    expected = [("CAD+icon", 1), ("Dev+icon", 1), ("Dev+text", 2), ("OS+text", 1)]
    assert list(sizes(run, "group+ui_type").items()) == expected
    assert run.gates[0].value == 0.5


def test_saved_runs_are_crossed_in_report_and_compare():
    score(ROWS, out="run")
    field = "group+ui_type+object_size"
    report = cli_json("report", "run", "--by", field)
    assert report["slices"][field]["Dev+text+medium"]["metrics"][ACC]["value"] == 0.5
    assert "Dev+text+medium" in cli("report", "run", "--by", field, "--format", "html").stdout
    perfect = [each | {"prediction": TRUTH} for each in ROWS]
    slices = compare("run", perfect, by=field).comparisons[0].slices
    assert slices[field]["Dev+text+medium"][ACC].difference == 0.5


def test_a_column_whose_name_holds_a_plus_wins():
    rows = [row(TRUTH, a="1", b="2", **{"a+b": "own", "c++": "yes"})]
    run = score(rows, by=["a+b", "c+++a"])
    assert (sizes(run, "a+b"), sizes(run, "c+++a")) == ({"own": 1}, {"yes+1": 1})


def test_pairs_that_would_be_spelled_alike_stay_apart():
    run = score([row(TRUTH, a="x+y", b="z"), row(TRUTH, a="x", b="y+z")], by="a+b")
    assert sizes(run, "a+b") == {"'x'+'y+z'": 1, "'x+y'+'z'": 1}


def test_the_unknown_part_is_named():
    assert_says(refusal(ROWS, by="group+uitype"), "'uitype'", "ui_type?")


def test_a_crossed_column_may_tell_passes_apart():
    rows = [each | {"model": model} for model in "ab" for each in ROWS]
    assert sizes(score(rows, by="model+ui_type"), "model+ui_type")["b+icon"] == 2


# --where.


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        ("ui_type=icon", [2, 3]),
        (["group=CAD", "group=OS"], [3, 4]),
        ("group=CAD,OS", [3, 4]),
        (["group=Dev,OS", "ui_type=text"], [0, 1, 4]),
        ({"group": ["Dev", "OS"], "ui_type": "text"}, [0, 1, 4]),
        ({"id": 3.0}, [3]),
        ("group+ui_type=Dev+icon,OS+text", [2, 4]),
    ],
)
def test_values_of_one_column_add_up_and_columns_narrow(where, expected):
    assert ids(score(ROWS, where=where)) == expected


def test_a_value_may_hold_a_comma_or_be_empty():
    rows = [row(TRUTH, id=n, kind=kind) for n, kind in enumerate(["a,b", "a", "b", None])]
    assert ids(score(rows, where="kind=a,b")) == [0]
    assert ids(score(rows, where="kind=")) == [3]


def test_a_column_with_a_role_goes_by_its_name_in_the_file():
    rows = [row(TRUTH, id=n, img_path=f"{n}.jpg") for n in range(2)]
    assert ids(score(rows, where="img_path=1.jpg")) == [1]


@pytest.mark.parametrize(
    ("where", "words"),
    [
        ("colour=red", ["--where", "'colour'", "ui_type", "object_size"]),
        ("group=Web", ["'Web'", "OS, CAD, Dev"]),
        (["group=OS", "ui_type=icon"], ["no sample", "--by group+ui_type"]),
        ("icon", ["COLUMN=VALUE"]),
        ({"group": []}, ["no value", "group"]),
    ],
)
def test_what_matches_nothing_is_an_error(where, words):
    assert_says(refusal(ROWS, where=where), *words)


def test_an_annotation_is_missing_only_if_it_is_kept():
    truth = without(ROWS, "prediction")
    predictions = without(ROWS[:3], "truth", "group", "ui_type")
    run = score(predictions, truth, where="group=Dev")
    assert (ids(run), run.complete, warnings(run)) == ([0, 1, 2], True, [])
    assert score(predictions, truth, where="ui_type=icon").counts["missing"] == 1


def test_unanswered_annotations_that_cannot_be_chosen_are_named():
    truth = without(ROWS, "prediction", "ui_type")
    predictions = without(ROWS[:4], "truth")
    run = score(predictions, truth, where="ui_type=icon")
    assert ids(run) == [2, 3]
    assert_says(findings(run)["where-undecided"].message, "1 annotation", "ui_type", "--partial")
    assert warnings(score(predictions, truth, where="ui_type=icon", partial=True)) == []
    assert warnings(score(predictions, truth, where=["ui_type=icon", "group=CAD"])) == []


def test_the_files_total_is_not_held_against_a_part():
    file = save("p.json", {"model": "m", "accuracy": 0.6, "results": ROWS})
    run = score(file, where="group=Dev")
    assert (run.name, run.findings) == ("m", [])
    wrong = save("q.json", {"accuracy": 0.9, "results": ROWS})
    assert warnings(score(wrong, where="group=Dev,CAD,OS")) == ["recorded-score-differs"]


def test_a_splits_size_is_held_against_the_papers_before_choosing():
    rows = [row(TRUTH, id=n, split="val", is_first=n == 0) for n in range(4896)]
    save("data/refcocog/val.jsonl", without(rows, "prediction"))
    catalogue = {"refcocog": {"files": [{"name": "val.jsonl", "split": "val"}]}}
    rows = [each | {"object_id": each["id"]} for each in without(rows, "truth")]
    options = {"dataset": "refcocog", "catalogue": catalogue, "data_dir": "data"}
    run = score(rows, where={"is_first": True}, **options)
    assert (ids(run), warnings(run)) == ([0], [])


def test_a_few_rows_are_read_in_the_space_of_their_file():
    # In thousandths. Alone, the first reply fits its image as pixels too.
    small = row([100, 100, 300, 300], id=0, truth=[64, 48, 192, 144])
    rows = [small] + [row([500, 500, 1000, 1000], id=n, truth=[320, 240, 640, 480]) for n in (1, 2)]
    run = score(rows, where="id=0")
    assert (run.settings["coords"], value(run, "IoU")) == ("0-1000", pytest.approx(1))


def test_it_chooses_one_of_several_models_in_a_file():
    rows = [each | {"model": "a"} for each in ROWS]
    rows += [each | {"model": "b", "prediction": TRUTH} for each in ROWS]
    result = compare(score(rows, where="model=a"), score(rows, where="model=b"))
    assert result.comparisons[0].metrics[ACC].difference == pytest.approx(0.4)
    assert result.findings == []


def test_the_run_and_its_config_record_it():
    flags = ["--where", "group=Dev", "--where", "ui_type=text"]
    result = cli("score", save("p.jsonl", ROWS), *flags, "--out", "run")
    assert "where group=Dev, where ui_type=text" in " ".join(result.stdout.split())
    assert "group=Dev" in Path("run/config.yaml").read_text()
    summary = cli_json("score", "-c", "run/config.yaml")
    assert summary["settings"]["where"] == ["group=Dev", "ui_type=text"]
    assert summary["counts"]["total"] == 2

    assert cli("report", "run", *flags).exit_code == 0
    narrowed = cli_json("report", "run", "--where", "id=0")
    assert narrowed["settings"]["where"] == ["group=Dev", "ui_type=text", "id=0"]
    assert narrowed["counts"]["total"] == 1


# Derived columns.


def slice_of(field, *rows):
    """Name the slice of the first row, which the others only accompany."""
    return next(
        iter(
            score([each | {"id": n} for n, each in enumerate(rows)], where="id=0", by=field).slices[
                field
            ]
        )
    )


@pytest.mark.parametrize(
    ("width", "height", "name"),
    [(128, 127.9, "small"), (64, 256, "medium"), (256, 256, "medium"), (256, 256.1, "large")],
)
def test_an_objects_size_is_the_root_of_its_area(width, height, name):
    box = [0.1, 100.3, 0.1 + width, 100.3 + height]
    assert slice_of("object_size", row(box, truth=box)) == name


def test_a_truth_in_ratios_needs_the_images_size():
    sized = row([0, 0, 0.5, 0.5], truth=[0, 0, 0.5, 0.5])
    assert slice_of("object_size", sized) == "large"
    unsized = without([sized], "width", "height")
    assert_says(refusal(unsized, by="object_size"), "object_size", "0-1", "width")


@pytest.mark.parametrize(
    ("field", "query", "name"),
    [
        ("query_length", "man's t-shirt !", "1-2"),
        ("query_length", "one two three", "3-5"),
        ("query_length", "one two three four five", "3-5"),
        ("query_length", "one two three four five six", "6+"),
        ("spatial_word", "Leftmost dog", "true"),
        ("spatial_word", "dog next to the car", "true"),
        ("spatial_word", "bright laptop", "false"),
        ("ordinal_word", "2nd dog", "true"),
        ("ordinal_word", "the Third dog", "true"),
        ("ordinal_word", "secondhand car 2", "false"),
        ("query_length", "Find this thing: red dog", "1-2"),
        ("query_length", "sign says: stop", "3-5"),
        ("spatial_word", "Give the top left corner of <ref>dog</ref>.", "false"),
    ],
)
def test_what_an_expression_is_like(field, query, name):
    assert slice_of(field, row(TRUTH, query=query)) == name


@pytest.mark.parametrize(
    ("prompt", "queries", "name"),
    [
        ("Locate {} and answer", 20, "1-2"),
        ("Locate {} and answer", 19, "3-5"),
        ("Locate {} now", 20, "3-5"),
    ],
)
def test_a_prompt_that_all_queries_share_is_left_out(prompt, queries, name):
    rows = [row(TRUTH, query=prompt.format(f"dog{n}")) for n in range(queries)]
    assert sizes(score(rows, by="query_length"), "query_length") == {name: queries}


def test_choosing_by_a_derived_column_and_slicing_by_it_agree():
    rows = [row(TRUTH, query=f"Locate dog{n} {'at left ' * (n % 2)}and answer") for n in range(40)]
    run = score(rows, where="query_length=1-2", by="query_length")
    assert sizes(run, "query_length") == {"1-2": 20}


def test_bands_are_in_their_own_order_and_a_row_without_a_query_has_none():
    rows = [row(TRUTH, query=query) for query in (None, "a b c d e f", "a")]
    assert list(score(rows, by="query_length").slices["query_length"]) == ["1-2", "6+", "(none)"]
    assert "--field query=" in refusal(ROWS, by="query_length")


def test_masks_have_the_columns_of_an_expression():
    mask = [[1, 0, 0]] * 3
    rows = [{"query": query, "truth": mask, "prediction": mask} for query in ("left", "dog")]
    assert score(rows, task="mask", where={"spatial_word": True}).outcomes[0].query == "left"


def test_a_users_column_of_the_same_name_wins():
    assert slice_of("object_size", row(TRUTH, object_size="huge")) == "huge"


def test_a_slice_of_many_classes_is_as_if_it_were_scored_alone():
    chance = np.random.default_rng(0)
    rows = []
    for number in range(12):
        truth = chance.integers(60, size=(2, 3))
        rows.append(
            {"id": number, "group": number % 3, "truth": truth, "prediction": truth[:, [0, 1, 1]]}
        )
    run = score(rows, classes=60, by="group")
    for name, part in run.slices["group"].items():
        alone = score(rows, classes=60, where=f"group={name}")
        assert rounded(as_json(part.metrics)) == rounded(as_json(alone.metrics))
