"""Read the predictions and the annotations, choose their task, and find their columns."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from refeval.core.columns import Flags, Packed, constant
from refeval.core.config import Options, Source, options_from, strongest, without
from refeval.core.errors import RefevalError, unknown_format
from refeval.core.messages import count, first_few, quote, suggest
from refeval.core.samples import Rows
from refeval.datasets.catalogue import Catalogue
from refeval.datasets.refcoco_rules import dataset_and_split, dataset_named_in
from refeval.datasets.sources import read_annotations, read_predictions
from refeval.formats.bare_rows import GivenColumns, is_file_of_lines
from refeval.formats.finder import NO_COLUMN, ColumnError
from refeval.formats.layouts import split_named_in
from refeval.formats.masks import is_geometry
from refeval.formats.roles import merge_shards, prediction_rows, truth_rows
from refeval.formats.sources import Reader, add_splits_from_file_names
from refeval.formats.table import Table, find_key
from refeval.formats.values import as_name, as_names, first_values, structure_in
from refeval.formats.vocabulary import CONTEXT, Columns, plain_name
from refeval.scoring.file_names import pair_file_names
from refeval.scoring.settings import TRUTH_SIDE, ScoreSettings
from refeval.scoring.several_datasets import (
    name_splits_by_dataset,
    rename_splits,
    splits_in,
    splits_of_each,
)
from refeval.tasks.protocol import Fit, Task
from refeval.tasks.registry import TASKS, entry, make_task, task_type, vocabulary

if TYPE_CHECKING:
    from refeval.scoring.data_sets import Annotated

# The version of the rows that `eval` and `judge` write.
ROW_FORMAT = 1
# The settings that `read_inputs` acts on and that advice may hold.
KEYS_OF_READING = {"columns", "truth_columns", "join", "rows"}
_ROW_NUMBER = "row number"
_ROWS_TO_INFER_FROM = 200


class NoSuchSplitError(RefevalError):
    """The rows have none of the splits that were asked for."""


class Inputs(NamedTuple):
    """The tables of one evaluation, before their columns have roles."""

    predictions: list[Table]
    annotations: list[Table]
    fields: Mapping[str, str]
    dataset: str | None = None
    splits: Sequence[str] = ()
    by_position: bool = False
    annotated: "Annotated | None" = None
    """Where the annotations come from, if that is a data set's own definition."""


# Reading.


def read_inputs(settings: ScoreSettings, predictions: Any = None, truth: Any = None) -> Inputs:
    """Read both sides. Each is rows in memory, or None to read the paths in the settings."""
    if predictions is None and not settings.predictions:
        remedy = "Name a file, as in `refeval score preds.jsonl`, or set `predictions` in a config."
        raise RefevalError("there is nothing to score", remedy=remedy)
    has_truth = truth is not None or bool(settings.truth)
    if settings.dataset and has_truth:
        raise RefevalError("--truth and --dataset both name the truth", remedy="Leave out one.")
    reader = Reader(vocabulary(), settings.encoding)

    inputs = Inputs([], [], settings.field, splits=settings.split)
    if predictions is None:
        inputs.predictions.extend(read_prediction_files(settings, reader, has_truth=has_truth))
    else:
        inputs.predictions.append(reader.from_memory(predictions, "the predictions in memory"))

    name_splits_by_dataset(inputs.predictions)

    if settings.dataset:
        inputs = _with_dataset(inputs, settings)
    elif truth is None:
        inputs.annotations.extend(_read_annotation_files(settings, reader))
    else:
        inputs.annotations.append(reader.from_memory(truth, "the truth in memory"))
    name_splits_by_dataset(inputs.annotations)

    pair_file_names(
        inputs.predictions, inputs.annotations, [*settings.predictions, *settings.truth]
    )
    if settings.join == "position":
        inputs = _paired_by_position(inputs)
    return with_fields(inputs, settings.field)


