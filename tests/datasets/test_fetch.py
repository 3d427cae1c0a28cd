import hashlib
import io
import random
import shutil
import subprocess
import sys
import tarfile
import threading
import time
import zipfile
from pathlib import Path

import pytest
import yaml

from refeval import score
from tests.datasets.hubs import hub_answers
from tests.datasets.layouts import VAL, replies, write_hub, write_minigpt4, write_refs
from tests.helpers import ROOT, assert_says, cli, cli_json, findings, refusal, save, value
from tests.labels.trees import WITH_LINE, pixels, write_pristine
from tests.servers import closed_address, in_turn, serving

pytestmark = pytest.mark.usefixtures("empty_cache", "short_waits")

CONTENT = random.Random(0).randbytes(300_000)
TARGET = Path("cache/mine/data.bin")


def entry(mirrors, name="data.bin", content=CONTENT, checked=True, **more):
    facts = (
        {"bytes": len(content), "sha256": hashlib.sha256(content).hexdigest()} if checked else {}
    )
    return {"mirrors": mirrors, "files": [{"name": name} | facts | more]}


def config(**entries):
    return ["-c", save("c.yaml", yaml.safe_dump({"catalogue": entries}))]


def fetch(*mirrors, **more):
    return cli("fetch", "mine", *config(mine=entry(list(mirrors), **more)))


def whole(request):
    request.send_file(CONTENT)


def kept_files():
    return [
        path.name for path in Path("cache").rglob("*") if path.is_file() and path.name != ".lock"
    ]


def test_the_list_says_what_is_cached():
    with serving(whole) as server:
        fetch(server.url)
        assert (fetch(server.url).exit_code, len(server.seen)) == (0, 1)
    cached = {each["name"]: each["cached"] for each in cli_json("fetch", "-c", "c.yaml")["entries"]}
    assert (cached["mine"], cached["refcoco"], cached["pascal5i"]) == ("yes", "no", "no")
    assert max(map(len, cli("fetch").stdout.split("\n\n")[0].splitlines())) <= 80


def test_it_survives_drops_429s_and_redirects():
    def drop(request):
        request.send_file(CONTENT, cut_at=100_000)

    busy, moved = (
        (lambda r: r.send(status=429, headers={"Retry-After": 0})),
        (lambda r: r.send(status=302, headers={"Location": "/cdn"})),
    )
    with serving(in_turn(busy, drop, moved, drop, whole)) as server:
        assert fetch(server.url).exit_code == 0
    assert (TARGET.read_bytes(), server.seen[-1][1]["Range"]) == (CONTENT, "bytes=200000-")


def test_a_server_that_ignores_ranges():
    with serving(
        in_turn(lambda r: r.send(CONTENT, cut_at=1000), lambda r: r.send(CONTENT))
    ) as server:
        fetch(server.url, checked=False)
    assert TARGET.read_bytes() == CONTENT


@pytest.mark.parametrize(
    ("body", "checked", "reason"),
    [
        (CONTENT[::-1], True, "checksum"),
        (CONTENT[:99], True, "99 bytes"),
        (b"<!DOCTYPE html>Sorry", False, "web page"),
    ],
    ids=["checksum", "short", "page"],
)
def test_a_bad_file_never_stays_and_the_next_mirror_is_tried(body, checked, reason):
    with (
        serving(lambda r: r.send(body)) as bad,
        serving(lambda r: r.send(status=404)) as gone,
        serving(whole) as good,
    ):
        result = fetch(bad.url, gone.url, closed := closed_address(), checked=checked)
        assert (result.exit_code, kept_files()) == (3, [])
        assert_says(result.stderr, bad.url, reason, "HTTP 404", closed, "cannot connect", "--from")
        assert (fetch(bad.url, good.url, checked=checked).exit_code, TARGET.read_bytes()) == (
            0,
            CONTENT,
        )


def test_a_killed_client_resumes_and_a_second_one_waits():
    release = threading.Event()

    def stall(request):
        request.send(CONTENT[:100_000], headers={"Content-Length": len(CONTENT)})
        release.wait(30)

    with serving(in_turn(stall, whole)) as server:
        command = [
            sys.executable,
            "-m",
            "refeval",
            "fetch",
            "mine",
            *config(mine=entry([server.url])),
        ]
        with subprocess.Popen(command, stderr=subprocess.DEVNULL) as first:
            part, deadline = TARGET.with_name(".data.bin.part"), time.monotonic() + 30
            while (
                not part.exists() or part.stat().st_size < 100_000
            ) and time.monotonic() < deadline:
                time.sleep(0.02)
            with subprocess.Popen(
                command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
            ) as second:
                time.sleep(1)
                assert (len(server.seen), TARGET.exists()) == (1, False)
                first.kill()
        release.set()
    assert (second.returncode, TARGET.read_bytes(), server.seen[1][1]["Range"]) == (
        0,
        CONTENT,
        "bytes=100000-",
    )


def test_too_little_disk():
    result = fetch(closed_address(), bytes=10**18)
    assert (result.exit_code, "--data-dir" in result.stderr) == (2, True)


