"""What can be said about graph capture without a GPU. `test_gpu.py` has the rest."""

import gc
import logging
import random
from contextlib import contextmanager, nullcontext
from functools import partial
from types import SimpleNamespace

import pytest
import torch
import torchvision
from torch import nn
from torch.nn import functional
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from engine.accelerate import rewrite
from engine.accelerate.capture import CAPTURED, LAST_STEP_TO_CAPTURE, CapturedStep
from engine.accelerate.replayable import ReplayCheck
from engine.genomes.blocks import BLOCKS
from engine.genomes.blocks.layers import Shape
from engine.models.network import build_layer
from engine.models.x3d import build_x3d
from engine.records.config import Input
from engine.spec import Train
from engine.training.augment import Augmenter
from engine.training.optimiser import TrainingOptimiser
from engine.training.self_check import comparisons
from engine.training.self_check.checks import Paths
from engine.training.self_check.networks import CLASSES, Sample
from engine.training.step import TrainingStep, _loss, autocast

CPU, ELSEWHERE = torch.device("cpu"), torch.device("meta")
BATCH = 5
RISING = [0.01 * number for number in range(1, 9)]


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
        (lambda maps: maps.bernoulli(generator=torch.Generator()), CPU, "generator of its own"),
        (lambda maps, factors=iter([1, 2]): maps * next(factors), CPU, "differ from step to step"),  # noqa: B008
    ],
)
def test_a_step_that_a_replay_would_freeze_is_refused(function, device, reason):
    assert reason in objection_to(function, torch.ones(3, device=device))


def cudnn_gru(weights, dropout=0.0):
    """The operations that torch runs for a GRU on cuDNN, which finds the weights by storage."""

    def run(steps):
        flat = steps.new_empty(0).set_(weights.untyped_storage())
        hidden = steps.new_zeros(1, 2, 4)
        settings = 3, 4, 0, 1, False, dropout, True, False, [], None
        return torch._cudnn_rnn(steps, [weights], 4, flat, hidden, None, *settings)

    return run


def test_a_recurrent_layer_on_cudnn_is_accepted_without_reading_its_weights(monkeypatch):
    for kind in (torch.UntypedStorage, torch.TypedStorage):
        monkeypatch.setattr(kind, "__repr__", lambda storage: pytest.fail("read a storage"))
    steps = torch.empty(5, 2, 4, device=ELSEWHERE)
    assert objection_to(cudnn_gru(steps.new_empty(120)), steps) is None


def test_dropout_inside_a_recurrent_layer_on_cudnn_is_refused():
    steps = torch.empty(5, 2, 4, device=ELSEWHERE)
    assert "generator of its own" in objection_to(cudnn_gru(steps.new_empty(120), 0.5), steps)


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

    def run(self, operator, args, kwargs):
        return operator(*args, **kwargs)

    @torch.no_grad()
    def replay(self):
        for operator, args, kwargs, result in self.calls:
            if not operator.is_view and operator.namespace != "profiler":
                fresh = tree_leaves(self.run(operator, args, kwargs))
                for old, new in zip(tree_leaves(result), fresh, strict=True):
                    if isinstance(old, torch.Tensor):
                        old.data.copy_(new)


class Frozen(SimulatedGraph):
    """Some arguments keep the values that they had in the recording."""

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        kept = tree_map_only(
            torch.Tensor, lambda x: x.clone() if self.freezes(operator, x) else x, (args, kwargs)
        )
        result = super().__torch_dispatch__(operator, types, args, kwargs)
        self.calls[-1] = (operator, *kept, result)
        return result


class StaleImages(Frozen):
    def freezes(self, operator, tensor):
        return tensor.shape == (BATCH, 4)


class StaleLabelsInTheGradient(Frozen):
    def freezes(self, operator, tensor):
        return "nll_loss_backward" in str(operator) and tensor.dtype == torch.int64


class FrozenRate(SimulatedGraph):
    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        if "lr" in kwargs:
            kwargs = kwargs | {"lr": kwargs["lr"].clone()}
        return super().__torch_dispatch__(operator, types, args, kwargs)


class FrozenDropout(SimulatedGraph):
    def replay(self):
        with torch.random.fork_rng(devices=[]):
            torch.set_rng_state(self.random_state)
            super().replay()

    def recording(self, **settings):
        self.random_state = torch.get_rng_state()
        return super().recording()


