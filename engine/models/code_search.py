"""Gathering every file of the user's own that the networks built in this process depend on."""

import importlib.util
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from importlib.machinery import all_suffixes
from pathlib import Path

from engine.base import limits
from engine.base.cache import content_digest
from engine.base.errors import BadInput
from engine.models.activations import build_activation
from engine.models.catalogue import from_user_code
from engine.models.code_files import UserCode, import_root, imported_by, place_of
from engine.models.user_code import enter_namespace, leave_namespace, namespaces, real_path
from engine.records.network import Network


def build_and_gather(named: list[Path], networks: list[Network], classes: int) -> UserCode:
    """For networks that were planned earlier, in another process."""
    for network in networks:
        if ".py:" in network.model:
            from_user_code(network, classes)
        for activation in set(network.swaps.values()):
            build_activation(activation)
    return gather_user_code(named)


def gather_user_code(named: Iterable[Path]) -> UserCode:
    """The `named` files, what they imported or opened, and what they could import later."""
    real = {str(path): real_path(path) for path in named}
    files: set[Path] = set(real.values())
    imports: dict[Path, dict[str, Path]] = {}
    leave_namespace()
    roots = {path: import_root(path) for path in real.values()}
    for folder in set(roots.values()):
        enter_namespace(folder)
        own = namespaces[folder].files | {x for x in real.values() if roots[x] == folder}
        imports[folder] = _follow_imports(namespaces[folder].modules, own)
        files |= own
    if (size := sum(file.stat().st_size for file in files)) > limits.CODE_BYTES:
        raise BadInput(
            f"your code and the files that it reads take {size:,} bytes, over the limit of "
            f"{limits.CODE_BYTES:,} for a run's copy; the largest is "
            f"{max(files, key=lambda file: file.stat().st_size)}"
        )
    cwd = next(filter(None, (namespaces[folder].cwd for folder in imports)), None)
    return UserCode(real, {file: content_digest([file]) for file in sorted(files)}, imports, cwd)


def _follow_imports(imported: Iterable[str], files: set[Path]) -> dict[str, Path]:
    """Adds to `files` each module that was imported, or that an import statement in them names."""
    places: dict[str, Path] = {}
    names = {*imported, *(name for file in files for name in imported_by(file))}
    tried: set[str] = set()
    while waiting := {name for name in names if "." not in name} - tried:
        tried |= waiting
        for name in waiting:
            with suppress(ImportError, ValueError):
                if place := place_of(importlib.util.find_spec(name)):
                    places[name] = place
                    for file in set(_code_in(place)) - files:
                        files.add(file)
                        names.update(imported_by(file))
    return places


def _code_in(place: Path) -> Iterator[Path]:
    """A module's file, or a package's. Subfolders without code may hold a million images."""
    if place.is_file():
        yield place
    visited = set()
    for parent, folders, names in os.walk(place, followlinks=True):
        code = [Path(parent, name) for name in names if name.endswith(tuple(all_suffixes()))]
        goes_on = (code or parent == str(place)) and os.path.realpath(parent) not in visited
        folders[:] = [name for name in folders if goes_on and name.isidentifier()]
        visited.add(os.path.realpath(parent))
        yield from filter(Path.is_file, code)
