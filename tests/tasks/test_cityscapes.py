"""Cityscapes' four numbers on generated scenes."""

import numpy as np
import pytest
from PIL import Image

from refeval import score
from tests.helpers import assert_says, findings, refusal, save, value

METRICS = ("mIoU", "iIoU", "mIoU_category", "iIoU_category")
# What cityscapesScripts 2.3.0 gives for the scenes of each seed.
OFFICIAL = {
    0: [0.400661457982, 0.588398624867, 0.522532442658, 0.701701696973],
    1: [0.423102101534, 0.605701550849, 0.421738681801, 0.695510175576],
    2: [0.458510876274, 0.517144493807, 0.622086329806, 0.702233893806],
}


def write_scenes(seed, images=4):
    """Draw boxes of all 34 ids: crowds and instances, with answers that are often another id."""
    chance = np.random.RandomState(seed)  # Unlike a Generator's, its numbers never change.
    for number in range(images):
        instances = np.full((48, 96), 7, dtype=np.uint16)
        answer = np.full((48, 96), 7, dtype=np.uint8)
        for count in range(30):
            label_id = chance.randint(24 if count % 2 else 0, 34)
            top, left, height, width = chance.randint(2, [40, 88, 20, 30])
            is_instance = label_id >= 24 and chance.rand() < 0.8
            own_id = 1000 * label_id + count if is_instance else label_id
            instances[top : top + height, left : left + width] = own_id
            said = label_id if chance.rand() < 0.7 else chance.randint(17, 34)
            answer[top - 1 : top + height, left - 2 : left + width - 1] = said
        label = np.uint8(np.where(instances > 1000, instances // 1000, instances))
        name = f"ulm_{number:06}_000019"
        Image.fromarray(label).save(save(f"gt/ulm/{name}_gtFine_labelIds.png", b""))
        Image.fromarray(instances).save(f"gt/ulm/{name}_gtFine_instanceIds.png")
        Image.fromarray(answer).save(save(f"pred/{name}_leftImg8bit.png", b""))
    return "pred", "gt"


@pytest.mark.parametrize("seed", OFFICIAL)
def test_they_equal_the_official_script_s(seed):
    run = score(*write_scenes(seed), metrics=METRICS, workers=1 + seed % 2)
    assert [value(run, name) for name in METRICS] == pytest.approx(OFFICIAL[seed], abs=1e-11)


def test_without_instances_only_a_metric_that_was_named_is_an_error():
    folders = write_scenes(0)
    save("gt/ulm/ulm_000002_000019_gtFine_instanceIds.png", b"").unlink()
    run = score(*folders, metrics="all")
    assert (run.metrics.keys() & {*METRICS}) == {"mIoU", "mIoU_category"}
    assert "no-instances" in findings(run)
    assert_says(refusal(*folders, metrics="iIoU"), "ulm_000002", "_instanceIds.png")
    assert "needs classes with categories" in refusal(*folders, classes=34, metrics="mIoU_category")
