"""Asking about networks from a process that must not import torch.

A child process builds them, and the cache keeps its answers.
"""

import hashlib
import importlib.util
import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from engine.child import call_in_child
from engine.data.cache import cache_root, stamp
from engine.files import write_atomically
from engine.models.activations import is_custom
from engine.models.sites import Site
from engine.spec.names import IMAGE_MODELS, VIDEO_MODELS
from engine.store.records import Network


@dataclass(frozen=True)
class Survey:
    sites: list[Site]
    idle: list[str]
    """Sites at which a swap would change nothing, as the network drops their result."""


def survey(networks: Sequence[Network], shape: Sequence[int], classes: int) -> list[Survey]:
    """Each network's sites. Raises BadInput if one cannot be built, or cannot take this input.

    The activations named in a network's `swaps` are tried out too, whatever the sites given.
    """
    questions = [_question(network, shape, classes) for network in networks]
    paths = {question: _answer_path(question) for question in questions}
    answers = {question: path.read_text() for question, path in paths.items() if path.exists()}
    missing = [question for question in paths if question not in answers]
    fresh = call_in_child("engine.models.surveyor:answer_all", missing) if missing else []
    for question, answer in zip(missing, fresh, strict=True):
        answers[question] = answer
        if ".py:" not in question:  # There is no telling when the user's code has changed.
            paths[question].parent.mkdir(parents=True, exist_ok=True)
            write_atomically(paths[question], answer.encode())
    parsed = [json.loads(answers[question]) for question in questions]
    return [Survey([Site(**site) for site in each["sites"]], each["idle"]) for each in parsed]


def _question(network: Network, shape: Sequence[int], classes: int) -> str:
    if network.genome is None and network.model in IMAGE_MODELS + VIDEO_MODELS:
        # These take any input, so one answer serves all data.
        shape, classes = (3, 4, 32, 32) if network.model in VIDEO_MODELS else (3, 32, 32), 2
    custom = sorted({name for name in network.swaps.values() if is_custom(name)})
    stock = Network(model=network.model, genome=network.genome).model_dump(mode="json")
    return json.dumps({"network": stock, "shape": shape, "classes": classes, "custom": custom})


def _answer_path(question: str) -> Path:
    libraries = map(importlib.util.find_spec, ("torch", "torchvision", "pytorchvideo", "timm"))
    code = [found.origin for found in libraries if found and found.origin]
    version = stamp([*code, *sorted(Path(__file__).parent.rglob("*.py"))])
    name = hashlib.sha256(f"{version}{question}".encode()).hexdigest()[:20]
    return cache_root() / "sites" / f"{name}.json"
