"""`eval` on a user's table. The model finds the red block, so a right reading scores 1."""

import base64
import json
import re
import shlex
import shutil
from pathlib import Path

import pyarrow as pa
import pytest
from PIL import Image
from pyarrow import parquet

from refeval import score
from refeval.endpoint.templates import Template
from tests.endpoint.models import finder, pictures_of, prompt_of
from tests.endpoint.tables import SIZE, box, command, picture, rows, run
from tests.helpers import (
    ROOT,
    assert_says,
    cli,
    cli_json,
    findings,
    photos_in,
    refusal,
    save,
    value,
    warnings,
)
from tests.servers import serving


@pytest.fixture
def server():
    with serving(finder) as server:
        yield server


def prompts(server):
    return sorted(prompt_of(body) for _, _, body in server.seen)


def refused_unasked(server, *arguments, **options):
    message = refusal(server, *arguments, using=run, **options)
    assert server.seen == []
    return message


def test_the_manual_leads_from_a_table_to_a_report_in_ten_lines(server):
    page = (ROOT / "docs/eval.md").read_text()
    lines = re.search(r"```sh server\n(.*?)```", page, re.S)[1].splitlines()
    assert len(lines) <= 10
    shutil.copytree(ROOT / "examples/judge", "examples/judge")
    save("mine.jsonl", "\n".join(lines[1 : lines.index("END")]))
    asking, reporting = [
        cli(*shlex.split(line.partition(" > ")[0].replace("http://localhost:8000", server.url))[1:])
        for line in lines[lines.index("END") + 1 :]
    ]
    # The model finds what is red, which in the second picture is on the right.
    assert re.search(r"colour +1 +100.00.*\nplace +1 +0.00", asking.stdout)
    assert len(photos_in(reporting.stdout)) == 2


def test_a_table_and_a_folder_are_enough(server):
    table = rows()
    table[3]["truth"] = [0, 40, 10, 60]
    save("mine.jsonl", table)
    result = cli(*command(server.url, "--by", "kind", "--format", "json"))
    summary = json.loads(result.stdout)
    by_kind = {
        name: part["metrics"]["IoU"]["value"] for name, part in summary["slices"]["kind"].items()
    }
    assert (by_kind, summary["dataset"], summary["findings"]) == ({"a": 1, "b": 0.5}, "mine", [])
    assert "mine: 4 samples, task box; columns truth=truth, image=image" in result.stderr
    again = score("runs/m-mine-box/predictions.jsonl").summary()
    assert (again["metrics"], again["signature"]) == (summary["metrics"], summary["signature"])


def as_xywh(row):
    x1, y1, x2, y2 = row["truth"]
    return {"file_name": row["image"], "sent": row["query"], "bbox": [x1, y1, x2 - x1, y2 - y1]}


def in_ratios(row):
    return row | {
        "truth": [value / side for value, side in zip(row["truth"], SIZE * 2, strict=True)]
    }


def content_of(row):
    return Path("photos", row["image"]).read_bytes()


def as_parquet(table, name="mine.parquet"):
    Path(name).parent.mkdir(exist_ok=True)
    parquet.write_table(pa.Table.from_pylist(table), name)
    return name


def as_csv(table):
    lines = [f"{row['image']};{row['query']};{';'.join(map(str, row['truth']))}" for row in table]
    return save("mine.csv", "\r\n".join(["Photo;Expression;x1;y1;x2;y2", *lines]).encode("utf-16"))


def encoded(row, start=""):
    return row | {"image": start + base64.b64encode(content_of(row)).decode()}


def each(change):
    return lambda table: save("mine.jsonl", list(map(change, table)))