def read_prediction_files(
    settings: ScoreSettings, reader: Reader, *, has_truth: bool
) -> list[Table]:
    """Read the files of predictions that the settings name."""
    values = ("prediction",) if has_truth or settings.dataset else ("prediction", "truth")
    reader = reader._replace(
        skip=settings.truth, given=GivenColumns(settings.columns, "columns", values)
    )
    tables = []
    for path in settings.predictions:
        if has_truth and _holds_lines(path, reader, settings):
            tables.append(reader.read_lines(path, "prediction"))
        else:
            tables += read_predictions(path, reader, settings.rows)
    add_splits_from_file_names(tables)
    return tables


def _read_annotation_files(settings: ScoreSettings, reader: Reader) -> list[Table]:
    reader = reader._replace(
        skip=settings.predictions,
        given=GivenColumns(settings.truth_columns, "truth_columns", ("truth",)),
    )
    if settings.truth and all(_holds_lines(path, reader, settings) for path in settings.truth):
        return [_side_by_side([reader.read_lines(path, "truth") for path in settings.truth])]
    tables = []
    for path in settings.truth:
        tables += read_annotations(path, reader, settings.split)
    add_splits_from_file_names(tables)
    return tables


def _holds_lines(path: Path, reader: Reader, settings: ScoreSettings) -> bool:
    """Tell a file with a value on each line, and refuse it unless it may be joined by position."""
    if reader.given.names or not is_file_of_lines(path, reader.encoding, reader.vocabulary):
        return False
    if settings.join != "position":
        raise RefevalError(
            "it has a value on each line and no ids, and the order of rows is not to be trusted",
            where=path,
            remedy="If both files are in the same order, use --set join=position.",
            worth_trying=[{"join": "position"}],
        )
    return True


def _side_by_side(tables: list[Table]) -> Table:
    """Make one table of several files of lines, each of which has one reference for every row."""
    first = tables[0]
    for table in tables[1:]:
        _require_same_size([first], [table])
    if len(tables) > 1:
        columns = [table.columns["truth"] for table in tables]
        first.columns["truth"] = Packed(map(list, zip(*columns, strict=True)))
    return first


def _paired_by_position(inputs: Inputs) -> Inputs:
    """Number the rows of both sides, and make those numbers their ids."""
    if not inputs.annotations:
        raise RefevalError("join=position is for two files", remedy="Give the other with --truth.")
    _require_same_size(inputs.predictions, inputs.annotations)
    for tables in (inputs.predictions, inputs.annotations):
        first = 1
        for table in tables:
            table.columns[_ROW_NUMBER] = Packed(range(first, first + table.size))
            first += table.size
    return inputs._replace(by_position=True)


def _require_same_size(tables: list[Table], others: list[Table]) -> None:
    size = sum(table.size for table in tables)
    other_size = sum(table.size for table in others)
    if size != other_size:
        raise RefevalError(
            f"it has {count(size, 'row')} and {others[0].source} has {other_size:,}, "
            "so they cannot be joined by position",
            where=tables[0].source,
            remedy="Give each sample one row in both, with a blank line where it has no answer.",
        )


def with_fields(inputs: Inputs, fields: Mapping[str, str]) -> Inputs:
    """Give the inputs the columns that the user has named, and refuse any that is in no file."""
    if inputs.by_position:
        fields = {**fields, "id": _ROW_NUMBER, f"{TRUTH_SIDE}id": _ROW_NUMBER}
    inputs = inputs._replace(fields=fields)
    _refuse_absent_fields(inputs)
    return inputs


def _with_dataset(inputs: Inputs, settings: ScoreSettings) -> Inputs:
    """Read the annotations of the data set that is named, or of several with commas between."""
    from refeval.scoring.data_sets import Annotated, definition_of

    catalogue = Catalogue(settings, [settings.dataset or ""])
    data_set = definition_of(settings, catalogue)
    if data_set and not data_set.copies:
        annotated = Annotated(catalogue, data_set, settings.split, splits_in(inputs.predictions))
        return inputs._replace(
            annotations=annotated.tables, dataset=data_set.name, annotated=annotated
        )

    written = (settings.dataset or "").split(",")
    names = list(dict.fromkeys(catalogue.name_of(name.strip()) for name in written))
    if len(names) == 1:
        asked = settings.split or splits_in(inputs.predictions)
        annotations, splits = _read_dataset(catalogue, names[0], asked, inputs, settings)
        return inputs._replace(annotations=annotations, dataset=names[0], splits=splits)

    annotations = []
    splits = []
    for name, own_splits in splits_of_each(names, inputs.predictions, settings.split).items():
        if not own_splits:
            continue
        tables, _ = _read_dataset(catalogue, name, list(own_splits), inputs, settings)
        for table in tables:
            rename_splits(table, name, own_splits)
        annotations += tables
        splits += own_splits.values()
    return inputs._replace(annotations=annotations, dataset=",".join(names), splits=splits)


