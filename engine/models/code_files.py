"""Which files are the user's own, and the layout of a run's copy of them. Free of torch."""

from __future__ import annotations

import ast
import filecmp
import json
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from importlib.machinery import ModuleSpec
from importlib.util import source_from_cache
from itertools import takewhile
from pathlib import Path
from types import ModuleType
from typing import Any

from engine.base.cache import cache_root

MANIFEST = ".hsx-code.json"
_NEVER_THE_USERS = {"__main__", "engine", "hsx", "hsx_tui", "torch", "torchvision"}
_SYSTEM_FOLDERS = ("/proc", "/sys", "/dev", "/etc", "/usr/share", "/usr/lib")
_CACHE_VARIABLES = ("XDG_CACHE_HOME", "HF_HOME", "HF_HUB_CACHE", "TORCH_HOME")


@dataclass(frozen=True)
class UserCode:
    """What a plan's networks need of the user's own files. All paths are absolute."""

    named: dict[str, Path]
    """The real path of each file that the spec names."""
    digests: dict[Path, str]
    """Every file, with a digest of what it held when the plan was made."""
    imports: dict[Path, dict[str, Path]]
    """For the import root of each named file, the file or folder of each top-level module."""
    cwd: Path | None
    """The working folder, if the code opened one of the files by a relative path."""


@dataclass(frozen=True)
class CodeCopy:
    """A folder that mirrors a part of the folder `origin`."""

    folder: Path
    origin: Path
    relative_imports: dict[str, dict[str, str]]
    cwd: str | None
    """The folder within the copy from which the code's relative paths start, if it uses any."""

    @classmethod
    def around(cls, path: Path) -> CodeCopy | None:
        """The copy that `path` lies in, if it lies in one."""
        for folder in (path, *path.parents):
            with suppress(FileNotFoundError, NotADirectoryError, PermissionError):
                manifest = json.loads((folder / MANIFEST).read_bytes())
                return cls(
                    folder, Path(manifest["origin"]), manifest["imports"], manifest.get("cwd")
                )
        return None

    def write_manifest(self) -> None:
        manifest = {"origin": str(self.origin), "imports": self.relative_imports, "cwd": self.cwd}
        (self.folder / MANIFEST).write_text(json.dumps(manifest, indent=1))

    def imports(self, folder: Path) -> dict[str, Path]:
        """The modules that the files in `folder`, which is inside the copy, import."""
        places = self.relative_imports.get(str(folder.relative_to(self.folder)), {})
        return {name: self.folder / place for name, place in places.items()}

    def copies_of(self, file: Path) -> list[Path]:
        """The copy of `file`. If it has moved, the copies of its name that are not code."""
        if file.is_relative_to(self.folder):
            return []
        files = [x for x in self.files() if x.name == file.name]
        exact = [x for x in files if self.origin / x.relative_to(self.folder) == file]
        return exact or [x for x in files if x.suffix != ".py"]

    def files(self) -> list[Path]:
        files = (path for path in sorted(self.folder.rglob("*")) if path.is_file())
        return [path for path in files if "__pycache__" not in path.parts]

    def changed_originals(self) -> list[Path]:
        """The originals that are gone, or no longer equal their copies."""
        pairs = ((self.origin / x.relative_to(self.folder), x) for x in self.files())
        return [
            original
            for original, kept in pairs
            if kept.name != MANIFEST
            and not (original.is_file() and filecmp.cmp(original, kept, shallow=False))
        ]


def imported_by(file: Path) -> Iterator[str]:
    """The top-level module of each import statement, or the dots of a relative one."""
    if file.suffix != ".py":
        return
    with suppress(OSError, SyntaxError, ValueError, RecursionError):  # Importing it will say so.
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import):
                yield from (alias.name.partition(".")[0] for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield "." * node.level or str(node.module).partition(".")[0]


def import_root(file: Path) -> Path:
    """The folder above the file's package if it imports from that package, or else its own."""
    names = set(imported_by(file))
    dots = max((name.count(".") for name in names), default=0)
    packages = list(takewhile(lambda x: (x / "__init__.py").is_file(), file.parents))
    named = (depth for depth, package in enumerate(packages, 1) if package.name in names)
    depth = max(dots, next(named, len(packages) if dots else 0))
    return file.parents[: depth + 1][-1]


def place_of(found: ModuleSpec | None) -> Path | None:
    """The file or folder of a top-level module that is the user's own, and not an installed one."""
    if found is None or "." in found.name:
        return None
    if found.name in _NEVER_THE_USERS or found.name in sys.stdlib_module_names:
        return None
    places = [*(found.submodule_search_locations or ()), *[found.origin] * found.has_location]
    place = Path(places[0]).resolve() if places and places[0] else None
    if found.submodule_search_locations is None and place:
        place = Path(str(found.origin)).parent.resolve() / Path(str(found.origin)).name
    return place if place and place.exists() and not _holds_libraries(place.parent) else None


def is_users_module(module: ModuleType) -> bool:
    found = getattr(module, "__dict__", {}).get("__spec__")
    return isinstance(found, ModuleSpec) and place_of(found) is not None


@cache
def _holds_libraries(folder: Path) -> bool:
    if {"site-packages", "dist-packages"} & set(folder.parts):
        return True
    return folder.is_relative_to(Path(os.__file__).resolve().parent) or any(
        folder.glob("*.dist-info")
    )


_listeners: list[set[tuple[str, Path | None]]] = []


@contextmanager
def reading_files() -> Iterator[dict[Path, Path | None]]:
    """Yields a dict that afterwards holds the user's own files that were opened for reading.

    A file that was opened by a relative path maps to the working folder.
    """
    _listen_for_opens()
    files: dict[Path, Path | None] = {}
    _listeners.append(set())
    try:
        yield files
    finally:
        for name, cwd in _listeners.pop():
            # A relative path keeps its links, so that it leads to the same place in a copy.
            file = Path(os.path.normpath(cwd / name)) if cwd else _source(name)
            if _is_users_file(file):
                files[file] = cwd or files.get(file)


@cache
def _listen_for_opens() -> None:
    def hear(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and _listeners:
            name, _, flags = arguments
            if not isinstance(name, int) and flags & os.O_ACCMODE == os.O_RDONLY:
                name = os.fsdecode(name)
                _listeners[-1].add((name, None if name.startswith("/") else Path.cwd()))

    sys.addaudithook(hear)

    # safetensors opens its files outside Python, so no event tells of them.
    import safetensors.torch

    def announced(filename: Any, *args: Any, **kwargs: Any) -> Any:
        hear("open", (filename, None, os.O_RDONLY))
        return load_file(filename, *args, **kwargs)

    load_file = safetensors.torch.load_file
    safetensors.torch.load_file = announced


def _source(name: str) -> Path:
    with suppress(ValueError):
        name = source_from_cache(name)
    return Path(name).parent.resolve() / Path(name).name


def _is_users_file(file: Path) -> bool:
    caches = [os.environ[name] for name in _CACHE_VARIABLES if os.environ.get(name)]
    hsx = Path(__file__).resolve().parents[2]
    foreign: list[str | Path] = [*_SYSTEM_FOLDERS, *caches, cache_root(), Path.home() / ".cache"]
    foreign += [hsx / package for package in ("engine", "hsx", "hsx_tui")]
    libraries = (Path(entry).resolve() for entry in sys.path if entry)
    foreign += [folder for folder in libraries if _holds_libraries(folder)]
    return file.is_file() and not any(file.is_relative_to(Path(x).resolve()) for x in foreign)
