"""A folder of label files, as a Table with a row for each."""

import os
import re
from pathlib import Path

from refeval.core.errors import RefevalError, explaining_os_errors
from refeval.formats.labels.reader import label_files

_CITYSCAPES = re.compile(r"(.+_\d{6}_\d{6})(?:_leftImg8bit)?(?:_gt(?:Fine|Coarse))?(?:_(\w+))?")
# Of the files that Cityscapes has for one image, the first of these is the label.
_CITYSCAPES_KINDS = ["labelTrainIds", "labelIds", None, "color", "instanceIds", "instanceTrainIds"]
_ROLE_SUFFIX = re.compile(
    r"[_.-](?:pred|prediction|predicted|gt|label|labels|mask|seg)\Z", re.IGNORECASE
)


def label_id(stem: str) -> str:
    """The same for a Cityscapes image, its label and a prediction."""
    return match[1] if (match := _CITYSCAPES.fullmatch(stem)) else stem


def labels_under(path: Path) -> dict[str, str]:
    """Each label's absolute path by its id. Where there are none at the top, the folders below are searched."""
    top = str(path.absolute())
    if not path.is_dir():
        return {label_id(path.stem): top}
    found = [(stem, f"{top}{os.sep}{name}") for stem, name in label_files(path).items()] or _below(
        path, 2
    )
    if found and all(_CITYSCAPES.fullmatch(stem) for stem, _ in found[:5]):
        found.sort(key=lambda each: _rank(each[0]), reverse=True)
        return {label_id(stem): file for stem, file in found}
    suffix = _ROLE_SUFFIX.search(found[0][0]) if found else None
    if suffix and all(stem.endswith(suffix[0]) for stem, _ in found):
        found = [(stem.removesuffix(suffix[0]), file) for stem, file in found]
    if len(labels := dict(found)) < len(found):
        stem, file = next(each for each in found if labels[each[0]] != each[1])
        cause = f"two labels are called {stem}: {file} and {labels[stem]}"
        raise RefevalError(cause, where=path, remedy="Name one of the folders inside it.")
    return labels


def _below(folder: Path, depth: int) -> list[tuple[str, str]]:
    with explaining_os_errors("read", folder):
        inner = sorted(
            path for path in folder.iterdir() if path.is_dir() and path.name[0] not in "._"
        )
    found = [
        (stem, str(path.absolute() / name))
        for path in inner
        for stem, name in label_files(path).items()
    ]
    return (
        found
        if found or depth == 1
        else [each for path in inner for each in _below(path, depth - 1)]
    )


def _rank(stem: str) -> int:
    kind = match[2] if (match := _CITYSCAPES.fullmatch(stem)) else None
    return _CITYSCAPES_KINDS.index(kind if kind in _CITYSCAPES_KINDS else None)
