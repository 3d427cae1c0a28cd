"""A data set as one YAML file: for `eval`, `score` and `fetch`, and ours as any user's."""

import io
import json
import tarfile
import threading
import zipfile
from pathlib import Path

import pyarrow as pa
import pytest
from pyarrow import parquet

from refeval import run_task, score
from refeval.datasets.definition import built_in, built_in_names
from refeval.scoring.data_sets import check_keys
from tests.datasets.hubs import hub_answers
from tests.datasets.layouts import write_hub
from tests.endpoint.models import finder, prompt_of, says
from tests.endpoint.tables import SIZE, box, picture, rows
from tests.helpers import (
    ROOT,
    assert_says,
    cli,
    cli_json,
    findings,
    lines,
    photos_in,
    refusal,
    save,
    value,
)
from tests.servers import serving

pytestmark = pytest.mark.usefixtures("empty_cache")

MINE = """
name: shelves
task: box
splits: {val: val.jsonl, test: parts/*.jsonl}
images: ../photos
prompt: "Find {query}, of the kind {kind}."
system_prompt: Be brief.
by: [kind]
field: {query: words, truth: where}
truth_format: xywh
sizes: {val: 2, test: 3}
"""


def xywh(number):
    return [*box(number)[:2], 32, 32]


def write_mine(text=MINE):
    table = [
        {"image": row["image"], "words": row["query"], "where": xywh(n), "kind": row["kind"]}
        for n, row in enumerate(rows())
    ]
    save("data/val.jsonl", table[:2])
    save("data/parts/0.jsonl", table[2:3])
    save("data/parts/1.jsonl", table[3:])
    return save("data/mine.yaml", text)


@pytest.fixture
def server():
    with serving(finder) as server:
        yield server


def run(server, datasets, **options):
    return run_task({"model": "m", "api_url": server.url, "datasets": datasets} | options)


def in_thousandths(number):
    return [1000 * value / side for value, side in zip(box(number), SIZE * 2, strict=True)]


def test_eval_takes_all_that_the_file_says(server):
    result = run(server, write_mine(), out="out")
    assert (result.dataset, value(result, "IoU")) == ("shelves", pytest.approx(1))
    assert (list(result.slices["split"]), list(result.slices["kind"])) == (
        ["val", "test"],
        ["a", "b"],
    )
    assert "Find block 3, of the kind b." in [prompt_of(body) for _, _, body in server.seen]
    assert server.seen[0][2]["messages"][0]["content"] == "Be brief."
    assert_says(findings(result)["nonstandard-split"].message, "test has 2", "line 11", "expects 3")

    # The rows hold corners, and the data set x, y, width and height.
    again = score("out/predictions.jsonl", dataset="data/mine.yaml")
    assert (again.signature, list(findings(again))) == (result.signature, ["nonstandard-split"])
    assert cli_json("eval", "-c", "out/config.yaml")["usage"]["requests"] == 0
    assert photos_in(cli("eval", "-c", "out/config.yaml", "--format", "html").stdout)
    assert photos_in(cli("report", "out", "--format", "html").stdout)


def test_a_flag_beats_the_file(server):
    result = run(server, write_mine(), split="VAL", prompt="{query}?", by="query")
    assert (result.counts["total"], set(result.slices)) == (2, {"split", "query"})
    assert prompt_of(server.seen[0][2]).endswith("?")


def test_score_takes_the_same_file_and_the_sizes_from_its_images(monkeypatch):
    write_mine(MINE + "coords: 0-1000")
    replies = [row | {"prediction": in_thousandths(n)} for n, row in enumerate(rows(2))]
    save(
        "p.jsonl", [{key: row[key] for key in ("image", "query", "prediction")} for row in replies]
    )
    result = score("p.jsonl", dataset="data/mine.yaml", out="out")
    assert (value(result, "IoU"), result.counts["total"]) == (pytest.approx(1), 2)
    assert (list(result.slices["kind"]), result.findings) == (["a", "b"], [])
    monkeypatch.chdir("photos")
    assert cli_json("score", "-c", "../out/config.yaml")["signature"] == result.signature


def test_one_file_may_hold_several_splits(server):
    save("all.jsonl", [row | {"split": s} for row, s in zip(rows(), "abbc", strict=True)])
    save("mine.yaml", "splits: {a: all.jsonl, b: all.jsonl}\nimages: photos")
    splits = run(server, "mine.yaml").slices["split"]
    assert {name: part.counts["total"] for name, part in splits.items()} == {"a": 1, "b": 2}
    save("mine.yaml", "splits: {val: all.jsonl}\nimages: photos")
    assert "Its rows are of a, b, c" in refusal(server, "mine.yaml", using=run)


