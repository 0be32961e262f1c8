from dataclasses import replace
from random import Random

import pytest
import torch

from engine.evolution.block_space import BlockSpace, deepened, widened
from engine.evolution.operators import MUTATIONS
from engine.genomes.blocks import BLOCKS
from engine.genomes.blocks.layers import Shape
from engine.genomes.genome import parse_genome
from engine.models.network import build_network

SPACE = BlockSpace(
    shape=Shape(3, 8, 8),
    classes=5,
    kinds=list(BLOCKS.values()),
    depths=range(2, 8),
    max_params=400_000,
    max_flops=4_000_000,
    training_genes={"learning_rate": (0.1, 0.2), "dropout": (0.0, 0.1)},
)


def descendants(space, seed, count):
    random = Random(seed)
    genome = space.sample(random)
    for _ in range(count):
        if random.random() < 0.3:
            genome = space.cross(genome, space.sample(random), random.randint(1, 4), random)
        genome, operators = space.mutate(genome, 0.3, True, random)
        yield genome, operators


@pytest.mark.parametrize("shape", [(3, 8, 8), (3, 5, 5), (1, 9, 14)])
def test_any_chain_of_operators_yields_a_network_whose_every_parameter_gets_a_gradient(shape):
    space = replace(SPACE, shape=Shape(*shape))
    built = 0
    for seed in range(4):
        for genome, _ in descendants(space, f"{shape}{seed}", 15):
            assert len(genome.body) in space.depths
            assert parse_genome(genome.as_json()) == genome
            if description := space.describe(genome):
                network = build_network(genome, shape, 5)
                logits = network(torch.randn(3, *shape))
                torch.nn.functional.cross_entropy(logits, torch.arange(3)).backward()
                weights = list(network.parameters())
                assert all(weight.grad.isfinite().all() for weight in weights)
                assert sum(map(torch.numel, weights)) == description.costs["params"] <= 400_000
                built += 1
    assert built > 20


def test_all_five_mutations_happen_and_only_allowed_blocks_appear():
    allowed = ["SCConv", "Pooling", "GRU"]
    space = replace(SPACE, kinds=[BLOCKS[name] for name in allowed])
    genomes, operators = zip(*descendants(space, 0, 100), strict=True)
    assert {name for applied in operators for name in applied} == set(MUTATIONS)
    assert {block.type for genome in genomes for block in genome.body} == set(allowed)


def test_two_spellings_of_one_network_share_a_key():
    def key(*blocks, **genes):
        stem = {"type": "Conv", "filters": 8}
        return SPACE.describe(parse_genome({"blocks": [stem, *blocks], **genes})).key

    assert key({"type": "Conv1x1"}) == key({"type": "Conv", "kernel_size": 1}, dropout=0.1)
    assert key({"type": "SEBlock", "reduction_ratio": 8}) == key({"type": "SEBlock"})
    assert key({"type": "SEBlock", "reduction_ratio": 4}) != key({"type": "SEBlock"})
    assert key({"type": "LSTM"}) != key({"type": "GRU"})


def test_the_caps_hold_for_a_scaled_twin_too():
    genome = parse_genome([{"type": "Conv", "filters": 64}] * 2)  # 2.5 million multiply-adds
    scaling = replace(SPACE, twin=lambda genome: (widened(genome, 1.5), SPACE.shape))
    assert SPACE.describe(genome) and not scaling.describe(genome)
    assert "scaled up" in scaling.objection(genome)


def test_deepening_repeats_blocks_without_shrinking_the_map_again():
    genome = parse_genome([{"type": "Conv", "stride": 2}, {"type": "Pooling"}, {"type": "SRU"}])
    labels = deepened(genome, 2).label().split()
    assert labels == [
        "Conv(32,3,2,relu)",
        "Conv(32,3,1,relu)",
        "Pooling(MaxPooling)",
        *["SRU(4)"] * 2,
    ]


def test_a_new_network_starts_with_a_full_convolution_if_the_search_has_one():
    def first_blocks(*names):
        space = replace(SPACE, kinds=[BLOCKS[name] for name in names])
        return {space.sample(Random(seed)).body[0].type for seed in range(20)}

    assert first_blocks("Conv", "InvertedResidual", "DepthwiseSeparable") == {"Conv"}
    assert first_blocks("ConvNeXt", "InvertedResidual") == {"InvertedResidual"}
