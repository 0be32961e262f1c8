"""pytorchvideo's X3D, for any clip length and size, labelling each clip or each frame."""

import warnings
from pathlib import Path
from typing import cast

import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from engine.errors import BadInput
from engine.spec.video import Head

with warnings.catch_warnings(action="ignore"):  # it imports deprecated parts of torch
    from pytorchvideo.models.hub.x3d import checkpoint_paths
    from pytorchvideo.models.x3d import create_x3d

# XS, S and M are one network; their Kinetics weights saw different clip lengths and sizes.
DEPTH_FACTORS = {"x3d_xs": 2.2, "x3d_s": 2.2, "x3d_m": 2.2, "x3d_l": 5.0}
CLASSIFIER = "blocks.5.proj."


class Mean(nn.Module):
    """Unlike adaptive pooling, a mean has a deterministic gradient on every device."""

    def __init__(self, dimensions: tuple[int, ...]) -> None:
        super().__init__()
        self.dimensions = dimensions

    def forward(self, features: Tensor) -> Tensor:
        return features.mean(self.dimensions, keepdim=True)


def build_x3d(name: str, classes: int, head: Head, weights: Path | None = None) -> nn.Module:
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
    if weights is not None:
        _load_backbone(network, name, weights)
    return network


def kinetics_weights(name: str) -> Path:
    """The file of pytorchvideo's Kinetics-400 checkpoint, fetched once into torch's hub cache."""
    address = checkpoint_paths[name]
    path = Path(torch.hub.get_dir(), "checkpoints", address.rpartition("/")[2])
    if not path.is_file():
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            torch.hub.download_url_to_file(address, str(path), progress=False)
        except OSError as error:
            raise BadInput(
                f"cannot fetch {address} ({error}); download it elsewhere and set model.weights "
                'to the file, or set model.weights = "none"'
            ) from None
    return path


def _load_backbone(network: nn.Module, name: str, path: Path) -> None:
    """Every weight must match, except those of a classifier for another number of classes."""
    stored, own = _read_state(path), network.state_dict()
    for key in own:
        optional = key.startswith(CLASSIFIER) or key.endswith("num_batches_tracked")
        if key not in stored or stored[key].shape != own[key].shape:
            if not optional:
                raise BadInput(f"{path}: has no '{key}' that fits {name}; give weights for {name}")
            stored[key] = own[key]
    if extra := stored.keys() - own.keys():
        raise BadInput(f"{path}: {name} has no '{min(extra)}'; give weights for {name}")
    network.load_state_dict(stored)


def _read_state(path: Path) -> dict[str, Tensor]:
    try:
        if path.suffix == ".safetensors":
            return load_file(path)
        checkpoint = torch.load(path, map_location="cpu", weights_only=True)
        return dict(checkpoint.get("model_state", checkpoint))
    except Exception as error:
        raise BadInput(
            f"{path}: not a checkpoint of plain tensors; give a pytorchvideo .pyth file, "
            "a state dict or a .safetensors file"
        ) from error
