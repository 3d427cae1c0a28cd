"""Past each limit comes a refusal that names it, and its setting lets the input through."""

import bz2
import gzip
import json
import lzma
import pickle
import struct
import sys
import tarfile
import zipfile
import zlib
from pathlib import Path

import numpy as np
import openpyxl
import pyarrow as pa
import pytest
import tifffile
import xlwt
from PIL import Image
from pyarrow import parquet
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


def parquet_of(replies, **options):
    parquet.write_table(
        pa.table({"prediction": replies, "truth": [str(TRUTH)] * len(replies)}),
        "p.parquet",
        compression="zstd",
        store_schema=False,
        **options,
    )
    return ["p.parquet"]


def one_text(times, length):
    return pa.DictionaryArray.from_arrays(np.zeros(times, np.int32), ["a" * length])


def one_list(values):
    return pa.ListArray.from_arrays([0, len(values)], values)


def texts_that_repeat_their_start():
    text = pa.array(["a" * MB] * 20)
    encoding = {"use_dictionary": False, "column_encoding": "DELTA_BYTE_ARRAY"}
    return parquet_of(pa.chunked_array([text] * 60), data_page_size=10**9, **encoding)


def ods(*rows, sheets=1):
    """Each row is how often it repeats, and its cells: how often each repeats, and its XML."""

    def cell(times, xml):
        start = f'<table:table-cell table:number-columns-repeated="{times}"'
        if not xml:
            return f"{start}/>"
        return f'{start} office:value-type="string"><text:p>{xml}</text:p></table:table-cell>'

    rows = [(1, [(1, "prediction"), (1, "truth")]), (1, [(2, TRUTH)]), *rows]
    table = "".join(
        f'<table:table-row table:number-rows-repeated="{times}">'
        f"{''.join(cell(*each) for each in cells)}</table:table-row>"
        for times, cells in rows
    )
    tables = "".join(f'<table:table table:name="{n}">{table}</table:table>' for n in range(sheets))
    with zipfile.ZipFile("p.ods", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr("content.xml", f"<office:spreadsheet>{tables}</office:spreadsheet>")
    return ["p.ods"]


def xls(*cells):
    book = xlwt.Workbook()
    sheet = book.add_sheet("a")
    for cell in [
        (0, 0, "prediction"),
        (0, 1, "truth"),
        (1, 0, str(TRUTH)),
        (1, 1, str(TRUTH)),
        *cells,
    ]:
        sheet.write(*cell)
    book.save("p.xls")
    return ["p.xls"]


def tiff_with_strip(strip, compression):
    options = {"shape": LABEL.shape, "dtype": "uint8", "compression": compression}
    tifffile.imwrite("a.tif", iter([strip]), **options)
    return labels("a.tif")


def refs_that_repeat():
    ref = {
        "image_id": 1,
        "ann_id": 1,
        "split": "val",
        "sentences": [{"sent_id": 1, "sent": "a"}] * 1000,
    }
    annotation = {"id": 1, "bbox": [0, 0, 9, 9], "segmentation": [[1.5] * 200_000]}
    image = {"id": 1, "file_name": "a.jpg", "width": 9, "height": 9}
    save("refcoco/refs(unc).p", pickle.dumps([ref] * 1000))
    save("refcoco/instances.json", {"images": [image], "annotations": [annotation]})
    return [save("p.jsonl", ROW), "--truth", "refcoco"]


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
    "parquet that repeats a text": (
        lambda: parquet_of(one_text(2000, MB)),
        ["p.parquet", "max_unpacked_bytes", "largest column is 'prediction'"],
    ),
    "parquet of long replies": (lambda: parquet_of(one_text(150, 3 * MB)), ["max_reply_chars"]),
    "parquet that repeats a text in a list": (
        lambda: parquet_of(one_list(one_text(5000, MB))),
        ["max_unpacked_bytes"],
    ),
    "parquet that repeats a start": (texts_that_repeat_their_start, ["max_unpacked_bytes"]),
    "parquet of one long list": (
        lambda: parquet_of(one_list(pa.nulls(20 * MB, pa.int8()))),
        ["max_unpacked_bytes"],
    ),
    "ods with a far cell": (
        lambda: ods((90_000, [(1, "")]), (1, [(1023, ""), (1, "a")])),
        ["p.ods", "max_sheet_cells"],
    ),
    "ods of many sheets": (
        lambda: ods((9000, [(1, "")]), (1, [(999, ""), (1, "a")]), sheets=9),
        ["other sheets", "max_sheet_cells"],
    ),
    "ods that repeats a text": (lambda: ods((100, [(100, "a" * MB)])), ["max_unpacked_bytes"]),
    "ods that repeats a row": (lambda: ods((1_400_000, [(7, "a")])), ["max_unpacked_bytes"]),
    "parquet of empty rows": (lambda: parquet_of(pa.nulls(7 * MB)), ["max_unpacked_bytes"]),
    "ods of spaces": (
        lambda: ods((1, [(1, '<text:s text:c="2000000000"/>')])),
        ["max_unpacked_bytes"],
    ),
    "xls with a far cell": (lambda: xls((65_535, 255, "a")), ["p.xls", "max_sheet_cells"]),
    "xls that repeats a text": (
        lambda: xls(*((2 + n // 200, n % 200, "a" * 30_000) for n in range(17_000))),
        ["max_unpacked_bytes"],
    ),
    "tiff strip": (
        lambda: tiff_with_strip(b"\x78\x9c" + deflated(b"", b"\0", 2000), "zlib"),
        ["a.tif", "max_unpacked_bytes"],
    ),
    "refs": (refs_that_repeat, ["refs(unc).p", "max_unpacked_bytes"]),
    "yaml": (lambda: ["-c", save("c.yaml", "#" * 5 * MB)], ["c.yaml", "max_yaml_chars"]),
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
    "parquet": (lambda: parquet_of([str(TRUTH)]), "max_unpacked_bytes", 64, 1000),
    # LibreOffice pads a sheet with empty cells up to its last row and column.
    "ods": (lambda: ods((1_048_000, [(1024, "")])), "max_sheet_cells", 3, 4),
    "xls": (xls, "max_sheet_cells", 3, 4),
    "lzma strip": (
        lambda: tiff_with_strip(lzma.compress(LABEL.tobytes() + bytes(9)), "lzma"),
        "max_unpacked_bytes",
        8,
        9,
    ),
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


def tar_with_long_header():
    header = tarfile.TarInfo("long")
    header.type, header.size = tarfile.GNUTYPE_LONGNAME, 2000 * MB
    gzipped("a.tar", "", b"a", 2000)
    return save("a.tar", gzip.compress(header.tobuf()) + Path("a.tar").read_bytes())


def zip_of_bzip2(stated_size, megabytes):
    with zipfile.ZipFile("a.zip", "w") as archive:
        archive.writestr("a.txt", bz2.compress(bytes(MB)) * megabytes)
        archive.filelist[0].compress_type = zipfile.ZIP_BZIP2
        archive.filelist[0].file_size = stated_size
    return "a.zip"


@pytest.mark.skipif(sys.platform != "linux", reason="the caps are Linux's")
@pytest.mark.parametrize(
    ("write", "status", "said"),
    [
        (tar_with_long_header, 2, "max_line_bytes"),
        (lambda: zip_of_bzip2(MB, 2000), 2, "damaged"),
        (lambda: zip_of_bzip2(2 * MB, 2), 0, ""),
    ],
)
def test_an_archive_is_unpacked_or_refused_under_the_cap(write, status, said, empty_cache):
    name = str(write())
    catalogue = json.dumps({"own": {"mirrors": ["http://127.0.0.1:9"], "files": [{"name": name}]}})
    done = process(
        "fetch", "own", "--from", name, "--set", f"catalogue={catalogue}", preexec_fn=capped
    )
    assert (done.returncode, said in done.stderr) == (status, True), done.stderr


@pytest.mark.skipif(sys.platform != "linux", reason="the caps are Linux's")
@pytest.mark.parametrize(
    ("column", "compression"),
    [
        (lambda: one_text(2000, MB), None),
        (lambda: pa.nulls(2000 * MB), None),
        (lambda: pa.array(np.zeros(70 * MB, np.int64)), "zstd"),
    ],
)
def test_a_prompt_set_in_arrow_is_bounded(column, compression):
    table = pa.table({"instruction": column()})
    with pa.ipc.new_stream(
        "a.arrow", table.schema, options=pa.ipc.IpcWriteOptions(compression=compression)
    ) as stream:
        stream.write(table)
    flags = ["--images", ".", "--model", "m", "--api-url", "http://127.0.0.1:9"]
    done = process("judge", "--checks", "a.arrow", *flags, preexec_fn=capped)
    assert_says(done.stderr, "a.arrow", "max_unpacked_bytes")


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
