"""fp16 with loss scaling, which runs for real on the CPU, and fp32 without TF32."""

import copy
import math
from types import SimpleNamespace

import pytest
import torch
from torch import nn
from torch.nn import functional
from torch.testing import assert_close

from engine.accelerate import rewrite
from engine.accelerate.replayable import ReplayCheck
from engine.spec import Train
from engine.training.losses import Diverged, LossReporter
from engine.training.optimiser import TrainingOptimiser
from engine.training.step import TrainingStep, autocast, choose_precision
from engine.training.tf32 import without_tf32

CPU, CUDA = torch.device("cpu"), torch.device("cuda")
AS_GIVEN = SimpleNamespace(assemble=lambda *batch: batch)
OPTIMIZERS = pytest.mark.parametrize("optimizer", ["sgd", "adamw"])


def network():
    torch.manual_seed(0)
    layers = nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.Flatten(), nn.Linear(16, 3)
    return nn.Sequential(*layers).to(memory_format=torch.channels_last)


def batch(number):
    random = torch.Generator().manual_seed(number)
    return torch.randn(2, 3, 4, 4, generator=random), torch.randint(3, (2,), generator=random)


def fp16_step(model, optimizer="sgd"):
    return TrainingStep(model, AS_GIVEN, Train(optimizer=optimizer, weight_decay=0.1), CPU, "fp16")


@pytest.mark.parametrize(("major", "precision"), [(7, "fp16"), (8, "bf16"), (9, "bf16")])
def test_auto_takes_fp16_on_a_card_without_bf16(major, precision, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "current_device", lambda: 0)
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda _: SimpleNamespace(major=major))
    assert choose_precision(Train(), CUDA) == precision
    assert choose_precision(Train(precision="fp32"), CUDA) == "fp32"


@OPTIMIZERS
def test_steps_and_scales_match_torchs_grad_scaler(optimizer):
    ours, theirs = network(), network()
    step, scaler = fp16_step(ours, optimizer), torch.amp.GradScaler("cpu", init_scale=2**19)
    step.optimiser.state["loss_scale"].fill_(2**19)
    if optimizer == "sgd":
        stock = torch.optim.SGD(theirs.parameters(), 0.01, 0.9, 0, 0.1, nesterov=True)
    else:
        stock = torch.optim.AdamW(theirs.parameters(), 0.01, weight_decay=0.1)
    for inputs, targets in map(batch, range(8)):
        step((inputs, targets), 0.01)
        stock.zero_grad()
        with torch.autocast("cpu", torch.float16):
            logits = theirs(inputs)
        scaler.scale(functional.cross_entropy(logits.float(), targets)).backward()
        scaler.step(stock)
        scaler.update()
    assert 2**12 < step.optimiser.state["loss_scale"] == scaler.get_scale() < 2**19
    assert_close(ours.state_dict(), theirs.state_dict(), rtol=1e-3, atol=1e-4)


def test_a_gradient_too_small_for_fp16_survives_by_scaling():
    def weight_after(scaled):
        model = nn.Linear(1, 1, bias=False)
        nn.init.zeros_(model.weight)
        optimiser = TrainingOptimiser(model, Train(momentum=0), torch.ones(()), scaled=scaled)
        with autocast(CPU, "fp16"):
            output = model(torch.ones(1))
        optimiser.step(output.float().sum() * 2**-28)
        return model.weight.item()

    assert (weight_after(False), weight_after(True)) == (0, -(2**-28))


@OPTIMIZERS
def test_a_batch_that_overflows_changes_only_the_scale(optimizer):
    model = network()
    step = fp16_step(model, optimizer)
    state = step.optimiser.state
    state["loss_scale"].fill_(8)
    step(batch(0), 0.01)
    before = copy.deepcopy(model.state_dict() | state)
    inputs, targets = batch(1)
    assert not step((1e6 * inputs, targets), 0.01).isfinite()
    changed = {
        name for name, x in (model.state_dict() | state).items() if not x.equal(before[name])
    }
    assert changed == {"loss_scale", "good_steps", "1.num_batches_tracked"}
    assert state["loss_scale"] == 4
    step.optimiser.scaler.require_progress()


