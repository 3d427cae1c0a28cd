"""Which column is which: from a Table to Rows, whose columns are sorted by role."""

import marshal
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from refeval.core.columns import Packed, constant
from refeval.core.errors import RefevalError
from refeval.core.messages import Finding, first_few, quote
from refeval.core.samples import Origin, Rows, input_dropped, locate_across
from refeval.formats.finder import NAME_TOGETHER, NO_COLUMN, Finder
from refeval.formats.images import names_pixel_file
from refeval.formats.table import Table, like, stack
from refeval.formats.values import as_name, as_names, as_numbers, is_nothing, structure_in
from refeval.formats.vocabulary import CERTAIN_TRUTH, CONTEXT, RAW_REPLY, Columns, Tier, plain_name
from refeval.runtime import limits

# The roles that `--field` can name.
FIELDS = ("id", "prediction", "truth", "image", "query", "width", "height", "split")
# A column of only these names no file, and need not be copied.
_CONTAINERS = {dict, list}


def prediction_rows(
    table: Table, fields: Mapping[str, str], columns: Columns, *, truth_elsewhere: bool
) -> Rows:
    """Sort the columns of a file of predictions. `fields` are those that the user has named."""
    finder = Finder(table, fields, columns)
    if columns.truth_is_query:
        finder.find("prediction", [columns.readings])
        finder.require("prediction", "Name it with --field prediction=COLUMN.")
        rows = _make_rows(finder, columns)
        queries = rows.roles.get("query") or constant(None, rows.size)
        return replace(rows, roles={**rows.roles, "truth": queries})

    for nested in (False, True):
        finder.find("truth", _truth_tiers(columns), nested=nested)
        _find_prediction(finder, columns, nested)

    # A name such as `bbox` or `caption` is whichever side is still lacking.
    if finder.has("prediction"):
        finder.find("truth", columns.either_side)
    elif truth_elsewhere or finder.has("truth"):
        last_resorts = [("result",), ("text",), ("value",)]
        finder.find("prediction", [*reversed(columns.either_side), *last_resorts])
    else:
        finder.find("prediction", [("answer",), ("result",)])
        if finder.has("prediction"):
            finder.find("truth", columns.either_side)

    finder.find_by_words("prediction")
    if truth_elsewhere:
        finder.find_by_values("prediction")
    or_truth = ", or give the annotations with --truth FILE"
    if truth_elsewhere or finder.has("truth"):
        finder.require("prediction", "Name it with --field prediction=COLUMN.")
    else:
        finder.require("prediction", f"Name it with --field prediction=COLUMN{or_truth}.")
    if not truth_elsewhere:
        finder.find("truth", columns.either_side)
        finder.find("truth", columns.either_side, nested=True)
        finder.find("truth", [columns.last_resort_truths])
        finder.find_by_words("truth")
        finder.require("truth", f"Name it with --field truth=COLUMN{or_truth}.")

    rows = _make_rows(finder, columns)
    if columns.holds_replies:
        _refuse_long_replies(rows, in_memory=table.in_memory)
    return rows


def truth_rows(table: Table, fields: Mapping[str, str], columns: Columns) -> Rows:
    """Sort the columns of a file of annotations. `fields` are those that the user has named."""
    finder = Finder(table, fields, columns)
    tiers = [*_truth_tiers(columns), *columns.either_side, columns.last_resort_truths, ("value",)]
    finder.find("truth", tiers)
    finder.find("truth", tiers, nested=True)
    finder.find_by_words("truth")
    finder.find_by_values("truth")
    finder.require("truth", "Name it with --field truth=COLUMN.")
    return _make_rows(finder, columns)


