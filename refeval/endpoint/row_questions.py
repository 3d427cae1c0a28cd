"""Questions from any table whose rows have an image, a query and the truth.

All that can be wrong with the table is found here, before the first request.
"""

import json
from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from refeval.core.columns import ABSENT, Categories, as_list, constant
from refeval.core.errors import RefevalError
from refeval.core.messages import Finding, as_flags, count, first_few, quote, suggest, warning
from refeval.core.samples import Rows
from refeval.datasets.definition import WHOLE, Mode
from refeval.datasets.images import Part
from refeval.datasets.storage import Storage
from refeval.datasets.tables import own_rows
from refeval.endpoint.chat import NoReplyError
from refeval.endpoint.pictures import same_for_all_servers
from refeval.endpoint.questions import SIDES, Prepared, Question, Sampling, Wording
from refeval.endpoint.row_images import find_images, size_of, with_sizes
from refeval.endpoint.templates import Template
from refeval.formats.arrow_tables import parquet_image_columns
from refeval.formats.binary_tables import binary_kind
from refeval.formats.finder import NO_COLUMN
from refeval.formats.images import image_frame
from refeval.formats.roles import merge_shards, truth_rows
from refeval.formats.values import as_names, is_nothing, structure_in, unwrapped
from refeval.formats.vocabulary import IDS, OBJECT_IDS, plain_name, side_named
from refeval.scoring.ids import Side, made_up_ids, own_ids
from refeval.scoring.inputs import in_splits
from refeval.tasks.protocol import Fit, Task, Truth
from refeval.tasks.registry import TASKS, entry, questions, vocabulary

# Tags that follow a row through merging and sampling. No file's column starts so.
_IMAGE = "\0image"
_FILE = "\0file"
_VALUE = "\0value of "
# So many rows decide how the truth is written, even if `limit` asks for fewer.
_ROWS_TO_READ_THE_TRUTH = 500
# These are ours in predictions.jsonl.
_TAKEN_NAMES = (
    "id", "split", "image", "width", "height", "query", "truth",
    "model", "prediction", "finish_reason", "error", "format", "scoring",
)  # fmt: skip
# A longer text is a payload, and no label to slice by.
_LONGEST_TAG = 400
# Fewer boxes do not show which format a file has.
_ROWS_TO_SHOW_A_FORMAT = 5


@dataclass(frozen=True)
class RowQuestion(Question):
    """A question about a whole image."""

    upright: bool
    """Whether the truth is on the image as a viewer turns it, and not on the stored pixels."""
    repeat: int
    """How many rows before it ask the same of the same image."""

    def size(self, image: bytes) -> tuple[int, int] | None:
        frame = image_frame(image)
        return frame and size_of(frame, upright=self.upright)

    def identity(self, prompt: str) -> list[Any]:
        # Without the id, rows can be added, sorted or corrected, and keep their replies.
        return [prompt, self.upright, self.repeat]

    def picture(self, image: bytes) -> bytes:
        try:
            return same_for_all_servers(image, upright=self.upright)
        except NoReplyError as error:
            raise NoReplyError(f"{self.row.get('image')}: {error}") from error


class Tables(NamedTuple):
    """A data set's files, with what the user has said of them."""

    storage: Storage
    parts: Sequence[Part]
    fields: Mapping[str, str]
    splits: Sequence[str]
    """Those that were asked for."""
    image_folder: Path | None


def infer_question(tables: Tables) -> str:
    """Name the kind of question that the first file's truth fits best."""
    _refuse_masks_in_parquet(tables.parts[0], tables.fields)
    head = tables.parts[0].table.head(_ROWS_TO_READ_THE_TRUTH)
    fits: dict[str, Fit] = {}
    problems = []
    for recognition, _ in TASKS.values():
        for question, fit in recognition.questions.items():
            try:
                fits[question] = fit(truth_rows(head, tables.fields, recognition.columns))
            except RefevalError as problem:
                problems.append(problem)
    if any(fits.values()):
        return max(fits, key=fits.__getitem__)
    first_question = next(iter(questions()))
    if first_question in fits:  # Reading the truth will say what is wrong with it.
        return first_question
    raise problems[0]


