"""Finding the weights that `train.freeze` names, and keeping them out of training."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import torch
from torch import Tensor, nn

from engine.base.errors import BadInput, suggest
from engine.models.catalogue import build_stock, example_input, random_batch
from engine.models.inspection import inspect_network
from engine.models.outputs import Flow, trace_outputs
from engine.models.routing import PerCall
from engine.models.site_naming import locate_sites
from engine.models.sites import Site, select
from engine.models.swap import SITE_ATTRIBUTE
from engine.models.tracing import Call
from engine.records.network import Network
from engine.spec.paths import LIBRARY_PREFIXES
from engine.spec.train import ALL_BUT_CLASSIFIER

NORM_STATISTICS = ("running_mean", "running_var")
_STEM = Site("", "initial", None, "", "")
_HEAD = Site("", "head", None, "", "")


def freeze(
    model: nn.Module, selectors: Sequence[str], network: Network, shape: list[int], classes: int
) -> list[nn.Module]:
    """Stop the selected weights' gradients. Returns the norms that must stay in evaluation mode.

    `model` was built from `network`. An activation that was swapped in is frozen with its site.
    """
    if not selectors:
        return []
    frozen = find_frozen(selectors, network, shape, classes)
    norms = []
    for path, module in model.named_modules():
        if getattr(module, SITE_ATTRIBUTE, None) in frozen:
            module.requires_grad_(False)
        for owner in module.calls if isinstance(module, PerCall) else [module]:
            for name, tensor in _tensors(owner, path):
                if name in frozen and not hasattr(owner, SITE_ATTRIBUTE):
                    tensor.requires_grad_(False)
        if f"{path}.{NORM_STATISTICS[0]}" in frozen:
            norms.append(module)
    return norms


def find_frozen(
    selectors: Sequence[str], network: Network, shape: list[int], classes: int
) -> set[str]:
    """The names of the stock network's weights, statistics and sites that are selected.

    Raises BadInput if a selector takes no weight, or if together they leave none.
    """
    stock = network.model_copy(update={"swaps": {}, "normalisation": None})
    with torch.random.fork_rng(devices=[]):
        model = build_stock(stock, shape, classes).eval()
        calls = locate_sites(model, example_input(shape))
    if network.model.startswith(LIBRARY_PREFIXES):  # Their stages are those of a large input.
        usual = {x.name: x for x in inspect_network(stock, shape, classes, fit=False).sites}
        calls = {usual.get(site.name, site): call for site, call in calls.items()}
    batch = random_batch(shape)
    classifier = _classifier(model, batch, classes)
    parts = [*_placed(model, calls, batch, classifier), *calls]
    weights = {name for name, x in model.named_parameters() if x.requires_grad}

    frozen: set[str] = set()
    for selector in selectors:
        chosen = _selected(parts, selector, classifier)
        if chosen.isdisjoint(name for name, _ in model.named_parameters()):
            placed = [x for x in parts if x.name in weights]
            known = [x.group for x in placed] + [f"stage{x.stage}" for x in placed if x.stage]
            known += [ALL_BUT_CLASSIFIER, *(path for path, _ in model.named_modules() if path)]
            way_out = suggest(selector, list(dict.fromkeys(known)))
            raise BadInput(f"train.freeze: '{selector}' matches no weights; {way_out}")
        frozen |= chosen
    if weights <= frozen:
        raise BadInput(
            f"train.freeze: {', '.join(selectors)} leaves no weights to train; "
            f"{ALL_BUT_CLASSIFIER} trains only the last layer"
        )
    return frozen


def _selected(parts: list[Site], selector: str, classifier: set[str]) -> set[str]:
    if selector == ALL_BUT_CLASSIFIER:
        if not classifier:
            raise BadInput(
                "train.freeze: no linear layer or convolution gives the classes' scores, so "
                f"{selector} has nothing to train; name the modules to freeze"
            )
        return {part.name for part in parts} - classifier
    try:
        return {part.name for part in select(parts, selector)}
    except BadInput:  # Its message speaks of sites.
        return set()


def _classifier(model: nn.Module, batch: Tensor, classes: int) -> set[str]:
    """The names of the weights of the layers that give the classes' scores."""
    layers = {x: model.get_submodule(x) for x in trace_outputs(model, batch)[None].layers}
    return {
        name
        for path, layer in layers.items()
        if len(layer.state_dict().get("weight", range(classes))) == classes
        for name, _ in layer.named_parameters(path)
    }


def _placed(
    model: nn.Module, calls: dict[Site, Call], batch: Tensor, classifier: set[str]
) -> Iterator[Site]:
    """Describe each weight and statistic as a site, so that the sites' selectors apply to it.

    It has the stage of the block around it, or else that of the first site that it feeds.
    """
    around: dict[str, set[Site]] = {}
    for site, call in calls.items():
        for path in (*call.within, call.owner):
            around.setdefault(path, set()).add(replace(site, name="", band="", activation=""))
    fed = _first_sites(model, calls, batch)

    place = _STEM
    for path, module in model.named_modules():
        block = path
        while block and block not in around:
            block = block.rpartition(".")[0]
        for name, tensor in _tensors(module, path):
            if name in classifier:
                place = _HEAD
            elif block and len(around[block]) == 1:
                (place,) = around[block]
            elif isinstance(tensor, nn.Parameter):  # Statistics go with the weight before them.
                place = fed.get(tensor, _HEAD)
            yield replace(place, name=name, band="")


def _first_sites(model: nn.Module, calls: dict[Site, Call], batch: Tensor) -> dict[Tensor, Site]:
    """The first site that each weight feeds. All that comes before the very first is the stem."""
    flow = Flow()
    flow.run(model, batch)
    first: dict[Tensor, Site] = {}
    for position, (site, call) in enumerate(calls.items()):
        # A module and the function that it calls are both noted, with the same weights.
        inputs = list(dict.fromkeys(flow.activation_inputs[call.owner]))
        for weight in inputs[min(call.index, len(inputs) - 1)] if inputs else ():
            first.setdefault(weight, site if position else _STEM)
    return first


def _tensors(module: nn.Module, path: str) -> Iterator[tuple[str, Tensor]]:
    yield from module.named_parameters(path, recurse=False)
    for name, buffer in module.named_buffers(path, recurse=False):
        if name.endswith(NORM_STATISTICS):
            yield name, buffer
