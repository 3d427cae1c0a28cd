"""Differential tests: generated sentences, through our code and through pycocoevalcap's jars."""

import random
import shutil

import pytest

from examples.generate.captions import caption_rows
from refeval.tasks.caption import native, ptb, reference

pytestmark = pytest.mark.skipif(not shutil.which("java"), reason="needs Java")

WORDS = [
    "dog",
    "Dogs",
    "running",
    "ran",
    "added",
    "man's",
    "dogs'",
    "can't",
    "won't",
    "I'm",
    "they're",
    "we'll",
    "it’s",
    "cannot",
    "gonna",
    "o'clock",
    "ma'am",
    "rock'n'roll",
    "'em",
    "y'all",
    "t-shirt",
    "black-and-white",
    "and/or",
    "w/",
    "24/7",
    "3.5",
    "1,000",
    "5:30",
    "10%",
    "$5",
    "£3",
    "€4",
    "2nd",
    "1990s",
    "'90s",
    "3-4",
    "1/2",
    "½",
    "1.5-inch",
    "5'10\"",
    "2x4",
    "-5",
    "Mr.",
    "St.",
    "etc.",
    "e.g.",
    "U.S.",
    "a.m.",
    "No.",
    "Jan.",
    "Inc.",
    "B.",
    "x.",
    "Ph.D.",
    "AT&T",
    "R&B",
    "a&b",
    "&amp;",
    "C#",
    "C++",
    "#tag",
    "@name",
    "www.example.org",
    "http://example.org/a?b=c",
    "me@example.org",
    "photo.jpg",
    "end.Start",
    ":)",
    ";-)",
    "^_^",
    "<b>",
    "</b>",
    "<br/>",
    "**",
    "__",
    "--",
    "—",
    "…",
    "...",
    "?!",
    "!!!",
    "café",
    "naïve",
    "Straße",
    "Ελλάδα",
    "привет",
    "猫",
    "😀",
    "°",
    "™",
    "→",
    "m²",
    "The",
    "A",
    "It",
    "He",
]
WRAPPERS = ["{}"] * 12 + [
    "{}.",
    "{},",
    "{}!",
    "{}?",
    "{};",
    "{}:",
    "({})",
    "[{}]",
    '"{}"',
    "'{}'",
    "“{}”",
    "*{}*",
    "{}...",
]


def sentences(count, seed):
    chance = random.Random(seed)
    return [
        " ".join(
            chance.choice(WRAPPERS).format(word)
            for word in chance.choices(WORDS, k=chance.randint(1, 9))
        )
        for _ in range(count)
    ]


def test_tokens():
    texts = [ptb.cleaned(text) for text in sentences(4000, 1)]
    pairs = zip(texts, reference.tokenize(texts), map(ptb.tokenize, texts), strict=True)
    assert [each for each in pairs if each[1] != each[2]] == []


def test_each_items_statistics():
    odd = iter(sentences(1200, 2))
    groups = [[row["prediction"], *row["references"]] for row in caption_rows(400, seed=3)]
    groups += [[" ".join(group[:3]), " ".join(group[3:])] for group in groups[:60]]
    groups += [[f"{shared} {next(odd)}", f"{next(odd)} {shared}"] for shared in sentences(400, 4)]
    tokens = [[ptb.tokenize(ptb.cleaned(text)) for text in group] for group in groups]
    ours, theirs = (
        engine.item_statistics(tokens, ["METEOR", "ROUGE_L"]) for engine in (native, reference)
    )
    assert [
        group
        for row, group in enumerate(tokens)
        if any(abs(ours[key][row] - theirs[key][row]) > 1e-12 for key in theirs)
    ] == []