FORMS = {
    "xywh": each(as_xywh),
    "0-1": each(in_ratios),
    "csv": as_csv,
    "the hub's Parquet": lambda table: as_parquet(
        [row | {"image": {"bytes": content_of(row), "path": "image.png"}} for row in table]
    ),
    "bytes beside names": lambda table: as_parquet(
        [as_xywh(row) | {"screenshot": content_of(row)} for row in table]
    ),
    "a crop beside paths": lambda table: as_parquet([row | {"crop": picture(7)} for row in table]),
    "an id beside names": each(lambda row: {"image_id": 7, "photo": row.pop("image")} | row),
    "base64": each(encoded),
    "data URI": each(lambda row: encoded(row, "data:image/png;base64,")),
    "a list of one": each(lambda row: row | {"image": [row["image"]]}),
    "another machine's path": each(lambda row: row | {"image": f"D:\\data\\{row['image']}"}),
    "a number": each(lambda row: row | {"image": int(row["image"][0])}),
    "an earlier model's results": each(
        lambda row: row | {"response": "I see [1, 2, 3, 4]", "iou": 0}
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_of_a_table_gives_the_same(form, server):
    result = run(server, FORMS[form](rows()))
    assert (value(result, "IoU"), result.counts["scored"]) == (pytest.approx(1), 4)
    assert warnings(result) == []


def test_an_image_on_the_web(server):
    with serving(lambda request: request.send(picture(int(request.route[1])))) as host:
        save("mine.jsonl", [row | {"image": f"{host.url}/{row['image']}"} for row in rows()])
        assert value(run(server), "IoU") == pytest.approx(1)


def with_mask(row):
    mask = Image.new("L", SIZE)
    mask.paste(255, row.pop("truth"))
    mask.save(f"mask{row['image']}")
    return row | {"mask_path": f"mask{row['image']}"}


@pytest.mark.parametrize(
    ("change", "options", "task", "headline"),
    [
        (dict, {"task": "click"}, "box", "Center_ACC"),
        (with_mask, {}, "point", "Point_ACC"),
        (lambda row: row | {"truth": [row["truth"]]}, {"task": "multibox"}, "multibox", "Set_ACC"),
    ],
)
def test_each_task_has_a_prompt_whose_answer_it_reads(change, options, task, headline, server):
    result = run(server, each(change)(rows()), **options)
    assert (result.task, result.headline, value(result, headline)) == (task, headline, 1)


def test_a_row_without_a_target_makes_a_set_of_boxes(server):
    Image.new("RGB", SIZE, "white").save(save("photos/empty.png", b""))
    save("mine.jsonl", [*rows(), {"image": "empty.png", "query": "a block", "truth": []}])
    result = run(server)
    assert (result.task, value(result, "Set_ACC"), value(result, "N_acc")) == ("multibox", 1, 1)


def test_captions_with_a_row_for_each_reference_are_asked_once_an_image(server):
    texts = ["a red block", "something else"]
    save(
        "mine.jsonl",
        [{"image": row["image"], "caption": text} for row in rows(2) for text in texts],
    )
    result = run(server, metrics="ROUGE_L")
    assert (value(result, "ROUGE_L"), result.counts["total"]) == (1, 2)
    assert prompts(server) == ["Describe this image in one short sentence."] * 2


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({}, "[x1, y1, x2, y2], and nothing else. Scale the coordinates from 0 "),
        ({}, "to 1 at"),
        ({"coords": "0-1000"}, "to 1000 at"),
        ({"coords": "pixels"}, "which is 96 x 64."),
        ({"coords": "gemini"}, "[y1, x1, y2, x2], and nothing else."),
        ({"prediction_format": "xywh"}, "[x, y, width, height]"),
    ],
)
def test_the_default_prompt_asks_for_what_will_be_read(options, words, server):
    save("mine.jsonl", rows(1))
    assert words in run(server, dry_run=True, **options).prompt


