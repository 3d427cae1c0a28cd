"""Read the items to judge: from a table, plain or in Coze's form, or from prompts and a folder."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path
from typing import Any

from refeval.core.columns import ABSENT, repeats_in
from refeval.core.errors import RefevalError, explaining_os_errors
from refeval.core.messages import Finding, count, first_few, natural_order, note, warning
from refeval.core.samples import SCOPES
from refeval.formats.images import is_image_name
from refeval.formats.sources import Reader
from refeval.formats.table import Table
from refeval.formats.text import read_lines
from refeval.formats.values import as_name, composed, is_nothing, structure_in, unicode_forms
from refeval.formats.vocabulary import plain_name
from refeval.tasks.judge.checks import Check, read_checks
from refeval.tasks.registry import vocabulary

# The column names for each role, in order of preference.
_COLUMN_NAMES = {
    "id": ("id", "prompt_id", "idx", "index"),
    "query": ("query", "prompt", "instruction", "text", "caption"),
    "reply_imgs": ("reply_imgs", "reply_img", "images", "image", "image_path", "image_url"),
    "source_imgs": ("source_imgs", "source_img", "source_images", "source_image"),
    "checks": ("checks",),
}
# The keys that an object may hold its images under, without underscores.
_IMAGE_KEYS = ("multipart", "image", "imageurl", "url")
# Coze wraps an address four times: in `multi_part`, a list, `image` and `url`. Twice that leaves
# room for other forms, and ends the search in a value that contains itself.
_MOST_WRAPPERS = 8

_ADDRESS = re.compile(r"(?i)https?://|data:")
_IMAGE_NUMBER = re.compile(r"[_-]\d+\Z")


@dataclass(frozen=True)
class Item:
    """A query, and the images that were made for it."""

    id: str
    query: str
    images: list[str]
    """Absolute paths, web addresses or data URIs."""
    sources: list[str] = field(default_factory=list)
    """The images that an edit started from."""
    checks: list[Check] | None = None
    """The item's own checks. Without them, the judge writes some."""
    tags: dict[str, Any] = field(default_factory=dict)
    tile: int | None = None
    """Which quarter of the image is meant, from 1, where that is a grid of four."""


def read_items(source: Any) -> list[Item]:
    """Read items from a path or from rows in memory. An item without an id is numbered."""
    return items_of(_read_tables(source), needs_images=True)


def read_prompts(source: Any) -> list[Item]:
    """Read items whose images are still to be found. A text file has a prompt on each line."""
    if isinstance(source, Path) and source.suffix.lower() == ".txt":
        prompts = [{"query": line} for _, line in read_lines(source)]
        tables = [Reader(vocabulary()).from_memory(prompts, str(source))]
    else:
        tables = _read_tables(source)
    return items_of(tables, needs_images=False)


def items_of(tables: list[Table], *, needs_images: bool) -> list[Item]:
    """Make an item of each row of these tables."""
    items: list[Item] = []
    for table in tables:
        for item in _items_in(table, needs_images=needs_images):
            items.append(replace(item, id=item.id or str(len(items))))
    _refuse_repeated_ids(items, tables[0].source)
    return items


def locate(image: str, folder: Path) -> str:
    """Make an image's path absolute, starting from `folder`. An address stays as it is."""
    if _ADDRESS.match(image):
        return image
    paths = [folder / name for name in unicode_forms(image.replace("\\", "/"))]
    path = next(filter(os.path.isfile, paths), paths[0])
    return str(path.absolute())


# Items from a table


def _read_tables(source: Any) -> list[Table]:
    reader = Reader(vocabulary())
    if not isinstance(source, Path):
        return [reader.from_memory(source, "the items in memory")]
    return reader._replace(reshape=_prompts_as_rows).read([source])


