"""Getting a job's files to a machine that shares no file system with the coordinator."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from engine.base.cache import cache_root, cached, content_digest, stamp
from engine.models.code_files import CodeCopy
from engine.training.jobs import InputFiles, Job

CHUNK_BYTES = 32_000_000

Read = Callable[[Path, int], bytes]
"""Gives the chunk at an offset of a file on the coordinator's machine."""


@dataclass(frozen=True)
class JobManifest:
    """What a job needs, by its paths on the coordinator's machine."""

    data_key: str
    data_files: list[Path]
    digests: dict[Path, str]
    """The digests of the starting weights, and of each file in the copy of the user's code."""
    code: Path | None
    """The folder of that copy."""


def read_chunk(path: Path, offset: int) -> bytes:
    with path.open("rb") as file:
        file.seek(offset)
        return file.read(CHUNK_BYTES)


def manifest_of(job: Job) -> JobManifest:
    copy = next(filter(None, map(CodeCopy.around, job.files.copies.values())), None)
    files = [*job.files.weights.values(), *(copy.files() if copy else ())]
    entry = job.files.entry
    key = str(entry.relative_to(cache_root()))
    digests = {path: _digest(path) for path in files}
    return JobManifest(key, sorted(entry.iterdir()), digests, copy.folder if copy else None)


def fetch(source: Path, target: Path, read: Read) -> None:
    with target.open("wb") as file:
        while file.write(read(source, file.tell())) == CHUNK_BYTES:
            pass


def localised(job: Job, manifest: JobManifest, read: Read) -> Job:
    """Return the job with this machine's paths, fetching only what its cache lacks."""

    def entry(key: str, sources: list[Path], root: Path) -> Path:
        def fill(folder: Path) -> None:
            for source in sources:
                target = folder / source.relative_to(root)
                target.parent.mkdir(parents=True, exist_ok=True)
                fetch(source, target, read)

        return cached(key, fill)

    def own_copy(sources: list[Path], root: Path) -> Path:
        """Return a local folder that holds `sources`, laid out as they are under `root`."""
        if all(path.is_file() and _digest(path) == manifest.digests[path] for path in sources):
            return root
        contents = [(str(path.relative_to(root)), manifest.digests[path]) for path in sources]
        return entry(f"shipped/{stamp([], contents)}", sources, root)

    inputs, copies = job.files, {}
    if code := manifest.code:
        folder = own_copy([path for path in manifest.digests if path.is_relative_to(code)], code)
        named = {name: path for name, path in inputs.copies.items() if path.is_relative_to(code)}
        copies = {name: folder / path.relative_to(code) for name, path in named.items()}
    weights = {name: own_copy([x], x.parent) / x.name for name, x in inputs.weights.items()}
    data = entry(manifest.data_key, manifest.data_files, inputs.entry)
    return replace(job, files=InputFiles(data, inputs.partition, weights, copies))


def _digest(path: Path) -> str:
    return _digest_at(path, path.stat().st_mtime_ns)


@cache
def _digest_at(path: Path, modified: int) -> str:
    return content_digest([path])
