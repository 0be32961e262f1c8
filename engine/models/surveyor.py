"""The side of `survey` that builds networks, and so needs torch."""

import json
from dataclasses import asdict
from typing import Any

import torch
from torch import Tensor, nn

from engine.errors import BadInput, describe_error
from engine.models.activations import build_activation
from engine.models.catalogue import build_stock, example_input
from engine.models.labelling import find_sites
from engine.models.sites import Site
from engine.models.swap import idle_sites, swap_sites
from engine.spec.paths import LIBRARY_PREFIXES
from engine.store.records import Network

USUAL_SHAPE = [3, 224, 224]


def answer_all(questions: list[str]) -> list[str]:
    torch.set_num_threads(1)
    return [json.dumps(_answer(json.loads(question))) for question in questions]


def _answer(question: dict[str, Any]) -> dict[str, Any]:
    network = Network.model_validate(question["network"])
    shape, classes = question["shape"], question["classes"]
    for activation in question["custom"]:
        _try_activation(activation)
    model = build_stock(network, shape, classes)
    example = example_input(shape)
    _try_network(network.model, model, example, classes)
    sites = find_sites(model, example)
    if network.model.startswith(LIBRARY_PREFIXES) and shape != USUAL_SHAPE:
        sites = _as_at_the_usual_size(sites, network, classes)
    placed = swap_sites(model, {site.name: "mish" for site in sites}, example)
    idle = idle_sites(model, placed, example) if placed else []
    return {"sites": [asdict(site) for site in sites], "idle": idle}


def _as_at_the_usual_size(sites: list[Site], network: Network, classes: int) -> list[Site]:
    """On small input the last maps are all 1 x 1, which would merge stages that differ."""
    try:
        usual = find_sites(build_stock(network, USUAL_SHAPE, classes), example_input(USUAL_SHAPE))
    except (BadInput, RuntimeError, AssertionError):
        return sites
    by_name = {site.name: site for site in usual}
    return [by_name.get(site.name, site) for site in sites]


def _try_network(name: str, model: nn.Module, example: Tensor, classes: int) -> None:
    size = " x ".join(map(str, example.shape[1:]))
    try:
        with torch.no_grad():
            output = model.eval()(example)
    except Exception as error:
        raise BadInput(
            f"{name} fails on input of {size} ({describe_error(error)}); try another data.size"
        ) from error
    if not isinstance(output, Tensor) or output.shape[1:2] != (classes,):
        got = list(output.shape) if isinstance(output, Tensor) else type(output).__name__
        raise BadInput(f"{name} must return scores of shape [batch, {classes}], not {got}")


def _try_activation(name: str) -> None:
    given = torch.linspace(-3, 3, 2 * 7 * 5 * 5).view(2, 7, 5, 5)
    activation = build_activation(name)
    try:
        keeps_shape = activation(given.clone()).shape == given.shape
    except Exception as error:
        raise BadInput(f"{name} must take any tensor, but raised {describe_error(error)}") from None
    if not keeps_shape:
        raise BadInput(f"{name} must return a tensor of its input's shape")
