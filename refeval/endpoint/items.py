"""What is to be judged: from a table, plainly or in Coze's form, or from prompts and a folder of images."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from refeval.core.columns import ABSENT, repeats_in
from refeval.core.errors import RefevalError, explaining_os_errors
from refeval.core.messages import first_few, natural_order
from refeval.formats.images import is_image_name
from refeval.formats.sources import Reader
from refeval.formats.table import Table
from refeval.formats.text import read_lines
from refeval.formats.values import as_name, is_nothing, structure_in
from refeval.formats.vocabulary import plain_name
from refeval.scoring.ids import SCOPES
from refeval.tasks.judge.checks import Check, read_checks
from refeval.tasks.registry import vocabulary

_NAMES = {
    "id": ("id", "prompt_id", "idx", "index"),
    "query": ("query", "prompt", "instruction", "text", "caption"),
    "reply_imgs": ("reply_imgs", "reply_img", "images", "image", "image_path", "image_url"),
    "source_imgs": ("source_imgs", "source_img", "source_images", "source_image"),
    "checks": ("checks",),
}


@dataclass(frozen=True)
class Item:
    id: str
    query: str
    images: list[str]
    """Absolute paths, web addresses or data URIs."""
    sources: list[str] = field(default_factory=list)
    checks: list[Check] | None = None
    tags: dict[str, Any] = field(default_factory=dict)


def read_items(source: Any, image_folder: Path | None) -> list[Item]:
    """`source` is a path, or rows in memory."""
    reader = Reader(vocabulary())
    if not isinstance(source, Path):
        tables = [reader.from_memory(source, "the items in memory")]
    elif image_folder and source.suffix.lower() == ".txt":
        tables = [
            reader.from_memory([{"query": line} for _, line in read_lines(source)], str(source))
        ]
    else:
        tables = reader.read([source])
    items = [item for table in tables for item in _items_in(table, needs_images=not image_folder)]
    items = [replace(item, id=item.id or str(number)) for number, item in enumerate(items)]
    if repeated := repeats_in(
        (item.id, *(str(item.tags.get(scope)) for scope in SCOPES)) for item in items
    ):
        cause = f"ids are repeated: {first_few(key[0] for key in repeated)}"
        raise RefevalError(cause, where=tables[0].source, remedy="Give each item its own.")
    return list(_one_per_image(items, image_folder)) if image_folder else items


def _items_in(table: Table, *, needs_images: bool) -> Iterator[Item]:
    by_plain_name = {plain_name(str(name).strip("{} ")): name for name in table.columns}
    known = {
        role: [by_plain_name[name] for name in names if name in by_plain_name]
        for role, names in _NAMES.items()
    }
    roles = {role: columns[0] for role, columns in known.items() if columns}
    for role in ("query", *["reply_imgs"] * needs_images):
        if role not in roles:
            cause = (
                f"it has no column {role}; the columns are {first_few(map(str, table.columns), 20)}"
            )
            raise RefevalError(
                cause,
                where=table.source,
                remedy="Add it. For a file of prompts alone, give --images DIR.",
            )
    for number, values in enumerate(zip(*table.columns.values(), strict=True)):
        row = dict(zip(table.columns, values, strict=True))
        name, query, images, sources, checks = (
            row[roles[role]] if role in roles else None for role in _NAMES
        )
        if not (text := _text(query)):
            raise RefevalError(
                "it has no query",
                where=table.locate(number),
                remedy="Give the prompt of the image.",
            )
        try:
            own = None if is_nothing(checks) else read_checks(checks, judged=False) or None
        except ValueError as error:
            raise RefevalError(
                str(error), where=table.locate(number), remedy="Correct that check."
            ) from error
        tags = {
            str(key): value
            for key, value in row.items()
            if key not in roles.values() and value is not ABSENT
        }
        places = (
            [locate(each, table.folder) for each in _images(side)] for side in (images, sources)
        )
        yield Item(as_name(name) or "", text, next(places), next(places), own, tags)


def _text(value: Any) -> str:
    stored = structure_in(value)
    if isinstance(stored, Mapping) and "text" in stored:
        value = stored["text"]
    return (
        "" if value is ABSENT or value is None or isinstance(value, Mapping) else str(value).strip()
    )


def _images(value: Any, depth: int = 0) -> list[str]:
    value = structure_in(value)
    if isinstance(value, Mapping) and depth < 8:
        inner = {plain_name(str(key)).replace("_", ""): item for key, item in value.items()}
        return _images(
            next(
                (inner[key] for key in ("multipart", "image", "imageurl", "url") if inner.get(key)),
                None,
            ),
            depth + 1,
        )
    if isinstance(value, list | tuple) and depth < 8:
        return [image for each in value for image in _images(each, depth + 1)]
    return [] if is_nothing(value) else [str(value).strip()]


def locate(image: str, folder: Path) -> str:
    return (
        image
        if re.match(r"(?i)https?://|data:", image)
        else str((folder / image.replace("\\", "/")).absolute())
    )


def _one_per_image(prompts: list[Item], folder: Path) -> Iterator[Item]:
    """A prompt's images are `ID.png`, `ID_2.png`, or anything in the folder `ID`. Leading zeros do not count."""

    def plain(name: str) -> str:
        return name.lstrip("0") or "0"

    ids = {plain(prompt.id) for prompt in prompts}
    found: dict[str, list[Path]] = defaultdict(list)
    with explaining_os_errors("read", folder):
        for entry in sorted(folder.iterdir(), key=lambda path: natural_order(path.name)):
            if entry.is_dir():
                found[plain(entry.name)] += sorted(
                    p for p in entry.rglob("*") if _is_image_file(p.name) and p.stem != "grid"
                )
            elif _is_image_file(entry.name):
                name = plain(entry.stem)
                found[name if name in ids else plain(re.sub(r"[_-]\d+\Z", "", entry.stem))].append(
                    entry
                )
    if ids.isdisjoint(found):
        remedy = f"Name each image, or its folder, after its prompt's id: {first_few(ids, 3)}."
        raise RefevalError("none of its images belongs to a prompt", where=folder, remedy=remedy)
    for prompt in prompts:
        files = found.get(plain(prompt.id), [])
        tagged = replace(prompt, tags=prompt.tags | {"prompt_id": prompt.id})
        if len(files) < 2:
            yield replace(tagged, images=[str(file.absolute()) for file in files])
            continue
        for file in files:
            name = file.relative_to(folder).as_posix().removeprefix(f"{prompt.id}/")
            yield replace(tagged, id=f"{prompt.id}/{name}", images=[str(file.absolute())])


def _is_image_file(name: str) -> bool:
    return is_image_name(name) and not name.startswith(".")