def _read_dataset(
    catalogue: Catalogue, name: str, asked: Sequence[str], inputs: Inputs, settings: ScoreSettings
) -> tuple[list[Table], list[str]]:
    """Read the smallest fetched copy that fits the rows, and spell the splits as it does."""
    from refeval.datasets.copies import copies_for, find_truth

    predictions = inputs.predictions[0]
    columns = _names_and_roles(predictions) | set(settings.field)
    boxes_suffice = not _needs_masks(predictions, settings.task)
    copies = copies_for(catalogue, name, columns, boxes_suffice=boxes_suffice)
    paths, splits = find_truth(catalogue, copies, asked)

    annotations = []
    for path in paths:
        annotations += read_annotations(path, Reader(vocabulary()), splits)
    split_of_file = {file.name: file.split for file in catalogue.entries[name].files}
    for table in annotations:
        split = split_of_file.get(Path(table.source).name)
        if split:
            table.columns.setdefault("split", constant(split, table.size))
    return annotations, splits


def _names_and_roles(table: Table) -> set[str]:
    found = {plain_name(str(name)) for name in table.columns}
    found |= table.vocabulary.roles_among(table.columns)
    if not found.isdisjoint(CONTEXT["query"]):
        found.add("query")
    return found


def _needs_masks(predictions: Table, task: str | None) -> bool:
    if task and entry(task).recognition.needs_masks:
        return True
    for column in predictions.head(_ROWS_TO_INFER_FROM).columns.values():
        if any(is_geometry(structure_in(value)) for value in first_values(column, 1)):
            return True
    return False


def _refuse_absent_fields(inputs: Inputs) -> None:
    """Refuse a `--field` whose column is in none of the files that it is for."""
    for role, path in inputs.fields.items():
        tables = inputs.predictions + inputs.annotations
        if role.startswith(TRUTH_SIDE):
            tables = inputs.annotations
        elif role == "prediction":
            tables = inputs.predictions
        if not tables:
            cause = f"--field {role} is for the truth's file"
            raise RefevalError(cause, remedy="Give that with --truth FILE.")

        can_be_lacking = role.removeprefix(TRUTH_SIDE) not in ("prediction", "truth")
        if role == "truth" and inputs.annotations:
            can_be_lacking = True
        if path == NO_COLUMN and can_be_lacking:
            continue
        if all(table.column(path) is None for table in tables):
            names = [str(name) for table in tables for name in table.columns]
            cause = f"--field {role} names {quote(path)}, and there is no such column"
            raise RefevalError(cause, where=tables[0].source, remedy=suggest(path, names))


# The task.


class _Recorded(NamedTuple):
    """The task and the settings that `eval` or `judge` wrote into a row. Empty for other rows."""

    values: Mapping[str, Any]
    where: str


def choose_task(inputs: Inputs, name: str | None, options: Options) -> Task:
    """Make the task that was named, recorded in the rows or inferred, with its settings resolved.

    Rows that record different settings are an error, unless the options decide between them.
    """
    records = _recorded_in(inputs.predictions)
    name = name or _recorded_task(records) or _infer_task(inputs, options)

    # How a data set writes its truth says nothing of a truth beside a prediction.
    of_data_set = [option for option in options if option.source == Source.dataset]
    options = [option for option in options if option.source != Source.dataset]
    options = without(of_data_set, task_type(name).keys_of_truth) + options

    tasks = []
    for record in records:
        recorded_options = options_from(record.values, Source.rows, record.where)
        tasks.append(make_task(name, recorded_options + options))
    for task, record in zip(tasks, records, strict=True):
        for key, value in task.settings:
            first_value = getattr(tasks[0].settings, key)
            if value != first_value:
                raise _rows_disagree(key, record.where, value, records[0].where, first_value)
    return tasks[0]


