"""The images of a data set's rows: in files, at addresses, or inside the table itself."""

import base64
import binascii
import hashlib
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from refeval.core.errors import RefevalError
from refeval.core.messages import quote, suggest
from refeval.formats.arrow_tables import parquet_batches, parquet_image_columns
from refeval.formats.binary_tables import binary_kind
from refeval.formats.images import image_key, is_image_name
from refeval.formats.table import Table, find_key
from refeval.formats.values import as_name, first_values, structure_in, unicode_forms
from refeval.formats.vocabulary import CONTEXT, plain_name, side_named

# Few, since each holds its image.
_ROWS_AT_A_TIME = 16
_WEB_ADDRESS = re.compile(r"(?i)https?://")
# Beside a column of names, other bytes may as well be a crop or an embedding.
_NAMES_A_PICTURE = re.compile(
    r"(decoded_)?(images?|img|screenshot|photo|picture|frame|jpe?g|png)(_bytes|_data)?|bytes"
)
_IDS_OF_IMAGES = ("image_id", "img_id", "imgid")
# How PNG, JPEG, GIF and WebP start in base64. No path goes on so for 60 characters without a dot.
_BASE64 = re.compile(r"(?:data:[^,]*,|(?=iVBORw0K|/9j/|R0lGOD|UklGR))([\w+/=\s]{60,}+)\Z")


class InParquet(NamedTuple):
    """Where a Parquet file holds an image."""

    file: Path
    column: str
    row: int


class Named(NamedTuple):
    """An image's name as a row writes it, and the folder of that row's table."""

    name: str
    beside: Path


class Address(NamedTuple):
    """An image on the web."""

    url: str


ImageSource = Named | Path | Address | InParquet | bytes | None
"""`Named` becomes a Path once its file is found. None is a row without an image."""


class Part(NamedTuple):
    """One file of a data set."""

    table: Table
    images: list[ImageSource]
    """One for each row, or none if no column holds images."""
    image_column: str | None


def with_images(table: Table, field: str | None) -> Part:
    """Find each row's image, and give the table a column `image` of short names if it lacks one.

    `field` is the column that the user has named.
    """
    stored = _stored_column(table, field)
    column = _naming_column(table, None if stored else field)
    if stored and (field or not column or _NAMES_A_PICTURE.fullmatch(plain_name(stored))):
        file = Path(table.source)
        sources: list[ImageSource] = []
        rows = [
            row + sum(place <= row for place in table.rows_left_out) for row in range(table.size)
        ]
        sources += [InParquet(file, stored, row) for row in rows]
        if not column or plain_name(column) not in CONTEXT["image"]:
            names = list(table.column(column or "") or ()) or _names_in(file, stored, rows)
            table.columns["image"] = names
        return Part(table, sources, stored)

    cells = list(table.column(column or "") or ())
    sources = [_source_in(cell, table, row) for row, cell in enumerate(cells)]
    holds_images = any(isinstance(source, bytes) for source in sources)
    are_names = not holds_images and all(isinstance(cell, str | int) for cell in cells)
    if column and (field or plain_name(column) not in CONTEXT["image"] or not are_names):
        if holds_images:
            table.columns.pop(column, None)
        table.columns["image"] = list(map(_name_of, sources))
    return Part(table, sources, column)


def load_stored(sources: Iterable[ImageSource]) -> Iterator[ImageSource]:
    """Yield each source, with what a Parquet cell holds in place of the cell.

    A file is read once, if its rows come in order.
    """
    cells: Iterator[Any] = iter(())
    position = InParquet(Path(), "", -1)
    cell = None
    for source in sources:
        if not isinstance(source, InParquet):
            yield source
            continue
        if source[:2] != position[:2] or source.row < position.row:
            cells = _cells(source.file, source.column)
            position = source._replace(row=-1)
        for _ in range(source.row - position.row):
            cell = next(cells)
        position = source
        yield _unwrapped(cell, source.file.parent)


class ImageFinder:
    """Finds the files that rows name: by their paths or, in a folder of images, by their names."""

    def __init__(self, folders: Sequence[Path]) -> None:
        self._folders = folders

    def places(self, image: Named) -> list[Path]:
        """List the folders that are searched for an image."""
        return list(dict.fromkeys([*self._folders, image.beside, Path()]))

    def with_files(self, images: Sequence[ImageSource]) -> list[ImageSource]:
        """Replace each name by its file, where exactly one can be meant."""
        named = dict.fromkeys(image for image in images if isinstance(image, Named))
        files = {image: self._by_path(image) for image in named}
        # `a/1.jpg` and `b/1.jpg` are two images, so one file cannot stand for both.
        claimed = {file: _as_path(image).parent for image, file in files.items() if file}
        for image, file in files.items():
            candidates = [] if file else self.candidates(image)
            folder = _as_path(image).parent
            if len(candidates) == 1 and claimed.setdefault(candidates[0], folder) == folder:
                files[image] = candidates[0]
        return [files[image] or image if isinstance(image, Named) else image for image in images]

    def candidates(self, image: Named) -> list[Path]:
        """List the files that may be meant by another machine's path, or by COCO's number."""
        written = _as_path(image)
        own_folders = [folder / written.parent for folder in self._folders]
        if (
            written.parent.parts
            and not written.is_absolute()
            and any(map(os.path.isdir, own_folders))
        ):
            return []  # Its folder is here, and lacks it.
        files = [
            file.path
            for file in self._by_key.get(image_key(written.name), ())
            if file.fits(written)
        ]
        return list({file.resolve(): file for file in reversed(files)}.values())

    def _by_path(self, image: Named) -> Path | None:
        # Unlike pathlib, os.path never raises on an odd name.
        names = unicode_forms(str(_as_path(image)))
        paths = (folder / name for folder in self.places(image) for name in names)
        return next(filter(os.path.isfile, paths), None)

    @cached_property
    def _by_key(self) -> Mapping[str, list["_File"]]:
        files = defaultdict(list)
        for folder in self._folders:
            for place, _, names in os.walk(folder):
                folders = Path(place).relative_to(folder).parts
                for name in filter(is_image_name, names):
                    files[image_key(name)].append(_File(Path(place, name), folders))
        return files


