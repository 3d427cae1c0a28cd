"""Both sides of each number that decides a caption finding, or what is read as a caption."""

import pytest

from refeval import score
from tests.helpers import assert_says, findings, refusal, value

CHINESE = "一只小猫"


def run_of(predictions, reference="a car", metrics="ROUGE_L"):
    rows = [{"prediction": prediction, "references": [reference]} for prediction in predictions]
    return score(rows, task="caption", metrics=metrics)


def level(code, predictions, **options):
    finding = findings(run_of(predictions, **options)).get(code)
    return finding.level if finding else None


def distinct(count):
    return [f"car number{number}" for number in range(count)]


def words(count):
    return " ".join(["car"] * count)


@pytest.mark.parametrize(
    ("items", "expected"), [(1, "warning"), (2, "note"), (29, "note"), (30, None)]
)
def test_a_small_corpus(items, expected):
    assert level("corpus-too-small", distinct(items), metrics="CIDEr") == expected


def test_cider_takes_two_items_and_is_ten_for_perfect_ones():
    texts = ["one red car parked", "two old dogs sleeping"]
    rows = [{"prediction": text, "references": [text]} for text in texts]
    assert value(score(rows[:1], metrics="CIDEr"), "CIDEr") is None
    assert value(score(rows, metrics="CIDEr"), "CIDEr") == pytest.approx(10)


@pytest.mark.parametrize(("text", "expected"), [("一只 小花猫", None), (CHINESE, "warning")])
def test_a_run_of_four_characters_is_unsplit(text, expected):
    assert level("unsplit-script", [text]) == expected


@pytest.mark.parametrize(("items", "expected"), [(100, "warning"), (101, "note")])
def test_unsplit_text_warns_from_a_twentieth_of_the_items(items, expected):
    assert level("unsplit-script", [CHINESE] * 5 + distinct(items - 5)) == expected


@pytest.mark.parametrize(
    ("reply_words", "reference_words", "expected"),
    [(39, 20, None), (40, 20, "warning"), (7, 2, None), (8, 2, "warning")],
)
def test_long_replies_have_twice_the_words_and_six_more(reply_words, reference_words, expected):
    reference = words(reference_words)
    assert level("replies-too-long", [words(reply_words)], reference=reference) == expected


@pytest.mark.parametrize(
    ("same", "others", "expected"),
    [(3, 0, None), (4, 0, "warning"), (50, 50, None), (51, 50, "warning")],
)
def test_the_same_reply_four_times_and_for_over_half(same, others, expected):
    assert level("same-reply", ["a picture"] * same + distinct(others)) == expected


@pytest.mark.parametrize(("items", "expected"), [(100, "warning"), (101, None)])
def test_flawed_predictions_warn_from_a_fifth(items, expected):
    assert level("not-a-caption", ["1, 2, 3, 4"] * 20 + distinct(items - 20)) == expected


@pytest.mark.parametrize("reply", ["a car <pad>", "<answer>a car</answer>"])
@pytest.mark.parametrize(("items", "expected"), [(100, "warning"), (101, None)])
def test_markers_and_wrappers_warn_from_a_fiftieth(reply, items, expected):
    assert level("not-a-caption", [reply] * 2 + distinct(items - 2)) == expected


@pytest.mark.parametrize(
    ("copies", "others", "warns"), [(29, 0, False), (30, 0, True), (90, 10, True), (89, 11, False)]
)
def test_thirty_predictions_and_nine_tenths_are_among_their_references(copies, others, warns):
    rows = [{"prediction": f"{text}.", "references": ["a bus", text]} for text in distinct(copies)]
    rows += [{"prediction": text, "references": ["a bus"]} for text in distinct(others)]
    assert ("copied-references" in findings(score(rows, metrics="ROUGE_L"))) == warns


def test_a_few_answers_that_are_always_right_are_not_copied():
    rows = [{"prediction": text, "references": [text]} for text in distinct(5) * 20]
    assert "copied-references" not in findings(score(rows, metrics="ROUGE_L"))


@pytest.mark.parametrize(
    ("prediction", "expected"),
    [
        (["red", "car"], None),
        (["a", "red", "car"], "warning"),
        (f"a car <|{'x' * 20}|>", "warning"),
        (f"a car <|{'x' * 21}|>", None),
        ("1, 2, 3", None),
        ("1, 2, 3, 4", "warning"),
        ("1, 2, 3, 4, 5", None),
        # The fourth number is the 60th character, and then the 61st.
        ("1, 2, 3,".ljust(59) + "4", "warning"),
        ("1, 2, 3,".ljust(60) + "4", None),
    ],
)
def test_what_counts_as_a_flaw(prediction, expected):
    assert level("not-a-caption", [prediction]) == expected


def test_a_caption_is_found_six_levels_deep():
    completion = {"choices": [{"message": {"content": [{"type": "text", "text": "a car"}]}}]}
    run = run_of(["a car", completion, [completion]])
    assert [outcome.score for outcome in run.outcomes] == [1, 1, 0]


def test_a_caption_may_have_50000_characters():
    caption = "car " * 12_499 + "cars"
    assert run_of([caption]).outcomes[0].reading["tokens"] == caption
    assert_says(refusal([caption + "!"], using=run_of), "50,001", "max_caption_chars")
