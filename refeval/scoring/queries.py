"""Find the annotated expression that a prediction's query is, or holds inside a prompt."""

import os
import re
from collections.abc import Sequence

from refeval.datasets.refcoco_rules import same_expression, tidied
from refeval.scoring.ids import Side

# Where this share of the queries are annotated expressions as they stand, the file has no prompts.
# Then "man in a hat" is no prompt around "man": it is another expression, and an error. The share
# leaves room for a few rows that a script has reworded, and means nothing among fewer rows.
_SHARE_WITHOUT_PROMPTS = 0.9
_FEWEST_ROWS_TO_RULE_OUT_PROMPTS = 20


def queries_differ(query: str, true_query: str) -> bool:
    """Tell whether two tidied queries are both there, and neither is or holds the other."""
    if not (query and true_query) or same_expression(query, true_query):
        return False
    return not (_holds(query, true_query) or _holds(true_query, query))


def narrow_by_query(
    candidates: list[list[int]], predictions: Side, annotations: Side
) -> list[list[int]]:
    """Keep, of each prediction's candidate annotations, those whose expression it was asked."""
    queries = [query or "" for query in predictions.queries]
    expressions = _Expressions(annotations)
    narrowed = list(map(expressions.equal_to, queries, candidates))

    exact = sum(map(bool, narrowed))
    has_enough_rows = len(queries) >= _FEWEST_ROWS_TO_RULE_OUT_PROMPTS
    if has_enough_rows and exact >= _SHARE_WITHOUT_PROMPTS * len(queries):
        return narrowed
    for row, own_part in enumerate(_without_template(queries)):
        if not narrowed[row]:
            narrowed[row] = expressions.inside(queries[row], own_part, candidates[row])
    return narrowed


class _Expressions:
    """The annotations' expressions. Each method chooses among the rows that it is given."""

    def __init__(self, annotations: Side) -> None:
        self.as_written = [query or "" for query in annotations.queries]
        self.tidied = annotations.tidied_queries

    def equal_to(self, query: str, rows: list[int]) -> list[int]:
        """Choose the rows whose expression is the query, or all of it after a prompt's colon."""
        after_colon = query.rpartition(":")[2].strip()
        for text in dict.fromkeys([query, after_colon]):
            asked = tidied(text)
            equal = [row for row in rows if same_expression(asked, self.tidied[row])]
            if equal:
                return self._closest_spelling(equal, text)
        return []

    def inside(self, prompt: str, own_part: str, rows: list[int]) -> list[int]:
        """Choose the rows with the longest expression that the prompt holds.

        `own_part` is the part of the prompt that the file's other prompts lack.
        """
        whole = tidied(prompt)
        own = tidied(own_part)
        after_colon = tidied(prompt.rpartition(":")[2])

        # A template has words of its own, such as "top left", that must not pass for an expression.
        def likelihood(row: int) -> tuple[int, int]:
            expression = self.tidied[row]
            rank = 0
            if _holds(expression, own):
                rank = 3
            elif _holds(own, expression) and _holds(after_colon, expression):
                rank = 2
            elif _holds(own or after_colon, expression):
                rank = 1
            return rank, len(expression)

        likelihoods = {row: likelihood(row) for row in rows if _holds(whole, self.tidied[row])}
        best = max(likelihoods.values(), default=None)
        likeliest = [row for row, value in likelihoods.items() if value == best]
        return self._closest_spelling(likeliest, prompt)

    def _closest_spelling(self, rows: list[int], text: str) -> list[int]:
        """Prefer the expressions that are in the text letter for letter, else word for word."""
        if len(rows) < 2:
            return rows
        verbatim = [row for row in rows if self.as_written[row] in text]
        if verbatim:
            longest = max(len(self.as_written[row]) for row in verbatim)
            return [row for row in verbatim if len(self.as_written[row]) == longest]
        words = tidied(text)
        return [row for row in rows if _holds(words, self.tidied[row])] or rows


def _holds(text: str, expression: str) -> bool:
    """Tell whether a text holds an expression: as whole words, in scripts that have spaces."""
    if not expression:
        return False
    if expression.isascii():
        return f" {expression} " in f" {text} "
    return expression in text


def _without_template(queries: Sequence[str]) -> list[str]:
    """Take the start and the end that all queries share off each of them."""
    start = os.path.commonprefix(list(queries))  # noqa: RUF071 (this is text, not paths)
    backwards = [query[len(start) :][::-1] for query in queries]
    end = os.path.commonprefix(backwards)  # noqa: RUF071

    # What they share may end inside a word, which then belongs to the expression.
    part_of_a_word = re.compile(r"[A-Za-z0-9]{1,100}\Z")
    start_length = len(part_of_a_word.sub("", start))
    end_length = len(part_of_a_word.sub("", end))
    return [query[start_length : len(query) - end_length] for query in queries]
