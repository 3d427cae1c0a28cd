"""Every change to a label set goes through a manifest that is written first, so it can be undone after any crash."""

import hashlib
import os
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from refeval.core.errors import RefevalError, explaining_os_errors, unknown_format
from refeval.runtime.files import locked, remove_partial_files, replacing

FORMAT = 1
MANIFEST = "manifest.jsonl"
_LOCK = ".lock"


class Change(msgspec.Struct):
    """A line of the manifest. The hashes are SHA-256."""

    path: str
    """From the backup folder, so that the whole tree can move."""
    before: str | None
    """None for a file or folder that was created."""
    after: str | None
    """None for a folder."""

    @property
    def backup_name(self) -> str:
        return f"{Path(self.path).name}.{str(self.before)[:16]}.bak"


def backup_folder(out: Path) -> Path:
    out = out if out.name not in ("", "..") else out.resolve()
    return out.with_name(f"{out.name}.refeval-backup")


def _hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _hash_of_file(path: Path) -> str | None:
    with explaining_os_errors("read", path):
        return _hash(path.read_bytes()) if path.exists() else None


class Writer:
    """Touches nothing until there is something to write."""

    def __init__(self, out: Path, stack: ExitStack) -> None:
        self.folder = backup_folder(out)
        self._stack = stack
        self._relative: dict[Path, str] = {}

    def write(self, contents: Mapping[Path, bytes]) -> None:
        changes = []
        for path, content in contents.items():
            if path.parent not in self._relative:
                changes += self._enter(path.parent)
            changes.append(
                Change(
                    f"{self._relative[path.parent]}/{path.name}",
                    _hash_of_file(path),
                    _hash(content),
                )
            )
            if changes[-1].before:
                _keep_copy(path, self.folder / changes[-1].backup_name)
        if changes:
            with (
                explaining_os_errors("write", self.folder),
                (self.folder / MANIFEST).open("ab") as manifest,
            ):
                manifest.write(msgspec.json.Encoder().encode_lines(changes))
                manifest.flush()
                if any(change.before for change in changes):
                    os.fsync(manifest.fileno())
        for path, content in contents.items():
            # A label that a power cut loses is made again by the next run; what it replaced is safe.
            with replacing(path, durable=False) as file:
                file.write(content)

    def _enter(self, folder: Path) -> list[Change]:
        if not self._relative:
            self._stack.enter_context(locked(self.folder / _LOCK))
            _write_manifest(self.folder, _read_manifest(self.folder))
        self._relative[folder] = Path(
            os.path.relpath(folder.resolve(), self.folder.resolve())
        ).as_posix()
        remove_partial_files(folder)
        return [] if folder.exists() else [Change(self._relative[folder], None, None)]


@contextmanager
def writer(out: Path) -> Iterator[Writer]:
    with ExitStack() as stack:
        yield Writer(out, stack)


def _keep_copy(path: Path, backup: Path) -> None:
    """A hard link costs no space and cannot be half written. The file is replaced next, never edited."""
    if not path.is_symlink() and path.stat().st_nlink == 1:
        with suppress(OSError):
            return backup.hardlink_to(path)
    with replacing(backup) as file:
        file.write(path.read_bytes())
    return None


def _read_manifest(folder: Path) -> list[Change]:
    path = folder / MANIFEST
    if not path.exists():
        return []
    with explaining_os_errors("read", path):
        # A last line without its end was being written at a crash, and its change had not begun.
        lines = path.read_bytes().split(b"\n")[:-1]
    try:
        version = msgspec.json.decode(lines[0] if lines else b"", type=dict[str, int]).get("format")
        if version != FORMAT:
            raise unknown_format(version, FORMAT, path)
        return [msgspec.json.decode(line, type=Change) for line in lines[1:]]
    except (msgspec.DecodeError, UnicodeError) as error:
        remedy = "The .bak files beside it are the replaced files. Restore what you need, then remove the folder."
        raise RefevalError(f"it is damaged ({error})", where=path, remedy=remedy) from error


def _write_manifest(folder: Path, changes: list[Change]) -> None:
    with replacing(folder / MANIFEST) as file:
        file.write(msgspec.json.Encoder().encode_lines([{"format": FORMAT}, *changes]))


@dataclass
class Undone:
    restored: int = 0
    removed: int = 0
    spared: dict[str, str] = field(default_factory=dict)
    """Files that were left as they are, each with the reason."""


def undo(out: Path) -> Undone:
    """Take back every change, the latest first."""
    folder, undone = backup_folder(out), Undone()
    if not (folder / MANIFEST).exists():
        return undone
    with locked(folder / _LOCK), explaining_os_errors("write", out):
        changes, base = _read_manifest(folder), folder.resolve()
        paths = [Path(os.path.normpath(base / change.path)) for change in changes]
        for parent in {folder, *(path.parent for path in paths)}:
            remove_partial_files(parent)
        kept = [
            c
            for c, path in zip(changes[::-1], paths[::-1], strict=True)
            if not _revert(c, path, folder, undone)
        ]
        # A spared file keeps its backup, and its place in the manifest.
        _write_manifest(folder, kept[::-1])
        for name in {change.backup_name for change in changes} - {
            change.backup_name for change in kept
        }:
            (folder / name).unlink(missing_ok=True)
    if not any(change.before for change in kept):
        with suppress(OSError):
            (folder / _LOCK).unlink(missing_ok=True)
            (folder / MANIFEST).unlink()
            folder.rmdir()
    return undone


def _revert(change: Change, path: Path, folder: Path, undone: Undone) -> bool:
    """Whether the change is gone now."""
    if change.after is None:
        with suppress(OSError):
            path.rmdir()
        return True
    current, backup = _hash_of_file(path), folder / change.backup_name
    if current == change.before:
        return True
    if current not in (change.after, None):
        undone.spared[str(path)] = "it was edited since" + (
            f"; the original is {backup}" if change.before else ""
        )
        return False
    if change.before is None:
        path.unlink()
        undone.removed += 1
        return True
    if _hash_of_file(backup) != change.before:
        undone.spared[str(path)] = f"its backup, {backup}, is missing or damaged"
        return False
    with replacing(path) as file:
        file.write(backup.read_bytes())
    undone.restored += 1
    return True
