"""Each number that decides how a reply is read, with a case on each side of it."""

import pytest

from refeval.tasks.grounding.replies import read_answer
from refeval.tasks.grounding.syntaxes import Syntax

RIGHT, WRONG = [64, 48, 320, 240], [1, 2, 3, 4]


def syntax_of(prediction):
    return Syntax(read_answer(prediction)[0]).name


def numbers_in(prediction):
    return list(read_answer(prediction)[1:])


# Where to look in a reply


@pytest.mark.parametrize(("repeats", "expected"), [(2, RIGHT), (3, WRONG)])
def test_the_last_three_final_answer_markers_are_tried(repeats, expected):
    reply = f"Maybe {WRONG}. Final answer: {RIGHT}." + " That is my final answer." * repeats
    assert numbers_in(reply) == expected


@pytest.mark.parametrize(("markup", "expected"), [(4, RIGHT), (5, WRONG)])
def test_markup_between_final_answer_and_its_colon(markup, expected):
    reply = f"<think>Final answer{'*' * markup}: {RIGHT}</think> Not {WRONG}"
    assert numbers_in(reply) == expected


# How far apart things may be


@pytest.mark.parametrize(("distance", "expected"), [(48, "gemini"), (49, "array")])
def test_the_distance_from_a_key_to_its_box(distance, expected):
    assert syntax_of("box_2d".ljust(distance) + str(RIGHT)) == expected


@pytest.mark.parametrize(("distance", "expected"), [(30, "point"), (31, "array")])
def test_the_distance_from_a_point_key_to_its_pairs(distance, expected):
    assert syntax_of("points:".ljust(distance) + "(64, 48), (320, 240)") == expected


@pytest.mark.parametrize(("distance", "expected"), [(3, "cut_off"), (4, "array")])
def test_the_distance_from_an_unclosed_bracket_to_its_numbers(distance, expected):
    assert syntax_of("It is " + "[".ljust(distance) + "64, 48, 320, 24") == expected


@pytest.mark.parametrize(("gap", "expected"), [(16, RIGHT), (17, [64, 48, 256, 192])])
def test_the_gap_between_a_list_of_names_and_its_numbers(gap, expected):
    assert numbers_in("As [x, y, w, h]" + " " * gap + "[64, 48, 256, 192]") == expected


@pytest.mark.parametrize(("gap", "expected"), [(80, "array"), (81, "point")])
def test_the_gap_between_corners_in_prose(gap, expected):
    assert syntax_of("From (64, 48)" + " down to".ljust(gap) + "(320, 240)") == expected


@pytest.mark.parametrize(("gap", "expected"), [(40, "named"), (41, "unreadable")])
def test_the_gap_between_named_coordinates(gap, expected):
    assert syntax_of("x1=64" + " " * gap + "y1=48, x2=320, y2=240 is the cup") == expected


@pytest.mark.parametrize(("gap", "expected"), [(12, RIGHT), (13, [640, 480, 64, 48])])
def test_the_gap_between_the_word_size_and_a_pair_that_is_no_corner(gap, expected):
    assert numbers_in("size" + " " * gap + "(640, 480); (64, 48), (320, 240)") == expected


@pytest.mark.parametrize(("gap", "expected"), [(200, "molmo"), (201, "named_point")])
def test_the_gap_between_molmos_tag_and_its_coordinates(gap, expected):
    assert syntax_of("<point " + 'alt="cup"'.ljust(gap) + 'x="10" y="20">') == expected


@pytest.mark.parametrize(("gap", "expected"), [(40, "click"), (41, "point")])
def test_the_gap_between_an_action_and_its_numbers(gap, expected):
    assert syntax_of("click(" + "at=".ljust(gap - 1) + "[10, 20])") == expected


@pytest.mark.parametrize(("length", "expected"), [(80, "cut_off"), (81, "unreadable")])
def test_the_length_of_an_unfinished_box(length, expected):
    assert syntax_of("It is " + "[64.".ljust(length, "0")) == expected


@pytest.mark.parametrize(("key", "expected"), [("box_all", "cut_off"), ("box_list", "unreadable")])
def test_the_length_of_a_box_key_that_ends_a_reply(key, expected):
    assert syntax_of(f'"{key}": ') == expected


