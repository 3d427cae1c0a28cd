"""What identifies a row: its id, or its image and query. A row without an id is given one."""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from functools import cache, cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np

from refeval.core.columns import Computed, Floats, Hashes, constant
from refeval.core.errors import RefevalError
from refeval.core.messages import Advice, count, first_few, quote
from refeval.core.samples import SCOPES, Rows
from refeval.datasets import refcoco_rules
from refeval.formats.finder import NO_COLUMN
from refeval.formats.images import image_key
from refeval.formats.table import find_key
from refeval.formats.values import as_names, as_numbers, first_values
from refeval.formats.vocabulary import IDS, OBJECT_IDS, plain_name

# A longer side is some other number, such as an area or a file's size.
_LONGEST_IMAGE_SIDE = 1_000_000
# Without ids, a few rows repeat by chance. A second system adds at least this many samples to one.
_LEAST_GROWTH = 1.25

Names = Sequence[str | None]


class Side:
    """The predictions or the annotations, with the columns that identify a row cleaned for use."""

    def __init__(self, rows: Rows, by: Sequence[str] = ()) -> None:
        """`by` are the columns that the run is sliced by, which may hold a pass each."""
        self.rows = rows
        self.by = by
        self.size = rows.size
        self.images = self.names("image")
        self.queries = self.names("query")
        # Whether `--field id=` has said which column it is, or that there is none.
        self.id_is_named = "id" in rows.paths

    def has(self, role: str) -> bool:
        """Tell whether any row has a value in this role."""
        return bool(first_values(self.rows.roles.get(role, ()), 1))

    def names(self, role: str) -> Names:
        """Give a role's values as text, the same for 7, "7" and 7.0."""
        column = self.rows.roles.get(role)
        if column is None:
            return constant(None, self.size)
        return Computed(self.size, lambda start, stop: as_names(column[start:stop]))

    @cached_property
    def image_keys(self) -> list[str]:
        """Each row's image, without its folder and its suffix."""
        key_of = cache(image_key)  # So that the rows of one image share one text.
        return [key_of(image or "") for image in self.images]

    @cached_property
    def tidied_queries(self) -> list[str]:
        """Each row's query, spelled plainly."""
        tidied = lru_cache(1 << 16)(refcoco_rules.tidied)
        return [tidied(query or "") for query in self.queries]

    @cached_property
    def id_columns(self) -> dict[str, Sequence[Any]]:
        """The columns that may hold ids, by their plain names, the most distinctive first."""
        path = self.rows.paths.get("id")
        if path == NO_COLUMN:
            return {}
        if path is not None:
            return {path: self.rows.roles["id"]}
        tags = {plain_name(name): column for name, column in self.rows.tags.items()}
        return {name: tags[name] for name in IDS if first_values(tags.get(name, ()), 1)}

    def ids(self, column: str) -> list[str]:
        """Give the values of one of `id_columns`, of which none may be empty."""
        ids = as_names(self.id_columns[column])
        if None in ids:
            raise RefevalError(
                f"this row has no {column}",
                where=self.rows.locate(ids.index(None)),
                remedy="Give it one, or have ids made up with --field id=none.",
            )
        return ids  # type: ignore[return-value]

    def counts_rows(self, column: str) -> bool:
        """Tell whether a column's ids are just 0, 1, 2 or 1, 2, 3 and so on."""
        ids = set(self.ids(column))
        from_zero = set(map(str, range(len(ids))))
        from_one = set(map(str, range(1, len(ids) + 1)))
        return ids in (from_zero, from_one)

    def names_objects(self, column: str) -> bool:
        """Tell whether a column's ids are those of objects, each of which has several rows."""
        if self.id_is_named:
            return False
        if column in refcoco_rules.AMBIGUOUS_IDS and self.has("query"):
            ids = self.ids(column)
            return refcoco_rules.ids_cover_several_expressions(column, ids, self.tidied_queries)
        return column in OBJECT_IDS

    @cached_property
    def has_sample_ids(self) -> bool:
        """Whether a column holds ids of samples, and not only of objects."""
        return not all(map(self.names_objects, self.id_columns))

    @cached_property
    def sample_keys(self) -> list[Hashable]:
        """What tells each row's sample within its split: its id, or else all that it is asked."""
        parts: list[Iterable[Hashable]] = [self.names("split"), self.names("seed")]
        for column in self.id_columns:
            if not self.names_objects(column):
                return list(zip(*parts, self.ids(column), strict=True))
            parts.append(self.ids(column))
        if "truth" in self.rows.roles:
            parts.append(map(_fingerprint, self.rows.roles["truth"]))
        # Only hashes are kept, since a million queries would take much memory.
        return list(map(hash, zip(*parts, self.images, self.queries, strict=True)))

    @cached_property
    def ids_within(self) -> dict[str, Names]:
        """The tags among `by` for each value of which the file goes over its samples again."""
        found: dict[str, Names] = {}
        for field in self._fields_and_their_parts():
            name = find_key(self.rows.tags, field)
            if name is None or name in SCOPES:
                continue
            column = as_names(self.rows.tags[name])
            if self._tells_apart(column, besides=list(found.values())):
                found[name] = column
        return found

    def _fields_and_their_parts(self) -> list[str]:
        """List the columns in `by`, with a crossed one such as `model+group` taken apart."""
        fields = []
        for field in self.by:
            is_column = find_key(self.rows.tags, field) is not None
            fields += [field] if is_column else field.split("+")
        return fields

    def separating_tags(self) -> list[str]:
        """List the tags with a few values, such as `model`, that tell repeated samples apart."""
        names = []
        for name, cells in self.rows.tags.items():
            if plain_name(name) in (*IDS, *SCOPES):
                continue
            column = as_names(cells)
            most_copies = max(Counter(self.sample_keys).values())
            if len(set(column)) <= most_copies and self._tells_apart(column, besides=[]):
                names.append(name)
        return names

    def _tells_apart(self, column: Names, besides: list[Names]) -> bool:
        without = len(set(zip(self.sample_keys, *besides, strict=True)))
        with_column = len(set(zip(self.sample_keys, *besides, column, strict=True)))
        if self.has_sample_ids:
            return with_column > without
        says_what_is_asked = self.has("image") or self.has("query")
        return says_what_is_asked and with_column >= _LEAST_GROWTH * without

    @cached_property
    def pass_tags(self) -> dict[str, Names]:
        """The tags that say which pass over the samples each row belongs to."""
        if any(self._seeds):
            return {"seed": self._seeds, **self.ids_within}
        return self.ids_within

    @cached_property
    def passes(self) -> list[tuple[str | None, ...]]:
        """Each row's values of `pass_tags`."""
        if not self.pass_tags:
            return [()] * self.size
        return list(zip(*self.pass_tags.values(), strict=True))

    @cached_property
    def _seeds(self) -> list[str | None]:
        """Each row's seed, if the file goes over its samples once for each seed. Otherwise None."""
        seeds = list(self.names("seed"))
        if len(set(seeds)) < 2:
            return [None] * self.size

        samples: Sequence[Hashable]
        if self.id_columns:
            samples = self.ids(next(iter(self.id_columns)))
        else:
            samples = list(zip(self.images, self.queries, strict=True))
        comes_with_several_seeds = len(set(zip(samples, seeds, strict=True))) > len(set(samples))
        if comes_with_several_seeds:
            return seeds
        return [None] * self.size

    @cached_property
    def sizes(self) -> Floats:
        """Each image's width and height. Both are NaN unless both are known."""
        sizes = np.array([self._lengths("width"), self._lengths("height")]).T
        sizes[np.isnan(sizes[:, 0] + sizes[:, 1])] = np.nan
        return sizes

    def _lengths(self, role: str) -> Floats:
        column = self.rows.roles.get(role)
        if column is None:
            return np.full(self.size, np.nan)
        lengths = as_numbers(column)
        lengths[lengths == 0] = np.nan  # An image that failed to load.

        wrong = (lengths < 1) | (lengths > _LONGEST_IMAGE_SIDE)
        if wrong.any():
            row = int(wrong.argmax())
            raise RefevalError(
                f"the image {role} {quote(column[row])} is not a number of pixels",
                where=self.rows.locate(row),
                remedy=f"Correct it or, if {self.rows.paths[role]} holds something else, "
                f"use --field {role}=none.",
            )
        return lengths


