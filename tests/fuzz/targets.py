"""What is fuzzed. Each target takes bytes, and may raise only a RefevalError."""

import gzip
import io
import json
import zlib
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import tifffile
from PIL import Image
from scipy.io import savemat

from examples.generate.segmentation import rle
from examples.generate.voc import save_mat
from refeval import RefevalError, Reward, load_run, score
from refeval.commands.options import gather
from refeval.commands.score import score_settings
from refeval.core.config import resolve
from refeval.datasets.catalogue import DataSettings
from refeval.endpoint.settings import EndpointSettings
from refeval.formats import vocabulary
from refeval.formats.labels import png
from refeval.formats.labels.label import UNKNOWN_LEGEND, VOC_LEGEND, VOC_PALETTE
from refeval.formats.labels.reader import decode_label
from refeval.formats.sources import Reader
from refeval.reports.run import run_view
from refeval.reports.view import render
from refeval.runtime import limits
from refeval.scoring.gates import parse_requirement, validate, with_gates
from refeval.tasks.caption import meteor_data as meteor_words
from refeval.tasks.caption import ptb
from refeval.tasks.caption.texts import caption_in, references_in
from refeval.tasks.grounding.answers import first_list
from refeval.tasks.grounding.listed import read_all
from refeval.tasks.grounding.replies import read_answer
from refeval.tasks.grounding.truth import read_true_box
from refeval.tasks.judge import answers
from refeval.tasks.judge import replies as reading
from refeval.tasks.judge.checks import Check
from refeval.tasks.registry import TASKS, make_task, task_of_run
from refeval.tasks.registry import vocabulary as all_columns
from tests.helpers import ROOT, TRUTH, lines, row


class Target(NamedTuple):
    run: Callable[[bytes], object]
    seeds: Callable[[], Iterable[bytes]]


FOLDER = ROOT / "build/fuzz"

REPLIES = [
    '<think>a</think><answer>```json\n[{"bbox_2d": [1, 2, 3, 4], "score": 0.5}]```</answer>',
    "<|box_start|>(1,2),(3,4)<|box_end|> final answer: x1=1, y1=2, x2=3, y2=4",
    '<point x="1" y="2"> <loc0001><loc0002><loc0003><loc0004> <patch_index_0001><patch_index_0099>',
    "{'boxes': [[1, 2, 3, 4]], 'scores': [0.1], 'top_left': {'x': 1, 'y': 2}, 'format': 'xywh'}",
    "Thought: (1, 2). No, there is no tab.\nAction: click(start_box='(1,2)') tap(x=1, y=2)",
    '{"thinking": "x", "arguments": {"coordinate": [1, 2]}, "point_2d": [1, 2]} [(0.1, 2)]',
    '<points coords="1 1 900 400 2 9 8"> <|box_start|><1><2>,<3><4><|box_end|> [[1,2,3,4;5,6,7,8]]',
    '{"verdicts": [{"id": 1, "verdict": "fail", "box": [0, 0, 1, 1]}]}',
    '{"checks": [{"id": 1, "dimension": "subject", "question": "q", "parents": []}]}',
]
CAPTIONS = [
    "A man's dog can't (won't) eat 1 1/2 U.S. hot-dogs... "
    "www.a.com <b c='d'> :-) $5 “q” Mr. B. The 猫"
]
LABEL = np.array([[0, 1, 255], [2, 1, 0]], dtype=np.uint8)
CHECK = {
    "id": "1",
    "dimension": "subject",
    "question": "q",
    "verdict": "fail",
    "box": [0, 0, 1, 1],
    "parents": [],
}
ROWS = [
    row(
        "[64, 48, 320, 240]",
        id=1,
        image="a.jpg",
        query="q",
        split="val",
        seed=1,
        correct=1,
        iou=0.5,
        error=None,
    ),
    {
        "idx": 1,
        "pred_bbox": [[1, 2, 3, 4]],
        "scores": [1],
        "gt_bbox": [0.1, 0.1, 0.5, 0.5],
        "hw": [480, 640],
    },
    {"id": 1, "prediction": "a red car", "references": ["a car", {"raw": "red"}], "model": "m"},
    {
        "id": 1,
        "prediction": rle(LABEL == 1),
        "truth": [[0, 0, 2, 0, 2, 2]],
        "width": 3,
        "height": 2,
        "no_target": 0,
    },
    {"id": 1, "prediction": {"size": [2, 3], "counts": [1, 5]}, "truth": rle(LABEL == 1)},
    {"id": 1, "prediction": "[(1, 0), (2, 1)]", "truth": rle(LABEL == 1), "count": 2},
    row([{"bbox": TRUTH, "score": 0.8}], id=1, truth=[TRUTH, [1, 2, 300, 400]]),
    {"id": 1, "prediction": LABEL.tolist(), "truth": LABEL.tolist()},
    {
        "id": "a__01",
        "image": "a",
        "class": 1,
        "fold": 0,
        "prediction": rle(LABEL == 1),
        "truth": LABEL.tolist(),
    },
    {
        "id": 1,
        "query": "q",
        "reply_imgs": ["a.png"],
        "checks": [CHECK],
        "format": 1,
        "scoring": {"task": "judge"},
    },
    {
        "doc_id": 1,
        "filtered_resps": ["[0, 0, 1, 1]"],
        "m": {"answer": "q", "pred": [0, 0, 1, 1], "bbox": [0, 0, 1, 1]},
    },
    {"answer": "[[1, 2, 3, 4]]", "gt_bbox": TRUTH, "hw": [480, 640]},
]
KEYS = sorted(
    {key for each in [*ROWS, CHECK] for key in each}
    | {*vocabulary.IDS, "counts", "size", "finish_reason"}
)
ODD = [
    None,
    True,
    0,
    -1,
    0.5,
    1e308,
    10**30,
    float("nan"),
    float("inf"),
    "",
    " ",
    "²",
    "\ud800",
    "a\0.png",
    "[]",
    "1",
]
ODD += [
    "[1e999]",
    "(1,)",
    "nan",
    [],
    {},
    [[]],
    [None],
    [{}],
    [[1], [1, 2]],
    [1, 2, 3, 4],
    ["a", "b"],
    {"a": []},
]
WORDS = [
    *(f'"{key}": ' for key in KEYS),
    *map(json.dumps, ODD),
    *" ".join(REPLIES + CAPTIONS).split(),
    "\r\n",
    "\ufeff",
]