def test_a_rows_text_stays_text(server):
    save("mine.jsonl", [rows(1)[0] | {"query": "{kind} {0} {{x}} \\1", "kind": "{query}"}])
    run(server, prompt='{query}, a {kind}: {"bbox_2d": []}', system_prompt="You see {kind}.")
    assert prompts(server) == ['{kind} {0} {{x}} \\1, a {query}: {"bbox_2d": []}']
    assert server.seen[0][2]["messages"][0] == {"role": "system", "content": "You see {query}."}


@pytest.mark.parametrize(
    ("text", "only", "sent"),
    [
        ('{{"a": {query}}} {{b}}', None, '{"a": Q} {b}'),
        ('{"a": {"b": {query}}}', None, '{"a": {"b": Q}}'),
        ("{{query}} <box>{x1}</box>", ["query"], "{Q} <box>{x1}</box>"),
    ],
)
def test_braces_in_a_prompt(text, only, sent):
    assert Template(text, only).fill({"query": "Q"}) == sent


@pytest.mark.parametrize(
    ("change", "options", "words"),
    [
        ({}, {"prompt": "{query} {knid}"}, ["{knid}", "Did you mean kind?"]),
        ({}, {"prompt": "Find it."}, ["never names the expression"]),
        ({}, {"by": "colour"}, ["colour"]),
        ({}, {"split": "val"}, ["no split column"]),
        ({}, {"field": {"query": "text"}}, ["names 'text'"]),
        ({}, {"require": "CIDEr>1"}, ["CIDEr"]),
        ({"query": " "}, {}, ["line 4", "no query"]),
        ({"truth": [1, 2]}, {}, ["line 4", "not one box"]),
        ({"image": None}, {}, ["line 4", "no image"]),
        ({"image": ["0.png", "1.png"]}, {}, ["line 4", "2 images"]),
        ({"query": ["a", "b"]}, {}, ["line 4", "2 queries"]),
        ({"format": "png"}, {"by": "format"}, ["Rename it"]),
        ({"image": "night/0.png"}, {}, ["night/0.png"]),
        ({"image": "9.png"}, {}, ["1 of its 4 images", "9.png", "photos"]),
        ({"image": "3.jpg"}, {}, ["3.jpg"]),  # A PNG of that name may be its mask.
    ],
)
def test_a_fault_is_found_before_the_first_request(change, options, words, server):
    table = rows()
    table[3] |= change
    save("mine.jsonl", table)
    assert_says(refused_unasked(server, **options), *words)


def test_repeated_ids_and_missing_masks_are_found_before_it_too(server):
    save("mine.jsonl", [row | {"id": 7} for row in rows()])
    assert "repeated" in refused_unasked(server)
    each(with_mask)(rows())
    Path("mask3.png").unlink()
    assert "mask3.png" in refused_unasked(server)


def test_one_file_never_stands_for_two_images(server):
    table = rows(1)
    save("mine.jsonl", [table[0] | {"image": f"{folder}/0.png"} for folder in "ab"])
    assert "b/0.png" in refused_unasked(server)
    save("photos/a/1.png", picture(1))
    save("mine.jsonl", [table[0] | {"image": "b/1.png"}])
    assert "b/1.png" in refused_unasked(server)


@pytest.mark.parametrize("content", [b"", b"no image", picture(3)[:80]])
def test_an_image_that_will_not_open_fails_its_sample_alone(content, server):
    save("mine.jsonl", rows())
    save("photos/3.png", content)
    summary = cli_json(*command(server.url), status=3)
    assert (summary["counts"]["failed"], summary["metrics"]["ACC@0.5"]["value"]) == (1, 0.75)


def test_a_png_is_sent_as_it_is_and_another_format_without_loss(server):
    save("photos/1.bmp", picture(1, "BMP"))
    first, second = rows(2)
    save("mine.jsonl", [first, second | {"image": "1.bmp"}])
    assert value(run(server), "IoU") == pytest.approx(1)
    assert base64.b64encode(picture(0)).decode() in str(server.seen)
    assert {pictures_of(body)[0].format for _, _, body in server.seen} == {"PNG"}


