import copy

import numpy as np
import pytest
import torch
from torch import nn
from torch.testing import assert_close

from engine.accelerate.temporal import rewrite_temporal
from engine.base.errors import BadInput
from engine.models.tcn import TemporalNetwork


@pytest.fixture(autouse=True)
def one_thread():
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    torch.manual_seed(0)
    yield
    torch.set_num_threads(threads)


class Viewing(nn.Module):
    """An activation that works only on contiguous input."""

    def forward(self, x):
        return x.view(len(x), -1).tanh().view(x.shape)


def network(act=None, *, width=64, dropout=0.0, causal=False, stages=2, layers=4, classes=5):
    model = TemporalNetwork(
        70, classes, stages=stages, layers=layers, width=width, dropout=dropout, causal=causal
    )
    for stage in model.stages if act else ():
        for layer in stage.layers:
            layer.act = act()
    return model


def twins(model):
    """A float64 plain copy, and the model rewritten."""
    stock = copy.deepcopy(model).double()
    rewrite_temporal(model)
    return stock, model


def step(model, inputs, bf16=False):
    """The output and every gradient."""
    inputs = inputs.clone().requires_grad_()
    with torch.autocast("cpu", torch.bfloat16, enabled=bf16):
        output = model(inputs)
    output.backward(torch.arange(output.numel()).sin().view(output.shape).to(output))
    return [output, inputs.grad, *(each.grad for each in model.parameters())]


def assert_same_step(stock, fast, inputs):
    for expected, found in zip(step(stock, inputs.double()), step(fast, inputs), strict=True):
        if expected is None:
            assert found is None
        else:
            assert_close(found.double(), expected, rtol=0, atol=2e-5 * expected.abs().max().item())


@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize(
    ("videos", "frames", "width"), [(1, 1, 64), (1, 7, 3), (1, 131, 64), (3, 20, 80)]
)
def test_outputs_and_gradients_are_those_of_the_plain_network(videos, frames, width, causal):
    stock, fast = twins(network(width=width, causal=causal))
    assert_same_step(stock, fast, torch.randn(videos, frames, 70).mT)


@pytest.mark.parametrize(
    "act", [nn.Hardswish, nn.PReLU, lambda: nn.PReLU(64), lambda: nn.SiLU(inplace=True), Viewing]
)
def test_any_activation_may_be_swapped_in(act):
    model = network(act)
    for name, parameter in model.named_parameters():
        if ".act." in name:
            nn.init.normal_(parameter)
    assert_same_step(*twins(model), torch.randn(2, 70, 30))


@pytest.mark.parametrize("frozen", ["weight", "bias", "stages.0"])
def test_frozen_parameters_get_no_gradient(frozen):
    model = network()
    for name, parameter in model.named_parameters():
        parameter.requires_grad_(frozen not in name)
    assert_same_step(*twins(model), torch.randn(1, 70, 30))


def test_evaluation_drops_nothing_and_the_state_is_unchanged():
    stock, fast = twins(network(dropout=0.5).eval())
    inputs = torch.randn(2, 70, 30)
    with torch.inference_mode():
        assert_close(fast(inputs), stock(inputs.double()).float())
    assert_close(fast.state_dict(), stock.float().state_dict(), rtol=0, atol=0)


def test_a_causal_network_ignores_later_frames():
    _, fast = twins(network(causal=True).eval())
    inputs = torch.randn(1, 70, 40)
    before = fast(inputs)
    inputs[..., 23:] = torch.nan
    assert torch.equal(fast(inputs)[..., :23], before[..., :23])


@pytest.mark.parametrize(("frames", "width"), [(7, 3), (131, 64), (40, 80)])
def test_bf16_is_no_further_from_the_truth_than_the_plain_networks_bf16(frames, width):
    # A smooth activation, since rounding may move an input across ReLU's kink.
    plain = network(nn.SiLU, width=width)
    stock, fast = twins(copy.deepcopy(plain))
    inputs = torch.randn(2, frames, 70).mT
    truth = step(stock, inputs.double())

    def worst_error(model):
        pairs = zip(step(model, inputs, bf16=True), truth, strict=True)
        return max((found - true).norm() / true.norm() for found, true in pairs)

    assert worst_error(fast) < worst_error(plain)


