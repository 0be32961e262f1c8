"""`torch.optim`'s fused SGD, AdamW and Adam, with state that exists from the start and never moves.

A CUDA graph needs that, and it makes a checkpoint a plain copy.
"""

from typing import Any

import torch
from torch import Tensor, nn

from engine.models.tracing import activation_of_module
from engine.spec import Train
from engine.spec.recipe import optimizer_of
from engine.training.loss_scaling import LossScaler

_ADAM_STATE = {"exp_avg": "momentum", "exp_avg_sq": "square", "step": "steps"}
_STATE_NAMES = {"sgd": {"momentum_buffer": "momentum"}, "adamw": _ADAM_STATE, "adam": _ADAM_STATE}
"""Torch's name for each part of a parameter's state, and the name that it has in a checkpoint."""


def decays_in_proportion(train: Train) -> bool:
    """Whether weights without a gradient all shrink by one factor. Adam normalises its decay."""
    return train.optimizer != "adam" or not train.weight_decay


class TrainingOptimiser:
    def __init__(
        self, model: nn.Module, train: Train, rate: Tensor, *, scaled: bool = False
    ) -> None:
        """Each step reads its learning rate from `rate`, which lies on the model's device.

        With `scaled` it scales the loss, as fp16 needs, and skips a step that overflows.
        """
        self._weights = {x: _in_order_of(x, x.data) for x in model.parameters() if x.requires_grad}
        self._strides = [parameter.stride() for parameter in self._weights]
        modules = [] if train.decay_activations else filter(activation_of_module, model.modules())
        exempt = {parameter for module in modules for parameter in module.parameters()}
        groups: list[dict[str, Any]] = [
            {"params": [w for x, w in self._weights.items() if x not in exempt]},
            {"params": [w for x, w in self._weights.items() if x in exempt], "weight_decay": 0.0},
        ]
        decay, beta = train.weight_decay or 0.0, train.momentum
        self._optimiser: torch.optim.Optimizer
        if optimizer_of(train) != "sgd":
            kind = torch.optim.AdamW if train.optimizer == "adamw" else torch.optim.Adam
            self._optimiser = kind(
                groups, rate, (beta, 0.999), 1e-8, decay, fused=True, capturable=rate.is_cuda
            )
        else:
            self._optimiser = torch.optim.SGD(groups, rate, beta, 0, decay, beta > 0, fused=True)
        self._largest_norm = train.clip_gradients
        self.scaler = LossScaler(model, rate.device) if scaled else None
        self.state: dict[str, Tensor] = dict(self.scaler.state) if self.scaler else {}
        for index, weight in enumerate(self._weights.values()):
            for key, name in _STATE_NAMES[optimizer_of(train)].items():
                zeros = weight.new_zeros(() if key == "step" else weight.shape)
                self.state[f"{index}.{name}"] = self._optimiser.state[weight][key] = zeros

    def step(self, loss: Tensor) -> Tensor:
        """Take a step down the gradient of `loss`, and return it detached."""
        for parameter, weight in self._weights.items():
            parameter.grad = weight.grad = None
        (self.scaler.scaled(loss) if self.scaler else loss).backward()
        for (parameter, weight), strides in zip(self._weights.items(), self._strides, strict=True):
            if parameter.data_ptr() != weight.data_ptr() or parameter.stride() != strides:
                _rebind(weight, parameter, strides)
            if parameter.grad is not None:
                weight.grad = _in_order_of(parameter, parameter.grad)
        if self.scaler:
            self.scaler.step(self._optimiser, self._descend)
        else:
            self._descend()
        return loss.detach()

    def load_state(self, saved: dict[str, Tensor]) -> None:
        for name, tensor in self.state.items():
            tensor.copy_(saved[name])

    def _descend(self) -> None:
        if self._largest_norm:
            nn.utils.clip_grad_norm_(self._weights.values(), self._largest_norm)
        self._optimiser.step()


def _rebind(weight: Tensor, parameter: Tensor, strides: tuple[int, ...]) -> None:
    """Follow a parameter to new storage, such as `flatten_parameters` or a max-norm gives it.

    It gets its first `strides` back, since the fused kernels need it in the order of its state.
    """

    def laid_out(tensor: Tensor) -> Tensor:
        return tensor.new_empty_strided(tensor.shape, strides).copy_(tensor)

    if parameter.stride() != strides:
        parameter.data = laid_out(parameter.data)
        if parameter.grad is not None:
            parameter.grad = laid_out(parameter.grad)
    weight.data = _in_order_of(parameter, parameter.data).view_as(weight)


def _in_order_of(parameter: Tensor, tensor: Tensor) -> Tensor:
    """A contiguous view. Given a channels-last tensor, the CPU kernels copy it there and back."""
    if parameter.is_contiguous():
        return tensor
    return tensor.permute(sorted(range(tensor.ndim), key=parameter.stride, reverse=True))
