"""The list of a cache entry's files, kept beside it, by which damage is found.

A large file is read only if its dates have changed, so checking a sound entry takes no time.
"""

import json
import os
import zlib
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from engine.base.files import write_atomically

ALWAYS_READ_BYTES = 65_536
CHUNK_BYTES = 1_048_576


class FileState(NamedTuple):
    size: int
    modified: int
    changed: int
    """`modified` and `changed` are `st_mtime_ns` and `st_ctime_ns`."""
    checksum: int


class Manifest(NamedTuple):
    files: dict[str, FileState]
    rebuilt_because: str = ""
    """What was wrong with the entry that this one replaced. It is cleared once it is logged."""


_seen: dict[tuple[int, int], FileState] = {}
"""Files already read, by device and inode, so that a new hard link need not be read again."""


def read_manifest(entry: Path) -> Manifest | None:
    try:
        stored = json.loads(_path(entry).read_bytes())
        files = {name: FileState(*state) for name, state in stored["files"].items()}
        return Manifest(files, stored["rebuilt_because"])
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        return None


def write_manifest(entry: Path, manifest: Manifest) -> None:
    write_atomically(_path(entry), json.dumps(manifest._asdict()).encode())


def describe_files(folder: Path) -> dict[str, FileState]:
    files = {}
    for path in folder.rglob("*"):
        if path.is_file():
            status = path.stat()
            known = _seen.get((status.st_dev, status.st_ino)) if status.st_nlink > 1 else None
            files[str(path.relative_to(folder))] = _state(path, status, known)
    return files


def find_damage(entry: Path, manifest: Manifest | None) -> str | None:
    """Return why the entry cannot be used, or None if it is as it was built."""
    if not entry.is_dir():
        return "it is no folder"
    if manifest is None:
        return "it has no manifest to check it by"
    confirmed = {}
    for name, built in manifest.files.items():
        path = entry / name
        try:
            status = path.stat()
            if status.st_size != built.size:
                return f"{name} has {status.st_size:,} bytes in place of {built.size:,}"
            confirmed[name] = _state(path, status, built)
        except OSError as error:
            return f"cannot read {name} ({error.strerror})"
        if confirmed[name].checksum != built.checksum:
            return f"the content of {name} has changed"
    if confirmed != manifest.files:  # Only dates have changed, as in a copied cache.
        with suppress(OSError):
            write_manifest(entry, manifest._replace(files=confirmed))
    return None


def _state(path: Path, status: os.stat_result, known: FileState | None) -> FileState:
    if known and status.st_size > ALWAYS_READ_BYTES and _is_untouched(status, known):
        state = known
    else:
        state = FileState(status.st_size, status.st_mtime_ns, status.st_ctime_ns, _checksum(path))
    _seen[status.st_dev, status.st_ino] = state
    return state


def _is_untouched(status: os.stat_result, known: FileState) -> bool:
    # Each new hard link moves the time of change, so that says nothing of a shared file.
    is_unchanged = status.st_nlink > 1 or status.st_ctime_ns == known.changed
    return is_unchanged and (status.st_size, status.st_mtime_ns) == (known.size, known.modified)


def _checksum(path: Path) -> int:
    checksum = 0
    with path.open("rb") as file:
        while chunk := file.read(CHUNK_BYTES):
            checksum = zlib.crc32(chunk, checksum)
    return checksum


def _path(entry: Path) -> Path:
    return entry.with_name(f"{entry.name}.manifest")
