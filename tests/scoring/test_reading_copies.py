"""Columns and rows that copy others, and ids that are spelled in another way."""

import pytest

from refeval import score
from tests.helpers import TRUTH, assert_says, findings, row, value, warnings
from tests.scoring.reading import MISS, box_rows, error_of, followed, numbered, true_box

# The truth, scored against itself.


def beside_a_copy(size, *, copies=None, width=200):
    """Make rows whose `response` is the truth, or nearly. Three in four of `pred_bbox` hit."""
    rows = []
    for number in range(size):
        x1, y1, x2, y2 = truth = true_box(number)
        response = [x1, y1, x1 + width, y2] if copies is None or number < copies else MISS
        answer = [x1 + 9, y1, x2, y2] if number % 4 else MISS
        rows.append({"truth": truth, "response": str(response), "pred_bbox": answer})
    return rows


def test_a_response_that_copies_the_truth_gives_way_to_the_model_s_column():
    assert warnings(score(beside_a_copy(40))) == ["truth-copied"]
    assert value(followed(beside_a_copy(40)), "ACC@0.5") == 0.75


@pytest.mark.parametrize(
    ("rows", "warns"),
    [
        (beside_a_copy(19), False),
        (beside_a_copy(20), True),
        (beside_a_copy(100, copies=94), False),
        (beside_a_copy(100, copies=95), True),
        (beside_a_copy(20, width=197), False),
        (beside_a_copy(20, width=198), True),
    ],
)
def test_a_copy_is_within_a_hundredth_in_95_percent_of_twenty_rows(rows, warns):
    assert ("truth-copied" in warnings(score(rows))) == warns


def test_exact_answers_are_not_doubted_without_another_column_or_if_named():
    assert warnings(score(box_rows([True] * 40))) == []
    assert (
        warnings(score([each | {"pred_bbox": each["truth"]} for each in beside_a_copy(40)])) == []
    )
    assert warnings(score(beside_a_copy(40), field={"prediction": "response"})) == []


def test_among_the_choices_of_an_error_the_copy_comes_last_with_a_caution():
    rows = [
        {"truth": each["truth"], "output": each["response"], "reply": str(each["pred_bbox"])}
        for each in beside_a_copy(40)
    ]
    error = error_of(rows)
    assert error.options == {"field": {"prediction": "reply"}}
    assert str(error).endswith("100.00, but only as one column copies the other.")


@pytest.mark.parametrize(
    ("name", "expected"), [("baseline_box", []), ("gt_2", ["column-mismatch"])]
)
def test_only_a_column_that_is_named_so_is_advised_as_the_truth(name, expected):
    rows = [row(TRUTH if at % 2 else MISS) for at in range(30)]
    for at, each in enumerate(rows):
        each[name] = each["prediction"] if at % 10 else [5, 5, 9, 9]
    assert warnings(score(rows)) == expected


def test_a_misreading_that_the_advice_only_lessens_is_told_once():
    truths = [[200 + at, 20 + at, 400 + at, 120 + at] for at in range(60)]
    answers = [[x1, y1, x2 - x1, y2 - y1] for x1, y1, x2, y2 in truths[:35]]
    answers += [[300, 200, -90, -90]] * 25
    run = score([row(answer, truth=truth) for answer, truth in zip(answers, truths, strict=True)])
    assert warnings(run) == ["coords-mismatch"]
    assert_says(run.findings[0].message, "prediction_format=xywh", "A warning would remain")


# Repeated rows.


def test_an_appended_run_is_noticed_under_ids_that_only_count_the_rows():
    rows = numbered(box_rows([False] * 20) + box_rows([True] * 20))
    run = followed(rows)
    assert (run.counts["total"], value(run, "ACC@0.5")) == (20, 1)
    assert score(rows, repeats="last", field={"id": "id"}).counts == run.counts


def test_ids_that_do_not_count_the_rows_name_different_samples():
    rows = numbered(box_rows([True] * 20) * 2)
    assert warnings(score([each | {"id": 2 * each["id"]} for each in rows])) == []


def of_models(names):
    runs = [(name, box_rows([name == "A"] * 20)) for name in names]
    return numbered(each | {"model": name} for name, rows in runs for each in rows)


def test_two_models_in_one_file_are_each_given_their_number_and_neither_names_the_run():
    run = score(of_models("AB"))
    finding = findings(run)["repeated-rows"]
    assert (run.name, finding.options) == ("predictions", {"by": ["model"]})
    assert finding.message.endswith("would be 100.00 for model A, 0.00 for model B.")


@pytest.mark.parametrize(("names", "end"), [("ABCD", "model D."), ("ABCDE", "D and 1 more.")])
def test_four_slices_are_shown(names, end):
    assert findings(score(of_models(names)))["repeated-rows"].message.endswith(end)


@pytest.mark.parametrize(("padding", "total"), [(1, 31), (2, 30), (7, 30)])
def test_two_first_rows_at_the_end_are_a_sampler_s_padding(padding, total):
    rows = box_rows([True] * 30)
    assert followed(rows + rows[:padding]).counts["total"] == total


def test_a_run_that_starts_over_on_the_same_images_keeps_its_last_rows():
    broken_off = [each | {"query": "a cup"} for each in numbered(box_rows([False] * 5))]
    assert error_of(broken_off + numbered(box_rows([True] * 20))).options == {"repeats": "last"}


def test_shards_that_each_count_their_own_images_are_no_restart():
    rows = box_rows([True] * 25)
    assert error_of(numbered(rows[:5]) + numbered(rows[5:])).options == {"field": {"id": "none"}}


# Ids.


def error_for_ids(spelling, true_spelling):
    predictions = [{"id": spelling.format(at), "prediction": TRUTH} for at in range(5, 15)]
    truths = [{"id": true_spelling.format(at), "truth": TRUTH} for at in range(20)]
    return str(error_of(predictions, truths))


@pytest.mark.parametrize(
    ("spelling", "true_spelling", "says"),
    [
        ("pred_{}", "{}", "the prefix 'pred_': 'pred_5' here is '5' there"),
        ("im{:04}", "im{}", "leading zeros: 'im0005' here is 'im5' there"),
        ("2007_{}_out", "2007_{:03}", "the suffix '_out': '2007_5_out' here is '2007_005' there"),
        ("a{}", "a{}_gt", "the suffix '_gt': 'a5' here is 'a5_gt' there"),
    ],
)
def test_an_error_says_how_the_names_differ(spelling, true_spelling, says):
    assert_says(error_for_ids(spelling, true_spelling), f"differ only by {says}")


@pytest.mark.parametrize(("spelling", "true_spelling"), [("val_{}", "test_{}"), ("x9{}", "x{}")])
def test_other_names_may_be_of_another_data_set(spelling, true_spelling):
    assert_says(error_for_ids(spelling, true_spelling), "same data set and split")


@pytest.mark.parametrize(("dashes", "is_told"), [(39, True), (40, False)])
def test_the_ends_of_a_name_of_over_forty_pieces_are_not_tried(dashes, is_told):
    assert ("differ only by" in error_for_ids("-" * dashes + "{}", "{}")) == is_told
