"""Find the file that a sample's image is in: the right one, or none and the reason."""

import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Literal, NamedTuple

from refeval.core.messages import first_few
from refeval.core.run import RunFiles
from refeval.formats.images import IMAGE_SUFFIXES, image_key, is_image_name
from refeval.formats.layouts import split_named_in
from refeval.formats.values import unicode_forms
from refeval.scoring.run_files import places_of

_ADDRESS = re.compile(r"(?i)https?://|data:")
# COCO's numbers are unique among all its folders.
_IN_COCO = re.compile(
    r"COCO_[a-z]+\d{4}_\d{12}|(?:(?i:coco)|(?:train|val|test)20\d\d).*/0{6}\d{6}\b"
)
_FOLDER_OF_LABELS = re.compile(
    r"(?i)(?<![a-z])(masks?|seg|segmentation\w*|labels?|annotations?|preds?|predictions?|gt(fine)?)(?![a-z])"
)
_PHOTO_SUFFIXES = (*IMAGE_SUFFIXES, ".avif", ".jfif", ".ppm", ".pgm")
_JPEG_SUFFIXES = (".jpg", ".jpeg")
# Cityscapes adds this to the name that a photograph shares with its labels.
_CITYSCAPES_ENDING = "_leftImg8bit"

Problem = Literal["absent", "ambiguous", "address"]


class Photo(NamedTuple):
    """The file of an image's name, or why there is none."""

    file: Path | None
    problem: Problem | None = None
    remark: str = ""
    """For an ambiguous name, the files that it could mean."""


class _File(NamedTuple):
    path: Path
    folders: tuple[str, ...]
    """Those between the folder that is searched and the file."""


class _Claim(NamedTuple):
    """A file that a name fits, and how many of their folders agree, counted from the file."""

    file: Path
    shared_folders: int


class PhotoFinder:
    """Finds images by their paths or, in the folders of images, by the longest part of those."""

    def __init__(self, files: RunFiles, scored: Collection[str]) -> None:
        """`scored` are the files whose pixels were scored. No other name can mean one of them."""
        self._files = files
        self._scored = scored
        self.image_folders = self._present(files.image_folders)
        self._table_folders = self._present(files.table_folders)

    def find_all(self, names: Mapping[str, bool]) -> dict[str, Photo]:
        """Find each name's file. Its value tells whether only that very name will do."""
        photos = {}
        claims: dict[str, _Claim] = {}
        for name, is_exact in names.items():
            found = self._find(name, is_exact=is_exact)
            if isinstance(found, Photo):
                photos[name] = found
            else:
                claims[name] = found
        return photos | _settled(claims)

    def _present(self, folders: Iterable[str]) -> list[Path]:
        places = (place for folder in folders for place in places_of(self._files, folder))
        return list(dict.fromkeys(filter(os.path.isdir, places)))

    def _find(self, name: str, *, is_exact: bool) -> Photo | _Claim:
        written = _as_path(name)
        is_address = bool(_ADDRESS.match(name))
        path = None if is_address else self._by_path(name)
        if path:
            return _Claim(path, len(written.parts))

        files = self._named_like(written, is_exact=is_exact, is_scored=name in self._scored)
        if not files:
            return Photo(None, "address" if is_address else "absent")
        most = max(_shared_folders(file.path, written) for file in files)
        best = [file for file in files if _shared_folders(file.path, written) == most]
        is_coco = _is_coco(best[0].path, name)
        # COCO's files are often copied from one folder to another.
        identities = {each.path.stat().st_size if is_coco else each.path.resolve() for each in best}
        shown = first_few((str(Path(*file.folders, file.path.name)) for file in best), 3)
        if len(identities) > 1:
            return Photo(None, "ambiguous", f"{name} could be {shown}")
        if not is_coco and _is_in_another_folder(best[0], written, most):
            return Photo(None, "ambiguous", f"{name} is not there, though {shown} is")
        return _Claim(best[0].path, most)

    def _by_path(self, name: str) -> Path | None:
        written = _as_path(name)
        folders = [*self.image_folders, *self._table_folders]
        if name in self._scored:  # Each run has its own images, perhaps under the same names.
            folders = [*self._table_folders, *self.image_folders]
        forms = unicode_forms(str(written))
        paths = [folder / form for folder in folders for form in forms]
        if Path(written).is_absolute():
            paths = [place for form in forms for place in places_of(self._files, form)]
        # Unlike pathlib, os.path never raises on an odd name.
        for path in filter(os.path.isfile, paths):
            if name in self._scored or str(path) not in self._scored:
                return path
        return None

    def _named_like(
        self, written: PurePosixPath, *, is_exact: bool, is_scored: bool
    ) -> list[_File]:
        """List the files whose names are most like this one."""
        files = self._by_key.get(image_key(written.name), [])
        files = [file for file in files if os.path.isfile(file.path)]  # noqa: PTH113 (never raises)
        if not is_scored:
            files = [file for file in files if str(file.path) not in self._scored]
        same_name = [file for file in files if file.path.name == written.name]
        if same_name:
            return same_name

        stem = written.stem if is_image_name(written.name) else written.name
        same_stem = [file for file in files if file.path.stem == stem]
        if same_stem or is_exact:
            files = same_stem
        # A photograph is most often a JPEG, and its label a PNG of the same name.
        jpegs = [file for file in files if file.path.suffix.lower() in _JPEG_SUFFIXES]
        others = [file for file in files if not any(map(_FOLDER_OF_LABELS.search, file.folders))]
        return jpegs or others

    @cached_property
    def _by_key(self) -> dict[str, list[_File]]:
        files = defaultdict(list)
        for folder in self.image_folders:
            seen = set()
            for place, subfolders, names in os.walk(folder, followlinks=True):
                if os.path.realpath(place) in seen:  # A link that leads back.
                    subfolders.clear()
                    continue
                seen.add(os.path.realpath(place))
                subfolders.sort()
                folders = Path(place).relative_to(folder).parts
                for name in sorted(names):
                    if not name.lower().endswith(_PHOTO_SUFFIXES):
                        continue
                    key = image_key(name).removesuffix(_CITYSCAPES_ENDING)
                    for each_key in {key, image_key(name)}:
                        files[each_key].append(_File(Path(place, name), folders))
        return files


