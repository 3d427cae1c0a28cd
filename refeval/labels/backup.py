"""Write labels so that every change can be undone, even after a crash.

A folder beside the output holds a copy of each replaced file, and a manifest of the changes.
Both are written before the change that they record.
"""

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
# The digits of its hash that tell the backups of one file apart. This is part of the format:
# with another number, the backups of earlier repairs would not be found.
_HASH_DIGITS = 16


class Change(msgspec.Struct):
    """A line of the manifest: a file that was written, or a folder that was created."""

    path: str
    """Relative to the backup folder, so that the whole tree can move."""
    before: str | None
    """The SHA-256 of the old content. None for a file or folder that was created."""
    after: str | None
    """The SHA-256 of the new content. None for a folder."""

    @property
    def backup_name(self) -> str:
        """The name of the old content's copy in the backup folder."""
        return f"{Path(self.path).name}.{str(self.before)[:_HASH_DIGITS]}.bak"


@dataclass
class Undone:
    """The files that `undo` restored, removed and spared."""

    restored: int = 0
    removed: int = 0
    spared: dict[str, str] = field(default_factory=dict)
    """Files that were left as they are, each with the reason."""


class Writer:
    """A writer of files that records each change. It touches nothing until its first write."""

    def __init__(self, out: Path, stack: ExitStack) -> None:
        self.folder = backup_folder(out)
        self._stack = stack
        self._started = False
        # Each folder that was written to, with its path as the manifest has it.
        self._relative_paths: dict[Path, str] = {}

    def write(self, contents: Mapping[Path, bytes]) -> None:
        """Back up the files that are there, record the changes, and write the new contents."""
        if not contents:
            return
        if not self._started:
            self._start()
        changes = []
        for path, content in contents.items():
            if path.parent not in self._relative_paths:
                changes += self._prepare_folder(path.parent)
            relative_path = f"{self._relative_paths[path.parent]}/{path.name}"
            change = Change(relative_path, before=_hash_of_file(path), after=_hash(content))
            if change.before:
                _keep_copy(path, self.folder / change.backup_name)
            changes.append(change)
        _append_to_manifest(self.folder, changes)
        for path, content in contents.items():
            # The next run makes a label again if a power cut loses it. What it replaced is safe.
            with replacing(path, durable=False) as file:
                file.write(content)

    def _start(self) -> None:
        """Lock the backup folder, and make its manifest ready to be appended to."""
        self._stack.enter_context(locked(self.folder / _LOCK))
        # This creates the manifest, or drops the half line that a crash left at its end.
        _write_manifest(self.folder, _read_manifest(self.folder))
        self._started = True

    def _prepare_folder(self, folder: Path) -> list[Change]:
        """Clear what a crash left in a folder, and return its creation as a change if it is new."""
        relative_path = Path(os.path.relpath(folder.resolve(), self.folder.resolve())).as_posix()
        self._relative_paths[folder] = relative_path
        remove_partial_files(folder)
        if folder.exists():
            return []
        return [Change(relative_path, before=None, after=None)]


@contextmanager
def writer(out: Path) -> Iterator[Writer]:
    """Yield a `Writer` for an output folder, and release its lock afterwards."""
    with ExitStack() as stack:
        yield Writer(out, stack)


def backup_folder(out: Path) -> Path:
    """Return the path of the backup folder that belongs to an output folder."""
    if out.name in ("", ".."):  # `.` and `..` do not show their name.
        out = out.resolve()
    return out.with_name(f"{out.name}.refeval-backup")


def undo(out: Path) -> Undone:
    """Take back every change that is recorded for an output folder, and count the files."""
    folder = backup_folder(out)
    undone = Undone()
    if not (folder / MANIFEST).exists():
        return undone
    with locked(folder / _LOCK), explaining_os_errors("write", out):
        changes = _read_manifest(folder)
        kept = _revert_all(changes, folder, undone)
        # A spared file keeps its backup, and its place in the manifest.
        _write_manifest(folder, kept)
        needed = {change.backup_name for change in kept}
        for change in changes:
            if change.backup_name not in needed:
                (folder / change.backup_name).unlink(missing_ok=True)
    if not any(change.before for change in kept):  # No backup is left.
        with suppress(OSError):
            (folder / _LOCK).unlink(missing_ok=True)
            (folder / MANIFEST).unlink()
            folder.rmdir()
    return undone


