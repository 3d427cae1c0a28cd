"""Each side of the numbers that decide whether a download succeeds."""

from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.datasets.hubs import hub_answers
from tests.datasets.test_fetch import CONTENT, fetch, whole
from tests.helpers import cli
from tests.servers import in_turn, serving

pytestmark = pytest.mark.usefixtures("empty_cache", "short_waits")

SHARD = "data/val-00000-of-00001.parquet"


def busy(request):
    request.send(status=503)


def fetch_from_modelscope(answer, monkeypatch):
    with serving(answer) as hub, serving(lambda request: request.send(status=404)) as broken:
        monkeypatch.setenv("MODELSCOPE_ENDPOINT", hub.url)
        monkeypatch.setenv("HF_ENDPOINT", broken.url)
        return cli("fetch", "refcoco", "--dataset-hub", "modelscope", "--split", "val")


@pytest.mark.parametrize(("failures", "status"), [(3, 0), (4, 3)])
def test_a_mirror_gets_4_tries(failures, status):
    with serving(in_turn(*[busy] * failures, whole)) as server:
        assert fetch(server.url).exit_code == status


def test_tries_that_get_further_are_not_used_up():
    with serving(lambda request: request.send_file(CONTENT, cut_at=40_000)) as server:
        assert fetch(server.url).exit_code == 0
    assert len(server.seen) == 8  # 300,000 bytes, 40,000 at a time.


@pytest.mark.parametrize(("spaces", "status"), [(511, 0), (512, 3)])
def test_a_file_that_starts_with_512_spaces_counts_as_empty(spaces, status):
    with serving(lambda request: request.send(b" " * spaces + b"[]")) as server:
        assert fetch(server.url, checked=False).exit_code == status


@pytest.mark.parametrize(
    ("name", "free", "is_requested"),
    [("a.bin", 999, False), ("a.bin", 1000, True), ("a.zip", 1999, False), ("a.zip", 2000, True)],
)
def test_an_archive_needs_twice_its_size_on_disk(name, free, is_requested, monkeypatch):
    monkeypatch.setattr("shutil.disk_usage", lambda _: SimpleNamespace(free=free))
    with serving(lambda request: request.send(status=404)) as server:
        fetch(server.url, name=name, content=bytes(1000))
    assert bool(server.seen) == is_requested


@pytest.mark.parametrize(("failures", "status"), [(3, 0), (4, 3)])
def test_modelscopes_listing_gets_3_retries(failures, status, monkeypatch):
    answer = in_turn(*[busy] * failures, hub_answers({SHARD: CONTENT}))
    assert fetch_from_modelscope(answer, monkeypatch).exit_code == status


@pytest.mark.parametrize(("files", "pages"), [(199, 1), (200, 2)])
def test_a_page_of_fewer_than_200_files_is_the_last(files, pages, monkeypatch):
    listing = [{"Path": SHARD, "Type": "blob", "Size": len(CONTENT)}]
    listing += [{"Path": f"{n}.md", "Type": "blob", "Size": 1} for n in range(files - 1)]
    pages_asked = []

    def answer(request):
        if not request.route.endswith("/tree"):
            whole(request)
            return
        pages_asked.append(request.query["PageNumber"])
        request.send({"Data": {"Files": listing if len(pages_asked) == 1 else None}})

    assert fetch_from_modelscope(answer, monkeypatch).exit_code == 0
    assert len(pages_asked) == pages
    assert len(list(Path("cache").rglob("*.parquet"))) == 1