@pytest.mark.parametrize(
    ("more", "size", "codes"),
    [
        ({"truth": [32, 0, 64, 32]}, (64, 96), ["images-turned"]),
        ({"width": 96, "height": 64}, (96, 64), []),
    ],
)
def test_a_photograph_on_its_side(more, size, codes, server):
    exif = Image.Exif()
    exif[0x0112] = 6  # A viewer turns it clockwise, which takes the top left to the top right.
    save("photos/0.jpg", picture(0, "JPEG", exif=exif, quality=95, subsampling=0))
    save("mine.jsonl", [{"image": "0.jpg", "query": "block", "truth": box(0)} | more])
    result = run(server)
    sent = pictures_of(server.seen[0][2])[0]
    assert (sent.size, dict(sent.getexif()), list(findings(result))) == (size, {}, codes)
    assert value(result, "ACC@0.9") == 1


@pytest.mark.parametrize(("width", "codes"), [(97, []), (98, ["sizes-differ"])])
def test_a_row_that_states_another_size(width, codes, server):
    save("mine.jsonl", [rows(1)[0] | {"width": width, "height": 64}])
    assert warnings(run(server)) == codes


def test_an_edited_table_asks_only_what_is_new(server):
    table = rows(6)
    save("mine.jsonl", [*table[:4], table[0]])
    run(server)
    table[0]["truth"] = [0, 0, 32, 16]
    save("mine.jsonl", table[::-1])
    result = run(server)
    assert (len(server.seen), value(result, "IoU")) == (5 + 2, pytest.approx(5.5 / 6))


def test_the_config_repeats_the_run_from_anywhere(server, monkeypatch):
    each(as_xywh)(rows())
    first = run(server, out="out", prompt="Show {sent}")
    monkeypatch.chdir("photos")
    again = cli_json("eval", "-c", "../out/config.yaml")
    assert (again["signature"], again["usage"]["requests"]) == (first.signature, 0)