class Ids(NamedTuple):
    """An id for each row."""

    values: list[str]
    column: str | None
    """None for ids that were made up."""


def own_ids(side: Side, annotations: Side | None = None) -> Ids | None:
    """Find the file's own ids, if it has some. Ids that repeat are an error, unless objects'."""
    for column in side.id_columns:
        ids = side.ids(column)
        keys = _within_scopes(side, ids)
        if len(set(keys)) == len(keys):
            return Ids(ids, column)
        if side.ids_within:
            keys = list(zip(keys, side.passes, strict=True))
            if len(set(keys)) == len(keys):
                return Ids(ids, column)
        if annotations and column in annotations.id_columns and annotations.names_objects(column):
            continue
        if not side.names_objects(column):
            raise _repeated_ids(side, column, ids, keys)
    return None


def made_up_ids(side: Side, truth_hashes: Hashes) -> Ids:
    """Make ids from each row's image, query and truth, so that the order of rows has no say."""
    import hashlib

    # Saved runs are paired by these ids, so what goes into them must never change.
    digests = []
    rows = zip(side.images, side.image_keys, side.queries, truth_hashes.tolist(), strict=True)
    for image, key, query, truth_hash in rows:
        if image and image[-4:].lower() == ".gif":
            key = image.replace("\\", "/").rpartition("/")[2]  # It keeps its suffix here.
        words = " ".join((query or "").casefold().split())
        content = ascii((key, words, truth_hash)).encode()
        digests.append(hashlib.blake2s(content, digest_size=5).hexdigest())

    # Real files repeat rows, so the repeats are numbered.
    times_seen: Counter[Hashable] = Counter()
    ids = []
    for digest, scoped in zip(digests, _within_scopes(side, digests), strict=True):
        times_seen[scoped] += 1
        if times_seen[scoped] == 1:
            ids.append(digest)
        else:
            ids.append(f"{digest}-{times_seen[scoped]}")
    return Ids(ids, None)


