import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pycocotools import mask

from refeval.tasks.grounding.geometry import iou, to_corners

BOXES = st.tuples(*[st.floats(-50, 700)] * 2, *[st.floats(0.01, 700)] * 2)


@given(st.lists(st.tuples(BOXES, BOXES), min_size=1, max_size=30))
def test_iou_equals_pycocotools(pairs):
    first, second = (np.array(side) for side in zip(*pairs, strict=True))
    expected = np.diag(mask.iou(first, second, [0] * len(pairs)))
    assert iou(to_corners(first, "xywh"), to_corners(second, "xywh")) == pytest.approx(
        expected, abs=1e-9
    )
