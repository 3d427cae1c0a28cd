"""Past each limit comes a refusal that names it, and its setting lets the input through."""

import gzip
import json
import struct
import sys
import zipfile
import zlib
from pathlib import Path

import numpy as np
import openpyxl
import pytest
from PIL import Image
from scipy.io import savemat

from refeval import judge, score
from refeval.formats.labels import png
from refeval.runtime.limits import Limits
from tests.datasets.layouts import write_hub
from tests.endpoint.models import says
from tests.helpers import (
    ROOT,
    TRUTH,
    assert_says,
    cli,
    cli_json,
    lines,
    process,
    refusal,
    row,
    save,
    value,
)
from tests.servers import serving

MB = 1_000_000
ROW = lines([row(TRUTH)])
LABEL = np.eye(40, dtype=np.uint8)


def deflated(start, filler, megabytes):
    """A raw deflate stream. After a full flush, the same bytes can follow any number of times."""
    packer = zlib.compressobj(wbits=-15)
    first, more = (
        packer.compress(each) + packer.flush(zlib.Z_FULL_FLUSH) for each in (start, filler * MB)
    )
    return first + more * megabytes + packer.flush()


def gzipped(name, start, filler, megabytes):
    return [save(name, gzip.compress(start.encode()) + gzip.compress(filler * MB) * megabytes)]


def nested(depth):
    return [
        save("p.jsonl", ROW + ROW[:-2] + ', "extra": ' + "[" * depth + "1" + "]" * depth + "}\n")
    ]


def labels(name):
    return [name, "--truth", name, "--classes", "2"]


def png_of_size(side, mode):
    Image.fromarray(LABEL).convert(mode).save("a.png")
    content = Path("a.png").read_bytes()
    header = b"IHDR" + struct.pack(">II", side, side) + content[24:29]
    return labels(
        save(
            "a.png",
            png.SIGNATURE + content[8:12] + header + zlib.crc32(header).to_bytes(4) + content[33:],
        )
    )


def mat_bomb():
    header = struct.pack(
        "<2I 4I 4I I4s 2I",
        14,
        900 * MB + 48,
        6,
        8,
        9,
        0,
        5,
        8,
        30_000,
        30_000,
        0x10001,
        b"a",
        2,
        900 * MB,
    )
    packed = b"\x78\x9c" + deflated(header, b"\0", 900)
    return labels(
        save(
            "a.mat", b"MATLAB".ljust(124) + b"\0\1IM" + struct.pack("<II", 15, len(packed)) + packed
        )
    )


def small_mat():
    savemat("a.mat", {"label": LABEL}, do_compression=True)
    return labels("a.mat")


def workbook(far_cell=None):
    book = openpyxl.Workbook()
    book.active.append(["prediction", "truth"])
    book.active.append([str(TRUTH), str(TRUTH)])
    if far_cell:
        book.active[far_cell] = "stray"
    book.save("p.xlsx")
    return ["p.xlsx"]


def zip_bomb(name, stated_size):
    with zipfile.ZipFile(name, "w") as archive:
        archive.writestr("xl/sharedStrings.xml", deflated(b"<sst>", b" ", 2000))
        archive.filelist[0].compress_type, archive.filelist[0].file_size = (
            zipfile.ZIP_DEFLATED,
            stated_size,
        )
    return [name]


def repeated_string():
    with zipfile.ZipFile("p.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings.xml", f"<sst><si><t>{'a' * MB}</t></si></sst>")
        cells = (f'<row><c r="A{number}" t="s"><v>0</v></c></row>' for number in range(1, 5000))
        archive.writestr("xl/worksheets/sheet1.xml", "".join(cells))
    return ["p.xlsx"]


def masks(mask, **more):
    return [save("m.jsonl", [{"id": "m1", "prediction": mask, "truth": mask} | more])]


def aliases(levels):
    anchors = "".join(f", &a{n + 1} [{', '.join([f'*a{n}'] * 10)}]" for n in range(levels))
    return [
        "-c",
        save("c.yaml", f"predictions: {save('p.jsonl', ROW)}\nby: [&a0 width{anchors or ', *a0'}]"),
    ]


def columns(count):
    return [save("p.csv", "prediction;truth" + ";a" * count + f"\n{TRUTH};{TRUTH}\n")]


