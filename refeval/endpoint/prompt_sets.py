"""Read the public prompt sets as they are published, and find the images made for them."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from refeval.core.errors import RefevalError, explaining_os_errors
from refeval.core.messages import Finding, count, first_few, note, quote, warning
from refeval.endpoint.items import Item, items_of, one_item_per_image
from refeval.endpoint.judge_prompts import as_data
from refeval.formats.arrow_tables import arrow_files, arrow_rows
from refeval.formats.images import is_image_name
from refeval.formats.sources import Reader
from refeval.formats.table import Table
from refeval.formats.values import as_name, composed, is_nothing, structure_in
from refeval.tasks.judge.checks import Check, without_bad_parents
from refeval.tasks.judge.findings import parents_dropped
from refeval.tasks.registry import vocabulary

_Row = Mapping[str, Any]
_Rows = Iterator[tuple[str, _Row]]
"""Each row after its place in its file, for messages."""

# A category that is not listed, such as `global` or `count`, is an attribute.
_DIMENSION_OF_CATEGORY = {
    "entity": "subject",
    "object": "subject",
    "relation": "structure",
    "position": "structure",
    "verb": "structure",
}
# A spreadsheet with a decimal comma saves `1,2` as `1.2`.
_BETWEEN_PARENTS = re.compile(r"[,;.]")
_NO_PARENT = ("0", "")
_SOURCE_AND_NUMBER = re.compile(r"(?P<source>.+)_\d+")
_HOW_MANY = re.compile(r"How many (?P<things>.+) are in the image\?")
_PLACE_OF_AN_EDIT = ("task_type", "instruction_language", "key")
_SOURCE_SUFFIX = "_SRCIMG"


class PromptSet(NamedTuple):
    """Prompts that have no images yet."""

    prompts: list[Item]
    findings: list[Finding]
    may_have_grids: bool = False
    is_of_edits: bool = False


class _Layout(NamedTuple):
    """One published form of a prompt set."""

    name: str
    columns: tuple[str, ...]
    """The first tells it from the other layouts."""
    read: Callable[[_Rows], PromptSet]
    judges: str
    """What its papers judge with."""
    optional_columns: tuple[str, ...] = ()


def read_prompt_set(path: Path) -> PromptSet:
    """Read a public prompt set, which is known by its columns, or a table of the user's checks."""
    tables = _read_tables(path)
    for layout in _LAYOUTS:
        if tables[0].column(layout.columns[0]) is not None:
            found = layout.read(_rows_in(tables, layout))
            message = (
                f"These are the prompts of {layout.name}. A number is comparable with a paper's "
                f"only under the paper's judge and its way of asking: {layout.judges}."
            )
            return found._replace(findings=[*found.findings, note("other-judge", message)])

    if tables[0].column("checks") is None:
        columns = first_few(map(str, tables[0].columns), limit=20)
        cause = f"it is no prompt set that refeval knows; its columns are {columns}"
        remedy = "Give DSG-1k, DPG-Bench, GenEval 2, GEdit-Bench, or a table with query and checks."
        raise RefevalError(cause, where=path, remedy=remedy)
    return PromptSet(items_of(tables, needs_images=False), [])


def _read_tables(path: Path) -> list[Table]:
    reader = Reader(vocabulary())
    files = arrow_files(path)
    if files:
        return [reader.from_memory(arrow_rows(files), str(path))]
    return reader.read([path])


def _rows_in(tables: Sequence[Table], layout: _Layout) -> _Rows:
    for table in tables:
        columns = {}
        for name in (*layout.columns, *layout.optional_columns):
            column = table.column(name)
            if column is not None:
                columns[name] = column
            elif name in layout.columns:
                cause = f"it looks like {layout.name}, and has no column {name}"
                raise RefevalError(cause, where=table.source, remedy="Use the file as published.")
        for number, values in enumerate(zip(*columns.values(), strict=True)):
            yield table.locate(number), dict(zip(columns, values, strict=True))


def _required(row: _Row, name: str, where: str) -> str:
    value = as_name(row[name])
    if value is None:
        raise RefevalError(f"its {name} is empty", where=where, remedy="Correct that row.")
    return value


def _check(check_id: str, question: str, category: Any, parents: Sequence[str] = ()) -> Check:
    name = (as_name(category) or "").lower()
    dimension = _DIMENSION_OF_CATEGORY.get(name, "attribute")
    return Check(check_id, dimension, question, tuple(parents), category=name)


# DSG-1k and DPG-Bench: a row for each question.