@pytest.mark.parametrize("name", ["../../escaped", "/escaped"])
def test_an_archive_cannot_write_outside(name):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr("fine", "x")
        archive.writestr(name, "x")
    with serving(lambda r: r.send(file.getvalue())) as server:
        assert "outside" in fetch(server.url, name="a.zip", content=file.getvalue()).stderr
    assert (kept_files(), list(Path().rglob("escaped"))) == ([], [])


def test_links_in_an_archive_are_left_out():
    with tarfile.open("a.tar", "w") as archive:
        link = tarfile.TarInfo("out")
        link.type, link.linkname = tarfile.SYMTYPE, "../../.."
        archive.addfile(link)
        archive.addfile(tarfile.TarInfo("out/escaped"))
    cli("fetch", "mine", "--from", "a.tar", *config(mine=entry([], "a.tar", checked=False)))
    assert list(Path().rglob("escaped")) == [Path("cache/mine/a/out/escaped")]


def test_score_names_the_command_and_then_uses_the_smallest_copy():
    assert "Run: refeval fetch refcoco --split val" in refusal(
        replies(), dataset="refcoco", split="val"
    )
    by_id = [{"sent_id": 50, "prediction": None}]
    assert "Run: refeval fetch refcoco-annotations" in refusal(
        by_id, dataset="RefCOCO", split="val"
    )
    small, originals = (
        write_minigpt4(),
        Path(shutil.make_archive("refcoco", "zip", base_dir=write_refs())),
    )
    entries = {
        "refcoco": entry([], small.name, small.read_bytes(), split="val"),
        "refcoco-annotations": entry([], "refcoco.zip", originals.read_bytes()),
    }
    assert (
        "not refcoco_val.json"
        in cli("fetch", "refcoco", "--from", save("other.json", "[]"), *config(**entries)).stderr
    )
    cli_json("fetch", "refcoco", "--from", small, "--from", originals, *config(**entries))
    run = score(replies(), dataset="refcoco", split="val")
    assert (run.dataset, value(run, "ACC@0.5"), "nonstandard-split" in findings(run)) == (
        "refcoco",
        0.5,
        True,
    )
    assert score(by_id, dataset="refcoco", split="val", task="box").counts["missing"] == 11


def test_unknown_names_list_the_known_ones():
    assert_says(cli("fetch", "refcocoa").stderr, "refcoco+", "pascal5i")
    assert_says(refusal(replies(), dataset="refcocog", split="testA"), "val, test")


@pytest.mark.parametrize(
    ("asked", "working"),
    [("huggingface", "HF"), ("modelscope", "MODELSCOPE"), ("huggingface", "MODELSCOPE")],
)
def test_the_hubs(asked, working, monkeypatch):
    files = {
        f"data/{path.name}": path.read_bytes()
        for path in sorted(Path(write_hub()).rglob("*.parquet"))
    }
    with serving(hub_answers(files)) as hub, serving(lambda r: r.send(status=404)) as broken:
        for name in ("HF", "MODELSCOPE"):
            monkeypatch.setenv(f"{name}_ENDPOINT", hub.url if name == working else broken.url)
        fetched = cli_json(
            "fetch", "refcoco", "--dataset-hub", asked, "--split", "val", "--data-dir", "data"
        )
    assert [Path(path).name for path in fetched["paths"]] == ["val-00000-of-00001.parquet"]
    rows = [{"question_id": each["ann_id"], "prediction": "a block"} for each in VAL]
    assert (
        score(rows, dataset="refcoco", split="val", data_dir="data", metrics="Bleu_1").counts[
            "scored"
        ]
        == 6
    )


def test_one_splits_images():
    small = write_minigpt4().read_bytes()
    with serving(lambda r: r.send(small if r.route.endswith(".json") else b"\xff\xd8")) as server:
        entries = {
            "refcoco": entry([server.url], "v.json", small, split="val"),
            "coco-images": {"mirrors": [server.url], "images": True},
        }
        cli_json(
            "fetch", "coco-images", "--dataset", "refcoco", "--split", "val", *config(**entries)
        )
    assert {path.name for path in Path("cache/coco-images").glob("*.jpg")} == {
        each["file_name"] for each in VAL
    }


def test_pascal5i_is_fetched_and_repaired():
    write_pristine()
    archives = {
        "/voc.tar": Path(shutil.make_archive("voc", "tar", "data", "VOCdevkit")).read_bytes(),
        "/sbd.tgz": Path(
            shutil.make_archive("sbd", "gztar", "data", "benchmark_RELEASE")
        ).read_bytes(),
    }
    with serving(lambda r: r.send(archives[r.route])) as server:
        entries = {
            name: entry([server.url], file[1:], archives[file])
            for name, file in zip(["voc2012", "sbd"], archives, strict=True)
        }
        cli_json("fetch", "pascal5i", *config(**entries))
    assert (
        pixels("cache/voc2012/voc/VOCdevkit/VOC2012/SegmentationClassAug/sbd.png")
        == WITH_LINE.tolist()
    )


def test_the_example_config_works():
    assert "my-refcoco" in cli("fetch", "-c", ROOT / "configs/fetch.yaml").stdout