@pytest.mark.parametrize(
    ("options", "asked"),
    [
        ({"limit": 3}, [0, 1, 2, 5, 6, 7]),
        ({"limit": 0.5}, [0, 1, 5, 6]),
        ({"limit": 0.01}, [0, 5]),
        ({"limit": 0, "split": "B"}, [5, 6, 7, 8, 9]),
        # The first two of numpy's default_rng(42).permutation(5), and of default_rng(1)'s.
        ({"limit": 2, "split": "a", "shuffle": True}, [2, 4]),
        ({"limit": 2, "split": "a", "shuffle": True, "seed": 1}, [0, 4]),
    ],
)
def test_the_limit_holds_for_each_split(options, asked, server):
    save("mine.jsonl", [row | {"split": "ab"[n // 5]} for n, row in enumerate(rows(10))])
    run(server, prompt="{query}", **options)
    assert prompts(server) == [f"block {number}" for number in asked]


@pytest.mark.parametrize(("bad_row", "is_refused"), [(499, True), (500, False)])
def test_500_rows_are_read_whatever_the_limit(bad_row, is_refused, server):
    table = rows(1) * 501
    table[bad_row] = table[0] | {"truth": [1, 2]}
    save("mine.jsonl", table)
    assert cli(*command(server.url, "--limit", 1, "--dry-run")).exit_code == 2 * is_refused


@pytest.mark.parametrize(("length", "is_kept"), [(400, True), (401, False)])
def test_a_long_text_does_not_go_with_the_replies(length, is_kept, server):
    save("mine.jsonl", [rows(1)[0] | {"remark": "x" * length}])
    run(server, out="out")
    assert ("remark" in Path("out/predictions.jsonl").read_text()) == is_kept


def test_tables_that_write_their_truth_differently_make_one_run(server):
    save("mine.jsonl", rows())
    save("other.jsonl", list(map(as_xywh, rows())))
    result = run(server, ["mine.jsonl", "other.jsonl"])
    ious = {name: part.metrics["IoU"].value for name, part in result.slices["split"].items()}
    assert ious == pytest.approx({"mine/all": 1, "other/all": 1})


def test_the_table_is_never_replaced(server):
    save("mine.jsonl", rows())
    run(server, out="out")
    assert "overwrite" in refusal(server, "out/predictions.jsonl", using=run, out="out")


@pytest.mark.parametrize("task", ["box", "multibox"])
def test_a_truth_in_0_1_beside_one_in_pixels(task, server):
    save("mine.jsonl", rows())
    save("other.jsonl", list(map(in_ratios, rows(2))))
    save("both.yaml", "splits: {a: mine.jsonl, b: other.jsonl}")
    for datasets in (["mine.jsonl", "other.jsonl"], "both.yaml"):
        result = run(server, datasets, task=task, out="out")
        assert value(result, result.headline) == 1
    assert len(server.seen) == 4 + 2  # Only the one data set counts its repeated rows apart.


@pytest.mark.parametrize(("count", "codes"), [(4, []), (5, ["files-differ"])])
def test_files_of_one_data_set_that_write_boxes_differently(count, codes, server):
    corners = [row | {"truth": [1, 1, 20 + n, 20]} for n, row in enumerate(rows(count))]
    save("val.jsonl", corners)
    save("test.jsonl", [row | {"truth": [40, 30, 9, 9]} for row in rows(5)])
    save("both.yaml", "splits: {val: val.jsonl, test: test.jsonl}")
    result = cli("eval", "--datasets", "both.yaml", "--images", "photos", "--dry-run")
    assert re.findall(r"warning (\S+):", result.stderr) == codes


def test_captions_that_are_asked_for_differently_stay_apart(server):
    texts = {"en": ["a red block", "a block"], "de": ["ein Block"]}
    image = rows(1)[0]["image"]
    table = [{"image": image, "lang": key, "caption": text} for key in texts for text in texts[key]]
    save("mine.jsonl", table)
    result = run(server, prompt="One short sentence in {lang}", by="lang", metrics="ROUGE_L")
    assert [outcome.truth for outcome in result.outcomes] == list(texts.values())


def test_an_expression_beside_an_unknown_box_is_not_taken_for_a_caption(server):
    place = {"x": 0, "y": 0, "width": 32, "height": 32}
    save("mine.jsonl", [{"img": row["image"], "text": row["query"]} | place for row in rows(2)])
    assert "no column holds the truth" in refused_unasked(server)
    assert value(run(server, field={"truth": "x,y,width,height"}, limit=1), "ACC@0.9") == 1


def test_masks_inside_parquet_are_refused_by_name(server):
    table = [{"image": picture(0), "query": "the block", "mask": picture(0)}]
    assert "inside the table" in refused_unasked(server, as_parquet(table), images=None)


def test_a_broken_image_fails_alone_though_its_polygon_needs_its_size(server):
    table = rows(2)
    for row in table:
        x1, y1, x2, y2 = row.pop("truth")
        row["segmentation"] = [[x1, y1, x2, y1, x2, y2, x1, y2]]
    save("mine.jsonl", table)
    save("photos/1.png", b"")
    result = run(server)
    assert (value(result, "Point_ACC"), warnings(result)) == (0.5, ["failed-samples"])
    assert "1.png" in findings(result)["failed-samples"].message


def test_pictures_of_one_name_in_two_splits_keep_their_replies(server):
    for number, split in enumerate(["val", "test"]):
        save(f"{split}/0.png", picture(number))
        save(f"{split}/rows.jsonl", [{"image": "0.png", "query": "block", "truth": box(number)}])
    save("both.yaml", "splits: {val: val/rows.jsonl, test: test/rows.jsonl}")
    for split in (None, "test"):
        assert value(run(server, "both.yaml", images=None, split=split), "ACC@0.9") == 1
    assert len(server.seen) == 2
