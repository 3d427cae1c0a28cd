"""What to join predictions and annotations on: an id, else image and query, never the position.

Where a key covers several annotations, the true value and the query choose among them.
"""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np

from refeval.core.columns import Hashes, Indices
from refeval.core.errors import RefevalError
from refeval.core.join import UNPAIRED, join
from refeval.core.messages import Advice, Finding, count, first_few, note, quote
from refeval.datasets.refcoco_rules import dataset_and_split, dataset_named_in
from refeval.formats.layouts import split_named_in
from refeval.formats.values import as_names
from refeval.formats.vocabulary import COUNTERS, EXPRESSION_IDS, OBJECT_IDS
from refeval.scoring.ids import Side
from refeval.scoring.queries import narrow_by_query, queries_differ
from refeval.scoring.spellings import other_spelling

# If image and query find fewer than half of the rows, the fault of the ids is the better clue.
_MOST_UNPAIRED_BY_CONTENT = 0.5
_CHECK_THE_TRUTH = "Check that the truth is of the same data set and split, or remove those rows."

Candidates = list[list[int]]
"""For each prediction, the rows of the annotations that it may answer."""


class TrueRows(NamedTuple):
    """For each prediction its row of the annotations, and the key that they were joined on."""

    rows: Indices
    key: str
    findings: Sequence[Finding] = ()


def find_true_rows(
    predictions: Side, annotations: Side, own_hashes: Hashes | None, true_hashes: Hashes
) -> TrueRows:
    """Find each prediction's annotation, or raise an error that says why it has none.

    The hashes are of the truth that the predictions carry, if they do, and of the annotations'.
    """
    joiner = _Joiner(predictions, annotations, own_hashes, true_hashes)
    by_id, problems = joiner.by_id()
    return by_id or joiner.by_content(problems)