class NoUpdate(SimulatedGraph):
    def run(self, operator, args, kwargs):
        return None if "_fused_" in str(operator) else operator(*args, **kwargs)


class NoUpdateOfTheLastBias(SimulatedGraph):
    def run(self, operator, args, kwargs):
        if "_fused_" in str(operator):
            args = [each[:-1] for each in args]
        return operator(*args, **kwargs)


class NoRunningStatistics(SimulatedGraph):
    def run(self, operator, args, kwargs):
        if operator is torch.ops.aten.native_batch_norm.default:
            args = (*args[:3], None, None, *args[5:])
        return operator(*args, **kwargs)


class NotANumber(SimulatedGraph):
    def run(self, operator, args, kwargs):
        result = operator(*args, **kwargs)
        return result * torch.nan if operator is torch.ops.aten.mm.default else result


class Noisy(SimulatedGraph):
    """Each product of the backward pass is off by up to two of bf16's last places."""

    def run(self, operator, args, kwargs):
        result = operator(*args, **kwargs)
        if operator is torch.ops.aten.mm.default:
            noise = torch.rand(result.shape, generator=torch.Generator().manual_seed(0))
            return result * (1 + (noise - 0.5) * 4 * torch.finfo(torch.bfloat16).eps)
        return result


@pytest.fixture
def simulated_cuda(monkeypatch, caplog):
    caplog.set_level(logging.INFO)
    monkeypatch.setattr(torch.cuda, "CUDAGraph", SimulatedGraph)
    monkeypatch.setattr(torch.cuda, "graph", lambda graph, **settings: graph.recording())
    monkeypatch.setattr(gc, "collect", lambda: None)
    for name in ("Stream", "stream", "synchronize"):
        monkeypatch.setattr(torch.cuda, name, lambda *arguments: nullcontext())


def train(captured, optimizer="sgd", extra=nn.Identity, rates=RISING):
    """A step for each rate, each with its own batch. Returns the losses and all the last state."""
    torch.manual_seed(0)
    model = nn.Sequential(
        nn.Linear(4, 6), nn.BatchNorm1d(6), extra(), nn.Dropout(0.3), nn.Linear(6, 3)
    )
    rate = torch.zeros(())
    optimiser = TrainingOptimiser(model, Train(optimizer=optimizer), rate)

    def loss(inputs, targets):
        return functional.cross_entropy(model(inputs), targets)

    def eager(*batch):
        return optimiser.step(loss(*batch))

    step = CapturedStep(loss, optimiser.step, model, optimiser.state, rate) if captured else eager
    losses = []
    for value in rates:
        rate.fill_(value)
        losses.append(step(torch.randn(BATCH, 4), torch.randint(3, (BATCH,))))
    return losses, model.state_dict(), optimiser.state, torch.get_rng_state()


def assert_trains_as_eagerly(**settings):
    assert_close(train(True, **settings), train(False, **settings), rtol=0, atol=0)


@pytest.mark.parametrize("optimizer", ["sgd", "adamw"])
def test_replayed_steps_follow_their_own_batch_and_rate(simulated_cuda, caplog, optimizer):
    assert_trains_as_eagerly(optimizer=optimizer)
    assert CAPTURED in caplog.text


@pytest.mark.parametrize("optimizer", ["sgd", "adamw"])
@pytest.mark.parametrize(
    ("graph", "fault"),
    [
        (StaleImages, "the loss was"),
        (StaleLabelsInTheGradient, "weights differed"),
        (FrozenRate, "0.weight was not updated"),
        (FrozenDropout, "the loss was"),
        (NoUpdate, "0.weight was not updated"),
        (NoUpdateOfTheLastBias, "4.bias was not updated"),
        (NoRunningStatistics, "1.running_mean was not updated"),
        (NotANumber, "weights differed by nan"),
    ],
)
def test_a_wrong_graph_is_dropped_and_leaves_no_trace(
    simulated_cuda, caplog, monkeypatch, graph, fault, optimizer
):
    monkeypatch.setattr(torch.cuda, "CUDAGraph", graph)
    assert_trains_as_eagerly(optimizer=optimizer)
    assert f"without a CUDA graph: its replay disagreed with an eager step: {fault}" in caplog.text
    assert CAPTURED not in caplog.text


