"""Trying out a user's temporal network, to learn how it is called and whether it can be used."""

import inspect
import re
from collections.abc import Callable

import torch
from torch import Tensor, nn

from engine.base.errors import BadInput, describe_error
from engine.models.catalogue import build_stock, random_batch
from engine.models.fitting import NAMES_THE_CLASSES
from engine.models.user_code import call_user_code, find_user_code
from engine.records.network import EXAMPLE_FRAMES, Adaptation, Network
from engine.spec.paths import short_name

NAMES_THE_FEATURES = re.compile(
    r"dim|(n|num|in|input)_?(feat(ure)?s|channels|chans|dims?|size)|feat(ure)?s?(_?(dim|size))?",
    re.IGNORECASE,
)
CONTRACT = (
    "A temporal network takes [batch, features, frames] and returns logits [batch, classes, "
    "frames], or a list or stack of them with one for each stage"
)
SHORT_VIDEO = 37


def fit_temporal(network: Network, classes: int) -> Network:
    """Return the network with its adaptation. Raises BadInput if it cannot train."""
    name, shape = short_name(network.model), network.input_shape([])
    found = Adaptation(
        class_argument=named_argument(network.model, NAMES_THE_CLASSES),
        feature_argument=named_argument(network.model, NAMES_THE_FEATURES),
    )
    given = {found.class_argument: classes, found.feature_argument: shape[0]}
    if others := [x for x in _required(find_user_code(network.model)) if x not in given]:
        raise BadInput(
            f"{name} needs a value for {', '.join(others)}, but hsx gives only the numbers of "
            "features and classes, to arguments such as in_channels and num_classes; give the "
            "others defaults"
        )
    plain = call_user_code(network.model, {key: x for key, x in given.items() if key})
    found.takes_mask = len(_required(plain.forward)) == 2
    network = network.model_copy(update={"adaptation": found})
    model = build_stock(network, shape, classes)
    for frames, training in ((EXAMPLE_FRAMES, True), (SHORT_VIDEO, True), (SHORT_VIDEO, False)):
        _check_logits(model.train(training), name, [shape[0], frames], classes)
    _refuse_probabilities(model.eval(), name, shape)
    if network.causal:
        _check_causal(model, name, shape)
    return network


def named_argument(
    reference: str, pattern: re.Pattern[str], *, required: bool = False
) -> str | None:
    """The first argument of the user's function whose name fits, and which may be a number."""
    for each in inspect.signature(find_user_code(reference)).parameters.values():
        has_a_count = type(each.default) in (int, type(None)) and not required
        if (each.default is each.empty or has_a_count) and pattern.fullmatch(each.name):
            return each.name
    return None


def _required(function: Callable[..., object]) -> list[str]:
    return [
        each.name
        for each in inspect.signature(function).parameters.values()
        if each.default is each.empty and each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
    ]


def _check_logits(model: nn.Module, name: str, shape: list[int], classes: int) -> None:
    inputs = random_batch(shape, 1)
    try:
        logits = model(inputs)
        if model.training:
            logits.sum().backward()
    except Exception as error:
        raise BadInput(
            f"{name} fails on input of shape {list(inputs.shape)} ({describe_error(error)}). "
            f"{CONTRACT}, for videos of any length"
        ) from error
    stage: Tensor = logits[-1] if model.training else logits
    if list(stage.shape) != [1, classes, shape[1]]:
        raise BadInput(
            f"{name} returns {list(stage.shape)} for input of shape {list(inputs.shape)}, and the "
            f"data has {classes} phases. {CONTRACT}"
        )


@torch.no_grad()
def _refuse_probabilities(model: nn.Module, name: str, shape: list[int]) -> None:
    """Fresh logits may lie between 0 and 1 by chance, but not with far larger weights."""
    larger = {key: 30 * x for key, x in model.named_parameters()}
    outputs = torch.func.functional_call(model, larger, random_batch(shape, 1))
    if outputs.min() >= 0 and outputs.max() <= 1:
        raise BadInput(f"{name} returns probabilities, but the loss needs logits; return those")


@torch.no_grad()
def _check_causal(model: nn.Module, name: str, shape: list[int]) -> None:
    for parameter in model.parameters():  # Weights that start at zero would hide a path.
        parameter.add_(0.05 * torch.randn_like(parameter))
    video, other = random_batch(shape).split(1)
    for cut in (shape[1] // 2, shape[1] // 3):
        changed = torch.cat([video[..., :cut], 10 * other[..., cut:]], dim=2)
        if not torch.allclose(model(video)[..., :cut], model(changed)[..., :cut], 1e-4, 1e-4):
            raise BadInput(
                f"{name} reads later frames, which phases.online rules out; pad its convolutions "
                "on the left only, and normalise over no frames"
            )
