"""Writing swaps of single calls as subclasses, whose methods call the new activations.

While it trains, hsx tells such calls apart by counting them. A file can do better: one pass shows
where in the source each call is made, and the method that makes it is written anew.
"""

import ast
import inspect
import sys
import textwrap
from collections import Counter, defaultdict
from contextlib import ExitStack
from itertools import accumulate
from types import CodeType, FrameType
from typing import Any

import torch
from torch import Tensor, nn

from engine.models.routing import PerCall
from engine.models.tracing import FUNCTION_ATTRIBUTE
from engine.results.python_file.expressions import INDENT, Bracketed, lines_of, literal
from engine.results.python_file.sources import Sources, Unwritable, first_line

Position = tuple[int, int]
"""A line of a file, and a column in bytes. A call goes by the position of its end."""
Targets = dict[Position, list[str]]
"""For each diverted call in a method's source, what it reaches each time that it runs."""


def subclasses(model: nn.Module, example: Tensor, sources: Sources) -> dict[str, str]:
    """Define the subclasses that are needed. Returns each one's name by the path of its module."""
    names: dict[tuple[type, str], str] = {}
    found = {}
    for path, methods in _diverted_calls(model, example).items():
        kind = type(model.get_submodule(path))
        body = "\n\n".join(_rewritten(code, targets, sources) for code, targets in methods.items())
        if (kind, body) not in names:
            number = sum(each.__name__ == kind.__name__ for each, _ in names)
            name = f"Swapped{kind.__name__.lstrip('_')}{number + 1 if number else ''}"
            names[kind, body] = name
            summary = (
                f'"""{kind.__name__}, whose calls of activations have modules of their own."""'
            )
            lines = [f"class {name}({sources.name_of(kind)}):", INDENT + summary, "", body]
            sources.define(name, "\n".join(lines))
        found[path] = names[kind, body]
    return found


def _diverted_calls(model: nn.Module, example: Tensor) -> dict[str, dict[CodeType, Targets]]:
    paths = {module: path for path, module in model.named_modules()}
    all_paths = list(model.named_modules(remove_duplicate=False))
    found: dict[str, dict[CodeType, Targets]] = defaultdict(lambda: defaultdict(dict))
    counts: Counter[nn.Module] = Counter()

    def note(module: nn.Module, inputs: Any) -> None:
        frame = _calling_frame(paths, module)
        owner = paths[frame.f_locals["self"]]
        prefix = f"{owner}." if owner else ""
        path = next((x for x, each in all_paths if each is module and x.startswith(prefix)), None)
        if path is None or frame.f_globals is vars(sys.modules[nn.Sequential.__module__]):
            raise Unwritable(f"{paths[module]} is shared among blocks; swap all of its calls alike")
        target = _reference(frame.f_locals["self"], path.removeprefix(prefix))
        if isinstance(module, PerCall):
            target += f".calls[{counts[module]}]"
            counts[module] += 1
        span = inspect.getframeinfo(frame, context=0).positions
        assert span and span.end_lineno and span.end_col_offset
        position = span.end_lineno, span.end_col_offset
        found[owner][frame.f_code].setdefault(position, []).append(target)

    with ExitStack() as hooks, torch.no_grad():
        for module in paths:
            if isinstance(module, PerCall) or hasattr(module, FUNCTION_ATTRIBUTE):
                hooks.enter_context(module.register_forward_pre_hook(note))
        model(example)
    return found


def _reference(owner: nn.Module, path: str) -> str:
    """How a method of `owner` reaches the module at `path` below it."""
    reference = "self"
    for name in path.split("."):
        if isinstance(owner, nn.ModuleDict):
            reference += f"[{literal(name)}]"
        else:
            reference += f"[{name}]" if name.isdigit() else f".{name}"
        owner = owner.get_submodule(name)
    return reference


def _calling_frame(modules: dict[nn.Module, str], called: nn.Module) -> FrameType:
    """The innermost running method of one of the network's other modules."""
    frame = inspect.currentframe()
    while frame:
        owner = frame.f_locals.get("self")
        if isinstance(owner, nn.Module) and owner in modules and owner is not called:
            return frame
        frame = frame.f_back
    raise AssertionError("an activation was called from outside the network")


def _rewritten(code: CodeType, targets: Targets, sources: Sources) -> str:
    """The method's source, with its comments, in which each diverted call names its module."""
    module = inspect.getmodule(code)
    assert module
    if code.co_freevars:
        raise Unwritable(
            f"{code.co_qualname} uses super() or a closure, so it cannot be written anew; "
            "leave its sites out"
        )
    text = _Text(inspect.getsource(module))
    method = text.method_at(code.co_firstlineno)
    calls = {_end(node): node for node in ast.walk(method) if isinstance(node, ast.Call)}
    opening = method.body[ast.get_docstring(method) is not None]
    for number, (position, reached) in enumerate(targets.items(), 1):
        callee = reached[0]
        if len(reached) > 1:
            name = f"activations_{number}"
            turns = Bracketed(f"{name} = iter([", tuple(reached), "])", fills=True)
            lines = "\n".join(lines_of(turns, 2)).lstrip()
            text.replace(_start(opening), _start(opening), f"{lines}\n{2 * INDENT}")
            callee = f"next({name})"
        node = calls[position]
        given = _input_of(node)
        text.replace(_start(node), _start(given), f"{callee}(")
        text.replace(_end(given), _end(node), ")")
    written = textwrap.dedent(text.edited((code.co_firstlineno, 0), _end(method)))
    sources.take_names_in(written, module)
    return textwrap.indent(written, INDENT)


def _input_of(node: ast.Call) -> ast.expr:
    """The `x` in `F.relu(x, inplace=True)`, in `self.act(x)` or in `x.relu()`."""
    return node.args[0] if node.args else getattr(node.func, "value", node.func)


def _start(node: ast.expr | ast.stmt) -> Position:
    return node.lineno, node.col_offset


def _end(node: ast.expr | ast.stmt) -> Position:
    return node.end_lineno or 0, node.end_col_offset or 0


class _Text:
    """A file's source, and replacements in it that do not overlap."""

    def __init__(self, source: str) -> None:
        self._source = source.encode()
        self._line_starts = [0, *accumulate(map(len, self._source.splitlines(keepends=True)))]
        self._edits: list[tuple[Position, Position, str]] = []

    def method_at(self, line: int) -> ast.FunctionDef:
        return next(
            node
            for node in ast.walk(ast.parse(self._source))
            if isinstance(node, ast.FunctionDef) and line == first_line(node)
        )

    def replace(self, start: Position, stop: Position, new: str) -> None:
        self._edits.append((start, stop, new))

    def edited(self, start: Position, stop: Position) -> str:
        pieces = []
        for first, last, new in sorted(self._edits):
            pieces += [self._between(start, first), new]
            start = last
        return "".join([*pieces, self._between(start, stop)])

    def _between(self, start: Position, stop: Position) -> str:
        first, last = (self._line_starts[line - 1] + column for line, column in (start, stop))
        return self._source[first:last].decode()
