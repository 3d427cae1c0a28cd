"""The files that a run was scored from: where they are, and whether they are still the same."""

import os
import zlib
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec

from refeval.core.columns import ABSENT
from refeval.core.errors import RefevalError
from refeval.core.run import FORMAT, Run, RunFiles, encode_lines
from refeval.datasets.catalogue import Catalogue
from refeval.formats.sources import Reader
from refeval.formats.table import Table
from refeval.formats.values import loads
from refeval.runtime.files import has_keys, is_free, replacing
from refeval.runtime.progress import progress
from refeval.scoring.inputs import Inputs, read_prediction_files
from refeval.scoring.settings import ScoreSettings
from refeval.tasks.registry import task_of_run, vocabulary

FILES_FILE = "run-files.json"
PUT_IT_BACK = "Put it back as it was, or score the predictions again."

_KEYS_OF_READING = ("rows", "encoding", "columns", "join")
_BYTES_AT_A_TIME = 1 << 20


class NotAsScoredError(RefevalError):
    """A file that was scored has moved or changed since."""


def files_of(inputs: Inputs, settings: ScoreSettings, images: Path | None) -> RunFiles:
    """Note where these inputs are, and where their pictures may be."""
    image_folders = [images] if images else []
    if settings.dataset:
        from refeval.scoring import data_sets

        catalogue = Catalogue(settings, [settings.dataset])
        image_folders += data_sets.image_folders(catalogue, settings.dataset.split(","))
    tables = [*inputs.predictions, *inputs.annotations]
    for table in tables:
        # VOC keeps its photographs beside the folders of its labels.
        if table.origin.label_folder:
            image_folders.append(Path(table.origin.label_folder).absolute().parent / "JPEGImages")

    reading = {key: getattr(settings, key) for key in _KEYS_OF_READING}
    return RunFiles(
        tables=[(_absolute(table.source), table.size) for table in inputs.predictions],
        reading=reading | {"has_truth": bool(inputs.annotations)},
        image_folders=_absolute_folders(image_folders),
        table_folders=_absolute_folders(table.folder for table in tables),
    )


def with_image_folders(run: Run, folders: Iterable[Path]) -> Run:
    """Have a run's pictures looked for in these folders first."""
    image_folders = list(dict.fromkeys([*_absolute_folders(folders), *run.files.image_folders]))
    return replace(run, files=msgspec.structs.replace(run.files, image_folders=image_folders))


def _absolute(path: str | Path) -> str:
    return os.path.abspath(path)  # noqa: PTH100 (pathlib would keep `..`)


def _absolute_folders(folders: Iterable[Path]) -> list[str]:
    return [_absolute(folder) for folder in dict.fromkeys(folders) if folder.is_dir()]


# Saving and opening.


def with_checksums(run: Run) -> RunFiles:
    """Add the checksum of each file that was scored, unless the run was saved before."""
    if run.files.opened_in:
        return run.files
    names = [path for path, _ in run.files.tables]
    names = list(dict.fromkeys([*names, *task_of_run(run).scored_files(run.outcomes)]))
    checksums = {}
    with progress("Noting the files", len(names), "file") as advance:
        for name in names:
            places = (Path(folder, name) for folder in [*run.files.table_folders, ""])
            path = next(filter(os.path.isfile, places), None)
            checksum = _checksum(path) if path else None
            if checksum is not None:
                checksums[name] = checksum
            advance(1)
    return msgspec.structs.replace(run.files, checksums=checksums)


def _checksum(path: Path) -> int | None:
    checksum = 0
    try:
        with path.open("rb") as file:
            while block := file.read(_BYTES_AT_A_TIME):
                checksum = zlib.crc32(block, checksum)
    except OSError:
        return None
    return checksum


def save_files(files: RunFiles, folder: Path) -> None:
    """Write where a run's inputs are into its folder, unless the user has such a file there."""
    if not is_free(folder / FILES_FILE, lambda start: has_keys(start, "format", "saved_in")):
        return
    document = {"format": FORMAT, "saved_in": None} | msgspec.structs.asdict(files)
    document["saved_in"] = _absolute(folder)
    del document["opened_in"]
    with replacing(folder / FILES_FILE) as file:
        file.write(encode_lines([document]))


def load_files(folder: Path) -> RunFiles:
    """Read where a saved run's inputs were. A run can be opened without knowing that."""
    with suppress(OSError, ValueError, TypeError, RecursionError, msgspec.ValidationError):
        document = loads((folder / FILES_FILE).read_bytes())
        return msgspec.convert(document | {"opened_in": _absolute(folder)}, RunFiles)
    return RunFiles(opened_in=_absolute(folder))


# Finding them again.


def places_of(files: RunFiles, path: str) -> list[Path]:
    """List where a file or folder may be now: where it was, or moved along with the run."""
    places = [Path(path)]
    if files.saved_in and files.opened_in and files.saved_in != files.opened_in:
        with suppress(ValueError):  # On Windows, it may be on another drive.
            from_the_run = os.path.relpath(path, files.saved_in)
            places.append(Path(_absolute(Path(files.opened_in, from_the_run))))
    return places


def find_scored(files: RunFiles, name: str, places: Sequence[Path] = ()) -> Path:
    """Find a file as it was scored, among these places or its own, or raise NotAsScoredError."""
    present = list(filter(os.path.isfile, places or places_of(files, name)))
    for path in present:
        if name not in files.checksums or _checksum(path) == files.checksums[name]:
            return path
    cause = "it has changed since it was scored" if present else "it is no longer there"
    raise NotAsScoredError(cause, where=name, remedy=PUT_IT_BACK)


def original_rows(run: Run) -> list[dict[str, Any]]:
    """Read a run's predictions again, as their files have them. A sample's number is its place."""
    instead = "Export the samples as csv or jsonl instead."
    if not run.files.tables:
        remedy = f"Give the predictions in its place. {instead}"
        raise RefevalError("it does not say where its rows are", where=run.name, remedy=remedy)

    reading = dict(run.files.reading)
    has_truth = reading.pop("has_truth")
    reader = Reader(vocabulary(), reading["encoding"], keeps_originals=True)
    rows: list[Any] = []
    for name, size in run.files.tables:
        if not (os.path.isfile(name) or name in run.files.checksums):  # noqa: PTH113
            cause = "its predictions are no table that can be read again"
            raise RefevalError(cause, where=run.name, remedy=instead)
        settings = ScoreSettings().replace(predictions=[find_scored(run.files, name)], **reading)
        [table] = read_prediction_files(settings, reader, has_truth=has_truth)
        if table.size != size:
            raise NotAsScoredError("it has other rows now", where=name, remedy=PUT_IT_BACK)
        rows += table.originals or _rows_in(table)
    return rows


def _rows_in(table: Table) -> list[dict[str, Any]]:
    rows = []
    for cells in zip(*table.columns.values(), strict=True):
        named = zip(table.columns, cells, strict=True)
        rows.append({name: cell for name, cell in named if cell is not ABSENT})
    return rows
