import copy

import pytest
import torch
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from torch import nn
from torch.testing import assert_close

from engine.accelerate import rewrite, stock_state


def assert_same_function(conv, shape):
    """In float64, where another order of summation leaves no visible trace."""
    stock = conv.double()
    fast = copy.deepcopy(stock)
    example = torch.randn(shape, dtype=torch.float64)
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


@settings(max_examples=150, deadline=None, derandomize=True, database=None)
@given(pair(1, 6), pair(1, 5), pair(1, 3), pair(0, 3), st.sampled_from([1, 1, 2]), st.booleans())
def test_any_2d_convolution_keeps_its_outputs_and_gradients(
    size, kernel, stride, padding, groups, bias
):
    assume(all(size[axis] + 2 * padding[axis] >= kernel[axis] for axis in range(2)))
    torch.manual_seed(0)
    conv = nn.Conv2d(4, 40, kernel, stride, padding, groups=groups, bias=bias)
    assert_same_function(conv, (2, 4, *size))


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(
    st.integers(1, 5),
    pair(1, 7),
    st.sampled_from([(3, 3, 3), (5, 1, 1), (1, 3, 3), (3, 5, 3), (1, 1, 1)]),
    st.sampled_from([(1, 1, 1), (1, 2, 2), (1, 3, 2), (2, 2, 2)]),
    st.sampled_from([1, 6]),
    st.booleans(),
)
def test_any_3d_convolution_keeps_its_outputs_and_gradients(
    frames, size, kernel, stride, groups, bias
):
    torch.manual_seed(0)
    padding = tuple(taps // 2 for taps in kernel)
    conv = nn.Conv3d(6, 6, kernel, stride, padding, groups=groups, bias=bias)
    assert_same_function(conv, (3, 6, frames, *size))


@pytest.mark.parametrize("side", [1, 2, 4])
def test_a_route_first_taken_in_inference_mode_can_train(side):
    conv = nn.Conv2d(3, 32, (3, 5), padding=(1, 2)).double()
    maps = torch.randn(2, 3, side, side, dtype=torch.float64)
    with torch.inference_mode():
        conv_for_inference = copy.deepcopy(conv)
        rewrite(conv_for_inference, maps)
        conv_for_inference(maps)

    assert_same_function(conv, maps.shape)
