"""What to join predictions and truth on: an id, else image and query, never the position."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from refeval.core.columns import Indices
from refeval.core.errors import RefevalError
from refeval.core.messages import Finding, count, first_few, note, quote
from refeval.formats.vocabulary import COUNTERS, EXPRESSION_IDS, OBJECT_IDS
from refeval.scoring.ids import names_objects
from refeval.scoring.pairing import UNPAIRED, Pairing
from refeval.scoring.queries import holds, same
from refeval.scoring.sides import Side


@dataclass(frozen=True)
class Matching:
    true_rows: Indices
    method: str
    findings: Sequence[Finding] = ()


def match(pairing: Pairing) -> Matching:
    ours, theirs = pairing.ours, pairing.theirs
    doubt: RefevalError | None = None
    fitting: list[Matching] = []
    for our_name, their_name in _id_pairs(ours, theirs):
        ids = ours.ids(our_name)
        by_query = _both_have("query", ours, theirs) and names_objects(theirs, their_name)
        named = "id" in ours.rows.paths
        try:
            rows = pairing.on_key(ids, theirs.ids(their_name), their_name, by_query=by_query)
            if not named:
                # Under a telling id, a query may well be reworded. An image cannot be.
                is_telling = our_name == their_name and our_name not in COUNTERS
                _check_contents(ours, theirs, rows, ids, our_name, queries_too=not is_telling)
        except RefevalError as problem:
            if named:
                raise
            doubt = doubt or problem
            continue
        paired = rows != UNPAIRED
        if paired.all() and our_name == their_name:
            return Matching(rows, our_name)
        if paired.all():
            fitting.append(Matching(rows, f"{our_name} = {their_name}"))
        elif our_name == their_name and (named or paired.any()):
            raise _unknown(ours, theirs, rows, ids, our_name)
        else:
            doubt = doubt or (
                None
                if _counts_rows(ours, our_name)
                else _unknown(ours, theirs, rows, ids, our_name)
            )
    if len({each.true_rows.tobytes() for each in fitting}) > 1:
        cause = (
            f"its ids could be joined in several ways: {', '.join(each.method for each in fitting)}"
        )
        raise RefevalError(
            cause, where=ours.rows.source, remedy="Choose with --field truth.id=COLUMN."
        )
    return fitting[0] if fitting else _by_content(pairing, doubt)


def _both_have(role: str, ours: Side, theirs: Side) -> bool:
    return ours.has(role) and theirs.has(role)


def _id_pairs(ours: Side, theirs: Side) -> Iterator[tuple[str, str]]:
    """Columns of the same name; then a bare `id` with an id of any kind."""
    yield from ((name, name) for name in ours.id_columns if name in theirs.id_columns)
    named = "id" in ours.rows.paths or "id" in theirs.rows.paths
    for our_name in [name for name in ours.id_columns if name not in theirs.id_columns]:
        for their_name in theirs.id_columns:
            bare = [
                (side, name)
                for side, name in ((ours, our_name), (theirs, their_name))
                if name in COUNTERS
            ]
            # A count of 0, 1, 2 is no `sent_id` just because such ids exist, unless the rows can show that it is.
            telling = not {our_name, their_name}.isdisjoint((*EXPRESSION_IDS, *OBJECT_IDS))
            checkable = _both_have("query", ours, theirs)
            if named or (bare and (checkable or not telling or not _counts_rows(*bare[0]))):
                yield our_name, their_name


def _counts_rows(side: Side, name: str) -> bool:
    ids = set(side.ids(name))
    return any(ids == set(map(str, range(first, first + len(ids)))) for first in (0, 1))


def _check_contents(
    ours: Side, theirs: Side, rows: Indices, ids: list[str], name: str, *, queries_too: bool
) -> None:
    has_images, has_queries = (
        _both_have("image", ours, theirs),
        queries_too and _both_have("query", ours, theirs),
    )
    for row, other in enumerate(rows.tolist() if has_images or has_queries else []):
        if other == UNPAIRED:
            continue
        if has_images and _images_differ(ours.image_keys[row], theirs.image_keys[other]):
            here, there = ours.images[row], theirs.images[other]
        elif has_queries and _queries_differ(ours.query_words[row], theirs.query_words[other]):
            here, there = ours.queries[row], theirs.queries[other]
        else:
            continue
        raise RefevalError(
            f"the {name} {quote(ids[row])} is {quote(here)} here, but {quote(there)} in "
            f"{theirs.rows.locate(other)}: the two files count their rows differently",
            where=ours.rows.locate(row),
            remedy=f"Give both image and query to join on or, if the ids are right, use --field id={name}.",
        )


def _images_differ(ours: str, theirs: str) -> bool:
    return bool(ours and theirs) and ours != theirs


def _queries_differ(ours: str, theirs: str) -> bool:
    return bool(ours and theirs) and not (
        same(ours, theirs) or holds(ours, theirs) or holds(theirs, ours)
    )


def _by_content(pairing: Pairing, doubt: RefevalError | None) -> Matching:
    ours, theirs = pairing.ours, pairing.theirs
    by_query = _both_have("query", ours, theirs)
    image_suffices = pairing.our_hashes is not None or len(set(theirs.images)) == theirs.size
    if not (_both_have("image", ours, theirs) and (by_query or image_suffices)):
        raise doubt or RefevalError(
            f"its rows cannot be joined to {theirs.rows.source}: the two share neither an id column nor both "
            "image and query, and the order of rows is not to be trusted",
            where=ours.rows.source,
            remedy="Name the ids with --field id=COLUMN and --field truth.id=COLUMN, or image and query likewise.",
        )
    # Whole paths where the files agree on them: `a/1.jpg` and `b/1.jpg` are two images.
    agree = set(ours.images) <= set(theirs.images)
    our_keys, their_keys = (side.images if agree else side.image_keys for side in (ours, theirs))
    method = "image and query" if by_query else "image"
    rows = pairing.on_key(our_keys, their_keys, method, by_query=by_query)
    if doubt and (rows == UNPAIRED).mean() > 0.5:
        raise doubt
    if (rows == UNPAIRED).any():
        queries = [f" ({quote(query[-40:])})" if query else "" for query in ours.queries]
        raise _unknown(
            ours,
            theirs,
            rows,
            [f"{a}{b}" for a, b in zip(ours.images, queries, strict=True)],
            method,
        )
    message = f"The ids are not those of the truth, so rows were joined by {method}."
    return Matching(rows, method, [note("ids-ignored", message)] if doubt else [])


def _unknown(ours: Side, theirs: Side, rows: Indices, names: list[str], kind: str) -> RefevalError:
    unknown = np.flatnonzero(rows == UNPAIRED).tolist()
    shown = first_few((names[row] for row in unknown), 3 if " " in kind else 5)
    return RefevalError(
        f"the {kind} of {count(len(unknown), 'row')} is not in {theirs.rows.source}: {shown}",
        where=ours.rows.locate(unknown[0]),
        remedy="Check that the truth is of the same data set and split, or remove those rows.",
    )
