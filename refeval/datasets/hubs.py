"""Data sets on Hugging Face and ModelScope: list a repository's files, and fetch some of them."""

import os
import re
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Literal, NamedTuple, TypeVar
from urllib.parse import urlencode

import msgspec

from refeval.core.errors import IncompleteError, RefevalError
from refeval.datasets.catalogue import Catalogue
from refeval.datasets.definition import is_inside
from refeval.datasets.entries import File, Hub
from refeval.runtime.files import locked, replacing, require_space
from refeval.runtime.progress import announce
from refeval.runtime.threads import within

T = TypeVar("T")

_LISTING_FILE = "shards.json"
_STAGING = ".huggingface"
# A shard's path in a repository. The group is its split.
_SHARD = re.compile(r"data/(\w+)-\d+-of-\d+[\w-]*\.parquet")
# A hub's error is cut to this length, since it may hold a whole web page.
_REASON_CHARS = 300

_TITLES = {"huggingface": "Hugging Face", "modelscope": "ModelScope"}
# Where Hugging Face is blocked, a connection often just hangs, and its client sets no time-out.
SECONDS_FOR_A_PAGE = 20.0

# ModelScope lists files in pages. A page with fewer files than this is the last.
_PAGE_SIZE = 200
_LISTING_TIMEOUT = 30
# Retries for all pages together. More would ride out longer outages, but delay the other hub.
_LISTING_RETRIES = 3


class Shard(msgspec.Struct):
    """One file of a repository."""

    path: str
    """In the hub's repository."""
    split: str
    """Empty unless it is a split's Parquet shard."""
    bytes: int
    sha256: str | None = None
    file: str | None = None
    """Once it is fetched, its path: relative to the entry's folder, or absolute if outside it."""


class _Listing(msgspec.Struct):
    """The shards that a hub listed, as the listing file stores them."""

    format: Literal[1]
    hub: Hub
    shards: list[Shard]


class _HubFile(NamedTuple):
    """Any file in a hub's repository."""

    path: str
    size: int
    sha256: str | None


