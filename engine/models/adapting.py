"""Changing a network, as its `Adaptation` says, so that it returns logits for the data."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from engine.models.outputs import parts_of
from engine.models.routing import Route, routes_of
from engine.models.swap import replace_module
from engine.records.network import Adaptation, FinalCall


def adapt(model: nn.Module, adaptation: Adaptation, logits: Sequence[int]) -> nn.Module:
    """Change `model` in place. `logits` is the shape that it must return for each input."""
    for name in adaptation.classifiers:
        rebuild_classifier(model, name, classes=logits[0])
    for call in adaptation.skipped:
        _skip(model, call)
    if adaptation.outputs or adaptation.reshapes or adaptation.pads:
        wrapper = _Logits(adaptation, tuple(logits))
        model.register_forward_pre_hook(wrapper.before)
        model.register_forward_hook(wrapper.after)
    return model


def adapt_temporal(model: nn.Module, adaptation: Adaptation, classes: int) -> None:
    """Make it return every stage's logits in training, and the last stage's in evaluation."""
    if adaptation.takes_mask:
        model.register_forward_pre_hook(partial(_with_mask, classes))
    model.register_forward_hook(_as_stages)


def _with_mask(classes: int, model: nn.Module, inputs: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
    [features] = inputs
    return features, features.new_ones(features.shape[0], classes, features.shape[2])


def _as_stages(model: nn.Module, inputs: Any, returned: Any) -> Tensor:
    stages = returned if isinstance(returned, Tensor) else torch.stack(list(returned))
    stages = stages[None] if stages.ndim == 3 else stages
    return stages if model.training else stages[-1]


def rebuild_classifier(model: nn.Module, name: str, classes: int) -> None:
    last = model.get_submodule(name)
    if isinstance(last, nn.Linear) and last.out_features != classes:
        model.set_submodule(name, nn.Linear(last.in_features, classes, last.bias is not None))


def _skip(model: nn.Module, call: FinalCall) -> None:
    owner = model.get_submodule(call.owner)
    if type(owner) in (nn.Softmax, nn.Sigmoid, nn.Identity) and call.calls == 1:
        replace_module(model, owner, nn.Identity())
        return
    routes, key = routes_of(owner), (call.function, call.mode == "training")
    if key not in routes:
        routes[key] = Route(call.function, call.calls)
        routes[key].watch(model, exact=False)
    routes[key].modules[call.index] = nn.Identity()


@dataclass
class _Logits:
    """Hooks around the whole network, which leave the names of its weights as they are."""

    adaptation: Adaptation
    shape: tuple[int, ...]
    is_padded: bool = False

    def before(self, model: nn.Module, inputs: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
        # An exported graph must take any batch size, so it always pads.
        self.is_padded = self.adaptation.pads and (
            torch.compiler.is_exporting()
            or torch.onnx.is_in_onnx_export()
            or inputs[0].shape[0] == 1
        )
        return (torch.cat([inputs[0], inputs[0][:1]]),) if self.is_padded else inputs

    def after(self, model: nn.Module, inputs: Any, returned: Any) -> Tensor:
        key = self.adaptation.outputs.get("training" if model.training else "evaluation")
        logits = returned if isinstance(returned, Tensor) else parts_of(returned)[key]
        if self.adaptation.reshapes:
            logits = logits.reshape(-1, *self.shape)
        return logits[:-1] if self.is_padded else logits