def _read_questions(rows: _Rows) -> PromptSet:
    queries: dict[str, str] = {}
    checks: dict[str, dict[str, Check]] = {}
    for where, row in rows:
        prompt_id = _required(row, "item_id", where)
        check_id = _required(row, "proposition_id", where)
        queries.setdefault(prompt_id, _required(row, "text", where))
        if check_id in checks.setdefault(prompt_id, {}):
            cause = f"{quote(prompt_id)} has the proposition_id {check_id} twice"
            raise RefevalError(cause, where=where, remedy="Remove or renumber one.")
        written = _BETWEEN_PARENTS.split(as_name(row["dependency"]) or "")
        parents = [parent for parent in map(str.strip, written) if parent not in _NO_PARENT]
        question = _required(row, "question_natural_language", where)
        checks[prompt_id][check_id] = _check(check_id, question, row.get("category_broad"), parents)

    prompts = []
    mended = []
    has_sources = all(map(_SOURCE_AND_NUMBER.fullmatch, queries))
    for prompt_id, query in queries.items():
        # A language model wrote these.
        sound, dropped = without_bad_parents(list(checks[prompt_id].values()))
        if dropped:
            mended.append(prompt_id)
        tags = {"prompt_source": prompt_id.rpartition("_")[0]} if has_sources else {}
        prompts.append(Item(prompt_id, query, [], checks=sound, tags=tags))
    findings = [parents_dropped(mended)] if mended else []
    findings += _lost_zeros(checks)
    return PromptSet(prompts, findings, may_have_grids=True)


def _lost_zeros(checks: Mapping[str, Mapping[str, Check]]) -> list[Finding]:
    """Warn of parents that a spreadsheet took for one number: it saves `1,10` as `1,1`."""
    suspects = []
    for prompt_id, own in checks.items():
        for check in own.values():
            if (
                len(check.parents) == 2
                and len(set(check.parents)) == 1
                and f"{check.parents[1]}0" in own
            ):
                suspects.append(f"{prompt_id}/{check.id}")
    if not suspects:
        return []
    message = (
        f"These questions name one parent twice: {first_few(suspects, 3)}. A spreadsheet saves "
        "1,10 as 1,1. Use the original file, or format the column `dependency` as text."
    )
    return [warning("parents-dropped", message)]


# GenEval 2: a row for each prompt, with questions and their answers.


def _read_answers(rows: _Rows) -> PromptSet:
    prompts = []
    for number, (where, row) in enumerate(rows):
        pairs = structure_in(row["vqa_list"])
        if not (isinstance(pairs, list) and pairs and all(map(_is_question_and_answer, pairs))):
            cause = "its vqa_list is no list of [question, answer]"
            raise RefevalError(cause, where=where, remedy="Correct that row.")
        skills = structure_in(row.get("skills"))
        if is_nothing(skills):
            skills = [None] * len(pairs)
        if not isinstance(skills, list) or len(skills) != len(pairs):
            cause = f"it has {count(len(pairs), 'question')}, and not a skill for each"
            raise RefevalError(cause, where=where, remedy="Correct that row.")

        checks: list[Check] = []
        for (question, answer), skill in zip(pairs, skills, strict=True):
            asked = _as_yes_or_no(question.strip(), as_name(answer) or "")
            checks.append(_check(str(len(checks) + 1), asked, skill))
        tags = {} if is_nothing(row.get("atom_count")) else {"atom_count": row["atom_count"]}
        query = _required(row, "prompt", where)
        prompts.append(Item(str(number), query, [], checks=checks, tags=tags))
    return PromptSet(prompts, [])


def _is_question_and_answer(pair: Any) -> bool:
    is_pair = isinstance(pair, list) and len(pair) == 2
    return is_pair and isinstance(pair[0], str) and all(map(as_name, pair))


def _as_yes_or_no(question: str, answer: str) -> str:
    """Word a question so that yes means that the image gives this answer."""
    if answer.lower() == "yes":
        return question
    how_many = _HOW_MANY.fullmatch(question)
    if how_many:
        return f"Is the number of {how_many['things']} in the image exactly {answer}?"
    return f"Is {as_data(answer)} the right answer to {as_data(question)} for this image?"


# GEdit-Bench: a row for each instruction, and no checks.


def _read_edits(rows: _Rows) -> PromptSet:
    prompts: dict[str, Item] = {}
    for where, row in rows:
        tags = {name: _required(row, name, where) for name in _PLACE_OF_AN_EDIT}
        # A key comes once in each language.
        item_id = f"{tags['instruction_language']}/{tags['key']}"
        if item_id in prompts:
            remedy = "Keep one row for each key and language."
            raise RefevalError(f"{quote(item_id)} comes twice", where=where, remedy=remedy)
        if not is_nothing(row.get("Intersection_exist")):
            tags["Intersection_exist"] = row["Intersection_exist"]
        prompts[item_id] = Item(item_id, _required(row, "instruction", where), [], tags=tags)
    return PromptSet(list(prompts.values()), [], is_of_edits=True)