def _prompts_as_rows(document: Any, table: Table) -> Any:
    """Make rows of an object from each prompt to its image's path, as GenEval 2 asks for."""
    if not isinstance(document, Mapping) or document.keys() & _COLUMN_NAMES["reply_imgs"]:
        return document
    # A prompt may have several images, or null for one that could not be made.
    paths = {key: value if isinstance(value, list) else [value] for key, value in document.items()}
    named = [path for path in chain(*paths.values()) if path is not None]
    if not named or not all(isinstance(path, str) and is_image_name(path) for path in named):
        return document
    rows = []
    for prompt, of_prompt in paths.items():
        for path in of_prompt or [None]:
            # GenEval 2's script starts a path from where it is run.
            is_from_here = path and Path(path).is_file() and not (table.folder / path).is_file()
            image = locate(path, Path()) if is_from_here else path
            rows.append({"query": prompt, "reply_imgs": image})
    return rows


def _refuse_repeated_ids(items: list[Item], source: str) -> None:
    """Raise an error if two items have the same id in the same scope, such as a split."""
    scoped_ids = []
    for item in items:
        scope = tuple(str(item.tags.get(name)) for name in SCOPES)
        scoped_ids.append((item.id, scope))
    repeated = [item_id for item_id, _ in repeats_in(scoped_ids)]
    if repeated:
        cause = f"ids are repeated: {first_few(repeated)}"
        raise RefevalError(cause, where=source, remedy="Give each item its own.")


def _items_in(table: Table, *, needs_images: bool) -> Iterator[Item]:
    """Make an item of each row. Columns without a role become its tags."""
    if table.column("question_natural_language") is not None:
        cause = "it has a row for each question, as DSG-1k and DPG-Bench do"
        raise RefevalError(cause, where=table.source, remedy="Give it as --checks FILE.")
    columns = _columns_by_role(table)
    _require_column("query", columns, table)
    if needs_images:
        _require_column("reply_imgs", columns, table)

    for number, values in enumerate(zip(*table.columns.values(), strict=True)):
        row = dict(zip(table.columns, values, strict=True))
        cells = {role: row.pop(column) for role, column in columns.items()}
        tags = {str(name): value for name, value in row.items() if value is not ABSENT}
        query = _query_text(cells["query"])
        if not query:
            remedy = "Give the prompt of the image."
            raise RefevalError("it has no query", where=table.locate(number), remedy=remedy)
        yield Item(
            id=as_name(cells.get("id")) or "",
            query=query,
            images=_locate_images(cells.get("reply_imgs"), table.folder),
            sources=_locate_images(cells.get("source_imgs"), table.folder),
            checks=_own_checks(cells.get("checks"), table.locate(number)),
            tags=tags,
        )


def _columns_by_role(table: Table) -> dict[str, str]:
    """Find the column for each role that has one. A name may be in braces, as in `{{query}}`."""
    by_plain_name = {plain_name(str(name).strip("{} ")): name for name in table.columns}
    columns = {}
    for role, names in _COLUMN_NAMES.items():
        present = [name for name in names if name in by_plain_name]
        if present:
            columns[role] = by_plain_name[present[0]]
    return columns


def _require_column(role: str, columns: dict[str, str], table: Table) -> None:
    if role not in columns:
        names = first_few(map(str, table.columns), limit=20)
        cause = f"it has no column {role}; the columns are {names}"
        remedy = "Add it. For a file of prompts alone, give --images DIR."
        raise RefevalError(cause, where=table.source, remedy=remedy)


def _query_text(cell: Any) -> str:
    """Read a query, which is text or an object with `text`. Empty if the cell has neither."""
    structure = structure_in(cell)
    if isinstance(structure, Mapping) and "text" in structure:
        cell = structure["text"]
    if cell is ABSENT or cell is None or isinstance(cell, Mapping):
        return ""
    return str(cell).strip()


def _own_checks(cell: Any, where: str) -> list[Check] | None:
    if is_nothing(cell):
        return None
    try:
        return read_checks(cell, judged=False) or None
    except ValueError as error:
        raise RefevalError(str(error), where=where, remedy="Correct that check.") from error


def _locate_images(cell: Any, folder: Path) -> list[str]:
    return [locate(image, folder) for image in _unwrap_images(cell, depth=0)]