@pytest.mark.parametrize("bf16", [False, True])
@pytest.mark.parametrize(("rows", "depth", "columns"), [(1, 1, 1), (70, 101, 130), (7, 2100, 64)])
def test_the_product_of_whole_numbers_is_exact_in_every_layout(rows, depth, columns, bf16):
    from engine.accelerate.product_kernel import add_product

    draw = np.random.default_rng(0).integers
    left, right = draw(-9, 9, (rows, depth)), draw(-9, 9, (depth, columns))
    for first, second in ("CC", "CF", "FC", "FF"):
        total = np.ones((rows, columns), np.float32)
        add_product(left.astype("f", first), right.astype("f", second), total, bf16)
        assert np.array_equal(total, 1 + left @ right)


def test_the_wrong_number_of_features_is_refused():
    with pytest.raises(RuntimeError, match="70 channels"):
        twins(network())[1](torch.randn(1, 71, 30))


def test_an_activation_that_changes_the_shape_is_refused():
    with pytest.raises(BadInput, match="GLU must return a tensor of its input's shape"):
        twins(network(lambda: nn.GLU(dim=1)))[1](torch.randn(1, 70, 30))


def test_a_stage_with_a_changed_convolution_keeps_its_meaning():
    model = network()
    model.stages[0].layers[1].pointwise = nn.Conv1d(64, 64, 3, padding=1)
    assert_same_step(*twins(model), torch.randn(1, 70, 30))


def test_every_convolution_of_hsxs_network_is_rewritten():
    for causal in (False, True):
        assert rewrite_temporal(network(causal=causal)) == ["rewrote 20 convolutions over time"]


def one_layer(rate, act=None):
    return network(act, dropout=rate, stages=1, layers=1, classes=64)


def dropout_factors(rate, seed, frames, act=None):
    """What dropout multiplies by, seen through a network whose one branch answers 1 everywhere."""
    model = one_layer(rate, act)
    for parameter in model.parameters():
        nn.init.zeros_(parameter)
    nn.init.ones_(model.stages[0].layers[0].pointwise.bias)
    nn.init.dirac_(model.stages[0].classifier.weight)
    rewrite_temporal(model)
    torch.manual_seed(seed)
    return model(torch.zeros(1, 70, frames)).detach()[0, 0]


@pytest.mark.parametrize("rate", [0.1, 0.5])
def test_dropout_drops_its_share_independently(rate):
    first, second = (dropout_factors(rate, seed, 2000) for seed in (1, 2))
    assert first.unique().tolist() == pytest.approx([0, 1 / (1 - rate)])
    assert (first == 0).float().mean() == pytest.approx(rate, abs=0.005)
    others = [second, first.roll(1, 0), first.roll(1, 1)]
    correlations = np.corrcoef([each.flatten() for each in (first, *others)])[0, 1:]
    assert abs(correlations).max() < 4 / first.numel() ** 0.5


def test_masks_follow_the_seed_whatever_the_activation():
    first, *others = (dropout_factors(0.5, 1, 30, act) for act in (None, nn.PReLU, Viewing))
    assert all(torch.equal(first, other) for other in others)


def test_gradients_pass_through_the_mask_of_the_forward_pass():
    stock, fast = twins(one_layer(0.3))
    factors = dropout_factors(0.3, 1, 30)
    stock.stages[0].layers[0].dropout.forward = lambda branch: branch * factors
    inputs = torch.randn(1, 70, 30)
    torch.manual_seed(1)
    assert_same_step(stock, fast, inputs)


@pytest.mark.parametrize(
    ("channels", "settings"),
    [
        (9, {"kernel_size": 5, "dilation": 2}),
        (9, {"kernel_size": 2, "padding": 30, "bias": False}),
        (2100, {"kernel_size": 1}),
    ],
)
def test_a_users_convolution_is_rewritten_and_answers_contiguously(channels, settings):
    stock, fast = twins(nn.Conv1d(channels, 80, **settings))
    inputs = torch.randn(1, channels, 25)
    assert type(fast) is not nn.Conv1d
    assert fast(inputs).is_contiguous()
    assert_same_step(stock, fast, inputs)


def test_the_log_says_why_a_convolution_stays_plain():
    model = nn.Sequential(
        nn.Conv1d(8, 64, 3),
        nn.Conv1d(64, 64, 3, stride=2),
        nn.Conv1d(64, 64, 3, padding=1, padding_mode="reflect"),
        nn.Conv1d(64, 1, 3),
    )
    assert rewrite_temporal(model) == [
        "rewrote 1 convolutions over time",
        "left 1 convolutions over time plain: strided or grouped",
        "left 1 convolutions over time plain: padding is not a given number of zeros",
        "left 1 convolutions over time plain: few filters",
    ]
    assert rewrite_temporal(nn.Linear(2, 2)) == []
