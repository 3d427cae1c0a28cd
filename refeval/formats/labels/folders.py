"""Finding the label files in a folder, and the id of each."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from refeval.core.errors import RefevalError, explaining_os_errors
from refeval.formats.images import LABEL_SUFFIXES
from refeval.formats.labels.reader import label_files

# City, sequence and frame, which make the id; then the kind of file, if it is named.
_CITYSCAPES = re.compile(r"(.+_\d{6}_\d{6})(?:_leftImg8bit)?(?:_gt(?:Fine|Coarse))?(?:_(\w+))?")
# Of the files that Cityscapes has for one image, the first of these is the label. None stands for
# any other kind.
_CITYSCAPES_KINDS = ["labelTrainIds", "labelIds", None, "color", "instanceIds", "instanceTrainIds"]
# So many names decide whether a folder is Cityscapes': a stray file that sorts later does not.
_NAMES_TO_INSPECT = 5
# Enough for Cityscapes' `split/city`. A deeper search could walk a whole disk by mistake.
_DEEPEST_FOLDER = 2
_ROLE_SUFFIX = re.compile(
    r"[_.-](?:pred|prediction|predicted|gt|label|labels|mask|seg)\Z", re.IGNORECASE
)
_PREPARED = "_labelTrainIds"
# Where a suffix may start. A number is part of a name, unless it is nnU-Net's first channel.
_SUFFIX_START = re.compile(r"[_. -](?=\d*[^\W\d_]|0000\Z)")

# A file's stem and its absolute path. A plain pair, since a folder can hold a million.
_File = tuple[str, str]


def label_id(stem: str) -> str:
    """Return the id in a file's stem, which a Cityscapes image, label and prediction share."""
    match = _CITYSCAPES.fullmatch(stem)
    return match[1] if match else stem


def labels_under(
    path: Path, suffixes: tuple[str, ...] = LABEL_SUFFIXES, *, by_folder: bool = False
) -> dict[str, str]:
    """Return each label's absolute path by its id, for a folder or a single file.

    If the folder itself holds no labels, the folders below it are searched. With `by_folder`, names
    may repeat in those, as a video's frames do, and the ids are then `folder/name`.
    """
    if not path.is_dir():
        return {label_id(path.stem): str(path.absolute())}
    files = _files_in(path, suffixes) or _files_below(path, _DEEPEST_FOLDER, suffixes)
    if not files:
        return {}

    if all(_CITYSCAPES.fullmatch(stem) for stem, _ in files[:_NAMES_TO_INSPECT]):
        # The best kind comes last, and so replaces the others.
        files.sort(key=_cityscapes_rank, reverse=True)
        return {label_id(stem): file for stem, file in files}

    files = _without_role_suffix(_without_raw_copies(files))
    labels = dict(files)
    if by_folder and len(labels) < len(files):
        files = [(id_in_folder(stem, file), file) for stem, file in files]
        labels = dict(files)
    for stem, file in files:
        if labels[stem] != file:
            cause = f"two labels are called {stem}: {file} and {labels[stem]}"
            raise RefevalError(cause, where=path, remedy="Name one of the folders inside it.")
    return labels


def id_in_folder(name: str, file: str) -> str:
    """Put the name of a file's folder before its id."""
    return f"{Path(file).parent.name}/{name}"


def suffixes_that_pair(ids: Sequence[str], true_ids: Sequence[str]) -> tuple[str, str] | None:
    """Find an ending of all ids, and one of all true ids, without which most ids pair.

    Either may be empty. Ids that pair as they are have none.
    """
    if not ids or not true_ids or not set(ids).isdisjoint(true_ids):
        return None
    best = None
    most_paired = 0
    for suffix in _shared_suffixes(ids):
        names = {name.removesuffix(suffix) for name in ids}
        for true_suffix in _shared_suffixes(true_ids):
            paired = sum(name.removesuffix(true_suffix) in names for name in true_ids)
            if paired > most_paired:
                best = (suffix, true_suffix)
                most_paired = paired
    return best


def _shared_suffixes(ids: Sequence[str]) -> list[str]:
    """List the endings that all ids have, the shortest first, starting with the empty one."""
    first = ids[0]
    suffixes = [first[match.start() :] for match in _SUFFIX_START.finditer(first, pos=1)]
    shared = [each for each in suffixes if all(name.endswith(each) for name in ids)]
    return ["", *reversed(shared)]


def _files_in(folder: Path, suffixes: tuple[str, ...]) -> list[_File]:
    prefix = f"{folder.absolute()}{os.sep}"
    return [(stem, prefix + name) for stem, name in label_files(folder, suffixes).items()]


def _files_below(folder: Path, depth: int, suffixes: tuple[str, ...]) -> list[_File]:
    """Return the labels in a folder's subfolders, or if there are none, up to `depth` below it."""
    subfolders = []
    with explaining_os_errors("read", folder):
        for path in sorted(folder.iterdir()):
            if path.is_dir() and not path.name.startswith((".", "_")):
                subfolders.append(path)

    files = []
    for subfolder in subfolders:
        files += _files_in(subfolder, suffixes)
    if not files and depth > 1:
        for subfolder in subfolders:
            files += _files_below(subfolder, depth - 1, suffixes)
    return files


def _without_raw_copies(files: list[_File]) -> list[_File]:
    """Leave out the raw labels beside which a converter has written prepared ones."""
    prepared = {stem for stem, _ in files if stem.endswith(_PREPARED)}
    if not prepared:
        return files
    return [(stem, file) for stem, file in files if stem + _PREPARED not in prepared]


def _without_role_suffix(files: list[_File]) -> list[_File]:
    """Remove an ending such as `_pred` from the stems, if all of them have the same one."""
    first_stem, _ = files[0]
    match = _ROLE_SUFFIX.search(first_stem)
    if not match:
        return files
    suffix = match[0]
    if not all(stem.endswith(suffix) for stem, _ in files):
        return files
    return [(stem.removesuffix(suffix), file) for stem, file in files]


def _cityscapes_rank(file: _File) -> int:
    """Return the place of a file's kind in `_CITYSCAPES_KINDS`."""
    stem, _ = file
    match = _CITYSCAPES.fullmatch(stem)
    if match and match[2] in _CITYSCAPES_KINDS:
        return _CITYSCAPES_KINDS.index(match[2])
    return _CITYSCAPES_KINDS.index(None)
