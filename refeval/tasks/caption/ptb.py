"""Captions to tokens as pycocoevalcap makes them: Penn Treebank rules, lower case, no punctuation."""

import re
import unicodedata
from functools import lru_cache

# pycocoevalcap's list also names brackets, but in capitals, so they stay as words: -lrb-, -rrb-.
PUNCTUATION = {"", "''", "'", "``", "`", ".", "?", "!", ",", ":", "-", "--", "...", ";"}

# Scripts that put no spaces between words: Thai, Lao, Myanmar, Khmer, kana and Han.
UNSPACED = re.compile(
    "[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff]"
)
_THEIR_PUNCTUATION = re.compile(
    "[\u3000-\u303f\u30fb\uff01\uff08\uff09\uff0c\uff0e\uff1a\uff1b\uff1f]"
)

# The jar ends a line at the first of these, which moves every later caption to the wrong id. It deletes the others.
_AS_SPACE = re.compile("[\x00-\x1f\x85\u2028\u2029\ud800-\udfff\U00010000-\U0010ffff]")
# Where a token, or its context, reaches across a space.
_NEEDS_CONTEXT = re.compile(r"[\d)]\s\d|<|\.\s\d|\.(?<![A-Za-z]{2}\.)\s++\S|\xa0")
_PLAIN = re.compile(r"\s*+(?!(?i:cannot|gonna|wanna|gotta|lemme|gimme))([A-Za-z]++),?(?=\s)|\s++")
_PLAIN_SENTENCE = re.compile(r"[A-Za-z ]*+")
_SPLIT_WORDS = re.compile("cannot|gonna|wanna|gotta|lemme|gimme")


def cleaned(caption: str, *, by_character: bool = False) -> str:
    if by_character:
        caption = UNSPACED.sub(r" \g<0> ", _THEIR_PUNCTUATION.sub(" ", caption))
    if caption.isascii() and caption.isprintable():
        return caption
    # An accent is the same accent whether or not it is stored apart from its letter.
    return _AS_SPACE.sub(" ", unicodedata.normalize("NFC", caption))


def tokenize(caption: str) -> str:
    """The tokens of a `cleaned` caption, joined by spaces."""
    if _PLAIN_SENTENCE.fullmatch(caption) and not _SPLIT_WORDS.search(lower := caption.lower()):
        return " ".join(lower.split())
    if _NEEDS_CONTEXT.search(caption):
        return _scan(caption)
    return " ".join(filter(None, map(_tokens_of_word, caption.split())))


@lru_cache(maxsize=1 << 16)
def _tokens_of_word(word: str) -> str:
    # Most captions end in a plain word and a dot.
    if word.isascii() and word[:-1].isalpha() and word[-1] in ".," and not _is_special(word):
        return word[:-1].lower()
    return _scan(word)


def _is_special(word: str) -> bool:
    from refeval.tasks.caption.ptb_rules import ABBREVIATION

    return bool(ABBREVIATION.fullmatch(word) or _SPLIT_WORDS.search(word.lower()))


def _scan(text: str) -> str:
    tokens, position, end = [], 0, len(text)
    text += "  "
    while position < end:
        if plain := _PLAIN.match(text, position):
            token, position = plain[1] or "", plain.end()
        else:
            token, position = _longest_token(text, position)
        tokens.append(token.lower())
    return " ".join(token for token in tokens if token not in PUNCTUATION)


def _longest_token(text: str, position: int) -> tuple[str, int]:
    """The token and its end. A character that no rule knows vanishes."""
    from refeval.tasks.caption.ptb_rules import RULES

    token, end, reach = "", position + 1, position
    for pattern, spell in RULES:
        if (match := pattern.match(text, position)) and match.end() > reach:
            group = match.lastindex or 0
            token, end, reach = spell(match[group]), match.end(group), match.end()
    return token, end
