"""Both sides of each number that decides a caption's tokens or scores."""

import math
import os

import numpy as np
import pytest

from refeval import RefevalError, score
from refeval.tasks.caption import meteor_data, native, ptb, reference
from refeval.tasks.caption.meteor_matches import Paraphrases, find_candidates
from refeval.tasks.caption.ngrams import Sentences
from tests.helpers import refusal, save, value

# No phrase in Meteor's table is longer.
SEVEN_WORDS = "a european parliament and council directive amending"


def metric(name, prediction, *references):
    rows = [{"prediction": prediction, "references": list(references)}]
    return value(score(rows, metrics=name), name)


def meteor_statistic(name, prediction, *references):
    return native.item_statistics([[prediction, *references]], ["METEOR"])[f"meteor:{name}"][0]


def unique_words(letter, count):
    """Content words that match nothing."""
    return " ".join(f"{letter}q{number}" for number in range(count))


def test_bleu_without_a_match_is_tiny():
    expected = 1e-15 / (1 + 1e-9) * math.exp(1 - (1 + 1e-9) / (1 + 1e-15))
    assert metric("Bleu_1", "cat", "sky") == pytest.approx(expected, rel=1e-12, abs=0)


def test_rouge_favours_recall():
    expected = (1 + 1.2**2) * 0.5 / (0.5 + 1.2**2)
    assert metric("ROUGE_L", "cat", "cat sky") == pytest.approx(expected)


def test_ciders_scale_and_length_penalty():
    rows = [
        {"prediction": "cat", "references": ["cat sky red bus"]},
        {"prediction": "dog", "references": ["dog"]},
    ]
    # Only one of the four orders matches, with a cosine of 1/2. The lengths differ by 3.
    expected = 10 / 4 * 0.5 * math.exp(-(3**2) / (2 * 6**2))
    assert score(rows, metrics="CIDEr").outcomes[0].score == pytest.approx(expected)


def test_meteors_parameters():
    # A content word weighs 0.75, and "the" 0.25. Two words match, in one chunk.
    precision = 1 / 1.75
    recall = 1 / 2.5
    mean = precision * recall / (0.85 * precision + 0.15 * recall)
    expected = mean * (1 - 0.6 * (1 / 2) ** 0.2)
    assert metric("METEOR", "the cat sky", "the cat red bus") == pytest.approx(expected)


# Each pair is matched whole, so its score is the weight of its kind of match.
@pytest.mark.parametrize(
    ("prediction", "truth", "weight"),
    [
        pytest.param("zorbing", "zorbed", 0.6, id="stem"),
        pytest.param("cab", "hack", 0.8, id="synonym"),
        pytest.param(SEVEN_WORDS, "nistico", 0.6, id="longest-phrase-predicted"),
        pytest.param("nistico", SEVEN_WORDS, 0.6, id="longest-phrase-in-reference"),
        pytest.param("ads", "advertisement", 0.8, id="three-letters-have-a-base-form"),
        pytest.param("gs", "gram", 0, id="two-letters-have-none"),
    ],
)
def test_the_weight_of_each_kind_of_match(prediction, truth, weight):
    assert metric("METEOR", prediction, truth) == pytest.approx(weight)


# The chunks are the jar's. A beam of 39 finds 4 in the first pair, and one of 41 finds 3 in the
# second.
@pytest.mark.parametrize(
    ("prediction", "truth", "chunks"),
    [
        ("cat cat sky red red", "cat red red sky sky red red sky cat", 3),
        ("red cat cat red sky cat red", "cat red red cat red red cat", 4),
    ],
)
def test_the_beam_is_as_wide_as_the_jars(prediction, truth, chunks):
    assert meteor_statistic("chunks", prediction, truth) == chunks


