import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from examples.generate.voc import PALETTE, save_label, save_mat, shapes, with_void
from refeval import fix_labels
from tests import helpers
from tests.helpers import cli, cli_json, findings, refusal, save
from tests.labels.trees import (
    LISTS,
    MATS,
    OUT,
    PLAIN,
    ROOT,
    SBD,
    VOC,
    WITH_LINE,
    pixels,
    snapshot,
    without_void,
    write_pristine,
)


@pytest.fixture(autouse=True)
def pristine(in_scratch_folder):
    write_pristine()


def luminance(label):
    return np.array(Image.fromarray(PALETTE[label]).convert("L"))


@pytest.mark.parametrize("folder", ["data", "data/VOCdevkit", ROOT, ROOT / "SegmentationClass"])
def test_a_pristine_voc_is_merged(folder):
    for junk in ("._val.png", ".DS_Store", "Thumbs.db"):
        save(ROOT / "SegmentationClass" / junk, b"\0")
    before = snapshot()
    assert cli_json("fix-labels", folder, "--check")["damage"] == {}
    assert snapshot() == before
    assert cli_json("fix-labels", folder)["counts"]["created"] == 4
    assert {path.stem: pixels(path) for path in OUT.iterdir()} == {
        n: a.tolist() for n, a in (VOC | {"sbd": WITH_LINE}).items()
    }
    assert {Image.open(OUT / "val.png").convert("L").getpixel((0, 0))} == {VOC["val"][0, 0]}
    assert (LISTS / "train_aug.txt").read_text() == "sbd\ntrain\n"
    assert before.items() <= snapshot().items()


@pytest.mark.parametrize("given", ["moved", "moved/dataset", "moved/dataset/cls"])
def test_sbd_elsewhere(given):
    shutil.move("data/benchmark_RELEASE", "moved")
    assert fix_labels("data", sbd=given).found["sbd"].labels == 2


