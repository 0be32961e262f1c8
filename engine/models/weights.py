"""Loading a weights file into a network, whole or not at all."""

import sys
from collections import OrderedDict
from collections.abc import Collection
from pathlib import Path
from typing import Any

from torch import Tensor, nn

from engine.base.errors import BadInput, describe_error
from engine.models.checkpoints import read_state_dict

_COUNTERS = ("n_averaged", "total_ops", "total_params")
"""What weight averaging and thop's profiler leave in a state dict."""


def load_weights(model: nn.Module, path: Path, classifiers: Collection[str] = ()) -> None:
    """Every weight must match, except that `classifiers` keep their own if the classes differ."""
    own = model.state_dict()
    given = read_state_dict(path, own.keys())
    if any("pos_embed" in name or "relative_position" in name for name in given):
        given = _for_this_input_size(model, given, path)
    problems = [
        f"{name} is not in the network"
        for name in given
        if name not in own and not name.lower().startswith("aux") and not name.endswith(_COUNTERS)
    ]
    for name, tensor in own.items():
        if name in given and given[name].shape == tensor.shape:
            own[name] = given[name]
        elif name.rpartition(".")[0] in classifiers or name.endswith("num_batches_tracked"):
            continue
        elif name in given:
            problems.append(f"{name} is {list(given[name].shape)}, not {list(tensor.shape)}")
        else:
            problems.append(f"{name} is missing")
    if problems:
        more = f", and {len(problems) - 3} more" if len(problems) > 3 else ""
        raise BadInput(f"{path} does not fit this network: {'; '.join(problems[:3])}{more}")
    model.load_state_dict(own)


def _for_this_input_size(
    model: nn.Module, given: dict[str, Tensor], path: Path
) -> dict[str, Tensor]:
    """A transformer's position embeddings, resampled by the library that the network is from."""
    own = model.state_dict()
    resized = [name for name in given if name in own and given[name].shape != own[name].shape]
    if not any("pos" in name for name in resized):
        return given
    library: Any = sys.modules.get(type(model).__module__)
    try:
        if hasattr(library, "checkpoint_filter_fn"):  # timm
            return dict(library.checkpoint_filter_fn(given, model))
        if hasattr(library, "interpolate_embeddings"):  # torchvision
            state = OrderedDict(given)
            return dict(library.interpolate_embeddings(model.image_size, model.patch_size, state))
    except Exception as error:
        raise BadInput(
            f"the position embeddings in {path} cannot be resized ({describe_error(error)}); "
            "set data.size to the size that they were trained at"
        ) from error
    return given