def test_the_paths_of_images_inside_parquet_join_a_users_predictions():
    table = [
        row | {"image": {"bytes": picture(n), "path": row["image"]}} for n, row in enumerate(rows())
    ]
    save("data.parquet", as_parquet(table))
    replies = [row | {"prediction": row.pop("truth")} for row in rows()]
    assert value(score(replies, dataset=save("mine.yaml", "splits: data.parquet")), "IoU") == 1


@pytest.mark.parametrize(
    "command", [["eval", "--dry-run", "--datasets"], ["fetch"], ["score", "p.jsonl", "--dataset"]]
)
@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("by:", "promt:", ["line 8", "'promt'", "Did you mean prompt?"]),
        ("by: [kind]", "tokenizer: chars", ["line 8", "'tokenizer'"]),
        ("task: box", "task: bx", ["line 3", "Did you mean box?"]),
        ("val.jsonl", "gone.jsonl", ["line 4", "gone.jsonl"]),
        ("{val: 2,", "{vall: 2,", ["line 11", "Did you mean val?"]),
        ("query: words", "qery: words", ["line 9", "Did you mean query?"]),
    ],
)
def test_a_fault_in_the_file_is_named_with_its_line(command, old, new, words):
    save("p.jsonl", [{"image": "0.png", "query": "block 0", "prediction": box(0)}])
    result = cli(*command, write_mine(MINE.replace(old, new)))
    assert result.exit_code == 2
    assert_says(result.stderr, *words)


def zipped(files):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return content.getvalue()


def pictures(folder=""):
    return {f"{folder}{number}.png": picture(number) for number in range(2)}


def test_it_is_fetched_from_its_mirror_and_score_says_how(server):
    files = {"/val.jsonl": lines(rows(2)).encode(), "/pics.zip": zipped(pictures("pics/"))}
    save("p.jsonl", [row | {"prediction": row["truth"]} for row in rows(2)])
    with serving(lambda request: request.send_file(files[request.route])) as host:
        text = f"splits: {{val: val.jsonl}}\nimages: pics\nmirrors: {host.url}\n"
        save("mine.yaml", text + "files: [{name: pics.zip}]")
        command = refusal("p.jsonl", dataset="mine.yaml").partition("Run: refeval ")[2]
        assert cli(*command.split()).exit_code == 0
        assert (value(score("p.jsonl", dataset="mine.yaml"), "IoU"), len(host.seen)) == (1, 1)
        assert cli_json("fetch", "mine.yaml")["paths"][-1].endswith("cache/mine/pics")
    assert value(run(server, "mine.yaml"), "IoU") == pytest.approx(1)


@pytest.mark.parametrize(
    ("text", "files"),
    [
        (
            "splits: all/val.jsonl\nimages: all\nmirrors: URL\nfiles: [{name: all.zip}]",
            lambda table: {"all.zip": zipped({"all/val.jsonl": table, **pictures("all/pics/")})},
        ),
        (
            "splits: val.jsonl\nimages: pics\nmirrors: URL",
            lambda table: {"val.jsonl": table, **pictures("pics/")},
        ),
        (
            "splits: val.jsonl\nhubs: {modelscope: me/mine}",
            lambda table: {"val.jsonl": table, **pictures("pics/")},
        ),
    ],
)
def test_a_fetched_data_set_is_whole(text, files, server, monkeypatch):
    served = files(lines([row | {"image": f"pics/{row['image']}"} for row in rows(2)]).encode())

    def answer(request):
        if request.route[1:] in served:
            return request.send_file(served[request.route[1:]])
        return hub_answers(served)(request)

    with serving(answer) as host:
        monkeypatch.setenv("MODELSCOPE_ENDPOINT", host.url)
        assert cli("fetch", save("mine.yaml", text.replace("URL", host.url))).exit_code == 0
    assert value(run(server, "mine.yaml"), "ACC@0.9") == 1


# Ours.


def as_parquet(table):
    content = io.BytesIO()
    parquet.write_table(pa.Table.from_pylist(table), content)
    return content.getvalue()


def tarred(files):
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode="w:gz") as archive:
        for name, data in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return content.getvalue()


def ref_l4():
    table = [
        {"id": n, "caption": f"block {n}", "bbox": xywh(n), "ori_category_id": "o365_1"}
        | {
            "image_id": f"o365_{n}",
            "file_name": f"{n}.png",
            "width": 96,
            "height": 64,
            "split": "val",
        }
        for n in range(2)
    ]
    return {"ref-l4-val.parquet": as_parquet(table), "images.tar.gz": tarred(pictures())}


def click(number):
    return {"instruction": f"open {number}", "data_type": "icon", "data_source": "ios"}


def screenspot():
    files = {}
    for n in range(2):
        bbox = [value / 1000 for value in in_thousandths(n)]
        row = {"file_name": f"{n}.png", "bbox": bbox, "image": {"bytes": picture(n), "path": None}}
        files[f"data/test-0000{n}-of-00002.parquet"] = as_parquet([row | click(n)])
    return files


