"""A file as people really save it gives the clean file's result, or an error with the cause."""

import csv
import gzip
import io
import json

import numpy as np
import pytest

from examples.generate.boxes import box_rows
from refeval import score
from tests.helpers import TRUTH, assert_says, cli_json, findings, lines, refusal, row, save, value

ROWS = [
    each | {"id": number, "query": each["query"] + ' é, "x"'}
    for number, each in enumerate(box_rows(12))
]
ROWS[3]["prediction"] = None
LINES = lines(ROWS)


def table(separator=",", rename=str, rows=ROWS):
    text = io.StringIO()
    writer = csv.writer(text, delimiter=separator)
    writer.writerows([map(rename, rows[0]), *(each.values() for each in rows)])
    return text.getvalue()


def changed(**changes):
    return [each | {key: change(each[key]) for key, change in changes.items()} for each in ROWS]


def renamed(**names):
    return [{names.get(key, key): item for key, item in each.items()} for each in ROWS]


def without(key, each):
    return {name: item for name, item in each.items() if name != key}


VARIANTS = {
    "list.json": ROWS,
    "list.jsonl": json.dumps(ROWS, indent=2),
    "lines.json": LINES,
    "lines.txt": LINES,
    "keyed.json": {str(each["id"]): without("id", each) for each in ROWS},
    "nested.json": {
        "args": {"model": "m"},
        "runs": {"first": {"results": ROWS}},
        "errors": [{"id": 1}],
    },
    "keyed-and-nested.json": {"results": {str(each["id"]): without("id", each) for each in ROWS}},
    "by-split.json": {
        name: [without("split", r) for r in ROWS if r["split"] == name] for name in ("val", "testA")
    },
    "columns.json": {key: [each[key] for each in ROWS] for key in ROWS[0]},
    "pandas.json": {
        key: {str(number): each[key] for number, each in enumerate(ROWS)} for key in ROWS[0]
    },
    "pandas-split.json": {"columns": list(ROWS[0]), "data": [list(each.values()) for each in ROWS]},
    "batches.jsonl": [ROWS[:5], ROWS[5:]],
    "pretty-objects.json": "\n".join(json.dumps(each, indent=2) for each in ROWS),
    "commas.jsonl": LINES.replace("}\n", "},\n"),
    "summary-line.jsonl": LINES + '{"seconds": 12}\n',
    "packed.jsonl.gz": gzip.compress(LINES.encode()),
    "packed-unnamed.json": gzip.compress(table().encode("utf-16")),
    "mark.jsonl": LINES.encode("utf-8-sig"),
    "marks.jsonl": lines(ROWS[:5]).encode("utf-8-sig") + lines(ROWS[5:]).encode("utf-8-sig"),
    "utf16.jsonl": LINES.replace("\n", "\r\n").encode("utf-16"),
    "utf16-bare.json": json.dumps(ROWS).encode("utf-16-be"),
    "blank-lines.jsonl": "\n \n" + LINES.replace("\n", "\r\n\r\n"),
    "mac.jsonl": LINES.replace("\n", "\r"),
    "no-last-newline.jsonl": LINES.rstrip(),
    "nan.jsonl": changed(prediction=lambda reply: reply or float("nan")),
    "text.jsonl": changed(id=str, truth=str, width=str, height=float),
    "float-ids.jsonl": changed(id=float),
    "float-text-ids.jsonl": changed(id=lambda number: f"{number}.0"),
    "aliases.jsonl": renamed(
        id="idx", prediction="Model Output", truth="groundTruth", width="img_w"
    ),
    "inner.jsonl": [without("width", each) | {"meta": {"width": each["width"]}} for each in ROWS],
    "comma.csv": table(),
    "semicolon.csv": "sep=;\n" + table(";"),
    "mac.csv": table().replace("\r\n", "\r"),
    "tab.tsv": table("\t"),
    "bar.txt": table("|"),
    "title.csv": "Results, first try\n\n" + table(rename=str.upper) + ",,,,\n",
    "excel.csv": table(";", str.title).encode("cp1252"),
    "two-headers.csv": table(rows=ROWS[:5]) + table(rows=ROWS[5:]),
    "spread.csv": table(
        rows=[
            without("truth", r)
            | dict(zip(["gt_x1", "gt_y1", "gt_x2", "gt_y2"], r["truth"], strict=True))
            for r in ROWS
        ]
    ),
}


def essence(run):
    outcomes = sorted((each.id, each.query, each.status, each.tally) for each in run.outcomes)
    return (
        run.signature,
        run.counts,
        {name: list(parts) for name, parts in run.slices.items()},
        outcomes,
    )


@pytest.mark.parametrize("name", VARIANTS)
def test_same_result_as_the_clean_file(name):
    assert essence(score(save(name, VARIANTS[name]))) == essence(score(save("clean.jsonl", ROWS)))


