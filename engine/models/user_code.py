"""Running the user's own code, named as `nets.py:build` or `acts.py:MyAct`.

The files of one folder share a namespace: the modules that they have imported, and their import
path. So two folders may each have a `layers.py`. In a run's copy of the code, the copy's manifest
says where each of the user's modules lies, and that goes before any other place.
"""

from __future__ import annotations

import filecmp
import hashlib
import inspect
import os
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from importlib.machinery import ModuleSpec
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

from engine.base.errors import BadInput, describe_error, suggest
from engine.models.code_files import CodeCopy, is_users_module, reading_files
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

    def places(self) -> dict[str, Path]:
        return self.copy.imports(self.folder) if self.copy else {}

    def find_spec(self, name: str, *unused: object) -> ModuleSpec | None:
        """Serves as a finder on `sys.meta_path`."""
        place = None if "." in name else self.places().get(name)
        if place is None:
            return None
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
    module_name = _MODULE_PREFIX + hashlib.sha256(os.fsencode(path)).hexdigest()[:12]
    if module_name not in sys.modules:
        found = spec_from_file_location(module_name, path)
        assert found and found.loader
        sys.modules[module_name] = module_from_spec(found)
        try:
            with _running(path, f"importing {path}"):
                found.loader.exec_module(sys.modules[module_name])
        except BadInput:
            del sys.modules[module_name]
            raise
    contents = vars(sys.modules[module_name])
    if not callable(contents.get(name)):
        public = [key for key, value in contents.items() if callable(value) and key[0] != "_"]
        raise BadInput(f"{path} defines no '{name}'; {suggest(name, public)}")
    target: Callable[..., Any] = contents[name]
    return target


def pin_imports(model: nn.Module, reference: str) -> None:
    """Let an import inside `forward` find the same modules as one at the top of its file."""
    namespace = namespaces[real_path(file_of(reference)).parent]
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
        namespaces[folder] = Namespace(folder, CodeCopy.around(folder), [*sys.path, str(folder)])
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
    namespace = enter_namespace(real_path(file).parent)
    try:
        with reading_files() as opened:
            yield
    except (Exception, SystemExit) as error:
        raise BadInput(f"{what} raised {describe_error(error)}") from error
    namespace.files |= {real_path(file), *opened}
    for path in opened:
        kept = namespace.copy.copy_of(path) if namespace.copy else None
        if kept and not filecmp.cmp(path, kept, shallow=False):
            raise BadInput(
                f"{what} reads {path}, which has changed since the run began. Restore it from "
                f"{kept}; a path that starts from __file__ would lead to that copy"
            )
