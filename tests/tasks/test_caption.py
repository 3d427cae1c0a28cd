import math
import shutil

import pytest

from examples.generate.captions import caption_rows
from refeval import score
from tests.helpers import assert_says, findings, refusal, rounded, save, value, warnings

approx = pytest.approx
ROWS = caption_rows(40)
needs_java = pytest.mark.skipif(not shutil.which("java"), reason="needs Java")


def one(prediction, *references, **settings):
    return score([{"prediction": prediction, "references": list(references)}], **settings)


def values(run):
    return {name: each.value for name, each in run.metrics.items()}


def test_by_arithmetic():
    run = one("the cat sat down", "the cat sat on the mat", "a dog")
    assert value(run, "Bleu_2") == approx(
        math.sqrt(3 / 4 * 2 / 3)
    )  # The shorter of two equally close lengths.
    assert value(run, "ROUGE_L") == approx(2.44 * 0.75 * 0.5 / (0.5 + 1.44 * 0.75))
    precision, recall = 1.75 / 2.5, 1.75 / 3
    assert value(run, "METEOR") == approx(
        precision * recall / (0.85 * precision + 0.15 * recall) * (1 - 0.6 * (1 / 3) ** 0.2)
    )


def test_perfect_captions():
    rows = [
        {"prediction": text, "references": [text]}
        for text in ("one red car parked", "two old dogs sleeping")
    ]
    assert values(score(rows)) == approx(
        dict.fromkeys(["Bleu_1", "Bleu_2", "Bleu_3", "Bleu_4", "METEOR", "ROUGE_L"], 1)
        | {"CIDEr": 10}
    )


def test_the_corpus_metrics_equal_pycocoevalcaps_scorers():
    from pycocoevalcap.bleu.bleu import Bleu
    from pycocoevalcap.cider.cider import Cider
    from pycocoevalcap.rouge.rouge import Rouge

    truth = {row["id"]: [text.lower()[:-1] for text in row["references"]] for row in ROWS}
    predictions = {row["id"]: [row["prediction"].lower()[:-1]] for row in ROWS}
    run = score(ROWS, metrics="bleu_1,bleu_2,bleu_3,bleu_4,rouge_l,cider")
    cider, by_item = Cider().compute_score(truth, predictions)
    expected = [
        *Bleu(4).compute_score(truth, predictions, verbose=0)[0],
        Rouge().compute_score(truth, predictions)[0],
        cider,
    ]
    assert list(values(run).values()) == approx(expected, abs=1e-12)
    assert [each.reading["CIDEr"] for each in run.outcomes] == approx(by_item.tolist())


def test_each_split_is_its_own_corpus():
    run = score([row | {"split": "val" if row["id"] < 10 else "testA"} for row in ROWS])
    parts = [score(ROWS[:10]), score(ROWS[10:])]
    assert [
        {name: m.value for name, m in part.metrics.items()} for part in run.slices["split"].values()
    ] == [approx(values(p)) for p in parts]
    assert value(run, "CIDEr") == approx(
        (value(parts[0], "CIDEr") + 3 * value(parts[1], "CIDEr")) / 4
    )


def test_order_and_workers_do_not_matter():
    assert rounded(score(ROWS[::-1], workers=2).summary()) == rounded(score(ROWS).summary())


@pytest.mark.parametrize(
    "spell",
    [
        *(lambda text, c=c: text.replace(" ", c, 1) for c in "\r\n\f\v\u2028\u2029"),
        lambda text: f"<think>A cat? No.</think>\n{text}",
        lambda text: f"Hmm.</think><answer>{text}</answer>",
        lambda text: f"{text} \ud800",
        lambda text: [text],
    ],
)
def test_the_same_caption_in_other_clothes(spell):
    assert values(
        score([row | {"prediction": spell(row["prediction"])} for row in ROWS])
    ) == approx(values(score(ROWS)))


def test_each_caption_is_tokenized_alone():
    rows = [{"prediction": text, "references": ["x"]} for text in ("plan B.", "The end")]
    assert score(rows).outcomes[0].reading["tokens"] == "plan b."


@pytest.mark.parametrize("reply", [None, "", "<think>never ending"])
def test_an_empty_caption_is_unparsed(reply):
    run = score(
        [{"id": "x", "prediction": reply, "references": ["a cat"]}, *ROWS[:1]], task="caption"
    )
    assert (run.outcomes[0].status, run.outcomes[0].score) == ("unparsed", 0)


def test_one_item_has_no_cider():
    run = one("a cat", "a cat")
    assert (run.summary()["metrics"]["CIDEr"], warnings(run)) == (
        {"value": None},
        ["corpus-too-small"],
    )