def row_questions(
    tables: Tables, task: Task, question: str, mode: Mode, sampling: Sampling, by: Sequence[str]
) -> Prepared:
    """Check a data set's rows, and make a question of each one that `sampling` chooses."""
    rows, wording = _read_rows(tables, task, question, mode)
    is_chosen = np.zeros(rows.size, dtype=bool)
    splits = Categories.of(as_names(rows.roles.get("split") or constant(None, rows.size)))
    for members in splits.rows_by_name().values():
        is_chosen[members[sampling.choose(len(members))]] = True
    is_read = is_chosen | (np.arange(rows.size) < _ROWS_TO_READ_THE_TRUTH)
    rows = rows.take(np.flatnonzero(is_read))
    chosen = np.flatnonzero(is_chosen[is_read])

    _require_values(rows.take(chosen), wording)
    images = find_images(rows, rows.tags[_IMAGE], chosen, tables.storage, tables.image_folder)
    rows, uprights, size_findings = with_sizes(rows, [image.frame for image in images], chosen)
    side = Side(rows)
    truth = task.read_truth(rows, side.sizes)
    ids = own_ids(side) or made_up_ids(side, truth.hashes)
    in_pixels, of_files = _truth_by_file(task, side, truth)

    columns = {"id": ids.values, "dataset": constant(tables.storage.data_set.name, rows.size)}
    for role in ("split", "image", "width", "height", "query"):
        if role in rows.roles:
            columns[role] = rows.roles[role] if role in SIDES else as_names(rows.roles[role])
    columns["truth"] = as_list(truth.values)
    columns |= _tags(rows, task, ids.column, by)
    cells = {name: list(column) for name, column in columns.items()}
    texts = _texts(rows, wording)

    to_ask = []
    asked: Counter[Hashable] = Counter()
    for number in chosen.tolist():
        row = {name: cell[number] for name, cell in cells.items() if cell[number] is not ABSENT}
        same = (images[number].key, *texts[number].values())
        to_ask.append(
            RowQuestion(
                row=row,
                wording=wording,
                values=texts[number],
                image=images[number].source,
                truth_in_pixels=in_pixels[number],
                upright=uprights[number],
                repeat=asked[same],
            )
        )
        asked[same] += 1

    findings = [*rows.findings, *truth.findings, *of_files, *size_findings]
    paths = ({"id": ids.column} if ids.column else {}) | dict(rows.paths)
    paths["image"] = str(tables.parts[0].image_column)
    guesses = truth.settings if truth.guesses is None else truth.guesses
    return Prepared(to_ask, wording, findings, guesses, paths)


def _truth_by_file(task: Task, side: Side, truth: Truth) -> tuple[list[Any], list[Finding]]:
    """Convert to pixels the truth of each file that is in 0-1, and warn of files of another format.

    A row whose truth is in pixels already gets None.
    """
    truths = as_list(truth.values)
    in_pixels: list[Any] = [None] * side.size
    findings = []
    files = Categories.of(side.rows.tags[_FILE]).rows_by_name()
    for file, members in files.items():
        converted = task.truth_in_pixels([truths[row] for row in members], side.sizes[members])
        for row, value in zip(members.tolist(), converted or (), strict=False):
            in_pixels[row] = value
        if len(files) == 1 or len(members) < _ROWS_TO_SHOW_A_FORMAT or not truth.settings:
            continue
        with suppress(RefevalError):  # By itself, it may fit either way.
            alone = task.read_truth(side.rows.take(members), side.sizes[members]).settings
            if alone and alone != truth.settings:
                message = (
                    f"All files were read with {as_flags(truth.settings)}, and {file} by itself "
                    f"looks like {as_flags(alone)}. If they differ, give them as two data sets. "
                    "If not, give the setting."
                )
                findings.append(warning("files-differ", message))
    return in_pixels, findings


# Columns.


def _read_rows(tables: Tables, task: Task, question: str, mode: Mode) -> tuple[Rows, Wording]:
    """Sort all files' columns by role, with the images and the prompts' values among the tags."""
    data_set = tables.storage.data_set
    if mode.outline:
        cause = "an outline needs shards in the layout of RefCOCO's hub copy"
        raise RefevalError(cause, where=data_set.where("outline"), remedy="Leave it out.")

    shards = []
    wording = None
    for part in tables.parts:
        rows = _sorted_columns(part, tables.fields, task)
        if wording is None:
            prompt = Template(mode.prompt or task.default_prompt(question, rows))
            wording = Wording(prompt, Template(mode.system_prompt) if mode.system_prompt else None)
        tags = {**rows.tags, _IMAGE: part.images, _FILE: constant(rows.source, rows.size)}
        for name in wording.names:
            if name not in SIDES:
                tags[_VALUE + name] = _column_for_prompt(name, rows, part)
        shards.append(replace(rows, tags=tags))
    assert wording

    rows = own_rows(merge_shards(shards), data_set)
    if tables.splits and WHOLE in data_set.splits:
        if "split" not in rows.roles:
            cause = "--split is given, and it has no split column"
            raise RefevalError(cause, where=rows.source, remedy="Leave it out.")
        rows = in_splits(rows, tables.splits)
    if not rows.size:
        cause = "it has no rows of the splits that it is named for"
        raise RefevalError(cause, where=rows.source, remedy="Correct `splits`.")
    asked = [tuple(texts.values()) for texts in _texts(rows, wording)]
    return task.arrange_truth(rows, asked), wording


def _sorted_columns(part: Part, fields: Mapping[str, str], task: Task) -> Rows:
    _refuse_masks_in_parquet(part, fields)
    table = part.table
    listed = first_few(map(str, table.columns), 20)
    if not part.images:
        cause = f"no column holds the images; the columns are {listed}"
        raise RefevalError(cause, where=table.source, remedy="Name it with --field image=COLUMN.")
    for role, path in fields.items():
        if path != NO_COLUMN and table.column(path) is None:
            cause = f"--field {role} names {quote(path)}, and there is no such column"
            remedy = suggest(path, map(str, table.columns))
            raise RefevalError(cause, where=table.source, remedy=remedy)
    return truth_rows(table, fields, entry(task.name).recognition.columns)