def merge_shards(shards: Sequence[Rows]) -> Rows:
    """Put the rows of several files one below the other."""
    first = shards[0]
    if len(shards) == 1:
        return first

    paths: dict[str, str] = {}
    findings: list[Finding] = []
    for shard in shards:
        _refuse_other_truth_column(shard, first)
        findings += shard.findings
    for shard in reversed(shards):  # So that the first shard's names win.
        paths |= shard.paths

    origin = Origin(label_folder=first.origin.label_folder, size_column=first.origin.size_column)
    if all(shard.origin.tool == first.origin.tool for shard in shards):
        origin = origin._replace(tool=first.origin.tool)
    return Rows(
        source=f"{first.source} and {len(shards) - 1:,} more",
        size=sum(shard.size for shard in shards),
        locate=locate_across([(shard.locate, shard.size) for shard in shards]),
        roles=stack([(shard.roles, shard.size) for shard in shards]),
        paths=paths,
        tags=stack([(shard.tags, shard.size) for shard in shards]),
        # The model's name holds for all shards. A score in one shard's header does not.
        header={key: value for key, value in first.header.items() if key == "model"},
        origin=origin,
        findings=findings,
    )


def _refuse_other_truth_column(shard: Rows, first: Rows) -> None:
    column = shard.paths.get("truth", "").lower()
    first_column = first.paths.get("truth", "").lower()
    if column != first_column:
        raise RefevalError(
            f"its truth column is {quote(column or None)}, "
            f"but that of {first.source} is {quote(first_column or None)}",
            where=shard.source,
            remedy="Give only shards of one run, or rename the column.",
        )


def _truth_tiers(columns: Columns) -> list[Tier]:
    return [("truth",), (*CERTAIN_TRUTH, *columns.truths)]


def _find_prediction(finder: Finder, columns: Columns, nested: bool) -> None:
    """Find the prediction, preferring a model's raw reply to another tool's reading of it."""
    if not columns.holds_replies:
        finder.find("prediction", [columns.readings, ("prediction",), RAW_REPLY], nested=nested)
    if "prediction" in finder.settled:
        return

    readings = columns.readings
    if finder.has("truth"):
        # Beside a truth and a reading, `answer` may be the raw form of either.
        readings += ("answer",)
    tiers = [("prediction",), RAW_REPLY, readings]

    # Of several columns that may be the reply, those with free text go first.
    present = []
    with_free_text = []
    for name in ("prediction", *RAW_REPLY):
        paths = finder.matches([name], nested=nested)
        if paths:
            present.append(name)
        if paths and any(isinstance(structure_in(cell), str) for cell in finder.peek(paths[0])):
            with_free_text.append(name)
    if len(present) > 1:
        if "prediction" in with_free_text:
            with_free_text = ["prediction"]
        # Where none has, the one that is not called raw is what the script made of the other.
        processed = [name for name in present if not name.startswith("raw_")]
        if not with_free_text and len(processed) == 1:
            tiers.insert(0, tuple(processed))
        tiers.insert(0, tuple(with_free_text))
    finder.find("prediction", tiers, nested=nested)


def _find_context(finder: Finder, role: str) -> None:
    """Find a role such as the image or the width, for which the first match will do."""
    for nested in (False, True):
        for path in finder.matches(CONTEXT[role], nested=nested):
            holds_objects = any(isinstance(value, Mapping) for value in finder.peek(path))
            if role == "error" or not holds_objects:
                finder.assign(role, path)
                return


def _find_size(finder: Finder) -> str | None:
    """Take the width and the height from a column of pairs, in that order, and give its name."""
    if finder.settled & {"width", "height"}:
        return None
    for path in finder.matches(finder.columns.sizes):
        sides = as_numbers([*finder.peek(f"{path}.0"), *finder.peek(f"{path}.1")])
        is_pair = finder.peek(f"{path}.1") and not finder.peek(f"{path}.2")
        if is_pair and (np.isfinite(sides) & (sides >= 1)).all():
            finder.assign("width", f"{path}.0")
            finder.assign("height", f"{path}.1")
            return path
    return None