@pytest.mark.parametrize(
    ("damage", "write"),
    [
        ("void-lost", lambda path: save_label(path, without_void(VOC["both"]), "grey")),
        ("sbd-over-voc", lambda path: save_label(path, MATS["both"], "grey")),
        ("differs-from-original", lambda path: save_label(path, VOC["val"], "grey")),
        ("colours", lambda path: save_label(path, VOC["both"], "colours")),
        ("reordered-palette", lambda path: save_label(path, VOC["both"], "reordered")),
        ("not-8-bit", lambda path: save_label(path, VOC["both"].astype(np.uint16), "grey")),
        ("luminance", lambda path: save_label(path, luminance(VOC["both"]), "grey")),
        ("unknown-values", lambda path: save_label(path, VOC["both"] // 3, "grey")),
        (
            "unknown-colours",
            lambda path: save_label(path, PALETTE[VOC["both"]] + 1 - PALETTE[1] // 128, "grey"),
        ),
        ("unreadable", lambda path: save(path, b"\x89PNG\r\n\x1a\n")),
        ("wrong-size", lambda path: save_label(path, VOC["both"][::2], "grey")),
    ],
)
def test_damage_is_named_and_mended_from_vocs_label(damage, write):
    write(OUT / "both.png")
    assert cli_json("fix-labels", "data", "--check", status=1)["damage"] == {damage: 1}
    assert cli_json("fix-labels", "data")["damage"] == {damage: 1}
    with Image.open(OUT / "both.png") as image:
        assert (image.mode, np.array(image).tolist()) == ("L", VOC["both"].tolist())
    assert cli("fix-labels", "data", "--check").exit_code == 0


def test_the_void_share():
    save_label(OUT / "val.png", without_void(VOC["val"]), "grey")
    void, total = {name: (label == 255).sum() for name, label in VOC.items()}, 4 * 160 * 120
    assert fix_labels("data").void_share == {
        "before": (void["both"] + void["train"]) / total,
        "after": (sum(void.values()) + (WITH_LINE == 255).sum()) / total,
    }


def test_a_damaged_source_counts_until_the_output_is_right():
    source = save_label(ROOT / "SegmentationClass/val.png", VOC["val"], "colours")
    content = source.read_bytes()
    assert [
        cli("fix-labels", "data", *flag).exit_code for flag in (["--check"], [], ["--check"])
    ] == [1, 0, 0]
    assert (pixels(OUT / "val.png"), source.read_bytes()) == (VOC["val"].tolist(), content)


@pytest.mark.parametrize(
    ("damage", "write"),
    [
        (
            "luminance",
            lambda: save_label(ROOT / "SegmentationClass/both.png", luminance(VOC["both"]), "grey"),
        ),
        ("wrong-size", lambda: save_label(ROOT / "SegmentationClass/val.png", VOC["val"][:50])),
        ("unreadable", lambda: save(SBD / "sbd.mat", b"MATLAB")),
        ("instance-labels", lambda: save_mat(SBD / "sbd.mat", PLAIN["sbd"], "GTinst")),
        ("differs-from-original", lambda: save_label(OUT / "sbd.png", PLAIN["val"], "grey")),
    ],
)
def test_what_is_not_certain_is_listed_and_left(damage, write):
    path = write()
    content = path.read_bytes()
    summary = cli_json("fix-labels", "data", status=3)
    assert [(each["file"], each["damage"]) for each in summary["left_alone"]] == [
        (str(path), damage)
    ]
    assert (path.read_bytes(), summary["counts"]["created"]) == (content, 3)
    assert path.name in cli("fix-labels", "data").stdout


def test_instance_labels():
    numbered = {
        name: with_void(np.uint8(np.arange(160 * 120).reshape(120, 160) * (k + 1) // 19200))
        for k, name in enumerate("abcd", 1)
    }
    for name, label in numbered.items():
        save_label(Path("objects") / f"{name}.png", label)
    assert fix_labels("objects", check=True).damage == {"instance-labels": 4}
    for folder in ("SegmentationObject", "SegmentationClass"):
        save_label(ROOT / folder / "val.png", numbered["c"])
    assert fix_labels("data", check=True).damage == {"instance-labels": 1}


@pytest.mark.parametrize(
    ("boundary", "expected"),
    [("sbd", WITH_LINE), ("band", with_void(PLAIN["sbd"])), ("none", PLAIN["sbd"])],
)
@pytest.mark.parametrize("exists", [False, True])
def test_boundaries_of_sbd_only_labels(boundary, expected, exists):
    if exists:
        save_label(OUT / "sbd.png", PLAIN["sbd"], "grey")
    assert fix_labels("data", check=True).passed
    result = fix_labels("data", boundary=boundary)
    assert pixels(OUT / "sbd.png") == expected.tolist()
    assert ("sbd-boundary" in findings(result)) == (boundary != "none")
    assert fix_labels("data", boundary="none").counts["unchanged"] == 4


def test_a_plain_folder_without_void():
    for name, label in PLAIN.items():
        save_label(Path("plain/labels") / f"{name}.PNG", label, "grey")
    checked = cli("fix-labels", "plain/labels", "--check")
    assert (checked.exit_code, "--boundary band" in checked.stdout) == (1, True)
    fix_labels("plain/labels", boundary="band")
    assert pixels("plain/SegmentationClassAug/val.png") == VOC["val"].tolist()
    assert fix_labels("plain/labels").counts["unchanged"] == 4
    assert fix_labels("plain/labels", check=True).passed


def test_a_folder_keeps_its_form():
    save_label(OUT / "val.png", without_void(VOC["val"]))
    assert fix_labels("data").form == "palette"
    for path in OUT.iterdir():
        with Image.open(path) as image:
            assert bytes(image.getpalette()) == PALETTE.tobytes()
    assert fix_labels("data", palette=False).counts["replaced"] == 4
    assert fix_labels("data", palette=True, out="elsewhere").form == "palette"


def test_lists_that_leak():
    save(LISTS / "train_aug.txt", "train\nval\nextra\n")
    save(LISTS / "trainaug.txt", "/JPEGImages/both.jpg /SegmentationClassAug/both.png\n")
    save(LISTS / "trainval.txt", "train\nval\n")
    save(SBD.parent / "train.txt", "both\nlisted\n")
    leaks = [each.message for each in fix_labels("data").findings if each.code == "val-leak"]
    assert [message.split(". ")[0].rpartition("/")[2] for message in leaks] == [
        "train_aug.txt holds 1 val id: val",
        "trainaug.txt holds 1 val id: both",
    ]
    assert (LISTS / "train_aug.txt").read_text().split() == ["extra", "listed", "sbd", "train"]


def test_the_preview_shows_the_void_coming_back():
    save_label(OUT / "val.png", without_void(VOC["val"]), "grey")
    fix_labels("data", check=True, preview="preview.png")
    with Image.open("preview.png") as image:
        void = (np.array(image)[:340] == PALETTE[255]).all(axis=2)
    enlarged = (VOC["val"] == 255).sum() * (400 / 160) ** 2
    assert (void[:, 410:820].sum(), void[:, 820:].sum()) == (0, pytest.approx(enlarged, rel=0.01))


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"voc_dir": "absent"}, "no such folder"),
        ({"voc_dir": LISTS}, "neither VOC nor labels"),
        ({"voc_dir": "data", "out": ROOT / "SegmentationClass"}, "never changed"),
        ({"voc_dir": "data", "sbd": LISTS}, "no SBD labels"),
        ({"voc_dir": "data", "boundry": "band"}, "Did you mean boundary?"),
    ],
)
def test_bad_usage(arguments, words):
    assert words in refusal(using=fix_labels, **arguments)


def test_workers_write_the_same_files():
    for seed in range(70):
        save_label(ROOT / "SegmentationClass" / f"{seed}.png", with_void(shapes(seed)))
    for workers in (1, 2):
        fix_labels("data", out=f"by{workers}", workers=workers)
    assert sorted(snapshot("by1").values()) == sorted(snapshot("by2").values())


def test_the_example_config_works():
    for folder in ("configs", "examples/voc"):
        shutil.copytree(helpers.ROOT / folder, folder)
    before = snapshot("examples")
    assert cli_json("fix-labels", "-c", "configs/fix-labels.yaml")["counts"]["created"] == 16
    assert snapshot("examples") == before


def test_sbds_boundary_does_not_hide_that_vocs_own_labels_lost_their_void():
    for name, label in VOC.items():
        save_label(ROOT / "SegmentationClass" / f"{name}.png", without_void(label))
    assert fix_labels("data", check=True).damage == {"no-void": 3}


def test_a_set_in_bgr_is_left_alone_even_where_it_reads_as_other_classes():
    for index in (1, 15, 9, 13):
        save_label(
            Path("bgr") / f"{index}.png",
            PALETTE[shapes(index, classes=(index,))][..., ::-1],
            "grey",
        )
    assert fix_labels("bgr").counts["left_alone"] == 4


def test_out_takes_along_labels_that_exist_only_in_the_augmented_folder():
    save_label(OUT / "extra.png", PLAIN["val"], "grey")
    fix_labels("data", out="elsewhere")
    assert pixels("elsewhere/extra.png") == PLAIN["val"].tolist()


def test_plain_folders_never_share_an_output():
    for folder, name in (("sets/train", "a"), ("sets/val", "b"), (ROOT / "Raw", "c")):
        save_label(Path(folder) / f"{name}.png", VOC["val"])
    outputs = [
        Path(fix_labels(folder).found["out"].path).name
        for folder in ("sets/train", "sets/val", ROOT / "Raw")
    ]
    assert outputs == ["SegmentationClassAug", "val_fixed", "Raw_fixed"]


def test_a_list_keeps_its_form():
    save(LISTS / "train_aug.txt", "/img/val.jpg /gt/val.png\n")
    fix_labels("data")
    assert (
        LISTS / "train_aug.txt"
    ).read_text() == "/img/sbd.jpg /gt/sbd.png\n/img/train.jpg /gt/train.png\n"


@pytest.mark.parametrize(
    ("name", "is_leak"),
    [
        ("ImageSets/Segmentation/trainaug.txt", True),
        ("ImageSets/SegmentationAug/train_aug.txt", True),
        ("list/voc_train_no_val.txt", True),
        ("ImageSets/Segmentation/trainval_aug.txt", False),
        ("ImageSets/Main/train.txt", False),
    ],
)
def test_a_check_fails_on_a_val_id_in_any_training_list(name, is_leak):
    leaky = save(ROOT / name, "train\nval\n")
    fix_labels("data")
    result = fix_labels("data", check=True)
    assert (result.passed, result.beyond_repair) == (
        not is_leak,
        {"val-leak": 1} if is_leak else {},
    )
    assert leaky.read_text() == "train\nval\n"


def test_labels_one_folder_too_deep_are_audited_and_repaired():
    save_label(OUT / OUT.name / "val.png", without_void(VOC["val"]), "grey")
    save_label(OUT / OUT.name / "only-here.png", VOC["val"], "grey")
    assert fix_labels("data", check=True).damage == {"void-lost": 1, "no-labels": 1}
    fix_labels("data")
    assert pixels(OUT / "val.png") == pixels(OUT / "only-here.png") == VOC["val"].tolist()
    assert fix_labels("data", check=True).passed


def test_a_check_fails_on_a_folder_without_labels():
    OUT.mkdir()
    assert fix_labels("data", check=True).damage == {"no-labels": 1}
    fix_labels("data")
    for path in (ROOT / "SegmentationClass").iterdir():
        path.unlink()
    assert fix_labels("data", check=True).beyond_repair == {"no-labels": 1}