def _recorded_in(tables: Sequence[Table]) -> list[_Recorded]:
    """List the different things that the rows record, each with the first place where it is."""
    records: dict[str, _Recorded] = {}
    for table in tables:
        if not table.columns.keys() >= {"format", "scoring"}:
            records.setdefault("{}", _Recorded({}, table.source))
            continue
        previous = None
        for row, cells in enumerate(zip(table.columns["format"], table.columns["scoring"])):  # noqa: B905
            if cells != previous:
                values = _read_record(*cells, where=table.locate(row))
                records.setdefault(repr(values), _Recorded(values, table.locate(row)))
            previous = cells
    return list(records.values())


def _read_record(version: Any, cell: Any, *, where: str) -> Mapping[str, Any]:
    """Read a row's `scoring`. Without a version and one of our tasks, the column is the user's."""
    values = structure_in(cell)
    version = as_name(version) or ""
    if not (version.isdecimal() and isinstance(values, dict) and str(values.get("task")) in TASKS):
        return {}
    if version != str(ROW_FORMAT):
        raise unknown_format(version, ROW_FORMAT, where)
    return values


def _recorded_task(records: Sequence[_Recorded]) -> str | None:
    records = [record for record in records if record.values]
    if not records:
        return None
    first_name: str = records[0].values["task"]
    for values, where in records:
        if values["task"] != first_name:
            raise _rows_disagree("task", where, values["task"], records[0].where, first_name)
    return first_name


def _rows_disagree(key: str, where: str, value: Any, other_place: str, other: Any) -> RefevalError:
    return RefevalError(
        f"the rows record different settings: {key} is {value} here, and {other} in {other_place}",
        where=where,
        remedy=f"Score each run by itself, or choose one value for all with --set {key}=VALUE.",
    )


def _infer_task(inputs: Inputs, options: Options) -> str:
    """Find the task that the first rows fit best. A task's own setting outweighs any fit."""
    first_rows = Inputs(
        predictions=[inputs.predictions[0].head(_ROWS_TO_INFER_FROM)],
        annotations=[table.head(_ROWS_TO_INFER_FROM) for table in inputs.annotations[:1]],
        fields=inputs.fields,
    )
    given_keys = strongest(options).keys()
    merits: dict[str, tuple[bool, Fit, bool]] = {}
    problems: dict[str, RefevalError] = {}
    for name, (recognition, _) in TASKS.items():
        try:
            predictions, annotations = find_columns(first_rows, recognition.columns)
        except RefevalError as problem:
            problems[name] = problem
            continue
        if "truth" in predictions.roles or annotations is None:
            annotations = predictions
        has_own_setting = not given_keys.isdisjoint(recognition.own_keys)
        has_likely_setting = not given_keys.isdisjoint(recognition.likely_keys)
        fit = recognition.fit(predictions, annotations)
        merits[name] = (has_own_setting, fit, has_likely_setting)

    # Where no task fits, the one that found the most says what is wrong with the rows.
    if all(merit[:2] == (False, Fit.none) for merit in merits.values()) and problems:
        likeliest = max(problems, key=lambda name: _sides_found(problems[name]))
        if _sides_found(problems[likeliest]) or likeliest == next(iter(TASKS)):
            raise problems[likeliest]
    return max(merits, key=merits.__getitem__)


def _sides_found(problem: RefevalError) -> int:
    return problem.sides_found if isinstance(problem, ColumnError) else 0


# The columns.


