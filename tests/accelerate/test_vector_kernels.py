"""Each layer on the vector kernels, against the stock layer in float64."""

import copy

import pytest
import torch
from torch import nn
from torch.testing import assert_close

from engine.accelerate import rewrite
from engine.genomes.blocks import BLOCKS
from engine.genomes.blocks.layers import Shape
from engine.models import wiring
from engine.models.network import build_layer
from engine.training.self_check.comparisons import relative_error

pytestmark = pytest.mark.usefixtures("vector_kernels")

ROUNDING = 2**-8
ACTIVATIONS = [nn.ReLU, nn.ReLU6, nn.Hardswish, nn.SiLU, nn.GELU]


def random_maps(*shape):
    torch.manual_seed(0)
    return (2 * torch.randn(shape) + 0.5).bfloat16().contiguous(memory_format=torch.channels_last)


def twins(layer, maps):
    """The layer in float64, and rewritten. Its random weights are ones that bf16 holds exactly."""
    for parameter in layer.parameters():
        spread = parameter[0].numel() ** -0.5
        parameter.data = (spread * torch.randn_like(parameter)).bfloat16().float()
    stock = copy.deepcopy(layer).double()
    rewrite(layer, maps.float(), trim=False)
    return stock, layer


def passes(layer, maps):
    """The output, and then the gradients of the maps and of each weight that trains."""
    maps = maps.detach().requires_grad_()
    with torch.autocast("cpu", enabled=maps.dtype == torch.bfloat16):
        output = layer(maps)
    incoming = torch.randn(output.shape, generator=torch.Generator().manual_seed(1)).bfloat16()
    wanted = [maps, *(each for each in layer.parameters() if each.requires_grad)]
    return [output, *torch.autograd.grad(output, wanted, incoming.to(output.dtype))]


def steps_behind(node):
    earlier = (steps_behind(each) for each, _ in node.next_functions if each)
    return {node.name().removesuffix("Backward")}.union(*earlier)


def assert_agrees(layer, maps, kernel, tolerance=ROUNDING):
    stock, fast = twins(layer, maps)
    actual, expected = passes(fast, maps), passes(stock, maps.double())

    assert kernel in steps_behind(actual[0].grad_fn)
    for got, wanted in zip(actual, expected, strict=True):
        assert got.shape == wanted.shape
        assert relative_error(got, wanted) < tolerance
    for name, buffer in stock.named_buffers():
        assert relative_error(fast.get_buffer(name), buffer) < tolerance


@pytest.mark.parametrize("layout", [torch.channels_last, torch.contiguous_format])
@pytest.mark.parametrize(
    ("shape", "filters", "kernel", "stride", "padding", "groups"),
    [
        ((3, 3, 16, 16), 8, 3, 1, 1, 1),
        ((5, 3, 9, 11), 24, 5, 2, 2, 1),
        ((33, 17, 3, 4), 70, 3, 1, 0, 1),
        ((1, 8, 8, 8), 100, 1, 2, 0, 1),
        ((2, 1, 7, 12), 4, (2, 3), (3, 2), (3, 0), 1),
        ((7, 40, 1, 1), 33, 1, 1, 0, 1),
        ((3, 6, 6, 6), 10, 3, 1, 1, 2),
        ((3, 8, 9, 7), 8, 3, 1, 1, 8),
        ((2, 27, 11, 10), 27, 5, 2, 2, 27),
        ((2, 48, 2, 2), 48, (3, 7), (1, 3), (1, 3), 48),
    ],
)
def test_a_convolution_gives_the_exact_sums_rounded_once(
    shape, filters, kernel, stride, padding, groups, layout
):
    maps, has_bias = random_maps(*shape), layout == torch.channels_last
    conv = nn.Conv2d(shape[1], filters, kernel, stride, padding, groups=groups, bias=has_bias)

    assert_agrees(conv.to(memory_format=layout), maps, "_Direct")


def test_a_frozen_weight_still_lets_its_bias_train():
    conv = nn.Conv2d(3, 8, 3)
    conv.weight.requires_grad_(False)

    assert_agrees(conv, random_maps(2, 3, 6, 6), "_Direct")


@pytest.mark.parametrize(
    ("layer", "message"),
    [
        (nn.Conv2d(4, 4, 3), "channels"),
        (nn.Conv2d(4, 4, 3, padding=1, groups=4), "channels"),
        (nn.GroupNorm(2, 4), "weight|divisible"),
        (wiring.LayerNorm2d(4), "shape"),
    ],
)
def test_maps_with_the_wrong_number_of_channels_never_reach_the_kernels(layer, message):
    _, fast = twins(layer, random_maps(2, 4, 6, 6))

    with pytest.raises(RuntimeError, match=message):
        passes(fast, random_maps(2, 8, 6, 6))


