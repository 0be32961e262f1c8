"""The numbers that describe a network to the surrogate."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import lru_cache
from hashlib import blake2b
from math import log2, prod, sqrt

from engine.evolution.space import Description
from engine.genomes.blocks import BLOCKS
from engine.genomes.blocks.base import SEARCHED_ACTIVATIONS
from engine.genomes.blocks.layers import LayerPlan
from engine.genomes.genome import Genome, total_cost

# Rough prices in multiply-adds: of writing one value, and of calling one layer on a batch.
PRICE_OF_A_VALUE = 50
PRICE_OF_A_CALL = 5_000_000
TYPICAL_BATCH = 128


def _leaves(layer: LayerPlan) -> Iterator[LayerPlan]:
    if not layer.parts:
        yield layer
    for _, part in layer.parts:
        yield from _leaves(part)


@lru_cache(maxsize=20_000)
def _summary(layer: LayerPlan) -> tuple[bytes, int, int, int]:
    """Return a digest, the counts of layers and of spatial convolutions, and the largest map."""
    leaves = list(_leaves(layer))
    options = [dict(leaf.options) for leaf in leaves if leaf.module == "Conv2d"]
    spatial = sum(found["kernel_size"] != 1 for found in options)
    largest = max(prod(leaf.output) for leaf in leaves)
    return blake2b(repr(layer).encode(), digest_size=8).digest(), len(leaves), spatial, largest


def describe_network(genome: Genome, layers: Sequence[LayerPlan], side: int) -> Description:
    """Compute the features from `layers`, a plan without output dropout for `side`-pixel images."""
    digests, calls, spatial, largest = zip(*map(_summary, layers), strict=True)
    cost = total_cost(layers)
    body = genome.body
    counts = Counter(block.type for block in body)
    genes = [vars(block) for block in body]  # Asking pydantic for a missing attribute is slow.
    activations = Counter(each.get("activation") for each in genes)
    maps = [layer.output for layer in layers if layer.output.pixels > 1] or [layers[0].output]
    work_by_scale = [0.0] * 4
    for layer in layers:
        halvings = round(log2(side / layer.output.height))
        work_by_scale[min(max(halvings, 0), 3)] += layer.cost.flops / cost.flops
    batch = genome.batch_size or TYPICAL_BATCH
    traits = [
        *(sqrt(counts[name]) for name in BLOCKS),
        *(activations[name] / len(layers) for name in SEARCHED_ACTIVATIONS.values),
        *(genome.output.pooling == pooling for pooling in ("none", "average", "max")),
        *work_by_scale,
        sum(each.get("kernel_size", 3) > 3 for each in genes) / len(layers),
        sum(each.get("stride") == 2 for each in genes) / 2,
        log2(maps[-1].height),
        log2(maps[-1].channels),
        log2(min(found.channels for found in maps)) / 2,
        log2(1 + sum(spatial)),
        log2(genome.learning_rate or 1) / 1.5,
        log2(batch),
        4 * (genome.dropout or 0),
        sum(log2(each.get("expansion", 1)) for each in genes) / len(layers),
        sqrt(sum(bool(each.get("se_ratio")) for each in genes)),
    ]
    return Description(
        key=b"".join(digests),
        traits=traits,
        sizes=[*cost, sum(calls), max(largest)],
        costs={"params": cost.params, "flops": cost.flops},
        effort=cost.flops + PRICE_OF_A_VALUE * cost.traffic + PRICE_OF_A_CALL * sum(calls) / batch,
    )