def find_columns(inputs: Inputs, columns: Columns) -> tuple[Rows, Rows | None]:
    """Sort both sides' columns by role, merge their shards, and keep the wanted splits."""
    fields, truth_fields = _fields_of_each_side(inputs)
    shared_id = _only_shared_id(inputs)
    if shared_id and "id" not in fields and "id" not in truth_fields:
        fields["id"] = truth_fields["id"] = shared_id
    shards = []
    for table in inputs.predictions:
        own_fields = _present_in(table, fields)
        truth_elsewhere = bool(inputs.annotations)
        shards.append(prediction_rows(table, own_fields, columns, truth_elsewhere=truth_elsewhere))
    predictions = merge_shards(shards)

    annotations = None
    if inputs.annotations:
        shards = []
        for table in inputs.annotations:
            shards.append(truth_rows(table, _present_in(table, truth_fields), columns))
        annotations = merge_shards(shards)
        if inputs.annotated:
            annotations = inputs.annotated.complete(annotations)

    if not inputs.splits:
        return predictions, annotations
    has_splits = "split" in predictions.roles or (annotations and "split" in annotations.roles)
    if not (has_splits or inputs.dataset):
        cause = "--split is given, and no file has a split column"
        raise NoSuchSplitError(cause, remedy="Leave it out.")
    predictions = in_splits(predictions, inputs.splits)
    if annotations:
        annotations = in_splits(annotations, inputs.splits)
    return predictions, annotations


def _fields_of_each_side(inputs: Inputs) -> tuple[dict[str, str], dict[str, str]]:
    """Sort the user's `--field`s into those for the predictions and those for the annotations."""
    fields = {}
    only_for_truth = {}
    for role, path in inputs.fields.items():
        if role.startswith(TRUTH_SIDE):
            only_for_truth[role.removeprefix(TRUTH_SIDE)] = path
        else:
            fields[role] = path
    truth_fields = {role: path for role, path in fields.items() if role != "prediction"}
    if fields.get("truth") == NO_COLUMN:  # It says that the predictions have none of their own.
        del truth_fields["truth"]

    # A column that both files have is the truth there, and may well be the prediction here.
    if inputs.annotations and "truth" in _present_in(inputs.annotations[0], truth_fields):
        fields.pop("truth")
    return fields, truth_fields | only_for_truth


def _only_shared_id(inputs: Inputs) -> str | None:
    """Find the column, such as `study_id`, on which alone two files without known keys can join."""
    if not inputs.annotations:
        return None
    predictions = inputs.predictions[0]
    if predictions.vocabulary.roles_among(predictions.columns) & {"id", "image"}:
        return None
    shared = []
    for name in map(str, predictions.columns):
        is_id = plain_name(name).rpartition("_")[2] in ("id", "key", "token", "name")
        if is_id and find_key(inputs.annotations[0].columns, name) is not None:
            shared.append(name)
    return shared[0] if len(shared) == 1 else None


def _present_in(table: Table, fields: Mapping[str, str]) -> dict[str, str]:
    """Keep the fields that apply to a file, which are those whose column it has."""
    present = {}
    for role, path in fields.items():
        if path == NO_COLUMN or table.column(path) is not None:
            present[role] = path
    return present


def in_splits(rows: Rows, splits: Sequence[str]) -> Rows:
    """Keep the rows of these splits. `val` also stands for `refcoco_val`."""
    if "split" not in rows.roles:
        return rows
    kept = rows.take(np.flatnonzero(is_in_splits(rows.roles["split"], splits, rows.source)))
    return replace(kept, origin=rows.origin._replace(holds_all_splits=False))


def is_in_splits(column: Sequence[Any], splits: Sequence[str], where: str) -> Flags:
    """Tell which cells of a column name one of these splits, or raise an error if none does."""
    names = [name or "" for name in as_names(column)]
    wanted = {split.lower() for split in splits}
    wanted_in_parts = set(map(dataset_and_split, splits))
    kept_names = set()
    for name in set(names):
        short_name = (split_named_in(name) or name).rpartition("/")[2]
        is_spelled_otherwise = dataset_named_in(name) and dataset_and_split(name) in wanted_in_parts
        if name.lower() in wanted or short_name.lower() in wanted or is_spelled_otherwise:
            kept_names.add(name)
    if not kept_names:
        cause = f"it has no split {' or '.join(splits)}"
        raise NoSuchSplitError(cause, where=where, remedy=f"Its splits are: {first_few(names)}.")
    return np.array([name in kept_names for name in names])
