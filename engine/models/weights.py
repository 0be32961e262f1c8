"""Loading a weights file into a network, whole or not at all, and without running its code."""

from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor, nn

from engine.errors import BadInput, describe_error

_WRAPPERS = ("model_state", "state_dict", "model_state_dict", "model")


def read_weights(path: Path) -> dict[str, Tensor]:
    try:
        if path.suffix == ".safetensors":
            return safetensors.torch.load_file(path)
        content: Any = torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:
        raise BadInput(
            f"{path} is not a file of plain weights ({describe_error(error)[:80]}); "
            "save the network's state_dict() with safetensors or torch.save"
        ) from None
    for wrapper in _WRAPPERS:
        if isinstance(content, dict) and isinstance(content.get(wrapper), dict):
            content = content[wrapper]
    if not isinstance(content, dict) or not all(isinstance(v, Tensor) for v in content.values()):
        raise BadInput(f"{path} holds no state_dict(); save one with safetensors or torch.save")
    # DataParallel and torch.compile put these before every name.
    return {
        name.removeprefix("module.").removeprefix("_orig_mod."): tensor
        for name, tensor in content.items()
    }


def load_weights(model: nn.Module, path: Path, fresh: str | None = None) -> None:
    """Every weight must match, except that layer `fresh` keeps its own if its shape differs."""
    given = read_weights(path)
    own = model.state_dict()
    problems = [
        f"{name} is not in the network"
        for name in given
        if name not in own and not name.lower().startswith("aux")
    ]
    for name, tensor in own.items():
        if name in given and given[name].shape == tensor.shape:
            own[name] = given[name]
        elif name.rpartition(".")[0] == fresh or name.endswith("num_batches_tracked"):
            continue
        elif name in given:
            problems.append(f"{name} is {list(given[name].shape)}, not {list(tensor.shape)}")
        else:
            problems.append(f"{name} is missing")
    if problems:
        more = f", and {len(problems) - 3} more" if len(problems) > 3 else ""
        raise BadInput(f"{path} does not fit this network: {'; '.join(problems[:3])}{more}")
    model.load_state_dict(own)
