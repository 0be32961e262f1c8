"""Finding a model's starting weights. A failed download is an error, never random weights."""

import shutil
from pathlib import Path
from typing import Any

from engine.base.cache import cache_root, cached
from engine.base.errors import BadInput, describe_error
from engine.models.inspection import timm_normalisation
from engine.models.metadata import stated
from engine.records.network import Statistics
from engine.spec.names import TCN, VIDEO_MODELS

RESNET18_ON_THE_HUB = "timm/resnet18.tv_in1k"
X3D_URL = "https://dl.fbaipublicfiles.com/pytorchvideo/model_zoo/kinetics/{}.pyth"
SUFFIXES = (".safetensors", ".pth", ".pyth")

IMAGENET: Statistics = ([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])
KINETICS: Statistics = ([0.45] * 3, [0.225] * 3)
INCEPTION: Statistics = ([0.5] * 3, [0.5] * 3)
"""What torchvision's `transform_input` turns ImageNet's normalisation into."""


def has_pretrained(name: str) -> bool:
    return name in ("resnet18", *VIDEO_MODELS) or name.startswith(("torchvision/", "timm/"))


def normalisation_of(weights: str, name: str) -> Statistics | None:
    """The pixel mean and deviation that network `name` expects when it starts from `weights`."""
    if weights == "none" or name == TCN:
        return None
    if weights != "pretrained" and (stated := _stated_statistics(Path(weights))):
        return stated
    if name.startswith("timm/"):
        return timm_normalisation(name)
    if name.lower() in ("torchvision/googlenet", "torchvision/inception_v3"):
        return INCEPTION
    return KINETICS if name in VIDEO_MODELS else IMAGENET


def find_weights(weights: str, name: str) -> Path | None:
    """The file that `model.weights` stands for, for network `name`, downloaded if need be."""
    if weights != "pretrained":
        return None if weights == "none" else Path(weights)
    if name == TCN:
        return None  # What is pretrained is its backbone.
    stem = name.replace("/", "-")
    by_hand = [cache_root() / "weights" / f"{stem}{suffix}" for suffix in SUFFIXES]
    for path in by_hand:
        if path.is_file():
            return path
    try:
        entry = cached(f"weights/{stem}", lambda folder: _download(name, folder))
    except BadInput:
        raise
    except Exception as error:
        where = by_hand[2] if name in VIDEO_MODELS else by_hand[0]
        raise BadInput(
            f"cannot download the pretrained weights of {name} ({describe_error(error)}). "
            f"Fetch {_origin(name)} by hand and put it at {where}, "
            "or set model.weights to a file"
        ) from None
    return next(entry.glob("weights.*"))


def _stated_statistics(path: Path) -> Statistics | None:
    """Weights that hsx exported say what input they learnt from."""
    mean, std = stated(path, "mean"), stated(path, "std")
    return (mean, std) if mean and std else None


def _origin(name: str) -> str:
    if name == "resnet18":
        return f"https://huggingface.co/{RESNET18_ON_THE_HUB}/resolve/main/model.safetensors"
    return X3D_URL.format(name.upper()) if name in VIDEO_MODELS else "its state dict"


def _download(name: str, folder: Path) -> None:
    if name in ("resnet18", "torchvision/resnet18"):
        from huggingface_hub import hf_hub_download

        downloaded = hf_hub_download(RESNET18_ON_THE_HUB, "model.safetensors")
        shutil.copyfile(downloaded, folder / "weights.safetensors")
    elif name in VIDEO_MODELS:
        from torch.hub import download_url_to_file

        download_url_to_file(_origin(name), str(folder / "weights.pyth"), progress=False)
    else:
        _through_library(name, folder)


def _through_library(name: str, folder: Path) -> None:
    """Let torchvision or timm load the weights: they rename the keys of their older files."""
    import torch

    from engine.models.catalogue import timm_name, torchvision_name

    library, _, short = name.partition("/")
    if library == "timm":
        short = timm_name(short)
        import timm

        model: Any = timm.create_model(short, pretrained=True)
    else:
        from torchvision import models

        weights = models.get_model_weights(torchvision_name(short)).DEFAULT
        model = models.get_model(short, weights=weights, progress=False)
    torch.save(model.state_dict(), folder / "weights.pth")
