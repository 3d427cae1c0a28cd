"""Each side of the numbers that decide a file's task, a join, a warning, a gate or a comparison."""

import json
from pathlib import Path

import pytest

from refeval import compare, load_run, score
from tests.helpers import ELSEWHERE, TRUTH, findings, refusal, row, save

BOX_AS_TEXT = str(TRUTH)
CAPTION = "a man in a hat"


# The task. A file of captions that is taken for boxes is refused for its truth.


def captions(replies):
    return [{"prediction": reply, "truth": CAPTION} for reply in replies]


def test_replies_are_boxes_if_one_in_five_of_the_first_200_is():
    assert score(captions([CAPTION] * 161 + [BOX_AS_TEXT] * 99)).task == "caption"
    assert "not one box" in refusal(captions([CAPTION] * 160 + [BOX_AS_TEXT] * 40))


def test_the_task_is_inferred_from_the_first_200_rows():
    assert "not one box" in refusal(captions([None] * 199 + [BOX_AS_TEXT]))
    assert score(captions([None] * 200 + [BOX_AS_TEXT])).task == "caption"


def test_truths_are_boxes_if_half_of_the_first_20_are():
    words = {"query": "it", "prediction": CAPTION, "truth": CAPTION}
    box = words | {"truth": BOX_AS_TEXT}
    assert "not one box" in refusal([words] * 10 + [box] * 10 + [words])
    assert score([words] * 11 + [box] * 20).task == "caption"


# Ids and sizes.


def sharing_ids(column, expressions):
    """Make rows of so many different expressions under 100 ids, and repeat the first row."""
    rows = [row(TRUTH, query=f"cup {n}") | {column: n % 100} for n in range(expressions)]
    return [*rows, rows[0]]


@pytest.mark.parametrize(("column", "most"), [("question_id", 100), ("sent_id", 150)])
def test_ids_may_repeat_if_they_cover_enough_expressions_to_be_no_sample_s(column, most):
    assert "is repeated" in refusal(sharing_ids(column, most))
    assert "id" not in score(sharing_ids(column, most + 1)).settings["field"]


def test_two_seeds_may_each_answer_every_sample():
    rows = [{"id": "a", "seed": seed, "prediction": TRUTH} for seed in (1, 2)]
    truth = [{"id": "a", "truth": TRUTH}]
    assert score(rows, truth).counts["scored"] == 2
    assert "repeated" in refusal([rows[0], rows[0]], truth)


@pytest.mark.parametrize(("fits", "does_not"), [(1, 0.99), (10**6, 10**6 + 1)])
def test_an_image_s_side_is_from_one_to_a_million_pixels(fits, does_not):
    assert score([row(TRUTH, width=fits)]).outcomes[0].size[0] == fits
    assert "not a number of pixels" in refusal([row(TRUTH, width=does_not)])


# Joining.


@pytest.mark.parametrize(("width", "warns"), [(641, False), (641.01, True)])
def test_two_files_may_differ_by_a_pixel_on_an_image_s_size(width, warns):
    predictions = [{"id": "a", "prediction": TRUTH, "width": width, "height": 480}]
    truth = [{"id": "a", "truth": TRUTH, "width": 640, "height": 480}]
    assert ("sizes-differ" in findings(score(predictions, truth))) == warns


def asked(queries):
    return [{"image": f"{n}.jpg", "query": q, "prediction": TRUTH} for n, q in enumerate(queries)]


def annotated(queries):
    return [{"image": f"{n}.jpg", "query": q, "truth": TRUTH} for n, q in enumerate(queries)]


def test_a_file_has_no_prompts_if_90_percent_of_its_queries_are_expressions():
    truth = annotated(["man"] * 100)
    assert score(asked(["man"] * 89 + [CAPTION] * 11), truth).complete
    assert "10 rows is not in" in refusal(asked(["man"] * 90 + [CAPTION] * 10), truth)


def test_it_takes_20_rows_to_rule_out_prompts():
    assert score(asked(["man"] * 18 + [CAPTION]), annotated(["man"] * 19)).complete
    assert "1 row is not in" in refusal(asked(["man"] * 19 + [CAPTION]), annotated(["man"] * 20))


