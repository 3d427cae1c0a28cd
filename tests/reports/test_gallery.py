"""What the page's cards hold, and what gives way where they do not fit."""

import re

import numpy as np
import pytest
from PIL import Image

from examples.generate.boxes import box_rows
from refeval import load_run, report, score
from refeval.formats.images import image_size
from tests.helpers import ELSEWHERE, TRUTH, assert_says, cli, cli_json, page_data, row, save
from tests.reports.pages import TASKS, cards_in, html_of


def test_a_run_of_refcocos_size_is_whole_in_ten_megabytes():
    html = html_of("report", save("p.jsonl", box_rows(10_834, wordy=True)))
    assert len(html.encode()) < 10_000_000
    assert (len(page_data(html)["cards"]), "leaves out" in html) == (10_834, False)


@pytest.mark.parametrize(
    ("page_mb", "pictures", "hits", "whole_replies", "misses", "said"),
    [
        (10, "all", "all", "all", "all", None),
        (1.5, "some", "all", "all", "all", "the pictures of"),
        (0.6, "none", "some", "all", "all", " hits"),
        (0.3, "none", "none", "none", "all", "the middle of texts over"),
        (0.175, "none", "none", "none", "some", " misses"),
    ],
)
def test_pictures_go_first_then_hits_then_the_middle_of_replies(
    page_mb, pictures, hits, whole_replies, misses, said
):
    noise = np.random.default_rng(0)
    rows = []
    for number in range(160):
        Image.fromarray(noise.integers(0, 256, (96, 128, 3), dtype=np.uint8)).save(f"{number}.png")
        reply = f"Start {'好' * 600} {ELSEWHERE if number % 2 else TRUTH}"
        rows.append(row(reply, id=number, image=f"{number}.png"))
    result = cli("report", save("p.jsonl", rows), "--format", "html", "--set", f"page_mb={page_mb}")
    assert len(result.stdout.encode()) < page_mb * 1e6

    def share(found, total):
        return {0: "none", total: "all"}.get(sum(found), "some")

    cards = cards_in(result.stdout).values()
    replies = [card.all("reply")[0][0] for card in cards]
    assert share([card.figures[0][3] is not None for card in cards], 160) == pictures
    assert share([int(card.name) % 2 == 0 for card in cards], 80) == hits
    assert share([reply.count("好") == 600 for reply in replies], len(cards)) == whole_replies
    assert share([int(card.name) % 2 for card in cards], 80) == misses
    assert all(reply.startswith("Start") and reply.endswith("]") for reply in replies)
    for text in (result.stdout, result.stderr) if said else ():
        assert_says(text, "leaves out", said, "--only", "page_mb=")


def test_all_misses_of_that_size_fit_even_in_chinese():
    rows = [row(f"{'好' * 600}{ELSEWHERE}", id=n, query="左" * 115) for n in range(10_834)]
    html = html_of("report", save("p.jsonl", rows))
    assert 9_000_000 < len(html.encode()) < 10_000_000
    assert len(page_data(html)["cards"]) == 10_834


def test_a_captions_page_starts_with_its_worst_items_and_explains_them():
    worst = cli_json("report", *TASKS["caption"], "--worst", 5)["samples"]
    cards = list(cards_in(html_of("report", *TASKS["caption"])).values())
    assert [card.name for card in cards[:5]] == [sample["id"] for sample in worst]
    first = worst[0]
    assert cards[0].all("texts") == [
        ["prediction", [first["prediction"]]],
        ["references", first["truth"]],
    ]
    values = [[name, f"{100 * first['reading'][name]:.1f}"] for name in ("Bleu_1", "CIDEr")]
    assert cards[0].all("numbers") == [[values]]


@pytest.mark.parametrize(
    ("task", "score"),
    [
        ("box", ["IoU", "100"]),
        ("click", ["Center_ACC", "100"]),
        ("multibox", ["F1", "100"]),
        ("mask", ["IoU", "100"]),
        ("caption", ["CIDEr", "1000"]),
        ("judge", ["overall", "4"]),
    ],
)
def test_a_score_has_its_name_and_scale(task, score):
    assert page_data(html_of("score", *TASKS[task]))["score"] == score


def test_the_judges_items_of_one_level_are_ranked_by_their_soft_mean():
    def item(p_yes):
        check = {"id": 1, "dimension": "subject", "verdict": "pass", "p_yes": p_yes}
        return {"id": str(p_yes), "query": str(p_yes), "checks": [check]}

    samples = cli_json("report", save("v.jsonl", list(map(item, [0.9, 0.6, 0.7]))), "--worst", 3)
    assert [sample["id"] for sample in samples["samples"]] == ["0.6", "0.7", "0.9"]


@pytest.mark.parametrize("task", TASKS)
def test_every_task_has_a_gallery_of_changes(task):
    cli("score", *TASKS[task], "--out", "run")
    run = load_run("run")
    rows = []
    for each in run.outcomes:
        sample = {"id": each.id, "image": each.image, "query": each.query, "truth": each.truth}
        size = dict(zip(("width", "height"), each.size or (), strict=False))
        rows.append(each.tags | sample | size | {"prediction": each.prediction})
    best = int(np.nanargmax(run.outcomes.scores * [bool(each.truth) for each in run.outcomes]))
    rows[best]["prediction"] = (
        [{"id": 1, "dimension": "subject", "verdict": "fail"}] if task == "judge" else "?"
    )
    if task in ("semantic", "fewshot"):
        width, height = image_size(rows[best]["truth"])
        rows[best]["prediction"] = [[0] * width] * height
    flags = {
        "click": ["--coords", "0-1000"],
        "caption": TASKS[task][1:],
        "semantic": ["--classes", "voc"],
    }
    named = ["--task", run.task, "--field", "prediction=prediction", *flags.get(task, [])]
    cli("score", save("p.jsonl", rows), *named, "--out", "worse")

    [card] = cards_in(html_of("compare", "run", "worse")).values()
    assert (card.name, [side[0] for side in card.sides]) == (run.outcomes[best].id, [0, 1])
    assert float(card.sides[0][3]) > float(card.sides[1][3])


def test_a_finding_in_a_saved_run_keeps_its_samples():
    rows = [row(TRUTH if number % 3 else "?", id=number) for number in range(9)]
    cli("score", save("p.jsonl", rows[::-1]), "--out", "run")
    html = html_of("report", "run")
    choices = [(key, name) for key, _, names in page_data(html)["filters"] for name in names]
    mark = choices.index(("finding", "many-unparsed"))
    assert {name for name, card in cards_in(html).items() if mark in card.marks} == {"0", "3", "6"}
    assert re.search(r'href="#finding=many-unparsed">Show 3 samples', html)


def test_estimating_how_many_cards_fit_leaves_the_page_as_it_is(monkeypatch):
    run = score([row(f"I see it at {ELSEWHERE}.", id=n) for n in range(3000)])
    whole = report(run, format="html", page_mb=0.3)
    assert 0 < len(page_data(whole)["cards"]) < 2000
    monkeypatch.setattr("refeval.reports.html.gallery._CARDS_WITHOUT_ESTIMATE", 1000)
    assert report(run, format="html", page_mb=0.3) == whole
