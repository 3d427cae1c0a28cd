"""Each side of the numbers that tell references which were joined, or given a row each."""

import pytest

from refeval import RefevalError, score
from tests.helpers import findings, value, warnings

BLEU = {"metrics": "Bleu_1"}


def words(size, stem="w"):
    return " ".join(f"{stem}{number}" for number in range(size))


def items(references, replies=None):
    """Make an item of each text of references. A reply has four words unless it is given."""
    pairs = zip(replies or [words(4)] * len(references), references, strict=True)
    return [
        {"image": f"{number}.jpg", "prediction": reply, "references": text}
        for number, (reply, text) in enumerate(pairs)
    ]


def advice(rows):
    finding = findings(score(rows, **BLEU)).get("references-misread")
    return finding.options if finding else {}


def advised_separator(references, replies=None):
    return advice(items(references, replies)).get("reference_separator")


def joined(separator, pieces=2):
    """Join references of four words, of which the last is the reply."""
    return separator.join([words(4, "x")] * (pieces - 1) + [words(4)])


# Joined in one text.


@pytest.mark.parametrize(
    ("separator", "written"),
    [
        *(
            (each, each)
            for each in ("|", "#", "~", "|||", "@@", "//", "<sep>", "[SEP]", ";", " / ")
        ),
        ("\t", "\\t"),
        ("\n", "\\n"),
    ],
)
def test_the_advised_separator_gives_each_reference_back(separator, written):
    rows = items([joined(separator)] * 4)
    assert advice(rows) == {"reference_separator": written}
    run = score(rows, reference_separator=written, **BLEU)
    assert value(run, "Bleu_1") == pytest.approx(1)


@pytest.mark.parametrize("sign", ["&", "@", "=", "-"])
def test_a_single_sign_that_captions_hold_separates_nothing(sign):
    assert advised_separator([joined(f" {sign} ")] * 4) is None


@pytest.mark.parametrize(("holding", "expected"), [(49, None), (50, "|")])
def test_half_of_the_references_must_hold_a_separator_that_cuts_off_a_scrap(holding, expected):
    texts = [f"{words(4)} | site"] * holding + [words(4)] * (100 - holding)
    assert advised_separator(texts) == expected


@pytest.mark.parametrize(("holding", "expected"), [(4, None), (5, "|")])
def test_a_twentieth_will_do_if_the_pieces_are_whole_captions(holding, expected):
    assert advised_separator([joined("|")] * holding + [words(4)] * (100 - holding)) == expected


@pytest.mark.parametrize(("length", "expected"), [(4, None), (5, "|")])
def test_a_whole_caption_is_half_as_long_as_the_other_references(length, expected):
    texts = [f"{words(10)} | {words(length)}"] * 10 + [words(10)] * 20
    assert advised_separator(texts, [words(10)] * 30) == expected


@pytest.mark.parametrize("label", ["{}.", "{})", "({})"])
@pytest.mark.parametrize("between", [" ", "\n"])
def test_numbered_references_are_cut_at_their_own_numbers_only(label, between):
    texts = ["bus 7. at a stop", f"{words(4)}.", "line 1. or 2. of two"]
    numbered = between.join(f"{label.format(at)} {text}" for at, text in enumerate(texts, 1))
    rows = items([numbered] * 4)
    assert advice(rows) == {"reference_separator": label.format(1)}
    assert score(rows, **advice(rows), **BLEU).outcomes[0].truth == texts


@pytest.mark.parametrize(("in_prose", "level"), [(79, "warning"), (80, "note")])
def test_sentences_of_two_clauses_get_only_a_note(in_prose, level):
    texts = [joined("; ")] * in_prose + [joined("; ", 3)] * (100 - in_prose)
    assert findings(score(items(texts), **BLEU))["references-misread"].level == level


@pytest.mark.parametrize("text", ["a b c ;d e f", "A b c; D e f", "a b c.; d e f"])
def test_a_semicolon_that_prose_would_not_set_so_gets_a_warning(text):
    assert warnings(score(items([text] * 3), **BLEU)) == ["references-misread"]


