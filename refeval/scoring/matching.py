"""Which row of the truth each prediction answers: by id, else by image and query, never by position."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from refeval.core.column import Hashes, Indices
from refeval.core.errors import RefevalError
from refeval.core.finding import Finding, note
from refeval.core.phrases import count, first_few, quote
from refeval.formats.vocabulary import COUNTERS, EXPRESSION_IDS, OBJECT_IDS
from refeval.scoring.ids import names_objects
from refeval.scoring.sides import Side, query_key

_UNMATCHED = -1


@dataclass(frozen=True)
class Matching:
    true_rows: Indices
    method: str
    findings: Sequence[Finding] = ()


def match(ours: Side, theirs: Side, truth_hashes: Hashes) -> Matching:
    return _Matcher(ours, theirs, truth_hashes).match()


class _Matcher:
    def __init__(self, ours: Side, theirs: Side, truth_hashes: Hashes) -> None:
        self.ours, self.theirs, self.truth_hashes = ours, theirs, truth_hashes
        self.has_images = ours.has("image") and theirs.has("image")
        self.has_queries = ours.has("query") and theirs.has("query")
        self.our_splits, self.their_splits = self._shared_splits()

    def match(self) -> Matching:
        doubt: RefevalError | None = None
        for our_name, their_name in self._id_pairs():
            keys = self.ours.ids(our_name), self.theirs.ids(their_name)
            rows = self._by_key(*keys, their_name)
            known = rows != _UNMATCHED
            # What the user names, and what both files call by the same telling name, is not second-guessed.
            trusted = "id" in self.ours.rows.paths or (our_name == their_name and our_name not in COUNTERS)
            conflict = None if trusted else self._first_conflict(rows, keys[0], our_name)
            if conflict is None and known.all():
                return Matching(rows, our_name if our_name == their_name else f"{our_name} = {their_name}")
            problem = conflict or self._unknown(~known, keys[0], our_name)
            if trusted or (conflict is None and known.any() and our_name == their_name):
                raise problem
            doubt = doubt or problem
        return self._by_content(doubt)

    def _shared_splits(self) -> tuple[list[str], list[str]]:
        """Splits take part in the join where both files name them alike."""
        ours, theirs = ([(name or "").casefold() for name in side.names("split")] for side in (self.ours, self.theirs))
        return (ours, theirs) if set(ours) <= set(theirs) else ([""] * len(ours), [""] * len(theirs))

    def _id_pairs(self) -> Iterator[tuple[str, str]]:
        ours, theirs = self.ours.id_columns, self.theirs.id_columns
        named = "id" in self.ours.rows.paths or "id" in self.theirs.rows.paths
        yield from ((name, name) for name in ours if name in theirs)
        for our_name in ours:
            for their_name in theirs if our_name not in theirs else ():
                kinds = {our_name, their_name}
                if named or (not kinds.isdisjoint(COUNTERS) and self._may_be_alike(our_name, their_name)):
                    yield our_name, their_name

    def _may_be_alike(self, our_name: str, their_name: str) -> bool:
        """A count of 0, 1, 2 is no `sent_id` just because such ids exist, unless the rows can show that it is."""
        if self.has_queries or {our_name, their_name}.isdisjoint((*EXPRESSION_IDS, *OBJECT_IDS)):
            return True
        ids = set(self.ours.ids(our_name) if our_name in COUNTERS else self.theirs.ids(their_name))
        return not any(ids == set(map(str, range(first, first + len(ids)))) for first in (0, 1))

    def _by_content(self, doubt: RefevalError | None) -> Matching:
        by_image_alone = self.has_images and len(set(self.theirs.image_keys)) == self.theirs.size
        if not (self.has_images and self.has_queries) and not by_image_alone:
            raise doubt or RefevalError(
                f"its rows cannot be joined to {self.theirs.rows.source}: the two share neither an id column "
                "nor both image and query, and the order of rows is not to be trusted",
                where=self.ours.rows.source,
                remedy="Name the ids with --field id=COLUMN and --field truth.id=COLUMN, or image and query likewise.",
            )
        rows = self._by_key(*self._image_names(), "image")
        if (rows == _UNMATCHED).any():
            shown = [
                f"{image} ({quote((query or '')[-40:])})"
                for image, query in zip(self.ours.images, self.ours.queries, strict=True)
            ]
            raise doubt or self._unknown(rows == _UNMATCHED, shown, "image and query")
        method = "image and query" if self.has_queries else "image"
        message = f"The ids are not those of the truth, so rows were joined by {method}."
        return Matching(rows, method, [note("ids-ignored", message)] if doubt else [])

    def _image_names(self) -> tuple[Sequence[Hashable], Sequence[Hashable]]:
        """Whole paths where the files agree on them: `a/1.jpg` and `b/1.jpg` are two images."""
        ours, theirs = list(self.ours.images), list(self.theirs.images)
        return (ours, theirs) if set(ours) <= set(theirs) else (self.ours.image_keys, self.theirs.image_keys)

    def _by_key(self, our_keys: Sequence[Hashable], their_keys: Sequence[Hashable], name: str) -> Indices:
        """Join on a key. Where it covers several rows of the truth, the query picks one."""
        candidates: dict[Hashable, list[int]] = defaultdict(list)
        for row, key in enumerate(zip(their_keys, self.their_splits, strict=True)):
            candidates[key].append(row)
        by_query = self.has_queries and (name == "image" or names_objects(self.theirs, name))
        claims: dict[tuple[str | None, tuple[int, ...]], list[int]] = defaultdict(list)
        keys = zip(our_keys, self.our_splits, strict=True)
        for row, (key, seed) in enumerate(zip(keys, self.ours.names("seed"), strict=True)):
            found = candidates.get(key, [])
            claims[seed, tuple(self._holding_query(row, found) if by_query else found)].append(row)
        rows = np.full(self.ours.size, _UNMATCHED)
        for (_, offered), claimants in claims.items():
            if offered and self._is_clear(claimants, offered, name, by_query):
                rows[claimants] = offered[: len(claimants)]
        return rows

    def _holding_query(self, row: int, candidates: list[int]) -> list[int]:
        """The query may be wrapped in a prompt: the longest expression that it holds wins."""
        if exact := [other for other in candidates if self.theirs.query_keys[other] == self.ours.query_keys[row]]:
            return exact
        # A prompt has words of its own ("box", "region"), so look after its last colon first.
        text = self.ours.queries[row] or ""
        tail = len(text.rpartition(":")[2])
        for region in (query_key(text[len(text) - tail :]), self.ours.query_keys[row]):
            held = [other for other in candidates if _holds(region, self.theirs.query_keys[other])]
            if held:
                longest = max(len(self.theirs.query_keys[other]) for other in held)
                return [other for other in held if len(self.theirs.query_keys[other]) == longest]
        return []

    def _is_clear(self, claimants: list[int], offered: tuple[int, ...], name: str, by_query: bool) -> bool:
        """Repeats go in order of occurrence, provided that they all are there or all have one truth."""
        if len(claimants) == len(offered) == 1:
            return True
        same_truth = len({self.truth_hashes[row] for row in offered}) == 1
        same_query = by_query and len({self.theirs.query_keys[row] for row in offered}) == 1
        if len(claimants) > len(offered):
            cause = f"this row repeats the {name} of {self.ours.rows.locate(claimants[0])}, more often than the truth"
            where = self.ours.rows.locate(claimants[len(offered)])
            raise RefevalError(cause, where=where, remedy="Keep one prediction for each sample.")
        if same_truth or self.ours.has("truth") or (same_query and len(claimants) == len(offered)):
            return True
        places = "; ".join(self.theirs.rows.locate(row) for row in offered[:3])
        raise RefevalError(
            f"by its {name}, this row could answer {len(offered)} samples that differ ({places})",
            where=self.ours.rows.locate(claimants[0]),
            remedy="Add the truth's ids, or the split, to the predictions.",
        )

    def _first_conflict(self, rows: Indices, ids: list[str], name: str) -> RefevalError | None:
        for row, other in enumerate(rows.tolist()):
            if other == _UNMATCHED:
                continue
            if self.has_images and _differ(self.ours.image_keys[row], self.theirs.image_keys[other]):
                here, there = self.ours.images[row], self.theirs.images[other]
            elif self.has_queries and not _alike(self.ours.query_keys[row], self.theirs.query_keys[other]):
                here, there = self.ours.queries[row], self.theirs.queries[other]
            else:
                continue
            return RefevalError(
                f"the {name} {quote(ids[row])} is {quote(here)} here, but {quote(there)} in "
                f"{self.theirs.rows.locate(other)}: the two files count their rows differently",
                where=self.ours.rows.locate(row),
                remedy=f"Give both image and query to join on or, if the ids are right, use --field id={name}.",
            )
        return None

    def _unknown(self, unknown: Indices, names: list[str], kind: str) -> RefevalError:
        rows = np.flatnonzero(unknown).tolist()
        return RefevalError(
            f"the {kind} of {count(len(rows), 'row')} is not in {self.theirs.rows.source}: "
            + first_few((names[row] for row in rows), 3 if " " in kind else 5),
            where=self.ours.rows.locate(rows[0]),
            remedy="Check that the truth is of the same data set and split, or remove those rows.",
        )


def _holds(text: str, expression: str) -> bool:
    """As whole words, in scripts that put spaces between them."""
    return bool(expression) and (f" {expression} " in f" {text} " or (not expression.isascii() and expression in text))


def _differ(ours: str, theirs: str) -> bool:
    return bool(ours and theirs) and ours != theirs


def _alike(ours: str, theirs: str) -> bool:
    return not _differ(ours, theirs) or _holds(ours, theirs) or _holds(theirs, ours)