def test_shards():
    paths = [
        save("out/rank0.jsonl", ROWS[:5]),
        save("out/rank1.csv", table(rename=str.upper, rows=ROWS[5:])),
    ]
    save("out/args.json", {"lr": 0.1})
    save("out/._rank0.jsonl", b"\0\5\26\7")
    assert (
        essence(score(paths))
        == essence(score("out", out="out"))
        == essence(score("out"))
        == essence(score(ROWS))
    )


def test_files_named_after_splits():
    run = score([save(f"qwen_{name}.jsonl", [row(TRUTH, id=0)]) for name in ("val", "testA")])
    assert (run.name, list(run.slices["split"])) == ("qwen", ["val", "testA"])


def test_standard_input():
    assert (
        cli_json("score", "-", stdin=gzip.compress(LINES.encode()))["signature"]
        == score(ROWS).signature
    )


@pytest.mark.parametrize(
    "content", [row(TRUTH), row([{"box": TRUTH, "score": 1}]), {"pred": TRUTH, "truth": TRUTH}]
)
def test_a_single_row(content):
    assert value(score(save("one.jsonl", [content])), "IoU") == 1


def test_a_file_larger_than_a_block_keeps_its_line_numbers():
    text = lines(box_rows(3000, wordy=True))
    assert score(save("long.jsonl", text)).counts["scored"] == 3000
    assert "line 3002" in refusal(save("long.jsonl", f"\n{text}oops\n"))


def test_another_encoding_is_asked_for():
    path = save("gbk.csv", table(rows=changed(query=lambda _: "左边的红色杯子")).encode("gbk"))
    assert "--set encoding=" in refusal(path)
    assert score(path, encoding="gbk").outcomes[0].query == "左边的红色杯子"


BAD = {
    "cut.jsonl": (LINES[:-30], "line 12", "cut off"),
    "cut-first.jsonl": (LINES[:50] + "\n" + LINES, "line 1", "cut off"),
    "cut.json": (json.dumps(ROWS, indent=1)[:-40], "line", "cut off"),
    "cut.jsonl.gz": (gzip.compress(LINES.encode())[:-20], "gzip", "cut off"),
    "cut.csv": (table()[:-40], "line", "cut off"),
    "log.jsonl": (
        lines(ROWS[:2]) + "Loading checkpoint\n" + lines(ROWS[2:]),
        "line 3",
        "not valid JSON",
    ),
    "number.jsonl": (LINES + "42\n", "line 13", "not a row"),
    "repr.jsonl": ("".join(f"{each}\n" for each in ROWS), "line 1", "json.dumps"),
    "empty.jsonl": ("", "empty"),
    "blank.jsonl": ("\n \n", "empty"),
    "empty.json": ("[]", "empty"),
    "header.csv": ("id,prediction,truth\n", "empty"),
    "wide.csv": ("id,prediction,truth\n1,[1,2,3,4],[1,2,3,4]\n", "line 2", "quotes"),
    "repeat.jsonl": ([*ROWS, ROWS[7] | {"id": "7.0"}], "line 13", "line 8", "'7' is repeated"),
    "repeat.json": (
        f'{{"a": {json.dumps(row(TRUTH))}, "a": {json.dumps(row(None))}}}',
        "repeated: a",
    ),
    "no-id.jsonl": ([*ROWS, without("id", ROWS[0])], "line 13", "no id"),
    "models.json": ({"llava": ROWS, "qwen": ROWS}, "2 places", "--set rows=llava"),
    "rivals.jsonl": (
        [{"response": "a", "model_output": "b", "truth": TRUTH}],
        "'response'",
        "--field prediction=",
    ),
    "unknown.jsonl": ([{"id": 1, "foo": "a", "truth": TRUTH}], "foo", "--field prediction="),
    "bare.jsonl": ([{"id": 1, "prediction": TRUTH}], "--truth"),
    "deep.json": ("[" * 100_000, "nested"),
    "image.json": (b"\x89PNG\r\n\x1a\n\0\0", "PNG"),
}


@pytest.mark.parametrize("name", BAD)
def test_bad_input_names_the_file_and_the_cause(name):
    content, *words = BAD[name]
    assert_says(refusal(save(name, content)), name, *words)


def test_rows_picks_one_of_several_lists():
    assert (
        score(save("m.json", {"a": {"qwen2.5": ROWS, "b": ROWS[:2]}}), rows="a.qwen2.5").counts[
            "total"
        ]
        == 12
    )


def test_a_raw_reply_beats_a_reading_of_it():
    run = score([row([0, 0, 0, 0], response=f"It is at {TRUTH}")])
    assert (run.settings["field"]["prediction"], value(run, "IoU")) == ("response", 1)


def test_fields_by_dotted_path():
    rows = [{"a": {"said": [str(TRUTH)]}, "b": json.dumps({"it": TRUTH})}]
    assert value(score(rows, field={"prediction": "a.said.0", "truth": "b.it"}), "IoU") == 1
    assert "no such column" in refusal(rows, field={"prediction": "a.sid"})


