"""Bytes to text: the encodings that are detected, and what is refused."""

import codecs
import gzip
import json
import subprocess
import sys

import pytest

from refeval import RefevalError
from refeval.formats.text import open_blocks, read_lines
from refeval.runtime.progress import listener
from tests.helpers import TRUTH, cli, row, save

# Each is longer than a block.
ASCII = "1,the red cup\n" * 50_000
CHINESE = "2,左边的杯子\n" * 40_000


def read(content, encoding=None):
    """Return the text in a file of these bytes, and the codes of its findings."""
    findings = []
    with open_blocks(save("file", content), encoding, findings) as blocks:
        text = b"".join(blocks).decode()
    return text, [finding.code for finding in findings]


def json_line(query):
    return json.dumps(row(TRUTH, query=query), ensure_ascii=False) + "\n"


@pytest.mark.parametrize("named", [None, "gbk"])
@pytest.mark.parametrize("mark", ["", "\ufeff"])
@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
def test_wide_encodings_are_read_whatever_is_named(encoding, mark, named):
    text = "id,query\r\n1,café 猫 😀\r\n"
    assert read((mark + text).encode(encoding), named) == (text, [])


def test_the_mark_of_utf8_comes_before_a_named_encoding():
    assert read(codecs.BOM_UTF8 + "猫\n".encode(), "gbk") == ("猫\n", [])


@pytest.mark.parametrize("padding", ["", "a"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
def test_a_character_may_lie_across_two_blocks(encoding, padding):
    text = "id,query\n1," + padding + "😀" * 400_000
    assert read(text.encode(encoding)) == (text, [])


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_a_late_windows_1252_byte_is_read(pack):
    text = ASCII + "3,café\n" + ASCII
    assert read(pack(text.encode("cp1252"))) == (text, ["encoding-guessed"])


@pytest.mark.parametrize("end", [b"3,caf\xe9\n", "3,猫".encode()[:-1]], ids=["mixed", "cut"])
def test_utf8_that_does_not_stay_so_is_refused(end):
    with pytest.raises(RefevalError, match="cut off, or is not utf-8 text"):
        read(CHINESE.encode() + end)


def test_utf8_is_never_taken_for_windows_1252():
    text = "1,ÃƒÂ©Ã‚Â\n" * 30
    assert read(text.encode()) == (text, [])


@pytest.mark.parametrize("line", ["été à Noël", "l'élève a été créé", "tyttö päällä", "5 €", "é"])
def test_dense_accents_are_windows_1252(line):
    assert read(f"{line}\n".encode("cp1252")) == (f"{line}\n", ["encoding-guessed"])


def test_dense_french_is_not_too_garbled():
    text = "l'élève a été créé\n" * 30
    assert read(text.encode("cp1252")) == (text, ["encoding-guessed"])


def test_russian_is_too_garbled():
    with pytest.raises(RefevalError, match="Name its encoding"):
        read(("кот на столе\n" * 30).encode("cp1251"))


@pytest.mark.parametrize("before", ["", ASCII], ids=["alone", "late"])
def test_gbk_is_too_garbled(before):
    text = before + '7,左边的红色杯子,"[64, 48, 320, 240]","[64, 48, 320, 240]",640,480\r\n' * 30
    with pytest.raises(RefevalError, match="--set encoding=gbk"):
        read(text.encode("gbk"))


@pytest.mark.parametrize("query", ["左边的红色杯子", "穿蓝色衬衫的男人", "右边的人"])
def test_rows_of_gbk_among_many_are_refused(query):
    with pytest.raises(RefevalError, match="--set encoding=gbk"):
        read((ASCII + json_line(query) * 9 + ASCII).encode("gbk"))


@pytest.mark.parametrize("text", [json_line("右边的人"), "red cup\n" * 2 + "白色的车\nred cup\n"])
def test_a_single_phrase_of_gbk_is_refused(text):
    with pytest.raises(RefevalError, match="--set encoding=gbk"):
        read(text.encode("gbk"))


def test_gbk_that_passes_for_windows_1252_is_reported():
    result = cli("score", "-", stdin=json_line("中间").encode("gbk"))
    assert "Windows-1252" in result.stdout


def test_a_guess_about_a_list_is_announced():
    heard = []
    token = listener.set(heard.append)
    try:
        assert read_lines(save("ids.txt", b"caf\xe9\n")) == [(1, "café")]
    finally:
        listener.reset(token)
    assert len(heard) == 1
    assert "Windows-1252" in heard[0]


def test_a_late_nul_is_text():
    assert read(b"a" * 64 + b"\0") == ("a" * 64 + "\0", [])


def test_binary_data_is_refused():
    with pytest.raises(RefevalError, match="binary data"):
        read(b"SQLite format 3\0" + bytes(range(256)) * 9)


def test_cr_ends_lines_where_there_are_more_than_two_for_each_lf():
    assert read(b"a\rb\r\n") == ("a\rb\r\n", [])
    assert read(b"a\rb\rc\r\n") == ("a\nb\nc\n", [])


def test_ascii_is_read_without_importing_charset_normalizer():
    save("ids.txt", ASCII)
    script = (
        "import sys, pathlib; from refeval.formats.text import read_lines;"
        "read_lines(pathlib.Path('ids.txt')); assert 'charset_normalizer' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("word", ["été", "é", "€", "°", "×"])
def test_a_short_word_in_many_rows_is_windows_1252(word):
    text = "".join(f"{number},{word}\n" for number in range(30))
    assert read(text.encode("cp1252")) == (text, ["encoding-guessed"])
