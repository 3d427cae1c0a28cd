import json
from pathlib import Path

import numpy as np
import pytest

from examples.generate.segmentation import rle
from examples.generate.voc import save_label, shapes, with_void
from refeval import Scorer, score
from tests.helpers import assert_says, cli, findings, refusal, save, value

approx = pytest.approx
LABEL = np.uint8([[1, 1, 2, 2, 6, 6, 0, 255]])


@pytest.fixture(autouse=True)
def labels(in_scratch_folder):
    for name in "ab":
        save_label(Path("labels") / f"{name}.png", LABEL)


def episode(image, index, pixels, **more):
    return {
        "image": image,
        "class": index,
        "prediction": rle(np.array([[c == "#" for c in pixels]])),
    } | more


def test_only_the_first_class_right_shows_in_its_own_row():
    run = score([episode("a", 1, "##......"), episode("a", 2, "........")], "labels")
    assert [(row["name"], row["IoU"]) for row in run.classes] == [("aeroplane", 1), ("bicycle", 0)]
    assert "bird" in findings(run)["classes-without-episodes"].message


def test_classes_pool_their_episodes_and_folds_are_averaged():
    rows = [
        episode("a", 1, "##.....#"),
        episode("b", 1, "#.####.."),
        episode("a", 2, "..##...."),
        episode("a", "bus", "....#..."),
    ]
    run = score(rows, "labels")
    first, second = (3 / 8 + 1) / 2, 1 / 2
    assert (run.task, value(run, "mIoU")) == ("fewshot", approx((first + second) / 2))
    assert run.slices["fold"]["0"].metrics["FB-IoU"].value == approx((5 / 10 + 11 / 16) / 2)
    assert value(run, "FB-IoU") == approx(((5 / 10 + 11 / 16) / 2 + (1 / 2 + 5 / 6) / 2) / 2)


def test_seeds_are_averaged_not_pooled():
    run = score(
        [episode("a", 1, "##......", id=0, seed=1), episode("a", 1, "#######.", id=0, seed=2)],
        "labels",
    )
    assert value(run, "mIoU") == approx((1 + 2 / 7) / 2)
    assert list(run.slices["seed"]) == ["1", "2"]


@pytest.mark.parametrize(
    ("settings", "fold"), [({}, "1"), ({"benchmark": "coco20i-contiguous"}, "2")]
)
def test_coco_20i(settings, fold):
    save_label(Path("coco/COCO_val2014_000000000042.png"), np.uint8([[42, 0]]), "grey")
    run = score([episode("42", 42, "#.")], "coco", **settings)
    assert (run.classes[0]["name"], list(run.slices["fold"]), value(run, "mIoU")) == (
        "cup",
        [fold],
        1,
    )


def test_hsnets_list_cycles_and_a_dropped_episode_is_missing():
    listed = save("fold0.txt", "a__01\nb__01\n")
    run = score(
        [episode("a", 1, "##......", id="a__01")] * 2, "labels", classes="voc", episodes=listed
    )
    assert (run.counts["missing"], run.outcomes[-1].id, value(run, "mIoU")) == (
        1,
        "b__01",
        approx(4 / 6),
    )
    assert "not in fold0.txt" in refusal([episode("a", 2, "........")], "labels", episodes=listed)


def test_mistakes_in_episodes():
    assert_says(refusal([episode("a", 0, "........")], "labels"), "row 1", "1 to 20")
    assert "no label for 1 image: c" in refusal([episode("c", 1, "........")], "labels")
    assert {"fold-mismatch", "class-not-in-label"} <= findings(
        score([episode("a", 5, "........", fold=1)], "labels")
    ).keys()


def test_a_voc_root_prefers_the_augmented_labels_and_prices_their_lost_void():
    Path("labels").rename("SegmentationClass")
    save_label(Path("SegmentationClassAug/a.png"), np.where(LABEL == 255, 0, LABEL), "grey")
    run = score([episode("a", 1, "##.....#")], ".")
    assert (run.settings["labels"], value(run, "mIoU")) == ("SegmentationClassAug", approx(2 / 3))
    assert "33.33 points" in findings(run)["no-void"].message


def test_a_scorer_of_episodes():
    scorer = Scorer("fewshot")
    scorer.update([LABEL == 1, LABEL == 0], [LABEL, LABEL], class_id=[1, 2])
    assert value(scorer.result(), "mIoU") == 0.5


class TestEpisodeLists:
    @pytest.fixture(autouse=True)
    def voc(self, labels):
        self.labels = {
            f"n{seed}": with_void(shapes(seed, classes=(6, 7, 15))) for seed in range(14)
        }
        for name, label in self.labels.items():
            save_label(Path("VOC2012/SegmentationClass") / f"{name}.png", label)
        save("VOC2012/ImageSets/Segmentation/val.txt", "\n".join(list(self.labels)[:12]))

    def draw(self, *flags):
        result = cli("episodes", "VOC2012", "--fold", 1, "--min-pixels", 1000, *flags)
        assert result.exit_code == 0, result.stderr
        return [json.loads(line) for line in result.stdout.splitlines()]

    def test_each_pair_comes_once_with_other_images_as_supports(self):
        rows = self.draw("--shots", 2)
        big = {
            (name, c)
            for name in list(self.labels)[:12]
            for c in (6, 7)
            if (self.labels[name] == c).sum() >= 1000
        }
        assert sorted((row["image"], row["class"]) for row in rows) == sorted(big)
        for row in rows:
            assert len({*row["supports"]} - {row["image"]}) == 2
            assert {(name, row["class"]) for name in row["supports"]} <= big

    def test_the_seed_decides(self):
        assert self.draw("--seed", 3) == self.draw("--seed", 3) != self.draw("--seed", 4)

    def test_scoring_on_a_list(self):
        self.draw("--count", 30, "--out", "lists")
        rows = [json.loads(line) for line in Path("lists/episodes.jsonl").read_text().splitlines()]
        answers = [
            {"id": row["id"], "prediction": rle(self.labels[row["image"]] == row["class"])}
            for row in rows
        ]
        assert value(score(answers, "VOC2012", episodes="lists/episodes.jsonl"), "mIoU") == 1
        run = score(answers[1:], "VOC2012", episodes="lists/episodes.jsonl")
        assert [each.id for each in run.outcomes if each.status == "missing"] == [rows[0]["id"]]

    @pytest.mark.parametrize(
        ("flags", "words"),
        [(["--fold", 4], "0, 1, 2 or 3"), (["--fold", 1, "--shots", 20], "--shots")],
    )
    def test_refusals(self, flags, words):
        result = cli("episodes", "VOC2012", *flags)
        assert (result.exit_code, words in result.stderr) == (2, True)
