"""Text means the same whether its accents are joined to their letters (NFC) or apart (NFD)."""

import unicodedata
from pathlib import Path

import pytest
from PIL import Image

from refeval import compare, report, score
from tests.helpers import ELSEWHERE, TRUTH, cli_json, photos_in, row, save, value


def apart(text):
    assert unicodedata.normalize("NFD", text) != text
    return unicodedata.normalize("NFD", text)


@pytest.mark.parametrize(
    ("text", "tokenizer"), [("un café près du théâtre", "ptb"), ("犬がボールで遊んでいる", "chars")]
)
@pytest.mark.parametrize("side", ["prediction", "truth"])
def test_captions(text, tokenizer, side):
    together = {"id": 1, "prediction": text, "truth": text}
    options = {"task": "caption", "tokenizer": tokenizer, "metrics": "Bleu_4"}
    runs = [score([each], **options) for each in (together, together | {side: apart(text)})]
    assert value(runs[1], "Bleu_4") == pytest.approx(1)
    assert runs[0].signature == runs[1].signature
    assert compare(*runs).comparisons[0].metrics["Bleu_4"].difference == 0


def test_ids_and_queries_join():
    truths = [{"id": "thé", "query": "le thé", "truth": TRUTH}, {"id": "b", "truth": ELSEWHERE}]
    replies = [
        {"id": "b", "prediction": str(ELSEWHERE)},
        {"id": apart("thé"), "query": apart("le thé"), "prediction": str(TRUTH)},
    ]
    assert value(score(replies, truths), "IoU") == 1


def test_labels_lists_and_classes():
    for folder, name in (("out", apart("서울")), ("labels", "서울")):
        Path(folder).mkdir()
        Image.new("L", (4, 4), 1).save(f"{folder}/{name}.png")
    classes = save("classes.yaml", f"names: [rue, café]\nmean_over: [{apart('café')}]")
    run = score("out", "labels", list=save("val.txt", apart("서울")), classes=str(classes))
    assert (run.counts["scored"], value(run, "mIoU")) == (1, 1)


@pytest.mark.parametrize(("stored", "written"), [(apart("é"), "é"), (apart("é"), apart("é"))])
def test_a_page_finds_the_photo(stored, written):
    Path(stored).mkdir()
    Image.new("RGB", (640, 480), "red").save(f"{stored}/{stored}.jpg")
    rows = save("p.jsonl", [row(ELSEWHERE, image=f"{written}/{written}.jpg")])
    assert len(photos_in(report(rows, format="html"))) == 1


def test_the_groups_of_agree():
    ratings = save("r.csv", f"query,judge,human\nthé,1,1\n{apart('thé')},2,2\nthé,3,3\n")
    options = ["--human", "human", "--score", "judge", "--within", "query"]
    assert cli_json("agree", ratings, *options)["counts"]["pairs"] == 3
