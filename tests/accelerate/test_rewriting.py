import copy
from functools import partial

import pytest
import torch
import torchvision
from torch import nn
from torch.nn import functional
from torch.testing import assert_close

from engine.accelerate import lay_out, rewrite, stock_state
from engine.accelerate.excitation import ChannelsLastExcitation
from engine.accelerate.rewriting import guard_plain_convolutions
from engine.base.errors import BadInput


def resnet():
    return torchvision.models.resnet18(num_classes=5), torch.randn(6, 3, 32, 32)


def mobilenet():
    model = torchvision.models.mobilenet_v2(num_classes=5, width_mult=0.25, dropout=0)
    return model, torch.randn(6, 3, 32, 32)


def x3d():
    from pytorchvideo.models.x3d import create_x3d

    model = create_x3d(
        input_clip_length=3,
        input_crop_size=32,
        model_num_class=5,
        depth_factor=1,
        dropout_rate=0,
        head_activation=None,
    )
    return model, torch.randn(3, 3, 3, 32, 32)


def small_net():
    layers = [nn.Conv2d(3, 8, 3, 2, 1), nn.BatchNorm2d(8), nn.ReLU(), nn.Conv2d(8, 5, 3, 1, 1)]
    return nn.Sequential(*layers, nn.Flatten()), torch.randn(6, 3, 2, 2)


def twins(build, dtype=torch.float64):
    """A stock network with random norms, a rewritten copy, and a batch."""
    torch.manual_seed(0)
    stock, batch = build()
    for module in stock.modules():
        if isinstance(module, nn.BatchNorm2d | nn.BatchNorm3d):
            nn.init.uniform_(module.weight, 0.5, 1.5)
            nn.init.normal_(module.bias, std=0.3)
    layout = torch.channels_last if batch.ndim == 4 else torch.channels_last_3d
    stock.to(dtype, memory_format=layout)
    batch = batch.to(dtype, memory_format=layout)
    fast = copy.deepcopy(stock)
    rewrite(fast, batch[:1])
    return stock, fast, batch


def train(model, batch, optimiser, steps=1):
    for _ in range(steps):
        optimiser.zero_grad()
        functional.cross_entropy(model(batch), torch.arange(len(batch)) % 5).backward()
        optimiser.step()


@pytest.mark.parametrize("build", [resnet, mobilenet, x3d])
def test_a_rewritten_network_takes_the_same_step_as_stock(build):
    *models, batch = twins(build)
    results = []
    for model in models:
        images = batch.clone().requires_grad_()
        train(model, images, torch.optim.SGD(model.parameters(), lr=1e-3, weight_decay=0.1))
        results.append((model.eval()(batch), images.grad, stock_state(model)))

    assert_close(*results, rtol=1e-8, atol=1e-8)


@pytest.mark.parametrize(
    "optimiser",
    [
        lambda weights: torch.optim.SGD(weights, 0.1, 0.9, weight_decay=0.1, nesterov=True),
        lambda weights: torch.optim.AdamW(weights, 0.1, weight_decay=0.3, eps=1e-4),
    ],
)
def test_idle_taps_decay_as_they_would_have_in_the_optimiser(optimiser):
    stock, fast, batch = twins(small_net)
    for model in (stock, fast):
        train(model, batch, optimiser(model.parameters()), steps=8)

    assert fast[3].weight.shape == (5, 8, 1, 1)
    assert_close(stock_state(fast), stock.state_dict(), rtol=1e-9, atol=1e-9)


def test_rewriting_leaves_weights_statistics_modes_and_random_state_alone():
    class Noisy(nn.Module):
        def forward(self, maps):
            return maps + torch.rand_like(maps)

    model, batch = small_net()
    model.append(Noisy())[2].eval()
    weights, random_state = copy.deepcopy(model.state_dict()), torch.get_rng_state()

    rewrite(model, batch)

    assert_close(stock_state(model), weights, rtol=0, atol=0)
    assert torch.equal(torch.get_rng_state(), random_state)
    assert [layer.training for layer in model] == [True, True, False, True, True, True]


def test_a_checkpoint_restores_a_network_rebuilt_from_the_same_seed():
    _, trained, batch = twins(small_net)
    train(trained, batch, torch.optim.SGD(trained.parameters(), 0.1, weight_decay=0.1))
    _, rebuilt, _ = twins(small_net)

    rebuilt.load_state_dict(trained.state_dict())

    assert_close(stock_state(rebuilt), stock_state(trained), rtol=0, atol=0)


def test_another_input_size_evaluates_with_all_taps_but_refuses_to_train():
    stock, fast, _ = twins(small_net)
    larger = torch.randn(2, 3, 9, 7, dtype=torch.float64)

    assert_close(fast.eval()(larger), stock.eval()(larger))
    with pytest.raises(BadInput, match="map sizes vary"):
        fast.train()(larger)


