import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from refeval import score
from refeval.tasks.grounding.spaces import SPACES, qwen_resized
from tests.helpers import TRUTH, assert_says, findings, refusal, row, value


def scaled(template, extent):
    def write(x1, y1, x2, y2, width, height):
        ratios = [x1 / width, y1 / height, x2 / width, y2 / height]
        return template.format(
            *(round(ratio * extent, 3 if extent == 1 else None) for ratio in ratios)
        )

    return write


def qwen25(x1, y1, x2, y2, width, height):
    across, down = round(width / 28) * 28 / width, round(height / 28) * 28 / height
    box = [round(x1 * across), round(y1 * down), round(x2 * across), round(y2 * down)]
    return f'```json\n[{{"bbox_2d": {box}}}]'


def shikra(x1, y1, x2, y2, width, height):
    side = max(width, height)
    left, top = (side - width) / 2, (side - height) / 2
    return "[{:.3f},{:.3f},{:.3f},{:.3f}]".format(
        *(v / side for v in (x1 + left, y1 + top, x2 + left, y2 + top))
    )


def kosmos(x1, y1, x2, y2, width, height):
    cells = [
        min(int(32 * y / height), 31) * 32 + min(int(32 * x / width), 31)
        for x, y in ((x1, y1), (x2, y2))
    ]
    return "<object><patch_index_{:04}><patch_index_{:04}></object>".format(*cells)


# Each space's writer, the steps across the image that it can tell apart, and whether `auto`
# knows it.
WRITERS = {
    "pixels": (lambda *box: str(list(box[:4])), 10_000, True),
    "0-1": (scaled("[{}, {}, {}, {}]", 1), 1000, True),
    "0-100": (scaled("({}, {}, {}, {})", 100), 100, False),
    "0-1000": (scaled("{} {} {} {}", 1000), 1000, False),
    "qwen-vl": (scaled("<ref>it</ref><box>({},{}),({},{})</box>", 1000), 1000, True),
    "qwen2-vl": (scaled("<|box_start|>({},{}),({},{})<|box_end|>", 1000), 1000, True),
    "qwen2.5-vl": (qwen25, 250, False),
    "qwen3-vl": (scaled('{{"bbox_2d": [{}, {}, {}, {}]}}', 1000), 1000, False),
    "internvl": (scaled("it<box>[[{}, {}, {}, {}]]</box>", 1000), 1000, True),
    "glm-4v": (scaled("<|begin_of_box|>({},{},{},{})<|end_of_box|>", 1000), 1000, True),
    "deepseek-vl2": (scaled("<|ref|>it<|/ref|><|det|>[[{}, {}, {}, {}]]<|/det|>", 999), 999, True),
    "ferret": (scaled("the 2 cups [{}, {}, {}, {}]", 1000), 1000, False),
    "gemini": (scaled('[{{"box_2d": [{1}, {0}, {3}, {2}], "label": "it"}}]', 1000), 1000, True),
    "paligemma": (scaled("<loc{1:04}><loc{0:04}><loc{3:04}><loc{2:04}> it", 1024), 1024, True),
    "florence-2": (scaled("it<loc_{}><loc_{}><loc_{}><loc_{}>", 1000), 500, True),
    "minigpt-v2": (scaled("{{<{}><{}><{}><{}>}}", 100), 100, True),
    "kosmos-2": (kosmos, 32, True),
    "shikra": (shikra, 300, False),
    "molmo": (scaled('<points x1="{}" y1="{}" x2="{}" y2="{}">it</points>', 100), 100, True),
    "cogvlm": (scaled("it [[{:03},{:03},{:03},{:03};001,002,003,004]]", 1000), 1000, False),
    "rex-omni": (scaled("<|box_start|><{}><{}><{}><{}>,<1><2><3><4><|box_end|>", 999), 999, True),
    "molmo2": (scaled('<points coords="1 1 {:03} {:03} 2 {} {}">it</points>', 1000), 1000, True),
    "ui-tars": (scaled("Thought: 1 cup.\nAction: click(start_box='({},{})')", 1000), 1000, False),
    "aguvis": (scaled("pyautogui.click(x={}, y={})", 1), 1000, True),
}


@st.composite
def scenes(draw):
    width, height = draw(st.integers(300, 900)), draw(st.integers(300, 900))
    x1, y1 = draw(st.integers(0, width - 100)), draw(st.integers(0, height - 100))
    return (
        x1,
        y1,
        draw(st.integers(x1 + 100, width)),
        draw(st.integers(y1 + 100, height)),
        width,
        height,
    )


def test_every_space_has_a_writer():
    assert WRITERS.keys() == SPACES.keys()


@pytest.mark.parametrize("coords", WRITERS)
@settings(max_examples=15)  # A run costs far more than a row does.
@given(st.lists(scenes(), min_size=1, max_size=20))
def test_round_trip(coords, drawn):
    write, steps, known_to_auto = WRITERS[coords]
    rows = [
        row(write(*scene), truth=list(scene[:4]), width=scene[4], height=scene[5])
        for scene in drawn
    ]
    for setting in [coords, "auto"] if known_to_auto else [coords]:
        for outcome, scene in zip(score(rows, coords=setting).outcomes, drawn, strict=True):
            read = outcome.reading.get("point") or outcome.reading["box"]
            assert read == pytest.approx(scene[: len(read)], abs=0.501 * max(scene[4:]) / steps)