# With a chunk for each match, the score is 8 * matched / (17 * reference + 3 * predicted) in
# weights. That is 4/17 for both references of the first item, and 2/17 for both of the second.
@pytest.mark.parametrize(
    ("prediction", "short", "long"),
    [
        (f"cat {unique_words('p', 4)} the and", "cat", "the cat of"),
        (f"cat sky {unique_words('p', 15)}", "cat", f"sky cat {unique_words('r', 3)}"),
    ],
    ids=["rounds-down", "rounds-up"],
)
def test_the_first_of_two_tied_references_counts(prediction, short, long):
    assert meteor_statistic("matched-words", prediction, short, long) == 2
    assert meteor_statistic("matched-words", prediction, long, short) == 4


def test_a_reference_that_is_barely_better_counts():
    # One more function word lowers the score by 3e-7. A content word weighs 15 here.
    better = f"sky cat {unique_words('r', 998)}"
    assert meteor_statistic("reference", "cat sky", f"{better} the", better) == 15 * 1000


@pytest.mark.parametrize(
    ("predicted_words", "reference_words", "kept"),
    [
        pytest.param(400, 100, 40_000, id="40000-are-all-kept"),
        pytest.param(221, 181, 181 * 200, id="of-40001-each-word-keeps-200"),
        pytest.param(1000, 400, 40_000, id="400000-are-listed-and-thinned"),
        # Six predicted words meet the word at their own position, and all others the last one.
        pytest.param(57_143, 7, 6 + 200, id="400001-are-not-listed"),
    ],
)
def test_the_candidates_of_repetitive_text_are_limited(predicted_words, reference_words, kept):
    sentences = Sentences([[" ".join(["cat"] * n) for n in (predicted_words, reference_words)]])
    words = np.zeros(predicted_words + reference_words, dtype=int)
    no_paraphrases = Paraphrases(np.zeros(1, np.uint64), np.zeros(2, int), np.zeros(0, int))
    assert len(find_candidates(sentences, words, ["cat"], [[]], no_paraphrases).kinds) == kept


def test_the_stems_are_those_of_snowball_2():
    # Snowball 3 has "add" and "universal".
    assert meteor_data.stems(["added", "universal"]) == ["ad", "univers"]


@pytest.mark.parametrize(
    ("start", "repeated", "end", "limit"),
    [
        pytest.param("1.", "5", "-inch", 199, id="hyphenated"),
        pytest.param("m", "e", "@example.org", 200, id="email"),
        pytest.param("http://", "=", "a", 2000, id="url"),
        pytest.param("www.example.org/", "=", "a", 2000, id="path"),
        pytest.param("<!a", "b", ">", 2000, id="declaration"),
        pytest.param("www.", "a", ".org/x=y", 99, id="host-name"),
        pytest.param("www.", "a.", "org/x=y", 20, id="host-parts"),
        pytest.param("", "1", ".jpg", 99, id="file-name"),
        pytest.param("1", ".2", ".jpg", 9, id="file-parts"),
    ],
)
def test_a_token_is_split_only_past_its_limit(start, repeated, end, limit):
    longest = start + repeated * limit + end
    assert ptb.tokenize(longest) == longest
    assert " " in ptb.tokenize(start + repeated * (limit + 1) + end)


def test_the_reference_engine_takes_2000_words():
    reference.refuse_long_items(["x"], [["cat", unique_words("r", 2000)]])
    with pytest.raises(RefevalError, match="x has 2,001 words"):
        reference.refuse_long_items(["x"], [["cat", unique_words("r", 2001)]])


@pytest.fixture
def fake_java(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    return lambda script: save("java", f"#!/bin/sh\n{script}\n").chmod(0o755)


@pytest.mark.parametrize(("length", "runs"), [(500, 2), (501, 1)])
def test_an_open_tag_ends_a_run_of_java(fake_java, tmp_path, length, runs):
    fake_java("echo run >> runs; cat")
    reference.tokenize(["<a" + "b" * length + "='x", "cat"])
    assert (tmp_path / "runs").read_text().count("run") == runs


def test_javas_complaint_is_cut_short(fake_java):
    fake_java(f"echo {'e' * 400} >&2; exit 1")
    assert f"({'e' * 300})" in refusal(["cat"], using=reference.tokenize)
