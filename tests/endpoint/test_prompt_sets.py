"""`judge --checks`, on small files in the layouts of the public prompt sets."""

import io
import json
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from PIL import Image
from pyarrow import parquet

from refeval import compare, load_run, score
from refeval.endpoint.grids import look_like_grids
from refeval.endpoint.items import Item
from tests.endpoint.judging import item, judged, saved_rows
from tests.endpoint.models import believes, observer, pictures_of, prompt_of, says
from tests.helpers import assert_says, cli_json, findings, refusal, save, value, warnings
from tests.servers import serving

pytestmark = pytest.mark.usefixtures("short_waits", "squares")

QUESTIONS = """\
item_id,text,proposition_id,dependency,category_broad,question_natural_language
toys_1,"A red ball, on grass",1,0,entity,Is there a ball?
toys_1,"A red ball, on grass",2,1,attribute,Is the ball red?
toys_1,"A red ball, on grass",3,"1,2",relation,Is it on grass?
toys_1,"A red ball, on grass",4,0,global,Is it a photo?
pets_1,A cat,1,0,entity,Is there a cat?
"""


def picture(path, *colours):
    """One colour, or a grid of four."""
    image = Image.new("RGB", (64, 64), colours[0])
    for number, colour in enumerate(colours[1:], 1):
        image.paste(Image.new("RGB", (32, 32), colour), (32 * (number % 2), 32 * (number // 2)))
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    image.save(path)


def sees_red(request):
    """Says yes to everything but "red", for which it looks."""
    is_red = pictures_of(request.body)[-1].getcolors()[0][1] == (255, 0, 0)
    believes(0.9 if is_red or "red?" not in prompt_of(request.body) else 0.1)(request)


def run_set(checks, images="out", items=None, answer=sees_red, **options):
    return judged(items, answer, checks=checks, images=images, mode="soft", **options)[0]


def rates(run, metric="pass_rate"):
    return {name: part.metrics[metric].value for name, part in run.slices["check_category"].items()}


@pytest.fixture
def dsg():
    picture("out/toys_1.png", "blue")
    picture("out/pets_1.png", "blue")
    return save("dsg.csv", QUESTIONS)


def test_dsg_with_its_parents_and_categories(dsg):
    run = run_set(dsg, by="check_category", require="check_category=entity:pass_rate>=100%")
    checks = next(row for row in saved_rows() if row["id"] == "toys_1")["checks"]
    assert [(check["dimension"], check["parents"]) for check in checks] == [
        ("subject", []),
        ("attribute", ["1"]),
        ("structure", ["1", "2"]),
        ("attribute", []),
    ]
    assert (value(run, "pass_rate"), value(run, "mean_pass_rate")) == (3 / 5, (2 / 4 + 1) / 2)
    assert rates(run) == {"attribute": 0, "entity": 1, "global": 1, "relation": 0}
    assert rates(run, "soft_mean")["relation"] == pytest.approx(0.9)
    assert (list(run.slices["prompt_source"]), run.gates[0].passed) == (["pets", "toys"], True)
    assert [(each.code, each.level) for each in run.findings] == [("other-judge", "note")]
    assert score("runs/m-judge-dsg-out/verdicts.jsonl").slices == run.slices


def test_categories_are_compared(dsg):
    picture("better/toys_1.png", "red")
    picture("better/pets_1.png", "red")
    run_set(dsg)
    result = compare(load_run("runs/m-judge-dsg-out"), run_set(dsg, "better")).comparisons[0]
    changes = result.slices["check_category"]
    assert [changes[name]["pass_rate"].difference for name in ("attribute", "entity")] == [1, 0]


def test_the_published_cycles_and_unknown_parents_are_dropped(dsg):
    broken = QUESTIONS.replace('grass",1,0', 'grass",1,3').replace("cat,1,0", 'cat,1,"1, air"')
    run = run_set(save("dsg.csv", broken))
    assert value(run, "pass_rate") == 3 / 5
    assert_says(findings(run)["parents-dropped"].message, "2 prompts", "pets_1", "toys_1")


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("Is there a cat?", "", ["line 6", "question_natural_language is empty"]),
        ('grass",4', 'grass",3', ["line 5", "proposition_id 3 twice"]),
        ("dependency", "needs", ["no column dependency"]),
        ("question_natural_language", "question", ["no prompt set", "item_id"]),
    ],
)
def test_a_bad_set_is_refused_before_any_request(dsg, old, new, words):
    assert_says(refusal(save("dsg.csv", QUESTIONS.replace(old, new)), using=run_set), *words)


def test_a_set_that_is_given_as_items_is_named(dsg):
    assert "--checks FILE" in refusal(dsg, images="out", using=judged)


@pytest.mark.parametrize("name", ["dpg_bench.csv", "renamed.csv"])
def test_each_tile_of_a_grid_is_an_item(name):
    picture("out/toys_1.png", "red", "blue", "blue", "red")
    run = run_set(save(name, QUESTIONS))
    assert [(each.id, each.score) for each in run.outcomes] == [
        *[("toys_1/1", 4), ("toys_1/2", 0), ("toys_1/3", 0), ("toys_1/4", 4)],
        *[(f"pets_1/{tile}", None) for tile in "1234"],
    ]
    assert (value(run, "mean_pass_rate"), "image-grids" in findings(run)) == (3 / 4, True)
    assert run_set(name, grid="none").counts["total"] == 2


def test_a_tile_is_counted_in_reading_order():
    picture("one.png", "blue", "red", "blue", "blue")
    run, _ = judged([item("one.png", query="red?")], sees_red, grid="2x2", mode="plain")
    assert [each.score for each in run.outcomes] == [0, 4, 0, 0]


def ramps(path, step, jump):
    """Brighter by `step` at each pixel, and by `jump` at both middle lines."""
    line = np.arange(40) * step + (np.arange(40) >= 20) * (jump - step)
    Image.fromarray(np.add.outer(line, line).astype(np.uint8)).save(path)
    return [Item("0", "q", [path])]


def test_a_seam_jumps_over_twice_as_much_as_its_neighbours():
    assert [look_like_grids(ramps("a.png", 2, jump)) for jump in (5, 4)] == [True, False]
    assert [look_like_grids(ramps("a.png", 0, jump)) for jump in (1, 0)] == [True, None]


def test_a_grid_with_padding_has_seams():
    tile = np.add.outer(np.arange(32), np.arange(32)) + 100
    padded = np.pad(np.tile(np.pad(tile, 1), (2, 2)), 1)
    Image.fromarray(padded.astype(np.uint8)).save("a.png")
    assert look_like_grids([Item("0", "q", ["a.png"])]) is True


@pytest.mark.parametrize(
    ("numbers", "levels", "words"),
    [("01", [], ""), ("012", ["note"], "2.png"), ("12", ["warning"], "start at 1")],
)
def test_images_that_fit_no_prompt_are_named(numbers, levels, words):
    for number in numbers:
        picture(f"out/{number}.png", "red")
    run, _ = judged(save("prompts.txt", "a\nb\n"), sees_red, images="out", mode="plain")
    found = [each for each in run.findings if each.code == "images-unmatched"]
    assert [each.level for each in found if words in each.message] == levels


def test_a_prompt_may_map_to_several_images_or_to_none():
    picture("a.png", "red")
    paths = save("paths.json", json.dumps({"a": ["a.png", "a.png"], "b": None}))
    run, _ = judged(paths, sees_red, mode="plain")
    assert [each.score for each in run.outcomes] == [4, 4, None]


def test_dpg_has_grids_unless_its_images_show_that_they_are_none(dsg):
    assert run_set(save("dpg_bench.csv", QUESTIONS)).counts["total"] == 8
    ramps("out/toys_1.png", 2, 2)
    run = run_set("dpg_bench.csv")
    assert (run.counts["total"], "--grid 2x2" in findings(run)["image-grids"].message) == (2, True)


GENEVAL = [
    {
        "prompt": "two red pigs",
        "atom_count": 3,
        "vqa_list": [["How many pigs are in the image?", "two"], ["Are the pigs red?", "Yes"]],
        "skills": ["count", "attribute"],
    },
    {"prompt": "id", "atom_count": 1, "vqa_list": [["Is it dark?", "No"]], "skills": ["object"]},
]


def test_geneval_2_with_an_object_from_prompts_to_paths():
    save("geneval2.jsonl", GENEVAL)
    # One path starts from the file, and one from here.
    save("data/paths.json", json.dumps({"two red pigs": "blue.png", "id": "data/red.png"}))
    with serving(sees_red) as server:
        command = ["--checks", "geneval2.jsonl", "--images", "data/paths.json", "--mode", "soft"]
        summary = cli_json("judge", *command, "--model", "m", "--api-url", server.url)
    assert sorted(prompt_of(body) for _, _, body in server.seen) == [
        "Are the pigs red? Answer yes or no.",
        'Is "No" the right answer to "Is it dark?" for this image? Answer yes or no.',
        "Is the number of pigs in the image exactly two? Answer yes or no.",
    ]
    assert summary["metrics"]["soft_geomean"]["value"] == pytest.approx((0.3 + 0.9) / 2)
    assert {field: list(parts) for field, parts in summary["slices"].items()} == {
        "atom_count": ["1", "3"],
        "check_category": ["attribute", "count", "object"],
    }


def test_items_get_their_checks_by_their_query():
    save("geneval2.jsonl", GENEVAL)
    run = run_set("geneval2.jsonl", None, [item("data/blue.png", query=" two red  pigs")])
    assert (value(run, "pass_rate"), "prompts-left-out" in warnings(run)) == (1 / 2, True)
    assert "'a red square'" in refusal("geneval2.jsonl", None, [item("a.png")], using=run_set)


@pytest.mark.parametrize("change", [{"vqa_list": ["Is it?"]}, {"skills": []}, {"prompt": ""}])
def test_a_bad_row_of_geneval_2_is_named(change):
    file = save("geneval2.jsonl", [GENEVAL[0], GENEVAL[1] | change])
    assert "line 2" in refusal(file, "data", using=run_set)


def test_a_cycle_in_a_users_own_checks_is_an_error():
    check = {"id": "1", "dimension": "subject", "question": "Is it?", "parents": ["1"]}
    file = save("mine.jsonl", [{"query": "q", "checks": [check]}])
    assert_says(refusal(file, "data", using=run_set), "mine.jsonl", "cycle")


def edits_as(form):
    rows = []
    for key, task in (("a1", "color_alter"), ("b2", "subject-add")):
        for language in ("en", "cn"):
            row = {"key": key, "instruction": f"{task} {language}", "task_type": task}
            rows.append(row | {"instruction_language": language})
    if form == "jsonl":
        return save("gedit.jsonl", rows)
    table = pa.Table.from_pylist([row | {"input_image": {"bytes": b"x"}} for row in rows])
    file = io.BytesIO()
    if form == "parquet":
        parquet.write_table(table, file)
        return save("gedit.parquet", file.getvalue())
    with pa.ipc.new_stream(file, table.schema) as stream:
        stream.write_table(table)
    save("gedit/state.json", "{}")
    return Path(save("gedit/data-00000-of-00001.arrow", file.getvalue())).parent


@pytest.mark.parametrize("form", ["jsonl", "parquet", "arrow"])
def test_gedit_bench_and_its_folders(form):
    picture("out/fullset/color_alter/en/a1.png", "red")
    picture("out/fullset/color_alter/en/a1_SRCIMG.png", "blue")
    picture("out/fullset/subject-add/en/b2.png", "red")
    run, seen = judged(None, observer, checks=edits_as(form), images="out")
    assert [(each.id, each.score) for each in run.outcomes] == [("en/a1", 4), ("en/b2", None)]
    assert [len(pictures_of(body)) for _, _, body in seen] == [0, 0, 2]
    assert "b2_SRCIMG.png" in findings(run)["failed-samples"].message
    assert list(run.slices["task_type"]) == ["color_alter", "subject-add"]
    assert findings(run)["prompts-left-out"].level == "note"


def test_a_folder_without_gedits_layout_or_a_broken_file_is_refused():
    assert "fullset/TASK" in refusal(edits_as("jsonl"), "data", answer=says(""), using=run_set)
    assert "Arrow" in refusal(save("cut.arrow", b"\xff\xff\xff\xff\x10"), "data", using=run_set)


@pytest.mark.parametrize(("questions", "is_warned"), [(10, True), (9, False)])
def test_a_parent_that_a_spreadsheet_has_robbed_of_its_zero(questions, is_warned):
    rows = [f"a,A cat,{n},0,entity,Is there cat {n}?" for n in range(1, questions + 1)]
    rows.append("a,A cat,20,1.1,relation,Do they touch?")
    picture("out/a.png", "blue")
    run = run_set(save("dsg.csv", "\n".join([QUESTIONS.splitlines()[0], *rows, ""])))
    assert ("parents-dropped" in warnings(run)) == is_warned


def test_an_image_whose_name_is_stored_as_macos_does():
    picture("out/cafe\u0301.png", "red")
    rows = QUESTIONS.splitlines()[0] + "\ncaf\u00e9,A caf\u00e9,1,0,entity,Is it red?\n"
    assert value(run_set(save("dsg.csv", rows)), "pass_rate") == 1
    items = [item("out/caf\u00e9.png", query="A cafe\u0301")]
    assert value(run_set("dsg.csv", None, items, out="named"), "pass_rate") == 1