_LAYOUTS = (
    _Layout(
        "DSG-1k or DPG-Bench",
        ("question_natural_language", "item_id", "text", "proposition_id", "dependency"),
        _read_questions,
        "PaLI or mPLUG-large for DSG-1k, and mPLUG-large for DPG-Bench",
        ("category_broad",),
    ),
    _Layout(
        "GenEval 2",
        ("vqa_list", "prompt"),
        _read_answers,
        "Qwen3-VL-8B-Instruct, which is asked for a count and not whether one is right",
        ("skills", "atom_count"),
    ),
    _Layout(
        "GEdit-Bench",
        ("instruction_language", "key", "instruction", "task_type"),
        _read_edits,
        "GPT-4.1 or Qwen2.5-VL-72B, with VIEScore's ratings from 0 to 10",
        ("Intersection_exist",),
    ),
)


# Their images.


def with_images_in(prompt_set: PromptSet, folder: Path) -> tuple[list[Item], list[Finding]]:
    """Pair the prompts with a folder's images. A prompt without one is still an item."""
    if not prompt_set.is_of_edits:
        return one_item_per_image(prompt_set.prompts, folder)

    if (folder / "fullset").is_dir():
        folder /= "fullset"
    with explaining_os_errors("read", folder):
        files = [file for file in folder.glob("*/*/*") if is_image_name(file.name)]
    by_name = {(*file.parts[-3:-1], file.stem): str(file.absolute()) for file in sorted(files)}
    items = [_with_edited_image(prompt, by_name, folder) for prompt in prompt_set.prompts]

    # Most models are run on one of the languages.
    languages = {item.tags["instruction_language"] for item in items if item.images}
    if not languages:
        remedy = "Save each as fullset/TASK/LANGUAGE/KEY.png, beside KEY_SRCIMG.png."
        raise RefevalError("none of its images belongs to a prompt", where=folder, remedy=remedy)
    kept = [item for item in items if item.tags["instruction_language"] in languages]
    if len(kept) == len(items):
        return items, []
    message = (
        f"The folder has images for {first_few(languages)} alone, so the "
        f"{count(len(items) - len(kept), 'instruction')} in other languages are left out."
    )
    return kept, [note("prompts-left-out", message)]


def _with_edited_image(prompt: Item, by_name: Mapping[tuple[str, ...], str], folder: Path) -> Item:
    task, language, key = (prompt.tags[name] for name in _PLACE_OF_AN_EDIT)
    image = by_name.get((task, language, key))
    # A source that is not there fails its item, by this name.
    expected = folder.absolute() / task / language / f"{key}{_SOURCE_SUFFIX}.png"
    source = by_name.get((task, language, key + _SOURCE_SUFFIX), str(expected))
    return replace(prompt, images=[image] if image else [], sources=[source])


def with_checks_from(
    prompt_set: PromptSet, items: Sequence[Item], where: Path
) -> tuple[list[Item], list[Finding]]:
    """Give each item the checks and the categories of the prompt that has its query."""
    by_query: dict[str, dict[str, Item]] = {}
    for prompt in prompt_set.prompts:
        by_query.setdefault(_plain(prompt.query), {})[prompt.id] = prompt
    unknown = [quote(item.query, 40) for item in items if _plain(item.query) not in by_query]
    if unknown:
        cause = f"it lacks the queries of {count(len(unknown), 'item')}: {first_few(unknown, 3)}"
        raise RefevalError(cause, where=where, remedy="Give each query as the prompt set has it.")

    joined = []
    for item in items:
        # Where two prompts have one text, the id tells which is meant.
        candidates = by_query[_plain(item.query)]
        named = candidates.get(as_name(item.tags.get("prompt_id")) or item.id)
        prompt = named or next(iter(candidates.values()))
        tags = {"prompt_id": prompt.id} | prompt.tags | item.tags
        joined.append(replace(item, checks=prompt.checks or item.checks, tags=tags))

    left_out = by_query.keys() - {_plain(item.query) for item in items}
    if not left_out:
        return joined, []
    message = (
        f"{len(left_out):,} of the set's {count(len(by_query), 'prompt')} have no image and are "
        f"left out: {first_few((quote(query, 40) for query in left_out), 3)}. "
        "The scores are not those of the whole set."
    )
    return joined, [warning("prompts-left-out", message)]


def _plain(query: str) -> str:
    return " ".join(composed(query).split())
