"""Running the user's own code, named as `nets.py:build` or `acts.py:MyAct`."""

from __future__ import annotations

import hashlib
import importlib.util
import inspect
import os
import sys
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING

from engine.errors import BadInput, describe_error, suggest
from engine.spec.paths import file_of

if TYPE_CHECKING:
    from torch import nn


def call_user_code(reference: str, *offered: object) -> nn.Module:
    """Call the function or class, with as many of the `offered` arguments as it has room for."""
    from torch import nn

    path, name = file_of(reference), reference.rpartition(":")[2]
    module = _import_file(path.absolute())
    target = getattr(module, name, None)
    if not callable(target):
        public = [key for key, value in vars(module).items() if callable(value) and key[0] != "_"]
        raise BadInput(f"{path} defines no '{name}'; {suggest(name, public)}")
    parameters = inspect.signature(target).parameters.values()
    room = sum(parameter.kind <= parameter.POSITIONAL_OR_KEYWORD for parameter in parameters)
    try:
        built = target(*offered[:room])
    except Exception as error:
        raise BadInput(f"{reference} raised {describe_error(error)}") from error
    if not isinstance(built, nn.Module):
        raise BadInput(f"{reference} must give a torch.nn.Module, not {type(built).__name__}")
    return built


@cache
def _import_file(path: Path) -> ModuleType:
    name = "hsx_user_" + hashlib.sha256(os.fsencode(path)).hexdigest()[:12]
    found = importlib.util.spec_from_file_location(name, path)
    assert found and found.loader
    module = sys.modules[name] = importlib.util.module_from_spec(found)
    # At the end, so that the file can import its neighbours but they hide no installed package.
    sys.path.append(str(path.parent))
    try:
        found.loader.exec_module(module)
    except Exception as error:
        raise BadInput(f"importing {path} raised {describe_error(error)}") from error
    return module
