import subprocess
import sys
from pathlib import Path

import pytest

from examples.generate.voc import save_label
from refeval import fix_labels
from refeval.runtime.files import locked
from tests.helpers import refusal, save
from tests.labels.trees import OUT, ROOT, VOC, pixels, snapshot, without_void, write_pristine

BACKUP = ROOT / "SegmentationClassAug.refeval-backup"


@pytest.fixture(autouse=True)
def damaged(in_scratch_folder):
    write_pristine()
    for name in ("val", "train"):
        save_label(OUT / f"{name}.png", without_void(VOC[name]), "grey")


def test_a_second_run_changes_nothing_and_undo_still_works():
    before = snapshot()
    fix_labels("data")
    repaired, times = snapshot(), [path.stat().st_mtime_ns for path in snapshot()]
    fix_labels("data")
    assert (snapshot(), [path.stat().st_mtime_ns for path in snapshot()]) == (repaired, times)
    assert fix_labels("data", undo=True).counts == {"restored": 2, "removed": 3, "spared": 0}
    assert snapshot() == before
    assert fix_labels("data", undo=True).findings[0].code == "nothing-to-undo"


def test_undo_goes_through_several_repairs_of_a_tree_that_moved():
    before = {path.relative_to("data"): content for path, content in snapshot("data").items()}
    fix_labels("data", boundary="none")
    fix_labels("data", palette=True)
    fix_labels(Path("data").rename("moved"), undo=True)
    assert {
        path.relative_to("moved"): content for path, content in snapshot("moved").items()
    } == before


def test_undo_removes_a_folder_that_it_made():
    before = snapshot()
    fix_labels("data", out="new")
    fix_labels("data", out="new", undo=True)
    assert snapshot() == before


def test_undo_spares_what_was_edited_since():
    original = (OUT / "val.png").read_bytes()
    fix_labels("data")
    edited = [save(OUT / name, b"mine") for name in ("val.png", "sbd.png")]
    assert {Path(each.file).name for each in fix_labels("data", undo=True).left_alone} == {
        "val.png",
        "sbd.png",
    }
    assert [path.read_bytes() for path in edited] == [b"mine"] * 2
    assert [path.read_bytes() for path in BACKUP.glob("*.bak")] == [original]


def test_a_newer_manifest_is_refused():
    save(BACKUP / "manifest.jsonl", '{"format": 2}\n')
    before = snapshot(OUT)
    assert "Upgrade" in refusal("data", using=fix_labels)
    assert snapshot(OUT) == before


def test_one_repair_at_a_time():
    with locked(BACKUP / ".lock"):
        assert "another refeval process" in refusal("data", using=fix_labels)


INTERRUPTED = """
import os, pathlib, signal, sys, refeval
renames, rename = iter(range(int(sys.argv[1]))), pathlib.Path.replace
def replace(path, target):
    if next(renames, None) is None:
        if sys.argv[2] == "kill":
            os.kill(os.getpid(), signal.SIGKILL)
        raise OSError(28, "No space left on device")
    return rename(path, target)
pathlib.Path.replace = replace
refeval.fix_labels("data")
"""


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGKILL")
@pytest.mark.parametrize(("writes", "fault"), [(0, "kill"), (3, "kill"), (4, "kill"), (3, "full")])
def test_after_a_crash_each_file_is_whole_and_the_next_run_finishes(writes, fault):
    before = snapshot()
    done = subprocess.run(
        [sys.executable, "-c", INTERRUPTED, str(writes), fault], capture_output=True, check=False
    )
    assert done.returncode == (-9 if fault == "kill" else 1)
    for name in ("val", "train"):
        assert pixels(OUT / f"{name}.png") in (VOC[name].tolist(), without_void(VOC[name]).tolist())
    if writes:
        with (BACKUP / "manifest.jsonl").open("a") as manifest:
            manifest.write('{"path": "half a li')
    assert fix_labels("data").damage
    assert sorted(path.name for path in OUT.iterdir()) == [
        "both.png",
        "sbd.png",
        "train.png",
        "val.png",
    ]
    assert fix_labels("data", check=True).passed
    fix_labels("data", undo=True)
    assert snapshot() == before