def test_a_weight_that_is_also_used_elsewhere_stays_plain_and_the_log_says_why():
    class Tied(nn.Module):
        def __init__(self):
            super().__init__()
            self.conv = nn.Conv2d(3, 3, 3, padding=1)
            self.dilated = nn.Conv2d(3, 3, 3, padding=2, dilation=2)

        def forward(self, maps):
            return self.dilated(self.conv(maps)) * self.conv.weight.sum()

    model = Tied()
    lines = rewrite(model, torch.randn(1, 3, 1, 1))

    assert model.conv.weight.shape == (3, 3, 3, 3)
    assert any("shared" in line for line in lines)
    assert any("dilated" in line for line in lines)


@pytest.mark.parametrize("flatten", [lambda x: x.view(len(x), -1), lambda x: x.flatten(1)])
def test_a_network_takes_channels_last_input_however_it_flattens(flatten):
    class Flattening(nn.Sequential):
        def forward(self, maps):
            return flatten(super().forward(maps))

    stock = Flattening(nn.Conv2d(3, 8, 3, 2, 1), nn.Conv2d(8, 8, 3, 1, 1, groups=8))
    fast, batch = copy.deepcopy(stock), torch.randn(2, 4, 4, 3).movedim(-1, 1)

    lay_out(fast, [3, 4, 4], try_first=True)
    rewrite(fast, batch)

    assert_close(fast(batch), stock(batch.contiguous()))


@pytest.mark.parametrize("mixed", [False, True])
@pytest.mark.parametrize(("build", "count"), [(resnet, 6), (x3d, 3), (x3d, 1)])
def test_maps_and_their_gradients_stay_channels_last(build, count, mixed):
    """One stray layout puts every later layer on a slow kernel."""
    _, model, batch = twins(build, torch.float32)
    strays = []

    def check(name, maps):
        if not maps.movedim(1, -1).is_contiguous():
            strays.append(name)

    def watch(name, module, inputs, output):
        check(name, output)
        output.register_hook(partial(check, f"gradient of {name}"))

    for name, module in model.named_modules():
        if isinstance(module, nn.Conv2d | nn.Conv3d):
            module.register_forward_hook(partial(watch, name))
    with torch.autocast("cpu", enabled=mixed):
        model.train(count > 1)(batch[:count]).sum().backward()

    assert strays == []


def test_excitation_averages_a_clip_whose_sum_would_overflow_fp16():
    block = ChannelsLastExcitation()
    block.block = nn.Identity()
    maps = torch.full((1, 2, 16, 56, 56), 2.0, dtype=torch.float16)
    assert_close(block(maps), maps * 2)


class _Pruned(nn.Module):
    """Its convolution meets maps of one pixel, so most of its taps could be left out."""

    def __init__(self):
        super().__init__()
        self.conv, self.mask = nn.Conv2d(4, 4, 3, padding=1), torch.ones(4, 4, 3, 3)
        self.mask[0] = 0
        self.masks_in_forward = False

    def forward(self, maps):
        if self.training and self.masks_in_forward:
            self.conv.weight.data.mul_(self.mask)
        return self.conv(maps)


def test_a_weight_with_a_hook_keeps_it():
    model, maps = _Pruned(), torch.randn(2, 4, 1, 1)
    model.conv.weight.register_hook(lambda gradient: gradient * model.mask)
    rewrite(model, maps)
    model(maps).sum().backward()
    assert not model.conv.weight.grad[0].any() and model.conv.weight.grad[1].any()


def test_a_weight_that_only_training_touches_stays_whole_and_unchanged():
    model = _Pruned()
    model.masks_in_forward, before = True, model.conv.weight.detach().clone()
    rewrite(model, torch.randn(2, 4, 1, 1))
    assert torch.equal(model.conv.weight, before)


@pytest.mark.parametrize(("groups", "size"), [(1, (1, 1)), (1, (4, 1)), (8, (7, 1))])
def test_a_strided_convolution_on_a_narrow_map_has_fp32s_gradient_in_bf16(groups, size):
    stock = nn.Conv2d(64, 128, 3, 2, 1, groups=groups).to(memory_format=torch.channels_last)
    maps = torch.randn(8, 64, *size).contiguous(memory_format=torch.channels_last)
    guard_plain_convolutions(guarded := copy.deepcopy(stock))
    stock(maps).sum().backward()
    with torch.autocast("cpu"):
        guarded(maps).sum().backward()
    assert_close(guarded.weight.grad, stock.weight.grad, atol=0.2, rtol=0.02)
