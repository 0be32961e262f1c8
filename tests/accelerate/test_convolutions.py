import copy
from unittest.mock import patch

import pytest
import torch
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from torch import nn
from torch.nn import functional
from torch.testing import assert_close

from engine.accelerate import depthwise, matrix, rewrite, stock_state, tapwise
from engine.accelerate.geometry import Geometry


def assert_same_function(conv, shape):
    """In float64, where another order of summation leaves no visible trace."""
    stock = conv.double()
    fast = copy.deepcopy(stock)
    example = torch.randn(shape[0], *shape[2:], shape[1], dtype=torch.float64).movedim(-1, 1)
    rewrite(fast, example[:1])

    results = []
    for layer in (stock, fast):
        maps = example.clone().requires_grad_()
        output = layer(maps)
        output.sin().sum().backward()
        torch.optim.SGD(layer.parameters(), lr=1, weight_decay=0.1).step()
        results.append((output, maps.grad, stock_state(layer)))
    assert_close(*results, rtol=1e-11, atol=1e-11)


def pair(low, high):
    return st.tuples(st.integers(low, high), st.integers(low, high))


@settings(max_examples=150)
@given(pair(1, 6), pair(1, 5), pair(1, 3), pair(0, 3), st.sampled_from([1, 1, 2]), st.booleans())
def test_any_2d_convolution_keeps_its_outputs_and_gradients(
    size, kernel, stride, padding, groups, bias
):
    assume(all(size[axis] + 2 * padding[axis] >= kernel[axis] for axis in range(2)))
    torch.manual_seed(0)
    conv = nn.Conv2d(4, 40, kernel, stride, padding, groups=groups, bias=bias)
    assert_same_function(conv, (2, 4, *size))


@settings(max_examples=200)
@given(
    st.integers(1, 5),
    pair(1, 7),
    st.sampled_from([(3, 3, 3), (5, 1, 1), (1, 3, 3), (3, 5, 3), (1, 1, 1)]),
    st.sampled_from([(1, 1, 1), (1, 2, 2), (1, 3, 2), (2, 2, 2)]),
    st.sampled_from([1, 6]),
    st.booleans(),
    st.sampled_from([0, depthwise.LARGE_CLIP]),
)
def test_any_3d_convolution_keeps_its_outputs_and_gradients(
    frames, size, kernel, stride, groups, bias, large_clip
):
    torch.manual_seed(0)
    padding = tuple(taps // 2 for taps in kernel)
    conv = nn.Conv3d(6, 6, kernel, stride, padding, groups=groups, bias=bias)
    with patch.object(depthwise, "LARGE_CLIP", large_clip):
        assert_same_function(conv, (3, 6, frames, *size))


@pytest.mark.parametrize("side", [1, 2, 4])
def test_a_route_first_taken_in_inference_mode_can_train(side):
    conv = nn.Conv2d(3, 32, (3, 5), padding=(1, 2)).double()
    maps = torch.randn(2, side, side, 3, dtype=torch.float64).movedim(-1, 1)
    with torch.inference_mode():
        conv_for_inference = copy.deepcopy(conv)
        rewrite(conv_for_inference, maps)
        conv_for_inference(maps)

    assert_same_function(conv, maps.shape)


@settings(max_examples=60)
@given(pair(1, 9), pair(0, 3), pair(1, 4), st.booleans())
def test_any_depthwise_2d_convolution_keeps_its_outputs_and_gradients(size, padding, stride, bias):
    torch.manual_seed(0)
    kernel = tuple(2 * pad + 1 for pad in padding)
    conv = nn.Conv2d(5, 5, kernel, stride, padding, groups=5, bias=bias)
    assert_same_function(conv, (3, 5, *size))


@pytest.mark.parametrize("route", [matrix, tapwise])
@given(size=pair(1, 8), kernel=pair(1, 5), stride=pair(1, 3), padding=pair(0, 3))
def test_each_route_matches_autograd_wherever_it_is_sent(route, size, kernel, stride, padding):
    geometry = Geometry(size, kernel, stride, padding)
    assume(min(geometry.output) > 0)
    torch.manual_seed(0)
    shapes = [(2, 3, *size), (4, 3, *kernel), (4,)]
    operands = [torch.randn(shape, dtype=torch.float64, requires_grad=True) for shape in shapes]

    expected = functional.conv2d(*operands, stride, padding).sin().sum()
    actual = route.convolve(*operands, geometry).sin().sum()

    assert_close(torch.autograd.grad(actual, operands), torch.autograd.grad(expected, operands))


@pytest.mark.parametrize(
    ("conv", "shape"),
    [
        (nn.Conv2d(32, 32, 3, padding=1), (8, 32, 1, 1)),
        (nn.Conv2d(32, 32, 3, padding=1), (8, 32, 2, 2)),
        (nn.Conv2d(32, 32, 3, 2, padding=1), (8, 32, 4, 4)),
        (nn.Conv2d(64, 128, 3, padding=1), (8, 64, 4, 4)),
        (nn.Conv2d(32, 32, 1, 2), (8, 32, 4, 4)),
        (nn.Conv2d(20, 20, 5, 2, 2, groups=20), (4, 20, 9, 9)),
        (nn.Conv3d(54, 54, 3, (1, 2, 2), 1, groups=54), (2, 54, 4, 7, 7)),
        (nn.Conv3d(54, 54, 3, 1, 1, groups=54), (2, 54, 4, 2, 2)),
        (nn.Conv3d(24, 24, (5, 1, 1), 1, (2, 0, 0), groups=24), (2, 24, 6, 4, 4)),
    ],
)
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32])
def test_each_route_is_right_to_within_rounding_and_keeps_the_layout(conv, shape, dtype):
    torch.manual_seed(0)
    conv.reset_parameters()
    layout = torch.channels_last if len(shape) == 4 else torch.channels_last_3d
    exact, fast = copy.deepcopy(conv).double(), copy.deepcopy(conv).to(memory_format=layout)
    maps = torch.randn(shape).contiguous(memory_format=layout).requires_grad_()
    rewrite(fast, maps)

    expected = exact(maps.double())
    with torch.autocast("cpu", enabled=dtype == torch.bfloat16):
        actual = fast(maps)
    incoming = torch.randn_like(actual)
    expected_gradients = torch.autograd.grad(expected, [maps, exact.weight], incoming.double())
    gradients = torch.autograd.grad(actual, [maps, fast.weight], incoming)

    assert actual.dtype == dtype
    assert actual.is_contiguous(memory_format=layout)
    live = (..., *fast.geometry(shape[2:]).live_taps)
    for got, wanted in [
        (actual, expected),
        (gradients[0], expected_gradients[0]),
        (gradients[1], expected_gradients[1][live]),
    ]:
        assert (got - wanted).norm() < max(torch.finfo(dtype).eps, 1e-6) * wanted.norm()
