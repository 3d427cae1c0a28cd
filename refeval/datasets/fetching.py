"""Bring a catalogue's entry into the cache."""

import shutil
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import quote as quote_for_address

from refeval.core.errors import IncompleteError, RefevalError, explaining_os_errors
from refeval.core.messages import count, size_in_bytes
from refeval.datasets.catalogue import Catalogue, File
from refeval.datasets.download import (
    TIMEOUT,
    BadArchiveError,
    download,
    fault_of,
    require_space,
    unpack,
)
from refeval.datasets.hubs import HubCopy
from refeval.runtime.files import locked, replacing
from refeval.runtime.http import new_client
from refeval.runtime.progress import announce, progress


def _addresses(catalogue: Catalogue, name: str, file_name: str) -> list[str]:
    """A mirror is a folder, or the file itself."""
    mirrors = catalogue.entries[name].mirrors
    return [
        each
        if each.endswith(f"/{file_name}")
        else f"{each.rstrip('/')}/{quote_for_address(file_name, '+')}"
        for each in mirrors
    ]


def fetch_files(catalogue: Catalogue, name: str, splits: Sequence[str]) -> list[Path]:
    files = catalogue.files(name, splits)
    for file in (file for file in files if not catalogue.path(name, file).exists()):
        target = catalogue.path(name, file)
        with locked(target.parent / ".lock", wait=True), new_client(TIMEOUT) as client:
            if target.exists():  # The process that we waited for has fetched it.
                continue
            is_archive, packed = file.stored_name != file.name, target.with_name(file.name)
            if not packed.exists():
                require_space(target.parent, (file.bytes or 0) * (1 + is_archive))
                announce(
                    f"Fetching {file.name}"
                    + (f", {size_in_bytes(file.bytes)}" if file.bytes else "")
                )
                download(client, file, _addresses(catalogue, name, file.name), packed)
            if is_archive:
                _unpack_download(packed, target)
    return [catalogue.path(name, file) for file in files]


def _unpack_download(archive: Path, target: Path) -> None:
    """After a full disk or a limit, the archive is still good, and saves the download next time."""
    try:
        unpack(archive, target)
    except BadArchiveError as error:
        archive.unlink()
        raise IncompleteError(str(error)) from error
    archive.unlink()


def adopt(catalogue: Catalogue, names: Sequence[str], source: Path) -> Path:
    """Take a file that the user has, as whichever file of these entries it is. The user's own stays as it is."""
    candidates = [(name, file) for name in names for file in catalogue.entries[name].files]
    if not candidates:
        raise RefevalError(
            f"{names[0]} has no single files to take", remedy="Pass your copy to score as --truth."
        )
    with explaining_os_errors("read", source):
        candidates.sort(key=lambda each: each[1].name != source.name)
        faults = []
        for name, file in candidates:
            if fault := fault_of(source, file):
                faults.append(f"not {file.name} ({fault})")
                continue
            target = catalogue.path(name, file)
            with locked(target.parent / ".lock", wait=True):
                if file.stored_name == file.name:
                    with source.open("rb") as given, replacing(target) as copy:
                        shutil.copyfileobj(given, copy)
                elif not target.exists():
                    unpack(source, target)
            return target
    raise RefevalError(
        f"it is {', '.join(faults)}", where=source, remedy="Get the file again, unchanged."
    )


def fetch_shards(catalogue: Catalogue, name: str, splits: Sequence[str]) -> list[Path]:
    copy = HubCopy(catalogue, name)
    shards = [
        shard for split in splits or catalogue.entries[name].splits for shard in copy.shards(split)
    ]
    if lacking := [shard for shard in shards if not copy.local_file(shard)]:
        announce(
            f"Fetching {count(len(lacking), 'shard')} of {name}, {size_in_bytes(sum(s.bytes for s in lacking))}"
        )
    return [copy.fetch(shard) for shard in shards]


def fetch_images(catalogue: Catalogue, name: str, images: Sequence[str]) -> Path:
    folder = catalogue.root / name
    with locked(folder / ".lock", wait=True), new_client(TIMEOUT) as client:
        lacking = [
            image
            for image in dict.fromkeys(Path(image).name for image in images)
            if not (folder / image).exists()
        ]
        announce(f"Fetching {count(len(lacking), 'image')}")

        def fetch(image: str) -> None:
            download(client, File(image), _addresses(catalogue, name, image), folder / image)

        pool = ThreadPoolExecutor(8)
        try:
            with progress("Images", len(lacking), "image") as advance:
                for _ in pool.map(fetch, lacking):
                    advance(1)
        finally:
            pool.shutdown(cancel_futures=True)
    return folder
