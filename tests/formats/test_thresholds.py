"""Each side of the numbers that decide how a value, a mask or a label is read."""

import io

import numpy as np
import pytest
from scipy.io import savemat

from refeval.formats.images import image_key
from refeval.formats.labels import png
from refeval.formats.labels.folders import labels_under
from refeval.formats.labels.label import VOC_LEGEND, VOC_PALETTE, guessed_legend
from refeval.formats.labels.matlab import read_variables
from refeval.formats.labels.reader import decode_label
from refeval.formats.masks import is_geometry, is_pixels, is_polygon, read_geometry
from refeval.formats.pixels import rims, void_band
from refeval.formats.values import first_values, is_nothing, structure_in
from tests.helpers import save

TRIANGLE = [0, 0, 4, 0, 0, 4]


def test_a_padded_word_for_nothing_has_at_most_11_characters():
    assert is_nothing("null".ljust(11))
    assert not is_nothing("null".ljust(12))


def test_50_values_of_a_column_are_inspected():
    assert first_values(range(99)) == list(range(50))


def test_a_python_literal_has_at_most_a_million_characters():
    longest = "['" + "a" * 999_996 + "']"
    assert structure_in(longest) == ["a" * 999_996]
    assert isinstance(structure_in(longest.replace("[", "[ ")), str)


def test_a_coco_name_has_at_most_59_characters():
    assert image_key("42".zfill(59)) == "42"
    assert image_key("42".zfill(60)) == "42".zfill(60)


def test_a_polygon_has_at_least_three_corners():
    assert is_polygon(TRIANGLE)
    assert not is_polygon(TRIANGLE[:4])


def test_a_polygon_is_sought_among_the_first_20_parts():
    assert is_geometry([[1]] * 19 + [TRIANGLE])
    assert not is_geometry([[1]] * 20 + [TRIANGLE])


def test_a_grid_has_at_least_two_rows_of_three():
    assert is_pixels([[0, 1, 0], [0, 1, 0]])
    assert not is_pixels([[0, 1, 0]])
    assert not is_pixels([[0, 1], [0, 1]])


def test_a_corner_lies_within_four_times_the_longer_side():
    assert read_geometry([0, 0, 40, 0, 40, 5, 0, 5], (5, 10)).area == 50
    with pytest.raises(ValueError, match="far outside"):
        read_geometry([0, 0, 41, 0, 40, 5, 0, 5], (5, 10))


def test_the_void_band_is_two_pixels_on_each_side():
    label = np.array([[0] * 5 + [1] * 5])
    assert np.flatnonzero(void_band(label)).tolist() == [3, 4, 5, 6]


def test_a_rim_is_a_fiftieth_of_the_diagonal():
    inside = ~rims(np.zeros((600, 800), dtype=np.uint8))  # The diagonal is 1000.
    assert inside.sum() == (600 - 2 * 20) * (800 - 2 * 20)


def test_only_20_classes_are_surely_vocs():
    assert [guessed_legend(highest).is_a_guess for highest in (19, 20, 21)] == [True, False, True]


def classes_read(pixels, voc_classes, unknown_count):
    """Read a palette of black, then these classes' colours, then colours of no class."""
    palette = b"".join(VOC_PALETTE[3 * index : 3 * index + 3] for index in [0, *voc_classes])
    palette += b"".join(bytes([7, 9, blue]) for blue in range(unknown_count))
    content = png.encode(np.array([pixels], dtype=np.uint8), palette)
    return decode_label(content, VOC_LEGEND).indices[0].tolist()


def test_a_palette_with_half_its_colours_known_is_the_data_sets():
    known = list(range(5, 15))
    assert classes_read([0, 1], known, unknown_count=10) == [0, 5]
    assert classes_read([0, 1], known, unknown_count=11) == [0, 1]


def test_two_moved_colours_reorder_any_palette():
    assert classes_read([0, 1, 2], [5, 6], unknown_count=9) == [0, 5, 6]
    assert classes_read([0, 1], [5, 6], unknown_count=9) == [0, 1]


def test_labels_are_sought_two_folders_down():
    assert list(labels_under(save("near/a/b/1.png", b"").parents[2])) == ["1"]
    assert list(labels_under(save("far/a/b/c/1.png", b"").parents[3])) == []


@pytest.mark.parametrize(("count", "is_cityscapes"), [(4, False), (5, True)])
def test_the_first_five_names_tell_a_cityscapes_folder(count, is_cityscapes):
    for frame in range(count):
        save(f"labels/bonn_000000_{frame:06}_gtFine_labelIds.png", b"")
    folder = save("labels/stray.png", b"").parent
    assert ("bonn_000000_000000" in labels_under(folder)) == is_cityscapes


def matlab_file(variables):
    file = io.BytesIO()
    savemat(file, variables)
    return file.getvalue()


def test_matlab_structs_are_read_four_deep():
    variables = read_variables(matlab_file({"a": {"b": {"c": {"d": {"e": {"f": 1}}}}}}))
    assert variables["a"]["b"]["c"]["d"]["e"] == {"f": None}


def test_a_matlab_file_has_fewer_than_10000_parts():
    content = matlab_file({"a": 1})
    header, variable = content[:128], content[128:]
    assert list(read_variables(header + variable * 9_999)) == ["a"]
    with pytest.raises(ValueError, match="far more parts"):
        read_variables(header + variable * 10_000)