class _File(NamedTuple):
    """An image's file, and the folders between it and the one that is searched."""

    path: Path
    folders: tuple[str, ...]

    def fits(self, written: PurePosixPath) -> bool:
        """Tell whether a row's path may mean this file: neither names another folder or format."""
        if is_image_name(written.name) and written.suffix.lower() != self.path.suffix.lower():
            return False  # A PNG of the same name is usually the mask.
        pairs = zip(reversed(self.folders), reversed(written.parent.parts), strict=False)
        return all(own == other for own, other in pairs)


def _as_path(image: Named) -> PurePosixPath:
    return PurePosixPath(os.path.expanduser(image.name.replace("\\", "/")))  # noqa: PTH111


# Columns.


def _stored_column(table: Table, field: str | None) -> str | None:
    """Name the column in which a Parquet file holds the images, if it has one."""
    if table.in_memory or binary_kind(Path(table.source)) != "parquet":
        return None
    columns = dict.fromkeys(parquet_image_columns(Path(table.source)))
    for name in [field] if field else CONTEXT["image"]:
        key: str | None = find_key(columns, name)
        if key:
            return key
    others = [name for name in columns if _may_be_the_image(name)]
    return others[0] if len(others) == 1 and not field else None


def _naming_column(table: Table, field: str | None) -> str | None:
    """Name the column that names the images: the user's, a usual one, or the only one that does."""
    if field and table.column(field) is None:
        cause = f"--field image names {quote(field)}, and there is no such column"
        remedy = suggest(field, map(str, table.columns))
        raise RefevalError(cause, where=table.source, remedy=remedy)
    if field:
        return find_key(table.columns, field) or field
    keys = [find_key(table.columns, name) for name in CONTEXT["image"]]
    usual = [str(key) for key in keys if key and first_values(table.columns[key], 1)]
    if usual and plain_name(usual[0]) not in _IDS_OF_IMAGES:
        return usual[0]

    candidates = []
    for name, cells in table.columns.items():
        values = first_values(cells)
        are_images = all(isinstance(value, str) and is_image_name(value) for value in values)
        if values and are_images and _may_be_the_image(str(name)):
            candidates.append(name)
    return candidates[0] if len(candidates) == 1 else next(iter(usual), None)


def _may_be_the_image(column: str) -> bool:
    return not re.search("mask|seg|depth", column.lower()) and side_named(column) is None


# Cells.


def _cells(file: Path, column: str) -> Iterator[Any]:
    for batch in parquet_batches(file, [column], size=_ROWS_AT_A_TIME):
        for row in batch:
            yield row[column]


def _names_in(file: Path, column: str, rows: Sequence[int]) -> list[str | None]:
    """Name a Parquet file's images by their stored paths or, if those repeat, their content."""
    paths = []
    digests = []
    for cell in _cells(file, column):
        paths.append(as_name(cell.get("path")) if isinstance(cell, Mapping) else None)
        digests.append(_name_of(_unwrapped(cell, file.parent)))
    paths_tell = all(paths) and len(set(paths)) == len(set(zip(paths, digests, strict=True)))
    names = paths if paths_tell else digests
    return [names[row] for row in rows]


def _source_in(cell: Any, table: Table, row: int) -> ImageSource:
    value = structure_in(cell)
    if isinstance(value, list | tuple) and len(value) > 1:
        cause = f"it has {len(value)} images, and a sample has one"
        remedy = "Name the one to show with --field image=COLUMN.0."
        raise RefevalError(cause, where=table.locate(row), remedy=remedy)
    return _unwrapped(value, table.folder)


def _unwrapped(value: Any, beside: Path) -> ImageSource:
    """Take the image out of a cell: a list of one, the hub's `bytes` and `path`, or a text."""
    if isinstance(value, list | tuple):
        value = value[0] if value else None
    if isinstance(value, Mapping):
        value = value.get("bytes") or value.get("path") or value.get("url") or value.get("src")
    if isinstance(value, bytes):
        return value
    # A path keeps its own spelling, which the system may tell from a name's.
    text = value.strip() if isinstance(value, str) else as_name(value)
    if not text:
        return None
    if _WEB_ADDRESS.match(text):
        return Address(text)
    encoded = _BASE64.match(text)
    if not encoded:
        return Named(text, beside)
    try:
        return base64.b64decode(encoded[1])
    except (binascii.Error, ValueError):
        return b""  # It fails its sample, as any image does that will not open.


def _name_of(source: ImageSource) -> str | None:
    """Name an image for reports. One inside a table is named after its content."""
    if isinstance(source, bytes):
        return f"image-{hashlib.sha256(source).hexdigest()[:12]}"
    if isinstance(source, Named):
        return source.name
    return source.url if isinstance(source, Address) else None
