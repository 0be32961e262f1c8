"""What is timed, and how times become latencies. No test here reads a clock."""

import copy
import gc
import itertools
import weakref
from contextlib import nullcontext
from types import SimpleNamespace
from unittest.mock import MagicMock

import pytest
import torch
from torch import nn
from torch.nn import functional
from torchvision.models import resnet18

from engine.genomes.blocks import BLOCKS
from engine.genomes.blocks.layers import Shape
from engine.models.network import build_layer
from engine.models.site_naming import locate_sites
from engine.models.swap import swap_sites
from engine.training import latency, replay
from engine.training.footprint import _LiveBytes, map_bytes
from engine.training.latency import ForwardPass, latencies_beside, measure_latencies
from engine.training.replay import NotReplayable, record
from tests.accelerate.test_capture import SimulatedGraph

ONE_ROUND = {"is_one_thread": True, "most_rounds": 1}
X = torch.randn(1, 6, generator=torch.Generator().manual_seed(0))


class Functional(nn.Module):
    def __init__(self):
        super().__init__()
        self.a, self.b, self.c = (nn.Linear(6, 6) for _ in range(3))

    def forward(self, x):
        x = functional.relu(self.a(x), inplace=True)
        return self.c(self.b(x).relu_()).relu()


class Apply(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


def through_numpy(x):
    return torch.from_numpy(x.numpy() * 2)


def operators(model, example):
    return [call.operator for call in record(model.eval(), example).run.calls]


@pytest.mark.parametrize(
    ("build", "shape"),
    [
        (resnet18, (1, 3, 32, 32)),
        (Functional, (1, 6)),
        (lambda: nn.TransformerEncoderLayer(6, 2, 8, batch_first=True), (1, 2, 6)),
    ],
)
def test_a_swap_to_the_same_activation_is_timed_on_the_very_same_operations(build, shape):
    stock, example = build(), torch.randn(shape)
    sites = [site.name for site in locate_sites(stock, example)]
    expected = operators(stock, example)
    for chosen in (sites, sites[::2]):
        swapped = copy.deepcopy(stock)
        swap_sites(swapped, dict.fromkeys(chosen, "relu"), example)
        assert operators(swapped, example) == expected


def test_a_replay_computes_the_swapped_activation_and_calls_no_module():
    model, calls = Functional(), []
    swap_sites(model, {next(iter(locate_sites(model, X))).name: "mish"}, X)
    assert torch.ops.aten.mish.default in operators(model, X)
    again = record(model, X)
    model.a.register_forward_hook(lambda *arguments: calls.append(1))
    again()
    assert not calls


@pytest.mark.parametrize("name", BLOCKS)
def test_every_search_block_can_be_timed_by_its_replay(name):
    record(build_layer(BLOCKS[name]().plan(Shape(16, 4, 4))).eval(), torch.randn(1, 16, 4, 4))


def test_a_replay_frees_its_maps_as_the_network_does():
    model = nn.Sequential(*(nn.Tanh() for _ in range(9)))
    again = record(model, X)
    with torch.inference_mode(), _LiveBytes() as tracker:
        again()
    assert tracker.peak + X.nbytes == map_bytes(model, X, gradients=False)


@pytest.mark.parametrize("function", [through_numpy, lambda x: x * x.sum().item()])
def test_work_that_a_recording_misses_is_noticed(function):
    with pytest.raises(NotReplayable, match="another result"):
        record(Apply(function), X)


def test_if_one_network_has_no_replay_both_run_eagerly_and_the_log_says_so(monkeypatch, caplog):
    passes = [ForwardPass("plain", nn.Tanh(), X), ForwardPass("odd", Apply(through_numpy), X)]
    assert "odd: its latency includes the time in Python" in caplog.text
    assert "plain" not in caplog.text
    times = {passes[0].replay: 1, passes[0].eager: 2, passes[1].eager: 3}
    monkeypatch.setattr(latency, "_time_on_cpu", lambda forward, clock: times[forward])
    assert measure_latencies(passes, MagicMock()) == [2, 3]
    assert measure_latencies(passes[:1], MagicMock()) == [1]


def test_two_networks_are_held_at_a_time_and_drift_leaves_their_ratios_alone(monkeypatch):
    costs, alive, most, slowdown = {"ref": 2, "a": 3, "b": 5, "c": 1}, weakref.WeakSet(), [], []

    def prepare(name):
        model = nn.Tanh()
        model.cycle = [model]
        alive.add(model)
        most.append(len(alive))
        slowdown.append(len(slowdown))
        return SimpleNamespace(device=X.device, replay=(costs[name], model), **ONE_ROUND)

    monkeypatch.setattr(latency, "_time_on_cpu", lambda forward, clock: forward[0] * slowdown[-1])
    gc.collect()
    assert latencies_beside("ref", "abc", prepare, MagicMock()) == costs
    assert max(most) == 2
    assert list(latencies_beside("ref", [], prepare, MagicMock())) == ["ref"]


@pytest.fixture
def simulated_cuda(monkeypatch):
    monkeypatch.setattr(torch.cuda, "CUDAGraph", SimulatedGraph)
    monkeypatch.setattr(torch.cuda, "graph", SimulatedGraph.recording)
    for name in ("Stream", "stream", "synchronize"):
        monkeypatch.setattr(torch.cuda, name, lambda *arguments: nullcontext())
    monkeypatch.setattr(replay, "Recording", lambda forward: replay._capture(forward, X.device))


@pytest.mark.usefixtures("simulated_cuda")
def test_a_graph_is_captured_and_proved_unless_the_network_reads_its_values():
    record(Functional(), X)
    with pytest.raises(NotReplayable, match="waits for values"):
        record(Apply(lambda x: x * x.sum().item()), X)


@pytest.mark.usefixtures("simulated_cuda")
def test_a_failed_capture_is_a_reason_and_no_crash():
    calls = itertools.count(1)

    def fails_while_captured(x):
        if next(calls) == 4:
            raise RuntimeError("not permitted while capturing")
        return x + 1

    with pytest.raises(NotReplayable, match=r"capture failed .*not permitted"):
        record(Apply(fails_while_captured), X)


def test_a_gpu_is_timed_by_events_around_the_replay(monkeypatch):
    gpu = MagicMock()
    gpu.start.elapsed_time.return_value = 0.25
    monkeypatch.setattr(torch.cuda, "Event", MagicMock(side_effect=[gpu.start, gpu.end]))
    timed = SimpleNamespace(device=torch.device("cuda"), replay=lambda: gpu.replay(), **ONE_ROUND)
    assert measure_latencies([timed], MagicMock()) == [0.25]
    order = ["start.record", "replay", "end.record", "end.synchronize", "start.elapsed_time"]
    assert [call[0] for call in gpu.mock_calls] == ["replay", *order]
