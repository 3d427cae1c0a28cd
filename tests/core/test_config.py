import pytest

from refeval import score
from tests.helpers import TRUTH, assert_says, cli, cli_json, refusal, row, save


@pytest.fixture(autouse=True)
def predictions(in_scratch_folder):
    save("project/p.jsonl", [row([100, 100, 500, 500], said=TRUTH, other=TRUTH)])


def test_a_config_holds_the_whole_command(tmp_path):
    save(
        "project/c.yaml",
        "version: 1\npredictions: p.jsonl\ncoords: 0-1000\n"
        "name: 2007_000032\nout: saved\nformat: json",
    )
    assert '"name": "2007_000032"' in cli("score", "-c", "project/c.yaml").stdout
    assert (tmp_path / "project/saved/run.json").exists()
    assert score(config="project/c.yaml").metrics["IoU"].value == 1


def test_a_flag_beats_set_which_beats_the_file():
    config = save(
        "project/c.yaml",
        "predictions: [p.jsonl]\ncoords: 0-100\nstrict: yes\nfield: {truth: other}",
    )
    command = ["score", "-c", config, "--no-strict", "--set", "coords=0-1000"]
    assert cli_json(*command)["settings"]["coords"] == "0-1000"
    settings = cli_json(*command, "--coords", "pixels", "--field", "prediction=said")["settings"]
    assert (settings["coords"], settings["field"]["truth"], settings["field"]["prediction"]) == (
        "pixels",
        "other",
        "said",
    )


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("cords: pixels", ["line 2", "'cords'", "Did you mean coords?"]),
        ("by: a\nby: b", ["line 3", "repeated", "line 2"]),
        ("max-pixels: 1\nmax_pixels: 2", ["line 3", "repeated"]),
        ("coords: qwen25-vl", ["line 2", "Did you mean qwen2.5-vl?"]),
        ("workers: many", ["line 2", "workers must be a number"]),
        ("workers: 0", ["1 or more"]),
        ("partial: perhaps", ["true or false"]),
        ("name: [a, b]", ["single value"]),
        ("field: {predicton: a}", ["Did you mean prediction?"]),
        ("input_size: big", ["WIDTHxHEIGHT"]),
        ("encoding: klingon", ["utf-8"]),
        ("version: 2", ["line 2", "Upgrade"]),
        ("by: [a", ["line 2", "not valid YAML"]),
        ("by: &a [*a]", ["contains itself"]),
    ],
)
def test_mistakes_are_named_with_their_line(text, words):
    assert_says(
        refusal(config=save("project/c.yaml", f"predictions: p.jsonl\n{text}")), "c.yaml", *words
    )


def test_an_unknown_setting_is_refused_before_a_file_is_read():
    assert_says(
        cli("score", "absent.jsonl", "--set", "centre=x").stderr,
        "--set centre",
        "Did you mean center?",
    )
