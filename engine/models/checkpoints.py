"""Finding the state dict in a checkpoint as people save it, without running any of its code."""

import re
import zipfile
from argparse import Namespace
from collections import Counter, OrderedDict
from collections.abc import Collection, Iterator
from pathlib import Path
from pickle import UnpicklingError
from typing import Any

import safetensors.torch
import torch
from torch import Tensor

from engine.base import limits
from engine.base.errors import BadInput, describe_error

_WRAPPER_MODULES = re.compile(r"(?<![^.])(module|_orig_mod|_checkpoint_wrapped_module)\.")
"""What DataParallel, torch.compile and checkpoint wrappers put into the names of weights."""
_USUAL_KEYS = {"model", "net", "network", "state_dict", "model_state", "model_state_dict"}
_REFUSALS: dict[str, type | None] = {
    r"GLOBAL (\S+) was not": None,
    r"SETITEM.*<class '(\S+)'>": OrderedDict,
    r"lists, but got <class '(\S+)'>": list,
}


def read_state_dict(path: Path, names: Collection[str]) -> dict[str, Tensor]:
    """The part of the file that holds the most of `names`, whatever keys and prefixes wrap it."""
    plain = {_WRAPPER_MODULES.sub("", name): name for name in names}
    tensors = {_WRAPPER_MODULES.sub("", key): each for key, each in _flattened(_read(path), set())}
    if not tensors:
        raise _not_weights(path, "it holds no state_dict()")
    prefix = _prefix(path, tensors, plain.keys())
    inside = {key.removeprefix(prefix): x for key, x in tensors.items() if key.startswith(prefix)}
    return {plain.get(name, name): tensor for name, tensor in inside.items()}


def _read(path: Path) -> Any:
    try:
        if path.suffix == ".safetensors":
            return safetensors.torch.load_file(path)
        unknown = []
        if zipfile.is_zipfile(path):
            unknown = torch.serialization.get_unsafe_globals_in_checkpoint(path)
        return _load_inert(path, dict.fromkeys(unknown))
    except UnpicklingError:
        cause = "torch's safe loader refuses its format, its objects or its pickle_protocol"
    except Exception as error:
        cause = describe_error(error).partition(". ")[0]
    raise _not_weights(path, cause)


def _load_inert(path: Path, containers: dict[str, type | None]) -> Any:
    """A checkpoint's settings and scores may be of any class. Each loads as an inert object.

    Torch's loader puts items only into its own kinds of dict and list. `containers` has the kind
    that stands for each class that is known to need one.
    """
    stand_ins = [_stand_in(name, container) for name, container in containers.items()]
    try:
        with torch.serialization.safe_globals([Namespace, *stand_ins]):
            return torch.load(path, map_location="cpu", weights_only=True)
    except UnpicklingError as error:
        # Only the refusal tells which class is a container, or which classes a pre-1.6 file holds.
        refusals = ((re.search(pattern, str(error)), kind) for pattern, kind in _REFUSALS.items())
        learnt = {found[1]: kind for found, kind in refusals if found}
        if learnt.items() <= containers.items():
            raise
    return _load_inert(path, containers | learnt)


def _stand_in(name: str, container: type | None) -> tuple[Any, str]:
    class Inert(list[object]):
        __hash__ = object.__hash__  # type: ignore[assignment]

        def __new__(cls, *arguments: object) -> Any:
            return container() if container else super().__new__(cls)

        def __init__(self, *arguments: object) -> None:
            """Forget the arguments."""

        def __setstate__(self, state: object) -> None:
            """Forget the state."""

        def __setitem__(self, key: Any, value: Any) -> None:
            """Refuse as recent versions of torch do, which tells that the class is a dict."""
            raise UnpicklingError(f"SETITEM on {type(self)}")

    Inert.__module__, Inert.__name__ = "builtins", name  # So a refusal gives just this name.
    return Inert, name if "." in name else f"builtins.{name}"


def _not_weights(path: Path, cause: str) -> BadInput:
    return BadInput(
        f"{path} is not a file of plain weights ({cause}); "
        "save the network's state_dict() with safetensors or torch.save"
    )


def _flattened(content: Any, seen: set[int], depth: int = 0) -> Iterator[tuple[str, Tensor]]:
    """The tensors in nested dicts and lists, with their keys joined by dots."""
    if id(content) in seen or depth > limits.CHECKPOINT_NESTING:
        return
    if isinstance(content, dict | list | tuple):
        seen.add(id(content))
        for key, value in content.items() if isinstance(content, dict) else enumerate(content):
            if isinstance(value, Tensor):
                yield str(key), value
            else:
                yield from ((f"{key}.{k}", x) for k, x in _flattened(value, seen, depth + 1))


def _prefix(path: Path, tensors: dict[str, Tensor], names: Collection[str]) -> str:
    starts = ((key, dot.end()) for key in tensors for dot in re.finditer(r"^|\.", key))
    fits = Counter(key[:start] for key, start in starts if key[start:] in names)
    most = max(fits.values(), default=0)
    if 2 * most < len(names):  # It is another network, and the caller lists the differences.
        return next((prefix for prefix, _ in fits.most_common(1) if _is_usual(prefix)), "")
    best = [prefix for prefix, count in fits.items() if count == most]
    best = [prefix for prefix in best if _is_usual(prefix)] or best
    if len(best) > 1:
        raise BadInput(
            f"{path} holds this network more than once, under "
            f"{' and '.join(prefix.rstrip('.') for prefix in best[:3])}; "
            "save the one that you mean to a file of its own"
        )
    return best[0]


def _is_usual(prefix: str) -> bool:
    return set(prefix.split(".")[:-1]) <= _USUAL_KEYS
