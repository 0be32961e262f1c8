"""The lines that give a stock network its swaps, read from the network that hsx swapped."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import TypeVar

import torch
from torch import Tensor, nn

from engine.models.activations import build_activation
from engine.models.routing import PerCall
from engine.models.site_naming import locate_sites
from engine.models.swap import SITE_ATTRIBUTE
from engine.models.tracing import FUNCTION_ATTRIBUTE, NAME_ATTRIBUTE
from engine.results.python_file.activation_code import activation_code
from engine.results.python_file.expressions import (
    INDENT,
    Bracketed,
    Expression,
    between,
    call,
    lines_of,
    list_of,
    literal,
)
from engine.results.python_file.rerouting import subclasses
from engine.results.python_file.sources import Sources

Value = TypeVar("Value")

_PER_CALL = '''\
class PerCall(nn.Module):
    """Takes the place of a module that was called several times, with one for each call."""

    def __init__(self, *calls: nn.Module) -> None:
        super().__init__()
        self.calls = nn.ModuleList(calls)'''


class SwapCode:
    def __init__(self, model: nn.Module, example: Tensor, sources: Sources) -> None:
        self._model, self._example, self._sources = model, example, sources
        self._needs_a_pass = False
        self._subclasses = subclasses(model, example, sources)
        self._channels = {
            site.name: found.channels
            for site, found in locate_sites(model, example, gates=True).items()
        }
        self.replaced: dict[str, Expression] = {}
        """The new module at each path whose whole module is replaced."""
        self._changes: dict[str, list[Expression]] = defaultdict(list)
        """The statements for each module that has single calls swapped. They call it `module`."""
        self._aliases: dict[str, str] = {}
        self._read()

    def replacements(self) -> Iterator[str]:
        for new, paths in _by_value(self.replaced).items():
            yield from _for_each(paths, [call("model.set_submodule", [_name_in(paths), new])])

    def single_calls(self) -> Iterator[str]:
        changes = {path: tuple(statements) for path, statements in self._changes.items()}
        for statements, paths in _by_value(changes).items():
            found = "model" if paths == [""] else f"model.get_submodule({_name_in(paths)})"
            yield from _for_each(paths, [f"module = {found}", *statements])
        for alias, path in self._aliases.items():
            shared = call("model.get_submodule", [literal(path)])
            yield from lines_of(call("model.set_submodule", [literal(alias), shared]), 1)

    def first_pass(self) -> Iterator[str]:
        """The user's activations may make their weights in a first call, and then need one."""
        if self._needs_a_pass:
            shape = ", ".join(map(str, self._example.shape))
            yield f"{INDENT}# An activation makes its weights in its first call."
            yield f"{INDENT}model.eval()(torch.zeros({shape}))"
            yield f"{INDENT}model.train()"
            self._sources.add_import("torch", torch)

    def _read(self) -> None:
        for path, name in self._subclasses.items():
            self._changes[path].append(f"module.__class__ = {name}")
        first_paths: dict[nn.Module, str] = {}
        inside: tuple[str, ...] = ()
        for path, module in self._model.named_modules(remove_duplicate=False):
            holds_functions = isinstance(module, nn.ModuleDict) and any(
                hasattr(each, FUNCTION_ATTRIBUTE) for each in module.values()
            )
            is_new = holds_functions or hasattr(module, NAME_ATTRIBUTE)
            if not is_new or path.startswith(inside):
                continue
            inside = (f"{path}.",)
            owner, _, attribute = path.rpartition(".")
            is_alias = first_paths.setdefault(module, path) != path
            if is_alias and (isinstance(module, PerCall) or module.state_dict()):
                self._aliases[path] = first_paths[module]
            elif isinstance(module, PerCall):
                self._changes[owner].append(self._per_call(module, attribute))
            elif holds_functions:
                items = [between(f'"{x}": ', self._new(y)) for x, y in module.named_children()]
                opening = f"module.{attribute} = nn.ModuleDict({{"
                self._changes[owner].append(Bracketed(opening, tuple(items), "})"))
            else:
                self.replaced[path] = self._new(module)

    def _per_call(self, module: PerCall, attribute: str) -> Expression:
        self._sources.define("PerCall", _PER_CALL)
        stock = f"module[{attribute}]" if attribute.isdigit() else f"module.{attribute}"
        calls = [self._new(x) if hasattr(x, NAME_ATTRIBUTE) else stock for x in module.calls]
        return between(f"{stock} = ", call("PerCall", calls))

    def _new(self, module: nn.Module) -> Expression:
        channels = self._channels.get(getattr(module, SITE_ATTRIBUTE, ""))
        name = getattr(module, NAME_ATTRIBUTE)
        unused = build_activation(name, channels)
        self._needs_a_pass |= unused.state_dict().keys() != module.state_dict().keys()
        return activation_code(name, channels, self._sources)


def _by_value(values: Mapping[str, Value]) -> dict[Value, list[str]]:
    paths = defaultdict(list)
    for path, value in values.items():
        paths[value].append(path)
    return paths


def _name_in(paths: list[str]) -> str:
    """What the statements of `_for_each` call the path."""
    return "name" if paths[1:] else literal(paths[0])


def _for_each(paths: list[str], statements: list[Expression]) -> Iterator[str]:
    if paths[1:]:
        yield from lines_of(between("for name in ", list_of(paths), ":"), 1)
    for statement in statements:
        yield from lines_of(statement, 2 if paths[1:] else 1)