def test_chinese():
    assert (
        "tokenizer=chars"
        in findings(one("一只猫坐在沙发上", "一只猫躺在沙发上。"))["unsplit-script"].message
    )
    run = one("一只猫坐在沙发上", "一只猫躺在沙发上。", tokenizer="chars")
    assert (value(run, "Bleu_1"), "unsplit-script" in findings(run)) == (approx(7 / 8), False)


def test_long_replies_and_one_reply_for_all():
    assert warnings(score(ROWS)) == []
    wordy = score(
        [
            row | {"prediction": row["prediction"] + " It is a fine picture indeed." * 4}
            for row in ROWS
        ]
    )
    assert "length penalty costs" in findings(wordy)["replies-too-long"].message
    assert warnings(score([row | {"prediction": "A picture."} for row in ROWS])) == ["same-reply"]


def test_bad_input():
    assert_says(
        refusal([*ROWS[:3], {"id": "x7", "prediction": "a", "references": []}]),
        "'x7'",
        "no references",
    )
    assert_says(
        refusal([{"id": "x7", "prediction": "a " * 30_000, "references": ["a"]}]),
        "'x7'",
        "max_caption_chars",
    )


def test_repetitive_text_below_the_limit_ends():
    assert value(one("a dog " * 1500, "dog a " * 1500, "a dog"), "METEOR") > 0.5


def test_a_subset_needs_no_word_lists(monkeypatch):
    monkeypatch.setattr("refeval.tasks.caption.meteor_data.load_paraphrases", None)
    assert list(score(ROWS, metrics=["CIDEr", "Bleu_4"]).metrics) == ["Bleu_4", "CIDEr"]


def layouts():
    names = {row["id"]: f"COCO_val2014_{row['id']:012}.jpg" for row in ROWS}
    flat = [{"image_id": row["id"], "caption": text} for row in ROWS for text in row["references"]]
    karpathy = [
        {
            "filename": names[row["id"]],
            "cocoid": row["id"],
            "split": "test",
            "sentences": [{"raw": t} for t in row["references"]],
        }
        for row in ROWS
    ]
    return {
        "coco": {
            "images": [{"id": key, "file_name": name} for key, name in names.items()],
            "annotations": [each | {"id": n} for n, each in enumerate(flat)],
        },
        "karpathy": {
            "images": [
                *karpathy,
                karpathy[0] | {"cocoid": 999, "filename": "x.jpg", "split": "train"},
            ]
        },
        "blip": [
            {"image": f"val2014/{names[row['id']]}", "caption": row["references"]} for row in ROWS
        ],
        "flat": flat,
    }


@pytest.mark.parametrize("layout", layouts())
def test_cocos_result_list(layout):
    results = save(
        "results.json",
        [{"image_id": row["id"], "caption": row["prediction"]} for row in ROWS[::-1]],
    )
    run, plain = score(results, save("truth.json", layouts()[layout])), score(ROWS)
    assert (values(run), run.signature) == (approx(values(plain)), plain.signature)


def test_the_reference_engine_says_what_to_install(monkeypatch):
    monkeypatch.setenv("PATH", "")
    assert "default-jre" in refusal(ROWS, engine="pycocoevalcap")


@needs_java
def test_the_reference_engine_agrees_even_on_awkward_input(monkeypatch):
    monkeypatch.setenv("JAVA_TOOL_OPTIONS", "-Duser.language=de -Duser.country=DE")
    awkward = ["a dog\ron a mat", "plan B.", "The <a href='x", "café ||| ☕ 1 1/2'>", None, "..."]
    rows = [row | {"prediction": text} for row, text in zip(ROWS, awkward, strict=False)] + ROWS[
        len(awkward) :
    ]
    assert values(score(rows, engine="pycocoevalcap")) == approx(values(score(rows)), abs=1e-12)


def test_an_accent_matches_however_it_is_stored():
    rows = [{"prediction": "a cafe\u0301", "references": ["a caf\u00e9"]}]
    assert value(score(rows, metrics="ROUGE_L"), "ROUGE_L") == 1


@pytest.mark.parametrize(
    ("prediction", "words"),
    [
        (["a", "red", "car"], "lists of words"),
        ("<start> a red car <pad>", "markers"),
        ("[5, 10, 30, 40]", "boxes"),
    ],
)
def test_what_is_no_caption_is_pointed_out(prediction, words):
    def found(each):
        return findings(
            score(
                [{"prediction": each, "references": ["a car"]}], task="caption", metrics="ROUGE_L"
            )
        )

    assert words in found(prediction)["not-a-caption"].message
    assert list(found(["a red car", "a car", "car"])) == ["input-dropped"]
    assert found("buses 1, 2, 3, 4") == {}
