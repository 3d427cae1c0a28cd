"""Files of captions that are easily misread get the right number, or advice or a warning."""

import numpy as np
import pytest

from refeval import score
from tests.helpers import assert_says, cli, findings, save, value, warnings
from tests.scoring.reading import CAPTIONS, PARAPHRASES, error_of, followed, numbered, save_table

BLEU = {"metrics": "Bleu_1"}
ITEMS = list(zip(["0.jpg", "1.jpg", "2.jpg", "3.jpg"], CAPTIONS, PARAPHRASES, strict=True))


def assert_four_items_score(run, expected, metric="Bleu_1"):
    assert (run.counts["total"], value(run, metric)) == (4, pytest.approx(expected))


def refused(*arguments):
    result = cli("score", *arguments)
    assert result.exit_code == 2
    return " ".join(result.stderr.split())


# References.


def test_references_joined_by_a_bar_are_advised_to_be_split():
    rows = [[image, caption, f"{other} | {caption}"] for image, caption, other in ITEMS]
    path = save_table("p.csv", [["image", "prediction", "references"], *rows])
    assert warnings(score(path, **BLEU)) == ["references-misread"]
    assert_four_items_score(followed(path, **BLEU), 1)


def test_an_array_as_pandas_prints_it_is_several_references():
    rows = [[image, caption, np.array([other, caption])] for image, caption, other in ITEMS]
    path = save_table("p.csv", [["image", "prediction", "references"], *rows])
    assert_four_items_score(score(path, metrics="ROUGE_L"), 1, "ROUGE_L")


def test_a_second_column_of_references_is_not_lost():
    rows = [[image, caption, other, caption] for image, caption, other in ITEMS]
    path = save_table("p.csv", [["image", "prediction", "reference", "reference_2"], *rows])
    assert_four_items_score(followed(path, metrics="ROUGE_L"), 1, "ROUGE_L")


def test_a_row_for_each_reference_is_advised_to_be_merged():
    rows = [[image, texts[0], text] for image, *texts in ITEMS for text in texts]
    path = save_table("p.csv", [["image", "predicted_caption", "ground_truth_caption"], *rows])
    assert warnings(score(path, **BLEU)) == ["references-misread"]
    assert_four_items_score(followed(path, **BLEU), 1)


def test_markers_in_the_references_are_no_words():
    rows = [{"prediction": text, "references": [f"<start> {text} <end>"]} for text in CAPTIONS]
    assert warnings(score(rows, **BLEU)) == ["not-a-caption"]
    assert_four_items_score(followed(rows, **BLEU), 1)


def test_markers_on_both_sides_are_no_matches():
    rows = [
        {"prediction": f"startseq {caption} endseq", "references": [f"startseq {other} endseq"]}
        for _, caption, other in ITEMS
    ]
    run = score(rows, **BLEU)
    assert (value(run, "Bleu_1"), warnings(run)) == (pytest.approx(2 / 7), ["not-a-caption"])
    assert_four_items_score(followed(rows, **BLEU), 0)


# Columns.


def test_reference_caption_is_the_truth():
    rows = [[image, caption, caption] for image, caption, _ in ITEMS]
    path = save_table("p.csv", [["image", "generated_caption", "reference_caption"], *rows])
    assert_four_items_score(score(path, **BLEU), 1)


def test_captions_without_references_are_said_to_lack_the_truth():
    path = save_table("p.csv", [["image", "generated_caption"], *(item[:2] for item in ITEMS)])
    assert_says(refused(path), "no column holds the truth")


def bare_rows():
    """Save four captions of five words, of which only the first does not match."""
    references = [PARAPHRASES[0], *CAPTIONS[1:]]
    return save_table("p.tsv", zip("abcd", CAPTIONS, references, strict=True), "\t")


def test_a_table_without_a_header_is_refused():
    assert_says(refused(bare_rows()), "header", "--set columns=id,prediction,truth")


def test_with_its_columns_named_it_keeps_its_first_row():
    assert_four_items_score(score(bare_rows(), columns="id,prediction,truth", **BLEU), 15 / 20)


# Two files.