class _Joiner:
    """Tries one key after another on the same two sides."""

    def __init__(
        self, predictions: Side, annotations: Side, own_hashes: Hashes | None, true_hashes: Hashes
    ) -> None:
        self.predictions = predictions
        self.annotations = annotations
        self.own_hashes = own_hashes
        self.true_hashes = true_hashes
        self.have_images = predictions.has("image") and annotations.has("image")
        self.have_queries = predictions.has("query") and annotations.has("query")

    # Choosing the key.

    def by_id(self) -> tuple[TrueRows | None, list[RefevalError]]:
        """Try each pair of id columns. Also give what was wrong with those that did not fit."""
        is_named = self.predictions.id_is_named
        fitting = []
        problems = []
        for column, true_column in self._id_columns_to_try():
            ids = self.predictions.ids(column)
            try:
                rows = self._on_ids(ids, column, true_column)
            except RefevalError as problem:
                if is_named:
                    raise
                problems.append(problem)
                continue

            paired = rows != UNPAIRED
            if column == true_column and paired.all():
                return TrueRows(rows, column), []
            if column == true_column and (is_named or paired.any()):
                raise self._unknown_ids(rows, column, true_column)
            if paired.all():
                fitting.append(TrueRows(rows, f"{column} = {true_column}"))
            elif not self.predictions.counts_rows(column):
                problems.append(self._unknown_ids(rows, column, true_column))

        if any((other.rows != fitting[0].rows).any() for other in fitting):
            keys = ", ".join(other.key for other in fitting)
            raise RefevalError(
                f"its ids could be joined in several ways: {keys}",
                where=self.predictions.rows.source,
                remedy="Choose with --field truth.id=COLUMN.",
            )
        return next(iter(fitting), None), problems

    def by_content(self, id_problems: list[RefevalError]) -> TrueRows:
        """Join on image and query, or on the image alone where that tells the samples apart."""
        predictions = self.predictions
        annotations = self.annotations
        one_row_an_image = len(set(annotations.images)) == annotations.size
        can_tell_apart = self.have_queries or self.own_hashes is not None or one_row_an_image
        if not (self.have_images and can_tell_apart):
            raise id_problems[0] if id_problems else self._no_key()

        key = "image and query" if self.have_queries else "image"
        # Whole paths where the files agree on them: `a/1.jpg` and `b/1.jpg` are two images.
        if set(predictions.images) <= set(annotations.images):
            rows = self._on_key(predictions.images, annotations.images, key, self.have_queries)
        else:
            images = predictions.image_keys
            rows = self._on_key(images, annotations.image_keys, key, self.have_queries)

        unpaired = rows == UNPAIRED
        if id_problems and unpaired.mean() > _MOST_UNPAIRED_BY_CONTENT:
            raise id_problems[0]
        if unpaired.any():
            names = list(map(_image_and_query, predictions.images, predictions.queries))
            raise self._not_annotated(rows, names, key)
        if id_problems:
            message = f"The ids are not those of the truth, so rows were joined by {key}."
            return TrueRows(rows, key, [note("ids-ignored", message)])
        return TrueRows(rows, key)

    def _id_columns_to_try(self) -> list[tuple[str, str]]:
        """List pairs of id columns: first those of one name, then those that may mean the same."""
        columns = self.predictions.id_columns
        true_columns = self.annotations.id_columns
        pairs = [(column, column) for column in columns if column in true_columns]
        for column in columns:
            for true_column in true_columns:
                if column not in true_columns and self._may_be_one_id(column, true_column):
                    pairs.append((column, true_column))
        return pairs

    def _may_be_one_id(self, column: str, true_column: str) -> bool:
        """Tell whether two columns of different names may hold the same ids, as a bare `id` may."""
        if self.predictions.id_is_named or self.annotations.id_is_named:
            return True
        if column not in COUNTERS and true_column not in COUNTERS:
            return False
        # A count of 0, 1, 2 is no `sent_id` just because such ids exist, unless queries confirm it.
        if self.have_queries or {column, true_column}.isdisjoint(EXPRESSION_IDS + OBJECT_IDS):
            return True
        if column in COUNTERS:
            return not self.predictions.counts_rows(column)
        return not self.annotations.counts_rows(true_column)

    def _on_ids(self, ids: list[str], column: str, true_column: str) -> Indices:
        by_query = self.have_queries and self.annotations.names_objects(true_column)
        rows = self._on_key(ids, self.annotations.ids(true_column), true_column, by_query)
        if self.predictions.id_is_named:
            return rows

        # Under a distinctive id, a query may well be reworded. An image cannot be.
        is_distinctive = column == true_column and column not in COUNTERS
        check_queries = self.have_queries and not is_distinctive
        if self.have_images or check_queries:
            self._refuse_other_content(rows, ids, column, check_queries)
        return rows

    def _refuse_other_content(
        self, rows: Indices, ids: list[str], column: str, check_queries: bool
    ) -> None:
        """Refuse ids under which the two files have different images or queries."""
        predictions = self.predictions
        annotations = self.annotations
        for row, true_row in enumerate(rows.tolist()):
            if true_row == UNPAIRED:
                continue
            if self.have_images and _images_differ(
                predictions.image_keys[row], annotations.image_keys[true_row]
            ):
                here, there = predictions.images[row], annotations.images[true_row]
            elif check_queries and queries_differ(
                predictions.tidied_queries[row], annotations.tidied_queries[true_row]
            ):
                here, there = predictions.queries[row], annotations.queries[true_row]
            else:
                continue
            raise RefevalError(
                f"the {column} {quote(ids[row])} is {quote(here)} here, but {quote(there)} in "
                f"{annotations.rows.locate(true_row)}: the two files count their rows differently",
                where=predictions.rows.locate(row),
                remedy="Give both image and query to join on or, if the ids are right, "
                f"use --field id={column}.",
            )

    # Joining on one key.

    def _on_key(
        self, keys: Sequence[Hashable], true_keys: Sequence[Hashable], name: str, by_query: bool
    ) -> Indices:
        """Find each prediction's row of the annotations under one key, within its split."""
        splits, true_splits = self._splits
        if not by_query:
            pairs = join(zip(keys, splits, strict=True), zip(true_keys, true_splits, strict=True))
            if not pairs.has_repeats:
                return pairs.partners

        candidates = self._under_same_key(keys, true_keys)
        with_same_truth = self._with_same_truth(candidates)
        for row, true_rows in enumerate(with_same_truth):
            if true_rows:
                candidates[row] = true_rows
        if by_query:
            candidates = narrow_by_query(candidates, self.predictions, self.annotations)
        rows = self._take_in_order(candidates, name, by_query)
        self._place_reworded(rows, with_same_truth)
        return rows

    @cached_property
    def _splits(self) -> tuple[list[str], list[str]]:
        """Each side's splits, spelled alike. They are empty where the two cannot be compared."""
        folded = cache(str.casefold)
        splits = [folded(name or "") for name in self.predictions.names("split")]
        true_splits = [folded(name or "") for name in self.annotations.names("split")]
        if set(splits) <= set(true_splits):
            return splits, true_splits

        # Where both sides say which data set a split is of, one's val is not another's.
        names = {*splits, *true_splits}
        datasets = set(map(dataset_named_in, names))
        short_names = {}
        for name in names:
            short_names[name] = (split_named_in(name) or "").rpartition("/")[2]
            if len(datasets) > 1 and None not in datasets:
                short_names[name] = "/".join(dataset_and_split(name))
        if not all(short_names.values()):
            return [""] * len(splits), [""] * len(true_splits)

        annotated = {short_names[name] for name in set(true_splits)}
        unknown = {name for name in set(splits) if short_names[name] not in annotated}
        if unknown:
            raise RefevalError(
                f"it holds the split {first_few(unknown)}, "
                f"and {self.annotations.rows.source} only {first_few(true_splits)}",
                where=self.predictions.rows.source,
                remedy="Give that split's annotations or, if the names do not matter, "
                "use --field split=none.",
            )
        return [short_names[name] for name in splits], [short_names[name] for name in true_splits]

    def _under_same_key(
        self, keys: Sequence[Hashable], true_keys: Sequence[Hashable]
    ) -> Candidates:
        splits, true_splits = self._splits
        rows_by_key: dict[Hashable, list[int]] = defaultdict(list)
        for row, key in enumerate(zip(true_keys, true_splits, strict=True)):
            rows_by_key[key].append(row)
        return [rows_by_key.get(key, []) for key in zip(keys, splits, strict=True)]

    def _with_same_truth(self, candidates: Candidates) -> Candidates:
        """Keep the candidates whose true value is the one that the prediction carries."""
        if self.own_hashes is None:
            return [[]] * len(candidates)
        true_hashes = self.true_hashes.tolist()
        kept = []
        for own_hash, true_rows in zip(self.own_hashes.tolist(), candidates, strict=True):
            kept.append([row for row in true_rows if true_hashes[row] == own_hash])
        return kept

    def _take_in_order(self, candidates: Candidates, name: str, by_query: bool) -> Indices:
        """Give each prediction one of its candidates. Repeats go in order, anew for each seed."""
        rows = np.array([next(iter(true_rows), UNPAIRED) for true_rows in candidates])

        # Only a prediction that has a choice, or shares its candidate, needs a closer look.
        is_shared = (np.bincount(rows + 1)[rows + 1] > 1).tolist()
        rivals: dict[tuple[Hashable, tuple[int, ...]], list[int]] = defaultdict(list)
        for row, true_rows in enumerate(candidates):
            if true_rows and (len(true_rows) > 1 or is_shared[row]):
                rivals[self.predictions.passes[row], tuple(true_rows)].append(row)
        for (_, shared_rows), claimants in rivals.items():
            self._refuse_unclear(claimants, shared_rows, name, by_query)
            rows[claimants] = shared_rows[: len(claimants)]
        return rows

    def _refuse_unclear(
        self, claimants: list[int], true_rows: Sequence[int], name: str, by_query: bool
    ) -> None:
        """Refuse predictions that outnumber their candidates, or whose choice would matter."""
        locate = self.predictions.rows.locate
        if len(claimants) > len(true_rows):
            raise RefevalError(
                f"this row repeats the {name} of {locate(claimants[0])}, "
                "more often than the truth does",
                where=locate(claimants[len(true_rows)]),
                remedy="Keep one row for each sample.",
                worth_trying=[{"repeats": "last"}],
            )
        if len({self.true_hashes[row] for row in true_rows}) == 1 or self.predictions.has("truth"):
            return
        if by_query and len(claimants) == len(true_rows):
            queries = {self.annotations.tidied_queries[row] for row in true_rows}
            if len(queries) == 1:
                return  # The model was asked the same each time, so any order is as good.
        places = "; ".join(map(self.annotations.rows.locate, true_rows[:3]))
        raise RefevalError(
            f"by its {name}, this row could answer {len(true_rows)} samples that differ ({places})",
            where=locate(claimants[0]),
            remedy="Add its id or its true value to each prediction.",
        )

    def _place_reworded(self, rows: Indices, with_same_truth: Candidates) -> None:
        """Give a prediction whose query is unknown any free sample with its key and its truth."""
        unpaired = np.flatnonzero(rows == UNPAIRED).tolist()
        if not unpaired:
            return
        passes = self.predictions.passes
        taken = set(zip(passes, rows.tolist(), strict=True))
        for row in unpaired:
            for true_row in with_same_truth[row]:
                if (passes[row], true_row) not in taken:
                    rows[row] = true_row
                    taken.add((passes[row], true_row))
                    break

    # Errors.

    def _unknown_ids(self, rows: Indices, column: str, true_column: str) -> RefevalError:
        ids = self.predictions.ids(column)
        remedy = other_spelling(ids, self.annotations.ids(true_column))
        return self._not_annotated(rows, ids, column, remedy)

    def _not_annotated(
        self, rows: Indices, names: list[str], key: str, remedy: str | None = None
    ) -> RefevalError:
        unpaired = np.flatnonzero(rows == UNPAIRED).tolist()
        most_shown = 3 if " " in key else 5  # An image with its query is long.
        shown = first_few([names[row] for row in unpaired], most_shown)
        return RefevalError(
            f"the {key} of {count(len(unpaired), 'row')} is not in "
            f"{self.annotations.rows.source}: {shown}",
            where=self.predictions.rows.locate(unpaired[0]),
            remedy=remedy or _CHECK_THE_TRUTH,
        )

    def _no_key(self) -> RefevalError:
        return RefevalError(
            f"its rows cannot be joined to {self.annotations.rows.source}: the two share neither "
            "an id column nor both image and query, and the order of rows is not to be trusted",
            where=self.predictions.rows.source,
            remedy="Name the ids with --field id=COLUMN and --field truth.id=COLUMN, "
            "or image and query likewise. If the rows are in the same order, use "
            "--set join=position.",
            worth_trying=self._columns_that_share_ids() or [{"join": "position"}],
        )

    def _columns_that_share_ids(self) -> list[Advice]:
        """Name the pairs of columns, one of each file, in which the same distinct texts stand."""
        advice: list[Advice] = []
        for column, ids in _distinct_texts(self.predictions).items():
            for true_column, true_ids in _distinct_texts(self.annotations).items():
                if 2 * len(ids & true_ids) > min(len(ids), len(true_ids)):
                    advice.append({"field": {"id": column, "truth.id": true_column}})
        return advice


def _distinct_texts(side: Side) -> dict[str, set[str | None]]:
    """Give the values of each column that could hold ids: they differ, and are not mere counts."""
    columns = {**side.rows.tags}
    if "image" in side.rows.roles:
        columns[side.rows.paths["image"]] = side.rows.roles["image"]
    found = {}
    for name, column in columns.items():
        values = set(as_names(column))
        is_a_count = str(side.size - 1) in values and "1" in values
        if len(values) == side.size and not is_a_count:
            found[name] = values
    return found


def _images_differ(key: str, true_key: str) -> bool:
    return bool(key and true_key) and key != true_key


def _image_and_query(image: str | None, query: str | None) -> str:
    if not query:
        return str(image)
    return f"{image} ({quote(query[-40:])})"
