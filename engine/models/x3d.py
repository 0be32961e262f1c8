"""pytorchvideo's X3D, for any clip length and size, labelling each clip or each frame."""

import warnings
from typing import cast

from torch import Tensor, nn

from engine.spec.video import Head

with warnings.catch_warnings(action="ignore"):  # it imports deprecated parts of torch
    from pytorchvideo.models.x3d import create_x3d

# XS, S and M are one network; their Kinetics weights saw different clip lengths and sizes.
DEPTH_FACTORS = {"x3d_xs": 2.2, "x3d_s": 2.2, "x3d_m": 2.2, "x3d_l": 5.0}


class Mean(nn.Module):
    """Unlike adaptive pooling, a mean has a deterministic gradient on every device."""

    def __init__(self, dimensions: tuple[int, ...]) -> None:
        super().__init__()
        self.dimensions = dimensions

    def forward(self, features: Tensor) -> Tensor:
        return features.mean(self.dimensions, keepdim=True)


def build_x3d(name: str, classes: int, head: Head) -> nn.Module:
    """Takes (N, 3, T, H, W). Gives logits: (N, classes, T) for `frame`, (N, classes) for `clip`."""
    network: nn.Module = create_x3d(
        model_num_class=classes,
        depth_factor=DEPTH_FACTORS[name],
        inner_act=nn.SiLU,  # the same function as pytorchvideo's Swish, but fused and exportable
        head_activation=None,
        head_output_with_global_average=False,
    )
    blocks = cast(nn.ModuleList, network.blocks)
    blocks[-1].get_submodule("pool").pool = Mean((3, 4) if head == "frame" else (2, 3, 4))
    blocks.append(nn.Flatten(2 if head == "frame" else 1))
    return network
