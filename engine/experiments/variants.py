"""Working out a study's variants from its spec."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from engine.base.errors import BadInput
from engine.genomes.activations import is_custom
from engine.models.inspection import NetworkInfo, inspect_network
from engine.models.pretrained import normalisation_of
from engine.models.sites import Site, dropped_result, select
from engine.records.network import Network
from engine.records.run import BASELINE, Variant
from engine.spec import Spec
from engine.spec.paths import short_name
from engine.spec.recipe import for_fine_tuning, with_optimiser


def plan_variants(spec: Spec, shape: list[int], classes: int) -> tuple[list[Variant], list[str]]:
    """The variants, baseline first; and those left out, each with its reason."""
    baseline, found = plan_baseline(spec, shape, classes)
    variants = [variant_of(spec, BASELINE, baseline)]
    left_out = []
    for name, activation, selector in _asked_for(spec):
        selected = select(found.sites, selector, spec.swap.define)
        swaps = _applied(baseline.swaps, selected, activation, found)
        network = baseline.model_copy(update={"swaps": swaps})
        twin = next((each.name for each in variants if each.network == network), None)
        if not selected:
            left_out.append(f"{name}: {Path(spec.model.name).name} has no site there")
        elif twin == BASELINE:
            left_out.append(f"{name}: its sites have that activation already")
        elif twin:
            left_out.append(f"{name}: it is the same network as {twin}")
        else:
            sites = [s.name for s in selected if swaps.get(s.name) != baseline.swaps.get(s.name)]
            variants.append(variant_of(spec, _unused(name, variants), network, sites=sites))

    for name, network in _other_networks(spec, baseline):
        network, _ = plan_network(spec, network, shape, classes, with_sites=False)
        twin = next((each.name for each in variants if _same(each.network, network)), None)
        if twin:
            left_out.append(f"{name}: it is the same network as {twin}")
        else:
            short = short_name(name).removesuffix(".json")
            variants.append(variant_of(spec, _unused(short, variants), network))

    if left_out and len(variants) == 1:
        reasons = "".join(f"\n  {reason}" for reason in left_out)
        raise BadInput(
            f"no variant differs from the baseline:{reasons}\n"
            "`hsx sites MODEL` lists the groups and bands"
        )
    return variants, left_out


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
    if network.genome is not None:
        _check_genome(network, shape, classes)
    found = NetworkInfo([], [])
    if with_sites or network.genome is None:
        found = inspect_network(network, shape, classes)
    normalisation = normalisation_of(spec.model.weights, network.model)
    changes = {"adaptation": found.adaptation, "normalisation": normalisation}
    return network.model_copy(update=changes), found


def with_activations(spec: Spec, stock: Network, found: NetworkInfo) -> Network:
    swaps: dict[str, str] = {}
    for selector, activation in spec.model.activations.items():
        selected = select(found.sites, selector, spec.swap.define)
        if not selected:
            raise BadInput(f"model.activations: {spec.model.name} has no site in '{selector}'")
        swaps = _applied(swaps, selected, activation, found)
    return stock.model_copy(update={"swaps": swaps})


def sites_of(spec: Spec, size: int | None = None) -> list[Site]:
    """The stock sites of the spec's model, without a look at any data."""
    network = network_named(spec, spec.model.name)
    side = size or (224 if network.genome is None else 32)
    return inspect_network(network, [3, side, side], classes=10).sites


def network_named(spec: Spec, name: str) -> Network:
    genome = None
    if name in spec.model.genomes:
        from engine.genomes.genome import parse_genome

        genome = parse_genome(spec.model.genomes[name], f"model.genomes.{name}").as_json()
    elif name.lower().endswith(".json"):
        from engine.genomes.genome import read_genome

        genome = read_genome(Path(name)).as_json()
    return Network(model=name, genome=genome, head=spec.phases.head)


def _other_networks(spec: Spec, baseline: Network) -> Iterator[tuple[str, Network]]:
    for name in spec.model.others:
        yield name, network_named(spec, name)
    if spec.model.add:
        from engine.genomes.additions import with_additions
        from engine.genomes.genome import parse_genome

        if baseline.genome is None or baseline.swaps:
            raise BadInput("model.add: blocks can only be added to a genome, without activations")
        genome = parse_genome(baseline.genome)
        for name, grown in with_additions(
            genome, spec.model.add, pairs=spec.model.add_pairs
        ).items():
            yield name, baseline.model_copy(update={"genome": grown.as_json()})


def _check_genome(network: Network, shape: list[int], classes: int) -> None:
    from engine.genomes.genome import parse_genome, plan_genome

    channels, height, width = shape
    plan_genome(parse_genome(network.genome), (channels, height, width), classes)


def _asked_for(spec: Spec) -> Iterator[tuple[str, str, str]]:
    """Yield the name, activation and selector of each swap that the spec asks for."""
    swap = spec.swap
    bands = [f"/{band}" for band in swap.bands] or [""]
    selectors = swap.cells or [group + band for group in swap.groups for band in bands]
    for activation in swap.to:
        label = activation.rpartition(":")[2] if is_custom(activation) else activation
        for selector in selectors:
            yield f"{label}@{selector}", activation, selector


def _applied(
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


def _same(one: Network, other: Network) -> bool:
    both_genomes = one.genome is not None and one.genome == other.genome
    return one == other or (both_genomes and one.swaps == other.swaps)


def _unused(name: str, variants: list[Variant]) -> str:
    taken = {variant.name for variant in variants}
    numbered = (f"{name}-{number}" for number in range(2, len(taken) + 3))
    return next(each for each in (name, *numbered) if each not in taken)
