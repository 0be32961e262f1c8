import pytest
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from engine.genomes.blocks import BLOCKS
from engine.genomes.blocks.layers import Shape
from engine.models.network import build_layer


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
