import gzip
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from refeval.tasks.caption import meteor_data as paraphrases
from refeval.tasks.caption.ngrams import Sentences
from tests.helpers import save


@pytest.fixture
def load():
    table = save(
        "table.gz", gzip.compress(b"0.1\na car\nan automobile\n0.2\nbig\nlarge\n0.3\na car\nauto\n")
    )
    return lambda index="cache/index": paraphrases._load.__wrapped__(table, Path(index))


def paraphrases_of_a_car(table):
    def number(text):
        return np.searchsorted(
            table.phrases, Sentences([[text]]).phrases(text.count(" ") + 1)[1][0]
        )

    names = {number(text): text for text in ("an automobile", "auto", "large")}
    return [
        names[target]
        for target in table.targets[
            table.starts[number("a car")] : table.starts[number("a car") + 1]
        ]
    ]


def test_the_index_is_built_once(load, monkeypatch):
    load()
    monkeypatch.setattr(paraphrases, "_build", None)
    assert paraphrases_of_a_car(load()) == ["an automobile", "auto"]


@pytest.mark.parametrize(
    "damage",
    [lambda content: b"", lambda content: content[:-4], lambda content: content[:-1] + b"\7"],
)
def test_a_damaged_index_is_rebuilt(load, damage):
    load()
    whole = Path("cache/index").read_bytes()
    save("cache/index", damage(whole))
    assert (paraphrases_of_a_car(load()), Path("cache/index").read_bytes()) == (
        ["an automobile", "auto"],
        whole,
    )


def test_several_may_build_at_once(load):
    with ThreadPoolExecutor(4) as pool:
        assert {tuple(paraphrases_of_a_car(table)) for table in pool.map(load, ["index"] * 8)} == {
            ("an automobile", "auto")
        }


def test_a_cache_that_cannot_be_written(load):
    save("blocked", "a file, where a folder should be")
    assert paraphrases_of_a_car(load("blocked/index")) == ["an automobile", "auto"]