# What is far past a default, and the words of its refusal.
HOSTILE = {
    "line": (
        lambda: gzipped("p.jsonl.gz", ROW + '{"prediction": "', b"a", 450),
        ["line 2", "max_line_bytes"],
    ),
    "first line": (
        lambda: gzipped("p.jsonl.gz", '{"prediction": "', b"a", 450),
        ["line 1", "max_line_bytes"],
    ),
    "csv line": (
        lambda: gzipped("p.csv.gz", "id,prediction\n1,", b"a", 450),
        ["line 2", "max_line_bytes"],
    ),
    "reply": (lambda: [save("p.jsonl", [row("[1, " * 5 * MB)])], ["row 1", "max_reply_chars"]),
    "wrapped reply": (
        lambda: [save("p.jsonl", [row([{"content": "(1," * 5 * MB}])])],
        ["max_reply_chars"],
    ),
    "depth": (lambda: nested(101), ["line 2", "max_depth"]),
    "depth past Python's": (lambda: nested(MB), ["line 2", "max_depth"]),
    "yaml depth": (lambda: ["-c", save("c.yaml", "by: " + "[" * MB)], ["line 1", "max_depth"]),
    "columns": (lambda: columns(30_000), ["p.csv", "max_columns"]),
    "grey png": (lambda: png_of_size(60_000, "L"), ["a.png", "60000 x 60000", "max_image_pixels"]),
    "rgb png": (lambda: png_of_size(60_000, "RGB"), ["a.png", "max_image_pixels"]),
    "rle size": (
        lambda: masks({"size": [MB, MB], "counts": [0, MB * MB]}),
        ["m1", "max_image_pixels"],
    ),
    "rle runs": (lambda: masks({"size": [9, 9], "counts": "1" * 30 * MB}), ["m1", "max_rle_runs"]),
    "polygon": (
        lambda: masks([[0, 0, 9000, 9000] * 50_000], width=9000, height=9000),
        ["m1", "max_rle_runs"],
    ),
    "polygons": (
        lambda: masks([[0, 0, 9000, 0] * 100] * 2000, width=9000, height=9000),
        ["m1", "max_rle_runs"],
    ),
    "gzip": (lambda: gzipped("p.jsonl.gz", ROW, b"\n", 2000), ["p.jsonl.gz", "max_unpacked_bytes"]),
    "xlsx": (lambda: zip_bomb("p.xlsx", 2000 * MB), ["p.xlsx", "max_unpacked_bytes"]),
    "xlsx that understates": (
        lambda: zip_bomb("p.xlsx", 100),
        ["p.xlsx", "not a readable Excel file"],
    ),
    "xlsx with a far cell": (
        lambda: workbook("CA1048576"),
        ["79 columns", "max_sheet_cells", "stray cell"],
    ),
    "xlsx that repeats a string": (repeated_string, ["p.xlsx", "max_unpacked_bytes"]),
    "mat": (mat_bomb, ["a.mat", "max_unpacked_bytes"]),
    "aliases": (lambda: aliases(10), ["c.yaml, line 2", "max_yaml_chars"]),
}

# An ordinary input, a limit that it passes, and one that it keeps to.
ORDINARY = {
    "line": (lambda: [save("p.jsonl", ROW * 2)], "max_line_bytes", len(ROW) - 2, len(ROW) - 1),
    "document": (
        lambda: [save("p.json", {"rows": [row(TRUTH)]})],
        "max_document_bytes",
        50,
        "1 kB",
    ),
    "reply": (
        lambda: [save("p.jsonl", [row("It is at [64, 48, 320, 240]")])],
        "max_reply_chars",
        26,
        27,
    ),
    "depth": (lambda: nested(200), "max_depth", 200, 201),
    "columns": (lambda: columns(3), "max_columns", 4, 5),
    "png": (lambda: png_of_size(40, "L"), "max_image_pixels", 1599, 1600),
    "rgb png": (lambda: png_of_size(40, "RGB"), "max_image_pixels", 1599, 1600),
    "rle size": (
        lambda: masks({"size": [MB, 1000], "counts": [0, 1000 * MB]}),
        "max_image_pixels",
        2e8,
        1e9,
    ),
    "rle runs": (lambda: masks({"size": [2, 2], "counts": [1, 2, 1]}), "max_rle_runs", 2, 3),
    "gzip": (
        lambda: [save("p.gz", gzip.compress(ROW.encode()))],
        "max_unpacked_bytes",
        len(ROW) - 1,
        len(ROW),
    ),
    "xlsx": (workbook, "max_unpacked_bytes", 1000, "1MB"),
    "sheet": (workbook, "max_sheet_cells", 3, 4),
    "mat": (small_mat, "max_unpacked_bytes", 1600, 2000),
    "aliases": (lambda: aliases(0), "max_yaml_chars", 36, 37),
}


