import json
from pathlib import Path

import pytest
import torch
from torch import nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode
from torchvision.models import convnext, mobilenetv2, mobilenetv3
from torchvision.ops import Conv2dNormActivation

from engine.genomes.blocks import BLOCKS
from engine.genomes.blocks.layers import Shape
from engine.genomes.genome import parse_genome, plan_genome, total_cost
from engine.models.network import build_layer, build_network
from engine.models.site_naming import find_sites


def built(name, shape, **genes):
    torch.manual_seed(0)
    layer = BLOCKS[name](**genes).plan(Shape(*shape))
    return layer, build_layer(layer)


def part(module, class_name):
    return next(found for found in module.modules() if type(found).__name__ == class_name)


@pytest.mark.parametrize("shape", [(16, 6, 6), (3, 19, 5)])
@pytest.mark.parametrize("name", BLOCKS)
def test_a_plan_gives_the_shape_and_counts_that_torch_finds(name, shape, monkeypatch):
    # torch's counter sees only unfused matrix products.
    monkeypatch.setattr(torch.backends.mkldnn, "enabled", False)
    layer, module = built(name, shape)
    with sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
        output = module(torch.randn(2, *shape))
    assert output.shape[1:] == layer.output
    assert layer.cost.params == sum(weight.numel() for weight in module.parameters())
    assert layer.cost.flops == counter.get_total_flops() // 2 // 2


@pytest.mark.parametrize("name", BLOCKS)
def test_every_parameter_learns_in_bfloat16_and_channels_last(name):
    _, module = built(name, (64, 4, 4))
    images = torch.randn(4, 64, 4, 4).to(memory_format=torch.channels_last).requires_grad_()
    with torch.autocast("cpu", torch.bfloat16):
        output = module.to(memory_format=torch.channels_last)(images.bfloat16())
    (output.float() * torch.randn(output.shape)).sum().backward()
    for weight in [images, *module.parameters()]:
        assert weight.grad.isfinite().all() and weight.grad.any()


def test_sru_recombines_the_gated_halves_crosswise():
    unit = part(built("SRU", (8, 3, 3))[1], "SpatialReconstruction")
    torch.nn.init.uniform_(unit.norm.weight, -0.5, 2)
    x = torch.randn(2, 8, 3, 3)
    gamma = unit.norm.weight.view(8, 1, 1)
    is_open = torch.sigmoid(unit.norm(x) * gamma / gamma.sum()) > 0.5
    x11, x12 = (x * is_open).chunk(2, 1)
    x21, x22 = (x * ~is_open).chunk(2, 1)
    torch.testing.assert_close(unit(x), torch.cat([x11 + x22, x12 + x21], 1))


def test_cru_takes_its_softmax_across_the_two_branches():
    unit = part(built("CRU", (16, 4, 4))[1], "ChannelReconstruction")
    x = torch.randn(2, 16, 4, 4) + 3
    upper, lower = unit.reduce_upper(x[:, :8]), unit.reduce_lower(x[:, 8:])
    branches = torch.stack(
        [unit.grouped(upper) + unit.pointwise(upper), torch.cat([unit.cheap(lower), lower], 1)]
    )
    shares = branches.mean((3, 4), keepdim=True).softmax(0)
    torch.testing.assert_close(unit(x), (shares * branches).sum(0))


def test_squeeze_and_excitation_keeps_a_hidden_unit_on_a_narrow_map():
    assert built("SEBlock", (3, 4, 4), reduction_ratio=16)[1].scores[0].out_channels == 1


def grid_links(height, width):
    places = torch.cartesian_prod(torch.arange(height), torch.arange(width))
    return (places[:, None] - places[None]).abs().amax(2) <= 1


def test_gcn_applies_the_normalised_adjacency_matrix():
    spread = part(built("GCN", (4, 3, 5))[1], "GraphAverage")
    links = grid_links(3, 5).float()
    scale = links.sum(1).rsqrt()
    x = torch.randn(2, 4, 3, 5)
    torch.testing.assert_close(
        spread(x).flatten(2), x.flatten(2) @ (scale[:, None] * links * scale)
    )


def test_gat_equals_attention_masked_to_the_neighbour_graph():
    attend = part(built("GAT", (4, 3, 5), heads=2)[1], "GraphAttention")
    x = torch.randn(1, 4, 3, 5)
    nodes = x.view(2, 2, 15)
    own, offered = (attend.scores.weight.view(2, 2, 2) @ nodes).unbind(1)
    scores = torch.nn.functional.leaky_relu(own[:, :, None] + offered[:, None], 0.2)
    weights = scores.masked_fill(~grid_links(3, 5), -torch.inf).softmax(2)
    torch.testing.assert_close(attend(x).reshape(2, 2, 15), nodes @ weights.transpose(1, 2))


