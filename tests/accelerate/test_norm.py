import copy

import pytest
import torch
from torch import nn
from torch.testing import assert_close

from engine.accelerate import rewrite

BF16_ROUNDING = 2**-8

pytestmark = pytest.mark.usefixtures("vector_kernels")


def random_maps(shape, mean=0.0):
    channels_last = torch.randn(shape[0], *shape[2:], shape[1]) + mean
    return channels_last.bfloat16().movedim(-1, 1).requires_grad_()


def twins(maps, **settings):
    """A float64 stock norm and a rewritten fp32 one, with the same random weights."""
    fast = (nn.BatchNorm2d if maps.ndim == 4 else nn.BatchNorm3d)(maps.shape[1], **settings)
    for parameter in fast.parameters():
        nn.init.normal_(parameter)
    stock = copy.deepcopy(fast).double()
    rewrite(fast, maps)
    return stock, fast


@pytest.mark.parametrize("mean", [0, 100])
@pytest.mark.parametrize(
    "shape", [(2, 3, 1, 1), (5, 1, 3, 3), (3, 54, 2, 5, 7), (7, 700, 1, 2), (16, 24, 33, 31)]
)
def test_the_kernels_give_the_exact_result_rounded_once(shape, mean):
    torch.manual_seed(0)
    maps = random_maps(shape, mean)
    stock, fast = twins(maps, eps=1e-2)
    precise_maps = maps.detach().double().requires_grad_()
    incoming = torch.randn(shape).bfloat16()

    expected, actual = stock(precise_maps), fast(maps)
    expected.backward(incoming.double())
    actual.backward(incoming)

    assert "_Norm" in actual.grad_fn.name()
    assert_close(actual.double(), expected, rtol=BF16_ROUNDING, atol=1e-3)
    assert_close(maps.grad.double(), precise_maps.grad, rtol=BF16_ROUNDING, atol=1e-3)
    loosely = {"rtol": 1e-4, "atol": 1e-3, "check_dtype": False}
    assert_close(fast.weight.grad, stock.weight.grad, **loosely)
    assert_close(fast.bias.grad, stock.bias.grad, **loosely)
    assert_close(fast.state_dict(), stock.state_dict(), rtol=1e-5, atol=1e-6, check_dtype=False)


@pytest.mark.parametrize("bad", [torch.nan, torch.inf])
def test_a_diverged_value_spoils_its_channel_and_no_other(bad):
    maps = random_maps((4, 3, 5, 5)).detach()
    maps[2, 1, 3, 3] = bad

    output = twins(maps)[1](maps)

    assert output[:, 1].isnan().all()
    assert output[:, [0, 2]].isfinite().all()


@pytest.mark.parametrize(
    "settings", [{"affine": False}, {"momentum": None}, {"track_running_stats": False}]
)
def test_other_kinds_of_norm_behave_as_stock(settings):
    maps = random_maps((4, 3, 5, 5))
    stock, fast = twins(maps, **settings)

    assert torch.equal(fast(maps), stock.float()(maps))


def test_maps_with_the_wrong_number_of_channels_never_reach_the_kernels():
    _, fast = twins(random_maps((4, 3, 5, 5)))

    with pytest.raises(RuntimeError, match="should contain 4 elements"):
        fast(random_maps((4, 4, 5, 5)))