def capped():
    import resource

    resource.setrlimit(resource.RLIMIT_AS, (1000 * MB, 1000 * MB))
    resource.setrlimit(resource.RLIMIT_CPU, (30, 30))


@pytest.mark.skipif(sys.platform != "linux", reason="the caps are Linux's")
@pytest.mark.parametrize(("write", "words"), HOSTILE.values(), ids=HOSTILE)
def test_a_hostile_input_is_refused_under_a_cap_on_memory_and_time(write, words):
    done = process("score", *write(), preexec_fn=capped)
    assert done.returncode == 2, done.stderr
    assert_says(done.stderr, *words)


@pytest.mark.parametrize(("write", "name", "too_low", "enough"), ORDINARY.values(), ids=ORDINARY)
def test_each_limit_follows_its_setting(write, name, too_low, enough):
    arguments = write()
    assert f"--set {name}=N" in cli("score", *arguments, "--set", f"{name}={too_low}").stderr
    summary = cli_json("score", *arguments, "--set", f"{name}={enough}")
    assert summary["metrics"][summary["headline"]]["value"] == 1


def test_limits_reach_workers_and_end_with_the_call():
    png_of_size(40, "L")
    rows = [{"id": number, "prediction": "a.png", "truth": "a.png"} for number in range(4)]
    config = save("c.yaml", "max_image_pixels: 100")
    assert "max_image_pixels" in refusal(rows, classes=2, workers=2, config=config)
    assert value(score(rows, classes=2, workers=2), "mIoU") == 1


def test_our_limit_on_pixels_takes_the_place_of_pillows(monkeypatch):
    arguments = png_of_size(40, "RGB")
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 10)
    assert cli_json("score", *arguments)["counts"]["scored"] == 1
    assert Image.MAX_IMAGE_PIXELS == 10


def test_an_archive_past_the_limit_is_kept_for_the_next_try(empty_cache):
    content = Path(*zip_bomb("a.zip", 2000 * MB)).read_bytes()
    with serving(lambda request: request.send_file(content)) as server:
        entry = {"mirrors": [server.url], "files": [{"name": "a.zip"}]}
        for _ in range(2):
            result = cli("fetch", "own", "--set", f"catalogue={json.dumps({'own': entry})}")
            assert (result.exit_code, "max_unpacked_bytes" in result.stderr) == (2, True)
    assert len(server.seen) == 1


@pytest.mark.parametrize("name", ["max_reply_chars", "max_line_bytes"])
def test_an_endless_reply_fails_its_sample(name):
    command = [
        "eval",
        "--model",
        "m",
        "--datasets",
        "refcoco",
        "--mode",
        "bbox_rec",
        "--limit",
        1,
        "--split",
        "val",
    ]
    with serving(says("a" * 5000)) as server:
        settings = ["--set", f"local_path={write_hub()}", "--set", f"{name}=4000"]
        summary = cli_json(*command, "--api-url", server.url, *settings, status=3)
    assert name in summary["findings"][0]["message"]


def test_a_huge_image_fails_its_item():
    png_of_size(60_000, "RGB")
    with serving(says("Yes")) as server:
        run = judge(query="a line", image="a.png", mode="plain", model="m", api_url=server.url)
    assert (server.seen, "max_image_pixels" in run.outcomes[0].tags["error"]) == ([], True)


def test_the_manual_states_each_limit():
    page = (ROOT / "docs/limits.md").read_text()
    defaults = {name: getattr(Limits(), name) for name in Limits.known_keys()}
    assert_says(
        page,
        *(
            f"| `{name}` | {f'{default:,}' if default else ''}"
            for name, default in defaults.items()
        ),
    )