def test_gradients_that_overflow_at_every_scale_count_as_divergence():
    model = network()
    model[0].weight.register_hook(lambda gradient: gradient * math.nan)
    step = fp16_step(model)
    assert all(step(batch(0), 0.01).isfinite() for _ in range(30))
    with pytest.raises(Diverged, match="overflowed in fp16"):
        step.optimiser.scaler.require_progress()


def test_the_losses_of_skipped_steps_are_left_out_unless_an_epoch_has_no_other():
    events = []
    reporter = LossReporter("t", events.append, 4, 2, skips_overflows=True)
    for number, loss in enumerate([math.inf, 1, math.nan, 3], start=1):
        reporter.add(torch.tensor(float(loss)), number)
    assert reporter.take_epoch_mean() == 2
    assert [loss for event in events for loss in event.losses] == [1, 3]
    for number in range(5, 9):
        reporter.add(torch.tensor(math.nan), number)
    with pytest.raises(Diverged, match="overflowed in fp16"):
        reporter.take_epoch_mean()


def test_scaling_has_nothing_that_a_graph_would_freeze():
    model = network()
    step, check = fp16_step(model), ReplayCheck(CPU)
    scale, (inputs, targets) = step.optimiser.state["loss_scale"], batch(0)
    step((inputs, targets), 0.01)
    # The CPU's fused optimisers read their rate on the host, which the GPU's do not.
    step.optimiser._optimiser.step = lambda: None
    for _ in range(2):
        with check.watching():
            step.optimiser.step(model(inputs).square().sum())
    assert check.objection is None
    assert step.optimiser.state["loss_scale"] is scale


@pytest.mark.parametrize("dimensions", [2, 3])
def test_the_rewrites_agree_with_the_plain_network_in_fp16(dimensions):
    conv, norm = (getattr(nn, f"{name}{dimensions}d") for name in ("Conv", "BatchNorm"))
    torch.manual_seed(0)
    plain = nn.Sequential(
        *(conv(3, 8, 1), norm(8), conv(8, 8, 3, 1, 1, groups=8)),
        *(conv(8, 16, 4, 4), conv(16, 16, 3, 1, 1)),
    )
    fast, inputs = copy.deepcopy(plain), torch.randn(4, *[4] * dimensions, 3).movedim(-1, 1)
    rewrite(fast, inputs)
    expected = plain(inputs)
    with autocast(CPU, "fp16"):
        found = fast(inputs)
    assert found.dtype == torch.float16
    results = [
        [output.float(), *torch.autograd.grad(output.sin().sum(), [x[0].weight, x[2].weight])]
        for output, x in ((found, fast), (expected, plain))
    ]
    for got, wanted in zip(*results, strict=True):
        assert (got - wanted).norm() < 0.01 * wanted.norm()


def tf32_switches():
    cudnn, matmul = torch.backends.cudnn, torch.backends.cuda.matmul
    newer = [each.fp32_precision == "tf32" for each in (cudnn.conv, cudnn.rnn, matmul)]
    return [cudnn.allow_tf32, matmul.allow_tf32, *newer]


@pytest.mark.parametrize("in_products", [False, True])
def test_tf32_is_off_within_the_block_and_as_it_was_afterwards(in_products, monkeypatch):
    monkeypatch.setattr(torch.backends.cuda.matmul, "allow_tf32", in_products)
    before = tf32_switches()
    with without_tf32(CUDA):
        assert not any(tf32_switches())
    assert any(before) and tf32_switches() == before


@pytest.mark.parametrize("level", ["highest", "high", "medium"])
def test_the_users_precision_of_products_can_be_read_within_the_block_and_after(level):
    torch.set_float32_matmul_precision(level)
    try:
        with without_tf32(CUDA):
            assert torch.get_float32_matmul_precision() == "highest"
        assert torch.get_float32_matmul_precision() == level
    finally:
        torch.set_float32_matmul_precision("highest")
