"""Asking about networks from a process that must not import torch.

A child process builds them, and the cache keeps its answers.
"""

import hashlib
import importlib.util
import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from engine import genomes
from engine.base.cache import cache_root, stamp
from engine.base.child import in_child
from engine.base.files import write_atomically
from engine.models.sites import Site
from engine.records.network import Adaptation, Network
from engine.spec.names import VIDEO_MODELS


@dataclass(frozen=True)
class NetworkInfo:
    sites: list[Site]
    idle: list[str]
    """Sites at which a swap would change nothing, as the network drops their result."""
    adaptation: Adaptation | None = None


def inspect_network(
    network: Network, shape: Sequence[int], classes: int, *, fit: bool = True
) -> NetworkInfo:
    """Find the stock network's sites. With `fit`, first adapt a foreign network to the data.

    Raises BadInput if it cannot be built, or cannot train on this input.
    """
    stock = network.model_copy(update={"swaps": {}, "normalisation": None})
    if network.genome is None and not network.is_foreign:
        # These take any input, so one answer serves all data.
        shape, classes = (3, 4, 32, 32) if network.model in VIDEO_MODELS else (3, 32, 32), 2
    found = _ask("find_all_sites", stock.model_dump(mode="json"), shape, classes, fit)
    adaptation = found["adaptation"] and Adaptation.model_validate(found["adaptation"])
    return NetworkInfo([Site(**site) for site in found["sites"]], found["idle"], adaptation)


def check_swaps(networks: dict[str, Network], shape: Sequence[int], classes: int) -> None:
    """Prove the swaps of each network, by its name. Raises BadInput at the first that fails."""
    dumped = {name: each.model_dump(mode="json") for name, each in networks.items() if each.swaps}
    if dumped:
        _ask("prove_all", dumped, shape, classes)


def check_weights(network: Network, shape: Sequence[int], classes: int, file: Path) -> None:
    """Raises BadInput unless the file fits the network."""
    stock = network.model_copy(update={"swaps": {}}).model_dump(mode="json")
    _ask("try_weights", stock, shape, classes, str(file), files=[file])


def timm_normalisation(name: str) -> tuple[list[float], list[float]]:
    mean, std = _ask("timm_normalisation", name)
    return mean, std


def _ask(function: str, *arguments: object, files: Sequence[Path] = ()) -> Any:
    """Call a function of `inspection_child`, whose arguments and answer are JSON values."""
    question = json.dumps([function, arguments, stamp(files)])
    path = _answer_path(question)
    with suppress(FileNotFoundError, ValueError):  # A damaged answer is worked out again.
        return json.loads(path.read_bytes())
    answer = _answer(question)
    if ".py:" not in question:  # There is no telling when the user's code has changed.
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, answer.encode())
    return json.loads(answer)


@in_child
def _answer(question: str) -> str:
    from engine.models.inspection_child import answer

    return answer(question)


def _answer_path(question: str) -> Path:
    libraries = map(importlib.util.find_spec, ("torch", "torchvision", "pytorchvideo", "timm"))
    code = [found.origin for found in libraries if found and found.origin]
    own = (Path(__file__).parent, Path(genomes.__file__).parent)
    version = stamp([*code, *sorted(file for folder in own for file in folder.rglob("*.py"))])
    name = hashlib.sha256(f"{version}{question}".encode()).hexdigest()[:20]
    return cache_root() / "sites" / f"{name}.json"