def _dropped_truths(finder: Finder) -> list[Finding]:
    """Warn of further columns of truths, and offer to read them where the task can."""
    if not finder.has("truth") or "truth" in finder.named:
        return []
    path = finder.paths["truth"]
    whole = finder.truth_columns()
    others = [name for name in whole if name != path]
    if not others:
        return []
    what = f"a further truth in {first_few(others)}; only {path} is read"
    cells = zip(*(finder.table.columns[name] for name in others), strict=True)
    filled = np.array([not all(map(is_nothing, row)) for row in cells])
    if not finder.columns.truth_is_list:
        remedy = "Choose the column with --field truth=COLUMN."
        return [input_dropped(what, filled, finder.table.locate, remedy)]
    advice = {"field": {"truth": ",".join(whole)}}
    remedy = f"{NAME_TOGETHER}." if path in whole else "If they are all references, read those."
    return [input_dropped(what, filled, finder.table.locate, remedy, advice)]


def _make_rows(finder: Finder, columns: Columns) -> Rows:
    """Find the remaining roles, and keep all other columns as tags."""
    table = finder.table
    findings = [*table.findings, *_dropped_truths(finder)]
    for role in CONTEXT:
        if role not in finder.settled:
            _find_context(finder, role)
    size_column = _find_size(finder)

    roles = {}
    for role, path in finder.paths.items():
        column = table.column(path)
        if column is None:
            continue
        may_be_file = role in ("prediction", "truth") and not columns.holds_replies
        may_be_file |= role == "truth" and columns.truth_may_be_file
        if may_be_file and not table.files and not _CONTAINERS.issuperset(map(type, column)):
            column = like(column, (_whole_path(value, table.folder) for value in column))
        roles[role] = column
    if "split" in roles:
        roles["split"] = _splits_by_dataset(roles["split"], table)

    # Ids stay among the tags until the join has chosen one. Splits and seeds are tags too.
    used = {plain_name(str(path)) for role, path in finder.paths.items() if role != "id"}
    tags = {}
    for name, column in table.columns.items():
        if plain_name(str(name)) not in used:
            tags[str(name)] = column
    for role in ("split", "seed", "error"):
        if role in roles:
            tags[role] = roles[role]

    paths = {role: str(path) for role, path in finder.paths.items()}
    if "id" in finder.settled:
        paths.setdefault("id", NO_COLUMN)
    return Rows(
        source=table.source,
        size=table.size,
        locate=table.locate,
        roles=roles,
        paths=paths,
        tags=tags,
        header=table.header,
        origin=table.origin._replace(size_column=size_column),
        findings=findings,
    )


def _whole_path(value: Any, folder: Path) -> Any:
    """Make a path absolute: from its table's folder or, failing that, the working one."""
    if not names_pixel_file(value):
        return value
    if os.sep == "/":
        value = str(value).replace("\\", "/")
    path = folder / value
    # Unlike pathlib, os.path never raises on an odd name, and leaves links as they are.
    if not os.path.exists(path) and os.path.exists(value):  # noqa: PTH110
        path = Path(value)
    return os.path.abspath(path)  # noqa: PTH100


def _splits_by_dataset(splits: Sequence[Any], table: Table) -> Sequence[Any]:
    """Put the data set's name before each split, where a file holds the `val` of several."""
    datasets = as_names(table.column("dataset") or ())
    if len(set(datasets)) < 2:
        return splits
    pairs = zip(datasets, splits, strict=True)
    return Packed(f"{dataset}/{as_name(split)}" for dataset, split in pairs)


def _refuse_long_replies(rows: Rows, *, in_memory: bool) -> None:
    """Refuse a reply past the limit. A file's list or mapping is measured as it is stored."""
    most = limits.current().max_reply_chars
    for row, reply in enumerate(rows.roles["prediction"]):
        if type(reply) is str:
            length = len(reply)
        elif in_memory:
            continue  # The caller's own objects, such as arrays, have no limit.
        else:
            length = len(marshal.dumps(reply, 2))
        if length > most:
            cause = "the reply has more than {} characters"
            raise limits.exceeded("max_reply_chars", cause, rows.locate(row))
