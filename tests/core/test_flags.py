"""Advice that is pasted into a shell as it is printed gives the options that were tried."""

import shlex

import pytest

from refeval.commands.options import gather
from refeval.core.messages import as_flags

AWKWARD = [
    "[SEP]",
    "{sep}",
    " / ",
    '"',
    '"a"',
    "'",
    "a=b",
    "a, b: c",
    "#",
    "null",
    "\\n",
    "\t",
    "é",
]


def pasted(value):
    flag, assignment = shlex.split(as_flags({"key": value}))
    assert flag == "--set"
    [option] = gather(None, [assignment])
    return option.value


@pytest.mark.parametrize("text", AWKWARD)
def test_an_awkward_text_comes_back_alone_and_in_a_mapping(text):
    assert pasted(text) == text
    assert pasted({text: text}) == {text: text}


def test_a_list_may_start_with_a_bracket():
    assert pasted(["[id]", "truth"]) == "[id],truth"


def test_plain_values_get_no_quotes():
    assert as_flags({"a": -1, "b": {1: 2}}) == "--set a=-1 --set 'b={1: 2}'"


@pytest.mark.parametrize("mark", ".,")
def test_a_last_mark_is_set_off_from_the_sentence(mark):
    assert as_flags({"a": mark}) == f"--set 'a={mark}'"


def test_a_text_that_only_starts_with_a_quotation_keeps_its_quotes():
    [option] = gather(None, ['prompt="{query}" is where?'])
    assert option.value == '"{query}" is where?'
