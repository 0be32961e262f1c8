"""From a model's name in a spec to the network that a study or a search trains."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from engine.base.errors import BadInput
from engine.experiments.backbones import plan_backbone
from engine.models.inspection import NetworkInfo, inspect_network
from engine.models.pretrained import normalisation_of
from engine.models.sites import Site, dropped_result, select
from engine.records.network import Network
from engine.records.run import Variant
from engine.spec import Spec
from engine.spec.names import TCN, USUAL_BACKBONE
from engine.spec.paths import short_name
from engine.spec.recipe import for_fine_tuning, with_optimiser


def variant_of(spec: Spec, name: str, network: Network, **fields: Any) -> Variant:
    """Make a variant with the spec's recipe, and fill the open settings to suit its network."""
    train = for_fine_tuning(spec.train) if network.loads_weights else spec.train
    train = with_optimiser(train, video=spec.is_video, genome=network.genome)
    return Variant(name=name, network=network, train=train, **fields)


def plan_baseline(spec: Spec, shape: list[int], classes: int) -> tuple[Network, NetworkInfo]:
    """The spec's model with its `model.activations`, and the stock network's sites."""
    stock = network_named(spec, spec.model.name)
    with_sites = bool(spec.swap.to or spec.model.activations or spec.kind == "search")
    stock, found = plan_network(spec, stock, shape, classes, with_sites=with_sites)
    return with_activations(spec, stock, found), found


def plan_network(
    spec: Spec, network: Network, shape: list[int], classes: int, *, with_sites: bool
) -> tuple[Network, NetworkInfo]:
    """`network`, adapted to the data and to its starting weights."""
    if spec.is_temporal(network.model):
        network = _temporal(spec, network, shape)
    elif network.genome is not None:
        _check_genome(network, shape, classes)
    found = NetworkInfo([], [])
    if with_sites or network.genome is None:
        try:
            found = inspect_network(network, shape, classes)
        except BadInput as error:
            if spec.is_video and ".py:" in network.model and not network.features:
                raise BadInput(
                    f"{error}. If it is a temporal network, set model.backbone"
                ) from None
            raise
    network = network.model_copy(
        update={"adaptation": found.adaptation, "channels": found.channels}
    )
    statistics = None if network.features else normalisation_of(spec.model.weights, network.model)
    network.normalisation = statistics and network.for_its_channels(statistics)
    return network, found


def _temporal(spec: Spec, network: Network, shape: list[int]) -> Network:
    backbone, features = None, shape[0]
    if not spec.reads_features:
        named = network_named(spec, spec.model.backbone or USUAL_BACKBONE)
        backbone, features = plan_backbone(spec, named, shape)
    fields = {"backbone": backbone, "features": features, "causal": spec.phases.online}
    return network.model_copy(update=fields | {"head": "frame"})


def channel_notes(networks: Iterable[Network], *, is_grey: bool) -> list[str]:
    """A sentence for each network that takes one channel."""
    gets = "the grey as it is" if is_grey else "each pixel's grey value (luma), and no colour"
    names = dict.fromkeys(short_name(each.model) for each in networks if each.channels == 1)
    return [f"{name} takes one channel, so it gets {gets}." for name in names]


def with_activations(spec: Spec, stock: Network, found: NetworkInfo) -> Network:
    swaps: dict[str, str] = {}
    for selector, activation in spec.model.activations.items():
        selected = select(found.with_gates, selector, spec.swap.define)
        if not selected:
            raise BadInput(f"model.activations: {spec.model.name} has no site in '{selector}'")
        swaps = applied(swaps, selected, activation, found)
    return stock.model_copy(update={"swaps": swaps})


def sites_of(spec: Spec, size: int | None = None, *, gates: bool = False) -> list[Site]:
    """The stock sites of the spec's model, without a look at any data."""
    network = network_named(spec, spec.model.name)
    if network.tcn:
        network.features = 1
    side = size or (224 if network.genome is None else 32)
    found = inspect_network(network, [3, side, side], classes=10)
    return found.with_gates if gates else found.sites


def network_named(spec: Spec, name: str) -> Network:
    genome = None
    if name in spec.model.genomes:
        from engine.genomes.genome import parse_genome

        genome = parse_genome(spec.model.genomes[name], f"model.genomes.{name}").as_json()
    elif name.lower().endswith(".json"):
        from engine.genomes.genome import read_genome

        genome = read_genome(Path(name)).as_json()
    tcn = spec.tcn if name == TCN else None
    return Network(model=name, genome=genome, head=spec.phases.head, tcn=tcn)


def _check_genome(network: Network, shape: list[int], classes: int) -> None:
    from engine.genomes.genome import parse_genome, plan_genome

    channels, height, width = shape
    plan_genome(parse_genome(network.genome), (channels, height, width), classes)


def applied(
    swaps: dict[str, str], selected: list[Site], activation: str, found: NetworkInfo
) -> dict[str, str]:
    """`swaps` after setting the selected sites. A site that is stock again leaves the map."""
    result = dict(swaps)
    for site in selected:
        if site.activation == activation:
            result.pop(site.name, None)
        elif site.name in found.idle:
            raise dropped_result(site.name)
        else:
            result[site.name] = activation
    return result
