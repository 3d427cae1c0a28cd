"""Captions to tokens as pycocoevalcap makes them: Penn Treebank rules, lower case, no punctuation.

The rules are slow to compile and to try, so they are imported late, and plain text goes round them.
"""

import re
import unicodedata
from functools import lru_cache

# The tokens that pycocoevalcap drops. Its list also names brackets, but in capitals, so they stay
# as words: -lrb-, -rrb-.
PUNCTUATION = {"", "''", "'", "``", "`", ".", "?", "!", ",", ":", "-", "--", "...", ";"}

# Scripts that put no spaces between words: Thai, Lao, Myanmar, Khmer, kana and Han.
UNSPACED = re.compile(
    "[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff]"
)
_CJK_PUNCTUATION = re.compile(
    "[\u3000-\u303f\u30fb\uff01\uff08\uff09\uff0c\uff0e\uff1a\uff1b\uff1f]"
)

# The jar ends a line at some of these, which moves every later caption to the wrong id. It deletes
# the others.
_READ_AS_SPACE = re.compile("[\x00-\x1f\x85\u2028\u2029\ud800-\udfff\U00010000-\U0010ffff]")
# Where a token, or its context, may reach across a space.
_NEEDS_CONTEXT = re.compile(
    r"[\d)]\s\d"  # A fraction or a telephone number.
    r"|<"  # A tag.
    r"|\.\s\d"  # "No. 5"
    r"|\.(?<![A-Za-z]{2}\.)\s++\S"  # An initial, or a spaced ellipsis.
    r"|\xa0"  # A no-break space.
)
# The only words of plain letters that the rules split in two.
_SPLIT_WORDS = re.compile("cannot|gonna|wanna|gotta|lemme|gimme")
_PLAIN_SENTENCE = re.compile(r"[A-Za-z ]*+\.? *+")
_PLAIN_WORD_OR_SPACE = re.compile(
    rf"\s*+(?!(?i:{_SPLIT_WORDS.pattern}))(?P<word>[A-Za-z]++),?(?=\s)|\s++"
)


def cleaned(caption: str, *, by_character: bool = False) -> str:
    """Return a caption as one line that either engine can tokenize.

    With `by_character`, each character of a script without spaces becomes a word.
    """
    # An accent is the same accent whether or not it is stored apart from its letter.
    caption = unicodedata.normalize("NFC", caption)
    if by_character:
        caption = _CJK_PUNCTUATION.sub(" ", caption)
        caption = UNSPACED.sub(r" \g<0> ", caption)
    if caption.isascii() and caption.isprintable():
        return caption
    return _READ_AS_SPACE.sub(" ", caption)


def tokenize(caption: str) -> str:
    """Return the tokens of a `cleaned` caption, joined by spaces."""
    if _PLAIN_SENTENCE.fullmatch(caption):
        lower = caption.lower()
        if not _SPLIT_WORDS.search(lower):
            words = lower.split()
            if "." in lower:  # It may be an abbreviation's.
                words[-1:] = _tokenize_word(caption.rsplit(maxsplit=1)[-1]).split()
            return " ".join(words)
    if _NEEDS_CONTEXT.search(caption):
        return _scan(caption)
    tokens = map(_tokenize_word, caption.split())
    return " ".join(filter(None, tokens))


@lru_cache(maxsize=1 << 16)
def _tokenize_word(word: str) -> str:
    """Return the tokens of one word that needs no context, joined by spaces."""
    # Most captions end in a plain word and a dot.
    if word.isascii() and word[:-1].isalpha() and word[-1] in ".," and not _needs_rules(word):
        return word[:-1].lower()
    return _scan(word)


def _needs_rules(word: str) -> bool:
    """Say whether letters and a final mark are an abbreviation, or a word that is split."""
    from refeval.tasks.caption.ptb_rules import ABBREVIATION

    return bool(ABBREVIATION.fullmatch(word) or _SPLIT_WORDS.search(word.lower()))


def _scan(text: str) -> str:
    """Read a text from left to right, and return its tokens joined by spaces."""
    end = len(text)
    text += "  "  # Rules look up to two characters past a token.
    tokens = []
    position = 0
    while position < end:
        plain = _PLAIN_WORD_OR_SPACE.match(text, position)
        if plain:
            token = plain["word"] or ""
            position = plain.end()
        else:
            token, position = _longest_token(text, position)
        token = token.lower()
        if token not in PUNCTUATION:
            tokens.append(token)
    return " ".join(tokens)


def _longest_token(text: str, position: int) -> tuple[str, int]:
    """Try every rule at a position, and return the longest match's token and where it ends.

    A character that no rule knows gives an empty token.
    """
    from refeval.tasks.caption.ptb_rules import RULES

    token = ""
    token_end = position + 1
    match_end = position
    for pattern, spell in RULES:
        match = pattern.match(text, position)
        if match and match.end() > match_end:
            group = match.lastindex or 0  # Without a group, the whole match is the token.
            token = spell(match[group])
            token_end = match.end(group)
            match_end = match.end()
    return token, token_end
