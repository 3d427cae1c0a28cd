"""Each sample's id: the file's own, checked, or one made up from its content."""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple

from refeval.core.columns import Hashes
from refeval.core.errors import RefevalError
from refeval.core.messages import count, first_few, quote
from refeval.formats.vocabulary import OBJECT_IDS
from refeval.scoring.sides import Side

SCOPES = ("split", "seed")


class Ids(NamedTuple):
    values: list[str]
    column: str | None
    """None for ids that were made up."""


def own_ids(side: Side, annotations: Side | None = None) -> Ids | None:
    """The ids in the file. An object's id repeats for each of its expressions, and then is not a row's id."""
    for name in side.id_columns:
        ids = side.ids(name)
        keys = scoped(side, ids)
        if len(set(keys)) == len(keys):
            return Ids(ids, name)
        known_there = (
            annotations and name in annotations.id_columns and names_objects(annotations, name)
        )
        if not (known_there or names_objects(side, name)):
            raise _repeated(side, name, ids, keys)
    return None


def names_objects(side: Side, name: str) -> bool:
    if side.rows.paths.get("id"):
        return False
    if name not in ("question_id", "sent_id") or not side.has("query"):
        return name in OBJECT_IDS
    # The hub copies of RefCOCO call their objects questions, and some scripts count each object's sentences from 0.
    ids = side.ids(name)
    return len(set(zip(ids, side.query_words, strict=True))) > len(set(ids)) * (
        1.5 if name == "sent_id" else 1
    )


def scoped(
    side: Side, values: Sequence[Hashable], scopes: Iterable[str] = SCOPES
) -> Sequence[Hashable]:
    """Values together with their split and seed, within which an id is unique."""
    columns = [side.names(scope) for scope in scopes if side.has(scope)]
    return list(zip(values, *columns, strict=True)) if columns else values


def made_up_ids(side: Side, truth_hashes: Hashes) -> list[str]:
    """The same in every run over the same data, whatever the order. Real files repeat rows, hence the count."""
    import hashlib

    # Saved runs are paired by these ids, so what goes into them must never change.
    queries = (" ".join((query or "").casefold().split()) for query in side.queries)
    contents = zip(side.image_keys, queries, truth_hashes.tolist(), strict=True)
    hashes = [
        hashlib.blake2s(ascii(content).encode(), digest_size=5).hexdigest() for content in contents
    ]
    seen: Counter[Hashable] = Counter()
    ids = []
    for name, key in zip(hashes, scoped(side, hashes), strict=True):
        seen[key] += 1
        ids.append(name if seen[key] == 1 else f"{name}-{seen[key]}")
    return ids


def _repeated(side: Side, name: str, ids: list[str], keys: Sequence[Hashable]) -> RefevalError:
    first_row: dict[Hashable, int] = {}
    again = [row for row, key in enumerate(keys) if first_row.setdefault(key, row) != row]
    repeated = {ids[row] for row in again}
    return RefevalError(
        f"the {name} {quote(ids[again[0]])} is repeated from {side.rows.locate(first_row[keys[again[0]]])} "
        f"({count(len(repeated), 'repeated id')}: {first_few(repeated)})",
        where=side.rows.locate(again[0]),
        remedy="Keep one row for each id. If these are different samples, name a column that tells them apart "
        "with --field id=COLUMN, or have ids made up with --field id=none.",
    )
