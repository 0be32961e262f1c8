"""The cache folder: entries are built once, whole or not at all, and named by their inputs."""

import hashlib
import os
import shutil
from collections.abc import Callable, Iterable
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path

Progress = Callable[[str, int, int], None]
"""Hears what is being prepared, how much of it is done, and how much there is."""


def silent(what: str, done: int, total: int) -> None:
    """A `Progress` for callers that show none."""


def cache_root() -> Path:
    return Path(os.environ.get("HSX_CACHE") or user_cache_path("hsx")).expanduser().absolute()


def stamp(files: Iterable[Path | str], *settings: object) -> str:
    """A short name that changes when a file is added, removed or edited, or a setting differs."""
    digest = hashlib.sha256(repr(settings).encode())
    for file in files:
        status = os.stat(file)  # noqa: PTH116 - a Path per image doubles the time of a cached start
        digest.update(os.fsencode(file))
        digest.update(f"\0{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}\0".encode())
    return digest.hexdigest()[:20]


def content_digest(files: Iterable[Path]) -> str:
    """A short name for what the files hold, whatever their place and dates."""
    digest = hashlib.sha256()
    for path in files:
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()[:20]


def cached(key: str, build: Callable[[Path], None]) -> Path:
    """The folder of entry `key`, such as `images/1f3a`. If it is missing, `build` fills it first.

    Of several processes that want the same entry, one builds and the others wait.
    """
    entry = cache_root() / key
    if entry.is_dir():
        return entry
    entry.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(entry.with_name(f"{entry.name}.lock")):
        if not entry.is_dir():
            aside = entry.with_name(f"{entry.name}.partial")
            shutil.rmtree(aside, ignore_errors=True)
            aside.mkdir()
            try:
                build(aside)
                _flush(aside)
                aside.rename(entry)
            finally:
                shutil.rmtree(aside, ignore_errors=True)
    return entry


def _flush(folder: Path) -> None:
    """Without this, a power cut could leave an entry that has its name but not its content."""
    for path in folder.rglob("*"):
        if path.is_file():
            with path.open("rb") as file:
                os.fsync(file.fileno())
