"""Running a fast path and the plain one on the same numbers. The GPU tests use these too.

An error is the norm of a difference, as a share of the norm of the plain result.
"""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from statistics import median
from types import SimpleNamespace
from typing import cast

import torch
from torch import Tensor, nn

from engine.accelerate.convolution import RoutedConv
from engine.accelerate.geometry import Geometry, Sizes
from engine.spec import Train
from engine.training.loader import Loader
from engine.training.self_check.networks import Sample
from engine.training.step import TrainingStep, autocast

Errors = dict[str, float]
TIMED_STEPS = 3


@dataclass(frozen=True)
class Training:
    losses: Tensor
    change: Tensor
    """What the steps added to the weights, as one vector."""
    step_ms: float


def relative_error(actual: Tensor, expected: Tensor) -> float:
    """The error, which is infinite if either is not finite."""
    error = (actual.double() - expected.double()).norm() / expected.double().norm().clamp(1e-30)
    return error.nan_to_num(nan=torch.inf, posinf=torch.inf).item()


def train_briefly(
    sample: Sample, model: nn.Module, train: Train, precision: str, steps: int
) -> Training:
    """Each step has its own batch and rate. The last ones have a new seed, as a new epoch has."""
    loader = cast(Loader, SimpleNamespace(assemble=lambda *batch: batch))
    step = TrainingStep(model, loader, train, sample.device, precision)
    first = _flat(list(model.parameters()))
    losses, laps = [], []
    for number in range(steps):
        if number in (0, steps - TIMED_STEPS):
            torch.manual_seed(number)
        batch = sample.batch(number)
        started = time.perf_counter()
        losses.append(step(batch, 1e-4 * (number + 1) / steps).item())
        laps.append(time.perf_counter() - started)
    change = _flat(list(model.parameters())) - first
    return Training(torch.tensor(losses), change, 1000 * median(laps[-TIMED_STEPS:]))


def rewrite_errors(sample: Sample, precision: str) -> Errors:
    """Compare each rewritten layer with the stock one in fp32, on the maps that reach it.

    Through a whole network, rounding grows enough to hide one wrong layer.
    """
    stock, fast = sample.build(rewritten=False), sample.build(rewritten=True)
    for layer in (*stock.modules(), *fast.modules()):
        if type(layer) is nn.ReLU:  # Rounding may flip one of the few in an excitation block.
            layer.__class__ = nn.SiLU  # type: ignore[assignment]
    reaching: dict[str, Tensor] = {}

    def note(name: str, layer: nn.Module, inputs: tuple[Tensor, ...]) -> None:
        reaching.setdefault(name, inputs[0].clone())

    for name, layer in stock.named_modules():
        if type(layer) is not type(fast.get_submodule(name)):
            layer.register_forward_pre_hook(partial(note, name))
    with torch.no_grad(), autocast(sample.device, precision):
        stock(sample.batch(0)[0])

    errors = {}
    for name, maps in reaching.items():
        plain, layer = stock.get_submodule(name), fast.get_submodule(name)
        parts = [part for part, _ in plain.named_parameters(recurse=False)]
        actual = _passes(layer, maps, [layer.get_parameter(x) for x in parts], precision)
        expected = _passes(plain, maps.float(), [plain.get_parameter(x) for x in parts], "fp32")
        if isinstance(layer, RoutedConv) and layer.trimmed_for:
            expected[2] = expected[2][:, :, *layer.geometry(layer.trimmed_for).live_taps]
        labels = ["output", *(f"{part} gradient" for part in ("input", *parts))]
        for label, got, wanted in zip(labels, actual, expected, strict=True):
            errors[f"{name} {label}"] = relative_error(got, wanted)
    return errors


def precision_errors(sample: Sample, precision: str) -> Errors:
    """Compare the whole stock network in mixed precision with itself in fp32."""
    model, inputs = sample.build(rewritten=False), sample.batch(0)[0]
    for layer in model.modules():
        if isinstance(layer, nn.Dropout):
            layer.eval()  # On a GPU, its mask may depend on the type of its input.
    weights = list(model.parameters())
    actual, expected = (_passes(model, inputs, weights, each) for each in (precision, "fp32"))
    return {
        "output": relative_error(actual[0], expected[0]),
        "gradients": relative_error(_flat(actual[2:]), _flat(expected[2:])),
    }


def triton_errors(
    device: torch.device, dtype: torch.dtype, channels: int, stride: int, size: Sizes = (5, 15, 14)
) -> Errors:
    """Compare the depthwise kernels with PyTorch's in float64."""
    from engine.accelerate import depthwise_triton

    geometry = Geometry(size, (3, 3, 3), (1, stride, stride), (1, 1, 1))
    torch.manual_seed(0)
    clips = torch.randn(3, channels, *geometry.size, device=device, dtype=dtype)
    weight = torch.randn(channels, 1, *geometry.kernel, device=device, dtype=dtype)
    exact = weight.double().requires_grad_()
    ours = partial(depthwise_triton.convolve, weight=weight.requires_grad_(), geometry=geometry)
    stock = partial(geometry.stock, weight=exact, bias=None, groups=channels)
    actual = _passes(ours, clips, [weight], "fp32")
    expected = _passes(stock, clips.double(), [exact], "fp32")
    labels = "output", "input gradient", "weight gradient"
    return dict(zip(labels, map(relative_error, actual, expected), strict=True))


def _passes(
    function: Callable[[Tensor], Tensor], maps: Tensor, weights: Sequence[Tensor], precision: str
) -> list[Tensor]:
    """Return the output, then the gradients of `maps` and of each weight."""
    maps = maps.detach().requires_grad_()
    with autocast(maps.device, precision):
        output = function(maps)
    # Sixteenths, which every precision holds exactly.
    draws = torch.randint(-16, 17, output.shape, generator=torch.Generator().manual_seed(0))
    incoming = torch.empty_like(output).copy_(draws / 16)
    return [output.detach(), *torch.autograd.grad(output, [maps, *weights], incoming)]


def _flat(tensors: Sequence[Tensor]) -> Tensor:
    return torch.cat([tensor.detach().flatten() for tensor in tensors])