class HubCopy:
    """The local copy of an entry's shards, which are fetched as they are needed.

    The hub's listing is kept in the entry's folder, so that scoring and resuming need no network.
    """

    def __init__(self, catalogue: Catalogue, name: str, *, in_folder: bool = False) -> None:
        """Open the copy. `in_folder` keeps each file under its own path in the entry's folder."""
        self.name = name
        self.folder = catalogue.root / name
        self._in_folder = in_folder
        self._repositories = catalogue.entries[name].hubs
        self._has_data_dir = bool(catalogue.settings.data_dir)
        preferred = catalogue.settings.dataset_hub or "huggingface"
        # The preferred hub is tried first.
        self._hubs = sorted(self._repositories, key=lambda hub: hub != preferred)
        self._listing = self._saved_listing()

    def local_file(self, shard: Shard) -> Path | None:
        """Return the shard's file, or None if it is not here."""
        if not shard.file:
            return None
        path = self.folder / shard.file
        return path if path.is_file() else None

    def cached(self, splits: Sequence[str]) -> list[Path] | None:
        """Return the files of these splits, or None unless all of them are here."""
        listed = self._listing.shards if self._listing else []
        shards = [shard for shard in listed if shard.split in splits]
        if {shard.split for shard in shards} != set(splits):
            return None
        paths = []
        for shard in shards:
            path = self.local_file(shard)
            if path is None:
                return None
            paths.append(path)
        return paths

    @property
    def is_listed(self) -> bool:
        """Whether `files` needs no network."""
        return self._listing is not None

    def files(self) -> list[Shard]:
        """Return the repository's files, asking a hub for its listing if none is saved."""
        if self._listing is None:
            self._listing = self._from_first_hub(self._list)
            self._save()
        return self._listing.shards

    def shards(self, split: str) -> list[Shard]:
        """Return a split's Parquet shards."""
        shards = [shard for shard in self.files() if shard.split == split]
        if not shards:
            known_splits = dict.fromkeys(shard.split for shard in self.files())
            remedy = f"Its splits are: {', '.join(known_splits)}."
            raise RefevalError(f"{self.name} has no split {split}", remedy=remedy)
        return shards

    def fetch(self, shard: Shard) -> Path:
        """Return the shard's file, downloading it if it is not here."""
        path = self.local_file(shard)
        if path is not None:
            return path
        with locked(self.folder / ".lock", wait=True):
            path = self._from_first_hub(lambda hub: self._download(hub, shard))
            if self._in_folder:  # There it is found without the listing.
                return path
            if path.is_relative_to(self.folder):
                shard.file = str(path.relative_to(self.folder))
            else:
                shard.file = str(path.absolute())
            self._save()
        return path

    def _saved_listing(self) -> _Listing | None:
        """Return the listing in the entry's folder, or None if it is missing or unreadable."""
        try:
            return msgspec.json.decode((self.folder / _LISTING_FILE).read_bytes(), type=_Listing)
        except (OSError, msgspec.DecodeError):
            return None

    def _save(self) -> None:
        """Write the listing, keeping the shards that another process has fetched meanwhile."""
        assert self._listing
        saved = self._saved_listing()
        saved_shards = saved.shards if saved else []
        saved_files = {shard.path: shard.file for shard in saved_shards}
        for shard in self._listing.shards:
            shard.file = shard.file or saved_files.get(shard.path)
        with replacing(self.folder / _LISTING_FILE) as file:
            file.write(msgspec.json.encode(self._listing))

    def _from_first_hub(self, action: Callable[[Hub], T]) -> T:
        """Return `action(hub)` for the first hub where it works, or raise IncompleteError."""
        reasons = []
        for hub in list(self._hubs):
            try:
                return action(hub)
            except Exception as error:  # Hugging Face's client raises many kinds.
                # A fault on this machine, such as a full disk, would be the same with any hub.
                if isinstance(error, RefevalError) and not isinstance(error, IncompleteError):
                    raise
                first_line = str(error).strip().partition("\n")[0]
                reasons.append(f"{hub} ({self._repositories[hub]}): {first_line[:_REASON_CHARS]}")
                if len(reasons) < len(self._hubs):
                    announce(f"{_TITLES[hub]} failed: {first_line[:_REASON_CHARS]}")
                # The next file should not wait for the same time-out.
                self._hubs.sort(key=hub.__eq__)
        cause = f"{self.name} could not be fetched. {'; '.join(reasons)}"
        remedy = (
            "Run it again to resume. "
            "A copy that you have works as --truth, or as eval's local_path."
        )
        raise IncompleteError(cause, remedy=remedy)

    def _list(self, hub: Hub) -> _Listing:
        """Ask a hub for the entry's files, and return them in order of their paths."""
        announce(f"Asking {_TITLES[hub]} for {self._repositories[hub]}")
        if hub == "huggingface":
            files = _list_huggingface(self._repositories[hub])
        else:
            files = _list_modelscope(self._repositories[hub])
        shards = []
        for file in sorted(files):
            match = _SHARD.fullmatch(file.path)
            if match or (self._in_folder and is_inside(file.path) and "\\" not in file.path):
                split = match[1] if match else ""
                shards.append(Shard(file.path, split, bytes=file.size, sha256=file.sha256))
        if not shards:
            raise IncompleteError(f"it lists no {'files' if self._in_folder else 'Parquet shards'}")
        return _Listing(format=1, hub=hub, shards=shards)

    def _download(self, hub: Hub, shard: Shard) -> Path:
        """Download a shard from one hub, check it, and return its path."""

        target = self.folder / shard.path
        if target.is_file():
            return target
        require_space(self.folder, shard.bytes)
        if hub == "huggingface" and self._in_folder:
            # Nothing gets its final name before it is checked.
            path = _download_huggingface(self._repositories[hub], shard, self.folder / _STAGING)
            target.parent.mkdir(parents=True, exist_ok=True)
            path.resolve().replace(target)
            path.unlink(missing_ok=True)
            return target
        if hub == "huggingface":
            # Without --data-dir, Hugging Face's own cache is used, which other programs share.
            cache = self.folder / "huggingface" if self._has_data_dir else None
            return _download_huggingface(self._repositories[hub], shard, cache)
        _download_modelscope(self._repositories[hub], shard, target)
        return target