def test_an_absent_key_is_missing_and_an_error_is_failed():
    run = score(
        [
            row(TRUTH, error=None),
            without("prediction", row(None)),
            row(None, error="HTTP 500"),
            row(None),
        ]
    )
    assert [each.status for each in run.outcomes] == ["scored", "missing", "failed", "unparsed"]
    assert {"missing-predictions", "failed-samples"} <= findings(run).keys()


def test_no_list_of_rows_is_dropped():
    failed = [without("prediction", row(None, id=2, error="timeout"))]
    assert (
        score(save("p.json", {"results": [row(TRUTH, id=1)], "failed": failed})).counts["failed"]
        == 1
    )
    assert (
        score(save("p.json", {"val": [row(TRUTH, image="a")], "testA": [row(None)]})).counts[
            "total"
        ]
        == 2
    )


def test_a_folder_names_the_files_that_it_leaves_out():
    for name in ("rank0.jsonl", "rank1.jsonl.part", "more/rank2.jsonl"):
        save(f"out/{name}", lines(ROWS))
    save("out/args.json", {"output": "out/", "prompt": "Find {}"})
    assert_says(findings(score("out"))["rows-left-out"].message, "rank1.jsonl.part", "rank2.jsonl")


def test_folders_and_data_sets_tell_splits_apart():
    assert list(
        score([save(f"{name}/p.jsonl", [row(TRUTH, id=0)]) for name in ("val", "testA")]).slices[
            "split"
        ]
    ) == ["val", "testA"]
    rows = [row(TRUTH, id=0, split="val", dataset=name) for name in ("refcoco", "refcoco+")]
    assert set(score(rows).slices["split"]) == {"refcoco/val", "refcoco+/val"}


@pytest.mark.parametrize(
    "rows",
    [
        [{"truth": TRUTH, "pred_boxes": [[1, 2, 3, 4], TRUTH], "scores": [0.1, 0.9]}],
        [{"gt_xywh": [64, 48, 256, 192], "pred_xywh": [64, 48, 256, 192]}],
        [{"gt_x": 64, "gt_y": 48, "gt_w": 256, "gt_h": 192, "predict": str(TRUTH)}],
        [{"prompt": "Where?", "predict": str(TRUTH), "label": str(TRUTH)}],
        {"prediction": np.array([TRUTH, TRUTH]), "truth": np.array([TRUTH, TRUTH])},
    ],
)
def test_other_usual_columns(rows):
    assert value(score(rows), "IoU") == 1


def test_an_answer_beside_a_reading_is_ambiguous():
    assert "--field prediction=" in refusal(
        [{"truth": TRUTH, "answer": str(TRUTH), "pred_bbox": [0, 0, 0, 0]}]
    )


@pytest.fixture
def small_pieces(monkeypatch):
    monkeypatch.setattr("refeval.formats.text._BLOCK", 64)
    monkeypatch.setattr("refeval.formats.json_files._PIECE", 256)


# Its inner rows and its text look like the start of a row.
MANY = [
    {"id": n, "steps": [{"id": 1}, {"id": 2}], "note": '},{"id" 猫' * (n % 9)} | row(TRUTH)
    for n in range(200)
]


@pytest.mark.parametrize("indent", [None, 1])
def test_a_long_list_is_read_in_pieces(small_pieces, indent):
    path = save("p.json", json.dumps(MANY, indent=indent, ensure_ascii=False))
    outcomes = score(path, max_document_bytes=8000).outcomes
    assert [(each.id, each.tags["note"]) for each in outcomes] == [
        (str(each["id"]), each["note"]) for each in MANY
    ]


def test_a_fault_late_in_a_long_list_has_its_line(small_pieces):
    text = json.dumps(MANY, indent=1).replace('"id": 190', '"id": oops')
    line = text[: text.index("oops")].count("\n") + 1
    assert_says(refusal(save("p.json", text)), f"line {line}:", "oops")
    assert "row 201" in refusal(save("p.json", [*MANY, 7]))


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_lines_that_are_longer_than_a_block(small_pieces, end):
    rows = [row(TRUTH, id=n, note="猫" * (100 + n)) for n in range(9)]
    path = save("p.jsonl", "".join(json.dumps(each, ensure_ascii=False) + end for each in rows))
    assert [each.tags["note"] for each in score(path).outcomes] == [each["note"] for each in rows]


def test_a_line_of_settings_before_a_very_long_row(small_pieces):
    run = score(
        save("p.jsonl", [{"model": "m"}, row(TRUTH, id=1, picture="a" * 999), row(TRUTH, id=2)])
    )
    assert (run.name, run.counts["total"]) == ("m", 2)


def test_indented_shards_with_their_scores_between_them():
    parts = [row(TRUTH, id=1), row(TRUTH, id=2), {"accuracy": 1}, row(TRUTH, id=3), {"accuracy": 1}]
    assert (
        score(save("p.json", "".join(json.dumps(each, indent=2) for each in parts))).counts["total"]
        == 3
    )


def test_two_accents_in_a_row_are_still_western():
    content = json.dumps([row(TRUTH, query="informações")], ensure_ascii=False).encode("cp1252")
    assert score(save("p.json", content)).outcomes[0].query == "informações"
