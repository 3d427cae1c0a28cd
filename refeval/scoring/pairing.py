"""Pair rows on a key. Where a key covers several rows of the truth, the true value and the query pick one."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from refeval.core.columns import Hashes, Indices
from refeval.core.errors import RefevalError
from refeval.core.messages import first_few
from refeval.formats.layouts import split_named_in
from refeval.scoring.queries import Expressions, without_template
from refeval.scoring.sides import Side

UNPAIRED = -1


@dataclass
class Pairing:
    ours: Side
    theirs: Side
    our_hashes: Hashes | None
    """Of the truth that the predictions carry, if they do."""
    their_hashes: Hashes

    def on_key(
        self,
        our_keys: Sequence[Hashable],
        their_keys: Sequence[Hashable],
        name: str,
        *,
        by_query: bool,
    ) -> Indices:
        """For each prediction, its row of the truth."""
        if not by_query and (rows := self._one_to_one(our_keys, their_keys)) is not None:
            return rows
        offers = self._under_same_key(our_keys, their_keys)
        same_truth = self._with_same_truth(offers)
        offers = [alike or offer for alike, offer in zip(same_truth, offers, strict=True)]
        rows = self._in_order(self._with_query(offers) if by_query else offers, name, by_query)
        if not (rows == UNPAIRED).any():
            return rows
        # A row that was reworded, but has the image and the true value of a sample, can take any such sample.
        taken = set(zip(self.ours.passes, rows.tolist(), strict=True))
        for row in np.flatnonzero(rows == UNPAIRED).tolist():
            free = (
                other for other in same_truth[row] if (self.ours.passes[row], other) not in taken
            )
            rows[row] = next(free, UNPAIRED)
            taken.add((self.ours.passes[row], int(rows[row])))
        return rows

    def _one_to_one(
        self, our_keys: Sequence[Hashable], their_keys: Sequence[Hashable]
    ) -> Indices | None:
        """None where a key repeats."""
        our_splits, their_splits = self._splits
        row_of = {key: row for row, key in enumerate(zip(their_keys, their_splits, strict=True))}
        if len(row_of) < len(their_keys) or len(set(our_keys)) < len(our_keys):
            return None
        return np.array(
            [row_of.get(key, UNPAIRED) for key in zip(our_keys, our_splits, strict=True)]
        )

    def _under_same_key(
        self, our_keys: Sequence[Hashable], their_keys: Sequence[Hashable]
    ) -> list[list[int]]:
        our_splits, their_splits = self._splits
        under_key: dict[Hashable, list[int]] = defaultdict(list)
        for row, key in enumerate(zip(their_keys, their_splits, strict=True)):
            under_key[key].append(row)
        return [under_key.get(key, []) for key in zip(our_keys, our_splits, strict=True)]

    @cached_property
    def _splits(self) -> tuple[list[str], list[str]]:
        """Splits take part where both files name them alike."""
        folded = cache(lambda name: (name or "").casefold())
        ours, theirs = (list(map(folded, side.names("split"))) for side in (self.ours, self.theirs))
        if set(ours) <= set(theirs):
            return ours, theirs
        usual = {name: (split_named_in(name) or "").rpartition("/")[2] for name in {*ours, *theirs}}
        if not all(usual.values()):
            return [""] * len(ours), [""] * len(theirs)
        if strange := {
            name for name in set(ours) if usual[name] not in {usual[other] for other in set(theirs)}
        }:
            cause = f"it holds the split {first_few(strange)}, and {self.theirs.rows.source} only {first_few(theirs)}"
            remedy = "Give that split's annotations or, if the names do not matter, use --field split=none."
            raise RefevalError(cause, where=self.ours.rows.source, remedy=remedy)
        return [usual[name] for name in ours], [usual[name] for name in theirs]

    def _with_same_truth(self, offers: list[list[int]]) -> list[list[int]]:
        if self.our_hashes is None:
            return [[]] * len(offers)
        theirs = self.their_hashes.tolist()
        pairs = zip(self.our_hashes.tolist(), offers, strict=True)
        return [[other for other in offer if theirs[other] == ours] for ours, offer in pairs]

    def _with_query(self, offers: list[list[int]]) -> list[list[int]]:
        queries = [query or "" for query in self.ours.queries]
        expressions = Expressions(
            [query or "" for query in self.theirs.queries], self.theirs.query_words
        )
        exact = [
            expressions.equal_to(query, offer) for query, offer in zip(queries, offers, strict=True)
        ]
        # Where nearly all rows are exact, "man in a hat" is no prompt around "man": it is another expression.
        if len(exact) >= 20 and sum(map(bool, exact)) >= 0.9 * len(exact):
            return exact
        rows = zip(exact, queries, without_template(queries), offers, strict=True)
        return [
            found or expressions.longest_in(query, own, offer) for found, query, own, offer in rows
        ]

    def _in_order(self, offers: list[list[int]], name: str, by_query: bool) -> Indices:
        """Repeats go in order of occurrence. Each seed is a pass of its own over the truth."""
        rows = np.array([offer[0] if offer else UNPAIRED for offer in offers])
        # Only a row that shares its offer, or has a choice, needs a closer look.
        in_demand = (np.bincount(rows + 1)[rows + 1] > 1).tolist()
        claims: dict[tuple[str | None, tuple[int, ...]], list[int]] = defaultdict(list)
        for row, (seed, offer) in enumerate(zip(self.ours.passes, offers, strict=True)):
            if in_demand[row] or len(offer) > 1:
                claims[seed, tuple(offer)].append(row)
        for (_, offered), claimants in claims.items():
            if offered and len(claimants) + len(offered) > 2:
                self._refuse_unclear(claimants, offered, name, by_query)
            for row, other in zip(claimants, offered, strict=False):
                rows[row] = other
        return rows

    def _refuse_unclear(
        self, claimants: list[int], offered: tuple[int, ...], name: str, by_query: bool
    ) -> None:
        locate = self.ours.rows.locate
        if len(claimants) > len(offered):
            cause = f"this row repeats the {name} of {locate(claimants[0])}, more often than the truth does"
            raise RefevalError(
                cause, where=locate(claimants[len(offered)]), remedy="Keep one row for each sample."
            )
        one_truth = len({self.their_hashes[row] for row in offered}) == 1
        one_query = by_query and len({self.theirs.query_words[row] for row in offered}) == 1
        if not (
            one_truth or self.ours.has("truth") or (one_query and len(claimants) == len(offered))
        ):
            places = "; ".join(self.theirs.rows.locate(row) for row in offered[:3])
            cause = f"by its {name}, this row could answer {len(offered)} samples that differ ({places})"
            raise RefevalError(
                cause,
                where=locate(claimants[0]),
                remedy="Add its id or its true value to each prediction.",
            )
