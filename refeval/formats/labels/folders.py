"""Finding the label files in a folder, and the id of each."""

import os
import re
from pathlib import Path

from refeval.core.errors import RefevalError, explaining_os_errors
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

# A file's stem and its absolute path. A plain pair, since a folder can hold a million.
_File = tuple[str, str]


def label_id(stem: str) -> str:
    """Return the id in a file's stem, which a Cityscapes image, label and prediction share."""
    match = _CITYSCAPES.fullmatch(stem)
    return match[1] if match else stem


def labels_under(path: Path) -> dict[str, str]:
    """Return each label's absolute path by its id, for a folder or a single file.

    If the folder itself holds no labels, the folders below it are searched.
    """
    if not path.is_dir():
        return {label_id(path.stem): str(path.absolute())}
    files = _files_in(path) or _files_below(path, _DEEPEST_FOLDER)
    if not files:
        return {}

    if all(_CITYSCAPES.fullmatch(stem) for stem, _ in files[:_NAMES_TO_INSPECT]):
        # The best kind comes last, and so replaces the others.
        files.sort(key=_cityscapes_rank, reverse=True)
        return {label_id(stem): file for stem, file in files}

    files = _without_role_suffix(files)
    labels = dict(files)
    for stem, file in files:
        if labels[stem] != file:
            cause = f"two labels are called {stem}: {file} and {labels[stem]}"
            raise RefevalError(cause, where=path, remedy="Name one of the folders inside it.")
    return labels


def _files_in(folder: Path) -> list[_File]:
    prefix = f"{folder.absolute()}{os.sep}"
    return [(stem, prefix + name) for stem, name in label_files(folder).items()]


def _files_below(folder: Path, depth: int) -> list[_File]:
    """Return the labels in a folder's subfolders, or if there are none, up to `depth` below it."""
    subfolders = []
    with explaining_os_errors("read", folder):
        for path in sorted(folder.iterdir()):
            if path.is_dir() and not path.name.startswith((".", "_")):
                subfolders.append(path)

    files = []
    for subfolder in subfolders:
        files += _files_in(subfolder)
    if not files and depth > 1:
        for subfolder in subfolders:
            files += _files_below(subfolder, depth - 1)
    return files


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
