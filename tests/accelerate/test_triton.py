"""The Triton kernels interpreted and compiled, and the choice between them and the stock ones."""

import importlib.util
import logging
import os
import subprocess
import sys
from types import SimpleNamespace

import pytest
import torch
from torch.testing import assert_close

import engine.accelerate
from engine.accelerate import gpu_depthwise
from engine.accelerate.geometry import Geometry
from engine.training.self_check.comparisons import triton_errors

SMALL = Geometry((2, 3, 3), (3, 3, 3), (1, 1, 1), (1, 1, 1))
needs_triton = pytest.mark.skipif(not importlib.util.find_spec("triton"), reason="needs Triton")


def operands(geometry, channels):
    torch.manual_seed(0)
    clips = torch.randn(2, channels, *geometry.size, requires_grad=True)
    return clips, torch.randn(channels, 1, *geometry.kernel, requires_grad=True)


def compare_with_stock(geometry, channels):
    from engine.accelerate import depthwise_triton

    depthwise_triton.TILES_IN_A_PARTIAL_SUM = 2
    inputs = operands(geometry, channels)

    expected = geometry.stock(*inputs, None, channels)
    actual = depthwise_triton.convolve(*inputs, geometry)

    assert_close(actual, expected)
    incoming = torch.randn_like(expected)
    gradients = (torch.autograd.grad(output, inputs, incoming) for output in (actual, expected))
    assert_close(*gradients)


def compare_in_fp16():
    """The sums are in fp32, so the only error is that of rounding each result once."""
    errors = triton_errors(torch.device("cpu"), torch.float16, 8, 2, size=(2, 3, 4))
    assert max(errors.values()) < torch.finfo(torch.float16).eps / 2


@needs_triton
def test_the_kernels_match_stock_outputs_and_gradients():
    """In a process of its own, since Triton fixes its mode when it is imported."""
    subprocess.run(
        [sys.executable, __file__], env=os.environ | {"TRITON_INTERPRET": "1"}, check=True
    )


@needs_triton
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16], ids=str)
@pytest.mark.parametrize("capability", [75, 80, 90])
def test_the_kernels_compile_for_each_kind_of_gpu(capability, dtype, monkeypatch, tmp_path):
    """The real launches give the arguments, and each stops short of running its kernel."""
    from triton.backends.compiler import GPUTarget
    from triton.runtime import jit

    from engine.accelerate import depthwise_triton

    driver = SimpleNamespace(
        get_current_device=lambda: f"sm_{capability}",
        get_current_stream=lambda device: 0,
        get_current_target=lambda: GPUTarget("cuda", capability, 32),
    )
    compiled = []

    def compile_only(kernel, grid):
        return lambda *args, **options: compiled.append(
            kernel.run(*args, grid=grid, warmup=True, **options)
        )

    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(jit, "driver", SimpleNamespace(active=driver))
    monkeypatch.setattr(jit.JITFunction, "__getitem__", compile_only)

    # X3D's strided block, and its stem, whose channels are a multiple of 8 and so load as vectors.
    for geometry, channels in [
        (Geometry((4, 7, 7), (3, 3, 3), (1, 2, 2), (1, 1, 1)), 54),
        (Geometry((4, 8, 8), (5, 1, 1), (1, 1, 1), (2, 0, 0)), 24),
    ]:
        inputs = [each.to(dtype) for each in operands(geometry, channels)]
        output = depthwise_triton.convolve(*inputs, geometry)
        torch.autograd.grad(output, inputs, torch.ones_like(output))

    assert len(compiled) == 6  # the output and two gradients of each
    for kernel in compiled:
        assert f".target sm_{capability}" in kernel.asm["ptx"]
        assert kernel.asm["cubin"].startswith(b"\x7fELF")


def right(clips, weight, geometry):
    return geometry.stock(clips, weight, None, len(weight))


def wrong(clips, weight, geometry):
    return right(clips, weight.flip(2), geometry)


def broken(clips, weight, geometry):
    raise RuntimeError("no C compiler")


@pytest.mark.parametrize(
    ("kernel", "seconds", "verdict"),
    [
        (right, 1, "Triton, 2.0x as fast"),
        (right, 6, "cuDNN, 3.0x as fast"),
        (wrong, 1, "cuDNN, since Triton's result differed"),
        (broken, 1, "cuDNN, since Triton failed (no C compiler)"),
    ],
)
def test_triton_is_chosen_only_if_it_works_agrees_and_is_quicker(
    kernel, seconds, verdict, monkeypatch, caplog
):
    laps = 1 + gpu_depthwise.TIMED_PASSES
    readings = iter([0, 2] * laps + [0, seconds] * laps)
    stand_in = SimpleNamespace(convolve=kernel)
    monkeypatch.setattr(engine.accelerate, "depthwise_triton", stand_in, raising=False)
    monkeypatch.setattr(gpu_depthwise, "time", SimpleNamespace(perf_counter=readings.__next__))
    monkeypatch.setattr(gpu_depthwise, "_routes", {})
    monkeypatch.setattr(torch.cuda, "synchronize", lambda: None)
    caplog.set_level(logging.INFO)
    clips, weight = operands(SMALL, 4)
    random_state = torch.get_rng_state()

    output = gpu_depthwise.convolve(clips, weight, SMALL)

    assert verdict in caplog.text
    assert_close(output, right(clips, weight, SMALL))
    assert weight.grad is None
    assert torch.equal(torch.get_rng_state(), random_state)


@pytest.mark.parametrize(("kernel", "differs"), [(right, False), (wrong, True)])
def test_the_choice_holds_where_sums_over_a_clip_would_overflow_fp16(
    kernel, differs, monkeypatch, caplog
):
    stand_in = SimpleNamespace(convolve=kernel)
    monkeypatch.setattr(engine.accelerate, "depthwise_triton", stand_in, raising=False)
    monkeypatch.setattr(gpu_depthwise, "_routes", {})
    monkeypatch.setattr(torch.cuda, "synchronize", lambda: None)
    caplog.set_level(logging.INFO)
    clips, weight = operands(SMALL, 4)

    gpu_depthwise.convolve(100 * clips.half(), weight.half(), SMALL)

    assert ("differed" if differs else "as fast as") in caplog.text


if __name__ == "__main__":
    compare_in_fp16()
    compare_with_stock(Geometry((2, 5, 4), (3, 3, 3), (1, 2, 2), (1, 1, 1)), channels=54)
    compare_with_stock(Geometry((6, 2, 3), (5, 1, 1), (1, 1, 1), (2, 0, 0)), channels=70)
