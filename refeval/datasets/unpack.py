"""Unpack an archive: plain files only, inside one folder, which appears whole or not at all."""

import shutil
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import IO

from refeval.core.errors import RefevalError, explaining_os_errors
from refeval.core.limits import check_unpacked
from refeval.core.phrases import quote
from refeval.core.progress import progress
from refeval.datasets.download import require_space


class BadArchiveError(RefevalError):
    def __init__(self, cause: str, archive: Path) -> None:
        super().__init__(cause, where=archive, remedy="Get it from another source, and pass it with --from FILE.")


def unpack(archive: Path, folder: Path) -> None:
    staging = folder.with_name(f".{folder.name}.unpacking")
    shutil.rmtree(staging, ignore_errors=True)
    try:
        with explaining_os_errors("write", folder), progress(f"Unpacking {archive.name}", None, "file") as advance:
            staging.mkdir(parents=True)
            unpacked, packed = 0, archive.stat().st_size
            for name, size, source in _members(archive):
                parts = PurePosixPath(name.replace("\\", "/")).parts
                if not parts or parts[0].startswith("/") or ".." in parts or ":" in parts[0]:
                    raise BadArchiveError(f"its entry {quote(name)} points outside the folder", archive)
                check_unpacked(unpacked := unpacked + size, packed, archive)
                require_space(staging, size)
                (path := staging.joinpath(*parts)).parent.mkdir(parents=True, exist_ok=True)
                with path.open("wb") as file:
                    shutil.copyfileobj(source, file)
                advance(1)
            staging.rename(folder)
    except (tarfile.TarError, zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise BadArchiveError("it is no archive, or a damaged one", archive) from error
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def _members(archive: Path) -> Iterator[tuple[str, int, IO[bytes]]]:
    """Links and devices are left out: a link is how an archive writes outside its folder."""
    with archive.open("rb") as file:
        is_zip = file.read(2) == b"PK"
    if is_zip:
        with zipfile.ZipFile(archive) as zipped:
            for info in (info for info in zipped.infolist() if not info.is_dir()):
                with zipped.open(info) as source:
                    yield info.filename, info.file_size, source
        return
    with tarfile.open(archive, "r|*") as tarred:
        for member in tarred:
            if member.isfile() and (content := tarred.extractfile(member)):
                yield member.name, member.size, content