def as_text(content):
    with suppress(UnicodeError):
        return content.decode(errors="surrogatepass")
    return content.decode(errors="replace")


REWARDS = [Reward(coords="0-1000"), Reward("F1")]


def replies(content):
    text = as_text(content)
    for read in (read_answer, read_true_box, caption_in, references_in):
        read(text)
    first_list(text, skip_thinking=True)
    read_all(text, "points")
    for reward in REWARDS:
        # Not even a RefevalError may come of a model's text.
        try:
            (earned,) = reward([text], solution=[TRUTH], width=640, height=480)
        except RefevalError as error:
            raise AssertionError from error
        assert 0 <= earned <= 1
    with suppress(ValueError):  # Their way to ask the judge again.
        reading.checks_in(text)
    with suppress(ValueError):
        reading.verdicts_in(text, [Check("1", "subject", "q")])
    with suppress(ValueError):
        answers.yes_or_no(text, Check("1", "subject", "q"))
    p_yes = answers.probability_of_yes(text, text.split(), lambda _: [("yes", -1), ("no", -2)])
    assert p_yes is None or 0 < p_yes < 1


def tables(content):
    Path("table").write_bytes(content)
    Reader(all_columns()).read([Path("table")])


def table_seeds():
    plain = [row(TRUTH, id=number) for number in range(2)]
    documents = [
        plain,
        {"val": plain, "testA": plain},
        {"1": plain[0]},
        {"prediction": ["a"], "truth": ["b"]},
    ]
    documents += [
        {"columns": ["id", "prediction"], "data": [[1, 2]]},
        {"acc": 1, "rows": plain, "failed": [{"id": 1}]},
    ]
    texts = [json.dumps(each, indent=indent) for each in documents for indent in (None, 1)]
    texts += [lines([each, each]) for each in ROWS]
    texts += [
        'Title\nid;prediction;truth\n1;"[1, 2,\n3, 4]";[1,2,3,4]\n# note\nTotal;;\n',
        "id\tpred\n1\té\n",
    ]
    return [
        *map(str.encode, texts),
        texts[-1].encode("utf-16"),
        gzip.compress(texts[0].encode(), mtime=0),
    ]


def rows(content):
    """The bytes choose sound rows and then spoil their values, to reach the tasks and reports."""
    choices = iter(content)

    def pick(options):
        return options[next(choices, 0) % len(options)]

    def spoiled(value):
        if not (isinstance(value, dict | list) and value and pick([True] * 7 + [False])):
            return pick(ODD)
        key = pick([*value, pick(KEYS)] if isinstance(value, dict) else range(len(value)))
        changed = value.copy()
        changed[key] = spoiled(value.get(key) if isinstance(value, dict) else value[key])
        return changed

    first, options = (
        pick(ROWS),
        {"task": pick([None] * 9 + list(TASKS)), "by": pick([None] * 60 + KEYS)},
    )
    made = [
        first | {key: number for key in ("id", "idx", "doc_id") if key in first}
        for number in range(3)
    ]
    for _ in range(pick([1, 1, 2, 4])):
        number = pick(range(3))
        made[number] = spoiled(made[number])
    Path("rows.jsonl").write_text(lines(made[: pick([3, 1])]))
    Path("truth.jsonl").write_text(lines(made[: pick([3, 2])]))
    score("rows.jsonl", pick([None, None, "truth.jsonl"]), out="run", **options)
    run = load_run("run")
    render(run_view(run, np.arange(len(run.outcomes))), pick(["table", "json", "html", "csv"]))


