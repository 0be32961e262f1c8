"""`pytest -m gpu`: the fast paths on a CUDA device, and each kind of experiment through them."""

import copy
import logging
from types import SimpleNamespace

import pytest
import torch
import torchvision
from torch import nn
from torch.testing import assert_close

from engine.accelerate import rewrite, stock_state
from engine.accelerate.geometry import Geometry
from engine.spec import Train
from engine.training.step import TrainingStep

pytestmark = pytest.mark.gpu

CUDA = torch.device("cuda")
CAPTURED = "captured the training step as a CUDA graph"


@pytest.fixture(autouse=True)
def repeatable(monkeypatch, caplog):
    caplog.set_level(logging.INFO)
    monkeypatch.setattr(torch.backends.cudnn, "benchmark", False)
    monkeypatch.setattr(torch.backends.cudnn, "deterministic", True)
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)


def train(model, precision, **recipe):
    """Ten steps, each with its own batch and rate, with a new seed halfway as at a new epoch."""
    loader = SimpleNamespace(assemble=lambda *batch: batch)
    step = TrainingStep(model, loader, Train(weight_decay=0.05, **recipe), CUDA, precision)
    random = torch.Generator().manual_seed(0)
    losses = []
    for number in range(10):
        if number % 6 == 0:
            torch.manual_seed(number)
        images = torch.randn(16, 32, 32, 3, generator=random).to(CUDA).movedim(-1, 1)
        targets = torch.randint(5, (16,), generator=random).to(CUDA)
        losses.append(step((images, targets), 1e-4 * (number + 1)))
    return losses, stock_state(model)


def rewritten_resnet():
    torch.manual_seed(0)
    model = nn.Sequential(nn.Dropout(0.1), torchvision.models.resnet18(num_classes=5))
    model.to(CUDA, memory_format=torch.channels_last)
    rewrite(model, torch.zeros(2, 3, 32, 32, device=CUDA))
    return model


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
@pytest.mark.parametrize("optimizer", ["sgd", "adamw"])
def test_a_captured_step_trains_as_the_plain_one(optimizer, precision, caplog):
    recipe = {"optimizer": optimizer, "label_smoothing": 0.1}
    plain = train(rewritten_resnet(), precision, rewrites=False, **recipe)
    captured = train(rewritten_resnet(), precision, **recipe)

    assert CAPTURED in caplog.text
    assert_close(captured, plain, rtol=1e-3, atol=1e-4)


def test_a_network_that_reads_its_own_values_trains_plainly(caplog):
    class Reads(nn.Module):
        def forward(self, images):
            return images / images.abs().max().item()

    model = nn.Sequential(Reads(), nn.Flatten(), nn.Linear(3 * 32 * 32, 5)).to(CUDA)
    plain = train(copy.deepcopy(model), "fp32", rewrites=False)

    assert_close(train(model, "fp32"), plain)
    assert "training without a CUDA graph" in caplog.text


@pytest.mark.parametrize(("channels", "stride"), [(54, 2), (108, 1), (432, 1)])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_the_triton_kernels_are_right_to_within_rounding(channels, stride, dtype):
    from engine.accelerate import depthwise_triton

    geometry = Geometry((5, 15, 14), (3, 3, 3), (1, stride, stride), (1, 1, 1))
    shapes = [(3, channels, *geometry.size), (channels, 1, *geometry.kernel)]
    inputs = [torch.randn(shape, device=CUDA, dtype=dtype, requires_grad=True) for shape in shapes]
    exact = [each.detach().double().requires_grad_() for each in inputs]

    actual = depthwise_triton.convolve(*inputs, geometry)
    expected = geometry.stock(*exact, None, channels)
    incoming = torch.randn_like(actual)
    results = actual, *torch.autograd.grad(actual, inputs, incoming)
    references = expected, *torch.autograd.grad(expected, exact, incoming.double())

    for got, wanted in zip(results, references, strict=True):
        assert (got - wanted).norm() < max(torch.finfo(dtype).eps, 1e-5) * wanted.norm()


def run_on_gpu(hsx, preset, *settings):
    run = hsx.json("run", preset, "--headless", *(f"--set={s}" for s in ("device=cuda", *settings)))
    assert run["status"] == "finished"
    assert CAPTURED in hsx("logs", run["id"]).stdout
    return run


def test_an_image_study_learns(hsx):
    run = run_on_gpu(hsx, "demo", "seeds=1")
    assert all(variant["accuracy"] > 90 for variant in run["variants"])


def test_a_video_study_learns(hsx):
    run = run_on_gpu(hsx, "demo-phases", "seeds=1")
    assert all(variant["accuracy"] > 30 for variant in run["variants"])


def test_a_search_finds_networks_that_learn(hsx):
    run = run_on_gpu(hsx, "demo-search", "search.generations=2")
    assert max(candidate["accuracy"] for candidate in run["front"]) > 70