# How long names and numbers may be


@pytest.mark.parametrize(("name", "expected"), [("x_center", "named"), ("x__center", "unreadable")])
def test_the_length_of_a_coordinates_name(name, expected):
    assert syntax_of(f"{name}=192, y_center=144, w=256, h=192") == expected


def test_the_longest_names_in_a_list_before_a_box():
    assert numbers_in("As (x_center, y_center, w, h): [192, 144, 256, 192]") == RIGHT


@pytest.mark.parametrize(
    ("number", "expected"),
    [
        ("64".zfill(20), "array"),
        ("64".zfill(21), "unreadable"),
        ("64." + "0" * 40, "array"),
        ("64." + "0" * 41, "unreadable"),
        ("6.4e001", "array"),
        ("6.4e0001", "unreadable"),
    ],
)
def test_the_digits_of_a_number_in_text(number, expected):
    assert syntax_of(f"It is (64, 48, {number}, 240).") == expected


@pytest.mark.parametrize(("digits", "expected"), [(29, "array"), (30, "unreadable")])
def test_the_digits_of_a_whole_number_in_a_plain_array(digits, expected):
    assert syntax_of(f"It is [64, 48, {'9' * digits}, 240].") == expected


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize(("size", "expected"), [(10**15 - 1, "array"), (10**15, "unreadable")])
def test_the_size_of_a_number_in_a_list(sign, size, expected):
    assert syntax_of([64, 48, sign * size, 240]) == expected


# Grids and centres


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ("<loc0128><loc0256><loc0512><loc0768>", [1 / 4, 1 / 8, 3 / 4, 1 / 2]),
        ("<loc_0><loc_99><loc_499><loc_999>", [0.0005, 0.0995, 0.4995, 0.9995]),
        # Row 1, column 2 and row 31, column 31: the centres of the cells.
        ("<patch_index_0034><patch_index_1023>", [5 / 64, 3 / 64, 63 / 64, 63 / 64]),
        # Row 1, columns 2 and 5: their outer edges.
        ("<patch_index_0034><patch_index_0037>", [2 / 32, 1 / 32, 6 / 32, 2 / 32]),
    ],
)
def test_the_cells_of_each_grid(reply, expected):
    assert numbers_in(reply) == pytest.approx(expected)


@pytest.mark.parametrize("size", [{"w": 256, "h": 192}, {"width": 256, "height": 192}])
@pytest.mark.parametrize(
    "point",
    [
        {"x": 64, "y": 48},
        {"left": 64, "top": 48},
        {"cx": 192, "cy": 144},
        {"x_center": 192, "y_center": 144},
    ],
)
def test_a_named_point_is_the_corner_or_the_centre(point, size):
    assert numbers_in(point | size) == RIGHT


# Lists and mappings


@pytest.mark.parametrize(("levels", "expected"), [(8, "array"), (9, "unreadable")])
@pytest.mark.parametrize("wrap", [lambda inner: [inner], lambda inner: {"box": inner}])
def test_the_levels_around_a_box(wrap, levels, expected):
    prediction = RIGHT
    for _ in range(levels):
        prediction = wrap(prediction)
    assert syntax_of(prediction) == expected


@pytest.mark.parametrize(("length", "expected"), [(40, RIGHT), (41, [64, 48, 256, 192])])
def test_only_the_start_of_a_long_key_is_read(length, expected):
    assert numbers_in({"_xywh".rjust(length, "a"): [64, 48, 256, 192]}) == expected


@pytest.mark.parametrize(("labels", "expected"), [(["cup"], RIGHT), (["cup", "red"], WRONG)])
def test_a_detection_with_a_score_has_up_to_three_items(labels, expected):
    assert numbers_in([[WRONG, 0.1, *labels], [RIGHT, 0.8, *labels]]) == expected


@pytest.mark.parametrize(
    ("score", "is_score"), [(-0.001, False), (0.0, True), (1.0, True), (1.001, False)]
)
def test_a_score_is_from_zero_to_one(score, is_score):
    assert syntax_of([*RIGHT, score]) == ("array" if is_score else "unreadable")
    assert numbers_in([WRONG, [RIGHT, score]]) == (RIGHT if is_score else WRONG)
