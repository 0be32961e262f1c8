"""Asking about networks from a process that must not import torch.

A child process builds them, and the cache keeps its answers.
"""

import hashlib
import importlib.util
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from pydantic import TypeAdapter
from pydantic_core import to_json

from engine import genomes
from engine.base.cache import cache_root, stamp
from engine.base.child import in_child
from engine.base.errors import BadInput
from engine.base.files import write_atomically
from engine.models.sites import Site
from engine.records.network import Adaptation, Backbone, Network
from engine.spec.names import GATE, VIDEO_MODELS
from engine.spec.paths import LIBRARY_PREFIXES

USUAL_SHAPE = [3, 224, 224]
Answer = TypeVar("Answer")


@dataclass(frozen=True)
class NetworkInfo:
    sites: list[Site]
    idle: list[str]
    """Sites at which a swap would change nothing, as the network drops their result."""
    adaptation: Adaptation | None = None
    channels: int = 3
    with_gates: list[Site] = field(default_factory=list)
    """The sites, with the gates in their places."""


def inspect_network(
    network: Network, shape: Sequence[int], classes: int, *, fit: bool = True
) -> NetworkInfo:
    """Find the stock network's sites. With `fit`, first adapt a foreign network to the data.

    Raises BadInput if it cannot be built, or cannot train on this input.
    """
    stock = network.model_copy(update={"swaps": {}, "normalisation": None})
    stock.backbone = None
    if network.tcn:
        stock.features, classes = 2, 2
    elif network.genome is None and not network.is_foreign:
        # These take any input, so one answer serves all data.
        shape, classes = (3, 4, 32, 32) if network.model in VIDEO_MODELS else (3, 32, 32), 2
    return ask(_find_sites, stock, list(shape), classes, fit)


def inspect_backbone(backbone: Backbone) -> tuple[Backbone, int]:
    """Return the backbone, completed, and the number of features that it gives a frame."""
    return ask(_fit_backbone, backbone)


def check_swaps(networks: dict[str, Network], shape: Sequence[int], classes: int) -> None:
    """Prove the swaps of each network, by its name. Raises BadInput at the first that fails."""
    if swapped := {name: each for name, each in networks.items() if each.swaps}:
        ask(_prove_swaps, swapped, shape, classes)


def check_weights(network: Network, shape: Sequence[int], classes: int, file: Path) -> None:
    """Raises BadInput unless the file fits the network."""
    ask(_load_weights, network.model_copy(update={"swaps": {}}), shape, classes, file)


def random_layers(
    network: Network, shape: Sequence[int], classes: int, file: Path | None
) -> list[str]:
    """The layers that depend on the seed even once the weights in `file` are loaded."""
    return ask(_random_layers, network, network.input_shape(shape), classes, file)


def built_digest(network: Network, shape: Sequence[int], classes: int) -> str:
    """A digest of the network's layers, first weights and outputs, from one seed.

    Code can depend on more than its files: on a variable of the environment, or a folder's content.
    """
    return ask(_digest_of_built, network, network.input_shape(shape), classes)


def timm_normalisation(name: str) -> tuple[list[float], list[float]]:
    return ask(_timm_normalisation, name)


def _find_sites(network: Network, shape: list[int], classes: int, fit: bool) -> NetworkInfo:
    from engine.models.catalogue import build_stock, example_input
    from engine.models.fitting import fit_to_data
    from engine.models.proof import idle_sites
    from engine.models.site_naming import find_sites
    from engine.models.swap import swap_sites
    from engine.models.temporal_fitting import fit_temporal

    if fit and network.is_foreign and network.features:
        network = fit_temporal(network, classes)
    elif fit and network.is_foreign:
        network = fit_to_data(network, shape, classes)
    shape = network.input_shape(shape)
    model, example = build_stock(network, shape, classes), example_input(shape)
    sites = find_sites(model, example, gates=True)
    if network.model.startswith(LIBRARY_PREFIXES) and shape != USUAL_SHAPE:
        # On small input the last maps are all 1 x 1, which would merge stages that differ.
        with suppress(BadInput, RuntimeError, AssertionError):
            large = build_stock(network, USUAL_SHAPE, classes)
            found = find_sites(large, example_input(USUAL_SHAPE), gates=True)
            usual = {site.name: site for site in found}
            sites = [usual.get(site.name, site) for site in sites]
    with_gates, sites = sites, [site for site in sites if site.band != GATE]
    placed = swap_sites(model, {site.name: "mish" for site in sites}, example)
    idle = idle_sites(model, placed, example) if placed else []
    return NetworkInfo(sites, idle, network.adaptation, network.channels, with_gates)


