"""`pytest -m gpu`: the fast paths on a CUDA device, and each kind of experiment through them."""

import logging
from functools import partial

import pytest
import torch
import torchvision
from torch import nn
from torch.testing import assert_close

from engine.accelerate.capture import CAPTURED
from engine.genomes.blocks import BLOCKS
from engine.spec import Train
from engine.training.self_check.comparisons import train_briefly, triton_errors
from engine.training.self_check.networks import CLASSES, Sample, stack_of_blocks
from engine.training.step import choose_precision

pytestmark = pytest.mark.gpu

CUDA = torch.device("cuda")


@pytest.fixture(autouse=True)
def repeatable(monkeypatch, caplog):
    caplog.set_level(logging.INFO)
    monkeypatch.setattr(torch.backends.cudnn, "benchmark", False)
    monkeypatch.setattr(torch.backends.cudnn, "deterministic", True)


def skip_if_emulated(is_bf16):
    if is_bf16 and choose_precision(Train(), CUDA) != "bf16":
        pytest.skip("this GPU has no bf16")


def train(create, size, precision, **recipe):
    """Enough steps for fp16's loss scale to come down, and for replays on both sides of a seed."""
    sample = Sample(create, (16, 3, size, size), CUDA)
    model = sample.build(rewritten=True)
    done = train_briefly(sample, model, Train(weight_decay=0.05, **recipe), precision, steps=20)
    return done.losses, model.state_dict()


def resnet():
    return nn.Sequential(nn.Dropout(0.1), torchvision.models.resnet18(num_classes=CLASSES))


@pytest.mark.parametrize("precision", ["fp32", "bf16", "fp16"])
@pytest.mark.parametrize("optimizer", ["sgd", "adamw"])
def test_a_captured_step_trains_as_the_plain_one(optimizer, precision, caplog):
    skip_if_emulated(precision == "bf16")
    recipe = {"optimizer": optimizer, "label_smoothing": 0.1}
    plain = train(resnet, 32, precision, rewrites=False, **recipe)
    captured = train(resnet, 32, precision, **recipe)

    assert CAPTURED in caplog.text
    assert_close(captured, plain, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("name", BLOCKS)
def test_the_graph_of_every_block_proves_itself(name, caplog):
    train(partial(stack_of_blocks, (name,)), 8, choose_precision(Train(), CUDA))
    assert CAPTURED in caplog.text


def test_a_network_that_reads_its_own_values_trains_plainly(caplog):
    class Reads(nn.Module):
        def forward(self, images):
            return images / images.abs().max().item()

    def create():
        return nn.Sequential(Reads(), nn.Flatten(), nn.Linear(3 * 8 * 8, CLASSES))

    assert_close(train(create, 8, "fp32"), train(create, 8, "fp32", rewrites=False))
    assert "training without a CUDA graph" in caplog.text


@pytest.mark.parametrize(("channels", "stride"), [(54, 2), (108, 1), (432, 1)])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
def test_the_triton_kernels_are_right_to_within_rounding(channels, stride, dtype):
    skip_if_emulated(dtype == torch.bfloat16)
    errors = triton_errors(CUDA, dtype, channels, stride)
    assert max(errors.values()) < max(torch.finfo(dtype).eps, 1e-5), errors


def test_the_self_check_passes_and_skips_nothing(hsx):
    report = hsx.json("doctor", "--train", "--device", "cuda")
    assert [check for check in report["checks"] if check["status"] != "passed"] == []


def run_on_gpu(hsx, preset, *settings):
    run = hsx.json("run", preset, "--headless", *(f"--set={s}" for s in ("device=cuda", *settings)))
    assert run["status"] == "finished"
    assert CAPTURED in hsx("logs", run["id"]).stdout
    return run


def test_an_image_study_learns(hsx):
    run = run_on_gpu(hsx, "demo", "seeds=1")
    assert all(variant["accuracy"] > 90 for variant in run["variants"])


def test_a_temporal_network_and_x3d_learn(hsx):
    x3d = ("model.name=x3d_xs", "phases.clip_length=8", "train.crop=2")
    run = run_on_gpu(hsx, "demo-phases", "seeds=1", *(f"variants.x3d.{each}" for each in x3d))
    assert all(variant["accuracy"] > 30 for variant in run["variants"])


def test_a_search_finds_networks_that_learn(hsx):
    run = run_on_gpu(hsx, "demo-search", "search.generations=2")
    assert max(candidate["accuracy"] for candidate in run["front"]) > 70
