"""The networks that the self-check trains, with random weights and random data."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor, nn

from engine.accelerate import lay_out, rewrite
from engine.genomes.blocks import BLOCKS
from engine.genomes.blocks.layers import Shape
from engine.models.network import build_layer

CLASSES = 10
BRANCH_SCALE = 0.1
"""At full scale, a deep network with random weights magnifies rounding until it hides a fault."""
GPU_BATCH_FACTOR = 4
SOME_BLOCKS = ("Conv", "SCConv", "CBAM", "SelfAttention", "GRU", "LSTM", "GAT", "Dropout")


@dataclass(frozen=True)
class Sample:
    """A network and its data. Every call gives the same weights and the same batches."""

    create: Callable[[], nn.Module]
    shape: tuple[int, ...]
    """Of a batch, with its size first."""
    device: torch.device

    def build(self, *, rewritten: bool) -> nn.Module:
        torch.manual_seed(0)
        model = self.create()
        lay_out(model, list(self.shape[1:]), try_first=False)
        model.to(self.device)
        if rewritten:
            rewrite(model, self.batch(0)[0][:2])
        return model

    def batch(self, number: int) -> tuple[Tensor, Tensor]:
        count, channels, *size = self.shape
        random = torch.Generator().manual_seed(number)
        inputs = torch.randn(count, *size, channels, generator=random).movedim(-1, 1)
        targets = torch.randint(CLASSES, (count,), generator=random)
        return inputs.to(self.device), targets.to(self.device)


def sample(name: str, device: torch.device) -> Sample:
    create, count, shape = _SAMPLES[name]
    return Sample(
        create, (count * (GPU_BATCH_FACTOR if device.type == "cuda" else 1), *shape), device
    )


def stack_of_blocks(names: tuple[str, ...]) -> nn.Module:
    """A classifier of 8 x 8 images, whose blocks have their default genes."""
    layers: list[nn.Module] = [nn.Conv2d(3, 16, 1)]
    shape = Shape(16, 8, 8)
    for name in names:
        plan = BLOCKS[name]().plan(shape)
        layers.append(build_layer(plan))
        shape = plan.output
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(shape.channels * shape.pixels, CLASSES))


def _resnet() -> nn.Module:
    from torchvision.models import resnet18

    return _with_small_branches(resnet18(num_classes=CLASSES), "bn2.weight")


def _x3d() -> nn.Module:
    from engine.models.x3d import build_x3d

    return _with_small_branches(build_x3d("x3d_m", CLASSES, "clip"), "norm_c.weight")


def _with_small_branches(model: nn.Module, last_scale: str) -> nn.Module:
    for name, parameter in model.named_parameters():
        if name.endswith(last_scale):
            nn.init.constant_(parameter, BRANCH_SCALE)
    return model


_SAMPLES: dict[str, tuple[Callable[[], nn.Module], int, tuple[int, ...]]] = {
    "resnet18": (_resnet, 32, (3, 32, 32)),
    "x3d": (_x3d, 2, (3, 4, 64, 64)),
    "blocks": (partial(stack_of_blocks, SOME_BLOCKS), 16, (3, 8, 8)),
}