def _revert_all(changes: list[Change], folder: Path, undone: Undone) -> list[Change]:
    """Revert changes, the latest first, and return those that remain, in their old order."""
    base = folder.resolve()
    paths = {change.path: Path(os.path.normpath(base / change.path)) for change in changes}
    parents = {path.parent for path in paths.values()}
    for parent in parents | {folder}:
        remove_partial_files(parent)
    kept = []
    for change in reversed(changes):
        is_reverted = _revert(change, paths[change.path], folder, undone)
        if not is_reverted:
            kept.append(change)
    kept.reverse()
    return kept


def _revert(change: Change, path: Path, folder: Path, undone: Undone) -> bool:
    """Revert the change to one path, count it in `undone`, and tell whether it is gone."""
    if change.after is None:
        with suppress(OSError):  # A folder that holds other files stays.
            path.rmdir()
        return True

    current = _hash_of_file(path)
    backup = folder / change.backup_name
    if current == change.before:  # A crash came before the change, or it is reverted already.
        return True
    if current is not None and current != change.after:
        reason = "it was edited since"
        if change.before:
            reason += f"; the original is {backup}"
        undone.spared[str(path)] = reason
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


def _keep_copy(path: Path, backup: Path) -> None:
    """Keep a file's content at `backup`, as a hard link where that is safe and possible."""
    # A hard link costs no space and cannot be half written. It is safe if the file has no other
    # name to be edited under, since this one is replaced next.
    if not path.is_symlink() and path.stat().st_nlink == 1:
        with suppress(OSError):
            backup.hardlink_to(path)
            return
    with replacing(backup) as file:
        file.write(path.read_bytes())


def _read_manifest(folder: Path) -> list[Change]:
    """Read the changes that a backup folder records, the earliest first."""
    path = folder / MANIFEST
    if not path.exists():
        return []
    with explaining_os_errors("read", path):
        content = path.read_bytes()
    # A last line without its end was being written at a crash, and its change had not begun.
    whole_lines, _, _ = content.rpartition(b"\n")
    header, *lines = whole_lines.split(b"\n")
    try:
        version = msgspec.json.decode(header, type=dict[str, int]).get("format")
        if version != FORMAT:
            raise unknown_format(version, FORMAT, path)
        return [msgspec.json.decode(line, type=Change) for line in lines]
    except (msgspec.DecodeError, UnicodeError) as error:
        remedy = (
            "The .bak files beside it are the replaced files. "
            "Restore what you need, then remove the folder."
        )
        raise RefevalError(f"it is damaged ({error})", where=path, remedy=remedy) from error


def _write_manifest(folder: Path, changes: list[Change]) -> None:
    """Replace a backup folder's manifest with one of these changes."""
    with replacing(folder / MANIFEST) as file:
        file.write(msgspec.json.Encoder().encode_lines([{"format": FORMAT}, *changes]))


def _append_to_manifest(folder: Path, changes: list[Change]) -> None:
    """Add changes to a backup folder's manifest, durably if any of them replaces a file."""
    with explaining_os_errors("write", folder), (folder / MANIFEST).open("ab") as manifest:
        manifest.write(msgspec.json.Encoder().encode_lines(changes))
        manifest.flush()
        if any(change.before for change in changes):
            os.fsync(manifest.fileno())


def _hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _hash_of_file(path: Path) -> str | None:
    """Return the SHA-256 of a file, or None if it does not exist."""
    with explaining_os_errors("read", path):
        if not path.exists():
            return None
        return _hash(path.read_bytes())