def _refuse_masks_in_parquet(part: Part, fields: Mapping[str, str]) -> None:
    """Say so if the only truth may be among the columns of bytes, which tables are read without."""
    source = Path(part.table.source)
    if binary_kind(source) != "parquet":
        return
    has_truth = vocabulary().roles_among(part.table.columns) & {"truth", "either"}
    for name in parquet_image_columns(source):
        is_a_mask = "mask" in name.lower() and not (has_truth or "truth" in fields)
        if is_a_mask or name == fields.get("truth"):
            cause = f"its {name} is an image inside the table, and such a truth is not read"
            remedy = "Save the masks as files, and give their paths; or give RLE."
            raise RefevalError(cause, where=source, remedy=remedy)


def _column_for_prompt(name: str, rows: Rows, part: Part) -> Sequence[Any]:
    column = rows.roles.get("query") if name == "query" else part.table.column(name)
    if column is not None:
        return column
    columns = list(map(str, part.table.columns))
    if name == "query":
        cause = f"no column holds the query; the columns are {first_few(columns, 20)}"
        remedy = "Name it with --field query=COLUMN, or give a --prompt without {query}."
    else:
        cause = f"the prompt names {{{name}}}, and there is no such column"
        remedy = f"{suggest(name, columns)} For the text itself, write {{{{{name}}}}}."
    raise RefevalError(cause, where=part.table.source, remedy=remedy)


def _require_values(rows: Rows, wording: Wording) -> None:
    """Refuse rows without a query, and a column of the prompt that a row does not have at all."""
    for name in wording.names:
        lacking = []
        for row, cell in enumerate(rows.tags.get(_VALUE + name, ())):
            parts = structure_in(cell) if name == "query" else None
            if isinstance(parts, list) and len(parts) > 1 and isinstance(parts[0], str):
                remedy = f"Give each a row, or choose one with --field query={rows.paths[name]}.0."
                cause = f"it has {len(parts)} queries"
                raise RefevalError(cause, where=rows.locate(row), remedy=remedy)
            if cell is ABSENT or (name == "query" and not _as_text(cell).strip()):
                lacking.append(row)
        if lacking:
            cause = f"it has no {name} for the prompt ({count(len(lacking), 'such row')})"
            remedy = "Fill it in, or remove the row."
            raise RefevalError(cause, where=rows.locate(lacking[0]), remedy=remedy)


def _texts(rows: Rows, wording: Wording) -> list[dict[str, str]]:
    """Give for each row the texts that go into its prompts."""
    texts: list[dict[str, str]] = [{} for _ in range(rows.size)]
    for name in wording.names:
        for own, cell in zip(texts, rows.tags.get(_VALUE + name, ()), strict=False):
            own[name] = _as_text(cell)
    return texts


def _as_text(cell: Any) -> str:
    """Spell a cell for a prompt."""
    cell = unwrapped(cell)
    if isinstance(cell, list | tuple) and len(cell) == 1:
        cell = cell[0]
    if isinstance(cell, str):
        return cell
    if isinstance(cell, list | tuple | dict):
        return json.dumps(cell, ensure_ascii=False)
    return "" if is_nothing(cell) else str(as_names([cell])[0])


def _tags(rows: Rows, task: Task, id_column: str | None, by: Sequence[str]) -> dict[str, Any]:
    """Choose the columns that go with the replies, for slices.

    Those of an earlier model's replies and scores stay behind, or they would be taken for ours.
    """
    wanted = set()
    for field in by:
        wanted |= {plain_name(name.partition(".")[0]) for name in [field, *field.split("+")]}
        wanted.add(plain_name(field))
    scores = {name for names in task.recorded_scores.values() for name in names}
    other_ids = set(IDS) - {*OBJECT_IDS, id_column}
    roles_among = vocabulary().roles_among

    tags = {}
    for name, column in rows.tags.items():
        plain = plain_name(name)
        roles = roles_among([name])
        is_taken = plain in (*_TAKEN_NAMES, *other_ids) or "prediction" in roles
        if is_taken and plain in wanted - {"split", "id"}:
            cause = f"--by cannot use the column {name}, since the replies' rows have their own"
            raise RefevalError(cause, where=rows.source, remedy="Rename it.")
        if is_taken or name.startswith("\0"):
            continue
        is_a_side = roles & {"truth", "either"} or side_named(name) == "prediction"
        if plain in wanted:
            tags[name] = [None if cell is ABSENT else cell for cell in column]
        elif not (is_a_side or plain in (*scores, "correct", "correctness", "hit")):
            tags[name] = [cell if _is_label(cell) else ABSENT for cell in column]
    return tags


def _is_label(cell: Any) -> bool:
    return isinstance(cell, int | float) or (isinstance(cell, str) and len(cell) <= _LONGEST_TAG)