def labels(content):
    with limits.applied(limits.Limits(max_image_pixels=10**6)):
        for legend in (VOC_LEGEND, UNKNOWN_LEGEND):
            decode_label(with_checksums(content), legend, volumes=legend.is_a_guess)


def with_checksums(content):
    """Or nearly every changed PNG would stop at its first one."""
    mended, start = bytearray(content), len(png.SIGNATURE)
    while content.startswith(png.SIGNATURE):
        end = start + 8 + int.from_bytes(content[start : start + 4])
        if end + 4 > len(content):
            break
        mended[end : end + 4] = zlib.crc32(content[start + 4 : end]).to_bytes(4)
        start = end + 4
    return bytes(mended)


def label_seeds():
    picture = Image.fromarray(LABEL)
    picture.putpalette(VOC_PALETTE[::-1])
    yield from (png.encode(LABEL), png.encode(LABEL, VOC_PALETTE[:9]))
    for mode, kind in [
        *((mode, "PNG") for mode in ("1", "L", "P", "RGB", "RGBA")),
        ("P", "GIF"),
        ("L", "TIFF"),
    ]:
        picture.convert(mode).save(file := io.BytesIO(), kind)
        yield file.getvalue()
    for array in (LABEL > 0, np.stack([LABEL] * 2).astype(np.int64), np.dstack([LABEL] * 3)):
        tifffile.imwrite(file := io.BytesIO(), array, compression="zlib")
        yield file.getvalue()
    picture.save(file := io.BytesIO(), "TIFF", compression="tiff_lzw")
    yield file.getvalue()
    for kind in (np.uint8, np.float32, np.int64):
        np.save(file := io.BytesIO(), LABEL.astype(kind))
        yield file.getvalue()
    save_mat(Path("a.mat"), LABEL)
    packed = Path("a.mat").read_bytes()
    yield from (packed, packed[:128] + zlib.decompress(packed[136:]))
    savemat(file := io.BytesIO(), {"label": LABEL})
    yield file.getvalue()


def tokenizer(content):
    for by_character in (False, True):
        tokens = ptb.tokenize(ptb.cleaned(as_text(content), by_character=by_character))
        meteor_words.normalise(tokens).encode()


GATED = score([row(TRUTH, split="val", n="val")], by="n")


def gates(content):
    requirements = [parse_requirement(as_text(content))]
    validate(requirements, task_of_run(GATED).metrics)
    with_gates(GATED, requirements, strict=True)


def configs(content):
    Path("config.yaml").write_bytes(content)
    given = gather("config.yaml")
    for kind in (limits.Limits, DataSettings, EndpointSettings):
        resolve(kind, given)
    for task in TASKS:
        make_task(task, given)
    score_settings(given)


def config_seeds():
    yield from (path.read_bytes() for path in ROOT.glob("configs/*"))
    yield (
        b"classes: {names: &a [a, b], palette: ['#000000', [1, 2, 3]], "
        b"label_map: {3: 255}, ignore: 9}\nby: *a"
    )
    yield (
        b"classes: {names: [a, b], numberings: {raw: {ids: 1-2, void: 0}}, categories: {c: 0-1}, "
        b"instance_sizes: {a: 2}, void_colours: ['#000000']}\nmean_over: a,1\nthreshold: 0.5"
    )
    yield (
        b"max_line_bytes: 1.5GB\ninput_size: 9x9\nencoding: gbk\nfold: 1\nfield: {id: a}\npad: true"
    )


TARGETS = {
    "replies": Target(replies, lambda: map(str.encode, REPLIES)),
    "tables": Target(tables, table_seeds),
    "rows": Target(rows, lambda: (bytes([number]).ljust(40, b"\0") for number in range(len(ROWS)))),
    "labels": Target(labels, label_seeds),
    "tokenizer": Target(tokenizer, lambda: map(str.encode, CAPTIONS)),
    "gates": Target(gates, lambda: [b"ACC@0.5>=85%", b"split=val:IoU.low > 1e-1", b"val:IoU<.5"]),
    "configs": Target(configs, config_seeds),
}
