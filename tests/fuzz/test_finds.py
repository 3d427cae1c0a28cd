"""What fuzzing found. Damaged MATLAB files are in test_matlab.py."""

import pytest

from refeval import score

LABEL = [[0, 1, 1], [1, 1, 0]]


@pytest.mark.parametrize("path", ["a\0.png", "\ud800.png"], ids=ascii)
def test_a_path_that_no_file_can_have(path):
    run = score([{"prediction": path, "truth": LABEL}], task="semantic")
    assert run.counts["failed"] == 1
