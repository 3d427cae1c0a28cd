"""A card has the right picture, or none and the reason."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tests.helpers import ELSEWHERE, TRUTH, assert_says, cli, row, save
from tests.reports.pages import cards_in, colour_name, html_of, photo


def page_of(images, *flags):
    rows = [row(TRUTH, id=str(number), image=image) for number, image in enumerate(images)]
    return html_of("report", save("runs/p.jsonl", rows), *flags)


def colours_of(images, folder="photos"):
    cards = cards_in(page_of(images, "--images", folder))
    return ["".join(cards[str(number)].colours) for number in range(len(images))]


@pytest.mark.parametrize(
    ("files", "names", "expected"),
    [
        (["cats/1.jpg", "dogs/1.jpg"], ["/old/dogs/1.jpg", "D:\\cats\\1.jpg"], ["lime", "red"]),
        (["a/x/1.jpg", "b/x/1.jpg"], ["/old/b/x/1.jpg", "x/1.jpg"], ["lime", ""]),
        (["cats/1.jpg", "dogs/1.jpg"], ["1.jpg"], [""]),
        (["dogs/1.jpg"], ["/old/cats/1.jpg", "/old/dogs/1.jpg"], ["", "red"]),
        (["train/1.jpg"], ["val/1.jpg"], [""]),
        (["1.jpg"], ["/old/val/1.jpg"], ["red"]),
        (["1.jpg"], ["cats/1.jpg", "dogs/1.jpg"], ["", ""]),
        (["deep/1.jpg"], ["1.jpg", "1"], ["red", "red"]),
        (["x/01.jpg", "x/1.jpg"], ["1", "01"], ["lime", "red"]),
        (["x/a.png", "y/a.jpg"], ["a"], ["lime"]),
        (["masks/a.png"], ["a"], [""]),
        (["train2014/COCO_train2014_000000000042.jpg"], ["42", "x/000000000042.jpg"], ["red"] * 2),
        (["train/cat/1.jpg"], ["train/cat/1.jpg", "val/cat/1.jpg"], ["red", ""]),
        (["train/cat/1.jpg"], ["val/cat/1.jpg"], [""]),
        (["a/cat/1.jpg", "b/cat/2.jpg"], ["b/cat/1.jpg"], [""]),
        (["images/cat/1.jpg"], ["/old/data/cat/1.jpg"], ["red"]),
        (["a/202401011200.jpg"], ["b/202401011200.jpg"], [""]),
        (["a/000000000001.jpg", "b/000000000001.jpg"], ["000000000001.jpg"], [""]),
        (["predator/a.png", "x/b.ppm"], ["a", "b.ppm"], ["red", "lime"]),
        (["ulm/ulm_1_leftImg8bit.png"], ["ulm_1"], ["red"]),
    ],
)
def test_the_longest_part_of_the_path_decides(files, names, expected):
    for file, colour in zip(files, ["red", "lime"], strict=False):
        photo(f"photos/{file}", colour)
    assert colours_of(names) == expected


def test_what_is_lacking_is_said_truly():
    for file in ("cats/1.jpg", "dogs/1.jpg", "2.jpg"):
        photo(f"photos/{file}")
    save("photos/3.jpg", "no image")
    html = page_of(["1.jpg", "2.jpg", "3.jpg"], "--images", "photos")
    assert "has the name" not in html
    assert_says(cards_in(html)["0"].notes, "cats/1.jpg, dogs/1.jpg")
    assert_says(cards_in(html)["2"].notes, "3.jpg", "not an image")
    assert [len(card.photos) for card in cards_in(html).values()] == [0, 1, 0]
    assert "has the name 4.jpg" in page_of(["2.jpg", "4.jpg"], "--images", "photos")


@pytest.mark.parametrize(("height", "photos"), [(5000, 1), (5001, 0)])
def test_a_huge_picture_costs_its_card_a_picture(height, photos):
    Image.new("1", (10_000, height)).save("a.png")
    card = cards_in(page_of(["a.png"], "--images", "."))["0"]
    assert (len(card.photos), len(card.figures)) == (photos, 1)
    assert ("too large" in card.notes) == (not photos)


@pytest.mark.parametrize("mode", ["RGBA", "LA", "P"])
def test_transparency_is_white(mode):
    Image.new(mode, (640, 480)).save("a.png", **({"transparency": 0} if mode == "P" else {}))
    assert colours_of(["a.png"], ".") == ["white"]


@pytest.mark.parametrize(
    ("ids", "expected"),
    [(["beach.jpg", "42"], [["red"], ["lime"]]), (["0", "1"], [["blue"], []])],
    ids=["names", "row numbers"],
)
def test_a_captions_id_may_name_its_file(ids, expected):
    files = {"beach": "red", "000000000042": "lime", "0": "blue", "000000000001": "red"}
    for name, colour in files.items():
        photo(f"photos/val/{name}.jpg", colour)
    rows = [{"id": name, "prediction": "a dog", "references": ["a cat"]} for name in ids]
    html = html_of("score", save("p.jsonl", rows), "--metrics", "Bleu_1", "--images", "photos")
    assert [cards_in(html)[name].colours for name in ids] == expected


def test_a_frame_says_if_it_is_a_guess_or_not_the_pictures():
    photo("a.jpg", size=(320, 320))
    rows = [
        {"id": "unknown", "prediction": TRUTH, "truth": TRUTH},
        {"id": "of the photo", "prediction": TRUTH, "truth": TRUTH, "image": "a.jpg"},
        row(TRUTH, id="stated"),
        row(TRUTH, id="other", image="a.jpg"),
        row([700, 500, 800, 600], id="outside"),
    ]
    cards = cards_in(html_of("score", save("p.jsonl", rows), "--coords", "pixels"))
    assert "a guess" in cards["unknown"].notes
    assert (cards["of the photo"].notes, cards["stated"].notes) == ("", "")
    assert cards["of the photo"].figures[0][:2] == [320, 320]
    assert_says(cards["other"].notes, "320 x 320", "640 x 480")
    assert "outside the image" in cards["outside"].notes


def test_both_sides_of_a_comparison_have_one_guessed_frame_that_holds_their_answers():
    files = []
    for name, click in (("old", [900.26, 700]), ("new", [100, 100])):
        files.append(save(f"{name}.jsonl", [{"id": "s", "prediction": click, "truth": TRUTH}]))
    card = cards_in(html_of("compare", *files, "--coords", "pixels"))["s"]
    assert [figure[:2] for figure in card.figures] == [[936.3, 728]] * 2
    assert "outside" not in card.notes


@pytest.mark.parametrize("values", [np.uint16([[4095]]), np.float32([[0.8]])])
def test_a_picture_of_more_than_8_bits_is_not_black(values):
    Image.fromarray(values).save("a.tif")
    assert colours_of(["a.tif"], ".") == ["white"]


def test_a_saved_run_remembers_its_pictures_and_compare_takes_them():
    photo("photos/a.jpg", "red")
    old = save("rows/old.jsonl", [row(ELSEWHERE, id="s", image="a.jpg")])
    new = save("rows/new.jsonl", [row(TRUTH, id="s", image="a.jpg")])
    cli("score", old, "--images", "photos", "--out", "run")
    assert cards_in(html_of("report", "run"))["s"].colours == ["red"]
    assert cards_in(html_of("compare", old, new, "--images", "photos"))["s"].colours == ["red"] * 2


# Files that were scored.

LABEL = [[1, 1, 0, 0]] * 2
PREDICTED = [[1, 0, 1, 0]] * 2
# It has the same areas, and the same overlap with the label.
MIRRORED = [[0, 1, 0, 1]] * 2


def label(path, pixels):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(np.uint8(pixels)).save(path)


@pytest.fixture(params=["semantic", "mask"])
def saved(request):
    label("work/labels/a.png", LABEL)
    label("work/predictions/a.png", PREDICTED)
    flags = ["--task", request.param, "--out", "work/run"]
    assert cli("score", "work/predictions", "--truth", "work/labels", *flags).exit_code == 0


def as_the_first_release_saved(run):
    Path(run, "run-files.json").unlink()
    lines = [json.loads(line) for line in Path(run, "outcomes.jsonl").read_text().splitlines()]
    new_keys = ("row", "truth_hash", "findings")
    old = [{key: line[key] for key in line if key not in new_keys} for line in lines]
    save(f"{run}/outcomes.jsonl", old)


@pytest.mark.usefixtures("saved")
@pytest.mark.parametrize(
    ("change", "said"),
    [
        (lambda: label("work/predictions/a.png", MIRRORED), "has changed"),
        (lambda: label("work/labels/a.png", PREDICTED), "has changed"),
        (lambda: shutil.rmtree("work/labels"), "no longer there"),
    ],
)
def test_other_pixels_than_were_scored_are_not_drawn(change, said):
    change()
    result = cli("report", "work/run", "--format", "html")
    card = cards_in(result.stdout)["a"]
    assert card.paintings == {}
    for message in (card.notes, result.stderr):
        assert_says(message, "a.png", said, "score the predictions again")


@pytest.mark.usefixtures("saved")
def test_without_checksums_the_areas_show_a_change():
    as_the_first_release_saved("work/run")
    html = html_of("report", "work/run")
    assert cards_in(html)["a"].paintings
    assert "saved without checksums" in html
    label("work/predictions/a.png", LABEL)
    card = cards_in(html_of("report", "work/run"))["a"]
    assert card.paintings == {}
    assert_says(card.notes, "not those that were scored", "score the predictions again")


@pytest.mark.usefixtures("saved")
def test_files_are_found_where_they_moved_with_the_run():
    Path("work").rename("elsewhere")
    assert cards_in(html_of("report", "elsewhere/run"))["a"].paintings


def test_a_users_own_file_in_the_runs_folder_is_left_alone():
    own = save("run/run-files.json", ["mine"])
    assert cli("score", save("p.jsonl", [row(TRUTH)]), "--out", "run").exit_code == 0
    assert (own.read_text(), cli("report", "run").exit_code) == ('["mine"]', 0)


# The judge.


def check(number, verdict, **more):
    question = {"id": number, "dimension": "subject", "question": f"Q{number}?"}
    return question | {"verdict": verdict} | more


def test_each_judged_image_has_its_own_verdicts():
    for name in ("red", "lime", "blue"):
        photo(f"{name}.png", name, size=(200, 100))
    checks = [
        check(1, "pass"),
        check(2, "pass", parents=[3]),
        check(3, "fail", box=[0.5, 0.5, 1, 1]),
        check(1, "minor", image=1, dimension="attribute"),
    ]
    images = {"reply_imgs": ["red.png", "lime.png"], "source_imgs": ["blue.png"]}
    rows = save("v.jsonl", [{"id": "a", "query": "q", "checks": checks} | images])
    cli("score", rows, "--out", "run")
    card = cards_in(html_of("report", "run"))["a"]

    assert card.colours == ["blue", "red", "lime"]
    order = [block[6] if block[0] == "figure" else block[3] for block in card.blocks[1:]]
    assert order == ["source", "image 1", "Q3?", "Q2?", "Q1?", "image 2", "Q1?"]
    assert "because its parent did: Q3?" in card.all("verdict")[1][-1]
    assert card.figures[1][2] == [[0, 100, 50, 200, 100]]
    assert (card.figures[1][-1], card.all("verdict")[0][-1]) == (["1"], "(Box 1)")
    assert card.all("numbers") == [[[["subject", "2 / 4"], ["attribute", "3 / 4"]]]]

    photo("red.png", "white", size=(200, 100))
    card = cards_in(html_of("report", "run"))["a"]
    assert card.colours == ["blue", "lime"]
    assert "has changed" in card.notes
    Path("lime.png").unlink()
    assert cards_in(html_of("report", "run"))["a"].all("heading") == [["image 2"]]


def test_a_tile_is_cut_out_of_its_grid():
    grid = Image.new("RGB", (80, 80), "white")
    grid.paste("red", (0, 40, 40, 80))
    grid.save("a.png")
    rows = [
        {"id": "a", "query": "q", "reply_imgs": ["a.png"], "tile": 3, "checks": [check(1, "pass")]}
    ]
    [tile] = cards_in(html_of("score", save("v.jsonl", rows)))["a"].photos
    assert (tile.shape[:2], colour_name(tile.mean(axis=(0, 1)))) == ((40, 40), "red")
