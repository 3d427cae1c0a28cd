"""What fuzzing found. Damaged MATLAB files are in test_matlab.py."""

import numpy as np
import pytest

from refeval import score
from tests.helpers import refusal

LABEL = [[0, 1, 1], [1, 1, 0]]


@pytest.mark.parametrize("path", ["a\0.png", "\ud800.png"], ids=ascii)
def test_a_path_that_no_file_can_have(path):
    run = score([{"prediction": path, "truth": LABEL}], task="semantic")
    assert run.counts["failed"] == 1


def test_a_signalling_nan_is_refused_without_a_warning():
    scores = np.full((2, 3), 0x7F800001, dtype=np.uint32).view(np.float32)
    assert "holds scores" in refusal([{"prediction": scores, "truth": LABEL}], task="semantic")


@pytest.mark.parametrize("key", ["classes", "out"])
def test_a_name_that_is_too_long_for_a_path(key):
    assert f"{key} cannot be 'aaa" in refusal(
        [{"prediction": LABEL, "truth": LABEL}], **{key: "a" * 300}
    )