@pytest.mark.parametrize(
    ("reference", "reply", "warns"),
    [(49, 20, False), (50, 20, True), (15, 4, False), (16, 4, True)],
)
def test_without_a_separator_the_references_must_be_far_longer(reference, reply, warns):
    run = score(items([words(reference)] * 3, [words(reply)] * 3), **BLEU)
    assert warnings(run) == ["references-misread"] * warns


def test_chinese_references_that_were_split_into_words_are_not_longer_for_it():
    rows = items([" ".join("猫" * 20)] * 3, ["猫" * 20] * 3)
    assert warnings(score(rows, tokenizer="chars", **BLEU)) == []


@pytest.mark.parametrize(("holding", "expected"), [(10, "|"), (11, None)])
def test_at_most_a_tenth_of_the_replies_may_hold_it(holding, expected):
    replies = ["w0 | w1"] * holding + [words(4)] * (100 - holding)
    assert advised_separator([joined("|")] * 100, replies) == expected


@pytest.mark.parametrize(("before", "expected"), [(199, None), (200, "|")])
def test_a_list_of_references_among_the_first_200_items_shows_that_none_is_joined(before, expected):
    assert advised_separator([[joined("|")]] * before + [["a cup", "a mug"]]) == expected


@pytest.mark.parametrize("separator", [";", "\n"])
@pytest.mark.parametrize(("length", "warns"), [(29, False), (30, True)])
def test_with_a_break_the_references_must_be_half_as_long_again(separator, length, warns):
    text = f"{words(15)}{separator} {words(length - 15)}"
    assert bool(advised_separator([text] * 4, [words(20)] * 4)) == warns


@pytest.mark.parametrize("mark", [".", ","])
@pytest.mark.parametrize(("pieces", "warns"), [(2, False), (3, True)])
def test_punctuation_must_cut_a_text_into_three_pieces(mark, pieces, warns):
    assert advised_separator([joined(f"{mark} ", pieces)] * 4) == (mark if warns else None)


@pytest.mark.parametrize(("alike", "expected"), [(79, None), (80, ".")])
def test_it_must_cut_four_fifths_of_the_texts_into_as_many(alike, expected):
    texts = [joined(". ", 3)] * alike + [joined(". ", 4)] * (100 - alike)
    assert advised_separator(texts) == expected


def test_a_separator_is_only_advised_and_never_applied_unasked():
    run = score(items([joined("; ")] * 4), metrics="ROUGE_L")
    # All four words match, among eight: P is 1 and R is 1/2, and beta is 1.2.
    assert value(run, "ROUGE_L") == pytest.approx((1 + 1.44) * 0.5 / (0.5 + 1.44))


# A row for each reference.


def rows_of_references(doubled, single, key="image"):
    """Make two rows for each of the first items, and one for each of the others."""
    rows = []
    for number in range(doubled + single):
        caption = words(4, f"w{number}x")
        references = [words(4, "other"), caption] if number < doubled else [caption]
        owner = {key: f"{number}.jpg"} if key else {}
        rows += [owner | {"prediction": caption, "reference": text} for text in references]
    return rows


@pytest.mark.parametrize("key", ["image", None])
@pytest.mark.parametrize(("single", "expected"), [(20, {"reference_rows": True}), (21, {})])
def test_half_of_the_rows_must_belong_to_items_with_several(key, single, expected):
    assert advice(rows_of_references(10, single, key)) == expected


def test_without_a_name_only_neighbouring_rows_are_one_item():
    rows = rows_of_references(4, 0, key=None)
    assert advice(rows[::2] + rows[1::2]) == {}


def test_with_a_name_an_item_s_rows_may_lie_apart():
    rows = rows_of_references(4, 0)
    run = score(rows[::2] + rows[1::2], reference_rows=True, **BLEU)
    assert (run.counts["total"], value(run, "Bleu_1")) == (4, pytest.approx(1))


def test_an_image_s_rows_with_different_predictions_are_different_items():
    assert advice([each | {"image": "0.jpg"} for each in rows_of_references(0, 8)]) == {}


def test_repeated_ids_are_refused_with_the_advice_to_merge_their_rows():
    with pytest.raises(RefevalError, match="8 rows seem to be 4 items") as caught:
        score(rows_of_references(4, 0, key="id"), **BLEU)
    assert caught.value.options == {"reference_rows": True}