@pytest.mark.parametrize(("letters", "is_found"), [(100, True), (101, False)])
def test_expressions_may_share_the_first_100_letters_of_a_word(letters, is_found):
    # If the word is cut, nothing tells the expression from the template, which is longer.
    template = "look " * 30
    expressions = ["a" * letters + "x", "a" * letters + "y"]
    truth = annotated(expressions) + annotated([template] * 2)
    run = score(asked([template + expression for expression in expressions]), truth)
    assert (run.outcomes[0].query == expressions[0]) == is_found


@pytest.mark.parametrize(
    ("unknown", "blamed"), [(50, "the image and query of"), (51, "the uid of")]
)
def test_the_ids_are_blamed_if_image_and_query_miss_most_rows_too(unknown, blamed):
    predictions = asked(["dog"] * unknown + ["man"] * (100 - unknown))
    predictions = [sample | {"uid": f"p{n}"} for n, sample in enumerate(predictions)]
    truth = [sample | {"uid": f"t{n}"} for n, sample in enumerate(annotated(["man"] * 100))]
    assert blamed in refusal(predictions, truth)


# Samples without an answer.


@pytest.mark.parametrize(("start", "status"), [("Server ", "failed"), ("Network ", "unparsed")])
def test_a_reply_is_an_error_s_text_if_its_first_12_characters_say_so(start, status):
    assert score([row(f"{start}error", error="timeout")]).outcomes[0].status == status


@pytest.mark.parametrize(("unparsed", "warns"), [(49, False), (50, True)])
def test_unparsed_replies_are_many_from_5_percent(unparsed, warns):
    run = score([row("no idea")] * unparsed + [row(TRUTH)] * (1000 - unparsed))
    assert ("many-unparsed" in findings(run)) == warns


# Gates and comparisons.


@pytest.mark.parametrize(("short_by", "passed"), [(0.4e-12, True), (0.6e-12, False)])
def test_a_gate_rounds_its_value_to_12_decimals(short_by, passed):
    rows = [row([0, 0, 100 * (0.85 - short_by), 100], truth=[0, 0, 100, 100])]
    assert score(rows, require="IoU>=0.85").passed == passed


def test_a_regression_fails_its_gate_at_a_p_value_below_5_percent():
    # The sign test gives 13 broken against 4 fixed p = 0.049, so the seed decides the side.
    before = score([row(TRUTH if n < 13 else ELSEWHERE, id=n) for n in range(17)])
    after = score([row(ELSEWHERE if n < 13 else TRUTH, id=n) for n in range(17)])
    verdicts = set()
    for seed in range(40):
        comparison = compare(before, after, fail_on_regression="ACC@0.5", seed=seed)
        assert comparison.passed == (comparison.comparisons[0].metrics["ACC@0.5"].p >= 0.05)
        verdicts.add(comparison.passed)
    assert verdicts == {True, False}


@pytest.mark.parametrize(
    ("change", "better", "worse"),
    [(-1.01e-9, [], ["a"]), (-0.99e-9, [], []), (0.99e-9, [], []), (1.01e-9, ["a"], [])],
)
def test_a_sample_s_score_must_move_by_a_billionth_to_have_changed(change, better, worse):
    rows = [{"id": name, "prediction": name, "truth": name} for name in ("a", "b")]
    baseline = score(rows, out="run")
    outcomes = list(map(json.loads, Path("run/outcomes.jsonl").read_text().splitlines()))
    outcomes[0]["score"] += change
    save("run/outcomes.jsonl", outcomes)
    result = compare(baseline, "run").comparisons[0]
    assert (result.fixed, result.broken) == (better, worse)


def test_a_saved_headline_may_be_a_millionth_off_its_outcomes():
    summary = score([row(TRUTH), row(ELSEWHERE)], out="run").summary()

    def stating(headline):
        summary["metrics"]["ACC@0.5"]["value"] = headline
        return save("run/run.json", summary)

    assert load_run(stating(0.5 + 0.99e-6)).counts["total"] == 2
    assert "not of one run" in refusal(stating(0.5 + 1.01e-6), using=load_run)
