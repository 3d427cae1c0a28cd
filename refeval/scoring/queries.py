"""When two queries are the same expression."""

import os
import re
from collections.abc import Sequence

# RefCOCO gives each expression twice, as typed and tidied, and prediction files hold either.
_TIDIED = {
    "grey": "gray",
    "blonde": "blond",
    "mid": "middle",
    "w": "with",
    "rt": "right",
    "r": "right",
    "lt": "left",
    "l": "left",
    "1st": "first",
    "2nd": "second",
    "3rd": "third",
    "4th": "fourth",
    "5th": "fifth",
}
_WORD = re.compile(r"[^\W_]+")


def words(query: str) -> str:
    return " ".join(
        _TIDIED.get(word, word) for word in _WORD.findall(re.sub("['’]", "", query.casefold()))
    )


def same(ours: str, theirs: str) -> bool:
    """For results of `words`. Tidying turned `t-shirt` into `tshirt`, so the spaces don't count."""
    return ours.replace(" ", "") == theirs.replace(" ", "")


def holds(text: str, expression: str) -> bool:
    """As whole words, in scripts that put spaces between them."""
    return bool(expression) and (
        f" {expression} " in f" {text} " or (not expression.isascii() and expression in text)
    )


def without_template(queries: Sequence[str]) -> list[str]:
    """Each query less the start and the end that all of them share."""
    start = os.path.commonprefix(list(queries))  # noqa: RUF071 (this is text)
    end = os.path.commonprefix([query[len(start) :][::-1] for query in queries])  # noqa: RUF071
    first, last = (len(re.sub(r"[A-Za-z0-9]{1,100}\Z", "", shared)) for shared in (start, end))
    return [query[first : len(query) - last] for query in queries]


class Expressions:
    """The truth's queries. Each method picks among the given rows."""

    def __init__(self, texts: Sequence[str], tidied: Sequence[str]) -> None:
        self.texts, self.tidied = texts, tidied

    def equal_to(self, query: str, rows: list[int]) -> list[int]:
        """Those that are the query, or all of it after a prompt's colon. The closest spelling wins."""
        for text in dict.fromkeys([query, query.rpartition(":")[2].strip()]):
            asked = words(text)
            found = [row for row in rows if same(asked, self.tidied[row])]
            if found:
                return self._closest(found, text)
        return []

    def longest_in(self, prompt: str, own_part: str, rows: list[int]) -> list[int]:
        """Those with the longest expression that the prompt holds. `own_part` is what other prompts lack."""
        asked, own, after_colon = words(prompt), words(own_part), words(prompt.rpartition(":")[2])
        held = [row for row in rows if holds(asked, self.tidied[row])]
        # A prompt has words of its own, such as "top left", which must not pass for the expression.
        held = (
            [row for row in held if holds(self.tidied[row], own)]
            or [
                row
                for row in held
                if holds(own, self.tidied[row]) and holds(after_colon, self.tidied[row])
            ]
            or [row for row in held if holds(own or after_colon, self.tidied[row])]
            or held
        )
        longest = max((len(self.tidied[row]) for row in held), default=0)
        return self._closest([row for row in held if len(self.tidied[row]) == longest], prompt)

    def _closest(self, rows: list[int], text: str) -> list[int]:
        if len(rows) < 2:
            return rows
        verbatim = [row for row in rows if self.texts[row] in text]
        longest = max((len(self.texts[row]) for row in verbatim), default=0)
        alike = [row for row in rows if holds(words(text), self.tidied[row])]
        return [row for row in verbatim if len(self.texts[row]) == longest] or alike or rows
