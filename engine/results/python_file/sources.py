"""Gathering the imports and the definitions that a file needs, from the source that hsx runs."""

import ast
import inspect
import symtable
import sys
from collections.abc import Iterator
from functools import cache
from importlib.util import resolve_name
from pathlib import Path
from types import ModuleType

from torch import nn

from engine.models import wiring
from engine.models.code_files import is_users_module
from engine.results.python_file.expressions import INDENT, call, lines_of

RESERVED = ("build", "CLASSES", "MEAN", "STD")
"""The names that every file defines."""


class Unwritable(Exception):
    """The network cannot be written faithfully. The message is a clause that says why."""


class Sources:
    """Code of hsx and of the user is copied, with all that it uses. A library's is imported."""

    def __init__(self) -> None:
        self.definitions: list[str] = []
        self._imports: set[tuple[str, str]] = set()
        """Each holds the module after `from`, or nothing, and the words after `import`."""
        self._meanings: dict[str, object] = {name: object() for name in RESERVED}
        self._taken: set[tuple[ModuleType, str | ast.stmt]] = set()
        self.add_import("nn", nn, source="torch")

    def add_import(self, name: str, meaning: object, source: str = "") -> None:
        self._claim(name, meaning)
        self._imports.add((source, name))

    def define(self, name: str, text: str) -> None:
        if self._claim(name, text):
            self.definitions.append(text)

    def name_of(self, kind: type) -> str:
        """Make a class available, and return what the file calls it."""
        if getattr(nn, kind.__name__, None) is kind:
            return f"nn.{kind.__name__}"
        self.take(sys.modules[kind.__module__], kind.__name__)
        return kind.__name__

    def take(self, module: ModuleType, name: str) -> None:
        """Make `name` mean in the file what it means in `module`."""
        if (module, name) in self._taken or name not in vars(module) or name.startswith("__"):
            return
        self._taken.add((module, name))
        is_new = self._claim(name, vars(module)[name])
        statements = [each for each in _statements(module) if name in _bound_by(each)]
        if is_new and not statements and _is_copied(module):
            raise Unwritable(f"{_file(module)} gets {name} through `import *`; import it by name")
        for statement in statements:
            if isinstance(statement, ast.Import | ast.ImportFrom):
                self._take_import(module, statement, name)
            elif _is_copied(module):
                self._copy(module, statement)
        is_imported = any(isinstance(each, ast.Import | ast.ImportFrom) for each in statements)
        if is_new and not is_imported and not _is_copied(module):
            self._imports.add((module.__name__, name))

    def take_names_in(self, code: str, module: ModuleType) -> None:
        """Make available all that `code`, which comes from `module`, uses there."""
        if "annotations" in vars(module):
            self.take(module, "annotations")
        for name in _globals_in(symtable.symtable(code, _file(module), "exec")):
            self.take(module, name)

    def import_lines(self) -> list[str]:
        """The future's, the standard library's and the others, each group after an empty line."""
        groups: list[list[str]] = [[], [], []]
        for source in sorted({source for source, _ in self._imports}):
            names = sorted(name for each, name in self._imports if each == source)
            joined = [f"from {source} import {', '.join(names)}"]
            for line in joined if source else [f"import {name}" for name in names]:
                package = line.split()[1].partition(".")[0]
                rank = 0 if package == "__future__" else 2 - (package in sys.stdlib_module_names)
                groups[rank].append(line)
        return [line for group in groups if group for line in ("", *group)]

    def _claim(self, name: str, meaning: object) -> bool:
        """Return whether the name is new."""
        is_new = name not in self._meanings
        if self._meanings.setdefault(name, meaning) is not meaning:
            raise Unwritable(f"one file would need the name {name} for two things; rename yours")
        return is_new

    def _take_import(
        self, module: ModuleType, statement: ast.Import | ast.ImportFrom, name: str
    ) -> None:
        source = ""
        if isinstance(statement, ast.ImportFrom):
            relative = "." * statement.level + (statement.module or "")
            source = resolve_name(relative, module.__package__)
        for alias in (each for each in statement.names if _name_of_alias(each) == name):
            origin = sys.modules[source or alias.name]
            if vars(module)[name] is nn and name == "nn":
                continue
            if not _is_copied(origin):
                self._imports.add((source, ast.unparse(alias)))
            elif source and not alias.asname and not inspect.ismodule(vars(module)[name]):
                self.take(origin, name)
            else:
                raise Unwritable(
                    f"{_file(module)} says `{ast.unparse(statement)}`, which would not work in a "
                    f"file of its own; write `from {origin.__name__} import ...`, without `as`"
                )

    def _copy(self, module: ModuleType, statement: ast.stmt) -> None:
        if (module, statement) in self._taken:
            return
        self._taken.add((module, statement))
        lines = inspect.getsource(module).split("\n")
        text = "\n".join(lines[first_line(statement) - 1 : statement.end_lineno])
        if module is wiring:
            text = _with_constructor(text)
        _refuse_inner_imports(module, statement)
        self.take_names_in(text, module)
        self.definitions.append(text)