def _is_coco(file: Path, name: str) -> bool:
    return bool(_IN_COCO.search(file.as_posix()) or _IN_COCO.search(name))


def _is_in_another_folder(file: _File, written: PurePosixPath, shared: int) -> bool:
    """Tell whether a path names another folder than the file's, and not just another root."""
    own_folders = file.folders[: max(len(file.folders) - shared, 0)]
    written_folders = _folders_of(written)[: len(_folders_of(written)) - shared]
    if not (own_folders and written_folders):
        return False
    is_a_sibling = os.path.isdir(file.path.parents[shared + 1] / written_folders[-1])  # noqa: PTH112
    are_splits = split_named_in(own_folders[-1]) and split_named_in(written_folders[-1])
    return bool(not shared or is_a_sibling or are_splits)


def _settled(claims: Mapping[str, _Claim]) -> dict[str, Photo]:
    """Give each file to the names that fit it best. `a/1.jpg` and `b/1.jpg` are two images."""
    names_by_file = defaultdict(list)
    for name, claim in claims.items():
        names_by_file[claim.file].append(name)

    photos = {}
    for file, names in names_by_file.items():
        # One name stands for all those of its folder.
        by_folder = {tuple(_folders_of(_as_path(name))): name for name in names}
        for name in names:
            folders = _folders_of(_as_path(name))
            rivals = []
            if not _is_coco(file, name) and claims[name].shared_folders <= len(folders):
                rivals = [other for each, other in by_folder.items() if _differ(each, folders)]
            if any(claims[other].shared_folders >= claims[name].shared_folders for other in rivals):
                remark = f"one {file.name} would stand for {first_few([name, *rivals], 3)}"
                photos[name] = Photo(None, "ambiguous", remark)
            else:
                photos[name] = Photo(file)
    return photos


def _differ(folders: Sequence[str], others: Sequence[str]) -> bool:
    """Tell whether two paths name different folders, so that neither is the end of the other."""
    pairs = zip(reversed(folders), reversed(others), strict=False)
    return any(own != other for own, other in pairs)


def _as_path(name: str) -> PurePosixPath:
    return PurePosixPath(os.path.expanduser(name.replace("\\", "/")))  # noqa: PTH111


def _folders_of(written: PurePosixPath) -> list[str]:
    return [part for part in written.parent.parts if part not in ("/", "..")]


def _shared_folders(file: Path, written: PurePosixPath) -> int:
    """Count the folders in which two paths end alike."""
    shared = 0
    for own, other in zip(
        reversed(file.parent.parts), reversed(_folders_of(written)), strict=False
    ):
        if own != other:
            break
        shared += 1
    return shared