def _expected_file(shard: Shard) -> File:
    """Describe the file that a shard's download must match."""
    return File(Path(shard.path).name, shard.bytes, shard.sha256)


def _huggingface_endpoint() -> str | None:
    """Return HF_ENDPOINT as it is at present: the hub's client reads it only on import."""
    return os.environ.get("HF_ENDPOINT", "").rstrip("/") or None


def _list_huggingface(repository: str) -> Iterator[_HubFile]:
    """Yield the files in a data set's repository on Hugging Face."""
    from huggingface_hub import HfApi
    from huggingface_hub.hf_api import RepoFile

    api = HfApi(_huggingface_endpoint())
    items = iter(api.list_repo_tree(repository, repo_type="dataset", recursive=True))
    while item := within(SECONDS_FOR_A_PAGE, lambda: next(items, None)):
        if isinstance(item, RepoFile):
            sha256 = item.lfs.sha256 if item.lfs else None
            yield _HubFile(item.path, item.size, sha256)


def _download_huggingface(repository: str, shard: Shard, cache: Path | None) -> Path:
    """Download a shard into a Hugging Face cache, check it, and return its path."""
    from huggingface_hub import hf_hub_download

    from refeval.datasets.download import fault_of

    endpoint = _huggingface_endpoint()
    downloaded = hf_hub_download(
        repository, shard.path, repo_type="dataset", cache_dir=cache, endpoint=endpoint
    )
    path = Path(downloaded)
    fault = fault_of(path, _expected_file(shard))
    if fault:
        # The path is usually a link. The file behind it must go too, or it would be used again.
        path.resolve().unlink(missing_ok=True)
        path.unlink(missing_ok=True)
        raise IncompleteError(fault)
    return path


def _modelscope_address(repository: str) -> str:
    endpoint = os.environ.get("MODELSCOPE_ENDPOINT", "https://modelscope.cn").rstrip("/")
    return f"{endpoint}/api/v1/datasets/{repository}/repo"


def _modelscope_headers() -> dict[str, str]:
    token = os.environ.get("MODELSCOPE_API_TOKEN")
    if not token:
        return {}
    return {"Authorization": f"Bearer {token}"}


def _list_modelscope(repository: str) -> Iterator[_HubFile]:
    """Yield the files in a data set's repository on ModelScope, a page at a time."""
    from refeval.runtime import http

    address = f"{_modelscope_address(repository)}/tree"
    page = 1
    retries = 0
    with http.new_client(_LISTING_TIMEOUT) as client:
        while True:
            query = {
                "Revision": "master",
                "Recursive": "True",
                "PageNumber": str(page),
                "PageSize": str(_PAGE_SIZE),
            }
            response = client.get(address, params=query, headers=_modelscope_headers())
            if http.retryable(response.status_code) and retries < _LISTING_RETRIES:
                retries += 1
                time.sleep(http.wait_before(retries, response.headers))
                continue
            response.raise_for_status()
            items = response.json()["Data"]["Files"] or []
            for item in items:
                if item["Type"] != "tree":
                    yield _HubFile(item["Path"], item["Size"], item.get("Sha256") or None)
            if len(items) < _PAGE_SIZE:
                return
            page += 1


def _download_modelscope(repository: str, shard: Shard, target: Path) -> None:
    """Download a shard from ModelScope to `target`, and check it."""
    from refeval.datasets.download import TIMEOUT, download
    from refeval.runtime.http import new_client

    query = urlencode({"Revision": "master", "FilePath": shard.path})
    address = f"{_modelscope_address(repository)}?{query}"
    with new_client(TIMEOUT) as client:
        download(client, _expected_file(shard), [address], target, _modelscope_headers())
