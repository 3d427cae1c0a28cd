import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from scipy import ndimage

from refeval.formats.pixels import histogram, window_extremes

IMAGES = arrays(
    np.uint8,
    array_shapes(min_dims=2, max_dims=2, max_side=14),
    elements=st.sampled_from([0, 1, 7, 255]),
)


@given(IMAGES)
def test_histogram(image):
    assert histogram(image) == dict(zip(*np.unique(image, return_counts=True), strict=True))


@given(IMAGES, st.integers(1, 9))
def test_window_extremes_equal_scipys(image, radius):
    lowest, highest = window_extremes(image, radius)
    assert np.array_equal(lowest, ndimage.minimum_filter(image, 2 * radius + 1, mode="nearest"))
    assert np.array_equal(highest, ndimage.maximum_filter(image, 2 * radius + 1, mode="nearest"))