@pytest.mark.parametrize("name", ["LSTM", "GRU", "SelfAttention"])
def test_a_corner_sees_the_far_corner_of_its_own_image_only(name):
    module = built(name, (8, 3, 4))[1].eval()
    x = torch.randn(2, 8, 3, 4, requires_grad=True)
    module(x)[0, :, 0, 0].sum().backward()
    assert x.grad[0, :, -1, -1].any()
    assert not x.grad[1].any()


def test_attention_gives_the_same_result_in_bfloat16():
    attend = part(built("SelfAttention", (32, 4, 4))[1], "PixelAttention")
    x = 3 * torch.randn(2, 32, 4, 4)
    with torch.autocast("cpu", torch.bfloat16):
        mixed = attend(x)
    torch.testing.assert_close(mixed.float(), attend(x), atol=0.1, rtol=0.05)


def mobilenet_v3(inputs, kernel, expanded, outputs, gated, activation, stride):
    config = mobilenetv3.InvertedResidualConfig(
        inputs, kernel, expanded, outputs, gated, activation, stride, dilation=1, width_mult=1
    )
    return mobilenetv3.InvertedResidual(config, nn.BatchNorm2d)


@pytest.mark.parametrize(
    ("name", "genes", "reference"),
    [
        (
            "DepthwiseSeparable",
            {"stride": 2},
            lambda: nn.Sequential(
                Conv2dNormActivation(24, 24, 3, 2, groups=24), Conv2dNormActivation(24, 32, 1)
            ),
        ),
        (
            "InvertedResidual",
            {"filters": 24, "expansion": 6, "activation": "relu6"},
            lambda: mobilenetv2.InvertedResidual(24, 24, 1, 6),
        ),
        (
            "InvertedResidual",
            {"expansion": 1, "activation": "relu6"},
            lambda: mobilenetv2.InvertedResidual(24, 32, 1, 1),
        ),
        (  # A quarter of 72 channels is 18, which rounds up to 24.
            "InvertedResidual",
            {"filters": 24, "stride": 2, "expansion": 3, "se_ratio": 0.25},
            lambda: mobilenet_v3(24, 3, 72, 24, True, "RE", 2),
        ),
        (
            "InvertedResidual",
            {"filters": 24, "kernel_size": 5, "se_ratio": 0.25, "activation": "hardswish"},
            lambda: mobilenet_v3(24, 5, 96, 24, True, "HS", 1),
        ),
        ("ConvNeXt", {}, lambda: convnext.CNBlock(24, 1.0, 0.0)),
    ],
)
def test_a_block_equals_torchvisions_with_the_same_weights(name, genes, reference):
    (layer, ours), theirs = built(name, (24, 7, 6), **genes), reference()
    weights = sorted(theirs.named_parameters(), key=lambda pair: pair[0] == "layer_scale")
    for own, (_, other) in zip(ours.parameters(), weights, strict=True):
        own.data.copy_(other.data.normal_(std=0.5).view_as(own))
    x = torch.randn(3, 24, 7, 6)
    with FlopCounterMode(display=False) as counter:
        expected = theirs(x)
    torch.testing.assert_close(ours(x), expected, atol=1e-4, rtol=1e-4)
    assert layer.cost.flops == counter.get_total_flops() // 2 // 3
    assert layer.cost.params == sum(weight.numel() for _, weight in weights)


def test_the_activations_of_efficient_blocks_fall_into_bands():
    blocks = [{"type": name} for name in ("Conv", "DepthwiseSeparable", "ConvNeXt")]
    genome = parse_genome([*blocks, {"type": "InvertedResidual", "se_ratio": 0.25}])
    sites = find_sites(build_network(genome, (3, 8, 8), 2), torch.zeros(1, 3, 8, 8))
    assert [site.band for site in sites] == ["stem", "a", "b", "a", "a", "b", "se"]


def test_the_manuals_resnet8_has_the_multiply_adds_of_its_definition():
    manual = (Path(__file__).parents[2] / "docs/genomes.md").read_text()
    example = manual.partition("## ResNet-8")[2].partition("```json")[2].partition("```")[0]
    stem, first = 32 * 32 * 9 * 3 * 16, 2 * 32 * 32 * 9 * 16 * 16
    second = 16 * 16 * (9 * 16 * 32 + 9 * 32 * 32 + 16 * 32)
    third = 8 * 8 * (9 * 32 * 64 + 9 * 64 * 64 + 32 * 64)
    cost = total_cost(plan_genome(parse_genome(json.loads(example)), (3, 32, 32), 10))
    assert cost.flops == stem + first + second + third + 64 * 10