def _unwrap_images(value: Any, depth: int) -> Iterator[str]:
    """Yield the paths and addresses in a value, from inside its lists and objects."""
    value = structure_in(value)
    may_unwrap = depth < _MOST_WRAPPERS
    if may_unwrap and isinstance(value, Mapping):
        yield from _unwrap_images(_under_image_key(value), depth + 1)
    elif may_unwrap and isinstance(value, list | tuple):
        for part in value:
            yield from _unwrap_images(part, depth + 1)
    elif not is_nothing(value):
        yield str(value).strip()


def _under_image_key(wrapper: Mapping[Any, Any]) -> Any:
    values = {plain_name(str(key)).replace("_", ""): value for key, value in wrapper.items()}
    for key in _IMAGE_KEYS:
        if values.get(key):
            return values[key]
    return None


# Items from prompts and a folder of images


def one_item_per_image(prompts: list[Item], folder: Path) -> tuple[list[Item], list[Finding]]:
    """Pair the prompts with the folder's images. A prompt without one is still an item."""
    ids = {_without_zeros(prompt.id) for prompt in prompts}
    with explaining_os_errors("read", folder):
        images_by_id = _images_by_id(folder, ids)
    if ids.isdisjoint(images_by_id):
        examples = first_few(ids, limit=3)
        remedy = f"Name each image, or its folder, after its prompt's id: {examples}."
        raise RefevalError("none of its images belongs to a prompt", where=folder, remedy=remedy)

    items = []
    for prompt in prompts:
        files = images_by_id.get(_without_zeros(prompt.id), [])
        item = replace(prompt, images=[], tags=prompt.tags | {"prompt_id": prompt.id})
        if not files:
            items.append(item)
        for file in files:
            item_id = prompt.id
            if len(files) > 1:
                name = file.relative_to(folder).as_posix().removeprefix(f"{prompt.id}/")
                item_id = f"{prompt.id}/{name}"
            items.append(replace(item, id=item_id, images=[str(file.absolute())]))
    return items, list(_unused_images(images_by_id, ids, folder))


def _unused_images(
    images_by_id: Mapping[str, list[Path]], ids: set[str], folder: Path
) -> Iterator[Finding]:
    """Tell of the images that belong to no prompt, which may show that all are numbered wrongly."""
    unused = [file for key, files in images_by_id.items() if key not in ids for file in files]
    message = ""
    if unused:
        names = first_few((file.relative_to(folder).as_posix() for file in unused), 3)
        message = f"No prompt has the id of {count(len(unused), 'image')}: {names}. "
    counts_from_zero = ids == set(map(str, range(len(ids))))
    if counts_from_zero and not images_by_id.get("0") and images_by_id.get("1"):
        message += (
            "The prompts are numbered from 0, and the images start at 1, so each may be judged "
            "against the next one's prompt. If so, rename them or give the prompts an id column."
        )
        yield warning("images-unmatched", message)
    elif unused:
        yield note("images-unmatched", message + "They are left out.")


def _images_by_id(folder: Path, ids: set[str]) -> dict[str, list[Path]]:
    """Group a folder's images by prompt: `ID.png`, `ID_2.png`, or anything in the folder `ID`."""
    images: dict[str, list[Path]] = defaultdict(list)
    for entry in sorted(folder.iterdir(), key=lambda path: natural_order(path.name)):
        if entry.is_dir():
            # GenEval's script saves all of a prompt's images once more, as one grid.
            files = [path for path in entry.rglob("*") if _is_image(path) and path.stem != "grid"]
            images[_without_zeros(entry.name)] += sorted(files)
        elif _is_image(entry):
            prompt_id = _without_zeros(entry.stem)
            if prompt_id not in ids:
                prompt_id = _without_zeros(_IMAGE_NUMBER.sub("", entry.stem))
            images[prompt_id].append(entry)
    return images


def _without_zeros(name: str) -> str:
    """Drop leading zeros, so that `007.png` belongs to prompt 7."""
    return composed(name).lstrip("0") or "0"


def _is_image(path: Path) -> bool:
    return is_image_name(path.name) and not path.name.startswith(".")
