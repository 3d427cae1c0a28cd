"""One run of captions, saved in many ways, ends at the same numbers: at once, or after advice."""

import json
import re
import shlex
import time

import pytest

from examples.generate.captions import caption_rows
from refeval import score
from refeval.formats.values import structure_in
from tests.helpers import assert_says, cli_json, findings, save, value, warnings
from tests.scoring.reading import error_of, followed, save_table

METRICS = {"metrics": "Bleu_4,CIDEr"}
ROWS = [{"image": f"{row.pop('id')}.jpg"} | row for row in caption_rows(40)]
SINGLE = [row | {"references": row["references"][:1]} for row in ROWS]


def assert_same(run, rows=ROWS):
    right = score(rows, **METRICS)
    assert (run.counts, warnings(run)) == (right.counts, [])
    for name in right.metrics:
        assert value(run, name) == pytest.approx(value(right, name))


def changed(column, change):
    return [row | {column: change(row[column])} for row in ROWS]


def spread(rows=ROWS):
    return [[row["image"], row["prediction"], *row["references"]] for row in rows]


# Wrapped captions.

WRAPPED = {
    "llava": "USER: <image>\nDescribe the image. ASSISTANT: {}".format,
    "qwen": "system\nBe brief.\nuser\nDescribe the image.\nassistant\n{}".format,
    "qwen's tokens": "<|im_start|>user\nHi<|im_end|>\n<|im_start|>assistant\n{}<|im_end|>".format,
    "llama": "user\n\nDescribe the image.assistant\n\n{}".format,
    "mistral": "[INST] Describe the image. [/INST] {}".format,
    "tags": "<answer>{}</answer>".format,
    "label": "Caption: {}".format,
    "start": "start {} end".format,
    "sos": "sos {} eos".format,
    "bytes": lambda text: str(text.encode()),
    "json": lambda text: json.dumps({"caption": text, "mood": "calm"}),
    "fenced json": lambda text: f"```json\n{json.dumps({'description': text})}\n```",
    "json in a chat": lambda text: f"USER: Hi ASSISTANT: {json.dumps({'caption': text})}",
    "words": str.split,
}


@pytest.mark.parametrize("wrapper", WRAPPED)
def test_a_wrapped_caption_is_advised_to_be_unwrapped(wrapper):
    rows = changed("prediction", WRAPPED[wrapper])
    assert "not-a-caption" in warnings(score(rows, **METRICS))
    assert_same(followed(rows, **METRICS))


@pytest.mark.parametrize("wrapper", ["start", "bytes"])
def test_so_are_wrapped_references(wrapper):
    rows = changed("references", lambda texts: list(map(WRAPPED[wrapper], texts)))
    assert_same(followed(rows, **METRICS))


def test_printed_bytes_are_utf_8():
    rows = [{"prediction": str("a café".encode()), "references": ["a café"]}]
    assert value(followed(rows, metrics="ROUGE_L"), "ROUGE_L") == 1


@pytest.mark.parametrize(
    "text",
    [
        "start of a race",
        "a dog at the end",
        "SOS written in the sand",
        "a shop assistant\nat a till",
        "a sign with the caption: stop",
        "[left] a man",
    ],
)
def test_a_caption_that_only_resembles_a_wrapped_one_is_left_alone(text):
    rows = [{"prediction": text, "references": ["a red car"]}]
    settings = {"task": "caption", "metrics": "ROUGE_L"}
    run = score(rows, **settings)
    cleaned = score(rows, unwrap=True, strip_markers=True, **settings)
    assert (warnings(run), run.outcomes[0].reading) == ([], cleaned.outcomes[0].reading)


def as_chat(text):
    turns = [{"role": "user", "content": "Describe it."}, {"role": "assistant", "content": text}]
    return [{"generated_text": turns}]


@pytest.mark.parametrize("output", [lambda text: [{"generated_text": text}], as_chat])
@pytest.mark.parametrize("stored", [list, str])
def test_a_hugging_face_pipeline_s_output_is_read(output, stored):
    assert_same(score(changed("prediction", lambda text: stored(output(text))), **METRICS))


def test_objects_with_an_unknown_key_are_said_to_need_its_path():
    run = score(changed("prediction", lambda text: [{"summary": text}]), **METRICS)
    assert_says(findings(run)["not-a-caption"].message, "objects", "--field prediction=")


# References in one cell.

PLAIN = {
    "a printed set": lambda texts: "{" + str(texts)[1:-1] + "}",
    "a printed tuple": lambda texts: str(tuple(texts)),
    "printed tuples": lambda texts: str([(text,) for text in texts]),
    "tokens": lambda texts: [text.split() for text in texts],
    "tokens and a gap": lambda texts: [*(text.split() for text in texts), None],
    "printed tokens": lambda texts: str([text.split() for text in texts]),
}


@pytest.mark.parametrize("form", PLAIN)
def test_references_in_a_plain_form_are_read(form):
    assert_same(score(changed("references", PLAIN[form]), **METRICS))


@pytest.mark.parametrize(("length", "references"), [(3, 1), (4, 2)])
def test_without_spaces_a_token_has_up_to_three_characters(length, references):
    rows = [{"prediction": "猫", "references": [["猫" * length, "狗" * length]]}]
    run = score(rows, task="caption", metrics="ROUGE_L")
    assert len(run.outcomes[0].truth) == references


