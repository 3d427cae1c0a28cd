"""A Side: the predictions or the truth, with the columns that identify a row cleaned for use."""

from collections.abc import Sequence
from functools import cache, cached_property, lru_cache
from typing import Any

import numpy as np

from refeval.core.columns import Computed, Floats, constant
from refeval.core.errors import RefevalError
from refeval.core.messages import quote
from refeval.core.samples import Rows
from refeval.formats.images import image_key
from refeval.formats.roles import NO_COLUMN
from refeval.formats.table import plain_name
from refeval.formats.values import as_names, as_numbers, first_values
from refeval.formats.vocabulary import IDS
from refeval.scoring.queries import words

Names = Sequence[str | None]


class Side:
    def __init__(self, rows: Rows) -> None:
        self.rows = rows
        self.size = rows.size

    def has(self, role: str) -> bool:
        return bool(first_values(self.rows.roles.get(role, ()), 1))

    def names(self, role: str) -> Names:
        column = self.rows.roles.get(role)
        if column is None:
            return constant(None, self.size)
        return Computed(self.size, lambda start, stop: as_names(column[start:stop]))

    @cached_property
    def images(self) -> Names:
        return self.names("image")

    @cached_property
    def queries(self) -> Names:
        return self.names("query")

    @cached_property
    def image_keys(self) -> list[str]:
        return list(map(cache(lambda image: image_key(image or "")), self.images))

    @cached_property
    def query_words(self) -> list[str]:
        return list(map(lru_cache(1 << 16)(lambda query: words(query or "")), self.queries))

    @cached_property
    def id_columns(self) -> dict[str, Sequence[Any]]:
        """The columns that may hold ids, by their plain names, the most telling first."""
        if (path := self.rows.paths.get("id")) is not None:
            return {} if path == NO_COLUMN else {path: self.rows.roles["id"]}
        columns = {plain_name(name): column for name, column in self.rows.tags.items()}
        return {
            name: columns[name]
            for name in IDS
            if name in columns and first_values(columns[name], 1)
        }

    def ids(self, name: str) -> list[str]:
        ids = as_names(self.id_columns[name])
        if None in ids:
            remedy = "Give it one, or have ids made up with --field id=none."
            raise RefevalError(
                f"this row has no {name}", where=self.rows.locate(ids.index(None)), remedy=remedy
            )
        return ids  # type: ignore[return-value]

    @cached_property
    def passes(self) -> list[str | None]:
        """Each row's seed, where the file goes over its samples once for each. A seed per row is just a tag."""
        seeds = list(self.names("seed"))
        if len(set(seeds)) > 1:
            name = next(iter(self.id_columns), None)
            samples = self.ids(name) if name else list(zip(self.images, self.queries, strict=True))
            if len(set(zip(samples, seeds, strict=True))) > len(set(samples)):
                return seeds
        return [None] * self.size

    @cached_property
    def sizes(self) -> Floats:
        sizes = np.array([self._side_lengths("width"), self._side_lengths("height")]).T
        sizes[np.isnan(sizes[:, 0] + sizes[:, 1])] = np.nan
        return sizes

    def _side_lengths(self, role: str) -> Floats:
        if (column := self.rows.roles.get(role)) is None:
            return np.full(self.size, np.nan)
        lengths = as_numbers(column)
        lengths[lengths == 0] = np.nan  # An image that failed to load.
        if (wrong := (lengths < 1) | (lengths > 1e6)).any():
            row = int(wrong.argmax())
            raise RefevalError(
                f"the image {role} {quote(column[row])} is not a number of pixels",
                where=self.rows.locate(row),
                remedy=f"Correct it or, if {self.rows.paths[role]} holds something else, use --field {role}=none.",
            )
        return lengths
