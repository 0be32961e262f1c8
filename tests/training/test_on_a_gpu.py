"""`pytest -m gpu`: precision, memory, latency and checkpoints on a CUDA device."""

import copy
import logging
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from torch import nn
from torch.testing import assert_close
from torchvision.models import resnet18

from engine.spec import Train
from engine.training.augment import cpu_kernels, editing, tensor_ops
from engine.training.augment.draws import Edit, Operation
from engine.training.batch_sizes import BatchSizes
from engine.training.checkpoint import snapshot
from engine.training.jobs import WEIGHTS
from engine.training.latency import timing_input
from engine.training.replay import NotReplayable, record
from engine.training.step import TrainingStep
from engine.training.tf32 import without_tf32
from tests.training.test_latency import Apply
from tests.training.test_trial import WHOLE_RECIPE, events_of, job_for

pytestmark = pytest.mark.gpu

CUDA = torch.device("cuda")
AS_GIVEN = SimpleNamespace(assemble=lambda *batch: batch)


def batch(count=64):
    return torch.randn(count, 3, 32, 32, device=CUDA), torch.randint(5, (count,), device=CUDA)


def test_an_fp32_convolution_keeps_more_than_the_ten_bits_of_tf32():
    layer, maps = nn.Conv2d(256, 256, 3).to(CUDA), torch.randn(32, 256, 16, 16, device=CUDA)
    exact = copy.deepcopy(layer).double()(maps.double())
    with without_tf32(CUDA):
        assert (layer(maps) - exact).norm() < 2e-5 * exact.norm()


@pytest.mark.parametrize("optimizer", ["sgd", "adamw"])
@pytest.mark.parametrize("captured", [False, True])
def test_an_fp16_step_skips_an_overflow_without_waiting(optimizer, captured, caplog):
    caplog.set_level(logging.INFO)
    model, (images, targets) = resnet18(num_classes=5).to(CUDA), batch()
    recipe = Train(optimizer=optimizer, rewrites=captured)
    step = TrainingStep(model, AS_GIVEN, recipe, CUDA, "fp16")
    for _ in range(16):
        step((images, targets), 1e-3)
    assert ("captured the training step" in caplog.text) == captured
    weights, scale = snapshot(dict(model.named_parameters())), step.optimiser.state["loss_scale"]
    halved = scale.item() / 2
    torch.cuda.set_sync_debug_mode("error")
    try:
        step((1e6 * images, targets), 1e-3)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert scale.item() == halved
    assert_close(snapshot(dict(model.named_parameters())), weights, rtol=0, atol=0)
    assert model.eval()(images).isfinite().all()


def test_the_final_test_needs_no_more_memory_than_a_training_step():
    model, (images, targets) = resnet18(num_classes=5).to(CUDA), batch(1024)
    torch.cuda.reset_peak_memory_stats()
    TrainingStep(model, AS_GIVEN, Train(rewrites=False), CUDA, "fp16")((images, targets), 0.01)
    in_training = torch.cuda.max_memory_allocated()
    torch.cuda.reset_peak_memory_stats()
    with torch.no_grad(), without_tf32(CUDA):
        model.eval()(images[: BatchSizes(model, images, 1024, "fp16").for_evaluation("fp32")])
    assert torch.cuda.max_memory_allocated() <= in_training


def test_a_forward_pass_is_captured_unless_it_reads_its_values():
    example = timing_input([3, 32, 32], CUDA)
    assert record(resnet18().to(CUDA).eval(), example)().shape == (1, 1000)
    with pytest.raises(NotReplayable, match="waits for values"):
        record(Apply(lambda x: x * x.sum().item()), example)


@pytest.mark.parametrize("precision", ["fp16", "fp32"])
def test_a_trial_continues_from_its_checkpoint(tiny_study, tmp_path, monkeypatch, precision):
    monkeypatch.setenv("HSX_CHECKPOINT_SECONDS", "0")
    monkeypatch.setattr(torch.backends.cudnn, "deterministic", True)
    job = job_for(tiny_study, f"train.precision={precision}")
    events_of(job, tmp_path / "whole", device="cuda")
    with pytest.raises(InterruptedError):
        events_of(job, tmp_path / "cut", interrupt_at=3, device="cuda")
    assert len(events_of(job, tmp_path / "cut", device="cuda")[0].epochs) == 2
    assert_close(*(load_file(tmp_path / name / WEIGHTS) for name in ("whole", "cut")))


@pytest.mark.parametrize("operation", Operation)
def test_each_edit_gives_the_cpus_pixels_without_waiting(operation):
    images = torch.randint(256, (8, 20, 36, 3), dtype=torch.uint8)
    amounts = np.full(8, 3 if operation == Operation.POSTERIZE else 0.31)
    edit, on_gpu = Edit(np.full(8, operation), amounts), images.to(CUDA)
    torch.cuda.set_sync_debug_mode("error")
    try:
        editing.apply(edit, on_gpu, tensor_ops)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    editing.apply(edit, images, cpu_kernels)
    assert ((on_gpu.cpu().int() - images).abs() > 1).float().mean() < 0.01


@pytest.mark.parametrize("precision", ["fp16", "fp32"])
def test_the_whole_recipe_trains_in_a_graph(tiny_study, tmp_path, caplog, precision):
    caplog.set_level(logging.INFO)
    job = job_for(
        tiny_study, *WHOLE_RECIPE.split(), "train.cutout=2", f"train.precision={precision}"
    )
    assert events_of(job, tmp_path, device="cuda")[-1].status == "finished"
    assert "captured the training step" in caplog.text
