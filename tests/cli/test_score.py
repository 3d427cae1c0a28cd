import os
import subprocess
import sys

import pytest

import refeval
from examples.generate.boxes import box_rows
from tests.helpers import ROOT, TRUTH, cli, cli_json, lines, process, row, save

EXAMPLE = ROOT / "examples/boxes.jsonl"


def test_the_example_is_what_its_generator_writes():
    assert EXAMPLE.read_text() == lines(box_rows(300))


def test_the_table_fits_80_columns_and_ends_with_the_causes(tmp_path):
    result = cli("score", EXAMPLE, "--by", "image", "--name", "long " * 30)
    assert max(map(len, result.stdout.splitlines())) <= 80
    assert "points lost" in result.stdout.split("\n\n")[-1]
    assert (result.exit_code, result.stderr, list(tmp_path.iterdir())) == (0, "", [])


def test_exit_statuses():
    failing = ["--require", "IoU>=0.99"]
    assert cli_json("score", EXAMPLE, *failing, status=1)["gates"][0]["passed"] is False
    incomplete = save("p.jsonl", [row(TRUTH), {"truth": TRUTH}])
    assert cli_json("score", incomplete, *failing, status=3)["counts"]["missing"] == 1
    assert [
        cli(*command).exit_code
        for command in (["score"], ["score", "--nonsense"], ["score", "absent"])
    ] == [2] * 3


def test_a_traceback_only_with_debug():
    plain, debug = process("score", "absent.jsonl"), process("score", "absent.jsonl", "--debug")
    assert (plain.returncode, plain.stdout) == (2, "")
    assert plain.stderr.startswith("error: absent.jsonl: cannot read it")
    assert "Traceback" in debug.stderr


def test_users_text_cannot_drive_the_terminal():
    nasty = "\x1b[2J[bold]\x07"
    path = save("p.jsonl", [row(None, id=nasty, kind=nasty), row(None, id=nasty, split="b")])
    output = cli("score", path, "--by", "kind", "--name", nasty).stdout
    assert output.count(r"\x1b[2J[bold]\x07") == 5
    assert "\x1b" not in output + cli("score", nasty).stderr


@pytest.mark.parametrize("arguments", [["--help"], ["score", "--help"], ["--version"]])
def test_help_does_not_import_numpy(arguments):
    done = process(*arguments, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    assert (done.returncode, "click" in done.stderr, "numpy" in done.stderr) == (0, True, False)


def test_version():
    assert cli("--version").stdout == f"refeval {refeval.__version__}\n"


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
@pytest.mark.parametrize("on_terminal", [True, False])
def test_progress_shows_on_a_terminal_only(on_terminal):
    import pty
    import termios

    reader, writer = pty.openpty() if on_terminal else os.pipe()
    if on_terminal:
        termios.tcsetwinsize(writer, (24, 80))
    # A slow producer makes the work long.
    producer = (
        "import sys, time\n"
        "for _ in range(4): print(sys.argv[1] * 9000, flush=True); time.sleep(0.4)"
    )
    with subprocess.Popen(
        [sys.executable, "-c", producer, lines([row(TRUTH)])], stdout=subprocess.PIPE
    ) as source:
        command = [sys.executable, "-m", "refeval", "score", "-"]
        subprocess.run(
            command, stdin=source.stdout, stdout=subprocess.DEVNULL, stderr=writer, check=True
        )
    os.write(writer, b"end")
    assert (b"Reading" in os.read(reader, 65536)) == on_terminal
    os.close(reader)
    os.close(writer)


@pytest.mark.parametrize(
    ("command", "hint"),
    [("score --truth-format xywh", "--set truth_format=VALUE"), ("report --out a.html", "> FILE")],
)
def test_a_flag_that_does_not_exist_gets_a_hint(command, hint):
    result = cli(*command.split())
    assert (result.exit_code, hint in result.stderr) == (2, True)


@pytest.mark.parametrize("output_format", ["csv", "junit"])
def test_a_warning_is_not_lost_in_a_format_without_words(output_format):
    result = cli("score", ROOT / "examples/boxes.jsonl", "--format", output_format)
    assert result.stderr.startswith("warning recorded-score-differs: ")