def files_of_lines():
    return save("p.txt", "\n".join(CAPTIONS)), save("t.txt", "\n".join([*CAPTIONS[:3], "x y"]))


def test_two_files_of_lines_are_not_joined_by_position_unasked():
    predictions, truth = files_of_lines()
    assert_says(refused(predictions, "--truth", truth), "join=position")


def test_two_files_of_lines_are_joined_by_position_when_asked():
    assert_four_items_score(score(*files_of_lines(), join="position", **BLEU), 15 / 20)


def test_an_id_need_only_be_unique_within_the_column_of_by():
    truth = numbered({"references": [caption]} for caption in CAPTIONS)
    rows = numbered({"system": "x", "prediction": text} for text in CAPTIONS)
    rows += numbered({"system": "y", "prediction": text} for text in PARAPHRASES)
    slices = score(rows, truth, by=["system"], **BLEU).slices["system"]
    assert [value(slices[name], "Bleu_1") for name in "xy"] == pytest.approx([1, 0])
    assert error_of(rows, truth, **BLEU).options == {"by": ["system"]}


def reversed_references(key):
    """Save the references last to first, so that a join by position would score 0."""
    rows = [{key: f"s{70 + at}", "references": [text]} for at, text in enumerate(CAPTIONS)]
    return save("t.jsonl", rows[::-1])


def predictions_under(key):
    rows = [{key: f"s{70 + at}", "prediction": text} for at, text in enumerate(CAPTIONS)]
    return save("p.jsonl", rows)


def test_two_files_join_on_the_only_id_column_that_they_share():
    run = score(predictions_under("study_id"), reversed_references("study_id"), **BLEU)
    assert_four_items_score(run, 1)


def test_a_shared_id_column_whose_ids_repeat_is_not_joined_on_silently():
    truth = [{"study_id": "s1", "references": [text]} for text in CAPTIONS]
    rows = [{"study_id": "s1", "prediction": text} for text in reversed(CAPTIONS)]
    assert_says(str(error_of(rows, truth, **BLEU)), "study_id", "repeated")


def test_a_study_id_that_many_rows_share_neither_merges_nor_drops_them():
    rows = [{"study_id": 7, "prediction": text, "references": [text]} for text in CAPTIONS]
    run = score(rows, **BLEU)
    assert_four_items_score(run, 1)
    assert warnings(run) == []


def test_ids_under_different_names_are_advised_as_a_pair():
    inputs = predictions_under("clip"), reversed_references("video")
    assert error_of(*inputs, **BLEU).options == {"field": {"id": "clip", "truth.id": "video"}}
    assert_four_items_score(followed(*inputs, **BLEU), 1)


@pytest.mark.parametrize("separator", ["\t", " ", ",", "#", "|"])
def test_a_line_of_a_key_and_a_text_keeps_the_commas_of_its_text(separator):
    texts = [CAPTIONS[0].replace(" ", ", ", 2), *CAPTIONS[1:]]
    content = "".join(f"{at}.jpg{separator}{text}\n" for at, text in enumerate(texts))
    truth = [{"image": image, "references": [caption]} for image, caption, _ in ITEMS[::-1]]
    inputs = save("p.txt", content), save("t.jsonl", truth)
    assert error_of(*inputs, **BLEU).options == {"columns": ["image", "prediction"]}
    assert_four_items_score(followed(*inputs, **BLEU), 1)


def test_flickr_s_numbered_names_are_the_references_of_one_image():
    content = "".join(f"{image}#0\t{other}\n{image}#1\t{text}\n" for image, text, other in ITEMS)
    rows = [{"image": image, "prediction": caption} for image, caption, _ in ITEMS]
    run = followed(save("p.jsonl", rows), save("tokens.txt", content), **BLEU)
    assert_four_items_score(run, 1)


def test_a_footer_that_holds_only_a_figure_is_no_item():
    rows = [[image, caption, caption, 1.0] for image, caption, _ in ITEMS]
    header = ["image", "prediction", "reference", "similarity"]
    run = score(save_table("p.csv", [header, *rows, ["", "", "", 0.875]]), **BLEU)
    assert_four_items_score(run, 1)
    assert_says(findings(run)["not-a-sample"].message, "0.875")
