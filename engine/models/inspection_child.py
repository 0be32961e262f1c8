"""The functions that `inspection` runs in a child process, since they need torch."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch

from engine.base.errors import BadInput
from engine.models.catalogue import build, build_stock, example_input, random_batch, timm_name
from engine.models.fitting import find_adaptation
from engine.models.proof import idle_sites, prove_swaps
from engine.models.site_naming import find_sites
from engine.models.sites import Site
from engine.models.swap import swap_sites
from engine.records.network import Network
from engine.spec.paths import LIBRARY_PREFIXES

USUAL_SHAPE = [3, 224, 224]


def answer(question: str) -> str:
    torch.set_num_threads(1)
    function, arguments, _ = json.loads(question)
    return json.dumps(globals()[function](*arguments))


def find_all_sites(stored: Any, shape: list[int], classes: int, fit: bool) -> dict[str, Any]:
    network = Network.model_validate(stored)
    if fit and network.is_foreign:
        network.adaptation = find_adaptation(network, shape, classes)
    model, example = build_stock(network, shape, classes), example_input(shape)
    sites = find_sites(model, example)
    if network.model.startswith(LIBRARY_PREFIXES) and shape != USUAL_SHAPE:
        sites = _as_at_the_usual_size(sites, network, classes)
    placed = swap_sites(model, {site.name: "mish" for site in sites}, example)
    return {
        "sites": [asdict(site) for site in sites],
        "idle": idle_sites(model, placed, example) if placed else [],
        "adaptation": network.adaptation and network.adaptation.model_dump(mode="json"),
    }


def prove_all(stored: dict[str, Any], shape: list[int], classes: int) -> None:
    for name, each in stored.items():
        network = Network.model_validate(each)
        try:
            prove_swaps(build_stock(network, shape, classes), network.swaps, random_batch(shape))
        except BadInput as error:
            raise BadInput(f"{name}: {error}") from None


def try_weights(stored: Any, shape: list[int], classes: int, file: str) -> None:
    build(Network.model_validate(stored), shape, classes, Path(file))


def timm_normalisation(name: str) -> Any:
    name = timm_name(name.removeprefix("timm/"))
    import timm

    config = timm.get_pretrained_cfg(name) or timm.models.PretrainedCfg()
    return config.mean, config.std


def _as_at_the_usual_size(sites: list[Site], network: Network, classes: int) -> list[Site]:
    """On small input the last maps are all 1 x 1, which would merge stages that differ."""
    try:
        usual = find_sites(build_stock(network, USUAL_SHAPE, classes), example_input(USUAL_SHAPE))
    except (BadInput, RuntimeError, AssertionError):
        return sites
    by_name = {site.name: site for site in usual}
    return [by_name.get(site.name, site) for site in sites]