def _fit_backbone(backbone: Backbone) -> tuple[Backbone, int]:
    from engine.models.backbones import fit_backbone

    return fit_backbone(backbone)


def _prove_swaps(networks: dict[str, Network], shape: list[int], classes: int) -> None:
    from engine.models.catalogue import build_stock, random_batch
    from engine.models.proof import prove_swaps

    for name, network in networks.items():
        try:
            own = network.input_shape(shape)
            prove_swaps(build_stock(network, own, classes), network.swaps, random_batch(own))
        except BadInput as error:
            raise BadInput(f"{name}: {error}") from None


def _digest_of_built(network: Network, shape: list[int], classes: int) -> str:
    import torch

    from engine.models.catalogue import build, random_batch

    torch.manual_seed(0)
    model = build(network, shape, classes)
    with torch.no_grad():
        outputs = [model.train(mode)(random_batch(shape)) for mode in (True, False)]
    # A module's own text will not do, as it may hold an address.
    settings = [
        {name: x for name, x in vars(module).items() if isinstance(x, int | float)}
        for module in model.modules()
    ]
    digest = hashlib.sha256(repr(settings).encode())
    for tensor in (*model.parameters(), *model.buffers(), *outputs):
        digest.update(
            tensor.detach().to_dense().contiguous().flatten().view(torch.uint8).numpy().data
        )
    return digest.hexdigest()[:20]


def _load_weights(network: Network, shape: list[int], classes: int, file: Path) -> None:
    from engine.models.catalogue import build

    try:
        build(network, network.input_shape(shape), classes, file)
    except BadInput as error:
        raise BadInput(f"{Path(network.model).name}: {error}") from None


def _random_layers(
    network: Network, shape: list[int], classes: int, file: Path | None
) -> list[str]:
    import torch

    from engine.models.catalogue import build

    states = []
    for seed in (0, 1):
        torch.manual_seed(seed)
        states.append(build(network, shape, classes, file).state_dict())
    drawn = (name for name, tensor in states[0].items() if not torch.equal(tensor, states[1][name]))
    return list(dict.fromkeys(name.rpartition(".")[0] or name for name in drawn))


def _timm_normalisation(name: str) -> tuple[list[float], list[float]]:
    from engine.models.catalogue import timm_name

    name = timm_name(name.removeprefix("timm/"))
    import timm

    config: Any = timm.get_pretrained_cfg(name) or timm.models.PretrainedCfg()
    return list(config.mean), list(config.std)


def ask(function: Callable[..., Answer], *arguments: object) -> Answer:
    """Return the answer of `function` from the cache, or else from a child process."""
    files = [each for each in arguments if isinstance(each, Path)]
    question = to_json([function.__name__, arguments, stamp(files)]).decode()
    path, adapter = _answer_path(question), TypeAdapter(function.__annotations__["return"])
    with suppress(FileNotFoundError, ValueError):  # A damaged answer is worked out again.
        return adapter.validate_json(path.read_bytes())
    answer = _on_one_thread(function, arguments)
    if ".py:" not in question:  # There is no telling when the user's code has changed.
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, adapter.dump_json(answer))
    return answer


@in_child
def _on_one_thread(function: Callable[..., Answer], arguments: Sequence[object]) -> Answer:
    import torch

    torch.set_num_threads(1)
    return function(*arguments)


def _answer_path(question: str) -> Path:
    libraries = map(importlib.util.find_spec, ("torch", "torchvision", "pytorchvideo", "timm"))
    code = [found.origin for found in libraries if found and found.origin]
    own = (Path(__file__).parent, Path(genomes.__file__).parent)
    version = stamp([*code, *sorted(file for folder in own for file in folder.rglob("*.py"))])
    name = hashlib.sha256(f"{version}{question}".encode()).hexdigest()[:20]
    return cache_root() / "sites" / f"{name}.json"
