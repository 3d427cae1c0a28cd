"""Which fetched copy of a data set is used, and how its parsed annotations are cached."""

import hashlib
from pathlib import Path

import msgspec
import pytest

from refeval import score
from refeval.datasets.annotation_cache import parse_once
from tests.helpers import TRUTH, save, value

pytestmark = pytest.mark.usefixtures("empty_cache")

SPLITS = {"val": b"rows"}


def test_a_cache_file_keeps_its_name_and_content():
    file = save("refs.p", b"12345")
    parse_once([file], lambda: SPLITS)

    facts = [(str(file.resolve()), "refs.p", 5, file.stat().st_mtime_ns)]
    name = hashlib.sha256(ascii(facts).encode()).hexdigest()[:24] + "-1"
    body = msgspec.msgpack.encode(SPLITS)
    assert Path("cache/annotations", name).read_bytes() == hashlib.sha1(body).digest() + body


def test_a_cache_file_is_used_unless_it_is_damaged():
    file = save("refs.p", b"12345")
    parse_once([file], lambda: SPLITS)
    assert parse_once([file], dict) == SPLITS

    (cached,) = Path("cache/annotations").iterdir()
    cached.write_bytes(cached.read_bytes().replace(b"rows", b"rots"))
    assert parse_once([file], dict) == {}


def test_a_users_own_data_set_may_have_a_training_split():
    save("cache/mine/train.jsonl", [{"id": 1, "truth": TRUTH}])
    catalogue = {"mine": {"files": [{"name": "train.jsonl", "split": "train"}]}}
    predictions = [{"id": 1, "prediction": TRUTH}]
    run = score(predictions, dataset="mine", split="train", catalogue=catalogue)
    assert value(run, "IoU") == 1
