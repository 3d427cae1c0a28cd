"""Bring the files, shards or images of a catalogue's entry into the cache."""

import shutil
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote as quote_for_address

from refeval.core.errors import IncompleteError, RefevalError, explaining_os_errors
from refeval.core.messages import count, size_in_bytes
from refeval.datasets.archives import BadArchiveError, unpack
from refeval.datasets.catalogue import Catalogue
from refeval.datasets.download import TIMEOUT, download, fault_of
from refeval.datasets.entries import File
from refeval.datasets.hubs import HubCopy
from refeval.runtime.files import locked, replacing, require_space
from refeval.runtime.http import new_client
from refeval.runtime.progress import announce, progress

# Images are small, so a download's time is mostly waiting. More at once would burden the host.
_PARALLEL_IMAGES = 8
# An archive needs this many times its size on disk: its content takes about as much again.
_ARCHIVE_SPACE_FACTOR = 2


def fetch_files(catalogue: Catalogue, name: str, splits: Sequence[str]) -> list[Path]:
    """Download the entry's files for `splits` unless they are cached, and return their paths."""
    return [fetch_file(catalogue, name, file) for file in catalogue.files(name, splits)]


def fetch_file(catalogue: Catalogue, name: str, file: File) -> Path:
    """Download one of the entry's files from its mirrors unless it is cached. Return its path."""
    target = catalogue.path(name, file)
    if not target.exists():
        _fetch_file(file, _addresses(catalogue, name, file.name), target)
    return target


def fetch_shards(catalogue: Catalogue, name: str, splits: Sequence[str]) -> list[Path]:
    """Download the entry's shards for `splits`, or for all splits, and return their paths."""
    copy = HubCopy(catalogue, name)
    shards = []
    for split in splits or catalogue.entries[name].splits:
        shards += copy.shards(split)
    missing = [shard for shard in shards if not copy.local_file(shard)]
    if missing:
        size = sum(shard.bytes for shard in missing)
        announce(f"Fetching {count(len(missing), 'shard')} of {name}, {size_in_bytes(size)}")
    return [copy.fetch(shard) for shard in shards]


def fetch_images(catalogue: Catalogue, name: str, paths: Sequence[str]) -> Path:
    """Download those of the images at `paths` that the entry's folder lacks. Return that folder."""
    folder = catalogue.root / name
    with locked(folder / ".lock", wait=True), new_client(TIMEOUT) as client:
        if catalogue.entries[name].images:  # Such an entry has no folders.
            paths = [Path(path).name for path in paths]
        missing = [image for image in dict.fromkeys(paths) if not (folder / image).exists()]
        announce(f"Fetching {count(len(missing), 'image')}")

        def fetch(image: str) -> None:
            download(client, File(image), _addresses(catalogue, name, image), folder / image)

        pool = ThreadPoolExecutor(_PARALLEL_IMAGES)
        try:
            with progress("Images", len(missing), "image") as advance:
                for _ in pool.map(fetch, missing):
                    advance(1)
        finally:
            # After an error or Ctrl-C, the downloads that have not started are dropped.
            pool.shutdown(cancel_futures=True)
    return folder


def adopt(catalogue: Catalogue, names: Sequence[str], source: Path) -> Path:
    """Copy the user's file into the cache as whichever file of these entries it is.

    Returns its path in the cache. The user's own file stays as it is.
    """
    candidates = []
    for name in names:
        for file in catalogue.entries[name].files:
            candidates.append(_Candidate(name, file))
    if not candidates:
        remedy = "Pass your copy to score as --truth."
        raise RefevalError(f"{names[0]} has no single files to take", remedy=remedy)
    # A file of the same name is the likeliest, so it is tried first.
    candidates.sort(key=lambda candidate: candidate.file.name != source.name)
    faults = []
    with explaining_os_errors("read", source):
        for name, file in candidates:
            fault = fault_of(source, file)
            if fault is None:
                target = catalogue.path(name, file)
                _copy_or_unpack(source, file, target)
                return target
            faults.append(f"not {file.name} ({fault})")
    cause = f"it is {', '.join(faults)}"
    raise RefevalError(cause, where=source, remedy="Get the file again, unchanged.")


class _Candidate(NamedTuple):
    """A file of the catalogue that a user's file might be."""

    entry_name: str
    file: File


def _is_archive(file: File) -> bool:
    return file.stored_name != file.name


def _addresses(catalogue: Catalogue, name: str, file_name: str) -> list[str]:
    """Return a file's address at each mirror of the entry. A mirror is a folder, or the file."""
    addresses = []
    for mirror in catalogue.entries[name].mirrors:
        if mirror.endswith(f"/{file_name}"):
            addresses.append(mirror)
        else:
            addresses.append(f"{mirror.rstrip('/')}/{quote_for_address(file_name, safe='+/')}")
    return addresses


def _fetch_file(file: File, addresses: Sequence[str], target: Path) -> None:
    """Download a file to `target` under its folder's lock, and unpack it if it is an archive."""
    with locked(target.parent / ".lock", wait=True), new_client(TIMEOUT) as client:
        if target.exists():  # The process that we waited for has fetched it.
            return
        downloaded = target.with_name(Path(file.name).name)
        if not downloaded.exists():
            needed = file.bytes or 0
            if _is_archive(file):
                needed *= _ARCHIVE_SPACE_FACTOR
            require_space(target.parent, needed)
            if file.bytes:
                announce(f"Fetching {file.name}, {size_in_bytes(file.bytes)}")
            else:
                announce(f"Fetching {file.name}")
            download(client, file, addresses, downloaded)
        if _is_archive(file):
            unpack_download(downloaded, file, target)


def unpack_download(archive: Path, file: File, target: Path) -> None:
    """Unpack a downloaded archive as `target`, and delete the archive.

    After a full disk or a limit it is kept: it is still good, and saves the download next time.
    """
    try:
        unpack(archive, target, unwrapped=file.unwrapped)
    except BadArchiveError as error:
        archive.unlink()
        raise IncompleteError(str(error)) from error
    archive.unlink()


def _copy_or_unpack(source: Path, file: File, target: Path) -> None:
    """Copy `source` to `target` under its folder's lock, or unpack it there if it is an archive."""
    with locked(target.parent / ".lock", wait=True):
        if not _is_archive(file):
            with source.open("rb") as original, replacing(target) as copy:
                shutil.copyfileobj(original, copy)
        elif not target.exists():
            unpack(source, target, unwrapped=file.unwrapped)
