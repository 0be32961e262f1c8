"""Planning a search's rivals: their names, their networks, and the recipes that they may pick."""

import re
from typing import get_args

from engine.base.errors import BadInput
from engine.experiments.networks import network_named, plan_network, variant_of, with_activations
from engine.experiments.search.domains import layers_of, recipe_genes, scaled_genome
from engine.genomes.blocks.layers import Shape
from engine.genomes.genome import parse_genome
from engine.models.descriptions import unfolded
from engine.records.network import Network
from engine.records.run import Rival
from engine.spec import Spec
from engine.spec.paths import short_name
from engine.spec.recipe import with_defaults
from engine.spec.search import Role


def plan_rivals(spec: Spec, shape: list[int], classes: int) -> list[Rival]:
    """The recipe in `spec` must still be open."""
    rivals: list[Rival] = []
    for model in spec.search.rivals:
        name = _free_name(model, [rival.name for rival in rivals])
        try:
            rivals.append(_plan_rival(spec, name, model, shape, classes))
        except BadInput as error:
            whose = f"{short_name(model)}: " * (short_name(model) not in str(error))
            raise BadInput(f"search.rivals: {whose}{error}") from None
    return rivals


def _free_name(model: str, taken: list[str]) -> str:
    """A name that no candidate, finalist or other rival answers to."""
    wanted = short_name(model).removesuffix(".json")
    if re.fullmatch(r"c?\d+(-final)?", wanted.lower()) or wanted.lower() in get_args(Role):
        wanted = f"rival-{wanted}"
    names = (wanted + f"-{number}" * (number > 1) for number in range(1, len(taken) + 2))
    return next(name for name in names if name not in taken)


def _plan_rival(spec: Spec, name: str, model: str, shape: list[int], classes: int) -> Rival:
    own = unfolded(spec.model.model_copy(update={"name": model, "activations": {}}))
    spec = spec.model_copy(update={"model": own})
    network = _network(spec, shape, classes)
    train = variant_of(with_defaults(spec, temporal=bool(network.features)), name, network).train
    rival = Rival(name=name, network=network, train=train, label=short_name(model))
    if network.genome is not None:
        genome = parse_genome(network.genome)
        rival.label, rival.layers = genome.label(), layers_of(genome, Shape(*shape), classes)
    rival.twin = _twin(spec, network, shape, classes)

    # It picks what the candidates evolve, but for what its genome states or it cannot have.
    usual = {"learning_rate": train.lr, "batch_size": train.batch_size, "dropout": 0.0}
    genes = recipe_genes(spec.train) if spec.search.space == "blocks" else {}
    stated = {"dropout": 0.0} if network.genome is None else network.genome
    rival.choices = {
        gene: list(dict.fromkeys([first, *genes[gene]]))
        for gene, first in usual.items()
        if first is not None and gene in genes and stated.get(gene) is None
    }
    return rival


def _network(spec: Spec, shape: list[int], classes: int) -> Network:
    stock, has_swaps = network_named(spec, spec.model.name), bool(spec.model.activations)
    return with_activations(spec, *plan_network(spec, stock, shape, classes, with_sites=has_swaps))


def _twin(spec: Spec, network: Network, shape: list[int], classes: int) -> Network | None:
    """Only a genome can be made wider or deeper, and some networks take just one resolution."""
    search = spec.search
    if search.scaling == "resolution":
        try:
            return _network(spec, [*shape[:-2], *map(search.scaled_side, shape[-2:])], classes)
        except BadInput:
            return None
    if not search.scaling or network.genome is None or network.swaps:
        return None
    genome = scaled_genome(parse_genome(network.genome), search)
    return network.model_copy(update={"genome": genome.as_json()})
