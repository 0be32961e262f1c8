"""Running the user's own code, named as `nets.py:build` or `acts.py:MyAct`.

The files of one import root share a namespace: the modules that they have imported, and their
import path. So two folders may each have a `layers.py`. In a run's copy of the code, the copy's
manifest says where each of the user's modules lies, and that goes before any other place.
"""

from __future__ import annotations

import filecmp
import hashlib
import inspect
import os
import shlex
import sys
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import ExitStack, chdir, contextmanager
from dataclasses import dataclass, field
from functools import partial
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

from engine.base.errors import BadInput, describe_error, suggest
from engine.models.code_files import (
    CodeCopy,
    import_root,
    imported_by,
    is_users_module,
    reading_files,
)
from engine.spec.paths import file_of, short_name

if TYPE_CHECKING:
    from torch import nn

_MODULE_PREFIX = "hsx_user_"


@dataclass
class Namespace:
    folder: Path
    copy: CodeCopy | None
    path: list[str]
    modules: dict[str, ModuleType] = field(default_factory=dict)
    """The user's modules that it had imported when another namespace took over."""
    files: set[Path] = field(default_factory=set)
    """The files that were named, and those that their code opened."""
    cwd: Path | None = None
    """The working folder, if the code opened one of them by a relative path."""

    def places(self) -> dict[str, Path]:
        return self.copy.imports(self.folder) if self.copy else {}

    def find_spec(self, name: str, *unused: object) -> ModuleSpec | None:
        """Serves as a finder on `sys.meta_path`."""
        if "." in name or name in sys.stdlib_module_names:
            return None
        place = self.places().get(name)
        if place is None:
            # Its own folder without an __init__.py goes before another namespace's package.
            path = [x for x in sys.path if x in self.path or Path(x) not in namespaces]
            return PathFinder.find_spec(name, path) if (self.folder / name).is_dir() else None
        file = place / "__init__.py" if place.is_dir() else place
        if file.is_file():
            return spec_from_file_location(name, file)
        found = ModuleSpec(name, None, is_package=True)
        found.submodule_search_locations = [str(place)]
        return found


@dataclass
class _Active:
    namespace: Namespace
    outer_path: list[str]
    outer_modules: dict[str, ModuleType]


namespaces: dict[Path, Namespace] = {}
_active: list[_Active] = []
"""Holds the namespace that was used last. It stays in place, for imports inside `forward`."""


def call_user_code(reference: str, arguments: Mapping[str, object] | None = None) -> nn.Module:
    from torch import nn

    target = find_user_code(reference)
    bound = inspect.signature(target).bind_partial()
    bound.arguments.update(arguments or {})
    with _running(file_of(reference), short_name(reference)):
        built = target(*bound.args, **bound.kwargs)
    if not isinstance(built, nn.Module):
        raise BadInput(
            f"{short_name(reference)} must give a torch.nn.Module, not {type(built).__name__}"
        )
    return built


def find_user_code(reference: str) -> Callable[..., Any]:
    """The function or class that `reference` names."""
    path, name = real_path(file_of(reference)), reference.rpartition(":")[2]
    contents = vars(_import_file(path))
    if not callable(contents.get(name)):
        public = [key for key, value in contents.items() if callable(value) and key[0] != "_"]
        raise BadInput(f"{path} defines no '{name}'; {suggest(name, public)}")
    target: Callable[..., Any] = contents[name]
    return target


def _import_file(path: Path) -> ModuleType:
    name = _MODULE_PREFIX + hashlib.sha256(os.fsencode(path)).hexdigest()[:12]
    if name in sys.modules:
        return sys.modules[name]
    parts = path.relative_to(import_root(path)).with_suffix("").parts
    try:
        with _running(path, f"importing {path}"):
            if len(parts) > 1:
                member = import_module(".".join(parts).removesuffix(".__init__"))
                if not path.samefile(str(member.__file__)):
                    raise ImportError(f"{member.__name__} is {member.__file__}; rename {parts[0]}")
                sys.modules[name] = member
            else:
                found = spec_from_file_location(name, path)
                assert found and found.loader
                sys.modules[name] = module_from_spec(found)
                found.loader.exec_module(sys.modules[name])
    except BadInput:
        sys.modules.pop(name, None)
        raise
    return sys.modules[name]


def refuse_later_edits(named: Collection[Path], run: str, began: float) -> None:
    """A run without a copy has digests of its `named` files. Of the others, only dates can tell."""
    real = set(map(real_path, named))
    roots = set(map(import_root, real)) & namespaces.keys()
    used = {file for root in roots for file in namespaces[root].files} - real
    if edited := sorted(str(x) for x in used if x.is_file() and x.stat().st_mtime > began):
        date = time.strftime("%Y%m%d%H%M", time.localtime(began - 60))
        raise BadInput(
            f"{edited[0]} was modified after run {run} began, and that run holds no copy of it. "
            f"Undo any edit, and then confirm that with `touch -t {date} {shlex.join(edited)}`"
        )