@pytest.mark.parametrize("rate", [0.0, 1e-9, 0.1])
def test_a_frozen_rate_shows_before_the_schedule_moves(simulated_cuda, caplog, monkeypatch, rate):
    monkeypatch.setattr(torch.cuda, "CUDAGraph", FrozenRate)
    assert_trains_as_eagerly(rates=[rate] * 6 + [0.01])
    assert "disagreed" in caplog.text


@pytest.mark.parametrize("optimizer", ["sgd", "adamw"])
def test_a_graph_that_only_rounds_differently_is_kept(
    simulated_cuda, caplog, monkeypatch, optimizer
):
    monkeypatch.setattr(torch.cuda, "CUDAGraph", Noisy)
    train(True, optimizer, extra=lambda: nn.Linear(6, 6))
    assert CAPTURED in caplog.text


class Counts(nn.Module):
    """It has state outside its state dict, and buffers that cannot be written or subtracted."""

    def __init__(self):
        super().__init__()
        self.count = torch.zeros(())
        self.register_buffer("ones", torch.ones(1).expand(6))
        self.register_buffer("floor", torch.full((6,), -torch.inf))
        self.register_buffer("mask", torch.ones(6, dtype=torch.bool))

    def forward(self, maps):
        return maps.maximum(self.floor) * self.mask + self.ones * self.count.add_(0.1)


