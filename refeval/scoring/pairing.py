"""Pair rows on a key. Where a key covers several rows of the truth, the true value and the query pick one."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from refeval.core.column import Hashes, Indices
from refeval.core.errors import RefevalError
from refeval.scoring.queries import exactly_asked, longest_held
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
        self, our_keys: Sequence[Hashable], their_keys: Sequence[Hashable], name: str, *, by_query: bool
    ) -> Indices:
        """For each prediction, its row of the truth."""
        our_splits, their_splits = self._splits
        under_key: dict[Hashable, list[int]] = defaultdict(list)
        for row, key in enumerate(zip(their_keys, their_splits, strict=True)):
            under_key[key].append(row)
        offers = [under_key.get(key, []) for key in zip(our_keys, our_splits, strict=True)]
        same_truth = self._with_same_truth(offers)
        offers = [alike or offer for alike, offer in zip(same_truth, offers, strict=True)]
        rows = self._in_order(self._with_query(offers) if by_query else offers, name, by_query)
        # A row that was reworded, but has the image and the true value of a sample, can take any such sample.
        taken = set(zip(self._seeds, rows.tolist(), strict=True))
        for row in np.flatnonzero(rows == UNPAIRED).tolist():
            rows[row] = next((other for other in same_truth[row] if (self._seeds[row], other) not in taken), UNPAIRED)
            taken.add((self._seeds[row], int(rows[row])))
        return rows

    @cached_property
    def _seeds(self) -> list[str | None]:
        return list(self.ours.names("seed"))

    @cached_property
    def _splits(self) -> tuple[list[str], list[str]]:
        """Splits take part where both files name them alike."""
        ours, theirs = ([(name or "").casefold() for name in side.names("split")] for side in (self.ours, self.theirs))
        return (ours, theirs) if set(ours) <= set(theirs) else ([""] * len(ours), [""] * len(theirs))

    def _with_same_truth(self, offers: list[list[int]]) -> list[list[int]]:
        if self.our_hashes is None:
            return [[]] * len(offers)
        theirs = self.their_hashes.tolist()
        pairs = zip(self.our_hashes.tolist(), offers, strict=True)
        return [[other for other in offer if theirs[other] == ours] for ours, offer in pairs]

    def _with_query(self, offers: list[list[int]]) -> list[list[int]]:
        queries, expressions = [query or "" for query in self.ours.queries], self.theirs.query_words
        exact = [exactly_asked(query, offer, expressions) for query, offer in zip(queries, offers, strict=True)]
        # Where nearly all rows are exact, "man in a hat" is no prompt around "man": it is another expression.
        if len(exact) >= 20 and sum(map(bool, exact)) >= 0.9 * len(exact):
            return exact
        rows = zip(exact, queries, offers, strict=True)
        return [found or longest_held(query, offer, expressions) for found, query, offer in rows]

    def _in_order(self, offers: list[list[int]], name: str, by_query: bool) -> Indices:
        """Repeats go in order of occurrence. Each seed is a pass of its own over the truth."""
        claims: dict[tuple[str | None, tuple[int, ...]], list[int]] = defaultdict(list)
        for row, (seed, offer) in enumerate(zip(self._seeds, offers, strict=True)):
            claims[seed, tuple(offer)].append(row)
        rows = np.full(len(offers), UNPAIRED)
        for (_, offered), claimants in claims.items():
            if offered and len(claimants) + len(offered) > 2:
                self._refuse_unclear(claimants, offered, name, by_query)
            for row, other in zip(claimants, offered, strict=False):
                rows[row] = other
        return rows

    def _refuse_unclear(self, claimants: list[int], offered: tuple[int, ...], name: str, by_query: bool) -> None:
        locate = self.ours.rows.locate
        if len(claimants) > len(offered):
            cause = f"this row repeats the {name} of {locate(claimants[0])}, more often than the truth does"
            raise RefevalError(cause, where=locate(claimants[len(offered)]), remedy="Keep one row for each sample.")
        one_truth = len({self.their_hashes[row] for row in offered}) == 1
        one_query = by_query and len({self.theirs.query_words[row] for row in offered}) == 1
        if not (one_truth or self.ours.has("truth") or (one_query and len(claimants) == len(offered))):
            places = "; ".join(self.theirs.rows.locate(row) for row in offered[:3])
            cause = f"by its {name}, this row could answer {len(offered)} samples that differ ({places})"
            raise RefevalError(cause, where=locate(claimants[0]), remedy="Add the truth's ids to the predictions.")
