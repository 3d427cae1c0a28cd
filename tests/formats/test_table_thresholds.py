"""Each side of the numbers that decide where a file's rows are, and which column is which."""

import json

import pytest

from refeval import score
from tests.helpers import TRUTH, findings, refusal, row, save

NO_ROWS = "no column holds"


def beside_settings(results):
    """Save rows beside other objects, so that only their own keys can show them to be rows."""
    settings = [{"temperature": 0}] if isinstance(results, list) else {"temperature": 0}
    return save("run.json", {"settings": settings, "results": results})


def annotations(count):
    return [{"id": f"s{n}", "truth": TRUTH} for n in range(count)]


def test_rows_lie_under_at_most_four_keys():
    assert score(beside_settings({"a": {"b": {"c": [row(TRUTH)]}}})).counts["scored"] == 1
    assert NO_ROWS in refusal(beside_settings({"a": {"b": {"c": {"d": [row(TRUTH)]}}}}))


def test_a_list_of_rows_has_one_among_its_first_five_items():
    def answering_the_last_of(count):
        rows = [{"id": f"s{n}"} for n in range(count)]
        rows[-1]["prediction"] = TRUTH
        return beside_settings(rows)

    assert score(answering_the_last_of(5), annotations(5)).counts["scored"] == 1
    assert "is not in" in refusal(answering_the_last_of(6), annotations(6))


def test_a_row_shows_itself_in_its_first_200_keys():
    def after_other_keys(count):
        return beside_settings([{f"k{n}": 0 for n in range(count)} | row(TRUTH)])

    assert score(after_other_keys(199)).counts["scored"] == 1
    assert NO_ROWS in refusal(after_other_keys(200))


def test_a_row_without_a_known_prediction_or_truth_shows_itself_by_two_other_roles():
    own_names = {"mine": TRUTH, "right": TRUTH, "id": "a"}
    field = {"prediction": "mine", "truth": "right"}
    assert score(beside_settings([own_names | {"image": "a.jpg"}]), field=field).complete
    assert "no such column" in refusal(beside_settings([own_names]), field=field)


def test_rows_lie_under_ids_if_most_of_the_first_20_items_are_rows():
    def under_ids(items):
        return beside_settings({f"s{n}": item for n, item in enumerate(items)})

    answered = {"prediction": TRUTH}
    assert score(under_ids([None] * 9 + [answered] * 11), annotations(20)).counts["scored"] == 11
    half = [answered] * 10 + [None] * 10 + [answered]
    assert "is not in" in refusal(under_ids(half), annotations(21))


@pytest.mark.parametrize(("more", "column"), [({}, "value"), ({"score": 1}, "x1,y1,x2,y2")])
def test_under_an_id_an_object_of_up_to_four_keys_is_one_value(more, column):
    box = dict(zip(["x1", "y1", "x2", "y2"], TRUTH, strict=True))
    run = score(save("run.json", {"s0": box | more}), annotations(1))
    assert run.settings["field"]["prediction"] == column


def test_a_key_may_repeat_if_a_list_of_rows_is_among_the_first_50_values():
    def rows_after(count):
        document = {f"k{n}": 0 for n in range(count)} | {"results": [row(TRUTH)]}
        return save("run.json", json.dumps(document, indent=1).replace("{", '{"k0": 0,', 1))

    assert score(rows_after(49)).counts["scored"] == 1
    assert "repeated: k0" in refusal(rows_after(50))


def test_lists_that_start_with_eight_numbers_are_values_and_not_columns():
    def by_column(numbers):
        columns = {"id": list(range(numbers + 1)), "prediction": [0] * numbers + [TRUTH]}
        return save("run.json", columns)

    truth = [{"id": n, "truth": TRUTH} for n in range(9)]
    assert score(by_column(7), truth).counts["scored"] == 1
    assert "1 row is not in" in refusal(by_column(8), truth)


def test_keys_inside_a_column_are_sought_in_its_first_50_rows():
    def answered_after(count):
        unanswered = {"truth": TRUTH, "call": {}}
        return [unanswered] * count + [{"truth": TRUTH, "call": {"prediction": TRUTH}}]

    assert score(answered_after(49)).settings["field"]["prediction"] == "call.prediction"
    assert NO_ROWS in refusal(answered_after(50))


@pytest.mark.parametrize(("other", "split"), [("refcoco", "val"), ("refcocog", "refcoco/val")])
def test_splits_are_named_by_their_data_set_if_there_are_two(other, split):
    run = score([row(TRUTH, dataset=name, split="val") for name in ("refcoco", other)])
    assert run.outcomes[0].tags["split"] == split


@pytest.mark.parametrize(("length", "left_out"), [(39, True), (40, False)])
def test_a_padded_word_for_totals_has_at_most_39_characters(length, left_out):
    rows = [{"id": "a", "prediction": TRUTH}, {"id": "Total".ljust(length)}]
    truth = [{"truth": TRUTH, "id": name} for name in ("a", "Total")]
    assert ("not-a-sample" in findings(score(rows, truth))) == left_out