def screenspot_v2():
    table = [{"img_filename": f"{n}.png", "bbox": xywh(n)} | click(n) for n in range(2)]
    return {
        "screenspot_web_v2.json": json.dumps(table).encode(),
        "screenspotv2_image.zip": zipped(pictures("screenspotv2_image/")),
    }


def screenspot_pro():
    files = pictures("images/app/")
    for n in range(2):
        row = {"id": f"app_{n}", "img_filename": f"app/{n}.png", "bbox": box(n), "img_size": SIZE}
        row |= {"instruction": f"open {n}", "ui_type": "icon", "group": "Dev"}
        files[f"annotations/{n}.json"] = json.dumps([row]).encode()
    return files


def grefcoco():
    refs = [
        {"ref_id": n, "image_id": n, "ann_id": [n], "split": split}
        | {"sentences": [{"sent_id": n, "sent": f"block {n}"}]}
        for n, split in enumerate(["testA", "testA", "train"])
    ]
    instances = {
        "images": [{"id": n, "file_name": f"{n}.png", "width": 96, "height": 64} for n in range(3)],
        "annotations": [{"id": n, "bbox": xywh(n)} for n in range(3)],
    }
    return {
        "grefs(unc).json": json.dumps(refs).encode(),
        "instances.json": json.dumps(instances).encode(),
    }


@pytest.mark.parametrize(
    ("name", "layout", "split", "headline"),
    [
        ("ref-l4", ref_l4, "val", "ACC@0.5"),
        ("screenspot", screenspot, "test", "Center_ACC"),
        ("ScreenSpot_v2", screenspot_v2, "web", "Center_ACC"),
        ("screenspot-pro", screenspot_pro, None, "Center_ACC"),
        ("grefcoco", grefcoco, "testA", "Set_ACC"),
    ],
)
def test_ours_are_fetched_asked_and_scored_in_their_makers_layout(
    name, layout, split, headline, server, monkeypatch
):
    coco = serving(lambda request: request.send(picture(int(request.route[1]))))
    with serving(hub_answers(layout())) as hub, coco as images:
        monkeypatch.setenv("HF_ENDPOINT", hub.url)
        catalogue = {"coco-images": {"images": True, "mirrors": [images.url]}}
        result = run(server, name, split=split, out="out", catalogue=catalogue)
    assert (result.headline, value(result, headline), result.counts["total"]) == (headline, 1, 2)
    assert list(findings(result)) == ["nonstandard-split"]

    saved = map(json.loads, Path("out/predictions.jsonl").read_text().splitlines())
    replies = [{key: row[key] for key in ("image", "query", "prediction")} for row in saved]
    again = score(replies, dataset=name, split=split)
    assert (again.signature, value(again, headline)) == (result.signature, 1)


@pytest.mark.parametrize("name", built_in_names())
def test_each_of_ours_is_named_after_its_file_and_has_only_known_keys(name):
    check_keys(built_in(name))
    assert built_in(name).name == name


def test_a_users_copy_of_refcocos_file_asks_the_same():
    text = (ROOT / "refeval/datasets/definitions/refcoco.yaml").read_text()
    save("copy.yaml", text.replace("name: refcoco\n", "name: copy\n"))
    options = {"local_path": write_hub(), "mode": "seg", "limit": 1, "split": "val"}
    with serving(says("a block")) as server:
        for name in ("refcoco", "copy.yaml"):
            run(server, name, metrics="ROUGE_L", **options)
    assert server.seen[0][2] == server.seen[1][2]


def test_a_catalogue_entry_of_the_same_name_as_one_of_ours_is_still_the_users():
    save("cache/screenspot/mine.jsonl", rows(2))
    replies = [row | {"prediction": row.pop("truth")} for row in rows(2)]
    catalogue = {"screenspot": {"files": [{"name": "mine.jsonl"}]}}
    assert value(score(replies, dataset="screenspot", catalogue=catalogue), "IoU") == 1


def test_a_hub_that_hangs_is_named_and_left_for_the_other(monkeypatch):
    monkeypatch.setattr("refeval.datasets.hubs.SECONDS_FOR_A_PAGE", 0.3)
    name = "data/val-00000-of-00001.parquet"
    files = {name: Path(write_hub(), name).read_bytes()}
    released = threading.Event()
    with (
        serving(lambda request: (released.wait(20), request.send([]))) as blocked,
        serving(hub_answers(files)) as working,
    ):
        monkeypatch.setenv("HF_ENDPOINT", blocked.url)
        monkeypatch.setenv("MODELSCOPE_ENDPOINT", working.url)
        result = cli("fetch", "refcoco-hub", "--split", "val")
        released.set()
    assert (result.exit_code, len(blocked.seen)) == (0, 1)
    assert_says(result.stderr, "Asking Hugging Face", "no answer in 0.3 s", "Asking ModelScope")