@pytest.mark.parametrize("separator", [" [SEP] ", " / ", " | ", "\n", ", "])
def test_the_flags_in_the_message_split_joined_references(separator):
    command = ["score", save("p.jsonl", changed("references", separator.join))]
    command += ["--metrics", "CIDEr"]
    [finding] = cli_json(*command)["findings"]
    flags = re.search(r"with (--.*) it would be", finding["message"])[1]
    summary = cli_json(*command, *shlex.split(flags))
    right = value(score(ROWS, **METRICS), "CIDEr")
    assert (summary["metrics"]["CIDEr"]["value"], summary["findings"]) == (pytest.approx(right), [])


def test_references_that_are_joined_in_a_third_of_the_rows_are_split():
    rows = [ROWS[at] if at % 3 == 0 else row for at, row in enumerate(SINGLE)]
    joined = [row | {"references": " | ".join(row["references"])} for row in rows]
    assert_same(followed(joined, **METRICS), rows)


def test_references_that_are_joined_by_spaces_get_a_warning():
    assert "references-misread" in warnings(score(changed("references", " ".join), **METRICS))


# References in several columns or rows.


@pytest.mark.parametrize(
    "header",
    [
        ["reference", *(f"reference.{number}" for number in range(1, 5))],
        ["reference", *(f"reference_{letter}" for letter in "bcde")],
        ["ground_truth", *(f"alt_caption_{number}" for number in range(4))],
        ["reference"] * 5,
    ],
)
def test_all_columns_of_references_are_advised(header):
    path = save_table("p.csv", [["image", "prediction", *header], *spread()])
    assert_same(followed(path, **METRICS))


@pytest.mark.parametrize(("name", "start"), [("all_captions", 0), ("other_references", 1)])
@pytest.mark.parametrize("stored", [list, str])
def test_a_list_beside_one_reference_is_advised_with_each_reference_once(name, start, stored):
    rows = []
    for image, prediction, *texts in spread():
        row = {"image": image, "prediction": prediction, "ground_truth": texts[0]}
        rows.append(row | {name: stored(texts[start:])})
    assert warnings(score(rows, **METRICS)) == ["input-dropped"]
    assert_same(followed(rows, **METRICS))
    assert_same(score(rows, field={"truth": "ground_truth"}, **METRICS), SINGLE)


@pytest.mark.parametrize(
    ("name", "cell"),
    [
        ("gt_text", lambda row: row["references"][0].upper()),
        ("blip_caption", lambda row: "a photo of something"),
        ("caption", lambda row: "a photo of something"),
        ("reference_zh", lambda row: "一只 猫"),
        ("ref_a", lambda row: "x17"),
        ("choices", lambda row: [*row["references"], "a photo of something"]),
    ],
)
def test_a_column_that_holds_no_further_references_gets_no_warning(name, cell):
    assert_same(score([row | {name: cell(row)} for row in SINGLE], **METRICS), SINGLE)


@pytest.mark.parametrize(("new", "expected"), [(19, []), (20, ["input-dropped"])])
def test_a_further_column_is_new_in_half_of_its_rows(new, expected):
    rows = [row | {"gt_text": "a photo of something"} for row in SINGLE[:new]]
    rows += [row | {"gt_text": row["references"][0]} for row in SINGLE[new:]]
    assert warnings(score(rows, **METRICS)) == expected


@pytest.mark.parametrize("first_column", [0, 1])
def test_a_table_without_a_header_is_advised_with_all_its_references(first_column):
    path = save_table("p.tsv", [row[first_column:] for row in spread()], "\t")
    assert_same(followed(path, **METRICS))


def test_a_figure_after_the_references_is_not_named_as_one():
    path = save_table("p.tsv", [[*row, 0.5] for row in spread(SINGLE)], "\t")
    assert error_of(path, **METRICS).options == {
        "columns": ["image", "prediction", "truth", "other4"]
    }


def test_flickr_s_numbered_names_in_the_predictions_are_one_image():
    rows = []
    for image, prediction, *texts in spread():
        for at, text in enumerate(texts):
            rows.append({"image": f"{image}#{at}", "prediction": prediction, "reference": text})
    assert warnings(score(rows, **METRICS)) == ["references-misread"]
    assert_same(followed(rows, **METRICS))


# Quotes.


def test_a_printed_text_that_never_ends_is_given_up_quickly():
    text = "['" + "\\'" * 24_000
    start = time.process_time()
    assert structure_in(text) == text
    assert time.process_time() - start < 1


def with_stray_quotes(separator):
    rows = [["image", "prediction", "reference"], *spread(SINGLE)]
    rows[10][1] = f'"{rows[10][1]}'
    rows[30][1] = f'{rows[30][1]}"'
    return save("p.csv", "".join(separator.join(row) + "\n" for row in rows))


def test_stray_quotes_between_tabs_swallow_no_rows():
    assert_same(score(with_stray_quotes("\t"), **METRICS), SINGLE)


def test_between_commas_they_get_a_warning():
    run = score(with_stray_quotes(","), **METRICS)
    assert_says(findings(run)["input-dropped"].message, "line 11", "21 lines")


@pytest.mark.parametrize(
    ("separator", "text"), [(",", "A dog, a cat\nand then, a cow"), ("\t", "A dog\tis\n\there")]
)
def test_a_quoted_cell_of_several_lines_is_still_one_cell(separator, text):
    rows = [SINGLE[0] | {"prediction": text}, *SINGLE[1:]]
    path = save_table("p.csv", [["image", "prediction", "reference"], *spread(rows)], separator)
    assert_same(score(path, **METRICS), rows)
