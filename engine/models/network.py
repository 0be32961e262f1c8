"""Turning a genome into a torch module."""

from collections import OrderedDict

from torch import nn

from engine.base import limits
from engine.base.errors import BadInput
from engine.genomes.blocks.layers import LayerPlan
from engine.genomes.genome import Genome, plan_genome, total_cost
from engine.models import wiring
from engine.models.activations import build_activation
from engine.models.channels import Channels


def build_layer(layer: LayerPlan) -> nn.Module:
    options = dict(layer.options)
    parts = {name: build_layer(part) for name, part in layer.parts}
    if layer.module == "activation":
        return build_activation(str(options["name"]), Channels(layer.output.channels, axis=1))
    if layer.module == "Sequential":
        return nn.Sequential(*parts.values()) if parts else nn.Identity()
    return module_class(layer)(**options, **parts)


def module_class(layer: LayerPlan) -> type[nn.Module]:
    kind: type[nn.Module] = getattr(wiring, layer.module, None) or getattr(nn, layer.module)
    return kind


def build_network(genome: Genome, shape: tuple[int, int, int], classes: int) -> nn.Sequential:
    """A classifier of (channels, height, width) images that returns logits."""
    layers = plan_genome(genome, shape, classes)
    params = total_cost(layers).params
    if params > limits.GENOME_PARAMETERS:
        raise BadInput(
            f"the genome has {params:,} parameters and the most is {limits.GENOME_PARAMETERS:,}; "
            "narrow its blocks, or pool before its FC layers"
        )
    names = [f"{block.type.lower()}_{number}" for number, block in enumerate(genome.body, 1)]
    modules = map(build_layer, layers)
    return nn.Sequential(OrderedDict(zip([*names, "head"], modules, strict=True)))