class Replaces(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("mean", torch.zeros(6))

    def forward(self, maps):
        self.mean = 0.9 * self.mean + 0.1 * maps.detach().mean(0)
        return maps - self.mean


def test_the_proof_also_puts_back_tensors_that_are_no_buffers(simulated_cuda, caplog):
    assert_trains_as_eagerly(extra=Counts)
    assert CAPTURED in caplog.text


def test_a_network_that_replaces_a_buffer_trains_without_a_graph(simulated_cuda, caplog):
    assert_trains_as_eagerly(extra=Replaces)
    assert "without a CUDA graph: it replaces 2.mean" in caplog.text


def test_steps_that_move_no_weight_prove_nothing(simulated_cuda, caplog, monkeypatch):
    monkeypatch.setattr(TrainingOptimiser, "step", lambda optimiser, loss: loss.detach())
    assert_trains_as_eagerly(rates=[0.1] * (LAST_STEP_TO_CAPTURE + 2))
    assert caplog.text.count("without a CUDA graph: no step has made an update") == 1


def test_after_a_failed_capture_training_goes_on_and_the_log_says_why(
    simulated_cuda, caplog, monkeypatch
):
    @contextmanager
    def failing(graph, **settings):
        with graph.recording():
            yield
        raise RuntimeError("operation not permitted")

    monkeypatch.setattr(torch.cuda, "graph", failing)

    assert_trains_as_eagerly()
    assert "the capture failed (RuntimeError: operation not permitted)" in caplog.text


def test_a_replay_that_runs_out_of_memory_is_undone(simulated_cuda, caplog, monkeypatch):
    class Fails(SimulatedGraph):
        def replay(self):
            super().replay()
            raise torch.OutOfMemoryError("out of memory")

    monkeypatch.setattr(torch.cuda, "CUDAGraph", Fails)

    assert_trains_as_eagerly()
    assert "the capture failed (OutOfMemoryError: out of memory)" in caplog.text


class StepWithGraph(TrainingStep):
    """The training step as a GPU has it."""

    def __init__(self, model, loader, train, device, precision):
        super().__init__(model, loader, train, device, precision)
        loss = partial(_loss, model, loader, train, autocast(device, precision))
        if train.rewrites:
            optimiser = self.optimiser
            self._run = CapturedStep(loss, optimiser.step, model, optimiser.state, self._rate)


def test_a_graph_follows_each_batchs_mix_with_class_weights_and_clipping(simulated_cuda, caplog):
    recipe = Train(mixup=1, cutmix=1, cutout=2, class_weights="sqrt", clip_gradients=0.1)
    data = Input.model_construct(shape=[1, 4, 6], mean=[0.5], std=[0.2])
    augmenter = Augmenter(data, recipe, CPU)
    loader = SimpleNamespace(assemble=augmenter.finish, class_weights=torch.tensor([0.5, 1, 2]))

    def weights_after(kind):
        torch.manual_seed(0)
        model, draws = nn.Sequential(nn.Flatten(), nn.Linear(24, 3)), augmenter.draws(0, 0)
        step = kind(model, loader, recipe, CPU, "fp32")
        for _ in range(10):
            begun = augmenter.begin(torch.randint(256, (8, 4, 6, 3), dtype=torch.uint8), draws)
            step((torch.randint(3, (8,)), torch.randint(2, (8, 5)), *begun), 0.1)
        return model.state_dict()

    assert_close(weights_after(StepWithGraph), weights_after(TrainingStep), rtol=0, atol=0)
    assert CAPTURED in caplog.text


@pytest.fixture
def sample(simulated_cuda, monkeypatch):
    """A network whose gradients overflow fp16 at the first several loss scales."""

    def create():
        head = nn.Linear(4, CLASSES)
        nn.init.normal_(head.weight, std=100)
        return nn.Sequential(nn.Flatten(), nn.Linear(12, 4), nn.BatchNorm1d(4), head)

    monkeypatch.setattr(comparisons, "TrainingStep", StepWithGraph)
    return Sample(create, (BATCH, 3, 2, 2), CPU)


@pytest.mark.parametrize("optimizer", ["sgd", "adamw"])
@pytest.mark.parametrize(
    ("graph", "outcome"), [(SimulatedGraph, CAPTURED), (NoUpdate, "disagreed")]
)
def test_in_fp16_the_proof_waits_for_a_step_that_is_not_skipped(
    sample, caplog, monkeypatch, graph, outcome, optimizer
):
    monkeypatch.setattr(torch.cuda, "CUDAGraph", graph)
    loader = SimpleNamespace(assemble=lambda *batch: batch)

    def train_in_fp16(captured):
        model = sample.build(rewritten=False)
        recipe = Train(optimizer=optimizer, rewrites=captured)
        step = StepWithGraph(model, loader, recipe, CPU, "fp16")
        losses = [step(sample.batch(number), 1e-4) for number in range(20)]
        return losses, model.state_dict(), step.optimiser.state

    eager = train_in_fp16(captured=False)

    assert eager[2]["loss_scale"] < 2**16 / 2**5  # Each skipped step halves it.
    assert_close(train_in_fp16(captured=True), eager, rtol=0, atol=0)
    assert outcome in caplog.text


@pytest.mark.parametrize(
    ("graph", "status", "detail"),
    [(SimulatedGraph, "passed", "error 0,"), (FrozenRate, "failed", "was not updated")],
)
def test_the_self_check_reports_on_the_graph(sample, monkeypatch, graph, status, detail):
    monkeypatch.setattr(torch.cuda, "CUDAGraph", graph)
    paths = Paths(sample, "bf16")
    paths._on_gpu = True

    verdict = paths.graph()

    assert verdict.status == status and detail in verdict.detail


def test_set_up_ends_with_the_capture(simulated_cuda):
    model, rate = nn.Linear(4, 3), torch.tensor(0.1)
    optimiser = TrainingOptimiser(model, Train(optimizer="sgd"), rate)
    step = CapturedStep(lambda x: model(x).sum(), optimiser.step, model, optimiser.state, rate)
    seen = []
    for inputs in torch.randn(6, BATCH, 4):
        seen.append(step.is_setting_up)
        step(inputs)
    assert seen == [True] * 4 + [False] * 2


def test_a_failed_capture_marks_the_process(simulated_cuda):
    from engine.accelerate.capture import capture_failed, record_graph

    capture_failed.clear()
    record_graph(lambda: torch.ones(2), None, CPU)
    assert not capture_failed.is_set()
    with pytest.raises(RuntimeError):
        record_graph(lambda: torch.ones(2).view(3), None, CPU)
    assert capture_failed.is_set()


def test_a_graph_is_dropped_once_the_weights_have_moved(simulated_cuda, caplog):
    def trained(captured):
        layer = nn.PReLU()

        def rates():
            yield from RISING
            layer.weight.data = layer.weight.data.clone()
            yield from RISING

        return train(captured, extra=lambda: layer, rates=rates())

    torch.testing.assert_close(trained(True), trained(False))
    assert "moved its weights" in caplog.text
