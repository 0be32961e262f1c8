"""Forward passes on fake CUDA tensors, which have a device, a shape and a type, but no values."""

from contextlib import nullcontext

import pytest
import torch
import torchvision
from torch import nn
from torch._dispatch.python import enable_python_dispatcher
from torch._subclasses.fake_tensor import FakeTensorMode

from engine.accelerate import rewrite
from engine.accelerate.replayable import ReplayCheck
from engine.genomes.blocks import BLOCKS
from engine.genomes.blocks.layers import Shape
from engine.models.network import build_layer
from engine.models.x3d import build_x3d

CUDA = torch.device("cuda", 0)
DTYPES = [torch.float32, torch.bfloat16, torch.float16]

pytestmark = pytest.mark.skipif(
    not (hasattr(torch._C, "_ensureCUDADeviceGuardSet") or torch.cuda.is_available()),
    reason="this torch asks the driver even for fake tensors",
)


@pytest.fixture(autouse=True)
def without_cudnn(monkeypatch):
    """cuDNN's recurrent layers ask the driver how to lay out their weights."""
    monkeypatch.setattr(torch.backends.cudnn, "enabled", False)


def forward_on_cuda(model, shape, dtype):
    """Return the output, and why a graph could not replay the pass."""
    with pytest.MonkeyPatch.context() as patch:  # Autocast turns itself off without a GPU.
        patch.setattr(torch.cuda, "is_available", lambda: True)
        patch.setattr(torch.cuda, "is_bf16_supported", lambda *args, **options: True)
        autocast = torch.autocast("cuda", dtype if dtype != torch.float32 else None)
    tensors = dict(model.named_parameters()) | dict(model.named_buffers())
    check = ReplayCheck(CUDA)
    # Autograd would ask the driver for a stream. The Python dispatcher spells out recurrent cells.
    with FakeTensorMode(), torch.no_grad(), enable_python_dispatcher():
        fakes = {k: torch.empty(x.shape, dtype=x.dtype, device=CUDA) for k, x in tensors.items()}
        maps = torch.empty(shape[0], *shape[2:], shape[1], dtype=dtype, device=CUDA).movedim(-1, 1)
        with nullcontext() if dtype == torch.float32 else autocast, check.watching():
            output = torch.func.functional_call(model, fakes, maps)
    return output, check.objection


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("name", BLOCKS)
def test_every_block_stays_on_the_gpu(name, dtype):
    plan = BLOCKS[name]().plan(Shape(16, 4, 3))
    block = build_layer(plan)
    rewrite(block, torch.zeros(2, 16, 4, 3))

    output, objection = forward_on_cuda(block, (2, 16, 4, 3), dtype)

    assert (output.device, output.shape[1:], objection) == (CUDA, plan.output, None)


@pytest.mark.parametrize("shape", [(2, 3, 32, 32), (2, 3, 2, 32, 32)])
def test_rewritten_resnet_and_x3d_stay_on_the_gpu_in_fp16(shape):
    with torch.device("meta"):
        model = torchvision.models.resnet18() if len(shape) == 4 else build_x3d("x3d_m", 3, "frame")
        rewrite(model, torch.empty(shape))

    output, objection = forward_on_cuda(model, shape, torch.float16)

    assert (output.device, output.dtype, objection) == (CUDA, torch.float16, None)


class AddsOnes(nn.Module):
    def __init__(self, *shape):
        super().__init__()
        self.shape = shape

    def forward(self, maps):
        return maps + torch.ones(self.shape)


def test_a_tensor_made_on_the_wrong_device_is_caught():
    with pytest.raises(RuntimeError, match="device"):
        forward_on_cuda(AddsOnes(3), (2, 3, 3, 3), torch.float32)
    assert "outside the device" in forward_on_cuda(AddsOnes(), (2, 3, 3, 3), torch.float32)[1]
