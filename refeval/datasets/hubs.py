"""The copies of RefCOCO on Hugging Face and ModelScope: Parquet shards with the images inside."""

import os
import re
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal, TypeVar
from urllib.parse import urlencode

import msgspec

from refeval.core.errors import IncompleteError, RefevalError
from refeval.datasets.catalogue import Catalogue, File, Hub
from refeval.runtime.files import locked, replacing

T = TypeVar("T")

_SHARD = re.compile(r"data/(\w+)-\d+-of-\d+[\w-]*\.parquet")
_PAGE_SIZE = 200


class Shard(msgspec.Struct):
    path: str
    """In the hub's repository."""
    split: str
    bytes: int
    sha256: str | None = None
    file: str | None = None
    """Where it lies, from the entry's folder, once it is fetched."""


class _Listing(msgspec.Struct):
    format: Literal[1]
    hub: Hub
    shards: list[Shard]


class HubCopy:
    """What a hub listed is kept in the entry's folder, so that scoring and resuming need no network."""

    def __init__(self, catalogue: Catalogue, name: str) -> None:
        self.name, self.folder = name, catalogue.root / name
        self._repositories = catalogue.entries[name].hubs
        self._own_cache = bool(catalogue.options.data_dir)
        first = catalogue.options.dataset_hub or "huggingface"
        self._hubs = sorted(self._repositories, key=lambda hub: hub != first)
        self._listing = self._saved_listing()

    def _saved_listing(self) -> _Listing | None:
        with suppress(OSError, msgspec.DecodeError):
            return msgspec.json.decode((self.folder / "shards.json").read_bytes(), type=_Listing)
        return None

    def local_file(self, shard: Shard) -> Path | None:
        return path if shard.file and (path := self.folder / shard.file).is_file() else None

    def cached(self, splits: Sequence[str]) -> list[Path] | None:
        """The files of these splits, if all are here."""
        shards = [
            shard
            for shard in (self._listing.shards if self._listing else ())
            if shard.split in splits
        ]
        files = [path for shard in shards if (path := self.local_file(shard))]
        return (
            files
            if len(files) == len(shards) and {shard.split for shard in shards} == set(splits)
            else None
        )

    def shards(self, split: str) -> list[Shard]:
        if self._listing is None:
            self._listing = self._from_first_hub(self._list)
            self._save()
        if not (found := [shard for shard in self._listing.shards if shard.split == split]):
            known = ", ".join(dict.fromkeys(shard.split for shard in self._listing.shards))
            raise RefevalError(
                f"{self.name} has no split {split}", remedy=f"Its splits are: {known}."
            )
        return found

    def fetch(self, shard: Shard) -> Path:
        if path := self.local_file(shard):
            return path
        with locked(self.folder / ".lock", wait=True):
            path = self._from_first_hub(lambda hub: self._download(hub, shard))
            shard.file = str(
                path.relative_to(self.folder)
                if path.is_relative_to(self.folder)
                else path.absolute()
            )
            self._save()
        return path

    def _save(self) -> None:
        assert self._listing
        # Another process may have fetched other shards meanwhile.
        theirs = (
            {shard.path: shard.file for shard in saved.shards}
            if (saved := self._saved_listing())
            else {}
        )
        for shard in self._listing.shards:
            shard.file = shard.file or theirs.get(shard.path)
        with replacing(self.folder / "shards.json") as file:
            file.write(msgspec.json.encode(self._listing))

    def _from_first_hub(self, action: Callable[[Hub], T]) -> T:
        reasons = []
        for hub in self._hubs:
            try:
                return action(hub)
            except Exception as error:  # Hugging Face's client raises many kinds.
                if isinstance(error, RefevalError) and not isinstance(error, IncompleteError):
                    raise
                reasons.append(
                    f"{hub} ({self._repositories[hub]}): {str(error).strip().partition(chr(10))[0][:300]}"
                )
        remedy = "Run it again to resume. A copy that you have works as --truth, or as eval's local_path."
        raise IncompleteError(
            f"{self.name} could not be fetched. {'; '.join(reasons)}", remedy=remedy
        )

    def _list(self, hub: Hub) -> _Listing:
        files = (_list_huggingface if hub == "huggingface" else _list_modelscope)(
            self._repositories[hub]
        )
        shards = [
            Shard(path, match[1], size, sha256)
            for path, size, sha256 in sorted(files)
            if (match := _SHARD.fullmatch(path))
        ]
        if not shards:
            raise IncompleteError("it lists no Parquet shards")
        return _Listing(1, hub, shards)

    def _download(self, hub: Hub, shard: Shard) -> Path:
        from refeval.datasets.download import TIMEOUT, download, fault_of, require_space
        from refeval.runtime.http import new_client

        repository, file = (
            self._repositories[hub],
            File(Path(shard.path).name, shard.bytes, shard.sha256),
        )
        if (target := self.folder / shard.path).is_file():
            return target
        require_space(self.folder, shard.bytes)
        if hub == "huggingface":
            from huggingface_hub import hf_hub_download

            cache = self.folder / "huggingface" if self._own_cache else None
            hf = _hf_endpoint()
            path = Path(
                hf_hub_download(
                    repository, shard.path, repo_type="dataset", cache_dir=cache, endpoint=hf
                )
            )
            if fault := fault_of(path, file):
                for each in {path.resolve(), path}:
                    each.unlink(missing_ok=True)
                raise IncompleteError(fault)
            return path
        address = f"{_modelscope_address(repository)}?{urlencode({'Revision': 'master', 'FilePath': shard.path})}"
        with new_client(TIMEOUT) as client:
            download(client, file, [address], target, _modelscope_headers())
        return target


Listed = Iterator[tuple[str, int, str | None]]


def _hf_endpoint() -> str | None:
    return os.environ.get("HF_ENDPOINT", "").rstrip("/") or None


def _list_huggingface(repository: str) -> Listed:
    from huggingface_hub import HfApi
    from huggingface_hub.hf_api import RepoFile

    for item in HfApi(_hf_endpoint()).list_repo_tree(
        repository, repo_type="dataset", recursive=True
    ):
        if isinstance(item, RepoFile):
            yield item.path, item.size, item.lfs.sha256 if item.lfs else None


def _modelscope_address(repository: str) -> str:
    endpoint = os.environ.get("MODELSCOPE_ENDPOINT", "https://modelscope.cn").rstrip("/")
    return f"{endpoint}/api/v1/datasets/{repository}/repo"


def _modelscope_headers() -> dict[str, str]:
    return (
        {"Authorization": f"Bearer {token}"}
        if (token := os.environ.get("MODELSCOPE_API_TOKEN"))
        else {}
    )


def _list_modelscope(repository: str) -> Listed:
    from refeval.runtime import http

    page, retries = 1, 0
    with http.new_client(30) as client:
        while True:
            query = {
                "Revision": "master",
                "Recursive": "True",
                "PageNumber": str(page),
                "PageSize": str(_PAGE_SIZE),
            }
            response = client.get(
                f"{_modelscope_address(repository)}/tree",
                params=query,
                headers=_modelscope_headers(),
            )
            if http.retryable(response.status_code) and (retries := retries + 1) < 4:
                time.sleep(http.wait_before(retries, response.headers))
                continue
            files = response.raise_for_status().json()["Data"]["Files"] or []
            yield from (
                (each["Path"], each["Size"], each.get("Sha256") or None)
                for each in files
                if each["Type"] != "tree"
            )
            if len(files) < _PAGE_SIZE:
                return
            page += 1