def first_line(statement: ast.stmt) -> int:
    """Where a statement starts, with any decorators."""
    return min(x.lineno for x in [statement, *getattr(statement, "decorator_list", [])])


def _with_constructor(text: str) -> str:
    """Spell out the `__init__` that `Wiring` stands for, from the members that a class declares."""
    [node] = ast.parse(text).body
    if not isinstance(node, ast.ClassDef) or list(map(ast.unparse, node.bases)) != ["Wiring"]:
        return text
    members = [each for each in node.body if isinstance(each, ast.AnnAssign)]
    names = [ast.unparse(each.target) for each in members]
    signature = call("def __init__", ["self", *map(ast.unparse, members)])
    *head, closing = lines_of(signature, 1)
    body = ["super().__init__()", *(f"self.{name} = {name}" for name in names)]
    lines = text.replace("(Wiring)", "(nn.Module)", 1).split("\n")
    constructor = [*head, f"{closing} -> None:", *(2 * INDENT + line for line in body)]
    lines[members[0].lineno - 1 : members[-1].end_lineno] = constructor
    return "\n".join(lines)


def _refuse_inner_imports(module: ModuleType, statement: ast.stmt) -> None:
    for node in ast.walk(statement):
        if isinstance(node, ast.Import | ast.ImportFrom):
            names = [getattr(node, "module", None) or alias.name for alias in node.names]
            loaded = filter(None, map(sys.modules.get, names))
            if getattr(node, "level", 0) or any(map(_is_copied, loaded)):
                raise Unwritable(
                    f"{_file(module)} says `{ast.unparse(node)}` inside a block, which would not "
                    "work in a file of its own; move that line to the top"
                )


def _is_copied(module: ModuleType) -> bool:
    package = module.__name__.partition(".")[0]
    is_hsx = package in ("engine", "hsx") or package.startswith("hsx_")
    return is_hsx or is_users_module(sys.modules[package])


def _file(module: ModuleType) -> str:
    return Path(str(module.__file__)).name


@cache
def _statements(module: ModuleType) -> list[ast.stmt]:
    """The module's statements, without those that only run when it is a script."""
    return [
        each
        for each in ast.parse(inspect.getsource(module)).body
        if not (isinstance(each, ast.If) and "__main__" in ast.unparse(each.test))
    ]


def _name_of_alias(alias: ast.alias) -> str:
    return alias.asname or alias.name.partition(".")[0]


def _bound_by(node: ast.AST) -> Iterator[str]:
    """The names that a statement binds, or whose items or attributes it sets."""
    if isinstance(node, ast.ClassDef | ast.FunctionDef):
        yield node.name
    elif isinstance(node, ast.alias):
        yield _name_of_alias(node)
    elif isinstance(getattr(node, "ctx", None), ast.Store) and not isinstance(node, ast.Tuple):
        while isinstance(node, ast.Attribute | ast.Subscript):
            node = node.value
        yield getattr(node, "id", "")
    elif not isinstance(node, ast.comprehension):
        for child in ast.iter_child_nodes(node):
            yield from _bound_by(child)


def _globals_in(table: symtable.SymbolTable) -> Iterator[str]:
    yield from (x.get_name() for x in table.get_symbols() if x.is_global() and x.is_referenced())
    for child in table.get_children():
        yield from _globals_in(child)
