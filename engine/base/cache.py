"""The cache folder: entries are built once, whole or not at all, and named by their inputs."""

import glob
import hashlib
import logging
import os
import re
import secrets
import shutil
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from platformdirs import user_cache_path

from engine.base.cache_manifest import (
    Manifest,
    describe_files,
    find_damage,
    read_manifest,
    write_manifest,
)
from engine.base.cached_weights import check_weights
from engine.base.leases import Lease, holding, renewing

log = logging.getLogger(__name__)

OnProgress = Callable[[str, int, int], None]
"""A callback that gets what is being prepared, the amount done and the total."""


def silent(what: str, done: int, total: int) -> None:
    """Ignore a progress report."""


def cache_root() -> Path:
    return Path(os.environ.get("HSX_CACHE") or user_cache_path("hsx")).expanduser().absolute()


def stamp(files: Iterable[Path | str], *settings: object) -> str:
    """Hash the files' paths, sizes and dates with the settings, to make a short cache key."""
    digest = hashlib.sha256(repr(settings).encode())
    for file in files:
        status = os.stat(file)  # noqa: PTH116 - a Path per image doubles the time of a cached start
        digest.update(os.fsencode(file))
        digest.update(f"\0{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}\0".encode())
    return digest.hexdigest()[:20]


def content_digest(files: Iterable[Path]) -> str:
    """Hash the files' contents, whatever their paths and dates."""
    digest = hashlib.sha256()
    for path in files:
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()[:20]


def cached(key: str, build: Callable[[Path], None]) -> Path:
    """Return the folder of entry `key`, such as `images/1f3a`. Call `build` if it is unusable.

    Of several processes that want the same entry, one builds and the others wait, unless that one
    is stopped.
    """
    entry = cache_root() / key
    manifest = read_manifest(entry)
    if find_damage(entry, manifest):
        entry.parent.mkdir(parents=True, exist_ok=True)
        with holding(entry.with_name(f"{entry.name}.lock")) as lease, renewing(lease.renew):
            if find_damage(entry, read_manifest(entry)):
                _clear_leftovers(entry, lease)
                _build_or_adopt(entry, build)
        manifest = read_manifest(entry)
    # A launcher has no log, so the news waits for the first process that has one.
    if manifest and manifest.rebuilt_because and log.isEnabledFor(logging.INFO):
        log.info("cache entry %s was built again: %s", entry, manifest.rebuilt_because)
        with suppress(OSError):
            write_manifest(entry, Manifest(manifest.files))
    return entry


def _build_or_adopt(entry: Path, build: Callable[[Path], None]) -> None:
    """Build the entry, or keep weights with no manifest: sound ones, or plausible ones offline."""
    soundness = "unsound" if read_manifest(entry) else check_weights(entry)
    if soundness != "sound":
        try:
            _build(entry, build)
            return
        except Exception:
            if soundness == "unsound":
                raise
    write_manifest(entry, Manifest(describe_files(entry)))


def _build(entry: Path, build: Callable[[Path], None]) -> None:
    """Build aside and then swap, since other runs may still be reading a damaged entry."""
    aside = entry.with_name(f"{entry.name}.{secrets.token_hex(4)}.partial")
    replaced = aside.with_suffix(".old.partial")
    aside.mkdir()
    try:
        build(aside)
        _flush(aside)
        files = describe_files(aside)
        damage = find_damage(entry, read_manifest(entry))
        if damage is None:  # This process was stopped, and another has built the entry meanwhile.
            return
        was_there = os.path.lexists(entry)
        if was_there:
            entry.rename(replaced)
        write_manifest(entry, Manifest(files, damage if was_there else ""))
        aside.rename(entry)
    finally:
        _remove(aside)
        _remove(replaced)


def _clear_leftovers(entry: Path, lease: Lease) -> None:
    """Remove the partial folders of killed builders, unless a stopped one may still resume."""
    if not lease.has_revoked_holder():
        for path in entry.parent.glob(f"{glob.escape(entry.name)}.*partial"):
            if re.fullmatch(r"(\.[0-9a-f]{8})?(\.old)?\.partial", path.name[len(entry.name) :]):
                _remove(path)


def _remove(path: Path) -> None:
    shutil.rmtree(path, ignore_errors=True)
    with suppress(OSError):
        path.unlink()


def _flush(folder: Path) -> None:
    """Sync the files, or a power cut could leave an entry with its name but no content."""
    for path in folder.rglob("*"):
        if path.is_file():
            with path.open("rb") as file:
                os.fsync(file.fileno())
