"""Values that are either a known name or a path: `cifar10` or `./photos`, `nets.py:build`."""

import os
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Any

from engine.genomes.activations import ACTIVATIONS, is_custom
from engine.genomes.arguments import split_reference

LIBRARY_PREFIXES = ("torchvision/", "timm/")


def file_of(value: str) -> Path:
    """The file that `value` points at: `nets.py:build` lives in `nets.py`."""
    code, found, _ = split_reference(value)[0].rpartition(".py:")
    return Path(f"{code}.py" if found else value)


def short_name(value: str) -> str:
    """`nets.py:build` for that function in any folder. Names of libraries' networks stay whole."""
    path, arguments = split_reference(value)
    return Path(path).name + arguments if value.startswith("/") else value


def relocated(value: str, copies: Mapping[str, Path]) -> str:
    """`value`, pointing at the copy of its file if `copies` has one."""
    file = str(file_of(value))
    return str(copies[file]) + value.removeprefix(file) if file in copies else value


def with_each_text(value: Any, change: Callable[[str], str]) -> Any:
    """A setting's value with `change` applied to its text, or to those in its list or table."""
    if isinstance(value, list):
        return [change(item) if isinstance(item, str) else item for item in value]
    if isinstance(value, dict):
        return {key: with_each_text(item, change) for key, item in value.items()}
    return change(value) if isinstance(value, str) else value


def anchor(value: str, base: Path, names: Collection[str]) -> str:
    """Make `value` absolute if it is a path. A bare word that names no file is left as it is."""
    if value.lower() in names or value.startswith(LIBRARY_PREFIXES):
        return value
    if not is_custom(value) and all(name in names for name in ACTIVATIONS):
        return value  # The point in `leakyrelu(0.2)` makes no path of it.
    path, arguments = split_reference(value)
    joined = os.path.normpath(base / os.path.expanduser(path))  # noqa: PTH111 - never raises
    is_path = "/" in value or "." in value or (value and os.path.lexists(joined))
    return joined + arguments if is_path else value


def require_file(value: str) -> None:
    if not os.path.isfile(file_of(value)):  # noqa: PTH113 - never raises, even for a huge name
        raise ValueError(f"there is no file {file_of(value)}")