def pin_imports(model: nn.Module, reference: str) -> None:
    """Let an import inside `forward` find the same modules as one at the top of its file."""
    namespace = namespaces[import_root(real_path(file_of(reference)))]
    if namespace.places() or not namespace.copy:
        model.register_forward_pre_hook(partial(_before_forward, namespace.folder))


def restore_imports(model: nn.Module) -> None:
    """Give a caller's program its own imports back after each pass of `model`."""
    if any(getattr(x, "func", None) is _before_forward for x in model._forward_pre_hooks.values()):
        model.register_forward_hook(_after_forward, always_call=True)


def _before_forward(folder: Path, *hook_arguments: object) -> None:
    enter_namespace(folder)


def _after_forward(*hook_arguments: object) -> None:
    leave_namespace()


def real_path(file: Path) -> Path:
    return file.parent.resolve() / file.name


def enter_namespace(folder: Path) -> Namespace:
    if _active and _active[0].namespace.folder == folder:
        return _active[0].namespace
    leave_namespace()
    if folder not in namespaces:
        # At the end, so that a file can import its neighbours but they hide no installed package.
        copy = CodeCopy.around(folder)
        own = [folder] if copy else [folder, Path.cwd()]
        namespaces[folder] = Namespace(folder, copy, [*sys.path, *map(str, own)])
    namespace = namespaces[folder]
    _active.append(_Active(namespace, list(sys.path), dict(sys.modules)))
    hidden = namespace.places().keys()
    for name in [name for name in sys.modules if name.partition(".")[0] in hidden]:
        del sys.modules[name]
    sys.modules.update(namespace.modules)
    sys.path[:] = [*namespace.path, *(str(other) for other in namespaces if other != folder)]
    sys.meta_path.insert(0, namespace)
    return namespace


def leave_namespace() -> None:
    """Put back the modules and the import path that this process had before."""
    if not _active:
        return
    active = _active.pop()
    namespace, places = active.namespace, active.namespace.places()
    new = {k: x for k, x in sys.modules.items() if active.outer_modules.get(k) is not x}
    own = {name for name, module in new.items() if name in places or is_users_module(module)}
    for name in new:
        if name.partition(".")[0] in own and not name.startswith(_MODULE_PREFIX):
            namespace.modules[name] = sys.modules.pop(name)
    sys.modules.update({k: x for k, x in active.outer_modules.items() if k not in sys.modules})
    others = {str(other) for other in namespaces if other != namespace.folder}
    namespace.path = [entry for entry in sys.path if entry not in others or entry in namespace.path]
    sys.path[:] = active.outer_path
    sys.meta_path.remove(namespace)


@contextmanager
def _running(file: Path, what: str) -> Iterator[None]:
    """The code sees an empty command line, and its relative paths lead into the run's copy."""
    file = real_path(file)
    namespace = enter_namespace(import_root(file))
    copy = namespace.copy
    arguments, sys.argv = sys.argv, [str(file)]
    try:
        with reading_files() as opened, ExitStack() as stack:
            if copy and copy.cwd:
                (copy.folder / copy.cwd).mkdir(parents=True, exist_ok=True)
                stack.enter_context(chdir(copy.folder / copy.cwd))
            yield
    except (Exception, SystemExit) as error:
        raise BadInput(f"{what} raised {describe_error(error)}") from error
    finally:
        sys.argv = arguments
        if not copy:  # Also after an error, which a hidden module would explain.
            _refuse_hidden_modules({file, *opened}, namespace.folder)
    namespace.files |= {file, *opened}
    namespace.cwd = next(filter(None, opened.values()), namespace.cwd)
    for path in opened:
        kept = copy.copies_of(path) if copy else []
        if kept and not any(filecmp.cmp(path, each, shallow=False) for each in kept):
            raise BadInput(
                f"{what} reads {path}, which has changed since the run began. Restore it from "
                f"{kept[0]}; a path that starts from __file__ would lead to that copy"
            )


def _refuse_hidden_modules(files: Iterable[Path], root: Path) -> None:
    """Refuse an import that gave an installed module, where a script would get the user's own."""
    folders = [str(x) for x in (root, Path.cwd()) if not (x / "__init__.py").exists()]
    for file in files:
        for name in (set(imported_by(file)) & sys.modules.keys()) - sys.stdlib_module_names:
            used = getattr(sys.modules[name], "__file__", None)
            own, installed = (
                getattr(PathFinder.find_spec(name, path), "origin", None)
                for path in (folders, _active[0].outer_path)
            )
            if own and used and used == installed and Path(own) not in (file, Path(used).resolve()):
                raise BadInput(
                    f"{file} imports {name}, which is both {own} and {used}; rename yours, or "
                    "put the folder that holds it on PYTHONPATH"
                )