@pytest.mark.parametrize("kind", ACTIVATIONS)
def test_an_activation_and_its_slope_are_right_for_every_bf16_value(kind):
    values = torch.arange(-(2**15), 2**15).short().view(torch.bfloat16)
    is_normal = values.abs() >= torch.finfo(torch.bfloat16).tiny  # The others round to zero.
    maps = values[(is_normal | (values == 0)) & (values.abs() < 1e6)].view(1, -1, 1, 1)
    stock, fast = twins(nn.Sequential(kind()), maps)

    actual, expected = passes(fast, maps), passes(stock, maps.double())

    assert steps_behind(actual[0].grad_fn) >= {"_Activation"}
    assert_close(actual, expected, rtol=ROUNDING, atol=1e-5, check_dtype=False)
    assert fast(values[values.isnan()]).isnan().all()


@pytest.mark.parametrize("kind", ACTIVATIONS)
def test_a_norm_and_its_activation_are_one_pass(kind):
    layer, maps = nn.Sequential(nn.BatchNorm2d(11), kind()), random_maps(5, 11, 7, 6)

    assert_agrees(layer, maps, "_Norm")
    assert "_Activation" not in steps_behind(layer(maps).grad_fn)


def test_validation_and_frozen_norms_use_the_running_statistics_and_leave_them():
    maps = random_maps(5, 11, 7, 6)
    layer = nn.Sequential(nn.BatchNorm2d(11, momentum=0.5), nn.SiLU())
    layer(maps.float())
    stock, fast = twins(layer.eval(), maps)

    with torch.no_grad():
        assert relative_error(fast(maps), stock(maps.double())) < ROUNDING
    for got, wanted in zip(passes(fast, maps), passes(stock, maps.double()), strict=True):
        assert relative_error(got, wanted) < 2 * ROUNDING
    assert_close(fast.state_dict(), stock.state_dict(), check_dtype=False)


class AddsInPlace(nn.Sequential):
    def forward(self, x):
        x = x.clone()
        x += self[0](x)
        return x


@pytest.mark.parametrize(
    ("layer", "kernel"),
    [(nn.Sequential(nn.ReLU()), "_Activation"), (nn.AdaptiveAvgPool2d(1), "_Moments")],
)
def test_an_input_may_change_in_place_wherever_stock_allows_it(layer, kernel):
    assert_agrees(AddsInPlace(layer), random_maps(2, 4, 3, 3), kernel)


def test_layers_that_are_hooked_or_replaced_after_the_rewrite_still_run():
    maps = random_maps(2, 4, 3, 3)
    _, fast = twins(nn.Sequential(nn.BatchNorm2d(4), nn.ReLU()), maps)
    normalised = fast[0](maps)

    with fast[1].register_forward_hook(lambda layer, inputs, output: -output):
        assert torch.equal(fast(maps), -normalised.relu())
    fast[1] = nn.GELU("tanh")
    assert torch.equal(fast(maps), nn.functional.gelu(normalised, approximate="tanh"))


@pytest.mark.parametrize(
    ("layer", "kernel"),
    [
        (nn.MaxPool2d(2), "_Halving"),
        (nn.AvgPool2d(2), "_Halving"),
        (nn.MaxPool2d(2, stride=1), "MaxPool2DWithIndicesBackward0"),
        (nn.AvgPool2d(2, padding=1), "AvgPool2DBackward0"),
        (nn.AdaptiveAvgPool2d(1), "_Moments"),
        (nn.GroupNorm(3, 21), "_Affine"),
        (wiring.LayerNorm2d(21), "_LayerNorm"),
        (wiring.LayerScale(21, 1.0), "_Affine"),
    ],
)
def test_pooling_and_the_other_norms_agree_with_stock_even_on_ties(layer, kernel):
    assert_agrees(layer, random_maps(3, 21, 4, 6).round(), kernel)


@pytest.mark.parametrize(
    ("name", "genes", "kernel"),
    [
        ("InvertedResidual", {"se_ratio": 0.25, "activation": "swish"}, "_Affine"),
        ("SEBlock", {}, "_Affine"),
        ("CRU", {}, "_Affine"),
        ("ConvNeXt", {}, "_LayerNorm"),
        ("GCN", {"radius": 2, "activation": "gelu"}, "_Direct"),
    ],
)
def test_a_whole_block_agrees_with_stock(name, genes, kernel):
    maps = random_maps(4, 24, 6, 5)
    block = build_layer(BLOCKS[name](**genes).plan(Shape(24, 6, 5)))

    assert_agrees(block, maps, kernel, tolerance=0.03)
