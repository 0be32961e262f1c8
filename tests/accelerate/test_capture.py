"""What can be said about graph capture without a GPU. `test_gpu.py` has the rest."""

import logging
import random
from contextlib import contextmanager, nullcontext

import pytest
import torch
import torchvision
from torch import nn
from torch.nn import functional
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from engine.accelerate import rewrite
from engine.accelerate.capture import CapturedStep
from engine.accelerate.replayable import ReplayCheck
from engine.genomes.blocks import BLOCKS
from engine.genomes.blocks.layers import Shape
from engine.models.network import build_layer
from engine.models.x3d import build_x3d
from engine.spec import Train
from engine.training.optimiser import TrainingOptimiser

CPU, ELSEWHERE = torch.device("cpu"), torch.device("meta")


def objection_to(function, maps):
    check = ReplayCheck(maps.device)
    for _ in range(2):
        with check.watching():
            function(maps)
    return check.objection


@pytest.mark.parametrize("name", BLOCKS)
def test_every_search_block_can_be_replayed(name):
    block = build_layer(BLOCKS[name]().plan(Shape(16, 4, 4)))
    assert objection_to(block, torch.randn(2, 16, 4, 4)) is None


@pytest.mark.parametrize("shape", [(2, 3, 32, 32), (2, 3, 2, 32, 32)])
def test_rewritten_resnet_and_x3d_can_be_replayed(shape):
    with ELSEWHERE:
        model = torchvision.models.resnet18() if len(shape) == 4 else build_x3d("x3d_m", 3, "frame")
        maps = torch.empty(shape)
    rewrite(model, maps)
    assert objection_to(model, maps) is None


@pytest.mark.parametrize(
    ("function", "device", "reason"),
    [
        (lambda maps: maps * 2 if maps.sum() > 0 else maps, CPU, "waits for values"),
        (lambda maps: maps[maps > 0], CPU, "waits for values"),
        (lambda maps: maps * torch.rand(()), ELSEWHERE, "outside the device"),
        (lambda maps: maps * 2 if random.random() < 2 else maps, CPU, "random numbers in Python"),
        (lambda maps, factors=iter([1, 2]): maps * next(factors), CPU, "differ from step to step"),  # noqa: B008
    ],
)
def test_a_step_that_a_replay_would_freeze_is_refused(function, device, reason):
    assert reason in objection_to(function, torch.ones(3, device=device))


class SimulatedGraph(TorchDispatchMode):
    """Like a CUDA graph, it leaves no trace as it records and replays on the very same memory."""

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        for tensor in tree_leaves(args):
            if isinstance(tensor, torch.Tensor):
                self.before.append((tensor.data, tensor.clone()))
        result = operator(*args, **kwargs)
        self.calls.append((operator, args, kwargs, result))
        return result

    @contextmanager
    def recording(self, **settings):
        self.calls, self.before = [], []
        with torch.random.fork_rng(devices=[]), self:
            yield
        for tensor, value in reversed(self.before):
            if 0 not in tensor.stride():
                tensor.copy_(value)

    @torch.no_grad()
    def replay(self):
        for operator, args, kwargs, result in self.calls:
            if not operator.is_view and operator.namespace != "profiler":
                fresh = tree_leaves(operator(*args, **kwargs))
                for old, new in zip(tree_leaves(result), fresh, strict=True):
                    if old is not None:
                        old.data.copy_(new)


@pytest.fixture
def simulated_cuda(monkeypatch, caplog):
    caplog.set_level(logging.INFO)
    monkeypatch.setattr(torch.cuda, "CUDAGraph", SimulatedGraph)
    monkeypatch.setattr(torch.cuda, "graph", SimulatedGraph.recording)
    for name in ("Stream", "stream", "synchronize"):
        monkeypatch.setattr(torch.cuda, name, lambda *arguments: nullcontext())


def train(captured, optimizer="sgd"):
    """Eight steps, each with its own batch and rate. Returns the losses and the last state."""
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(4, 6), nn.BatchNorm1d(6), nn.Dropout(0.3), nn.Linear(6, 3))
    rate = torch.zeros(())
    learn = TrainingOptimiser(model, Train(optimizer=optimizer), rate).step

    def loss(inputs, targets):
        return functional.cross_entropy(model(inputs), targets)

    step = CapturedStep(loss, learn, CPU) if captured else lambda *batch: learn(loss(*batch))
    losses = []
    for number in range(8):
        rate.fill_(0.01 * (number + 1))
        losses.append(step(torch.randn(5, 4), torch.randint(3, (5,))))
    return losses, model.state_dict()


@pytest.mark.parametrize("optimizer", ["sgd", "adamw"])
def test_replayed_steps_follow_their_own_batch_and_rate(simulated_cuda, caplog, optimizer):
    assert_close(train(True, optimizer), train(False, optimizer), rtol=0, atol=0)
    assert "captured the training step" in caplog.text


def test_after_a_failed_capture_training_goes_on_and_the_log_says_why(
    simulated_cuda, caplog, monkeypatch
):
    @contextmanager
    def failing(graph, **settings):
        with graph.recording():
            yield
        raise RuntimeError("operation not permitted")

    monkeypatch.setattr(torch.cuda, "graph", failing)

    assert_close(train(captured=True), train(captured=False), rtol=0, atol=0)
    assert "without a CUDA graph: the capture failed (operation not permitted)" in caplog.text