@pytest.mark.parametrize(
    ("reply", "box"),
    [
        (
            "<patch_index_0033><patch_index_0099>",
            [30, 22.5, 70, 52.5],
        ),  # The centres of cells (1, 1) and (3, 3).
        ("<patch_index_0033><patch_index_0035>", [20, 15, 80, 30]),  # One row: the outer edges.
        ("<loc_99><loc_99><loc_499><loc_499>", [63.68, 47.76, 319.68, 239.76]),
        ("<|det|>[[0, 0, 999, 999]]<|/det|>", [0, 0, 640, 480]),
    ],
)
def test_grids_exactly(reply, box):
    assert score([row(reply)]).outcomes[0].reading["box"] == pytest.approx(box)


@pytest.mark.parametrize(
    ("size", "most", "resized"),
    [
        ((640, 480), 12845056, [644, 476]),
        ((1920, 1080), 1003520, [1316, 728]),
        ((20, 10), 12845056, [84, 56]),
    ],
)
def test_qwen_sizes(size, most, resized):
    assert qwen_resized(np.array([size], dtype=float), 3136, most).tolist() == [resized]


@pytest.mark.parametrize(
    ("reply", "settings"),
    [
        ([84, 84, 420, 420], {"input_size": 840}),
        ([100, 50, 500, 250], {"input_size": "1000x500"}),
        ([32, 64, 160, 160], {"input_size": 320, "pad": "center"}),
        ([64, 128, 320, 320], {"coords": "pixels", "pad": "center"}),
        ([0.1, 0.075, 0.5, 0.375], {"pad": "corner"}),
        ([64, 48, 256, 192], {"prediction_format": "xywh"}),
        ([192, 144, 256, 192], {"prediction_format": "cxcywh"}),
        ([48, 64, 240, 320], {"prediction_format": "yxyx"}),
        ("x1=64 y1=48 x2=320 y2=240", {"prediction_format": "xywh"}),
    ],
)
def test_settings_of_the_pipeline(reply, settings):
    assert value(score([row(reply)], **settings), "IoU") == pytest.approx(1)


def test_auto_sees_thousandths_by_their_overshoot():
    run = score(
        [row([500, 500, 1000, 1000], truth=[320, 240, 640, 480]), row([100, 100, 500, 500])]
    )
    assert (run.settings["coords"], value(run, "IoU")) == ("0-1000", pytest.approx(1))


def test_auto_never_looks_at_the_truth():
    run = score([row([50, 50, 400, 400], truth=[32, 24, 256, 192])])
    assert run.settings["coords"] == "pixels"
    assert "--coords 0-1000" in findings(run)["coords-mismatch"].message


def test_tags_with_pixels_beyond_their_scale():
    rows = [
        row(
            "<box>[[960, 540, 1920, 1080]]</box>",
            truth=[960, 540, 1920, 1080],
            width=1920,
            height=1080,
        )
    ]
    assert value(score(rows), "IoU") == 1


def test_pixels_among_ratios():
    run = score([row([0.1, 0.1, 0.5, 0.5]), row([0.1, 0.1, 0.5, 0.5]), row(TRUTH)])
    assert (run.settings["coords"], value(run, "IoU")) == ("0-1", pytest.approx(1))


def test_a_stray_ratio_without_sizes_is_unparsed():
    run = score(
        [{"prediction": box, "truth": TRUTH} for box in (TRUTH, TRUTH, [0.1, 0.1, 0.5, 0.5])]
    )
    assert (run.outcomes[2].status, run.outcomes[2].cause) == ("unparsed", "no-image-size")


@pytest.mark.parametrize("settings", [{}, {"coords": "0-1000"}, {"coords": "qwen2.5-vl"}])
def test_a_space_that_needs_sizes_says_how_to_give_them(settings):
    message = refusal([{"prediction": [0.1, 0.1, 0.5, 0.5], "truth": TRUTH}], **settings)
    assert_says(message, "row 1", "size is unknown", "--field width=", "--truth")


def test_truth_in_ratios_needs_no_sizes():
    rows = [{"prediction": [100, 100, 500, 500], "truth": [0.1, 0.1, 0.5, 0.5]}]
    assert value(score(rows, coords="0-1000"), "IoU") == pytest.approx(1)
    assert "--coords 0-1000" in refusal(rows)
    assert value(score([row(TRUTH, truth=[0.1, 0.1, 0.5, 0.5])]), "IoU") == pytest.approx(1)


def test_points_count_for_the_centre_alone():
    run = score([row('<point x="30" y="30">a</point>'), row('<point x="90" y="90">a</point>')])
    assert (value(run, "IoU"), value(run, "Center_ACC"), run.headline) == (0, 0.5, "Center_ACC")


def test_which_centre():
    rows = [row([0, 0, 640, 482])]
    assert value(score(rows), "Center_ACC") == 0
    assert value(score([row([0, 0, 640, 480])]), "Center_ACC") == 1  # On the edge.
    reverse = score(rows, center="truth-in-prediction")
    assert value(reverse, "Center_ACC") == 1
    assert reverse.signature != score(rows).signature


def test_a_setting_without_effect_is_pointed_out():
    assert (
        "max_pixels"
        in findings(score([row(TRUTH)], coords="pixels", max_pixels=10**6))[
            "unused-setting"
        ].message
    )
