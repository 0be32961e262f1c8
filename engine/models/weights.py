"""Loading a weights file into a network, whole or not at all."""

import sys
from collections import OrderedDict
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from torch import Tensor, nn

from engine.base.errors import BadInput, describe_error
from engine.models.checkpoints import read_state_dict
from engine.models.metadata import stated
from engine.models.tracing import NAME_ATTRIBUTE, activation_of_module
from engine.spec.paths import short_name

_COUNTERS = ("n_averaged", "total_ops", "total_params")
"""What weight averaging and thop's profiler leave in a state dict."""


def load_weights(model: nn.Module, path: Path, classifiers: Collection[str] = ()) -> None:
    """Every weight must match, except that `classifiers` keep their own if the classes differ."""
    own = model.state_dict()
    given = read_state_dict(path, own.keys())
    if _stated_swaps(path):
        given = _without_swapped_activations(model, given)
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


def load_activations(model: nn.Module, placed: Mapping[str, nn.Module], path: Path) -> None:
    """Where exported weights were trained with the activation now `placed`, load its state."""
    trained = _stated_swaps(path)
    same = {
        module
        for site, module in placed.items()
        if module.state_dict() and trained.get(site) == short_name(getattr(module, NAME_ATTRIBUTE))
    }
    given = read_state_dict(path, model.state_dict().keys()) if same else {}
    for home, module in model.named_modules():
        if module in same:
            try:
                module.load_state_dict({x: given[f"{home}.{x}"] for x in module.state_dict()})
            except (KeyError, RuntimeError):
                raise BadInput(
                    f"{path} does not fit this network: the activation at {home} had other "
                    "parameters when the file was written"
                ) from None


def _stated_swaps(path: Path) -> dict[str, str]:
    swaps = stated(path, "swaps")
    return swaps if isinstance(swaps, dict) else {}


def _without_swapped_activations(model: nn.Module, given: dict[str, Tensor]) -> dict[str, Tensor]:
    """Leave out what swaps add: tensors below an activation module, or in place of a function."""
    own, modules = model.state_dict(), model.named_modules(remove_duplicate=False)
    homes = tuple(f"{name}." for name, module in modules if activation_of_module(module))
    return {
        name: tensor
        for name, tensor in given.items()
        if name in own or not (name.startswith(homes) or "swapped" in name.split("."))
    }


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
