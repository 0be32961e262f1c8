"""Getting a job's files to a machine that shares no file system with the coordinator."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from engine.data.cache import cache_root, cached, content_digest
from engine.spec.paths import file_of
from engine.store.records import Network
from engine.training.jobs import Job, TrialJob

CHUNK_BYTES = 32_000_000

Read = Callable[[Path, int], bytes]
"""Gives the chunk at an offset of a file on the coordinator's machine."""


@dataclass(frozen=True)
class Manifest:
    """What a job needs, by its paths on the coordinator's machine."""

    data_key: str
    data_files: list[Path]
    digests: dict[Path, str]
    """Of starting weights and the user's own code."""


def read_chunk(path: Path, offset: int) -> bytes:
    with path.open("rb") as file:
        file.seek(offset)
        return file.read(CHUNK_BYTES)


def manifest_of(job: Job) -> Manifest:
    networks = [job.network] if isinstance(job, TrialJob) else job.networks.values()
    names = [name for each in networks for name in (each.model, *each.swaps.values())]
    files = {*job.inputs.weights.values(), *(file_of(name) for name in names if ".py:" in name)}
    entry = job.inputs.entry
    key = str(entry.relative_to(cache_root()))
    return Manifest(key, sorted(entry.iterdir()), {path: _digest(path) for path in files})


def fetch(source: Path, target: Path, read: Read) -> None:
    with target.open("wb") as file:
        while file.write(read(source, file.tell())) == CHUNK_BYTES:
            pass


def localised(job: Job, manifest: Manifest, read: Read) -> Job:
    """The job with this machine's paths. Only what this machine's cache lacks is fetched."""

    def entry(key: str, sources: list[Path]) -> Path:
        def fill(folder: Path) -> None:
            for source in sources:
                fetch(source, folder / source.name, read)

        return cached(key, fill)

    def own_copy(path: Path) -> Path:
        digest = manifest.digests[path]
        if path.is_file() and _digest(path) == digest:  # Here it can still import its neighbours.
            return path
        return next(entry(f"shipped/{digest}", [path]).glob(f"*{path.suffix}"))

    def moved(name: str) -> str:
        return f"{own_copy(file_of(name))}:{name.rpartition(':')[2]}" if ".py:" in name else name

    def network(given: Network) -> Network:
        swaps = {site: moved(name) for site, name in given.swaps.items()}
        return given.model_copy(update={"model": moved(given.model), "swaps": swaps})

    inputs = replace(
        job.inputs,
        entry=entry(manifest.data_key, manifest.data_files),
        weights={
            moved(name) if file_of(name) in manifest.digests else name: own_copy(path)
            for name, path in job.inputs.weights.items()
        },
    )
    if isinstance(job, TrialJob):
        return replace(job, inputs=inputs, network=network(job.network))
    return replace(job, inputs=inputs, networks={k: network(n) for k, n in job.networks.items()})


def _digest(path: Path) -> str:
    return _digest_at(path, path.stat().st_mtime_ns)


@cache
def _digest_at(path: Path, modified: int) -> str:
    return content_digest([path])