def _within_scopes(side: Side, ids: Sequence[str]) -> Sequence[Hashable]:
    """Put each id together with its split and its seed, where the file has those."""
    scopes = [side.names(scope) for scope in SCOPES if side.has(scope)]
    if not scopes:
        return ids
    return list(zip(ids, *scopes, strict=True))


def _repeated_ids(
    side: Side, column: str, ids: list[str], keys: Sequence[Hashable]
) -> RefevalError:
    first_rows: dict[Hashable, int] = {}
    repeats = []
    for row, key in enumerate(keys):
        if key in first_rows:
            repeats.append(row)
        else:
            first_rows[key] = row

    row = repeats[0]
    first_place = side.rows.locate(first_rows[keys[row]])
    advice: list[Advice] = [{"by": [*side.by, name]} for name in side.separating_tags()]
    if not advice and _was_restarted(side, ids, repeats):
        advice = [{"repeats": "last"}]
    repeated = {ids[repeat] for repeat in repeats}
    return RefevalError(
        f"the {column} {quote(ids[row])} is repeated from {first_place} "
        f"({count(len(repeated), 'repeated id')}: {first_few(repeated)})",
        where=side.rows.locate(row),
        remedy="Keep one row for each id. If these are different samples, name a column that tells "
        "them apart with --field id=COLUMN, or have ids made up with --field id=none.",
        worth_trying=advice or [_for_repeated_ids(side, row, first_rows[keys[row]])],
    )


def _was_restarted(side: Side, ids: list[str], repeats: list[int]) -> bool:
    """Tell whether the rows start over with the same ids and images, and then get further."""
    restart = repeats[0]
    again = slice(restart, 2 * restart)
    # One repeated row may as well be an image's second sample.
    if restart < 2 or len(repeats) != restart or side.size <= 2 * restart or not side.has("image"):
        return False
    return ids[:restart] == ids[again] and side.images[:restart] == side.images[again]


def _for_repeated_ids(side: Side, row: int, first_row: int) -> Advice:
    """Advise by whether two rows of one id are the same sample, answered again, or two samples."""
    columns = [side.images, side.queries, side.rows.roles.get("truth", side.images)]
    if all(_fingerprint(column[row]) == _fingerprint(column[first_row]) for column in columns):
        return {"repeats": "last"}
    return {"field": {"id": NO_COLUMN}}


def _fingerprint(value: Any) -> Hashable:
    """Stand in for a cell. Pixels in memory are too large to compare, and stand for themselves."""
    if getattr(value, "ndim", 0) > 1:
        return id(value)
    return repr(value)
